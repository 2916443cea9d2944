"""Builds the calls that change auto scaling. A global table has its own API, which updates every replica."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from throttle_doctor.model.changes import Change, ScheduleScaling, SetPolicy, SetScaling
from throttle_doctor.model.evidence import Evidence, EvidenceSource
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.remedy import AwsCall
from throttle_doctor.model.scaling import (
    ScalableTarget,
    ScalingPolicy,
    format_resource_id,
    format_scalable_dimension,
)
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.remediation import table_calls
from throttle_doctor.remediation.apply_changes import (
    apply_changes,
    get_policy_or_default,
    get_scalable_target,
)
from throttle_doctor.remediation.autoscaling_params import (
    build_policy_params,
    build_scheduled_actions,
    build_tracking_configuration,
)
from throttle_doctor.remediation.table_calls import CallParams


def build_scaling_calls(changes: Sequence[Change], evidence: Evidence) -> list[AwsCall]:
    """Return the calls for `changes`, built from each scope's final settings so that none reverts another."""
    after = apply_changes(changes, evidence)
    if evidence.table.replica_regions:
        calls = _iter_global_calls(changes, evidence, after)
    else:
        calls = _iter_regional_calls(changes, evidence, after)
    return [*calls, *_iter_put_schedule_calls(changes, after)]


def build_scaling_undo_calls(changes: Sequence[Change], evidence: Evidence) -> list[AwsCall]:
    """Return the calls that restore the previous auto scaling settings.

    Removing a new target would leave capacity where auto scaling set it, so its bounds are pinned instead.
    """
    targets = [
        get_scalable_target(scope, evidence)
        for scope in _list_changed_scopes(changes, SetScaling, SetPolicy, ScheduleScaling)
    ]
    if evidence.table.replica_regions:
        calls = _iter_global_undo_calls(targets, evidence.table)
    else:
        calls = _iter_regional_undo_calls(targets, changes, evidence)
    return [*_iter_delete_schedule_calls(changes, evidence), *calls]


def build_scaling_restore_calls(evidence: Evidence) -> list[AwsCall]:
    """Return the calls that restore all auto scaling in `evidence` after a switch to provisioned mode."""
    table = evidence.table
    targets = [target for scope in table.scopes for target in evidence.scaling if target.scope == scope]
    if not table.replica_regions:
        # A switch through the CLI keeps the targets, but the console deletes them, and so may a deployment.
        return [call for target in targets for call in _iter_target_restore_calls(target, table)]

    # After the switch, DynamoDB has given every scope a maximum of 40,000 and a default policy.
    settings = {target.scope: _build_replica_settings(target, table) for target in targets}
    if not evidence.is_source_missing(EvidenceSource.SCALING_TARGETS):
        for scope in table.scopes:
            if scope.direction is READ and not get_scalable_target(scope, evidence).has_policy:
                settings[scope] = {"AutoScalingDisabled": True}
    return _build_replica_scaling_calls(table, settings)


def _iter_regional_calls(changes: Sequence[Change], before: Evidence, after: Evidence) -> Iterator[AwsCall]:
    table, policy_scopes = before.table, _list_changed_scopes(changes, SetPolicy)
    for scope in _list_changed_scopes(changes, SetScaling):
        old_target, new_target = get_scalable_target(scope, before), get_scalable_target(scope, after)
        # Send only the bounds that change, so that a command run later cannot revert someone else's increase.
        current_bounds = _build_bounds_params(old_target).items() if old_target in before.scaling else ()
        params = {
            name: units
            for name, units in _build_bounds_params(new_target).items()
            if (name, units) not in current_bounds
        }
        if old_target.scale_out_suspended:
            params |= _build_suspended_state(new_target)
        # Any RegisterScalableTarget call also raises capacity that was manually set below the minimum.
        yield _build_register_call(table, scope, params or {"MinCapacity": new_target.minimum})
        if old_target.lacks_policy and scope not in policy_scopes:
            policy_scopes.append(scope)
    for scope in policy_scopes:
        yield _build_put_policy_call(
            table, scope, get_policy_or_default(get_scalable_target(scope, after), table)
        )


