"""Tests the notify handler: rate limits, digests, message attributes and delivery failures."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.fast_findings_table import FastFindingsTable
from tests.support.stack_harness import (
    CHAT_TOPIC,
    get_attribute_values,
    patch_remaining_seconds,
    raise_client_error,
)
from throttle_doctor.model.level import Level
from throttle_doctor.storage import items


def test_notify_reports_500_incidents_in_at_most_20_emails_ordered_by_severity(harness):
    harness.fast_table = FastFindingsTable()
    severity_by_table = {
        f"table-{index:03}": Level.HIGH if index % 7 == 3 else Level.MEDIUM for index in range(500)
    }
    alarms = [harness.prepare_throttling(name, severity=level) for name, level in severity_by_table.items()]
    # Four stream shards each invoke notify with their own batch. Batches are small at first, then large.
    batch_sizes = [1, 1, 2, 1, 3, 1, 2, 4, *[97] * 5]
    with ThreadPoolExecutor(4) as shards:
        for size in batch_sizes:
            for _ in range(size):
                harness.simulated_stack.invoke_analyze(alarms.pop())
                harness.now += timedelta(milliseconds=120)
            list(shards.map(lambda _: harness.simulated_stack.invoke_notify(), range(4)))
    harness.now += timedelta(minutes=2)
    harness.simulated_stack.invoke_notify()

    emails = harness.simulated_stack.receive_notifications()
    assert len(list(harness.store.iter_tracked_tables())) == len(harness.events) == 500
    assert len(emails) <= 20
    assert sorted(name for email in emails for name in get_attribute_values(email, "table")) == list(
        severity_by_table
    )
    digest_rows = re.findall(r"^- \[(\w+)\] (table-\d+)", emails[-1]["Message"], re.MULTILINE)
    assert [name for _, name in digest_rows] == get_attribute_values(emails[-1], "table")
    # "high" sorts before "medium".
    assert [level for level, _ in digest_rows] == sorted(level for level, _ in digest_rows)
    assert harness.context.outbox.is_empty()


def test_notify_rate_limits_sequential_incidents_then_sends_digest(harness):
    for index in range(25):
        harness.simulated_stack.invoke_analyze(harness.prepare_throttling(f"table-{index}"))
        harness.simulated_stack.invoke_notify()
    assert len(harness.receive_subjects()) == 6
    harness.now += timedelta(minutes=2)
    harness.simulated_stack.invoke_notify()
    assert [subject.partition(",")[0] for subject in harness.receive_subjects()] == [
        "[medium] Digest of 19 incidents"
    ]


def test_notify_leaves_message_in_outbox_near_timeout(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    with patch_remaining_seconds(10):
        harness.simulated_stack.invoke_notify()
    assert harness.receive_subjects() == []
    harness.simulated_stack.invoke_notify()
    assert len(harness.receive_subjects()) == 1


def test_digest_matches_subscription_filter_on_any_of_its_tables(harness):
    def subscribe_to_table(name):
        return harness.simulated_stack.subscribe_queue(
            harness.simulated_stack.topic_arn, name, FilterPolicy=json.dumps({"table": [name]})
        )

    matching_queue, other_queue = subscribe_to_table("table-2"), subscribe_to_table("users")
    for index in range(5):
        harness.simulated_stack.invoke_analyze(
            harness.prepare_throttling(f"table-{index}", events_per_minute=10 + index)
        )
    harness.simulated_stack.invoke_notify()
    [email] = harness.simulated_stack.receive_notifications(matching_queue)
    assert email["Subject"] == "[medium] Digest of 5 incidents, worst first: table-4"
    assert harness.simulated_stack.receive_notifications(other_queue) == []


def test_message_has_filter_attributes(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.simulated_stack.invoke_notify()
    [email] = harness.simulated_stack.receive_notifications()
    assert {name: get_attribute_values(email, name) for name in email["MessageAttributes"]} == {
        "change": ["opened"],
        "severity": ["medium"],
        "cause": ["under_provisioned"],
        "table": ["orders"],
        "account": ["123456789012"],
        "region": ["eu-west-1"],
        "team": ["unowned"],
        "incident": [harness.get_latest_incident().id],
    }


@pytest.mark.parametrize("harness", [{"CHAT_TOPIC_ARN": CHAT_TOPIC}], indirect=True)
def test_channel_failure_does_not_block_or_duplicate_other_channels(harness):
    def fail_chat_publish(operation, params, call):
        return (
            raise_client_error("AuthorizationError", operation)
            if params.get("TopicArn") == CHAT_TOPIC
            else call()
        )

    harness.intercept_call = fail_chat_publish
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.advance_minutes(3)
    assert (len(harness.receive_subjects()), len(harness.events), len(harness.errors)) == (1, 1, 3)
    harness.intercept_call = lambda operation, params, call: call()
    harness.advance_minutes(1)
    [email] = harness.simulated_stack.receive_notifications(harness.chat_queue)
    assert json.loads(email["Message"])["metadata"]["threadId"] == harness.get_latest_incident().id


def test_message_failure_blocks_only_its_own_incident(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(severity=Level.HIGH))
    harness.now += timedelta(minutes=15)
    harness.simulated_stack.invoke_analyze({"table": "orders"})
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling("users"))

    def fail_alert_publish(operation, params, call):
        is_alert = params.get("Subject", "").startswith("[high] orders")
        return raise_client_error("InternalError", operation, 500) if is_alert else call()

    harness.intercept_call = fail_alert_publish
    harness.drain_queue_and_notify()
    harness.intercept_call = lambda operation, params, call: call()
    harness.drain_queue_and_notify()
    subject_prefixes = [subject.partition(":")[0] for subject in harness.receive_subjects()]
    assert subject_prefixes == ["[medium] users", "[high] orders", "[recovered] orders"]


def test_notify_retries_failed_put_events_entry(harness):
    rejection = [{"FailedEntryCount": 1, "Entries": [{"ErrorCode": "InternalFailure"}]}]
    harness.intercept_call = lambda operation, _, call: (
        rejection.pop() if operation == "PutEvents" and rejection else call()
    )
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.advance_minutes(2)
    assert (len(harness.events), len(harness.errors)) == (1, 1)


def test_undecodable_message_raises_without_blocking_others(harness):
    corrupt_item = items.build_item("OUTBOX#0", "email#0", body=b"not gzip")
    harness.simulated_stack.clients.dynamodb.put_item(
        TableName=harness.simulated_stack.table_name, Item=corrupt_item
    )
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.drain_queue_and_notify()
    assert (len(harness.receive_subjects()), len(harness.errors)) == (1, 1)


def test_abandoned_lease_delays_messages_only_until_expiry(harness):
    harness.context.outbox.acquire_lease(harness.now, harness.now + timedelta(minutes=2))
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.advance_minutes(2)
    assert harness.receive_subjects() == []
    harness.advance_minutes(1)
    assert len(harness.receive_subjects()) == 1


def test_notify_writes_nothing_when_outbox_is_empty(harness):
    harness.simulated_stack.invoke_notify()
    assert [operation for _, operation, _ in harness.calls] == ["Query"] * 4
