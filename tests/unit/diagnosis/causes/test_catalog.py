"""Each case is diagnosed with its expected cause, and each cause has cases."""

import pytest

from tests.support.cause_cases import CASES, HEALTHY_CASES
from tests.support.diagnosis_cases import IncidentCase, parametrize_cases
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.diagnosis.causes.catalog import CAUSES


@pytest.mark.parametrize(("cause", "name"), [(cause, name) for cause in CASES for name in CASES[cause]])
def test_diagnosis_identifies_expected_cause(cause, name):
    assert CASES[cause][name].get_finding().cause == cause


@parametrize_cases("case", HEALTHY_CASES)
def test_diagnosis_of_healthy_table_has_no_findings(case):
    assert case.get_findings() == ()


def test_every_cause_has_cases_and_demo_scenario():
    for cause in CAUSES:
        assert CASES[cause.id]
        assert IncidentCase(SCENARIOS[cause.id.replace("_", "-")]).get_finding().cause == cause.id
