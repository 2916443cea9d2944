"""Mock DynamoDB control plane for the monitored tables, which hold no items."""

from collections.abc import Iterator

from throttle_doctor.demo.account.responses import Json, build_page
from throttle_doctor.model.evidence import KeyCounts, KeyReport
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.table import LocalIndex, Resource, Table
from throttle_doctor.model.time_series import Series

MAX_TABLES_PER_PAGE = 100
TAGS_PER_PAGE = 10


class MockDynamoDB:
    """Describes the monitored tables.

    A call for any other table returns None, as it may be the stack's own.
    """

    def __init__(self) -> None:
        self.descriptions: dict[str, Json] = {}
        self.insights: dict[tuple[str, str | None], Json] = {}  # by table and index
        self.tags: dict[str, dict[str, str]] = {}  # by table

    def list_tables(self, params: Json) -> Json:
        names = sorted(name for name in self.descriptions if name > params.get("ExclusiveStartTableName", ""))
        page_size = params.get("Limit", MAX_TABLES_PER_PAGE)
        pagination = {"LastEvaluatedTableName": names[page_size - 1]} if names[page_size:] else {}
        return {"TableNames": names[:page_size]} | pagination

    def describe_table(self, params: Json) -> Json | None:
        description = self.descriptions.get(params["TableName"])
        return {"Table": description} if description else None

    def delete_table(self, params: Json) -> Json | None:
        description = self.descriptions.pop(params["TableName"], None)
        return {"TableDescription": description} if description else None

    def list_tags_of_resource(self, params: Json) -> Json | None:
        tags = self.tags.get(params["ResourceArn"].partition("/")[2])
        if tags is None:
            return None
        tag_records = [{"Key": key, "Value": value} for key, value in tags.items()]
        return build_page("Tags", tag_records, params, TAGS_PER_PAGE)

    def describe_contributor_insights(self, params: Json) -> Json:
        resource = params["TableName"], params.get("IndexName")
        return self.insights.get(resource, {"ContributorInsightsStatus": "DISABLED"})


def build_table_description(table: Table) -> Json:
    ref, (base, *indexes) = table.ref, table.resources
    table_class = {"TableClass": "STANDARD_INFREQUENT_ACCESS"}
    local_indexes = [_build_local_index_description(index, base) for index in table.local_indexes]
    return _drop_none_values(
        TableName=ref.name,
        TableArn=ref.format_arn(table.partition),
        TableStatus="UPDATING" if table.updating else "ACTIVE",
        CreationDateTime=table.created,
        TableSizeBytes=base.size_bytes,
        BillingModeSummary=_build_billing_summary(table),
        TableClassSummary=table_class if table.infrequent_access else None,
        GlobalSecondaryIndexes=[_build_global_index_description(index) for index in indexes] or None,
        LocalSecondaryIndexes=local_indexes or None,
        Replicas=[{"RegionName": region} for region in table.replica_regions] or None,
        **_build_resource_fields(base),
    )


def _build_billing_summary(table: Table) -> Json | None:
    """Return the BillingModeSummary, or None for a table that was never on-demand."""
    if not (table.on_demand or table.switched_to_on_demand):
        return None
    return _drop_none_values(
        BillingMode="PAY_PER_REQUEST" if table.on_demand else "PROVISIONED",
        LastUpdateToPayPerRequestDateTime=table.switched_to_on_demand,
    )


def _build_global_index_description(index: Resource) -> Json:
    return _drop_none_values(
        IndexName=index.index,
        IndexStatus="CREATING" if index.backfilling else "ACTIVE",
        Backfilling=index.backfilling or None,
        IndexSizeBytes=index.size_bytes,
        Projection=_build_projection(index),
        **_build_resource_fields(index),
    )


def _build_local_index_description(index: LocalIndex, base: Resource) -> Json:
    keys = _build_key_schema(base.partition_key, index.sort_key)
    return {"IndexName": index.name, "KeySchema": keys, "Projection": _build_projection(index)}


def _build_resource_fields(resource: Resource) -> Json:
    throughputs = {direction.title(): resource.get_throughput(direction) for direction in Direction}
    maximums = {
        f"Max{direction_name}RequestUnits": throughput.on_demand_max or -1
        for direction_name, throughput in throughputs.items()
    }
    has_maximum = any(throughput.on_demand_max for throughput in throughputs.values())
    return _drop_none_values(
        KeySchema=_build_key_schema(resource.partition_key, resource.sort_key),
        ItemCount=resource.item_count,
        ProvisionedThroughput=_drop_none_values(
            NumberOfDecreasesToday=resource.decreases_today,
            LastIncreaseDateTime=resource.last_increase,
            LastDecreaseDateTime=resource.last_decrease,
            **{
                f"{direction_name}CapacityUnits": throughput.provisioned
                for direction_name, throughput in throughputs.items()
            },
        ),
        OnDemandThroughput=maximums if has_maximum else None,
        WarmThroughput=_drop_none_values(
            **{
                f"{direction_name}UnitsPerSecond": throughput.warm or throughput.provisioned or None
                for direction_name, throughput in throughputs.items()
            }
        ),
    )


def _build_key_schema(partition_key: tuple[str, ...], sort_key: tuple[str, ...]) -> list[Json]:
    pairs = ((partition_key, "HASH"), (sort_key, "RANGE"))
    return [{"AttributeName": name, "KeyType": key_type} for names, key_type in pairs for name in names]


def _build_projection(index: Resource | LocalIndex) -> Json:
    return _drop_none_values(
        ProjectionType=index.projection, NonKeyAttributes=[*index.projected_attributes] or None
    )


def build_insights_description(report: KeyReport) -> Json:
    if report.failed:
        failure = {"ExceptionName": "LimitExceededException"}
        return {"ContributorInsightsStatus": "FAILED", "FailureException": failure}
    if not report.rule:
        return {"ContributorInsightsStatus": "DISABLED"}
    mode = "ACCESSED_AND_THROTTLED_KEYS" if report.accessed_rule else "THROTTLED_KEYS"
    return {
        "ContributorInsightsStatus": "ENABLED",
        "ContributorInsightsMode": mode,
        "ContributorInsightsRuleList": [rule for rule, _ in iter_insights_rules(report)],
    }


def iter_insights_rules(report: KeyReport) -> Iterator[tuple[str, dict[tuple[str, ...], Series]]]:
    """Yield each rule's name and its counts by contributor (a partition key, optionally with a sort key)."""

    def index_counts_by_contributor(
        keys: tuple[KeyCounts, ...], part_count: int = 1
    ) -> dict[tuple[str, ...], Series]:
        counts_by_value = ((key.value or f"key-{index}", key.counts) for index, key in enumerate(keys))
        return {tuple(value.split(", ", part_count - 1)): counts for value, counts in counts_by_value}

    if report.rule:
        yield report.rule, index_counts_by_contributor(report.throttled)
    if report.accessed_rule:
        yield report.accessed_rule, index_counts_by_contributor(report.accessed)
    if report.item_rule:
        yield report.item_rule, index_counts_by_contributor(report.throttled_items, part_count=2)


def _drop_none_values(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
