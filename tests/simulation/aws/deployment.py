"""A fake deployment of template.yaml: its functions, queue, table, stream, schedules and topics."""

import json
import re
from datetime import UTC, datetime
from functools import cache, partial

from tests.simulation.aws.functions import FakeFunction
from tests.simulation.aws.queue import FakeQueue
from tests.simulation.aws.table import FakeTable
from tests.support.stack_template import ORGANIZATION_ID, Template, matches_event_pattern
from throttle_doctor.demo.account.responses import build_client_error
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME

FINDINGS_TABLE_NAME = "ThrottleDoctorFindings"
STREAM_DELAY_SECONDS = 1
MAX_MESSAGE_BYTES, MAX_SUBJECT_LENGTH = 256 * 1024, 100

_CREDENTIALS_EXPIRATION = datetime(2100, 1, 1, tzinfo=UTC)


def load_stack_template(is_hub):
    """Load template.yaml with default parameters, setting `OrganizationId` if `is_hub`."""
    parameters = {"AWS::StackName": DEFAULT_STACK_NAME, "OrganizationId": ORGANIZATION_ID if is_hub else ""}
    return Template("template.yaml", **parameters)


def parse_rate_seconds(rate):
    count, unit = re.fullmatch(r"rate\((\d+) (minute|hour|day)s?\)", rate).groups()
    return int(count) * {"minute": 60, "hour": 3_600, "day": 86_400}[unit]


def schedule_rate(clock, rate, action, rng):
    """Run `action` at `rate`, from a random offset, since EventBridge counts from the rule's creation."""
    seconds = parse_rate_seconds(rate)
    clock.schedule_every(seconds, action, initial_delay=rng.uniform(0, seconds))


def _get_environment_variables(properties):
    return {"AWS_REGION": REGION} | properties.get("Environment", {}).get("Variables", {})


class FakeDeployment:
    def __init__(self, clock, template, rng, get_clock_skew):
        self._clock = clock
        self.emails, self.events = [], []  # (time accepted, request) pairs
        self.functions = []
        global_properties = template.resolve_node(template.source["Globals"]["Function"])
        for properties in template.find_resources_of_type("AWS::Serverless::Function").values():
            function = FakeFunction(
                clock,
                global_properties | properties,
                _get_environment_variables(global_properties) | _get_environment_variables(properties),
                get_clock_skew,
            )
            self.functions.append(function)
            for source in properties["Events"].values():
                self._connect_event_source(template, function, source["Type"], source["Properties"], rng)
        for rule in template.find_resources_of_type("AWS::Events::Rule").values():
            if "ScheduleExpression" in rule:
                [target] = rule["Targets"]
                schedule_rate(
                    clock,
                    rule["ScheduleExpression"],
                    partial(self.queue.enqueue_message, target["Input"]),
                    rng,
                )
        self.table = FakeTable(template.get_properties(FINDINGS_TABLE_NAME), self._stream.record_change)
        clock.schedule_every(3_600, lambda: self.table.expire_items(clock.now), initial_delay=0)

    def _connect_event_source(self, template, function, source_type, source, rng):
        match source_type:
            case "SQS":
                self.queue = FakeQueue(self._clock, template.get_properties("WorkQueue"), source, function)
            case "DynamoDB":
                self._stream = _FakeStream(self._clock, source, function)
            case "Schedule":
                schedule_rate(self._clock, source["Schedule"], partial(function.invoke, {}), rng)

    def get_service(self, name):
        """Return the fake for service `name`, which has one method per operation."""
        return {"dynamodb": self.table, "sqs": self.queue}.get(name, self)

    def publish(self, params):
        if len(params["Message"].encode()) > MAX_MESSAGE_BYTES or len(params["Subject"]) > MAX_SUBJECT_LENGTH:
            raise build_client_error("InvalidParameter", "Publish")
        self.emails.append((self._clock.now, params))
        return {}

    def put_events(self, params):
        self.events += [(self._clock.now, entry) for entry in params["Entries"]]
        return {"FailedEntryCount": 0, "Entries": [{} for _ in params["Entries"]]}

    def assume_role(self, params):
        key = params["RoleArn"].split(":")[4]
        return {
            "Credentials": {
                "AccessKeyId": key,
                "SecretAccessKey": "-",
                "SessionToken": "-",
                "Expiration": _CREDENTIALS_EXPIRATION,
            }
        }

    def describe_stacks(self, _params):
        outputs = [{"OutputKey": "FindingsTableName", "OutputValue": FINDINGS_TABLE_NAME}]
        return {
            "Stacks": [{"StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack", "Outputs": outputs}]
        }


class _FakeStream:
    """A DynamoDB stream's event source mapping, which invokes the function with one batch at a time."""

    def __init__(self, clock, mapping, function):
        self._clock, self._function = clock, function
        self._patterns = tuple(
            event_filter["Pattern"] for event_filter in mapping["FilterCriteria"]["Filters"]
        )
        self._has_pending_records = self._is_busy = False

    def record_change(self, event_name, key):
        if _matches_filters(self._patterns, event_name, key[0]):
            self._has_pending_records = True
            self._clock.schedule_after(STREAM_DELAY_SECONDS, self._deliver_batch)

    def _deliver_batch(self):
        if self._has_pending_records and not self._is_busy:
            self._has_pending_records, self._is_busy = False, True
            self._function.invoke({}, self._finish_batch)

    def _finish_batch(self, _response):
        self._is_busy = False
        self._deliver_batch()


@cache
def _matches_filters(patterns, event_name, partition_key):
    record = {"eventName": event_name, "dynamodb": {"Keys": {"pk": {"S": partition_key}}}}
    return any(matches_event_pattern(json.loads(pattern), record) for pattern in patterns)
