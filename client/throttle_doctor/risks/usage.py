"""A table's settings and its last week of traffic, reduced to what `audit` and `plan` need."""

import heapq
from datetime import timedelta
from itertools import pairwise

from msgspec import Struct

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import BURST_SECONDS, MIN_SIGNIFICANT_EVENTS, WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, Series, add_series, to_minute

USAGE_LOOKBACK = timedelta(days=7)  # covers one run of a weekly job

# Burst capacity absorbs a shorter spike, and an hourly average would hide a longer one.
WINDOW_MINUTES = BURST_SECONDS // 60
SUSTAINED_WINDOWS = 3

# Throttle events per unit consumed in the same hour. Below this ratio, SDK retries absorb the throttling.
MIN_THROTTLE_RATIO = 0.001


class Peak(Struct, frozen=True):
    """A scope's peak consumption, in units per second."""

    rate: float = 0
    at: Minute | None = None
    sustained: float = 0  # the rate reached in SUSTAINED_WINDOWS windows, which excludes a single spike


class TableUsage(Struct, frozen=True):
    evidence: Evidence  # with hourly traffic, and throttle events for each window
    peaks: dict[CapacityScope, Peak]

    def get_peak(self, scope: CapacityScope) -> Peak:
        return self.peaks.get(scope, Peak())

    def find_significant_throttles(
        self,
        scope: CapacityScope,
        lookback: timedelta = USAGE_LOOKBACK,
        min_ratio: float = MIN_THROTTLE_RATIO,
    ) -> Series:
        """Return throttle events by window over `lookback`, omitting insignificant windows.

        A window needs at least MIN_SIGNIFICANT_EVENTS, and `min_ratio` events per unit consumed in its hour.
        """
        metrics, since = self.evidence.get_metrics(scope), to_minute(self.evidence.period.end - lookback)
        hourly_units = metrics.past_consumed
        first_hour = min(hourly_units, default=0)

        def compute_threshold(minute: Minute) -> float:
            units = hourly_units.get(_floor_to_hour(minute, first_hour), 0)
            return max(MIN_SIGNIFICANT_EVENTS, min_ratio * units)

        return {
            minute: event_count
            for minute, event_count in self._get_own_events(scope).items()
            if minute >= since and event_count >= compute_threshold(minute)
        }

    def _get_own_events(self, scope: CapacityScope) -> Series:
        """Return events by window, less the index write throttles that a table's metric may duplicate."""
        events = self.evidence.get_metrics(scope).past_throttle_events
        if scope != CapacityScope(None, WRITE) or not events:
            return events
        index_metrics = (
            metrics
            for metrics in self.evidence.scope_metrics
            if metrics.scope.index and metrics.scope.direction is WRITE
        )
        index_events = add_series(metrics.past_throttle_events for metrics in index_metrics)
        return {window: count - index_events.get(window, 0) for window, count in events.items()}


def compute_peak(units: Series, window_minutes: int = WINDOW_MINUTES) -> Peak:
    """Return the peak of `units`, a series of the units consumed in each window of `window_minutes`."""
    # Reversed, so that the newest window wins a tie.
    busiest_windows = heapq.nlargest(SUSTAINED_WINDOWS, reversed(units), key=units.__getitem__)
    if not busiest_windows:
        return Peak()
    rates = [units[minute] / (60 * window_minutes) for minute in busiest_windows]
    return Peak(rates[0], busiest_windows[0], rates[-1] if len(rates) == SUSTAINED_WINDOWS else 0)


def compute_peak_upper_bound(hourly_units: Series) -> float:
    """Return the highest possible rate of any window: that of the busiest hour's traffic in one window."""
    return max(hourly_units.values(), default=0) / (60 * WINDOW_MINUTES)


def exclude_prescaled_windows(units: Series, hourly_capacity: Series, limit: float) -> Series:
    """Return `units` without the windows in which a schedule or a user had raised capacity above `limit`.

    If capacity never rose above `limit` during the history, it was not raised for an event, so every window
    is retained.
    """
    hours = sorted(hourly_capacity)
    if not any(hourly_capacity[a] <= limit < hourly_capacity[b] for a, b in pairwise(hours)):
        return units
    return {
        minute: value
        for minute, value in units.items()
        if hourly_capacity.get(_floor_to_hour(minute, hours[0]), 0) <= limit
    }


def _floor_to_hour(minute: Minute, first_hour: Minute) -> Minute:
    """Return the start of the hourly period that contains `minute`. Periods are aligned to `first_hour`."""
    return minute - (minute - first_hour) % 60
