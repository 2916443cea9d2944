"""Validates an INSERT, an UPDATE or a DELETE, and derives the write that it performs."""

from itertools import combinations

from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import Table
from throttle_doctor.plan.indexes import WriteOperation, get_all_key_attributes, get_key_attributes
from throttle_doctor.plan.item import (
    UNKNOWN_TYPE,
    Attribute,
    Item,
    compute_item_size,
    parse_attribute,
    quote_attribute_names,
)
from throttle_doctor.plan.key_validation import (
    find_case_mismatches,
    validate_changed_attributes,
    validate_item_keys,
    validate_key_value,
)
from throttle_doctor.plan.partiql.syntax import (
    Literal,
    OperatorExpression,
    ParsedStatement,
    Verb,
    find_attribute_names,
    split_condition,
)
from throttle_doctor.plan.partiql.where import (
    is_key_condition,
    validate_key_conditions,
    validate_path,
    validate_where_clause,
)


def validate_write_statement(table: Table, parsed: ParsedStatement) -> None:
    if parsed.index:
        raise BadInput(
            "Only a SELECT can name an index. A write goes to the table, which updates its indexes."
        )
    keys = get_all_key_attributes(table)
    for path, value in parsed.assignments:
        validate_path(path, keys)
        if path.attribute in keys and isinstance(value, Literal):
            validate_key_value(table, path.attribute, value.content)
    if parsed.verb is Verb.INSERT:
        validate_item_keys(table, _get_assigned_attributes(parsed), "The inserted item")
        return
    validate_where_clause(parsed.where, get_key_attributes(table))
    validate_key_conditions(
        table, [_require_key_equality(parsed, key, table) for key in get_key_attributes(table)]
    )
    validate_changed_attributes(table, _list_changed_attributes(parsed))
    for first_path, second_path in combinations((assignment.path for assignment in parsed.assignments), 2):
        if first_path.attribute == second_path.attribute and all(
            first_step == second_step
            for first_step, second_step in zip(first_path.steps, second_path.steps, strict=False)
        ):
            raise BadInput(
                f"An UPDATE cannot change {quote_attribute_names([first_path.attribute])}, "
                "or a part of it, twice."
            )


def has_condition(table: Table, parsed: ParsedStatement) -> bool:
    return len(split_condition(parsed.where, "AND")) > len(get_key_attributes(table))


def has_known_item_size(table: Table, parsed: ParsedStatement) -> bool:
    """Return whether the statement is an INSERT whose non-key attributes are all literals."""
    return parsed.verb is Verb.INSERT and not _find_unsized_attributes(
        table, _get_assigned_attributes(parsed)
    )


def build_statement_write(
    table: Table, parsed: ParsedStatement, size: int, sample: Item | None
) -> WriteOperation:
    """Return the write on an item of `size` bytes, or the closest size that the statement allows.

    `sample` is the item before the write.
    """
    values = _get_assigned_attributes(parsed)
    if parsed.verb is Verb.INSERT:
        item = _pad_item_to_size(table, values, size)
        return WriteOperation(compute_item_size(item), item)
    removed = tuple(
        assignment.path.attribute
        for assignment in parsed.assignments
        if not (assignment.value or assignment.path.steps)
    )
    if sample is None:
        return WriteOperation(
            max(size, compute_item_size(values)), None, _list_changed_attributes(parsed), removed
        )
    # An update is billed for the larger of the item's sizes before and after.
    enlarged_attributes = {
        name: value for name, value in values.items() if value.bytes > compute_item_size(sample, [name])
    }
    item = {**sample, **enlarged_attributes}
    added = tuple(name for name in values if name not in sample)
    return WriteOperation(compute_item_size(item), item, _list_changed_attributes(parsed), removed, added)


def _require_key_equality(parsed: ParsedStatement, key: str, table: Table) -> OperatorExpression:
    equalities = [
        condition
        for condition in split_condition(parsed.where, "AND")
        if condition.operator == "="
        and is_key_condition(condition)
        and find_attribute_names(condition) == [key]
    ]
    if equalities and all(condition == equalities[0] for condition in equalities):
        return equalities[0]
    hint = (
        " Names are case-sensitive."
        if find_case_mismatches(find_attribute_names(parsed.where), [key])
        else ""
    )
    raise BadInput(
        f"DynamoDB's {parsed.verb.upper()} takes exactly one item, so WHERE must give one value, with =, for "
        f"{quote_attribute_names(get_key_attributes(table))}.{hint}"
    )


def _list_changed_attributes(parsed: ParsedStatement) -> tuple[str, ...]:
    return tuple(dict.fromkeys(assignment.path.attribute for assignment in parsed.assignments))


def _get_assigned_attributes(parsed: ParsedStatement) -> dict[str, Attribute]:
    """Return the top-level attributes that the statement sets. A non-literal value counts as zero bytes."""
    values = {}
    for path, value in parsed.assignments:
        if isinstance(value, Literal) and not path.steps:
            values[path.attribute] = parse_attribute(path.attribute, value.content)
        elif value and not path.steps:
            values[path.attribute] = parse_attribute(path.attribute, "")._replace(type=UNKNOWN_TYPE)
    return values


def _find_unsized_attributes(table: Table, values: Item) -> list[str]:
    """Return the names in `values` whose size is unknown, except keys, which are assumed to be short."""
    keys = get_all_key_attributes(table)
    return [name for name, value in values.items() if value.type == UNKNOWN_TYPE and name not in keys]


def _pad_item_to_size(table: Table, values: Item, size: int) -> Item:
    """Return `values` padded to `size` bytes, divided evenly among the attributes of unknown size."""
    item = dict(values)
    unsized_names = _find_unsized_attributes(table, values)
    for index, name in enumerate(unsized_names):
        padding_bytes = max(0, size - compute_item_size(item)) // (len(unsized_names) - index)
        item[name] = Attribute(UNKNOWN_TYPE, item[name].bytes + padding_bytes)
    return item
