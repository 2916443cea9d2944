"""Chooses the write rate of a bulk load, and describes DynamoDB's import features as alternatives."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, WRITE
from throttle_doctor.model.table import Table
from throttle_doctor.plan.headroom import USABLE_SPARE_FRACTION, compute_headrooms
from throttle_doctor.plan.load import PlannedLoad, compute_capacity_usage
from throttle_doctor.remediation.planner.requirement import round_down, round_up
from throttle_doctor.risks.usage import TableUsage

# The fraction of the time until a deadline that the load may use. The rest is for preparation and retries.
USABLE_TIME_FRACTION = 0.9

# With no headroom and no deadline, capacity is planned for a load of this duration.
DEFAULT_LOAD_DURATION = timedelta(hours=8)

# A shorter load does not justify staging the items in S3.
IMPORT_DURATION_THRESHOLD = timedelta(hours=1)


class BulkLoadPlan(Struct, frozen=True, kw_only=True):
    items: int
    per_second: float
    safe_per_second: float  # with current settings, leaving half of the spare capacity to live traffic
    scaled_per_second: float  # the same, after the table has scaled as far as its settings allow
    seconds: int
    by: datetime | None
    imports: list[str] = []  # descriptions of DynamoDB's import features, where they are preferable


def compute_safe_write_rate(
    table_usage: TableUsage, load: PlannedLoad, *, after_scaling: bool = False
) -> float:
    """Return the items per second that fit the table or index with the least headroom."""
    usages_per_item, _ = compute_capacity_usage(table_usage.evidence.table, replace(load, writes=1))
    limits = [
        headroom
        for usage in usages_per_item
        for headroom in compute_headrooms(table_usage, usage.scope, usage.units, is_additional=True)
    ]
    max_rates = [
        headroom.supported_load_fraction
        for headroom in limits
        if not (after_scaling and headroom.limit.is_elastic)
    ]
    if load.busiest_key_share:
        max_rates.append(
            PARTITION_UNITS_PER_SECOND[WRITE] / (load.busiest_key_share * usages_per_item[0].units)
        )
    rate = USABLE_SPARE_FRACTION * min(max_rates)
    return round_down(int(rate)) if rate >= 1 else int(100 * rate) / 100


def choose_write_rate(item_count: int, safe_rate: float, time_allowed: timedelta | None) -> float:
    """Return the higher of `safe_rate` and the rate that writes `item_count` items in `time_allowed`."""
    if time_allowed is None and safe_rate:
        return min(item_count, safe_rate)
    required_rate = item_count / (
        USABLE_TIME_FRACTION * (time_allowed or DEFAULT_LOAD_DURATION).total_seconds()
    )
    return min(item_count, safe_rate) if safe_rate >= required_rate else round_up(required_rate)


def describe_import_options(table: Table) -> Iterator[str]:
    if table.replica_regions:
        yield "StartBulkPutItems, which loads from S3 without using capacity, does not take a global table."
    else:
        yield (
            "Put the items in S3, as DynamoDB JSON or Ion, and run aws dynamodb start-bulk-put-items. That "
            "loads this table without using its write capacity, at a price that is not estimated here."
        )
    if not table.local_indexes:  # ImportTable cannot create one
        yield (
            "If the items can go in a new table, aws dynamodb import-table creates one from S3. It uses no "
            "write capacity, and is billed by the size of the data."
        )
