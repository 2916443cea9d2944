"""Plans cheaper ways to prepare for a surge than a permanently high minimum, and the step-down after one."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    ScheduleScaling,
    SetCapacity,
    SetPolicy,
    SetScaling,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import DECREASE_INTERVAL, MIN_TARGET_UTILIZATION
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import DAY, HOUR, Minute, to_datetime
from throttle_doctor.remediation.planner.limits import get_active_scaling
from throttle_doctor.remediation.planner.merge import merge_change_sets, merge_requirements
from throttle_doctor.remediation.planner.planner import matches_current_settings, plan_changes
from throttle_doctor.remediation.planner.requirement import (
    GRADUAL,
    IMMEDIATE,
    CapacityRequirement,
    compute_required_units,
)

# Scheduled capacity starts this long before the peak, and ends this long after it.
SCHEDULE_MARGIN_MINUTES = 10

# A schedule that keeps capacity raised for a larger share of the time saves too little.
MAX_SCHEDULED_TIME_SHARE = 0.8

TARGET_STEP_PERCENT = 5  # percentage points


class PeakWindow(NamedTuple):
    start: Minute
    duration_minutes: int
    interval: int  # minutes between peaks: HOUR, DAY or WEEK


def plan_scheduled_scaling(
    evidence: Evidence, requirement: CapacityRequirement, window: PeakWindow
) -> ChangeSet:
    """Return a schedule that raises the scaling bounds around `window`, or an empty set if unsuitable."""
    scope, scaling = requirement.scope, get_active_scaling(evidence, requirement.scope)
    if not scaling or scaling.schedule_suspended:
        return ChangeSet()
    # A scheduled action changes one Region, but a replicated setting must match in all of them.
    if evidence.table.replicates_settings(scope.direction):
        return ChangeSet()
    start = window.start - SCHEDULE_MARGIN_MINUTES
    duration_minutes = window.duration_minutes + 2 * SCHEDULE_MARGIN_MINUTES
    if window.interval < HOUR or duration_minutes >= MAX_SCHEDULED_TIME_SHARE * window.interval:
        return ChangeSet()
    match plan_changes(evidence, [requirement._replace(strategy=IMMEDIATE)]).all_changes:
        case [SetScaling(_, minimum, maximum)]:
            start_cron = _format_cron(start, window.interval)
            end_cron = _format_cron(start + duration_minutes, window.interval)
            time_share = duration_minutes / window.interval
            return ChangeSet((ScheduleScaling(scope, minimum, maximum, start_cron, end_cron, time_share),))
    return ChangeSet()


def _format_cron(minute: Minute, interval: int) -> str:
    timestamp = to_datetime(minute)
    if interval == HOUR:
        return f"cron({timestamp.minute} * * * ? *)"
    day_fields = "* * ?" if interval == DAY else f"? * {timestamp:%a}".upper()
    return f"cron({timestamp.minute} {timestamp.hour} {day_fields} *)"


def plan_lower_target(
    evidence: Evidence, requirement: CapacityRequirement, baseline_rate: float
) -> ChangeSet:
    """Return a lower utilization target, with headroom for a surge of the same ratio at any traffic level.

    The ratio is `requirement.peak` to `baseline_rate`. The set is empty if no allowed target leaves enough
    headroom.
    """
    scaling = evidence.find_scalable_target(requirement.scope)
    target = TARGET_STEP_PERCENT * int(
        100 * baseline_rate / compute_required_units(requirement.peak) / TARGET_STEP_PERCENT
    )
    if not scaling or not scaling.policy or not MIN_TARGET_UTILIZATION <= target < scaling.target_utilization:
        return ChangeSet()
    policy = SetPolicy(requirement.scope, replace(scaling.policy, target=target))
    return merge_change_sets(
        [plan_changes(evidence, [requirement._replace(strategy=GRADUAL)]), ChangeSet((policy,))]
    )


def plan_scale_in_cooldown(evidence: Evidence, scope: CapacityScope) -> ChangeSet:
    """Return a policy change that raises the scale-in cooldown to DECREASE_INTERVAL, if it is shorter."""
    scaling, cooldown_seconds = evidence.find_scalable_target(scope), int(DECREASE_INTERVAL.total_seconds())
    if not scaling or not scaling.policy or scaling.policy.scale_in_cooldown >= cooldown_seconds:
        return ChangeSet()
    return ChangeSet((SetPolicy(scope, replace(scaling.policy, scale_in_cooldown=cooldown_seconds)),))


def plan_higher_minimum(evidence: Evidence, scope: CapacityScope, minimum: int) -> ChangeSet:
    """Return a change that raises the scaling minimum to `minimum`, or an empty set if out of bounds."""
    scaling = evidence.find_scalable_target(scope)
    if not scaling or not scaling.minimum < minimum <= scaling.maximum:
        return ChangeSet()
    return ChangeSet((SetScaling(scope, minimum, scaling.maximum),))


def plan_step_down(
    evidence: Evidence, changes: ChangeSet, step_down_requirements: Iterable[CapacityRequirement]
) -> ChangeSet:
    """Return the changes that lower fixed capacities and scaling minimums to `step_down_requirements`.

    These are billed whether or not they are used. A raised maximum is free, so it stays.
    """
    floors = {
        requirement.scope: compute_required_units(requirement.peak)
        for requirement in merge_requirements(step_down_requirements)
    }
    steps: dict[CapacityScope, Change] = {}
    for change in changes.all_changes:
        if not isinstance(change, SetCapacity | SetScaling) or change.lane not in floors:
            continue
        scope, scaling = change.lane, evidence.find_scalable_target(change.lane)
        floor = max(
            floors[scope], scaling.minimum if scaling else evidence.table.get_throughput(scope).provisioned
        )
        if isinstance(change, SetCapacity) and floor < change.units:
            steps[scope] = SetCapacity(scope, floor)
        elif isinstance(change, SetScaling) and floor < change.minimum:
            steps[scope] = SetScaling(scope, floor, change.maximum)
    return ChangeSet(tuple(steps.values()))


def compute_permanent_changes(evidence: Evidence, changes: ChangeSet, steps: ChangeSet) -> ChangeSet:
    """Return the part of `changes` that remains in effect after the step-down changes in `steps`."""
    step_by_scope = {step.lane: step for step in steps.now if isinstance(step, SetCapacity | SetScaling)}

    def apply_steps(stage: tuple[Change, ...]) -> tuple[Change, ...]:
        permanent_changes: list[Change] = []
        for change in stage:
            step = step_by_scope.get(change.lane) if isinstance(change, SetCapacity | SetScaling) else None
            if isinstance(change, SetScaling) and isinstance(step, SetScaling):
                step = replace(change, minimum=step.minimum)  # each stage has its own maximum
            if not step or not matches_current_settings(evidence, step):
                permanent_changes.append(step or change)
        return tuple(permanent_changes)

    return ChangeSet(apply_steps(changes.now), apply_steps(changes.after_quota))
