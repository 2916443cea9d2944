"""Bounds the load that a throttled partition served, which no metric reports."""

from throttle_doctor.model.limits import MIN_REQUEST_UNITS, MIN_SIGNIFICANT_EVENTS, WRITE
from throttle_doctor.model.time_series import Minute, sum_series
from throttle_doctor.symptoms.traffic import Traffic


def estimate_other_partitions_rate(traffic: Traffic, minute: Minute) -> float:
    """Return a lower bound on the units per second that unthrottled partitions served in `minute`.

    A saturated partition throttles every operation at the same ratio, which is at least that of the most
    throttled operation. That bounds the calls that it served, so the remaining calls went elsewhere.
    """
    scope, served, throttled = (
        traffic.scope,
        traffic.count_served([minute]),
        traffic.count_throttled([minute]),
    )
    throttled_count = sum(throttled.values())
    # Calls do not measure an index's writes, a batch's items, or writes that fail their condition.
    if (
        (scope.index and scope.direction is WRITE)
        or any(operation.is_batch for operation in served)
        or minute in traffic.evidence.failed_conditions
        or throttled_count < MIN_SIGNIFICANT_EVENTS
    ):
        return 0
    operation = max(throttled, key=throttled.__getitem__)
    if operation not in served:
        return 0
    max_partition_calls = throttled_count * served[operation] / throttled[operation]
    samples = sum_series(traffic.evidence.get_metrics(scope).consumed_samples, [minute])
    other_calls = min(sum(served.values()), samples) - max_partition_calls
    return max(0, other_calls) * MIN_REQUEST_UNITS[scope.direction] / 60
