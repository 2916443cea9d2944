"""Finds the throttled tables in a Region without polling the healthy ones.

Throttle metrics exist only for resources that have throttled, so listing them gives few candidates.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from msgspec import Struct

from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.aws.metrics import NAMESPACE, build_scope_query, fetch_series
from throttle_doctor.aws.scaling import iter_activities_since, parse_activity
from throttle_doctor.errors import BadInput, SourceFailed
from throttle_doctor.model.limits import TABLE_NAME_PATTERN, Direction
from throttle_doctor.model.scaling import RejectedUpdate, RejectionReason, parse_table_name
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Period, Series, to_datetime

# ListMetrics: its lookback, the window of RecentlyActive, and the maximum delay before a new series appears.
LIST_METRICS_LOOKBACK = timedelta(weeks=2)
RECENTLY_ACTIVE_WINDOW = timedelta(hours=3)
LIST_METRICS_DELAY = timedelta(minutes=15)

MAX_METRICS_INSIGHTS_SERIES = 500

_THROTTLE_METRIC_TEMPLATE = "{}ThrottleEvents"

_QUOTA_REJECTION_REASONS = (
    RejectionReason.DECREASE_QUOTA,
    RejectionReason.TABLE_QUOTA,
    RejectionReason.ACCOUNT_QUOTA,
)

# A Metrics Insights label is an optional rank, then the GROUP BY values, with "Other" for a missing one.
_LABEL_PATTERN = re.compile(
    rf"(?:\d+ - )?(?P<table>{TABLE_NAME_PATTERN})(?: Other| (?P<index>{TABLE_NAME_PATTERN}))?"
)

type ThrottleCandidate = tuple[str, CapacityScope]  # a table name and one of its scopes


class DiscoveryResult(Struct, frozen=True):
    throttle_events_by_table: dict[str, float]  # in descending order
    gaps: tuple[str, ...] = ()
    last_throttle_times: dict[str, dict[CapacityScope, datetime]] = {}  # by table; last 3 hours only


def find_throttled_tables(clients: Clients, period: Period, now: datetime) -> DiscoveryResult:
    """Return the tables that throttled during `period`.

    It takes two round trips: ListMetrics and Metrics Insights find candidates concurrently, then one call
    counts their throttle events.
    """
    gaps = []
    if period.end <= now - LIST_METRICS_LOOKBACK:
        raise BadInput(
            "CloudWatch cannot list the tables that throttled over two weeks ago. Name the tables."
        )
    if period.start < now - LIST_METRICS_LOOKBACK:
        period = Period(now - LIST_METRICS_LOOKBACK, period.end)
        gaps.append("Tables that last throttled over two weeks ago: CloudWatch no longer lists them.")
    is_recent = period.start >= now - RECENTLY_ACTIVE_WINDOW
    # Twice the listing delay, so that the two sources of candidates overlap.
    unlisted_period = Period(max(period.start, now - 2 * LIST_METRICS_DELAY), period.end)
    try:
        with ThreadPoolExecutor(2 * len(Direction)) as pool:
            list_futures = [
                pool.submit(_list_candidates, clients, direction, is_recent) for direction in Direction
            ]
            query_futures = [
                pool.submit(_query_candidates, clients, direction, unlisted_period)
                for direction in Direction
                if period.end > now - LIST_METRICS_DELAY and unlisted_period.minutes
            ]
        candidates = {candidate for future in list_futures for candidate in future.result()}
        for queried_candidates, incomplete_reason in (future.result() for future in query_futures):
            candidates |= queried_candidates
            if incomplete_reason:
                gaps.append(f"Tables that began to throttle in the last 15 minutes: {incomplete_reason}.")
        events = _fetch_throttle_events(clients, sorted(candidates, key=str), period, by_minute=is_recent)
        return DiscoveryResult(
            _sum_events_by_table(events),
            tuple(dict.fromkeys(gaps)),
            _find_last_throttle_times(events) if is_recent else {},
        )
    except AWS_ERRORS as error:
        raise SourceFailed(
            f"Cannot find throttling tables in {clients.region}: {describe_error(error)}."
        ) from error


def check_metrics_access(clients: Clients) -> None:
    """Raise `SourceFailed` if ListMetrics fails. Every sweep makes the same call, so it would fail too."""
    try:
        clients.cloudwatch.list_metrics(
            Namespace=NAMESPACE, MetricName=_THROTTLE_METRIC_TEMPLATE.format("Write")
        )
    except AWS_ERRORS as error:
        raise SourceFailed(f"Cannot read metrics in {clients.region}: {describe_error(error)}.") from error


def _list_candidates(clients: Clients, direction: Direction, is_recent: bool) -> set[ThrottleCandidate]:
    paginator = clients.cloudwatch.get_paginator("list_metrics")
    metric = _THROTTLE_METRIC_TEMPLATE.format(direction.title())
    pages = (
        paginator.paginate(Namespace=NAMESPACE, MetricName=metric, RecentlyActive="PT3H")
        if is_recent
        else paginator.paginate(Namespace=NAMESPACE, MetricName=metric)
    )
    dimension_sets = (
        {dimension["Name"]: dimension["Value"] for dimension in series.get("Dimensions", ())}
        for page in pages
        for series in page.get("Metrics", ())
    )
    return {
        (dimensions["TableName"], CapacityScope(dimensions.get("GlobalSecondaryIndexName"), direction))
        for dimensions in dimension_sets
        if "TableName" in dimensions
    }


def _query_candidates(
    clients: Clients, direction: Direction, period: Period
) -> tuple[set[ThrottleCandidate], str | None]:
    """Return the candidates from Metrics Insights, and the reason if they may be incomplete.

    GetMetricData accepts only one Metrics Insights query per call.
    """
    sql = (
        f'SELECT SUM({_THROTTLE_METRIC_TEMPLATE.format(direction.title())}) FROM "{NAMESPACE}" '
        "GROUP BY TableName, GlobalSecondaryIndexName ORDER BY SUM() DESC"
    )
    try:
        results = clients.cloudwatch.get_metric_data(
            MetricDataQueries=[{"Id": "q", "Expression": sql, "Period": 60}],
            StartTime=to_datetime(period.minutes.start),
            EndTime=to_datetime(period.minutes.stop),
        )["MetricDataResults"]
    except AWS_ERRORS as error:
        return set(), f"the Metrics Insights query failed: {describe_error(error)}"
    labels = (
        _LABEL_PATTERN.fullmatch(result.get("Label", "").strip())
        for result in results
        if any(result.get("Values", ()))
    )
    candidates = {(label["table"], CapacityScope(label["index"], direction)) for label in labels if label}
    is_complete = len(results) < MAX_METRICS_INSIGHTS_SERIES and all(
        result["StatusCode"] == "Complete" for result in results
    )
    return candidates, None if is_complete else "the Metrics Insights result is incomplete"


def _fetch_throttle_events(
    clients: Clients, candidates: Collection[ThrottleCandidate], period: Period, by_minute: bool
) -> dict[ThrottleCandidate, Series]:
    # With one point for the whole period, the page count does not depend on its length.
    period_minutes = 1 if by_minute else len(period.minutes)
    queries = {
        build_scope_query(*candidate, _THROTTLE_METRIC_TEMPLATE, period_minutes=period_minutes): candidate
        for candidate in candidates
    }
    fetch_result = fetch_series(clients, queries, period.minutes)
    if fetch_result.failed_statuses:
        status = min(fetch_result.failed_statuses.values())
        raise SourceFailed(
            f"Cannot find throttling tables in {clients.region}: GetMetricData returned status {status}."
        )
    return {queries[query]: series for query, series in fetch_result.series.items() if any(series.values())}


def _sum_events_by_table(events: dict[ThrottleCandidate, Series]) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for (table, _), series in events.items():
        totals[table] += sum(series.values())
    return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0])))


def _find_last_throttle_times(
    events: dict[ThrottleCandidate, Series],
) -> dict[str, dict[CapacityScope, datetime]]:
    times_by_table: dict[str, dict[CapacityScope, datetime]] = {}
    for (table, scope), series in events.items():
        last_minute = max(minute for minute, count in series.items() if count)
        times_by_table.setdefault(table, {})[scope] = to_datetime(last_minute)
    return times_by_table


def find_rejected_updates(clients: Clients, since: datetime) -> dict[str, list[RejectedUpdate]]:
    """Return, by table and newest first, the scaling activities at or after `since` that a quota rejected."""
    records = iter_activities_since(clients, since)
    updates_by_table: dict[str, list[RejectedUpdate]] = {}
    try:
        for record in records:
            activity = parse_activity(record)
            if activity and activity.rejection_reason in _QUOTA_REJECTION_REASONS:
                requested = ((activity.scope, activity.units),) if activity.units else ()
                update = RejectedUpdate(activity.at, record["StatusMessage"], requested, by_auto_scaling=True)
                updates_by_table.setdefault(parse_table_name(record["ResourceId"]), []).append(update)
    except AWS_ERRORS as error:
        raise SourceFailed(
            f"Cannot read auto scaling's activities in {clients.region}: {describe_error(error)}."
        ) from error
    return updates_by_table
