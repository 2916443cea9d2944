"""Decodes an event's untyped JSON into validated types."""

from collections.abc import Mapping
from typing import Any

import msgspec

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import sanitize_text

type RawEvent = Mapping[str, Any]

_DECODE_ERRORS = (msgspec.MsgspecError, ValueError, TypeError, RecursionError)


def to_raw_event(value: object) -> RawEvent:
    """Return `value` as a JSON object, decoding it if it is text. Anything else yields an empty event."""
    try:
        value = msgspec.json.decode(value) if isinstance(value, str | bytes) else value
    except _DECODE_ERRORS:
        return {}
    return value if isinstance(value, dict) else {}


def decode_event[T](event: RawEvent, schema: type[T], description: str) -> T:
    """Convert `event` to `schema`. Raise BadInput, naming `description`, if it does not match."""
    try:
        # The JSON round trip also rejects values that SQS cannot carry, such as a lone surrogate.
        return msgspec.json.decode(msgspec.json.encode(event), type=schema)
    except _DECODE_ERRORS as error:
        raise BadInput(f"Malformed {description}: {sanitize_text(str(error))}.") from error
