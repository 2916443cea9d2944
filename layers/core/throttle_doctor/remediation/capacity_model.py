"""A small model of DynamoDB's capacity, for replaying and pricing a remedy.

AWS guarantees neither burst credit nor a scaling delay, so the model is conservative about both.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from throttle_doctor.model.changes import (
    Change,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import (
    BURST_SECONDS,
    DEFAULT_TARGET_UTILIZATION,
    ON_DEMAND_GROWTH_MINUTES,
    ON_DEMAND_PEAK_MULTIPLE,
    SCALE_IN_AFTER_MINUTES,
    SCALE_OUT_AFTER_MINUTES,
)
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Series
from throttle_doctor.remediation.planner.limits import get_warm_throughput

MODELED_BURST_SECONDS = BURST_SECONDS / 2
SCALING_DELAY_MINUTES = 5  # "a few minutes" for the alarm, and "several" for the update
SCALE_IN_MARGIN_PERCENT = 20  # percentage points


class ProvisionedModel(NamedTuple):
    """Provisioned capacity under auto scaling. For fixed capacity, `minimum` equals `maximum`."""

    minimum: int
    maximum: int
    target: float = DEFAULT_TARGET_UTILIZATION

    def compute_desired_capacity(self, rate: float) -> int:
        """Return the capacity that target tracking would set for `rate` units per second."""
        units = math.ceil(100 * rate / self.target)
        if units <= self.minimum:
            return self.minimum
        return units if units < self.maximum else self.maximum

    def simulate_throttling(self, demand: Series) -> Series:
        """Return the units per second of `demand` that would be throttled in each minute."""
        capacity = self.compute_desired_capacity(next(iter(demand.values()), 0))
        burst_credit = capacity * MODELED_BURST_SECONDS
        minutes_above_target = minutes_below_target = 0
        pending_update: tuple[int, int] | None = None  # (minute, capacity)
        throttled_rates = {}
        for minute, rate in demand.items():
            if pending_update and minute >= pending_update[0]:
                capacity, pending_update = pending_update[1], None
                minutes_above_target = minutes_below_target = 0
            served = min(rate, capacity + burst_credit / 60)
            burst_credit = min(capacity * MODELED_BURST_SECONDS, burst_credit + (capacity - served) * 60)
            throttled_rates[minute] = rate - served
            # Auto scaling sees only served traffic, which is why it scales out in steps.
            utilization_percent = 100 * served / capacity
            minutes_above_target = minutes_above_target + 1 if utilization_percent > self.target else 0
            minutes_below_target = (
                minutes_below_target + 1 if utilization_percent < self.target - SCALE_IN_MARGIN_PERCENT else 0
            )
            should_scale = (
                minutes_above_target >= SCALE_OUT_AFTER_MINUTES
                or minutes_below_target >= SCALE_IN_AFTER_MINUTES
            )
            if should_scale and not pending_update and self.compute_desired_capacity(served) != capacity:
                pending_update = (minute + 1 + SCALING_DELAY_MINUTES, self.compute_desired_capacity(served))
        return throttled_rates


class OnDemandModel(NamedTuple):
    warm: float
    max_throughput: float  # the per-table quota or the on-demand maximum, whichever is lower

    def simulate_throttling(self, demand: Series) -> Series:
        """Return the units per second of `demand` that would be throttled in each minute."""
        warm = self.warm
        served: Series = {}
        throttled_rates = {}
        for minute, rate in demand.items():
            warm = max(warm, ON_DEMAND_PEAK_MULTIPLE * served.get(minute - ON_DEMAND_GROWTH_MINUTES, 0))
            served[minute] = min(rate, warm, self.max_throughput)
            throttled_rates[minute] = rate - served[minute]
        return throttled_rates


def build_capacity_model(
    changes: Iterable[Change], evidence: Evidence, scope: CapacityScope
) -> ProvisionedModel | OnDemandModel:
    """Return the model of the scope's capacity after `changes`."""
    throughput, scaling = evidence.table.get_throughput(scope), evidence.find_scalable_target(scope)
    on_demand = evidence.table.on_demand
    quota = evidence.get_table_quota(scope.direction)
    on_demand_max = throughput.on_demand_max or math.inf
    warm = get_warm_throughput(evidence, scope)
    target = scaling.target_utilization if scaling else DEFAULT_TARGET_UTILIZATION
    minimum = maximum = throughput.provisioned
    if scaling and scaling.can_scale_out:
        minimum, maximum = scaling.minimum, scaling.maximum
    for change in changes:
        match change:
            case SwitchToOnDemand():
                on_demand = True
            case RaiseQuota(direction=scope.direction, per_table=True):
                quota = change.units
            case SetCapacity(changed_scope, units) if changed_scope == scope:
                minimum = maximum = units
            case SetScaling(changed_scope, new_minimum, new_maximum) | ScheduleScaling(
                changed_scope, new_minimum, new_maximum
            ) if changed_scope == scope:
                minimum, maximum = new_minimum, new_maximum
            case SetPolicy(changed_scope, policy) if changed_scope == scope:
                target = policy.target
            case SetOnDemandMax(changed_scope, units) if changed_scope == scope:
                on_demand_max = units
            case PreWarm(changed_scope, units) if changed_scope == scope:
                warm = units
    if on_demand:
        return OnDemandModel(warm, min(quota, on_demand_max))
    return ProvisionedModel(max(1, minimum), max(1, maximum), target)
