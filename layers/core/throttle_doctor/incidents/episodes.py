"""Partitions each scope's throttled minutes into episodes, and counts their throttle events."""

from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from throttle_doctor.incidents.caller_throttles import find_back_pressure_minutes
from throttle_doctor.incidents.history import MINUTE, Episode
from throttle_doctor.incidents.impact import (
    Impact,
    compute_max_sustained_ratios,
    compute_throttle_ratios,
    find_significant_limits,
)
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.evidence import Evidence, ScopeMetrics
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import (
    PUBLISHING_DELAY_MINUTES,
    Minute,
    Series,
    sum_series,
    to_datetime,
    to_minute,
)
from throttle_doctor.symptoms.back_pressure import get_own_events, get_own_metrics
from throttle_doctor.symptoms.episodes import EPISODE_GAP_MINUTES

# A throttle ratio that rises or falls by this factor starts a new episode.
INTENSITY_CHANGE_FACTOR = 3

# A high-severity episode ends once this many consecutive throttled minutes have eased. The newest minute may
# be incomplete.
MIN_EASED_MINUTES = 4

# A minute this much older than the newest one is settled: it is neither revised nor moved to another episode.
SETTLING_DELAY_MINUTES = 90


def find_newest_published_minute(evidence: Evidence) -> Minute | None:
    """Return the newest minute that CloudWatch has published.

    A poll reads request counts instead of consumed units, so both are checked.
    """
    newest_request_minutes = (
        max(metrics.consumed_samples, default=None) for metrics in evidence.scope_metrics
    )
    return max(filter(None, [evidence.find_latest_minute(), *newest_request_minutes]), default=None)


def find_first_uncounted_throttle(incident: Incident, evidence: Evidence) -> datetime | None:
    """Return the first throttled minute that belongs to no episode, searching the baseline window too."""
    uncounted_times = (
        to_datetime(minute)
        for metrics in _list_deduplicated_metrics(evidence)
        for minute in _slice_series_after(
            incident.get_last_counted_minute(metrics.scope), metrics.get_events()
        )
    )
    return min(uncounted_times, default=None)


def find_active_scope_metrics(incident: Incident, evidence: Evidence) -> list[ScopeMetrics]:
    """Return the metrics of the scopes that throttled in the period, or have earlier uncounted throttles."""
    return [
        metrics
        for metrics in _list_deduplicated_metrics(evidence)
        if any(minute in evidence.period.minutes for minute in metrics.get_events())
        or _slice_series_after(incident.get_last_counted_minute(metrics.scope), metrics.get_events())
    ]


def update_episodes(
    incident: Incident, evidence: Evidence, unmetered_ratios: dict[CapacityScope, Series]
) -> Incident:
    """Extend or create episodes for the throttles in `evidence`.

    `unmetered_ratios` has the throttle ratios of scopes in which the diagnosis found throttled requests but
    no throttle events.
    """
    incident = _remove_duplicate_episodes(incident, evidence)
    episodes = {episode.number: episode for episode in incident.episodes}
    active_scopes = [metrics.scope for metrics in find_active_scope_metrics(incident, evidence)]
    for scope in dict.fromkeys([*active_scopes, *unmetered_ratios]):
        metrics = get_own_metrics(evidence, scope)
        throttle_ratios = _slice_series_after(
            incident.excluded_through, compute_throttle_ratios(metrics) | unmetered_ratios.get(scope, {})
        )
        if not throttle_ratios:
            continue
        latest = incident.latest_episodes.get(scope)
        latest = latest and _backdate_episode_start(latest, incident, throttle_ratios)
        if latest:
            latest = _extend_episode(latest, throttle_ratios, find_back_pressure_minutes(scope, evidence))
        for episode in _partition_into_episodes(
            scope, latest, throttle_ratios, next_number=max([incident.max_episode_number, *episodes]) + 1
        ):
            episodes[episode.number] = measure_episode(episode, metrics, evidence)
    incident = replace(incident, episodes=tuple(episodes.values()))
    return replace(
        incident,
        episodes=tuple(_update_ongoing_flag(episode, incident, evidence) for episode in incident.episodes),
    )


