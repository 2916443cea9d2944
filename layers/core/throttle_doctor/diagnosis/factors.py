"""Detects contributing factors: conditions that affect the advice without being the cause."""

from collections.abc import Callable

from throttle_doctor.diagnosis.causes.burst_checks import BURST_CREDIT_UTILIZATION_THRESHOLD
from throttle_doctor.formatting import capitalize_first, format_estimate, format_percent, format_range
from throttle_doctor.model.finding import Factor
from throttle_doctor.model.limits import READ, UNIT_BYTES, WRITE, Limit
from throttle_doctor.model.operations import Operation
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import sum_series
from throttle_doctor.symptoms.formatting import format_minute
from throttle_doctor.symptoms.symptom import Symptom

# Below these thresholds, a factor applies to most tables and would not change what the reader does.
MIN_LARGE_ITEM_UNITS = 4
MIN_WIDE_ENTRY_UNITS = 1.5
MIN_SCAN_SHARE = 0.2
MIN_REPLICATED_SHARE = 0.1
MIN_RETRY_ATTEMPTS = 1.5


def detect_batch_writes(symptom: Symptom) -> str | None:
    """Batch writes that are throttled with no error."""
    if symptom.scope.direction is not WRITE or not symptom.traffic.count_batches(symptom.events):
        return None
    return (
        "Possible silent data loss: a batch succeeds even when some of its items are throttled. "
        "Check that the caller retries UnprocessedItems, or the statements that failed."
    )


def detect_scans(symptom: Symptom) -> str | None:
    """Scans among the throttled reads."""
    throttled = symptom.traffic.count_throttled(symptom.events)
    share = throttled.get(Operation("Scan", READ), 0) / (sum(throttled.values()) or 1)
    if share < MIN_SCAN_SHARE:
        return None
    return (
        f"Scans are {format_percent(share)} of the table's throttled reads. A scan pays for every item "
        "that it reads, filtered out or not: use a Query or an export to S3, or pace it with Limit."
    )


def detect_large_items(symptom: Symptom) -> str | None:
    """Large items, or reads that return many."""
    units, direction = symptom.request_size.average, symptom.scope.direction
    has_scans = Operation("Scan", READ) in symptom.traffic.count_served(symptom.events)
    if units < MIN_LARGE_ITEM_UNITS or has_scans or not symptom.request_size.is_uniform:
        return None
    size = f"{format_estimate(units)} units ({format_estimate(units * UNIT_BYTES[direction] / 1024)} KB)"
    if direction is READ:
        return (
            f"Each read costs about {size}. "
            "A projection expression does not lower that; smaller items or pages do."
        )
    return (
        f"Each write costs about {size}. An update pays for the whole item, so split off what changes often."
    )


def detect_local_index(symptom: Symptom) -> str | None:
    """An LSI, which keeps a partition key's items from being split."""
    if symptom.limit is not Limit.KEY_RANGE or symptom.scope.index or not symptom.table.local_indexes:
        return None
    return "The table has a local secondary index, so DynamoDB cannot split the items of one partition key."


def detect_index_backfill(symptom: Symptom) -> str | None:
    """A new index that is being backfilled."""
    backfilling_indexes = [
        resource.index for resource in symptom.table.resources if resource.backfilling and resource.index
    ]
    if not backfilling_indexes or symptom.scope.direction is not WRITE:
        return None
    return (
        f"Index {backfilling_indexes[0]} is being backfilled. That takes write capacity, "
        "can throttle the table's writes, and is not auto scaled until it ends."
    )


def detect_replicated_writes(symptom: Symptom) -> str | None:
    """Writes that other Regions replicate to a global table."""
    metrics = symptom.evidence.get_metrics(CapacityScope(None, symptom.scope.direction))
    share = sum_series(metrics.replicated, symptom.events) / (
        sum_series(metrics.consumed, symptom.events) or 1
    )
    if share < MIN_REPLICATED_SHARE:
        return None
    return (
        f"{capitalize_first(format_percent(share))} of the writes were replicated from other Regions. "
        "Look for the source there too."
    )


def detect_wide_projection(symptom: Symptom) -> str | None:
    """An index that copies every attribute of large items."""
    scope, units = symptom.scope, symptom.request_size.average
    if (
        not scope.index
        or scope.direction is READ
        or symptom.table.get_resource(scope.index).projection != "ALL"
        or units < MIN_WIDE_ENTRY_UNITS
    ):
        return None
    return (
        f"The index projects all attributes, at about {format_estimate(units)} units a write. "
        "Keys alone would cost 1."
    )


def detect_burst_credit(symptom: Symptom) -> str | None:
    """Burst credit that hid the overload until it ran out."""
    burst_minutes = 0
    while (
        symptom.traffic.compute_utilization(symptom.first_minute - burst_minutes - 1) or 0
    ) > BURST_CREDIT_UTILIZATION_THRESHOLD:
        burst_minutes += 1
    if symptom.limit is not Limit.PROVISIONED or not burst_minutes:
        return None
    return (
        f"Traffic was above capacity from {format_minute(symptom, symptom.first_minute - burst_minutes)}. "
        "Burst credit hid that until it ran out."
    )


def detect_retries(symptom: Symptom) -> str | None:
    """Retries that inflate the count."""
    min_attempts, _, max_attempts = symptom.demand.attempts
    if min_attempts < MIN_RETRY_ATTEMPTS or not symptom.request_size.is_uniform:
        return None
    return (
        f"Retries inflate the count: callers made {format_range(min_attempts, max_attempts)} "
        "attempts at each refused request."
    )


def detect_leftover_scaling(symptom: Symptom) -> str | None:
    """Scalable targets that were left on an on-demand table."""
    has_target = any(scaling.scope == symptom.scope for scaling in symptom.evidence.scaling)
    if not symptom.table.on_demand or not has_target:
        return None
    return "An auto scaling target is left from provisioned mode. It has no effect on an on-demand table."


# Each key is the factor's public `id`, and each function's docstring is its description in docs/causes.md.
FACTORS: dict[str, Callable[[Symptom], str | None]] = {
    "batch_writes": detect_batch_writes,
    "scans": detect_scans,
    "large_items": detect_large_items,
    "local_index": detect_local_index,
    "index_backfill": detect_index_backfill,
    "replicated_writes": detect_replicated_writes,
    "wide_projection": detect_wide_projection,
    "burst_credit": detect_burst_credit,
    "retries": detect_retries,
    "leftover_scaling": detect_leftover_scaling,
}


def detect_factors(symptom: Symptom) -> tuple[Factor, ...]:
    if not symptom.events:
        return ()
    return tuple(
        Factor(factor_id, text) for factor_id, detect in FACTORS.items() if (text := detect(symptom))
    )
