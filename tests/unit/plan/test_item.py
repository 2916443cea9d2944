"""Tests of item parsing and sizing.

Expected sizes follow "DynamoDB item sizes and formats" and "Constraints in Amazon DynamoDB".
"""

import json

import pytest
from boto3.dynamodb.types import TypeSerializer
from hypothesis import given
from hypothesis import strategies as st

from throttle_doctor.errors import BadInput
from throttle_doctor.plan.item import compute_item_size, parse_item

SHIRT = {"shirt-color": "R", "shirt-size": "M"}
TYPED_SHIRT = {"shirt-color": {"S": "R"}, "shirt-size": {"S": "M"}}


def measure_item(item):
    return compute_item_size(parse_item(item if isinstance(item, str) else json.dumps(item)))


@pytest.mark.parametrize(
    "item",
    [
        SHIRT,
        TYPED_SHIRT,
        [SHIRT],
        {"Item": SHIRT},
        {"Item": TYPED_SHIRT, "ConsumedCapacity": {"TableName": "shirts", "CapacityUnits": 0.5}},
        {"$metadata": {"httpStatusCode": 200}, "Item": TYPED_SHIRT},
        {"TableName": "shirts", "Item": TYPED_SHIRT},
        {"Items": [TYPED_SHIRT], "Count": 1, "ScannedCount": 1, "ConsumedCapacity": None, "NextToken": "x"},
        {"TableName": "shirts", "ReturnConsumedCapacity": "TOTAL", "Item": TYPED_SHIRT},
        {"Item": SHIRT, "ConditionExpression": "#c <> :c", "ExpressionAttributeNames": {"#c": "shirt-color"}},
        {"Attributes": TYPED_SHIRT},
        {"PutRequest": {"Item": TYPED_SHIRT}},
        {"shirts": [{"PutRequest": {"Item": TYPED_SHIRT}}]},
        {"RequestItems": {"shirts": [{"PutRequest": {"Item": TYPED_SHIRT}}]}},
        {"TransactItems": [{"Put": {"TableName": "shirts", "Item": TYPED_SHIRT}}]},
        {"Responses": {"shirts": [TYPED_SHIRT]}, "UnprocessedKeys": {}},
        {"Responses": [{"Item": TYPED_SHIRT}]},
        {"shirt-color": {"s": "R"}, "shirt-size": {"s": "M"}},
        "\r\n" + json.dumps(SHIRT, indent="\t").replace("\n", "\r\n") + "\r\n\r\n",
    ],
)
def test_item_size_is_same_in_every_wrapper_format(item):
    assert measure_item(item) == 23


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"S": ""}, 0),
        ({"S": "é€😀"}, 2 + 3 + 4),
        ({"N": "7"}, 2),
        ({"N": "27"}, 2),
        ({"N": "461"}, 3),
        ({"N": "1001"}, 3),
        ({"N": "000120000"}, 2),
        ({"N": "0"}, 1),
        ({"N": "0.0012"}, 2),
        ({"N": "0.00012"}, 3),
        ({"N": "2.5"}, 3),
        ({"N": "-2.5"}, 4),
        ({"N": "-25"}, 3),
        ({"N": "25.50"}, 3),
        ({"N": "120"}, 3),
        ({"N": "1.2E+100"}, 3),
        ({"N": "1.2E+101"}, 2),
        ({"N": "9" * 38}, 20),
        ({"B": "AAECAwQ="}, 5),
        ({"BOOL": False}, 1),
        ({"NULL": True}, 1),
        ({"L": []}, 3),
        ({"M": {}}, 3),
        ({"L": [{"S": "ab"}, {"N": "1"}]}, 3 + (1 + 2) + (1 + 2)),
        ({"M": {"né": {"L": [{"BOOL": True}]}}}, 3 + 1 + 3 + (3 + 1 + 1)),
        ({"SS": ["ab", "é"]}, 4),
        ({"NS": ["1", "123"]}, 5),
        ({"BS": ["AA==", "AAE="]}, 3),
    ],
)
def test_value_size_matches_developer_guide(value, expected):
    assert measure_item({"é": value}) == 2 + expected


def test_parse_item_keeps_full_number_precision():
    assert measure_item('{"n": 1.0000000000000000000000000000000000001}') == 1 + 21


def test_item_size_counts_number_signs_and_fractions():
    assert measure_item({"pk": "a", "sk": "b", "readings": [-2.5] * 250}) == 1_267


def test_parse_item_keeps_attribute_named_like_wrapper_or_type():
    assert measure_item({"pk": "a", "Item": {"S": "b"}}) == 3 + 4 + (3 + 1 + 1 + 1)


attribute_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(min_size=1), attribute_values, max_size=4))
def test_item_size_is_same_in_plain_and_dynamodb_json(attributes):
    item = attributes | {"pk": "key"}
    assert measure_item(item) == measure_item(TypeSerializer().serialize(item)["M"])


def test_item_size_is_limited_to_400_kb():
    assert measure_item({"a": "x" * 409_599}) == 409_600
    with pytest.raises(BadInput, match="409,601 bytes"):
        measure_item({"a": "x" * 409_600})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "it is empty"),
        ("{'pk': 'a'}", "not JSON at line 1, column 2"),
        ('{"pk": "a"}\n{"pk": "b"}', "more follows it on line 2"),
        ('{"Items": [], "Count": 0}', "holds 0 items"),
        ('[{"pk": "a"}, {"pk": "b"}]', "holds 2 items"),
        ("5", "must be a JSON object"),
        ('{"n": NaN}', 'in "n", a number must be finite'),
        ('{"n": {"N": "1,5"}}', 'in "n", a number must be finite'),
        ('{"n": ' + "1" * 39 + "}", "at most 38 significant digits"),
        ('{"n": 1e99999999999999999999999}', "out of DynamoDB's range"),
        ('{"n": 1e126}', "out of DynamoDB's range"),
        ('{"t": [{"PutRequest": {"Item": {"a": 1}}}, {"PutRequest": {"Item": {"a": 2}}}]}', "holds 2 items"),
        ('{"b": {"B": "not base64!"}}', "not base64"),
        ('{"s": {"S": 5}}', "does not match its type, S"),
        ('{"l": {"L": ["bare"]}}', "lacks its type"),
        pytest.param('{"l": ' + "[" * 33 + "]" * 33 + "}", "32 levels", id="deep"),
        pytest.param("[" + "1," * 500_000, "more than fits in one item", id="dump"),
        pytest.param("[" * 100_000, "32 levels", id="deeper"),
    ],
)
def test_parse_item_rejects_invalid_input_with_reason(text, message):
    with pytest.raises(BadInput, match=message):
        parse_item(text)
