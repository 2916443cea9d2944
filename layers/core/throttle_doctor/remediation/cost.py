"""Estimates what a remedy would add to the bill."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from throttle_doctor.formatting import format_dollars, format_duration
from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    EnableInsights,
    LimitConcurrency,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetPolicy,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence, cache_per_evidence
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.remedy import Cost
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.remediation.capacity_model import OnDemandModel, ProvisionedModel, build_capacity_model
from throttle_doctor.remediation.planner.limits import get_warm_throughput
from throttle_doctor.remediation.prices import HOURS_PER_MONTH, Prices, format_price_note

type PeakRates = Mapping[CapacityScope, float]  # each scope's highest expected demand, in units per second

BASELINE_HOURS = 7 * 24  # a full week, so that weekdays and the weekend are weighted correctly


class BillingModeComparison(NamedTuple):
    """The monthly throughput cost of a table and its indexes in each billing mode, at recent traffic."""

    provisioned: float
    on_demand: float
    traffic_duration: timedelta
    note: str  # names the fallback Region if its prices were used

    def __str__(self) -> str:
        return (
            f"On the last {format_duration(self.traffic_duration)} of traffic, indexes included, "
            f"on-demand costs about {format_dollars(self.on_demand)} a month "
            f"and today's settings {format_dollars(self.provisioned)}{self.note}."
        )


@cache_per_evidence
def compare_billing_modes(evidence: Evidence, prices: Prices) -> BillingModeComparison:
    table, provisioned, on_demand, minutes = evidence.table, 0.0, 0.0, 0
    for scope in table.scopes:
        rates, covered_minutes = compute_baseline_rates(evidence, scope)
        provisioned += _estimate_monthly_cost(
            build_capacity_model((), evidence, scope), rates, scope, table, prices
        )
        on_demand += _estimate_monthly_cost(OnDemandModel(math.inf, math.inf), rates, scope, table, prices)
        minutes = max(minutes, covered_minutes)
    return BillingModeComparison(
        provisioned,
        on_demand,
        timedelta(minutes=minutes),
        format_price_note(prices.uses_fallback_region(table)),
    )


@cache_per_evidence
def compute_baseline_rates(evidence: Evidence, scope: CapacityScope) -> tuple[Sequence[float], int]:
    """Return the scope's consumption in units per second, and the number of minutes that it covers.

    There is one rate for each hour of the past week or, with under 24 hours of history, for each recent
    minute.
    """
    metrics = evidence.get_metrics(scope)
    if len(metrics.past_consumed) >= 24:
        latest_hour = max(metrics.past_consumed)
        hours = range(
            latest_hour, max(min(metrics.past_consumed), latest_hour - 60 * (BASELINE_HOURS - 1)) - 1, -60
        )
        return [metrics.past_consumed.get(hour, 0) / 3600 for hour in hours], 60 * len(hours)
    return [units / 60 for units in metrics.consumed.values()] or [0], len(metrics.consumed)


def estimate_cost(changes: ChangeSet, evidence: Evidence, peaks: PeakRates, prices: Prices) -> Cost | None:
    """Return the cost after `changes` minus the cost before, or None if there is nothing to price."""
    table = evidence.table
    if changes.has_mode_switch and not compare_billing_modes(evidence, prices).traffic_duration:
        return None
    at_baseline = at_peak = one_off = per_million = 0.0
    for scope, scope_changes in _group_changes_by_scope(changes, table).items():
        cost_delta = _estimate_cost_delta(evidence, scope, scope_changes, peaks.get(scope), prices)
        at_baseline += cost_delta.at_baseline
        at_peak += cost_delta.at_peak
    for change in changes.all_changes:
        if isinstance(change, EnableInsights):
            monthly, per_million = _estimate_insights_cost(change, evidence, prices)
            at_baseline += monthly
            at_peak += monthly
    # A scope may be pre-warmed in two stages, but pays for the increase only once.
    warm_units = {change.lane: change.units for change in changes.all_changes if isinstance(change, PreWarm)}
    for scope, units in warm_units.items():
        added_units = units - get_warm_throughput(evidence, scope)
        one_off += added_units * prices.get_warm_unit_price(table, scope.direction)
    if (
        all(isinstance(change, SetPolicy | LimitConcurrency) for change in changes.all_changes)
        and not at_baseline
    ):
        return None
    return Cost(
        monthly=round(at_baseline, 2),
        monthly_at_peak=round(at_peak, 2),
        one_off=round(one_off, 2),
        per_million_throttles=per_million,
        prices=prices.describe_source(table),
        other_region=prices.uses_fallback_region(table),
    )


def add_job_cost(cost: Cost, job_hours: float) -> Cost:
    """Return `cost` with its amounts for a job of `job_hours`, which is infinite if it is unknown."""
    hourly = max(0, cost.monthly) / HOURS_PER_MONTH
    per_job = hourly * math.ceil(job_hours) if math.isfinite(job_hours) else 0  # billed in whole hours
    return replace(cost, hourly=round(hourly, 4), per_job=round(per_job, 4))


def _group_changes_by_scope(changes: ChangeSet, table: Table) -> dict[CapacityScope, tuple[Change, ...]]:
    changes_by_scope: dict[CapacityScope, tuple[Change, ...]] = {}
    for change in changes.all_changes:
        if isinstance(change, EnableInsights | LimitConcurrency):
            continue
        for scope in table.scopes if isinstance(change, SwitchToOnDemand | RaiseQuota) else [change.lane]:
            changes_by_scope[scope] = (*changes_by_scope.get(scope, ()), change)
    return changes_by_scope


class _CostDelta(NamedTuple):
    at_baseline: float
    at_peak: float


@cache_per_evidence
def _estimate_cost_delta(
    evidence: Evidence, scope: CapacityScope, changes: tuple[Change, ...], peak: float | None, prices: Prices
) -> _CostDelta:
    """Return what `changes` add to one scope's monthly cost, at its baseline rates and at `peak`."""
    before, after = build_capacity_model((), evidence, scope), build_capacity_model(changes, evidence, scope)
    if before == after:
        return _CostDelta(0, 0)
    table, rates = evidence.table, compute_baseline_rates(evidence, scope)[0]
    cost_before = _estimate_monthly_cost(before, rates, scope, table, prices)
    at_baseline = _estimate_monthly_cost(after, rates, scope, table, prices) - cost_before
    if schedule := next((change for change in changes if isinstance(change, ScheduleScaling)), None):
        return _CostDelta(at_baseline * schedule.share_of_time, at_baseline * schedule.share_of_time)
    if peak is None:
        return _CostDelta(at_baseline, at_baseline)
    return _CostDelta(
        at_baseline,
        _estimate_monthly_cost(after, [peak], scope, table, prices)
        - _estimate_current_peak_cost(before, peak, scope, table, prices),
    )


