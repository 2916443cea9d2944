"""Shows a command's progress on stderr."""

import sys
from collections.abc import Iterable

import click

from throttle_doctor.formatting import format_count


def show_progress[T](tables: Iterable[T], total: int, label: str) -> Iterable[T]:
    """Wrap `tables` in a progress bar, or print one line if stderr is not a terminal."""
    if total <= 1:
        return tables
    text = f"{label} {format_count(total, 'table')}..."
    if not sys.stderr.isatty():
        click.echo(text, err=True)
        return tables

    from rich.console import Console  # rich is slow to import.
    from rich.progress import track

    return track(tables, text, total, console=Console(stderr=True), transient=True)
