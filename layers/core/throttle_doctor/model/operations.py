"""The DynamoDB operations that CloudWatch counts separately. ("Metrics and dimensions")"""

from typing import NamedTuple

from throttle_doctor.model.limits import (
    MAX_BATCH_GET_KEYS,
    MAX_BATCH_WRITE_ITEMS,
    OPERATIONS,
    READ,
    WRITE,
    Direction,
)

_MAX_BATCH_ITEMS = {
    "BatchGetItem": MAX_BATCH_GET_KEYS,
    "BatchWriteItem": MAX_BATCH_WRITE_ITEMS,
    "BatchExecuteStatement": MAX_BATCH_WRITE_ITEMS,
}
_PARTIQL_VERB_DIRECTIONS = {
    "PartiQLSelect": READ,
    "PartiQLInsert": WRITE,
    "PartiQLUpdate": WRITE,
    "PartiQLDelete": WRITE,
}


class Operation(NamedTuple):
    name: str
    direction: Direction
    qualifier: tuple[str, str] | None = None  # PartiQL's third dimension, without which its series is empty

    @property
    def key(self) -> str:
        """The operation's key in the evidence: "GetItem", or "ExecuteStatement/PartiQLSelect"."""
        return f"{self.name}/{self.qualifier[1]}" if self.qualifier else self.name

    @property
    def is_batch(self) -> bool:
        """Whether this is a batch operation, which succeeds even if some of its items are throttled."""
        return self.name in _MAX_BATCH_ITEMS

    @property
    def is_bulk(self) -> bool:
        """Whether jobs typically use this operation."""
        return self.is_batch or self.name == "Scan"

    @property
    def items_per_request(self) -> int:
        """The assumed item count: a full batch, as the SDKs' helpers send. No metric counts the items."""
        return _MAX_BATCH_ITEMS.get(self.name, 1)

    @property
    def is_transaction(self) -> bool:
        return "Transact" in self.name

    @property
    def can_read_index(self) -> bool:
        return self.direction is READ and self.name in ("Query", "Scan", "ExecuteStatement")


ALL_OPERATIONS = (
    *(Operation(name, direction) for direction, names in OPERATIONS.items() for name in names),
    *(
        Operation("ExecuteStatement", direction, ("Verb", verb))
        for verb, direction in _PARTIQL_VERB_DIRECTIONS.items()
    ),
    *(
        Operation(name, direction, ("OperationType", direction.title()))
        for name in ("BatchExecuteStatement", "ExecuteTransaction")
        for direction in Direction
    ),
)


def list_operations(index: str | None, direction: Direction) -> list[Operation]:
    """Return the operations that can consume capacity of `index` (None for the table) in `direction`.

    Any write to a table may also write to its indexes.
    """
    operations = [operation for operation in ALL_OPERATIONS if operation.direction is direction]
    if index and direction is READ:
        return [operation for operation in operations if operation.can_read_index]
    return operations
