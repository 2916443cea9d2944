"""Capacity units per read and write, from "DynamoDB read and write operations" in the Developer Guide."""

import math
from enum import StrEnum

from msgspec import Struct

from throttle_doctor.model.limits import READ, UNIT_BYTES, WRITE

MAX_PAGE_BYTES = 1_024 * 1_024  # the maximum that one Query or Scan call reads


class Consistency(StrEnum):
    EVENTUAL = "eventual"
    STRONG = "strong"
    TRANSACTIONAL = "transactional"


class EstimateRange(Struct, frozen=True):
    """The lower bound, likely value and upper bound of an estimate, in capacity units or dollars."""

    least: float
    likely: float | None  # None if the amount of data is unknown
    most: float

    def scale_by(self, factor: float) -> EstimateRange:
        return EstimateRange(self.least * factor, self.likely and self.likely * factor, self.most * factor)


def compute_read_units(size_bytes: float, consistency: Consistency) -> float:
    """Return the read units for one item, or for everything that one Query or Scan call reads."""
    factor = {Consistency.EVENTUAL: 0.5, Consistency.STRONG: 1, Consistency.TRANSACTIONAL: 2}[consistency]
    return factor * max(1, math.ceil(size_bytes / UNIT_BYTES[READ]))


def compute_write_units(size_bytes: int, transactional: bool = False) -> int:
    return (2 if transactional else 1) * max(1, math.ceil(size_bytes / UNIT_BYTES[WRITE]))
