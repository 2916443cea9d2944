import json
from datetime import UTC, datetime

import pytest

from tests.support.error_samples import PUT_ITEM_ERROR
from throttle_doctor.explain.aggregation import count_errors

EXPECTED_TIMESTAMP = datetime(2027, 1, 1, 14, 45, 12, tzinfo=UTC)


def parse_timestamp_and_zone(text):
    counts = count_errors([text])
    (group,) = counts.throttles
    return group.first_at, counts.assumed_zone


@pytest.mark.parametrize(
    "prefix",
    [
        "2027-01-01T14:45:12.001Z",
        "2027-01-01T16:45:12+02:00",
        "2027-01-01 09:45:12,120 -0500",
        "[ERROR]\t2027-01-01T14:45:12.001Z\t",
        "web-1  | 2027-01-01T14:45:12Z",
        "[01-Jan-2027 14:45:12 UTC]",
        "[01/Jan/2027:14:45:12 +0000]",
        "2027/01/01/[$LATEST]abc 2027-01-01T14:45:12.001000+00:00",
        "1798814712001",
        "level=error ts=1798814712.0012",
    ],
)
def test_timestamp_with_zone_sets_no_assumed_zone(prefix):
    assert parse_timestamp_and_zone(f"{prefix} {PUT_ITEM_ERROR}") == (EXPECTED_TIMESTAMP, None)


@pytest.mark.parametrize(
    "prefix",
    [
        "2027-01-01 14:45:12.123",
        "2027-01-01T14:45:12",
        "2027/01/01 14:45:12",
        "E, [2027-01-01T14:45:12.1 #7]",
    ],
)
def test_timestamp_without_zone_is_assumed_utc(prefix):
    assert parse_timestamp_and_zone(f"{prefix} ERROR {PUT_ITEM_ERROR}") == (EXPECTED_TIMESTAMP, "UTC")


@pytest.mark.parametrize(
    "fields",
    [
        {"timestamp": 1798814712001},
        {"time": 1798814712},
        {"ts": 1798814712.001},
        {"time": 1798814712001000000},
        {"instant": {"epochSecond": 1798814712}},
        {"expires": 1700000000, "time": 1798814712},
        {"@timestamp": "2027-01-01T14:45:12Z"},
        {"HTTPHeaders": {"date": "Fri, 01 Jan 2027 14:45:12 GMT"}},
        {"item": {"time": 1700000000}, "expiryTime": 1700000000, "time": 1798814712},
    ],
)
def test_timestamp_is_read_from_json_field(fields):
    assert parse_timestamp_and_zone(json.dumps({**fields, "message": PUT_ITEM_ERROR})) == (
        EXPECTED_TIMESTAMP,
        None,
    )


@pytest.mark.parametrize(
    "prefix",
    ["01/02/2027 14:45:12", "14:45:12", "2027-13-40T00:00:00Z", "the order due 2027-01-01 14:45:12:"],
)
def test_timestamp_is_none_if_ambiguous(prefix):
    assert parse_timestamp_and_zone(f"{prefix} {PUT_ITEM_ERROR}") == (None, None)


def test_timestamp_of_traceback_comes_from_preceding_error_line():
    traceback = (
        f'Traceback (most recent call last):\n  File "a.py", line 1, in f\nClientError: {PUT_ITEM_ERROR}'
    )
    assert parse_timestamp_and_zone(f"2027-01-01T14:45:12Z ERROR not saved\n{traceback}") == (
        EXPECTED_TIMESTAMP,
        None,
    )
    assert parse_timestamp_and_zone(f"2027-01-01T14:45:12Z INFO started\n{traceback}") == (None, None)


def test_timestamp_of_list_element_comes_from_entry_prefix():
    responses = [{"TableName": "orders"}, {"Error": {"Code": "ThrottlingError"}, "TableName": "orders"}]
    assert parse_timestamp_and_zone(f"2027-01-01T14:45:12Z batch_execute_statement gave {responses}") == (
        EXPECTED_TIMESTAMP,
        None,
    )
