import json
import shlex
from datetime import UTC, datetime

import pytest

from tests.support.error_samples import (
    DAX_ERROR,
    DECREASE_QUOTA_MESSAGE,
    HOT_KEY_ERROR,
    PROVISIONED_MESSAGE,
    THROTTLE_SAMPLES,
    UNRELATED_SAMPLES,
    build_arn,
    build_cloudtrail_record,
)
from throttle_doctor.explain.aggregation import count_errors
from throttle_doctor.explain.next_steps import build_next_steps
from throttle_doctor.output.commands import format_next_step_command

NOW = datetime(2026, 10, 9, 14, 0, tzinfo=UTC)
MASKED_ACCOUNT_ERROR = HOT_KEY_ERROR.replace("111122223333", "XXXXXXXXXXXX")
ORDERS_ARGUMENTS = "orders --region eu-west-1"


def build_steps(*lines, region=None):
    return build_next_steps(count_errors(["\n".join(lines)]).groups, NOW, region)


def build_commands(*lines, region=None, profile=None):
    return [format_next_step_command(step, NOW, profile) for step in build_steps(*lines, region=region)]


def with_table_name(table, text=MASKED_ACCOUNT_ERROR):
    return text.replace("orders", table)


@pytest.mark.parametrize(
    ("lines", "arguments"),
    [
        (
            [with_table_name("orders"), with_table_name("carts"), with_table_name("carts")],
            [f"carts {ORDERS_ARGUMENTS}"],
        ),
        ([with_table_name("-rf")], ["--region eu-west-1 -- -rf"]),
        (
            [MASKED_ACCOUNT_ERROR, MASKED_ACCOUNT_ERROR.replace("eu-west-1", "us-east-1")],
            [ORDERS_ARGUMENTS, "orders --region us-east-1"],
        ),
        ([with_table_name(f"table-{number}") for number in range(11)], ["--region eu-west-1"]),
        ([THROTTLE_SAMPLES["boto3"][0]], [""]),
        ([THROTTLE_SAMPLES["pynamodb"][0], THROTTLE_SAMPLES["boto3"][0]], ["", "Thread.v2"]),
        ([THROTTLE_SAMPLES["terraform"][0]], []),
        ([UNRELATED_SAMPLES["go's exhausted retry quota"]], [""]),
        ([f"2026-10-09T13:11:00Z {MASKED_ACCOUNT_ERROR}"], [ORDERS_ARGUMENTS]),
        ([f"2026-10-09T13:10:00Z {MASKED_ACCOUNT_ERROR}"], [f"{ORDERS_ARGUMENTS} --at 2026-10-09T13:20Z"]),
        ([f"2026-10-09T15:30:00Z {MASKED_ACCOUNT_ERROR}"], [ORDERS_ARGUMENTS]),
        ([f"2026-09-25T14:30:00Z {MASKED_ACCOUNT_ERROR}"], [f"{ORDERS_ARGUMENTS} --at 2026-09-25T14:40Z"]),
        (
            [f"2026-10-09T{time}:00Z {MASKED_ACCOUNT_ERROR}" for time in ("11:30", "14:01")],
            [f"{ORDERS_ARGUMENTS} --at 2026-10-09T14:00Z --since 3h"],
        ),
    ],
)
def test_next_command_covers_tables_region_and_period_of_errors(lines, arguments):
    expected = [["throttle-doctor", "diagnose", *argument_line.split()] for argument_line in arguments]
    assert list(map(shlex.split, build_commands(*lines))) == expected


def test_build_next_steps_returns_one_step_per_account():
    other_account_error = HOT_KEY_ERROR.replace("111122223333", "444455556666")
    assert [step.resource_names for step in build_steps(HOT_KEY_ERROR, other_account_error)] == [
        (build_arn("orders"),),
        (build_arn("orders").replace("111122223333", "444455556666"),),
    ]


def test_build_next_steps_uses_table_arn_for_index_in_other_partition():
    text = THROTTLE_SAMPLES["node"][0].replace("aws:dynamodb:eu-west-1", "aws-cn:dynamodb:cn-north-1")
    assert build_steps(text)[0].resource_names == ("arn:aws-cn:dynamodb:cn-north-1:111122223333:table/Carts",)


def test_build_next_steps_takes_account_from_cloudtrail_record():
    record = build_cloudtrail_record(
        "UpdateTable", "orders", code="LimitExceededException", message=DECREASE_QUOTA_MESSAGE
    )
    (step,) = build_steps(json.dumps({**record, "recipientAccountId": "444455556666"}))
    assert step.resource_names == ("arn:aws:dynamodb:us-west-2:444455556666:table/orders",)


def test_build_next_steps_merges_table_name_with_its_arn():
    error_without_arn = f"2026-10-09T12:00:00Z {PROVISIONED_MESSAGE} TableName: orders"
    assert build_commands(error_without_arn, error_without_arn, HOT_KEY_ERROR) == [
        f"throttle-doctor diagnose {build_arn('orders')} --region eu-west-1 --at 2026-10-09T12:10Z"
    ]


@pytest.mark.parametrize(("table_count", "is_partial"), [(10, False), (11, True)])
def test_build_next_steps_keeps_arns_when_truncating_tables(table_count, is_partial):
    (step,) = build_steps(
        *(with_table_name(f"table-{number:02}", HOT_KEY_ERROR) for number in range(table_count))
    )
    assert step.resource_names == tuple(build_arn(f"table-{number:02}") for number in range(10))
    assert step.is_partial == is_partial


@pytest.mark.parametrize(("first_time", "is_partial"), [("06:10", False), ("06:09", True)])
def test_build_next_steps_truncates_period_to_last_six_hours(first_time, is_partial):
    (step,) = build_steps(
        *(f"2026-10-09T{time}:00Z {MASKED_ACCOUNT_ERROR}" for time in (first_time, "12:00"))
    )
    assert format_next_step_command(step, NOW).endswith("--at 2026-10-09T12:10Z --since 6h")
    assert step.is_partial == is_partial


def test_next_command_lists_findings_for_expired_metrics():
    assert build_commands(f"2026-09-25T13:30:00Z {MASKED_ACCOUNT_ERROR}") == [
        "throttle-doctor findings list --table orders --at 2026-09-25T13:55Z --since 8d --region eu-west-1"
    ]


def test_next_command_uses_default_region_only_if_error_has_none():
    assert build_commands(
        MASKED_ACCOUNT_ERROR, MASKED_ACCOUNT_ERROR, PROVISIONED_MESSAGE, region="us-east-2", profile="prod"
    ) == [
        f"throttle-doctor diagnose {ORDERS_ARGUMENTS} --profile prod",
        "throttle-doctor diagnose --region us-east-2 --profile prod",
    ]


def test_next_command_lists_metrics_for_unnamed_dax_cluster():
    assert build_commands(DAX_ERROR.replace("endpoint=dax://orders-cache.l6fzcv", "")) == [
        "aws cloudwatch list-metrics --namespace AWS/DAX --metric-name ThrottledRequestCount"
    ]
