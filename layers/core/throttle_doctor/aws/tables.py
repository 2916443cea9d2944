"""Calls DescribeTable and converts the response to a `Table`."""

from collections.abc import Iterator, Mapping
from typing import Any

from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error, get_error_code
from throttle_doctor.errors import SourceFailed, TableNotFound
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.table import LocalIndex, Resource, Table, TableRef, Throughput

type Description = Mapping[str, Any]


def describe_table(clients: Clients, table_name: str) -> Table:
    try:
        table = clients.dynamodb.describe_table(TableName=table_name)["Table"]
    except AWS_ERRORS as error:
        if get_error_code(error) == "ResourceNotFoundException":
            raise TableNotFound(f"There is no table named {table_name} in {clients.region}.") from error
        raise SourceFailed(f"Cannot describe table {table_name}: {describe_error(error)}.") from error
    return _parse_table(table)


def _parse_table(table: Description) -> Table:
    _, partition, _, region, account, _ = table["TableArn"].split(":", 5)
    indexes = sorted(table.get("GlobalSecondaryIndexes", ()), key=lambda index: index["IndexName"])
    replicas = {
        replica["RegionName"]: replica
        for replica in table.get("Replicas", ())
        if replica["RegionName"] != region
    }
    billing = table.get("BillingModeSummary", {})  # absent on a table that was never on-demand
    table_class = table.get("TableClassSummary", {}).get("TableClass")
    return Table(
        ref=TableRef(account, region, table["TableName"]),
        partition=partition,
        resources=tuple(_parse_resource(resource, replicas) for resource in (table, *indexes)),
        on_demand=billing.get("BillingMode") == "PAY_PER_REQUEST",
        switched_to_on_demand=billing.get("LastUpdateToPayPerRequestDateTime"),
        local_indexes=tuple(
            LocalIndex(index["IndexName"], _parse_key_attributes(index, "RANGE"), *_parse_projection(index))
            for index in table.get("LocalSecondaryIndexes", ())
        ),
        replica_regions=tuple(sorted(replicas)),
        replicas_share_reads=table.get("GlobalTableSettingsReplicationMode") == "ENABLED",
        replica_accounts=tuple(_iter_other_accounts(account, replicas)),
        infrequent_access=table_class == "STANDARD_INFREQUENT_ACCESS",
        updating="UPDATING" in (table.get("TableStatus"), *(index.get("IndexStatus") for index in indexes)),
        created=table.get("CreationDateTime"),
        key_types=tuple(
            (attribute["AttributeName"], attribute["AttributeType"])
            for attribute in table.get("AttributeDefinitions", ())
        ),
        vectors=tuple(
            (index["VectorAttribute"]["AttributeName"], index["Dimensions"])
            for index in table.get("VectorIndexes", ())
        ),
    )


def _iter_other_accounts(account: str, replicas: Mapping[str, Description]) -> Iterator[tuple[str, str]]:
    """Yield the Region and account of each replica that is not in `account`."""
    for region, replica in sorted(replicas.items()):
        if (arn := replica.get("ReplicaArn")) and (replica_account := arn.split(":")[4]) != account:
            yield region, replica_account


def _parse_resource(resource: Description, replicas: Mapping[str, Description]) -> Resource:
    provisioned = resource.get("ProvisionedThroughput", {})
    projection, projected_attributes = _parse_projection(resource)
    return Resource(
        index=resource.get("IndexName"),
        read=_parse_throughput(resource, Direction.READ),
        write=_parse_throughput(resource, Direction.WRITE),
        partition_key=_parse_key_attributes(resource, "HASH"),
        sort_key=_parse_key_attributes(resource, "RANGE"),
        projection=projection,
        projected_attributes=projected_attributes,
        item_count=resource.get("ItemCount", 0),
        size_bytes=resource.get("TableSizeBytes", resource.get("IndexSizeBytes", 0)),
        backfilling=resource.get("IndexStatus") == "CREATING",
        decreases_today=provisioned.get("NumberOfDecreasesToday", 0),
        last_increase=provisioned.get("LastIncreaseDateTime"),
        last_decrease=provisioned.get("LastDecreaseDateTime"),
        read_capacity_elsewhere=tuple(_iter_read_overrides(resource.get("IndexName"), replicas)),
    )


def _iter_read_overrides(index: str | None, replicas: Mapping[str, Description]) -> Iterator[tuple[str, int]]:
    """Yield each replica Region that overrides the read capacity of `index`, with its units.

    DescribeTable reports the local Region's settings as the table's, and those of other Regions as overrides.
    """
    for region, replica in sorted(replicas.items()):
        resources = {None: replica} | {
            replica_index["IndexName"]: replica_index
            for replica_index in replica.get("GlobalSecondaryIndexes", ())
        }
        override = resources.get(index, {}).get("ProvisionedThroughputOverride", {})
        if units := override.get("ReadCapacityUnits"):
            yield region, units


def _parse_throughput(resource: Description, direction: Direction) -> Throughput:
    direction_name = direction.title()
    # DynamoDB reports -1 if there is no maximum.
    maximum = resource.get("OnDemandThroughput", {}).get(f"Max{direction_name}RequestUnits", -1)
    return Throughput(
        provisioned=resource.get("ProvisionedThroughput", {}).get(f"{direction_name}CapacityUnits", 0),
        on_demand_max=maximum if maximum > 0 else None,
        warm=resource.get("WarmThroughput", {}).get(f"{direction_name}UnitsPerSecond"),
    )


def _parse_key_attributes(resource: Description, key_type: str) -> tuple[str, ...]:
    return tuple(key["AttributeName"] for key in resource.get("KeySchema", ()) if key["KeyType"] == key_type)


def _parse_projection(resource: Description) -> tuple[str, tuple[str, ...]]:
    projection = resource.get("Projection", {})
    return projection.get("ProjectionType", "ALL"), tuple(projection.get("NonKeyAttributes", ()))
