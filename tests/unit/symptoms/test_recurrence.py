"""Tests the detection of schedules from minutes to weeks, and of throttling that has none."""

import pytest

from tests.support.diagnosis_cases import (
    NOW_MINUTE,
    START,
    ScriptedLoad,
    make_simulated_case,
    parametrize_cases,
)
from throttle_doctor.model.time_series import DAY, HOUR, WEEK
from throttle_doctor.symptoms.recurrence import detect_recurrence


def detect_interval(*minutes_ago):
    """Return the interval detected in two-minute runs that began now and at each of `minutes_ago`."""
    events = {
        NOW_MINUTE - ago + minute: 500.0
        for ago in sorted((0, *minutes_ago), reverse=True)
        for minute in (0, 1)
    }
    recurrence = detect_recurrence(events, history=())
    return recurrence and recurrence.interval


SHORT_CYCLES = {
    "four runs a quarter of an hour apart are a cycle": ((15, 30, 45), 15),
    "three runs may be chance": ((20, 40), None),
    "every five minutes for half an hour is a cycle": (range(5, 31, 5), 5),
    "for 25 minutes it may be chance": (range(5, 26, 5), None),
    "every four minutes is traffic near a limit": (range(4, 60, 4), None),
    "a run may be a minute off": ((16, 30, 45), 15),
    "a run two minutes off breaks the cycle": ((17, 30, 45), None),
    "every 50 minutes is a cycle of its own": ((50, 100, 150), 50),
    "a run that was missed long ago leaves a cycle": ((10, 20, 30, 50, 60, 70, 80), 10),
    "four that line up among many that do not are chance": ((10, 20, 30, 37, 44, 56, 63, 75), None),
    "irregular runs are no cycle": ((7, 19, 26, 44, 53), None),
}

CALENDAR_SCHEDULES = {
    "two earlier days make a schedule": ((DAY, 2 * DAY), DAY),
    "one earlier day is no schedule": ((DAY,), None),
    "an hourly job may be seven minutes off": ((HOUR + 7, 2 * HOUR), HOUR),
    "an hourly job eight minutes off": ((HOUR + 8, 2 * HOUR), None),
    "a daily job may be half an hour off": ((DAY + 30, 2 * DAY - 30), DAY),
    "a daily job 35 minutes off": ((DAY + 35, 2 * DAY), None),
    "a weekly job may be half an hour off": ((WEEK + 30, 2 * WEEK - 30), WEEK),
    "a weekly job 35 minutes off": ((WEEK + 35, 2 * WEEK), None),
    "a weekday job is seen on a Monday": ((3 * DAY, 4 * DAY), DAY),
    "five days back is too long ago": ((4 * DAY, 5 * DAY), None),
    "one of three episodes off schedule": ((DAY, 2 * DAY, 600), DAY),
    "two of five episodes off schedule": ((DAY, 2 * DAY, 3 * DAY, 600, 2_000), None),
}


@parametrize_cases(("minutes_ago", "interval"), SHORT_CYCLES | CALENDAR_SCHEDULES)
def test_detect_recurrence_returns_interval(minutes_ago, interval):
    assert detect_interval(*minutes_ago) == interval


@pytest.mark.parametrize("interval", [5, 10, 15, 30])
def test_recurrence_under_an_hour_is_detected_despite_noise(interval):
    runs = {start + m: rate for start in range(-3, -100, -interval) for m, rate in ((0, 400), (2, 100))}
    case = make_simulated_case(
        ScriptedLoad({START: 100} | runs, capacity=150), burst_seconds=0, minutes=100, noise=0.05
    )
    assert case.get_finding().recurs == f"every {interval} minutes"


def test_recurrence_is_rarely_detected_in_traffic_near_capacity():
    near_capacity_case = make_simulated_case(ScriptedLoad(143, capacity=150), burst_seconds=0, noise=0.05)
    cycles = [
        seed for seed in range(100) if near_capacity_case.with_scenario(seed=seed).get_symptom().recurrence
    ]
    assert len(cycles) <= 2
