"""Defines the series that a diagnosis reads, and maps them into the evidence. CloudWatch bills per series."""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from throttle_doctor.aws.metrics import REASON_METRIC_SUFFIXES, MetricQuery, Statistic, build_scope_query
from throttle_doctor.model.evidence import Evidence, EvidenceSource, Quotas, ScopeMetrics
from throttle_doctor.model.limits import WRITE, Direction
from throttle_doctor.model.operations import ALL_OPERATIONS, Operation, list_operations
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.model.time_series import Series

# The source of each series. None marks a series that every diagnosis requires.
type MetricQueries = dict[MetricQuery, EvidenceSource | None]


class ScopeQueries:
    def __init__(self, table_name: str, scope: CapacityScope) -> None:
        self.events = build_scope_query(table_name, scope, "{}ThrottleEvents")
        self.reasons = {
            limit: build_scope_query(table_name, scope, "{}" + name)
            for limit, name in REASON_METRIC_SUFFIXES.items()
        }
        self.consumed = build_scope_query(table_name, scope, "Consumed{}CapacityUnits")
        self.provisioned = build_scope_query(table_name, scope, "Provisioned{}CapacityUnits", "Maximum")
        self.on_demand_max = build_scope_query(table_name, scope, "OnDemandMax{}RequestUnits", "Maximum")
        self.samples = self.consumed._replace(statistic="SampleCount")
        self.largest_request = self.consumed._replace(statistic="Maximum")
        self.replicated = self.consumed._replace(
            dimensions=(*self.consumed.dimensions, ("Source", "GlobalTable"))
        )
        self.past_consumed = self.consumed._replace(period_minutes=60)
        self.past_events = self.events._replace(period_minutes=5)


def _build_operation_query(
    metric: str, table_name: str, operation: Operation, statistic: Statistic
) -> MetricQuery:
    qualifier = (operation.qualifier,) if operation.qualifier else ()
    return MetricQuery(
        metric, (("TableName", table_name), ("Operation", operation.name), *qualifier), statistic
    )


def build_throttled_requests_query(table_name: str, operation: Operation) -> MetricQuery:
    return _build_operation_query("ThrottledRequests", table_name, operation, "Sum")


def _build_served_requests_query(table_name: str, operation: Operation) -> MetricQuery:
    return _build_operation_query("SuccessfulRequestLatency", table_name, operation, "SampleCount")


def _build_failed_conditions_query(table_name: str) -> MetricQuery:
    return MetricQuery("ConditionalCheckFailedRequests", (("TableName", table_name),))


def _build_system_errors_query(table_name: str, operation: Operation) -> MetricQuery:
    return _build_operation_query("SystemErrors", table_name, operation, "Sum")


def _build_transaction_conflicts_query(table_name: str) -> MetricQuery:
    return MetricQuery("TransactionConflict", (("TableName", table_name),))


def build_quota_queries(direction: Direction) -> tuple[MetricQuery, MetricQuery, MetricQuery]:
    """Return the quota queries for `direction`, in the order of the fields of `Quotas`."""
    direction_name = direction.title()
    return (
        MetricQuery(f"AccountMaxTableLevel{direction_name}s", statistic="Maximum"),
        MetricQuery(f"AccountMax{direction_name}s", statistic="Maximum"),
        MetricQuery(f"AccountProvisioned{direction_name}CapacityUtilization", statistic="Maximum"),
    )


def build_overview_queries(table: Table) -> MetricQueries:
    """Return the queries that show whether anything throttled, and at which limit."""
    sources_by_query: MetricQueries = {
        build_throttled_requests_query(table.name, operation): EvidenceSource.REQUESTS
        for operation in ALL_OPERATIONS
    }
    sources_by_query |= {build_quota_queries(direction)[0]: EvidenceSource.QUOTAS for direction in Direction}
    for scope in table.scopes:
        queries = ScopeQueries(table.name, scope)
        sources_by_query |= {
            queries.events: None,
            queries.consumed: EvidenceSource.TRAFFIC,
            queries.provisioned: EvidenceSource.TRAFFIC,
        }
        sources_by_query |= dict.fromkeys(queries.reasons.values(), EvidenceSource.REASONS)
        if table.on_demand:
            sources_by_query[queries.on_demand_max] = EvidenceSource.TRAFFIC
    return sources_by_query


