"""Rewrites a SELECT that scans as a keyed read that returns the same items."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import Resource, Table
from throttle_doctor.plan.indexes import Index, find_unprojected_attributes, get_indexes, get_key_attributes
from throttle_doctor.plan.item import quote_attribute_names
from throttle_doctor.plan.partiql.select import AccessType, SelectPlan, has_multi_attribute_key, plan_select
from throttle_doctor.plan.partiql.syntax import (
    OperatorExpression,
    ParsedStatement,
    Placeholder,
    find_attribute_names,
    split_condition,
    walk_expression,
)
from throttle_doctor.plan.partiql.where import is_key_condition, split_into_branches
from throttle_doctor.plan.units import Consistency


class Rewrite(Struct, frozen=True):
    statement: str
    access: AccessType
    index: str | None
    cautions: list[str]  # how its result can differ from the original's


class _UnsuitableIndexError(Exception):
    """A candidate index, or the table, cannot serve the statement. The message is shown to the user."""


def find_rewrite(
    table: Table, parsed: ParsedStatement, consistency: Consistency
) -> tuple[Rewrite | None, list[str]]:
    """Return the rewrite with the fewest cautions, or None and why each candidate is unsuitable."""
    rewrites, near_misses = [], []
    for index in _find_candidate_indexes(table, parsed):
        try:
            rewrites.append(_rewrite_for_index(table, parsed, index, consistency))
        except _UnsuitableIndexError as error:
            source = f"Index {index}" if index else "The table"
            near_misses.append(f"{source} has a fitting key, but {error}.")
    if rewrites:
        return min(rewrites, key=lambda rewrite: len(rewrite.cautions)), []
    return None, near_misses


def _find_candidate_indexes(table: Table, parsed: ParsedStatement) -> Iterator[str | None]:
    """Yield each index (None for the table) whose full partition key the statement specifies.

    An LSI shares the table's partition key, so it is a candidate only if the statement names it.
    """
    for index in dict.fromkeys([parsed.index, *(resource.index for resource in table.resources)]):
        source = _get_index_or_table(table, index)
        partition_key = (
            source.partition_key if isinstance(source, Resource) else get_key_attributes(table)[:1]
        )
        if all(
            branch.partition_key_value
            for key in partition_key
            for branch in split_into_branches(parsed.where, [key])
        ):
            yield index


def _rewrite_for_index(
    table: Table, parsed: ParsedStatement, index: str | None, consistency: Consistency
) -> Rewrite:
    source = _get_index_or_table(table, index)
    _validate_candidate_index(table, parsed, source, consistency)
    rewritten = replace(parsed, index=index, where=_merge_bounds_into_between(parsed.where, source.sort_key))
    try:
        select_plan = plan_select(table, rewritten, consistency)
    except BadInput as error:
        raise _UnsuitableIndexError(
            f"the statement would fail there: {str(error).removesuffix('.')}"
        ) from None
    if select_plan.access is AccessType.SCAN or select_plan.cautions:
        raise _UnsuitableIndexError(
            f"needs a single range on {quote_attribute_names(source.sort_key)}, "
            "such as BETWEEN, which includes its ends"
        )
    cautions = list(_describe_result_differences(table, parsed, rewritten, select_plan))
    return Rewrite(_format_select(rewritten), select_plan.access, index, cautions)


def _validate_candidate_index(
    table: Table, parsed: ParsedStatement, source: Index, consistency: Consistency
) -> None:
    if has_multi_attribute_key(source):
        raise _UnsuitableIndexError("only the Query API can read an index whose key has several attributes")
    if isinstance(source, Resource) and source.backfilling:
        raise _UnsuitableIndexError("it is still being created")
    if isinstance(source, Resource) and source.index and consistency is not Consistency.EVENTUAL:
        raise _UnsuitableIndexError("its reads are only eventually consistent")
    original_source = _get_index_or_table(table, parsed.index)
    if source is original_source:
        return
    if unprojected := find_unprojected_attributes(table, original_source, find_attribute_names(parsed.where)):
        raise _UnsuitableIndexError(
            f"the answer would differ, since {parsed.index} "
            f"does not project {quote_attribute_names(unprojected)}"
        )
    required_attributes = [*(path.attribute for path in parsed.selected), *find_attribute_names(parsed.where)]
    if missing := find_unprojected_attributes(table, source, required_attributes):
        raise _UnsuitableIndexError(f"it does not project {quote_attribute_names(missing)}")
    if not parsed.selected and source.projection != "ALL":
        projected = dict.fromkeys(
            [*get_key_attributes(table), *get_key_attributes(table, source), *source.projected_attributes]
        )
        raise _UnsuitableIndexError(
            f"SELECT * would return less. It serves if you need only {quote_attribute_names(projected)}"
        )


def _describe_result_differences(
    table: Table, before: ParsedStatement, after: ParsedStatement, select_plan: SelectPlan
) -> Iterator[str]:
    if after.index and after.index != before.index:
        yield "An index is eventually consistent, so it can miss the latest writes."
    old_keys, new_keys = (
        get_key_attributes(table, _get_index_or_table(table, statement.index))
        for statement in (before, after)
    )
    added_keys = [key for key in new_keys if key not in old_keys]
    removed_keys = [key for key in old_keys if key not in new_keys]
    if optional_keys := _find_optional_attributes(table, after, added_keys):
        yield (
            f"It returns the same items only if all that match have {quote_attribute_names(optional_keys)}. "
            "No other is indexed."
        )
    if optional_keys := _find_optional_attributes(table, after, removed_keys):
        missing_names = " or ".join(quote_attribute_names([name]) for name in optional_keys)
        yield f"It also returns matching items that lack {missing_names}, which are not in {before.index}."
    if (
        not before.selected
        and _get_index_or_table(table, before.index).projection != select_plan.source.projection
    ):
        yield f"SELECT * returns more attributes there than from {before.index}."
    positions = [
        expression.position
        for expression in walk_expression(after.where)
        if isinstance(expression, Placeholder)
    ]
    if positions != sorted(positions):
        yield "Its parameters are in a new order."


def _find_optional_attributes(table: Table, parsed: ParsedStatement, attributes: Sequence[str]) -> list[str]:
    """Return the `attributes` that a matching item might lack.

    Every item has the table's keys, and a comparison matches only if its attribute exists.
    """

    def is_required(attribute: str) -> bool:
        return all(
            any(is_key_condition(condition) for condition in branch.partition_key_conditions)
            for branch in split_into_branches(parsed.where, [attribute])
        )

    return [name for name in attributes if name not in get_key_attributes(table) and not is_required(name)]


def _merge_bounds_into_between(
    where: OperatorExpression | None, sort_key: Sequence[str]
) -> OperatorExpression | None:
    """Replace `key >= low AND key <= high` with one BETWEEN. An exclusive bound has no such equivalent."""
    conditions = split_condition(where, "AND")
    sort_key_conditions = [
        condition
        for condition in conditions
        if is_key_condition(condition) and find_attribute_names(condition) == list(sort_key)
    ]
    match sorted(sort_key_conditions, key=lambda condition: condition.operator):
        case [OperatorExpression("<=", [key, high]), OperatorExpression(">=", [_, low])]:
            text = f"{key.text} BETWEEN {low.text} AND {high.text}"
            conditions[conditions.index(sort_key_conditions[0])] = OperatorExpression(
                "BETWEEN", (key, low, high), text=text
            )
            conditions.remove(sort_key_conditions[1])
            return OperatorExpression(
                "AND", tuple(conditions), text=" AND ".join(condition.text for condition in conditions)
            )
    return where


def _format_select(parsed: ParsedStatement) -> str:
    """Return the text of a SELECT. It omits ORDER BY, which a statement that scans cannot have."""
    selected = ", ".join(path.text for path in parsed.selected) or "*"
    source = f'"{parsed.table}"."{parsed.index}"' if parsed.index else f'"{parsed.table}"'
    where = f" WHERE {parsed.where.text}" if parsed.where else ""
    return f"SELECT {selected} FROM {source}{where}"


def _get_index_or_table(table: Table, index: str | None) -> Index:
    return get_indexes(table)[index] if index else table.get_resource(None)
