"""Tests routing to each team's filtered subscription, on moto's SNS."""

import json
import re
from datetime import timedelta

import pytest

from tests.support.incident_scenario import make_rejection_finding
from tests.support.organization_harness import simulate_organization
from tests.support.paths import ROOT
from tests.support.stack_harness import CHAT_TOPIC, get_attribute_values, raise_client_error
from tests.support.stack_template import MEMBER_ACCOUNT
from throttle_doctor.demo.stack import REGION
from throttle_doctor.handlers.jobs import OWNER_RETRY_DELAYS_MINUTES
from throttle_doctor.model.level import Level
from throttle_doctor.model.owner import Owner, Ownership, ReadError
from throttle_doctor.notifications.rate_limits import MAX_BURST_MESSAGES

INCIDENTS_PAGE = (ROOT / "docs/incidents.md").read_text()
OWNER_LOOKUP_TIMED_OUT = Ownership(team_error=ReadError("no answer came in time"))
OWNER_LOOKUP_DENIED = Ownership(
    team_error=ReadError("not allowed to call ListTagsOfResource", is_denied=True)
)


def subscribe_with_filter(harness, name, policy=None, topic=None):
    policy = policy or {"team": [name]}
    return harness.simulated_stack.subscribe_queue(
        topic or harness.simulated_stack.topic_arn, name, FilterPolicy=json.dumps(policy)
    )


def trigger_alert(harness, table, owner, **finding_fields):
    """Analyze a throttling `table`. `owner` is a team name, None or an `Ownership` lookup result."""
    alarm = harness.prepare_throttling(table, **finding_fields)
    harness.scenarios[table].ownership = owner if isinstance(owner, Ownership) else Ownership(Owner(owner))
    harness.simulated_stack.invoke_analyze(alarm)


def stub_team_tag(harness, team):
    """Make the owner lookup's retry job find `team` in the table's tags."""
    responses = {
        "ListTagsOfResource": {"Tags": [{"Key": "team", "Value": team}]},
        "DescribeStackResources": {"StackResources": []},
    }
    harness.intercept_call = lambda operation, _, call: responses.get(operation) or call()


def count_tag_lookups(harness):
    return sum(operation == "ListTagsOfResource" for _, operation, _ in harness.calls)


@pytest.mark.parametrize("harness", [{"CHAT_TOPIC_ARN": CHAT_TOPIC}], indirect=True)
def test_team_messages_name_only_own_tables_during_alert_storm(harness):
    table_counts = {"payments": 20, "search": 8, "games": 2, "unowned": 5}
    tables = {
        team: {f"{team}-table-{index:02}" for index in range(size)} for team, size in table_counts.items()
    }
    email_queues = {team: subscribe_with_filter(harness, team) for team in table_counts}
    chat_queues = {
        team: subscribe_with_filter(harness, f"{team}-chat", {"team": [team]}, CHAT_TOPIC)
        for team in table_counts
    }
    arrivals = sorted(
        ((name, team) for team in tables for name in tables[team]), key=lambda arrival: arrival[0][-2:]
    )
    for index, (name, team) in enumerate(arrivals):
        trigger_alert(harness, name, None if team == "unowned" else team)
        if index % 17 == 0:
            harness.simulated_stack.invoke_notify()
    harness.simulated_stack.invoke_notify()

    for team in table_counts:
        for queue in email_queues[team], chat_queues[team]:
            messages = harness.simulated_stack.receive_notifications(queue)
            assert set(re.findall(r"\w+-table-\d+", json.dumps(messages).replace(r"\n", " "))) == tables[team]
            assert any("Digest" in message["Subject"] for message in messages) is (team != "games")
            ids = {id_ for message in messages for id_ in get_attribute_values(message, "incident")}
            assert ids == {harness.get_latest_incident(name).id for name in tables[team]}
    unfiltered = [
        name
        for email in harness.simulated_stack.receive_notifications()
        for name in get_attribute_values(email, "table")
    ]
    assert sorted(unfiltered) == sorted(name for name, _ in arrivals)


