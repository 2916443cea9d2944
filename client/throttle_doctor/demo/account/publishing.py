"""Converts evidence to the series that DynamoDB publishes ("Metrics and dimensions", Developer Guide)."""

from collections.abc import Iterator

from throttle_doctor.demo.account.points import (
    MetricKey,
    PointRun,
    build_count_run,
    build_gauge_run,
    to_minute_range,
    to_runs,
)
from throttle_doctor.model.evidence import Evidence, Quotas, ScopeMetrics
from throttle_doctor.model.limits import WRITE, Direction, Limit
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import HOUR, Series

type MetricRuns = Iterator[tuple[MetricKey, list[PointRun]]]

# Settings and quotas are published every five minutes.
GAUGE_INTERVAL_MINUTES = 5

LATENCY_MILLISECONDS = 4

REASON_METRIC_TEMPLATES = {
    Limit.PROVISIONED: "{}ProvisionedThroughputThrottleEvents",
    Limit.KEY_RANGE: "{}KeyRangeThroughputThrottleEvents",
    Limit.ACCOUNT: "{}AccountLimitThrottleEvents",
    Limit.ON_DEMAND_MAX: "{}MaxOnDemandThroughputThrottleEvents",
}

# The series of a PartiQL operation always have a third dimension.
THIRD_DIMENSIONS = {
    "ExecuteStatement": "Verb",
    "BatchExecuteStatement": "OperationType",
    "ExecuteTransaction": "OperationType",
}


def build_dynamodb_metric(name: str, **dimensions: str) -> MetricKey:
    return MetricKey("AWS/DynamoDB", name).with_dimensions(**dimensions)


def build_scope_metric(name_template: str, scope: CapacityScope) -> MetricKey:
    """Return the metric of `scope`, without TableName. `name_template` has `{}` in place of Read or Write."""
    metric = build_dynamodb_metric(name_template.format(scope.direction.title()))
    return metric.with_dimensions(GlobalSecondaryIndexName=scope.index) if scope.index else metric


def iter_table_series(evidence: Evidence) -> MetricRuns:
    """Yield a table's series without the TableName dimension, so that many tables can share them."""
    for metrics in evidence.scope_metrics:
        yield from _iter_scope_series(metrics)
    for key, requests in evidence.throttled_requests.items():
        yield _build_operation_metric("ThrottledRequests", key), to_runs(build_count_run, requests)
    for key, requests in evidence.served_requests.items():
        yield _build_operation_metric("SuccessfulRequestLatency", key), to_runs(build_latency_run, requests)
    yield (
        build_dynamodb_metric("ConditionalCheckFailedRequests"),
        to_runs(build_count_run, evidence.failed_conditions),
    )


def iter_quota_series(direction: Direction, quotas: Quotas, minutes: range) -> MetricRuns:
    """Yield the Region's quota series, which have no dimensions."""
    direction_name, sample_minutes = direction.title(), minutes[::GAUGE_INTERVAL_MINUTES]
    per_table = build_dynamodb_metric(f"AccountMaxTableLevel{direction_name}s")
    if quotas.earlier_per_table:
        yield (
            per_table,
            [build_gauge_run(sample_minutes[: len(sample_minutes) // 2], quotas.earlier_per_table)],
        )
    for metric, value in (
        (per_table, quotas.per_table),
        (build_dynamodb_metric(f"AccountMax{direction_name}s"), quotas.account),
        (
            build_dynamodb_metric(f"AccountProvisioned{direction_name}CapacityUtilization"),
            quotas.account_used_percent,
        ),
    ):
        if value is not None:
            yield metric, [build_gauge_run(sample_minutes, value)]


def build_latency_run(minutes: range, request_count: float) -> PointRun:
    return PointRun(minutes, request_count * LATENCY_MILLISECONDS, request_count, LATENCY_MILLISECONDS)


def build_consumption_run(
    minutes: range, units: float, request_count: float = 0, largest_request: float = 0
) -> PointRun:
    """Return a run with one sample for each request. An idle minute has one sample of zero."""
    samples = request_count or 1
    return PointRun(minutes, units, samples, largest_request or units / samples)


def _iter_scope_series(metrics: ScopeMetrics) -> MetricRuns:
    scope = metrics.scope
    consumed = build_scope_metric("Consumed{}CapacityUnits", scope)
    recent = [
        build_consumption_run(
            to_minute_range(minute),
            units,
            metrics.consumed_samples.get(minute, 0),
            metrics.largest_request.get(minute, 0),
        )
        for minute, units in sorted(metrics.consumed.items())
    ]
    past = _split_past_totals(metrics.past_consumed, HOUR, metrics.consumed)
    yield (
        consumed,
        [*(build_consumption_run(minutes, units, request_count=units) for minutes, units in past), *recent],
    )
    if scope == CapacityScope(None, WRITE):
        local_units = {
            minute: units - metrics.replicated.get(minute, 0) for minute, units in metrics.consumed.items()
        }
        yield (
            consumed.with_dimensions(Source="Customer"),
            to_runs(build_consumption_run, {minute: value for minute, value in local_units.items() if value}),
        )
    yield consumed.with_dimensions(Source="GlobalTable"), to_runs(build_consumption_run, metrics.replicated)

    yield (
        build_scope_metric("Provisioned{}CapacityUnits", scope),
        to_runs(build_gauge_run, metrics.provisioned),
    )
    yield (
        build_scope_metric("OnDemandMax{}RequestUnits", scope),
        to_runs(build_gauge_run, metrics.on_demand_max),
    )

    past = _split_past_totals(metrics.past_throttle_events, 5, metrics.throttle_events)
    past_runs = [build_count_run(minutes, value) for minutes, value in past if value]
    recent_runs = to_runs(build_count_run, metrics.throttle_events)
    yield build_scope_metric("{}ThrottleEvents", scope), past_runs + recent_runs
    for limit, throttle_events in metrics.reasons.items():
        yield (
            build_scope_metric(REASON_METRIC_TEMPLATES[limit], scope),
            to_runs(build_count_run, throttle_events),
        )


def _build_operation_metric(name: str, operation_key: str) -> MetricKey:
    """Return the metric for `operation_key`, such as Scan or, for PartiQL, ExecuteStatement/PartiQLSelect."""
    operation, _, qualifier = operation_key.partition("/")
    metric = build_dynamodb_metric(name, Operation=operation)
    if operation in THIRD_DIMENSIONS:
        return metric.with_dimensions(**{THIRD_DIMENSIONS[operation]: qualifier})
    return metric


def _split_past_totals(past: Series, period_minutes: int, recent: Series) -> list[tuple[range, float]]:
    """Distribute each total in `past` evenly over `period_minutes`, up to the first minute of `recent`."""
    first_recent = min(recent, default=None)
    spread = []
    for start, total in sorted(past.items()):
        stop = start + period_minutes if first_recent is None else min(start + period_minutes, first_recent)
        if minutes := range(start, stop):
            remainder = total - sum(recent.get(minute, 0) for minute in range(stop, start + period_minutes))
            spread.append((minutes, max(0, remainder) / len(minutes)))
    return spread
