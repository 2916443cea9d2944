"""Validates a WHERE clause, and splits it into the OR-joined branches that DynamoDB evaluates.

A read avoids a scan only if every branch specifies one partition key value.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import Table
from throttle_doctor.plan.item import quote_attribute_names
from throttle_doctor.plan.key_validation import validate_key_value
from throttle_doctor.plan.partiql.syntax import (
    AttributePath,
    Expression,
    Literal,
    OperatorExpression,
    Value,
    find_attribute_names,
    find_paths,
    split_condition,
    walk_expression,
)

# Twice the product of the longest IN lists on both keys. Each further OR on a key can double the count.
MAX_BRANCHES = 10_000

# "PartiQL arithmetic, comparison, and logical operators for DynamoDB"
MAX_IN_LIST_PARTITION_KEYS = 50
MAX_IN_LIST_VALUES = 100


_KEY_OPERATORS = ("=", "<", "<=", ">", ">=", "BETWEEN", "IN", "begins_with")
_MAX_CODE_POINT = "\U0010ffff"


class Branch(NamedTuple):
    """Conditions joined by AND, grouped by the key that they test. Key conditions are deduplicated."""

    partition_key_conditions: list[OperatorExpression]
    sort_key_conditions: list[OperatorExpression]
    filters: list[OperatorExpression]

    @property
    def partition_key_value(self) -> Expression | None:
        """The single value that the branch requires of the partition key, or None."""
        match self.partition_key_conditions:
            case [condition] if condition.operator == "=" and is_key_condition(condition):
                return condition.operands[1]
        return None

    @property
    def range_condition(self) -> OperatorExpression | None:
        """The sort key condition that narrows the read within the partition, or None."""
        match self.sort_key_conditions:
            case [condition] if is_key_condition(condition):
                return condition
        return None

    @property
    def is_keyed(self) -> bool:
        return self.partition_key_value is not None and len(self.sort_key_conditions) <= 1


def split_into_branches(where: OperatorExpression | None, keys: Sequence[str]) -> list[Branch]:
    """Expand `where` into OR-joined branches.

    `keys` is the partition key, then the sort key if there is one.
    """
    return [
        _build_branch(conditions, keys)
        for conditions in (_expand_alternatives(where, keys) if where else [[]])
    ]


def is_key_condition(condition: OperatorExpression) -> bool:
    """Return whether Query accepts the form of `condition`: a top-level attribute and values."""
    subject, *other_operands = condition.operands
    is_attribute = isinstance(subject, AttributePath) and not subject.steps
    return (
        condition.operator in _KEY_OPERATORS
        and is_attribute
        and all(isinstance(operand, Value) for operand in other_operands)
    )


def has_overlapping_branches(branches: Sequence[Branch]) -> bool:
    """Return whether two keyed branches certainly read the same item. A placeholder's value is unknown."""
    ranges_by_partition = defaultdict(list)
    for branch in branches:
        ranges_by_partition[branch.partition_key_value].append(branch.range_condition)
    for ranges in ranges_by_partition.values():
        if len(ranges) > 1 and None in ranges:
            return True
        intervals = sorted(
            _to_key_interval(condition)
            for condition in ranges
            if condition and _has_only_literal_operands(condition)
        )
        if any(later.low <= earlier.high for earlier, later in itertools.pairwise(intervals)):
            return True
    return False


def validate_where_clause(where: OperatorExpression | None, keys: Sequence[str]) -> None:
    """Raise `BadInput` if DynamoDB would reject a condition or a path in `where`."""
    for expression in walk_expression(where):
        match expression:
            case AttributePath():
                validate_path(expression, keys)
            case OperatorExpression("IN" | "NOT IN", [subject, *values]):
                is_partition_key = find_attribute_names(subject) == [keys[0]]
                max_values = MAX_IN_LIST_PARTITION_KEYS if is_partition_key else MAX_IN_LIST_VALUES
                if len(values) > max_values:
                    raise BadInput(f"IN takes at most {max_values} values there, and this has {len(values)}.")
            case OperatorExpression("begins_with", [_, Literal(prefix)]) if not isinstance(prefix, str):
                raise BadInput("begins_with takes a string as its prefix.")
            case OperatorExpression("BETWEEN", [_, Literal(low), Literal(high)]):
                if not _are_bounds_ordered(low, high):
                    raise BadInput("BETWEEN takes two strings or two numbers, the lower first.")


