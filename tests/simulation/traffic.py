"""Simulates a monitored table: serves requests up to capacity, throttles the rest, and publishes metrics."""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from tests.simulation.capacity import SimulatedCapacity
from tests.simulation.plan import (
    INDEX_READS,
    INDEX_WRITES,
    INDEXES,
    READS,
    SCOPES,
    START,
    WRITES,
    to_run_minute,
)
from throttle_doctor.demo.account import publishing
from throttle_doctor.demo.account.points import build_count_run, build_gauge_run, slice_minutes
from throttle_doctor.demo.account.publishing import (
    build_consumption_run,
    build_dynamodb_metric,
    build_latency_run,
    build_scope_metric,
)
from throttle_doctor.demo.stack import REGION
from throttle_doctor.model.changes import ChangeSet, SetCapacity, SetOnDemandMax, SetScaling
from throttle_doctor.model.evidence import HISTORY_DAYS, Evidence
from throttle_doctor.model.limits import READ, WRITE, Limit
from throttle_doctor.model.owner import Owner, Ownership
from throttle_doctor.model.table import CapacityScope, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import DAY, Period, to_minute

START_EPOCH_MINUTE = to_minute(START)
BASELINE_UTILIZATION = 0.4  # fraction of the initial limit
NOISE_RATIO = 0.02
MAX_STEP_MINUTES = 30  # idle minutes published in one step

_OPERATIONS = {WRITES: "PutItem", READS: "GetItem", INDEX_READS: "Query"}
_SAMPLE_MINUTES = range(0, 2 * START_EPOCH_MINUTE, publishing.GAUGE_INTERVAL_MINUTES)


class MinuteThrottles(NamedTuple):
    """The throttle events and throttle ratio of one scope in one minute."""

    events: int
    share: float


class AppliedFix(NamedTuple):
    minute: int
    scope: CapacityScope
    limit: int


class PendingFix(NamedTuple):
    """A fix that the responder will apply at `due_minute`."""

    due_minute: float
    scope: CapacityScope
    changes: tuple


