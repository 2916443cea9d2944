"""Mock CloudWatch: metrics in any namespace, and Contributor Insights reports."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from throttle_doctor.demo.account.points import (
    MetricKey,
    PointRun,
    compute_statistic,
    slice_minutes,
    to_minute_range,
)
from throttle_doctor.demo.account.responses import Json, build_client_error, build_page
from throttle_doctor.model.time_series import (
    DAY,
    HOUR,
    WEEK,
    Minute,
    Series,
    add_series,
    to_datetime,
    to_minute,
)

MAX_QUERIES_PER_CALL = 500
MAX_POINTS_PER_PAGE = 100_800
MAX_METRICS_INSIGHTS_SERIES = 500
MAX_CONTRIBUTORS = 25  # for DynamoDB's rules

# Beyond each age, data exists only for periods that are a multiple of this many minutes.
RESOLUTION_MINUTES_BY_AGE = {15 * DAY: 5, 63 * DAY: HOUR}

_METRICS_INSIGHTS_PATTERN = re.compile(
    r"SELECT (?P<function>SUM|COUNT)\((?P<name>\w+)\)"
    r' FROM (?:"(?P<namespace>[^"]+)"|SCHEMA\("(?P<schema_namespace>[^"]+)"(?P<schema>[^)]*)\))'
    r"(?: WHERE (?P<where>.+))?"
    r" GROUP BY (?P<groups>[\w, ]+?) ORDER BY SUM\(\) DESC"
)

_to_datetime_cached = lru_cache(50_000)(to_datetime)


@dataclass
class PublicationDelays:
    """CloudWatch's publication delays. Without them, published data appears immediately and never expires."""

    now: Callable[[], datetime]
    point_delay: timedelta = timedelta(seconds=60)  # after the minute ends
    listing_delay: timedelta = timedelta(minutes=15)  # after a series' first point

    @property
    def first_unpublished_minute(self) -> Minute:
        """The first minute whose data points are not yet visible."""
        return to_minute(self.now() - self.point_delay)


