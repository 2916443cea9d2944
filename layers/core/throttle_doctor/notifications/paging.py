"""Computes the pages that should be open from an incident's state, whether or not a message is due.

Each pager stack chooses the severity that pages it, so an incident has one page for each severity threshold.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.incidents.history import MINUTE, Episode, NotificationReason
from throttle_doctor.incidents.impact import MIN_THROTTLE_RATIO
from throttle_doctor.incidents.incident import Incident, IncidentStatus
from throttle_doctor.incidents.lifecycle import compute_quiet_period
from throttle_doctor.incidents.notification_state import PagedInterval, PagerState
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.owner import PageThreshold
from throttle_doctor.notifications.patterns import (
    MIN_PATTERN_OCCURRENCES,
    is_much_higher_ratio,
    matches_pattern,
)

# An episode needs its page until this long after its last throttle. Unlike the incident's quiet period, it
# does not grow for a recurring job, because an acknowledged page that stays open wakes nobody.
PAGE_QUIET_PERIOD = timedelta(minutes=10)
# It doubles each time that unbroken throttling is paged again, as when it hovers around a severity threshold.
MAX_QUIET_PERIOD_DOUBLINGS = 4

# The first minutes of an outage understate it. A rise within one sweep of the page does not page again.
RAMP_UP_PERIOD = timedelta(minutes=6)

# A longer episode is an outage, and pages however often it recurs.
MAX_PATTERN_MINUTES = 15
# Measured from the last repeat, so that the pattern of a daily job persists.
PATTERN_TTL = timedelta(hours=25)
MAX_PAGED_INTERVALS = 6  # for each scope

DedupKeys = dict[Level, str]  # by severity threshold


class PagerUpdate(Struct, frozen=True):
    triggered: DedupKeys  # opened or updated
    resolved: DedupKeys


class PageDecision(Struct, frozen=True):
    """The pages that should be open, and how they differ from the incident's previous ones."""

    state: PagerState
    resolved: DedupKeys
    episode: Episode | None = None  # the worst one that needs a page
    reason: NotificationReason | None = None  # why the pages are new; None if they were already open


def decide_pages(
    incident: Incident, episodes: Sequence[Episode], failure_severity: Level | None, now: datetime
) -> PageDecision:
    """Return the pages that `episodes` and an analysis failure need. The caller omits what is muted."""
    state = replace(incident.pager_state, intervals=_update_intervals(incident, now))
    episodes = [
        episode
        for episode in episodes
        if _is_active(episode, incident, state.intervals)
        and _list_thresholds(episode.severity, incident)
        and not _is_repeat(_include_group_duration(episode, incident), state.intervals)
    ]
    severities = [episode.severity for episode in episodes] + ([failure_severity] if failure_severity else [])
    thresholds = _list_thresholds(get_max_level(severities), incident) if severities else []
    worst_episodes = [episode for episode in episodes if episode.severity is get_max_level(severities)]
    state = replace(state, intervals=_add_intervals(state.intervals, episodes))

    reason = _find_new_page_reason(state, thresholds, worst_episodes, now)
    kept_keys = {threshold: state.dedup_keys[threshold] for threshold in thresholds if not reason}
    resolved = {threshold: key for threshold, key in state.dedup_keys.items() if threshold not in kept_keys}
    state = replace(state, dedup_keys=kept_keys, resolve_count=state.resolve_count + bool(resolved))
    if reason:
        # An unused key notifies despite an acknowledgement, and a delayed resolve cannot close its page.
        key = f"{incident.id}-{state.resolve_count + 1}" if state.resolve_count else incident.id
        was_closed = not incident.pager_state.dedup_keys.keys() >= set(thresholds)
        intervals = tuple(
            replace(
                interval,
                is_page_subject=False,
                reopen_count=interval.reopen_count + (was_closed and interval.is_page_subject),
            )
            for interval in state.intervals
        )
        state = PagerState(dict.fromkeys(thresholds, key), now, state.resolve_count, intervals=intervals)
    # A page for an analysis failure has no subject yet, and the ratio is the minimum without request counts.
    if _is_ramping_up(state, now) or state.throttle_ratio <= MIN_THROTTLE_RATIO:
        state = _record_page_subjects(state, worst_episodes)
    episode = max(worst_episodes, key=lambda episode: (episode.ongoing, episode.events), default=None)
    return PageDecision(state, resolved, episode, reason)


def inherit_pager_state(previous: Incident | None, incident: Incident) -> Incident:
    """Give a new incident the patterns of the `previous` one, and any pages that remain to be resolved."""
    if previous is None or previous.number == incident.number:
        return incident
    return replace(incident, pager_state=replace(previous.pager_state, resolve_count=0))


def _list_thresholds(severity: Level, incident: Incident) -> list[Level]:
    """Return the thresholds that `severity` pages. The table's page tag overrides every threshold."""
    tag = incident.ownership.page_threshold
    if tag is PageThreshold.NEVER:
        return []
    return [threshold for threshold in Level if severity.reaches(Level(tag) if tag else threshold)]


def _is_active(episode: Episode, incident: Incident, intervals: Sequence[PagedInterval]) -> bool:
    """Return whether `episode` may be continuing. Minutes that are not published do not count as quiet."""
    if incident.status is not IncidentStatus.OPEN or incident.throttling is None:
        return False
    newest_minute = max(incident.throttling.last, incident.published_through or incident.throttling.last)
    doublings = sum(interval.reopen_count for interval in intervals if _includes_episode(interval, episode))
    quiet_period = min(PAGE_QUIET_PERIOD, compute_quiet_period(incident))
    return newest_minute - episode.last < quiet_period * (1 << min(doublings, MAX_QUIET_PERIOD_DOUBLINGS))


