"""Batched and paginated GetMetricData calls."""

from collections.abc import Collection
from functools import cache
from itertools import batched
from typing import TYPE_CHECKING, Literal, NamedTuple

from throttle_doctor.aws.clients import Clients
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Series, to_datetime, to_minute

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import MetricDataQueryTypeDef

NAMESPACE = "AWS/DynamoDB"
MAX_QUERIES_PER_CALL = 500

# Each metric name is one of these suffixes, prefixed with Read or Write.
REASON_METRIC_SUFFIXES = {
    Limit.PROVISIONED: "ProvisionedThroughputThrottleEvents",
    Limit.KEY_RANGE: "KeyRangeThroughputThrottleEvents",
    Limit.ACCOUNT: "AccountLimitThrottleEvents",
    Limit.ON_DEMAND_MAX: "MaxOnDemandThroughputThrottleEvents",
}

type Statistic = Literal["Sum", "SampleCount", "Maximum", "Average"]


class MetricQuery(NamedTuple):
    metric: str
    dimensions: tuple[tuple[str, str], ...] = ()
    statistic: Statistic = "Sum"
    period_minutes: int = 1
    namespace: str = NAMESPACE


class FetchResult(NamedTuple):
    series: dict[MetricQuery, Series]
    failed_statuses: dict[MetricQuery, str]  # the status code of each incomplete query


def build_scope_query(
    table_name: str,
    scope: CapacityScope,
    metric_template: str,
    statistic: Statistic = "Sum",
    period_minutes: int = 1,
) -> MetricQuery:
    """Return the query for a metric of `scope`. A table's own series excludes its GSIs.

    `metric_template` has `{}` in place of Read or Write.
    """
    index_dimensions = (("GlobalSecondaryIndexName", scope.index),) if scope.index else ()
    return MetricQuery(
        metric_template.format(scope.direction.title()),
        (("TableName", table_name), *index_dimensions),
        statistic,
        period_minutes,
    )


def fetch_series(clients: Clients, queries: Collection[MetricQuery], minutes: range) -> FetchResult:
    queries_by_id = {f"q{index}": query for index, query in enumerate(dict.fromkeys(queries))}
    requests = [_to_metric_data_query(query_id, query) for query_id, query in queries_by_id.items()]
    series: dict[MetricQuery, Series] = {query: {} for query in queries_by_id.values()}
    failed_statuses: dict[MetricQuery, str] = {}
    to_cached_minute = cache(to_minute)  # the series share one object for each minute, to save memory
    for batch in batched(requests, MAX_QUERIES_PER_CALL, strict=False):
        pages = clients.cloudwatch.get_paginator("get_metric_data").paginate(
            MetricDataQueries=list(batch),
            StartTime=to_datetime(minutes.start),
            EndTime=to_datetime(minutes.stop),
            ScanBy="TimestampAscending",
        )
        for result in (result for page in pages for result in page["MetricDataResults"]):
            query = queries_by_id[result["Id"]]
            minutes_with_data = map(to_cached_minute, result["Timestamps"])
            series[query].update(zip(minutes_with_data, result["Values"], strict=True))
            status = result["StatusCode"]
            if status == "Complete":
                if failed_statuses.get(query) == "PartialData":
                    del failed_statuses[query]
            elif failed_statuses.get(query, "PartialData") == "PartialData":
                # PartialData remains unless a later page completes the series.
                failed_statuses[query] = status
    return FetchResult(series, failed_statuses)


def _to_metric_data_query(query_id: str, query: MetricQuery) -> MetricDataQueryTypeDef:
    return {
        "Id": query_id,
        "MetricStat": {
            "Metric": {
                "Namespace": query.namespace,
                "MetricName": query.metric,
                "Dimensions": [{"Name": name, "Value": value} for name, value in query.dimensions],
            },
            "Period": 60 * query.period_minutes,
            "Stat": query.statistic,
        },
    }
