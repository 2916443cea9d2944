"""Implements `api.plan`."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

import boto3
from msgspec.structs import replace

from throttle_doctor.api.arguments import build_argument_error, resolve_week_end, to_string_list
from throttle_doctor.api.plan_arguments import check_amounts, check_plan_request, resolve_future_time
from throttle_doctor.api.session import open_clients
from throttle_doctor.api.targets import parse_target, resolve_single_region
from throttle_doctor.aws import tables
from throttle_doctor.errors import BadArgumentError, SourceFailed
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.plan.item import parse_item, validate_item_size
from throttle_doctor.plan.launch import Launch
from throttle_doctor.plan.load import PlannedLoad
from throttle_doctor.plan.partiql.parse import parse_statement
from throttle_doctor.plan.request import OneStatement, PlanRequest, plan_statement, plan_with_traffic
from throttle_doctor.plan.scan import Scan
from throttle_doctor.plan.units import Consistency
from throttle_doctor.remediation.prices import LIST_PRICES, Prices
from throttle_doctor.risks.fleet import FleetReader

# Not a `type` statement, which `typing.get_args` would not expand when schemas/ is generated.
PlanResult = Launch | Scan | OneStatement


def plan(
    table: str,
    *,
    reads: float = 0,
    writes: float = 0,
    total: bool = False,
    item: str | Mapping[str, Any] | None = None,
    item_size: int | None = None,
    consistency: Consistency | str = Consistency.EVENTUAL,
    index: str | None = None,
    items_per_read: int | None = None,
    transactional_writes: bool = False,
    changes: str | Iterable[str] = (),
    busiest_key: float = 0,
    scan: bool = False,
    statement: str | None = None,
    items: int = 0,
    by: datetime | timedelta | None = None,
    start: datetime | timedelta | None = None,
    end: datetime | timedelta | None = None,
    at: datetime | None = None,
    prices: Prices = LIST_PRICES,
    region: str | None = None,
    session: boto3.Session | None = None,
) -> PlanResult:
    """Check a planned load, estimate a PartiQL statement's cost, or compute the rate for a bulk load or scan.

    `reads` and `writes` are requests per second. `item` is a sample, as JSON text or a dict, and `item_size`
    is in bytes. `busiest_key` is a fraction, such as 0.05. A timedelta for `start` is relative to now, and
    one for `end` or `by` to the start. No item is read, and no statement is executed.
    """
    week_end = resolve_week_end(at)
    target = parse_target(table)
    check_amounts(reads=reads, writes=writes, items=items, item_size=item_size, items_per_read=items_per_read)
    if item is not None and item_size:
        raise BadArgumentError("Pass {item} or {item_size}, not both.")
    if not 0 <= busiest_key <= 1:
        raise build_argument_error("busiest_key", "must be a share from 0 to 1", busiest_key)
    if consistency not in list(Consistency):
        raise build_argument_error("consistency", "must be eventual, strong or transactional", consistency)
    validate_item_size(item_size or 0)
    load = PlannedLoad(
        reads=reads,
        writes=writes,
        item=None if item is None else parse_item(item),
        item_bytes=item_size,
        consistency=Consistency(consistency),
        items_per_read=items_per_read,
        read_index=index,
        transactional_writes=transactional_writes,
        changed_attributes=tuple(to_string_list(changes)),
        busiest_key_share=busiest_key,
        on_top=not total,
    )
    now = resolve_week_end(None)
    start_time = resolve_future_time("start", start, after=now)
    request = PlanRequest(
        load=load,
        now=now,
        scan=scan,
        statement=None if statement is None else parse_statement(statement),
        items=items,
        start=start_time,
        end=resolve_future_time("end", end, after=start_time or now),
        by=resolve_future_time("by", by, after=start_time or now),
    )
    check_plan_request(request, target.name)

    has_load_by_direction = {READ: bool(reads or scan), WRITE: bool(writes or items)}
    with open_clients(session, resolve_single_region([target], region)) as clients:
        description = tables.describe_table(clients, target.name)
        target.require_account(description.ref.account)
        if request.statement and not request.has_rate:
            return plan_statement(description, request.statement, load, prices)
        fleet = FleetReader(clients, week_end, lambda _, scope: has_load_by_direction[scope.direction])
        usages = list(fleet.collect_usage([description], whole_region=False))
    if fleet.errors:
        raise SourceFailed(f"Cannot plan for {fleet.errors[0]}")
    return replace(plan_with_traffic(usages[0], request, prices), gaps=fleet.gaps)
