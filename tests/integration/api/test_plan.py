import json
from decimal import Decimal

import msgspec
import pytest

from tests.support.fake_region import TableSpec, region
from throttle_doctor import api
from throttle_doctor.errors import BadInput

__all__ = ["region"]


@pytest.fixture(autouse=True)
def orders_table(region):
    region.tables["orders"] = TableSpec()


def test_plan_result_equals_cli_json(region):
    plan = api.plan("orders", writes=500, item_size=2_048, changes="status")
    cli_output = region.run_json(
        "plan", "orders", "--writes", 500, "--item-size", "2KB", "--changes", "status"
    )
    assert json.loads(msgspec.json.encode(plan)) == cli_output
    assert plan.verdict == "not_ready"


def test_plan_accepts_item_as_boto3_dict():
    item = {"pk": "a", "n": Decimal(12), "f": 12.0, "b": b"xyz", "tags": {"x", "y"}, "ok": True, "no": None}
    assert api.plan("orders", writes=1, item=item).item_bytes == 3 + 3 + 3 + 4 + 6 + 3 + 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give the load with `reads` or `writes`"),
        ({"writes": -1}, "`writes` must be a number from 0 to ten trillion, got -1"),
        ({"reads": float("nan")}, "`reads` must be a number from 0 to ten trillion, got nan"),
        ({"reads": "5k"}, "`reads` must be a number from 0 to ten trillion, got '5k'"),
        ({"reads": 1, "busiest_key": 5}, "a share from 0 to 1"),
        ({"reads": 1, "consistency": "weak"}, "eventual, strong or transactional"),
        ({"writes": 1, "item": {"pk": "a", "at": object()}}, 'in "at", DynamoDB cannot store this object'),
    ],
)
def test_plan_error_names_python_argument(arguments, message):
    with pytest.raises(BadInput, match=message):
        api.plan("orders", **arguments)


def test_plan_raises_table_not_found():
    with pytest.raises(api.TableNotFound):
        api.plan("odrers", writes=1)
