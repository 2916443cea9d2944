"""Estimates the severity of a table that cannot be analyzed, from its alarm and its earlier episodes."""

from collections.abc import Sequence

from throttle_doctor.diagnosis.caller_impact import MIN_NOTICEABLE_RATIO, OUTAGE_RATIO
from throttle_doctor.incidents.episodes import INTENSITY_CHANGE_FACTOR
from throttle_doctor.incidents.history import MINUTE, Episode
from throttle_doctor.incidents.impact import to_throttled_share
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.table import CapacityScope

# With the table's traffic unknown, fewer events than this may be one caller's retries.
MIN_OUTAGE_EVENTS_PER_MINUTE = 100


def estimate_failure_severity(
    episodes: Sequence[Episode],
    scopes: Sequence[CapacityScope],
    by_alarm: bool,
    alarm_events_per_minute: float | None,
) -> Level:
    """Return the likely severity. `scopes` are those reported to throttle, and empty if they are unknown."""
    diagnosed_episodes = [episode for episode in episodes if episode.cause]
    history = [episode for episode in diagnosed_episodes if not scopes or episode.scope in scopes]
    if alarm_events_per_minute is not None:
        estimate = _estimate_from_rate(alarm_events_per_minute, history)
    elif by_alarm:
        estimate = get_max_level([Level.MEDIUM, *(episode.severity for episode in history)])
    else:
        is_background = history and all(episode.severity is Level.LOW for episode in history)
        estimate = Level.LOW if is_background else Level.MEDIUM
    # Throttling that was ongoing at the last analysis is assumed to continue.
    return get_max_level([estimate, *(episode.severity for episode in diagnosed_episodes if episode.ongoing)])


def _estimate_from_rate(events_per_minute: float, history: Sequence[Episode]) -> Level:
    similar_severities = [
        episode.severity
        for episode in history
        if 1 / INTENSITY_CHANGE_FACTOR
        <= events_per_minute / _compute_event_rate(episode)
        <= INTENSITY_CHANGE_FACTOR
    ]
    if similar_severities:
        return get_max_level(similar_severities)
    # An episode's mean rate over its peak ratio is a lower bound on the requests that the scope serves.
    served_per_minute = max(
        (_compute_event_rate(episode) / episode.impact.peak_ratio for episode in history), default=None
    )
    throttled_share = to_throttled_share(events_per_minute / served_per_minute) if served_per_minute else 1
    if throttled_share >= OUTAGE_RATIO and events_per_minute >= MIN_OUTAGE_EVENTS_PER_MINUTE:
        return Level.HIGH
    return Level.MEDIUM if throttled_share >= MIN_NOTICEABLE_RATIO else Level.LOW


def _compute_event_rate(episode: Episode) -> float:
    """Return the mean events per minute. A throttled minute has at least one."""
    return max(1, episode.events / (episode.duration / MINUTE))
