"""Computes severity from the impact on callers, and the trend of the throttling."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from throttle_doctor.diagnosis.caller_impact import estimate_caller_impact
from throttle_doctor.model.finding import CallerImpact, Trend
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.limits import MIN_SIGNIFICANT_EVENTS, WRITE, Limit
from throttle_doctor.model.time_series import sum_series
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.throttle_ratio import compute_throttle_ratio


class SeverityThreshold(NamedTuple):
    throttle_ratio: float  # the minimum in each counted minute
    minutes: int  # how many such minutes one episode must have


# Throttling that is not an outage is medium if it meets one of these, whoever made the calls.
MEDIUM_THRESHOLDS = (SeverityThreshold(0.1, 1), SeverityThreshold(0.01, 3))

# The current impact is estimated from this many of the latest throttled minutes.
CURRENT_IMPACT_MINUTES = 5

# A batch's throttled items are lost unless the caller retries them, so any ratio above background counts.
BATCH_DATA_LOSS_THRESHOLD = SeverityThreshold(0.002, 1)

# An index that has buffered writes for this long is visibly stale, and close to applying back pressure.
MIN_INDEX_LAG_MINUTES = 5

# The trend compares up to TREND_WINDOW_MINUTES latest minutes with as many before them, and ignores a change
# by less than MIN_TREND_FACTOR.
TREND_WINDOW_MINUTES = 3
MIN_TREND_FACTOR = 1.5

# Just above a limit, normal variation halves or doubles the events, but changes the throttle ratio by less
# than this.
MIN_TREND_RATIO_CHANGE = 0.04


def estimate_current_impact(symptoms: Iterable[Symptom]) -> CallerImpact | None:
    """Return the worst impact of `symptoms`: in the latest minutes if ongoing, or else in the episode."""
    impacts = {
        estimate_caller_impact(
            symptom,
            symptom.episode,
            list(symptom.events)[-CURRENT_IMPACT_MINUTES if symptom.is_ongoing else 0 :],
        )
        for symptom in symptoms
        if symptom.events
    }
    return next((impact for impact in CallerImpact if impact in impacts), None)


def compute_severity(symptom: Symptom) -> Level:
    """Return the highest severity in the period, so that a mild episode does not hide an earlier outage."""
    if not symptom.events:
        # A rejected update has no impact yet. It merits a notification unless no action is needed.
        will_be_retried = symptom.limit is Limit.DECREASE_QUOTA and symptom.rejections[-1].by_auto_scaling
        return Level.LOW if will_be_retried else Level.MEDIUM
    start = symptom.evidence.period.minutes.start
    episodes = (episode for episode in (symptom.episode, *symptom.other_episodes) if episode.stop > start)
    return get_max_level(_compute_episode_severity(symptom, episode) for episode in episodes)


def _compute_episode_severity(symptom: Symptom, episode: range) -> Level:
    period = symptom.evidence.period.minutes
    events = {
        minute: count
        for minute, count in symptom.foreground_events.items()
        if minute in episode and minute in period
    }
    if sum(events.values()) < MIN_SIGNIFICANT_EVENTS:
        return Level.LOW
    impact = estimate_caller_impact(symptom, episode, list(events))
    if impact.is_outage:
        return Level.HIGH
    ratios = {
        minute: ratio for minute in events if (ratio := compute_throttle_ratio(symptom, [minute])) is not None
    }
    if not ratios:
        return Level.MEDIUM

    def is_threshold_met(threshold: SeverityThreshold) -> bool:
        minutes = [minute for minute, ratio in ratios.items() if ratio >= threshold.throttle_ratio]
        return len(minutes) >= threshold.minutes and sum_series(events, minutes) >= MIN_SIGNIFICANT_EVENTS

    has_batch_writes = symptom.scope.direction is WRITE and symptom.traffic.count_batches(events)
    if has_batch_writes and is_threshold_met(BATCH_DATA_LOSS_THRESHOLD):
        return Level.MEDIUM
    if impact is CallerImpact.STALE_INDEX and len(events) < MIN_INDEX_LAG_MINUTES:
        return Level.LOW
    return Level.MEDIUM if any(map(is_threshold_met, MEDIUM_THRESHOLDS)) else Level.LOW


def compute_trend(symptom: Symptom) -> Trend | None:
    """Return the trend of ongoing throttling, or None if it has ended, is intermittent or is too short.

    The first minute is only partly throttled and the newest only partly counted, so neither is used.
    """
    minutes = range(min(symptom.events, default=symptom.last_minute) + 1, symptom.last_minute)
    window_minutes = min(TREND_WINDOW_MINUTES, len(minutes) // 2)
    if not symptom.is_ongoing or not window_minutes:
        return None
    counts = [symptom.events.get(minute, 0) for minute in minutes[-2 * window_minutes :]]
    if not all(counts):  # intermittent: the comparison would show only the phase of the cycle
        return None
    earlier_ratio = compute_throttle_ratio(symptom, minutes[-2 * window_minutes : -window_minutes])
    latest_ratio = compute_throttle_ratio(symptom, minutes[-window_minutes:])
    if (
        earlier_ratio is not None
        and latest_ratio is not None
        and abs(latest_ratio - earlier_ratio) < MIN_TREND_RATIO_CHANGE
    ):
        return Trend.STEADY
    earlier_mean, latest_mean = fmean(counts[:window_minutes]), fmean(counts[window_minutes:])
    if latest_mean > MIN_TREND_FACTOR * earlier_mean:
        return Trend.RISING
    return Trend.EASING if earlier_mean > MIN_TREND_FACTOR * latest_mean else Trend.STEADY
