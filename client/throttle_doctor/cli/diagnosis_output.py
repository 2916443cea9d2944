"""Outputs a diagnosis: prints it to the terminal, or writes the --html report."""

from collections.abc import Sequence
from pathlib import Path

import click

from throttle_doctor.api.collected import Collected
from throttle_doctor.api.files import write_bytes
from throttle_doctor.findings.diagnosis import Diagnosis
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.report.postmortem import PostMortem


def print_caveat(collected: Collected) -> None:
    if collected.caveat:
        click.echo(collected.caveat, err=True)


def print_diagnosis(diagnosis: Diagnosis, collected: Collected, *, show_all: bool = False) -> None:
    from throttle_doctor.output import overview  # rich is slow to import.

    overview.print_overview(diagnosis.findings, collected.evidence, show_all=show_all)
    lines = collected.describe_tables_without_findings(diagnosis)
    lines += [f"Could not check: {gap}" for gap in diagnosis.gaps]
    if lines:
        click.echo("\n".join(["", *lines] if diagnosis.findings else lines))


def write_html_report(
    path: Path,
    findings: Sequence[Finding],
    evidence: Sequence[Evidence],
    gaps: Sequence[str] = (),
    postmortem: PostMortem | None = None,
) -> None:
    from throttle_doctor.report.html import render_report  # Only this needs Jinja.

    write_bytes(path, render_report(findings, evidence, gaps, postmortem).encode())
    click.echo(f"Wrote the report to {path}.", err=True)
