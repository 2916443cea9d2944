"""Tests the demand estimated from served rates and throttle events."""

import pytest

from tests.support.diagnosis_cases import (
    NOW_MINUTE,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    with_late_traffic,
    with_metrics,
)
from throttle_doctor.symptoms.demand import AttemptRange, estimate_demand, measure_attempts
from throttle_doctor.symptoms.request_size import RequestSize

ONE_UNIT = RequestSize(1, 1, 1)


def estimate_minute_demand(throttled_rate):
    return estimate_demand({0: 100}, {0: 60 * throttled_rate}, ONE_UNIT, AttemptRange())


def test_estimate_demand_range_spans_ten_attempts_to_one():
    demand = estimate_minute_demand(throttled_rate=100)
    assert (demand.low_peak, demand.high_peak) == pytest.approx((100.1, 200), abs=0.1)
    assert 130 < demand.likely_peak < 170


def test_estimate_demand_caps_likely_value_in_retry_storm():
    demand = estimate_minute_demand(throttled_rate=10_000)
    assert 2 < demand.likely_peak / demand.low_peak < 3


def measure_attempts_after(*unthrottled_rates):
    """Measure attempts if 100 units/s are then served and 400 throttled (demand 205 at three attempts)."""
    served = dict(enumerate(unthrottled_rates, -len(unthrottled_rates))) | dict.fromkeys(range(8), 100)
    return measure_attempts(served, dict.fromkeys(range(8), 60 * 400), ONE_UNIT)


MEASURED, UPPER_BOUND_ONLY = AttemptRange(minimum=2, likely=3, maximum=4.5), AttemptRange(maximum=4.5)

EDGE_CASES = {
    "two steady minutes on burst credit show the demand": ((50, 205, 205), MEASURED),
    "one minute on burst credit gives only a bound": ((50, 50, 205), UPPER_BOUND_ONLY),
    "minutes 17% apart are steady": ((50, 175, 205), MEASURED),
    "minutes 24% apart are still rising": ((50, 165, 205), UPPER_BOUND_ONLY),
}


@parametrize_cases(("unthrottled_rates", "attempts"), EDGE_CASES)
def test_measure_attempts_uses_fully_served_minutes(unthrottled_rates, attempts):
    assert measure_attempts_after(*unthrottled_rates) == pytest.approx(attempts, abs=0.02)


@parametrize_cases(
    ("minute", "peak"),
    {
        "a peak 28 minutes before the first throttle is part of the surge": (-38, 1_800),
        "a peak 32 minutes before the first throttle is excluded": (-42, 1_000),
    },
)
def test_demand_includes_peak_shortly_before_first_throttle(minute, peak):
    case = make_series_case({START: 500, minute: 1_800, minute + 1: 500, -10: 1_000}, {-10: 60})
    assert case.get_symptom().demand.low_peak == pytest.approx(peak, rel=0.01)


@parametrize_cases(
    ("minute", "peak"),
    {
        "a larger episode 110 minutes earlier is the same load": (-120, 900),
        "a larger episode 130 minutes earlier is excluded": (-140, 300),
    },
)
def test_demand_includes_nearby_episodes(minute, peak):
    load = ScriptedLoad({START: 100, minute - 5: 900, minute: 100, -10: 300}, capacity=150)
    demand = make_simulated_case(load, minutes=160, burst_seconds=0).get_symptom().demand
    assert demand.high_peak == pytest.approx(peak, rel=0.05)


def test_demand_is_unaffected_by_late_and_partial_minutes():
    case = make_simulated_case(ScriptedLoad(SURGE, capacity=150))
    late_case = case.with_edit(with_late_traffic, missing=2, counted=0.3)
    assert late_case.get_finding().demand.likely == pytest.approx(case.get_finding().demand.likely, rel=0.05)


NO_CONSUMPTION = {
    "no datapoints": {},
    "all datapoints zero": dict.fromkeys(range(NOW_MINUTE - 90, NOW_MINUTE), 0.0),
    "zero from the first throttle": {NOW_MINUTE + m: 6_000.0 * (m < -20) for m in range(-90, 0)},
}


@parametrize_cases("consumed", NO_CONSUMPTION)
def test_finding_without_consumption_has_low_confidence_and_no_replay(consumed):
    case = make_simulated_case(ScriptedLoad(SURGE, capacity=150), burst_seconds=0)
    assert case.get_finding().remedies[0].replay

    finding = case.with_edit(with_metrics, WRITES, consumed=consumed).get_finding()
    assert (finding.cause, finding.confidence, finding.refused_share) == ("under_provisioned", "low", None)
    assert {remedy.replay for remedy in finding.remedies} == {None}
