"""Ends a command with the exit status for its errors and for --fail-on."""

from collections.abc import Iterable, Sequence

import click

from throttle_doctor.formatting import escape_unprintable
from throttle_doctor.model.level import Level


def exit_on_failure(
    errors: Sequence[str],
    severities: Iterable[Level],
    fail_on: Level | None,
    unevaluated_messages: Sequence[str] = (),
) -> None:
    """Print `errors` and exit with 2, or exit with 1 if any of `severities` reaches `fail_on`.

    An unevaluated table is not an error, but it cannot pass a check: with `fail_on`, its status is 2.
    """
    for error in [*errors, *(unevaluated_messages if fail_on else ())]:
        click.echo(f"Error: {escape_unprintable(error)}", err=True)
    if errors:
        raise SystemExit(2)
    if fail_on and any(severity.reaches(fail_on) for severity in severities):
        raise SystemExit(1)
    if fail_on and unevaluated_messages:
        raise SystemExit(2)
