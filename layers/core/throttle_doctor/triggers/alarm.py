"""Determines whether an alarm is a DynamoDB throttle alarm, and for which table, in any delivery format."""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.formatting import sanitize_text
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.operations import list_operations
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime
from throttle_doctor.triggers.event_source import EventSource
from throttle_doctor.triggers.trigger import (
    AlarmLookup,
    ParsedEvent,
    RegionSearch,
    ThrottleObservation,
    Trigger,
    merge_muted_scopes,
)

_THROTTLE_METRIC_PATTERN = re.compile(r"(?:Read|Write)\w*ThrottleEvents|ThrottledRequests")
_AUTO_SCALING_PREFIX = "TargetTracking-"

# In Metrics Insights, keywords are case-insensitive and names may be quoted. WHERE supports only =, != and
# AND.
_SELECT_PATTERN = re.compile(
    r'\s*SELECT\s+\w+\s*\(\s*"?(\w+)"?\s*\)\s*FROM\s*(?:SCHEMA\s*\(\s*)?"([^"]+)"', re.IGNORECASE
)
_EQUALS_PATTERN = re.compile(r"""\b(?:WHERE|AND)\b\s*"?([\w.]+)"?\s*=\s*'([^']*)'""", re.IGNORECASE)
_GROUP_BY_PATTERN = re.compile(r"\bGROUP\s+BY\b(.*)", re.IGNORECASE | re.DOTALL)
_SUM_PATTERN = re.compile(r"\s*SELECT\s+SUM\b", re.IGNORECASE)
_ACCOUNT_LABEL = "AWS.AccountId"
_INDEX_DIMENSION = "GlobalSecondaryIndexName"

# A state reason lists data points as "[1250.0 (02/01/27 10:00:00), 1.2E7 (...)]". A contributor's event and
# an SNS message have them nowhere else.
_DATA_POINT_PATTERN = re.compile(r"[\[ ](\d{1,20}(?:\.\d+)?(?:E-?\d\d?)?) \(\d\d/\d\d/\d\d \d\d:\d\d:\d\d\)")


class AlarmMetric(NamedTuple):
    """One of an alarm's input metrics."""

    namespace: str | None
    name: str | None
    dimensions: dict[str, str]
    account: str | None = None  # a monitoring account's alarm can watch another account's metric
    is_grouped_by_table: bool = False  # a query that returns one series per table
    sum_period_seconds: int | None = None  # None unless the statistic is Sum
    has_index_dimension: bool = False  # a query on indexes, which may aggregate several

    @property
    def is_throttle_metric(self) -> bool:
        return self.namespace == "AWS/DynamoDB" and bool(_THROTTLE_METRIC_PATTERN.fullmatch(self.name or ""))


def parse_insights_query(
    expression: str, account: str | None, period_seconds: int | None = None
) -> AlarmMetric:
    """Return the metric that a Metrics Insights `expression` selects.

    Metric math yields an empty metric: the alarm lists its inputs separately.
    """
    select = _SELECT_PATTERN.match(expression)
    if not select:
        return AlarmMetric(None, None, {})
    where = dict(_EQUALS_PATTERN.findall(expression))
    group_by = _GROUP_BY_PATTERN.search(expression)
    is_grouped_by_table = bool(group_by and "TableName" in re.findall(r"[\w.]+", group_by[1]))
    return AlarmMetric(
        select[2],
        select[1],
        where,
        where.get(_ACCOUNT_LABEL, account),
        is_grouped_by_table,
        sum_period_seconds=period_seconds if _SUM_PATTERN.match(expression) else None,
        has_index_dimension=_INDEX_DIMENSION in expression,
    )


class Alarm(Struct, frozen=True):
    """An alarm that has entered the ALARM state."""

    name: str
    # None if only DescribeAlarms can supply them, as for a composite alarm.
    metrics: tuple[AlarmMetric, ...] | None
    contributor: dict[str, str] = {}  # the labels of the one series that breached the threshold
    muted_until: AwareDatetime | None = None
    state_reason: str = ""

    def to_parsed_events(self, event_source: EventSource) -> list[ParsedEvent]:
        if self.name.startswith(_AUTO_SCALING_PREFIX):
            return []
        if self.metrics is None:
            return [self._build_lookup(event_source)]
        parsed_events: dict[ParsedEvent, ParsedEvent] = {}  # by the event without its mute
        for metric in (metric for metric in self.metrics if metric.is_throttle_metric):
            key = event = self._to_parsed_event(metric, event_source)
            if isinstance(event, Trigger):
                event = self._add_mute(event, metric)
                if isinstance(previous := parsed_events.get(key), Trigger):
                    event = merge_muted_scopes(previous, event)
            parsed_events[key] = event
        return list(parsed_events.values())

    def _to_parsed_event(self, metric: AlarmMetric, event_source: EventSource) -> ParsedEvent:
        event_source.require_match(EventSource(metric.account))
        event_source.require_match(EventSource(self.contributor.get(_ACCOUNT_LABEL)))
        source = f"alarm {sanitize_text(self.name)}"
        table = self.contributor.get("TableName", metric.dimensions.get("TableName"))
        if table is not None:
            return Trigger(
                event_source.resolve_table(table),
                source,
                by_alarm=True,
                observations=self._build_observations(metric),
                alarm_events_per_minute=self._compute_events_per_minute(metric),
            )
        if metric.is_grouped_by_table:
            return self._build_lookup(event_source)
        return RegionSearch(*event_source.require_account_and_region(), source)

    def _add_mute(self, trigger: Trigger, metric: AlarmMetric) -> Trigger:
        scopes = self._find_watched_scopes(metric)
        if self.muted_until is None or scopes is None:
            return trigger
        return replace(
            trigger, muted_until=self.muted_until, muted_by=sanitize_text(self.name), muted_scopes=scopes
        )

    def _find_watched_scopes(self, metric: AlarmMetric) -> tuple[CapacityScope, ...] | None:
        """Return the scopes that `metric` is known to watch: empty for every scope, or None for none."""
        dimensions = metric.dimensions | self.contributor
        index, operation_name = dimensions.get(_INDEX_DIMENSION), dimensions.get("Operation")
        if metric.name == "ThrottledRequests" and operation_name is None:
            return ()
        if metric.has_index_dimension and index is None:
            return None
        scopes = tuple(
            CapacityScope(index, direction)
            for direction in Direction
            if (metric.name or "").startswith(direction.title())
            or any(operation.name == operation_name for operation in list_operations(None, direction))
        )
        return scopes or None

    def _compute_events_per_minute(self, metric: AlarmMetric) -> float | None:
        """Return the highest data point as a rate, or None unless it is a plain sum of `metric`."""
        values = [float(value) for value in _DATA_POINT_PATTERN.findall(self.state_reason)]
        if self.metrics != (metric,) or not (values and metric.sum_period_seconds):
            return None
        return max(values) * 60 / metric.sum_period_seconds

    def _build_observations(self, metric: AlarmMetric) -> tuple[ThrottleObservation, ...]:
        """Return the throttled scope if the alarm has a contributor. Nothing else identifies the series."""
        if not self.contributor:
            return ()
        index = self.contributor.get(_INDEX_DIMENSION)
        return tuple(
            ThrottleObservation(CapacityScope(index, direction))
            for direction in Direction
            if (metric.name or "").startswith(direction.title())
        )

    def _build_lookup(self, event_source: EventSource) -> AlarmLookup:
        return AlarmLookup(*event_source.require_account_and_region(), (self.name,), self.muted_until)
