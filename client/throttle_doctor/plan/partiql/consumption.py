"""Estimates the capacity units that one execution of a statement consumes, and lists the assumptions."""

from collections.abc import Iterator

from throttle_doctor.formatting import format_bytes, format_count
from throttle_doctor.model.limits import READ, UNIT_BYTES, WRITE
from throttle_doctor.model.table import CapacityScope, Resource, Table
from throttle_doctor.plan.indexes import (
    WriteOperation,
    compute_average_item_size,
    compute_index_entries,
    estimate_entry_size,
    get_indexes,
)
from throttle_doctor.plan.item import MAX_ITEM_BYTES, quote_attribute_names
from throttle_doctor.plan.load import PlannedLoad, ReadOperation, compute_base_write_units, resolve_item_size
from throttle_doctor.plan.partiql.select import AccessType, SelectPlan
from throttle_doctor.plan.partiql.syntax import ParsedStatement, Verb
from throttle_doctor.plan.partiql.writes import build_statement_write, has_condition, has_known_item_size
from throttle_doctor.plan.units import MAX_PAGE_BYTES, EstimateRange, compute_read_units


def estimate_select_units(table: Table, select_plan: SelectPlan, load: PlannedLoad) -> EstimateRange:
    if select_plan.access is AccessType.SCAN:
        return _estimate_scan_units(table, select_plan, load)
    return _estimate_keyed_read_units(table, select_plan, load)


def estimate_read_operation(table: Table, select_plan: SelectPlan, load: PlannedLoad) -> ReadOperation:
    """Return the likely read of one execution. If `load.items_per_read` is unset, assume one item per key."""
    scope = CapacityScope(_get_capacity_resource(table, select_plan).index, READ)
    if select_plan.access is AccessType.SCAN:
        return ReadOperation(scope, _estimate_scan_units(table, select_plan, load).most, partition_count=0)
    units = _compute_keyed_read_units(
        load.items_per_read or 1, resolve_item_size(table, load), table, select_plan, load
    )
    return ReadOperation(
        scope, units, partition_count=len({branch.partition_key_value for branch in select_plan.branches})
    )


def describe_select_assumptions(table: Table, select_plan: SelectPlan, load: PlannedLoad) -> Iterator[str]:
    resource = _get_capacity_resource(table, select_plan)
    if select_plan.access is AccessType.SCAN and resource.size_bytes:
        qualifier = "" if select_plan.source is resource else "up to "
        yield (
            f"It reads {qualifier}{format_bytes(resource.size_bytes)}, in pages of 1 MB, "
            "and more as the table grows. DynamoDB updates that size about every six hours."
        )
    elif select_plan.access is AccessType.SCAN:
        yield "DynamoDB reports no items, which can be six hours out of date. The cost grows with each item."
    elif select_plan.has_full_primary_keys or load.items_per_read:
        yield from _describe_size_assumption(table, load)
    else:
        yield (
            "It depends on how much is under the key. The most is for a full page of 1 MB, for each key, "
            "and each further page costs as much again. For a figure, pass --items-per-read."
        )
    if select_plan.filter_attributes:
        yield (
            f"The filter on {quote_attribute_names(select_plan.filter_attributes)} saves nothing: "
            "items are read and paid for first."
        )
    if select_plan.fetched_attributes:
        yield (
            f"The index lacks {quote_attribute_names(select_plan.fetched_attributes)}, "
            "so each item is also read from the table."
        )


def estimate_write_units(table: Table, parsed: ParsedStatement, load: PlannedLoad) -> EstimateRange:
    def compute_total_units(write: WriteOperation) -> int:
        base_units = compute_base_write_units(table, write, load.transactional_writes)
        return base_units + sum(entry.units for entry in compute_index_entries(table, write))

    smallest = build_statement_write(table, parsed, load.specified_item_size or 0, load.item)
    largest = build_statement_write(table, parsed, load.specified_item_size or MAX_ITEM_BYTES, load.item)
    is_size_known = has_known_item_size(table, parsed) or _estimate_item_size(table, load)
    if smallest.item:
        min_units = compute_total_units(smallest)
    else:  # without a sample, the lower bound is an item that is in no index
        min_units = compute_base_write_units(table, smallest, load.transactional_writes)
    return EstimateRange(
        least=min_units,
        likely=compute_total_units(estimate_write_operation(table, parsed, load)) if is_size_known else None,
        most=compute_total_units(largest),
    )


