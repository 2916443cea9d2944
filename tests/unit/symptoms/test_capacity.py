"""Tests capacity by minute, as reconstructed from five-minute samples and exact scaling activities."""

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    NOW_MINUTE,
    START,
    WRITES,
    ScriptedLoad,
    parametrize_cases,
    simulate_incident,
    with_metrics,
)
from throttle_doctor.model.scaling import ScalingActivity
from throttle_doctor.model.time_series import to_datetime
from throttle_doctor.symptoms.capacity import compute_on_demand_max_series, compute_provisioned_series


def extract_changes(by_minute):
    return {m - NOW_MINUTE: units for m, units in by_minute.items() if units != by_minute.get(m - 1)}


def compute_capacity_series(samples, activities):
    evidence = simulate_incident(ScriptedLoad(capacity=samples[max(samples)]))
    evidence = with_metrics(
        evidence, WRITES, provisioned={NOW_MINUTE + m: units for m, units in samples.items()}
    )
    scaling_activities = tuple(
        ScalingActivity(WRITES, to_datetime(NOW_MINUTE + m), units) for m, units in activities.items()
    )
    return compute_provisioned_series(replace(evidence, scaling_activities=scaling_activities), WRITES)


SAMPLES_AND_ACTIVITIES = {
    "an activity dates a change between samples": ({-40: 100, -15: 300}, {-20: 300}, {-40: 100, -20: 300}),
    "new value sampled four minutes early": ({-40: 100, -24: 300}, {-20: 300}, {-40: 100, -20: 300}),
    "new value sampled five minutes early is another change": (
        {-40: 100, -25: 300},
        {-20: 300},
        {-40: 100, -25: 300},
    ),
    "a sample may show the old value four minutes late": (
        {-40: 100, -16: 100, -11: 300},
        {-20: 300},
        {-40: 100, -20: 300},
    ),
    "old value sampled five minutes late is a revert": (
        {-40: 100, -15: 100},
        {-20: 300},
        {-40: 100, -20: 300, -15: 100},
    ),
    "two activities close together both apply": (
        {-40: 100, -10: 100},
        {-20: 300, -18: 100},
        {-40: 100, -20: 300, -18: 100},
    ),
}


@parametrize_cases(("samples", "activities", "expected"), SAMPLES_AND_ACTIVITIES)
def test_provisioned_series_prefers_activity_to_nearby_sample(samples, activities, expected):
    assert extract_changes(compute_capacity_series(samples, activities)) == expected


def test_provisioned_series_dates_manual_increase_from_describe_table():
    evidence = simulate_incident(ScriptedLoad(capacity={START: 100, -18: 300}))
    assert extract_changes(compute_provisioned_series(evidence, WRITES)) == {-90: 100, -18: 300}


def test_on_demand_max_series_ends_two_samples_after_removal():
    evidence = simulate_incident(ScriptedLoad(on_demand_max={START: 150, -27: 0}), on_demand=True)
    assert max(compute_on_demand_max_series(evidence, WRITES)) == NOW_MINUTE - 21
