"""Plans a full scan: its cost, and a rate that leaves capacity for live traffic."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_count, format_number
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, READ, UNIT_BYTES
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope, Resource
from throttle_doctor.plan.headroom import USABLE_SPARE_FRACTION, Headroom, compute_headrooms
from throttle_doctor.plan.indexes import get_readable_index
from throttle_doctor.plan.temporary_load import estimate_consumption_cost
from throttle_doctor.plan.units import MAX_PAGE_BYTES, Consistency, compute_read_units
from throttle_doctor.remediation.builder import build_remedy
from throttle_doctor.remediation.planner.limits import LimitType, list_throughput_limits
from throttle_doctor.remediation.planner.requirement import (
    HEADROOM_FACTOR,
    CapacityRequirement,
    round_down,
    round_up,
)
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import RemedyProposal, build_step_down_requirements
from throttle_doctor.risks.usage import TableUsage

SEGMENT_BYTES = 2 * 1_024**3  # "Best practices for querying and scanning data"

# A worker reads one partition at a time, and that partition also serves live traffic.
MAX_WORKER_UNITS_PER_SECOND = PARTITION_UNITS_PER_SECOND[READ] // 3

# Small pages let other requests through between them.
PAGES_PER_SECOND = 5
MIN_BLOCKS_PER_PAGE = 8  # 4 KB blocks; rounding up wastes much of a smaller page

# A scan longer than SLOW_SCAN_SECONDS is offered the capacity to finish in TARGET_SCAN_SECONDS.
SLOW_SCAN_SECONDS = 6 * 3_600
TARGET_SCAN_SECONDS = 3_600

# More capacity is offered only if it speeds up the scan by at least this factor.
MIN_SPEEDUP_FACTOR = 1.5


class ScanRate(Struct, frozen=True):
    units: float  # per second, for all workers together
    segments: int
    page_limit: int  # Scan's Limit, in items
    seconds: int


class Scan(Struct, frozen=True, kw_only=True):
    """The plan for a full scan of a table or a GSI."""

    table: str
    index: str | None
    region: str
    severity: Level | None
    consistency: Consistency
    size_bytes: int
    items: int
    units: float
    cost: float  # an upper bound on what the scan adds to the bill
    other_region: bool  # this Region's prices are unavailable, so us-east-1's are used
    limit: Headroom  # the limit that determines the scan rate
    pace: ScanRate | None  # None if live traffic leaves no headroom
    remedies: list[Remedy]
    gaps: Sequence[str] = ()


def plan_scan(table_usage: TableUsage, index: str | None, consistency: Consistency, prices: Prices) -> Scan:
    evidence, table, scope = table_usage.evidence, table_usage.evidence.table, CapacityScope(index, READ)
    if consistency is Consistency.TRANSACTIONAL:
        raise BadInput("A scan cannot be transactional.")
    resource = get_readable_index(table, index, consistency) if index else table.get_resource(None)
    if not isinstance(resource, Resource):
        raise BadInput(
            f"{index} is a local secondary index. Plan a scan of the table: it costs at least as much."
        )
    if not resource.size_bytes:
        raise BadInput(
            f"DynamoDB reports that {index or table.name} is empty. It updates that about every six hours."
        )

    units = compute_read_units(resource.size_bytes, consistency)
    limit = min(
        compute_headrooms(table_usage, scope, planned_units=1, is_additional=True),
        key=lambda headroom: headroom.spare_units,
    )
    scan_rate = _compute_scan_rate(resource, consistency, USABLE_SPARE_FRACTION * limit.spare_units)
    is_slow = not scan_rate or scan_rate.seconds > SLOW_SCAN_SECONDS
    remedies = _build_speedup_remedies(table_usage, scope, consistency, scan_rate, prices) if is_slow else []
    return Scan(
        table=table.name,
        index=index,
        region=table.ref.region,
        severity=None if scan_rate else Level.HIGH,
        consistency=consistency,
        size_bytes=resource.size_bytes,
        items=resource.item_count,
        units=units,
        cost=round(estimate_consumption_cost(evidence, scope, units, prices), 4),
        other_region=prices.uses_fallback_region(table),
        limit=replace(limit, planned=scan_rate.units if scan_rate else 0),
        pace=scan_rate,
        remedies=remedies,
    )


def _build_speedup_remedies(
    table_usage: TableUsage,
    scope: CapacityScope,
    consistency: Consistency,
    scan_rate: ScanRate | None,
    prices: Prices,
) -> list[Remedy]:
    """Return a remedy that adds capacity for a faster scan, or an empty list if the gain is too small.

    It stays within the quotas and the on-demand maximum, since a scan does not justify raising them.
    """
    evidence, live_peak = table_usage.evidence, table_usage.get_peak(scope).rate
    resource = evidence.table.get_resource(scope.index)
    hard_limit_types = (LimitType.ON_DEMAND_CAP, LimitType.TABLE_QUOTA, LimitType.ACCOUNT_QUOTA)
    max_units = min(
        limit.units
        for limit in list_throughput_limits(evidence, scope)
        if limit.limit_type in hard_limit_types
    )
    target_units = math.ceil(compute_read_units(resource.size_bytes, consistency) / TARGET_SCAN_SECONDS)
    faster_rate = _compute_scan_rate(
        resource, consistency, min(max(1, target_units), USABLE_SPARE_FRACTION * (max_units - live_peak))
    )
    if not faster_rate or (scan_rate and faster_rate.units < MIN_SPEEDUP_FACTOR * scan_rate.units):
        return []
    detail = (
        f"It can then be scanned at {format_number(faster_rate.units)} RCU, within "
        f"{format_count(math.ceil(faster_rate.seconds / 3_600), 'hour')}. Plan it again for the settings."
    )
    # The spare capacity that the scan leaves unused already serves as headroom.
    units = min(max_units, round_up(live_peak + faster_rate.units / USABLE_SPARE_FRACTION))
    requirement = CapacityRequirement(scope, round_down(units) / HEADROOM_FACTOR)
    proposal = RemedyProposal(
        requirements=(requirement,),
        details=(detail,),
        step_down_requirements=build_step_down_requirements([requirement]),
    )
    changes = proposal.plan_changes(evidence)
    remedy = replace(
        build_remedy(proposal, changes, evidence, prices), make_it_last=None, infrastructure=None
    )
    return [remedy] if changes.now else []


def _compute_scan_rate(resource: Resource, consistency: Consistency, allowed_units: float) -> ScanRate | None:
    if allowed_units < compute_read_units(0, consistency):
        return None
    segment_count = min(
        math.ceil(allowed_units / MAX_WORKER_UNITS_PER_SECOND), math.ceil(resource.size_bytes / SEGMENT_BYTES)
    )
    units = min(math.floor(allowed_units) or 0.5, segment_count * MAX_WORKER_UNITS_PER_SECOND)
    blocks_per_page = units / segment_count / PAGES_PER_SECOND // compute_read_units(0, consistency)
    page_bytes = min(MAX_PAGE_BYTES, UNIT_BYTES[READ] * max(MIN_BLOCKS_PER_PAGE, blocks_per_page))
    page_limit = max(1, int(page_bytes * resource.item_count / resource.size_bytes))
    return ScanRate(
        units,
        segment_count,
        page_limit,
        math.ceil(compute_read_units(resource.size_bytes, consistency) / units),
    )