def _iter_global_calls(changes: Sequence[Change], before: Evidence, after: Evidence) -> Iterator[AwsCall]:
    table, scopes = before.table, _list_changed_scopes(changes, SetScaling, SetPolicy)
    yield from _build_replica_scaling_calls(
        table, {scope: _build_replica_settings(get_scalable_target(scope, after), table) for scope in scopes}
    )
    for scope in _list_changed_scopes(changes, SetScaling):
        if get_scalable_target(scope, before).scale_out_suspended:
            yield _build_register_call(
                table, scope, _build_suspended_state(get_scalable_target(scope, after))
            )


def _iter_regional_undo_calls(
    targets: Sequence[ScalableTarget], changes: Sequence[Change], before: Evidence
) -> Iterator[AwsCall]:
    table, after = before.table, apply_changes(changes, before)
    for old_target in targets:
        scope, new_target = old_target.scope, get_scalable_target(old_target.scope, after)
        if new_target.policy and not old_target.has_policy:
            yield _build_autoscaling_call(
                table, scope, "DeleteScalingPolicy", {"PolicyName": new_target.policy.name}
            )
        elif new_target.policy and new_target.policy != old_target.policy:
            yield _build_put_policy_call(
                table,
                scope,
                old_target.policy or ScalingPolicy(new_target.policy.name, old_target.target_utilization),
            )
        if scope in _list_changed_scopes(changes, SetScaling, ScheduleScaling):
            suspended_state = _build_suspended_state(old_target) if old_target.scale_out_suspended else {}
            yield _build_register_call(table, scope, _build_bounds_params(old_target) | suspended_state)
        if scope in _list_changed_scopes(changes, ScheduleScaling) and old_target not in before.scaling:
            yield _build_autoscaling_call(table, scope, "DeregisterScalableTarget", {})


def _iter_global_undo_calls(targets: Sequence[ScalableTarget], table: Table) -> Iterator[AwsCall]:
    yield from _build_replica_scaling_calls(
        table, {old_target.scope: _build_replica_settings(old_target, table) for old_target in targets}
    )
    for old_target in targets:
        if old_target.scale_out_suspended:
            yield _build_register_call(table, old_target.scope, _build_suspended_state(old_target))


def _iter_target_restore_calls(target: ScalableTarget, table: Table) -> Iterator[AwsCall]:
    is_suspended = target.scale_out_suspended or target.scale_in_suspended or target.schedule_suspended
    yield _build_register_call(
        table,
        target.scope,
        _build_bounds_params(target) | (_build_suspended_state(target) if is_suspended else {}),
    )
    if target.policy:
        yield _build_put_policy_call(table, target.scope, target.policy)


def _iter_put_schedule_calls(changes: Sequence[Change], evidence: Evidence) -> Iterator[AwsCall]:
    for schedule in (change for change in changes if isinstance(change, ScheduleScaling)):
        target = get_scalable_target(schedule.lane, evidence)
        # An action needs a scalable target, which here is pinned at the fixed capacity.
        if target not in evidence.scaling:
            yield _build_register_call(evidence.table, target.scope, _build_bounds_params(target))
        for name, cron, bounds in build_scheduled_actions(schedule, target):
            params = {"ScheduledActionName": name, "Schedule": cron, "ScalableTargetAction": bounds}
            yield from _build_per_region_calls(evidence.table, schedule.lane, "PutScheduledAction", params)


def _iter_delete_schedule_calls(changes: Sequence[Change], evidence: Evidence) -> Iterator[AwsCall]:
    for schedule in (change for change in changes if isinstance(change, ScheduleScaling)):
        for action in build_scheduled_actions(schedule, get_scalable_target(schedule.lane, evidence)):
            params = {"ScheduledActionName": action.name}
            yield from _build_per_region_calls(evidence.table, schedule.lane, "DeleteScheduledAction", params)


