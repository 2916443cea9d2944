"""Analyzes one table: polls it, diagnoses it if the poll shows a change, and stores the result."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from msgspec import Struct

from throttle_doctor.aws.clients import AWS_ERRORS, describe_error
from throttle_doctor.aws.collect import collect_evidence
from throttle_doctor.aws.poll import poll_table
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.errors import DoctorError, SourceFailed, TableNotFound
from throttle_doctor.handlers import spokes
from throttle_doctor.handlers.context import AppContext
from throttle_doctor.handlers.incident_writer import IncidentWriter
from throttle_doctor.handlers.jobs import (
    AnalyzeTableJob,
    enqueue_catch_up,
    schedule_owner_resolution,
    schedule_reanalysis,
)
from throttle_doctor.handlers.locations import get_reachable_clients, is_monitored_table
from throttle_doctor.incidents import backlog, lifecycle, polling
from throttle_doctor.incidents.continuation import is_table_recreated
from throttle_doctor.incidents.episode_findings import DiagnosisRequest, PeriodDiagnosis, TableAnalysis
from throttle_doctor.incidents.failure_severity import estimate_failure_severity
from throttle_doctor.incidents.incident import Incident, IncidentStatus
from throttle_doctor.incidents.lifecycle import CloseReason, IncidentTransition
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.logs import logger
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import Period
from throttle_doctor.model.truncation import restrict_evidence
from throttle_doctor.storage.transactions import WriteConflictError
from throttle_doctor.triggers.trigger import Trigger

# Several alarms fire for one incident, and metrics change only once a minute. The interval is measured from
# the job's `due_at`, so several jobs for one table in a backlog cost one analysis.
MIN_ANALYSIS_INTERVAL = timedelta(seconds=30)

# A failure's severity uses the latest incident with episodes among this many.
MAX_HISTORY_INCIDENTS = 5


class JobResult(Struct, frozen=True):
    """The result of a job, which is logged and returned to a direct invocation."""

    table: TableRef
    result: str
    incident: str | None = None
    findings: tuple[Finding, ...] = ()


def analyze_table(app: AppContext, job: AnalyzeTableJob, force_diagnosis: bool = False) -> JobResult:
    """Run `job` and log its result. `force_diagnosis` diagnoses even if a poll, or no work, would suffice."""
    table = job.trigger.table
    log_keys = {"account": table.account, "region": table.region, "table": table.name}
    with logger.append_context_keys(**log_keys, source=job.trigger.source, look=job.attempt):
        result = _poll_or_diagnose(app, job, force_diagnosis)
        causes = [finding.cause for finding in result.findings]
        logger.info("Analysis finished", result=result.result, incident=result.incident, causes=causes)
    return result


def catch_up_table(app: AppContext, table: TableRef) -> None:
    """Store one step of the table's backlog, and enqueue the next. The queue retries a failed step."""
    writer = IncidentWriter(app, table)
    if not is_monitored_table(app, table) or (step := backlog.find_next_step(writer.latest_incident)) is None:
        return
    clients = get_reachable_clients(app, table.account, table.region)
    try:
        evidence = collect_evidence(
            clients, table.name, step, show_keys=app.settings.show_keys, team_tags=app.settings.team_tag_keys
        )
    except TableNotFound:
        return
    analysis = TableAnalysis(evidence, diagnose_table(evidence, app.prices), "the backlog")
    # A concurrent job that stored this step also enqueues the next one.
    if backlog.find_next_step(app.store.find_latest_incident(table)) != step:
        return
    incident = writer.save_transition(_bind_analysis(app, backlog.apply_step, analysis), evidence)
    logger.info("Backlog step stored", table=table.name, start=step.start, end=step.end)
    if incident and incident.backlog:
        enqueue_catch_up(app, table)


def _poll_or_diagnose(app: AppContext, job: AnalyzeTableJob, force_diagnosis: bool) -> JobResult:
    trigger, table = job.trigger, job.trigger.table
    writer = IncidentWriter(app, table)
    latest, now = writer.latest_incident, writer.now
    if not is_monitored_table(app, table):
        writer.save_transition(lambda latest: lifecycle.close_incident(latest, CloseReason.EXCLUDED, now))
        return JobResult(table, "not watched")
    if trigger.muted_until:
        mute = Mute(
            trigger.muted_until,
            by_alarm=True,
            scopes=trigger.muted_scopes,
            set_by=trigger.muted_by,
            set_at=now,
        )
        app.store.save_mute(table, mute)

    may_skip_diagnosis = (
        not force_diagnosis and latest and set(trigger.rejected_updates) <= set(latest.rejected_updates)
    )
    try:
        if latest and may_skip_diagnosis:
            if _is_job_redundant(latest, job, now):
                return JobResult(table, "examined already", latest.id)
            if result := _try_poll(app, job, writer, latest):
                return result
        return _diagnose_and_store(app, job, writer)
    except TableNotFound:
        writer.save_transition(lambda latest: lifecycle.close_incident(latest, CloseReason.DELETED, now))
        return JobResult(table, "no such table")
    except (WriteConflictError, *AWS_ERRORS):  # the findings table failed, and the queue will retry the job
        raise
    except Exception as error:
        # Whatever the error, the table may be throttling, so record a failure that names it.
        logger.exception("Table analysis failed")
        result = _record_analysis_failure(app, job, writer, error)
        if not isinstance(error, SourceFailed):
            raise
        return result


