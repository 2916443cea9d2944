"""Truncates a response to a size limit, whatever the size of the account, and reports what was omitted."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from throttle_doctor.errors import BadInput

# About 4,000 tokens: enough for a few complete findings, and a small part of a model's context.
MAX_RESPONSE_BYTES = 16_000

# The share of a list's entries that each truncation step retains.
_RETAINED_SHARE = 0.8


def encode_within_limit(response: dict[str, Any], truncation_hint: str) -> str:
    """Return `response` as JSON of at most MAX_RESPONSE_BYTES, truncating its lists in place.

    Lists are ordered by priority, so the largest loses its tail until the response fits. Raise BadInput, with
    `truncation_hint`, if it cannot fit.
    """
    omitted_counts: Counter[str] = Counter()
    while True:
        notice = {"left_out": omitted_counts, "to_see_more": truncation_hint} if omitted_counts else {}
        encoded = msgspec.json.encode(notice | response)
        if len(encoded) <= MAX_RESPONSE_BYTES:
            return encoded.decode()
        # Every list retains its first entry while any other list has more than one.
        lists = list(_iter_outermost_lists(response, longer_than=1))
        lists = lists or list(_iter_outermost_lists(response, longer_than=0))
        if not lists:
            raise BadInput(f"The answer is too long to give here. {truncation_hint}")
        path, entries = max(lists, key=lambda candidate: len(msgspec.json.encode(candidate[1])))
        retained_count = int(len(entries) * _RETAINED_SHARE)
        omitted_counts[path] += len(entries) - retained_count
        del entries[retained_count:]


def _iter_outermost_lists(value: Any, longer_than: int, path: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield the outermost lists of over `longer_than` entries, with paths like findings[0].remedies."""
    if isinstance(value, dict):
        for name, field_value in value.items():
            yield from _iter_outermost_lists(field_value, longer_than, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and len(value) > longer_than:
        yield path, value
    elif isinstance(value, list) and value:
        yield from _iter_outermost_lists(value[0], longer_than, f"{path}[0]")
