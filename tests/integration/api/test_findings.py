"""Tests of `api.findings` and its commands, on incidents collected from simulated AWS."""

import csv
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import msgspec
import pytest
from botocore.client import BaseClient

from tests.support.cli_runner import run_cli, run_findings
from tests.support.stack_harness import create_harness, raise_client_error
from tests.support.stack_lookup import stub_stack_lookup
from throttle_doctor import api
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.model.owner import Owner

HOT_KEY = "customer-7f3a91"
TABLES = {
    "orders": ("under-provisioned", Owner("Payments", "orders-prod")),
    "carts": ("hot-key", Owner("=search", None)),
    "logs": ("autoscaling-at-max", Owner()),
}


@pytest.fixture(scope="module")
def deployment():
    """A stack with one incident for each of `TABLES`. The read capacity of `orders` was raised afterwards."""
    with simulate_aws() as mock_aws, create_harness(SHOW_KEYS="true") as harness:
        harness.now = datetime.now(UTC) - timedelta(minutes=1)
        for name, (scenario, owner) in TABLES.items():
            mock_aws.seed_table(replace(SCENARIOS[scenario], owner=owner), harness.now, name)
            harness.simulated_stack.invoke_analyze({"table": name})
        description = mock_aws.get_account().dynamodb.descriptions["orders"]
        description["ProvisionedThroughput"]["ReadCapacityUnits"] = 1_200
        yield harness


@pytest.fixture
def api_spy(deployment):
    """Records AWS operations in `calls`, and fails those in `denied` with the given error code."""
    spy = mock.Mock(calls=[], denied={})

    def intercept_call(client, operation, params):
        spy.calls.append(operation)
        if operation in spy.denied:
            raise_client_error(spy.denied[operation], operation)
        return make_api_call(client, operation, params)

    with stub_stack_lookup(deployment.simulated_stack.table_name):
        make_api_call = BaseClient._make_api_call
        with mock.patch.object(BaseClient, "_make_api_call", intercept_call):
            yield spy


def run_json_command(*arguments):
    return json.loads(run_findings(*arguments, "--json").stdout)


def to_json_value(result):
    return json.loads(msgspec.json.encode(result))


def get_limit_increases(table):
    return next(ranked.raises for ranked in api.findings.summary().tables if ranked.table == table)


def test_findings_functions_equal_cli_json_and_are_read_only(api_spy):
    session = boto3.Session(region_name=REGION)
    assert to_json_value(api.findings.list(session=session)) == run_json_command("list")
    assert to_json_value(api.findings.show("carts", show_keys=True, session=session)) == run_json_command(
        "show", "carts"
    )
    high_minutes = [
        (ranked.table, ranked.high_minutes) for ranked in api.findings.summary(session=session).tables
    ]
    assert high_minutes == [
        (ranked["table"], ranked["high_minutes"]) for ranked in run_json_command("summary")["tables"]
    ]
    assert all(operation.startswith(("Describe", "Query")) for operation in api_spy.calls)


def test_findings_mask_stored_keys_by_default(api_spy):
    assert HOT_KEY in repr(api.findings.show("carts", show_keys=True))
    masked = [api.findings.show("carts"), api.findings.show("carts", episode=1), api.findings.list()]
    assert HOT_KEY not in repr([*masked, api.findings.summary()])


@pytest.mark.parametrize(
    ("team", "tables"),
    [("payments", ["orders"]), (" PAYMENTS ", ["orders"]), ("unowned", ["logs"]), ("pay", []), ("", [])],
)
def test_list_and_summary_filter_by_team(api_spy, team, tables):
    assert [row["table"] for row in run_json_command("list", "--team", team)["incidents"]] == tables
    assert [row["table"] for row in run_json_command("summary", "--team", team)["tables"]] == tables


