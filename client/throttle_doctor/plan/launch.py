"""Compares a planned load with a table's limits, and builds the verdict and the remedies."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.formatting import format_estimate, format_list, format_number
from throttle_doctor.model.changes import ChangeSet
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, READ, WRITE
from throttle_doctor.model.remedy import Cost, Remedy
from throttle_doctor.model.table import Table
from throttle_doctor.model.time_series import Period
from throttle_doctor.plan.bulk import BulkLoadPlan
from throttle_doctor.plan.headroom import Headroom, compute_headrooms
from throttle_doctor.plan.indexes import IndexEntry
from throttle_doctor.plan.item import VECTOR_DIMENSION_BYTES, quote_attribute_names
from throttle_doctor.plan.load import (
    CapacityUsage,
    PlannedLoad,
    ReadOperation,
    compute_capacity_usage,
    find_removed_attributes,
    resolve_item_size,
)
from throttle_doctor.plan.preparation import (
    Ramp,
    add_on_demand_proposal,
    apply_shared_account_quota,
    compute_ramp,
    propose_launch_remedies,
)
from throttle_doctor.plan.statement import StatementPlan
from throttle_doctor.plan.temporary_load import LoadTiming, build_temporary_remedies, estimate_total_cost
from throttle_doctor.plan.units import Consistency
from throttle_doctor.remediation.builder import build_remedy
from throttle_doctor.remediation.cost import PeakRates
from throttle_doctor.remediation.planner.limits import LimitType
from throttle_doctor.remediation.planner.requirement import HEADROOM_FACTOR, CapacityRequirement
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.risks.report import format_diagnose_command
from throttle_doctor.risks.usage import TableUsage

# A load above this multiple of the per-table quota is more likely a unit error than a real plan. A real one
# needs a quota increase first, after which it passes this check.
MAX_PLAUSIBLE_QUOTA_MULTIPLE = 10


class Readiness(StrEnum):
    READY = "ready"
    TIGHT = "tight"  # fits, but with too little headroom for per-second spikes
    NEEDS_RAMP = "needs_ramp"  # exceeds only limits that rise automatically
    NOT_READY = "not_ready"
    THROTTLED = "throttled"  # fits, but current traffic is throttled for a reason that no limit explains


_SEVERITY_BY_READINESS = {
    Readiness.TIGHT: Level.LOW,
    Readiness.NEEDS_RAMP: Level.MEDIUM,
    Readiness.THROTTLED: Level.MEDIUM,
    Readiness.NOT_READY: Level.HIGH,
}


class Launch(Struct, frozen=True, kw_only=True):
    """The plan for a load: its capacity usage, the limits that it meets, and the remedies."""

    table: str
    region: str
    verdict: Readiness
    severity: Level | None
    doubt: str | None = None  # why the load is implausible; if set, there are no remedies
    item_bytes: int
    consistency: Consistency
    on_top: bool  # the load is in addition to current traffic
    uses: list[CapacityUsage]
    indexes: list[IndexEntry]
    limits: list[Headroom]  # in the order in which the load reaches them
    ramp: Ramp | None
    hourly_cost: float | None  # the on-demand cost of the load itself
    other_region: bool  # this Region's prices are unavailable, so us-east-1's are used
    key_remedies: list[Remedy]  # needed in addition to any of `remedies`
    remedies: list[Remedy]  # best first
    diagnose: str | None  # the command that diagnoses the last day's throttling, if there was any
    assumptions: list[str]
    period: Period | None = None  # of an event or a bulk load
    total_cost: float | None = None  # what an event or a bulk load adds to the bill, with the first remedy
    bulk: BulkLoadPlan | None = None
    statement: StatementPlan | None = None
    gaps: Sequence[str] = ()


def plan_launch(
    table_usage: TableUsage, load: PlannedLoad, prices: Prices, timing: LoadTiming | None = None
) -> Launch:
    """Plan `load` on the table of `table_usage`. If `timing` is None, the load is permanent."""
    evidence, table = table_usage.evidence, table_usage.evidence.table
    usages, index_entries = compute_capacity_usage(table, load)
    scope_headrooms = [
        headroom
        for usage in usages
        for headroom in compute_headrooms(table_usage, usage.scope, usage.units, is_additional=load.on_top)
    ]
    key_headrooms = [
        _compute_key_headroom(usage, load)
        for usage in usages
        if load.busiest_key_share and _has_known_key(usage)
    ]
    limits = sorted(
        (*apply_shared_account_quota(evidence, scope_headrooms), *key_headrooms),
        key=lambda headroom: (headroom.supported_load_fraction, headroom.limit.is_elastic),
    )

    peaks = {
        usage.scope: usage.units + table_usage.get_peak(usage.scope).rate * load.on_top for usage in usages
    }
    constrained_scopes = {
        headroom.scope
        for headroom in limits
        if _has_low_headroom(headroom) and headroom.limit is not LimitType.PARTITION
    }
    requirements = [
        CapacityRequirement(scope, peak) for scope, peak in peaks.items() if scope in constrained_scopes
    ]
    ramp = compute_ramp(evidence, limits)
    warning = _describe_implausible_load(evidence, usages)
    if warning or not requirements:
        remedies = []
    elif timing:
        remedies = build_temporary_remedies(evidence, requirements, peaks, timing, prices)
    else:
        remedies = _build_permanent_remedies(evidence, requirements, peaks, ramp, prices)
    hourly_cost = sum(
        3_600 * usage.units * prices.get_request_unit_price(table, usage.direction) for usage in usages
    )
    throttles = [
        (event_count, window)
        for usage in usages
        for window, event_count in table_usage.find_significant_throttles(
            usage.scope, lookback=timedelta(days=1)
        ).items()
    ]
    verdict = _classify_readiness(limits, ramp, is_throttled=bool(throttles))
    total_cost = None
    if timing and not warning:
        total_cost = estimate_total_cost(evidence, usages, remedies, timing, prices)
    return Launch(
        table=table.name,
        region=table.ref.region,
        verdict=verdict,
        severity=_SEVERITY_BY_READINESS.get(verdict),
        doubt=warning,
        item_bytes=resolve_item_size(table, load),
        consistency=load.consistency,
        on_top=load.on_top,
        uses=usages,
        indexes=index_entries,
        limits=limits,
        ramp=None if warning else ramp,
        hourly_cost=round(hourly_cost, 4) if table.on_demand else None,
        other_region=prices.uses_fallback_region(table),
        key_remedies=[
            build_remedy(_propose_key_sharding(headroom), ChangeSet(), evidence, prices)
            for headroom in key_headrooms
            if _has_low_headroom(headroom) and not warning
        ],
        remedies=remedies,
        diagnose=format_diagnose_command(evidence, max(throttles)[1]) if throttles else None,
        assumptions=list(_describe_assumptions(table, load, index_entries)),
        period=Period(timing.start, timing.end) if timing else None,
        total_cost=total_cost,
    )


def _describe_implausible_load(evidence: Evidence, usages: Sequence[CapacityUsage]) -> str | None:
    for usage in usages:
        quota = evidence.get_table_quota(usage.direction)
        if usage.units > MAX_PLAUSIBLE_QUOTA_MULTIPLE * quota:
            return (
                f"This load needs {format_number(usage.units)} {usage.direction.unit} "
                f"on {usage.scope.resource_label}: "
                f"{format_estimate(usage.units / quota)} times the per-table quota of {format_number(quota)}."
            )
    return None


def _build_permanent_remedies(
    evidence: Evidence,
    requirements: Sequence[CapacityRequirement],
    peaks: PeakRates,
    ramp: Ramp | None,
    prices: Prices,
) -> list[Remedy]:
    proposals = add_on_demand_proposal(
        evidence, propose_launch_remedies(evidence, requirements, ramp), peaks, prices
    )
    remedies = (
        build_remedy(proposal, proposal.plan_changes(evidence), evidence, prices, peaks=peaks)
        for proposal in proposals
    )
    return [_exclude_on_demand_request_cost(remedy, evidence.table) for remedy in remedies]


def _has_low_headroom(headroom: Headroom) -> bool:
    # Auto scaling's target utilization already provides the headroom.
    if headroom.limit is LimitType.AUTOSCALING_LAG:
        return headroom.supported_load_fraction < 1
    return HEADROOM_FACTOR * (headroom.taken + headroom.planned) > headroom.capacity


def _classify_readiness(limits: Sequence[Headroom], ramp: Ramp | None, *, is_throttled: bool) -> Readiness:
    exceeded = [headroom for headroom in limits if headroom.supported_load_fraction < 1]
    if exceeded:
        can_ramp = ramp and all(headroom.limit.is_elastic for headroom in exceeded)
        return Readiness.NEEDS_RAMP if can_ramp else Readiness.NOT_READY
    if is_throttled:
        return Readiness.THROTTLED
    return Readiness.TIGHT if any(map(_has_low_headroom, limits)) else Readiness.READY


def _exclude_on_demand_request_cost(remedy: Remedy, table: Table) -> Remedy:
    """For an on-demand table, keep only the one-off cost of `remedy`, which is for pre-warming.

    On-demand bills the requests regardless of the settings, so they are not a cost of the remedy.
    """
    if not table.on_demand:
        return remedy

    def extract_one_off_cost(cost: Cost | None) -> Cost | None:
        return replace(cost, monthly=0, monthly_at_peak=0) if cost and cost.one_off else None

    return replace(
        remedy,
        cost=extract_one_off_cost(remedy.cost),
        cost_after_quota=extract_one_off_cost(remedy.cost_after_quota),
    )


def _has_known_key(usage: CapacityUsage) -> bool:
    """Return False for writes to a GSI, whose distribution over the index's keys is unknown."""
    return usage.direction is READ or usage.index is None