def build_detail_queries(table: Table, throttled_scopes: Collection[CapacityScope]) -> MetricQueries:
    """Return the queries needed to size a remedy and classify the load of `throttled_scopes`."""
    sources_by_query: MetricQueries = {}
    table_write_queries = ScopeQueries(table.name, CapacityScope(None, WRITE))
    for scope in throttled_scopes:
        queries = ScopeQueries(table.name, scope)
        sources_by_query |= dict.fromkeys((queries.samples, queries.largest_request), EvidenceSource.REQUESTS)
        for operation in list_operations(scope.index, scope.direction):
            sources_by_query[_build_served_requests_query(table.name, operation)] = EvidenceSource.REQUESTS
        if not table.on_demand:
            sources_by_query |= dict.fromkeys(build_quota_queries(scope.direction)[1:], EvidenceSource.QUOTAS)
        if scope.direction is WRITE:
            sources_by_query[_build_failed_conditions_query(table.name)] = EvidenceSource.REQUESTS
            sources_by_query[table_write_queries.samples] = EvidenceSource.REQUESTS
        if scope.direction is WRITE and table.replica_regions:
            sources_by_query[table_write_queries.replicated] = EvidenceSource.REQUESTS
    return sources_by_query


def build_error_queries(table: Table) -> MetricQueries:
    """Return the queries for the errors that callers may mistake for throttling."""
    queries = [_build_system_errors_query(table.name, operation) for operation in ALL_OPERATIONS]
    return dict.fromkeys([*queries, _build_transaction_conflicts_query(table.name)], EvidenceSource.REQUESTS)


def build_history_queries(table: Table, throttled_scopes: Collection[CapacityScope]) -> MetricQueries:
    """Return the history queries.

    A provisioned table needs every scope's traffic, to price on-demand mode.
    """
    scopes = throttled_scopes if table.on_demand else table.scopes
    sources_by_query: MetricQueries = {
        ScopeQueries(table.name, scope).past_consumed: EvidenceSource.HISTORY for scope in scopes
    }
    return sources_by_query | {
        ScopeQueries(table.name, scope).past_events: EvidenceSource.HISTORY for scope in throttled_scopes
    }


def attach_series(evidence: Evidence, series: Mapping[MetricQuery, Series]) -> Evidence:
    """Return `evidence` with its metrics taken from `series`.

    A query that is absent gives an empty series.
    """
    table_name = evidence.table.name

    def get_series(query: MetricQuery) -> Series:
        return series.get(query, {})

    def build_scope_metrics(scope: CapacityScope) -> ScopeMetrics:
        queries = ScopeQueries(table_name, scope)
        return ScopeMetrics(
            scope,
            consumed=get_series(queries.consumed),
            consumed_samples=get_series(queries.samples),
            largest_request=get_series(queries.largest_request),
            replicated=get_series(queries.replicated),
            provisioned=get_series(queries.provisioned),
            on_demand_max=get_series(queries.on_demand_max),
            throttle_events=get_series(queries.events),
            reasons={
                limit: points for limit, query in queries.reasons.items() if (points := get_series(query))
            },
            past_consumed=get_series(queries.past_consumed),
            past_throttle_events=get_series(queries.past_events),
        )

    def build_quotas(direction: Direction) -> Quotas:
        per_table, account, used_percent = (
            get_series(query)[max(get_series(query))] if get_series(query) else None
            for query in build_quota_queries(direction)
        )
        min_per_table = min(get_series(build_quota_queries(direction)[0]).values(), default=None)
        earlier_per_table = int(min_per_table) if min_per_table and min_per_table != per_table else None
        return Quotas(int(per_table or 0) or None, int(account or 0) or None, used_percent, earlier_per_table)

    def index_by_operation(build_query: Callable[[str, Operation], MetricQuery]) -> dict[str, Series]:
        return {
            operation.key: points
            for operation in ALL_OPERATIONS
            if (points := get_series(build_query(table_name, operation)))
        }

    return replace(
        evidence,
        scope_metrics=tuple(map(build_scope_metrics, evidence.table.scopes)),
        throttled_requests=index_by_operation(build_throttled_requests_query),
        served_requests=index_by_operation(_build_served_requests_query),
        failed_conditions=get_series(_build_failed_conditions_query(table_name)),
        system_errors=index_by_operation(_build_system_errors_query),
        transaction_conflicts=get_series(_build_transaction_conflicts_query(table_name)),
        quotas={direction: build_quotas(direction) for direction in Direction},
    )
