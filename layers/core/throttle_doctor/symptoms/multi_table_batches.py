"""Infers batches that name several tables. Their latency metric has no table, so no series counts them."""

from throttle_doctor.model.evidence import Evidence, EvidenceSource, cache_per_evidence
from throttle_doctor.model.limits import WRITE, Direction
from throttle_doctor.model.operations import Operation, list_operations
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Series, add_series

# Consumption has one sample for each request, and up to one idle zero for each second.
MAX_IDLE_SAMPLES = 60

# The two metrics may assign a request to adjacent minutes, so their counts differ by up to this share.
MAX_COUNT_ERROR_SHARE = 0.02

# A single-item call causes one throttle event. Above this many for each throttled call, there are batches.
MAX_EVENTS_PER_SINGLE_CALL = 1.2


@cache_per_evidence
def infer_multi_table_batches(evidence: Evidence, direction: Direction) -> dict[Operation, Series]:
    """Return the table's requests that consumed units but are in no operation's count, as a batch series."""
    metrics = evidence.get_metrics(CapacityScope(None, direction))
    if evidence.is_source_missing(EvidenceSource.REQUESTS) or any(metrics.replicated.values()):
        return {}
    operations = list_operations(None, direction)
    counted = add_series(
        [
            *(evidence.served_requests.get(operation.key, {}) for operation in operations),
            evidence.failed_conditions if direction is WRITE else {},
        ]
    )
    scope_events = [
        other.get_events() for other in evidence.scope_metrics if other.scope.direction is direction
    ]
    # Events without a throttled call prove that there are batches, unless something else explains them.
    is_ambiguous = any(events for events in scope_events if events is not metrics.get_events()) or any(
        operation.key in evidence.served_requests
        for operation in operations
        if operation.is_batch or operation.is_transaction
    )
    idle_samples = MAX_IDLE_SAMPLES if is_ambiguous else 0
    uncounted = {
        minute: excess
        for minute, samples in metrics.consumed_samples.items()
        if metrics.consumed.get(minute)
        and (excess := samples - counted.get(minute, 0))
        > (idle_samples + MAX_COUNT_ERROR_SHARE * samples if minute in counted else 0)
    }
    throttled_calls = add_series(
        evidence.throttled_requests.get(operation.key, {}) for operation in operations
    )
    # The table's events may duplicate an index's, so they are not summed.
    events = max(scope_events, key=lambda series: sum(series.values()), default={})
    minutes = [minute for minute in events if minute in metrics.consumed_samples]
    batch_minute_count = sum(
        minute in uncounted and events[minute] > MAX_EVENTS_PER_SINGLE_CALL * throttled_calls.get(minute, 0)
        for minute in minutes
    )
    # Late publishing gives the same signs, but only in the newest minute.
    if batch_minute_count <= len(minutes) / 2 or len(uncounted) == 1:
        return {}
    return {Operation("BatchWriteItem" if direction is WRITE else "BatchGetItem", direction): uncounted}
