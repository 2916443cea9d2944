"""The input of a diagnosis: one table's settings, metrics and scaling history over one period."""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property
from typing import Any, Concatenate

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from throttle_doctor.formatting import capitalize_first
from throttle_doctor.model.attribution import AttributionData
from throttle_doctor.model.limits import DEFAULT_TABLE_QUOTA, Direction, Limit
from throttle_doctor.model.owner import Owner, Ownership
from throttle_doctor.model.scaling import RejectionReason, ScalableTarget, ScalingActivity
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.model.time_series import Minute, Period, Series, add_series

HISTORY_DAYS = 15  # covers three runs of a weekly job

# A served rate of up to this multiple of a quota is consistent with that quota having applied.
QUOTA_TOLERANCE_FACTOR = 1.1


class ScopeMetrics(Struct, frozen=True, omit_defaults=True, dict=True):
    """One capacity scope's series, by minute, over the period and its baseline window."""

    scope: CapacityScope = field(name="lane")
    consumed: Series = {}  # units in the minute
    consumed_samples: Series = {}
    largest_request: Series = {}  # in units
    replicated: Series = {}  # the part of `consumed` that other Regions wrote
    provisioned: Series = {}  # published every five minutes
    on_demand_max: Series = {}  # published every five minutes
    throttle_events: Series = {}
    reasons: dict[Limit, Series] = {}
    past_consumed: Series = {}  # units in each hour of the history
    past_throttle_events: Series = {}  # events in each five minutes of the history

    def get_events(self) -> Series:
        """Return throttle events by minute: the larger of the general metric and the reason metrics' sum.

        CloudWatch may publish either first.
        """
        return self._events

    @cached_property
    def _events(self) -> Series:
        events_with_reason = add_series(self.reasons.values())
        minutes = sorted(self.throttle_events.keys() | events_with_reason.keys())
        return {
            minute: event_count
            for minute in minutes
            if (event_count := max(self.throttle_events.get(minute, 0), events_with_reason.get(minute, 0)))
            > 0
        }


class Quotas(Struct, frozen=True, omit_defaults=True):
    """The account's quotas for one direction. A field is None if CloudWatch has no value for it."""

    per_table: int | None = None
    account: int | None = None
    account_used_percent: float | None = None
    # Set if the quota was raised during the period or its baseline window.
    earlier_per_table: int | None = None


class KeyCounts(Struct, frozen=True, omit_defaults=True):
    counts: Series
    value: str | None = None  # customer data: discarded during collection unless the user asked to see keys


class KeyReport(Struct, frozen=True, omit_defaults=True):
    """Contributor Insights' top partition keys, for reads and writes together."""

    index: str | None
    rule: str | None  # None: Contributor Insights is off
    throttled: tuple[KeyCounts, ...] = ()  # counts are throttle events
    accessed_rule: str | None = None
    accessed: tuple[KeyCounts, ...] = ()  # counts are read units plus three times write units
    item_rule: str | None = None  # only where there is a sort key
    throttled_items: tuple[KeyCounts, ...] = ()  # by partition key and sort key together
    failed: bool = False  # Contributor Insights was enabled, but DynamoDB could not create its rules


class EvidenceSource(StrEnum):
    """An optional data source. If it is missing, the diagnosis continues and reports a gap."""

    TRAFFIC = "consumed and provisioned capacity"
    REASONS = "throttle reasons"
    REQUESTS = "request counts and sizes"
    QUOTAS = "account quotas"
    HISTORY = "traffic history"
    SCALING_TARGETS = "auto scaling targets"
    SCALING_POLICIES = "auto scaling policies"
    SCALING_ACTIVITIES = "auto scaling activities"
    SCHEDULED_ACTIONS = "scheduled scaling"
    KEYS = "Contributor Insights"


class MissingSource(Struct, frozen=True, order=True):
    source: EvidenceSource
    reason: str = field(name="why")

    def __str__(self) -> str:
        return f"{capitalize_first(self.source)}: {self.reason}."


