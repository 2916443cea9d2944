"""Throttling in a minute whose average is below the limit indicates bursts within that minute."""

from tests.support.diagnosis_cases import (
    START,
    ScriptedLoad,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
)
from throttle_doctor.model.limits import Limit

EVENTS = {-12: 600}


def build_mixed_utilization_case(low_utilization_events):
    """Return five throttled minutes at 50% utilization, followed by five at 100%."""
    events = {-20: low_utilization_events, -15: 1_000 - low_utilization_events, -10: 0}
    return make_series_case({START: 500, -15: 1_000, -10: 500}, events)


def build_key_range_case(rate, events=EVENTS):
    return make_series_case(rate, events, Limit.KEY_RANGE, capacity=9_000)


CAUSE_CASES = {
    "78% of capacity": (make_series_case(780, EVENTS), "micro_bursts"),
    "82% of capacity": (make_series_case(820, EVENTS), "under_provisioned"),
    "72% of events at low utilization": (build_mixed_utilization_case(720), "micro_bursts"),
    "68% of events at low utilization": (build_mixed_utilization_case(680), "under_provisioned"),
    "78% of the partition limit": (build_key_range_case(780), "micro_bursts"),
    "82% of the partition limit": (build_key_range_case(820), "hot_partition"),
    "zero consumption under the key range limit is missing data": (
        build_key_range_case({START: 50, -12: 0}),
        "hot_partition",
    ),
    "two seconds of each minute overflow a partition": (
        make_simulated_case(ScriptedLoad(5, hot_demand={START: 0, -20: 90}, busy_seconds=2), on_demand=True),
        "micro_bursts",
    ),
}


@parametrize_cases(("case", "cause"), CAUSE_CASES)
def test_micro_bursts_matches_only_at_low_utilization(case, cause):
    assert case.get_finding().cause == cause


@parametrize_cases(
    ("case", "confidence"),
    {
        "three minutes below capacity": (make_series_case(400, {-12: 600, -9: 0}), "high"),
        "two minutes below capacity": (make_series_case(400, {-12: 600, -10: 0}), "medium"),
        "three minutes below the partition limit": (
            build_key_range_case(400, {-12: 600, -9: 0}),
            "high",
        ),
        "two minutes below the partition limit": (build_key_range_case(400, {-12: 600, -10: 0}), "medium"),
    },
)
def test_micro_bursts_confidence_is_high_after_three_minutes(case, confidence):
    finding = case.get_finding()
    assert (finding.cause, finding.confidence) == ("micro_bursts", confidence)


def test_partition_bursts_remedies_add_no_capacity():
    finding = build_key_range_case(400).get_finding()
    assert (finding.limit, finding.capacity) == (Limit.KEY_RANGE, 1_000)
    assert not any(remedy.calls for remedy in finding.remedies)


@parametrize_cases(
    ("rate", "is_bursty"), {"78% of the maximum": (780, True), "82% of the maximum": (820, False)}
)
def test_on_demand_cap_reports_bursts_at_low_utilization(rate, is_bursty):
    finding = make_series_case(
        rate, EVENTS, Limit.ON_DEMAND_MAX, on_demand=True, on_demand_max=1_000
    ).get_finding()
    assert (finding.cause, "bursts" in " ".join(finding.why)) == ("on_demand_cap", is_bursty)
