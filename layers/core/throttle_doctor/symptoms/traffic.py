"""One capacity scope's traffic and limits, by minute."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.operations import Operation, list_operations
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import PUBLISHING_DELAY_MINUTES, Minute, Series, add_series, sum_series
from throttle_doctor.symptoms.capacity import compute_on_demand_max_series, compute_provisioned_series
from throttle_doctor.symptoms.multi_table_batches import infer_multi_table_batches

type RequestCounts = dict[Operation, float]


@dataclass(frozen=True)
class Traffic:
    evidence: Evidence
    scope: CapacityScope

    @cached_property
    def events(self) -> Series:
        """Throttle events as CloudWatch counts them.

        A table's may duplicate its indexes': see back_pressure.py.
        """
        return self.evidence.get_metrics(self.scope).get_events()

    @cached_property
    def rate(self) -> Series:
        """Consumed units per second, oldest first. While the scope is throttled, this is less than demand.

        A throttled scope always serves some traffic, so a zero in a throttled minute is omitted as missing
        data.
        """
        consumed = sorted(self.evidence.get_metrics(self.scope).consumed.items())
        return {minute: units / 60 for minute, units in consumed if units or minute not in self.events}

    def is_minute_complete(self, minute: Minute) -> bool:
        """Return whether consumption in `minute` is fully published. The newest minute may be partial."""
        if minute not in self.rate:
            return False
        is_recent = minute >= self.evidence.period.minutes.stop - PUBLISHING_DELAY_MINUTES - 1
        return not (is_recent and minute == next(reversed(self.rate)))

    def count_published_minutes_after(self, minute: Minute) -> int:
        """Return the number of minutes after `minute` that have consumption data."""
        return sum(later > minute for later in self.rate)

    @cached_property
    def capacity(self) -> dict[Minute, int]:
        return compute_provisioned_series(self.evidence, self.scope)

    @cached_property
    def on_demand_max(self) -> dict[Minute, int]:
        return compute_on_demand_max_series(self.evidence, self.scope)

    def get_limit_units(self, limit: Limit, minute: Minute) -> int | None:
        """Return the value of `limit` in `minute`, in units per second, or None if it is unknown.

        No metric gives the key range limit, which depends on the partitions.
        """
        match limit:
            case Limit.PROVISIONED:
                return self.capacity.get(minute)
            case Limit.ON_DEMAND_MAX:
                return self.on_demand_max.get(minute)
            case Limit.ACCOUNT:
                return self.evidence.get_table_quota_at_rate(self.scope.direction, self.rate.get(minute, 0))
        return None

    def was_on_demand(self, minute: Minute) -> bool:
        table = self.evidence.table
        if table.on_demand:
            return minute not in self.capacity
        return bool(table.switched_to_on_demand and self.capacity) and minute not in self.capacity

    def compute_utilization(self, minute: Minute) -> float | None:
        if minute not in self.rate or minute not in self.capacity:
            return None
        # Capacity may have risen part-way through the minute.
        return self.rate[minute] / min(self.capacity[minute], self.capacity.get(minute - 1, math.inf))

    def count_served(self, minutes: Iterable[Minute]) -> RequestCounts:
        """Count the table's successful requests in `minutes` that may have used this scope, by operation.

        No metric splits them by index.
        """
        return _sum_by_operation(self._served_series, tuple(minutes))

    def count_throttled(self, minutes: Iterable[Minute]) -> RequestCounts:
        return _sum_by_operation(self._throttled_series, tuple(minutes))

    def count_batches(self, minutes: Iterable[Minute]) -> float:
        return sum(count for operation, count in self.count_served(minutes).items() if operation.is_batch)

    @cached_property
    def _served_series(self) -> dict[Operation, Series]:
        served = self._filter_by_scope(self.evidence.served_requests)
        for operation, batches in infer_multi_table_batches(self.evidence, self.scope.direction).items():
            if operation in list_operations(self.scope.index, self.scope.direction):
                served[operation] = add_series([served.get(operation, {}), batches])
        return served

    @cached_property
    def _throttled_series(self) -> dict[Operation, Series]:
        return self._filter_by_scope(self.evidence.throttled_requests)

    def _filter_by_scope(self, requests: Mapping[str, Series]) -> dict[Operation, Series]:
        operations = list_operations(self.scope.index, self.scope.direction)
        return {operation: requests[operation.key] for operation in operations if operation.key in requests}


def _sum_by_operation(requests: Mapping[Operation, Series], minutes: tuple[Minute, ...]) -> RequestCounts:
    return {
        operation: count for operation, series in requests.items() if (count := sum_series(series, minutes))
    }
