"""Parses a sample item and computes its size.

The item may be inside a DynamoDB request or response, which is how users usually have it saved. Sizes follow
"DynamoDB item sizes and formats" in the Developer Guide.
"""

import base64
import binascii
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_count, format_list, format_number

# "Constraints in Amazon DynamoDB"
MAX_ITEM_BYTES = 400 * 1_024
MAX_NESTING_DEPTH = 32
MAX_NUMBER_DIGITS = 38
NUMBER_EXPONENT_RANGE = range(-130, 126)

DOCUMENT_OVERHEAD_BYTES = 3  # for a list or a map
ELEMENT_OVERHEAD_BYTES = 1  # for each element of a list or a map
VECTOR_DIMENSION_BYTES = 4  # for each dimension of an indexed vector

_TYPE_DESCRIPTORS = {"S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"}

UNKNOWN_TYPE = "?"  # the type of a `?` placeholder in a statement

_NESTING_DEPTH_MESSAGE = f"it nests deeper than DynamoDB's {MAX_NESTING_DEPTH} levels"


_ITEM_CONTAINER_FIELDS = {"Item", "Items", "Attributes", "Put", "PutRequest", "TransactItems"}
_TABLE_CONTAINER_FIELDS = {"RequestItems", "Responses"}

# Fields that can accompany a container field. An object with any other field is itself an item, whatever its
# attribute names are.
_REQUEST_METADATA_FIELDS = {
    "TableName",
    "ConditionExpression",
    "ConditionalOperator",
    "Expected",
    "ExpressionAttributeNames",
    "ExpressionAttributeValues",
    "ClientRequestToken",
    "ReturnConsumedCapacity",
    "ReturnItemCollectionMetrics",
    "ReturnValues",
    "ReturnValuesOnConditionCheckFailure",
}
_RESPONSE_METADATA_FIELDS = {
    "$metadata",
    "ResponseMetadata",
    "ConsumedCapacity",
    "ItemCollectionMetrics",
    "Count",
    "ScannedCount",
    "LastEvaluatedKey",
    "NextToken",
    "UnprocessedKeys",
}


class Attribute(NamedTuple):
    type: str
    bytes: int  # includes the attribute's name


type Item = Mapping[str, Attribute]


class _InvalidItemError(Exception):
    """DynamoDB cannot store a value. The message is a clause that gives the reason."""


def compute_item_size(item: Item, names: Iterable[str] | None = None) -> int:
    """Return the size in bytes of `item`, or of only its attributes in `names`."""
    return sum(item[name].bytes for name in (item if names is None else set(names)) if name in item)


def parse_item(sample: str | Mapping[str, Any]) -> Item:
    """Parse an item in plain JSON or DynamoDB JSON, bare or inside a request or a response.

    Raise `BadInput` if `sample` is not exactly one valid item.
    """
    try:
        raw_item = _extract_single_item(_decode_json(sample) if isinstance(sample, str) else dict(sample))
        # A key is never a map, so a plain item cannot have a type descriptor on every attribute.
        is_typed = all(map(_has_type_descriptor, raw_item.values()))
        item = {name: _build_attribute(name, value, is_typed) for name, value in raw_item.items()}
    except _InvalidItemError as error:
        raise BadInput(f"Cannot use the sample item: {error}.") from None
    except RecursionError:
        raise BadInput(f"Cannot use the sample item: {_NESTING_DEPTH_MESSAGE}.") from None
    validate_item_size(compute_item_size(item))
    return item


def parse_attribute(name: str, value: Any) -> Attribute:
    """Return the type and size of a literal in a statement. Raise `BadInput` if DynamoDB cannot store it."""
    try:
        return Attribute(
            _infer_type(value), _count_utf8_bytes(name) + _compute_value_size(value, is_typed=False, depth=1)
        )
    except _InvalidItemError as error:
        raise BadInput(f"DynamoDB would refuse a value in the statement: {error}.") from None


def quote_attribute_names(attributes: Iterable[str]) -> str:
    """Join `attributes` as JSON strings, so that a terminal escape sequence in a name is not interpreted."""
    return format_list([json.dumps(name) for name in attributes])


def resize_vectors_for_write(item: Item, vectors: Iterable[tuple[str, int]]) -> Item:
    """Return `item` with its indexed `vectors` sized as a write is billed: by their number of dimensions.

    A read is billed for the list of numbers instead.
    """
    return dict(item) | {
        name: Attribute("L", _count_utf8_bytes(name) + VECTOR_DIMENSION_BYTES * dimensions)
        for name, dimensions in vectors
        if name in item
    }


def validate_item_size(size: int, message_prefix: str = "The item is") -> None:
    if size > MAX_ITEM_BYTES:
        raise BadInput(
            f"{message_prefix} {format_number(size)} bytes, and DynamoDB takes at most 400 KB "
            f"({format_number(MAX_ITEM_BYTES)} bytes)."
        )


def _decode_json(text: str) -> Any:
    if not text.strip():
        raise _InvalidItemError("it is empty, as get-item's output is when no item has that key")
    # Each of these characters implies at least one byte of item size, so a table dump is rejected unparsed.
    if max(map(text.count, ",:[")) > MAX_ITEM_BYTES:
        raise _InvalidItemError("it holds more than fits in one item, which is at most 400 KB")
    try:
        return json.loads(text, parse_int=Decimal, parse_float=Decimal, parse_constant=Decimal)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            raise _InvalidItemError(
                f"more follows it on line {error.lineno}, and the file must hold one item"
            ) from None
        raise _InvalidItemError(
            f"it is not JSON at line {error.lineno}, column {error.colno}. JSON has double quotes, and no "
            "comments, trailing commas or code fences"
        ) from None
    except InvalidOperation:
        raise _InvalidItemError("a number in it is out of DynamoDB's range") from None


