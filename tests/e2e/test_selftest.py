"""Runs `throttle-doctor selftest` against the deployed stack. Only the throttling and its alarm are faked."""

import json
import os
import signal
import time
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from botocore.client import BaseClient
from click.testing import CliRunner

from tests.support.selftest_metrics import build_minute_metrics
from tests.support.stack_harness import raise_client_error
from throttle_doctor.cli.main import main
from throttle_doctor.demo.stack import build_contributor_event
from throttle_doctor.incidents.selftest_tables import SELFTEST_TABLE_PREFIX
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.selftest import cleanup, run

STACK_NAME = "selftest-target"


class Deployment:
    def __init__(self, account):
        self.account = account
        self.outputs = account.deploy_stack(STACK_NAME)
        self.sns, self.sqs = account.create_client("sns"), account.create_client("sqs")
        stack_resources = account.create_client("cloudformation").describe_stack_resources(
            StackName=STACK_NAME
        )["StackResources"]
        self.resources = {
            resource["LogicalResourceId"]: resource["PhysicalResourceId"] for resource in stack_resources
        }
        self.on_call_queue_url = self.sqs.create_queue(QueueName="on-call")["QueueUrl"]
        self.subscription = self._subscribe_on_call_queue("AlertsTopic")
        self._subscribe_on_call_queue("HealthTopic")

    def _subscribe_on_call_queue(self, topic):
        arn = f"arn:aws:sqs:{self.account.region}:{self.account.id}:on-call"
        self.account.set_sns_send_policy(self.on_call_queue_url)
        response = self.sns.subscribe(TopicArn=self.resources[topic], Protocol="sqs", Endpoint=arn)
        return response["SubscriptionArn"]

    def receive_on_call_changes(self):
        response = self.sqs.receive_message(
            QueueUrl=self.on_call_queue_url, MaxNumberOfMessages=10, WaitTimeSeconds=2
        )
        for message in response.get("Messages", ()):
            self.sqs.delete_message(QueueUrl=self.on_call_queue_url, ReceiptHandle=message["ReceiptHandle"])
            yield json.loads(message["Body"])["MessageAttributes"]["change"]["Value"]

    def list_selftest_resources(self):
        """Return the tables, queues, subscriptions and stored items that any selftest created."""
        dynamodb = self.account.create_client("dynamodb")
        names = [
            *dynamodb.list_tables()["TableNames"],
            *self.sqs.list_queues()["QueueUrls"],
            *(subscription["Endpoint"] for subscription in self.sns.list_subscriptions()["Subscriptions"]),
            *(
                item["pk"]["S"]
                for item in dynamodb.scan(TableName=self.outputs["FindingsTableName"])["Items"]
            ),
        ]
        return [name for name in names if SELFTEST_TABLE_PREFIX in name]

    def run_selftest(self, *options, on_throttled=lambda: None):
        """Run the command and return its exit code and report.

        `on_throttled` runs once the metrics are published.
        """
        throttling = ThrottlingInterceptor(self, on_throttled)
        environment = {name: value for name, value in self.account.environment.items() if "AWS_" in name}
        with (
            mock.patch.dict(os.environ, environment),
            mock.patch.object(BaseClient, "_make_api_call", lambda *call: throttling.handle_call(*call)),
            mock.patch.multiple(run, POLL_INTERVAL=timedelta(seconds=1), MIN_PAGE_DURATION=timedelta()),
            mock.patch.multiple(
                cleanup, CLEANUP_TIMEOUT=timedelta(seconds=8), RETRY_INTERVAL=timedelta(seconds=1)
            ),
        ):
            result = CliRunner().invoke(
                main, ["selftest", "--stack", STACK_NAME, "--yes", "--json", *options]
            )
        print(result.stderr)  # shown if the test fails
        assert result.stdout, result.exception
        return result.exit_code, json.loads(result.stdout)


