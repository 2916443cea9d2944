"""Tests of a complete finding: its factors, demand, timing and text."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    NOW,
    NOW_MINUTE,
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
    with_metrics,
    with_recurring_episodes,
    with_resource,
)
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.table import Throughput
from throttle_doctor.model.time_series import DAY, HOUR, WEEK, to_datetime
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.notifications.render.parts import format_plain_text

UNDER_PROVISIONED_LOAD = ScriptedLoad(SURGE, capacity=150)
HOT_KEY_LOAD = ScriptedLoad(200, capacity=9_000, hot_demand={START: 0, -20: 2_500}, hot_keys=("customer-1",))


def build_overload_evidence(demand, minutes, capacity=1_000, **load):
    script = {START: capacity / 2, -15: demand, -15 + minutes: capacity / 2}
    return simulate_incident(ScriptedLoad(script, capacity=capacity, **load), burst_seconds=0)


def with_replicated_writes(evidence, share):
    consumed = evidence.get_metrics(WRITES).consumed
    return with_metrics(
        evidence, WRITES, replicated={minute: share * units for minute, units in consumed.items()}
    )


FACTOR_CASES = {  # factor id: (evidence with the factor, near miss without it)
    "batch_writes": (
        simulate_incident(ScriptedLoad(SURGE, 150, operation="BatchWriteItem")),
        simulate_incident(ScriptedLoad(SURGE, 150, operation="BatchGetItem"), READS),
    ),
    "scans": (
        simulate_incident(ScriptedLoad(SURGE, 150, operation="Scan", item_units=128), READS),
        simulate_incident(UNDER_PROVISIONED_LOAD, READS),
    ),
    "large_items": (
        simulate_incident(ScriptedLoad(SURGE, 150, item_units=20)),
        simulate_incident(ScriptedLoad(SURGE, 150, item_units=2)),
    ),
    "local_index": (
        simulate_incident(HOT_KEY_LOAD, local_index=True),
        simulate_incident(UNDER_PROVISIONED_LOAD, local_index=True),
    ),
    "index_backfill": (
        with_resource(simulate_incident(UNDER_PROVISIONED_LOAD), "by-status", backfilling=True),
        simulate_incident(UNDER_PROVISIONED_LOAD),
    ),
    "replicated_writes": (
        with_replicated_writes(simulate_incident(UNDER_PROVISIONED_LOAD), 0.7),
        with_replicated_writes(simulate_incident(UNDER_PROVISIONED_LOAD), 0.02),
    ),
    "wide_projection": (
        simulate_incident(ScriptedLoad(SURGE, 150, item_units=3), INDEX_WRITES),
        simulate_incident(UNDER_PROVISIONED_LOAD, INDEX_WRITES),
    ),
    "burst_credit": (
        simulate_incident(UNDER_PROVISIONED_LOAD),
        simulate_incident(UNDER_PROVISIONED_LOAD, burst_seconds=0),
    ),
    "retries": (
        simulate_incident(ScriptedLoad(SURGE, 250), attempts=4),
        simulate_incident(ScriptedLoad(SURGE, 250)),
    ),
    "leftover_scaling": (
        simulate_incident(ScriptedLoad(SURGE, on_demand_max=150, scaling=(1, 5)), on_demand=True),
        simulate_incident(ScriptedLoad(SURGE, 150, scaling=(1, 150))),
    ),
}


@pytest.mark.parametrize("factor", FACTOR_CASES)
def test_factor_is_reported_only_where_it_applies(factor):
    assert [
        factor in {detected_factor.id for detected_factor in get_only_finding(case).factors}
        for case in FACTOR_CASES[factor]
    ] == [True, False]


@pytest.mark.parametrize("attempts", [1, 3, 10])
@pytest.mark.parametrize("item_units", [1, 16])
@pytest.mark.parametrize("operation", ["PutItem", "BatchWriteItem", "BatchExecuteStatement/Write"])
@pytest.mark.parametrize("burst_seconds", [0, 300])
def test_demand_range_contains_true_demand(attempts, item_units, operation, burst_seconds):
    load = ScriptedLoad(
        {START: 1_000, -20: 4_000}, capacity=2_500, item_units=item_units, operation=operation
    )
    demand = get_only_finding(simulate_incident(load, attempts=attempts, burst_seconds=burst_seconds)).demand
    assert 0.97 * demand.low <= 4_080 <= 1.03 * demand.high


def test_demand_range_narrows_after_capacity_increase():
    before, after = (
        get_only_finding(
            simulate_incident(ScriptedLoad(SURGE, capacity), attempts=10, burst_seconds=0)
        ).demand
        for capacity in (150, {START: 150, -6: 900})
    )
    assert before.high > 2_500
    assert after.likely == pytest.approx(400, rel=0.1)
    assert after.high < 600


def test_index_demand_uses_index_writes_not_table_requests():
    evidence = simulate_incident(
        ScriptedLoad({START: 100, -20: 3_000}, capacity=150), INDEX_WRITES, {WRITES: ScriptedLoad(5)}
    )
    assert get_only_finding(evidence).demand.high == pytest.approx(3_060, rel=0.02)


def test_demand_sizes_throttled_scans_separately_from_small_reads():
    minutes = range(NOW_MINUTE - 20, NOW_MINUTE)

    def build_constant_series(amount):
        return dict.fromkeys(minutes, float(amount))

    # Demand is 200 units/s of GetItem and 2,800 of 128-unit Scan pages, against a capacity of 1,000.
    gets, scans, throttled_scans = 12_000, 800 * 60 / 128, 2_000 * 60 / 128
    evidence = with_metrics(
        simulate_incident(ScriptedLoad(200, capacity=1_000), READS),
        READS,
        consumed=build_constant_series(60_000),
        consumed_samples=build_constant_series(gets + scans),
        largest_request=build_constant_series(128),
        throttle_events=build_constant_series(throttled_scans),
    )
    served = {"GetItem": build_constant_series(gets), "Scan": build_constant_series(scans)}
    evidence = replace(
        evidence, served_requests=served, throttled_requests={"Scan": build_constant_series(throttled_scans)}
    )
    assert get_only_finding(evidence).demand.high == pytest.approx(3_000)


def test_demand_range_contains_true_demand_for_transactions():
    evidence = simulate_incident(ScriptedLoad({START: 100, -20: 600}, 200, item_units=2), burst_seconds=0)
    requests = {minute: items / 25 for minute, items in evidence.get_metrics(WRITES).consumed_samples.items()}
    evidence = with_metrics(evidence, WRITES, consumed_samples=requests)
    demand = get_only_finding(replace(evidence, served_requests={"TransactWriteItems": requests})).demand
    assert demand.low <= 600 <= demand.high


def test_severity_does_not_sum_separate_transient_episodes():
    demand = {START: 500} | {
        start + minute: rate for start in (-58, -40, -22) for minute, rate in ((0, 1_300), (1, 500))
    }
    finding = get_only_finding(simulate_incident(ScriptedLoad(demand, capacity=1_000), burst_seconds=0))
    assert finding.severity == "medium"
    assert "2 other times" in finding.why[-1]


def test_finding_reports_outage_despite_later_isolated_throttle():
    finding = get_only_finding(
        simulate_incident(ScriptedLoad({START: 500, -50: 3_000, -40: 500, -1: 1_030}, 1_000), burst_seconds=0)
    )
    assert (finding.severity, finding.first_seen) == ("high", to_datetime(NOW_MINUTE - 50))


def test_finding_for_mild_recurrence_keeps_severity_of_earlier_outage():
    load = ScriptedLoad({START: 100, -58: 2_000, -38: 100, -14: 530}, {START: 200, -40: 500})
    finding = get_only_finding(simulate_incident(load, burst_seconds=0))
    assert (finding.ongoing, finding.first_seen, finding.severity) == (
        True,
        to_datetime(NOW_MINUTE - 14),
        "high",
    )


def test_demand_does_not_treat_one_sample_per_minute_as_one_request():
    evidence = replace(simulate_incident(UNDER_PROVISIONED_LOAD, burst_seconds=0), served_requests={})
    one_sample_per_minute = dict.fromkeys(evidence.get_metrics(WRITES).consumed, 1.0)
    evidence = with_metrics(evidence, WRITES, consumed_samples=one_sample_per_minute)
    assert get_only_finding(evidence).demand.high < 500


def test_on_demand_maximum_is_not_reported_removed_while_throttling():
    evidence = simulate_incident(ScriptedLoad(SURGE, on_demand_max=150), on_demand=True)
    finding = get_only_finding(with_resource(evidence, write=Throughput(warm=4_000)))
    assert finding.confidence == "medium"
    assert finding.remedies[0].title.startswith("Give it a minute")


def test_ended_finding_states_start_and_end():
    finding = get_only_finding(build_overload_evidence(3_000, 5))
    assert (finding.ongoing, finding.first_seen, finding.last_seen) == (
        False,
        to_datetime(NOW_MINUTE - 15),
        to_datetime(NOW_MINUTE - 11),
    )
    assert "were throttled from 14:29 UTC to 14:34 UTC" in finding.summary[0]


def test_first_seen_can_precede_period():
    evidence = simulate_incident(ScriptedLoad({START: 50, -75: 400}, 100), burst_seconds=0)
    assert get_only_finding(evidence).first_seen == to_datetime(NOW_MINUTE - 75)


def test_finding_is_early_when_events_precede_consumption():
    evidence = simulate_incident(ScriptedLoad({START: 100, -2: 900}, capacity=150), burst_seconds=0)
    consumed = {
        minute: units
        for minute, units in evidence.get_metrics(WRITES).consumed.items()
        if minute < NOW_MINUTE - 2
    }
    finding = get_only_finding(with_metrics(evidence, WRITES, consumed=consumed))
    assert (finding.early, finding.ongoing, finding.confidence) == (True, True, "medium")
    assert not get_only_finding(evidence).early


def test_partly_counted_minute_does_not_match_micro_bursts():
    evidence = simulate_incident(ScriptedLoad({START: 100, -1: 900}, capacity=150), burst_seconds=0)
    consumed = evidence.get_metrics(WRITES).consumed | {NOW_MINUTE - 1: 3_000.0}
    assert get_only_finding(with_metrics(evidence, WRITES, consumed=consumed)).cause == "under_provisioned"


@pytest.mark.parametrize(
    ("interval", "expected"),
    [(DAY, "every day at about 14:24 UTC"), (WEEK, "every Saturday at about 14:24 UTC"), (DAY + 200, None)],
)
def test_recurrence_detects_daily_or_weekly_job(interval, expected):
    evidence = with_recurring_episodes(
        simulate_incident(UNDER_PROVISIONED_LOAD, burst_seconds=0), WRITES, interval
    )
    assert get_only_finding(evidence).recurs == expected


def test_recurrence_detects_hourly_job():
    demand = {START: 100} | {
        start + minute: rate for start in (-140, -80, -20) for minute, rate in ((0, 400), (10, 100))
    }
    evidence = simulate_incident(ScriptedLoad(demand, capacity=150), burst_seconds=0, minutes=3 * HOUR)
    assert get_only_finding(evidence).recurs == "every hour at about 24 minutes past"


def test_recurrence_is_none_for_throttling_at_all_hours():
    past_events = dict.fromkeys(range(NOW_MINUTE - 4 * DAY, NOW_MINUTE - 300, 47), 9.0)
    evidence = with_metrics(
        simulate_incident(UNDER_PROVISIONED_LOAD), WRITES, past_throttle_events=past_events
    )
    assert get_only_finding(evidence).recurs is None


def test_finding_masks_keys_by_rank_and_includes_reveal_call():
    finding = get_only_finding(simulate_incident(HOT_KEY_LOAD, insights=True))
    assert [(key.label, key.value) for key in finding.keys] == [("key 1", None)]
    assert finding.reveal_keys.operation == "GetInsightRuleReport"


def test_finding_text_escapes_control_characters_in_key():
    evidence = simulate_incident(HOT_KEY_LOAD, insights=True)
    key_report = evidence.key_reports[0]
    malicious_report = replace(
        key_report, throttled=(replace(key_report.throttled[0], value="a\n  rm -rf x\x1b[2J"),)
    )
    text = format_plain_text(
        build_finding_sections(get_only_finding(replace(evidence, key_reports=(malicious_report,))))
    )
    assert '- Key 1 is "a\\n  rm -rf x\\u001b[2J": 95%' in text


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "healthy"])
def test_finding_text_matches_snapshot(name, snapshot):
    [finding] = diagnose_table(simulate_evidence(SCENARIOS[name], NOW))
    assert f"{finding.headline}\n\n{format_plain_text(build_finding_sections(finding))}" == snapshot
