"""The `mcp` command."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import click

from throttle_doctor.cli import options
from throttle_doctor.errors import BadInput
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.remediation.prices import Prices


@click.command("mcp")
@click.option(
    "--allow",
    "allowed",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="DIRECTORY",
    help="Tools may also read logs and templates in this directory, besides the working directory.",
)
@click.option(
    "--stack", default=DEFAULT_STACK_NAME, show_default=True, help="The stack's name, for findings."
)
@options.prices_option
@options.region_option
@options.profile_option
def command(
    allowed: Sequence[Path], stack: str, prices: Prices, region: str | None, profile: str | None
) -> None:
    """Serve read-only tools to a coding assistant, over stdio.

    It is for an MCP client to start. The tools are diagnose, explain, audit, plan and findings, and the
    values of keys are always masked.
    """
    if not find_spec("mcp"):
        raise BadInput("The MCP server needs its extra: install throttle-doctor[mcp].")
    # These modules require the `mcp` extra or import boto3.
    from throttle_doctor.mcp_server.allowed_paths import AllowedDirectories, get_default_directories
    from throttle_doctor.mcp_server.server import serve_stdio
    from throttle_doctor.mcp_server.tool import ServerConfig

    allowed_directories = AllowedDirectories([*get_default_directories(), *allowed])
    serve_stdio(
        ServerConfig(
            profile=profile,
            region=region,
            stack=stack,
            prices=prices,
            allowed_directories=allowed_directories,
        )
    )
