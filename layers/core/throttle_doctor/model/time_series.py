"""Time series on CloudWatch's one-minute grid, and the period of a diagnosis."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from msgspec import Meta, Struct

AwareDatetime = Annotated[datetime, Meta(tz=True)]

# Minutes since the Unix epoch.
Minute = int
HOUR, DAY, WEEK = 60, 24 * 60, 7 * 24 * 60

# A missing minute has no data point, which is not the same as zero.
Series = dict[Minute, float]

# The minutes before the period show normal traffic, and what changed.
BASELINE_WINDOW_MINUTES = 180

# For older data, CloudWatch retains only coarser resolutions.
MINUTE_DATA_RETENTION = timedelta(days=15)

# CloudWatch publishes a minute up to about this late.
PUBLISHING_DELAY_MINUTES = 3


def add_series(all_series: Iterable[Series]) -> Series:
    """Return the sum of `all_series` by minute, oldest first, with only the positive sums."""
    sums: Counter[Minute] = Counter()
    for series in all_series:
        sums.update(series)
    return {minute: amount for minute, amount in sorted(sums.items()) if amount > 0}


def sum_series(series: Series, minutes: Iterable[Minute]) -> float:
    """Return the sum of `series` over `minutes`. Uses math.fsum, so the order does not affect the result."""
    return math.fsum(series.get(minute, 0) for minute in minutes)


def to_minute(timestamp: datetime) -> Minute:
    return int(timestamp.timestamp() // 60)


def to_datetime(minute: Minute) -> datetime:
    return datetime.fromtimestamp(minute * 60, UTC)


class Period(Struct, frozen=True):
    """The interval to diagnose. The diagnosis treats `end` as the current time."""

    start: AwareDatetime
    end: AwareDatetime

    @classmethod
    def from_end(cls, end: datetime, duration: timedelta) -> Self:
        return cls(end - duration, end)

    @property
    def minutes(self) -> range:
        return range(to_minute(self.start), math.ceil(self.end.timestamp() / 60))

    @property
    def minutes_with_baseline(self) -> range:
        return range(self.minutes.start - BASELINE_WINDOW_MINUTES, self.minutes.stop)
