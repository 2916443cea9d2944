"""Measures how severely a scope throttled, from only two series: throttle events and request counts.

The measure is coarser than a diagnosis, so it gives no severity and is used only for comparison: throttling
whose impact is within that of a diagnosed episode in the same scope needs no new diagnosis.
"""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct, field

from throttle_doctor.diagnosis.caller_impact import OUTAGE_MINUTES, OUTAGE_RATIO
from throttle_doctor.model.evidence import ScopeMetrics
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.time_series import Minute, Series

# The throttle ratio is throttle events per served request: 1 means 50% throttled, and 9 means 90%. This floor
# is a fifth of the lowest ratio that can exceed low severity. Lower ratios are raised to it.
MIN_THROTTLE_RATIO = 0.002

# From this ratio, severity depends on whose calls are throttled, which only a diagnosis can tell.
MIN_OUTAGE_RATIO = OUTAGE_RATIO / (1 - OUTAGE_RATIO)

# An outage has eased below this ratio. The margin stops noise around the threshold from splitting episodes.
EASED_RATIO = 0.8 * MIN_OUTAGE_RATIO

# Without this floor, a single event in a nearly idle scope would look like an outage.
MIN_REQUESTS_PER_MINUTE = 100

# Severity depends on the ratio sustained over windows of up to this many minutes.
MAX_WINDOW_MINUTES = 5

# Small, because a severity threshold may lie just above the diagnosed ratio. Noise soon stops producing new
# maxima.
RATIO_TOLERANCE = 1.02

# Below this fraction of another episode's ratio, throttling may have a lower severity.
COMPARABLE_RATIO_FACTOR = 0.5

# A limit with less than this share of the events does not justify another diagnosis.
SIGNIFICANT_LIMIT_SHARE = 0.2


class Impact(Struct, frozen=True, omit_defaults=True):
    # The highest ratio sustained for 1, 2, ... throttled minutes.
    throttle_ratios: tuple[float, ...] = field(default=(), name="odds")
    minutes: int = 0  # how long the ratio was near its peak
    limits: tuple[Limit, ...] = ()

    @property
    def peak_ratio(self) -> float:
        return self.throttle_ratios[0] if self.throttle_ratios else MIN_THROTTLE_RATIO

    @property
    def sustained_ratio(self) -> float:
        """The highest ratio sustained for two minutes, or for one if the episode is shorter."""
        return min(self.throttle_ratios[:2], default=MIN_THROTTLE_RATIO)

    @property
    def may_be_outage(self) -> bool:
        return sum(ratio >= MIN_OUTAGE_RATIO for ratio in self.throttle_ratios) >= OUTAGE_MINUTES

    def has_eased_to(self, ratio: float) -> bool:
        return self.peak_ratio >= MIN_OUTAGE_RATIO and ratio < EASED_RATIO

    def is_within(self, other: Impact) -> bool:
        pairs = zip_longest(self.throttle_ratios, other.throttle_ratios, fillvalue=MIN_THROTTLE_RATIO)
        is_within_ratios = all(ratio <= RATIO_TOLERANCE * other_ratio for ratio, other_ratio in pairs)
        # As a result, constant throttling is diagnosed again each time its duration doubles.
        is_within_duration = self.minutes <= 2 * other.minutes
        return is_within_ratios and is_within_duration and set(self.limits) <= set(other.limits)

    def is_comparable_to(self, other: Impact, is_ongoing: bool) -> bool:
        """Return whether each ratio is at least `COMPARABLE_RATIO_FACTOR` times that of `other`.

        The peaks must also be on the same side of `MIN_OUTAGE_RATIO`.
        If `is_ongoing`, compare only the peak, because the longer windows are incomplete.
        """
        if self.peak_ratio < MIN_OUTAGE_RATIO <= other.peak_ratio:
            return False
        other_ratios = other.throttle_ratios[:1] if is_ongoing else other.throttle_ratios
        pairs = zip_longest(self.throttle_ratios, other_ratios, fillvalue=MIN_THROTTLE_RATIO)
        return all(ratio >= COMPARABLE_RATIO_FACTOR * other_ratio for ratio, other_ratio in pairs)


def compute_throttle_ratios(metrics: ScopeMetrics) -> Series:
    """Return the throttle ratio of each throttled minute, oldest first.

    Without request counts, every ratio is `MIN_THROTTLE_RATIO`.
    """
    served_requests = metrics.consumed_samples
    if not served_requests:
        return dict.fromkeys(metrics.get_events(), MIN_THROTTLE_RATIO)
    newest_minute = max(served_requests)
    ratios = {}
    for minute, events in metrics.get_events().items():
        requests = served_requests.get(minute, 0)
        if minute >= newest_minute:  # its request count may be incomplete
            requests = max(requests, served_requests.get(newest_minute - 1, 0))
        ratios[minute] = max(MIN_THROTTLE_RATIO, round(events / max(requests, MIN_REQUESTS_PER_MINUTE), 4))
    return ratios


def compute_max_sustained_ratios(
    ratios: Sequence[float], previous_maxima: Sequence[float]
) -> tuple[float, ...]:
    """Return `Impact.throttle_ratios` for consecutive per-minute `ratios`, merged with `previous_maxima`."""
    maxima = []
    for length in range(1, min(MAX_WINDOW_MINUTES, len(ratios)) + 1):
        windows = (ratios[start : start + length] for start in range(len(ratios) - length + 1))
        maxima.append(max(min(window) for window in windows))
    return tuple(max(pair) for pair in zip_longest(maxima, previous_maxima, fillvalue=MIN_THROTTLE_RATIO))


def find_significant_limits(metrics: ScopeMetrics, minutes: Sequence[Minute]) -> set[Limit]:
    def sum_series(series: Series) -> float:
        return sum(series.get(minute, 0) for minute in minutes)

    threshold = SIGNIFICANT_LIMIT_SHARE * sum_series(metrics.get_events())
    return {limit for limit, events in metrics.reasons.items() if sum_series(events) > threshold}


def to_throttled_share(throttle_ratio: float) -> float:
    return throttle_ratio / (1 + throttle_ratio)
