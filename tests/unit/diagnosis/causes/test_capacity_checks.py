"""Thresholds of the causes in which the whole table or index has too little capacity."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    NOW_MINUTE,
    START,
    ScriptedLoad,
    get_only_finding,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    simulate_incident,
    with_scaling,
)
from throttle_doctor.diagnosis.causes.capacity_checks import build_requirement_with_margin
from throttle_doctor.diagnosis.causes.catalog import identify_cause
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.scaling import RejectionReason
from throttle_doctor.model.time_series import to_datetime


def build_lag_case(minutes, maximum=20_000):
    """Return a case with demand just above its capacity of 1,000 for the last `minutes`."""
    return make_series_case({START: 500, -minutes: 1_000}, {-minutes: 600}, scaling=(100, maximum))


LAG_CASES = {
    "11 minutes without scale-out": (build_lag_case(11), "high"),
    "12 minutes without scale-out": (build_lag_case(12), "low"),
    "maximum above twice the demand": (build_lag_case(6, maximum=2_200), "high"),
    "maximum below twice the demand": (build_lag_case(6, maximum=1_800), "medium"),
}


@parametrize_cases(("case", "confidence"), LAG_CASES)
def test_autoscaling_lag_confidence_is_high_only_while_scaling_can_meet_demand(case, confidence):
    finding = case.get_finding()
    assert (finding.cause, finding.confidence) == ("autoscaling_lag", confidence)


@parametrize_cases(
    ("quiet_minutes", "is_fixed"),
    {
        "three unthrottled minutes": (3, True),
        "two unthrottled minutes": (2, False),
        "one unthrottled minute": (1, False),
    },
)
def test_increase_below_likely_demand_counts_as_fix_after_confirmation(quiet_minutes, is_fixed):
    events = {-20: 60_000, -quiet_minutes: 0}
    case = make_series_case(1_000, events, capacity={START: 1_000, -quiet_minutes: 1_100})
    _, cause_match = identify_cause(case.get_symptom())
    assert bool(cause_match.applied_fix) is is_fixed


@pytest.mark.parametrize("minutes_since_increase", [1, 2])
def test_diagnosis_does_not_confirm_increase_while_requests_may_still_be_throttled(minutes_since_increase):
    case = make_series_case(
        1_000,
        {-20: 60_000, -minutes_since_increase: 0},
        capacity={START: 1_000, -minutes_since_increase: 2_000},
    )
    assert [remedy.title for remedy in case.get_finding().remedies] == [
        "Diagnose again in a few minutes: the table's capacity has been raised to 2,000 WCU, "
        "but it is too early to tell if that is enough."
    ]


def build_added_scaling_case(capacity, created, events):
    """Return a case in which a user created a scalable target in minute `created`."""
    return (
        make_series_case({START: 500, -30: 1_000}, events, capacity=capacity, scaling=(1_000, 4_000))
        .with_edit(with_scaling, created=to_datetime(NOW_MINUTE + created))
        .with_edit(replace, scaling_activities=())
    )


@parametrize_cases(
    ("case", "cause"),
    {
        "applied within minutes": (
            build_added_scaling_case({START: 1_000, -26: 2_000}, -28, {-30: 3_000, -24: 0}),
            "under_provisioned",
        ),
        "after a manual increase": (
            build_added_scaling_case({START: 900, -40: 1_000, -26: 2_000}, -26, {-30: 3_000, -25: 0}),
            "under_provisioned",
        ),
        "49% of the events under auto scaling": (
            build_added_scaling_case(1_000, -20, {-30: 3_100, -15: 3_000}),
            "under_provisioned",
        ),
        "51% of the events under auto scaling": (
            build_added_scaling_case(1_000, -20, {-30: 2_900, -15: 3_000}),
            "autoscaling_lag",
        ),
    },
)
def test_added_auto_scaling_changes_neither_cause_nor_severity_of_earlier_minutes(case, cause):
    finding = case.get_finding()
    assert (finding.cause, finding.severity) == (cause, "medium")


def test_autoscaling_broken_puts_existing_policy_again():
    load = ScriptedLoad({START: 100, -20: 400}, 150, scaling=(50, 4_000), lacks_alarms=True)
    remedy = make_simulated_case(load).get_finding().remedies[0]
    [put_call] = (call for call in remedy.calls if call.operation == "PutScalingPolicy")
    assert remedy.title.startswith("Put the scaling policy again")
    assert put_call.params["PolicyName"] == "track-writes"
    assert [call.operation for call in remedy.undo] == ["RegisterScalableTarget"]


@parametrize_cases(
    ("prior_rate", "cause"),
    {
        "six times the capacity": (60, "under_provisioned"),
        "115% of the capacity": (11.5, "under_provisioned"),
        "105% of the capacity": (10.5, "micro_bursts"),
    },
)
def test_throttling_right_after_burst_credit_is_not_micro_bursts(prior_rate, cause):
    case = make_series_case({-21: prior_rate, -20: 0.5, -19: 0}, {-20: 900, -19: 0}, capacity=10)
    assert case.get_finding().cause == cause


def build_ramp_symptom(throttled_rate):
    return make_series_case(
        8_000, {-20: 60 * throttled_rate}, Limit.KEY_RANGE, on_demand=True, warm=8_000
    ).get_symptom()


def test_requirement_with_margin_exceeds_likely_demand():
    symptom = build_ramp_symptom(throttled_rate=72_000)
    assert 1.2 < build_requirement_with_margin(symptom, 8_000).peak / symptom.demand.likely_peak < 1.8


def test_requirement_with_margin_is_capped_at_high_estimate():
    symptom = build_ramp_symptom(throttled_rate=1_000)
    assert build_requirement_with_margin(symptom, 8_000).peak == pytest.approx(9_000)


def with_manual_requests(evidence):
    manual_activities = (replace(activity, by_auto_scaling=False) for activity in evidence.scaling_activities)
    return replace(evidence, scaling_activities=tuple(manual_activities))


@parametrize_cases(
    ("requested_units", "is_questioned"),
    {
        "9 times the capacity": (45_000, False),
        "11 times the capacity": (55_000, True),
    },
)
def test_provisioned_quota_questions_request_far_above_traffic(requested_units, is_questioned):
    case = make_simulated_case(
        ScriptedLoad(3_000, 5_000, rejected_scaling={-5: (RejectionReason.TABLE_QUOTA, requested_units)})
    ).with_edit(with_manual_requests)
    assert any("was meant" in remedy.title for remedy in case.get_finding().remedies) is is_questioned


def test_autoscaling_lag_excludes_manual_minimum_increase_from_steps():
    evidence = simulate_incident(
        ScriptedLoad({START: 100, -10: 900}, {START: 145, -5: 300}, scaling=(50, 9_000))
    )
    manual_activities = tuple(
        replace(activity, by_new_bounds=True) for activity in evidence.scaling_activities
    )
    assert "in 1 step" in " ".join(get_only_finding(evidence).why)
    manual_finding = get_only_finding(replace(evidence, scaling_activities=manual_activities))
    assert "Auto scaling has not raised it" in " ".join(manual_finding.why)
