from datetime import timedelta

import pytest

from tests.support.incident_scenario import START
from throttle_doctor.incidents.failure_severity import estimate_failure_severity
from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.impact import Impact
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope

WRITES = CapacityScope(None, WRITE)


def build_episode(severity, events_per_minute, throttle_ratio, scope=WRITES, ongoing=False):
    last = START + timedelta(minutes=9)
    return Episode(
        number=1,
        group_number=1,
        scope=scope,
        first=START,
        last=last,
        last_near_peak=last,
        ongoing=ongoing,
        events=10 * events_per_minute,
        impact=Impact((throttle_ratio,)),
        severity=severity,
        cause="hot_key",
    )


BACKGROUND = build_episode(Level.LOW, 200, 0.002)  # at least 100,000 requests per minute


@pytest.mark.parametrize(
    ("history", "alarm_rate", "expected"),
    [
        ([], 99, Level.MEDIUM),
        ([], 100, Level.HIGH),
        ([BACKGROUND], 1_000, Level.LOW),
        ([BACKGROUND], 1_100, Level.MEDIUM),
        ([BACKGROUND], 11_000, Level.MEDIUM),
        ([BACKGROUND], 11_200, Level.HIGH),
        ([build_episode(Level.MEDIUM, 5_000, 1)], 15_000, Level.MEDIUM),
        ([build_episode(Level.MEDIUM, 5_000, 1)], 15_001, Level.HIGH),
        ([build_episode(Level.HIGH, 50, 0.5)], 50, Level.HIGH),
        ([build_episode(Level.LOW, 200, 0.002, CapacityScope(None, READ))], 200, Level.HIGH),
        ([], None, Level.MEDIUM),
        ([build_episode(Level.HIGH, 5_000, 1)], None, Level.HIGH),
    ],
)
def test_failure_severity_compares_alarm_with_history(history, alarm_rate, expected):
    assert estimate_failure_severity(history, [WRITES], True, alarm_rate) is expected


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([], Level.MEDIUM),
        ([BACKGROUND], Level.LOW),
        ([build_episode(Level.HIGH, 5_000, 1)], Level.MEDIUM),
        ([build_episode(Level.HIGH, 5_000, 1, ongoing=True)], Level.HIGH),
    ],
)
def test_failure_severity_without_alarm_follows_last_known_state(history, expected):
    assert estimate_failure_severity(history, [], False, None) is expected
