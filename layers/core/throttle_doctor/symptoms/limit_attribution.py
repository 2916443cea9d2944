"""Attributes each throttle event to a limit, from reason metrics or else from consumption and settings."""

from collections import Counter, defaultdict
from enum import Enum, auto
from statistics import median

from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, Limit
from throttle_doctor.model.time_series import Minute, Series, add_series, sum_series
from throttle_doctor.symptoms.baseline import compute_baseline
from throttle_doctor.symptoms.episodes import split_into_episodes
from throttle_doctor.symptoms.traffic import Traffic

# Consumption at this share of a limit counts as capped by it, because DynamoDB's limiters are not exact.
SATURATION_THRESHOLD = 0.85

# If reason metrics cover this share of a minute's events, the most frequent reason gets the remainder.
MIN_REPORTED_SHARE = 1 / 3

# Below this share of a limit, a minute's traffic would fit even if it all arrived in one second.
IDLE_UTILIZATION = 1 / 60

# Evenly spread load cannot give one key more than this share of the throttle events.
MIN_HOT_KEY_EVENT_SHARE = 0.2


class AttributionBasis(Enum):
    REPORTED = auto()  # a reason metric names the limit
    INFERRED = auto()  # consumption was at the limit
    GUESSED = auto()  # no other limit fits


type LimitAttribution = dict[tuple[Limit, AttributionBasis], Series]


def classify_events_by_limit(traffic: Traffic, events: Series) -> LimitAttribution:
    """Split `events` into one series for each limit and attribution basis."""
    reasons = _get_corrected_reasons(traffic)
    attribution: LimitAttribution = defaultdict(dict)
    unattributed: Series = {}
    for minute, count in events.items():
        reported = {limit: series[minute] for limit, series in reasons.items() if series.get(minute)}
        for limit, reported_count in reported.items():
            attribution[limit, AttributionBasis.REPORTED][minute] = reported_count
        remainder = count - sum(reported.values())
        if remainder < 1:
            continue
        if reported and sum(reported.values()) >= MIN_REPORTED_SHARE * count:
            top_limit = max(reported, key=reported.__getitem__)
            attribution[top_limit, AttributionBasis.REPORTED][minute] += remainder
        elif saturated_limit := find_saturated_limit(traffic, minute):
            attribution[saturated_limit, AttributionBasis.INFERRED][minute] = remainder
        else:
            unattributed[minute] = remainder
    _assign_unattributed_events(traffic, unattributed, attribution)
    return dict(attribution)


def _get_corrected_reasons(traffic: Traffic) -> dict[Limit, Series]:
    """Return the reason metrics, reclassifying key range events as provisioned if capacity is short.

    Partitions are sized for the capacity, so burst capacity lets evenly spread traffic reach their limits.
    """
    reasons = traffic.evidence.get_metrics(traffic.scope).reasons
    key_range = reasons.get(Limit.KEY_RANGE, {})
    over_capacity_minutes = {
        minute
        for episode in split_into_episodes(key_range)
        if _is_above_capacity(traffic, episode) and not _may_have_hot_partition(traffic, episode)
        for minute in episode
    }
    if not over_capacity_minutes:
        return reasons
    reclassified = {minute: events for minute, events in key_range.items() if minute in over_capacity_minutes}
    return reasons | {
        Limit.PROVISIONED: add_series([reasons.get(Limit.PROVISIONED, {}), reclassified]),
        Limit.KEY_RANGE: {
            minute: events for minute, events in key_range.items() if minute not in over_capacity_minutes
        },
    }


def _may_have_hot_partition(traffic: Traffic, episode: range) -> bool:
    """Return whether skewed load could explain the key range events, which more capacity would not fix."""
    partition_limit = PARTITION_UNITS_PER_SECOND[traffic.scope.direction]
    peak_rate = max(traffic.rate.get(minute, 0) for minute in episode)
    if peak_rate < SATURATION_THRESHOLD * partition_limit:
        return False
    report = traffic.evidence.find_key_report(traffic.scope.index)
    top_key_counts = max(
        (key.counts for key in (report.throttled if report else ())),
        key=lambda counts: sum_series(counts, episode),
        default={},
    )
    reported_minutes = [minute for minute in episode if minute in top_key_counts]
    top_key_events = sum_series(top_key_counts, reported_minutes)
    if top_key_events > MIN_HOT_KEY_EVENT_SHARE * sum_series(traffic.events, reported_minutes):
        return True
    has_one_partition = max(traffic.capacity.get(minute, 0) for minute in episode) <= partition_limit
    baseline = compute_baseline(traffic, episode.start)
    return not (has_one_partition or baseline.is_rise_distributed(peak_rate, partition_limit))


