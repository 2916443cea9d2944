"""Validates the arguments of `plan`, individually and in combination, before any AWS call."""

from datetime import datetime, timedelta

from throttle_doctor.api.arguments import build_argument_error, to_utc, validate_duration
from throttle_doctor.errors import BadArgumentError, BadInput
from throttle_doctor.formatting import format_datetime
from throttle_doctor.plan.item import quote_attribute_names
from throttle_doctor.plan.load import PlannedLoad
from throttle_doctor.plan.partiql.syntax import ParsedStatement, Verb
from throttle_doctor.plan.request import PlanRequest
from throttle_doctor.plan.units import Consistency

# Far above any real table's load. Larger values overflow the arithmetic.
MAX_AMOUNT = 1e13

# A later time is probably a mistyped year.
MAX_TIME_AHEAD = timedelta(days=366)


def check_amounts(**amounts: float | None) -> None:
    for argument, amount in amounts.items():
        if amount is not None and not (isinstance(amount, int | float) and 0 <= amount <= MAX_AMOUNT):
            raise build_argument_error(argument, "must be a number from 0 to ten trillion", amount)


def resolve_future_time(
    argument: str, value: datetime | timedelta | None, after: datetime
) -> datetime | None:
    """Return `value` as a timestamp later than `after`. A timedelta is relative to `after`."""
    if value is None:
        return None
    if isinstance(value, timedelta):
        offset = validate_duration(argument, value)
    else:
        offset = to_utc(argument, value) - after
    if offset > MAX_TIME_AHEAD:
        raise build_argument_error(argument, "can be at most a year away", value)
    if offset <= timedelta():
        raise build_argument_error(argument, f"must be after {format_datetime(after)} UTC", value)
    return after + offset


def check_plan_request(request: PlanRequest, table: str) -> None:
    if request.scan:
        _check_scan(request)
        return
    if not (request.has_rate or request.statement):
        raise BadArgumentError(
            "Give the load with {reads} or {writes}, or pass {statement}, {items} or {scan}."
        )
    _check_times(request)
    if request.items and (request.load.reads or not request.load.on_top):
        raise BadArgumentError(
            "{items} are written on top of today's traffic, so they take no {reads} or {total}."
        )
    if request.statement:
        _check_statement(request, request.statement, table)
    else:
        _check_directions(request.load, has_reads=bool(request.load.reads), has_writes=_has_writes(request))


def _has_writes(request: PlanRequest) -> bool:
    return bool(request.load.writes or request.items)


def _check_scan(request: PlanRequest) -> None:
    load = PlannedLoad(read_index=request.load.read_index, consistency=request.load.consistency)
    if request != PlanRequest(load=load, now=request.now, scan=True):
        raise BadArgumentError(
            "{scan} describes no load: of those options it takes only {index} and {consistency}."
        )


def _check_times(request: PlanRequest) -> None:
    if request.by and not request.items:
        raise BadArgumentError(
            "{by} is the deadline of a bulk load, so it needs {items}. An event has an {end}."
        )
    if request.by and request.load.writes:
        raise BadArgumentError("Pass {writes} or {by}, not both: each sets the pace.")
    if request.end and request.items:
        raise BadArgumentError("A bulk load ends when its {items} are written. Give its deadline with {by}.")
    if request.start and not (request.end or request.items):
        raise BadArgumentError("An event needs an {end} as well as a {start}.")
    if request.end and not request.has_rate:
        raise BadArgumentError("Give the event's load with {reads} or {writes}.")


def _check_statement(request: PlanRequest, statement: ParsedStatement, table: str) -> None:
    load, is_select = request.load, statement.verb is Verb.SELECT
    if statement.table != table:
        hint = ' An index is written "table"."index".' if statement.table.startswith(f"{table}.") else ""
        actual, expected = quote_attribute_names([statement.table]), quote_attribute_names([table])
        raise BadInput(f"The statement is on {actual}, not {expected}.{hint}")
    if load.read_index or load.changed_attributes:
        raise BadArgumentError(
            "A {statement} names its own index and changes, so it takes no {index} or {changes}."
        )
    if is_select and (_has_writes(request) or load.transactional_writes):
        raise BadArgumentError("A SELECT writes nothing. Give its rate with {reads}.")
    if not is_select and load.reads:
        raise BadArgumentError(
            "This statement writes. Give its rate with {writes}, or its number with {items}."
        )
    if not request.has_rate and (load.busiest_key_share or not load.on_top):
        raise BadArgumentError("{busiest_key} and {total} describe a rate, so they need {reads} or {writes}.")
    _check_directions(load, has_reads=is_select, has_writes=not is_select)


def _check_directions(load: PlannedLoad, *, has_reads: bool, has_writes: bool) -> None:
    describes_reads = load.read_index or load.items_per_read or load.consistency is not Consistency.EVENTUAL
    if describes_reads and not has_reads:
        raise BadArgumentError(
            "{consistency}, {index} and {items_per_read} describe reads, so they need {reads}. "
            "Writes have {transactional_writes}."
        )
    if (load.transactional_writes or load.changed_attributes) and not has_writes:
        raise BadArgumentError("{transactional_writes} and {changes} describe writes, so they need {writes}.")
