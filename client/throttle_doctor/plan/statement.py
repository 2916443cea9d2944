"""Analyzes one execution of a PartiQL statement: its access type, capacity units and cost."""

from msgspec import Struct

from throttle_doctor.errors import BadArgumentError
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import READ, WRITE, Direction
from throttle_doctor.model.table import Table
from throttle_doctor.plan.indexes import (
    IndexEntry,
    WriteOperation,
    compute_index_entries,
    get_all_key_attributes,
    get_key_attributes,
)
from throttle_doctor.plan.item import quote_attribute_names
from throttle_doctor.plan.key_validation import find_case_mismatches, validate_item_keys
from throttle_doctor.plan.load import PlannedLoad, ReadOperation, resolve_item_size
from throttle_doctor.plan.partiql import writes
from throttle_doctor.plan.partiql.consumption import (
    describe_select_assumptions,
    describe_write_assumptions,
    estimate_read_operation,
    estimate_select_units,
    estimate_write_operation,
    estimate_write_units,
)
from throttle_doctor.plan.partiql.rewrite import Rewrite, find_rewrite
from throttle_doctor.plan.partiql.select import AccessType, plan_select
from throttle_doctor.plan.partiql.syntax import ParsedStatement, Verb
from throttle_doctor.plan.units import EstimateRange
from throttle_doctor.remediation.prices import Prices


class StatementPlan(Struct, frozen=True, kw_only=True):
    access: AccessType
    index: str | None
    verb: Verb
    reason: str  # explains `access`
    units: EstimateRange  # per execution, including the indexes
    cost: EstimateRange | None  # per execution, in dollars; None for a provisioned table
    notes: list[str]  # the assumptions behind `units`
    cautions: list[str]
    indexes: list[IndexEntry] = []  # for a write
    rewrite: Rewrite | None = None
    # For a scan with no rewrite: why each index with a matching key is unsuitable.
    near_misses: list[str] = []

    @property
    def direction(self) -> Direction:
        return READ if self.verb is Verb.SELECT else WRITE

    @property
    def severity(self) -> Level | None:
        """HIGH for a scan of any size, since its cost grows with the table, and otherwise None."""
        return Level.HIGH if self.access is AccessType.SCAN else None


def analyze_statement(
    table: Table, parsed: ParsedStatement, load: PlannedLoad, prices: Prices
) -> StatementPlan:
    if load.item:
        validate_item_keys(table, load.item, "The sample item")
    if parsed.verb is Verb.SELECT:
        return _analyze_select(table, parsed, load, prices)
    return _analyze_write(table, parsed, load, prices)


def estimate_operation(
    table: Table, parsed: ParsedStatement, load: PlannedLoad
) -> ReadOperation | WriteOperation:
    """Return the likely read or write of one execution, for planning a load of many executions."""
    if parsed.verb is Verb.SELECT:
        return estimate_read_operation(table, plan_select(table, parsed, load.consistency), load)
    if not writes.has_known_item_size(table, parsed):
        resolve_item_size(table, load)  # raises BadArgumentError if the item size is unknown
    return estimate_write_operation(table, parsed, load)


def _analyze_select(
    table: Table, parsed: ParsedStatement, load: PlannedLoad, prices: Prices
) -> StatementPlan:
    select_plan = plan_select(table, parsed, load.consistency)
    is_scan = select_plan.access is AccessType.SCAN
    if load.items_per_read and (is_scan or select_plan.has_full_primary_keys):
        raise BadArgumentError(
            "{items_per_read} is for a Query of many items. {reason}", reason=select_plan.reason
        )
    if is_scan and load.busiest_key_share:
        raise BadArgumentError("A scan has no {busiest_key}. {reason}", reason=select_plan.reason)
    units = estimate_select_units(table, select_plan, load)
    rewrite, near_misses = find_rewrite(table, parsed, load.consistency) if is_scan else (None, [])
    return StatementPlan(
        access=select_plan.access,
        index=parsed.index,
        verb=parsed.verb,
        reason=select_plan.reason,
        units=units,
        cost=units.scale_by(prices.get_request_unit_price(table, READ)) if table.on_demand else None,
        notes=list(describe_select_assumptions(table, select_plan, load)),
        cautions=select_plan.cautions,
        rewrite=rewrite,
        near_misses=near_misses,
    )


def _analyze_write(table: Table, parsed: ParsedStatement, load: PlannedLoad, prices: Prices) -> StatementPlan:
    writes.validate_write_statement(table, parsed)
    if load.specified_item_size and writes.has_known_item_size(table, parsed):
        raise BadArgumentError("The statement gives the whole item, so leave out {item} and {item_size}.")
    units = estimate_write_units(table, parsed, load)
    miscased_keys = find_case_mismatches(
        (assignment.path.attribute for assignment in parsed.assignments), get_all_key_attributes(table)
    )
    return StatementPlan(
        access=AccessType.GET,
        index=None,
        verb=parsed.verb,
        reason=f"It gives the whole primary key: {quote_attribute_names(get_key_attributes(table))}.",
        units=units,
        cost=units.scale_by(prices.get_request_unit_price(table, WRITE)) if table.on_demand else None,
        notes=list(describe_write_assumptions(table, parsed, load)),
        cautions=[
            f"Names are case-sensitive, so it does not write the key {quote_attribute_names([key])}."
            for key in miscased_keys
        ],
        indexes=compute_index_entries(table, estimate_write_operation(table, parsed, load)),
    )
