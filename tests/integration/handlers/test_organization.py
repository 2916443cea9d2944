"""Tests a hub and its spokes: event routing, roles, heartbeats and loss of access."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from botocore.exceptions import ConnectTimeoutError
from msgspec.structs import replace

from tests.support.event_samples import ACCOUNT as SAMPLE_ACCOUNT
from tests.support.event_samples import load_event
from tests.support.permissions import get_required_permissions
from tests.support.stack_template import (
    BUS_NAME,
    HUB,
    LISTED_ACCOUNT,
    MEMBER_ACCOUNT,
    ORGANIZATION_ID,
    build_spoke_template,
)
from throttle_doctor.demo.stack import ACCOUNT, REGION, build_contributor_event
from throttle_doctor.handlers.context import AppContext
from throttle_doctor.handlers.locations import find_spoke, get_clients
from throttle_doctor.incidents.spokes import Spoke, SpokeAccount
from throttle_doctor.model.limits import READ
from throttle_doctor.model.table import CapacityScope, TableRef

OHIO = "us-east-2"


def list_incident_locations(harness):
    return sorted(
        (incident.table.account, incident.table.region) for incident in harness.store.iter_tracked_incidents()
    )


def count_calls(harness, operation):
    return sum(name == operation for _, name, _ in harness.calls)


def test_spoke_alarm_produces_finding_and_email_through_assumed_role(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO, "autoscaling-at-max"))

    [incident] = org.harness.store.iter_tracked_incidents()
    [finding] = incident.findings
    assert (finding.account, finding.region, finding.cause) == (MEMBER_ACCOUNT, OHIO, "autoscaling_at_max")
    assert (MEMBER_ACCOUNT, OHIO, "dynamodb:DescribeTable") in org.spoke_calls
    [email] = org.harness.simulated_stack.receive_notifications()
    assert f"] orders ({MEMBER_ACCOUNT} {OHIO}): reads throttled" in email["Subject"]
    assert [email["MessageAttributes"][name]["Value"] for name in ("account", "region")] == [
        MEMBER_ACCOUNT,
        OHIO,
    ]
    lines = email["Message"].splitlines()
    command_indexes = [index for index, line in enumerate(lines) if line.startswith("  aws ")]
    assert command_indexes and all(f"--region {OHIO}" in lines[index] for index in command_indexes)
    assert f"DO THIS, IN ACCOUNT {MEMBER_ACCOUNT}" in lines
    assert f"https://{OHIO}.console.aws.amazon.com/" in email["Message"]
    assert lines[-2].endswith(f", from account {ACCOUNT}:")
    assert lines[-1] == f"  throttle-doctor findings show {incident.id} --region {REGION}"


def test_same_table_name_has_separate_incident_per_account_and_region(org):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION, OHIO)
    org.deploy_spokes(ACCOUNT, OHIO)
    causes = {
        (ACCOUNT, REGION): "under-provisioned",
        (ACCOUNT, OHIO): "on-demand-cap",
        (MEMBER_ACCOUNT, REGION): "hot-key",
        (MEMBER_ACCOUNT, OHIO): "autoscaling-at-max",
    }
    hub_alarm, *spoke_alarms = (org.seed_table(*location, scenario) for location, scenario in causes.items())
    org.harness.simulated_stack.enqueue_event(hub_alarm)
    org.emit_events(*spoke_alarms)
    incidents = list(org.harness.store.iter_tracked_incidents())
    assert {
        (incident.table.account, incident.table.region): incident.findings[0].cause.replace("_", "-")
        for incident in incidents
    } == causes
    [digest] = org.harness.simulated_stack.receive_notifications()
    assert all(f"orders ({account} {region}): " in digest["Message"] for account, region in causes)
    assert len({incident.id for incident in incidents}) == 4


def test_heartbeat_sweeps_spoke_and_analyzes_open_incident_once(org):
    org.seed_table(MEMBER_ACCOUNT, OHIO)
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    assert list_incident_locations(org.harness) == [(MEMBER_ACCOUNT, OHIO)]
    org.spoke_calls.clear()
    org.advance_minutes(5)
    assert org.spoke_calls.count((MEMBER_ACCOUNT, OHIO, "dynamodb:DescribeTable")) == 1


def test_spoke_role_grants_exactly_the_required_actions(org):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION)
    org.seed_table(MEMBER_ACCOUNT, REGION, "back-pressure")
    org.seed_table(MEMBER_ACCOUNT, REGION, "hot-key", "users")
    grouped_alarm = json.loads(
        json.dumps(load_event("alarm-insights-grouped")).replace(SAMPLE_ACCOUNT, MEMBER_ACCOUNT)
    )
    [query] = grouped_alarm["detail"]["configuration"]["metrics"]
    alarm_description = {"AlarmName": "any", "Metrics": [{"Id": "q", "Expression": query["expression"]}]}
    contributors = [{"ContributorAttributes": {"TableName": name}} for name in ("orders", "users")]
    stub_responses = {
        "DescribeAlarms": {"MetricAlarms": [alarm_description]},
        "DescribeAlarmContributors": {"AlarmContributors": contributors},
    }
    org.harness.intercept_external_call = lambda *call: (
        org.check_spoke_permissions(*call) or stub_responses.get(call[1])
    )
    org.emit_events(grouped_alarm)
    assert (len(list_incident_locations(org.harness)), org.denied_permissions) == (2, [])
    assert {action for *_, action in org.spoke_calls} == set(
        dict(build_spoke_template(MEMBER_ACCOUNT, REGION).list_role_grants("reader"))
    )


def test_hub_roles_allow_calls_made_for_spokes(org):
    harness = org.harness
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    del org.role_templates[MEMBER_ACCOUNT, OHIO]
    harness.now += timedelta(minutes=10)
    for function, run in {
        "sweep": harness.simulated_stack.invoke_sweep,
        "analyze": harness.simulated_stack.process_batch,
    }.items():
        harness.calls.clear()
        run()
        assert count_calls(harness, "SendMessageBatch")
        for service, operation, params in harness.calls:
            key = params.get("ExpressionAttributeValues", {}).get(":pk", {}).get("S", "")
            context = {"aws:ResourceOrgID": ORGANIZATION_ID, "dynamodb:LeadingKeys": key}
            assert all(
                HUB.is_action_allowed(function, *permission, context)
                for permission in get_required_permissions(service, operation, params)
            )


def build_forged_events(org):
    """Return events from a spoke whose sender-controlled fields name the hub's table or another account."""
    hub_table_arn = f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/orders"
    muted_until = (org.harness.now + timedelta(days=1)).isoformat()
    genuine_alarm = org.build_alarm(ACCOUNT, REGION)
    genuine_alarm["detail"]["muteDetail"] = {"muteWindowEnd": muted_until}
    alarm = genuine_alarm | {"account": MEMBER_ACCOUNT}
    trigger = {"table": {"account": ACCOUNT, "region": REGION, "name": "orders"}, "source": "x"}
    notification = json.loads(json.dumps(load_event("sns-envelope")).replace(SAMPLE_ACCOUNT, ACCOUNT))
    bodies = [
        {"job": "examine", "trigger": trigger | {"muted_until": muted_until}, "due": muted_until},
        {"job": "visit", "account": LISTED_ACCOUNT, "region": OHIO},
        {"requestContext": {}, "requestPayload": genuine_alarm},
        {"Records": [{"Sns": notification}]},
        {"table": hub_table_arn},
        notification,
    ]
    envelope = {
        "source": "aws.events",
        "detail-type": "Analyze Table",
        "account": MEMBER_ACCOUNT,
        "region": REGION,
    }
    labels = {"attributes": {"TableName": "orders", "AWS.AccountId": ACCOUNT}}
    return [
        alarm | {"resources": [f"arn:aws:cloudwatch:{REGION}:{ACCOUNT}:alarm:theirs"]},
        alarm | {"detail": alarm["detail"] | {"alarmContributor": labels}},
        envelope | {"source": "throttle-doctor", "detail": {"table": hub_table_arn}},
        *(envelope | {"detail": body} for body in bodies),
        *(body | envelope for body in bodies),  # EventBridge rejects these, but the hub must not rely on that
    ]


