"""Estimates the write capacity that a new index needs, from DescribeTable's item count and table size."""

import math

from throttle_doctor.model.limits import UNIT_BYTES, WRITE
from throttle_doctor.model.table import Table


def estimate_index_write_ratio(table: Table, index: str | None) -> float:
    """Return an upper bound on the write units that `index` consumes per write unit of the table.

    A sparse index consumes less. A partial projection is assumed to fit in one unit, even if the item does
    not.
    """
    return 1 if table.get_resource(index).projection == "ALL" else 1 / _estimate_write_units_per_item(table)


def estimate_backfill_units(table: Table, index: str | None) -> float:
    return (
        table.get_resource(None).item_count
        * _estimate_write_units_per_item(table)
        * estimate_index_write_ratio(table, index)
    )


def _estimate_write_units_per_item(table: Table) -> int:
    base_table = table.get_resource(None)
    return (
        max(1, math.ceil(base_table.size_bytes / base_table.item_count / UNIT_BYTES[WRITE]))
        if base_table.item_count
        else 1
    )
