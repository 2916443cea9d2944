"""Executes a simulation plan against the real handlers."""

import json
import logging
import random
import traceback
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from tempfile import TemporaryDirectory

from botocore import xform_name
from botocore.exceptions import ClientError
from click.testing import CliRunner

import throttle_doctor.cli.findings  # noqa: F401 (import it before boto3.Session is patched)
from tests.simulation import notifications, pager
from tests.simulation.aws import sdk
from tests.simulation.aws.alarms import FakeAlarms
from tests.simulation.aws.clock import VirtualClock
from tests.simulation.aws.deployment import (
    FakeDeployment,
    load_stack_template,
    parse_rate_seconds,
    schedule_rate,
)
from tests.simulation.aws.functions import get_current_invocation
from tests.simulation.faults import METRIC_DELAY_SECONDS, FaultInjector
from tests.simulation.plan import START, FaultType, to_run_minute
from tests.simulation.traffic import START_EPOCH_MINUTE, SimulatedTable
from tests.support.event_samples import load_event
from tests.support.stack_template import MEMBER_ACCOUNT, build_spoke_template
from throttle_doctor.aws.clients import AWS_ERRORS
from throttle_doctor.cli.main import main
from throttle_doctor.demo.account import publishing
from throttle_doctor.demo.account.account import MockAccount
from throttle_doctor.demo.account.cloudwatch import PublicationDelays
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.errors import DoctorError
from throttle_doctor.logs import logger
from throttle_doctor.model.evidence import Quotas
from throttle_doctor.model.limits import DEFAULT_ACCOUNT_QUOTA, DEFAULT_TABLE_QUOTA, Direction
from throttle_doctor.model.time_series import HOUR
from throttle_doctor.storage.transactions import WriteConflictError

SECONDS_PER_CALL = 0.05

_EXPECTED_ERRORS = (*AWS_ERRORS, DoctorError, WriteConflictError)


