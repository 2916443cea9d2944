"""Estimates the capacity units per throttle event: those of an item, or of a Query or Scan page."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from throttle_doctor.model.limits import MIN_REQUEST_UNITS, READ, UNIT_BYTES, WRITE
from throttle_doctor.model.operations import Operation
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, sum_series
from throttle_doctor.symptoms.traffic import Traffic

MIN_TRANSACTION_UNITS = 2  # for the smallest item

# A read operation is larger than average if its share of throttled requests is this many times its share of
# served requests.
MIN_OVERREPRESENTATION_RATIO = 2

# A bulk job fills its batches. Batches below this share of the maximum size are the application's.
MIN_JOB_BATCH_SHARE = 0.5

# Fewer batches than this may be a job's setup.
MIN_SAMPLED_BATCHES = 20


class RequestSize(NamedTuple):
    average: float
    smallest: float  # the lower bound for the throttled requests
    largest: float

    @property
    def is_uniform(self) -> bool:
        return self.smallest == self.largest


def estimate_request_size(traffic: Traffic, throttled_minutes: Sequence[Minute]) -> RequestSize:
    minutes = [minute for minute in throttled_minutes if minute in traffic.rate]
    average = estimate_average_units(traffic, minutes) or max(1, _estimate_item_units(traffic))
    served = traffic.count_served(minutes)
    # A transaction is one request, but each of its items is a throttle event.
    transaction_count = sum(count for operation, count in served.items() if operation.is_transaction)
    smallest = (
        min(average, MIN_TRANSACTION_UNITS) if transaction_count > sum(served.values()) / 2 else average
    )
    return RequestSize(average, smallest, _estimate_largest_throttled_units(traffic, minutes, average))


def estimate_average_units(traffic: Traffic, minutes: Sequence[Minute]) -> float | None:
    """Return the average units per item or page in `minutes`, or None if no metric counts the requests."""
    metrics, served = traffic.evidence.get_metrics(traffic.scope), traffic.count_served(minutes)
    consumed = sum_series(metrics.consumed, minutes)
    samples = sum_series(metrics.consumed_samples, minutes)
    if samples <= len(minutes):
        samples = 0  # a minute published as a single value does not give a request count
    table_requests = sum(served.values()) + _estimate_uncounted_writes(traffic, minutes)
    extra_batch_items = sum(count * (operation.items_per_request - 1) for operation, count in served.items())

    if traffic.scope.index and traffic.scope.direction is WRITE:
        # An index keeps writing while its table's requests are throttled, so those do not measure it. Whether
        # it has a sample for each item of a batch is unknown, so batches rely on `min_units` below.
        items = samples * (1 + extra_batch_items / (table_requests or 1))
    else:
        # Both overstate the scope's requests: samples include idle zeros, and the table has other scopes.
        requests = min(filter(None, (samples, table_requests)), default=0)
        items = requests + extra_batch_items if requests else 0
    if not items:
        return None
    min_units = (
        _estimate_item_units(traffic) if extra_batch_items else MIN_REQUEST_UNITS[traffic.scope.direction]
    )
    # An average cannot exceed the largest request, however many requests the counts have missed.
    largest_units = max(metrics.largest_request.get(minute, 0) for minute in minutes) or math.inf
    return max(min(consumed / items, largest_units), min_units)


def has_small_batches(traffic: Traffic, operation: Operation, unthrottled_minutes: Sequence[Minute]) -> bool:
    """Return whether the calls of `operation` consumed too few units to be a bulk job's full batches.

    Throttled minutes cannot show this, because a retry resends only the unprocessed items.
    """
    direction = traffic.scope.direction
    batch_count = traffic.count_served(unthrottled_minutes).get(operation, 0)
    if not operation.is_batch or batch_count < MIN_SAMPLED_BATCHES:
        return False
    table_metrics = traffic.evidence.get_metrics(CapacityScope(None, direction))
    max_item_count = sum_series(table_metrics.consumed, unthrottled_minutes) / MIN_REQUEST_UNITS[direction]
    return 0 < max_item_count < MIN_JOB_BATCH_SHARE * operation.items_per_request * batch_count


def _estimate_uncounted_writes(traffic: Traffic, minutes: Sequence[Minute]) -> float:
    """Estimate the failed conditional writes and replicated writes in `minutes`.

    Both consume units, but are not counted as successful requests.
    """
    if traffic.scope.direction is READ:
        return 0
    evidence = traffic.evidence
    failed_count = sum_series(evidence.failed_conditions, minutes)
    table_metrics = evidence.get_metrics(CapacityScope(None, WRITE))
    replicated = sum_series(table_metrics.replicated, minutes)
    local_units = sum_series(table_metrics.consumed, minutes) - replicated
    local_requests = failed_count + sum(traffic.count_served(minutes).values())
    if local_units <= 0 or not local_requests:
        return failed_count + replicated / _estimate_item_units(traffic)
    # Every Region writes the same items, so assume that replicated writes are the size of local ones.
    return failed_count + local_requests * replicated / local_units


def _estimate_largest_throttled_units(traffic: Traffic, minutes: Sequence[Minute], average: float) -> float:
    """Return an upper estimate of the units per throttled request.

    Large reads are throttled first, and may be few among many small ones.
    """
    metrics = traffic.evidence.get_metrics(traffic.scope)
    served, throttled = traffic.count_served(minutes), traffic.count_throttled(minutes)
    max_request_units = max((metrics.largest_request.get(minute, 0) for minute in minutes), default=0)
    largest = average
    for operation in (operation for operation in throttled if operation.can_read_index):
        share_of_throttled = throttled[operation] / sum(throttled.values())
        share_of_served = served.get(operation, 0) / (sum(served.values()) or 1)
        if share_of_throttled > MIN_OVERREPRESENTATION_RATIO * share_of_served:
            units = min(
                max_request_units, sum_series(metrics.consumed, minutes) / max(1, served.get(operation, 0))
            )
            largest = max(largest, share_of_throttled * units + (1 - share_of_throttled) * average)
    return largest


def _estimate_item_units(traffic: Traffic) -> float:
    """Return the minimum units for an item of average size, which corrects for batches that are not full."""
    resource, direction = traffic.evidence.table.get_resource(traffic.scope.index), traffic.scope.direction
    blocks = (
        math.ceil(resource.size_bytes / resource.item_count / UNIT_BYTES[direction])
        if resource.item_count
        else 1
    )
    return max(1, blocks) * MIN_REQUEST_UNITS[direction]
