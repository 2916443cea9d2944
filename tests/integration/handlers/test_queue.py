"""Tests the analyze handler with queue records that name no table or that fail."""

import json

import pytest

from tests.support.event_samples import load_event
from tests.support.incident_scenario import START
from tests.support.stack_harness import create_harness, raise_client_error
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.stack import ACCOUNT

OWN_ACCOUNT_FIELDS = {"account": ACCOUNT, "resources": []}


@pytest.mark.parametrize("is_in_composite", [False, True])
def test_region_wide_alarm_discovers_tables_before_next_sweep(is_in_composite):
    alarm = load_event("alarm-region-wide", OWN_ACCOUNT_FIELDS)
    with simulate_aws() as mock_aws, create_harness(EXCLUDE_TABLES="scratch") as harness:
        for name in "orders", "scratch":
            mock_aws.seed_table(SCENARIOS["under-provisioned"], START, name)
        if is_in_composite:
            [query] = alarm["detail"]["configuration"]["metrics"]
            child = {"AlarmName": "team-alarm", "Metrics": [{"Id": "q", "Expression": query["expression"]}]}
            harness.intercept_call = lambda name, _, call: (
                {"MetricAlarms": [child]} if name == "DescribeAlarms" else call()
            )
            alarm = load_event(
                "alarm-composite",
                OWN_ACCOUNT_FIELDS | {"detail.configuration.alarmRule": "ALARM(team-alarm)"},
            )
        harness.simulated_stack.enqueue_event(alarm)
        harness.drain_queue_and_notify()
        assert [
            email["MessageAttributes"]["table"]["Value"]
            for email in harness.simulated_stack.receive_notifications()
        ] == ["orders"]


def list_visibility_timeouts(harness):
    return [
        params["VisibilityTimeout"] for _, name, params in harness.calls if name == "ChangeMessageVisibility"
    ]


def test_failed_record_backs_off_exponentially_from_30_seconds(harness):
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.intercept_call = lambda name, _, call: (
        raise_client_error("InternalServerError", name, 500) if name == "Query" else call()
    )
    harness.advance_minutes(4)
    assert list_visibility_timeouts(harness) == [30, 60, 120, 240]


def test_visibility_change_failure_does_not_fail_batch(harness):
    record = {"eventSource": "aws:sqs", "receiptHandle": "r", "attributes": {"ApproximateReceiveCount": "5"}}
    bodies = {"bad": "not JSON", "good": json.dumps(harness.prepare_throttling())}
    harness.intercept_call = lambda name, _, call: (
        raise_client_error("Throttled", name) if name.endswith("Visibility") else call()
    )
    response = harness.simulated_stack.invoke_analyze(
        {"Records": [record | {"messageId": message_id, "body": body} for message_id, body in bodies.items()]}
    )
    assert (response, list_visibility_timeouts(harness)) == (
        {"batchItemFailures": [{"itemIdentifier": "bad"}]},
        [480],
    )
