"""Builds one message per channel from a notification."""

from collections.abc import Collection, Sequence
from datetime import datetime

from throttle_doctor.incidents.history import NotificationType
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.finding import Finding, RecoverySummary
from throttle_doctor.model.messages import Channel, Message
from throttle_doctor.notifications.paging import DedupKeys
from throttle_doctor.notifications.policy import Notification
from throttle_doctor.notifications.render import chat, event
from throttle_doctor.notifications.render.notification import (
    build_notification_sections,
    format_subject,
    format_title,
)
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.notifications.render.stack_ref import StackRef
from throttle_doctor.notifications.render.truncation import truncate_middle


def build_messages(
    notification: Notification,
    channels: Collection[Channel],
    stack_ref: StackRef,
    recovery_summaries: Sequence[tuple[Finding, RecoverySummary]] = (),
) -> list[Message]:
    incident, table = notification.incident, notification.incident.table
    body = build_notification_sections(notification, stack_ref, recovery_summaries)
    heading = format_title(notification, stack_ref.is_hub)
    email = f"{format_plain_text(body)}\n"
    bodies = {
        Channel.EMAIL: email,
        Channel.SELFTEST: email,
        Channel.CHAT: chat.render_description(body),
        Channel.EVENT: event.render_detail(notification, recovery_summaries, heading, body),
    }
    # Include previously notified causes, so that a subscriber who filters on one also receives its updates.
    notified_causes = (
        ()
        if notification.kind is NotificationType.REFUSED
        else (cause for _, cause in incident.notification_state.causes)
    )
    causes = dict.fromkeys([*(finding.cause for finding in notification.findings), *notified_causes])
    throttle_events = incident.throttling.events if incident.throttling else 0
    # A hub's title already includes both.
    location = "" if stack_ref.is_hub else f"{table.account}, {table.region}, "
    return [
        Message(
            channel=channel,
            subject=format_subject(notification, stack_ref.is_hub),
            title=chat.render_title(heading),
            thread_id=incident.id,
            change=notification.kind,
            severity=notification.severity,
            body=bodies[channel],
            attributes={
                "change": (notification.kind.value,),
                "severity": (notification.severity.value,),
                "cause": tuple(causes),
                "table": (table.name,),
                "account": (table.account,),
                "region": (table.region,),
                "team": notification.teams,
                "incident": (incident.id,),
            },
            incident_id=incident.id,
            revision=incident.revision,
            digest_label=truncate_middle(table.name, 32)
            + (f" ({table.account})" if stack_ref.is_hub else ""),
            digest_line=f"{heading} ({location}incident {incident.id})",
            priority=(int(not notification.is_resolution), notification.severity.rank, throttle_events),
        )
        for channel in channels
        if channel is Channel.EVENT or not notification.is_muted
    ]


def build_resolve_message(incident: Incident, dedup_keys: DedupKeys, at: datetime) -> Message:
    return Message(
        channel=Channel.PAGER,
        body=event.render_resolve_detail(incident, dedup_keys, at),
        incident_id=incident.id,
        revision=incident.revision,
    )
