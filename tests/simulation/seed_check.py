"""Checks one seed. Worker processes import this, which they could not do from `__main__`."""

from tests.simulation import oracle
from tests.simulation.invariants.catalog import find_violations
from tests.simulation.plan_generator import generate_plan
from tests.simulation.runner import SimulationRun
from tests.simulation.violation_report import format_violation


def check_seed(seed):
    """Run `seed`, and return its counts and a report for the first violation of each invariant."""
    run = SimulationRun(generate_plan(seed)).execute_plan()
    violations = find_violations(run)
    counts = {
        "table-days": len(run.tables),
        "high outages": sum(len(oracle.find_outages(table)) for table in run.tables.values()),
        "faults": len(run.plan.faults),
        "invocations": sum(function.invocation_count for function in run.deployment.functions),
        "emails": len(run.deployment.emails),
        "pages": len(run.pages["high"]),
        "violations": len(violations),
    }
    first_violations = {violation.invariant: violation for violation in reversed(violations)}
    return counts, [format_violation(run, violation) for violation in first_violations.values()]
