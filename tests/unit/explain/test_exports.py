import csv
import io
import json
import runpy
import tracemalloc
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.error_samples import (
    HOT_KEY_ERROR,
    PROVISIONED_MESSAGE,
    THROTTLE_SAMPLES,
    THROUGHPUT_ERROR_CODE,
    UNRELATED_SAMPLES,
    build_cloudtrail_record,
)
from throttle_doctor.errors import BadInput
from throttle_doctor.explain.aggregation import count_errors
from throttle_doctor.explain.exports.stream import MAX_EVENT_CHARS

# Importing awscli would replace our botocore with its vendored copy.
format_text = runpy.run_path(Path(find_spec("awscli").origin).with_name("text.py"))["format_text"]

START = datetime(2027, 1, 1, 14, 45, 12, 1000, tzinfo=UTC)
INFO_LINE = "INFO GetItem on table (unrelated) took 4 ms"
# Any mention of another service would exclude it.
CODE_ONLY_ERROR = f"ERROR DynamoDB write failed: {THROUGHPUT_ERROR_CODE}"


class SampleEvent(NamedTuple):
    message: str
    offset_seconds: float = 0
    stream: str = "ecs/sqs-worker/1"

    @property
    def timestamp(self):
        return START + timedelta(seconds=self.offset_seconds)

    def to_get_event(self):
        milliseconds = round(self.timestamp.timestamp() * 1000)
        return {
            "timestamp": milliseconds,
            "message": f"{self.message}\n",
            "ingestionTime": milliseconds + 9000,
        }

    def to_filter_event(self):
        return {"logStreamName": self.stream, **self.to_get_event(), "eventId": "3" * 56}

    def to_insights_row(self):
        timestamp = f"{self.timestamp:%Y-%m-%d %H:%M:%S.%f}"[:-3]
        return {"@timestamp": timestamp, "@message": self.message, "@logStream": self.stream}


def build_filter_response(events):
    searched_streams = [{"logStreamName": "kinesis", "searchedCompletely": True}]
    return {"events": [event.to_filter_event() for event in events], "searchedLogStreams": searched_streams}


def build_get_response(events):
    return {
        "events": [event.to_get_event() for event in events],
        "nextForwardToken": "f/1",
        "nextBackwardToken": "b/1",
    }


def build_query_response(events):
    rows = [
        [{"field": name, "value": value} for name, value in event.to_insights_row().items()]
        for event in events
    ]
    return {
        "queryLanguage": "CWLI",
        "results": rows,
        "statistics": {"bytesScanned": 1.0},
        "status": "Complete",
    }


def format_cli_text(response):
    """Format `response` with the AWS CLI's own `--output text` formatter."""
    format_text(response, output := io.StringIO())
    return output.getvalue()