def split_episode(
    episode: Episode, after: datetime, number: int, evidence: Evidence
) -> tuple[Episode, Episode] | None:
    """Split `episode` into the part through `after` and a new episode `number`.

    Return None if no throttle event follows `after`.
    """
    metrics = get_own_metrics(evidence, episode.scope)
    after = max(after, episode.settled_through or after)
    remaining_events = _slice_series_after(after, metrics.get_events())
    if not remaining_events:
        return None
    earlier = replace(
        episode,
        last=after,
        last_near_peak=min(after, episode.last_near_peak),
        ongoing=False,
        # Its finding must not cover impact that was never diagnosed.
        impact=episode.diagnosed_impact or Impact(),
    )
    later = replace(
        _create_episode(episode.scope, min(remaining_events), number, episode.group_number),
        last=episode.last,
        last_near_peak=max(to_datetime(min(remaining_events)), episode.last_near_peak),
        ongoing=episode.ongoing,
    )
    return measure_episode(earlier, metrics, evidence), measure_episode(later, metrics, evidence)


def measure_episode(episode: Episode, metrics: ScopeMetrics, evidence: Evidence) -> Episode:
    """Update the episode's event count and impact. Periods overlap, so unsettled minutes are recounted."""
    minutes = _get_unsettled_minutes(episode, evidence)
    if not minutes:
        return episode  # it ended long before the period
    events = {minute: count for minute, count in metrics.get_events().items() if minute in minutes}
    throttle_ratios = [
        value for minute, value in compute_throttle_ratios(metrics).items() if minute in minutes
    ]
    minutes_in_period = [minute for minute in events if minute in evidence.period.minutes]
    impact = Impact(
        throttle_ratios=compute_max_sustained_ratios(throttle_ratios, episode.impact.throttle_ratios),
        minutes=(episode.last_near_peak - episode.first) // MINUTE + 1,
        limits=tuple(
            sorted(find_significant_limits(metrics, minutes_in_period).union(episode.impact.limits))
        ),
    )
    return replace(
        episode,
        events=episode.settled_events + round(sum(events.values())),
        impact=impact,
        last_throttle_ratio=throttle_ratios[-1] if throttle_ratios else episode.last_throttle_ratio,
    )


def settle_old_minutes(incident: Incident, evidence: Evidence) -> Incident:
    """Add old minutes to `settled_events` before they leave the baseline window."""
    metrics_by_scope = {metrics.scope: metrics for metrics in find_active_scope_metrics(incident, evidence)}
    cutoff_minute = (find_newest_published_minute(evidence) or 0) - SETTLING_DELAY_MINUTES

    def settle_episode(episode: Episode) -> Episode:
        old_minutes = [
            minute for minute in _get_unsettled_minutes(episode, evidence) if minute < cutoff_minute
        ]
        if not old_minutes or episode.scope not in metrics_by_scope:
            return episode
        events = episode.settled_events + round(
            sum_series(metrics_by_scope[episode.scope].get_events(), old_minutes)
        )
        return replace(episode, settled_events=events, settled_through=to_datetime(old_minutes[-1]))

    return replace(incident, episodes=tuple(map(settle_episode, incident.episodes)))


def _get_unsettled_minutes(episode: Episode, evidence: Evidence) -> range:
    """Return the episode's unsettled minutes, or an empty range unless `evidence` covers them all."""
    first = episode.settled_through + MINUTE if episode.settled_through else episode.first
    minutes = range(to_minute(first), to_minute(episode.last) + 1)
    return minutes if minutes.start >= evidence.period.minutes_with_baseline.start else range(0)


def _remove_duplicate_episodes(incident: Incident, evidence: Evidence) -> Incident:
    """Remove unnotified episodes whose events turn out to be duplicates of an index's events.

    A duplicate that is published before the index's events looks like the table's own until they arrive.
    """
    notified_groups = {
        notified_episode.group_number for notified_episode in incident.notification_state.notified_episodes
    }

    def is_duplicate_episode(episode: Episode) -> bool:
        minutes = range(to_minute(episode.first), to_minute(episode.last) + 1)
        if minutes.start not in evidence.period.minutes or episode.group_number in notified_groups:
            return False
        published_events = sum_series(evidence.get_metrics(episode.scope).get_events(), minutes)
        return published_events > 0 and not sum_series(get_own_events(evidence, episode.scope), minutes)

    return replace(
        incident,
        episodes=tuple(episode for episode in incident.episodes if not is_duplicate_episode(episode)),
    )


def _backdate_episode_start(episode: Episode, incident: Incident, throttle_ratios: Series) -> Episode:
    """Move the episode's start back to earlier minutes that appeared late.

    A table's first events can be mistaken for duplicates of an index's events for a few minutes.
    """
    earlier_ends = [
        other.last for other in incident.episodes if other.scope == episode.scope and other is not episode
    ]
    first = to_minute(episode.first)
    uncounted_ratios = _slice_series_after(max(earlier_ends, default=None), throttle_ratios)
    late_minutes = [
        minute for minute in range(first - PUBLISHING_DELAY_MINUTES, first) if minute in uncounted_ratios
    ]
    return (
        replace(episode, first=to_datetime(late_minutes[0]))
        if late_minutes and not episode.settled_through
        else episode
    )


