"""Describes changes in English. No other module does, so a remedy's title cannot disagree with its calls."""

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from throttle_doctor.formatting import capitalize_first, format_count, format_name, format_number
from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    EnableInsights,
    LimitConcurrency,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.remediation.proposal import RemedyProposal

# A title with more steps is hard to read.
MAX_TITLE_STEPS = 2


class RemedyText(NamedTuple):
    title: str
    steps: tuple[str, ...]  # the steps that the title omits


def format_remedy_text(proposal: RemedyProposal, changes: ChangeSet, evidence: Evidence) -> RemedyText:
    clauses = _format_clauses(changes.now, evidence)
    steps = []
    if len(clauses) > MAX_TITLE_STEPS:
        first, *others = clauses
        clauses = [first, f"make {len(others)} other changes"]
        steps = [f"Also {clause}." for clause in others]
    steps += [
        f"Once the quota is raised, {describe_change(change, evidence)}." for change in changes.after_quota
    ]
    actions = ", and ".join(filter(None, [proposal.action, *clauses]))
    title = f"{proposal.condition}, {actions}" if proposal.condition else actions
    return RemedyText(f"{capitalize_first(title)}.", tuple(steps))


def _format_clauses(changes: Sequence[Change], evidence: Evidence) -> list[str]:
    """Return one clause for each change. If all are schedules, only the first says "on a schedule"."""
    schedules = [change for change in changes if isinstance(change, ScheduleScaling)]
    if not schedules or len(schedules) < len(changes):
        return [describe_change(change, evidence) for change in changes]
    first, *others = schedules
    return [
        describe_change(first, evidence),
        *(_describe_scheduled_bounds(other, evidence) for other in others),
    ]


def describe_change(change: Change, evidence: Evidence) -> str:
    """Return a clause such as "raise the table's capacity from 400 to 1,200 WCU"."""
    match change:
        case SetCapacity(scope, units):
            current_units = evidence.table.get_throughput(scope).provisioned
            span = f"from {format_number(current_units)} to {format_number(units)} {scope.direction.unit}"
            return f"{_choose_verb(current_units, units)} {scope.describe_setting('capacity')} {span}"
        case SetScaling():
            return _describe_scaling_change(change, evidence)
        case ScheduleScaling():
            return f"on a schedule, {_describe_scheduled_bounds(change, evidence)}"
        case SetPolicy():
            return _describe_policy_change(change, evidence)
        case SetOnDemandMax(scope, units):
            setting = scope.describe_setting("on-demand maximum")
            return f"raise {setting} to {format_number(units)} {scope.direction} units/s"
        case PreWarm(scope, units):
            return f"pre-warm {scope.resource_label} to {format_number(units)} {scope.direction} units/s"
        case SwitchToOnDemand():
            indexes = " and its indexes" if len(evidence.table.resources) > 1 else ""
            return f"switch the table{indexes} to on-demand"
        case RaiseQuota(direction, per_table, units):
            quota_name = "per-table" if per_table else "account's"
            return f"ask for the {quota_name} {direction} quota to be raised to {format_number(units)}"
        case EnableInsights(index):
            return f"turn on Contributor Insights for {f'index {index}' if index else 'the table'}"
        case LimitConcurrency(function, concurrency):
            return f"limit the concurrency of {format_name(function)} to {format_number(concurrency)}"
        case _:
            assert_never(change)


def _choose_verb(before: float, after: float) -> str:
    return "raise" if after > before else "lower"


def _describe_scheduled_bounds(schedule: ScheduleScaling, evidence: Evidence) -> str:
    return _describe_scaling_change(SetScaling(schedule.lane, schedule.minimum, schedule.maximum), evidence)


def _describe_scaling_change(change: SetScaling, evidence: Evidence) -> str:
    scope, before = change.lane, evidence.find_scalable_target(change.lane)
    unit = scope.direction.unit
    minimum, maximum = format_number(change.minimum), format_number(change.maximum)
    if not before or before.lacks_policy:
        capacity = evidence.table.get_throughput(scope).provisioned
        if change.minimum <= capacity:
            return f"let auto scaling take {scope.resource_label} up to {maximum} {unit}"
        capacity_clause = describe_change(SetCapacity(scope, change.minimum), evidence)
        return (
            capacity_clause if minimum == maximum else f"{capacity_clause}, with auto scaling up to {maximum}"
        )

    minimum_verb = _choose_verb(before.minimum, change.minimum)
    minimum_clause = f"{minimum_verb} {scope.describe_setting('auto scaling minimum')} to {minimum}"
    if before.minimum != change.minimum == change.maximum != before.maximum:
        bounds_clause = (
            f"raise {scope.describe_setting('auto scaling minimum and maximum')} to {maximum} {unit}"
        )
    elif change.minimum != before.minimum and change.maximum != before.maximum:
        bounds_clause = f"{minimum_clause} and its maximum to {maximum} {unit}"
    elif change.minimum != before.minimum:
        bounds_clause = f"{minimum_clause} {unit}"
    elif change.maximum != before.maximum:
        maximum_verb = _choose_verb(before.maximum, change.maximum)
        bounds_clause = f"{maximum_verb} {scope.describe_setting('auto scaling maximum')} to {maximum} {unit}"
    else:
        bounds_clause = ""
    if before.scale_out_suspended:
        return (
            f"resume scale-out and {bounds_clause}"
            if bounds_clause
            else f"resume scale-out for {scope.resource_label}"
        )
    return (
        bounds_clause
        or f"have auto scaling put {scope.resource_label} back at its minimum of {minimum} {unit}"
    )


def _describe_policy_change(change: SetPolicy, evidence: Evidence) -> str:
    scope, policy, before = change.lane, change.policy, evidence.find_scalable_target(change.lane)
    if before and policy.target != before.target_utilization:
        setting = scope.describe_setting(f"{scope.direction} utilization target")
        verb = _choose_verb(before.target_utilization, policy.target)
        return f"{verb} {setting} from {before.target_utilization:g}% to {policy.target:g}%"
    return f"make auto scaling wait {format_count(policy.scale_in_cooldown / 60, 'minute')} between decreases"
