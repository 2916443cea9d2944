"""Simulates the served and throttled load of a scenario, minute by minute."""

import math
import random
from collections.abc import Mapping
from typing import NamedTuple

from throttle_doctor.demo.scenario import Scenario, ScriptedLoad, get_value_at
from throttle_doctor.model.limits import (
    DEFAULT_TABLE_QUOTA,
    NEW_TABLE_WARM_THROUGHPUT,
    PARTITION_UNITS_PER_SECOND,
    WRITE,
    Limit,
)
from throttle_doctor.model.table import CapacityScope


class MinuteLoad(NamedTuple):
    """One minute of one scope's load, in units per second. `throttled` counts every attempt."""

    served: float
    throttled: dict[Limit, float]
    blocked: float  # by back pressure from an index
    served_share: float  # of the requested units
    job_share: float  # of the total demand


type MinuteLoads = dict[int, MinuteLoad]  # by minute, relative to now


def simulate_loads(scenario: Scenario) -> dict[CapacityScope, MinuteLoads]:
    minute_loads = {scope: _simulate_scope(scenario, scope, {}) for scope in scenario.scopes}
    write_scopes = [scope for scope in scenario.scopes if scope.direction is WRITE]
    saturated_scopes = [
        scope
        for scope in write_scopes
        if scope.index and any(minute_load.served_share < 1 for minute_load in minute_loads[scope].values())
    ]
    if not saturated_scopes:
        return minute_loads
    admitted_shares = {
        minute: min(minute_loads[scope][minute].served_share for scope in saturated_scopes)
        for minute in range(-scenario.minutes, 0)
    }
    return minute_loads | {
        scope: _simulate_scope(scenario, scope, admitted_shares)
        for scope in write_scopes
        if scope not in saturated_scopes
    }


def get_warm_throughput(load: ScriptedLoad, scope: CapacityScope, minute: int) -> float:
    return get_value_at(load.warm or NEW_TABLE_WARM_THROUGHPUT[scope.direction], minute)


def _simulate_scope(
    scenario: Scenario, scope: CapacityScope, admitted_shares: Mapping[int, float]
) -> MinuteLoads:
    load = scenario.get_load(scope)
    busy_share = load.busy_seconds / 60
    burst_credit = math.inf
    minute_loads = {}
    for minute in range(-scenario.minutes, 0):
        traffic_factor, limit_factor = _compute_noise_factors(scenario, minute)
        admitted_share = admitted_shares.get(minute, 1)
        job_demand = traffic_factor * get_value_at(load.job_demand, minute)
        hot_demand = traffic_factor * get_value_at(load.hot_demand, minute)
        total_demand = traffic_factor * get_value_at(load.demand, minute) + job_demand + hot_demand
        partition_served = min(
            admitted_share * hot_demand,
            limit_factor * busy_share * PARTITION_UNITS_PER_SECOND[scope.direction],
        )
        partition_overflow = admitted_share * hot_demand - partition_served
        requested = admitted_share * total_demand - partition_overflow

        if scenario.on_demand:
            limit, limit_units = _find_lowest_limit(load, scope, minute)
            served = min(requested, limit_factor * busy_share * limit_units)
        else:
            limit, capacity = Limit.PROVISIONED, limit_factor * get_value_at(load.capacity, minute)
            burst_credit = min(burst_credit, capacity * scenario.burst_seconds / 60)
            served = min(requested, busy_share * capacity + burst_credit)
            burst_credit += capacity - served

        throttled = {
            Limit.KEY_RANGE: _compute_throttled_with_retries(
                partition_served, partition_overflow, scenario.attempts
            )
        }
        throttled[limit] = throttled.get(limit, 0) + _compute_throttled_with_retries(
            served, requested - served, scenario.attempts
        )
        minute_loads[minute] = MinuteLoad(
            served,
            throttled,
            blocked=_compute_throttled_with_retries(
                admitted_share * total_demand, (1 - admitted_share) * total_demand, scenario.attempts
            ),
            served_share=served / (requested + partition_overflow) if requested else 1,
            job_share=job_demand / total_demand if total_demand else 0,
        )
    return minute_loads


def _compute_noise_factors(scenario: Scenario, minute: int) -> tuple[float, float]:
    """Return the noise factors for the traffic and for the limits."""
    ripple = 1 + 0.02 * math.sin(minute * 1.7)
    if not scenario.noise:
        return ripple, 1
    rng = random.Random(f"{scenario.seed} {minute}")
    return ripple * (1 + rng.uniform(-1, 1) * 2 * scenario.noise), 1 + rng.uniform(-1, 1) * scenario.noise


def _find_lowest_limit(load: ScriptedLoad, scope: CapacityScope, minute: int) -> tuple[Limit, float]:
    units_by_limit = {
        Limit.ON_DEMAND_MAX: get_value_at(load.on_demand_max, minute) or math.inf,
        Limit.ACCOUNT: DEFAULT_TABLE_QUOTA,
        Limit.KEY_RANGE: get_warm_throughput(load, scope, minute),
    }
    return min(units_by_limit.items(), key=lambda item: item[1])


def _compute_throttled_with_retries(served: float, unserved: float, attempts: float) -> float:
    """Return the throttled units over all attempts.

    A request is unserved only if every attempt is throttled.
    """
    if unserved <= 0 or served <= 0:
        return max(0, unserved) * attempts
    throttle_ratio: float = (unserved / (served + unserved)) ** (1 / attempts)
    return served * throttle_ratio / (1 - throttle_ratio)
