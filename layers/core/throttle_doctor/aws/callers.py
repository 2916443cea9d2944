"""Reads the Application Signals and Lambda metrics of a table's possible callers."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from throttle_doctor.aws import metrics
from throttle_doctor.aws.clients import BestEffortClients, Clients
from throttle_doctor.aws.discovery import RECENTLY_ACTIVE_WINDOW
from throttle_doctor.model.attribution import TracedCalls
from throttle_doctor.model.time_series import Series, to_datetime, to_minute

LAMBDA_NAMESPACE = "AWS/Lambda"

# A page holds 500 series, and each function has at least two.
MAX_LIST_METRICS_PAGES = 4

# Match this exact dimension set: the series that also have an Operation dimension count the same calls again.
_TRACED_CALLS_SQL = (
    'SELECT COUNT(Latency) FROM SCHEMA("ApplicationSignals", Environment, Service, RemoteService, '
    "RemoteOperation, RemoteResourceType, RemoteResourceIdentifier) "
    "WHERE RemoteResourceType = 'AWS::DynamoDB::Table' AND RemoteResourceIdentifier = '{table}' "
    "GROUP BY RemoteOperation, Service ORDER BY SUM() DESC"
)
_INVOCATIONS_SQL = (
    f'SELECT SUM(Invocations) FROM SCHEMA("{LAMBDA_NAMESPACE}", FunctionName) '
    "GROUP BY FunctionName ORDER BY SUM() DESC"
)
_RANK_PREFIX_PATTERN = re.compile(r"^\d+ - ")


class FunctionListing(NamedTuple):
    names: frozenset[str]
    is_complete: bool


class FunctionMetrics(NamedTuple):
    durations_ms: dict[str, Series]
    stream_consumers: frozenset[str]


def fetch_traced_calls(clients: Clients, table_name: str, minutes: range) -> tuple[TracedCalls, ...]:
    """Return the calls to `table_name` that Application Signals traced, by service and operation.

    A table name cannot contain a quote, so it needs no escaping in the query.
    """
    sql = _TRACED_CALLS_SQL.format(table=table_name)
    traced_calls = []
    for label, calls in _fetch_grouped_series(clients, sql, minutes).items():
        operation, _, service = label.partition(" ")
        traced_calls.append(TracedCalls(service, operation, calls))
    return tuple(traced_calls)


def list_active_functions(clients: Clients, minutes: range) -> FunctionListing:
    """List the functions that have an Invocations metric.

    ListMetrics is not billed per series, and ListFunctions would expose environment variables.
    """
    paginator = clients.cloudwatch.get_paginator("list_metrics")
    is_recent = datetime.now(UTC) - to_datetime(minutes.stop) < RECENTLY_ACTIVE_WINDOW / 2
    page_iterator = (
        paginator.paginate(Namespace=LAMBDA_NAMESPACE, MetricName="Invocations", RecentlyActive="PT3H")
        if is_recent
        else paginator.paginate(Namespace=LAMBDA_NAMESPACE, MetricName="Invocations")
    )
    pages = list(islice(page_iterator, MAX_LIST_METRICS_PAGES))
    names = frozenset(
        dimension["Value"]
        for page in pages
        for series in page["Metrics"]
        for dimension in series.get("Dimensions", ())
        if dimension["Name"] == "FunctionName"
    )
    return FunctionListing(names, is_complete=not pages[-1].get("NextToken"))


def fetch_all_invocations(clients: Clients, minutes: range) -> dict[str, Series]:
    """Return the invocation counts of every function in the Region, by function name.

    The query is billed for every function, but also finds those too new for ListMetrics.
    """
    return _fetch_grouped_series(clients, _INVOCATIONS_SQL, minutes)


def fetch_invocations(clients: Clients, function_names: frozenset[str], minutes: range) -> dict[str, Series]:
    queries = _build_function_queries("Invocations", "Sum", function_names)
    return _index_series_by_function(queries, metrics.fetch_series(clients, queries, minutes))


def fetch_function_metrics(
    clients: Clients,
    duration_functions: frozenset[str],
    iterator_age_functions: frozenset[str],
    minutes: range,
) -> FunctionMetrics:
    """Return the durations of `duration_functions`, and which of `iterator_age_functions` read a stream.

    Only a function that reads a DynamoDB or Kinesis stream has an IteratorAge metric.
    """
    duration_queries = _build_function_queries("Duration", "Average", duration_functions)
    iterator_age_queries = _build_function_queries("IteratorAge", "Maximum", iterator_age_functions)
    fetch_result = metrics.fetch_series(clients, duration_queries | iterator_age_queries, minutes)
    stream_consumers = frozenset(
        name for name, age in _index_series_by_function(iterator_age_queries, fetch_result).items() if age
    )
    return FunctionMetrics(_index_series_by_function(duration_queries, fetch_result), stream_consumers)


def fetch_reserved_concurrency(clients: BestEffortClients, function_name: str) -> int | None:
    response = clients.lambda_.get_function_concurrency(FunctionName=function_name)
    reserved: int | None = response.get("ReservedConcurrentExecutions")
    return reserved


def _build_function_queries(
    metric: str, statistic: metrics.Statistic, function_names: frozenset[str]
) -> dict[metrics.MetricQuery, str]:
    return {
        metrics.MetricQuery(metric, (("FunctionName", name),), statistic, namespace=LAMBDA_NAMESPACE): name
        for name in sorted(function_names)
    }


def _index_series_by_function(
    queries: dict[metrics.MetricQuery, str], fetch_result: metrics.FetchResult
) -> dict[str, Series]:
    return {
        name: fetch_result.series[query]
        for query, name in queries.items()
        if query not in fetch_result.failed_statuses
    }


def _fetch_grouped_series(clients: Clients, sql: str, minutes: range) -> dict[str, Series]:
    """Run a Metrics Insights query and return its series by label (the space-separated GROUP BY values)."""
    pages = clients.cloudwatch.get_paginator("get_metric_data").paginate(
        MetricDataQueries=[{"Id": "q", "Expression": sql, "Period": 60}],
        StartTime=to_datetime(minutes.start),
        EndTime=to_datetime(minutes.stop),
        ScanBy="TimestampAscending",
    )
    series_by_label: defaultdict[str, Series] = defaultdict(dict)
    for result in (result for page in pages for result in page["MetricDataResults"] if result.get("Values")):
        points = zip(map(to_minute, result["Timestamps"]), result["Values"], strict=True)
        series_by_label[_RANK_PREFIX_PATTERN.sub("", result["Label"])].update(points)
    return dict(series_by_label)
