"""Estimates demand, which consumption understates while a scope is throttled.

A throttle event is one throttled attempt. If a share p of attempts is throttled, and a caller makes up to n,
a request fails with probability p**n. So demand is the served rate divided by 1 - p**n.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from throttle_doctor.model.limits import MAX_SDK_ATTEMPTS
from throttle_doctor.model.time_series import Minute, Series
from throttle_doctor.symptoms.request_size import RequestSize

# Current SDKs make three or four attempts, but only one once an outage has exhausted their retry quota.
LIKELY_ATTEMPTS = 1.5

# When nearly every attempt is throttled, a retry storm resembles a far larger load, and is more common. So
# the likely demand is capped at this multiple of the low estimate.
MAX_LIKELY_TO_LOW_RATIO = 2.2

# Demand is observable where it was fully served, so this many minutes are compared on each side of an
# episode's start or end.
EDGE_MINUTES = 2

# Rates within this factor of each other count as steady traffic.
MAX_STEADY_RATIO = 1.2

# An attempt count inferred from noisy minutes may be wrong by this factor.
ATTEMPTS_ERROR_FACTOR = 1.5


class AttemptRange(NamedTuple):
    """The number of attempts that a caller makes per request."""

    minimum: float = 1
    likely: float = LIKELY_ATTEMPTS
    maximum: float = MAX_SDK_ATTEMPTS


class Demand(NamedTuple):
    """Served and estimated demand, in units per second by minute, oldest first."""

    served: Series
    low: Series
    likely: Series
    high: Series
    attempts: AttemptRange

    @property
    def low_peak(self) -> float:
        return max(self.low.values(), default=0)

    @property
    def likely_peak(self) -> float:
        return max(self.likely.values(), default=0)

    @property
    def high_peak(self) -> float:
        return max(self.high.values(), default=0)


def estimate_demand(
    served: Series, events: Series, request_size: RequestSize, attempts: AttemptRange
) -> Demand:
    """Return the low, likely and high demand implied by the `served` rates and the throttle `events`."""

    def estimate_series(units_per_event: float, attempt_count: float) -> Series:
        throttled_rates = {minute: count * units_per_event / 60 for minute, count in events.items()}
        return served | {
            m: _compute_demand_rate(served[m], rate, attempt_count)
            for m, rate in throttled_rates.items()
            if rate and m in served
        }

    low = estimate_series(request_size.smallest, attempts.maximum)
    max_likely_rate = MAX_LIKELY_TO_LOW_RATIO * max(low.values(), default=0)
    likely = {
        minute: min(rate, max_likely_rate)
        for minute, rate in estimate_series(request_size.average, attempts.likely).items()
    }
    return Demand(served, low, likely, estimate_series(request_size.largest, attempts.minimum), attempts)


def _compute_demand_rate(served_rate: float, throttled_rate: float, attempts: float) -> float:
    failure_probability: float = (throttled_rate / (served_rate + throttled_rate)) ** attempts
    return served_rate / (1 - failure_probability) if failure_probability < 1 else throttled_rate / attempts


def measure_attempts(served: Series, events: Series, request_size: RequestSize) -> AttemptRange:
    """Infer the attempts per request by comparing fully served demand with adjacent throttled minutes.

    True demand is observable just before burst capacity runs out or capacity is decreased, and just after
    capacity is increased.
    """
    throttled_minutes = [minute for minute in events if minute in served]
    # The first and last minutes are only partly throttled.
    inner_minutes = throttled_minutes[1:-1] or throttled_minutes[1:]
    if not inner_minutes or not request_size.is_uniform:
        return AttemptRange()
    throttled_rates = {minute: events[minute] * request_size.average / 60 for minute in inner_minutes}
    first_minute, last_minute = throttled_minutes[0], throttled_minutes[-1]
    rates_before = [served[m] for m in range(first_minute - EDGE_MINUTES, first_minute) if m in served]
    rates_after = [served[m] for m in range(last_minute + 1, last_minute + 1 + EDGE_MINUTES) if m in served]

    measured_attempts = [
        _infer_attempts(max(unthrottled_rates), served, throttled_rates, capped_minutes)
        for unthrottled_rates, capped_minutes in (
            (rates_before, inner_minutes[:EDGE_MINUTES]),
            (rates_after, inner_minutes[-EDGE_MINUTES:]),
        )
        if _is_steady_demand(unthrottled_rates, median(served[minute] for minute in capped_minutes))
    ]
    if measured_attempts:
        return AttemptRange(
            minimum=max(1, min(measured_attempts) / ATTEMPTS_ERROR_FACTOR),
            likely=min(measured_attempts),
            maximum=min(MAX_SDK_ATTEMPTS, max(measured_attempts) * ATTEMPTS_ERROR_FACTOR),
        )
    # Traffic was still rising, so demand is at least the last rate that burst capacity served.
    max_attempts = _infer_attempts(
        max([served[first_minute], *rates_before]), served, throttled_rates, inner_minutes[:EDGE_MINUTES]
    )
    return AttemptRange(
        likely=min(LIKELY_ATTEMPTS, max_attempts),
        maximum=min(MAX_SDK_ATTEMPTS, max_attempts * ATTEMPTS_ERROR_FACTOR),
    )


def _is_steady_demand(unthrottled_rates: Sequence[float], capped_rate: float) -> bool:
    """Return whether `unthrottled_rates` are steady and all above `capped_rate`."""
    return (
        len(unthrottled_rates) == EDGE_MINUTES
        and capped_rate < min(unthrottled_rates)
        and max(unthrottled_rates) <= MAX_STEADY_RATIO * min(unthrottled_rates)
    )


def _infer_attempts(
    demand: float, served: Series, throttled_rates: Series, minutes: Sequence[Minute]
) -> float:
    """Return the attempts per request at which `demand` would produce `throttled_rates` in `minutes`."""

    def compute_attempts(minute: Minute) -> float:
        if not 0 < served[minute] < demand:
            return MAX_SDK_ATTEMPTS
        throttled_share = throttled_rates[minute] / (served[minute] + throttled_rates[minute])
        return math.log(1 - served[minute] / demand) / math.log(throttled_share)

    return min(MAX_SDK_ATTEMPTS, max(1, median(map(compute_attempts, minutes))))
