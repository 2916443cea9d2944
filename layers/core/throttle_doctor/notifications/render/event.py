"""Renders the detail of the EventBridge event. Within a version, fields are only ever added.

The `pager` field holds complete PagerDuty Events API v2 requests, without the routing key. pager.yaml posts
them unchanged, because EventBridge's input transformer does not escape the values that it inserts.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from throttle_doctor.incidents.history import NotificationReason, NotificationType
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.finding import Finding, RecoverySummary
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.owner import UNOWNED
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.notifications.paging import DedupKeys
from throttle_doctor.notifications.policy import Notification
from throttle_doctor.notifications.render.incident import IncidentSummary, summarize_incident
from throttle_doctor.notifications.render.parts import Link, Section, format_plain_text
from throttle_doctor.notifications.render.truncation import take_within_limit, truncate_lines, truncate_middle

# On a service with dynamic notifications, `critical` has high urgency and the others have low urgency.
PAGER_SEVERITIES = {Level.LOW: "info", Level.MEDIUM: "warning", Level.HIGH: "critical"}

MAX_PAGER_SUMMARY_LENGTH = 1024  # PagerDuty's limit
MAX_PAGER_TEXT_BYTES = 12_000  # three copies must fit in an event beside its findings


PagerRequests = dict[str, dict[str, Any]]  # by severity threshold


def build_pager_field(requests: PagerRequests) -> dict[str, object] | None:
    """Return the event's `pager` field, or None if there are no `requests`.

    Each list holds severity thresholds, so that an EventBridge rule only has to match its own.
    """
    if not requests:
        return None
    thresholds_by_action = {
        action: [threshold for threshold, request in requests.items() if request["event_action"] == action]
        for action in ("trigger", "resolve")
    }
    # Version 1 has `resolve_again`. It is empty, because the notify function repeats resolves itself.
    return {**thresholds_by_action, "resolve_again": [], "requests": requests}


def render_resolve_detail(incident: Incident, dedup_keys: DedupKeys, at: datetime) -> str:
    """Render an event that only resolves pages, and so needs no notification."""
    title = f"{incident.table.name}: this page no longer applies"
    content = _build_pager_content(incident, at, incident.severity or Level.MEDIUM, title)
    pager = build_pager_field(_build_requests("resolve", dedup_keys, content))
    teams = incident.notification_state.teams or (UNOWNED,)
    return msgspec.json.encode({"at": at, "teams": teams, "pager": pager}).decode()


def _build_requests(action: str, dedup_keys: DedupKeys, content: dict[str, Any]) -> PagerRequests:
    return {
        threshold: {"event_action": action, "dedup_key": key, **content}
        for threshold, key in dedup_keys.items()
    }


def _build_notification_requests(
    notification: Notification, title: str, body: Sequence[Section]
) -> PagerRequests:
    """An event holds one request for each threshold. A page that is replaced is resolved by its own event."""
    if (update := notification.pager_update) is None:
        return {}
    content = _build_pager_content(
        notification.incident,
        notification.at,
        notification.severity,
        title,
        body,
        change=notification.kind,
        cause=notification.findings[0].cause if notification.findings else None,
    )
    resolves = _build_requests("resolve", update.resolved, content)
    return resolves | _build_requests("trigger", update.triggered, content)


def _build_pager_content(
    incident: Incident,
    at: datetime,
    severity: Level,
    title: str,
    body: Sequence[Section] = (),
    *,
    change: NotificationType = NotificationType.CLOSED,
    cause: str | None = None,
) -> dict[str, Any]:
    table = incident.table
    links = [part for section in body for part in section.parts if isinstance(part, Link)]
    return {
        "client": "Throttle Doctor",
        "links": [{"href": link.url, "text": link.text} for link in links],
        "payload": {
            "summary": truncate_middle(title, MAX_PAGER_SUMMARY_LENGTH),
            "severity": PAGER_SEVERITIES[severity],
            "timestamp": at.isoformat(timespec="seconds"),
            "source": f"{table.account}/{table.region}",
            "component": table.name,
            "group": incident.owner.team or UNOWNED,
            "class": cause or change,
            "custom_details": {
                "message": _format_pager_text(body) if body else title,
                "incident": incident.id,
                "change": change,
                "revision": incident.revision,
            },
        },
    }


def _format_pager_text(sections: Sequence[Section]) -> str:
    body = format_plain_text(sections[:-1]).split("\n")
    footer = ["", *format_plain_text(sections[-1:]).split("\n")]
    return truncate_lines(body, footer, MAX_PAGER_TEXT_BYTES, lambda line: len(msgspec.json.encode(line)))


VERSION = 1
MAX_FINDINGS_BYTES = 200_000  # EventBridge limits an event to 256 kB


class RecoveryDetail(Struct, frozen=True):
    index: str | None
    direction: Direction
    what_changed: str
    remedy: Remedy | None  # how to reduce capacity again


class IncidentEventDetail(Struct, frozen=True, kw_only=True):
    version: int
    change: NotificationType
    reason: NotificationReason | None
    at: datetime
    severity: Level
    revision: int
    teams: tuple[str, ...]  # route by these: `incident.team` can change before the resolution
    incident: IncidentSummary
    findings: list[Finding]
    findings_left_out: int
    closed_because: str | None
    recovery: list[RecoveryDetail]
    pager: dict[str, Any] | None  # its requests follow PagerDuty's schema


def render_detail(
    notification: Notification,
    recovery_summaries: Iterable[tuple[Finding, RecoverySummary]],
    title: str,
    body: Sequence[Section],
) -> str:
    findings = take_within_limit(
        notification.findings, MAX_FINDINGS_BYTES, lambda finding: len(msgspec.json.encode(finding))
    )
    recovery = [
        RecoveryDetail(finding.index, finding.direction, summary.explanation, summary.remedy)
        for finding, summary in recovery_summaries
    ]
    event_detail = IncidentEventDetail(
        version=VERSION,
        change=notification.kind,
        reason=notification.reason,
        at=notification.at,
        severity=notification.severity,
        revision=notification.incident.revision,
        teams=notification.teams,
        incident=summarize_incident(notification.incident),
        findings=findings,
        findings_left_out=len(notification.findings) - len(findings),
        closed_because=notification.close_reason,
        recovery=recovery,
        pager=build_pager_field(_build_notification_requests(notification, title, body)),
    )
    return msgspec.json.encode(event_detail).decode()
