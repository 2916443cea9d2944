"""Plans the changes that meet a table's capacity requirements, whichever limits apply."""

from collections.abc import Iterable, Iterator

from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    PreWarm,
    RaiseQuota,
    SetCapacity,
    SetOnDemandMax,
    SetScaling,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import DEFAULT_TARGET_UTILIZATION, Direction
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.planner.account_quota import (
    CapacityGrowth,
    compute_account_headroom,
    compute_growth,
    compute_headroom_share,
    compute_total_growth,
    get_account_quota,
)
from throttle_doctor.remediation.planner.limits import get_active_scaling, get_warm_throughput
from throttle_doctor.remediation.planner.merge import merge_change_sets, merge_requirements
from throttle_doctor.remediation.planner.requirement import (
    HEADROOM_FACTOR,
    CapacityRequirement,
    compute_requested_quota,
    compute_required_units,
    round_up,
)

# A new auto scaling maximum is this multiple of the required units, in case the estimate is too low.
SCALING_MAXIMUM_FACTOR = 2


def plan_changes(
    evidence: Evidence, requirements: Iterable[CapacityRequirement], growth: CapacityGrowth | None = None
) -> ChangeSet:
    """Return the changes that meet `requirements`. Those that exceed a quota go in `after_quota`.

    Pass `growth`, the total pending use of the account quota, if it is more than `requirements` add.
    """
    requirements = merge_requirements(requirements)
    growth = compute_total_growth(evidence, requirements) | (growth or CapacityGrowth())
    return merge_change_sets(
        _plan_scope_changes(evidence, requirement, growth) for requirement in requirements
    )


def requires_autoscaling(evidence: Evidence, scope: CapacityScope) -> bool:
    """Return whether auto scaling manages either direction of the scope's table or index.

    If it manages the other direction, UpdateTable would reset that direction to a stale value.
    """
    return any(
        evidence.find_scalable_target(CapacityScope(scope.index, direction)) for direction in Direction
    )


def matches_current_settings(evidence: Evidence, change: SetCapacity | SetScaling) -> bool:
    """Return whether `change` would set the values that are already in effect."""
    if isinstance(change, SetCapacity):
        return change.units == evidence.table.get_throughput(change.lane).provisioned
    scaling = get_active_scaling(evidence, change.lane)
    return scaling is not None and (scaling.minimum, scaling.maximum) == (change.minimum, change.maximum)


def _plan_scope_changes(
    evidence: Evidence, requirement: CapacityRequirement, growth: CapacityGrowth
) -> ChangeSet:
    direction, units = requirement.scope.direction, requirement.units
    table_quota = evidence.get_table_quota(direction)
    allowed_units = min(units, table_quota)
    requested_quota = table_quota
    requests = []
    if units > table_quota:
        requested_quota = compute_requested_quota(units, table_quota)
        requests.append(RaiseQuota(direction, per_table=True, units=requested_quota))

    capacity = evidence.table.get_throughput(requirement.scope).provisioned
    account_shortfall = growth[direction] - compute_account_headroom(evidence, direction)
    if compute_growth(evidence, requirement) and account_shortfall > 0:
        quota = get_account_quota(evidence, direction)
        requests.append(
            RaiseQuota(
                direction, per_table=False, units=compute_requested_quota(quota + account_shortfall, quota)
            )
        )
        allowed_units = min(
            allowed_units, capacity + int(compute_headroom_share(evidence, requirement, growth))
        )

    plan_settings = _plan_on_demand_changes if evidence.table.on_demand else _plan_provisioned_changes
    should_change_now = (
        not requests or allowed_units == table_quota > capacity or allowed_units > HEADROOM_FACTOR * capacity
    )
    immediate_changes = (
        tuple(plan_settings(evidence, requirement, allowed_units, table_quota)) if should_change_now else ()
    )
    deferred_changes = plan_settings(evidence, requirement, units, requested_quota) if requests else ()
    return ChangeSet(
        (*immediate_changes, *requests),
        tuple(change for change in deferred_changes if change not in immediate_changes),
    )


def _plan_on_demand_changes(
    evidence: Evidence, requirement: CapacityRequirement, units: int, quota: int
) -> Iterator[Change]:
    maximum = evidence.table.get_throughput(requirement.scope).on_demand_max
    new_maximum = min(quota, max(units, compute_required_units(requirement.max_peak)))
    if maximum and maximum < new_maximum:
        yield SetOnDemandMax(requirement.scope, new_maximum)
    if requirement.strategy.is_immediate and get_warm_throughput(evidence, requirement.scope) < units:
        yield PreWarm(requirement.scope, units)


def _plan_provisioned_changes(
    evidence: Evidence, requirement: CapacityRequirement, units: int, quota: int
) -> Iterator[Change]:
    scope = requirement.scope
    capacity = evidence.table.get_throughput(scope).provisioned
    # A new index cannot be auto scaled until its backfill ends.
    can_scale = not evidence.table.get_resource(scope.index).backfilling
    if not (
        requires_autoscaling(evidence, scope) or (requirement.strategy.enables_autoscaling and can_scale)
    ):
        if units > capacity:
            yield SetCapacity(scope, units)
        return

    scaling = evidence.find_scalable_target(scope)
    if not scaling and not requirement.strategy.enables_autoscaling and units <= capacity:
        return
    bounds = _compute_scaling_bounds(evidence, requirement, units, quota)
    # Manually set capacity can stay below the minimum until the target is registered again.
    if not matches_current_settings(evidence, bounds) or capacity < bounds.minimum:
        yield bounds


def _compute_scaling_bounds(
    evidence: Evidence, requirement: CapacityRequirement, units: int, quota: int
) -> SetScaling:
    scaling = evidence.find_scalable_target(requirement.scope)
    capacity = evidence.table.get_throughput(requirement.scope).provisioned
    minimum = scaling.minimum if scaling else capacity
    will_scale_out = requirement.strategy.enables_autoscaling or (scaling and not scaling.lacks_policy)
    if requirement.strategy.is_immediate or not will_scale_out:
        minimum = max(minimum, units)

    target = scaling.target_utilization if scaling else DEFAULT_TARGET_UTILIZATION
    required_maximum = min(quota, round_up(max(requirement.peak * 100 / target, requirement.max_peak)))
    # Registering a target lowers capacity to its maximum, so the maximum must cover manually set capacity.
    if scaling and scaling.maximum >= max(required_maximum, minimum, capacity):
        return SetScaling(requirement.scope, minimum, scaling.maximum)
    new_maximum = min(
        quota, max(required_maximum, SCALING_MAXIMUM_FACTOR * compute_required_units(requirement.peak))
    )
    return SetScaling(requirement.scope, minimum, max(new_maximum, minimum, capacity))
