"""Tests spokes that time out or never report, and hub faults that must not be attributed to spokes."""

import gzip
import json
from datetime import timedelta

import pytest
from botocore.exceptions import ReadTimeoutError

from tests.support.stack_harness import raise_client_error
from tests.support.stack_template import HUB, LISTED_ACCOUNT, MEMBER_ACCOUNT
from throttle_doctor.storage import items

OHIO = "us-east-2"
CHECK_JOB = json.loads(HUB.get_properties("CheckRule")["Targets"][0]["Input"])


def simulate_timeouts(org, *services):
    """Make `services` time out in `OHIO`, and return a set that collects the minute of each timeout."""
    started_at, minutes = org.harness.now, set()

    def raise_timeout(client, *call):
        if client.meta.region_name == OHIO and client.meta.service_model.service_name in services:
            minutes.add((org.harness.now - started_at) // timedelta(minutes=1))
            raise ReadTimeoutError(endpoint_url="")
        org.check_spoke_permissions(client, *call)

    org.harness.intercept_external_call = raise_timeout
    return minutes


def test_unresponsive_spoke_is_retried_with_backoff_until_it_recovers(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    attempt_minutes = simulate_timeouts(org, "cloudwatch", "dynamodb")
    for _ in range(30):
        org.emit_events(org.build_alarm(MEMBER_ACCOUNT, OHIO))
        org.advance_minutes(1)
    assert sorted(attempt_minutes) == [0, 2, 8, 18, 28]
    assert org.harness.receive_change_types() == ["unreachable"]

    simulate_timeouts(org)
    org.advance_minutes(7)
    org.seed_table(MEMBER_ACCOUNT, OHIO)
    org.advance_minutes(1)
    assert sorted(org.harness.receive_change_types()) == ["opened", "reachable"]


def test_single_timeout_delays_alert_two_minutes_without_spoke_notification(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    simulate_timeouts(org, "cloudwatch")
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO))
    simulate_timeouts(org)
    org.advance_minutes(2)
    assert org.harness.receive_change_types() == ["opened"]


def test_auto_scaling_timeout_does_not_block_analysis(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    simulate_timeouts(org, "application-autoscaling")
    org.advance_minutes(3)
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO))
    assert org.harness.receive_change_types() == ["opened"]


def test_describe_table_timeout_is_notified_as_analysis_failure(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    simulate_timeouts(org, "dynamodb")
    org.emit_events(org.seed_table(MEMBER_ACCOUNT, OHIO))
    org.advance_minutes(3)
    assert org.harness.receive_change_types() == ["unexamined"]


def test_spoke_notifications_leave_rate_limit_tokens_for_alert(org):
    for index in range(8):
        org.send_heartbeat(f"50000000000{index}", OHIO)  # these accounts have no role to assume
    org.harness.drain_queue_and_notify()
    org.harness.now += timedelta(minutes=2)
    for index in range(8):
        org.send_heartbeat(f"50000000000{index}", OHIO)
        org.harness.drain_queue_and_notify()
    assert org.harness.receive_change_types() == ["unreachable"] * 3
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    alarm = org.seed_table(MEMBER_ACCOUNT, OHIO)
    # A team has its own rate limit.
    org.mock_aws.get_account(MEMBER_ACCOUNT, OHIO).dynamodb.tags["orders"] = {}
    org.emit_events(alarm)
    [digest] = org.harness.simulated_stack.receive_notifications()
    assert "worst first: orders" in digest["Subject"]


@pytest.mark.parametrize(
    "failing_operations", [{"Query", "TransactWriteItems"}, {"TransactWriteItems"}], ids=["all", "writes"]
)
def test_findings_table_fault_is_not_attributed_to_spokes(org, failing_operations):
    def fail_operations(operation, params, call):
        if operation in failing_operations:
            raise_client_error("InternalServerError", operation, 500)
        return org.intercept_assume_role(operation, params, call)

    org.deploy_spokes(MEMBER_ACCOUNT, OHIO, "us-west-2")
    org.harness.intercept_call = fail_operations
    org.advance_minutes(44)  # the next sweep precedes both heartbeats
    # Discard the jobs, as if retries were exhausted.
    org.harness.simulated_stack.receive_notifications(org.harness.simulated_stack.work_queue_url)
    org.harness.intercept_call = org.intercept_assume_role
    org.advance_minutes(15)
    assert org.harness.receive_change_types() == []
    org.harness.errors.clear()
    org.harness.simulated_stack.receive_notifications(org.harness.failure_queue)


def test_sweeps_queued_before_heartbeat_count_as_one_miss(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    for _ in range(8):
        org.harness.now += timedelta(minutes=5)
        org.harness.simulated_stack.invoke_sweep()
    org.send_heartbeat(MEMBER_ACCOUNT, OHIO)
    org.harness.drain_queue_and_notify()
    assert org.harness.receive_change_types() == []


@pytest.mark.parametrize("org", [{"SPOKE_ACCOUNTS": f"{MEMBER_ACCOUNT},{LISTED_ACCOUNT}"}], indirect=True)
def test_expected_account_without_heartbeat_is_notified_after_one_hour_then_daily(org):
    def check_after(**duration):
        org.harness.now += timedelta(**duration)
        org.harness.simulated_stack.enqueue_event(CHECK_JOB)
        org.harness.drain_queue_and_notify()
        return org.harness.receive_subjects()

    expected_subjects = [
        f"[medium] account {LISTED_ACCOUNT}: not watched, as no spoke there has ever reported"
    ]
    assert check_after(minutes=0) == []
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    assert [check_after(minutes=59), check_after(minutes=1)] == [[], expected_subjects]
    assert [check_after(hours=23), check_after(hours=1)] == [[], expected_subjects]
    org.deploy_spokes(LISTED_ACCOUNT, OHIO)
    assert (org.harness.receive_change_types(), check_after(days=1)) == (["reachable"], [])


def test_account_check_makes_no_calls_without_expected_accounts(harness):
    harness.simulated_stack.enqueue_event(CHECK_JOB)
    assert harness.simulated_stack.process_batch() and harness.calls == []


def test_unreachable_spoke_stored_in_format_1_is_notified_on_recovery(org):
    timestamp = (org.harness.now - timedelta(hours=1)).isoformat()
    spoke = {"heard": timestamp, "is_late": True, "failure": None, "told": timestamp, "back": None}
    body = gzip.compress(json.dumps({"id": MEMBER_ACCOUNT, "revision": 4, "spokes": {OHIO: spoke}}).encode())
    stored_item = items.build_item(
        f"SPOKES#{items.compute_shard(MEMBER_ACCOUNT)}", f"ACCOUNT#{MEMBER_ACCOUNT}", revision=4, body=body
    )
    stored_item["format_version"] = {"N": "1"}
    org.harness.simulated_stack.clients.dynamodb.put_item(
        TableName=org.harness.simulated_stack.table_name, Item=stored_item
    )
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    assert org.harness.receive_change_types() == ["reachable"]
