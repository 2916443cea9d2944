"""Helpers for tests that run a hand-written plan."""

import pytest

from tests.simulation.invariants.catalog import find_violations
from tests.simulation.plan import SimulationPlan, Surge, get_spoke_account
from tests.simulation.runner import SimulationRun
from tests.simulation.violation_report import format_violation

OUTAGE = Surge(range(30, 50), 0.8)
SPOKE = get_spoke_account(0)


def run_scenario(minutes, *workloads, faults=(), spokes=()):
    """Run a plan, fail on any invariant violation, and return the email headlines."""
    run = SimulationRun(SimulationPlan(minutes, workloads, tuple(faults), tuple(spokes))).execute_plan()
    assert_invariants(run)
    return run.headlines


def assert_invariants(run):
    if violations := find_violations(run):
        reports = (format_violation(run, violation) for violation in violations[:3])
        pytest.fail("\n\n".join(reports), pytrace=False)


def get_labels(headlines, table_name="orders"):
    return [
        headline.label
        for headline in headlines
        if headline.resource_name == table_name and not headline.is_access_notification
    ]
