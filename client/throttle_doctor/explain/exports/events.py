"""Converts export records to log events, and merges the events that form one multiline entry."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct

from throttle_doctor.explain.exports.stream import MAX_EVENT_CHARS
from throttle_doctor.explain.signatures import find_anchors, fold_case
from throttle_doctor.explain.timestamps import parse_event_timestamp

# The fields that CloudWatch Logs adds to a message. Those that Logs Insights adds all start with @.
_ENVELOPE_FIELDS = {"timestamp", "ingestionTime", "eventId", "id", "logStreamName", "logGroupName"}

# The lines of one stack trace are written within milliseconds. The margin is for a slow log driver.
MULTILINE_WINDOW = timedelta(milliseconds=200)


class LogEvent(Struct, frozen=True):
    message: str
    timestamp: datetime | None = None
    log_stream: str | None = None


def parse_log_event(fields: Mapping[str, Any]) -> LogEvent:
    """Build an event from the `fields` of a Logs Insights row, a CloudWatch Logs event or another record."""
    timestamp = parse_event_timestamp(fields.get("@timestamp") or fields.get("timestamp"))
    log_stream = fields.get("@logStream") or fields.get("logStreamName")
    if "@message" in fields:
        return LogEvent(_serialize_message(fields["@message"]), timestamp, log_stream)
    payload_fields = {
        name: value for name, value in fields.items() if name not in _ENVELOPE_FIELDS and name[:1] != "@"
    }
    if payload_fields.keys() == {"message"}:
        return LogEvent(_serialize_message(payload_fields["message"]), timestamp, log_stream)
    # Another record type, or a query with custom fields: keep every field, as any may describe the error.
    return LogEvent(json.dumps(payload_fields if timestamp else dict(fields)), timestamp, log_stream)


def _serialize_message(message: Any) -> str:
    """Return `message` as a string. The console exports a JSON message as an object."""
    return message if isinstance(message, str) else json.dumps(message)


def extract_error_events(text: str) -> list[LogEvent]:
    """Return the `text` between records as an event if it may contain an error.

    Such text is normally pagination tokens or statistics, which are dropped.
    """
    return [LogEvent(text)] if text and find_anchors(fold_case(text)) else []


def merge_multiline_events(events: Iterable[LogEvent]) -> Iterator[LogEvent]:
    """Merge consecutive lines of one entry into one event. Most log drivers emit an event for each line."""
    first_event = LogEvent("")
    messages: list[str] = []
    length = 0
    for event in events:
        message = event.message.rstrip().replace("\N{NO-BREAK SPACE}", " ")  # Lambda indents with these.
        if "\r" in message:  # Lambda uses carriage returns to keep a stack trace in one event.
            message = message.replace("\r\n", "\n").replace("\r", "\n")
        if messages and (length > MAX_EVENT_CHARS or not _is_continuation_line(event, message, first_event)):
            yield LogEvent("\n".join(messages), first_event.timestamp)
            messages, length = [], 0
        if not messages:
            first_event = event
        messages.append(message)
        length += len(message) + 1
    yield LogEvent("\n".join(messages), first_event.timestamp)


def _is_continuation_line(event: LogEvent, message: str, first_event: LogEvent) -> bool:
    if event.log_stream != first_event.log_stream or "\n" in message:
        return False
    if not event.timestamp or not first_event.timestamp:
        return event.timestamp == first_event.timestamp
    if event.timestamp < first_event.timestamp:
        return False
    return event.timestamp - first_event.timestamp <= MULTILINE_WINDOW or message.startswith((" ", "\t"))
