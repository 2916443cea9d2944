"""Computes a table's settings as they will be after a set of changes."""

from collections.abc import Iterable

from msgspec.structs import replace

from throttle_doctor.model.changes import Change, SetCapacity, SetPolicy, SetScaling
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import DEFAULT_TARGET_UTILIZATION
from throttle_doctor.model.scaling import (
    ScalableTarget,
    ScalingPolicy,
    format_resource_id,
    format_utilization_metric,
)
from throttle_doctor.model.table import CapacityScope, Table

MAX_POLICY_NAME_LENGTH = 256


def apply_changes(changes: Iterable[Change], evidence: Evidence) -> Evidence:
    """Return `evidence` with the capacity and auto scaling changes applied, which later calls restate."""
    table = evidence.table
    scaling_by_scope = {scaling.scope: scaling for scaling in evidence.scaling}
    # Apply policies last: a policy needs its scalable target, which another change may create.
    for change in sorted(changes, key=lambda change: isinstance(change, SetPolicy)):
        match change:
            case SetCapacity():
                table = _apply_capacity_change(table, change)
            case SetScaling() | SetPolicy():
                before = scaling_by_scope.get(change.lane) or _build_fixed_target(change.lane, table)
                scaling_by_scope[change.lane] = _apply_scaling_change(before, change, table)
    return replace(evidence, table=table, scaling=tuple(scaling_by_scope.values()))


def get_scalable_target(scope: CapacityScope, evidence: Evidence) -> ScalableTarget:
    """Return the scope's scalable target, or an equivalent fixed one if it has none."""
    target = next((scaling for scaling in evidence.scaling if scaling.scope == scope), None)
    return target or _build_fixed_target(scope, evidence.table)


def get_policy_or_default(scaling: ScalableTarget, table: Table) -> ScalingPolicy:
    """Return the target's policy, or else the policy that the AWS console would create."""
    name = f"{format_utilization_metric(scaling.scope)}:{format_resource_id(table.name, scaling.scope.index)}"
    return scaling.policy or ScalingPolicy(name[:MAX_POLICY_NAME_LENGTH], DEFAULT_TARGET_UTILIZATION)


def _build_fixed_target(scope: CapacityScope, table: Table) -> ScalableTarget:
    """Represent a scope without auto scaling as a target with both bounds at its capacity and no policy."""
    capacity = table.get_throughput(scope).provisioned
    return ScalableTarget(scope, capacity, capacity, lacks_policy=True)


def _apply_scaling_change(
    before: ScalableTarget, change: SetScaling | SetPolicy, table: Table
) -> ScalableTarget:
    if isinstance(change, SetPolicy):
        # AWS rejects a second policy for the same metric, so the existing policy keeps its name.
        name = (before.policy or change.policy).name
        return replace(before, policy=replace(change.policy, name=name), lacks_policy=False)
    return replace(
        before,
        minimum=change.minimum,
        maximum=change.maximum,
        scale_out_suspended=False,
        policy=get_policy_or_default(before, table) if before.lacks_policy else before.policy,
        lacks_policy=False,
    )


def _apply_capacity_change(table: Table, change: SetCapacity) -> Table:
    throughput = replace(table.get_throughput(change.lane), provisioned=change.units)
    updated_resource = replace(
        table.get_resource(change.lane.index), **{change.lane.direction.value: throughput}
    )
    resources = (
        updated_resource if resource.index == updated_resource.index else resource
        for resource in table.resources
    )
    return replace(table, resources=tuple(resources))