def validate_path(path: AttributePath, keys: Collection[str]) -> None:
    if path.steps and path.attribute in keys:
        raise BadInput(f"{quote_attribute_names([path.attribute])} is a key, so it has nothing inside it.")


def validate_key_conditions(table: Table, conditions: Iterable[OperatorExpression]) -> None:
    """Validate the literals in key `conditions` against the key types.

    Filters are exempt: a value of another type is valid there, and matches nothing.
    """
    for condition in conditions:
        [key] = find_attribute_names(condition)
        for value in condition.operands:
            if isinstance(value, Literal):
                validate_key_value(table, key, value.content)


def _expand_alternatives(
    condition: OperatorExpression, keys: Sequence[str]
) -> list[list[OperatorExpression]]:
    """Return `condition` as alternatives, each a list of conditions joined by AND.

    An OR or an IN that tests none of `keys` is not expanded, and remains one filter.
    """
    if not set(keys).intersection(find_attribute_names(condition)):
        return [[condition]]
    if condition.operator == "OR":
        return [
            alternative
            for side in split_condition(condition, "OR")
            for alternative in _expand_alternatives(side, keys)
        ]
    if condition.operator == "IN" and is_key_condition(condition):
        key, *values = condition.operands
        return [[OperatorExpression("=", (key, value), text=condition.text)] for value in values]
    if condition.operator == "AND":
        parts = [_expand_alternatives(part, keys) for part in split_condition(condition, "AND")]
        if math.prod(map(len, parts)) > MAX_BRANCHES:
            raise BadInput("The WHERE clause has too many combinations of keys to plan.")
        return [list(itertools.chain(*choice)) for choice in itertools.product(*parts)]
    return [[condition]]


def _build_branch(conditions: Sequence[OperatorExpression], keys: Sequence[str]) -> Branch:
    branch = Branch([], [], [])
    for condition in conditions:
        attribute = _get_tested_attribute(condition)
        if attribute not in keys:
            branch.filters.append(condition)
            continue
        key_conditions = (
            branch.partition_key_conditions if attribute == keys[0] else branch.sort_key_conditions
        )
        if condition not in key_conditions:
            key_conditions.append(condition)
    return branch


def _get_tested_attribute(condition: OperatorExpression) -> str | None:
    """Return the only attribute that `condition` tests, or None if it has several paths, as a NOT can."""
    paths = find_paths(condition)
    return paths[0].attribute if len(paths) == 1 else None


class _KeyInterval(NamedTuple):
    """An interval of sort key values. Each bound sorts as (rank, type, value, offset).

    The offset moves an exclusive bound inwards.
    """

    low: tuple[Any, ...]
    high: tuple[Any, ...]


def _has_only_literal_operands(condition: OperatorExpression) -> bool:
    return all(isinstance(operand, Literal) for operand in condition.operands[1:])


def _to_key_interval(condition: OperatorExpression) -> _KeyInterval:
    values = [operand.content for operand in condition.operands if isinstance(operand, Literal)]
    first, last = values[0], values[-1]

    def build_bound(value: Any, offset: int = 0) -> tuple[Any, ...]:
        return 0, type(value).__name__, value, offset

    lowest, highest = (-1,), (1,)
    return {
        "<": _KeyInterval(lowest, build_bound(last, offset=-1)),
        "<=": _KeyInterval(lowest, build_bound(last)),
        ">": _KeyInterval(build_bound(first, offset=1), highest),
        ">=": _KeyInterval(build_bound(first), highest),
        "begins_with": _KeyInterval(build_bound(first), build_bound(f"{first}{_MAX_CODE_POINT}")),
    }.get(condition.operator, _KeyInterval(build_bound(first), build_bound(last)))


def _are_bounds_ordered(low: Any, high: Any) -> bool:
    return type(low) is type(high) and type(low) in (str, Decimal) and bool(low <= high)