def test_forged_events_cause_no_analysis_or_mute(org):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION)
    org.seed_table(ACCOUNT, REGION)
    org.harness.calls.clear()
    for event in build_forged_events(org):
        assert HUB.find_matching_rules(event, BUS_NAME)
        org.harness.simulated_stack.enqueue_event(event)
    org.harness.drain_queue_and_notify()
    assert {operation for _, operation, _ in org.harness.calls} == {"Query"}  # notify reads the empty outbox
    assert (org.harness.get_latest_incident(), org.harness.store.list_mutes(org.harness.get_table_ref())) == (
        None,
        [],
    )
    assert org.harness.simulated_stack.process_batch() is False


def test_spoke_mute_window_does_not_apply_to_same_name_in_other_account(org):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION)
    org.seed_table(MEMBER_ACCOUNT, REGION)  # throttles reads, so the muted alarm must watch them
    muted_alarm = build_contributor_event(
        TableRef(MEMBER_ACCOUNT, REGION, "orders"), CapacityScope(None, READ), org.harness.now
    )
    muted_alarm["detail"]["muteDetail"] = {
        "muteWindowEnd": (org.harness.now + timedelta(hours=1)).isoformat()
    }
    org.harness.simulated_stack.enqueue_event(org.seed_table(ACCOUNT, REGION))
    org.emit_events(muted_alarm)
    [subject] = org.harness.receive_subjects()
    assert f"orders ({ACCOUNT} {REGION})" in subject


