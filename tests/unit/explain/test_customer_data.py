import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.error_samples import PROVISIONED_MESSAGE, build_arn
from throttle_doctor.explain.aggregation import count_errors
from throttle_doctor.explain.extraction import MAX_LOOKBEHIND_CHARS

SECRET = "guest-4711"


def build_log_record(**fields):
    return json.dumps({**fields, "message": PROVISIONED_MESSAGE})


def assert_secret_not_leaked(text):
    counts = count_errors([text])
    assert counts.errors == 1
    assert SECRET not in msgspec.json.encode(counts).decode()


LOGS_WITH_SECRET = {
    "a longer name": build_log_record(timetableName=SECRET),
    "a flattened item": build_log_record(**{"item.tableName": SECRET}),
    "an item": build_log_record(item={"TableName": SECRET}),
    "under any name": build_log_record(booking={"table": SECRET}),
    "in a list": build_log_record(bookings=[{"id": 1}, {"tableName": SECRET}]),
    "within a part of the record": build_log_record(context={"booking": {"tableName": SECRET}}),
    "a part of the record within it": build_log_record(booking={"context": {"tableName": SECRET}}),
    "a web request's parameters": build_log_record(params={"table": SECRET}),
    "an arn": build_log_record(item={"source": build_arn(SECRET)}),
    "an arn after a reason": (
        f"TableWriteKeyRangeThroughputExceeded for item={{'source': '{build_arn(SECRET)}'}}"
    ),
    "a stack trace": build_log_record(item={"note": f"at save (/app/{SECRET}.js:1:1)"}),
    "a bracket in a value": build_log_record(booking={"note": "}", "mood": ":)", "tableName": SECRET}),
    "a value that resembles a field": build_log_record(booking={"note": f"table={SECRET}"}),
    "an item that stores the error": json.dumps({"item": {"last": PROVISIONED_MESSAGE, "tableName": SECRET}}),
    "an item longer than the lookbehind": build_log_record(
        item={"photo": "x" * MAX_LOOKBEHIND_CHARS, "tableName": SECRET}
    ),
    "a nested object longer than the lookbehind": build_log_record(
        item={"photo": {"jpeg": "x" * MAX_LOOKBEHIND_CHARS}, "tableName": SECRET}
    ),
    "before the error's own object": f'{{"tableName": "{SECRET}"}} not saved: {build_log_record()}',
    "in the message": f"not saved {{'tableName': '{SECRET}'}}: {PROVISIONED_MESSAGE}",
    "node": f"{PROVISIONED_MESSAGE} {{\n  booking: {{ tableName: '{SECRET}' }}\n}}",
    "java": f"{PROVISIONED_MESSAGE} for Booking(id=1, tableName={SECRET})",
    "java record": f"{PROVISIONED_MESSAGE} for Booking[id=1, tableName={SECRET}]",
    "go": f"{PROVISIONED_MESSAGE} for map[id:1 tableName:{SECRET}]",
    "ruby": f'{PROVISIONED_MESSAGE} for {{"table_name"=>"{SECRET}"}}',
    "ruby object": f'#<Shop::Booking:0x7f @id=1, @a={{1=>2}}, table_name="{SECRET}">: {PROVISIONED_MESSAGE}',
    "ruby record": f'not saved #<Booking id: 1, note: "a>b", table_name: "{SECRET}">: {PROVISIONED_MESSAGE}',
    "python object": f"{PROVISIONED_MESSAGE} for <Booking id=1 table_name='{SECRET}'>",
    "java, by eclipse": f"{PROVISIONED_MESSAGE} for Booking [id=1, tableName={SECRET}]",
    "truncated": f'{PROVISIONED_MESSAGE} for {{"id": 1, "tableName": "{SECRET}", "no',
}


@pytest.mark.parametrize("text", LOGS_WITH_SECRET.values(), ids=LOGS_WITH_SECRET)
def test_count_errors_leaks_no_item_data(text):
    assert_secret_not_leaked(text)
    assert_secret_not_leaked(json.dumps({"log": text}))


@pytest.mark.parametrize(
    "prefix", ["ERROR [tableName=orders]", "<Booking id=1> tableName=orders", "in <module> tableName=orders"]
)
def test_count_errors_finds_table_near_non_object_brackets(prefix):
    assert [group.table for group in count_errors([f"{prefix} {PROVISIONED_MESSAGE}"]).throttles] == [
        "orders"
    ]


@given(
    st.recursive(
        st.sampled_from(["tableName", "TableName", "table"]).map(lambda name: {name: SECRET}),
        lambda inner: (
            st.lists(inner, min_size=1, max_size=2)
            | st.dictionaries(st.sampled_from(["error", "params", "a"]), inner, min_size=1)
        ),
        max_leaves=5,
    ),
    st.sampled_from(["item", "Key", "booking", "body"]),
)
def test_count_errors_leaks_no_item_of_any_shape(item, name):
    assert_secret_not_leaked(build_log_record(**{name: item}))


@pytest.mark.parametrize(
    "text",
    [
        build_log_record(tableName="orders", item={"tableName": SECRET}),
        build_log_record(**{"dynamodb.table": "orders"}),
        build_log_record(ddbTableName="orders"),
        build_log_record(context={"table": "orders"}),
        build_log_record(params={"TableName": "orders", "Item": {"tableName": SECRET}}),
        build_log_record(
            sent={"TransactItems": [{"Put": {"TableName": "orders", "Item": {"TableName": SECRET}}}]}
        ),
        json.dumps({"failure": {"table": "orders", "why": PROVISIONED_MESSAGE}}),
        f"{PROVISIONED_MESSAGE} PutItemRequest(TableName=orders, Item={{tableName={SECRET}}})",
        f"[table=orders] {PROVISIONED_MESSAGE}",
        f"{PROVISIONED_MESSAGE} (table=orders)",
    ],
)
def test_count_errors_finds_table_in_record_error_or_request(text):
    assert [group.table for group in count_errors([text]).throttles] == ["orders"]


@pytest.mark.parametrize(("depth", "table"), [(32, "orders"), (33, None)])
def test_count_errors_treats_excess_nesting_as_customer_data(depth, table):
    text = f"{PROVISIONED_MESSAGE} {'(' * depth}table=orders{')' * depth}"
    assert [group.table for group in count_errors([text]).throttles] == [table]
