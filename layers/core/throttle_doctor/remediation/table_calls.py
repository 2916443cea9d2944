"""Builds the UpdateTable calls that change throughput, and the wait between them.

On a global table, a plain update applies to every replica and overwrites their own read settings. Reads are
therefore set as an override on one replica.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from throttle_doctor.model.changes import PreWarm, SetCapacity, SetOnDemandMax
from throttle_doctor.model.limits import READ, Direction
from throttle_doctor.model.remedy import AwsCall
from throttle_doctor.model.table import CapacityScope, Table

type CallParams = dict[str, Any]
type ParamsByIndex = dict[str | None, CallParams]  # None is the base table


def build_capacity_calls(changes: Sequence[SetCapacity], table: Table) -> list[AwsCall]:
    shared_changes = [change for change in changes if not _is_replica_override(change.lane, table)]
    overrides = {
        change.lane.index: _build_capacity_override(change.units)
        for change in changes
        if _is_replica_override(change.lane, table)
    }
    return [
        *_build_provisioned_throughput_calls(shared_changes, table),
        *_build_replica_override_calls(table, table.ref.region, overrides),
    ]


def build_on_demand_max_calls(changes: Sequence[SetOnDemandMax], table: Table) -> list[AwsCall]:
    shared_settings: ParamsByIndex = defaultdict(dict)
    overrides: ParamsByIndex = {}
    for change in changes:
        maximum = {f"Max{change.lane.direction.title()}RequestUnits": change.units}
        if _is_replica_override(change.lane, table):
            overrides[change.lane.index] = {"OnDemandThroughputOverride": maximum}
        else:
            shared_settings[change.lane.index].setdefault("OnDemandThroughput", {}).update(maximum)
    return [
        *_build_table_and_index_calls(table, shared_settings),
        *_build_replica_override_calls(table, table.ref.region, overrides),
    ]


def build_pre_warm_calls(changes: Sequence[PreWarm], table: Table) -> list[AwsCall]:
    settings: ParamsByIndex = defaultdict(dict)
    for change in changes:
        warm = settings[change.lane.index].setdefault("WarmThroughput", {})
        warm[f"{change.lane.direction.title()}UnitsPerSecond"] = change.units
    return _build_table_and_index_calls(table, settings)


def build_on_demand_switch_call(table: Table) -> AwsCall:
    return _build_update_call(table, {}, BillingMode="PAY_PER_REQUEST")


def build_provisioned_switch_calls(table: Table) -> list[AwsCall]:
    """Return the calls that switch to provisioned mode, at the capacities in `table`."""
    capacities = [SetCapacity(scope, table.get_throughput(scope).provisioned) for scope in table.scopes]
    return _build_provisioned_throughput_calls(capacities, table, BillingMode="PROVISIONED")


def build_wait_call(table: Table, region: str) -> AwsCall:
    """Return the call that waits until the table in `region` is no longer updating.

    TableStatus stays ACTIVE while an index, warm throughput or a replica is updating, so their statuses are
    polled too.
    """
    statuses = ["TableStatus", "WarmThroughput.Status"]
    if len(table.resources) > 1:
        statuses.append("GlobalSecondaryIndexes[].[IndexStatus,WarmThroughput.Status][]")
    if table.replica_regions:
        statuses.append("Replicas[].ReplicaStatus")
    describe_call = build_table_call(table, "DescribeTable", {}, region)
    return replace(describe_call, waiter="table_exists", statuses=f"Table.[{','.join(statuses)}][]")


def build_table_call(table: Table, operation: str, params: CallParams, region: str | None = None) -> AwsCall:
    """Return a DynamoDB call on `table`.

    It names the table by ARN, so that another account's credentials cannot change a table with the same name.
    """
    region = region or table.ref.region
    return AwsCall("dynamodb", operation, {"TableName": table.format_arn(region)} | params, region)


def _build_provisioned_throughput_calls(
    changes: Sequence[SetCapacity], table: Table, **extra_params: str
) -> list[AwsCall]:
    """Return the calls that set provisioned throughput.

    UpdateTable sets reads and writes together, so the other direction is restated unchanged. That overwrites
    the read capacity in other Regions, which further calls restore.
    """
    settings: ParamsByIndex = {}
    overrides_by_region: dict[str, ParamsByIndex] = defaultdict(dict)
    for change in changes:
        resource = table.get_resource(change.lane.index)
        current_units = {
            f"{direction.title()}CapacityUnits": resource.get_throughput(direction).provisioned
            for direction in Direction
        }
        params = settings.setdefault(resource.index, {"ProvisionedThroughput": current_units})
        params["ProvisionedThroughput"][f"{change.lane.direction.title()}CapacityUnits"] = change.units
        for region, read_units in resource.read_capacity_elsewhere:
            overrides_by_region[region][resource.index] = _build_capacity_override(read_units)
    calls = [_build_update_call(table, settings, **extra_params)] if settings else []
    for region, overrides in overrides_by_region.items():
        calls += _build_replica_override_calls(table, region, overrides)
    return calls


def _build_table_and_index_calls(table: Table, settings: ParamsByIndex) -> list[AwsCall]:
    """Return separate calls for the table and its indexes.

    A table's OnDemandThroughput or WarmThroughput must be the only setting in its call.
    """
    table_settings: ParamsByIndex = {index: params for index, params in settings.items() if not index}
    index_settings: ParamsByIndex = {index: params for index, params in settings.items() if index}
    return [_build_update_call(table, group) for group in (table_settings, index_settings) if group]


def _build_update_call(table: Table, settings: ParamsByIndex, **extra_params: str) -> AwsCall:
    params = extra_params | settings.get(None, {})
    if indexes := _list_index_params(settings):
        params["GlobalSecondaryIndexUpdates"] = [{"Update": index} for index in indexes]
    return build_table_call(table, "UpdateTable", params)


def _is_replica_override(scope: CapacityScope, table: Table) -> bool:
    return scope.direction is READ and bool(table.replica_regions) and not table.replicas_share_reads


def _build_capacity_override(units: int) -> CallParams:
    return {"ProvisionedThroughputOverride": {"ReadCapacityUnits": units}}


def _build_replica_override_calls(table: Table, region: str, settings: ParamsByIndex) -> list[AwsCall]:
    if not settings:
        return []
    update = {"RegionName": region} | settings.get(None, {})
    if indexes := _list_index_params(settings):
        update["GlobalSecondaryIndexes"] = indexes
    # Call another Region: any replica can update another, and DynamoDB has rejected ReplicaUpdates that name
    # the Region being called.
    endpoint_region = table.replica_regions[0] if region == table.ref.region else table.ref.region
    return [build_table_call(table, "UpdateTable", {"ReplicaUpdates": [{"Update": update}]}, endpoint_region)]


def _list_index_params(settings: ParamsByIndex) -> list[CallParams]:
    return [{"IndexName": index} | values for index, values in settings.items() if index]