class SimulatedTable:
    """A table driven by a `Workload`. `throttles` and `fixes` are the ground truth for the invariants."""

    def __init__(self, workload, account, clock, rng):
        self.workload, self._account, self._clock, self._rng = workload, account, clock, rng
        self.ref = TableRef(workload.account, REGION, workload.name)
        self.throttles = defaultdict(dict)  # by scope, then by minute
        self.fixes = []
        # Size the index to be saturated at the table's baseline load, so that served writes agree with its
        # back pressure.
        initial_units = dict.fromkeys(SCOPES, workload.limit)
        initial_units[INDEX_WRITES] = round(BASELINE_UTILIZATION * workload.limit / workload.sparseness)
        self.capacities = {
            scope: SimulatedCapacity(scope, units, workload.max_scale_factor)
            for scope, units in initial_units.items()
        }
        self._pending_fix = None
        self._published_settings = None
        self._load_factors = {
            (surge.scope, minute): 1 / (1 - surge.throttle_ratio)
            for surge in workload.surges
            for minute in surge.minutes
        }
        self._active_minutes = {minute for _, minute in self._load_factors} | set(workload.background_minutes)
        self._publish_settings()
        self._publish_metrics(range(-HISTORY_DAYS * DAY, 0))
        clock.schedule_after(0, self._run_step)

    def receive_finding(self, finding):
        """Schedule the first remedy of a high-severity `finding`, unless the responder has already acted."""
        responder, scope = self.workload.responder, CapacityScope(finding["index"], finding["direction"])
        if (
            not responder
            or self.fixes
            or self._pending_fix
            or finding["severity"] != "high"
            or not finding["remedies"]
        ):
            return
        if changes := msgspec.convert(finding["remedies"][0].get("changes", {}), ChangeSet).now:
            self._pending_fix = PendingFix(
                to_run_minute(self._clock.now) + responder.response_minutes, scope, changes
            )

    def _run_step(self):
        first = last = round(to_run_minute(self._clock.now))
        if self._pending_fix and self._pending_fix.due_minute <= first:
            self._apply_fix(first)
        for capacity in self.capacities.values():
            capacity.apply_pending_step(first)
        self._publish_settings()
        is_changing = self._pending_fix or any(
            capacity.is_scaling_out for capacity in self.capacities.values()
        )
        while (
            not (is_changing or self._active_minutes & {last, last + 1}) and last - first < MAX_STEP_MINUTES
        ):
            last += 1
        minutes = range(first, last + 1)
        self._publish_metrics(minutes)
        if self._clock.now < self._clock.end:
            self._clock.schedule_at(START.timestamp() + 60 * minutes.stop, self._run_step)

    def _apply_fix(self, minute):
        def compute_applied_units(scope, advised_units):
            current_units = self.capacities[scope].units
            return (
                current_units
                + max(1, round(self.workload.responder.increase_fraction * (advised_units - current_units)))
                if advised_units > current_units
                else advised_units
            )

        pending_fix, self._pending_fix = self._pending_fix, None
        capacity = self.capacities[pending_fix.scope]
        before = capacity.units, capacity.scaling
        for change in pending_fix.changes:
            match change:
                case SetCapacity(scope, units) | SetOnDemandMax(scope, units) if scope in SCOPES:
                    self.capacities[scope].increase_units(compute_applied_units(scope, units), minute)
                case SetScaling(scope, minimum, maximum) if scope in SCOPES:
                    self.capacities[scope].register_scalable_target(
                        compute_applied_units(scope, minimum), compute_applied_units(scope, maximum), minute
                    )
        if (capacity.units, capacity.scaling) != before:
            self.fixes.append(AppliedFix(minute, pending_fix.scope, capacity.units))

    def _publish_metrics(self, minutes):
        served, throttled = {}, {}
        for scope in SCOPES:
            served[scope], throttled[scope] = self._serve_requests(scope, minutes.start)
        blocked_writes = self.workload.sparseness * throttled[INDEX_WRITES]
        requests = throttled | {WRITES: throttled[WRITES] + blocked_writes}
        events = requests if self.workload.has_duplicate_events else throttled
        for scope in filter(throttled.get, SCOPES):
            share = throttled[scope] / (throttled[scope] + served[scope])
            if scope == INDEX_WRITES:  # index throttling affects callers through base table writes
                share = blocked_writes / (requests[WRITES] + served[WRITES])
            self.throttles[scope][minutes.start] = MinuteThrottles(throttled[scope], share)

        span = range(START_EPOCH_MINUTE + minutes.start, START_EPOCH_MINUTE + minutes.stop)
        for scope in SCOPES:
            series = [*self._iter_capacity_series(scope, span, served[scope])]
            series += self._iter_throttle_series(scope, span, events[scope], throttled[scope])
            series += self._iter_request_series(scope, span, served[scope], requests[scope])
            for metric, run in series:
                self._account.cloudwatch.publish_runs(metric.with_dimensions(TableName=self.ref.name), [run])

    def _serve_requests(self, scope, minute):
        """Return the (served, throttled) request counts for `minute`. Each request consumes one unit."""
        capacity, load = self.capacities[scope], self._load_factors.get((scope, minute), BASELINE_UTILIZATION)
        demand = round(
            60 * capacity.initial_units * load * self._rng.uniform(1 - NOISE_RATIO, 1 + NOISE_RATIO)
        )
        served = capacity.serve_requests(demand, minute)
        is_background_throttle = scope == WRITES and minute in self.workload.background_minutes
        return served, demand - served + is_background_throttle

    def _iter_capacity_series(self, scope, minutes, served):
        yield (
            build_scope_metric("Consumed{}CapacityUnits", scope),
            build_consumption_run(minutes, served, served),
        )
        if sample_minutes := slice_minutes(_SAMPLE_MINUTES, minutes.start, minutes.stop):
            setting = "OnDemandMax{}RequestUnits" if self.workload.on_demand else "Provisioned{}CapacityUnits"
            yield (
                build_scope_metric(setting, scope),
                build_gauge_run(sample_minutes, self.capacities[scope].units),
            )

    def _iter_throttle_series(self, scope, minutes, events, own_events):
        if events:
            yield build_scope_metric("{}ThrottleEvents", scope), build_count_run(minutes, events)
        if own_events:
            reason = publishing.REASON_METRIC_TEMPLATES[
                Limit.ON_DEMAND_MAX if self.workload.on_demand else Limit.PROVISIONED
            ]
            yield build_scope_metric(reason, scope), build_count_run(minutes, own_events)

    def _iter_request_series(self, scope, minutes, served, throttled):
        if operation := _OPERATIONS.get(scope):  # an index receives no direct writes
            yield (
                build_dynamodb_metric("SuccessfulRequestLatency", Operation=operation),
                build_latency_run(minutes, served),
            )
            if throttled:
                yield (
                    build_dynamodb_metric("ThrottledRequests", Operation=operation),
                    build_count_run(minutes, throttled),
                )

    def _publish_settings(self):
        capacities = self.capacities.values()
        workload = self.workload
        has_team_changed = (
            workload.later_team and to_run_minute(self._clock.now) >= workload.team_change_minute
        )
        team = workload.later_team if has_team_changed else workload.team
        settings = [team, *((capacity.units, capacity.scaling) for capacity in capacities)]
        if settings == self._published_settings:
            return
        self._published_settings = settings
        table = Table(
            self.ref, tuple(map(self._build_resource, (None, *INDEXES))), on_demand=self.workload.on_demand
        )
        scaling = tuple(capacity.scaling for capacity in capacities if capacity.scaling)
        scaling_activities = tuple(
            activity for capacity in capacities for activity in capacity.scaling_activities
        )
        self._account.load_settings(
            Evidence(
                table,
                Period(START, START),
                scaling=scaling,
                scaling_activities=scaling_activities,
                ownership=Ownership(Owner(team)),
            )
        )

    def _build_resource(self, index):
        def build_throughput(direction):
            capacity = self.capacities.get(CapacityScope(index, direction))
            units = capacity.units if capacity else self.workload.limit
            return Throughput(0, units, 40_000) if self.workload.on_demand else Throughput(units)

        increase_times = [
            capacity.last_increase_at
            for scope, capacity in self.capacities.items()
            if scope.index == index and capacity.last_increase_at
        ]
        return Resource(
            index,
            build_throughput(READ),
            build_throughput(WRITE),
            ("pk",),
            last_increase=max(increase_times, default=None),
        )
