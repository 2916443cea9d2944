"""Decides whether a poll (a cheap read of a few series) can replace a diagnosis, and what it must read."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec import Struct

from throttle_doctor.incidents import delayed_attribution
from throttle_doctor.incidents.caller_throttles import TABLE_WRITES, is_index_write_scope, may_become_outage
from throttle_doctor.incidents.continuation import NOTIFIED_REOPEN_WINDOW, can_continue_incident
from throttle_doctor.incidents.fixes import find_successful_fixes
from throttle_doctor.incidents.incident import Incident, IncidentStatus
from throttle_doctor.incidents.lifecycle import ANALYSIS_PERIOD
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import BASELINE_WINDOW_MINUTES

# A periodic diagnosis detects what a poll cannot, such as a quota increase.
MAX_DIAGNOSIS_INTERVAL = timedelta(days=1)
MAX_LOW_SEVERITY_DIAGNOSIS_INTERVAL = timedelta(days=7)

# After a fix, the table is polled each minute for up to this long.
FIX_FOLLOW_UP_PERIOD = timedelta(minutes=15)

# The last throttled minute of each scope that a trigger reported. None means now.
LastThrottleByScope = Mapping[CapacityScope, datetime | None]


class PollPlan(Struct, frozen=True):
    scopes: frozenset[CapacityScope]  # read their throttle events and request counts
    scopes_with_reasons: frozenset[CapacityScope]  # for these, also read the events of each limit
    includes_all_scopes: bool  # also read the throttle events of every other scope
    scopes_with_calls: frozenset[CapacityScope] = frozenset()  # for these, also read the throttled requests


def plan_poll(
    latest: Incident, observations: LastThrottleByScope, now: datetime, includes_all_scopes: bool
) -> PollPlan | None:
    """Return what a poll must read, or None if a full diagnosis is required."""
    if latest.analysis_failure or not (latest.episodes and latest.diagnosed_at and latest.analyzed_at):
        return None
    significant_scopes = {
        episode.scope
        for episode in latest.episodes
        if episode.severity is not Level.LOW and now - episode.last < NOTIFIED_REOPEN_WINDOW
    }
    max_interval = MAX_DIAGNOSIS_INTERVAL if significant_scopes else MAX_LOW_SEVERITY_DIAGNOSIS_INTERVAL
    is_overdue = abs(now - latest.diagnosed_at) >= max_interval
    has_tracking_gap = latest.is_tracked and now - latest.analyzed_at > ANALYSIS_PERIOD
    # Background throttling that repeats earlier episodes joins their incident after any interval. Anything
    # else requires a diagnosis, which starts a new incident.
    may_continue = can_continue_incident(latest, now) or latest.severity is Level.LOW
    if (
        is_overdue
        or has_tracking_gap
        or not may_continue
        or delayed_attribution.is_attribution_due(latest, now)
    ):
        return None
    uncounted_scopes = {
        scope
        for scope, last_throttle in observations.items()
        if not _is_throttle_counted(latest, scope, last_throttle)
    }
    scopes = frozenset(
        _add_related_write_scopes(_find_tracked_scopes(latest) | uncounted_scopes, latest, now)
    )
    scopes_with_reasons = scopes.intersection(significant_scopes)
    scopes_with_calls = frozenset(
        scope
        for scope in scopes_with_reasons
        if is_index_write_scope(scope) or may_become_outage(latest.latest_episodes[scope])
    )
    return PollPlan(scopes, scopes_with_reasons, includes_all_scopes, scopes_with_calls)


def is_improvement_pending(incident: Incident, now: datetime) -> bool:
    """Return whether a fix or an easing outage is about to be confirmed, so the next sweep is too late."""
    has_recent_fix = any(now - fix.at < FIX_FOLLOW_UP_PERIOD for fix in find_successful_fixes(incident))
    is_easing = any(
        episode.ongoing
        and episode.severity is Level.HIGH
        and episode.impact.has_eased_to(episode.last_throttle_ratio)
        for episode in incident.episodes
    )
    return incident.status is IncidentStatus.OPEN and (has_recent_fix or is_easing)


def is_already_tracked(latest: Incident | None, observations: LastThrottleByScope) -> bool:
    """Return whether each observation is already counted, or is in a scope that the next poll reads."""
    if latest is None:
        return False
    if not observations:
        return latest.is_tracked
    tracked_scopes = _find_tracked_scopes(latest) if latest.is_tracked else set()
    if any(map(is_index_write_scope, tracked_scopes)):
        tracked_scopes.add(TABLE_WRITES)
    return all(
        scope in tracked_scopes or _is_throttle_counted(latest, scope, last_throttle)
        for scope, last_throttle in observations.items()
    )


def _is_throttle_counted(incident: Incident, scope: CapacityScope, last_throttle: datetime | None) -> bool:
    """Return whether the incident has counted the throttles of `scope` through `last_throttle`.

    The table's writes are read with any index's writes, so events that were excluded then are duplicates.
    """
    index_write_scopes = [
        other for other in incident.latest_episodes if scope == TABLE_WRITES and is_index_write_scope(other)
    ]
    last_counted_minutes = filter(None, map(incident.get_last_counted_minute, [scope, *index_write_scopes]))
    return last_throttle is not None and any(
        last_throttle <= counted_minute for counted_minute in last_counted_minutes
    )


def _add_related_write_scopes(
    scopes: set[CapacityScope], incident: Incident, now: datetime
) -> set[CapacityScope]:
    """Add the table's and recently throttled indexes' write scopes if `scopes` includes any write scope.

    The table's write throttle events may duplicate an index's, so they must be read together.
    """
    if not any(scope.direction is WRITE for scope in scopes):
        return scopes
    since = now - ANALYSIS_PERIOD - timedelta(minutes=BASELINE_WINDOW_MINUTES)
    recent_scopes = {scope for scope, episode in incident.latest_episodes.items() if episode.last >= since}
    return scopes | {TABLE_WRITES} | {scope for scope in recent_scopes if is_index_write_scope(scope)}


def _find_tracked_scopes(incident: Incident) -> set[CapacityScope]:
    """Return the scopes that throttled most recently. An alarm or the sweep reports any other scope."""
    if incident.throttling is None:
        return set()
    since = incident.throttling.last - ANALYSIS_PERIOD
    return {scope for scope, episode in incident.latest_episodes.items() if episode.last >= since}
