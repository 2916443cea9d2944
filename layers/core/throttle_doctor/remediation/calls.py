"""Converts changes into the AWS calls that make them, and the calls that undo them."""

from collections.abc import Sequence

from msgspec.structs import replace

from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    EnableInsights,
    LimitConcurrency,
    PreWarm,
    RaiseQuota,
    SetCapacity,
    SetOnDemandMax,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import ACCOUNT_QUOTA_CODE, TABLE_QUOTA_CODE
from throttle_doctor.model.remedy import AwsCall
from throttle_doctor.model.table import Table, get_insights_mode
from throttle_doctor.remediation import lambda_calls, scaling_calls, table_calls
from throttle_doctor.remediation.apply_changes import apply_changes

NO_MAXIMUM = -1

# RegisterScalableTarget is included because auto scaling calls UpdateTable to apply new bounds.
_TABLE_UPDATE_OPERATIONS = ("UpdateTable", "UpdateTableReplicaAutoScaling", "RegisterScalableTarget")


def build_calls(changes: ChangeSet, evidence: Evidence, *, is_updating: bool = False) -> tuple[AwsCall, ...]:
    """Return the calls that make `changes`, in order, with waits between table updates.

    `evidence` must hold the settings at the time of the calls: after other changes, use `apply_changes`. Set
    `is_updating` if another remedy may leave the table updating.
    """
    table = evidence.table
    immediate_calls = _insert_waits(
        _build_stage_calls(changes.now, evidence), table, is_updating or table.updating
    )
    deferred_calls = _insert_waits(
        _build_stage_calls(changes.after_quota, apply_changes(changes.now, evidence)),
        table,
        is_updating=False,
    )
    return (*immediate_calls, *(replace(call, after_quota_increase=True) for call in deferred_calls))


def build_undo_calls(changes: ChangeSet, evidence: Evidence) -> tuple[AwsCall, ...]:
    """Return the calls that undo `changes`. Pre-warming and quota increases cannot be undone."""
    switches_mode = SwitchToOnDemand() in changes.all_changes
    calls = (
        _build_switch_undo_calls(changes.all_changes, evidence)
        if switches_mode
        else _build_restore_calls(changes.all_changes, evidence)
    )
    for change in changes.all_changes:
        if isinstance(change, EnableInsights):
            calls += _build_insights_undo_calls(change, evidence)
        elif isinstance(change, LimitConcurrency):
            calls.append(lambda_calls.build_concurrency_undo_call(change, evidence))
    # A billing mode switch takes minutes.
    return _insert_waits(calls, evidence.table, is_updating=switches_mode)


def _build_stage_calls(changes: Sequence[Change], evidence: Evidence) -> list[AwsCall]:
    """Return the calls for one stage, ordered so that each billing mode's settings are set in that mode.

    Pre-warming is slow, so it is the last table update.
    """
    table = evidence.table
    calls = table_calls.build_capacity_calls(
        [change for change in changes if isinstance(change, SetCapacity)], table
    )
    calls += scaling_calls.build_scaling_calls(changes, evidence)
    if SwitchToOnDemand() in changes:
        calls.append(table_calls.build_on_demand_switch_call(table))
    calls += table_calls.build_on_demand_max_calls(
        [change for change in changes if isinstance(change, SetOnDemandMax)], table
    )
    calls += table_calls.build_pre_warm_calls(
        [change for change in changes if isinstance(change, PreWarm)], table
    )
    for change in changes:
        if isinstance(change, RaiseQuota):
            calls += _build_quota_calls(change, table)
        elif isinstance(change, EnableInsights):
            calls.append(_build_insights_call(table, change.index, get_insights_mode(change.all_keys)))
        elif isinstance(change, LimitConcurrency):
            calls += lambda_calls.build_concurrency_calls(change, evidence)
    return calls


def _build_restore_calls(changes: Sequence[Change], evidence: Evidence) -> list[AwsCall]:
    table = evidence.table
    capacities = [
        SetCapacity(change.lane, table.get_throughput(change.lane).provisioned)
        for change in changes
        if isinstance(change, SetCapacity)
    ]
    maximums = [
        SetOnDemandMax(change.lane, table.get_throughput(change.lane).on_demand_max or NO_MAXIMUM)
        for change in changes
        if isinstance(change, SetOnDemandMax)
    ]
    return [
        *table_calls.build_capacity_calls(capacities, table),
        *table_calls.build_on_demand_max_calls(maximums, table),
        *scaling_calls.build_scaling_undo_calls(changes, evidence),
    ]


def _build_switch_undo_calls(changes: Sequence[Change], evidence: Evidence) -> list[AwsCall]:
    """Return the calls that switch back to provisioned mode, which itself clears the on-demand maximums."""
    table = evidence.table
    # The switch also resets every replica's read scaling. Only this Region's is known, so print the others
    # first.
    describe_calls = (
        [table_calls.build_table_call(table, "DescribeTableReplicaAutoScaling", {})]
        if table.replica_regions
        else []
    )
    return [
        *describe_calls,
        *table_calls.build_provisioned_switch_calls(table),
        *scaling_calls.build_scaling_undo_calls(changes, evidence),
        *scaling_calls.build_scaling_restore_calls(evidence),
    ]


def _build_quota_calls(change: RaiseQuota, table: Table) -> list[AwsCall]:
    quota_code = (TABLE_QUOTA_CODE if change.per_table else ACCOUNT_QUOTA_CODE)[change.direction]
    params = {"ServiceCode": "dynamodb", "QuotaCode": quota_code, "DesiredValue": change.units}
    regions = table.list_serving_regions(change.direction)
    return [AwsCall("service-quotas", "RequestServiceQuotaIncrease", params, region) for region in regions]


def _build_insights_undo_calls(change: EnableInsights, evidence: Evidence) -> list[AwsCall]:
    """Return the call that restores Contributor Insights' previous mode, or none if that mode is unknown.

    Disabling it deletes its rules, so it is disabled only if it is known to have been off.
    """
    report = evidence.find_key_report(change.index)
    if not report:
        return []
    mode = get_insights_mode(all_keys=bool(report.accessed_rule)) if report.rule else None
    return [_build_insights_call(evidence.table, change.index, mode)]


def _build_insights_call(table: Table, index: str | None, mode: str | None) -> AwsCall:
    """Return the call that sets Contributor Insights to `mode`, or disables it if `mode` is None."""
    params = {"IndexName": index} if index else {}
    if mode:
        params |= {"ContributorInsightsAction": "ENABLE", "ContributorInsightsMode": mode}
    else:
        params |= {"ContributorInsightsAction": "DISABLE"}
    return table_calls.build_table_call(table, "UpdateContributorInsights", params)


def _insert_waits(calls: Sequence[AwsCall], table: Table, is_updating: bool) -> tuple[AwsCall, ...]:
    """Return `calls` with a wait before each update that could overlap the previous one.

    DynamoDB rejects an update while another is in progress, even one that auto scaling made.
    """
    ordered_calls: list[AwsCall] = []
    was_scaling_updated = False
    for call in calls:
        if call.operation in _TABLE_UPDATE_OPERATIONS:
            is_dynamodb_call = call.service == "dynamodb"
            if is_updating or (is_dynamodb_call and was_scaling_updated):
                ordered_calls.append(table_calls.build_wait_call(table, call.region))
            is_updating = is_dynamodb_call
            was_scaling_updated = not is_dynamodb_call
        ordered_calls.append(call)
    return tuple(ordered_calls)