def test_hub_assumes_no_role_in_unregistered_account(org):
    response = org.harness.simulated_stack.invoke_analyze({"table": "orders", "account": LISTED_ACCOUNT})
    assert (response["examined"][0]["result"], count_calls(org.harness, "AssumeRole")) == ("not watched", 0)


def test_standalone_stack_ignores_heartbeats(harness):
    assert harness.simulated_stack.invoke_analyze(load_event("spoke/heartbeat")) == {
        "queued": 0,
        "examined": [],
    }
    assert harness.calls == []


@pytest.mark.parametrize("revocation", ["role deleted", "everything denied"])
def test_revoked_account_sends_one_message_and_does_not_block_other_accounts(org, revocation, snapshot):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION, OHIO, "us-west-2")
    org.deploy_spokes(LISTED_ACCOUNT, OHIO)
    if revocation == "role deleted":
        org.role_templates = {
            location: role for location, role in org.role_templates.items() if location[0] != MEMBER_ACCOUNT
        }
    else:
        org.denied_accounts.add(MEMBER_ACCOUNT)
    org.emit_events(
        *(org.build_alarm(MEMBER_ACCOUNT, OHIO, name) for name in ("orders", "users", "carts")),
        org.seed_table(LISTED_ACCOUNT, OHIO),
    )
    [subject] = org.harness.receive_subjects()
    assert f"orders ({LISTED_ACCOUNT} {OHIO})" in subject

    org.advance_minutes(2)
    [email] = org.harness.simulated_stack.receive_notifications()
    assert f"{email['Subject']}\n\n{email['Message']}" == snapshot
    org.advance_minutes(11)
    assert org.harness.receive_subjects() == []

    org.denied_accounts.clear()
    org.role_templates |= {
        location: build_spoke_template(*location)
        for location in org.rule_templates
        if location not in org.role_templates
    }
    org.advance_minutes(10)
    assert org.harness.receive_subjects() == [
        f"[recovered] account {MEMBER_ACCOUNT}: watched again in 3 Regions"
    ]
    assert list_incident_locations(org.harness) == [(LISTED_ACCOUNT, OHIO)]
    changes = [(event["change"], len(event["spokes"])) for event in org.harness.events if "spokes" in event]
    assert changes == [("unreachable", 3), ("reachable", 3)]


def test_throttling_in_unreachable_spoke_is_notified_after_access_returns(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.denied_accounts.add(MEMBER_ACCOUNT)
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO))
    org.denied_accounts.clear()
    org.advance_minutes(1)
    [subject] = org.harness.receive_subjects()
    assert f"orders ({MEMBER_ACCOUNT} {OHIO}): reads throttled" in subject
    org.advance_minutes(5)
    assert org.harness.receive_subjects() == []  # the failure was too short to notify


