"""The `demo` command, which runs the deployed handlers against a simulated account."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

import click

from throttle_doctor.cli import options
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.errors import BadInput
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.notifications.render.incident import summarize_incident
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.report.postmortem import build_postmortem, build_postmortem_sections


@click.command("demo")
@click.argument("scenario", default=next(iter(SCENARIOS)))
@click.option("--list", "list_only", is_flag=True, help="List the scenarios.")
@options.json_option
def command(scenario: str, list_only: bool, as_json: bool) -> None:
    """Run the whole pipeline on a simulated incident. No account needed.

    Shows the incident as it was stored, and the message as SNS delivered it.
    """
    if list_only:
        _print_scenarios(as_json)
        return
    name = scenario.strip().lower().replace("_", "-")
    if name not in SCENARIOS:
        raise BadInput(f"There is no scenario named {scenario!r}. Choose from: {', '.join(SCENARIOS)}.")
    if not (find_spec("moto") and find_spec("aws_lambda_powertools")):
        raise BadInput("The demo needs its extra: install throttle-doctor[demo].")

    click.echo(f"Simulating {name}: {SCENARIOS[name].description}", err=True)
    incident, delivered = _run_scenario(name)
    if as_json:
        print_json(
            {
                "incident": incident and summarize_incident(incident),
                "findings": incident.findings if incident else [],
                "messages": [
                    {"subject": message["Subject"], "body": message["Message"]} for message in delivered
                ],
            }
        )
        return
    click.secho("\nSTORED IN THE FINDINGS TABLE\n", bold=True)
    if incident:
        postmortem = build_postmortem(incident)._replace(advice=[])  # The delivered message has the advice.
        click.echo(format_plain_text(build_postmortem_sections(postmortem)))
    else:
        click.echo("Nothing: the table is healthy.")
    click.secho("\nDELIVERED THROUGH SNS\n", bold=True)
    for message in delivered:
        click.echo(f"{click.style('Subject: ' + message['Subject'], bold=True)}\n\n{message['Message']}")
    if not delivered:
        click.echo("Nothing.\n")
    click.echo("More scenarios: throttle-doctor demo --list", err=True)


def _print_scenarios(as_json: bool) -> None:
    if as_json:
        print_json({"scenarios": {name: scenario.description for name, scenario in SCENARIOS.items()}})
        return
    for name, scenario in SCENARIOS.items():
        click.echo(f"{name:{max(map(len, SCENARIOS))}}  {scenario.description}")


def _run_scenario(name: str) -> tuple[Incident | None, list[dict[str, Any]]]:
    # These modules require the `demo` extra.
    from throttle_doctor.demo.mock_aws import simulate_aws
    from throttle_doctor.demo.simulate import simulate_evidence
    from throttle_doctor.demo.stack import ACCOUNT, REGION, build_contributor_event, simulate_stack

    scenario, now = SCENARIOS[name], datetime.now(UTC)
    with _disable_logging(), simulate_aws() as mock_aws, simulate_stack(MIN_SEVERITY="low") as simulated:
        simulated.context.now = lambda: now
        table = mock_aws.seed_table(scenario, now, region=REGION, account_id=ACCOUNT)
        throttled_scopes = [
            metrics.scope
            for metrics in simulate_evidence(scenario, now).scope_metrics
            if metrics.get_events()
        ]
        click.echo(
            f"{'alarm' if throttled_scopes else 'sweep'} -> queue -> analyze -> table -> notify -> SNS",
            err=True,
        )
        for scope in throttled_scopes:
            simulated.enqueue_event(build_contributor_event(table, scope, now))
        if not throttled_scopes:
            simulated.invoke_sweep()
        simulated.drain_queue()
        return simulated.context.store.find_latest_incident(table), simulated.receive_notifications()


@contextmanager
def _disable_logging() -> Iterator[None]:
    """Disable logging, because the Lambda handlers log to stdout."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
