"""Computes the baseline traffic before throttling, and the minute in which it began to rise."""

from statistics import median
from typing import NamedTuple

from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.time_series import Minute, Series
from throttle_doctor.symptoms.traffic import Traffic

# A rate above this multiple of the baseline is part of a rise. Normal traffic varies by less.
MIN_RISE_RATIO = 1.25

# The baseline is the median of this many minutes before the rise.
BASELINE_SAMPLE_MINUTES = 30

# With fewer published minutes than this before the first throttle, the scope was idle until the load began.
MIN_PUBLISHED_MINUTES = 10

# One hot partition adds at most the partition limit. This factor allows for an inexact rate limiter.
PARTITION_LIMIT_TOLERANCE_FACTOR = 1.5


class Baseline(NamedTuple):
    rise_start: Minute  # may precede the first throttle, while burst capacity serves the load
    minutes: list[Minute]  # empty if the evidence starts too late
    rate: float | None  # units per second in `minutes`

    def is_rise_distributed(self, rate: float, partition_limit: int) -> bool:
        """Return whether `rate` is further above this than one partition and normal variation explain."""
        max_partition_rate = PARTITION_LIMIT_TOLERANCE_FACTOR * partition_limit
        return self.rate is not None and rate > MIN_RISE_RATIO * self.rate + max_partition_rate


def compute_baseline(traffic: Traffic, first_throttle: Minute) -> Baseline:
    prior_rates = _get_prior_rates(traffic, first_throttle)
    if not prior_rates:
        return Baseline(first_throttle, [], None)
    rise_threshold = MIN_RISE_RATIO * median(prior_rates.values())
    rise_start = first_throttle
    # A one-minute dip does not end a rise.
    while max(prior_rates.get(rise_start - 1, 0), prior_rates.get(rise_start - 2, 0)) > rise_threshold:
        rise_start -= 1
    baseline_minutes = [minute for minute in prior_rates if minute < rise_start][-BASELINE_SAMPLE_MINUTES:]
    return Baseline(
        rise_start,
        baseline_minutes,
        median(prior_rates[minute] for minute in baseline_minutes) if baseline_minutes else None,
    )


def _get_prior_rates(traffic: Traffic, first_throttle: Minute) -> Series:
    """Return the rates before `first_throttle`, filling in the zeros that an idle scope may never publish."""
    published = {minute: rate for minute, rate in traffic.rate.items() if minute < first_throttle}
    if (
        len(published) >= MIN_PUBLISHED_MINUTES
        or not traffic.rate
        or traffic.evidence.is_source_missing(EvidenceSource.TRAFFIC)
    ):
        return published
    minutes = range(traffic.evidence.period.minutes_with_baseline.start, first_throttle)
    return {minute: published.get(minute, 0) for minute in minutes}