def test_spoke_timeout_is_not_repeated_for_each_table(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    attempted_operations = []

    def raise_timeout(client, operation, _params):
        if client.meta.region_name == OHIO:
            attempted_operations.append(operation)
            raise ConnectTimeoutError(endpoint_url="")

    org.harness.intercept_external_call = raise_timeout
    composite = (
        json.dumps(load_event("alarm-composite"))
        .replace(SAMPLE_ACCOUNT, MEMBER_ACCOUNT)
        .replace(REGION, OHIO)
    )
    org.emit_events(*(org.build_alarm(MEMBER_ACCOUNT, OHIO, f"table-{index}") for index in range(20)))
    org.emit_events(json.loads(composite))
    assert attempted_operations == ["DescribeTable", "ListMetrics"]
    assert (
        len(list_incident_locations(org.harness)) == 20
        and org.harness.simulated_stack.process_batch() is False
    )


def test_recreated_role_is_assumed_again_without_notification(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.role_templates[MEMBER_ACCOUNT, OHIO] = build_spoke_template(MEMBER_ACCOUNT, OHIO)
    org.advance_minutes(3)
    assert (
        find_spoke(org.harness.context, MEMBER_ACCOUNT, OHIO).failure,
        count_calls(org.harness, "AssumeRole"),
    ) == (None, 2)


def test_spoke_without_heartbeat_is_reported_once_and_still_swept(org, snapshot):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION, OHIO)
    org.advance_minutes(5)
    rule_templates, org.rule_templates = org.rule_templates, {}
    org.advance_minutes(35)
    [email] = org.harness.simulated_stack.receive_notifications()
    assert f"{email['Subject']}\n\n{email['Message']}" == snapshot
    org.seed_table(MEMBER_ACCOUNT, OHIO)
    org.advance_minutes(5)
    assert list_incident_locations(org.harness) == [(MEMBER_ACCOUNT, OHIO)]
    org.rule_templates = rule_templates
    org.advance_minutes(5)
    assert org.harness.receive_subjects()[1:] == [
        f"[recovered] account {MEMBER_ACCOUNT}: watched again in {REGION} and {OHIO}"
    ]


def test_removed_spoke_is_reported_once_then_deregistered_and_incidents_closed(org, snapshot):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO))
    org.harness.receive_subjects()
    org.role_templates.clear(), org.rule_templates.clear()
    org.advance_minutes(30)
    emails = org.harness.simulated_stack.receive_notifications()
    # The table was in an outage, so it has its own message.
    emails_by_change = {email["MessageAttributes"]["change"]["Value"]: email for email in emails}
    assert (len(emails), set(emails_by_change)) == (2, {"unreachable", "unexamined"})
    email = emails_by_change["unreachable"]
    assert f"{email['Subject']}\n\n{email['Message']}" == snapshot
    org.harness.now += timedelta(days=1)
    org.advance_minutes(10)
    assert org.harness.receive_subjects() == [
        f"[high] orders ({MEMBER_ACCOUNT} {OHIO}): may be throttling, and cannot be examined",  # daily
        f"[closed] orders ({MEMBER_ACCOUNT} {OHIO}): the stack no longer watches the table",
    ]
    assert (find_spoke(org.harness.context, MEMBER_ACCOUNT, OHIO), list_incident_locations(org.harness)) == (
        None,
        [],
    )


def test_queue_backlog_is_not_reported_as_missed_heartbeats(org):
    org.deploy_spokes(MEMBER_ACCOUNT, REGION, OHIO)
    org.harness.now += timedelta(hours=1)
    for location in org.rule_templates:
        org.send_heartbeat(*location)
    org.harness.simulated_stack.invoke_sweep()
    org.harness.drain_queue_and_notify()
    assert org.harness.receive_subjects() == []


def test_repeated_heartbeats_cause_one_sweep(org):
    for _ in range(10):
        org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    assert org.spoke_calls.count((MEMBER_ACCOUNT, OHIO, "cloudwatch:ListMetrics")) == 2