def test_rate_limit_is_per_team(harness):
    for index in range(MAX_BURST_MESSAGES + 4):
        trigger_alert(harness, f"table-{index}", "search", severity=Level.HIGH)
        harness.simulated_stack.invoke_notify()
    assert len(harness.receive_subjects()) == MAX_BURST_MESSAGES
    trigger_alert(harness, "orders", "payments")
    harness.simulated_stack.invoke_notify()
    assert [subject.partition(":")[0] for subject in harness.receive_subjects()] == ["[medium] orders"]

    harness.now += timedelta(minutes=2)
    [digest] = harness.run_notifier_for(1)
    assert "4 updates for team search" in digest["Message"]
    assert "findings list --team search" in digest["Message"]


def test_events_are_sent_round_robin_across_teams(harness):
    for index in range(5):
        trigger_alert(harness, f"table-{index}", "search", severity=Level.HIGH)
    trigger_alert(harness, "orders", "payments")
    harness.simulated_stack.invoke_notify()
    assert [event["teams"] for event in harness.events[:3]] == [["search"], ["payments"], ["search"]]


def test_unfiltered_subscription_receives_under_ten_emails_per_second(harness):
    for index in range(15):
        trigger_alert(harness, f"table-{index}", f"team-{index}")
    harness.simulated_stack.invoke_notify()
    assert len(harness.receive_subjects()) == len(harness.sleep_durations) == 15
    assert min(harness.sleep_durations) > 1 / 10


def test_refilled_team_rate_limit_is_removed_from_lease(harness):
    for table, team in ("orders", "payments"), ("index", "search"):
        trigger_alert(harness, table, team)
        harness.run_notifier_for(2)
    assert list(harness.context.outbox.acquire_lease(harness.now, harness.now).rate_limits) == [
        "email#search"
    ]


def test_rate_limited_alert_and_next_message_reach_team_once_resolved(harness):
    payments = subscribe_with_filter(harness, "payments")
    for index in range(MAX_BURST_MESSAGES):
        trigger_alert(harness, f"table-{index}", None)
        harness.simulated_stack.invoke_notify()
    trigger_alert(harness, "orders", OWNER_LOOKUP_TIMED_OUT)
    stub_team_tag(harness, "payments")
    harness.advance_minutes(1)
    assert harness.receive_change_types(payments) == ["opened", "changed"]
    assert [event["reason"] for event in harness.events[-2:]] == [None, "new_team"]


def test_ownership_change_message_names_new_team(harness):
    search = subscribe_with_filter(harness, "search")
    for team in "search", "payments":
        trigger_alert(harness, "orders", team)
        harness.run_notifier_for(5)
    assert harness.simulated_stack.receive_notifications(search)[-1]["Message"].startswith(
        "This is for team payments, "
    )


def test_late_team_notification_states_that_incident_is_over(harness):
    payments = subscribe_with_filter(harness, "payments")
    alarm = harness.prepare_throttling()
    harness.scenarios["orders"].ownership = OWNER_LOOKUP_TIMED_OUT
    harness.now += timedelta(minutes=15)
    harness.simulated_stack.invoke_analyze(alarm)
    harness.drain_queue_and_notify()
    stub_team_tag(harness, "payments")
    harness.advance_minutes(1)
    [email] = harness.simulated_stack.receive_notifications(payments)
    assert "already over" in email["Message"]


def test_rejected_update_is_notified_to_team_once_resolved(harness):
    payments = subscribe_with_filter(harness, "payments")
    alarm = harness.prepare_throttling(minutes=0)
    scenario = harness.scenarios["orders"]
    scenario.rejections = [
        make_rejection_finding(harness.now, table=harness.get_table_ref(), cause="provisioned_quota")
    ]
    scenario.ownership = OWNER_LOOKUP_TIMED_OUT
    harness.simulated_stack.invoke_analyze(alarm)
    harness.drain_queue_and_notify()
    stub_team_tag(harness, "payments")
    harness.advance_minutes(3)
    assert harness.receive_change_types(payments) == ["refused"]


