"""Runs a few of the seeds of `make simulate`, and tests the simulator itself."""

import json
from unittest import mock

import pytest

from tests.simulation.invariants.catalog import find_violations
from tests.simulation.plan import SimulationPlan, Surge, Workload
from tests.simulation.plan_generator import generate_plan
from tests.simulation.runner import SimulationRun
from tests.simulation.seed_check import check_seed
from tests.simulation.violation_report import format_violation


@pytest.mark.parametrize("seed", range(3))
def test_invariants_hold_for_generated_plan(seed):
    _counts, reports = check_seed(seed)
    if reports:
        pytest.fail("\n\n".join(reports), pytrace=False)


def test_simulation_is_deterministic():
    first, second = (
        SimulationRun(generate_plan(2, minutes=300)).execute_plan().deployment.emails for _ in range(2)
    )
    assert first and first == second


def test_violation_report_includes_seed_and_timeline():
    with mock.patch("throttle_doctor.notifications.publisher.Publisher._publish_to_topic"):
        run = SimulationRun(
            SimulationPlan(80, (Workload("orders", (Surge(range(30, 50), 0.8),)),), seed=7)
        ).execute_plan()
    report = format_violation(run, find_violations(run)[0])
    assert report.startswith("Seed 7, orders: check_outage_emails failed\nminutes 30 to 49,")
    assert "30.0  surge until 50" in report


def test_diagnosis_reads_every_source_without_faults():
    run = SimulationRun(
        SimulationPlan(40, (Workload("orders", (Surge(range(30, 40), 0.8),)),))
    ).execute_plan()
    assert "failed with" not in json.dumps(run.incident_events[0].detail)
