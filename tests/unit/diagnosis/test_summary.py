from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import NOW, START, ScriptedLoad, make_simulated_case
from throttle_doctor.model.time_series import Period


def get_impact_text(demand, minutes=60):
    case = make_simulated_case(ScriptedLoad(demand, capacity=100), burst_seconds=0)
    return (
        case.with_edit(replace, period=Period.from_end(NOW, timedelta(minutes=minutes)))
        .get_finding()
        .brief.impact
    )


def test_impact_ratio_excludes_minutes_before_period():
    impact = get_impact_text({START: 50, -30: 110, -10: 400}, minutes=10)
    assert impact == (
        "Callers are probably failing: 75% of writes to orders have been throttled since 14:34 UTC. "
        "It began at 14:14 UTC."
    )


@pytest.mark.parametrize(("quiet_minutes", "has_pauses"), [(4, False), (6, True)])
def test_impact_describes_throttling_with_long_pauses_as_intermittent(quiet_minutes, has_pauses):
    impact = get_impact_text({START: 50, -21: 400, -15: 50, -15 + quiet_minutes: 400})
    assert ("on and off" in impact) is has_pauses
