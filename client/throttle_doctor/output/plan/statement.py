"""Formats a PartiQL statement's plan: its access type, its cost per run, and how to avoid a scan."""

from collections.abc import Callable, Iterator

from rich.text import Text

from throttle_doctor.notifications.render.parts import Caution, Command, Paragraph, Part, Section, to_bullets
from throttle_doctor.output.plan.formatting import (
    build_verdict_title,
    format_amount,
    format_cost,
    format_units,
)
from throttle_doctor.plan.partiql.rewrite import Rewrite
from throttle_doctor.plan.partiql.select import AccessType
from throttle_doctor.plan.partiql.syntax import Verb
from throttle_doctor.plan.statement import StatementPlan
from throttle_doctor.plan.units import EstimateRange
from throttle_doctor.remediation.prices import format_price_note

# A lower cost is shown per million runs.
MIN_PER_RUN_PRICE_DOLLARS = 0.01


def build_title(statement: StatementPlan, table: str) -> Text:
    source = f"index {statement.index} of {table}" if statement.index else table
    color, action = {
        AccessType.GET: ("green", f"{'reads' if statement.verb is Verb.SELECT else 'writes'} one item of"),
        AccessType.QUERY: ("green", "is a Query of"),
        AccessType.SCAN: ("red", "is a full Scan of"),
    }[statement.access]
    return build_verdict_title(statement.access, color, f"This {statement.verb.upper()} {action} {source}")


def build_sections(statement: StatementPlan, other_region: bool) -> list[Section]:
    return [
        Section("", [Paragraph(statement.reason), *map(Caution, statement.cautions)]),
        Section(
            "One run",
            to_bullets(
                [
                    *_describe_cost(statement, other_region),
                    *_describe_index_units(statement),
                    *statement.notes,
                ]
            ),
        ),
        Section(
            "To avoid the scan",
            _build_scan_alternatives(statement) if statement.access is AccessType.SCAN else [],
        ),
    ]


def _describe_cost(statement: StatementPlan, other_region: bool) -> Iterator[str]:
    noun = "unit" if statement.units.most == 1 else "units"
    yield f"It takes {_format_range(statement.units, format_amount, f'{statement.direction} {noun}')}."
    if not statement.cost:
        yield "Those come out of provisioned capacity, so they have no price of their own."
        return
    if statement.cost.least >= MIN_PER_RUN_PRICE_DOLLARS:
        cost = _format_range(statement.cost, format_cost, "each time")
    else:
        cost = _format_range(statement.cost.scale_by(1e6), format_cost, "for a million runs")
    yield f"On-demand, that is {cost}{format_price_note(other_region)}."


def _format_range(value_range: EstimateRange, format_value: Callable[[float], str], unit_label: str) -> str:
    if value_range.least == value_range.most:
        return f"{format_value(value_range.most)} {unit_label}"
    likely = f", and likely {format_value(value_range.likely)}" if value_range.likely else ""
    return f"{format_value(value_range.least)} to {format_value(value_range.most)} {unit_label}{likely}"


def _describe_index_units(statement: StatementPlan) -> Iterator[str]:
    for entry in statement.indexes:
        share = f"{format_units(entry.units)} of that" if entry.units else "nothing"
        yield f"Index {entry.index} takes {share}: {entry.reason}."


def _build_scan_alternatives(statement: StatementPlan) -> list[Part]:
    if statement.rewrite:
        return _build_rewrite_parts(statement.rewrite)
    reasons = statement.near_misses or [
        "No index that exists would serve. Give a partition key with = or IN, or add an index that has one."
    ]
    return to_bullets([*reasons, "If it has to scan, --scan gives a pace that spares live traffic."])


def _build_rewrite_parts(rewrite: Rewrite) -> list[Part]:
    if rewrite.index:
        introduction = (
            f"PartiQL uses only the index that a statement names. This is a Query of {rewrite.index}:"
        )
    else:
        introduction = "This reads the table by its key:"
    return [Paragraph(introduction), Command(rewrite.statement), *map(Caution, rewrite.cautions)]
