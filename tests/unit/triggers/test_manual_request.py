import pytest

from tests.support.event_samples import ACCOUNT, ORDERS, ORDERS_ARN, OTHER_ACCOUNT, REGION
from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import TableRef
from throttle_doctor.triggers.parse import parse_event
from throttle_doctor.triggers.trigger import Trigger


@pytest.mark.parametrize(
    ("event", "table"),
    [
        ({"Table": " orders\n"}, ORDERS),
        ({"table": f"{ORDERS_ARN}/index/by-status"}, ORDERS),
        (
            {"source": "throttle-doctor", "detail-type": "Analyze Table", "detail": {"table": ORDERS_ARN}},
            ORDERS,
        ),
        ({"table": "orders", "region": "us-gov-west-1"}, TableRef(ACCOUNT, "us-gov-west-1", "orders")),
        (
            {"table": f"arn:aws-cn:dynamodb:cn-north-1:{OTHER_ACCOUNT}:table/orders"},
            TableRef(OTHER_ACCOUNT, "cn-north-1", "orders"),
        ),
    ],
)
def test_manual_request_uses_defaults_only_for_omitted_fields(event, table):
    assert parse_event(event, account=ACCOUNT, region=REGION) == [Trigger(table, "manual request")]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"table": ""}, "specifies no table name"),
        ({"table": "ab"}, "'ab' is not a valid table name"),
        ({"table": "x" * 256}, "not a valid table name"),
        ({"table": "orders; rm"}, "not a valid table name"),
        ({"table": f"arn:aws:glue:{REGION}:{ACCOUNT}:table/shop/orders"}, "not a valid table name"),
        ({"table": ["orders"]}, "Expected `str`"),
        ({"table": "orders", "regoin": "us-east-1"}, "unknown field `regoin`"),
        ({"table": ORDERS_ARN, "region": "us-east-1"}, "must not refer to Region eu-west-1"),
    ],
)
def test_manual_request_rejects_invalid_input_with_reason(event, message):
    with pytest.raises(BadInput, match=message):
        parse_event(event, account=ACCOUNT, region=REGION)
