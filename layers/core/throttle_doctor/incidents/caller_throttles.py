"""Detects a change in the callers' throttling while the scope's own throttle ratio is unchanged.

A lagging index can start or stop applying back pressure, and a job can start to displace other calls.
"""

from throttle_doctor.diagnosis.caller_impact import MIN_NOTICEABLE_RATIO
from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.impact import compute_throttle_ratios
from throttle_doctor.model.evidence import Evidence, ScopeMetrics
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.operations import Operation, list_operations
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import PUBLISHING_DELAY_MINUTES, Minute, Series, add_series, to_minute

TABLE_WRITES = CapacityScope(None, WRITE)

# The callers' ratio must exceed its diagnosed peak by this factor, which is more than its usual noise.
MIN_GROWTH_FACTOR = 1.2


def is_index_write_scope(scope: CapacityScope) -> bool:
    return scope.index is not None and scope.direction is WRITE


def may_become_outage(episode: Episode) -> bool:
    """Return whether `episode` can reach high severity with no rise in its own throttle ratio."""
    return episode.severity is not Level.HIGH and (
        is_index_write_scope(episode.scope) or episode.impact.may_be_outage
    )


def list_single_operations(scope: CapacityScope) -> list[Operation]:
    return [operation for operation in list_operations(scope.index, scope.direction) if not operation.is_bulk]


def has_caller_throttling_risen(episode: Episode, evidence: Evidence) -> bool:
    """Return whether more of the callers' requests are throttled than at the episode's last diagnosis."""
    diagnosed_through = episode.diagnosed_through
    if not may_become_outage(episode) or (diagnosed_through and episode.last <= diagnosed_through):
        return False
    first, last = to_minute(episode.first), to_minute(episode.last)
    # The diagnosis may have lacked the callers' data points for its newest minutes.
    first_undiagnosed = (
        to_minute(diagnosed_through) - PUBLISHING_DELAY_MINUTES if diagnosed_through else first
    )
    ratios = _compute_caller_ratios(episode.scope, evidence)
    diagnosed_peak = max((ratios[m] for m in ratios if first <= m < first_undiagnosed), default=0)
    new_peak = max((ratios[m] for m in ratios if max(first, first_undiagnosed) <= m <= last), default=0)
    return new_peak >= max(MIN_NOTICEABLE_RATIO, MIN_GROWTH_FACTOR * diagnosed_peak)


def find_back_pressure_minutes(scope: CapacityScope, evidence: Evidence) -> set[Minute]:
    """Return the minutes in which the table's writes were throttled, if `scope` is an index's writes."""
    return set(_compute_caller_ratios(scope, evidence)) if is_index_write_scope(scope) else set()


def _compute_caller_ratios(scope: CapacityScope, evidence: Evidence) -> Series:
    throttled_calls = add_series(
        evidence.throttled_requests.get(operation.key, {}) for operation in list_single_operations(scope)
    )
    if is_index_write_scope(scope):
        # Back pressure on a batch shows only in the table's own events.
        scope = TABLE_WRITES
        for minute, events in evidence.get_metrics(scope).get_events().items():
            throttled_calls[minute] = max(events, throttled_calls.get(minute, 0))
    served_requests = evidence.get_metrics(scope).consumed_samples
    return compute_throttle_ratios(
        ScopeMetrics(scope, consumed_samples=served_requests, throttle_events=throttled_calls)
    )
