"""Looks up a table's keys and projections, and computes the cost of one write to each index."""

import json
import math
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_list
from throttle_doctor.model.limits import UNIT_BYTES, WRITE
from throttle_doctor.model.table import LocalIndex, Resource, Table
from throttle_doctor.plan.item import Item, compute_item_size, quote_attribute_names
from throttle_doctor.plan.units import Consistency, compute_write_units

type Index = Resource | LocalIndex

_PROJECTION_LABELS = {"ALL": "all attributes", "KEYS_ONLY": "keys only", "INCLUDE": "some attributes"}


class WriteOperation(NamedTuple):
    """One write to an item. If `changed` is empty, it puts or deletes the whole item."""

    size: int
    item: Item | None = None  # if None, the item is assumed to be in every index
    changed: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()  # the subset of `changed` that the write removes
    added: tuple[str, ...] = ()  # the subset of `changed` that the item is known to have lacked


class IndexEntry(Struct, frozen=True):
    """The effect of one write on one index."""

    index: str
    local: bool  # an LSI consumes the base table's capacity
    bytes: int
    writes: int
    units: int
    reason: str


def get_indexes(table: Table) -> dict[str, Index]:
    return {
        **{index.name: index for index in table.local_indexes},
        **{resource.index: resource for resource in table.resources if resource.index},
    }


def get_readable_index(table: Table, name: str, consistency: Consistency) -> Index:
    """Return the index called `name`. Raise `BadInput` if it is missing or does not support `consistency`."""
    indexes = get_indexes(table)
    if name not in indexes:
        hint = f"It has {format_list(list(indexes))}." if indexes else "It has none."
        raise BadInput(f"{table.name} has no index named {json.dumps(name)}. {hint}")
    if consistency is Consistency.TRANSACTIONAL:
        raise BadInput("A transaction cannot read an index.")
    if consistency is Consistency.STRONG and isinstance(indexes[name], Resource):
        raise BadInput(f"{name} is a global secondary index, whose reads are always eventually consistent.")
    return indexes[name]


def get_key_attributes(table: Table, index: Index | None = None) -> tuple[str, ...]:
    """Return the key attributes of `index` or the table, partition key first. An LSI uses the table's."""
    base_table = table.get_resource(None)
    index = index or base_table
    partition_key = base_table.partition_key if isinstance(index, LocalIndex) else index.partition_key
    return (*partition_key, *index.sort_key)


def get_all_key_attributes(table: Table) -> set[str]:
    return {key for index in (None, *get_indexes(table).values()) for key in get_key_attributes(table, index)}


def find_unprojected_attributes(table: Table, index: Index, attributes: Iterable[str]) -> list[str]:
    """Return the `attributes` that `index` does not project, without duplicates."""
    if index.projection == "ALL":
        return []
    return [name for name in dict.fromkeys(attributes) if name not in _get_projected_attributes(table, index)]


def compute_average_item_size(resource: Resource) -> int | None:
    if not (resource.item_count and resource.size_bytes):
        return None
    return math.ceil(resource.size_bytes / resource.item_count)


def estimate_entry_size(table: Table, index: Index, size: int, item: Item | None) -> int:
    """Return the bytes that an item of `size` bytes occupies in `index`.

    Without a sample `item`, use the index's average entry size, or else a likely upper bound.
    """
    if index.projection == "ALL":
        return size
    if item is not None:
        return compute_item_size(item, _get_projected_attributes(table, index))
    if isinstance(index, Resource) and (average := compute_average_item_size(index)):
        return min(size, average)
    return min(size, UNIT_BYTES[WRITE]) if index.projection == "KEYS_ONLY" else size


def compute_index_entries(table: Table, write: WriteOperation) -> list[IndexEntry]:
    return [_compute_index_entry(table, name, index, write) for name, index in get_indexes(table).items()]


def _compute_index_entry(table: Table, name: str, index: Index, write: WriteOperation) -> IndexEntry:
    keys, is_local = get_key_attributes(table, index), isinstance(index, LocalIndex)
    if write.item is not None:
        missing = [key for key in keys if key not in write.item and key not in write.removed]
        if missing:
            reason = f"the item has no {quote_attribute_names(missing)}, so this index skips it"
            return IndexEntry(name, is_local, bytes=0, writes=0, units=0, reason=reason)
    size = estimate_entry_size(table, index, write.size, write.item)
    write_count, reason = _count_index_writes(table, index, write)
    return IndexEntry(name, is_local, size, write_count, write_count * compute_write_units(size), reason)


def _count_index_writes(table: Table, index: Index, write: WriteOperation) -> tuple[int, str]:
    """Return the number of writes to an index that contains the item, and the reason."""
    keys = get_key_attributes(table, index)
    if not write.changed:
        return 1, _PROJECTION_LABELS[index.projection]
    if removed_keys := [key for key in keys if key in write.removed]:
        return 1, f"its key {quote_attribute_names(removed_keys)} is removed, so the entry is deleted"
    if added_keys := [key for key in keys if key in write.added]:
        return 1, f"the item gains its key {quote_attribute_names(added_keys)}"
    if changed_keys := [key for key in keys if key in write.changed]:
        key_names = quote_attribute_names(changed_keys)
        return 2, f"its key {key_names} changes, so the entry is deleted and put again"
    if set(write.changed).difference(find_unprojected_attributes(table, index, write.changed)):
        return 1, "a projected attribute changes"
    return 0, "nothing that it holds changes"


def _get_projected_attributes(table: Table, index: Index) -> set[str]:
    return {*get_key_attributes(table), *get_key_attributes(table, index), *index.projected_attributes}