class SimulationRun:
    def __init__(self, plan, on_call=lambda call, response: None):
        """`on_call` receives each AWS call that a handler makes, with its response or error."""
        self.plan, self._on_call = plan, on_call
        self.crashes = []  # (minute, traceback) of each error that no injected fault explains
        self.incident_writes = defaultdict(list)  # (minute, item) of each stored incident, by table name
        self._rng = rng = random.Random(plan.seed)
        self.clock = clock = VirtualClock(START.timestamp(), START.timestamp() + 60 * plan.minutes)
        self._fault_injector = FaultInjector(plan.faults, clock, rng)

        template = load_stack_template(is_hub=bool(plan.spokes))
        self.deployment = FakeDeployment(clock, template, rng, self._fault_injector.get_clock_skew)
        self.deployment.queue.should_duplicate = lambda: self._fault_injector.should_inject(
            FaultType.DUPLICATES
        )
        self.accounts = defaultdict(MockAccount)
        self._setup_account(ACCOUNT, template)
        spoke_template = build_spoke_template(MEMBER_ACCOUNT, REGION)
        for account in plan.spokes:
            self._setup_account(account, spoke_template)
            self._schedule_heartbeats(account, spoke_template)
        self.tables = {}
        for workload in plan.workloads:
            noise_rng = random.Random(rng.random())
            self.tables[workload.name] = SimulatedTable(
                workload, self.accounts[workload.account], clock, noise_rng
            )

    def execute_plan(self):
        with ExitStack() as patches:
            for patch in (
                self.clock.patch_time_and_pools(),
                sdk.patch_sdk(self._handle_call),
                self._capture_crashes(),
            ):
                patches.enter_context(patch)
            for function in self.deployment.functions:
                patches.enter_context(function.patch_app_context())
            self.clock.run_until_idle()
        return self

    @cached_property
    def headlines(self):
        return notifications.parse_headlines(self.deployment.emails)

    @cached_property
    def incident_events(self):
        return notifications.parse_incident_events(self.deployment.events)

    @cached_property
    def pages(self):
        """The pages of each severity threshold."""
        return {
            threshold: pager.deliver_pages(self.deployment.events, threshold, self.plan.seed)
            for threshold in pager.THRESHOLDS
        }

    def run_findings_command(self, *arguments):
        """Run `findings` with `arguments` and --json, and return the parsed output."""
        result = self.invoke_findings(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def can_save_evidence(self, *arguments):
        with TemporaryDirectory() as output_directory:
            path = f"{output_directory}/evidence.json"
            return self.invoke_findings(*arguments, "--save", path).exit_code == 0

    def invoke_findings(self, *arguments):
        """Run `findings` with `arguments`, and return click's result."""
        with sdk.patch_sdk(self._dispatch_call):
            return CliRunner().invoke(main, ["findings", *map(str, arguments)], catch_exceptions=False)

    def _get_current_time(self):
        return datetime.fromtimestamp(self.clock.now, UTC)

    def _setup_account(self, account, template):
        cloudwatch = self.accounts[account].cloudwatch
        cloudwatch.delays = PublicationDelays(
            self._get_current_time, timedelta(seconds=self.plan.metric_delay_seconds)
        )
        quotas = Quotas(DEFAULT_TABLE_QUOTA, DEFAULT_ACCOUNT_QUOTA, account_used_percent=20)
        minutes = range(START_EPOCH_MINUTE - 5 * HOUR, START_EPOCH_MINUTE + self.plan.minutes)
        for direction in Direction:
            for metric, levels in publishing.iter_quota_series(direction, quotas, minutes):
                cloudwatch.publish_runs(metric, levels)
        if any(workload.account == account for workload in self.plan.workloads):
            self._schedule_alarms(
                account, FakeAlarms(template, (account, REGION), cloudwatch), cloudwatch.delays
            )

    def _schedule_alarms(self, account, alarms, delays):
        def evaluate_alarms():
            delay = self.plan.metric_delay_seconds
            # The delay grows by one minute per minute, since published data points cannot be withdrawn.
            if self._fault_injector.should_inject(FaultType.LATE_METRICS, account):
                delay = min(delays.point_delay.total_seconds() + 60, METRIC_DELAY_SECONDS)
            delays.point_delay = timedelta(seconds=delay)
            for event in alarms.evaluate_alarms():
                if not self._fault_injector.should_inject(FaultType.LOST_ALARMS, account):
                    self.deployment.queue.enqueue_message(json.dumps(event))

        self.clock.schedule_every(60, evaluate_alarms, initial_delay=self._rng.uniform(0, 60))

    def _schedule_heartbeats(self, account, template):
        heartbeat = load_event("spoke/heartbeat", {"account": account, "region": REGION})

        def send_heartbeat():
            self.deployment.queue.enqueue_message(
                json.dumps(heartbeat | {"time": f"{self._get_current_time():%Y-%m-%dT%H:%M:%SZ}"})
            )

        rate = template.get_properties("HeartbeatRule")["ScheduleExpression"]
        if self.plan.has_simultaneous_heartbeats:
            self.clock.schedule_every(parse_rate_seconds(rate), send_heartbeat, initial_delay=0)
        else:
            schedule_rate(self.clock, rate, send_heartbeat, self._rng)

    def _handle_call(self, call):
        invocation = get_current_invocation()
        call_seconds = self._get_call_seconds(call.client.account)
        invocation.consume_time(call_seconds)
        self._fault_injector.inject_before_call(call, invocation, call_seconds)
        try:
            response = self._dispatch_call(call)
        except ClientError as error:
            self._on_call(call, error)
            raise
        except Exception as error:  # a simulator bug, which the handlers would treat as a source failure
            self._record_crash(error)
            raise
        self._on_call(call, response)
        for entry in call.params["Entries"] if call.operation == "PutEvents" else ():
            self._notify_responder(json.loads(entry["Detail"]))
        # Only the first item: a second incident is the previous one, which is unchanged or ended.
        for write in call.params["TransactItems"][:1] if call.operation == "TransactWriteItems" else ():
            if (item := write["Put"]["Item"])["sk"]["S"].startswith("INCIDENT#"):
                self.incident_writes[item["table_name"]["S"]].append((to_run_minute(self.clock.now), item))
        self._fault_injector.inject_after_call(call, invocation)
        return response

    def _get_call_seconds(self, account):
        override = self.plan.hub_call_seconds if account == ACCOUNT else self.plan.spoke_call_seconds
        return override or SECONDS_PER_CALL

    def _dispatch_call(self, call):
        client, operation, params = call
        response = self.accounts[client.account].handle_call(client.service, operation, params)
        if response is None:
            return getattr(self.deployment.get_service(client.service), xform_name(operation))(params)
        return response

    def _notify_responder(self, detail):
        for finding in detail.get("findings", ())[:1]:
            if finding["ongoing"]:
                self.tables[finding["table"]].receive_finding(finding)

    @contextmanager
    def _capture_crashes(self):
        def record_unexpected_error(record):
            """Record an unexpected exception.

            As a logging filter it returns None, which drops every record.
            """
            if record.exc_info and not isinstance(record.exc_info[1], _EXPECTED_ERRORS):
                self._record_crash(record.exc_info[1])

        level = logger.log_level
        logger.setLevel(logging.ERROR)
        logger.addFilter(record_unexpected_error)
        try:
            yield
        finally:
            logger.removeFilter(record_unexpected_error)
            logger.setLevel(level)

    def _record_crash(self, error):
        self.crashes.append((to_run_minute(self.clock.now), "".join(traceback.format_exception(error))))