def _is_above_capacity(traffic: Traffic, episode: range) -> bool:
    utilizations = {
        minute: share for minute in episode if (share := traffic.compute_utilization(minute)) is not None
    }
    complete_utilizations = [
        share
        for minute, share in utilizations.items()
        if minute > episode.start and traffic.is_minute_complete(minute)
    ]
    if complete_utilizations:
        return median(complete_utilizations) > 1
    # A partly throttled or partly published minute can only understate utilization.
    return max(utilizations.values(), default=0) > 1


def _assign_unattributed_events(
    traffic: Traffic, unattributed: Series, attribution: LimitAttribution
) -> None:
    """Add the `unattributed` events to `attribution`, under the dominant limit or else a guessed one.

    An episode's first and last minutes are only partly throttled, so they take the limit of the others.
    """
    totals: Counter[Limit] = Counter()
    for (limit, _), series in attribution.items():
        totals[limit] += round(sum(series.values()))
    is_mostly_attributed = totals.total() >= sum(
        n for minute, n in unattributed.items() if traffic.is_minute_complete(minute)
    )
    # Iterate oldest first, so that incomplete minutes can also inherit a guessed limit.
    for minute, events in unattributed.items():
        if totals and (is_mostly_attributed or not traffic.is_minute_complete(minute)):
            limit = totals.most_common(1)[0][0]
            is_guess = all(
                (limit, basis) not in attribution
                for basis in (AttributionBasis.REPORTED, AttributionBasis.INFERRED)
            )
            basis = AttributionBasis.GUESSED if is_guess else AttributionBasis.INFERRED
            attribution[limit, basis][minute] = events
        else:
            limit = _infer_unsaturated_limit(traffic, minute)
            attribution[limit, AttributionBasis.GUESSED][minute] = events
            totals[limit] += round(events)
            is_mostly_attributed = False


def find_saturated_limit(traffic: Traffic, minute: Minute) -> Limit | None:
    """Return the table- or index-wide limit that consumption had reached in `minute`, or None."""
    rate, direction = traffic.rate.get(minute, 0), traffic.scope.direction
    if minute in traffic.capacity:
        return (
            Limit.PROVISIONED if (traffic.compute_utilization(minute) or 0) >= SATURATION_THRESHOLD else None
        )
    if not traffic.evidence.table.on_demand:
        return None
    quota = traffic.evidence.get_table_quota_at_rate(direction, rate)
    maximum = traffic.on_demand_max.get(minute)
    if maximum and maximum <= quota and rate >= SATURATION_THRESHOLD * maximum:
        return Limit.ON_DEMAND_MAX
    warm = traffic.evidence.table.get_throughput(traffic.scope).warm
    if warm and warm < quota and SATURATION_THRESHOLD * warm <= rate < (warm + quota) / 2:
        return Limit.KEY_RANGE
    return Limit.ACCOUNT if rate >= SATURATION_THRESHOLD * quota else None


def _infer_unsaturated_limit(traffic: Traffic, minute: Minute) -> Limit:
    """Return the most likely limit for a minute in which no table- or index-wide limit was reached."""
    if minute not in traffic.rate:
        return Limit.UNKNOWN
    rate, partition_limit = traffic.rate[minute], PARTITION_UNITS_PER_SECOND[traffic.scope.direction]
    is_partition_saturated = rate >= SATURATION_THRESHOLD * partition_limit
    if minute in traffic.capacity:
        if is_partition_saturated:
            return Limit.KEY_RANGE
        return Limit.PROVISIONED if rate >= IDLE_UTILIZATION * traffic.capacity[minute] else Limit.UNKNOWN
    if not traffic.evidence.table.on_demand:
        return Limit.UNKNOWN
    maximum = traffic.on_demand_max.get(minute)
    if not maximum or is_partition_saturated:
        return Limit.KEY_RANGE
    return (
        Limit.ON_DEMAND_MAX
        if maximum < partition_limit and rate >= IDLE_UTILIZATION * maximum
        else Limit.UNKNOWN
    )
