"""Prints the result of `plan` in a terminal."""

from collections.abc import Sequence

from rich.text import Text

from throttle_doctor.notifications.render.parts import Section
from throttle_doctor.output.plan import launch, scan, statement
from throttle_doctor.output.terminal import create_console, print_sections
from throttle_doctor.plan.launch import Launch
from throttle_doctor.plan.request import OneStatement
from throttle_doctor.plan.scan import Scan


def print_plan(plan: Launch | Scan | OneStatement) -> None:
    if isinstance(plan, Scan):
        _print_titled_sections(scan.build_title(plan), scan.build_sections(plan))
        return
    if plan.statement:
        _print_titled_sections(
            statement.build_title(plan.statement, plan.table),
            statement.build_sections(plan.statement, plan.other_region),
        )
    if isinstance(plan, Launch):
        if plan.statement:
            create_console().print()
        _print_titled_sections(launch.build_title(plan), launch.build_sections(plan))


def _print_titled_sections(title: Text, sections: Sequence[Section]) -> None:
    console = create_console()
    console.print(title)
    print_sections(console, sections)
