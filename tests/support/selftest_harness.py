"""Simulates a deployed stack on moto: the real handlers, a table that throttles, and a virtual clock."""

import json
import logging
from collections import Counter, defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest import mock

from botocore.exceptions import ClientError
from click.testing import CliRunner
from moto.dynamodb.models import dynamodb_backends

from tests.support.selftest_metrics import build_minute_metrics
from tests.support.stack_harness import CHAT_TOPIC, create_harness, raise_client_error
from tests.support.stack_template import Template
from throttle_doctor.aws.clients import get_error_code
from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.stack import ACCOUNT, REGION, build_contributor_event
from throttle_doctor.incidents.selftest_tables import SELFTEST_TABLE_PREFIX
from throttle_doctor.logs import logger
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_datetime, to_minute
from throttle_doctor.selftest import run
from throttle_doctor.selftest.clock import Clock
from throttle_doctor.selftest.load import UNITS_PER_WRITE

MINUTE = timedelta(minutes=1)
SELFTEST_TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:selftest"

# The highest write rate that a table with 1 WCU has been recorded accepting.
MAX_ACCEPTED_UNITS_PER_SECOND = 26


class SelftestHarness(logging.Handler):
    def __init__(self, mock_aws, pipeline, parameters):
        super().__init__()
        self.mock_aws, self.pipeline, self.clients = mock_aws, pipeline, pipeline.simulated_stack.clients
        # Start after moto's real time, which timestamps the table, and at a fixed offset from the next sweep.
        self.now = pipeline.now = to_datetime((to_minute(datetime.now(UTC)) // 5 + 1) * 5)
        self.template = Template("template.yaml", **parameters)
        defaults = {
            name: str(parameter["Default"]) for name, parameter in self.template.source["Parameters"].items()
        }
        self.parameters = defaults | parameters
        self.resources = self._deploy_stack()
        stack = pipeline.simulated_stack
        stack.invoke_notify = partial(self._invoke_notify_unless_idle, stack.invoke_notify)

        # Settings that tests may override.
        self.accepted_units_per_second = MAX_ACCEPTED_UNITS_PER_SECOND
        self.is_alarm_working = self.is_rule_delivering = True
        # Hook for the selftest's calls; may return a response or raise.
        self.on_call = lambda operation, params: None

        self.table_name = None
        self.calls = []
        self.last_write_at = None
        self._write_counts = Counter()  # in the current minute
        self._contributors = []
        self._logs = defaultdict(list)  # lines by log group
        self._is_running = False

    def _deploy_stack(self):
        sns, events, simulated = self.clients.sns, self.clients.events, self.pipeline.simulated_stack
        resources = {name: f"throttle-doctor-{name}-1" for name in self.template.resources}
        resources |= {"AlertsTopic": simulated.topic_arn, "WorkQueue": simulated.work_queue_url}
        resources["ThrottleDoctorFindings"] = simulated.table_name
        resources["SelftestTopic"] = sns.create_topic(Name="selftest")["TopicArn"]
        resources["HealthTopic"] = health = sns.create_topic(Name="health")["TopicArn"]
        if "ChatTopic" in resources:
            resources["ChatTopic"] = CHAT_TOPIC
        simulated.subscribe_queue(health, "health")
        for name, alarm in self.template.find_resources_of_type("AWS::CloudWatch::Alarm").items():
            self.put_alarm(resources[name], alarm.get("Metrics"), [health] if "AlarmActions" in alarm else [])
        rule = resources["ThrottleAlarmRule"]
        events.put_rule(Name=rule, EventPattern='{"source": ["aws.cloudwatch"]}')
        events.put_targets(Rule=rule, Targets=[{"Id": "q", "Arn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:work"}])
        return resources

    def put_alarm(self, name, metrics, actions):
        metric_settings = (
            {"Metrics": metrics} if metrics else {"MetricName": "Errors", "Namespace": "AWS/Lambda"}
        )
        self.clients.cloudwatch.put_metric_alarm(
            AlarmName=name,
            AlarmDescription="See the log.",
            ComparisonOperator="GreaterThanThreshold",
            EvaluationPeriods=1,
            ActionsEnabled=True,
            AlarmActions=actions,
            **metric_settings,
        )

    def unsubscribe_all(self, topic):
        response = self.clients.sns.list_subscriptions_by_topic(TopicArn=self.resources[topic])
        for subscription in response["Subscriptions"]:
            self.clients.sns.unsubscribe(SubscriptionArn=subscription["SubscriptionArn"])

    def intercept_selftest_calls(self, is_running=True):
        """Return a context manager that sets whether `handle_call` intercepts AWS calls.

        Only the selftest's calls are intercepted, not those of the handlers or of the test itself.
        """
        return mock.patch.object(self, "_is_running", is_running)

    def invoke_selftest(self, *options, **invoke_options):
        with self.intercept_selftest_calls():
            return CliRunner().invoke(main, ["selftest", *options], catch_exceptions=False, **invoke_options)

    def run_json_report(self, *options):
        result = self.invoke_selftest("--yes", "--json", *options)
        return ParsedReport(json.loads(result.stdout), result.exit_code)

    def list_remaining_resources(self):
        """Return the names of the tables, queues, subscriptions and stored items of any selftest."""
        subscriptions = self.clients.sns.list_subscriptions()["Subscriptions"]
        names = [
            *dynamodb_backends[ACCOUNT][REGION].tables,
            *self.clients.sqs.list_queues()["QueueUrls"],
            *(subscription["Endpoint"] for subscription in subscriptions),
            *self._list_partition_keys(),
        ]
        return [name for name in names if SELFTEST_TABLE_PREFIX in name]

    def _list_partition_keys(self):
        """Return the partition keys of the findings table, read from moto's backend without an AWS call."""
        table = dynamodb_backends[ACCOUNT][REGION].tables[self.pipeline.simulated_stack.table_name]
        return [item.hash_key.value for item in table.all_items()]

    def _invoke_notify_unless_idle(self, invoke_notify):
        """Skip the notify function if the outbox is empty, because it would only make four slow queries."""
        if any(key.startswith("OUTBOX#") for key in self._list_partition_keys()):
            invoke_notify()

    def handle_call(self, client, operation, params):
        if not self._is_running:
            return None
        self.calls.append((client.meta.service_model.service_name, operation, params))
        try:
            return self.on_call(operation, params) or self._build_default_response(operation, params)
        except ClientError as error:  # convert to the exception class that this client would raise
            raise client.exceptions.from_code(get_error_code(error))(error.response, operation) from None

    def _build_default_response(self, operation, params):
        match operation:
            case "DescribeStacks":
                return {"Stacks": [self._build_stack_description()]}
            case "DescribeStackResources":
                return {"StackResources": [_build_stack_resource(*ids) for ids in self.resources.items()]}
            case "UpdateItem":
                return self._simulate_write(params["TableName"])
            case "DescribeAlarmContributors":
                return {"AlarmContributors": self._contributors}
            case "FilterLogEvents":
                log_group, term = params["logGroupName"], params["filterPattern"].strip('"')
                return {"events": [{"message": line} for line in self._logs[log_group] if term in line]}
            case "Invoke":
                with self.intercept_selftest_calls(False):
                    self.pipeline.simulated_stack.invoke_analyze(json.loads(params["Payload"]))
                    self.pipeline.drain_queue_and_notify()
                return {"StatusCode": 200}

    def _build_stack_description(self):
        return {
            "StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/throttle-doctor/1",
            "Parameters": [
                {"ParameterKey": key, "ParameterValue": value} for key, value in self.parameters.items()
            ],
            "Outputs": [
                {"OutputKey": "FindingsTableName", "OutputValue": self.pipeline.simulated_stack.table_name}
            ],
        }

    def _simulate_write(self, table):
        self.table_name, self.last_write_at = table, self.now
        available_units = self.accepted_units_per_second * (self.now.second + 1)
        if self._write_counts["accepted"] * UNITS_PER_WRITE > available_units:
            self._write_counts["throttled"] += 1
            raise_client_error("ProvisionedThroughputExceededException", "UpdateItem")
        self._write_counts["accepted"] += 1
        return {"Attributes": {}}

    def sleep_until(self, deadline):
        self.now = max(self.now, deadline)
        while self.now >= self.pipeline.now + MINUTE:
            with self.intercept_selftest_calls(False):
                self._advance_minute()

    def _advance_minute(self):
        writes, self._write_counts = self._write_counts, Counter()
        if writes:
            data = build_minute_metrics(
                self.table_name, self.pipeline.now, writes["accepted"], writes["throttled"]
            )
            self.mock_aws.get_account().cloudwatch.put_metric_data(
                {"Namespace": "AWS/DynamoDB", "MetricData": data}
            )
        has_alarms = self.is_alarm_working and "TableWritesAlarm" in self.resources
        contributor = {"ContributorAttributes": {"TableName": self.table_name}}
        if writes["throttled"] and has_alarms and contributor not in self._contributors:
            self._contributors.append(contributor)
            rule = self.clients.events.describe_rule(Name=self.resources["ThrottleAlarmRule"])
            if self.is_rule_delivering and rule["State"] == "ENABLED":
                event = build_contributor_event(
                    self.pipeline.get_table_ref(self.table_name), CapacityScope(None, WRITE), self.now
                )
                self.pipeline.simulated_stack.enqueue_event(event)
        self.pipeline.advance_minutes(1)

    def emit(self, record):
        """Append `record` to the simulated log group of the function that logged it."""
        line = logger.registered_formatter.format(record)
        function_name = json.loads(line)["function_name"].title()
        self._logs[self.resources[f"{function_name}Logs"]].append(line)


def _build_stack_resource(logical_id, physical_id):
    return {
        "StackName": "throttle-doctor",
        "LogicalResourceId": logical_id,
        "PhysicalResourceId": physical_id,
    }


class ParsedReport(dict):
    def __init__(self, fields, exit_code):
        super().__init__(fields)
        self.exit_code = exit_code

    def get_check_statuses(self, name):
        return [check["status"] for check in self["checks"] if check["name"] == name]

    def get_check_details(self, name):
        return " ".join(check["detail"] for check in self["checks"] if check["name"] == name)

    def get_assumption_names(self, status):
        return {assumption["name"] for assumption in self["assumptions"] if assumption["standing"] == status}


@contextmanager
def create_selftest_harness(**parameters):
    settings = {"SELFTEST_TOPIC_ARN": SELFTEST_TOPIC, "MIN_SEVERITY": parameters.get("MinSeverity", "medium")}
    if "SpokeAccounts" in parameters:
        settings["SPOKE_BUS"] = "spokes"
    with simulate_aws() as mock_aws, create_harness(**settings) as pipeline:
        harness = SelftestHarness(mock_aws, pipeline, parameters)
        pipeline.intercept_external_call = harness.handle_call
        logger.addHandler(harness)
        with (
            mock.patch.object(Clock, "now", lambda _: harness.now),
            mock.patch.object(Clock, "sleep_until", lambda _, deadline: harness.sleep_until(deadline)),
            mock.patch.object(run, "POLL_INTERVAL", MINUTE),  # the simulation advances one minute at a time
        ):
            try:
                yield harness
            finally:
                logger.removeHandler(harness)