def test_list_includes_owner_in_last_csv_and_text_columns(api_spy):
    rows = {row["table"]: row for row in csv.DictReader(run_findings("list", "--csv").stdout.splitlines())}
    assert list(rows["orders"].items())[-4:] == [
        ("cannot_examine", ""),
        ("team", "Payments"),
        ("stack", "orders-prod"),
        ("owner_gaps", ""),
    ]
    assert rows["carts"]["team"] == "'=search"
    assert {line.split()[-1] for line in run_findings("list").stdout.splitlines()} == {
        "TEAM",
        "Payments",
        "=search",
        "-",
    }


def test_summary_ranks_tables_and_lists_live_limit_increases(api_spy):
    intro, rows, increases = run_findings("summary").stdout.strip().split("\n\n")
    tables = api.findings.summary().tables
    assert intro.startswith("3 tables had incidents")
    assert [row.split()[0] for row in rows.splitlines()[1:]] == [ranked.table for ranked in tables]
    assert [ranked.impact_key for ranked in tables] == sorted(
        (ranked.impact_key for ranked in tables), reverse=True
    )
    assert increases.splitlines() == [
        "RAISES STILL IN PLACE, AS READ JUST NOW",
        "- orders: the table's read capacity rose from 500 to 1,200.",
    ]


def test_summary_limit_counts_omitted_tables_and_does_not_describe_them(api_spy):
    ranking = api.findings.summary(limit=1)
    assert (len(ranking.tables), ranking.tables_left_out, api_spy.calls.count("DescribeTable")) == (1, 2, 1)


@pytest.mark.parametrize("operation", ["DescribeTable", "DescribeScalableTargets"])
def test_summary_does_not_report_unreadable_settings_as_live(api_spy, operation):
    api_spy.denied[operation] = "AccessDeniedException"
    text = run_findings("summary").stdout
    assert not get_limit_increases("orders").is_live
    assert "STILL IN PLACE" not in text
    assert text.count(f"not allowed to call {operation}") == 1


def test_summary_does_not_describe_hub_table_with_spoke_table_name(deployment, api_spy):
    with stub_stack_lookup(deployment.simulated_stack.table_name, account="999999999999"):
        assert get_limit_increases("orders").gap == "it is in another account"
    assert "DescribeTable" not in api_spy.calls


def test_summary_reports_no_limit_increases_for_deleted_table(api_spy):
    api_spy.denied["DescribeTable"] = "ResourceNotFoundException"
    increases = get_limit_increases("orders")
    assert (increases.in_place, increases.is_live) == ((), True)


def test_summary_reports_period_without_incidents(api_spy):
    assert run_findings("summary", "--at", "2020-01-01", "--since", "1d").stdout.startswith(
        "No incidents match"
    )


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("list", {"since": 7}, "`since` must be a positive timedelta"),
        ("summary", {"since": timedelta(0)}, "`since` must be a positive timedelta"),
        ("summary", {"at": datetime(2027, 1, 1)}, "`at` must be a datetime with a time zone"),  # noqa: DTZ001
        ("list", {"severity": "urgent"}, "`severity` must be one of low, medium, high, got 'urgent'"),
        ("list", {"account": 123456789012}, "`account` must be a string of 12 digits, got 123456789012"),
        ("summary", {"account": "12345678901"}, "`account` must be a string of 12 digits, got '12345678901'"),
        ("summary", {"at": datetime(1, 1, 1, tzinfo=UTC)}, "`at` must be in a year from"),
        ("list", {"limit": 0}, "`limit` must be at least 1, got 0"),
        ("summary", {"limit": -1}, "`limit` must be at least 1, got -1"),
    ],
)
def test_findings_rejects_invalid_argument_before_calling_aws(api_spy, call, arguments, message):
    with pytest.raises(api.BadInput, match=message):
        getattr(api.findings, call)(**arguments)
    assert api_spy.calls == []


@pytest.mark.parametrize("command", ["diagnose", "audit", "plan --writes 5 --item-size 1KB"])
def test_commands_accept_table_as_findings_list_prints_it(api_spy, command):
    result = run_cli(*command.split(), f"{ACCOUNT}/{REGION}/orders")
    assert result.exit_code == 0, result.stderr
    assert "is in account 444455556666" in run_cli(*command.split(), f"444455556666/{REGION}/orders").stderr
