"""Prints findings on many tables: a ranked summary, then the worst few in detail.

Audits use the same layout.
"""

from collections.abc import Sequence
from itertools import islice

from rich.console import Console

from throttle_doctor.formatting import format_count, format_number, format_percent
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.table import TableRef
from throttle_doctor.notifications.render.parts import Paragraph, to_paragraphs
from throttle_doctor.output import terminal
from throttle_doctor.report.columns import align_columns, format_scope

# One detailed finding fills a screen, as do `MAX_SUMMARY_ROWS` rows.
MAX_TABLES_IN_DETAIL = 3
MAX_SUMMARY_ROWS = 25

type Row = tuple[str, ...]

_COLUMNS = ("SEVERITY", "TABLE", "THROTTLED", "REFUSED", "STATE", "CAUSE")


def print_overview(
    findings: Sequence[Finding], evidence: Sequence[Evidence], *, show_all: bool = False
) -> None:
    """Print `findings`, which are sorted worst first, with a summary table if they cover several tables."""
    findings_by_table: dict[TableRef, list[Finding]] = {}
    for finding in findings:
        findings_by_table.setdefault(finding.ref, []).append(finding)
    if len(findings_by_table) <= 1:
        terminal.print_findings(findings, evidence)
        return

    console = terminal.create_console()
    heading = f"{format_count(len(findings), 'finding')} on {len(findings_by_table):,} tables, worst first"
    print_summary_table(
        console, heading, _COLUMNS, [_build_row(finding) for finding in findings], show_all=show_all
    )
    if show_all or len(findings_by_table) <= MAX_TABLES_IN_DETAIL:
        terminal.print_findings(findings, evidence)
        return
    terminal.print_findings(
        [worst_finding for worst_finding, *_ in islice(findings_by_table.values(), MAX_TABLES_IN_DETAIL)],
        evidence,
    )
    console.print(f"\n{format_truncation_hint('finding', 'diagnose')}")


def print_summary_table(
    console: Console, heading: str, columns: Row, rows: Sequence[Row], *, show_all: bool
) -> None:
    console.print(heading, style="bold")
    shown_rows = rows if show_all else rows[:MAX_SUMMARY_ROWS]
    terminal.print_parts(console, to_paragraphs(align_columns([columns, *shown_rows])))
    if omitted_count := len(rows) - len(shown_rows):
        terminal.print_parts(console, [Paragraph(f"And {format_number(omitted_count)} more.")])
    console.print()


def format_truncation_hint(noun: str, command: str) -> str:
    return (
        f"That is the worst {noun} of each of the {MAX_TABLES_IN_DETAIL} worst tables. "
        f"For the rest, run {command} with a table's name or --all."
    )


def _build_row(finding: Finding) -> Row:
    is_throttled = bool(finding.throttle_events)
    return (
        finding.severity,
        finding.table,
        format_scope(finding.scope) if is_throttled else "nothing",
        "-" if finding.refused_share is None else format_percent(finding.refused_share),
        ("ongoing" if finding.ongoing else "over") if is_throttled else "-",
        finding.cause,
    )