@pytest.mark.parametrize(
    ("ownership", "expected_attempts"),
    [(OWNER_LOOKUP_TIMED_OUT, len(OWNER_RETRY_DELAYS_MINUTES)), (OWNER_LOOKUP_DENIED, 0)],
)
def test_owner_lookup_retries_only_transient_failures_up_to_limit(harness, ownership, expected_attempts):
    def fail_tag_lookup(operation, _params, call):
        return (
            raise_client_error("InternalServerError", operation, 500)
            if operation == "ListTagsOfResource"
            else call()
        )

    harness.intercept_call = fail_tag_lookup
    trigger_alert(harness, "orders", ownership)
    harness.advance_minutes(sum(OWNER_RETRY_DELAYS_MINUTES) + 16)
    assert count_tag_lookups(harness) == expected_attempts
    assert harness.get_latest_incident().ownership.team_error and harness.errors == []


@pytest.mark.parametrize(
    ("team", "value"),
    [
        ("Data Platform", "Data Platform"),
        ("équipe-支払い", "équipe-支払い"),
        ('a"b\\c', "a%22b%5Cc"),
        ("rocket-\N{ROCKET}", "rocket-%F0%9F%9A%80"),
        ("bell\a", "bell%07"),
    ],
)
def test_team_attribute_is_valid_for_sns_in_fallback_message(harness, team, value):
    team_queue = subscribe_with_filter(harness, "team-inbox", {"team": [value]})
    pending_rejections = [True]
    harness.reject_publish_when(lambda _: pending_rejections and pending_rejections.pop())
    trigger_alert(harness, "orders", team)
    harness.simulated_stack.invoke_notify()
    [email] = harness.simulated_stack.receive_notifications(team_queue)
    assert len(email["MessageAttributes"]) <= 10
    assert harness.events[0]["incident"]["team"] == team


def test_documented_filter_policies_match_expected_tables(harness):
    policies = [json.loads(text) for text in re.findall(r"^\|.*?`(\{\".*\})`", INCIDENTS_PAGE, re.MULTILINE)]
    queues = [
        subscribe_with_filter(harness, f"filter-{index}", policy) for index, policy in enumerate(policies)
    ]
    for table, team in ("payments-a", "payments"), ("bbb", "search"), ("ccc", "paymnets"), ("ddd", None):
        trigger_alert(harness, table, team, severity=Level.HIGH)
    trigger_alert(harness, "payments-b", "Payments")
    harness.simulated_stack.invoke_notify()
    tables = [
        {
            get_attribute_values(email, "table")[0]
            for email in harness.simulated_stack.receive_notifications(queue)
        }
        for queue in queues
    ]
    assert tables == [
        {"payments-a"},
        {"payments-a", "payments-b"},
        {"ddd"},
        {"ccc", "ddd", "payments-b"},
        {"payments-a"},
    ]


@pytest.mark.parametrize(
    ("has_old_role", "team", "gap_count"),
    [(False, "payments", 0), (True, None, 2)],
    ids=["new spoke", "old spoke"],
)
@pytest.mark.usefixtures("long_timeouts")
def test_hub_reads_spoke_table_owner_or_reports_gaps_for_old_role(has_old_role, team, gap_count):
    with simulate_organization() as org:

        def check_old_role_permissions(client, operation, params):
            if has_old_role and operation in ("ListTagsOfResource", "DescribeStackResources"):
                raise_client_error("AccessDeniedException", operation, 403)
            return org.check_spoke_permissions(client, operation, params)

        org.harness.intercept_external_call = check_old_role_permissions
        org.deploy_spokes(MEMBER_ACCOUNT, REGION)
        org.emit_events(org.seed_table(MEMBER_ACCOUNT, REGION))
        org.advance_minutes(3)
        [email], [event] = org.harness.simulated_stack.receive_notifications(), org.harness.events
    assert get_attribute_values(email, "team") == event["teams"] == [team or "unowned"]
    assert event["incident"]["team"] == event["findings"][0]["owner"]["team"] == team
    assert sum("not allowed" in gap for gap in event["incident"]["owner_gaps"]) == gap_count