def test_sweep_only_queues_jobs_for_500_late_spokes(org):
    harness = org.harness
    for index in range(100):
        spokes = {f"us-east-{index}": Spoke(harness.now - timedelta(minutes=10)) for index in range(5)}
        harness.context.registry.save_account(SpokeAccount(f"{index:012}", 1, spokes), ())
    harness.calls.clear()
    harness.simulated_stack.invoke_sweep()
    assert (
        count_calls(harness, "SendMessageBatch"),
        count_calls(harness, "Query"),
        count_calls(harness, "AssumeRole"),
    ) == (50, 8, 0)


def test_analysis_jobs_use_account_as_message_group(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    for event in [
        *(org.build_alarm(MEMBER_ACCOUNT, OHIO, f"table-{index}") for index in range(4)),
        org.build_alarm(ACCOUNT, REGION),
    ]:
        org.harness.simulated_stack.enqueue_event(event)
    org.harness.calls.clear()
    org.harness.simulated_stack.process_batch()
    assert {operation for _, operation, _ in org.harness.calls} == {"SendMessageBatch"}
    groups = [entry["MessageGroupId"] for *_, params in org.harness.calls for entry in params["Entries"]]
    assert Counter(groups) == {MEMBER_ACCOUNT: 4, ACCOUNT: 1}


def test_digest_combines_spoke_notification_and_incidents(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.denied_accounts.add(MEMBER_ACCOUNT)
    org.advance_minutes(4)
    with org.harness.stub_collection():
        for index in range(4):
            org.harness.simulated_stack.invoke_analyze(org.harness.prepare_throttling(f"table-{index}"))
        org.advance_minutes(1)
    [email] = org.harness.simulated_stack.receive_notifications()
    digest_rows = [line for line in email["Message"].splitlines() if line.startswith("- [")]
    assert (
        len(digest_rows) == 5
        and digest_rows[1] == f"- [medium] account {MEMBER_ACCOUNT}: not fully watched in {OHIO}"
    )


def test_spoke_credentials_are_cached_until_near_expiry(org):
    def shorten_credential_expiry(operation, params, call):
        response = org.intercept_assume_role(operation, params, call)
        if operation == "AssumeRole" and len(org.sessions) == 1:
            response["Credentials"]["Expiration"] = datetime.now(UTC) + timedelta(minutes=5)
        return response

    org.harness.intercept_call = shorten_credential_expiry
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    org.advance_minutes(15)
    assert (
        count_calls(org.harness, "AssumeRole") == 2
        and find_spoke(org.harness.context, MEMBER_ACCOUNT, OHIO).failure is None
    )


@pytest.mark.parametrize(
    ("partition", "region", "endpoint"),
    [
        ("aws", "us-east-1", "https://sts.us-east-1.amazonaws.com"),
        ("aws-cn", "cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn"),
        ("aws-us-gov", "us-gov-west-1", "https://sts.us-gov-west-1.amazonaws.com"),
    ],
)
def test_assume_role_uses_hub_partition_and_regional_endpoint(org, partition, region, endpoint):
    topic = f"arn:{partition}:sns:{region}:{ACCOUNT}:alerts"
    context = AppContext(replace(org.harness.context.settings, aws_region=region, alerts_topic_arn=topic))
    with mock.patch.object(
        context.clients.sts, "assume_role", wraps=context.clients.sts.assume_role
    ) as assume_role:
        get_clients(context, MEMBER_ACCOUNT, region)
    assert (
        assume_role.call_args.kwargs["RoleArn"]
        == f"arn:{partition}:iam::{MEMBER_ACCOUNT}:role/{BUS_NAME}-{region}"
    )
    assert context.clients.sts.meta.endpoint_url == endpoint


@pytest.mark.parametrize("org", [{"EXCLUDE_TABLES": f"{MEMBER_ACCOUNT}/*/orders, */{OHIO}/*"}], indirect=True)
def test_table_pattern_with_slashes_matches_account_and_region(org):
    tables = [
        TableRef(account, region, name)
        for account in (MEMBER_ACCOUNT, LISTED_ACCOUNT)
        for region in (REGION, OHIO)
        for name in ("orders", "users")
    ]
    assert [
        (table.account, table.name)
        for table in tables
        if org.harness.context.settings.matches_table_filters(table)
    ] == [
        (MEMBER_ACCOUNT, "users"),
        (LISTED_ACCOUNT, "orders"),
        (LISTED_ACCOUNT, "users"),
    ]