def _find_new_page_reason(
    state: PagerState, thresholds: Sequence[Level], episodes: Sequence[Episode], now: datetime
) -> NotificationReason | None:
    """Return why the open pages, which may be acknowledged, do not cover `episodes`, or None if they do."""
    if not state.dedup_keys.keys() >= set(thresholds):
        return NotificationReason.HIGHER_SEVERITY if state.dedup_keys else NotificationReason.UNLIKE_PATTERN
    subjects = [interval for interval in state.intervals if interval.is_page_subject]
    paged_severity = get_max_level([Level.LOW, *(interval.severity for interval in subjects)])
    episodes = [
        episode for episode in episodes if episode.ongoing and episode.severity.reaches(paged_severity)
    ]
    if not (subjects and episodes):
        return None
    if episodes[0].severity is not paged_severity:
        return NotificationReason.HIGHER_SEVERITY
    is_ratio_comparable = state.throttle_ratio > MIN_THROTTLE_RATIO and not _is_ramping_up(state, now)
    if is_ratio_comparable and is_much_higher_ratio(_get_max_ratio(episodes), state.throttle_ratio):
        return NotificationReason.MUCH_WORSE
    is_subject_ongoing = any(
        _includes_episode(interval, episode) for interval in subjects for episode in episodes
    )
    return None if is_subject_ongoing else NotificationReason.UNLIKE_PATTERN


def _record_page_subjects(state: PagerState, episodes: Sequence[Episode]) -> PagerState:
    intervals = tuple(
        replace(interval, is_page_subject=True)
        if any(_includes_episode(interval, episode) for episode in episodes)
        else interval
        for interval in state.intervals
    )
    return replace(
        state, intervals=intervals, throttle_ratio=max(state.throttle_ratio, _get_max_ratio(episodes))
    )


def _is_ramping_up(state: PagerState, now: datetime) -> bool:
    return state.opened_at is not None and abs(now - state.opened_at) < RAMP_UP_PERIOD


def _get_max_ratio(episodes: Sequence[Episode]) -> float:
    return max((episode.impact.sustained_ratio for episode in episodes), default=0)


def _include_group_duration(episode: Episode, incident: Incident) -> Episode:
    """Measure `episode` from its group's start, or an outage that changes would match a pattern in parts."""
    first = min(
        other.first
        for other in incident.episodes
        if (other.group_number, other.severity) == (episode.group_number, episode.severity)
    )
    minutes = (episode.last_near_peak - first) // MINUTE + 1
    return replace(episode, impact=replace(episode.impact, minutes=minutes))


def _is_repeat(episode: Episode, intervals: Sequence[PagedInterval]) -> bool:
    """Return whether `episode` repeats a pattern of paged intervals, and was not paged itself."""
    if any(_includes_episode(interval, episode) for interval in intervals):
        return False
    # An episode whose severity rose has an interval for each severity, and counts once.
    start_times = {interval.first for interval in intervals if _matches_interval(episode, interval)}
    return len(start_times) >= MIN_PATTERN_OCCURRENCES


def _matches_interval(episode: Episode, interval: PagedInterval) -> bool:
    return (
        interval.scope == episode.scope
        and interval.impact.minutes <= MAX_PATTERN_MINUTES
        and matches_pattern(episode, interval.severity, interval.impact)
    )


def _update_intervals(incident: Incident, now: datetime) -> tuple[PagedInterval, ...]:
    """Return the paged intervals with their current extent and latest repeat, except those that expired."""
    intervals = list(incident.pager_state.intervals)
    for episode in incident.episodes:
        for index, interval in enumerate(intervals):
            if _includes_episode(interval, episode):
                intervals[index] = _extend_interval(interval, episode)
            elif _matches_interval(episode, interval) and _is_next_repeat(interval, episode):
                intervals[index] = replace(interval, repeated_at=episode.last)
    return tuple(interval for interval in intervals if now - _get_last_seen(interval) < PATTERN_TTL)


def _is_next_repeat(interval: PagedInterval, episode: Episode) -> bool:
    """Return whether `episode` renews `interval`. Throttling of a lower severity does not."""
    gap = episode.last - _get_last_seen(interval)
    return episode.severity is interval.severity and timedelta() < gap < PATTERN_TTL


def _get_last_seen(interval: PagedInterval) -> datetime:
    return max(interval.last, interval.repeated_at or interval.last)


def _extend_interval(interval: PagedInterval, episode: Episode) -> PagedInterval:
    impact = max(
        interval.impact,
        episode.impact,
        key=lambda impact: (len(impact.throttle_ratios) > 1, impact.sustained_ratio),
    )
    minutes = max(interval.impact.minutes, (episode.last_near_peak - interval.first) // MINUTE + 1)
    return replace(interval, last=max(interval.last, episode.last), impact=replace(impact, minutes=minutes))


def _add_intervals(
    intervals: Sequence[PagedInterval], episodes: Sequence[Episode]
) -> tuple[PagedInterval, ...]:
    updated = list(intervals)
    for episode in episodes:
        if any(_includes_episode(interval, episode) for interval in updated):
            continue
        in_scope = [interval for interval in updated if interval.scope == episode.scope]
        if len(in_scope) >= MAX_PAGED_INTERVALS:
            updated.remove(min(in_scope, key=_get_last_seen))
        updated.append(
            PagedInterval(
                scope=episode.scope,
                severity=episode.severity,
                first=episode.first,
                last=episode.last,
                impact=episode.impact,
            )
        )
    return tuple(updated)


def _includes_episode(interval: PagedInterval, episode: Episode) -> bool:
    return (
        (interval.scope, interval.severity) == (episode.scope, episode.severity)
        and interval.first <= episode.last
        and episode.first - interval.last <= PAGE_QUIET_PERIOD
    )