def _partition_into_episodes(
    scope: CapacityScope, latest: Episode | None, throttle_ratios: Series, next_number: int
) -> list[Episode]:
    """Return the scope's `latest` episode, which must be extended already, followed by any new episodes."""
    episodes = [latest] if latest else []
    while remaining_ratios := _slice_series_after(episodes[-1].last if episodes else None, throttle_ratios):
        first = min(remaining_ratios)
        is_continuation = bool(episodes) and _is_continuation(episodes[-1], first, throttle_ratios)
        group_number = episodes[-1].group_number if is_continuation else next_number
        episodes.append(
            _extend_episode(_create_episode(scope, first, next_number, group_number), throttle_ratios)
        )
        next_number += 1
    return episodes


def _create_episode(scope: CapacityScope, first: Minute, number: int, group_number: int) -> Episode:
    started_at = to_datetime(first)
    return Episode(
        number=number,
        group_number=group_number,
        scope=scope,
        first=started_at,
        last=started_at,
        last_near_peak=started_at,
    )


def _extend_episode(
    episode: Episode, throttle_ratios: Series, back_pressure_minutes: Collection[Minute] = ()
) -> Episode:
    """Add minutes to `episode` until the throttle ratio pauses, spikes, or stays far below its peak.

    An index's outage also ends with its back pressure, unless no metric has shown that back pressure.
    """
    first, last_near_peak = to_minute(episode.first), to_minute(episode.last_near_peak)
    if last_near_peak not in throttle_ratios:
        return episode  # it ended before the evidence begins
    last, peak = last_near_peak, max(episode.impact.peak_ratio, throttle_ratios[last_near_peak])
    eased_minutes = 0
    for minute, ratio in _slice_series_after(episode.last_near_peak, throttle_ratios).items():
        has_paused = minute - last > EPISODE_GAP_MINUTES
        # An earlier rise is still the ramp-up.
        has_spiked = ratio >= INTENSITY_CHANGE_FACTOR * peak and minute - first >= EPISODE_GAP_MINUTES
        if has_paused or has_spiked:
            break
        has_back_pressure_ended = minute not in back_pressure_minutes and any(
            first <= other < minute for other in back_pressure_minutes
        )
        has_eased = episode.severity is Level.HIGH and (
            has_back_pressure_ended or episode.impact.has_eased_to(ratio)
        )
        eased_minutes = eased_minutes + 1 if has_eased else 0
        if INTENSITY_CHANGE_FACTOR * ratio >= peak and not has_eased:
            last_near_peak = minute
        elif minute - last_near_peak > EPISODE_GAP_MINUTES or eased_minutes >= MIN_EASED_MINUTES:
            last = last_near_peak  # the weaker minutes belong to the next episode
            break
        last, peak = minute, max(peak, ratio)
    return replace(episode, last=to_datetime(last), last_near_peak=to_datetime(last_near_peak))


def _is_continuation(previous: Episode, first: Minute, throttle_ratios: Series) -> bool:
    last = to_minute(previous.last)
    return first - last <= EPISODE_GAP_MINUTES and throttle_ratios[first] < throttle_ratios.get(last, 0)


def _update_ongoing_flag(episode: Episode, incident: Incident, evidence: Evidence) -> Episode:
    """Set `episode.ongoing`. Minutes that are not yet published do not count as quiet."""
    expected_minute = evidence.period.minutes.stop - 1 - PUBLISHING_DELAY_MINUTES
    quiet_minutes = max(find_newest_published_minute(evidence) or 0, expected_minute) - to_minute(
        episode.last
    )
    is_latest = incident.latest_episodes[episode.scope].number == episode.number
    if is_latest and quiet_minutes < PUBLISHING_DELAY_MINUTES:
        return replace(episode, ongoing=True)
    return mark_episode_ended(episode)


def mark_episode_ended(episode: Episode) -> Episode:
    finding = episode.finding and replace(episode.finding, ongoing=False)
    return replace(episode, ongoing=False, finding=finding)


def _list_deduplicated_metrics(evidence: Evidence) -> list[ScopeMetrics]:
    return [get_own_metrics(evidence, metrics.scope) for metrics in evidence.scope_metrics]


def _slice_series_after(timestamp: datetime | None, series: Series) -> Series:
    cutoff_minute = to_minute(timestamp) if timestamp else 0
    return {minute: series[minute] for minute in sorted(series) if minute > cutoff_minute}
