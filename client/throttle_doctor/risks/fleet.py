"""Reads the usage of many tables, in batches that fill a GetMetricData call and are released after use.

Every scope is read hourly. A scope whose hourly totals could hide a significant peak is read again at a finer
resolution.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.aws import metrics, series, tables
from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.aws.metrics import MAX_QUERIES_PER_CALL, MetricQuery
from throttle_doctor.aws.rate_limiter import RateLimiter
from throttle_doctor.aws.series import ScopeQueries
from throttle_doctor.errors import SourceFailed, TableNotFound
from throttle_doctor.formatting import format_list
from throttle_doctor.model.evidence import Evidence, EvidenceSource, MissingSource
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.model.time_series import Period, Series, to_datetime, to_minute
from throttle_doctor.remediation.planner.limits import list_throughput_limits
from throttle_doctor.risks import fleet_scaling
from throttle_doctor.risks.usage import (
    USAGE_LOOKBACK,
    WINDOW_MINUTES,
    Peak,
    TableUsage,
    compute_peak,
    exclude_prescaled_windows,
)

MAX_POINTS_PER_PAGE = 100_800  # the most that one GetMetricData response holds
DOLLARS_PER_SERIES = 0.01 / 1_000  # GetMetricData's price

MAX_CONCURRENT_DESCRIBES = 16
MAX_CONCURRENT_BATCHES = 4

# GetMetricData's quota is 396,000 points per second, and counts every possible point, even of an empty
# series. This leaves headroom for the call in flight, and a little for the account's other readers.
MAX_POINTS_PER_SECOND = 280_000

NO_TRAFFIC_REASON = "CloudWatch has no traffic data for the period"

_DAY = timedelta(days=1)


class FleetReader:
    """Reads table descriptions and usage. Failed reads go to `errors` and `gaps`, and never count as idle."""

    def __init__(
        self, clients: Clients, end: datetime, needs_peak: Callable[[Evidence, CapacityScope], bool]
    ) -> None:
        self.clients, self.needs_peak = clients, needs_peak
        self.period = Period.from_end(
            to_datetime(to_minute(end) // WINDOW_MINUTES * WINDOW_MINUTES), USAGE_LOOKBACK
        )
        self._rate_limiter = RateLimiter(MAX_POINTS_PER_SECOND)
        self._series_counts: list[int] = []
        self._errors: defaultdict[str, list[str]] = defaultdict(list)  # table names by reason
        self._gaps: defaultdict[str, list[str]] = defaultdict(list)
        self.caveats: dict[str, str] = {}  # by table: the missing data that could hide a risk

    @property
    def series_count(self) -> int:
        return sum(self._series_counts)

    @property
    def errors(self) -> list[str]:
        return _format_table_errors(self._errors)

    @property
    def failed_tables(self) -> set[str]:
        """The names of the tables in `errors`."""
        return {name for names in self._errors.values() for name in names}

    @property
    def gaps(self) -> list[str]:
        return _format_table_errors(self._gaps)

    def list_table_names(self) -> list[str]:
        try:
            pages = self.clients.dynamodb.get_paginator("list_tables").paginate()
            return [name for page in pages for name in page["TableNames"]]
        except AWS_ERRORS as error:
            raise SourceFailed(
                f"Cannot list the tables in {self.clients.region}: {describe_error(error)}."
            ) from error

    def describe_tables(self, names: Sequence[str], *, were_listed: bool) -> Iterator[Table | None]:
        """Yield each table's description, or None if it cannot be read.

        If `were_listed`, a missing table is not an error, because it may have been deleted since the listing.
        """

        def try_describe(name: str) -> Table | None:
            try:
                return tables.describe_table(self.clients, name)
            except TableNotFound:
                if not were_listed:
                    self._errors[f"there is no such table in {self.clients.region}"].append(name)
            except SourceFailed as error:
                cause = error.__cause__  # group by cause: the message names the table
                self._errors[describe_error(cause if isinstance(cause, Exception) else error)].append(name)
            return None

        with ThreadPoolExecutor(MAX_CONCURRENT_DESCRIBES) as pool:
            yield from pool.map(try_describe, names)

    def collect_usage(self, fleet: Sequence[Table], *, whole_region: bool) -> Iterator[TableUsage]:
        if not fleet:
            return
        with ThreadPoolExecutor(MAX_CONCURRENT_BATCHES) as pool:
            provisioned = [table for table in fleet if not table.on_demand]
            scaling_future = pool.submit(self._fetch_scaling_targets, provisioned, whole_region)
            quotas = self._fetch_quotas(bool(provisioned))
            targets, gaps = scaling_future.result()
            initial_evidence = [
                Evidence(table, self.period)
                if table.on_demand
                else Evidence(table, self.period, scaling=tuple(targets.get(table.name, ())), gaps=gaps)
                for table in fleet
            ]
            batches = list(self._iter_batches(initial_evidence))
            for offset in range(0, len(batches), MAX_CONCURRENT_BATCHES):
                concurrent_batches = batches[offset : offset + MAX_CONCURRENT_BATCHES]
                for usages in pool.map(
                    lambda batch: self._collect_batch_usage(batch, quotas), concurrent_batches
                ):
                    yield from usages

    def _iter_batches(self, initial_evidence: Sequence[Evidence]) -> Iterator[list[Evidence]]:
        batch: list[Evidence] = []
        batch_query_count = 0
        for evidence in initial_evidence:
            query_count = len(_build_hourly_queries(evidence.table, self.period.start))
            if batch and batch_query_count + query_count > MAX_QUERIES_PER_CALL:
                yield batch
                batch, batch_query_count = [], 0
            batch.append(evidence)
            batch_query_count += query_count
        yield batch

    def _collect_batch_usage(
        self, batch: Sequence[Evidence], quotas: Mapping[MetricQuery, Series]
    ) -> list[TableUsage]:
        errors_by_table: dict[str, str] = {}
        last_day = Period.from_end(self.period.end, _DAY)
        series_by_query = dict(quotas)
        series_by_query |= self._fetch_series(
            [
                query
                for evidence in batch
                for query in _build_hourly_queries(evidence.table, self.period.start)
            ],
            self.period,
            errors_by_table,
        )
        series_by_query |= self._fetch_series(
            [
                query
                for evidence in batch
                for query in _build_capacity_queries(evidence.table, last_day.start)
            ],
            last_day,
            errors_by_table,
        )
        filled_evidence = [
            _fill_minutes_from_short_history(series.attach_series(evidence, series_by_query))
            for evidence in batch
        ]
        peaks = self._find_peaks(
            [evidence for evidence in filled_evidence if evidence.table.name not in errors_by_table],
            series_by_query,
            errors_by_table,
        )

        usages = []
        for evidence in filled_evidence:
            name = evidence.table.name
            if name in errors_by_table:
                self._errors[errors_by_table[name]].append(name)
                continue
            if not any(scope.past_consumed for scope in evidence.scope_metrics):
                self._gaps[NO_TRAFFIC_REASON].append(name)
                self.caveats[name] = NO_TRAFFIC_REASON
            usages.append(TableUsage(evidence, peaks[name]))
        return usages

    def _find_peaks(
        self,
        batch: Sequence[Evidence],
        series_by_query: Mapping[MetricQuery, Series],
        errors_by_table: dict[str, str],
    ) -> dict[str, dict[CapacityScope, Peak]]:
        peaks = {
            evidence.table.name: {
                scope_metrics.scope: compute_peak(scope_metrics.past_consumed, 60)
                for scope_metrics in evidence.scope_metrics
            }
            for evidence in batch
        }
        scopes_by_query = {
            _build_window_query(evidence.table, scope_metrics.scope): (evidence, scope_metrics.scope)
            for evidence in batch
            for scope_metrics in evidence.scope_metrics
            if self.needs_peak(evidence, scope_metrics.scope)
        }
        for page in _split_into_pages(scopes_by_query, self.period):  # one page in memory at a time
            for query, units in self._fetch_page(page, self.period, errors_by_table).items():
                evidence, scope = scopes_by_query[query]
                capacity_query = ScopeQueries(evidence.table.name, scope).provisioned
                units = exclude_prescaled_windows(
                    units,
                    series_by_query.get(capacity_query._replace(period_minutes=60), {}),
                    list_throughput_limits(evidence, scope)[0].units,
                )
                peaks[evidence.table.name][scope] = compute_peak(units)
        return peaks

    def _fetch_series(
        self, queries: Collection[MetricQuery], period: Period, errors_by_table: dict[str, str]
    ) -> dict[MetricQuery, Series]:
        """Return the series for `queries`, and record the reason for each failure in `errors_by_table`."""
        series_by_query: dict[MetricQuery, Series] = {}
        for page in _split_into_pages(queries, period):
            series_by_query |= self._fetch_page(page, period, errors_by_table)
        return series_by_query

    def _fetch_page(
        self, queries: Sequence[MetricQuery], period: Period, errors_by_table: dict[str, str]
    ) -> dict[MetricQuery, Series]:
        self._rate_limiter.acquire_tokens(sum(_count_points(query, period) for query in queries))
        try:
            fetch_result = metrics.fetch_series(self.clients, queries, period.minutes)
        except AWS_ERRORS as error:
            errors_by_table |= {_get_table_name(query): describe_error(error) for query in queries}
            return {}
        self._series_counts.append(len(queries))
        errors_by_table |= {
            _get_table_name(query): f"CloudWatch answered {status}"
            for query, status in fetch_result.failed_statuses.items()
        }
        return fetch_result.series

    def _fetch_quotas(self, any_provisioned: bool) -> dict[MetricQuery, Series]:
        queries_by_direction = [
            series.build_quota_queries(direction)[: 3 if any_provisioned else 1] for direction in Direction
        ]
        errors_by_table: dict[str, str] = {}
        last_hour = Period.from_end(self.period.end, timedelta(hours=1))
        series_by_query = self._fetch_series(
            [query for queries in queries_by_direction for query in queries], last_hour, errors_by_table
        )
        if errors_by_table or not all(series_by_query[queries[0]] for queries in queries_by_direction):
            reason = errors_by_table.get("", "CloudWatch has no data for them")
            self._gaps[f"The account's quotas, so the defaults are assumed: {reason}"] = []
        return series_by_query

    def _fetch_scaling_targets(
        self, provisioned: Sequence[Table], whole_region: bool
    ) -> tuple[dict[str, list[ScalableTarget]], tuple[MissingSource, ...]]:
        if not provisioned:
            return {}, ()
        try:
            targets = fleet_scaling.fetch_targets_by_table(self.clients, provisioned, whole_region)
        except AWS_ERRORS as error:
            reason = describe_error(error)
            self._errors[f"auto scaling's limits are unknown: {reason}"] += [
                table.name for table in provisioned
            ]
            return {}, (MissingSource(EvidenceSource.SCALING_TARGETS, reason),)
        try:
            return fleet_scaling.attach_policies(self.clients, targets, whole_region), ()
        except AWS_ERRORS as error:
            gap = MissingSource(EvidenceSource.SCALING_POLICIES, describe_error(error))
            self._gaps[str(gap).removesuffix(".")] = []
            autoscaled_names = (table.name for table in provisioned if targets.get(table.name))
            self.caveats |= dict.fromkeys(
                autoscaled_names, f"its scaling policies could not be read: {gap.reason}"
            )
            return targets, (gap,)


def _split_into_pages(queries: Collection[MetricQuery], period: Period) -> Iterator[Sequence[MetricQuery]]:
    """Split `queries` into groups that fit in one response, so that no single call exceeds the quota."""
    page: list[MetricQuery] = []
    remaining_points = MAX_POINTS_PER_PAGE
    for query in queries:
        points = _count_points(query, period)
        if page and points > remaining_points:
            yield page
            page, remaining_points = [], MAX_POINTS_PER_PAGE
        page.append(query)
        remaining_points -= points
    if page:
        yield page


def _count_points(query: MetricQuery, period: Period) -> int:
    return math.ceil(len(period.minutes) / query.period_minutes)


def _build_hourly_queries(table: Table, since: datetime) -> list[MetricQuery]:
    scope_queries = [ScopeQueries(table.name, scope) for scope in table.scopes]
    return [
        *(query for queries in scope_queries for query in (queries.past_consumed, queries.past_events)),
        *(query._replace(period_minutes=60) for query in _build_capacity_queries(table, since)),
    ]


def _build_window_query(table: Table, scope: CapacityScope) -> MetricQuery:
    return ScopeQueries(table.name, scope).consumed._replace(period_minutes=WINDOW_MINUTES)


def _build_capacity_queries(table: Table, since: datetime) -> list[MetricQuery]:
    """Return provisioned capacity queries for only the scopes that were decreased at or after `since`."""
    decreased_indexes = {
        resource.index
        for resource in table.resources
        if resource.last_decrease and resource.last_decrease >= since
    }
    scopes = () if table.on_demand else table.scopes
    return [
        ScopeQueries(table.name, scope).provisioned for scope in scopes if scope.index in decreased_indexes
    ]


def _fill_minutes_from_short_history(evidence: Evidence) -> Evidence:
    """Derive per-minute consumption from hourly totals for scopes with under a day of history.

    Remedies for such scopes are priced on per-minute data.
    """
    scopes = (
        replace(
            scope,
            consumed={
                hour + offset: units / 60
                for hour, units in scope.past_consumed.items()
                for offset in range(60)
            },
        )
        if len(scope.past_consumed) < 24
        else scope
        for scope in evidence.scope_metrics
    )
    return replace(evidence, scope_metrics=tuple(scopes))


def _get_table_name(query: MetricQuery) -> str:
    return dict(query.dimensions).get("TableName", "")


def _format_table_errors(tables_by_reason: Mapping[str, Sequence[str]]) -> list[str]:
    return [
        f"{format_list(sorted(names))}: {reason}." if names else f"{reason}."
        for reason, names in sorted(tables_by_reason.items())
    ]