def _estimate_monthly_cost(
    model: ProvisionedModel | OnDemandModel,
    rates: Sequence[float],
    scope: CapacityScope,
    table: Table,
    prices: Prices,
) -> float:
    """Return the cost of a month of throughput at `rates`, in US dollars."""
    if isinstance(model, ProvisionedModel):
        capacity = fmean([model.compute_desired_capacity(rate) for rate in rates])
        return capacity * prices.get_provisioned_monthly_price(table, scope.direction)
    served_rate = fmean([min(rate, model.max_throughput) for rate in rates])
    return served_rate * prices.get_on_demand_monthly_price(table, scope.direction)


def _estimate_current_peak_cost(
    model: ProvisionedModel | OnDemandModel,
    peak: float,
    scope: CapacityScope,
    table: Table,
    prices: Prices,
) -> float:
    """Return the monthly cost at `peak` with the current settings.

    Auto scaling may be stuck below its desired capacity, in which case the actual capacity is used.
    """
    if isinstance(model, ProvisionedModel):
        capacity = min(table.get_throughput(scope).provisioned, model.compute_desired_capacity(peak))
        return capacity * prices.get_provisioned_monthly_price(table, scope.direction)
    return _estimate_monthly_cost(model, [peak], scope, table, prices)


def _estimate_insights_cost(
    change: EnableInsights, evidence: Evidence, prices: Prices
) -> tuple[float, float]:
    """Return Contributor Insights' monthly cost, and its cost per million throttle events."""
    # The partition key has one rule, and one event for each item. A sort key doubles both.
    key_count = 2 if evidence.table.get_resource(change.index).sort_key else 1
    rules_cost = key_count * prices.insights_rule_month
    per_million = key_count * prices.insights_million_events
    if not change.all_keys:
        return rules_cost, per_million
    rate = sum(
        fmean(compute_baseline_rates(evidence, CapacityScope(change.index, direction))[0])
        for direction in Direction
    )
    return 2 * rules_cost + rate * 3600 * HOURS_PER_MONTH / 1e6 * per_million, per_million
