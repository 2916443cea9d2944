"""Determines whether DynamoDB executes a SELECT as a get, a query or a scan, or rejects it.

The partition key rule is from "PartiQL select statements for DynamoDB". The other rules are from recordings
of the service: see docs/plan.md.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import LocalIndex, Resource, Table
from throttle_doctor.plan.indexes import (
    Index,
    find_unprojected_attributes,
    get_key_attributes,
    get_readable_index,
)
from throttle_doctor.plan.item import quote_attribute_names
from throttle_doctor.plan.key_validation import find_case_mismatches
from throttle_doctor.plan.partiql.syntax import (
    AttributePath,
    ParsedStatement,
    find_attribute_names,
    find_paths,
)
from throttle_doctor.plan.partiql.where import (
    Branch,
    has_overlapping_branches,
    split_into_branches,
    validate_key_conditions,
    validate_where_clause,
)
from throttle_doctor.plan.units import Consistency


class AccessType(StrEnum):
    GET = "get"  # one item by its primary key, read or written
    QUERY = "query"
    SCAN = "scan"


@dataclass(frozen=True)
class SelectPlan:
    """How DynamoDB executes a SELECT."""

    access: AccessType
    reason: str
    source: Index
    branches: list[Branch]  # each is a separate read, unless `access` is SCAN
    has_full_primary_keys: bool  # every branch specifies a full primary key
    fetched_attributes: list[str]  # selected attributes that an LSI must get from the table
    filter_attributes: list[str]  # tested only after an item is read and billed
    cautions: list[str]


def plan_select(table: Table, parsed: ParsedStatement, consistency: Consistency) -> SelectPlan:
    """Return how DynamoDB would execute `parsed`. Raise `BadInput` if it would reject the statement."""
    source = (
        get_readable_index(table, parsed.index, consistency) if parsed.index else table.get_resource(None)
    )
    keys = get_key_attributes(table, source)
    if has_multi_attribute_key(source):
        raise BadInput(
            f"PartiQL cannot read {parsed.index}, whose key has several attributes. The Query API can."
        )
    validate_where_clause(parsed.where, keys)
    unprojected = find_unprojected_attributes(table, source, (path.attribute for path in parsed.selected))
    if unprojected and not isinstance(source, LocalIndex):
        raise BadInput(
            f"{parsed.index} does not project {quote_attribute_names(unprojected)}, "
            "so DynamoDB refuses to select that."
        )

    branches = split_into_branches(parsed.where, keys)
    unkeyed_branch = next((branch for branch in branches if not branch.is_keyed), None)
    has_full_primary_keys = not (parsed.index or unkeyed_branch) and all(
        _has_full_key(branch, keys) for branch in branches
    )
    if unkeyed_branch:
        access, reason = AccessType.SCAN, _explain_scan(parsed, keys, unkeyed_branch, branches)
        filter_attributes = find_attribute_names(parsed.where)
    else:
        _validate_keyed_read(table, parsed, source, branches)
        access = AccessType.GET if has_full_primary_keys and len(branches) == 1 else AccessType.QUERY
        reason = _explain_keyed_access(parsed, keys, branches, has_full_primary_keys)
        filter_attributes = list(
            dict.fromkeys(name for branch in branches for name in _find_filter_attributes(branch))
        )

    _validate_order_by(parsed, keys, access, reason, branches)
    if consistency is Consistency.TRANSACTIONAL and access is not AccessType.GET:
        raise BadInput("In a transaction, a SELECT must give one whole primary key.")
    cautions = list(_describe_cautions(table, parsed, source, branches, access))
    return SelectPlan(
        access, reason, source, branches, has_full_primary_keys, unprojected, filter_attributes, cautions
    )


def has_multi_attribute_key(index: Index) -> bool:
    return isinstance(index, Resource) and max(len(index.partition_key), len(index.sort_key)) > 1


def _has_full_key(branch: Branch, keys: Sequence[str]) -> bool:
    return len(keys) == 1 or (branch.range_condition is not None and branch.range_condition.operator == "=")


def _find_filter_attributes(branch: Branch) -> list[str]:
    conditions = branch.filters if branch.range_condition else [*branch.sort_key_conditions, *branch.filters]
    return [name for condition in conditions for name in find_attribute_names(condition)]


def _explain_keyed_access(
    parsed: ParsedStatement, keys: Sequence[str], branches: Sequence[Branch], has_full_primary_keys: bool
) -> str:
    if has_full_primary_keys:
        if len(branches) == 1:
            return f"It gives the whole primary key: {quote_attribute_names(keys)}."
        return f"It gives {len(branches):,} whole primary keys, and each is read by itself."
    reason = f"It gives the partition key {quote_attribute_names(keys[:1])}"
    if all(branch.range_condition for branch in branches):
        reason += f", and narrows the read by the sort key {quote_attribute_names(keys[1:])}"
    else:
        reason += ", and reads every item under it"
    if len(branches) > 1:
        return f"{reason}. Each of its {len(branches):,} alternatives is a read of its own."
    if parsed.index and _has_full_key(branches[0], keys):
        return f"{reason}. An index's key need not be unique, so that can still be many items."
    return f"{reason}."


def _explain_scan(
    parsed: ParsedStatement, keys: Sequence[str], unkeyed_branch: Branch, branches: Sequence[Branch]
) -> str:
    key_label = f"the partition key {quote_attribute_names(keys[:1])}"
    if not parsed.where:
        return "It has no WHERE clause."
    if unkeyed_branch.partition_key_value is not None:
        return (
            f"It joins two conditions on the sort key {quote_attribute_names(keys[1:])} with AND. "
            "In recordings on AWS, DynamoDB then scanned, though the partition key was given. "
            "AWS's guide does not say so. Use one condition, such as BETWEEN."
        )
    if len(unkeyed_branch.partition_key_conditions) > 1:
        return f"It joins different conditions on {key_label} with AND, and DynamoDB does not combine them."
    if unkeyed_branch.partition_key_conditions:
        return f"It tests {key_label}, but only = or IN on the key itself avoids a scan."
    if any(branch.partition_key_conditions for branch in branches):
        return f"One side of an OR does not give {key_label}, so any item could match."
    return f"It gives no value for {key_label}. {_find_missing_key_hint(parsed, keys[0])}".strip()


def _find_missing_key_hint(parsed: ParsedStatement, key: str) -> str:
    names = find_attribute_names(parsed.where)
    if key in names:
        return "A value takes single quotes: in double quotes, or none, it is the name of an attribute."
    if find_case_mismatches(names, [key]):
        return "Names are case-sensitive, with quotes or without."
    if any(key in path.steps for path in find_paths(parsed.where)):
        return "An attribute of that name inside a map is not the key."
    return ""


def _validate_keyed_read(
    table: Table, parsed: ParsedStatement, source: Index, branches: Sequence[Branch]
) -> None:
    keys = get_key_attributes(table, source)
    for branch in branches:
        validate_key_conditions(
            table, filter(None, [*branch.partition_key_conditions, branch.range_condition])
        )
    unprojected = [
        find_unprojected_attributes(table, source, _find_filter_attributes(branch)) for branch in branches
    ]
    if all(unprojected):
        raise BadInput(
            f"{parsed.index} does not project {quote_attribute_names(unprojected[0])}, "
            "so DynamoDB refuses that filter."
        )
    if not any(map(_has_non_range_sort_key_condition, branches)) and has_overlapping_branches(branches):
        raise BadInput(
            "DynamoDB refuses alternatives that overlap: two sides of an OR, or two values of an IN, can "
            "read the same item. Give each key once, and put an OR of other attributes in parentheses."
        )
    for condition in (condition for branch in branches for condition in branch.filters):
        compared = [operand.attribute for operand in condition.operands if isinstance(operand, AttributePath)]
        if len(compared) > 1 and (compared_keys := [key for key in keys if key in compared]):
            raise BadInput(
                f"DynamoDB refuses to compare the key {quote_attribute_names(compared_keys)} "
                "with another attribute. A value takes single quotes."
            )


def _has_non_range_sort_key_condition(branch: Branch) -> bool:
    return bool(branch.sort_key_conditions) and not branch.range_condition


def _validate_order_by(
    parsed: ParsedStatement, keys: Sequence[str], access: AccessType, reason: str, branches: Sequence[Branch]
) -> None:
    if not parsed.order:
        return
    index_hint = 'To use an index, name it: FROM "table"."index".'
    if any(path.steps or path.attribute not in keys for path in parsed.order):
        raise BadInput(
            f"ORDER BY takes only the keys of what is read: {quote_attribute_names(keys)}. {index_hint}"
        )
    if access is AccessType.SCAN:
        raise BadInput(f"DynamoDB refuses ORDER BY in a statement that would scan. {reason} {index_hint}")
    has_multiple_partitions = len({branch.partition_key_value for branch in branches}) > 1
    if has_multiple_partitions and all(path.attribute != keys[0] for path in parsed.order):
        raise BadInput(
            "With several values of the partition key, ORDER BY must name it too: "
            f"{quote_attribute_names(keys[:1])}."
        )


def _describe_cautions(
    table: Table, parsed: ParsedStatement, source: Index, branches: Sequence[Branch], access: AccessType
) -> Iterator[str]:
    if unprojected := find_unprojected_attributes(table, source, find_attribute_names(parsed.where)):
        names = quote_attribute_names(unprojected)
        yield f"{parsed.index} does not project {names}, so every item seems to lack that."
    if isinstance(source, Resource) and source.backfilling:
        yield f"{parsed.index} is still being created, and cannot be read until that is done."
    if access is AccessType.QUERY and any(map(_has_non_range_sort_key_condition, branches)):
        yield (
            "Only =, <, <=, >, >=, BETWEEN, IN and begins_with narrow a read by its sort key. By AWS's guide "
            "this is still a Query, but recordings suggest that DynamoDB scans. Check its consumed capacity."
        )
