"""Estimates what throttling did to the application's callers. No metric says whether a retry succeeded.

The estimate asks three questions about each throttled minute:

1. Whose calls were throttled? A job's own calls do not count.
2. Could a retry succeed? At the limit it can only displace another call. Below it, it finds an idle second.
3. Is demand hidden? A caller that waits causes few throttle events, but holds consumption at the limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median, quantiles

from throttle_doctor.diagnosis.causes.burst_checks import BURST_UTILIZATION_THRESHOLD
from throttle_doctor.model.finding import CallerImpact
from throttle_doctor.model.limits import MIN_SIGNIFICANT_EVENTS, PARTITION_UNITS_PER_SECOND, WRITE, Limit
from throttle_doctor.model.operations import Operation
from throttle_doctor.model.time_series import HOUR, Minute, Series, sum_series
from throttle_doctor.symptoms.baseline import (
    MIN_PUBLISHED_MINUTES,
    MIN_RISE_RATIO,
    Baseline,
    compute_baseline,
)
from throttle_doctor.symptoms.demand import EDGE_MINUTES
from throttle_doctor.symptoms.episodes import split_into_episodes
from throttle_doctor.symptoms.partition_load import estimate_other_partitions_rate
from throttle_doctor.symptoms.request_size import has_small_batches
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.throttle_ratio import (
    compute_call_ratio,
    compute_throttle_ratio,
    get_served_rate,
)

# An outage is this share of the application's work failing or waiting, in this many minutes. At the limit,
# SDKs exhaust their retry quota, so the throttled share approximates the failed share.
OUTAGE_RATIO = 0.1
OUTAGE_MINUTES = 2

# Where retries can succeed, this ratio fails OUTAGE_RATIO of the calls at between one and two attempts each.
RETRIED_OUTAGE_RATIO = 0.25

# One minute at the limit with this ratio is an outage, unless it is the first and may be a single spike.
IMMEDIATE_OUTAGE_RATIO = 0.3

# Below this ratio, one retry serves practically every call.
MIN_NOTICEABLE_RATIO = 0.01

# Throttling is chronic once it has lasted this long. A minute stays chronic up to this multiple of the peak
# ratio in the older half of the throttling.
MIN_CHRONIC_MINUTES = 2 * HOUR
MAX_CHRONIC_GROWTH_FACTOR = 1.5

# Above this ratio, even MAX_SDK_ATTEMPTS attempts fail MIN_NOTICEABLE_RATIO of the calls.
MAX_ABSORBED_RATIO = 0.63

# An operation that ran in this share of the baseline minutes belongs to the application.
MIN_APPLICATION_MINUTES_SHARE = 0.5

# Without a baseline, a Scan is a job if it averages this many units: a quarter of a full page.
MIN_JOB_SCAN_UNITS = 32

# A load that already ran at this share of its throttled rate is the application's, and not an import.
MIN_APPLICATION_LOAD_SHARE = 0.05

# A consumer with a backlog uses all of the limit, apart from the rate limiter's error.
MIN_BACKLOG_UTILIZATION = 0.95


def estimate_caller_impact(symptom: Symptom, episode: range, minutes: Sequence[Minute]) -> CallerImpact:
    """Return the impact in `minutes`, which are throttled minutes of `episode`."""
    if symptom.scope.index and symptom.scope.direction is WRITE and not symptom.has_back_pressure:
        return CallerImpact.STALE_INDEX
    return _ImpactEstimator(symptom, episode, minutes).estimate_impact()


@dataclass(frozen=True)
class _ImpactEstimator:
    symptom: Symptom
    episode: range
    minutes: Sequence[Minute]

    def estimate_impact(self) -> CallerImpact:
        if not self._ratios:
            return CallerImpact.UNKNOWN
        new_ratios = {minute: ratio for minute, ratio in self._ratios.items() if not self._is_chronic(minute)}
        if self._is_outage(new_ratios):
            return CallerImpact.FAILING
        if sum(map(self._is_backlog_growing, self._ratios)) >= OUTAGE_MINUTES:
            return CallerImpact.BACKLOGGED
        if self._is_significant([m for m, ratio in new_ratios.items() if ratio >= MIN_NOTICEABLE_RATIO]):
            return CallerImpact.DEGRADED
        return CallerImpact.JOB_ONLY if self._job_operations else CallerImpact.ABSORBED

    # Whose calls were throttled

    @cached_property
    def _baseline(self) -> Baseline:
        return compute_baseline(self.symptom.traffic, self.episode.start)

    @cached_property
    def _job_operations(self) -> list[Operation]:
        """The scans and batches that are not part of the application's baseline traffic."""
        traffic, baseline_minutes = self.symptom.traffic, self._baseline.minutes
        calls = traffic.count_served(self.minutes) | traffic.count_throttled(self.minutes)
        rise_minutes = range(self._baseline.rise_start, self.episode.start)
        bulk_operations = [
            operation
            for operation in calls
            if operation.is_bulk and not has_small_batches(traffic, operation, rise_minutes)
        ]
        if len(baseline_minutes) < MIN_PUBLISHED_MINUTES:
            has_full_pages = self.symptom.request_size.largest >= MIN_JOB_SCAN_UNITS
            return [
                operation
                for operation in bulk_operations
                if (operation.name == "Scan" and has_full_pages) or self._is_bulk_load_new_in_history()
            ]
        baseline_counts = [traffic.count_served([minute]) for minute in baseline_minutes]
        return [
            operation
            for operation in bulk_operations
            if sum(operation in counts for counts in baseline_counts)
            < MIN_APPLICATION_MINUTES_SHARE * len(baseline_minutes)
        ]

    @cached_property
    def _historical_rate(self) -> float | None:
        """The units per second before the throttling began, from hourly history, or None if unknown."""
        metrics = self.symptom.evidence.get_metrics(self.symptom.scope)
        spans = split_into_episodes({*metrics.past_throttle_events, *self.symptom.all_events})
        start = next(span.start for span in spans if self.episode.start in span)
        if not metrics.past_consumed or start < min(metrics.past_throttle_events, default=start + 1):
            return None
        # A job may have started in the hour before its first throttle.
        return metrics.past_consumed.get((start // HOUR - 2) * HOUR, 0) / (60 * HOUR)

    def _is_bulk_load_new_in_history(self) -> bool:
        """Return whether single calls explain the consumption from before the throttling began."""
        symptom, prior_rate = self.symptom, self._historical_rate
        if prior_rate is None:
            return False
        served = symptom.traffic.count_served(self.minutes)
        single_calls = sum(count for operation, count in served.items() if not operation.is_bulk)
        single_rate = single_calls * symptom.request_size.average / (60 * len(self.minutes))
        return prior_rate - single_rate < MIN_APPLICATION_LOAD_SHARE * (symptom.capped_rate or 0)

    @cached_property
    def _ratios(self) -> Series:
        """The throttled share of the application's attempts, by minute."""
        return self._compute_ratios(self.minutes)

    def _compute_ratios(self, minutes: Sequence[Minute]) -> Series:
        return {m: ratio for m in minutes if (ratio := self._compute_application_ratio(m)) is not None}

    def _compute_application_ratio(self, minute: Minute) -> float | None:
        symptom, job_operations = self.symptom, self._job_operations
        served, throttled = symptom.traffic.count_served([minute]), symptom.traffic.count_throttled([minute])
        operations = served.keys() | throttled.keys()
        # No metric says whose items were throttled, so the application's batches share the overall ratio.
        has_application_batches = any(operation.is_batch for operation in operations - set(job_operations))
        if operations.isdisjoint(job_operations) or has_application_batches:
            return compute_throttle_ratio(symptom, [minute])
        return compute_call_ratio(symptom, [minute], job_operations)

    def _is_significant(self, minutes: Sequence[Minute]) -> bool:
        """Return whether the application had more throttles in `minutes` than two retried calls cause."""
        throttled = self.symptom.traffic.count_throttled(minutes)
        job_count = sum(throttled.get(operation, 0) for operation in self._job_operations)
        if any(operation.is_batch for operation in self._job_operations):
            return sum(throttled.values()) - job_count >= MIN_SIGNIFICANT_EVENTS
        return sum_series(self.symptom.all_events, minutes) - job_count >= MIN_SIGNIFICANT_EVENTS

    # Whether a retry could succeed

    def _is_outage(self, ratios: Series) -> bool:
        failing_minutes = [
            minute
            for minute, ratio in ratios.items()
            if ratio >= (RETRIED_OUTAGE_RATIO if self._has_headroom(minute) else OUTAGE_RATIO)
        ]
        is_immediate = any(
            minute > self.episode.start
            and minute - 1 in self.symptom.all_events
            and ratios[minute] >= IMMEDIATE_OUTAGE_RATIO
            and not self._has_headroom(minute)
            for minute in failing_minutes
        )
        is_sustained = len(failing_minutes) >= OUTAGE_MINUTES
        return (is_sustained or is_immediate) and self._is_significant(failing_minutes)

    def _compute_utilization(self, minute: Minute) -> float | None:
        """Return the share of the exceeded limit that was used. For a partition, this is an upper bound."""
        symptom, traffic = self.symptom, self.symptom.traffic
        if minute not in traffic.rate:
            return None
        rate = get_served_rate(symptom, minute)
        if symptom.limit is Limit.KEY_RANGE:
            partition_rate = rate - estimate_other_partitions_rate(traffic, minute)
            return partition_rate / PARTITION_UNITS_PER_SECOND[symptom.scope.direction]
        # The limit may have risen part-way through the minute.
        limits = [units for m in (minute - 1, minute) if (units := traffic.get_limit_units(symptom.limit, m))]
        return rate / min(limits) if limits else None

    def _has_headroom(self, minute: Minute) -> bool:
        utilization = self._compute_utilization(minute)
        return utilization is not None and utilization < BURST_UTILIZATION_THRESHOLD

    def _is_chronic(self, minute: Minute) -> bool:
        """Return whether `minute` continues hours of throttling that retries can absorb."""
        # Chronic throttling fluctuates, so a rise counts only if an adjacent throttled minute shares it.
        ratios = self._ratios
        adjacent_ratio = max((ratios[m] for m in (minute - 1, minute + 1) if m in ratios), default=1)
        if min(ratios[minute], adjacent_ratio) > self._max_chronic_ratio:
            return False
        if self._has_headroom(minute):
            return self._median_ratio < MAX_ABSORBED_RATIO
        # A partition's utilization is only an upper bound, so a moderate ratio decides.
        return self.symptom.limit is Limit.KEY_RANGE and self._median_ratio < RETRIED_OUTAGE_RATIO

    @cached_property
    def _median_ratio(self) -> float:
        return median(self._ratios.values())

    @cached_property
    def _max_chronic_ratio(self) -> float:
        """The highest ratio that is unchanged from hours ago, or -1 if the throttling is more recent."""
        events = self.symptom.all_events
        span = next(span for span in split_into_episodes(events) if self.minutes[-1] in span)
        if len(span) < MIN_CHRONIC_MINUTES:
            return -1
        older_ratios = self._compute_ratios([m for m in span[: len(span) // 2] if m in events]).values()
        if len(older_ratios) < OUTAGE_MINUTES:
            return -1
        # The 90th percentile, so that one earlier spike does not excuse a later outage.
        return MAX_CHRONIC_GROWTH_FACTOR * quantiles(older_ratios, n=10, method="inclusive")[-1]

    # Whether demand is hidden

    def _is_backlog_growing(self, minute: Minute) -> bool:
        """Return whether the application was held at the limit in `minute`, with more demand than that."""
        symptom, start = self.symptom, self.episode.start
        calls = symptom.traffic.count_served([start, minute])
        if symptom.limit is Limit.KEY_RANGE or not calls.keys().isdisjoint(self._job_operations):
            return False
        if not self._is_saturated(minute):
            return False
        rate = get_served_rate(symptom, minute)
        usual_rate = self._historical_rate if self._baseline.rate is None else self._baseline.rate
        if usual_rate is not None and usual_rate < MIN_APPLICATION_LOAD_SHARE * rate:
            return False  # a loader on an idle table
        prior_rates = [symptom.traffic.rate.get(m, 0) for m in range(start - EDGE_MINUTES, start + 1)]
        if rate <= (1 - OUTAGE_RATIO) * max(prior_rates):
            return True  # burst capacity, or an earlier limit, served the higher demand
        if self._ratios[minute] < MIN_NOTICEABLE_RATIO:
            return False
        # Without burst capacity, a step in demand shows only as far as the limit, and rarely ends just there.
        is_step = symptom.limit is not Limit.PROVISIONED and rate >= MIN_RISE_RATIO * prior_rates[0] > 0
        # Traffic varies, so only a backlog keeps every minute saturated for hours.
        return is_step or all(map(self._is_saturated, range(minute - MIN_CHRONIC_MINUTES + 1, minute)))

    def _is_saturated(self, minute: Minute) -> bool:
        utilization = self._compute_utilization(minute) if minute in self.symptom.all_events else None
        return utilization is not None and utilization >= MIN_BACKLOG_UTILIZATION
