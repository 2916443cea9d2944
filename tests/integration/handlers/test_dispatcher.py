"""Tests the dispatcher with messages that SNS rejects, or that cannot be deleted after they are sent."""

from collections import Counter

import pytest
from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError
from msgspec.structs import replace

from tests.support.stack_harness import get_attribute_values, raise_client_error
from tests.support.stored_items import load_stored_items
from throttle_doctor.model.messages import Channel, Message
from throttle_doctor.storage.outbox import build_message_item


def store_message(harness, table, revision=1, **overrides):
    """Put a message in the outbox, with an incident ID derived from `table`."""
    attributes = {"change": ("opened",), "severity": ("high",), "table": (table,), "account": ("1",)}
    text = f"{table} {revision}"
    message = Message(channel=Channel.EMAIL, subject=text, body=text, digest_line=text, attributes=attributes)
    message = replace(message, incident_id=f"{table}-0", revision=revision, priority=(1,), **overrides)
    harness.simulated_stack.clients.dynamodb.put_item(
        TableName=harness.simulated_stack.table_name, Item=build_message_item(message)
    )


def count_emails_by_table(emails):
    return Counter(name for email in emails for name in get_attribute_values(email, "table"))


def is_invalid_for_sns(params):
    """Return whether `params` violates the documented limits of Publish or of message attributes."""
    subject = params["Subject"]
    values = [attribute["StringValue"] for attribute in params["MessageAttributes"].values()]
    size = sum(len(text.encode()) for text in [params["Message"], *values])
    return not (0 < len(subject) < 100 and subject.isprintable() and all(values) and size <= 262_144)


@pytest.mark.parametrize("other_count", [0, 8])
@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"subject": "bell\a" * 30, "digest_label": "bell\a"},
        {"body": "é" * 200_000, "digest_line": "é" * 200_000},
        {"attributes": {"table": ("invalid",), "severity": ("high",), "account": ("1",), "team": ("",)}},
    ],
    ids=["subject", "size", "attribute"],
)
def test_dispatcher_sends_fallback_for_invalid_message_without_delaying_others(
    harness, invalid_fields, other_count
):
    names = ["invalid", *(f"table-{index}" for index in range(other_count))]
    for name in names:
        store_message(harness, name, **invalid_fields if name == "invalid" else {})
    harness.reject_publish_when(is_invalid_for_sns)
    assert count_emails_by_table(harness.run_notifier_for(1)) == Counter(names)
    assert harness.context.outbox.is_empty() and harness.errors == []


def test_dispatcher_excludes_rejected_message_from_digests_without_blocking(harness):
    names = [f"table-{index:02}" for index in range(20)]
    for name in names:
        store_message(harness, name)
    harness.reject_publish_when(lambda params: "table-07" in params["Message"])
    assert count_emails_by_table(harness.run_notifier_for(1)) == Counter(set(names) - {"table-07"})

    harness.run_notifier_for(10)
    later_names = [f"later-{index}" for index in range(5)]
    for name in later_names:
        store_message(harness, name)
    harness.calls.clear()
    [digest] = harness.run_notifier_for(1)
    assert get_attribute_values(digest, "table") == later_names
    assert [params["Subject"] for _, name, params in harness.calls if name == "Publish"][:-1] == [
        "table-07 1"
    ] * 2
    assert len(harness.errors) == 12  # every run raises, to trigger the health alarm

    harness.reject_publish_when(lambda _: False)
    assert count_emails_by_table(harness.run_notifier_for(1)) == {"table-07": 1}


def test_dispatcher_drops_rejected_message_once_next_revision_is_sent(harness):
    store_message(harness, "orders", 1)
    harness.reject_publish_when(lambda _: True)
    harness.run_notifier_for(1)
    store_message(harness, "orders", 2)
    harness.reject_publish_when(lambda params: params["Subject"] == "orders 1")
    assert [email["Subject"] for email in harness.run_notifier_for(1)] == ["orders 2"]
    harness.reject_publish_when(lambda _: False)
    assert harness.run_notifier_for(3) == []
    assert harness.context.outbox.is_empty()


