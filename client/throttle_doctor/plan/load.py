"""A planned load, and the capacity that it consumes in each scope."""

import math
from typing import NamedTuple

from msgspec import Struct

from throttle_doctor.errors import BadArgumentError, BadInput
from throttle_doctor.formatting import format_number
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, READ, WRITE, Direction
from throttle_doctor.model.table import CapacityScope, Resource, Table
from throttle_doctor.plan.indexes import (
    IndexEntry,
    WriteOperation,
    compute_average_item_size,
    compute_index_entries,
    get_all_key_attributes,
    get_readable_index,
)
from throttle_doctor.plan.item import (
    Item,
    compute_item_size,
    quote_attribute_names,
    resize_vectors_for_write,
    validate_item_size,
)
from throttle_doctor.plan.key_validation import (
    find_case_mismatches,
    validate_changed_attributes,
    validate_item_keys,
)
from throttle_doctor.plan.units import MAX_PAGE_BYTES, Consistency, compute_read_units, compute_write_units

# "Constraints in Amazon DynamoDB"
MAX_TRANSACTION_ITEMS, MAX_TRANSACTION_BYTES = 100, 4 * 1_024**2


class ReadOperation(NamedTuple):
    """The read that one execution of a SELECT performs."""

    scope: CapacityScope
    units: float
    partition_count: int  # the partition keys that share `units`; 0 for a scan


class PlannedLoad(Struct, frozen=True, kw_only=True):
    reads: float = 0  # requests per second
    writes: float = 0  # items per second
    item: Item | None = None
    item_bytes: int | None = None
    consistency: Consistency = Consistency.EVENTUAL
    items_per_read: int | None = None
    read_index: str | None = None
    transactional_writes: bool = False
    changed_attributes: tuple[str, ...] = ()  # if set, the writes are updates of these attributes
    busiest_key_share: float = 0  # the busiest key's fraction of the requests
    on_top: bool = True  # the load is in addition to current traffic
    # What each request does, if a statement specifies it.
    operation: ReadOperation | WriteOperation | None = None

    @property
    def specified_item_size(self) -> int | None:
        return compute_item_size(self.item) if self.item else self.item_bytes


class CapacityUsage(Struct, frozen=True):
    """The capacity that a planned load consumes in one scope."""

    index: str | None
    direction: Direction
    requests: float  # per second
    units_per_request: float
    units: float  # per second
    most_requests_per_key: float  # per second, as limited by one partition; 0 for a scan

    @property
    def scope(self) -> CapacityScope:
        return CapacityScope(self.index, self.direction)


def resolve_item_size(table: Table, load: PlannedLoad) -> int:
    """Return the item size in bytes: from the statement, else the user's value, else the table's average."""
    statement_size = load.operation.size if isinstance(load.operation, WriteOperation) else None
    size = statement_size or load.specified_item_size or compute_average_item_size(table.get_resource(None))
    if not size:
        raise BadArgumentError(
            "{table} reports no items to take a size from. Pass {item} or {item_size}.", table=table.name
        )
    validate_item_size(size)
    return size


def compute_capacity_usage(table: Table, load: PlannedLoad) -> tuple[list[CapacityUsage], list[IndexEntry]]:
    """Return the usage of `load` in each scope that it touches, and each write's effect on the indexes."""
    if isinstance(load.operation, ReadOperation):
        scope, units, partition_count = load.operation
        return [_build_capacity_usage(scope, load.reads, units, partition_count)], []
    size = resolve_item_size(table, load)
    write = load.operation or _build_write_operation(table, load, size)
    index_entries = compute_index_entries(table, write)
    if write.item and (local_index_bytes := sum(entry.bytes for entry in index_entries if entry.local)):
        validate_item_size(
            size + local_index_bytes, "With its entries in local secondary indexes, the item is"
        )
    usages = [_compute_read_usage(table, load, size, index_entries)] if load.reads else []
    if not load.writes:
        return usages, []
    base_units = compute_base_write_units(table, write, load.transactional_writes)
    usages.append(
        _build_capacity_usage(
            CapacityScope(None, WRITE),
            load.writes,
            base_units + sum(entry.units for entry in index_entries if entry.local),
        )
    )
    usages += [
        _build_capacity_usage(CapacityScope(entry.index, WRITE), load.writes, entry.units)
        for entry in index_entries
        if entry.units and not entry.local
    ]
    return usages, index_entries


def compute_base_write_units(table: Table, write: WriteOperation, transactional: bool) -> int:
    """Return the write units for the item itself, excluding its index entries."""
    size = (
        compute_item_size(resize_vectors_for_write(write.item, table.vectors)) if write.item else write.size
    )
    return compute_write_units(size, transactional)


def find_removed_attributes(load: PlannedLoad) -> tuple[str, ...]:
    """Return the changed attributes that the sample lacks, since it shows the item after the update."""
    return tuple(name for name in load.changed_attributes if load.item and name not in load.item)


def _build_write_operation(table: Table, load: PlannedLoad, size: int) -> WriteOperation:
    validate_changed_attributes(table, load.changed_attributes)
    if load.item:
        validate_item_keys(table, load.item, "The sample item")
    # A key in the wrong case would count as a non-key attribute, and halve the index's writes.
    valid_names = get_all_key_attributes(table).union(load.item or ())
    if suggestions := find_case_mismatches(load.changed_attributes, valid_names):
        raise BadInput(
            f"Attribute names are case-sensitive. Did you mean {quote_attribute_names(suggestions)}?"
        )
    return WriteOperation(size, load.item, load.changed_attributes, find_removed_attributes(load))


def _compute_read_usage(
    table: Table, load: PlannedLoad, size: int, index_entries: list[IndexEntry]
) -> CapacityUsage:
    scope, item_count = CapacityScope(None, READ), load.items_per_read or 1
    if load.read_index:
        if isinstance(get_readable_index(table, load.read_index, load.consistency), Resource):
            scope = CapacityScope(load.read_index, READ)
        size = next(entry.bytes for entry in index_entries if entry.index == load.read_index)
        if not size:
            raise BadInput(f"The sample item is not in {load.read_index}, so it cannot size reads from it.")
    if load.consistency is Consistency.TRANSACTIONAL:
        if item_count > MAX_TRANSACTION_ITEMS or size * item_count > MAX_TRANSACTION_BYTES:
            raise BadInput(f"One transaction reads at most {MAX_TRANSACTION_ITEMS} items, and 4 MB in all.")
        # A transaction rounds up each item's size, whereas a Query rounds up their sum.
        return _build_capacity_usage(
            scope, load.reads, item_count * compute_read_units(size, load.consistency)
        )
    if size * item_count > MAX_PAGE_BYTES:
        raise BadInput(
            f"{format_number(item_count)} items of {format_number(size)} bytes are more than the "
            "1 MB that one Query reads. Count each page as a read."
        )
    return _build_capacity_usage(scope, load.reads, compute_read_units(size * item_count, load.consistency))


def _build_capacity_usage(
    scope: CapacityScope, requests: float, units_per_request: float, key_count: int = 1
) -> CapacityUsage:
    max_requests_per_key = key_count * PARTITION_UNITS_PER_SECOND[scope.direction] / units_per_request
    return CapacityUsage(
        scope.index,
        scope.direction,
        requests,
        units_per_request,
        requests * units_per_request,
        math.floor(100 * max_requests_per_key) / 100,
    )
