"""Prints an audit report: a ranking, the worst risks with their best remedies, and the audit's coverage."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from rich.console import Console

from throttle_doctor.formatting import (
    escape_unprintable,
    format_count,
    format_dollars,
    format_list,
    format_number,
    format_rate,
)
from throttle_doctor.model.level import Level
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.notifications.render.parts import (
    Action,
    Command,
    Paragraph,
    Part,
    to_bullets,
    to_paragraphs,
)
from throttle_doctor.notifications.render.remedy import build_remedy_parts, format_cost_sentence
from throttle_doctor.output.overview import (
    MAX_TABLES_IN_DETAIL,
    Row,
    format_truncation_hint,
    print_summary_table,
)
from throttle_doctor.output.terminal import build_severity_title, create_console, print_parts
from throttle_doctor.report.columns import format_scope
from throttle_doctor.report.coverage import format_period
from throttle_doctor.risks.report import Report, Risk

_COLUMNS = ("SEVERITY", "TABLE", "ON", "PEAK", "LIMIT", "RISK")


def print_audit(report: Report, *, show_all: bool = False, with_ids: bool = False) -> None:
    console = create_console()
    tables = {risk.table for risk in report.risks}
    if len(tables) > 1 or (report.times and len(report.risks) > 1):
        _print_ranking(console, report, show_all)
    is_brief = len(tables) > MAX_TABLES_IN_DETAIL and not show_all
    _print_risk_details(console, _select_worst_risks(report.risks) if is_brief else report.risks, with_ids)
    if is_brief:
        console.print(format_truncation_hint("risk", "audit"))
    console.print(escape_unprintable(_format_result(report)), style="bold")
    print_parts(console, to_paragraphs(_describe_method(report)))


def _print_ranking(console: Console, report: Report, show_all: bool) -> None:
    if report.times:
        heading = f"What breaks first, up to {report.times:g} times the peak"
        rows = [
            (f"{risk.breaks_at:g}x" if risk.breaks_at else "-", *_build_row(risk)) for risk in report.risks
        ]
        print_summary_table(console, heading, ("BREAKS AT", *_COLUMNS), rows, show_all=show_all)
    else:
        print_summary_table(
            console, "Worst first", _COLUMNS, list(map(_build_row, report.risks)), show_all=show_all
        )


def _build_row(risk: Risk) -> Row:
    return (
        risk.severity,
        risk.table or "(the account)",
        format_scope(CapacityScope(risk.index, risk.direction)),
        "-" if risk.peak is None else format_rate(risk.peak),
        "-" if risk.capacity is None else format_number(risk.capacity),
        risk.risk + _format_accepted_suffix(risk),
    )


def _format_accepted_suffix(risk: Risk) -> str:
    return " (accepted)" if risk.accepted else ""


def _select_worst_risks(risks: Sequence[Risk]) -> list[Risk]:
    """Return the worst risk of each of the worst tables. Accepted risks rank after all others."""
    worst_by_table: dict[str | None, Risk] = {}
    for risk in sorted(risks, key=lambda risk: risk.accepted):
        worst_by_table.setdefault(risk.table, risk)
    return list(worst_by_table.values())[:MAX_TABLES_IN_DETAIL]


def _print_risk_details(console: Console, risks: Sequence[Risk], with_ids: bool) -> None:
    shown_remedies: defaultdict[str | None, list[Remedy]] = defaultdict(list)  # keyed by table name
    for risk in risks:
        console.print(
            build_severity_title(
                risk.severity, f"{risk.table or risk.region}: {risk.headline}{_format_accepted_suffix(risk)}"
            )
        )
        print_parts(console, _build_risk_parts(risk, shown_remedies[risk.table]))
        if with_ids and not risk.accepted:
            print_parts(console, [Paragraph(f"To live with it: --accept {shlex.quote(risk.id)}")])
        console.print()
        shown_remedies[risk.table] += risk.remedies


def _build_risk_parts(risk: Risk, shown_remedies: Collection[Remedy]) -> Iterator[Part]:
    yield from to_bullets(risk.why)
    if risk.diagnose:
        yield from (Paragraph("To see why it throttled:"), Command(risk.diagnose))
    for index, remedy in enumerate(risk.remedies):
        if not index:
            action, *other_parts = build_remedy_parts(remedy)
            if remedy in shown_remedies:
                yield Paragraph("Do this: the remedy above for this table covers it.")
            else:
                yield from (Action(f"Do this: {action.text}"), *other_parts)
        elif remedy not in shown_remedies:
            cost = f" {format_cost_sentence(remedy.cost)}" if remedy.cost else ""
            yield Paragraph(f"Or: {remedy.title}{cost}")


def _format_result(report: Report) -> str:
    target = report.template or report.region
    if not report.tables:
        has_no_tables = not (report.errors or report.unjudged or (report.template and report.gaps))
        return f"Audited no tables in {target}{': it has none' if has_no_tables else ''}."
    opening = f"Audited {format_count(report.tables, 'table')} in {target}"
    if report.times:
        opening += f" at {report.times:g} times the peak"
    if not report.risks:
        caveat = " in what could be read" if report.errors or report.gaps else ""
        return f"{opening}: no risks found{caveat}."
    severity_counts = Counter(risk.severity for risk in report.risks)
    counts = format_list(
        [f"{severity_counts[level]:,} {level}" for level in reversed(Level) if severity_counts[level]]
    )
    accepted_count = sum(risk.accepted for risk in report.risks)
    accepted_suffix = f", of which {format_number(accepted_count)} accepted" if accepted_count else ""
    return f"{opening}: {format_count(len(report.risks), 'risk')} ({counts}){accepted_suffix}."


def _describe_method(report: Report) -> Iterator[str]:
    if report.template and not report.period:
        yield "Offline, the settings are checked alone, and not against any traffic."
    elif report.template:
        stack = f"the stack {report.stack} and " if report.stack else ""
        yield f"It was compared with {stack}the live tables in {report.region}."
    if report.new_tables:
        yield f"New, so checked without traffic: {format_list(report.new_tables)}."
    if report.period and report.metric_series:
        cost = "under $0.01" if report.metric_cost < 0.01 else f"about {format_dollars(report.metric_cost)}"
        yield (
            f"Peaks are the busiest {report.peak_minutes} minutes of the {format_period(report.period)}. "
            f"Reading {format_number(report.metric_series)} metric series cost {cost}."
        )
    if report.times and report.tables:
        yield "This assumes no hot key, and time for auto scaling to follow. For a sudden rise, use plan."
    yield from (f"Could not check: {gap}" for gap in report.gaps)