def test_malformed_event_does_not_block_next_revision(harness):
    store_message(harness, "orders", 1, channel=Channel.EVENT, body="{")
    store_message(harness, "orders", 2, channel=Channel.EVENT, body='{"revision": 2}')
    malformed = {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "MalformedDetail"}]}
    harness.intercept_call = lambda _, params, call: malformed if "'Detail': '{'" in str(params) else call()
    harness.run_notifier_for(2)
    assert harness.events == [{"revision": 2}] and harness.context.outbox.is_empty()


def test_undeletable_messages_are_not_resent_and_do_not_block_later_ones(harness):
    harness.intercept_call = lambda name, _, call: (
        raise_client_error("AccessDenied", name) if name == "BatchWriteItem" else call()
    )
    store_message(harness, "orders", 1)
    store_message(harness, "orders", 1, channel=Channel.EVENT, body="{}")
    assert (len(harness.run_notifier_for(40)), len(harness.events), len(harness.errors)) == (1, 1, 40)
    store_message(harness, "orders", 2)
    assert [email["Subject"] for email in harness.run_notifier_for(2)] == ["orders 2"]

    harness.intercept_call = lambda name, _, call: call()
    assert harness.run_notifier_for(1) == [] and harness.context.outbox.is_empty()


def test_unrecorded_send_is_attempted_three_times_then_hourly(harness):
    def fail_after_publish(name, _params, call):
        has_sent = any(operation == "Publish" for _, operation, _ in harness.calls)
        return (
            raise_client_error("InternalServerError", name, 500) if has_sent and name != "Publish" else call()
        )

    harness.intercept_call = fail_after_publish
    store_message(harness, "orders")
    send_minutes = []
    for minute in range(140):
        harness.calls.clear()
        send_minutes += [minute] * len(harness.run_notifier_for(1))
    assert send_minutes == [0, 3, 13, 73, 133]


def test_unconfirmed_send_is_attempted_three_times_then_hourly(harness):
    def raise_timeout_after_publish(name, _params, call):
        response = call()
        if name == "Publish":
            raise ReadTimeoutError(endpoint_url="")
        return response

    harness.intercept_call = raise_timeout_after_publish
    store_message(harness, "orders")
    assert [minute for minute in range(140) for _ in harness.run_notifier_for(1)] == [0, 1, 11, 71, 131]


def raise_connect_timeout(_name):
    raise ConnectTimeoutError(endpoint_url="")


@pytest.mark.parametrize(
    "fail", [lambda name: raise_client_error("InternalError", name, 500), raise_connect_timeout]
)
def test_sns_outage_does_not_count_toward_duplicate_limit(harness, fail):
    harness.intercept_call = lambda name, _, call: fail(name) if name == "Publish" else call()
    store_message(harness, "orders")
    harness.run_notifier_for(10)
    harness.intercept_call = lambda name, _, call: call()
    assert len(harness.run_notifier_for(1)) == 1


@pytest.mark.parametrize("newer_count", [0, 4])
def test_dispatcher_sends_format_1_message_alone_or_in_digest(harness, newer_count):
    legacy_messages = [item for item in load_stored_items("1d10534") if item["pk"]["S"].startswith("OUTBOX#")]
    lease_item = {
        "pk": {"S": "NOTIFIER"},
        "sk": {"S": "TURN"},
        "format_version": {"N": "1"},
        "pace": {"S": "{}"},
    }
    for item in *legacy_messages, lease_item:
        harness.simulated_stack.clients.dynamodb.put_item(
            TableName=harness.simulated_stack.table_name, Item=item
        )
    for index in range(newer_count):
        store_message(harness, f"table-{index}")
    [email] = harness.run_notifier_for(1)
    table_names = get_attribute_values(email, "table")
    assert len(table_names) == 1 + newer_count and "orders" in table_names
    assert len(harness.events) == 1 and harness.context.outbox.is_empty() and harness.errors == []
