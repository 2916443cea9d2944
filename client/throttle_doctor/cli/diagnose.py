"""The `diagnose` command."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import click

from throttle_doctor.api._diagnose import PeriodTooOldError, collect_evidence, load_evidence
from throttle_doctor.api.collected import Collected
from throttle_doctor.api.targets import find_first_region, parse_targets
from throttle_doctor.cli import diagnosis_output, options, parsers
from throttle_doctor.cli.diagnosis_output import write_html_report
from throttle_doctor.cli.exit_status import exit_on_failure
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.cli.progress import show_progress
from throttle_doctor.errors import BadInput
from throttle_doctor.explain.next_steps import DEFAULT_PERIOD
from throttle_doctor.findings.diagnosis import Diagnosis
from throttle_doctor.model.level import Level
from throttle_doctor.model.owner import DEFAULT_TEAM_TAGS, parse_tag_keys
from throttle_doctor.output.commands import format_findings_list_command
from throttle_doctor.remediation.prices import Prices


@click.command("diagnose")
@click.argument("tables", metavar="[TABLE]...", nargs=-1)
@click.option(
    "--since", type=parsers.parse_duration, metavar="LENGTH", help="How far to look back.  [default: 1h]"
)
@click.option(
    "--at",
    type=parsers.parse_timestamp,
    metavar="TIME",
    help="The end of the period, in UTC unless it has a zone.",
)
@click.option("--save", type=options.FILE_PATH, help="Also save the evidence to this file.")
@click.option("--from", "source", type=options.FILE_PATH, help="Diagnose saved evidence, offline.")
@options.html_option
@options.all_option
@click.option("--show-keys", is_flag=True, help="Show hot keys' values, which are customer data.")
@click.option(
    "--team-tags",
    metavar="KEYS",
    default=",".join(DEFAULT_TEAM_TAGS),
    show_default=True,
    help="The tags that may name a table's team. The first that it has is used.",
)
@options.prices_option
@options.fail_on_option
@options.json_option
@options.region_option
@options.profile_option
def command(
    tables: Sequence[str],
    since: timedelta | None,
    at: datetime | None,
    save: Path | None,
    source: Path | None,
    report_path: Path | None,
    show_all: bool,
    show_keys: bool,
    team_tags: str,
    prices: Prices,
    fail_on: Level | None,
    as_json: bool,
    region: str | None,
    profile: str | None,
) -> None:
    """Say why tables are throttling, and what to do.

    TABLE is a name or an ARN. With none, every throttling table in the Region is diagnosed.
    """
    if report_path and any(path and path.resolve() == report_path.resolve() for path in (save, source)):
        raise BadInput(f"--html would overwrite the evidence in {report_path}. Give it another file.")
    if source and (since or at):
        raise BadInput("Saved evidence has its own period, so --from takes neither --since nor --at.")
    if source:
        collected = load_evidence(source, tables, show_keys=show_keys)
    else:
        collected = _collect_from_options(tables, since, at, show_keys, team_tags, region, profile)
    diagnosis_output.print_caveat(collected)
    diagnosis = collected.diagnose(prices)

    try:
        if as_json:
            print_json(diagnosis)
        else:
            diagnosis_output.print_diagnosis(diagnosis, collected, show_all=show_all)
    finally:  # Write the files even if stdout is closed, as by `| head`.
        _write_output_files(diagnosis, collected, save, report_path)
    exit_on_failure(diagnosis.errors, (finding.severity for finding in diagnosis.findings), fail_on)


def _collect_from_options(
    tables: Sequence[str],
    since: timedelta | None,
    at: datetime | None,
    show_keys: bool,
    team_tags: str,
    region: str | None,
    profile: str | None,
) -> Collected:
    from throttle_doctor.api.session import create_session  # boto3 is slow to import.

    try:
        return collect_evidence(
            tables,
            since=since or DEFAULT_PERIOD,
            at=at,
            show_keys=show_keys,
            team_tags=parse_tag_keys(team_tags),
            session=create_session(profile),
            region=region,
            progress=show_progress,
        )
    except PeriodTooOldError as error:
        targets = parse_targets(tables)
        names = [str(target) for target in targets]
        lookup_command = format_findings_list_command(
            names, error.period, region or find_first_region(targets), profile
        )
        raise BadInput(f"{error} Run: {lookup_command}") from error


def _write_output_files(
    diagnosis: Diagnosis, collected: Collected, evidence_path: Path | None, report_path: Path | None
) -> None:
    """Write the --save and --html files. If there is nothing to write, existing files are left unchanged."""
    if evidence_path and collected.evidence:
        collected.save(evidence_path)
    if report_path and not collected.failed:
        write_html_report(
            report_path, diagnosis.findings, collected.evidence, [*collected.gaps, *diagnosis.errors]
        )

    if evidence_path and not collected.evidence:
        click.echo(f"There is no evidence to save, so {evidence_path} was not written.", err=True)
    if report_path and collected.failed:
        click.echo(f"There is nothing to report, so {report_path} was not written.", err=True)
