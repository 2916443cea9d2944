"""Tests how the Lambda functions route notifications for selftest tables."""

import pytest

from tests.support.selftest_harness import SELFTEST_TOPIC
from tests.support.stack_harness import CHAT_TOPIC, create_harness
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.incidents.selftest_tables import build_selftest_table_prefix


def make_selftest_table_name(stack="throttle-doctor", should_page=False):
    return f"{build_selftest_table_prefix(ACCOUNT, REGION, stack, should_page)}1"


def count_deliveries(table, **settings):
    """Return the message counts of the alerts topic, the chat topic, the event bus and the selftest topic."""
    with (
        simulate_aws(),
        create_harness(CHAT_TOPIC_ARN=CHAT_TOPIC, SELFTEST_TOPIC_ARN=SELFTEST_TOPIC, **settings) as harness,
        harness.stub_collection(),
    ):
        simulated = harness.simulated_stack
        selftest_queue = simulated.subscribe_queue(
            simulated.clients.sns.create_topic(Name="selftest")["TopicArn"], "selftest"
        )
        simulated.enqueue_event(harness.prepare_throttling(table))
        harness.drain_queue_and_notify()
        deliveries = (
            simulated.receive_notifications(),
            simulated.receive_notifications(harness.chat_queue),
            harness.events,
            simulated.receive_notifications(selftest_queue),
        )
        return tuple(map(len, deliveries))


@pytest.mark.parametrize(
    ("table", "expected_counts"),
    [
        (make_selftest_table_name(), (0, 0, 0, 1)),
        (make_selftest_table_name(should_page=True), (1, 1, 1, 0)),
        (make_selftest_table_name("another-stack", should_page=True), (0, 0, 0, 0)),
        ("throttle-doctor-selftests", (1, 1, 1, 0)),
    ],
)
def test_selftest_table_notifies_subscribers_only_for_own_stack_with_page(table, expected_counts):
    assert count_deliveries(table) == expected_counts


@pytest.mark.parametrize("filters", [{"INCLUDE_TABLES": "payments-*"}, {"EXCLUDE_TABLES": "*test*"}])
def test_selftest_table_is_exempt_from_table_filters(filters):
    assert count_deliveries(make_selftest_table_name(), **filters) == (0, 0, 0, 1)
