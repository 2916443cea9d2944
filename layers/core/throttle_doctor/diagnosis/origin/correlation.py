"""Correlates a caller's metrics with the table's: its calls with the load, its duration with throttling."""

from statistics import median
from typing import NamedTuple

from throttle_doctor.diagnosis.origin.load import (
    MAX_NEW_LOAD_BASELINE_RATIO,
    detect_backfill,
    detect_limit_decrease,
    has_load_risen,
)
from throttle_doctor.model.attribution import LambdaFunction
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.time_series import Minute, Series
from throttle_doctor.symptoms.baseline import MIN_RISE_RATIO
from throttle_doctor.symptoms.symptom import Symptom

# The first minutes of throttling show its cause. Later minutes also show retries and responses.
ONSET_MINUTES = 10

# Two rises are compared at the minute in which each reached this share of its height, above the noise.
RISE_START_SHARE = 0.3

# An invocation counts in the minute in which it starts, and its requests may fall in the next ones.
MAX_RISE_OFFSET_MINUTES = 2

# The start of a gradual rise is uncertain by this share of its duration.
RAMP_TOLERANCE_SHARE = 0.3

# Durations normally vary by less than this factor from minute to minute.
MIN_SLOWDOWN_RATIO = 1.5


class Rise(NamedTuple):
    start_minute: Minute
    before: float  # count per minute
    after: float
    lag_minutes: int  # after the start of the load's rise

    @property
    def offset_minutes(self) -> int:
        return abs(self.lag_minutes)

    @property
    def is_new(self) -> bool:
        return self.before <= MAX_NEW_LOAD_BASELINE_RATIO * self.after

    @property
    def increase(self) -> float:
        return self.after - self.before


def may_have_caller(symptom: Symptom) -> bool:
    """Return whether a caller may have caused the load.

    Uses only the overview metrics, so that no caller metrics are paid for if there is no caller to find.
    """
    return (
        bool(symptom.baseline.minutes)
        and has_load_risen(symptom)
        and not (detect_backfill(symptom) or detect_limit_decrease(symptom))
    )


def is_visible_to_callers(symptom: Symptom) -> bool:
    """Return whether callers see the throttling.

    Index writes are asynchronous until there is back pressure.
    """
    return symptom.has_back_pressure or not (symptom.scope.index and symptom.scope.direction is WRITE)


def get_onset_minutes(symptom: Symptom) -> list[Minute]:
    return symptom.representative_minutes[:ONSET_MINUTES]


def compute_onset_demand(symptom: Symptom) -> float:
    """Return the low demand estimate's peak up to the end of the onset, in units per second.

    Burst capacity may have served a higher rate before the throttling than during it.
    """
    return find_onset_peak(symptom.demand.low, symptom)


def find_onset_peak(series: Series, symptom: Symptom) -> float:
    """Return the maximum of `series` from the start of the load's rise to the end of the onset."""
    return max(
        series.get(minute, 0)
        for minute in range(symptom.baseline.rise_start, get_onset_minutes(symptom)[-1] + 1)
    )


def find_correlated_rise(counts: Series, symptom: Symptom) -> Rise | None:
    """Return the rise in `counts` that coincides with the load's, or None.

    A missing minute counts as zero.
    """
    baseline_minutes, baseline_rate = symptom.baseline.minutes, symptom.baseline.rate
    if not baseline_minutes or baseline_rate is None:
        return None
    baseline_counts = sorted(counts.get(minute, 0) for minute in baseline_minutes)
    minutes = range(baseline_minutes[0], get_onset_minutes(symptom)[-1] + 1)
    baseline_count = median(baseline_counts)
    onset_count = median(counts.get(minute, 0) for minute in get_onset_minutes(symptom))
    # A few long invocations, which are counted only when they start.
    if not onset_count and not any(baseline_counts[:-MAX_RISE_OFFSET_MINUTES]):
        onset_count = max(counts.get(minute, 0) for minute in minutes)
    # Use the 80th percentile: the top minutes may be the start of this rise, while a scheduled function has
    # too many peaks to be excluded.
    baseline_peak = baseline_counts[len(baseline_counts) * 4 // 5]
    if onset_count <= max(MIN_RISE_RATIO * baseline_count, baseline_peak):
        return None

    load = symptom.traffic.rate | symptom.demand.low
    start_minute = _find_rise_start(counts, baseline_count, onset_count, minutes)
    load_start_minute = min(
        symptom.first_minute, _find_rise_start(load, baseline_rate, compute_onset_demand(symptom), minutes)
    )
    rise = Rise(start_minute, baseline_count, onset_count, lag_minutes=start_minute - load_start_minute)
    tolerance_minutes = RAMP_TOLERANCE_SHARE * (symptom.first_minute - symptom.baseline.rise_start)
    return rise if rise.offset_minutes <= MAX_RISE_OFFSET_MINUTES + tolerance_minutes else None


def _find_rise_start(series: Series, low: float, high: float, minutes: range) -> Minute:
    """Return the start of the last run of minutes above the threshold. A one-minute dip does not end it."""
    threshold = low + RISE_START_SHARE * (high - low)
    minutes_above = [minute for minute in minutes if series.get(minute, 0) > threshold] or [minutes[-1]]
    start_minute = minutes_above.pop()
    while minutes_above and start_minute - minutes_above[-1] <= 2:
        start_minute = minutes_above.pop()
    return start_minute


def has_slowed(function: LambdaFunction, symptom: Symptom) -> bool | None:
    """Return whether `function` slowed, or None unless it ran both before and during the throttling."""
    durations = function.duration_ms
    since = min(symptom.baseline.minutes, default=symptom.first_minute)
    baseline_durations = [
        durations[minute] for minute in range(since, symptom.first_minute) if minute in durations
    ]
    peak_minutes = sorted(symptom.events, key=symptom.events.__getitem__)[-ONSET_MINUTES:]
    throttled_durations = [durations[minute] for minute in peak_minutes if minute in durations]
    if not baseline_durations or not throttled_durations:
        return None
    baseline_peak = sorted(baseline_durations)[len(baseline_durations) * 9 // 10]
    return median(throttled_durations) > max(MIN_SLOWDOWN_RATIO * median(baseline_durations), baseline_peak)
