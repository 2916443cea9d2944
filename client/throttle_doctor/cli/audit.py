"""The `audit` command."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from throttle_doctor import api
from throttle_doctor.api.files import read_text
from throttle_doctor.cli import options, parsers
from throttle_doctor.cli.exit_status import exit_on_failure
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.cli.progress import show_progress
from throttle_doctor.formatting import escape_unprintable
from throttle_doctor.model.level import Level
from throttle_doctor.output.audit import print_audit
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.risks.report import Report

if TYPE_CHECKING:
    import boto3

_COMMENT = re.compile(r"(^|\s)#.*")


@click.command("audit")
@click.argument("tables", metavar="[TABLE]...", nargs=-1)
@click.option(
    "--template",
    type=options.FILE_PATH,
    help="Judge a deploy: a CloudFormation, SAM or CDK template, or the output of `terraform show -json`.",
)
@click.option("--stack", metavar="NAME", help="The stack that the template will be deployed to.")
@click.option(
    "--parameter",
    "parameters",
    type=parsers.parse_parameter,
    multiple=True,
    metavar="NAME=VALUE",
    help="A value for one of the template's parameters. Repeat it for more.",
)
@click.option("--offline", is_flag=True, help="Check the template's settings alone, without AWS.")
@click.option("--times", type=float, metavar="N", help="Say what breaks first at N times the peak.")
@options.fail_on_option
@click.option("--accept", multiple=True, metavar="ID", help="A risk that must not fail the run. Repeatable.")
@click.option(
    "--accept-from", type=options.FILE_PATH, help="A file of such ids, one a line, with # comments."
)
@options.all_option
@options.end_of_week_option
@options.prices_option
@options.json_option
@options.region_option
@options.profile_option
def command(
    tables: Sequence[str],
    template: Path | None,
    stack: str | None,
    parameters: Sequence[tuple[str, str]],
    offline: bool,
    times: float | None,
    fail_on: Level | None,
    accept: Sequence[str],
    accept_from: Path | None,
    show_all: bool,
    at: datetime | None,
    prices: Prices,
    as_json: bool,
    region: str | None,
    profile: str | None,
) -> None:
    """List what is likely to throttle next.

    Holds the busiest five minutes of the last week against today's limits, or against those that a template
    would deploy. TABLE is a name or an ARN. With none, every table in the Region or the template is audited.
    """
    report = api.audit(
        tables,
        template=template,
        parameters=dict(parameters),
        stack=stack,
        offline=offline,
        times=times,
        accept=[*accept, *(_read_accepted_ids(accept_from) if accept_from else ())],
        at=at,
        prices=prices,
        region=region,
        session=None if offline else _create_session(profile),
        progress=show_progress,
    )
    if as_json:
        print_json(report)
    else:
        print_audit(report, show_all=show_all, with_ids=fail_on is not None)
    _exit_with_report_status(report, fail_on)


def _create_session(profile: str | None) -> boto3.Session:
    from throttle_doctor.api.session import create_session  # boto3 is slow to import.

    return create_session(profile)


def _read_accepted_ids(path: Path) -> Iterator[str]:
    lines = (_COMMENT.sub("", line).strip() for line in read_text(path).splitlines())
    return filter(None, lines)


def _exit_with_report_status(report: Report, fail_on: Level | None) -> None:
    for unused_id, closest_id in report.unused_acceptances.items():
        hint = f"Did you mean {closest_id}?" if closest_id else "If that risk is gone, remove it."
        click.echo(escape_unprintable(f"Warning: nothing matches the accepted {unused_id}. {hint}"), err=True)
    errors = [f"Could not audit {error}" for error in report.errors]
    severities = (risk.severity for risk in report.risks if not risk.accepted)
    unevaluated_messages = [
        f"Could not judge {table.table}: {table.why}. To let it pass, accept {table.id}"
        for table in report.unjudged
        if not table.accepted
    ]
    exit_on_failure(errors, severities, fail_on, unevaluated_messages)