class Evidence(Struct, frozen=True, omit_defaults=True, dict=True):
    table: Table
    period: Period
    scope_metrics: tuple[ScopeMetrics, ...] = field(default=(), name="lanes")
    throttled_requests: dict[str, Series] = {}  # by Operation.key
    served_requests: dict[str, Series] = {}
    failed_conditions: Series = {}  # requests that consumed units, yet do not count as served
    # Errors other than throttling, which are read only if the table has no symptoms.
    system_errors: dict[str, Series] = {}  # by Operation.key
    transaction_conflicts: Series = {}
    quotas: dict[Direction, Quotas] = {}
    scaling: tuple[ScalableTarget, ...] = ()
    scaling_activities: tuple[ScalingActivity, ...] = field(default=(), name="attempts")
    key_reports: tuple[KeyReport, ...] = ()
    gaps: tuple[MissingSource, ...] = ()
    attribution: AttributionData = field(default=AttributionData(), name="clues")
    ownership: Ownership | None = None  # looked up only if the table has symptoms

    @cached_property
    def _cache(self) -> dict[object, Any]:
        return {}

    @property
    def owner(self) -> Owner:
        return self.ownership.owner if self.ownership else Owner()

    def get_metrics(self, scope: CapacityScope) -> ScopeMetrics:
        return next(
            (metrics for metrics in self.scope_metrics if metrics.scope == scope), ScopeMetrics(scope)
        )

    def find_scalable_target(self, scope: CapacityScope) -> ScalableTarget | None:
        """Return the scalable target of `scope`, or None if it has none in effect.

        A target has no effect on an on-demand table, or while its index is backfilling.
        """
        if self.table.on_demand or self.table.get_resource(scope.index).backfilling:
            return None
        return next((target for target in self.scaling if target.scope == scope), None)

    def list_scaling_activities(self, scope: CapacityScope) -> list[ScalingActivity]:
        """Return the scaling activities of `scope` up to the end of the period, oldest first."""
        activities = (
            activity
            for activity in self.scaling_activities
            if activity.scope == scope and activity.at <= self.period.end
        )
        return sorted(
            activities,
            key=lambda activity: (activity.at, activity.units or 0, activity.rejection_reason or ""),
        )

    def find_key_report(self, index: str | None) -> KeyReport | None:
        return next((report for report in self.key_reports if report.index == index), None)

    def get_table_quota(self, direction: Direction) -> int:
        """Return the per-table quota for `direction`, as published in CloudWatch.

        Without that metric, return the quota stated in a rejection (or else the default), raised to the
        highest throughput that DynamoDB has accepted for the table.
        """
        if published_quota := self.quotas.get(direction, Quotas()).per_table:
            return published_quota
        scopes = [scope for scope in self.table.scopes if scope.direction is direction]
        stated_quotas = [
            activity.quota
            for activity in self.scaling_activities
            if activity.scope in scopes and activity.rejection_reason is RejectionReason.TABLE_QUOTA
        ]
        accepted_units: list[int | None] = [
            units for scope in scopes for units in astuple(self.table.get_throughput(scope))
        ]
        quotas = stated_quotas if any(stated_quotas) else [DEFAULT_TABLE_QUOTA]
        return max(filter(None, [*quotas, *accepted_units]))

    def get_table_quota_at_rate(self, direction: Direction, served_rate: float) -> int:
        """Return the per-table quota that applied while `served_rate` was served. It may have risen since."""
        earlier_quota = self.quotas.get(direction, Quotas()).earlier_per_table
        if earlier_quota and served_rate <= QUOTA_TOLERANCE_FACTOR * earlier_quota:
            return earlier_quota
        return self.get_table_quota(direction)

    def is_source_missing(self, source: EvidenceSource) -> bool:
        return any(gap.source is source for gap in self.gaps)

    def find_latest_minute(self) -> Minute | None:
        """Return the latest published minute, or None if there is no data. An idle table publishes zeros."""
        return max(
            (
                minute
                for metrics in self.scope_metrics
                for minute in (*metrics.consumed, *metrics.throttle_events)
            ),
            default=None,
        )

    def mask_keys(self) -> Evidence:
        """Return a copy without key values, for evidence that was saved with them."""
        reports = tuple(
            replace(
                report,
                throttled=tuple(KeyCounts(key.counts) for key in report.throttled),
                accessed=tuple(KeyCounts(key.counts) for key in report.accessed),
                throttled_items=tuple(KeyCounts(key.counts) for key in report.throttled_items),
            )
            for report in self.key_reports
        )
        return replace(self, key_reports=reports)


def cache_per_evidence[**P, T](
    function: Callable[Concatenate[Evidence, P], T],
) -> Callable[Concatenate[Evidence, P], T]:
    """Cache the results of `function` on the evidence, by arguments.

    Use it for values that every finding needs for every scope, which would otherwise take quadratic time. A
    result must not reference the evidence: the cycle would keep it in memory after the analysis.
    """

    def call_cached(evidence: Evidence, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key, cache = (function, args, *kwargs.items()), evidence._cache
        result: T = cache[key] if key in cache else cache.setdefault(key, function(evidence, *args, **kwargs))
        return result

    return call_cached
