"""Extracts the text of each error from a chunked log, in constant memory and linear time.

One log entry may contain several errors: a JSON list of them, or a log that lost its line breaks.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from throttle_doctor.explain.entries import find_entry_span
from throttle_doctor.explain.signatures import ERROR_MESSAGE, find_anchors, fold_case, get_message_signature

# The most characters of one error that are read before and after its first anchor.
MAX_LOOKBEHIND_CHARS = 16_384
_MAX_LOOKAHEAD_CHARS = 65_536

_MAX_ENTRY_PREFIX_CHARS = 300  # Enough for a log source, a level and a timestamp.

_SIBLING_BOUNDARY = re.compile(r"\}[\s,]{0,200}+\{")
_BRACE = re.compile(r"[{}]")
# A list of reasons belongs to one error, regardless of its length.
_REASONS_LIST = re.compile(r"reasons\W{0,16}?(?:some\W)?\[[^\]]*")
_ERROR_DETAIL_OBJECT = re.compile(r"\{(?:\W|\\n){0,80}(?:reason|resource|code\W+(?:none|throttlingerror))\b")
# After one of these markers, a repeated message is part of the same error.
_NESTED_ERROR_MARKER = re.compile(
    r"caused by|--->|traceback|cause\W|stack|inner|nested|suppressed|original|   \d: "
)
_ERROR_START = re.compile(
    r"(?<![^ n])(?<![:=] )\[?\d{4}-\d\d-\d\d[t ]\d\d:|an error occurred|operation error|error executing"
    r"|(?<![\w.:])[\w.:]{1,200}exception: "
)
_REMOVE_DIGITS = str.maketrans("", "", "0123456789")


class ErrorText(NamedTuple):
    text: str
    entry_prefix: str  # The start of the log entry, if the error starts later in it.


def iter_error_texts(chunks: Iterable[str], may_be_wrapped: bool) -> Iterator[ErrorText]:
    """Yield the text of each possible throttling error. Chunk boundaries do not affect the result."""
    text = ""
    for chunk in chain(filter(None, chunks), [""]):
        text += chunk.replace("\N{NO-BREAK SPACE}", " ")  # Common in text copied from a web page.
        # Defer anchors after `scan_limit`, because the next chunk may contain the rest of their errors.
        scan_limit = len(text) - _MAX_LOOKAHEAD_CHARS if chunk else len(text)
        if chunk and scan_limit < _MAX_LOOKAHEAD_CHARS:
            continue
        lowercase_text = fold_case(text)
        consumed_end = 0
        anchors = find_anchors(lowercase_text)
        for anchor in anchors:
            if anchor >= scan_limit:
                break
            if anchor < consumed_end:
                continue
            max_position = anchor + _MAX_LOOKAHEAD_CHARS
            min_position = max(consumed_end, anchor - MAX_LOOKBEHIND_CHARS)
            start, end = find_entry_span(
                text, anchor, min_position, min(max_position, len(text)), may_be_wrapped
            )
            offsets = _find_error_boundaries(lowercase_text[start:end])
            boundaries = [start, *(start + offset for offset in offsets), end]
            if end == max_position and boundaries[-2] > anchor:
                boundaries.pop()  # The entry continues, so its last error may be incomplete.
            for left, right in pairwise(boundaries):
                if bisect_left(anchors, left) < bisect_left(anchors, right):
                    prefix_end = min(left, start + _MAX_ENTRY_PREFIX_CHARS)
                    yield ErrorText(text[left:right], entry_prefix=text[start:prefix_end])
            consumed_end = boundaries[-1]
        text = text[max(consumed_end, scan_limit - MAX_LOOKBEHIND_CHARS) :]


def _find_error_boundaries(lowercase_text: str) -> list[int]:
    """Return the sorted positions in one log entry at which another error starts."""
    boundaries = [0, *_find_record_boundaries(lowercase_text), len(lowercase_text)]
    message_boundaries = {
        left + offset
        for left, right in pairwise(boundaries)
        for offset in _find_message_boundaries(lowercase_text[left:right])
    }
    return sorted(message_boundaries.union(boundaries) - {0, len(lowercase_text)})


def _find_record_boundaries(lowercase_text: str) -> list[int]:
    """Return the start and end of each list element with a throttling error, to isolate it from siblings."""
    siblings = [match.span() for match in _SIBLING_BOUNDARY.finditer(lowercase_text)]
    if not siblings:
        return []
    ends, starts = {left + 1 for left, _ in siblings}, {right - 1 for _, right in siblings}
    masked_text = _mask_reason_lists(lowercase_text)
    anchors = find_anchors(lowercase_text)[::-1]
    boundaries, open_braces, last_anchor = set(), [], -1
    for brace in _BRACE.finditer(masked_text):
        if brace[0] == "{":
            open_braces.append(brace.start())
            continue
        start, end = open_braces.pop() if open_braces else 0, brace.end()
        while anchors and anchors[-1] < end:
            last_anchor = anchors.pop()
        is_list_element = start in starts or end in ends
        if is_list_element and last_anchor >= start and not _ERROR_DETAIL_OBJECT.match(lowercase_text, start):
            boundaries |= {start, end}
    return sorted(boundaries)


def _find_message_boundaries(lowercase_text: str) -> Iterator[int]:
    """Yield a position between messages that differ in signature, or that repeat with the same prefix.

    One error has one message, and does not introduce it twice with the same text.
    """
    if len(ERROR_MESSAGE.findall(lowercase_text)) < 2:
        return
    masked_text = _mask_reason_lists(lowercase_text)
    start, first_prefix = 0, None
    for previous_message, message in pairwise(ERROR_MESSAGE.finditer(masked_text)):
        if first_prefix is None:
            first_prefix = _get_message_prefix(lowercase_text, start, previous_message.start())
        gap = previous_message.end(), message.start()
        has_same_prefix = _get_message_prefix(lowercase_text, *gap).endswith(first_prefix)
        is_repeat = has_same_prefix and not _NESTED_ERROR_MARKER.search(lowercase_text, *gap)
        if is_repeat or get_message_signature(message) != get_message_signature(previous_message):
            error_start = _ERROR_START.search(lowercase_text, *gap)
            start = lowercase_text.rfind("\n", *gap) + 1 or (
                error_start.start() if error_start else message.start()
            )
            first_prefix = None
            yield start


def _mask_reason_lists(lowercase_text: str) -> str:
    return _REASONS_LIST.sub(lambda match: " " * len(match[0]), lowercase_text)


def _get_message_prefix(lowercase_text: str, min_position: int, position: int) -> str:
    return (
        lowercase_text[max(min_position, position - 100) : position].translate(_REMOVE_DIGITS)[-60:].lstrip()
    )
