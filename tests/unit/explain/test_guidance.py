import json
from datetime import UTC, datetime
from unittest.mock import Mock

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import ClientError

from tests.support.error_samples import (
    DAX_ERROR,
    HOT_KEY_ERROR,
    ON_DEMAND_MESSAGE,
    THROTTLE_SAMPLES,
    UNRELATED_SAMPLES,
    build_error_body,
)
from throttle_doctor.diagnosis.causes.catalog import CAUSES
from throttle_doctor.explain.aggregation import count_errors
from throttle_doctor.explain.guidance import build_guidance, find_sdks_omitting_reason
from throttle_doctor.explain.next_steps import build_next_steps
from throttle_doctor.explain.sdks import SDKS
from throttle_doctor.model.limits import REASON_SUFFIX
from throttle_doctor.output.explanation import format_explanation

NOW = datetime(2026, 10, 9, 14, 0, tzinfo=UTC)


def parse_groups(*lines):
    return count_errors(["\n".join(lines)]).throttles


def render_explanation(*lines):
    counts = count_errors(["\n".join(lines)])
    return format_explanation(counts, build_next_steps(counts.groups, NOW), NOW, width=100)


def build_hot_key_error(table):
    return HOT_KEY_ERROR.replace("orders", table)


@pytest.mark.parametrize(("limit", "suffix"), REASON_SUFFIX.items())
def test_build_guidance_lists_only_causes_of_identified_limit(limit, suffix):
    (guidance,) = build_guidance(parse_groups(json.dumps(build_error_body((f"TableRead{suffix}", "orders")))))
    assert guidance.causes
    assert [possible_cause.id for possible_cause in guidance.causes] == [
        cause.id for cause in CAUSES if cause.limit == limit
    ]


@pytest.mark.parametrize(
    ("name", "sdks"),
    [
        ("boto3", ["python"]),
        ("pynamodb", ["pynamodb"]),
        ("java, logged and wrapped", ["java"]),
        ("spark on glue", ["java_v1"]),
        (".net", ["dotnet"]),
        ("ruby in an error tracker", ["ruby"]),
        ("an application's fields", ["any"]),
        ("electrodb", ["electrodb"]),
        ("one statement of a batch", []),
        ("delta-rs", []),
        ("node", []),
        ("kotlin", []),
        ("transaction without messages", []),
        ("unprocessed items", []),
    ],
)
def test_find_sdks_omitting_reason_returns_only_sdks_that_can_log_it(name, sdks):
    assert [sdk.id for sdk in find_sdks_omitting_reason(parse_groups(THROTTLE_SAMPLES[name][0]))] == sdks


def test_boto3_logging_advice_produces_log_that_identifies_limit():
    client = boto3.client("dynamodb", config=Config(retries={"total_max_attempts": 1}))
    raw = Mock(stream=lambda: [HOT_KEY_ERROR.encode()])
    client.meta.events.register("before-send", lambda request, **_: AWSResponse(request.url, 400, {}, raw))
    advice = "\n".join(next(sdk for sdk in SDKS if sdk.id == "python").code)
    logger = Mock()
    exec(
        f"try:\n    client.put_item(TableName='orders', Item={{}})\n{advice}",
        {"client": client, "logger": logger, "ClientError": ClientError},
    )
    template, *values = logger.error.call_args.args
    (group,) = parse_groups(template % tuple(values))
    assert (group.limit, group.table, group.count) == ("key_range", "orders", 1)


@pytest.mark.parametrize(
    "statement",
    [
        json.dumps({"Responses": [{"Error": {"Code": "ThrottlingError", "Message": ON_DEMAND_MESSAGE}}, {}]}),
        repr({"Error": {"Message": ON_DEMAND_MESSAGE, "Code": "ProvisionedThroughputExceeded"}}),
        f"BatchStatementError(Code=ThrottlingError, Message={ON_DEMAND_MESSAGE})",
    ],
)
def test_explanation_omits_logging_advice_for_partiql_statement(statement):
    text = render_explanation(statement)
    assert "A PartiQL batch succeeded" in text
    assert "LOG THE REASON" not in text


def test_build_guidance_mentions_maximum_for_on_demand_index_message():
    message = "Throughput exceeds the current capacity for one or more global secondary indexes."
    (guidance,) = build_guidance(parse_groups(message))
    assert guidance.limit == "unknown"
    assert "the maximum that its owner set" in guidance.notes[0]


@pytest.mark.parametrize(
    "name", ["boto3", "node", "rust", "decrease by auto scaling", "cloudtrail", "unprocessed items"]
)
def test_explanation_matches_snapshot(name, snapshot):
    assert render_explanation(THROTTLE_SAMPLES[name][0]) == snapshot


@pytest.mark.parametrize(
    "text", [DAX_ERROR, UNRELATED_SAMPLES["go's exhausted retry quota"]], ids=["dax", "retry quota"]
)
def test_explanation_of_non_dynamodb_limit_matches_snapshot(text, snapshot):
    assert render_explanation(f"2026-10-09 11:30:00 ERROR {text}") == snapshot


def test_explanation_reports_errors_too_old_to_diagnose():
    assert "over 14 days old" in render_explanation(f"2026-09-20T13:30:00Z {HOT_KEY_ERROR}")


def test_explanation_truncates_long_table_list():
    text = render_explanation(*(build_hot_key_error(f"table-{number}") for number in range(25)))
    assert text.count("1 error: writes to table") == 10
    assert "and 15 more groups" in text
    assert "That does not cover every error" in text


def test_explanation_shows_most_frequent_code_paths_with_counts():
    traces = [f"{HOT_KEY_ERROR}\n    at save (/app/cart.js:{line}:3)" for line in (1, 2, 2, 2, 3, 3, 4)]
    frame_lines = [line.strip() for line in render_explanation(*traces).splitlines() if "cart.js" in line]
    assert frame_lines == [
        f"{count} from save (/app/cart.js:{line})" for count, line in ((3, 2), (2, 3), (1, 1))
    ]