def _extract_items(document: Any) -> list[Any]:
    """Return the items in `document`, unwrapping any DynamoDB request or response around them."""
    if isinstance(document, list):
        return [item for element in document for item in _extract_items(element)]
    if not isinstance(document, dict):
        return [document]
    field_names = document.keys() - _REQUEST_METADATA_FIELDS - _RESPONSE_METADATA_FIELDS
    match [(name, document[name]) for name in field_names]:
        case [(name, dict() as tables)] if name in _TABLE_CONTAINER_FIELDS:
            return _extract_items(list(tables.values()))
        case [(name, dict() | list() as inner)] if name in _ITEM_CONTAINER_FIELDS | _TABLE_CONTAINER_FIELDS:
            return _extract_items(inner)
        case [(_, [{"PutRequest": _}, *_] as requests)]:  # batch-write-item's --request-items
            return _extract_items(requests)
    return [document]


def _extract_single_item(document: Any) -> dict[str, Any]:
    items = _extract_items(document)
    if len(items) != 1:
        raise _InvalidItemError(
            f"it holds {format_count(len(items), 'item')}. Keep one that is typical of the load"
        )
    [item] = items
    if not isinstance(item, dict) or not item:
        raise _InvalidItemError("it must be a JSON object with the item's attributes")
    return item


def _build_attribute(name: str, value: Any, is_typed: bool) -> Attribute:
    try:
        return Attribute(
            _split_type_and_content(value, is_typed)[0],
            _count_utf8_bytes(name) + _compute_value_size(value, is_typed, depth=1),
        )
    except _InvalidItemError as error:
        raise _InvalidItemError(f"in {json.dumps(name[:100])}, {error}") from None


def _has_type_descriptor(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and next(iter(value)).upper() in _TYPE_DESCRIPTORS


def _split_type_and_content(value: Any, is_typed: bool) -> tuple[str, Any]:
    """Return the DynamoDB type of `value`, and its content."""
    if not is_typed:
        return _infer_type(value), value
    if not _has_type_descriptor(value):
        raise _InvalidItemError(
            'a value lacks its type, as in {"S": "text"}, though the rest is DynamoDB JSON'
        )
    [(attribute_type, content)] = value.items()
    return attribute_type.upper(), content


def _infer_type(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return "BOOL"
        case str():
            return "S"
        case Decimal() | int() | float():
            return "N"
        case bytes():
            return "B"
        case list():
            return "L"
        case dict():
            return "M"
        case set() if value:
            return _infer_type(next(iter(value))) + "S"
    raise _InvalidItemError(f"DynamoDB cannot store this {type(value).__name__}")


def _compute_value_size(value: Any, is_typed: bool, depth: int) -> int:
    if depth > MAX_NESTING_DEPTH:
        raise _InvalidItemError(_NESTING_DEPTH_MESSAGE)
    match _split_type_and_content(value, is_typed):
        case "L", list(elements):
            return DOCUMENT_OVERHEAD_BYTES + sum(
                ELEMENT_OVERHEAD_BYTES + _compute_value_size(element, is_typed, depth + 1)
                for element in elements
            )
        case "M", dict(members):
            return DOCUMENT_OVERHEAD_BYTES + sum(
                ELEMENT_OVERHEAD_BYTES
                + _count_utf8_bytes(name)
                + _compute_value_size(element, is_typed, depth + 1)
                for name, element in members.items()
            )
        case (("SS" | "NS" | "BS") as attribute_type, list(members) | set(members)):
            return sum(_compute_scalar_size(attribute_type[0], member) for member in members)
        case attribute_type, content:
            return _compute_scalar_size(attribute_type, content)


def _compute_scalar_size(attribute_type: str, content: Any) -> int:
    match attribute_type, content:
        case "S", str():
            return _count_utf8_bytes(content)
        case "N", str() | Decimal() | int() | float():
            return _compute_number_size(str(content))
        case "B", bytes():
            return len(content)
        case "B", str():
            try:
                return len(base64.b64decode("".join(content.split()), validate=True))
            except binascii.Error, ValueError:
                raise _InvalidItemError("a binary value is not base64") from None
        case "BOOL" | "NULL", _:
            return 1
    raise _InvalidItemError(f"a value does not match its type, {attribute_type}")


def _compute_number_size(content: str) -> int:
    try:
        number = Decimal(content)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number:
        return 1
    digit_count = len(bytes(number.as_tuple().digits).strip(b"\0"))
    if not number.is_finite() or digit_count > MAX_NUMBER_DIGITS:
        raise _InvalidItemError(
            f"a number must be finite, with at most {MAX_NUMBER_DIGITS} significant digits"
        )
    highest_exponent = number.adjusted()  # the power of ten of the first digit
    if highest_exponent not in NUMBER_EXPONENT_RANGE:
        raise _InvalidItemError("a number is out of DynamoDB's range")
    # Digits are stored in pairs, aligned at the decimal point, so 2.5 takes two pairs: 02 and 50.
    lowest_exponent = highest_exponent - digit_count + 1
    pair_count = highest_exponent // 2 - lowest_exponent // 2 + 1
    return 1 + pair_count + (1 if number < 0 else 0)


def _count_utf8_bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
