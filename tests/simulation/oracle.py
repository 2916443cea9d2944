"""Computes the actual outages independently of the product, with a margin around its thresholds."""

import math
from dataclasses import dataclass
from functools import cached_property

from throttle_doctor.model.table import CapacityScope

# docs/diagnose.md defines high severity as 10% throttled for 2 minutes at the limit.
HIGH_RATIO_BY_MINUTES = {2: 0.12}

# Throttling that resumes within this gap is the same outage, since no resolution has been sent yet.
MAX_GAP_MINUTES = 5

# An outage has worsened once demand per served request is this multiple of the notified value: from 15%
# throttled, at 72%.
WORSENING_FACTOR = 3

# An outage no longer matches a pattern once it lasts both 3 times as long and 15 minutes longer.
DURATION_FACTOR, MIN_EXTRA_MINUTES = 3, 15

# docs/pager.md: a longer outage never becomes a pattern.
MAX_PATTERN_MINUTES = 15


@dataclass
class Outage:
    scope: CapacityScope
    throttles: dict  # by minute, ascending; only minutes at or above the lowest high-severity ratio

    def __str__(self):
        peak_share = max(throttles.share for throttles in self.throttles.values())
        scope_label = f"{self.scope.direction}s on {self.scope.resource_label}"
        return f"minutes {self.minutes[0]} to {self.minutes[-1]}, up to {peak_share:.0%} of {scope_label}"

    @cached_property
    def minutes(self):
        return range(min(self.throttles), max(self.throttles) + 1)

    @cached_property
    def high_minutes(self):
        return [
            minute
            for minute in self.minutes
            if any(
                self._compute_sustained_share(minute, length) >= share
                for length, share in HIGH_RATIO_BY_MINUTES.items()
            )
        ]

    @property
    def events(self):
        return sum(throttles.events for throttles in self.throttles.values())

    def is_similar_to(self, minute, other, last_notified_minute):
        """Return whether this outage at `minute` needs no new alert, if `other` was notified up to
        `last_notified_minute`.
        """
        notified_shares = {
            m: throttles.share for m, throttles in other.throttles.items() if m <= last_notified_minute
        }
        if other.scope != self.scope or not notified_shares:
            return False
        served_share = 1 - self._compute_sustained_share(minute, min(HIGH_RATIO_BY_MINUTES))
        if WORSENING_FACTOR * served_share <= 1 - max(notified_shares.values()):
            return False
        length = max(notified_shares) - min(notified_shares) + 1
        max_length = max(DURATION_FACTOR * length, length + MIN_EXTRA_MINUTES)
        return other is self or minute - self.minutes.start < max_length

    def _compute_sustained_share(self, minute, length):
        """Return the minimum throttle ratio over the `length` minutes that end at `minute`."""
        minutes = range(minute - length + 1, minute + 1)
        return min(self.throttles[m].share if m in self.throttles else 0 for m in minutes)


def is_paged_pattern(outage, paged_outages):
    """Return whether `outage` begins like two short outages that were paged."""
    minute = outage.high_minutes[0]
    matches = [
        other
        for other in paged_outages
        if len(other.minutes) <= MAX_PATTERN_MINUTES and outage.is_similar_to(minute, other, math.inf)
    ]
    return len(matches) >= 2


def find_outages(table):
    """Return the high-severity outages of `table`, oldest first."""
    outages = []
    for scope, throttles_by_minute in table.throttles.items():
        last_minute = -math.inf
        for minute, throttles in throttles_by_minute.items():
            if throttles.share >= min(HIGH_RATIO_BY_MINUTES.values()):
                if minute - last_minute - 1 > MAX_GAP_MINUTES:
                    outages.append(Outage(scope, {}))
                outages[-1].throttles[minute] = throttles
                last_minute = minute
    high_outages = [outage for outage in outages if outage.high_minutes]
    return sorted(high_outages, key=lambda outage: outage.minutes.start)
