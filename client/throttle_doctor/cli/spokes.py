"""The `spokes` command, which lists the accounts and Regions that a hub monitors."""

from datetime import UTC, datetime

import click

from throttle_doctor.api._spokes import spokes
from throttle_doctor.api.session import create_session
from throttle_doctor.cli import options
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.output.spoke_list import format_spoke_table


@click.command("spokes")
@click.option("--stack", default=DEFAULT_STACK_NAME, show_default=True, help="The hub stack's name.")
@options.region_option
@options.profile_option
@options.json_option
def command(stack: str, region: str | None, profile: str | None, as_json: bool) -> None:
    """List a hub's spokes and their state."""
    result = spokes(stack=stack, region=region, session=create_session(profile))
    if as_json:
        print_json(result)
    elif result.spokes:
        click.echo(format_spoke_table(result.spokes, datetime.now(UTC)))
    else:
        click.echo("No spoke has reported to this hub. A new one does within five minutes.")
