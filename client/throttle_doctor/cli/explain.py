"""The `explain` command."""

import shutil
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from pathlib import Path

import click

from throttle_doctor.api._explain import (
    LOG_ENCODING,
    LOG_ERROR_HANDLER,
    analyze_logs,
    collect_step_evidence,
    read_chunks,
)
from throttle_doctor.api.arguments import parse_time_zone
from throttle_doctor.cli import options
from throttle_doctor.cli.exit_status import exit_on_failure
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.cli.progress import show_progress
from throttle_doctor.errors import BadInput
from throttle_doctor.explain.next_steps import NextStep
from throttle_doctor.findings.diagnosis import Diagnosis
from throttle_doctor.output import explanation
from throttle_doctor.output.commands import format_next_step_command
from throttle_doctor.remediation.prices import Prices

_MAX_OUTPUT_WIDTH = 100


@click.command("explain")
@click.argument("files", metavar="[FILE|-]...", nargs=-1)
@click.option("--diagnose", is_flag=True, help="Also diagnose the tables and the time that it points to.")
@click.option(
    "--zone",
    type=parse_time_zone,
    default="UTC",
    metavar="ZONE",
    help="Of times that have none.  [default: UTC]",
)
@options.prices_option
@options.json_option
@options.region_option
@options.profile_option
def command(
    files: Sequence[str],
    diagnose: bool,
    zone: tzinfo,
    prices: Prices,
    as_json: bool,
    region: str | None,
    profile: str | None,
) -> None:
    """Say what an error text or a log proves, offline.

    FILE is a stack trace or a log from any SDK, or an export from CloudWatch Logs. With - or nothing,
    standard input is read.

    \b
      throttle-doctor explain app.log logs-insights-results.csv
      aws logs tail /aws/lambda/checkout --since 1h | throttle-doctor explain --diagnose
    """
    analysis = analyze_logs(map(_read_input_chunks, dict.fromkeys(files or ["-"])), zone, region)
    diagnose_steps = analysis.diagnose_steps if diagnose else []

    if as_json:
        diagnoses = [_diagnose_step(step, profile, prices, should_print=False) for step in diagnose_steps]
        print_json(analysis.build_explanation(diagnoses, profile))
    else:
        width = min(shutil.get_terminal_size().columns, _MAX_OUTPUT_WIDTH)
        click.echo(
            explanation.format_explanation(analysis.counts, analysis.steps, analysis.now, width, profile)
        )
        diagnoses = []
        for step in diagnose_steps:
            click.secho(f"\n$ {format_next_step_command(step, analysis.now, profile)}", bold=True)
            diagnoses.append(_diagnose_step(step, profile, prices, should_print=True))

    if diagnose and not diagnose_steps:
        click.echo("The text points to nothing that diagnose can look at, so it was not run.", err=True)
    exit_on_failure([error for diagnosis in diagnoses for error in diagnosis.errors], (), fail_on=None)


def _diagnose_step(step: NextStep, profile: str | None, prices: Prices, *, should_print: bool) -> Diagnosis:
    # Imported here so that the command starts faster without --diagnose.
    from throttle_doctor.api.session import create_session
    from throttle_doctor.cli import diagnosis_output

    collected = collect_step_evidence(step, lambda: create_session(profile), show_progress)
    diagnosis_output.print_caveat(collected)
    diagnosis = collected.diagnose(prices)
    if should_print:
        diagnosis_output.print_diagnosis(diagnosis, collected)
    return diagnosis


def _read_input_chunks(file: str) -> Iterator[str]:
    name = "standard input" if file == "-" else repr(file if len(file) < 200 else f"{file[:60]}...")
    try:
        with click.open_file(file, encoding=LOG_ENCODING, errors=LOG_ERROR_HANDLER) as stream:
            if stream.isatty():
                click.echo("Paste the error, then press Ctrl-D on a new line.", err=True)
            chunks = read_chunks(stream, name)
            first_chunk = next(chunks, "")
            if not first_chunk:  # A failed export leaves an empty file.
                click.echo(f"There is nothing in {name}.", err=True)
                return
            yield first_chunk
            yield from chunks
    except OSError as error:
        is_pasted_text = " " in file and not Path(file).suffix[1:].isalnum()
        hint = " To explain the text itself, pipe it in." if is_pasted_text else ""
        raise BadInput(f"Cannot read {name}: {error.strerror}.{hint}") from error
