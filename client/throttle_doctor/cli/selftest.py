"""The `selftest` command, which tests a deployed stack end to end."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

import click

from throttle_doctor.api.deployed_stack import open_deployed_stack
from throttle_doctor.api.session import create_session
from throttle_doctor.cli import options
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.errors import BadInput
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.selftest import formatting
from throttle_doctor.selftest.clock import Clock
from throttle_doctor.selftest.inspection import inspect_stack
from throttle_doctor.selftest.plan import build_selftest_plan
from throttle_doctor.selftest.report import CheckStatus, SelftestCheck, SelftestReport, SelftestResult
from throttle_doctor.selftest.run import run_selftest
from throttle_doctor.selftest.stack import describe_stack
from throttle_doctor.selftest.state import SelftestState

EXIT_STATUS_BY_RESULT = {
    SelftestResult.PASSED: 0,
    SelftestResult.FAILED: 1,
    SelftestResult.ERROR: 2,
    SelftestResult.INTERRUPTED: 130,
}
CLEANUP_REQUIRED_EXIT_STATUS = 3

PROGRESS_INTERVAL = timedelta(seconds=30)

_COLOR_BY_STATUS = {CheckStatus.PASSED: "green", CheckStatus.WARNING: "yellow", CheckStatus.FAILED: "red"}
_STOP_SIGNALS = [
    stop_signal
    for stop_signal in signal.Signals
    if stop_signal.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
]


@click.command("selftest")
@click.option("--page", is_flag=True, help="Send the alert for real: to subscribers, chat and pagers.")
@click.option("--team", help="Tag the scratch table as this team's, so that --page reaches that team.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option("--stack", "name", default=DEFAULT_STACK_NAME, show_default=True, help="The stack's name.")
@options.region_option
@click.option("--profile", help="The AWS profile, which must be allowed to create a table and a queue.")
@options.json_option
def command(
    page: bool, team: str | None, yes: bool, name: str, region: str | None, profile: str | None, as_json: bool
) -> None:
    """Prove a deployed stack: throttle a scratch table, and wait for the alert.

    It says what it will create and asks first, and it removes all of that afterwards.

    Exit status: 0 passed, 1 something is broken, 2 it could not run, 3 you have something to remove,
    130 interrupted.
    """
    if not (yes or _can_prompt()):
        raise BadInput("The selftest creates a table, and there is no terminal to ask on. Pass --yes.")
    clock, reporter = Clock(), _ConsoleReporter(as_json)
    with _exit_on_interrupt():
        with open_deployed_stack(name, region, create_session(profile)) as deployed_stack:
            stack = describe_stack(deployed_stack, name)
            plan = build_selftest_plan(stack, page, team)
            inspection_checks = inspect_stack(stack, clock.now())

        for check in inspection_checks:
            reporter.report_check(check)
        reporter.print_text(f"\n{format_plain_text([formatting.build_plan_section(plan)])}\n")
        if not (yes or click.confirm("Go ahead?", err=True)):
            raise BadInput("Nothing was created, and the stack is untested.")

    with _intercept_stop_signals(clock):
        report = run_selftest(SelftestState(plan, inspection_checks, clock), reporter)
        reporter.print_text(f"\n{format_plain_text(formatting.build_result_sections(report))}")
        if as_json:
            print_json(report)
    raise SystemExit(_get_exit_status(report))


def _can_prompt() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _get_exit_status(report: SelftestReport) -> int:
    needs_cleanup = any(resource.command for resource in report.left_behind)
    return CLEANUP_REQUIRED_EXIT_STATUS if needs_cleanup else EXIT_STATUS_BY_RESULT[report.result]


@contextmanager
def _exit_on_interrupt() -> Iterator[None]:
    """Exit with 130 on an interrupt, before any resource exists. click's 1 would mean a broken stack."""
    try:
        yield
    except KeyboardInterrupt, click.Abort:
        raise SystemExit(EXIT_STATUS_BY_RESULT[SelftestResult.INTERRUPTED]) from None


@contextmanager
def _intercept_stop_signals(clock: Clock) -> Iterator[None]:
    """Make stop signals set `clock.is_interrupted` instead of exiting, so that cleanup always runs."""

    def handle_signal(*_: object) -> None:
        clock.is_interrupted = True

    previous_handlers = {
        stop_signal: signal.signal(stop_signal, handle_signal) for stop_signal in _STOP_SIGNALS
    }
    try:
        yield
    finally:
        for stop_signal, handler in previous_handlers.items():
            signal.signal(stop_signal, handler)


class _ConsoleReporter:
    """Prints the selftest's checks and progress. With --json, all of it goes to stderr."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._next_progress_at = PROGRESS_INTERVAL

    def print_text(self, text: str, is_progress: bool = False) -> None:
        with suppress(OSError):  # A closed terminal or pipe must not abort the cleanup.
            click.echo(text, err=self._as_json or is_progress)

    def report_check(self, check: SelftestCheck) -> None:
        self.print_text(
            click.style(formatting.format_check_line(check), fg=_COLOR_BY_STATUS.get(check.status))
        )

    def report_waiting(self, steps: Sequence[str], elapsed: timedelta) -> None:
        if elapsed >= self._next_progress_at:
            self._next_progress_at = elapsed + PROGRESS_INTERVAL
            self.print_text(
                click.style(formatting.format_waiting_line(steps, elapsed), dim=True), is_progress=True
            )

    def report_cleanup(self) -> None:
        self.print_text(
            "Cleaning up, which Ctrl-C does not stop. It can take a minute or two.", is_progress=True
        )
