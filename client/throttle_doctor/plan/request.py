"""The request type of `plan`, and its dispatch to the launch, bulk load, scan or statement planner."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.errors import BadArgumentError
from throttle_doctor.formatting import format_rate
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import Table
from throttle_doctor.plan.bulk import (
    IMPORT_DURATION_THRESHOLD,
    BulkLoadPlan,
    choose_write_rate,
    compute_safe_write_rate,
    describe_import_options,
)
from throttle_doctor.plan.launch import Launch, plan_launch
from throttle_doctor.plan.load import PlannedLoad
from throttle_doctor.plan.partiql.select import AccessType
from throttle_doctor.plan.partiql.syntax import ParsedStatement, Verb
from throttle_doctor.plan.scan import Scan, plan_scan
from throttle_doctor.plan.statement import StatementPlan, analyze_statement, estimate_operation
from throttle_doctor.plan.temporary_load import LoadTiming
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.risks.usage import TableUsage

# A longer load is not a realistic plan, and its end could overflow `datetime`.
MAX_LOAD_DURATION = timedelta(days=3_650)


class PlanRequest(Struct, frozen=True, kw_only=True):
    load: PlannedLoad
    now: datetime
    scan: bool = False
    statement: ParsedStatement | None = None
    items: int = 0  # the item count of a bulk load
    start: datetime | None = None
    end: datetime | None = None  # the end of an event
    by: datetime | None = None  # a bulk load's deadline

    @property
    def has_rate(self) -> bool:
        return bool(self.load.reads or self.load.writes or self.items)


class OneStatement(Struct, frozen=True, kw_only=True):
    """The plan for a statement with no request rate, which does not depend on the table's traffic."""

    table: str
    region: str
    severity: Level | None
    statement: StatementPlan
    other_region: bool  # this Region's prices are unavailable, so us-east-1's are used
    gaps: Sequence[str] = ()


def plan_statement(table: Table, parsed: ParsedStatement, load: PlannedLoad, prices: Prices) -> OneStatement:
    statement = analyze_statement(table, parsed, load, prices)
    return OneStatement(
        table=table.name,
        region=table.ref.region,
        severity=statement.severity,
        statement=statement,
        other_region=prices.uses_fallback_region(table),
    )


def plan_with_traffic(table_usage: TableUsage, request: PlanRequest, prices: Prices) -> Launch | Scan:
    """Plan a scan, or a load on top of the traffic in `table_usage`, as `request` specifies."""
    table, load = table_usage.evidence.table, request.load
    if request.scan:
        return plan_scan(table_usage, load.read_index, load.consistency, prices)
    if not request.statement:
        return _plan_load(table_usage, load, request, prices)
    statement = analyze_statement(table, request.statement, load, prices)
    launch = _plan_load(
        table_usage,
        replace(load, operation=estimate_operation(table, request.statement, load)),
        request,
        prices,
    )
    assumptions = launch.assumptions
    if statement.units.likely is None and statement.access is AccessType.QUERY:
        assumptions = [
            "Each key has one item. If it has more, say how many with --items-per-read.",
            *assumptions,
        ]
    severity = statement.severity or launch.severity
    return replace(launch, statement=statement, severity=severity, assumptions=assumptions)


def _plan_load(table_usage: TableUsage, load: PlannedLoad, request: PlanRequest, prices: Prices) -> Launch:
    start = request.start or request.now
    if request.items:
        return _plan_bulk_load(table_usage, load, request, start, prices)
    timing = LoadTiming(request.now, start, request.end - start) if request.end else None
    return plan_launch(table_usage, load, prices, timing)


def _plan_bulk_load(
    table_usage: TableUsage, load: PlannedLoad, request: PlanRequest, start: datetime, prices: Prices
) -> Launch:
    safe_rate = compute_safe_write_rate(table_usage, load)
    rate = load.writes or choose_write_rate(
        request.items, safe_rate, request.by - start if request.by else None
    )
    seconds = request.items / rate
    if seconds > MAX_LOAD_DURATION.total_seconds():
        raise BadArgumentError(
            "At {pace} a second, that many items take over ten years. Check {items}, or pass {by}.",
            pace=format_rate(rate),
        )
    timing = LoadTiming(request.now, start, timedelta(seconds=seconds))
    launch = plan_launch(table_usage, replace(load, writes=rate), prices, timing)

    should_suggest_import = rate > safe_rate or timing.duration > IMPORT_DURATION_THRESHOLD
    imports = []
    if should_suggest_import and _has_only_puts(request):
        imports = list(describe_import_options(table_usage.evidence.table))
    bulk = BulkLoadPlan(
        items=request.items,
        per_second=rate,
        safe_per_second=safe_rate,
        scaled_per_second=compute_safe_write_rate(table_usage, load, after_scaling=True),
        seconds=math.ceil(seconds),
        by=request.by,
        imports=imports,
    )
    return replace(launch, bulk=bulk)


def _has_only_puts(request: PlanRequest) -> bool:
    """Return whether the load consists of plain puts, the only writes that an import can replace."""
    is_insert = request.statement is None or request.statement.verb is Verb.INSERT
    return is_insert and not (request.load.changed_attributes or request.load.transactional_writes)
