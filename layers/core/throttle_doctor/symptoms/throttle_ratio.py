"""Measures the throttled share of attempts, in items and in calls. Each retry is an attempt."""

from collections.abc import Collection, Iterable, Sequence

from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.operations import Operation
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, sum_series
from throttle_doctor.symptoms.back_pressure import get_own_events
from throttle_doctor.symptoms.symptom import Symptom


def compute_throttle_ratio(symptom: Symptom, minutes: Iterable[Minute]) -> float | None:
    """Return the throttled share of the attempts in `minutes`, or None if unknown.

    With batches, return the larger of the share of items and the share of calls. Items miss single calls
    among large batches, and calls miss batches that are only partly throttled.
    """
    minutes = list(minutes)
    has_batches = symptom.traffic.count_batches(minutes)
    if not (has_batches or symptom.has_back_pressure):
        return _compute_item_ratio(symptom, minutes)
    call_ratio = compute_call_ratio(symptom, minutes)
    if call_ratio is not None and not has_batches:
        return call_ratio
    ratios = (call_ratio, _compute_item_ratio(symptom, minutes))
    return max((ratio for ratio in ratios if ratio is not None), default=None)


def compute_call_ratio(
    symptom: Symptom, minutes: Sequence[Minute], excluded_operations: Collection[Operation] = ()
) -> float | None:
    """Return the share of calls that the symptom's limit throttled, or None if no metric counts them."""
    traffic = symptom.traffic
    served, throttled = traffic.count_served(minutes), traffic.count_throttled(minutes)
    if not served:
        return None
    served_count, throttled_count = (
        sum(count for operation, count in counts.items() if operation not in excluded_operations)
        for counts in (served, throttled)
    )
    if not throttled_count:
        return 0
    if symptom.scope.direction is WRITE:
        served_count += sum_series(symptom.evidence.failed_conditions, minutes)
    samples = sum_series(symptom.evidence.get_metrics(symptom.scope).consumed_samples, minutes)
    if symptom.scope.direction is READ and samples > len(minutes):
        served_count = min(served_count, samples)  # the other reads went to another index, or to the table
    if published_rate := sum_series(traffic.rate, minutes):
        served_count *= _sum_served_rates(symptom, minutes) / published_rate
    attributed_share = _compute_attributed_share(symptom, minutes, sum(throttled.values()))
    return attributed_share * throttled_count / (throttled_count + served_count)


def get_served_rate(symptom: Symptom, minute: Minute) -> float:
    """Return the units per second served in `minute`, completed if the minute is only partly published."""
    return symptom.demand.served.get(minute, symptom.traffic.rate[minute])


def _sum_served_rates(symptom: Symptom, minutes: Sequence[Minute]) -> float:
    return sum(get_served_rate(symptom, minute) for minute in minutes if minute in symptom.traffic.rate)


def _compute_attributed_share(symptom: Symptom, minutes: Sequence[Minute], throttled_count: float) -> float:
    """Return the share of the table's `throttled_count` calls that the symptom's limit accounts for."""
    attributed_count = sum_series(symptom.all_events, minutes)
    if symptom.has_back_pressure:  # this also blocks writes that cause no event on the index
        table_events = get_own_events(symptom.evidence, CapacityScope(None, WRITE))
        attributed_count = max(attributed_count, throttled_count - sum_series(table_events, minutes))
    return min(1, attributed_count / throttled_count)


def _compute_item_ratio(symptom: Symptom, minutes: Sequence[Minute]) -> float | None:
    minutes = [minute for minute in minutes if minute in symptom.traffic.rate]
    if not minutes:
        return None
    event_count = sum_series(symptom.all_events, minutes)
    served_count = 60 * _sum_served_rates(symptom, minutes) / symptom.request_size.average
    return event_count / (event_count + served_count)
