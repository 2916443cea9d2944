"""The simulated stack with a manual clock, and interception of every AWS call that its handlers make."""

import copy
import json
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest import mock

from botocore.client import BaseClient
from botocore.exceptions import ClientError
from moto.dynamodb import models as moto_dynamodb
from moto.sqs.models import sqs_backends

from tests.support.incident_scenario import START, IncidentScenario
from throttle_doctor.demo.stack import (
    ACCOUNT,
    REGION,
    FakeLambdaContext,
    build_contributor_event,
    simulate_stack,
)
from throttle_doctor.handlers import notify, table_analysis
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.notifications import dispatcher
from throttle_doctor.notifications.publisher import EVENT_SOURCE

CHAT_TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:chat"

_ITEM_WRITE_OPERATIONS = {"PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"}


def raise_client_error(code, operation, status=400):
    raise ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, operation)


def get_attribute_values(email, name):
    attribute = email["MessageAttributes"][name]
    return json.loads(attribute["Value"]) if attribute["Type"] == "String.Array" else [attribute["Value"]]


def patch_remaining_seconds(*seconds):
    """Patch the Lambda context to return successive values of `seconds` as the remaining time."""
    return mock.patch.object(
        FakeLambdaContext, "get_remaining_time_in_millis", side_effect=[1000 * s for s in seconds]
    )


class PipelineHarness:
    def __init__(self, stack):
        self.simulated_stack, self.context, self.store = stack, stack.context, stack.context.store
        self.now = START
        self.context.now = lambda: self.now
        self.calls = []  # (service, operation, params)
        self.events = []  # the details of the events that EventBridge accepted
        self.bus_entries = []  # (time, entry) of those events, and of the resolves that have no message
        self.intercept_call = lambda operation, params, call: call()
        # Receives calls from a spoke's clients or a test's. A truthy result replaces the response.
        self.intercept_external_call = lambda client, operation, params: None
        self.fast_table = None  # a test may set a `FastFindingsTable`, to replace moto's table
        self.scenarios = {}
        self.sleep_durations = []  # seconds that the dispatcher would have slept after each message
        self.errors = []  # raised by asynchronously invoked handlers
        self._call_lock = threading.RLock()  # AWS calls are atomic, but moto's are not

        sqs = stack.clients.sqs
        self.failure_queue = sqs.create_queue(QueueName="failures")["QueueUrl"]
        redrive = {"deadLetterTargetArn": f"arn:aws:sqs:{REGION}:{ACCOUNT}:failures", "maxReceiveCount": 5}
        sqs.set_queue_attributes(
            QueueUrl=stack.work_queue_url,
            Attributes={"RedrivePolicy": json.dumps(redrive), "VisibilityTimeout": "180"},
        )
        self.chat_queue = stack.subscribe_queue(
            stack.clients.sns.create_topic(Name="chat")["TopicArn"], "chat"
        )

    def route_call(self, make_api_call, client, operation, params):
        if self.fast_table:
            make_api_call = partial(self.fast_table.handle_call, make_api_call)

        def call():
            with self._call_lock:
                response = make_api_call(client, operation, params)
                if is_handler_call and operation == "PutEvents":
                    for entry in params["Entries"]:
                        self.bus_entries.append((self.now, entry))
                        if entry["Source"] == EVENT_SOURCE:
                            self.events.append(json.loads(entry["Detail"]))
                return response

        clients = self.context.clients
        is_handler_call = client in [
            *clients._clients_by_service.values(),
            *clients.best_effort._clients_by_service.values(),
        ]
        if not is_handler_call:
            return self.intercept_external_call(client, operation, params) or call()
        self.calls.append((client.meta.service_model.service_name, operation, params))
        return self.intercept_call(operation, params, call)

    def prepare_throttling(self, name="orders", minutes=5, events_per_minute=100, **finding_fields):
        """Prepare evidence that table `name` throttled for the last `minutes`, and return its alarm event."""
        scenario = self.scenarios.setdefault(name, IncidentScenario(self.get_table_ref(name)))
        scenario.now = self.now - timedelta(minutes=minutes)
        scenario.simulate_throttling(minutes, events_per_minute=events_per_minute, **finding_fields)
        return self.build_alarm(name)

    def build_alarm(self, name="orders"):
        return build_contributor_event(self.get_table_ref(name), CapacityScope(None, WRITE), self.now)

    def get_table_ref(self, name="orders"):
        return TableRef(ACCOUNT, REGION, name)

    def get_latest_incident(self, name="orders"):
        return self.store.find_latest_incident(self.get_table_ref(name))

    def receive_subjects(self):
        return [email["Subject"] for email in self.simulated_stack.receive_notifications()]

    def receive_change_types(self, queue_url=None):
        emails = self.simulated_stack.receive_notifications(queue_url)
        return [email["MessageAttributes"]["change"]["Value"] for email in emails]

    def reject_publish_when(self, should_reject):
        """Make SNS reject each Publish request for whose parameters `should_reject` returns true."""

        def intercept_call(operation, params, call):
            if operation == "Publish" and should_reject(params):
                raise_client_error("InvalidParameter", operation)
            return call()

        self.intercept_call = intercept_call

    def run_notifier_for(self, minutes):
        """Invoke only notify, once a minute for `minutes`, and return the delivered emails."""
        for _ in range(minutes):
            self.invoke_recording_errors(self.simulated_stack.invoke_notify)
            self.now += timedelta(minutes=1)
        return self.simulated_stack.receive_notifications()

    def advance_minutes(self, minutes):
        """Advance the clock by `minutes`. Queued jobs and notify run every minute, and sweep every fifth."""
        for _ in range(minutes):
            self.now += timedelta(minutes=1)
            for message in sqs_backends[ACCOUNT][REGION].get_queue("work")._messages:
                message.visible_at, message.delayed_until = 0, message.delayed_until - 60_000
            if self.now.minute % 5 == 0:
                self.invoke_recording_errors(self.simulated_stack.invoke_sweep)
            self.drain_queue_and_notify()

    def drain_queue_and_notify(self):
        while self.simulated_stack.process_batch():
            pass
        self.invoke_recording_errors(self.simulated_stack.invoke_notify)

    def invoke_recording_errors(self, function):
        try:
            function()
        except Exception as error:  # Lambda would only increment its Errors metric
            self.errors.append(error)

    def collect_prepared_evidence(self, _clients, name, period, **_):
        scenario = copy.copy(self.scenarios.setdefault(name, IncidentScenario(self.get_table_ref(name))))
        scenario.now = period.end
        return scenario.build_evidence(period)

    @contextmanager
    def stub_collection(self):
        """Replace collection and diagnosis with the scenarios from `prepare_throttling`.

        Their findings appear in no metric series, so polling is disabled and every job runs a full diagnosis.
        """

        def diagnose_scenario(evidence, _prices):
            return self.scenarios[evidence.table.name].diagnose_evidence(evidence)

        with (
            mock.patch(
                "throttle_doctor.handlers.table_analysis.collect_evidence", self.collect_prepared_evidence
            ),
            mock.patch("throttle_doctor.handlers.table_analysis.diagnose_table", diagnose_scenario),
            mock.patch.object(table_analysis, "_try_poll", return_value=None),
        ):
            yield


