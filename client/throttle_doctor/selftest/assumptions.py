"""Evaluates the assumptions in docs/unconfirmed.md that a selftest can observe.

Each predicate returns True if confirmed, False if refuted, and None if unobserved.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from throttle_doctor.aws.clients import TIMEOUT_REASON
from throttle_doctor.model.attribution import AttributionSource
from throttle_doctor.model.time_series import PUBLISHING_DELAY_MINUTES
from throttle_doctor.selftest.inspection import HUB_ALARM
from throttle_doctor.selftest.report import Assumption, AssumptionStatus
from throttle_doctor.selftest.state import SelftestState
from throttle_doctor.selftest.steps import WRITE_ALARMS

_STATUS_BY_RESULT = {
    True: AssumptionStatus.CONFIRMED,
    False: AssumptionStatus.REFUTED,
    None: AssumptionStatus.UNOBSERVED,
}


def _has_step_passed(name: str, state: SelftestState) -> bool | None:
    if state.has_failed(name):
        return False
    return state.has_passed(name) or None


def _are_metrics_timely(state: SelftestState) -> bool | None:
    if state.metric_delay is None:
        return _has_step_passed("metric", state)
    return state.metric_delay <= timedelta(minutes=PUBLISHING_DELAY_MINUTES)


def _does_alarm_detect_new_table(state: SelftestState) -> bool | None:
    return _has_step_passed("alarm", state) if all(map(state.stack.find_alarm, WRITE_ALARMS)) else None


def _does_event_identify_table(state: SelftestState, is_index: bool) -> bool | None:
    """Never return False: the scope may not have throttled, or its event may still be in transit."""
    return (
        any(line.name_source == "event" and line.is_index == is_index for line in state.alarm_lines) or None
    )


def _is_contributor_lookup_allowed(state: SelftestState) -> bool | None:
    if any(denial.operation == "DescribeAlarmContributors" for denial in state.denials):
        return False
    return any(line.name_source == "lookup" for line in state.alarm_lines) or None


def _is_cloudtrail_timely(state: SelftestState) -> bool | None:
    if state.evidence is None:
        return None
    read_error = state.evidence.attribution.read_errors.get(AttributionSource.CLOUDTRAIL)
    if read_error is None:
        return True
    return False if read_error == TIMEOUT_REASON or "Read timeout" in read_error else None


def _is_missing_stack_recognized(state: SelftestState) -> bool | None:
    ownership = state.evidence.ownership if state.evidence else None
    return (ownership is not None and ownership.stack_error is None) or None


def _is_triggered_rules_published(state: SelftestState) -> bool | None:
    """Return True if the hub alarm is OK.

    It treats missing data as breaching, so only TriggeredRules can make it OK.
    """
    alarm = state.stack.find_alarm(HUB_ALARM)
    return (alarm is not None and alarm["StateValue"] == "OK") or None


# The names are stable, and the claims must match docs/unconfirmed.md.
ASSUMPTIONS: dict[str, tuple[str, Callable[[SelftestState], bool | None]]] = {
    "load-throttles": (
        "A new table with 1 WCU refuses the selftest's writes.",
        partial(_has_step_passed, "throttle"),
    ),
    "metrics-are-prompt": (
        "A new table's first throttles show within 3 minutes of their minute's end.",
        _are_metrics_timely,
    ),
    "alarm-sees-new-table": (
        "The stack's Metrics Insights alarms see a new table's series within 15 minutes.",
        _does_alarm_detect_new_table,
    ),
    "table-event": (
        "A table's contributor event matches the rule, and names the table.",
        partial(_does_event_identify_table, is_index=False),
    ),
    "index-event": (
        "A GSI's contributor event matches the rule, and names the table.",
        partial(_does_event_identify_table, is_index=True),
    ),
    "contributors-allowed": (
        "The role's actions allow DescribeAlarmContributors.",
        _is_contributor_lookup_allowed,
    ),
    "roles-suffice": (
        "The roles allow a diagnosis and its message, under the AWS-managed key.",
        partial(_has_step_passed, "role"),
    ),
    "trail-is-prompt": (
        "A CloudTrail lookup over 7 days answers in time for a diagnosis.",
        _is_cloudtrail_timely,
    ),
    "table-without-stack": (
        "DescribeStackResources answers for a table in no stack in a way that reads as none.",
        _is_missing_stack_recognized,
    ),
    "triggered-rules": (
        "A hub's TriggeredRules is published by EventBusName and RuleName.",
        _is_triggered_rules_published,
    ),
}


def evaluate_assumptions(state: SelftestState) -> tuple[Assumption, ...]:
    return tuple(
        Assumption(name, claim, _STATUS_BY_RESULT[evaluate(state)])
        for name, (claim, evaluate) in ASSUMPTIONS.items()
    )
