"""One reader for each export format (CSV, JSON, `--output text`, `aws logs tail`), with its start pattern."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from throttle_doctor.errors import BadInput
from throttle_doctor.explain.exports.events import LogEvent, extract_error_events, parse_log_event
from throttle_doctor.explain.exports.stream import LOOKAHEAD_CHARS, MAX_EVENT_CHARS, TextStream
from throttle_doctor.explain.timestamps import parse_event_timestamp

type EventReader = Callable[[TextStream], Iterator[LogEvent]]

_CSV_COLUMN = r' ?+"?+[\w@.()* -]{0,80}+"?+'
_CSV_HEADER = re.compile(
    rf"(?=.*(?:@timestamp|@message|timestamp\W+message|message\W+timestamp))(?!.*\d\d)"
    rf"(?:{_CSV_COLUMN}(?:(?P<separator>[,;\t]){_CSV_COLUMN})++|@message)\r?\n",
    re.IGNORECASE,
)
_CSV_COLUMN_NAMES = {
    name.lower(): name
    for name in ("timestamp", "message", "logStreamName", "@timestamp", "@message", "@logStream")
}
_LINE_BREAK = re.compile(r"\n")

_KEYS_BEFORE_LIST = r"queryLanguage|messageType|owner|logGroup|searchedLogStreams|next\w*Token"
_NAMED_JSON_LIST = (
    rf'\{{\s*(?:"(?:{_KEYS_BEFORE_LIST})"(?s:.){{0,2000}}?)?'
    r'"(?:events|logEvents|results|Records)"\s*:\s*\['
    r'(?=\s*(?:\]|(?:\[\s*)?\{[^{}]*?"(?:timestamp|message|logStreamName|field|eventVersion)"))'
)
_TOP_LEVEL_JSON_LIST = (
    r'^\[(?=\s*(?:"|\[\s*["\d]|(?:\[\s*)?\{[^{}]*?"(?:@\w+|timestamp|logStreamName|field)"))'
)
_JSON_LIST_START = re.compile(f"{_NAMED_JSON_LIST}|{_TOP_LEVEL_JSON_LIST}", re.MULTILINE)
_JSON_LINES_START = re.compile(r'\{[^\n]*"ingestionTime"\s*:\s*\d|\{\s*"logStreamName"\s*:[^{}]*"timestamp"')

_TEXT_EVENTS_START = re.compile(r"EVENTS\t\d+\t")
_TEXT_EVENT_SEPARATOR = re.compile(r"\n(?=EVENTS\t\d)")
_TEXT_EVENT = re.compile(
    r"EVENTS\t(?:\d{14,}\t\d{13}\t(?P<log_stream>[^\t]*)|\d{13})"
    r"\t(?P<message>.*)\t(?P<timestamp>\d{13})\b",
    re.DOTALL,
)
_TEXT_RESULTS_START = re.compile(r"RESULTS\t\S+\t")
_TEXT_RESULT_SEPARATOR = re.compile(r"\n(?=RESULTS\t|STATISTICS\t)")

_ANSI_COLOR = r"(?:\x1b\[\d+m)*"
_TAIL_TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{6})?\+00:00"
_TAIL_EVENT = re.compile(
    rf"{_ANSI_COLOR}(?P<timestamp>{_TAIL_TIMESTAMP}){_ANSI_COLOR} "
    r"(?!\[?[A-Z]+\]? )(?P<log_stream>[^\s:]+)(?: \n?|$)"
)
# Other logs look similar. Only tail pads milliseconds to six digits, or prints JSON below the stream name.
_TAIL_START = re.compile(rf"(?=\S*(?:\.\d{{3}}000\+|\+00:00 \S+ \n\{{)){_TAIL_EVENT.pattern}")
_TAIL_EVENT_SEPARATOR = re.compile(rf"\n(?={_ANSI_COLOR}{_TAIL_TIMESTAMP})")


def _read_csv(stream: TextStream) -> Iterator[LogEvent]:
    """Yield the events of a CSV export from the console or Logs Insights.

    The separator is taken from the header, because a spreadsheet may have changed it.
    """
    header = _CSV_HEADER.match(stream.peek(LOOKAHEAD_CHARS))
    assert header  # The format was detected with this pattern.
    separator = header["separator"] or ","
    csv.field_size_limit(MAX_EVENT_CHARS)
    lines = (f"{line}\n" for line in stream.split(_LINE_BREAK))
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=f"{separator} " in header[0])
    try:
        column_names = [_CSV_COLUMN_NAMES.get(name.strip().lower(), name.strip()) for name in next(rows)]
        for cells in rows:
            if len(cells) == len(column_names):
                yield parse_log_event(dict(zip(column_names, cells, strict=True)))
            else:
                yield LogEvent(separator.join(cells))
    except csv.Error as error:
        raise BadInput(f"A CSV export is damaged at line {rows.line_num}: {error}.") from error


def _read_json_lists(stream: TextStream) -> Iterator[LogEvent]:
    """Yield the events of each JSON list in `stream`.

    The list is under a key in the output of filter-log-events, get-log-events and get-query-results, in a
    subscription payload and in a CloudTrail file. The console and --query produce a top-level list.
    """
    while list_start := _JSON_LIST_START.search(stream.peek(LOOKAHEAD_CHARS)):
        yield from extract_error_events(stream.read(list_start.end()))
        yield from map(_parse_json_event, stream.iter_json_items())


def _read_json_lines(stream: TextStream) -> Iterator[LogEvent]:
    """Yield the events of a sequence of JSON objects, as `jq .events[]` prints them."""
    return map(_parse_json_event, stream.iter_json_items())


def _parse_json_event(item: Any) -> LogEvent:
    match item:
        case dict():
            return parse_log_event(item)
        case str():
            return LogEvent(item)
        case [{"field": _}, *_] if all(isinstance(cell, dict) for cell in item):
            return parse_log_event({str(cell.get("field")): cell.get("value") for cell in item})
        case [int(timestamp), str(message)] | [str(message), int(timestamp)]:
            return LogEvent(message, parse_event_timestamp(timestamp))
    return LogEvent(json.dumps(item))


def _read_text_events(stream: TextStream) -> Iterator[LogEvent]:
    """Yield the events of `--output text`, where fields are sorted by name and messages keep line breaks."""
    for record in stream.split(_TEXT_EVENT_SEPARATOR):
        if match := _TEXT_EVENT.match(record):
            timestamp = parse_event_timestamp(match["timestamp"])
            yield LogEvent(match["message"], timestamp, match["log_stream"])
            record = record[match.end() :]
        yield from extract_error_events(record)


def _read_text_results(stream: TextStream) -> Iterator[LogEvent]:
    """Yield the rows of `get-query-results --output text`.

    Each field is on its own line, so a row ends when a field name repeats.
    """
    row: dict[str, str] = {}
    for record in stream.split(_TEXT_RESULT_SEPARATOR):
        match record.split("\t", 2):
            case ["RESULTS", name, value]:
                if name in row:
                    yield parse_log_event(row)
                    row = {}
                row[name] = value
            case _:
                yield from extract_error_events(record)
    yield parse_log_event(row)


def _read_tail_events(stream: TextStream) -> Iterator[LogEvent]:
    """Yield the events of `aws logs tail`, which prints the timestamp, the log stream and the message.

    Its short format is read as a plain log instead.
    """
    for record in stream.split(_TAIL_EVENT_SEPARATOR):
        if match := _TAIL_EVENT.match(record):
            timestamp = parse_event_timestamp(match["timestamp"])
            yield LogEvent(record[match.end() :], timestamp, match["log_stream"])
        else:
            yield LogEvent(record)


# The pattern that starts each format, and its reader. The first match wins.
EXPORT_FORMATS: tuple[tuple[re.Pattern[str], EventReader], ...] = (
    (_JSON_LIST_START, _read_json_lists),
    (_JSON_LINES_START, _read_json_lines),
    (_TEXT_EVENTS_START, _read_text_events),
    (_TEXT_RESULTS_START, _read_text_results),
    (_TAIL_START, _read_tail_events),
    (_CSV_HEADER, _read_csv),
)
