"""Formats the output of `selftest`: the plan to confirm, the progress lines and the result."""

from collections.abc import Sequence
from datetime import timedelta

from throttle_doctor.formatting import escape_unprintable, format_duration, format_list
from throttle_doctor.notifications.render.parts import (
    Bullet,
    Caution,
    Command,
    Paragraph,
    Part,
    Section,
    to_bullets,
    to_paragraphs,
)
from throttle_doctor.selftest.load import WRITES_PER_SECOND
from throttle_doctor.selftest.plan import SelftestPlan
from throttle_doctor.selftest.report import (
    AssumptionStatus,
    SelftestCheck,
    SelftestReport,
    SelftestResult,
    UndeletedResource,
)
from throttle_doctor.selftest.steps import compute_max_duration


def build_plan_section(plan: SelftestPlan) -> Section:
    stack = plan.stack
    steps = [
        f"Create the table {plan.name}, with one index and 1 RCU and 1 WCU for each.",
        f"Create a queue of that name, and subscribe it to {plan.topic_arn}.",
        f"Write to that table {WRITES_PER_SECOND} times a second, until the stack raises an alert.",
        "Remove all three, even if you press Ctrl-C.",
    ]
    max_duration = format_duration(compute_max_duration())
    cost = Paragraph(
        f"Expect about 10 minutes, and at most {max_duration} before it cleans up. "
        "It costs about a cent, or $0.21 if CloudWatch bills two alarm series for a whole month."
    )
    if plan.should_page:
        recipients_note: Part = Caution(
            "The alert is a real one. It goes to every subscriber, chat channel and pager."
        )
    else:
        recipients_note = Paragraph(
            "The stack tells nobody: no email, chat message or event. With --page it would."
        )
    location = Paragraph(f"Stack {stack.name}, in account {stack.account} and {stack.region}.")
    return Section("What it will do", [location, *to_bullets(steps), cost, recipients_note])


def format_check_line(check: SelftestCheck) -> str:
    duration = "" if check.seconds is None else _format_seconds(check.seconds)
    return escape_unprintable(f"{check.status:<7}  {check.name:<12} {duration:>7}  {check.detail}")


def format_waiting_line(steps: Sequence[str], elapsed: timedelta) -> str:
    return f"Waiting for the {format_list(steps)}, {_format_seconds(round(elapsed.total_seconds()))} in."


def build_result_sections(report: SelftestReport) -> list[Section]:
    assumption_sections = [
        Section(
            f"Assumptions {status}",
            to_bullets(
                f"{assumption.name}: {assumption.claim}"
                for assumption in report.assumptions
                if assumption.status is status
            ),
        )
        for status in (AssumptionStatus.CONFIRMED, AssumptionStatus.REFUTED)
    ]
    undeleted_parts = [part for resource in report.left_behind for part in _build_undeleted_parts(resource)]
    closing_lines = [_format_result(report)]
    if not undeleted_parts:
        closing_lines.append("All that it created has been removed.")
    if report.result is SelftestResult.PASSED and not report.page:
        closing_lines.append("To test delivery to your inbox or pager too, run it with --page.")
    return [
        *assumption_sections,
        Section("Left behind", undeleted_parts),
        Section("", to_paragraphs(closing_lines)),
    ]


def _build_undeleted_parts(resource: UndeletedResource) -> list[Part]:
    commands = [Command(resource.command)] if resource.command else []
    return [Bullet(f"{resource.description}: {resource.reason}."), *commands]


def _format_result(report: SelftestReport) -> str:
    match report.result:
        case SelftestResult.PASSED:
            latency = _format_seconds(report.seconds_to_alert or 0)
            return f"Passed. The alert came {latency} after the first throttle."
        case SelftestResult.FAILED:
            return f"Failed: {format_list(report.broken)}."
        case SelftestResult.INTERRUPTED:
            return "Interrupted."
        case SelftestResult.ERROR:
            return f"The selftest's own call failed, so it could not finish. {report.error}"


def _format_seconds(seconds: int) -> str:
    return f"{seconds // 60}m {seconds % 60:02}s" if seconds >= 60 else f"{seconds}s"
