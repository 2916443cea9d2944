"""Builds the evidence that AWS would report for a scenario."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta

from throttle_doctor.demo.callers import CallerFixtures
from throttle_doctor.demo.capacity_model import MinuteLoad, get_warm_throughput, simulate_loads
from throttle_doctor.demo.scenario import START, Scenario, Timeline, get_value_at
from throttle_doctor.model.evidence import Evidence, KeyCounts, KeyReport, Quotas, ScopeMetrics
from throttle_doctor.model.limits import (
    DEFAULT_ACCOUNT_QUOTA,
    DEFAULT_TABLE_QUOTA,
    MAX_BATCH_WRITE_ITEMS,
    READ,
    WRITE,
    Direction,
    Limit,
)
from throttle_doctor.model.operations import ALL_OPERATIONS
from throttle_doctor.model.owner import Ownership, TableResourceType
from throttle_doctor.model.scaling import ScalableTarget, ScalingActivity, ScalingPolicy
from throttle_doctor.model.table import CapacityScope, LocalIndex, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import Minute, Period, Series, add_series, to_datetime, to_minute

ORDERS = TableRef("111122223333", "eu-west-1", "orders")

SCAN_PAGE_UNITS = 128

_TABLE_WRITES = CapacityScope(None, WRITE)
_ITEMS_PER_REQUEST = {operation.key: operation.items_per_request for operation in ALL_OPERATIONS}


def simulate_evidence(
    scenario: Scenario, now: datetime, ref: TableRef = ORDERS, show_keys: bool = False
) -> Evidence:
    """Return the evidence for `scenario` at `now`. The current minute is not yet published."""
    evidence = _EvidenceSimulator(scenario, now).build_evidence(ref)
    return evidence if show_keys else evidence.mask_keys()


class _EvidenceSimulator:
    def __init__(self, scenario: Scenario, now: datetime) -> None:
        self.scenario = scenario
        self.now = now
        self.current_minute = to_minute(now)
        self.minutes = range(-scenario.minutes, 0)
        self.loads = {scope: scenario.get_load(scope) for scope in scenario.scopes}
        self.loads_by_minute = simulate_loads(scenario)

    def build_evidence(self, ref: TableRef) -> Evidence:
        scenario = self.scenario
        table = Table(
            ref,
            tuple(map(self._build_resource, (None, *scenario.indexes))),
            on_demand=scenario.on_demand,
            local_indexes=(LocalIndex("by-date", ("placed",)),) if scenario.local_index else (),
            replica_regions=scenario.replica_regions,
        )
        throttled, served = self._count_table_requests()
        quotas = Quotas(DEFAULT_TABLE_QUOTA, DEFAULT_ACCOUNT_QUOTA, scenario.account_used_percent)
        caller_fixtures = CallerFixtures(scenario, self.loads_by_minute, self.current_minute)
        return Evidence(
            table,
            Period.from_end(self.now, timedelta(hours=1)),
            scope_metrics=tuple(map(self._build_scope_metrics, self.loads)),
            throttled_requests=throttled,
            served_requests=served,
            failed_conditions=self._count_failed_conditions(),
            quotas=dict.fromkeys(Direction, quotas),
            scaling=tuple(
                ScalableTarget(
                    scope,
                    *load.scaling,
                    load.suspended,
                    policy=ScalingPolicy(f"track-{scope.direction}s", 70),
                    lacks_policy=load.lacks_alarms,
                    lacks_alarms=load.lacks_alarms,
                )
                for scope, load in self.loads.items()
                if load.scaling
            ),
            scaling_activities=tuple(
                activity for scope in self.loads for activity in self._iter_scaling_activities(scope)
            ),
            key_reports=tuple(self._build_key_report(ref.name, index) for index in (None, *scenario.indexes)),
            attribution=caller_fixtures.build_attribution_data(ref.name),
            ownership=Ownership(
                scenario.owner, resource_type=TableResourceType.TABLE if scenario.owner.stack else None
            ),
        )

    def _count_items(
        self, scope: CapacityScope, get_rate: Callable[[MinuteLoad], float]
    ) -> tuple[Series, Series]:
        """Convert a rate to items (or Scan pages) per minute. Return the regular and the job series."""
        regular_items, job_items = {}, {}
        for minute, minute_load in self.loads_by_minute[scope].items():
            if units := 60 * get_rate(minute_load):
                item_units = get_value_at(self.loads[scope].item_units, minute)
                regular_items[self.current_minute + minute] = units * (1 - minute_load.job_share) / item_units
                job_item_units = SCAN_PAGE_UNITS if scope.direction is READ else item_units
                job_items[self.current_minute + minute] = units * minute_load.job_share / job_item_units
        return regular_items, job_items

    def _count_throttle_events(self, scope: CapacityScope, limit: Limit) -> Series:
        parts = self._count_items(scope, lambda minute_load: minute_load.throttled.get(limit, 0))
        load = self.loads[scope]
        background = {
            self.current_minute + minute: load.background_events
            for minute in self.minutes
            if load.background_events
        }
        background_limit = (
            Limit.KEY_RANGE if self.scenario.on_demand or load.hot_demand else Limit.PROVISIONED
        )
        return _round_counts(add_series([*parts, background if limit is background_limit else {}]))

    def _scale_by_share(self, series: Series, share: Timeline) -> Series:
        return {
            minute: value * factor
            for minute, value in series.items()
            if (factor := get_value_at(share, minute - self.current_minute))
        }

    def _sample_timeline(self, timeline: Timeline) -> Series:
        return {
            self.current_minute + minute: float(units)
            for minute in self.minutes[::5]
            if (units := get_value_at(timeline, minute))
        }

    def _build_resource(self, index: str | None) -> Resource:
        scopes = CapacityScope(index, READ), CapacityScope(index, WRITE)
        changes = [change for scope in scopes for change in self._list_capacity_changes(scope)]
        read, write = map(self._build_throughput, scopes)
        return Resource(
            index,
            read,
            write,
            partition_key=("status",) if index else ("customer_id",),
            sort_key=("order_id",),
            backfilling=self.loads[CapacityScope(index, WRITE)].backfilling,
            decreases_today=sum(self.loads[scope].decreases_today for scope in scopes),
            last_increase=max((at for at, before, after in changes if after > before), default=None),
            last_decrease=max((at for at, before, after in changes if after < before), default=None),
        )

    def _build_throughput(self, scope: CapacityScope) -> Throughput:
        load = self.loads[scope]
        if not self.scenario.on_demand:
            return Throughput(provisioned=int(get_value_at(load.capacity, 0)))
        return Throughput(
            on_demand_max=int(get_value_at(load.on_demand_max, 0)) or None,
            warm=int(get_warm_throughput(load, scope, 0)),
        )

    def _list_capacity_changes(self, scope: CapacityScope) -> list[tuple[datetime, int, int]]:
        timeline = self.loads[scope].capacity
        minutes = [minute for minute in timeline if minute > START] if isinstance(timeline, Mapping) else []
        return [
            (
                to_datetime(self.current_minute + minute),
                int(get_value_at(timeline, minute - 1)),
                int(get_value_at(timeline, minute)),
            )
            for minute in minutes
        ]

    def _iter_scaling_activities(self, scope: CapacityScope) -> Iterator[ScalingActivity]:
        load = self.loads[scope]
        if load.scaling:
            minimum, maximum = load.scaling
            yield from (
                ScalingActivity(scope, at, after)
                for at, _, after in self._list_capacity_changes(scope)
                if minimum <= after <= maximum
            )
        for minute, (rejection_reason, units) in load.rejected_scaling.items():
            yield ScalingActivity(scope, to_datetime(self.current_minute + minute), units, rejection_reason)

    def _build_scope_metrics(self, scope: CapacityScope) -> ScopeMetrics:
        load, on_demand = self.loads[scope], self.scenario.on_demand
        reasons = {limit: events for limit in Limit if (events := self._count_throttle_events(scope, limit))}
        has_duplicate_events = scope == _TABLE_WRITES and self.scenario.duplicate_events
        duplicate_events = (
            self._count_items(scope, lambda minute_load: minute_load.blocked) if has_duplicate_events else ()
        )
        consumed = {
            self.current_minute + minute: round(60.0 * minute_load.served, 1)
            for minute, minute_load in self.loads_by_minute[scope].items()
        }
        requests = self._count_requests_by_operation(scope, lambda minute_load: minute_load.served)
        return ScopeMetrics(
            scope,
            consumed=consumed,
            consumed_samples=_round_counts(add_series(requests.values())),
            largest_request={
                self.current_minute + minute: self._compute_largest_request(scope, minute)
                for minute in self.minutes
            },
            replicated=self._scale_by_share(consumed, load.replicated),
            provisioned={} if on_demand else self._sample_timeline(load.capacity),
            on_demand_max=self._sample_timeline(load.on_demand_max) if on_demand else {},
            throttle_events=_round_counts(add_series([*reasons.values(), *duplicate_events])),
            reasons=reasons if self.scenario.reason_metrics else {},
        )

    def _compute_largest_request(self, scope: CapacityScope, minute: int) -> float:
        load = self.loads[scope]
        item_units = get_value_at(load.item_units, minute)
        regular_units = item_units * _ITEMS_PER_REQUEST[load.operation] if load.operation else item_units
        job_units = SCAN_PAGE_UNITS if scope.direction is READ else item_units * MAX_BATCH_WRITE_ITEMS
        return max(regular_units, job_units) if get_value_at(load.job_demand, minute) else regular_units

    def _count_requests_by_operation(
        self, scope: CapacityScope, get_rate: Callable[[MinuteLoad], float]
    ) -> dict[str, Series]:
        default_operation = "PutItem" if scope.direction is WRITE else "Query" if scope.index else "GetItem"
        operations = (
            self.loads[scope].operation or default_operation,
            "BatchWriteItem" if scope.direction is WRITE else "Scan",
        )
        requests_by_operation: dict[str, Series] = {}
        for operation, items in zip(operations, self._count_items(scope, get_rate), strict=True):
            requests = {minute: count / _ITEMS_PER_REQUEST[operation] for minute, count in items.items()}
            requests_by_operation[operation] = add_series(
                [requests_by_operation.get(operation, {}), requests]
            )
        return requests_by_operation

    def _count_failed_conditions(self) -> Series:
        writes = add_series(
            self._count_requests_by_operation(_TABLE_WRITES, lambda minute_load: minute_load.served).values()
        )
        return _round_counts(self._scale_by_share(writes, self.loads[_TABLE_WRITES].failed_condition_share))

    def _count_table_requests(self) -> tuple[dict[str, Series], dict[str, Series]]:
        throttled: defaultdict[str, list[Series]] = defaultdict(list)
        served: defaultdict[str, list[Series]] = defaultdict(list)
        for scope, load in self.loads.items():
            if scope.index and scope.direction is WRITE:
                continue  # DynamoDB issues index writes itself
            served_requests = self._count_requests_by_operation(scope, lambda minute_load: minute_load.served)
            for operation, requests in served_requests.items():
                unsuccessful = add_series(
                    [
                        self._scale_by_share(requests, load.failed_condition_share),
                        self._scale_by_share(requests, load.replicated),
                    ]
                )
                served[operation].append(
                    {minute: count - unsuccessful.get(minute, 0) for minute, count in requests.items()}
                )
            throttled_requests = self._count_requests_by_operation(
                scope, lambda minute_load: sum(minute_load.throttled.values()) + minute_load.blocked
            )
            for operation, requests in throttled_requests.items():
                if _ITEMS_PER_REQUEST[operation] == 1:  # a partially throttled batch succeeds
                    throttled[operation].append(requests)

        def sum_by_operation(parts: Mapping[str, list[Series]]) -> dict[str, Series]:
            return {
                operation: series
                for operation in parts
                if (series := _round_counts(add_series(parts[operation])))
            }

        return sum_by_operation(throttled), sum_by_operation(served)

    def _build_key_report(self, table_name: str, index: str | None) -> KeyReport:
        if not self.scenario.insights:
            return KeyReport(index, None)
        keys: defaultdict[str, Series] = defaultdict(dict)
        items: defaultdict[str, Series] = defaultdict(dict)
        for scope in (CapacityScope(index, READ), CapacityScope(index, WRITE)):
            for name, minute, events in self._iter_throttled_keys(scope):
                keys[name][minute] = events
                if self.loads[scope].is_single_item:
                    items[f"{name}, order-1"][minute] = events
                else:
                    items[f"{name}, order-{minute}"][minute] = 2.0

        def format_rule_name(rule_type: str) -> str:
            return "-".join(
                filter(None, ("DynamoDBContributorInsights", rule_type, table_name, index, "1767225600000"))
            )

        return KeyReport(
            index,
            format_rule_name("PKT"),
            _select_top_keys(keys),
            item_rule=format_rule_name("SKT"),
            throttled_items=_select_top_keys(items),
        )

    def _iter_throttled_keys(self, scope: CapacityScope) -> Iterator[tuple[str, Minute, float]]:
        load = self.loads[scope]
        for minute, events in self._count_throttle_events(scope, Limit.KEY_RANGE).items():
            if not get_value_at(load.hot_demand, minute - self.current_minute):
                yield f"customer-{minute}", minute, 2.0
                continue
            names = load.hot_keys or [f"customer-{minute}-{number}" for number in range(3)]
            weights = [1 / (1 + 2 * rank) for rank in range(len(names))]
            for name, weight in zip(names, weights, strict=True):
                yield name, minute, float(round(0.95 * events * weight / sum(weights)))


def _select_top_keys(counts: Mapping[str, Series]) -> tuple[KeyCounts, ...]:
    top_names = sorted(counts, key=lambda name: -sum(counts[name].values()))[:25]
    return tuple(KeyCounts(counts[name], name) for name in top_names)


def _round_counts(series: Series) -> Series:
    return {minute: float(count) for minute, amount in series.items() if (count := round(amount))}
