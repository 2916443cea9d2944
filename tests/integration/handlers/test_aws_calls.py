"""Tests every AWS call that the handlers make, with real collection from simulated AWS: faults and IAM."""

import json
from collections import Counter
from datetime import timedelta

import pytest
from botocore.exceptions import ReadTimeoutError

from tests.support.event_samples import ACCOUNT as SAMPLE_ACCOUNT
from tests.support.event_samples import load_event
from tests.support.fast_findings_table import FastFindingsTable
from tests.support.incident_scenario import START
from tests.support.permissions import get_required_permissions
from tests.support.stack_harness import CHAT_TOPIC, create_harness, raise_client_error
from tests.support.stack_template import SINGLE_ACCOUNT
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.stack import ACCOUNT
from throttle_doctor.incidents.incident import IncidentStatus
from throttle_doctor.model.messages import Channel


def raise_throttling_error(operation, _call):
    raise_client_error("ThrottlingException", operation)


def raise_server_error(operation, _call):
    raise_client_error("InternalServerError", operation, 500)


def raise_timeout_after_success(_operation, call):
    call()
    raise ReadTimeoutError(endpoint_url="")


def retry_after_success(_operation, call):
    call()
    return call()


class FaultInjectionRunner:
    """Replays one incident from alarm to recovery, optionally with a fault injected into one call."""

    def __init__(self, mock_aws, harness):
        self.harness, self.cached_responses = harness, {}
        harness.fast_table = FastFindingsTable()
        mock_aws.seed_table(SCENARIOS["autoscaling-at-max"], START)
        # Add only low traffic after `START`, so that every run sees the same table settings.
        timestamps = [START + timedelta(minutes=minute) for minute in range(35)]
        consumed = {"MetricName": "ConsumedWriteCapacityUnits", "Value": 60}
        dimensions = [{"Name": "TableName", "Value": "orders"}]
        harness.simulated_stack.clients.cloudwatch.put_metric_data(
            Namespace="AWS/DynamoDB",
            MetricData=[
                consumed | {"Dimensions": dimensions, "Timestamp": timestamp} for timestamp in timestamps
            ],
        )

    def run_incident(self, target=None, fault=None):
        """Run the incident, and return the change types of its emails and of its events.

        `fault` is injected into `target`, an (operation, 1-based call number) pair.
        """
        harness = self.harness
        harness.fast_table.delete_items()
        harness.calls.clear()
        self.call_counts, self.target, self.fault, self.needs_retries = Counter(), target, fault, False
        harness.now, harness.events, harness.intercept_call = START, [], self._intercept_call

        harness.simulated_stack.enqueue_event(harness.build_alarm())
        harness.drain_queue_and_notify()
        self._run_pending_retries(at_minute=3)  # before any sweep, which would mask a lost alarm
        harness.now = START + timedelta(minutes=14)
        harness.advance_minutes(1)
        self._run_pending_retries(at_minute=20)
        return harness.receive_change_types(), [event["change"] for event in harness.events]

    def _run_pending_retries(self, at_minute):
        if self.needs_retries:
            self.needs_retries, self.harness.now = False, START + timedelta(minutes=at_minute - 1)
            self.harness.advance_minutes(1)

    def _intercept_call(self, operation, params, call):
        def get_cached_response():  # moto reads metrics slowly, and every run repeats the same requests
            if repr((operation, params)) not in self.cached_responses:
                self.cached_responses[repr((operation, params))] = call()
            return self.cached_responses[repr((operation, params))]

        self.call_counts[operation] += 1
        get_response = get_cached_response if operation == "GetMetricData" else call
        if (operation, self.call_counts[operation]) != self.target:
            return get_response()
        self.needs_retries = True
        return self.fault(operation, get_response)


def was_accepted_but_not_recorded(operation, fault):
    """Return whether `fault` leaves a sent message unrecorded, the only case that permits a duplicate."""
    has_taken_effect = fault not in (raise_throttling_error, raise_server_error)
    return operation in ({"Publish", "PutEvents"} if has_taken_effect else {"BatchWriteItem"})