def _compute_key_headroom(usage: CapacityUsage, load: PlannedLoad) -> Headroom:
    partition_count = load.operation.partition_count if isinstance(load.operation, ReadOperation) else 1
    share = load.busiest_key_share / partition_count
    partition_limit = PARTITION_UNITS_PER_SECOND[usage.direction]
    return Headroom(
        usage.index, usage.direction, LimitType.PARTITION, partition_limit, 0, share * usage.units
    )


def _propose_key_sharding(headroom: Headroom) -> RemedyProposal:
    shard_count = math.ceil(HEADROOM_FACTOR * headroom.planned / headroom.capacity)
    title = (
        f"spread the busiest key's writes over at least {shard_count} keys, by adding a suffix"
        if headroom.direction is WRITE
        else f"cache the busiest key, or keep at least {shard_count} copies of it under different keys"
    )
    return RemedyProposal(title, details=("No capacity setting raises what one partition can take.",))


def _describe_assumptions(
    table: Table, load: PlannedLoad, index_entries: Sequence[IndexEntry]
) -> Iterator[str]:
    if not load.operation:  # a statement has its own notes
        yield from _describe_item_assumptions(load, index_entries)
    if load.writes and table.vectors:
        yield (
            f"A write pays {VECTOR_DIMENSION_BYTES} bytes for each dimension of an indexed vector. "
            "The vector indexes themselves have their own charges and limits, which are not counted."
        )
    if isinstance(load.operation, ReadOperation) and not load.operation.partition_count:
        yield "Each scan is paced to last until the next. Run flat out, it takes far more while it lasts."
    elif not load.busiest_key_share:
        yield "Requests spread evenly over many keys. If one is busier, give its share with --busiest-key."
    if load.writes and table.replica_regions:
        yield (
            f"The same writes reach {format_list(table.replica_regions)}. Costs count them, but "
            "quotas and reads there were not checked."
        )


def _describe_item_assumptions(load: PlannedLoad, index_entries: Sequence[IndexEntry]) -> Iterator[str]:
    if not load.specified_item_size:
        yield "Items are the size of the table's average one. Pass --item or --item-size if they differ."
    if index_entries and not load.item:
        yield "Every item is in every index, and projections' sizes are estimates. --item settles both."
    if any(entry.bytes for entry in index_entries) and not load.changed_attributes:
        yield "Each write adds a new item. For updates, name what they change with --changes."
    if removed := find_removed_attributes(load):
        yield (
            f"Each update removes {quote_attribute_names(removed)}, "
            "since the sample is the item as it is afterwards."
        )
