"""Formats a violation with a timeline of the surrounding faults, traffic and emails."""

from tests.simulation.faults import filter_faults
from tests.simulation.plan import FaultType, to_run_minute

MINUTES_BEFORE, MINUTES_AFTER = 240, 120


def format_violation(run, violation):
    lines = [
        *_iter_fault_lines(run, violation.resource_name),
        *_iter_notification_lines(run, violation.resource_name),
        (violation.minute, "<< violation"),
    ]
    if table := run.tables.get(violation.resource_name):
        lines += _iter_traffic_lines(table)
    nearby_lines = [line for line in lines if -MINUTES_BEFORE <= line[0] - violation.minute <= MINUTES_AFTER]
    title = f"Seed {run.plan.seed}, {violation.resource_name or 'the stack'}: {violation.invariant} failed"
    timeline = (f"  {minute:7.1f}  {text}" for minute, text in sorted(nearby_lines, key=lambda line: line[0]))
    return "\n".join([title, violation.description, "   minute", *timeline])


def _iter_fault_lines(run, resource_name):
    faults = run.plan.faults
    if table := run.tables.get(resource_name):
        faults = filter_faults(faults, set(FaultType), table.ref.account, resource_name)
    for fault in faults:
        location = f" ({fault.account or fault.table})" if fault.account or fault.table else ""
        frequency = f", {fault.probability:.0%} of the time" if fault.probability < 1 else ""
        frequency += ", by timing out" * fault.times_out
        yield (
            fault.minutes.start,
            f"FAULT until {fault.minutes.stop}: {fault.fault_type.value}{location}{frequency}",
        )


def _iter_notification_lines(run, resource_name):
    for headline in run.headlines:
        if resource_name in (None, headline.resource_name):
            yield headline.minute, f"email: [{headline.label}] {headline.resource_name}: {headline.summary}"
    for page in run.pages["high"]:
        if resource_name in (None, page.table):
            yield page.opened_minute, f"page {page.dedup_key} until {page.resolved_minute:.1f}"


def _iter_traffic_lines(table):
    workload = table.workload
    for surge in workload.surges:
        scope_label = f"{surge.scope.direction}s on {surge.scope.resource_label}"
        yield (
            surge.minutes.start,
            f"surge until {surge.minutes.stop}: {scope_label}, {surge.throttle_ratio:.0%} throttled",
        )
    if background_minutes := workload.background_minutes:
        yield (
            background_minutes.start,
            f"one throttle every {background_minutes.step} minutes, until {background_minutes[-1]}",
        )
    for fix in table.fixes:
        yield fix.minute, f"the responder sets the limit to {fix.limit}"
    for capacity in table.capacities.values():
        for step in (activity for activity in capacity.scaling_activities if not activity.by_new_bounds):
            text = f"auto scaling sets {step.units} of at most {capacity.scaling.maximum} units"
            yield to_run_minute(step.at.timestamp()), text