class ThrottlingInterceptor:
    """Throttles every write after the first, and publishes five minutes of past throttle metrics."""

    original_call = staticmethod(BaseClient._make_api_call)

    def __init__(self, deployment, on_throttled):
        self.account, self.on_throttled = deployment.account, on_throttled
        self.alarm = deployment.resources["TableWritesAlarm"]
        self.deadline = time.monotonic() + 120
        self.write_count = 0
        self.contributors = []

    def handle_call(self, client, operation, params):
        if time.monotonic() > self.deadline:  # the selftest itself would wait many minutes
            signal.raise_signal(signal.SIGINT)
        if operation == "DescribeAlarmContributors":
            return {"AlarmContributors": self.contributors if params["AlarmName"] == self.alarm else []}
        if operation == "UpdateItem":
            self.write_count += 1
            if self.write_count == 2:
                self._publish_throttling(params["TableName"])
            if self.write_count > 1:
                raise_client_error("ProvisionedThroughputExceededException", operation)
        return self.original_call(client, operation, params)

    def _publish_throttling(self, table):
        now = datetime.now(UTC)
        for minutes_ago in range(6):
            data = build_minute_metrics(
                table, now - timedelta(minutes=minutes_ago), accepted_count=15, throttled_count=285
            )
            self.account.create_client("cloudwatch").put_metric_data(
                Namespace="AWS/DynamoDB", MetricData=data
            )
        self.contributors.append({"ContributorAttributes": {"TableName": table}})
        ref = TableRef(self.account.id, self.account.region, table)
        event = build_contributor_event(ref, CapacityScope(None, WRITE), now)
        entry = {
            "Source": event["source"],
            "DetailType": event["detail-type"],
            "Detail": json.dumps(event["detail"]),
        }
        assert not self.account.create_client("events").put_events(Entries=[entry])["FailedEntryCount"]
        self.on_throttled()


@pytest.fixture(scope="module")
def deployment(account):
    yield Deployment(account)
    # Otherwise it would analyze later tests' tables.
    account.create_client("cloudformation").delete_stack(StackName=STACK_NAME)


def get_check_statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


def get_check_details(report, name):
    return " ".join(check["detail"] for check in report["checks"] if check["name"] == name)


def test_selftest_passes_without_notifying_or_leaving_resources(deployment):
    status, report = deployment.run_selftest()
    assert (status, report["result"], report["left_behind"]) == (0, "passed", [])
    for step in ("rule", "table", "throttle", "metric", "alarm", "trigger", "finding", "message", "role"):
        assert get_check_statuses(report)[step] == "passed"
    assert list(deployment.receive_on_call_changes()) == []
    assert deployment.list_selftest_resources() == []


def test_selftest_reports_disabled_rule_and_working_sweep(deployment):
    events, rule = deployment.account.create_client("events"), deployment.resources["ThrottleAlarmRule"]

    def invoke_sweep():
        deployment.account.create_client("lambda").invoke(FunctionName=deployment.resources["SweepFunction"])

    events.disable_rule(Name=rule)
    try:
        status, report = deployment.run_selftest(on_throttled=invoke_sweep)
    finally:
        events.enable_rule(Name=rule)
    assert (status, report["broken"]) == (1, ["rule"])
    assert f"{rule} is disabled" in get_check_details(report, "rule")
    assert get_check_statuses(report)["message"] == "passed"
    assert deployment.list_selftest_resources() == []


@pytest.mark.parametrize(
    ("role", "action"), [("AnalyzeRole", "cloudwatch:GetMetricData"), ("NotifyRole", "sns:Publish")]
)
def test_selftest_reports_role_and_denied_action(deployment, role, action):
    iam = deployment.account.create_client("iam")
    policy = {"RoleName": deployment.resources[role], "PolicyName": "broken"}
    statement = {"Effect": "Deny", "Action": action, "Resource": "*"}
    iam.put_role_policy(
        **policy, PolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )
    try:
        status, report = deployment.run_selftest()
    finally:
        iam.delete_role_policy(**policy)
    assert (status, report["broken"]) == (1, ["role"])
    assert f"{role} is not allowed to call {action.partition(':')[2]}." in get_check_details(report, "role")
    assert len(report["left_behind"]) == (role == "NotifyRole")  # the unsent message
    assert deployment.list_selftest_resources() == []


def test_selftest_reports_subscription_filter_that_matches_nothing(deployment):
    def set_filter(policy):
        deployment.sns.set_subscription_attributes(
            SubscriptionArn=deployment.subscription, AttributeName="FilterPolicy", AttributeValue=policy
        )

    set_filter('{"severity": ["critical"]}')
    try:
        status, report = deployment.run_selftest()
    finally:
        set_filter("{}")
    assert (status, report["broken"]) == (1, ["subscription"])
    assert "on-call has a filter on severity" in get_check_details(report, "subscription")
    assert deployment.list_selftest_resources() == []


def test_selftest_with_page_notifies_subscribers_of_open_and_close(deployment):
    status, report = deployment.run_selftest("--page", "--team", "payments")
    assert (status, report["left_behind"]) == (0, [])
    assert "of team payments" in get_check_details(report, "finding")
    received_changes = []
    for _ in range(10):
        received_changes += [] if "closed" in received_changes else deployment.receive_on_call_changes()
    assert received_changes == ["opened", "closed"]
    # Only the incident's stored items remain.
    assert all(name.startswith("TABLE#") for name in deployment.list_selftest_resources())
