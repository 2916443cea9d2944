"""Tests of long incidents, table names on a hub, and mutes, on incidents that are stored directly."""

import json
from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import EndpointConnectionError
from moto import mock_aws
from msgspec.structs import replace

from tests.support.cli_runner import run_findings
from tests.support.fast_findings_table import FastFindingsTable
from tests.support.stack_lookup import stub_stack_lookup
from tests.support.stack_template import BUS_ARN
from tests.support.stored_items import RELEASES, load_stored_items
from throttle_doctor import api
from throttle_doctor.api.targets import parse_target
from throttle_doctor.aws.clients import Clients
from throttle_doctor.demo.stack import ACCOUNT, REGION, simulate_stack
from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.incident import Incident, IncidentStatus, build_incident_id
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.mcp_server.tools.findings import ListIncidents
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import READ
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.storage.incident_store import IncidentStore

HUB_ORDERS = TableRef(ACCOUNT, REGION, "orders")
SPOKE_ORDERS = TableRef("444455556666", "us-east-2", "orders")
SPOKE_ORDERS_NAME = "444455556666/us-east-2/orders"


@pytest.fixture(scope="module")
def mock_stack():
    with mock_aws(), simulate_stack() as mock_stack:
        yield mock_stack


@pytest.fixture(scope="module")
def findings_table():
    return FastFindingsTable()


@pytest.fixture
def store(mock_stack, findings_table):
    """The empty store of a hub."""
    findings_table.delete_items()
    make_api_call = BaseClient._make_api_call
    with (
        mock.patch.object(
            BaseClient, "_make_api_call", lambda *call: findings_table.handle_call(make_api_call, *call)
        ),
        stub_stack_lookup(mock_stack.table_name, outputs={"HubBusArn": BUS_ARN}),
    ):
        yield IncidentStore(mock_stack.clients, mock_stack.table_name)


def save_incident(store, table, age=timedelta(minutes=10), severity=Level.MEDIUM, **fields):
    now = datetime.now(UTC)
    fields = {"number": 1, "revision": 1, "status": IncidentStatus.OPEN, "severity": severity} | fields
    incident = Incident(id=build_incident_id(table, now - age), table=table, opened=now - age, **fields)
    return store.save_incident(incident, None, [], now)


def make_episode(number, severity, ongoing=True):
    times = dict.fromkeys(("first", "last", "last_near_peak"), datetime.now(UTC) - timedelta(minutes=1))
    scope = CapacityScope(None, READ)
    return Episode(number=number, group_number=1, scope=scope, severity=severity, ongoing=ongoing, **times)


def run_json_command(*arguments):
    return json.loads(run_findings(*arguments, "--json").stdout)


def list_incident_ids(*arguments):
    return [row["id"] for row in run_json_command("list", *arguments)["incidents"]]


@pytest.mark.parametrize("age_days", [39, 300])
@pytest.mark.parametrize(("hours_since_end", "is_listed"), [(23, True), (25, False)])
def test_list_since_1d_finds_outage_that_ended_incident_39_days_old(
    store, age_days, hours_since_end, is_listed
):
    ended = datetime.now(UTC) - timedelta(hours=hours_since_end)
    incident = save_incident(
        store, SPOKE_ORDERS, timedelta(days=age_days), status=IncidentStatus.RESOLVED, ended=ended
    )
    expected_ids = [incident.id] if is_listed else []
    assert list_incident_ids("--since", "1d") == expected_ids
    assert [row.id for row in api.findings.list(since=timedelta(days=1)).incidents] == expected_ids
    assert [row.incidents[0] for row in api.findings.summary(since=timedelta(days=1)).tables] == expected_ids
    mcp_result = ListIncidents(days=1).execute(
        mock.Mock(stack=DEFAULT_STACK_NAME, create_session=boto3.Session)
    )
    assert [row.id for row in mcp_result["incidents"]] == expected_ids


def test_list_in_far_future_finds_open_incident(store):
    incident = save_incident(store, SPOKE_ORDERS)
    assert list_incident_ids("--at", "8000-01-01") == [incident.id]


@pytest.mark.parametrize(
    "name", ["orders", SPOKE_ORDERS_NAME, "arn:aws:dynamodb:us-east-2:444455556666:table/orders"]
)
def test_hub_resolves_spoke_table_in_list_show_and_mute(store, name):
    incident = save_incident(store, SPOKE_ORDERS)
    save_incident(store, replace(HUB_ORDERS, name="orders-archive"))
    assert SPOKE_ORDERS_NAME in run_findings("list").stdout.split()
    assert list_incident_ids("--table", name) == [incident.id]
    assert run_json_command("show", name)["incident"]["id"] == incident.id
    assert run_findings("mute", name, "--for", "1h").stdout.startswith(f"{SPOKE_ORDERS_NAME} is muted")
    assert (len(store.list_mutes(SPOKE_ORDERS)), store.list_mutes(HUB_ORDERS)) == (1, [])


@pytest.mark.parametrize(
    "command", ["list --table orders", "show orders", "mute orders --for 1h", "mutes --table orders"]
)
def test_hub_lists_candidates_for_ambiguous_name(store, command):
    for table in (HUB_ORDERS, SPOKE_ORDERS):
        save_incident(store, table)
    error_output = run_findings(*command.split(), expected_exit_status=2).stderr
    assert f"{ACCOUNT}/{REGION}/orders and {SPOKE_ORDERS_NAME}" in error_output


@pytest.mark.parametrize("option", ["--account 444455556666", "--table-region us-east-2"])
def test_list_narrows_ambiguous_name_by_account_or_region(store, option):
    _, spoke_incident = (save_incident(store, table) for table in (HUB_ORDERS, SPOKE_ORDERS))
    assert list_incident_ids("--table", "orders", *option.split()) == [spoke_incident.id]