@contextmanager
def create_harness(**settings):
    with ExitStack() as patches:
        harness = PipelineHarness(patches.enter_context(simulate_stack(**settings)))
        make_api_call = _cache_queries(BaseClient._make_api_call)
        for patch in (
            mock.patch.object(
                BaseClient, "_make_api_call", lambda *call: harness.route_call(make_api_call, *call)
            ),
            mock.patch.object(
                moto_dynamodb, "copy", SimpleNamespace(deepcopy=_copy_table_shallowly, copy=copy.copy)
            ),
            mock.patch.object(dispatcher, "time", SimpleNamespace(sleep=harness.sleep_durations.append)),
            mock.patch.object(moto_dynamodb.Table, "all_items", _list_unsorted_items),
            mock.patch.object(
                notify, "time", SimpleNamespace(sleep=lambda seconds: time.sleep(seconds / 100))
            ),
        ):
            patches.enter_context(patch)
        yield harness


def _cache_queries(make_api_call):
    """Wrap `make_api_call` to reuse a DynamoDB Query response until a write can have changed it.

    Half of the handlers' calls are repeated queries of unchanged partitions, and moto is slow to answer them.
    """
    responses_by_partition = defaultdict(dict)  # by `:pk`, or None for queries that any write invalidates

    def make_cached_call(client, operation, params):
        if client.meta.service_model.service_name != "dynamodb":
            return make_api_call(client, operation, params)
        if operation == "Query":
            partition = params["ExpressionAttributeValues"].get(":pk", {}).get("S")
            responses = responses_by_partition[None if "IndexName" in params else partition]
            if (key := (client, repr(params))) not in responses:
                responses[key] = make_api_call(client, operation, params)
            return copy.deepcopy(responses[key])
        if operation in _ITEM_WRITE_OPERATIONS:
            for partition in None, *_iter_partition_keys(params):
                responses_by_partition.pop(partition, None)
        elif not operation.startswith(("Get", "Scan", "Describe", "List")):
            responses_by_partition.clear()
        return make_api_call(client, operation, params)

    return make_cached_call


def _iter_partition_keys(value):
    """Yield the value of every `pk` attribute that is nested in `value`."""
    if isinstance(value, dict):
        if "pk" in value:
            yield value["pk"].get("S")
        value = list(value.values())
    if isinstance(value, list | tuple):
        for element in value:
            yield from _iter_partition_keys(element)


def _copy_table_shallowly(value):
    """Copy a moto table but share its items, and deep-copy any other `value`.

    moto copies the whole table to roll back a failed transaction. The handlers' transactions only put items,
    so sharing is safe.
    """
    if not isinstance(value, moto_dynamodb.Table):
        return copy.deepcopy(value)
    table = copy.copy(value)
    table.items = copy.copy(value.items)
    table.items.update({key: dict(items) for key, items in value.items.items()})
    return table


def _list_unsorted_items(table):
    """Return the items of `table` unsorted. moto's Query sorts its results anyway."""
    groups = table.items.values()
    return [item for group in groups for item in group.values()] if table.range_key_attr else list(groups)
