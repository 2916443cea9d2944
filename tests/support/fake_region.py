"""A fake Region for audit and plan tests, built from one-line specifications of tables and their traffic."""

import json
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache

import botocore.session
import pytest
from botocore.client import BaseClient
from botocore.validate import validate_parameters
from click.testing import CliRunner

from tests.support.fake_stacks import build_stack_response
from throttle_doctor.api import arguments as api_arguments
from throttle_doctor.aws import rate_limiter
from throttle_doctor.cli.main import main
from throttle_doctor.demo.account import cloudwatch
from throttle_doctor.demo.account.account import MockAccount
from throttle_doctor.demo.account.points import build_count_run, build_gauge_run, compute_statistic
from throttle_doctor.demo.account.publishing import (
    build_consumption_run,
    build_dynamodb_metric,
    build_scope_metric,
)
from throttle_doctor.demo.account.responses import build_client_error
from throttle_doctor.model.attribution import AttributionData
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.scaling import ScalableTarget, ScalingPolicy
from throttle_doctor.model.table import CapacityScope, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import DAY, WEEK, Period, to_minute

NOW = datetime(2027, 1, 4, 12, tzinfo=UTC)
HISTORY_MINUTES = range(to_minute(NOW) - 3 * WEEK, to_minute(NOW))


@dataclass
class ScopeSpec:
    """The traffic and settings of one capacity scope, in units per second.

    Each dict overrides the default value in five-minute windows, keyed by minutes before `NOW`.
    """

    rate: float | None = 0  # None: CloudWatch has no data
    spikes: dict = field(default_factory=dict)
    throttles: dict = field(default_factory=dict)
    capacity: int = 100
    capacities: dict = field(default_factory=dict)
    scaling: tuple | None = None  # the auto scaling minimum and maximum
    target_utilization: int | None = 70  # None: there is no scaling policy
    cooldown: int = 0
    scale_out_suspended: bool = False
    scale_in_suspended: bool = False
    scale_in_disabled: bool = False
    on_demand_max: int = -1  # -1 is none, as in DynamoDB's API
    warm_throughput: int | None = None


@dataclass
class TableSpec:
    """The specification of a table, or of one of its GSIs."""

    read: ScopeSpec = field(default_factory=ScopeSpec)
    write: ScopeSpec = field(default_factory=ScopeSpec)
    indexes: dict = field(default_factory=dict)
    on_demand: bool = False
    description_overrides: dict = field(default_factory=dict)  # merged into the DescribeTable response


def build_windows(value, minutes=15, minutes_ago=DAY):
    """Return five-minute windows of `value` that start `minutes_ago` and span `minutes`."""
    return dict.fromkeys(range(minutes_ago, minutes_ago - minutes, -5), value)


def build_busy_scope(**settings):
    """Return a scope that consumes 100 units per second, with a peak of 310."""
    return ScopeSpec(100, build_windows(310), **settings)


def build_on_demand_spec(write_scope):
    return TableSpec(write=write_scope, on_demand=True)


def build_key_schema(*names):
    return [
        {"AttributeName": name, "KeyType": key_type}
        for name, key_type in zip(names, ("HASH", "RANGE"), strict=False)
    ]


@cache
def _get_service_model(service):
    return botocore.session.get_session().get_service_model(service)


def assert_valid_calls(remedies):
    """Assert that every call and undo call of `remedies` is valid against botocore's service model."""
    for call in (call for remedy in remedies for call in (*remedy["calls"], *remedy["undo"])):
        validate_parameters(
            call["params"], _get_service_model(call["service"]).operation_model(call["operation"]).input_shape
        )