def _is_job_redundant(latest: Incident, job: AnalyzeTableJob, now: datetime) -> bool:
    if not polling.is_already_tracked(latest, job.trigger.last_throttles):
        return False
    if not latest.is_tracked:
        return True  # the sweep keeps reporting a throttle for hours after it was counted
    # The sweep tracks this incident, so skipping a trigger can delay a notification but not lose it.
    was_recently_analyzed = (
        latest.analyzed_at is not None and job.due_at - latest.analyzed_at < MIN_ANALYSIS_INTERVAL
    )
    # An alarm on a lagging index's table is the first sign of back pressure.
    is_new_scope = job.trigger.by_alarm and any(
        scope not in latest.latest_episodes or not latest.latest_episodes[scope].ongoing
        for scope in job.trigger.last_throttles
    )
    return (
        latest.status is IncidentStatus.OPEN
        and not is_new_scope
        and was_recently_analyzed
        and not lifecycle.has_future_timestamp(latest, now)
    )


def _try_poll(
    app: AppContext, job: AnalyzeTableJob, writer: IncidentWriter, latest: Incident
) -> JobResult | None:
    """Poll the table.

    Return None if a diagnosis is required: the poll shows a change, or a notification is due.
    """
    trigger, table, now = job.trigger, job.trigger.table, writer.now
    is_scope_unknown = not trigger.observations and (trigger.by_alarm or bool(trigger.rejected_updates))
    poll_plan = polling.plan_poll(
        latest, trigger.last_throttles, now, includes_all_scopes=is_scope_unknown or job.attempt > 1
    )
    if poll_plan is None:
        return None
    clients = get_reachable_clients(app, table.account, table.region)
    with _translate_aws_errors():
        evidence = poll_table(clients, table.name, lifecycle.compute_analysis_period(latest, now), poll_plan)
    transition = lifecycle.apply_poll(latest, evidence)
    if transition is None or not writer.save_unless_notifiable(transition):
        return None
    are_metrics_late = trigger.by_alarm and transition.incident.status is not IncidentStatus.OPEN
    if are_metrics_late or polling.is_improvement_pending(transition.incident, now):
        schedule_reanalysis(app, job)
    if latest.backlog:  # its chain of jobs may have been lost
        enqueue_catch_up(app, table)
    return JobResult(table, "nothing new", latest.id)


def _diagnose_and_store(app: AppContext, job: AnalyzeTableJob, writer: IncidentWriter) -> JobResult:
    trigger, table, now = job.trigger, job.trigger.table, writer.now
    evidence = _collect_evidence(app, job, writer.latest_incident, now)
    findings = diagnose_table(evidence, app.prices)
    analysis = TableAnalysis(evidence, findings, trigger.source, trigger.rejected_updates)

    def close_deleted_table_incident(latest: Incident | None) -> IncidentTransition | None:
        # After a write conflict, `latest` may already be the new table's incident.
        if latest and is_table_recreated(latest, evidence.table.created):
            return lifecycle.close_incident(latest, CloseReason.DELETED, now)
        return None

    writer.save_transition(close_deleted_table_incident)
    incident = writer.save_transition(_bind_analysis(app, lifecycle.apply_analysis, analysis), evidence)

    is_open = incident is not None and incident.status is IncidentStatus.OPEN
    are_metrics_late = any(finding.early for finding in findings) or (trigger.by_alarm and not is_open)
    was_rejection_dropped = bool(trigger.rejected_updates) and lifecycle.is_analysis_stale(incident, now)
    if (
        are_metrics_late
        or was_rejection_dropped
        or (incident and polling.is_improvement_pending(incident, now))
    ):
        schedule_reanalysis(app, job)
    if incident and incident.backlog:
        enqueue_catch_up(app, table)
    if incident and _was_notified_without_team(incident, evidence, now):
        schedule_owner_resolution(app, table)
    if incident is None or not (findings or is_open):
        return JobResult(table, "no data" if evidence.find_latest_minute() is None else "no throttling")
    return JobResult(table, incident.status.value, incident.id, findings)