class MockCloudWatch:
    def __init__(self) -> None:
        self.delays: PublicationDelays | None = None
        self.get_status: Callable[[MetricKey], str] = lambda _: "Complete"  # any other status has no points
        self.rules: dict[str, dict[tuple[str, ...], Series]] = {}  # each rule's counts, by contributor
        self.billed_series_count = 0
        self._runs: dict[MetricKey, list[PointRun]] = {}
        self._metrics_by_name: defaultdict[tuple[str, str], list[MetricKey]] = defaultdict(list)

    def publish_runs(self, metric: MetricKey, runs: Sequence[PointRun]) -> None:
        """Append `runs`, given oldest first. Minutes up to the last published one are ignored."""
        if published_runs := self._runs.get(metric):
            later_runs = (run for run in runs if run.last_minute > published_runs[-1].last_minute)
            runs = [
                run._replace(
                    minutes=slice_minutes(run.minutes, published_runs[-1].last_minute + 1, run.minutes.stop)
                )
                for run in later_runs
            ]
        self._append_runs(metric, runs)

    def _append_runs(self, metric: MetricKey, runs: Sequence[PointRun]) -> None:
        if metric in self._runs:
            self._runs[metric] += runs
        elif runs:
            self._runs[metric] = list(runs)
            self._metrics_by_name[metric.namespace, metric.name].append(metric)

    def get_points(self, metric: MetricKey, stat: str, periods: range) -> Series:
        if metric not in self._runs:
            return {}
        if self.delays:
            age = to_minute(self.delays.now()) - periods.start
            if any(
                age > retention_minutes and periods.step % resolution_minutes
                for retention_minutes, resolution_minutes in RESOLUTION_MINUTES_BY_AGE.items()
            ):
                return {}
            periods = range(
                periods.start, min(periods.stop, self.delays.first_unpublished_minute), periods.step
            )
        return compute_statistic(self._runs[metric], stat, periods)

    def run_insights_query(self, sql: str, periods: range) -> dict[tuple[str, ...], Series]:
        """Run a Metrics Insights query and return its series by GROUP BY values, largest sum first."""
        if not (query := _METRICS_INSIGHTS_PATTERN.fullmatch(sql)):
            raise NotImplementedError(f"MockCloudWatch does not support the query {sql!r}.")
        schema = set(re.findall(r"\w+", query["schema"] or ""))
        where = set(re.findall(r"(\w+) = '([^']*)'", query["where"] or ""))
        stat = "Sum" if query["function"] == "SUM" else "SampleCount"
        groups: defaultdict[tuple[str, ...], list[Series]] = defaultdict(list)
        for metric in self._metrics_by_name[query["namespace"] or query["schema_namespace"], query["name"]]:
            dimensions = dict(metric.dimensions)
            if (query["schema_namespace"] and dimensions.keys() != schema) or not where <= metric.dimensions:
                continue
            if points := self.get_points(metric, stat, periods):
                group = tuple(dimensions.get(name, "Other") for name in query["groups"].split(", "))
                groups[group].append(points)
        sums = {group: add_series(parts) for group, parts in groups.items()}
        return dict(
            sorted(sums.items(), key=lambda item: -sum(item[1].values()))[:MAX_METRICS_INSIGHTS_SERIES]
        )

    def put_metric_data(self, params: Json) -> Json:
        for datum in params["MetricData"]:
            metric, value = _parse_metric(datum | {"Namespace": params["Namespace"]}), datum["Value"]
            self._append_runs(
                metric, [PointRun(to_minute_range(to_minute(datum["Timestamp"])), value, 1, value)]
            )
            self._runs[metric].sort(key=lambda run: run.last_minute)
        return {}

    def get_metric_data(self, params: Json) -> Json:
        queries = params["MetricDataQueries"]
        if len(queries) > MAX_QUERIES_PER_CALL or sum("Expression" in query for query in queries) > 1:
            raise build_client_error("ValidationError", "GetMetricData")
        minutes = range(to_minute(params["StartTime"]), math.ceil(params["EndTime"].timestamp() / 60))
        newest_first = params.get("ScanBy") != "TimestampAscending"
        results = [
            result for query in queries for result in self._build_query_results(query, minutes, newest_first)
        ]
        if "NextToken" not in params:
            self.billed_series_count += max(1, len(results))
        return _paginate_points(results, params)

    def _build_query_results(self, query: Json, minutes: range, newest_first: bool) -> Iterable[Json]:
        def build_result(label: str, points: Series, status: str = "Complete") -> Json:
            starts = sorted(points, reverse=newest_first)
            return {
                "Id": query["Id"],
                "Label": label,
                "Timestamps": [_to_datetime_cached(start) for start in starts],
                "Values": [round(points[start], 6) for start in starts],
                "StatusCode": status,
            }

        if "Expression" in query:
            series_by_group = self.run_insights_query(query["Expression"], minutes[:: query["Period"] // 60])
            return [
                build_result(f"{rank} - {' '.join(group)}", series_by_group[group])
                for rank, group in enumerate(series_by_group, 1)
            ]
        stat = query["MetricStat"]
        metric = _parse_metric(stat["Metric"])
        if (status := self.get_status(metric)) != "Complete":
            return [build_result(metric.name, {}, status)]
        periods = range(minutes.start, minutes.stop, stat["Period"] // 60)
        return [build_result(metric.name, self.get_points(metric, stat["Stat"], periods))]

    def list_metrics(self, params: Json) -> Json:
        active_window_minutes = 3 * HOUR if "RecentlyActive" in params else 2 * WEEK
        listed_metrics = [
            {
                "Namespace": metric.namespace,
                "MetricName": metric.name,
                "Dimensions": [{"Name": name, "Value": value} for name, value in sorted(metric.dimensions)],
            }
            for (namespace, name), metrics in self._metrics_by_name.items()
            if (namespace, name) == (params.get("Namespace", namespace), params.get("MetricName", name))
            for metric in metrics
            if _has_dimensions(metric, params.get("Dimensions", ()))
            and self._is_listed(metric, active_window_minutes)
        ]
        return build_page("Metrics", listed_metrics, params, 500)

    def _is_listed(self, metric: MetricKey, active_window_minutes: int) -> bool:
        if not self.delays:
            return True
        runs, now = self._runs[metric], self.delays.now()
        is_past_listing_delay = runs[0].minutes.start < to_minute(now - self.delays.listing_delay)
        return is_past_listing_delay and runs[-1].last_minute >= to_minute(now) - active_window_minutes

    def get_insight_rule_report(self, params: Json) -> Json:
        max_contributors = params.get("MaxContributorCount", 10)
        if params["RuleName"] not in self.rules:
            raise build_client_error("ResourceNotFoundException", "GetInsightRuleReport", 404)
        if max_contributors > MAX_CONTRIBUTORS:
            raise build_client_error("InvalidParameterValue", "GetInsightRuleReport")
        minutes = range(to_minute(params["StartTime"]), to_minute(params["EndTime"]))
        contributors: list[Json] = []
        for keys, counts in self.rules[params["RuleName"]].items():
            if period_counts := {minute: count for minute, count in counts.items() if minute in minutes}:
                points = [
                    {"Timestamp": _to_datetime_cached(minute), "ApproximateValue": count}
                    for minute, count in period_counts.items()
                ]
                total = sum(period_counts.values())
                contributors.append(
                    {"Keys": [*keys], "ApproximateAggregateValue": total, "Datapoints": points}
                )
        contributors.sort(key=lambda contributor: -contributor["ApproximateAggregateValue"])
        return {"Contributors": contributors[:max_contributors]}


def _parse_metric(metric_json: Json) -> MetricKey:
    dimensions = frozenset(
        (dimension["Name"], dimension["Value"]) for dimension in metric_json.get("Dimensions", ())
    )
    return MetricKey(metric_json["Namespace"], metric_json["MetricName"], dimensions)


def _has_dimensions(metric: MetricKey, dimension_filters: Iterable[Json]) -> bool:
    """Return whether `metric` matches every filter. A filter without a value matches any value."""
    dimensions = dict(metric.dimensions)
    return all(
        dimension_filter["Name"] in dimensions
        and dimension_filter.get("Value") in (None, dimensions[dimension_filter["Name"]])
        for dimension_filter in dimension_filters
    )


def _paginate_points(results: list[Json], params: Json) -> Json:
    """Return one page of `results`. A series that the page truncates has the status PartialData."""
    first_index, point_offset = map(int, params.get("NextToken", "0:0").split(":"))
    remaining_points = params.get("MaxDatapoints", MAX_POINTS_PER_PAGE)
    page_results = []
    for index, result in enumerate(results[first_index:], first_index):
        stop = point_offset + remaining_points
        part = result | {name: result[name][point_offset:stop] for name in ("Timestamps", "Values")}
        if stop < len(result["Values"]):
            page_results.append(part | {"StatusCode": "PartialData"})
            return {"MetricDataResults": page_results, "NextToken": f"{index}:{stop}"}
        page_results.append(part)
        remaining_points -= len(part["Values"])
        point_offset = 0
    return {"MetricDataResults": page_results}
