"""The `findings` commands, which query and mute the incidents that the stack has stored."""

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from throttle_doctor.api import findings, incident_filters, incident_queries, mutes
from throttle_doctor.api.collected import Collected
from throttle_doctor.api.deployed_stack import open_deployed_stack
from throttle_doctor.api.session import create_session
from throttle_doctor.cli import options, parsers
from throttle_doctor.cli.diagnosis_output import write_html_report
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.errors import BadInput
from throttle_doctor.findings.incident_detail import build_incident_detail
from throttle_doctor.findings.listing import build_listing
from throttle_doctor.formatting import format_datetime
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model.level import Level
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.output import ranking, terminal
from throttle_doctor.output.incident_list import (
    format_incident_table,
    format_incidents_csv,
    format_table_cell,
)
from throttle_doctor.output.markdown import format_markdown
from throttle_doctor.output.mute_list import format_mute_table
from throttle_doctor.report.postmortem import build_postmortem

type CommandFunction = Callable[..., Any]


def _add_common_options(function: CommandFunction) -> CommandFunction:
    stack_option = click.option(
        "--stack", default=DEFAULT_STACK_NAME, show_default=True, help="The stack's name."
    )
    return options.json_option(stack_option(options.region_option(options.profile_option(function))))


def _add_filter_options(function: CommandFunction) -> CommandFunction:
    for option in (
        click.option("--limit", type=click.IntRange(min=1), help="At most this many."),
        click.option(
            "--at", type=parsers.parse_timestamp, metavar="TIME", help="The end of that time, if not now."
        ),
        click.option(
            "--since", type=parsers.parse_duration, metavar="LENGTH", help="In this time, such as 30d."
        ),
        click.option("--table-region", metavar="REGION", help="Only this Region's. --region is the stack's."),
        click.option("--account", metavar="ID", help="Only this account's, where a hub watches several."),
        click.option("--team", help="Only this team's, in any letter case. `unowned` means those with none."),
    ):
        function = option(function)
    return function


@click.group("findings")
def command() -> None:
    """List, rank, show and mute the incidents that the stack has stored."""


@command.command("list")
@click.option("--open", "only_open", is_flag=True, help="Only those that the stack is still following.")
@click.option("--table", help="Only this table's, by name, ACCOUNT/REGION/NAME or ARN.")
@click.option("--cause", help="Only those with this cause, such as hot_key.")
@click.option("--severity", type=click.Choice(Level, case_sensitive=False), help="Only this severe or worse.")
@_add_filter_options
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@_add_common_options
def list_incidents(
    limit: int | None,
    as_csv: bool,
    as_json: bool,
    stack: str,
    region: str | None,
    profile: str | None,
    **filters: Any,
) -> None:
    """List incidents, newest first: by default the open ones and those of the last 7 days."""
    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    selection = incident_filters.build_selection(**filters)
    session = create_session(profile)
    with incident_queries.open_incident_query(selection, limit, stack, region, session) as matches:
        if as_json:
            print_json(build_listing(matches.incidents))
        elif as_csv:
            click.echo(format_incidents_csv(matches.incidents), nl=False)
        elif text := format_incident_table(matches.incidents, matches.stack_location):
            click.echo(text)
        else:
            click.echo("No incidents match.", err=True)


@command.command("summary")
@_add_filter_options
@_add_common_options
def summarize_incidents(
    since: timedelta | None, as_json: bool, profile: str | None, **arguments: Any
) -> None:
    """Rank the last 30 days' tables by harm, with their causes, teams and the raises still in place."""
    table_ranking = findings.summary(
        since=since or findings.DEFAULT_SUMMARY_PERIOD, session=create_session(profile), **arguments
    )
    if as_json:
        print_json(table_ranking)
    else:
        click.echo(format_plain_text(ranking.build_sections(table_ranking)))


