"""Runs a selftest: creates the table, throttles it until every step is observed, and cleans up."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

from throttle_doctor.aws.clients import AWS_ERRORS, describe_error, is_access_denied
from throttle_doctor.formatting import capitalize_first
from throttle_doctor.selftest import assumptions, roles
from throttle_doctor.selftest.cleanup import ResourceCleaner
from throttle_doctor.selftest.report import (
    CheckStatus,
    SelftestCheck,
    SelftestReport,
    SelftestResult,
    UndeletedResource,
    make_failed_outcome,
)
from throttle_doctor.selftest.state import SelftestState
from throttle_doctor.selftest.steps import STEPS, SelftestStep

POLL_INTERVAL = timedelta(seconds=10)

# Tolerate transient errors, so that a dropped connection does not abort a ten-minute run.
MAX_FAILED_POLLS = 6

# A page that is resolved immediately may never notify the responder.
MIN_PAGE_DURATION = timedelta(minutes=1)


class SelftestProgressReporter(Protocol):
    def report_waiting(self, steps: Sequence[str], elapsed: timedelta) -> None: ...
    def report_check(self, check: SelftestCheck) -> None: ...
    def report_cleanup(self) -> None: ...


def run_selftest(state: SelftestState, progress: SelftestProgressReporter) -> SelftestReport:
    error = None
    try:
        state.resources.create_all()
        _poll_steps(state, progress)
        _finish_checks(state, progress)
    except AWS_ERRORS as failure:
        error = f"{capitalize_first(describe_error(failure))}."
    finally:
        progress.report_cleanup()
        undeleted = ResourceCleaner(state.resources, state.clock).delete_resources()
    return _build_report(state, error, undeleted)


def _poll_steps(state: SelftestState, progress: SelftestProgressReporter) -> None:
    failed_polls = 0
    # Stop at the first access denial, because the remaining steps would only time out.
    while not (state.denials or state.clock.is_interrupted) and (pending_steps := _list_pending_steps(state)):
        now = state.clock.now()
        progress.report_waiting([step.name for step in pending_steps], now - state.started_at)
        try:
            if _needs_load(state):
                state.load.run_until(now + POLL_INTERVAL)
            _wait_until(state, now + POLL_INTERVAL)
            _probe_steps(state, progress)
            failed_polls = 0
        except AWS_ERRORS as error:
            failed_polls += 1
            if is_access_denied(error) or failed_polls > MAX_FAILED_POLLS:
                raise
            _wait_until(state, now + POLL_INTERVAL)


def _list_pending_steps(state: SelftestState) -> list[SelftestStep]:
    return [step for step in STEPS if _is_step_pending(state, step)]


def _is_step_pending(state: SelftestState, step: SelftestStep) -> bool:
    return step.name not in state.step_end_times and (
        step.prerequisite is None or state.has_passed(step.prerequisite)
    )


def _needs_load(state: SelftestState) -> bool:
    """Return whether the table is active, and the alarm step or the alert is still pending."""
    has_alert = state.incident is not None and state.incident.notification_state.last_alert_at is not None
    return state.has_passed("table") and not (has_alert and "alarm" in state.step_end_times)


def _wait_until(state: SelftestState, deadline: datetime) -> None:
    while (now := state.clock.now()) < deadline and not state.clock.is_interrupted:
        state.clock.sleep_until(min(deadline, now + timedelta(seconds=1)))


def _probe_steps(state: SelftestState, progress: SelftestProgressReporter) -> None:
    if state.has_passed("throttle"):
        state.incident = state.stack.store.find_latest_incident(state.plan.table)
        state.alarm_lines = state.logs.find_alarm_lines()
        state.denials = state.logs.find_denials()
    for step in STEPS:
        if not _is_step_pending(state, step):
            continue
        outcome, now = step.probe(state), state.clock.now()
        elapsed = now - (state.step_end_times[step.prerequisite] if step.prerequisite else state.started_at)
        if outcome is None and elapsed >= step.timeout:
            outcome = make_failed_outcome(step.explain_timeout(state))
        if outcome:
            state.step_end_times[step.name] = now
            seconds = None if outcome.status is CheckStatus.SKIPPED else round(elapsed.total_seconds())
            _record_check(state, progress, SelftestCheck(step.name, *outcome, seconds))


def _finish_checks(state: SelftestState, progress: SelftestProgressReporter) -> None:
    for step in STEPS:
        if step.name not in state.step_end_times:
            _record_check(state, progress, SelftestCheck(step.name, CheckStatus.SKIPPED, "Not reached."))
    if state.plan.should_page and state.has_passed("message"):
        _wait_until(state, state.step_end_times["message"] + MIN_PAGE_DURATION)
    if state.incident:
        state.evidence = state.stack.store.load_evidence(state.incident)
    _record_check(state, progress, SelftestCheck("role", *roles.check_roles(state)))


def _record_check(state: SelftestState, progress: SelftestProgressReporter, check: SelftestCheck) -> None:
    state.checks.append(check)
    progress.report_check(check)


def _build_report(
    state: SelftestState, error: str | None, undeleted: list[UndeletedResource]
) -> SelftestReport:
    failed_checks = tuple(
        dict.fromkeys(check.name for check in state.checks if check.status is CheckStatus.FAILED)
    )
    if error:
        result = SelftestResult.ERROR
    elif state.clock.is_interrupted and _list_pending_steps(state):
        result = SelftestResult.INTERRUPTED
    else:
        result = SelftestResult.FAILED if failed_checks else SelftestResult.PASSED

    seconds_to_alert = None
    if state.has_passed("message") and state.load.first_throttled_at:
        alert_latency = state.step_end_times["message"] - state.load.first_throttled_at
        seconds_to_alert = round(alert_latency.total_seconds())
    return SelftestReport(
        result=result,
        broken=failed_checks,
        error=error,
        stack=state.stack.name,
        account=state.stack.account,
        region=state.stack.region,
        table=state.plan.name,
        page=state.plan.should_page,
        checks=tuple(state.checks),
        seconds_to_alert=seconds_to_alert,
        assumptions=assumptions.evaluate_assumptions(state),
        left_behind=tuple(undeleted),
    )
