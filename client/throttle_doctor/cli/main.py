"""The CLI entry point. Command modules are imported lazily, so --help and `explain` do not import boto3."""

import importlib
import sys
from io import TextIOWrapper
from typing import cast

import click

from throttle_doctor.errors import BadArgumentError, DoctorError

# Each key names a module in this package that defines `command`.
COMMANDS = {
    "demo": "Run the whole pipeline on a simulated incident. No account needed.",
    "diagnose": "Say why tables are throttling, and what to do.",
    "findings": "List, rank, show and mute the incidents that the stack has stored.",
    "selftest": "Prove a deployed stack, by throttling a scratch table.",
    "explain": "Say what an error text or a log proves, offline.",
    "audit": "List what is likely to throttle next.",
    "plan": "Check a planned load, an event, a PartiQL statement or a scan.",
    "mcp": "Serve read-only tools to a coding assistant, over stdio.",
    "spokes": "List the accounts and Regions that a hub watches, and their state.",
}


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"throttle_doctor.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except DoctorError as error:
            message = (
                error.format_message(_to_option_name) if isinstance(error, BadArgumentError) else str(error)
            )
            click.echo(f"Error: {message}", file=sys.stderr)
            ctx.exit(2)


def _to_option_name(argument: str) -> str:
    return "--" + argument.replace("_", "-")


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="throttle-doctor")
def main() -> None:
    """Tells you why a DynamoDB table is throttling, and which fix will work.

    It never changes a table of yours, or looks at its items. `selftest` makes a scratch table of its own,
    and asks first.
    """
    # On Windows, a pipe or a file uses the local code page, which may not be able to encode a key's name.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
