"""Tests of the tools that read AWS. They are read-only, so all tests share one simulated account."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import msgspec
import pytest
from botocore.client import BaseClient

from tests.support.mcp_stdio_client import CALLS, FILES
from tests.support.simulated_account import HOT_KEY, simulate_throttled_account
from throttle_doctor import api


@pytest.fixture(scope="module", autouse=True)
def account():
    with simulate_throttled_account(SHOW_KEYS="true"):
        yield


def test_tools_make_only_read_calls_and_never_read_table_items(mcp_client, project_directory):
    for name, text in FILES.items():
        (project_directory / name).write_text(text)
    original_call, api_calls = BaseClient._make_api_call, []

    def record_call(client, operation, params):
        api_calls.append((operation, params.get("TableName")))
        return original_call(client, operation, params)

    with mock.patch.object(BaseClient, "_make_api_call", record_call):
        for name, arguments, *_ in CALLS:
            mcp_client.call_for_json(name, **arguments)
    read_prefixes = ("Describe", "Get", "List", "Lookup", "Query", "BatchGet")
    assert [operation for operation, _ in api_calls if not operation.startswith(read_prefixes)] == []
    assert {operation for operation, table in api_calls if table in ("orders", "carts")} <= {
        "DescribeTable",
        "DescribeContributorInsights",
    }


def test_tools_mask_key_values_from_every_source(mcp_client, project_directory):
    assert HOT_KEY in repr(api.findings.show("carts", show_keys=True))
    api.collect_evidence("carts", show_keys=True).save(project_directory / "carts.json")
    responses = [
        mcp_client.call_for_text("diagnose", tables=["carts"]),
        mcp_client.call_for_text("diagnose", evidence_file="carts.json"),
        mcp_client.call_for_text("findings_show", incident_or_table="carts"),
        mcp_client.call_for_text("findings_show", incident_or_table="carts", episode=1),
    ]
    for response in responses:
        assert "key 1" in response
        assert HOT_KEY not in response
        assert "get-insight-rule-report" not in response  # the call that would reveal it
    assert "unknown field `show_keys`" in mcp_client.call_for_error("diagnose", show_keys=True)


def test_remedy_includes_command_and_requested_infrastructure_code(mcp_client):
    [plain] = mcp_client.call_for_json("diagnose", tables=["orders"])["findings"]
    [with_code] = mcp_client.call_for_json("diagnose", tables=["orders"], infrastructure="terraform")[
        "findings"
    ]
    assert list(plain["remedies"][0]) == ["steps"]
    assert "--min-capacity 800 --max-capacity 1600" in plain["remedies"][0]["steps"]
    assert "max_capacity = 1600" in with_code["remedies"][0]["terraform"]


def test_overview_gives_skip_value_of_each_finding(mcp_client):
    _, second = mcp_client.call_for_json("diagnose")["overview"]
    [finding] = mcp_client.call_for_json("diagnose", skip=1)["findings"]
    assert second == f"skip=1 [{finding['severity']}] {finding['table']}: {finding['headline']}"
    assert mcp_client.call_for_error("diagnose", skip=2) == "`skip` can be at most 1, got 2."


def test_findings_summary_reports_empty_limit_increases(mcp_client):
    assert [
        table["raises"]["in_place"] for table in mcp_client.call_for_json("findings_summary")["tables"]
    ] == [[], []]


def test_tools_distinguish_no_findings_from_read_errors(mcp_client):
    other_region_response = mcp_client.call_for_json("diagnose", region="us-east-2")
    assert other_region_response["findings"] == other_region_response["errors"] == []
    assert other_region_response["notes"] == ["No table has throttles recorded in this period."]
    assert "odrers" in mcp_client.call_for_json("diagnose", tables=["orders", "odrers"])["errors"][0]
    assert "odrers" in mcp_client.call_for_error("diagnose", tables=["odrers"])
    assert "odrers" in mcp_client.call_for_error("audit", tables=["odrers"])


def test_server_region_is_overridden_by_argument_or_arn(mcp_client):
    mcp_client.config = msgspec.structs.replace(mcp_client.config, region="us-east-2")
    assert "us-east-2" in mcp_client.call_for_error("audit", tables=["orders"])
    assert mcp_client.call_for_json("audit", tables=["orders"], region="eu-west-1")["risks"]
    assert mcp_client.call_for_json("audit", tables=["arn:aws:dynamodb:eu-west-1:123456789012:table/orders"])[
        "risks"
    ]


def test_plan_tool_schedules_scaling_for_event(mcp_client):
    start = datetime.now(UTC) + timedelta(days=2)
    times = {"start": start.isoformat(), "end": (start + timedelta(hours=3)).isoformat()}
    steps = mcp_client.call_for_json("plan", table="orders", writes=3_000, **times)["remedies"][0]["steps"]
    assert "put-scheduled-action" in steps