@pytest.mark.parametrize(
    "fault", [raise_throttling_error, raise_server_error, raise_timeout_after_success, retry_after_success]
)
def test_fault_in_any_single_call_loses_no_incident_or_message(fault):
    expected = ["opened", "recovered"]
    with simulate_aws() as mock_aws, create_harness() as harness:
        runner = FaultInjectionRunner(mock_aws, harness)
        assert runner.run_incident() == (expected, expected)
        targets = [
            (operation, index + 1)
            for operation, count in runner.call_counts.items()
            for index in range(count)
        ]
        for target in targets:
            # The alert is sent without its team, which is notified once the owner lookup succeeds.
            is_team_missing = target == ("ListTagsOfResource", 1) and fault is not retry_after_success
            expected_changes = ["opened", "changed", "recovered"] if is_team_missing else expected
            for changes in runner.run_incident(target, fault):
                assert set(changes) == set(expected_changes), target
                assert changes == expected_changes or was_accepted_but_not_recorded(target[0], fault), target
            assert [
                incident.status for incident in harness.store.iter_table_incidents(harness.get_table_ref())
            ] == [IncidentStatus.RESOLVED], target
            # Only a resolve remains, to be repeated.
            for channel in set(Channel) - {Channel.PAGER}:
                assert not list(harness.context.outbox.iter_pending_messages(channel, [])), target


@pytest.mark.parametrize(("settings", "is_shown"), [({}, False), ({"SHOW_KEYS": "true"}, True)])
def test_show_keys_setting_controls_storage_and_delivery_of_key_values(settings, is_shown):
    with simulate_aws() as mock_aws, create_harness(**settings) as harness:
        mock_aws.seed_table(SCENARIOS["hot-key"], START)
        harness.simulated_stack.enqueue_event(harness.build_alarm())
        harness.drain_queue_and_notify()
        outputs = [
            harness.get_latest_incident(),
            harness.store.load_evidence(harness.get_latest_incident()),
            harness.simulated_stack.receive_notifications(),
            harness.events,
        ]
        assert ["customer-7f3a91" in repr(output) for output in outputs] == [is_shown] * 4


# The Lambda service uses these actions to poll event sources and write logs.
LAMBDA_SERVICE_ACTIONS = {
    *("sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"),
    *("dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator", "dynamodb:ListStreams"),
    *("logs:CreateLogStream", "logs:PutLogEvents"),
}


def test_function_roles_grant_exactly_the_required_actions():
    with simulate_aws() as mock_aws, create_harness(CHAT_TOPIC_ARN=CHAT_TOPIC) as harness:
        mock_aws.seed_table(SCENARIOS["autoscaling-at-max"], START)
        mock_aws.seed_table(SCENARIOS["hot-key"], START, name="users")
        mock_aws.seed_table(SCENARIOS["on-demand-cap"], START, name="reports")
        grouped_alarm = load_event("alarm-insights-grouped")
        [query] = grouped_alarm["detail"]["configuration"]["metrics"]
        alarm_description = {"AlarmName": "any", "Metrics": [{"Id": "q", "Expression": query["expression"]}]}
        contributors = [
            {"ContributorAttributes": {"TableName": name}} for name in ("orders", "users", "reports")
        ]
        stub_responses = {
            "DescribeAlarms": {"MetricAlarms": [alarm_description]},
            "DescribeAlarmContributors": {"AlarmContributors": contributors},
        }
        harness.intercept_call = lambda operation, _, call: stub_responses.get(operation) or call()
        harness.simulated_stack.enqueue_event(
            json.loads(json.dumps(grouped_alarm).replace(SAMPLE_ACCOUNT, ACCOUNT))
        )
        harness.simulated_stack.enqueue_event(
            load_event("alarm-region-wide", {"account": ACCOUNT, "resources": []})
        )
        harness.simulated_stack.enqueue_event({"table": "fails, and is retried"})

        for function, run in {
            "analyze": lambda: [harness.simulated_stack.process_batch() for _ in range(2)],
            "notify": harness.simulated_stack.invoke_notify,
            "sweep": harness.simulated_stack.invoke_sweep,
        }.items():
            harness.calls.clear()
            run()
            required_permissions = set().union(*(get_required_permissions(*call) for call in harness.calls))
            assert [
                permission
                for permission in required_permissions
                if not SINGLE_ACCOUNT.is_action_allowed(function, *permission)
            ] == []
            assert {
                action for action, _ in SINGLE_ACCOUNT.list_role_grants(function)
            } - LAMBDA_SERVICE_ACTIONS == {action for action, _ in required_permissions}
