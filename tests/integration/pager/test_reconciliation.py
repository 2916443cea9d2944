"""Tests that the notify function brings the bus into agreement with the stored pages."""

import json
from datetime import timedelta

import pytest
from botocore.exceptions import ReadTimeoutError

from tests.support.fake_eventbridge import FakeEventBridge
from tests.support.fake_pagerduty import ROUTING_KEY, serve_pagerduty
from tests.support.incident_scenario import make_rejection_finding
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model.level import Level


@pytest.fixture
def harness():
    with simulate_aws(), create_harness() as harness, harness.stub_collection():
        yield harness


def analyze_outage(harness, name="orders"):
    harness.now += timedelta(minutes=1)
    harness.prepare_throttling(name, severity=Level.HIGH)
    harness.simulated_stack.invoke_analyze({"table": name})


def mute_table(harness):
    harness.store.save_mute(harness.get_table_ref(), Mute(harness.now + timedelta(days=1)))
    analyze_outage(harness)


def list_actions(harness):
    pagers = (json.loads(entry["Detail"])["pager"] for _, entry in harness.bus_entries)
    return [pager["requests"]["high"]["event_action"] for pager in pagers if pager]


@pytest.mark.parametrize("path", ["pager.yaml", "tests/fixtures/stored/2935faa/pager.yaml"])
def test_resolve_without_message_closes_page_and_is_not_an_incident_event(harness, path):
    analyze_outage(harness)
    harness.run_notifier_for(1)
    mute_table(harness)
    harness.run_notifier_for(1)
    with serve_pagerduty() as pagerduty:
        FakeEventBridge(path, Url=pagerduty.url, RoutingKey=ROUTING_KEY).process_entries(
            [entry | {"Time": time} for time, entry in harness.bus_entries]
        )
    assert [alert.is_open for alert in pagerduty.alerts] == [False]
    assert [event["change"] for event in harness.events] == ["opened"]


def test_early_resolve_is_repeated_two_and_twenty_minutes_after_trigger(harness):
    analyze_outage(harness)
    harness.simulated_stack.invoke_notify()
    triggered_at = harness.now
    mute_table(harness)
    harness.run_notifier_for(25)
    assert list_actions(harness) == ["trigger", "resolve", "resolve", "resolve"]
    assert [(time - triggered_at) // timedelta(minutes=1) for time, _ in harness.bus_entries] == [0, 1, 2, 20]
    assert harness.context.outbox.is_empty()


def test_rejected_trigger_is_not_superseded_by_event_without_trigger(harness):
    analyze_outage(harness)
    harness.scenarios["orders"].rejections = [make_rejection_finding(harness.now)]
    analyze_outage(harness)
    rejection = {"FailedEntryCount": 1, "Entries": [{"ErrorCode": "InvalidArgument"}]}
    harness.intercept_call = lambda _, params, call: rejection if "event_action" in str(params) else call()
    harness.run_notifier_for(2)
    assert [event["change"] for event in harness.events] == ["refused"]

    harness.intercept_call = lambda _, params, call: call()
    harness.run_notifier_for(1)
    assert list_actions(harness) == ["trigger"]


@pytest.mark.parametrize(
    ("hanging_operation", "operations"),
    [
        ("Publish", ["PutEvents", "PutEvents", "Publish"]),
        ("PutEvents", ["PutEvents", "Publish", "Publish"]),
    ],
)
def test_hanging_channel_costs_one_call_and_does_not_block_the_other(harness, hanging_operation, operations):
    def hang_call(operation, _params, call):
        if operation != hanging_operation:
            return call()
        harness.now += timedelta(seconds=31)
        raise ReadTimeoutError(endpoint_url="")

    analyze_outage(harness, "orders")
    analyze_outage(harness, "carts")
    harness.intercept_call = hang_call
    harness.run_notifier_for(1)
    assert [name for _, name, _ in harness.calls if name in ("Publish", "PutEvents")] == operations
