"""Detects back pressure, in which a throttled index makes DynamoDB throttle writes to its table."""

from msgspec.structs import replace

from throttle_doctor.model.evidence import Evidence, ScopeMetrics, cache_per_evidence
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import PUBLISHING_DELAY_MINUTES, Minute, Series, add_series, sum_series
from throttle_doctor.symptoms.demand import Demand, estimate_demand
from throttle_doctor.symptoms.limit_attribution import find_saturated_limit
from throttle_doctor.symptoms.request_size import RequestSize
from throttle_doctor.symptoms.traffic import Traffic

# A saturated index also blocks writes that would skip it, so a sparse index causes more table events than its
# own count. Above this ratio, background throttling on an index would hide an outage on its table.
MAX_DUPLICATE_RATIO = 100

_TABLE_WRITES = CapacityScope(None, WRITE)


def get_own_events(evidence: Evidence, scope: CapacityScope) -> Series:
    """Return the throttle events that the limits of `scope` itself caused, by minute."""
    return (
        _deduplicate_table_events(evidence)
        if scope == _TABLE_WRITES
        else evidence.get_metrics(scope).get_events()
    )


@cache_per_evidence
def get_own_metrics(evidence: Evidence, scope: CapacityScope) -> ScopeMetrics:
    """Return the metrics of `scope` with only its own events, so a sum over scopes counts each event once."""
    return replace(evidence.get_metrics(scope), throttle_events=get_own_events(evidence, scope))


@cache_per_evidence
def _deduplicate_table_events(evidence: Evidence) -> Series:
    table_traffic = Traffic(evidence, _TABLE_WRITES)
    index_metrics = [
        metrics
        for metrics in evidence.scope_metrics
        if metrics.scope.index and metrics.scope.direction is WRITE
    ]
    index_events = add_series(metrics.get_events() for metrics in index_metrics)
    if not index_events:
        return table_traffic.events
    reported = add_series(evidence.get_metrics(_TABLE_WRITES).reasons.values())
    minutes_with_reasons = {
        minute for metrics in index_metrics for series in metrics.reasons.values() for minute in series
    }
    # The table's newest points may be published before the index's.
    first_unpublished_minute = evidence.period.minutes.stop - PUBLISHING_DELAY_MINUTES - 1
    pending_minutes = range(
        max(first_unpublished_minute, max(index_events) + 1), max(index_events) + PUBLISHING_DELAY_MINUTES
    )

    own_events: Series = {}
    for minute, events in table_traffic.events.items():
        # The table's own events would have reasons too.
        if minute in minutes_with_reasons and table_traffic.rate:
            events = 0
        elif minute in index_events:
            events = _estimate_own_events(table_traffic, minute, events, index_events[minute])
        elif minute in pending_minutes and not find_saturated_limit(table_traffic, minute):
            events = 0
        if events := max(events, reported.get(minute, 0)):
            own_events[minute] = events
    return own_events


def _estimate_own_events(table_traffic: Traffic, minute: Minute, events: float, index_events: float) -> float:
    """Return how many of the table's `events` in `minute` are not duplicates of `index_events`."""
    if find_saturated_limit(table_traffic, minute):
        # A count below `index_events` cannot include duplicates of them.
        return events - index_events if events >= index_events else events
    if not table_traffic.rate:  # without consumption data, the table's headroom is unknown
        return max(0, events - index_events)
    return 0 if events <= MAX_DUPLICATE_RATIO * index_events else events - index_events


def has_back_pressure(traffic: Traffic, events: Series) -> bool:
    """Return whether an index's write `events` also throttled writes to its table.

    Index writes are buffered, so a short overload may never reach the callers.
    """
    if not (traffic.scope.index and traffic.scope.direction is WRITE and events):
        return False
    # A partly throttled batch does not count as a throttled request, so back pressure cannot be ruled out.
    if not traffic.count_served(events) or traffic.count_batches(events):
        return True
    # Events on the table either duplicate the index's, or make the cause of its throttled requests ambiguous.
    table_event_count = sum_series(
        traffic.evidence.get_metrics(CapacityScope(None, WRITE)).get_events(), events
    )
    return bool(traffic.count_throttled(events) or table_event_count)


def estimate_blocked_demand(
    index_traffic: Traffic, events: Series, demand: Demand
) -> dict[CapacityScope, Demand]:
    """Estimate the write demand on the table and its other indexes once the throttled index has headroom."""
    evidence = index_traffic.evidence
    throttled_per_served = {}
    for minute in events:
        if served_requests := sum(index_traffic.count_served([minute]).values()):
            throttled_per_served[minute] = (
                sum(index_traffic.count_throttled([minute]).values()) / served_requests
            )

    demands = {}
    for scope in evidence.table.scopes:
        if scope.direction is WRITE and get_own_events(evidence, scope).keys().isdisjoint(events):
            served = {m: rate for m, rate in Traffic(evidence, scope).rate.items() if m in demand.served}
            throttled_units = {
                m: 60 * served[m] * ratio for m, ratio in throttled_per_served.items() if m in served
            }
            demands[scope] = estimate_demand(served, throttled_units, RequestSize(1, 1, 1), demand.attempts)
    return demands