def test_parse_target_round_trips_listed_form():
    target = parse_target(SPOKE_ORDERS_NAME)
    assert (target.matches_table(SPOKE_ORDERS), target.matches_table(HUB_ORDERS)) == (True, False)
    assert str(target) == SPOKE_ORDERS_NAME
    assert parse_target("444455556666/index/orders").name == "444455556666"


def test_mute_on_hub_rejects_name_that_matches_no_table(store):
    assert (
        "ACCOUNT/REGION/orders"
        in run_findings("mute", "orders", "--for", "1h", expected_exit_status=2).stderr
    )
    assert store.list_mutes(HUB_ORDERS) == []


def test_mute_on_hub_accepts_own_table_without_incidents(mock_stack, store):
    run_findings("mute", mock_stack.table_name, "--for", "1h")
    assert [row.table for row in api.findings.mutes().mutes] == [mock_stack.table_name]


@pytest.mark.parametrize("by_id", [False, True])
def test_mute_during_incident_records_severity_and_caller(mock_stack, store, by_id):
    incident, started_at = save_incident(store, HUB_ORDERS), datetime.now(UTC).replace(microsecond=0)
    output = run_findings("mute", incident.id if by_id else "orders", "--for", "2h").stdout
    assert "ends sooner if the severity rises above medium" in output
    [mute] = store.list_mutes(HUB_ORDERS)
    assert (mute.max_severity, mute.set_by) == (
        Level.MEDIUM,
        mock_stack.clients.sts.get_caller_identity()["Arn"],
    )
    assert started_at <= mute.set_at == mute.until - timedelta(hours=2)


@pytest.mark.parametrize(("is_ongoing", "expected"), [(True, "medium"), (False, "high")])
def test_mute_records_current_severity_or_highest_between_episodes(store, is_ongoing, expected):
    episodes = make_episode(1, Level.HIGH, ongoing=False), make_episode(2, Level.MEDIUM, is_ongoing)
    save_incident(store, HUB_ORDERS, severity=Level.HIGH, episodes=episodes)
    assert run_json_command("mute", "orders", "--for", "1h")["max_severity"] == expected


def test_mute_in_advance_holds_at_any_severity_for_at_most_30_days(store):
    ended = datetime.now(UTC) - timedelta(days=1)
    save_incident(store, HUB_ORDERS, timedelta(days=2), status=IncidentStatus.RESOLVED, ended=ended)
    error_output = run_findings("mute", "orders", "--for", "30d1m", expected_exit_status=2).stderr
    assert "within 30 days, got 30 days, 0:01:00" in error_output
    assert "holds at any severity" in run_findings("mute", "orders", "--for", "30d").stdout
    assert [mute.max_severity for mute in store.list_mutes(HUB_ORDERS)] == [None]


def test_mute_is_stored_if_sts_is_unreachable(store):
    sts = mock.Mock(**{"get_caller_identity.side_effect": EndpointConnectionError(endpoint_url="sts")})
    with mock.patch.object(Clients, "sts", sts):
        assert "does not record who" in run_findings("mute", SPOKE_ORDERS_NAME, "--for", "1h").stderr
    assert [mute.set_by for mute in store.list_mutes(SPOKE_ORDERS)] == [None]


def test_mutes_lists_only_those_in_force(store):
    now, carts = datetime.now(UTC), replace(HUB_ORDERS, name="carts")
    until = now + timedelta(hours=1)
    save_incident(store, carts, severity=Level.HIGH, episodes=(make_episode(1, Level.HIGH),))
    store.save_mute(carts, Mute(until, max_severity=Level.MEDIUM, set_at=now - timedelta(minutes=5)))
    store.save_mute(carts, Mute(until, incident_id="20270101-0000-00000000"))
    store.save_mute(HUB_ORDERS, Mute(now))
    scopes = (CapacityScope("by-status", READ),)
    store.save_mute(SPOKE_ORDERS, Mute(until, by_alarm=True, scopes=scopes, set_by="search\x1b[2J"))

    [row] = run_json_command("mutes")["mutes"]
    assert (row["account"], row["scopes"]) == ("444455556666", [{"index": "by-status", "direction": "read"}])
    _, line = run_findings("mutes").stdout.splitlines()
    assert line.startswith(f"{SPOKE_ORDERS_NAME}  reads on index by-status  any severity")
    assert "alarm search" in line and "\x1b" not in line

    run_findings("mute", SPOKE_ORDERS_NAME, "--off")
    assert run_findings("mutes").stderr == "No mutes are in force.\n"


@pytest.mark.parametrize("release", RELEASES)
def test_released_incidents_and_mutes_are_listed_and_mutes_can_be_ended(mock_stack, store, release):
    stored_items = load_stored_items(release)
    for item in stored_items:
        mock_stack.clients.dynamodb.put_item(TableName=mock_stack.table_name, Item=item)
    incident_ids = [item["id"]["S"] for item in stored_items if item["sk"]["S"].startswith("INCIDENT#")]
    assert list_incident_ids("--at", "2027-06-01") == sorted(incident_ids, reverse=True)

    mute_ends = [item["until"]["S"] for item in stored_items if item["sk"]["S"].startswith("MUTE#")]
    with mock.patch("throttle_doctor.api.mutes.datetime", wraps=datetime) as clock:
        clock.now.return_value = datetime.fromisoformat(min(mute_ends)) - timedelta(minutes=1)
        rows = api.findings.mutes().mutes
        assert len(rows) == len(mute_ends)
        for row in rows:
            run_findings("mute", row.ref.format_arn("aws"), "--off")
        assert api.findings.mutes().mutes == ()