def _bind_analysis(
    app: AppContext,
    apply_analysis: Callable[
        [Incident | None, TableAnalysis, Mapping[Period, PeriodDiagnosis]],
        IncidentTransition | DiagnosisRequest | None,
    ],
    analysis: TableAnalysis,
) -> Callable[[Incident | None], IncidentTransition | None]:
    """Return a transition builder that diagnoses each period that `apply_analysis` requests."""
    period_diagnoses: dict[Period, PeriodDiagnosis] = {}  # reused after a write conflict

    def build_transition(latest: Incident | None) -> IncidentTransition | None:
        while isinstance(result := apply_analysis(latest, analysis, period_diagnoses), DiagnosisRequest):
            period_evidence = restrict_evidence(analysis.evidence, result.period)
            period_diagnoses[result.period] = PeriodDiagnosis(
                period_evidence, diagnose_table(period_evidence, app.prices)
            )
        return result

    return build_transition


def _was_notified_without_team(incident: Incident, evidence: Evidence, now: datetime) -> bool:
    was_notified = any(
        notification.at == now and not notification.kind.is_resolution
        for notification in incident.notifications
    )
    return was_notified and evidence.ownership is not None and evidence.ownership.is_team_retryable


def _collect_evidence(
    app: AppContext, job: AnalyzeTableJob, latest: Incident | None, now: datetime
) -> Evidence:
    trigger, table = job.trigger, job.trigger.table
    stored_updates = latest.rejected_updates if latest else ()
    collect_period = partial(
        collect_evidence,
        get_reachable_clients(app, table.account, table.region),
        table.name,
        rejected_updates=lifecycle.merge_rejected_updates(stored_updates, trigger.rejected_updates),
        show_keys=app.settings.show_keys,
        team_tags=app.settings.team_tag_keys,
    )
    with _translate_aws_errors():
        evidence = collect_period(lifecycle.compute_analysis_period(latest, now))
        if missed_period := lifecycle.find_missed_period(latest, evidence):
            evidence = collect_period(missed_period)
    if trigger.by_alarm and evidence.find_latest_minute() is None:
        raise SourceFailed(lifecycle.NO_DATA_MESSAGE)
    return evidence


def _record_analysis_failure(
    app: AppContext, job: AnalyzeTableJob, writer: IncidentWriter, error: Exception
) -> JobResult:
    trigger, table, now = job.trigger, job.trigger.table, writer.now
    reason, is_internal_error = _format_failure_reason(error), not isinstance(error, SourceFailed)
    is_unreachable = not is_internal_error and spokes.check_spoke_unreachable(
        app, table.account, table.region, table.name
    )
    severity = _estimate_failure_severity(app, trigger, writer.latest_incident)
    # The account's spoke notification lists the table, but it pages nobody and reaches no team.
    has_team = writer.latest_incident is not None and writer.latest_incident.owner.team is not None
    needs_own_notification = severity is Level.HIGH or (
        has_team and (trigger.by_alarm or severity is not Level.LOW)
    )
    incident = writer.save_transition(
        lambda latest: lifecycle.apply_analysis_failure(
            latest, table, reason, now, trigger.source, trigger.rejected_updates, severity
        ),
        is_silent=is_unreachable and not needs_own_notification,
    )
    failure = incident.analysis_failure if incident else None
    is_unreported = failure is not None and not failure.notified_at
    # The queue retries internal errors.
    if is_unreported and not is_internal_error and (trigger.by_alarm or not is_unreachable):
        schedule_reanalysis(app, job)
    # The table's tags may still be readable, so resolve its team before the failure is notified.
    is_new_failure = failure is not None and failure.since == now
    if incident and is_new_failure and incident.owner.team is None and not is_unreachable:
        schedule_owner_resolution(app, table)
    return JobResult(table, f"not examined: {reason}", incident.id if incident else None)


def _estimate_failure_severity(app: AppContext, trigger: Trigger, latest: Incident | None) -> Level:
    known_incident = latest
    if latest and not latest.episodes and latest.number > 1:  # the failure itself began `latest`
        recent_incidents = islice(
            app.store.iter_table_incidents(latest.table, page_size=MAX_HISTORY_INCIDENTS),
            MAX_HISTORY_INCIDENTS,
        )
        known_incident = next((incident for incident in recent_incidents if incident.episodes), None)
    estimate = estimate_failure_severity(
        known_incident.episodes if known_incident else (),
        list(trigger.last_throttles),
        trigger.by_alarm,
        trigger.alarm_events_per_minute,
    )
    failure = latest.analysis_failure if latest else None
    return get_max_level([estimate, failure.severity]) if failure else estimate


@contextmanager
def _translate_aws_errors() -> Iterator[None]:
    """Raise a monitored account's AWS errors as `SourceFailed`, unlike those of the findings table."""
    try:
        yield
    except AWS_ERRORS as error:
        raise SourceFailed(_format_failure_reason(error)) from error


def _format_failure_reason(error: Exception) -> str:
    if isinstance(error, DoctorError):
        return str(error)
    if isinstance(error, AWS_ERRORS):
        return f"A call failed: {describe_error(error)}."
    return f"The analyzer failed with {type(error).__name__}; its log has the details."
