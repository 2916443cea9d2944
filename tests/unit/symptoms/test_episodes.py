"""Tests which episode a symptom describes, and whether it is ongoing."""

import pytest

from tests.support.diagnosis_cases import (
    NOW_MINUTE,
    START,
    WRITES,
    make_series,
    make_series_case,
    parametrize_cases,
    with_metrics,
)
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.time_series import to_datetime
from throttle_doctor.symptoms.episodes import split_at_surge

LOW_RATE, HIGH_RATE = 2, 1_000  # requests per second


def make_background_then_outage(events, minutes=50, outage=20_000, rate=LOW_RATE):
    return make_series_case(rate, {-10 - minutes: events, -10: outage}, capacity=rate)


def make_outage_then_events(events, minutes):
    return make_series_case(HIGH_RATE, {-40: 10_000, -30: 0, -minutes: events})


START_CASES = {
    "a 9-minute gap does not end an episode": (
        make_series_case(HIGH_RATE, {-30: 900, -20: 0, -11: 900}),
        -30,
    ),
    "a 10-minute gap ends an episode": (make_series_case(HIGH_RATE, {-30: 900, -20: 0, -10: 900}), -10),
    "five events a minute are background on a quiet table": (make_background_then_outage(5), -10),
    "six events a minute are part of the outage": (make_background_then_outage(6), -60),
    "under one for each hundred requests is background on a busy table": (
        make_background_then_outage(550, rate=HIGH_RATE),
        -10,
    ),
    "over one event per hundred requests is part of the outage": (
        make_background_then_outage(650, rate=HIGH_RATE),
        -60,
    ),
    "six low-count minutes are background": (make_background_then_outage(2, minutes=6), -10),
    "five low-count minutes start the outage": (make_background_then_outage(2, minutes=5), -15),
    "peak at 11 times the background": (make_background_then_outage(4, outage=44), -10),
    "peak at 9 times the background": (make_background_then_outage(4, outage=36), -60),
    "two minutes at 4.5% of an earlier outage's rate": (make_outage_then_events(450, minutes=2), -40),
    "three minutes at 4.5% of an earlier outage's rate": (make_outage_then_events(450, minutes=3), -3),
    "two minutes at 5.5% of an earlier outage's rate": (make_outage_then_events(550, minutes=2), -2),
    "largest episode if all have ended": (
        make_series_case(HIGH_RATE, {-50: 900, -40: 0, -20: 900, -15: 0}),
        -50,
    ),
    "background if the outage was before the period": (
        make_series_case(LOW_RATE, {-80: 9_000, -70: 2}),
        -70,
    ),
}


@parametrize_cases(("case", "minute"), START_CASES)
def test_symptom_first_minute_is_start_of_primary_episode(case, minute):
    assert case.get_symptom().first_minute == NOW_MINUTE + minute


ONGOING_CASES = {
    "two published minutes without events": (
        make_series_case(HIGH_RATE, {-20: 900, -2: 0}),
        True,
    ),
    "three published minutes without events": (make_series_case(HIGH_RATE, {-20: 900, -3: 0}), False),
    "unpublished minutes do not count": (
        make_series_case({-90: HIGH_RATE, -2: 0}, {-20: 900, -4: 0}),
        True,
    ),
    "background does not extend an outage": (
        make_series_case(HIGH_RATE, {-90: 1, -30: 9_000, -10: 1}),
        False,
    ),
}


@parametrize_cases(("case", "ongoing"), ONGOING_CASES)
def test_symptom_is_ongoing_until_three_published_minutes_without_events(case, ongoing):
    assert case.get_symptom().is_ongoing is ongoing


def diagnose_shortage_with_key_range(key_range_events):
    shortage = {-40: 30_000, -25: 0}
    reasons = {Limit.PROVISIONED: make_series(shortage), Limit.KEY_RANGE: make_series(key_range_events)}
    case = make_series_case({START: 1_000, -40: 2_000, -25: 1_000}, shortage, capacity=2_000)
    return case.with_edit(with_metrics, WRITES, reasons=reasons).get_finding()


def test_background_at_another_limit_does_not_extend_outage_or_change_cause():
    finding = diagnose_shortage_with_key_range(key_range_events=1)
    assert (finding.cause, finding.severity, finding.ongoing) == ("under_provisioned", "high", False)
    assert (finding.first_seen, finding.last_seen) == (
        to_datetime(NOW_MINUTE - 40),
        to_datetime(NOW_MINUTE - 26),
    )


def test_significant_throttling_at_another_limit_changes_cause():
    finding = diagnose_shortage_with_key_range(key_range_events={-10: 2_000})
    assert (finding.cause, finding.ongoing) == ("hot_partition", True)


@pytest.mark.parametrize(
    ("prior_minutes", "surge_counts", "expected_start"),
    [
        (60, [301, 301], 60),
        (60, [300, 300], 0),
        (58, [301, 301], 0),
        (60, [900, 100], 0),
        (60, [250, 400, 400], 61),
        (60, [150, 220, 330, 480, 700], 0),
    ],
)
def test_split_at_surge_needs_sudden_sustained_rise(prior_minutes, surge_counts, expected_start):
    events = dict(enumerate([100] * prior_minutes + surge_counts))
    assert split_at_surge(range(len(events)), events)[-1] == range(expected_start, len(events))
