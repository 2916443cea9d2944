"""Prints findings in a terminal, with color, a chart and every remedy's commands."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from throttle_doctor.formatting import escape_unprintable
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.remedy import InfrastructureSnippets
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.notifications.render.parts import (
    Caution,
    Command,
    Part,
    Section,
    drop_empty_sections,
    format_part,
    to_paragraphs,
)
from throttle_doctor.output import sparklines
from throttle_doctor.report.postmortem import PostMortem, build_postmortem_sections
from throttle_doctor.report.timeline import build_timelines

_SEVERITY_STYLE = {Level.HIGH: "bold red", Level.MEDIUM: "bold yellow", Level.LOW: "bold blue"}
_PART_STYLE: dict[type[Part], str] = {Command: "cyan", Caution: "yellow"}


def create_console() -> Console:
    # Soft wrapping keeps a long command on one line, so that it can be pasted.
    return Console(soft_wrap=True, markup=False, highlight=False, emoji=False)


def print_findings(findings: Sequence[Finding], evidence: Sequence[Evidence] = ()) -> None:
    console = create_console()
    tables_with_findings = {finding.ref for finding in findings}
    timelines_by_table = {
        table_evidence.table.ref: build_timelines(table_evidence, findings)
        for table_evidence in evidence
        if table_evidence.table.ref in tables_with_findings
    }
    for index, finding in enumerate(findings):
        if index:
            console.print()
        console.print(build_severity_title(finding.severity, f"{finding.table}: {finding.headline}"))
        timeline = timelines_by_table.get(finding.ref, {}).get(finding.scope)
        chart = (
            sparklines.render_chart(timeline, console.width, console.options.ascii_only) if timeline else []
        )
        opening, *other_sections = build_finding_sections(finding)
        print_sections(console, [opening])
        if chart:
            console.print("", *chart, sep="\n")
        print_sections(console, other_sections)
        if infrastructure := finding.remedies[0].infrastructure:
            _print_snippets(console, infrastructure)


def print_postmortem(postmortem: PostMortem) -> None:
    console = create_console()
    opening, *other_sections = build_postmortem_sections(postmortem)
    print_parts(console, opening.parts)
    print_sections(console, [*other_sections, Section("", to_paragraphs(filter(None, [postmortem.caption])))])
    console.print()


def _print_snippets(console: Console, infrastructure: InfrastructureSnippets) -> None:
    for tool, snippet in infrastructure.by_tool.items():
        console.print(f"\nTO MAKE IT LAST IN {tool.upper()}", style="bold")
        for code_line in snippet.splitlines():
            console.print(escape_unprintable(code_line), style="dim")


def build_severity_title(severity: Level, text: str) -> Text:
    return Text.assemble(
        (f"[{severity}]", _SEVERITY_STYLE[severity]), " ", (escape_unprintable(text), "bold")
    )


def print_sections(console: Console, sections: Iterable[Section]) -> None:
    """Print each non-empty section, preceded by a blank line."""
    for section in drop_empty_sections(sections):
        console.print()
        if section.heading:
            console.print(section.heading.upper(), style="bold")
        print_parts(console, section.parts)


def print_parts(console: Console, parts: Iterable[Part]) -> None:
    for part in parts:
        console.print(format_part(part), style=_PART_STYLE.get(type(part)))