def estimate_write_operation(table: Table, parsed: ParsedStatement, load: PlannedLoad) -> WriteOperation:
    return build_statement_write(table, parsed, _estimate_item_size(table, load) or 0, load.item)


def describe_write_assumptions(table: Table, parsed: ParsedStatement, load: PlannedLoad) -> Iterator[str]:
    if not has_known_item_size(table, parsed):
        yield from _describe_size_assumption(table, load)
    if get_indexes(table) and not (load.item or parsed.verb is Verb.INSERT):
        yield "An index is written only if the item has its keys. This counts them all: --item settles it."
    if has_condition(table, parsed):
        yield "A write whose condition fails still pays for the item."


def _estimate_item_size(table: Table, load: PlannedLoad) -> int | None:
    """Return the item size in bytes that the user specified, or else the table's average, or None."""
    return load.specified_item_size or compute_average_item_size(table.get_resource(None))


def _describe_size_assumption(table: Table, load: PlannedLoad) -> Iterator[str]:
    if load.specified_item_size:
        return
    average = _estimate_item_size(table, load)
    average_clause = f"averages {format_count(average, 'byte')}" if average else "reports no items"
    yield (
        f"It pays for the whole item, which can be 400 KB. The table {average_clause}. "
        "For your own items, pass --item or --item-size."
    )


def _estimate_keyed_read_units(table: Table, select_plan: SelectPlan, load: PlannedLoad) -> EstimateRange:
    def compute_units(item_count: float, size: int) -> float:
        return _compute_keyed_read_units(item_count, size, table, select_plan, load)

    typical_size = _estimate_item_size(table, load)
    item_count = 1 if select_plan.has_full_primary_keys else load.items_per_read
    if item_count:
        return EstimateRange(
            least=compute_units(item_count, load.specified_item_size or 0),
            likely=compute_units(item_count, typical_size) if typical_size else None,
            most=compute_units(item_count, load.specified_item_size or MAX_ITEM_BYTES),
        )
    # The item size affects only the number of items that an LSI fetches from the table.
    size = typical_size or UNIT_BYTES[WRITE]
    page_bytes = min(MAX_PAGE_BYTES, _get_capacity_resource(table, select_plan).size_bytes or MAX_PAGE_BYTES)
    items_per_page = page_bytes / estimate_entry_size(table, select_plan.source, size, load.item)
    return EstimateRange(least=compute_units(0, size), likely=None, most=compute_units(items_per_page, size))


def _compute_keyed_read_units(
    item_count: float, size: int, table: Table, select_plan: SelectPlan, load: PlannedLoad
) -> float:
    """Return the read units with `item_count` items under each key.

    Their sizes are summed before rounding up, but each item that an LSI fetches is rounded up separately.
    """
    entry_bytes = estimate_entry_size(table, select_plan.source, size, load.item)
    query_units = compute_read_units(round(item_count * entry_bytes), load.consistency)
    fetch_units = (
        int(item_count) * compute_read_units(size, load.consistency) if select_plan.fetched_attributes else 0
    )
    return len(select_plan.branches) * (query_units + fetch_units)


def _estimate_scan_units(table: Table, select_plan: SelectPlan, load: PlannedLoad) -> EstimateRange:
    resource = _get_capacity_resource(table, select_plan)
    units = compute_read_units(resource.size_bytes, load.consistency)
    if select_plan.source is resource:
        return EstimateRange(units, units if resource.size_bytes else None, units)
    # An LSI is at most as large as its table.
    if select_plan.fetched_attributes:
        units += resource.item_count * compute_read_units(
            compute_average_item_size(resource) or 0, load.consistency
        )
    return EstimateRange(compute_read_units(0, load.consistency), None, units)


def _get_capacity_resource(table: Table, select_plan: SelectPlan) -> Resource:
    """Return the table or GSI whose capacity the read consumes. An LSI consumes the table's."""
    return select_plan.source if isinstance(select_plan.source, Resource) else table.get_resource(None)
