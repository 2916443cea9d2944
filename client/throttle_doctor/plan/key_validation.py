"""Validates key attributes against DynamoDB's constraints, and raises `BadInput` on a violation."""

from collections.abc import Iterable
from typing import Any

from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import Table
from throttle_doctor.plan.indexes import get_all_key_attributes, get_key_attributes
from throttle_doctor.plan.item import UNKNOWN_TYPE, Item, parse_attribute, quote_attribute_names

_KEY_TYPE_LABELS = {"S": "a string", "N": "a number", "B": "binary"}
_HINT_BY_TYPE = {
    "M": " If this is DynamoDB JSON, every attribute needs its type.",
    "NULL": " To keep an item out of an index, leave the attribute out.",
}


def validate_item_keys(table: Table, item: Item, item_label: str) -> None:
    if missing := [key for key in get_key_attributes(table) if key not in item]:
        raise BadInput(
            f"{item_label} has no {quote_attribute_names(missing)}, which every item in {table.name} needs."
        )
    for key in sorted(get_all_key_attributes(table).intersection(item)):
        _validate_key_type(key, item[key].type)


def validate_changed_attributes(table: Table, changed: Iterable[str]) -> None:
    if changed_keys := [name for name in changed if name in get_key_attributes(table)]:
        raise BadInput(
            f"An update cannot change {quote_attribute_names(changed_keys)}, "
            "which is part of the table's key."
        )


def validate_key_value(table: Table, key: str, value: Any) -> None:
    """Validate a statement's literal `value` against the declared type of `key`.

    Sample items are exempt, since plain JSON does not distinguish binary from a string.
    """
    actual_type = parse_attribute(key, value).type
    _validate_key_type(key, actual_type)
    if value == "":
        raise BadInput(f"{quote_attribute_names([key])} is a key, so it cannot be an empty string.")
    declared_type = dict(table.key_types).get(key, actual_type)
    if actual_type != declared_type:
        expected_label, actual_label = _KEY_TYPE_LABELS[declared_type], _KEY_TYPE_LABELS[actual_type]
        raise BadInput(
            f"The key {quote_attribute_names([key])} is {expected_label}, "
            f"and DynamoDB refuses {actual_label} for it."
        )


def find_case_mismatches(names: Iterable[str], valid_names: Iterable[str]) -> list[str]:
    """Return the `valid_names` that differ from one of `names` only by case."""
    valid_names = set(valid_names)
    unmatched_names = {name.casefold() for name in names if name not in valid_names}
    return sorted(name for name in valid_names if name.casefold() in unmatched_names)


def _validate_key_type(key: str, actual_type: str) -> None:
    if actual_type not in (*_KEY_TYPE_LABELS, UNKNOWN_TYPE):
        hint = _HINT_BY_TYPE.get(actual_type, "")
        raise BadInput(
            f"{quote_attribute_names([key])} is a key, so it must be a string, a number or binary.{hint}"
        )
