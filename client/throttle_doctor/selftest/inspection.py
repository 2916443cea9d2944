"""Runs the read-only checks of the stack, before any resource is created."""

from collections.abc import Iterator
from datetime import datetime

from throttle_doctor.formatting import format_list
from throttle_doctor.selftest import subscriptions
from throttle_doctor.selftest.report import (
    CheckOutcome,
    SelftestCheck,
    make_failed_outcome,
    make_passed_outcome,
    make_warning_outcome,
)
from throttle_doctor.selftest.stack import StackDescription

HEALTH_ALARMS = ("FailedWorkAlarm", "StuckQueueAlarm", "SilentSweepAlarm", "SilentNotifyAlarm")
HUB_ALARM = "NoSpokesAlarm"


def inspect_stack(stack: StackDescription, now: datetime) -> list[SelftestCheck]:
    outcomes_by_check = {
        "rule": [_check_alarm_rule(stack)],
        "subscription": subscriptions.check_topics(stack, now),
        "health": _check_health_alarms(stack),
        "scope": _check_coverage(stack),
    }
    return [
        SelftestCheck(name, *outcome) for name, outcomes in outcomes_by_check.items() for outcome in outcomes
    ]


def _check_alarm_rule(stack: StackDescription) -> CheckOutcome:
    events, name = stack.clients.events, stack.resources["ThrottleAlarmRule"]
    consequence = "so no alarm starts a diagnosis"
    try:
        state = events.describe_rule(Name=name)["State"]
    except events.exceptions.ResourceNotFoundException:
        return make_failed_outcome(f"The rule {name} has been deleted, {consequence}.")
    if state == "DISABLED":
        return make_failed_outcome(f"The rule {name} is disabled, {consequence}.")
    work_queue = stack.build_queue_arn(stack.resources["WorkQueue"].rpartition("/")[2])
    if work_queue not in (target["Arn"] for target in events.list_targets_by_rule(Rule=name)["Targets"]):
        return make_failed_outcome(f"The rule {name} does not target the work queue, {consequence}.")
    return make_passed_outcome("The rule for alarms is enabled, and targets the work queue.")


def _check_health_alarms(stack: StackDescription) -> list[CheckOutcome]:
    names = (*HEALTH_ALARMS, HUB_ALARM) if stack.is_hub else HEALTH_ALARMS
    problems, alarms_without_data = [], []
    for name in names:
        alarm = stack.find_alarm(name)
        if alarm is None:
            problems.append(f"{name} has been deleted.")
        elif alarm["StateValue"] == "ALARM":
            problems.append(f"{name} is in alarm. {alarm.get('AlarmDescription', '')}")
        elif not alarm["ActionsEnabled"] or stack.resources["HealthTopic"] not in alarm["AlarmActions"]:
            problems.append(f"{name} would not publish to the health topic. See that its actions are on.")
        elif alarm["StateValue"] == "INSUFFICIENT_DATA":
            alarms_without_data.append(name)
    if problems:
        return list(map(make_failed_outcome, problems))
    if alarms_without_data:
        alarm_list = format_list(alarms_without_data)
        return [make_warning_outcome(f"No data yet for {alarm_list}. A new stack's alarms first warm up.")]
    return [make_passed_outcome(f"All {len(names)} health alarms are OK.")]


def _check_coverage(stack: StackDescription) -> Iterator[CheckOutcome]:
    """Yield a warning for each part of the stack's configuration that a passing selftest does not cover."""
    include, exclude = (stack.parameters[name].strip() for name in ("IncludeTables", "ExcludeTables"))
    if include not in ("", "*") or exclude:
        yield make_warning_outcome(
            f"The scratch table is exempt from IncludeTables ({include or '*'}) and ExcludeTables "
            f"({exclude or 'none'}), so see for yourself that they let your tables through."
        )
    if stack.is_hub:
        yield make_warning_outcome(
            "Only the hub's own account and Region are tested. See `throttle-doctor spokes` too."
        )
