"""Tests delivery from the real handlers, through pager.yaml, to a fake PagerDuty."""

import json
from datetime import datetime

import msgspec
import pytest

from tests.support.bus_entries import (
    ESCALATING_LOAD,
    FLAPPING_LOAD,
    generate_finding_entries,
    generate_incident_entries,
    generate_team_change_entries,
)
from tests.support.fake_eventbridge import FakeEventBridge
from tests.support.fake_pagerduty import ROUTING_KEY, serve_pagerduty
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.incidents.selftest_tables import build_selftest_table_prefix
from throttle_doctor.model.level import Level
from throttle_doctor.model.remedy import AwsCall, Remedy
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.notifications.render.event import MAX_FINDINGS_BYTES

RELEASED_PAGER = "tests/fixtures/stored/2935faa/pager.yaml"


@pytest.fixture
def pagerduty():
    with serve_pagerduty() as server:
        yield server


@pytest.fixture(scope="module")
def escalating_entries():
    return generate_incident_entries(ESCALATING_LOAD, team="payments")


@pytest.fixture(scope="module")
def flapping_entries():
    return generate_incident_entries(FLAPPING_LOAD)


def create_pager(pagerduty, **parameters):
    return FakeEventBridge(**{"Url": pagerduty.url, "RoutingKey": ROUTING_KEY} | parameters)


def parse_details(entries):
    return [json.loads(entry["Detail"]) for entry in entries if entry["Source"] == "throttle-doctor"]


@pytest.mark.parametrize("parameters", [{"MinSeverity": "medium"}, {"path": RELEASED_PAGER}])
def test_escalation_replaces_page_and_recovery_resolves_it(pagerduty, escalating_entries, parameters):
    events = parse_details(escalating_entries)
    assert [(event["change"], event["severity"]) for event in events] == [
        ("opened", "medium"),
        ("worsened", "high"),
        ("recovered", "high"),
    ]
    pager = create_pager(pagerduty, Teams="search,payments", **parameters).process_entries(escalating_entries)

    incident_id = events[0]["incident"]["id"]
    assert [(alert.key[1], alert.severity, alert.is_open) for alert in pagerduty.alerts] == [
        (incident_id, "warning", False),
        (f"{incident_id}-2", "critical", False),
    ]
    assert not pager.dead_letters


def test_page_includes_remedy_command_and_graph_link(pagerduty, escalating_entries):
    create_pager(pagerduty).process_entries(escalating_entries)
    page, [finding] = pagerduty.accepted_events[0], parse_details(escalating_entries)[1]["findings"]
    assert page.payload.summary.startswith("[high] orders: ")
    assert (page.payload.component, page.payload.group) == ("orders", "payments")
    assert page.payload.class_ == finding["cause"]
    call = msgspec.convert(finding["remedies"][0], Remedy).calls[0]
    assert command(call) in page.payload.custom_details["message"]
    assert "name=orders" in page.links[0].href


def test_default_pager_is_first_triggered_by_escalation(pagerduty, escalating_entries):
    create_pager(pagerduty).process_entries(escalating_entries)
    assert pagerduty.actions == ["trigger", "resolve"]
    assert [(alert.severity, alert.is_open) for alert in pagerduty.alerts] == [("critical", False)]


@pytest.mark.parametrize(
    ("parameters", "receives_payments", "receives_unowned"),
    [
        ({}, True, True),
        ({"Teams": "payments"}, True, False),
        ({"Teams": "search"}, False, False),
        ({"Teams": "search,unowned"}, False, True),
        ({"ExceptTeams": "payments,search"}, False, True),
        ({"ExceptTeams": "search"}, True, True),
        ({"EventBusName": "another"}, False, False),
    ],
)
def test_pager_filters_events_by_team_and_bus(
    pagerduty, escalating_entries, flapping_entries, parameters, receives_payments, receives_unowned
):
    create_pager(pagerduty, **parameters).process_entries([*escalating_entries, *flapping_entries])
    teams = {event.payload.group for event in pagerduty.accepted_events}
    assert ("payments" in teams, "unowned" in teams) == (receives_payments, receives_unowned)


def test_team_change_pages_new_team_and_resolves_both(pagerduty):
    entries = generate_team_change_entries("payments", "search")
    for team in "payments", "search":
        create_pager(pagerduty, Teams=team, RoutingKey=team.ljust(32, "0")).process_entries(entries)
    assert [(alert.key[0].rstrip("0"), alert.is_open) for alert in pagerduty.alerts] == [
        ("payments", False),
        ("search", False),
    ]


def test_reopened_incident_pages_again(pagerduty, flapping_entries):
    assert [event["change"] for event in parse_details(flapping_entries)] == [
        "opened",
        "recovered",
        "reopened",
    ]
    create_pager(pagerduty).process_entries(flapping_entries)
    assert [alert.is_open for alert in pagerduty.alerts] == [False, True]


