"""Splits throttling into episodes, since each may have its own cause."""

import math
from collections.abc import Iterable, Mapping

from throttle_doctor.model.time_series import PUBLISHING_DELAY_MINUTES, Minute, Series, sum_series
from throttle_doctor.symptoms.capacity import SETTING_SAMPLE_MINUTES
from throttle_doctor.symptoms.traffic import Traffic

# Throttling that resumes within this many minutes is the same episode.
EPISODE_GAP_MINUTES = 10

# Many tables have background throttling: a few events per minute, or under one per hundred requests.
MAX_BACKGROUND_EVENTS = 5
MAX_BACKGROUND_EVENTS_PER_REQUEST = 0.01

# Fewer low-count minutes than this are the edges of an episode or isolated events, not background.
MIN_BACKGROUND_MINUTES = 6

# A low event count is background only if the peak is at least this many times as high.
MIN_PEAK_TO_BACKGROUND_RATIO = 10

# An episode this short, with less than this share of the largest episode's rate, does not supersede it.
MAX_TRANSIENT_MINUTES = 2
MAX_TRANSIENT_RATE_RATIO = 0.05

# A decrease of the limit starts a new episode if it multiplies the events per minute by more than this.
MIN_DECREASE_EVENT_FACTOR = 2

# After this long, throttling is established, so a sudden rise by more than this factor has another cause.
MIN_ESTABLISHED_MINUTES = 60
MIN_SURGE_EVENT_FACTOR = 3


def split_into_episodes(minutes: Iterable[Minute], gap_minutes: int = EPISODE_GAP_MINUTES) -> list[range]:
    """Group `minutes` into ranges, starting a new one after at least `gap_minutes` without throttling."""
    episodes: list[range] = []
    for minute in sorted(minutes):
        if episodes and minute - episodes[-1].stop < gap_minutes:
            episodes[-1] = range(episodes[-1].start, minute + 1)
        else:
            episodes.append(range(minute, minute + 1))
    return episodes


def compute_background_threshold(traffic: Traffic, peak_events: float) -> float:
    """Return the highest event count per minute that is background, given a peak of `peak_events`."""
    peak_requests = max(traffic.evidence.get_metrics(traffic.scope).consumed_samples.values(), default=0)
    return min(
        peak_events / MIN_PEAK_TO_BACKGROUND_RATIO,
        max(MAX_BACKGROUND_EVENTS, MAX_BACKGROUND_EVENTS_PER_REQUEST * peak_requests),
    )


def remove_background(traffic: Traffic, events: Series) -> Series:
    """Return `events` without the minutes of background throttling.

    Background would merge all episodes into one, hide the start of the outage, and dilute its impact.
    """
    threshold = compute_background_threshold(traffic, peak_events=max(events.values(), default=0))
    foreground_events = {minute: count for minute, count in events.items() if count > threshold}
    return foreground_events if len(events) - len(foreground_events) >= MIN_BACKGROUND_MINUTES else events


def select_foreground_events(traffic: Traffic, events: Series) -> Series:
    """Return the events to explain: those above background, or the background if the period has no others."""
    start = traffic.evidence.period.minutes.start
    foreground_events = remove_background(traffic, events)
    last_minute = max(foreground_events, default=start)
    if last_minute >= start:
        return foreground_events
    return select_foreground_events(
        traffic, {minute: count for minute, count in events.items() if minute > last_minute}
    )


def split_at_decrease(episode: range, events: Series, limits: Mapping[Minute, int]) -> list[range]:
    """Split `episode` at the first decrease in `limits` that multiplied its `events`, if there is one."""
    for minute in episode[EPISODE_GAP_MINUTES:]:
        if limits.get(minute, math.inf) >= limits.get(minute - 1, 0):
            continue
        # The decrease may have occurred up to one sample earlier than the metric shows.
        earliest_minute = minute - SETTING_SAMPLE_MINUTES
        prior_peak = max(
            events.get(m, 0) for m in range(earliest_minute - EPISODE_GAP_MINUTES, earliest_minute)
        )
        threshold = MIN_DECREASE_EVENT_FACTOR * prior_peak
        candidate_minutes = range(earliest_minute, min(minute + EPISODE_GAP_MINUTES, episode.stop))
        if start := next((m for m in candidate_minutes if events.get(m, 0) > threshold), None):
            return _split_at_minute(episode, events, start)
    return [episode]


def split_at_surge(episode: range, events: Series) -> list[range]:
    """Split `episode` where its `events` last rose far above their earlier peak for two minutes."""
    for minute in reversed(episode[MIN_ESTABLISHED_MINUTES:]):
        # The preceding minute is omitted, because the surge may have begun part-way through it.
        prior_peak = max(events.get(m, 0) for m in range(minute - MIN_ESTABLISHED_MINUTES, minute - 1))
        threshold = MIN_SURGE_EVENT_FACTOR * prior_peak
        if events.get(minute - 1, 0) <= threshold < min(events.get(minute, 0), events.get(minute + 1, 0)):
            return _split_at_minute(episode, events, minute)
    return [episode]


def _split_at_minute(episode: range, events: Series, start: Minute) -> list[range]:
    last_prior_minute = max(minute for minute in range(episode.start, start) if minute in events)
    return [range(episode.start, last_prior_minute + 1), range(start, episode.stop)]


def select_primary_episode(traffic: Traffic, events: Series, episodes: Iterable[range]) -> range:
    """Return the episode to explain: the ongoing one unless it is transient, or else the period's largest."""
    start = traffic.evidence.period.minutes.start
    event_counts = {episode: sum_series(events, episode) for episode in episodes if episode.stop > start}
    latest = next(reversed(event_counts))
    largest = max(reversed(event_counts), key=event_counts.__getitem__)
    latest_rate = event_counts[latest] / len(latest)
    is_low_rate = latest_rate < MAX_TRANSIENT_RATE_RATIO * event_counts[largest] / len(largest)
    is_transient = is_low_rate and len(latest) <= MAX_TRANSIENT_MINUTES
    return latest if is_episode_ongoing(traffic, latest) and not is_transient else largest


def is_episode_ongoing(traffic: Traffic, episode: range) -> bool:
    """Return whether `episode` may still be in progress.

    Throttle events may be published after consumption, so it ends only after PUBLISHING_DELAY_MINUTES without
    events.
    """
    overdue_minutes = traffic.evidence.period.minutes.stop - episode.stop - PUBLISHING_DELAY_MINUTES
    return max(traffic.count_published_minutes_after(episode[-1]), overdue_minutes) < PUBLISHING_DELAY_MINUTES