def _build_per_region_calls(
    table: Table, scope: CapacityScope, operation: str, params: CallParams
) -> list[AwsCall]:
    """Return the call for each Region that serves the scope. Global tables do not replicate these calls."""
    call = _build_autoscaling_call(table, scope, operation, params)
    return [replace(call, region=region) for region in table.list_serving_regions(scope.direction)]


def _build_replica_scaling_calls(table: Table, settings: dict[CapacityScope, CallParams]) -> list[AwsCall]:
    """Return the UpdateTableReplicaAutoScaling call, if any.

    Writes are set for all replicas, reads for this Region.
    """
    params: CallParams = {}
    replica: CallParams = {}
    for scope, scope_settings in settings.items():
        update = {f"Provisioned{scope.direction.title()}CapacityAutoScalingUpdate": scope_settings}
        if scope.direction is WRITE and scope.index:
            params.setdefault("GlobalSecondaryIndexUpdates", []).append({"IndexName": scope.index} | update)
        elif scope.direction is WRITE:
            params |= update
        elif scope.index:
            indexes = replica.setdefault("ReplicaGlobalSecondaryIndexUpdates", [])
            indexes.append({"IndexName": scope.index} | update)
        else:
            replica["ReplicaProvisionedReadCapacityAutoScalingUpdate"] = scope_settings
    if replica:
        params["ReplicaUpdates"] = [{"RegionName": table.ref.region} | replica]
    return [table_calls.build_table_call(table, "UpdateTableReplicaAutoScaling", params)] if params else []


def _build_replica_settings(target: ScalableTarget, table: Table) -> CallParams:
    policy = get_policy_or_default(target, table)
    return {
        "MinimumUnits": target.minimum,
        "MaximumUnits": target.maximum,
        # The policy must be restated under its existing name: another name would replace it.
        "ScalingPolicyUpdate": {
            "PolicyName": policy.name,
            "TargetTrackingScalingPolicyConfiguration": build_tracking_configuration(policy),
        },
    }


def _build_register_call(table: Table, scope: CapacityScope, params: CallParams) -> AwsCall:
    return _build_autoscaling_call(table, scope, "RegisterScalableTarget", params)


def _build_put_policy_call(table: Table, scope: CapacityScope, policy: ScalingPolicy) -> AwsCall:
    return _build_autoscaling_call(table, scope, "PutScalingPolicy", build_policy_params(policy, scope))


def _build_autoscaling_call(
    table: Table, scope: CapacityScope, operation: str, params: CallParams
) -> AwsCall:
    """Return an Application Auto Scaling call.

    The service identifies the table by name, and accepts no ARN.
    """
    target = {
        "ServiceNamespace": "dynamodb",
        "ResourceId": format_resource_id(table.name, scope.index),
        "ScalableDimension": format_scalable_dimension(scope),
    }
    return AwsCall("application-autoscaling", operation, target | params, table.ref.region)


def _build_bounds_params(target: ScalableTarget) -> CallParams:
    return {"MinCapacity": target.minimum, "MaxCapacity": target.maximum}


def _build_suspended_state(target: ScalableTarget) -> CallParams:
    return {
        "SuspendedState": {
            "DynamicScalingOutSuspended": target.scale_out_suspended,
            "DynamicScalingInSuspended": target.scale_in_suspended,
            "ScheduledScalingSuspended": target.schedule_suspended,
        }
    }


def _list_changed_scopes(
    changes: Sequence[Change], *change_types: type[SetScaling | SetPolicy | ScheduleScaling]
) -> list[CapacityScope]:
    return list(dict.fromkeys(change.lane for change in changes if isinstance(change, change_types)))
