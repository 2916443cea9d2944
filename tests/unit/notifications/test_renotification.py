"""Tests the reasons for a further alert, on both sides of each threshold."""

from datetime import timedelta

import pytest

from tests.support.incident_scenario import SERVED_REQUESTS_PER_MINUTE, IncidentScenario
from throttle_doctor.incidents.fixes import MAX_REPORTED_FIXES
from throttle_doctor.model.changes import ChangeSet, SetCapacity, SwitchToOnDemand
from throttle_doctor.model.finding import DemandRange
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.origin import LoadKind, Origin
from throttle_doctor.model.remedy import AwsCall, Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_minute

UPDATE_TABLE_CALL = AwsCall("dynamodb", "UpdateTable", {}, "eu-west-1")


def compute_events_for_share(share):
    return round(SERVED_REQUESTS_PER_MINUTE * share / (1 - share))


def make_remedy_overrides(units, demand=100):
    change = SetCapacity(CapacityScope(None, WRITE), units) if units else SwitchToOnDemand()
    remedy = Remedy(f"Raise it to {units}.", changes=ChangeSet((change,)), calls=(UPDATE_TABLE_CALL,))
    return {"remedies": (remedy,), "demand": DemandRange(demand, 2 * demand)}


def get_notification_reasons(scenario):
    return [notification.reason or notification.kind for notification in scenario.notifications]


def simulate_hourly_job(scenario, minutes=2, share=0.6):
    """Simulate a job that throttles for `minutes`, then is quiet for the rest of the hour."""
    for _ in range(minutes):
        scenario.simulate_throttling(
            1, events_per_minute=compute_events_for_share(share), severity=Level.HIGH
        )
    scenario.simulate_quiet_period(60 - minutes)


@pytest.mark.parametrize("after_minutes", [5, 20])
@pytest.mark.parametrize(
    ("initial_share", "later_share", "should_notify"),
    [(0.15, 0.88, True), (0.15, 0.36, True), (0.15, 0.33, False), (0.02, 0.1, False), (0.9, 0.98, False)],
)
def test_much_worse_requires_triple_ratio_and_ten_point_share_increase(
    initial_share, later_share, should_notify, after_minutes
):
    scenario = IncidentScenario()
    scenario.simulate_throttling(
        after_minutes, events_per_minute=compute_events_for_share(initial_share), severity=Level.HIGH
    )
    scenario.simulate_throttling(
        5, events_per_minute=compute_events_for_share(later_share), severity=Level.HIGH
    )
    scenario.simulate_throttling(
        5, events_per_minute=compute_events_for_share(later_share), severity=Level.HIGH
    )
    assert get_notification_reasons(scenario) == ["opened", *["much_worse"] * should_notify]


@pytest.mark.parametrize(
    ("units", "demand", "should_notify"),
    [
        (1_510, 900, True),
        (1_490, 900, False),
        (1_110, 1_010, True),
        (1_090, 1_010, False),
        (None, 1_010, True),
        (None, 990, False),
    ],
)
def test_advice_outgrown_requires_much_larger_size_or_demand_above_old_size(units, demand, should_notify):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, **make_remedy_overrides(1_000))
    scenario.simulate_throttling(5, **make_remedy_overrides(units, demand))
    scenario.simulate_throttling(5, **make_remedy_overrides(units, demand))
    assert get_notification_reasons(scenario) == ["opened", *["advice_outgrown"] * should_notify]


def test_origin_detail_is_stored_without_notification():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, **make_remedy_overrides(1_000))
    scenario.simulate_throttling(5, origin=Origin(LoadKind.JOB), **make_remedy_overrides(1_000))
    assert (get_notification_reasons(scenario), scenario.latest.findings[0].origin.kind) == (
        ["opened"],
        "job",
    )


@pytest.mark.parametrize(("minutes", "should_notify"), [(3, False), (4, True)])
def test_fix_failed_waits_three_minutes_for_change_to_take_effect(minutes, should_notify):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.capacity = 200
    scenario.run_analysis()
    scenario.simulate_throttling(minutes)
    assert get_notification_reasons(scenario) == ["opened", *["fix_failed"] * should_notify]


@pytest.mark.parametrize(("events_per_minute", "should_notify"), [(9, False), (11, True)])
def test_fix_failed_requires_one_percent_throttled(events_per_minute, should_notify):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.capacity = 200
    scenario.run_analysis()
    scenario.simulate_throttling(5, events_per_minute=events_per_minute)
    assert ("fix_failed" in get_notification_reasons(scenario)) is should_notify


def test_capacity_decrease_is_recorded_but_is_not_a_fix():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.capacity = 50
    scenario.simulate_throttling(5)
    scenario.simulate_throttling(5)
    assert get_notification_reasons(scenario) == ["opened"]
    assert [(change.before, change.after) for change in scenario.latest.changes] == [(100, 50)]


