"""Tests which limit throttle events are attributed to, and on what basis."""

from tests.support.diagnosis_cases import (
    WRITES,
    make_series,
    make_series_case,
    parametrize_cases,
    with_keys,
    with_metrics,
)
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.limit_attribution import AttributionBasis

EVENTS = {-10: 600}

WITHOUT_REASONS = {
    "86% of capacity": (
        make_series_case(430, EVENTS, None, capacity=500),
        "provisioned",
        AttributionBasis.INFERRED,
    ),
    "84% of capacity": (
        make_series_case(420, EVENTS, None, capacity=500),
        "provisioned",
        AttributionBasis.GUESSED,
    ),
    "2% of capacity": (
        make_series_case(20, EVENTS, None),
        "provisioned",
        AttributionBasis.GUESSED,
    ),
    "1.5% of capacity": (make_series_case(15, EVENTS, None), "unknown", AttributionBasis.GUESSED),
    "below capacity, near the partition limit": (
        make_series_case(860, EVENTS, None, capacity=9_000),
        "key_range",
        AttributionBasis.GUESSED,
    ),
    "at the on-demand maximum": (
        make_series_case(430, EVENTS, None, on_demand=True, on_demand_max=500),
        "on_demand_max",
        AttributionBasis.INFERRED,
    ),
    "at warm throughput": (
        make_series_case(3_900, EVENTS, None, on_demand=True),
        "key_range",
        AttributionBasis.INFERRED,
    ),
    "no consumption": (
        make_series_case(0, EVENTS, None),
        "unknown",
        AttributionBasis.GUESSED,
    ),
}


@parametrize_cases(("case", "limit", "basis"), WITHOUT_REASONS)
def test_limit_is_inferred_from_consumption_without_reason_metrics(case, limit, basis):
    symptom = case.get_symptom()
    assert (symptom.limit, symptom.basis) == (limit, basis)


def make_partial_reasons_case(minutes):
    reasons = {Limit.PROVISIONED: make_series({-minutes: 600})}
    return make_series_case(1_000, {-40: 600}).with_edit(with_metrics, WRITES, reasons=reasons)


@parametrize_cases(
    ("case", "basis"),
    {
        "17% without a reason leave it reported": (make_partial_reasons_case(33), AttributionBasis.REPORTED),
        "23% without a reason make it inferred": (make_partial_reasons_case(31), AttributionBasis.INFERRED),
    },
)
def test_symptom_basis_is_weakest_significant_basis(case, basis):
    assert case.get_symptom().basis is basis


@parametrize_cases(
    ("reported_count", "basis"),
    {
        "reasons cover 35% of each minute": (210, AttributionBasis.REPORTED),
        "reasons cover 31% of each minute": (186, AttributionBasis.INFERRED),
    },
)
def test_symptom_basis_with_partial_reason_coverage(reported_count, basis):
    reasons = {Limit.PROVISIONED: make_series({-10: reported_count})}
    assert (
        make_series_case(1_000, EVENTS).with_edit(with_metrics, WRITES, reasons=reasons).get_symptom().basis
        is basis
    )


def make_key_range_case(rate, events=EVENTS, capacity=1_000):
    return make_series_case(rate, events, Limit.KEY_RANGE, capacity=capacity)


KEY_RANGE_REPORTED = {
    "a single partition above its capacity is short": (make_key_range_case(1_050), "under_provisioned"),
    "consumption just below it is a hot partition": (make_key_range_case(950), "hot_partition"),
    "a rise that fits one of several partitions is a hot partition": (
        make_key_range_case({-90: 2_200, -10: 3_200}, capacity=3_000),
        "hot_partition",
    ),
    "a rise that is too large for one partition is a shortage": (
        make_key_range_case({-90: 500, -10: 3_200}, capacity=3_000),
        "under_provisioned",
    ),
    "a dominant key is hot however large the rise": (
        make_key_range_case({-90: 500, -10: 3_200}, {-10: 600}, 3_000).with_edit(with_keys, {-10: 550}),
        "hot_key",
    ),
    "a key with 22% of the events rules out even load": (
        make_key_range_case(1_050, {-10: 600}).with_edit(with_keys, {-10: 132}),
        "rolling_hot_partition",
    ),
    "a key with 18% of the events does not": (
        make_key_range_case(1_050, {-10: 600}).with_edit(with_keys, {-10: 108}),
        "under_provisioned",
    ),
    "no key is hot where no partition could be full": (
        make_key_range_case(800, {-10: 600}, 700).with_edit(with_keys, {-10: 550}),
        "under_provisioned",
    ),
    "a few minutes on burst credit are no shortage": (
        make_key_range_case({-90: 1_000, -6: 1_500, -4: 1_000}),
        "hot_partition",
    ),
    "a first minute above the capacity is enough": (
        make_key_range_case({-90: 200, -1: 1_200}, {-1: 600}),
        "under_provisioned",
    ),
    "a tiny table far above its capacity is short of it": (
        make_series_case(35, EVENTS, Limit.KEY_RANGE, capacity=2),
        "under_provisioned",
    ),
}


@parametrize_cases(("case", "cause"), KEY_RANGE_REPORTED)
def test_key_range_events_above_capacity_are_under_provisioned(case, cause):
    assert case.get_finding().cause == cause


def test_mixed_reasons_above_capacity_yield_one_limit():
    reasons = {Limit.KEY_RANGE: make_series({-10: 450}), Limit.PROVISIONED: make_series({-10: 150})}
    finding = make_key_range_case(1_300).with_edit(with_metrics, WRITES, reasons=reasons).get_finding()
    assert (finding.cause, finding.throttle_events, finding.other_limits) == ("under_provisioned", 6_000, ())
