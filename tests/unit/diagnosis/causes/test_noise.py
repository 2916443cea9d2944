"""Traffic noise, inexact limits and late metrics do not change the diagnosed cause."""

from tests.support.cause_cases import CASES, HEALTHY_CASES
from tests.support.diagnosis_cases import IncidentCase, parametrize_cases, with_late_traffic
from throttle_doctor.demo.scenarios import SCENARIOS

NOISE = 0.05

# One run for each (newest minutes missing, share of the last minute that is counted).
METRIC_DELAYS = ((0, 1), (0, 0.3), (1, 1), (1, 0.6), (2, 1))

ALL_CASES = {
    **{f"{cause}, {name}": case for cause in CASES for name, case in CASES[cause].items()},
    **{f"healthy, {name}": case for name, case in HEALTHY_CASES.items()},
    **{f"demo, {name}": IncidentCase(scenario) for name, scenario in SCENARIOS.items()},
}


def list_causes(case):
    return [(finding.scope, finding.cause, finding.back_pressure) for finding in case.get_findings()]


@parametrize_cases("case", ALL_CASES)
def test_cause_is_stable_under_noise_and_late_metrics(case):
    expected = list_causes(case)
    for seed, (missing_minutes, counted_share) in enumerate(METRIC_DELAYS):
        noisy_case = case.with_scenario(noise=NOISE, seed=seed).with_edit(
            with_late_traffic, missing_minutes, counted_share
        )
        assert list_causes(noisy_case) == expected, f"seed {seed}"
