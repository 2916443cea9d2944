"""python -m benchmarks [SECTION]..."""

import os
import platform
import sys
from importlib import import_module

import click

# Each names a module in benchmarks/sections that defines `measure_rows`.
SECTIONS = (
    "calls",
    "diagnosis",
    "commands",
    "explain",
    "api",
    "findings",
    "imports",
    "handlers",
    "backlog",
    "cost",
)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
def main(sections: tuple[str, ...]) -> None:
    """Print a Markdown table for each section, or for all. Exits with 1 if a target is missed."""
    click.echo(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    missed_targets = []
    for name in sections or SECTIONS:
        section = import_module(f"benchmarks.sections.{name}")
        click.echo(f"\n## {name}\n\n{section.__doc__}\n")
        for index, row in enumerate(section.measure_rows()):
            cells = row.cells
            if index == 0:
                click.echo(f"| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
            click.echo(f"| {' | '.join(cells.values())} |")
            missed_targets += [
                f"{row.name}: {target}" for target, is_met in row.targets.items() if not is_met
            ]
    for missed_target in missed_targets:
        click.echo(f"Missed a target. {missed_target}", err=True)
    sys.exit(1 if missed_targets else 0)


if __name__ == "__main__":  # a section may start subprocesses that import this module
    main()
