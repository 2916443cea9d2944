"""Which limit a finding leads with, and what it says about the other."""

from tests.support.diagnosis_cases import (
    READS,
    START,
    WRITES,
    make_series,
    make_series_case,
    parametrize_cases,
    with_keys,
    with_metrics,
    with_traffic_series,
)
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.time_series import add_series


def build_two_limit_case(rate, key_range_events, provisioned_events, capacity):
    reasons = {
        Limit.KEY_RANGE: make_series(key_range_events),
        Limit.PROVISIONED: make_series(provisioned_events),
    }
    return make_series_case(rate, 0, capacity=capacity).with_edit(
        with_metrics, WRITES, reasons=reasons, throttle_events=add_series(reasons.values())
    )


def test_hot_key_above_capacity_names_both_limits_and_buys_nothing():
    case = make_series_case({START: 2_300, -8: 3_250}, {-8: 40_000}, Limit.KEY_RANGE, capacity=3_100)
    finding = case.with_edit(with_keys, {-8: 38_000}).get_finding()
    assert finding.cause == "hot_key"
    assert not any(remedy.calls for remedy in finding.remedies)
    assert "above its 3,100 WCU" in finding.brief.notes[0]


def test_shortage_on_full_partition_says_what_capacity_will_not_fix():
    finding = make_series_case(1_000, {-8: 40_000}, Limit.KEY_RANGE, capacity=900).get_finding()
    assert finding.cause == "under_provisioned"
    assert "will not take one key above 1,000 WCU" in finding.brief.notes[0]


def test_shortage_names_hot_partition_that_it_hides():
    case = build_two_limit_case({START: 2_500, -30: 3_000}, {-30: 30_000, -29: 0}, {-29: 200_000}, 3_000)
    finding = case.get_finding()
    assert [other.cause for other in finding.other_limits] == ["hot_partition"]
    assert "More capacity will not fix that." in finding.brief.notes[0]


@parametrize_cases(
    ("rate_after", "new_events", "cause"),
    {
        "a cut that causes an outage": (1_500, 90_000, "capacity_lowered"),
        "a cut that matters less than the outage before it": (2_990, 5_000, "hot_partition"),
    },
)
def test_new_limit_leads_unless_older_limit_is_more_severe(rate_after, new_events, cause):
    case = build_two_limit_case(
        {START: 3_000, -4: rate_after}, 40_000, {-4: new_events}, {START: 5_000, -4: rate_after}
    )
    assert case.get_finding().cause == cause


@parametrize_cases(
    ("events_after", "cause"),
    {"2.2 times the events": (11_000, "capacity_lowered"), "1.8 times the events": (9_000, "micro_bursts")},
)
def test_decrease_starts_new_episode_at_same_limit(events_after, cause):
    case = make_series_case(
        {START: 500, -4: 400}, {START: 5_000, -4: events_after}, capacity={START: 1_000, -4: 400}
    )
    assert case.get_finding().cause == cause


def test_decrease_precedes_older_throttling_of_equal_severity_in_another_scope():
    case = make_series_case({START: 800, -4: 400}, {-4: 24_000}, capacity={START: 1_000, -4: 400})
    findings = case.with_edit(with_traffic_series, READS, 100, 6_000, Limit.PROVISIONED).get_findings()
    assert [(finding.cause, finding.severity) for finding in findings] == [
        ("capacity_lowered", "high"),
        ("under_provisioned", "high"),
    ]
