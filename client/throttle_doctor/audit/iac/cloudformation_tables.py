"""Readers for the three CloudFormation resource types that declare a DynamoDB table."""

from collections.abc import Callable
from contextlib import suppress

from throttle_doctor.audit.iac import settings
from throttle_doctor.audit.iac.declarations import (
    DeclaredScope,
    DeclaredTable,
    ResourceSchema,
    UnresolvedValueError,
)
from throttle_doctor.audit.iac.node import TemplateNode
from throttle_doctor.model.attribution import AssignedSetting
from throttle_doctor.model.limits import READ, WRITE, Direction
from throttle_doctor.model.table import CapacityScope


def _read_table(table: DeclaredTable, properties: TemplateNode, _region: str | None) -> None:
    settings.read_billing_mode(table, properties["BillingMode"])
    for index, resource in _get_resources_by_index(properties).items():
        table.schemas[index] = _read_schema(resource)
        _read_scopes(table, index, resource)


def _read_simple_table(table: DeclaredTable, properties: TemplateNode, _region: str | None) -> None:
    table.on_demand = not properties["ProvisionedThroughput"]
    table.schemas[None] = ResourceSchema()
    with suppress(UnresolvedValueError):  # an unresolved key is not an error, as in `_read_key_attributes`
        key = properties["PrimaryKey"]
        table.schemas[None] = ResourceSchema((key["Name"].to_text() if key else "id",))
    _read_scopes(table, None, properties)


def _read_global_table(table: DeclaredTable, properties: TemplateNode, region: str | None) -> None:
    """Read a global table, whose write settings are shared and whose read settings are per replica."""
    settings.read_billing_mode(table, properties["BillingMode"])
    replica_resources = _get_resources_by_index(_find_replica(properties["Replicas"], region))
    for index, shared_resource in _get_resources_by_index(properties).items():
        table.schemas[index] = _read_schema(shared_resource)
        for direction in Direction:
            with table.edit_scope(CapacityScope(index, direction)) as scope:
                mode = "OnDemand" if table.on_demand else "Provisioned"
                settings_key = f"{direction.title()}{mode}ThroughputSettings"
                replica_resource = replica_resources.get(index)
                throughput = (
                    replica_resource[settings_key]
                    if direction is READ and replica_resource and replica_resource[settings_key]
                    else shared_resource[settings_key]
                )
                _read_global_scope(scope, direction, throughput, bool(table.on_demand))
                _read_warm_throughput(scope, direction, shared_resource)


TABLE_READERS: dict[str, Callable[[DeclaredTable, TemplateNode, str | None], None]] = {
    "AWS::DynamoDB::Table": _read_table,
    "AWS::DynamoDB::GlobalTable": _read_global_table,
    "AWS::Serverless::SimpleTable": _read_simple_table,
}


def _get_resources_by_index(resource: TemplateNode) -> dict[str | None, TemplateNode]:
    resources: dict[str | None, TemplateNode] = {None: resource}
    return resources | resource["GlobalSecondaryIndexes"].index_items_by("IndexName")


def _read_schema(resource: TemplateNode) -> ResourceSchema:
    key_schema = resource["KeySchema"]
    projection = resource["Projection"]["ProjectionType"].to_choice(*settings.PROJECTION_TYPES)
    return ResourceSchema(
        _read_key_attributes(key_schema, "HASH"), _read_key_attributes(key_schema, "RANGE"), projection
    )


def _read_key_attributes(key_schema: TemplateNode, key_type: str) -> tuple[str, ...]:
    try:
        return tuple(
            part["AttributeName"].to_text()
            for part in key_schema.list_items()
            if part["KeyType"].to_text() == key_type
        )
    except UnresolvedValueError:
        return ()  # No check requires the key, so it is not reported as unresolved.


def _read_scopes(table: DeclaredTable, index: str | None, resource: TemplateNode) -> None:
    for direction in Direction:
        direction_name = direction.title()
        with table.edit_scope(CapacityScope(index, direction)) as scope:
            if table.on_demand:
                settings.read_on_demand_max(
                    scope, resource["OnDemandThroughput"][f"Max{direction_name}RequestUnits"]
                )
            else:
                settings.read_capacity(
                    scope, resource["ProvisionedThroughput"][f"{direction_name}CapacityUnits"]
                )
            _read_warm_throughput(scope, direction, resource)


def _read_warm_throughput(scope: DeclaredScope, direction: Direction, resource: TemplateNode) -> None:
    units = resource["WarmThroughput"][f"{direction.title()}UnitsPerSecond"]
    scope.warm_throughput = units.to_optional_units()


def _find_replica(replicas: TemplateNode, region: str | None) -> TemplateNode:
    """Return the replica in `region`, or the first replica if `region` is None."""
    for replica in replicas.list_items():
        if region is None or replica["Region"].to_text() == region:
            return replica
    raise UnresolvedValueError(f"{replicas.path} has no replica{f' in {region}' if region else ''}")


def _read_global_scope(
    scope: DeclaredScope, direction: Direction, throughput: TemplateNode, on_demand: bool
) -> None:
    direction_name = direction.title()
    scaling = throughput[f"{direction_name}CapacityAutoScalingSettings"]
    if on_demand:
        settings.read_on_demand_max(scope, throughput[f"Max{direction_name}RequestUnits"])
    elif scaling or direction is WRITE:
        settings.read_scaling_bounds(scope, scaling["MinCapacity"], scaling["MaxCapacity"])
        settings.read_target_utilization(
            scope, scaling["TargetTrackingScalingPolicyConfiguration"]["TargetValue"]
        )
        scope.seed_capacity = scaling["SeedCapacity"].to_optional_units()
        scope.locations[AssignedSetting.CAPACITY] = scaling["SeedCapacity"].location
    else:
        settings.read_capacity(scope, throughput["ReadCapacityUnits"])
