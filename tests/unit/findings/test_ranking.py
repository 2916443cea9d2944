"""Tests table ranking and limit increases, on incidents that the real lifecycle produced."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.support.incident_scenario import (
    ORDERS,
    START,
    IncidentScenario,
    make_finding,
    make_rejection_finding,
)
from throttle_doctor.findings.limit_increases import find_live_increases, find_stored_increases
from throttle_doctor.findings.ranking import rank_tables
from throttle_doctor.incidents.history import TableSetting
from throttle_doctor.incidents.incident import Incident, ThrottlingSummary
from throttle_doctor.model.evidence import EvidenceSource, MissingSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.time_series import Period, to_minute
from throttle_doctor.storage.history_pages import restore_history
from throttle_doctor.storage.migrations import migrate_incident

MONTH = Period(START - timedelta(days=1), START + timedelta(days=29))


def get_incidents(scenario):
    return [
        restore_history(scenario.incidents[number], scenario.history_pages[number])
        for number in sorted(scenario.incidents, reverse=True)
    ]


def make_throttled_scenario(name, minutes, events_per_minute=100, **finding_overrides):
    scenario = IncidentScenario(replace(ORDERS, name=name))
    scenario.simulate_throttling(minutes, events_per_minute=events_per_minute, **finding_overrides)
    return scenario


def get_active_increases(scenario, start=MONTH.start, **table_overrides):
    live_evidence = scenario.build_evidence()
    live_evidence = replace(live_evidence, table=replace(live_evidence.table, **table_overrides))
    return [
        (increase.setting, increase.before, increase.after)
        for increase in find_live_increases(get_incidents(scenario), start, live_evidence).in_place
    ]


def test_ranking_orders_by_high_minutes_then_medium_minutes_then_events():
    scenarios = [
        make_throttled_scenario("busy", 25, events_per_minute=900_000, severity=Level.LOW),
        make_throttled_scenario("medium", 20),
        make_throttled_scenario("brief", 3, severity=Level.HIGH),
        make_throttled_scenario("long", 8, events_per_minute=20, severity=Level.HIGH),
    ]
    assert [
        (table.table, *table.impact_key) for table in rank_tables(map(get_incidents, scenarios), MONTH)
    ] == [
        ("long", 8, 0, 160),
        ("brief", 3, 0, 300),
        ("medium", 0, 20, 2_000),
        ("busy", 0, 0, 22_500_000),
    ]


def test_ranking_counts_each_minute_once_at_highest_severity():
    scenario = make_throttled_scenario("orders", 10)
    scenario.now = START + timedelta(minutes=6)
    scenario.simulate_throttling(
        4, index="by-status", events_per_minute=400, severity=Level.HIGH, cause="hot_key"
    )
    [table] = rank_tables([get_incidents(scenario)], MONTH)
    assert (table.impact_key, table.causes) == ((4, 6, 2_600), ("hot_key", "under_provisioned"))


@pytest.mark.parametrize(
    ("from_minute", "expected_impact"), [(0, (0, 20, 2_000)), (15, (0, 5, 500)), (20, (0, 0, 0))]
)
def test_ranking_counts_only_episode_minutes_in_period(from_minute, expected_impact):
    period = Period(START + timedelta(minutes=from_minute), MONTH.end)
    assert (
        rank_tables([get_incidents(make_throttled_scenario("orders", 20))], period)[0].impact_key
        == expected_impact
    )


def test_ranking_counts_full_duration_of_migrated_incident():
    last = START + timedelta(minutes=359)
    stored_incident = Incident(
        id="20270102-1400-3fa9c1d2",
        table=ORDERS,
        number=1,
        opened=START,
        severity=Level.HIGH,
        findings=(make_finding(last - timedelta(minutes=29), last, severity=Level.LOW),),
        throttling=ThrottlingSummary(START, START, last, settled_events=36_000),
    )
    assert rank_tables([[migrate_incident(stored_incident)]], MONTH)[0].impact_key == (360, 0, 36_000)


def test_ranking_lists_rejected_update_as_cause_with_zero_impact():
    scenario = IncidentScenario()
    scenario.rejections = [make_rejection_finding(START)]
    scenario.simulate_quiet_period(1)
    [table] = rank_tables([get_incidents(scenario)], MONTH)
    assert (table.impact_key, table.causes) == ((0, 0, 0), ("decrease_quota",))


@pytest.fixture
def increased_scenario():
    """A scenario whose capacity rose from 100 to 500 during an incident that ended two days ago."""
    scenario = make_throttled_scenario("orders", 5)
    scenario.capacity = 500
    scenario.simulate_quiet_period(15)
    scenario.now += timedelta(days=2)
    return scenario


@pytest.mark.parametrize(
    ("current_capacity", "is_active"), [(900, True), (500, True), (101, True), (100, False), (50, False)]
)
def test_increase_is_reported_while_setting_exceeds_original_value(
    increased_scenario, current_capacity, is_active
):
    increased_scenario.capacity = current_capacity
    assert (
        get_active_increases(increased_scenario)
        == [(TableSetting.CAPACITY, 100, current_capacity)] * is_active
    )


def test_increase_made_after_incident_is_detected():
    scenario = make_throttled_scenario("orders", 5)
    scenario.simulate_quiet_period(15)
    scenario.capacity = 300
    assert get_active_increases(scenario) == [(TableSetting.CAPACITY, 100, 300)]


def test_increases_across_incidents_are_merged(increased_scenario):
    increased_scenario.simulate_throttling(5)
    increased_scenario.capacity = 800
    increased_scenario.simulate_quiet_period(15)
    assert (len(increased_scenario.incidents), get_active_increases(increased_scenario)) == (
        2,
        [(TableSetting.CAPACITY, 100, 800)],
    )


def test_increase_before_period_is_excluded(increased_scenario):
    assert get_active_increases(increased_scenario, start=START + timedelta(minutes=12)) == []


def test_increases_include_auto_scaling_bounds_but_not_its_steps():
    scenario = IncidentScenario()
    scenario.scaling = 50, 100
    scenario.simulate_throttling(5)
    scenario.capacity, scenario.scaling = 700, (50, 2_000)
    assert get_active_increases(scenario) == [(TableSetting.SCALING_MAXIMUM, 100, 2_000)]


def test_switch_to_on_demand_is_one_increase(increased_scenario):
    assert get_active_increases(increased_scenario, on_demand=True) == [(TableSetting.ON_DEMAND, 0, 1)]


def test_reverted_billing_mode_switch_reports_gap_and_no_increase():
    scenario = make_throttled_scenario("orders", 5)
    scenario.now += timedelta(minutes=5)
    analysis = scenario.build_analysis()
    on_demand = replace(analysis.evidence, table=replace(analysis.evidence.table, on_demand=True))
    scenario.run_analysis(replace(analysis, evidence=on_demand))
    assert get_active_increases(scenario, on_demand=True) == [(TableSetting.ON_DEMAND, 0, 1)]
    increases = find_live_increases(get_incidents(scenario), MONTH.start, scenario.build_evidence())
    assert (increases.in_place, increases.is_live) == ((), False)
    assert "switched back" in increases.gap


@pytest.mark.parametrize(
    ("bounds", "expected_increases"),
    [
        ((5, 100), []),
        ((100, 101), [(TableSetting.SCALING_MAXIMUM, None, 101)]),
        ((101, 400), [(TableSetting.SCALING_MINIMUM, None, 101), (TableSetting.SCALING_MAXIMUM, None, 400)]),
    ],
)
def test_new_auto_scaling_bounds_are_increases_only_above_previous_capacity(bounds, expected_increases):
    scenario = make_throttled_scenario("orders", 5)
    scenario.scaling = bounds
    assert get_active_increases(scenario) == expected_increases


@pytest.mark.parametrize(("current_capacity", "is_active"), [(400, False), (401, True)])
def test_capacity_above_auto_scaling_maximum_is_an_increase(current_capacity, is_active):
    scenario = IncidentScenario()
    scenario.scaling = 50, 400
    scenario.simulate_throttling(5)
    scenario.capacity = current_capacity
    assert get_active_increases(scenario) == [(TableSetting.CAPACITY, 100, current_capacity)] * is_active


def test_increases_report_gap_when_auto_scaling_was_unreadable():
    scenario = IncidentScenario()
    scenario.events[None], scenario.finding_overrides[None] = {to_minute(START) - 1: 100}, {}
    scenario.run_analysis(
        scenario.build_analysis(gaps=(MissingSource(EvidenceSource.SCALING_TARGETS, "denied"),))
    )
    scenario.scaling = 50, 2_000
    increases = find_live_increases(get_incidents(scenario), MONTH.start, scenario.build_evidence())
    assert (increases.in_place, increases.is_live) == ((), False)
    assert "could not read its auto scaling" in increases.gap


def test_recreated_table_has_no_increases(increased_scenario):
    assert get_active_increases(increased_scenario, created=START + timedelta(days=1)) == []


def test_find_stored_increases_uses_last_stored_settings(increased_scenario):
    increased_scenario.capacity = 100
    increases = find_stored_increases(get_incidents(increased_scenario), MONTH.start, "denied")
    assert [(increase.before, increase.after) for increase in increases.in_place] == [(100, 500)]
    assert (increases.is_live, increases.as_of, increases.gap) == (
        False,
        increased_scenario.latest.analyzed_at,
        "denied",
    )


def test_increases_report_gap_when_incident_has_no_settings(increased_scenario):
    increases = find_live_increases(
        [replace(increased_scenario.latest, settings=())], MONTH.start, increased_scenario.build_evidence()
    )
    assert (increases.in_place, increases.is_live, increases.as_of, bool(increases.gap)) == (
        (),
        False,
        None,
        True,
    )