@command.command("show")
@click.argument("incident_or_table")
@click.option("--episode", type=int, metavar="N", help="This episode's finding, not the worst's.")
@click.option("--save", type=options.FILE_PATH, help="Save the evidence, for `diagnose --from FILE`.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@options.html_option
@_add_common_options
def show_incident(
    incident_or_table: str,
    episode: int | None,
    save: Path | None,
    markdown: bool,
    report_path: Path | None,
    as_json: bool,
    stack: str,
    region: str | None,
    profile: str | None,
) -> None:
    """Show an incident's post-mortem. A table's name means its latest incident."""
    if as_json and markdown:
        raise click.UsageError("Choose one of --json and --markdown.")
    stored = incident_queries.load_incident(
        incident_or_table, episode, stack, region, create_session(profile), with_evidence=True
    )
    primary_evidence = [stored.evidence[0]] if stored.evidence[0] else []
    postmortem = build_postmortem(stored.incident, stored.muted_until, stored.episode)

    if save:
        if not primary_evidence:
            raise BadInput(f"No evidence is stored for incident {stored.incident.id}.")
        Collected(tuple(primary_evidence)).save(save)
        click.echo(f"Saved the evidence to {save}.", err=True)
    if report_path:
        write_html_report(report_path, stored.findings, primary_evidence, postmortem=postmortem)
    if as_json:
        print_json(build_incident_detail(stored))
    elif markdown:
        click.echo(format_markdown(postmortem, stored.findings))
    else:
        terminal.print_postmortem(postmortem)
        terminal.print_findings(stored.findings[:1], primary_evidence)
        for finding, evidence in zip(stored.findings[1:], stored.evidence[1:], strict=True):
            click.echo()
            terminal.print_findings([finding], [evidence] if evidence else primary_evidence)


@command.command("mute")
@click.argument("incident_or_table")
@click.option("--for", "duration", type=parsers.parse_duration, metavar="LENGTH", help="Such as 2h or 7d.")
@click.option("--until", type=parsers.parse_timestamp, metavar="TIME", help="Such as 2027-01-02T18:00Z.")
@click.option("--off", is_flag=True, help="End the mute now.")
@_add_common_options
def mute_notifications(
    incident_or_table: str,
    duration: timedelta | None,
    until: datetime | None,
    off: bool,
    as_json: bool,
    stack: str,
    region: str | None,
    profile: str | None,
) -> None:
    """Send no messages about an incident or a table for up to 30 days. Findings are still stored.

    A mute that is set during an incident ends if the severity rises.
    """
    if sum(map(bool, (duration, until, off))) != 1:
        raise click.UsageError("Give one of --for, --until and --off.")
    if end := duration or until:
        result = mutes.mute_notifications(incident_or_table, end, stack, region, create_session(profile))
    else:
        result = mutes.unmute_notifications(incident_or_table, stack, region, create_session(profile))

    mute, table_name = result.mute, format_table_cell(result.table, result.is_remote)
    if result.is_unknown_table:
        click.echo(f"No incident is stored for {table_name}; check the spelling.", err=True)
    if mute and not mute.set_by:
        click.echo("GetCallerIdentity failed, so the mute does not record who set it.", err=True)
    subject = f"Incident {result.incident_id} on {table_name}" if result.incident_id else table_name
    if as_json:
        print_json(
            {
                "account": result.table.account,
                "region": result.table.region,
                "table": result.table.name,
                "incident": result.incident_id,
                "muted_until": mute and mute.until,
                "max_severity": mute and mute.max_severity,
            }
        )
    elif mute:
        click.echo(f"{subject} is muted until {format_datetime(mute.until)} UTC. {_describe_severity(mute)}")
    else:
        click.echo(f"{subject} is not muted now.")


def _describe_severity(mute: Mute) -> str:
    if mute.max_severity is None:
        return "No incident is open, so the mute holds at any severity."
    if mute.max_severity is Level.HIGH:
        return "The severity is already high, so it cannot rise and end the mute."
    return f"The mute ends sooner if the severity rises above {mute.max_severity}."


@command.command("mutes")
@click.option("--table", help="Only this table's, by name, ACCOUNT/REGION/NAME or ARN.")
@_add_common_options
def list_mutes(table: str | None, as_json: bool, stack: str, region: str | None, profile: str | None) -> None:
    """List the mutes in force, with who set each one and when it ends."""
    with open_deployed_stack(stack, region, create_session(profile)) as deployed_stack:
        mute_list = mutes.list_active_mutes(deployed_stack, table)
    if as_json:
        print_json(mute_list)
    elif mute_list.mutes:
        click.echo(format_mute_table(mute_list.mutes, deployed_stack.location))
    else:
        click.echo("No mutes are in force.", err=True)
