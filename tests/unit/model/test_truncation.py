from datetime import timedelta

import msgspec
import pytest

from tests.support.diagnosis_cases import NOW
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.model.time_series import Period
from throttle_doctor.model.truncation import restrict_evidence


def iter_minutes(node):
    """Yield the keys of every series under `node`, so that a new series field cannot be overlooked."""
    if isinstance(node, dict):
        yield from (key for key in node if isinstance(key, int))
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from iter_minutes(child)


@pytest.mark.parametrize("name", SCENARIOS)
def test_restrict_evidence_drops_exactly_the_minutes_after_the_period(name):
    evidence = simulate_evidence(SCENARIOS[name], NOW)
    period = Period(evidence.period.start, NOW - timedelta(minutes=8))
    minutes = list(iter_minutes(msgspec.to_builtins(evidence)))
    expected = [minute for minute in minutes if minute < period.minutes.stop]

    restricted = restrict_evidence(evidence, period)

    assert restricted.period == period
    assert list(iter_minutes(msgspec.to_builtins(restricted))) == expected != minutes
