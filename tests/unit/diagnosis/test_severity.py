"""Severity follows the worst minutes, and the trend follows the latest minutes."""

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    START,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    make_series,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    simulate_incident,
    with_late_traffic,
    with_metrics,
    with_traffic_series,
)
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.scaling import RejectionReason

SERVED_PER_MINUTE = 60_000  # requests


def build_throttled_case(throttle_ratio, minutes, background=0):
    events = SERVED_PER_MINUTE * throttle_ratio / (1 - throttle_ratio)
    return make_series_case(1_000, {START: background, -25: events, -25 + minutes: background})


def build_batch_case(events, rate=1_000):
    served = {"BatchWriteItem": make_series(60 * rate / 25)}
    return (
        make_series_case(rate, events, capacity=rate)
        .with_edit(with_metrics, WRITES, consumed_samples=served["BatchWriteItem"])
        .with_edit(replace, served_requests=served, throttled_requests={})
    )


def build_buffered_index_case(minutes):
    """Return a case in which an index throttles a third of its writes, and its table serves all requests."""
    return make_series_case(1_000, {-25: 30_000, -25 + minutes: 0}, scope=INDEX_WRITES).with_edit(
        replace, served_requests={"PutItem": make_series(90_000)}
    )


SEVERITY_CASES = {
    "11% for two minutes is high": (build_throttled_case(0.11, 2), "high"),
    "9% for twenty minutes is medium": (build_throttled_case(0.09, 20), "medium"),
    "52% for one minute is medium": (build_throttled_case(0.52, 1), "medium"),
    "11% for one minute is medium": (build_throttled_case(0.11, 1), "medium"),
    "9% for two minutes is low": (build_throttled_case(0.09, 2), "low"),
    "1.1% for three minutes is medium": (build_throttled_case(0.011, 3), "medium"),
    "0.9% for twenty minutes is low": (build_throttled_case(0.009, 20), "low"),
    "12% for twenty minutes stays high over background": (
        build_throttled_case(0.12, 20, background=1),
        "high",
    ),
    "3% for eight minutes stays medium over background": (
        build_throttled_case(0.03, 8, background=1),
        "medium",
    ),
    "background alone is low": (make_series_case(1_000, 1), "low"),
    "long mild throttling after an outage stays high": (
        make_series_case(1_000, {-55: 70_000, -53: 7_100, -52: 700}),
        "high",
    ),
    "19 events at a high ratio are low": (make_series_case(0.1, {-9: 19, -8: 0}, capacity=1), "low"),
    "20 events at a high ratio are medium": (make_series_case(0.1, {-9: 20, -8: 0}, capacity=1), "medium"),
    "540 of 21 million batch writes are background": (build_batch_case({-60: 9}, rate=21e6 / 3_600), "low"),
    "0.22% of a minute's batch writes may be lost items": (build_batch_case({-9: 132, -8: 0}), "medium"),
    "0.18% of a minute's batch writes are background": (build_batch_case({-9: 108, -8: 0}), "low"),
    "an index that buffers for five minutes is stale": (build_buffered_index_case(5), "medium"),
    "an index that buffers for four minutes is low": (build_buffered_index_case(4), "low"),
    "a minute that is partly counted does not overstate the share": (
        make_series_case(1_000, {-2: 3_000}).with_edit(with_late_traffic, counted=0.1),
        "low",
    ),
}


@parametrize_cases(("case", "severity"), SEVERITY_CASES)
def test_severity_follows_worst_minutes(case, severity):
    assert case.get_finding().severity == severity


def test_severity_is_higher_for_partly_throttled_batches():
    def get_overload_severity(operation):
        load = ScriptedLoad({START: 500, -15: 1_050, -13: 500}, capacity=1_000, operation=operation)
        return make_simulated_case(load, burst_seconds=0).get_finding().severity

    assert (get_overload_severity("PutItem"), get_overload_severity("BatchWriteItem")) == ("low", "medium")


@parametrize_cases(
    ("table_events", "index_events", "severity"),
    {
        "index has background throttling": ({-20: 30_000}, 1, "low"),
        "index causes most throttling": ({-20: 6_000}, {-20: 24_000}, "high"),
    },
)
def test_index_severity_excludes_requests_throttled_by_table(table_events, index_events, severity):
    case = (
        make_series_case(1_000, {-20: 30_000})
        .with_edit(with_metrics, WRITES, reasons={Limit.PROVISIONED: make_series(table_events)})
        .with_edit(with_traffic_series, INDEX_WRITES, 100, index_events, Limit.PROVISIONED)
    )
    assert {finding.scope: finding.severity for finding in case.get_findings()}[INDEX_WRITES] == severity


TREND_CASES = {
    "60% more than in the three minutes before is rising": ({-20: 1_000, -4: 1_600}, "rising"),
    "40% more is steady": ({-20: 1_000, -4: 1_400}, "steady"),
    "a fall by a factor of 1.6 is easing": ({-20: 1_600, -4: 1_000}, "easing"),
    "a fall by a factor of 1.4 is steady": ({-20: 1_400, -4: 1_000}, "steady"),
    "a first minute that is partly throttled is no rise": ({-4: 100, -3: 1_000}, "steady"),
    "a newest minute that is partly counted is no fall": ({-20: 1_000, -1: 100}, "steady"),
    "three minutes have no trend": ({-3: 100, -2: 1_000, -1: 5_000}, None),
    "intermittent throttling has no trend": (
        {-13: 1_000, -11: 0, -8: 1_000, -6: 0, -3: 1_000, -1: 0},
        None,
    ),
    "ended throttling has no trend": ({-20: 1_000, -14: 5_000, -10: 0}, None),
}


@parametrize_cases(("events", "trend"), TREND_CASES)
def test_summary_states_rising_or_easing_trend(events, trend):
    finding = make_series_case(100, events, capacity=100).get_finding()
    trend_words = [word for word in ("rising", "easing") if word in finding.summary[0]]
    assert finding.trend == trend
    assert trend_words == ([trend] if trend in ("rising", "easing") else [])


def test_severity_of_rejected_increase_survives_background_throttling():
    load = ScriptedLoad(
        100,
        150,
        (50, 4_000),
        rejected_scaling={-5: (RejectionReason.ACCOUNT_QUOTA, 200)},
        background_events=1,
    )
    finding = get_only_finding(simulate_incident(load, account_used_percent=100))
    assert finding.severity == "medium"
    assert "quota" in " ".join([finding.headline, *finding.why])


@parametrize_cases(
    ("earlier_ratio", "trend"),
    {"5% to 2.5% is steady": (0.05, "steady"), "9% to 2.5% is easing": (0.09, "easing")},
)
def test_trend_requires_change_in_throttle_ratio(earlier_ratio, trend):
    events = {start: 60_000 * share / (1 - share) for start, share in ((-20, earlier_ratio), (-4, 0.025))}
    assert get_only_finding(make_series_case(1_000, events).build_evidence()).trend == trend