def test_fix_failed_is_notified_at_most_max_reported_fixes_times():
    scenario = IncidentScenario()
    for _ in range(10):
        scenario.capacity += 10
        scenario.simulate_throttling(5)
    assert get_notification_reasons(scenario) == ["opened", *["fix_failed"] * MAX_REPORTED_FIXES]


def test_successful_fix_is_notified_after_ten_minutes_on_flapping_table():
    scenario = IncidentScenario()
    for _ in range(6):
        simulate_hourly_job(scenario)
    scenario.simulate_throttling(3, events_per_minute=compute_events_for_share(0.6), severity=Level.HIGH)
    scenario.capacity = 900
    scenario.simulate_quiet_period(10)
    assert (scenario.notifications[-1].kind, scenario.notifications[-1].fixes[0].after) == ("recovered", 900)


@pytest.mark.parametrize(
    ("job_options", "reason"),
    [
        ({"minutes": 5}, None),
        ({"minutes": 6}, "unlike_pattern"),
        ({"share": 0.8}, None),
        ({"share": 0.85}, "much_worse"),
    ],
)
def test_known_pattern_is_notified_only_if_much_longer_or_worse(job_options, reason):
    scenario = IncidentScenario()
    for _ in range(6):
        simulate_hourly_job(scenario)
    scenario.notifications.clear()
    simulate_hourly_job(scenario, **job_options)
    assert [notification.reason for notification in scenario.notifications if notification.reason] == [
        reason
    ] * bool(reason)


def test_short_unlike_episode_is_notified_twice_before_becoming_a_pattern():
    scenario = IncidentScenario()
    for minutes in [2] * 6 + [12, 2, 12, 2, 12]:
        simulate_hourly_job(scenario, minutes)
    assert get_notification_reasons(scenario).count("unlike_pattern") == 2


@pytest.mark.parametrize(("index_count", "alert_count"), [(5, 5), (6, 5), (20, 5)])
def test_further_indexes_with_notified_cause_are_batched(index_count, alert_count):
    scenario = IncidentScenario()
    for index_number in range(index_count):
        throttle_indexes(scenario, index_number + 1, minutes=5)
    assert len(scenario.notifications) - scenario.notification_types.count("reminder") == alert_count


def test_twenty_indexes_send_few_alerts_in_twelve_hours():
    scenario = IncidentScenario()
    for index_number in range(24):
        throttle_indexes(scenario, min(index_number + 1, 20), minutes=30)
    assert len(scenario.notifications) <= 10
    assert len({scope for scope, _ in scenario.latest.notification_state.causes}) >= 17


@pytest.mark.parametrize(
    ("index", "overrides"), [(None, {}), ("other", {"severity": Level.HIGH}), ("other", {"cause": "hot_key"})]
)
def test_base_table_or_higher_severity_or_new_cause_is_not_batched(index, overrides):
    scenario = IncidentScenario()
    throttle_indexes(scenario, 6, minutes=5)
    assert scenario.simulate_throttling(2, index, **overrides)


def throttle_indexes(scenario, index_count, minutes):
    first = to_minute(scenario.now)
    for index in (f"index-{number}" for number in range(index_count)):
        scenario.events.setdefault(index, {}).update(dict.fromkeys(range(first, first + minutes), 100))
        scenario.finding_overrides[index] = {}
    scenario.now += timedelta(minutes=minutes)
    scenario.run_analysis()


def test_missed_throttling_is_notified_before_resolution():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.fail_analysis()
    missed_minutes = range(to_minute(scenario.now) + 20, to_minute(scenario.now) + 30)
    scenario.events[None] |= dict.fromkeys(missed_minutes, compute_events_for_share(0.9))
    scenario.finding_overrides[None] = {"severity": Level.HIGH}
    scenario.now += timedelta(hours=5)
    scenario.simulate_quiet_period(10)
    assert get_notification_reasons(scenario) == ["opened", "higher_severity", "recovered"]


def test_higher_severity_is_notified_for_second_scope():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, severity=Level.HIGH)
    scenario.simulate_throttling(5, "by-status")
    scenario.simulate_throttling(5, "by-status", severity=Level.HIGH)
    assert get_notification_reasons(scenario) == ["opened", "new_cause", "higher_severity"]


def test_eased_outage_is_not_notified_again_after_less_severe_reopening():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, severity=Level.HIGH)
    scenario.simulate_throttling(10, events_per_minute=1, severity=Level.LOW)
    scenario.simulate_throttling(2, "by-status")
    scenario.simulate_throttling(2, "by-status")
    assert get_notification_reasons(scenario) == ["opened", "eased", "reopened"]


@pytest.mark.parametrize(
    ("gaps", "should_notify"), [((), True), (("Auto scaling targets: it failed.",), False)]
)
def test_new_cause_is_not_notified_when_source_is_failing(gaps, should_notify):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, cause="autoscaling_lag")
    scenario.simulate_throttling(5, cause="under_provisioned", gaps=gaps)
    assert get_notification_reasons(scenario) == ["opened", *["new_cause"] * should_notify]
