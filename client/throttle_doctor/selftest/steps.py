"""Defines the steps from a throttle to a delivered alert, each with a probe and a timeout explanation."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from throttle_doctor.aws.alarms import iter_alarm_contributors
from throttle_doctor.aws.discovery import LIST_METRICS_DELAY
from throttle_doctor.aws.metrics import build_scope_query, fetch_series
from throttle_doctor.formatting import format_count, format_name, format_number
from throttle_doctor.incidents.history import NotificationType
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Period, to_datetime
from throttle_doctor.notifications.policy import LATE_METRICS_TIMEOUT
from throttle_doctor.selftest.load import MIN_THROTTLE_EVENTS_PER_MINUTE
from throttle_doctor.selftest.report import (
    CheckOutcome,
    make_failed_outcome,
    make_passed_outcome,
    make_skipped_outcome,
)
from throttle_doctor.selftest.resources import INDEX_NAME
from throttle_doctor.selftest.state import SelftestState

WRITE_ALARMS = ("TableWritesAlarm", "IndexWritesAlarm")

# The sweep runs every five minutes, and its job may wait in the queue.
SWEEP_TIMEOUT = timedelta(minutes=6)


class SelftestStep(NamedTuple):
    name: str
    prerequisite: str | None
    timeout: timedelta  # measured from the end of `prerequisite`
    probe: Callable[[SelftestState], CheckOutcome | None]  # returns None while the step is pending
    explain_timeout: Callable[[SelftestState], str]  # called when `timeout` expires


def _probe_table(state: SelftestState) -> CheckOutcome | None:
    return make_passed_outcome(f"{state.plan.name} is active.") if state.resources.is_table_active() else None


def _explain_table_timeout(_: SelftestState) -> str:
    return "DynamoDB has not finished creating the table. Try again."


def _probe_throttle(state: SelftestState) -> CheckOutcome | None:
    return make_passed_outcome("DynamoDB refuses its writes.") if state.load.throttled_count else None


def _explain_throttle_timeout(state: SelftestState) -> str:
    write_count = format_number(state.load.accepted_count)
    return f"DynamoDB accepted all {write_count} writes, so the stack went untested."


def _probe_metric(state: SelftestState) -> CheckOutcome | None:
    now, scopes = state.clock.now(), (CapacityScope(None, WRITE), CapacityScope(INDEX_NAME, WRITE))
    queries = [build_scope_query(state.plan.name, scope, "{}ThrottleEvents") for scope in scopes]
    metrics = fetch_series(state.stack.clients, queries, Period(state.started_at, now).minutes)
    throttled_minutes = [
        minute for series in metrics.series.values() for minute, events in series.items() if events
    ]
    if not throttled_minutes:
        return None
    state.metric_delay = now - to_datetime(min(throttled_minutes) + 1)
    return make_passed_outcome("CloudWatch shows the throttle events.")


def _explain_metric_timeout(state: SelftestState) -> str:
    return f"CloudWatch shows none of the {format_number(state.load.throttled_count)} refused writes."


def _probe_alarm(state: SelftestState) -> CheckOutcome | None:
    stack = state.stack
    if stack.parameters["CreateAlarms"] != "true":
        return make_skipped_outcome("CreateAlarms is false, so the sweep has to find the table.")
    if float(stack.parameters["AlarmThreshold"]) > MIN_THROTTLE_EVENTS_PER_MINUTE:
        return make_skipped_outcome(
            "AlarmThreshold is more than the load is sure to reach, so the sweep may find it."
        )
    for name in WRITE_ALARMS:
        if stack.find_alarm(name) is None:
            return make_failed_outcome(f"{name} has been deleted.")
    for name in WRITE_ALARMS:
        alarm_contributors = iter_alarm_contributors(stack.clients, stack.resources[name])
        if state.plan.name in (contributor.get("TableName") for contributor in alarm_contributors):
            return make_passed_outcome(f"{name} went off for the table.")
    return None


def _explain_alarm_timeout(_: SelftestState) -> str:
    return f"Neither {' nor '.join(WRITE_ALARMS)} went off for the table. See their history in CloudWatch."


def _probe_trigger(state: SelftestState) -> CheckOutcome | None:
    if state.has_failed("rule"):
        return make_skipped_outcome("The rule is broken, so the sweep has to find the table.")
    if state.alarm_lines:
        return make_passed_outcome("The rule and the queue brought the alarm to analyze.")
    return None


def _explain_trigger_timeout(state: SelftestState) -> str:
    resources = state.stack.resources
    response = state.stack.clients.sqs.get_queue_attributes(
        QueueUrl=resources["WorkQueue"], AttributeNames=["ApproximateNumberOfMessages"]
    )
    if queued_count := int(response["Attributes"]["ApproximateNumberOfMessages"]):
        return (
            f"The work queue holds {format_count(queued_count, 'job')} that analyze has not taken. "
            "See that its event source mapping is enabled, and that its role may read the queue."
        )
    return (
        f"The rule {resources['ThrottleAlarmRule']} did not bring the alarm to analyze. "
        f"See its pattern, and the work queue's policy. {_describe_last_log_error(state, 'Analyze')}"
    )


def _probe_finding(state: SelftestState) -> CheckOutcome | None:
    incident = state.incident
    if incident and incident.findings:
        team = f", of team {format_name(incident.owner.team)}" if incident.owner.team else ""
        return make_passed_outcome(f"Incident {incident.id}{team}: {incident.headline}.")
    if incident and incident.analysis_failure and incident.analysis_failure.notified_at:
        return make_failed_outcome(_explain_finding_timeout(state))
    return None


def _explain_finding_timeout(state: SelftestState) -> str:
    if state.incident and state.incident.analysis_failure:
        return f"The analysis of the table failed. {state.incident.analysis_failure.reason}"
    if state.alarm_lines:
        return f"Analyze stored no finding. {_describe_last_log_error(state, 'Analyze')}"
    return f"The sweep did not bring the table to analyze. {_describe_last_log_error(state, 'Sweep')}"


def _probe_message(state: SelftestState) -> CheckOutcome | None:
    for notification in state.resources.receive_notifications():
        # A digest's attribute values are JSON arrays, so match by substring.
        values = {
            name: attribute["Value"] for name, attribute in notification.get("MessageAttributes", {}).items()
        }
        if state.plan.name in values.get("table", "") and NotificationType.OPENED in values.get("change", ""):
            topic_label = "alerts" if state.plan.should_page else "selftest"
            return make_passed_outcome(f"The {topic_label} topic delivered the alert.")
    return None


def _explain_message_timeout(state: SelftestState) -> str:
    if state.incident and not state.incident.notification_state.last_alert_at:
        return (
            f"No alert was written. The incident's severity is {state.incident.severity} and MinSeverity is "
            f"{state.stack.min_severity}. An alarm's mute window would also keep it back."
        )
    last_error = _describe_last_log_error(state, "Notify")
    return f"The alert was written, and waits for notify to send it. {last_error}"


def _describe_last_log_error(state: SelftestState, function: str) -> str:
    log_group = state.stack.resources[f"{function}Logs"]
    if not (errors := state.logs.find_errors(function)):
        return f"The log group {log_group} shows no error."
    last_line = errors[-1].exception.strip().rpartition("\n")[2]
    return f"The log group {log_group} says: {last_line or errors[-1].message}"


# Each step is listed after its prerequisite. `finding` does not depend on `alarm`, because the sweep may
# detect the table first.
STEPS = (
    SelftestStep("table", None, timedelta(minutes=3), _probe_table, _explain_table_timeout),
    SelftestStep("throttle", "table", timedelta(minutes=3), _probe_throttle, _explain_throttle_timeout),
    SelftestStep("metric", "throttle", timedelta(minutes=6), _probe_metric, _explain_metric_timeout),
    SelftestStep("alarm", "metric", LIST_METRICS_DELAY, _probe_alarm, _explain_alarm_timeout),
    SelftestStep("trigger", "alarm", timedelta(minutes=3), _probe_trigger, _explain_trigger_timeout),
    SelftestStep(
        "finding", "metric", LIST_METRICS_DELAY + SWEEP_TIMEOUT, _probe_finding, _explain_finding_timeout
    ),
    SelftestStep(
        "message", "finding", LATE_METRICS_TIMEOUT + SWEEP_TIMEOUT, _probe_message, _explain_message_timeout
    ),
)


def compute_max_duration() -> timedelta:
    """Return the longest total timeout of any chain of steps."""
    max_end_offsets: dict[str | None, timedelta] = {None: timedelta()}
    for step in STEPS:
        max_end_offsets[step.name] = max_end_offsets[step.prerequisite] + step.timeout
    return max(max_end_offsets.values())
