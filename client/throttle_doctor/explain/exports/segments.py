"""Splits a log into segments to search for errors. Input in no known export format is a plain log."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import batched, islice

from msgspec import Struct

from throttle_doctor.explain.exports.events import LogEvent, merge_multiline_events
from throttle_doctor.explain.exports.readers import EXPORT_FORMATS, EventReader
from throttle_doctor.explain.exports.stream import LOOKAHEAD_CHARS, TextStream
from throttle_doctor.explain.signatures import find_anchors, fold_case

_MAX_PREAMBLE_LINES = 5  # Blank lines are not counted.
_SEARCH_BATCH_SIZE = 16

_LINE_START = re.compile(r"^[ \t]*+(?=\S)", re.MULTILINE)


class LogSegment(Struct, frozen=True):
    """Text to search for errors: a complete plain log, or one multiline event of an export."""

    chunks: Iterable[str]
    timestamp: datetime | None = None
    is_exported: bool = False


def iter_segments(chunks: Iterable[str]) -> Iterator[LogSegment]:
    stream = TextStream(chunks)
    if read_events := _detect_export_format(stream):
        for event in _filter_error_batches(merge_multiline_events(read_events(stream))):
            yield LogSegment([event.message], event.timestamp, is_exported=True)
    # Whatever follows an export's last event was truncated or appended later, so read it as a plain log.
    yield LogSegment(stream.iter_remaining())


def _detect_export_format(stream: TextStream) -> EventReader | None:
    """Return the reader for the export in `stream`, or None if it is a plain log.

    On a match, advances `stream` past any title, code fence or command pasted above the export.
    """
    head = stream.peek(LOOKAHEAD_CHARS)
    for line in islice(_LINE_START.finditer(head), _MAX_PREAMBLE_LINES + 1):
        if find_anchors(fold_case(head[: line.end()])):
            break
        for start_pattern, read_events in EXPORT_FORMATS:
            if start_pattern.match(head[line.end() :]):
                stream.read(line.end())
                return read_events
    return None


def _filter_error_batches(events: Iterator[LogEvent]) -> Iterator[LogEvent]:
    """Yield only the batches of `events` that may contain an error.

    Most events contain none, and searching a batch is much faster than searching each event.
    """
    for batch in batched(events, _SEARCH_BATCH_SIZE, strict=False):
        if find_anchors(fold_case("\n".join(event.message for event in batch))):
            yield from batch