def format_csv(rows, delimiter=","):
    writer = csv.DictWriter(output := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return output.getvalue()


def parse_json_message(message):
    return json.loads(message) if message.startswith('{"') and message.count("\n") == 0 else message


def format_tail_output(events, format_message=str, color=""):
    reset = "\x1b[0m" if color else ""
    return "".join(
        f"{color}{event.timestamp.isoformat()}{reset} {color}{event.stream}{reset} "
        f"{format_message(event.message)}\n"
        for event in events
    )


def format_indented_message(message):
    parsed = parse_json_message(message)
    return message if parsed == message else f"\n{json.dumps(parsed, indent=4)}"


FORMATS = {
    "filter-log-events": lambda events: json.dumps(build_filter_response(events), indent=4),
    "filter-log-events, text": lambda events: format_cli_text(build_filter_response(events)),
    "filter-log-events, a page each": lambda events: "\n".join(
        json.dumps(build_filter_response(page)) for page in ([], events[:2], events[2:])
    ),
    "get-log-events": lambda events: json.dumps(build_get_response(events)),
    "get-log-events, text": lambda events: format_cli_text(build_get_response(events)),
    "--query events": lambda events: json.dumps(build_filter_response(events)["events"], indent=4),
    "--query of two fields": lambda events: json.dumps(
        [list(event.to_get_event().values())[:2] for event in events]
    ),
    "jq .events[]": lambda events: "\n".join(
        json.dumps(event.to_filter_event(), indent=2) for event in events
    ),
    "jq -c .events[]": lambda events: "\n".join(json.dumps(event.to_get_event()) for event in events),
    "a subscription": lambda events: json.dumps(
        {"logGroup": "sqs", "subscriptionFilters": ["a"], "logEvents": build_get_response(events)["events"]}
    ),
    "get-query-results": lambda events: json.dumps(build_query_response(events), indent=4),
    "get-query-results, text": lambda events: format_cli_text(build_query_response(events)),
    "tail": format_tail_output,
    "tail, in colour": lambda events: format_tail_output(events, color="\x1b[32m"),
    "tail --format json": lambda events: format_tail_output(events, format_message=format_indented_message),
    "insights, json": lambda events: json.dumps(
        [{**event.to_insights_row(), "@message": parse_json_message(event.message)} for event in events],
        indent=4,
    ),
    "insights, csv": lambda events: format_csv([event.to_insights_row() for event in events]),
    "insights, through a spreadsheet": lambda events: format_csv(
        [event.to_insights_row() for event in events], delimiter=";"
    ),
    "the console, csv": lambda events: format_csv(
        [
            {
                "timestamp": event.to_get_event()["timestamp"],
                "message": event.message,
                "logStreamName": event.stream,
            }
            for event in events
        ]
    ),
}
parametrize_formats = pytest.mark.parametrize("export", FORMATS.values(), ids=FORMATS)


def get_counts_by_group(counts):
    return {
        (group.limit, group.direction, group.table, group.index, group.code_paths): group.count
        for group in counts.throttles
    }


@parametrize_formats
def test_export_keeps_event_timestamps_and_ignores_envelope(export):
    events = [SampleEvent(INFO_LINE), *(SampleEvent(CODE_ONLY_ERROR, seconds) for seconds in (1, 1, 61))]
    counts = count_errors([export(events)])
    (group,) = counts.throttles
    assert (group.count, group.table) == (3, None)
    assert (f"{group.first_at:%F %T.%f%z}", f"{group.last_at:%T}") == (
        "2027-01-01 14:45:13.000000+0000",
        "14:46:13",
    )
    assert (counts.look_alikes, counts.assumed_zone) == ({}, None)


@parametrize_formats
def test_export_gives_same_groups_as_plain_log(export):
    texts = [*(text for text, _ in THROTTLE_SAMPLES.values()), *UNRELATED_SAMPLES.values()]
    events = [SampleEvent(text, seconds) for seconds, text in enumerate(texts)]
    assert get_counts_by_group(count_errors([export(events)])) == get_counts_by_group(
        count_errors(*([text] for text in texts))
    )


@parametrize_formats
@pytest.mark.parametrize("size", [1, 1000])
def test_export_is_independent_of_chunk_size(export, size):
    text = export([SampleEvent(HOT_KEY_ERROR, seconds) for seconds in range(60)])
    assert count_errors([text[start : start + size] for start in range(0, len(text), size)]).errors == 60


@parametrize_formats
@pytest.mark.parametrize("name", ["java, logged and wrapped", "boto3 logged, then chained", "node"])
def test_export_merges_multiline_trace_into_one_error(export, name):
    text = THROTTLE_SAMPLES[name][0]
    events = [SampleEvent(line, number / 1000) for number, line in enumerate(filter(None, text.splitlines()))]
    assert get_counts_by_group(count_errors([export(events)])) == get_counts_by_group(count_errors([text]))


@pytest.mark.parametrize(
    ("second_event_fields", "error_count"),
    [
        ({"offset_seconds": 0.2}, 1),
        ({"offset_seconds": 0.201}, 2),
        ({"offset_seconds": -0.001}, 2),
        ({"stream": "another"}, 2),
    ],
)
def test_export_merges_only_events_in_same_stream_and_window(second_event_fields, error_count):
    reason = "reason=TableWriteKeyRangeThroughputExceeded"
    events = [SampleEvent(CODE_ONLY_ERROR), SampleEvent(reason, **second_event_fields)]
    assert count_errors([json.dumps(build_filter_response(events))]).errors == error_count


def test_export_event_is_not_treated_as_wrapped_line():
    events = [SampleEvent(CODE_ONLY_ERROR), SampleEvent("refreshed the menu of table=window-12")]
    assert count_errors([json.dumps(build_filter_response(events))]).throttles[0].table is None


def test_export_treats_carriage_returns_as_line_breaks():
    traceback = 'Traceback (most recent call last):\r\xa0\xa0File "app.py", line 9, in f'
    message = f"[ERROR] {PROVISIONED_MESSAGE}\r{traceback}"
    (group,) = count_errors([json.dumps(build_filter_response([SampleEvent(message)]))]).throttles
    assert [path.line for path in group.code_paths] == [9]


def test_export_reads_custom_query_fields():
    row = {
        "@timestamp": "2027-01-01 14:45:12.001",
        "error": PROVISIONED_MESSAGE,
        "table": "orders",
        "item.table": "guest",
    }
    for text in (json.dumps([row]), format_csv([row])):
        (group,) = count_errors([text]).throttles
        assert (group.table, f"{group.first_at:%T}") == ("orders", "14:45:12")


@parametrize_formats
def test_export_is_detected_after_pasted_preamble(export):
    text = export([SampleEvent(CODE_ONLY_ERROR), SampleEvent(HOT_KEY_ERROR, 1)])
    assert count_errors([f"From last night:\n\n```\n$ aws logs\n{text}\n```"]) == count_errors([text])


@pytest.mark.parametrize(("preamble_line_count", "is_export"), [(5, True), (6, False)])
def test_export_detection_stops_after_max_preamble_lines(preamble_line_count, is_export):
    text = (
        f"{INFO_LINE}\n" * preamble_line_count
        + format_cli_text(build_get_response([SampleEvent(HOT_KEY_ERROR)])).partition("\n")[2]
    )
    (group,) = count_errors([text]).throttles
    assert (group.first_at == START.replace(microsecond=0)) == is_export


def test_export_detection_keeps_error_in_preamble():
    export = json.dumps(build_get_response([SampleEvent(HOT_KEY_ERROR)]))
    assert count_errors([f"{HOT_KEY_ERROR}\n{export}"]).errors == 2


@pytest.mark.parametrize("time", ["1798814712.001", "2027/01/01 14:45:12", "2027-01-01T15:45:12+01:00"])
def test_csv_export_accepts_reformatted_header_and_timestamp(time):
    (group,) = count_errors(
        [f'TIMESTAMP, Message, LogStreamName\n{time}, "{CODE_ONLY_ERROR}, again", sqs\n']
    ).throttles
    assert f"{group.first_at:%T}" == "14:45:12"


def test_json_export_reads_list_of_strings():
    assert count_errors([json.dumps([CODE_ONLY_ERROR, INFO_LINE, CODE_ONLY_ERROR], indent=4)]).errors == 2


def test_cloudtrail_export_keeps_timestamps_when_indented():
    (group,) = count_errors(
        [json.dumps({"Records": [build_cloudtrail_record("CreateTable", "rules")] * 3}, indent=2)]
    ).throttles
    assert (group.table, group.count, f"{group.first_at:%T}") == ("rules", 3, "13:30:00")


def test_export_loses_no_errors_when_truncated_or_appended_to():
    text = json.dumps(
        build_filter_response([SampleEvent(HOT_KEY_ERROR), SampleEvent(HOT_KEY_ERROR, 1)]), indent=4
    )
    assert count_errors([text[: text.rindex("ingestionTime")]]).errors == 2
    assert count_errors([f"{text}\n{HOT_KEY_ERROR}"]).errors == 3


@pytest.mark.parametrize(
    "text",
    [
        f"2027-01-01T14:45:12.001000+00:00 ERROR {PROVISIONED_MESSAGE} table=orders",
        f"2027-01-01T14:45:12.001234+00:00 table=orders {PROVISIONED_MESSAGE}",
        json.dumps({"table": "orders", "events": [{"id": 1}], "error": PROVISIONED_MESSAGE}),
        json.dumps({"table": "orders", "events": [], "error": PROVISIONED_MESSAGE}),
        json.dumps({"table": "orders", "results": [{"message": "ok"}], "error": PROVISIONED_MESSAGE}),
        json.dumps([{"timestamp": 1798814712001, "message": PROVISIONED_MESSAGE, "table": "orders"}]),
        f"timestamp message\n{PROVISIONED_MESSAGE} table=orders",
    ],
)
def test_plain_log_resembling_export_keeps_its_fields(text):
    assert [group.table for group in count_errors([text]).throttles] == ["orders"]


def test_csv_export_rejects_unclosed_quote():
    with pytest.raises(BadInput, match="damaged at line"):
        count_errors(['timestamp,message\n1,"', *repeat("x" * 1023 + "\n", MAX_EVENT_CHARS // 1000)])


@pytest.mark.parametrize("name", ["--query events", "filter-log-events, text", "tail", "insights, csv"])
def test_export_is_read_in_bounded_memory(name):
    short_export, long_export = (
        FORMATS[name]([SampleEvent("x" * 2000, second) for second in range(count)]) for count in (1, 51)
    )
    start = short_export.removesuffix("\n]").partition("SEARCHED")[0]
    repeated_events = long_export.removesuffix("\n]").partition("SEARCHED")[0].removeprefix(start)
    tracemalloc.start()
    try:
        count_errors(chain([start], repeat(repeated_events, 100)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2_000_000 < 20 * len(repeated_events)
