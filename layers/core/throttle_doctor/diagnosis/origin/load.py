"""Classifies the change in load from the table's own metrics. The first matching detector wins."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from throttle_doctor.formatting import capitalize_first, format_estimate, format_percent
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, WRITE, Limit
from throttle_doctor.model.operations import Operation
from throttle_doctor.model.origin import LoadKind, Origin
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, sum_series, to_datetime
from throttle_doctor.symptoms.baseline import MIN_RISE_RATIO
from throttle_doctor.symptoms.capacity_decreases import find_causal_decrease
from throttle_doctor.symptoms.formatting import format_minute, get_unit_label
from throttle_doctor.symptoms.request_size import estimate_average_units, has_small_batches
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.traffic import RequestCounts

MAJORITY_SHARE = 0.5

# An operation is new if its baseline request rate is at most this share of its current rate.
MAX_NEW_LOAD_BASELINE_RATIO = 0.1

# A job that consumes less than this share of the scope's capacity did not saturate it.
MIN_JOB_SHARE = 0.25

# Units are rounded up, so significantly larger items cost at least this many times as much.
MIN_ITEM_GROWTH_RATIO = 1.4


class LoadChange(NamedTuple):
    kind: LoadKind | None = None
    sentence: str = ""
    operation: str | None = None
    start_minute: Minute | None = None

    @property
    def origin(self) -> Origin:
        return Origin(
            self.kind, self.operation, None if self.start_minute is None else to_datetime(self.start_minute)
        )


def classify_load_change(symptom: Symptom) -> LoadChange:
    if not symptom.events:
        return LoadChange()
    return next(filter(None, (detect(symptom) for detect in LOAD_DETECTORS)), LoadChange())


def detect_backfill(symptom: Symptom) -> LoadChange | None:
    scope = symptom.scope
    if scope.direction is not WRITE or not symptom.table.get_resource(scope.index).backfilling:
        return None
    sentence = f"Index {scope.index} is new, and its backfill takes all the write capacity that it is given."
    return LoadChange(LoadKind.BACKFILL, sentence, start_minute=_get_rise_start(symptom))


def detect_limit_decrease(symptom: Symptom) -> LoadChange | None:
    decrease = find_causal_decrease(symptom)
    if not decrease:
        return None
    return LoadChange(
        LoadKind.SETTINGS, "The load did not cause this: someone lowered the limit.", start_minute=decrease.at
    )


def detect_replication(symptom: Symptom) -> LoadChange | None:
    if symptom.scope.direction is not WRITE:
        return None
    table_metrics = symptom.evidence.get_metrics(CapacityScope(None, WRITE))
    throttled_minutes, baseline_minutes = symptom.representative_minutes, symptom.baseline.minutes
    replicated = sum_series(table_metrics.replicated, throttled_minutes)
    consumed = sum_series(table_metrics.consumed, throttled_minutes)
    if replicated <= MAJORITY_SHARE * consumed:
        return None
    share = replicated / (consumed or replicated)
    # Local writes must not have risen. In a Region that only receives replicated writes, they stay at zero.
    if baseline_minutes:
        baseline_replicated = sum_series(table_metrics.replicated, baseline_minutes)
        baseline_local_units = sum_series(table_metrics.consumed, baseline_minutes) - baseline_replicated
        local_units_per_minute = (consumed - replicated) / len(throttled_minutes)
        if local_units_per_minute > MIN_RISE_RATIO * baseline_local_units / len(baseline_minutes):
            return None
    if not has_load_risen(symptom):
        return None
    sentence = (
        f"Writes from other Regions rose{_format_rise_time(symptom)}, "
        f"and take {format_percent(share)} of the capacity."
    )
    return LoadChange(LoadKind.REPLICATION, sentence, start_minute=_get_rise_start(symptom))


def detect_failed_conditions(symptom: Symptom) -> LoadChange | None:
    throttled_minutes = symptom.representative_minutes
    failed_count = sum_series(symptom.evidence.failed_conditions, throttled_minutes)
    served = symptom.traffic.count_served(throttled_minutes)
    write_count = failed_count + sum(
        requests * operation.items_per_request for operation, requests in served.items()
    )
    # A write that fails its condition never reaches an index.
    if symptom.scope != CapacityScope(None, WRITE) or failed_count <= MAJORITY_SHARE * write_count:
        return None
    sentence = (
        f"{capitalize_first(format_percent(failed_count / write_count))} of the writes fail their condition, "
        "as when callers poll a lock. Each still costs a whole write."
    )
    return LoadChange(
        LoadKind.FAILED_CONDITIONS, sentence, _find_top_rising_operation(symptom), _get_rise_start(symptom)
    )


def detect_job(symptom: Symptom) -> LoadChange | None:
    traffic, baseline_minutes = symptom.traffic, symptom.baseline.minutes
    current_counts = _compute_counts_per_minute(traffic.count_served, symptom.representative_minutes)
    baseline_counts = _compute_counts_per_minute(traffic.count_served, baseline_minutes)
    # Without a baseline, batches may be normal traffic. A Scan always counts as a job.
    bulk_operations = [
        operation
        for operation in current_counts
        if operation.name == "Scan" or (operation.is_batch and baseline_minutes)
    ]
    new_operations = [
        operation
        for operation in bulk_operations
        if baseline_counts.get(operation, 0) <= MAX_NEW_LOAD_BASELINE_RATIO * current_counts[operation]
        and not has_small_batches(
            traffic, operation, range(symptom.baseline.rise_start, symptom.first_minute)
        )
    ]
    if not new_operations:
        return None
    operation = max(
        new_operations, key=lambda operation: current_counts[operation] * operation.items_per_request
    )
    share = _estimate_capacity_share(symptom, operation, current_counts, baseline_counts)
    if share < MIN_JOB_SHARE:
        return None
    subject = "A Scan" if operation.name == "Scan" else f"A {operation.name} job"
    start = f"began{_format_rise_time(symptom)} and " if baseline_minutes else ""
    verb = "takes" if symptom.is_ongoing else "took"
    sentence = f"{subject} {start}{verb} {format_percent(share)} of the capacity."
    return LoadChange(LoadKind.JOB, sentence, operation.name, _get_rise_start(symptom))


def _estimate_capacity_share(
    symptom: Symptom, operation: Operation, current_counts: RequestCounts, baseline_counts: RequestCounts
) -> float:
    """Estimate the share of consumption due to `operation`, as what the other requests do not account for.

    No metric splits consumption by operation.
    """
    metrics, throttled_minutes = symptom.evidence.get_metrics(symptom.scope), symptom.representative_minutes
    consumed = sum_series(metrics.consumed, throttled_minutes) / len(throttled_minutes)
    if not consumed:
        return 0
    other_request_count = sum(current_counts.values()) - current_counts[operation]
    baseline_other_request_count = sum(baseline_counts.values()) - baseline_counts.get(operation, 0)
    if baseline_other_request_count:
        other_units = 60 * (symptom.baseline.rate or 0) * other_request_count / baseline_other_request_count
    else:
        other_units = other_request_count  # assume one unit per request
    # The job may be on another index, in which case this scope shows none of its large requests.
    max_request_units = max(
        (metrics.largest_request.get(minute, 0) for minute in throttled_minutes), default=0
    )
    max_job_units = (
        current_counts[operation] * operation.items_per_request * max_request_units
        if max_request_units
        else consumed
    )
    return min(consumed - other_units, max_job_units) / consumed


def detect_larger_items(symptom: Symptom) -> LoadChange | None:
    traffic, throttled_minutes = symptom.traffic, symptom.representative_minutes
    baseline_size = estimate_average_units(traffic, symptom.baseline.minutes)
    size = estimate_average_units(traffic, throttled_minutes)
    if not baseline_size or not size or size < MIN_ITEM_GROWTH_RATIO * baseline_size:
        return None
    current_counts = _compute_counts_per_minute(traffic.count_served, throttled_minutes)
    baseline_counts = _compute_counts_per_minute(traffic.count_served, symptom.baseline.minutes)
    count_tolerance = MAX_NEW_LOAD_BASELINE_RATIO * sum(current_counts.values())
    if any(
        count > MIN_RISE_RATIO * baseline_counts.get(operation, 0) + count_tolerance
        for operation, count in current_counts.items()
    ):
        return None  # the larger requests belong to another operation, whose count rose
    sentence = (
        f"There are no more requests than before, but{_format_rise_time(symptom)} each went from about "
        f"{format_estimate(baseline_size)} to {format_estimate(size)} units."
    )
    busiest_operation = max(current_counts, key=current_counts.__getitem__).name if current_counts else None
    return LoadChange(LoadKind.LARGER_ITEMS, sentence, busiest_operation, _get_rise_start(symptom))


def detect_more_requests(symptom: Symptom) -> LoadChange | None:
    baseline_rate = symptom.baseline.rate
    if baseline_rate is None or not has_load_risen(symptom):
        return None
    operation = _find_top_rising_operation(symptom)
    requests = f"{operation} requests" if operation else "Requests"
    baseline_text = f"{format_estimate(baseline_rate)} {get_unit_label(symptom)}"
    sentence = f"{requests} rose{_format_rise_time(symptom)}, from the usual {baseline_text}."
    return LoadChange(LoadKind.MORE_REQUESTS, sentence, operation, _get_rise_start(symptom))


LOAD_DETECTORS: tuple[Callable[[Symptom], LoadChange | None], ...] = (
    detect_backfill,
    detect_limit_decrease,
    detect_replication,
    detect_failed_conditions,
    detect_job,
    detect_larger_items,
    detect_more_requests,
)


def _get_rise_start(symptom: Symptom) -> Minute | None:
    return symptom.baseline.rise_start if symptom.baseline.minutes else None


def _format_rise_time(symptom: Symptom) -> str:
    return f" at {format_minute(symptom, symptom.baseline.rise_start)}" if symptom.baseline.minutes else ""


def has_load_risen(symptom: Symptom) -> bool:
    baseline_rate = symptom.baseline.rate
    if baseline_rate is None or symptom.capped_rate is None:
        return False
    rise = max(symptom.demand.likely.get(minute, 0) for minute in symptom.events) - baseline_rate
    # On a busy table, a rise that saturates one partition is a small share of the total.
    is_partition_saturated = (
        symptom.limit is Limit.KEY_RANGE and rise >= PARTITION_UNITS_PER_SECOND[symptom.scope.direction]
    )
    return rise > (MIN_RISE_RATIO - 1) * baseline_rate or is_partition_saturated


def _compute_counts_per_minute(
    count_requests: Callable[[Sequence[Minute]], RequestCounts], minutes: Sequence[Minute]
) -> RequestCounts:
    return {operation: requests / len(minutes) for operation, requests in count_requests(minutes).items()}


def _find_top_rising_operation(symptom: Symptom) -> str | None:
    traffic, throttled_minutes = symptom.traffic, symptom.representative_minutes
    baseline_counts = _compute_counts_per_minute(traffic.count_served, symptom.baseline.minutes)
    served = _compute_counts_per_minute(traffic.count_served, throttled_minutes)
    throttled = _compute_counts_per_minute(traffic.count_throttled, throttled_minutes)
    rises = {
        operation: (
            served.get(operation, 0) + throttled.get(operation, 0) - baseline_counts.get(operation, 0)
        )
        * operation.items_per_request
        for operation in (*served, *throttled)
    }
    return max(rises, key=rises.__getitem__).name if max(rises.values(), default=0) > 0 else None