class FakeRegion:
    """Holds the resources and faults that a test sets, and builds the mock account on the first call."""

    def __init__(self):
        self.tables = {}
        self.deleted_tables = []  # deleted tables that ListTables still returns
        self.denied = set()  # operations and table names that raise AccessDeniedException
        self.forbidden_tables = set()  # tables whose metrics have the status Forbidden
        self.account_metrics = {
            "AccountMaxTableLevel{}s": 40_000,
            "AccountMax{}s": 80_000,
            "AccountProvisioned{}CapacityUtilization": 10,
        }
        self.stacks = {}
        self.trail_events = []  # of CloudTrailEvent
        self._mock_account, self._built_tables = MockAccount(), None
        self._lock = threading.Lock()

    @property
    def calls(self):
        return self._mock_account.call_counts

    @property
    def series(self):
        return self._mock_account.cloudwatch.billed_series_count

    def run_cli(self, *arguments, **options):
        self._built_tables = None
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)

    def run_json(self, *arguments):
        result = self.run_cli(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def run_plan(self, table, *arguments):
        """Return the JSON plan for `table`, named orders, after validating the calls in its remedies."""
        self.tables["orders"] = table
        plan = self.run_json("plan", "orders", *arguments)
        assert_valid_calls(plan["remedies"])
        return plan

    def handle_call(self, client, operation, params):
        service = client.meta.service_model
        validate_parameters(params, service.operation_model(operation).input_shape)
        with self._lock:
            if self._built_tables != self.tables:
                self._mock_account, self._built_tables = self._build_account(), dict(self.tables)
        if service.service_name == "cloudformation" and "StackName" in params:
            self._raise_configured_error(operation, params)
            return build_stack_response(self.stacks, operation, params["StackName"])
        return self._mock_account.handle_call(service.service_name, operation, params)

    def _build_account(self):
        account = MockAccount()
        account.fault_injectors.append(self._raise_configured_error)
        account.cloudwatch.get_status = self._get_metric_status
        for name, table in (self.tables | dict.fromkeys(self.deleted_tables, TableSpec())).items():
            _add_table(account, name, table, [event for event in self.trail_events if event.resource == name])
        for name, stack in self.stacks.items():
            for table in stack.tables.values():
                account.cloudformation.put_table(table, name)
        for name, value in self.account_metrics.items():
            for direction in ("Read", "Write"):
                account.cloudwatch.publish_runs(
                    build_dynamodb_metric(name.format(direction)),
                    [build_gauge_run(HISTORY_MINUTES[::5], value)],
                )
        return account

    def _raise_configured_error(self, operation, params):
        name = params.get("TableName")
        if self.denied & {operation, name}:
            raise build_client_error("AccessDeniedException", operation)
        if name and name not in self.tables:
            raise build_client_error("ResourceNotFoundException", operation)

    def _get_metric_status(self, metric):
        return (
            "Forbidden" if dict(metric.dimensions).get("TableName") in self.forbidden_tables else "Complete"
        )


def _add_table(account, name, table, trail):
    specs = {None: table, **table.indexes}
    scope_specs = {CapacityScope(index, READ): spec.read for index, spec in specs.items()}
    scope_specs |= {CapacityScope(index, WRITE): spec.write for index, spec in specs.items()}
    resources = tuple(_build_resource(index, spec, table.on_demand) for index, spec in specs.items())
    account.load_settings(
        Evidence(
            Table(TableRef("111122223333", "eu-west-1", name), resources, on_demand=table.on_demand),
            Period(NOW, NOW),
            scaling=tuple(
                _build_scaling(scope, scope_spec)
                for scope, scope_spec in scope_specs.items()
                if scope_spec.scaling
            ),
            attribution=AttributionData(tuple(trail)),
        )
    )
    table_description = account.dynamodb.descriptions[name]
    for description in (*table_description.get("GlobalSecondaryIndexes", ()), table_description):
        description.update(specs[description.get("IndexName")].description_overrides)
    for scope, scope_spec in scope_specs.items():
        for metric, runs in _build_series(scope_spec, table.on_demand):
            account.cloudwatch.publish_runs(
                build_scope_metric(metric, scope).with_dimensions(TableName=name), runs
            )


def _build_resource(index, spec, on_demand):
    scope_specs = spec.read, spec.write
    read, write = (
        Throughput(
            0 if on_demand else scope_spec.capacity,
            max(0, scope_spec.on_demand_max) or None,
            scope_spec.warm_throughput,
        )
        for scope_spec in scope_specs
    )
    decrease_times = [
        NOW - timedelta(minutes=min(scope_spec.capacities) - 5)
        for scope_spec in scope_specs
        if scope_spec.capacities
    ]
    key = "status" if index else "pk"
    return Resource(index, read, write, partition_key=(key,), last_decrease=max(decrease_times, default=None))


def _build_scaling(scope, scope_spec):
    policy = ScalingPolicy(
        "tracking",
        scope_spec.target_utilization,
        scope_spec.cooldown,
        scale_in_disabled=scope_spec.scale_in_disabled,
    )
    return ScalableTarget(
        scope,
        *scope_spec.scaling,
        policy=policy if scope_spec.target_utilization else None,
        scale_out_suspended=scope_spec.scale_out_suspended,
        scale_in_suspended=scope_spec.scale_in_suspended,
    )


def _build_series(scope_spec, on_demand):
    if scope_spec.rate is not None:
        rates = _split_into_intervals(scope_spec.rate, scope_spec.spikes)
        yield (
            "Consumed{}CapacityUnits",
            [build_consumption_run(minutes, 60 * rate, 60 * rate) for minutes, rate in rates],
        )
    if not on_demand:
        capacities = _split_into_intervals(scope_spec.capacity, scope_spec.capacities)
        yield (
            "Provisioned{}CapacityUnits",
            [build_gauge_run(minutes[::5], capacity) for minutes, capacity in capacities],
        )
    yield (
        "{}ThrottleEvents",
        [
            build_count_run(minutes, event_count / 5)
            for minutes, event_count in _split_into_intervals(0, scope_spec.throttles)
            if event_count
        ],
    )


def _split_into_intervals(default_value, windows):
    """Split `HISTORY_MINUTES` into (minutes, value) pairs: `windows`, and `default_value` between them."""
    intervals, cursor = [], HISTORY_MINUTES.start
    for minutes_ago in sorted(windows, reverse=True):
        window = range(HISTORY_MINUTES.stop - minutes_ago, HISTORY_MINUTES.stop - minutes_ago + 5)
        intervals += [(range(cursor, window.start), default_value), (window, windows[minutes_ago])]
        cursor = window.stop
    intervals.append((range(cursor, HISTORY_MINUTES.stop), default_value))
    return [(minutes, value) for minutes, value in intervals if minutes]


class _DatetimeMeta(type):
    """Makes every `datetime` an instance of the class, so that `isinstance` works in a patched module."""

    def __instancecheck__(cls, instance):
        return isinstance(instance, datetime)


class _FrozenDatetime(datetime, metaclass=_DatetimeMeta):
    @classmethod
    def now(cls, tz=None):
        return NOW


@pytest.fixture
def region(monkeypatch):
    """A `FakeRegion` that handles every AWS call, with the clock frozen at `NOW`."""
    fake = FakeRegion()
    monkeypatch.setattr(BaseClient, "_make_api_call", lambda *call: fake.handle_call(*call))
    monkeypatch.setattr(api_arguments, "datetime", _FrozenDatetime)
    # The fake has no quota, and a thousand tables would wait half a minute for the real one.
    monkeypatch.setattr(rate_limiter, "sleep", lambda seconds: None)
    # The tables of a large fleet have identical series, so compute each statistic once.
    compute_cached = cache(compute_statistic)
    monkeypatch.setattr(
        cloudwatch, "compute_statistic", lambda runs, *rest: compute_cached(tuple(runs), *rest)
    )
    return fake
