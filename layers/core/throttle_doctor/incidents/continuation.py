"""Decides whether new throttling continues a table's latest incident or starts the next one."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.incidents.episode_findings import TableAnalysis
from throttle_doctor.incidents.episodes import find_first_uncounted_throttle
from throttle_doctor.incidents.history import MINUTE
from throttle_doctor.incidents.incident import Incident, build_incident_id, is_rejected_update
from throttle_doctor.incidents.notification_state import NotificationState
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import TableRef

REOPEN_WINDOW = timedelta(hours=1)
# Longer, so that a job that throttles every hour or two is one incident, and not two messages for each run.
NOTIFIED_REOPEN_WINDOW = timedelta(hours=3)


def continue_or_create_incident(
    latest: Incident | None,
    table: TableRef,
    now: datetime,
    source: str,
    table_created_at: datetime | None = None,
) -> Incident:
    """Return `latest` if it can continue, else a new incident. `table_created_at` is None if unknown."""
    if latest and can_continue_incident(latest, now) and not is_table_recreated(latest, table_created_at):
        return latest
    return create_next_incident(latest, table, now, source, table_created_at)


def can_continue_incident(latest: Incident, now: datetime) -> bool:
    window = NOTIFIED_REOPEN_WINDOW if latest.notification_state.last_alert_at else REOPEN_WINDOW
    return latest.is_tracked or now - (latest.ended or latest.analyzed_at or latest.opened) < window


def is_table_recreated(incident: Incident, table_created_at: datetime | None) -> bool:
    """Return whether the incident's table was deleted and another was created with the same name."""
    return table_created_at is not None and incident.opened < table_created_at


def is_escalation_from_background(analysis: TableAnalysis, latest: Incident) -> bool:
    """Return whether `analysis` shows an outage after long low-severity throttling in `latest`.

    The outage then gets its own incident, so that background throttling does not distort its duration and
    totals.
    """
    evidence, throttling = analysis.evidence, latest.throttling
    if (
        throttling is None
        or latest.severity is not Level.LOW
        or latest.notification_state.last_alert_at
        or latest.analysis_failure
    ):
        return False
    if is_table_recreated(latest, evidence.table.created) or not can_continue_incident(
        latest, evidence.period.end
    ):
        return False  # a new incident starts in any case
    first = find_first_uncounted_throttle(latest, evidence)
    if first is None or first <= throttling.last:
        return False  # they overlap, so there is no minute to split at
    is_significant = any(
        finding.severity is not Level.LOW and not is_rejected_update(finding) for finding in analysis.findings
    )
    return is_significant and first - latest.opened >= REOPEN_WINDOW


def create_next_incident(
    latest: Incident | None,
    table: TableRef,
    now: datetime,
    source: str,
    table_created_at: datetime | None = None,
) -> Incident:
    # CloudWatch identifies a table by name, so its metrics include those of a deleted table with that name.
    exclusion_cutoffs = [table_created_at - MINUTE if table_created_at else None]
    rejections_notified_at = {}
    if latest:
        exclusion_cutoffs += [latest.excluded_through, latest.throttling.last if latest.throttling else None]
        rejections_notified_at = {
            key: at
            for key, at in latest.notification_state.rejections_notified_at.items()
            if now - at < timedelta(days=1)
        }
    incident = Incident(
        id=build_incident_id(table, now),
        table=table,
        number=latest.number + 1 if latest else 1,
        opened=now,
        excluded_through=max(filter(None, exclusion_cutoffs), default=None),
        notification_state=NotificationState(rejections_notified_at=rejections_notified_at),
    )
    if latest and not is_table_recreated(latest, table_created_at):  # a fallback if this owner lookup fails
        incident = replace(incident, ownership=latest.ownership, backlog=latest.backlog)
    return incident.add_timeline_entry(now, f"Started by {source}.")