@pytest.mark.parametrize("path", ["pager.yaml", RELEASED_PAGER])
def test_trigger_delivered_after_its_resolve_is_resolved_again(pagerduty, flapping_entries, path):
    pagerduty.inject_fault = lambda event: (
        event.event_action == "trigger" and not pagerduty.accepted_events and 429
    )
    create_pager(pagerduty, path=path).process_entries(flapping_entries)
    assert pagerduty.actions[:2] == ["resolve", "trigger"]
    assert [alert.is_open for alert in pagerduty.alerts] == [False, True]


def test_resolve_delivered_after_reopening_leaves_new_page_open(pagerduty, flapping_entries):
    pagerduty.inject_fault = lambda event: (
        event.event_action == "resolve" and len(pagerduty.alerts) < 2 and 500
    )
    create_pager(pagerduty).process_entries(flapping_entries)
    assert pagerduty.actions[:3] == ["trigger", "trigger", "resolve"]
    assert [alert.is_open for alert in pagerduty.alerts] == [False, True]


@pytest.mark.parametrize(("minutes_down", "is_delivered"), [(10, True), (20, False)])
def test_trigger_is_retried_then_sent_to_failure_queue(
    pagerduty, escalating_entries, minutes_down, is_delivered
):
    pager, opening_entries = create_pager(pagerduty, MinSeverity="medium"), escalating_entries[:1]
    sent_at = datetime.fromisoformat(parse_details(opening_entries)[0]["at"])
    pagerduty.inject_fault = lambda _: pager.now < sent_at.timestamp() + 60 * minutes_down and 503
    pager.process_entries(opening_entries)
    assert pagerduty.actions == ["trigger"] * is_delivered
    assert [queue for queue, _ in pager.dead_letters] == ["FailureQueue.Arn"] * (not is_delivered)


def test_rejected_request_goes_to_failure_queue_without_retry(pagerduty, escalating_entries):
    pager = create_pager(pagerduty, RoutingKey="too-short").process_entries(escalating_entries)
    assert len(pager.dead_letters) == len(pagerduty.requests) == 2
    assert not pagerduty.accepted_events


def test_webhook_receives_same_requests_with_header_and_no_routing_key(pagerduty, escalating_entries):
    url = pagerduty.url.replace("v2/enqueue", "hook")
    FakeEventBridge(Url=url, Authorization="Bearer token").process_entries(escalating_entries)
    assert {headers["Authorization"] for headers, _ in pagerduty.requests} == {"Bearer token"}
    assert [json.loads(body) for _, body in pagerduty.requests] == [
        event["pager"]["requests"]["high"] for event in parse_details(escalating_entries)[1:]
    ]


@pytest.mark.parametrize(("should_page", "expected_actions"), [(False, []), (True, ["trigger"])])
def test_selftest_pages_only_when_requested(pagerduty, should_page, expected_actions):
    table = build_selftest_table_prefix(ACCOUNT, REGION, "throttle-doctor", should_page) + "1"
    create_pager(pagerduty).process_entries(generate_finding_entries(table, severity=Level.HIGH))
    assert pagerduty.actions == expected_actions


def test_page_preserves_special_characters_and_fits_size_limits(pagerduty):
    special_text = 'a "quoted" <name> \\ ${x} é'
    remedies = tuple(Remedy(f"{special_text} " * 300) for _ in range(4))
    [entry] = generate_finding_entries(
        "t" * 255, headline=f"{special_text} " * 50, remedies=remedies, severity=Level.HIGH
    )
    create_pager(pagerduty).process_entries([entry])
    [page], [(_, body)] = pagerduty.accepted_events, pagerduty.requests
    assert special_text in page.payload.summary and special_text in page.payload.custom_details["message"]
    assert len(body) < 64_000  # an API destination's payload limit
    assert len(Level) * len(body) + MAX_FINDINGS_BYTES < 256_000  # an event's size limit


def test_truncated_page_keeps_whole_commands_and_points_to_findings_show(pagerduty):
    calls = tuple(
        AwsCall("dynamodb", "UpdateTable", {"TableName": f"{index:0255}"}, REGION) for index in range(60)
    )
    create_pager(pagerduty).process_entries(
        generate_finding_entries("orders", severity=Level.HIGH, remedies=(Remedy("Do it.", calls=calls),))
    )
    message = pagerduty.accepted_events[0].payload.custom_details["message"]
    *commands, last_line = (line.strip() for line in message.splitlines() if line.startswith("  "))
    assert commands == [command(call) for call in calls[: len(commands)]]
    assert "Cut short" in message and last_line.startswith("throttle-doctor findings show")
