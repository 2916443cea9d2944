import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.event_samples import ACCOUNT, EVENTS, ORDERS, REGION, list_event_names, load_event
from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import TableRef
from throttle_doctor.triggers.parse import parse_event
from throttle_doctor.triggers.trigger import AlarmLookup, RegionSearch, Trigger

PAYMENTS = TableRef(ACCOUNT, REGION, "payments")
EXPECTED_TARGETS = {
    "alarm-math": [ORDERS, PAYMENTS],
    "sns-alarm-math": [ORDERS, PAYMENTS],
    "alarm-composite": [AlarmLookup(ACCOUNT, REGION, ("checkout-unhealthy",))],
    "sns-alarm-composite": [AlarmLookup(ACCOUNT, REGION, ("checkout-unhealthy",))],
    "alarm-insights-grouped": [AlarmLookup(ACCOUNT, REGION, ("shop-throttles",))],
    "alarm-region-wide": [RegionSearch(ACCOUNT, REGION, "alarm team-alarm")],
}


def can_round_trip_json(parsed_event):
    return msgspec.json.decode(msgspec.json.encode(parsed_event), type=type(parsed_event)) == parsed_event


@pytest.mark.parametrize("name", list_event_names("."))
def test_parse_event_returns_expected_targets_for_each_sample(name):
    parsed_events = parse_event(load_event(name), account=ACCOUNT, region=REGION)
    targets = [
        parsed_event.table if isinstance(parsed_event, Trigger) else parsed_event
        for parsed_event in parsed_events
    ]
    assert targets == EXPECTED_TARGETS.get(name, [ORDERS])
    assert all(map(can_round_trip_json, parsed_events))


@pytest.mark.parametrize("name", list_event_names("."))
def test_sample_event_is_documented(name):
    assert f"`{name}.json`" in (EVENTS.parent / "docs/triggers.md").read_text()


@pytest.mark.parametrize("name", list_event_names("ignored"))
def test_parse_event_ignores_near_miss_samples(name):
    assert parse_event(load_event(name)) == []


@pytest.mark.parametrize(
    "event",
    [
        None,
        7,
        [],
        {},
        "hello",
        b"\xff",
        pytest.param("[" * 100_000, id="deeply nested"),
        {"Records": [{"eventSource": "aws:s3"}, None]},
        {"Type": "SubscriptionConfirmation", "TopicArn": "x", "Message": "Confirm"},
        {"source": "throttle-doctor", "detail-type": "Incident Opened", "detail": {"table": "orders"}},
        load_event("alarm-metric", {"source": "my.application"}),
    ],
)
def test_parse_event_ignores_unrelated_input(event):
    assert parse_event(event, account=ACCOUNT, region=REGION) == []


def test_parse_event_accepts_json_text():
    assert parse_event(json.dumps(load_event("sns-envelope"))) == [
        Trigger(ORDERS, "alarm orders-throttles", by_alarm=True, alarm_events_per_minute=3_400)
    ]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("alarm-metric", {"detail": None}, r"alarm event.*\$\.detail"),
        ("alarm-metric", {"detail.state": {}}, "missing required field `value`"),
        ("alarm-metric", {"detail.alarmName": "\ud800"}, "surrogate"),
        ("alarm-metric", {"account": None}, "specifies no account"),
        ("alarm-metric", {"region": "example.com/"}, "not a valid Region"),
        ("alarm-muted", {"detail.muteDetail.muteWindowEnd": "soon"}, "muteWindowEnd"),
        ("alarm-contributor", {"detail.alarmContributor.attributes.TableName": "a b"}, "valid table name"),
        ("lambda-action", {"alarmData": []}, "alarm action"),
        ("sns-envelope", {"Message": None}, "SNS notification.*Message"),
        ("sns-message", {"Trigger.Dimensions": {}}, "Dimensions"),
        ("update-table-decrease", {"detail.eventTime": "2027-01-02T14:34:05"}, "eventTime"),
        ("update-table-no-parameters", {"detail.resources": None}, "names no table"),
        ("scaled-to-max", {"detail.resourceId": "orders"}, "resourceId"),
        ("analyze-table", {"detail": {}}, "missing required field `table`"),
    ],
)
def test_parse_event_rejects_malformed_event_with_reason(name, changes, message):
    with pytest.raises(BadInput, match=message):
        parse_event(load_event(name, changes))


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters())
    | st.sampled_from(
        ["ALARM", "TableName", "table/", "AWS/DynamoDB", "arn:aws:dynamodb:::table/", "\udc00"]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def draw_mutation(value, data):
    """Remove, truncate or replace one value at any depth, including inside an SNS message."""
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(draw_mutation(json.loads(value), data))
    if isinstance(value, dict | list) and value and data.draw(st.integers(0, 7)) != 7:
        key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        if data.draw(st.integers(0, 7)) == 7:
            del value[key]
        else:
            value[key] = draw_mutation(value[key], data)
        return value
    if isinstance(value, str) and data.draw(st.booleans()):
        return value[: data.draw(st.integers(0, len(value)))]
    return data.draw(JSON)


@settings(max_examples=1000)
@given(st.sampled_from(list_event_names(".") + list_event_names("ignored")), st.data())
def test_parse_event_returns_valid_result_or_one_line_error_when_fuzzed(name, data):
    try:
        parsed_events = parse_event(draw_mutation(load_event(name), data), account=ACCOUNT, region=REGION)
    except BadInput as error:
        assert str(error).isprintable()
    else:
        assert all(map(can_round_trip_json, parsed_events))
        assert all(
            (parsed_event.table if isinstance(parsed_event, Trigger) else parsed_event).account == ACCOUNT
            for parsed_event in parsed_events
        )
