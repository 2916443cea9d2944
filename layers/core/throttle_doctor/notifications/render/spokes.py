"""Builds one message per channel when a hub loses or regains contact with a spoke account."""

from collections.abc import Collection, Iterator
from datetime import datetime

import msgspec

from throttle_doctor.formatting import format_count, format_duration, format_list, format_time
from throttle_doctor.incidents.spokes import SPOKE_EXPIRY, PendingAccount, Spoke
from throttle_doctor.model.level import Level
from throttle_doctor.model.messages import SPOKE_UPDATE_DETAIL_TYPE, Channel, Message
from throttle_doctor.notifications.render import chat, event
from throttle_doctor.notifications.render.parts import Section, format_plain_text, to_bullets, to_paragraphs
from throttle_doctor.notifications.spoke_policy import SpokeChange, SpokeNotification

SPOKE_SEVERITY = Level.MEDIUM


def build_spoke_messages(notification: SpokeNotification, channels: Collection[Channel]) -> list[Message]:
    account, is_unreachable = notification.account, notification.change is SpokeChange.UNREACHABLE
    spokes = {region: account.spokes[region] for region in notification.regions}
    account_label, thread_id = f"account {account.id}", f"account-{account.id}"
    region_text = (
        format_list(notification.regions) if len(spokes) <= 2 else format_count(len(spokes), "Region")
    )
    if account.pending:
        subject = f"[{SPOKE_SEVERITY}] {account_label}: not watched, as no spoke there has ever reported"
        body = _build_pending_account_sections(account_label, account.pending, notification.at)
    elif is_unreachable:
        subject = f"[{SPOKE_SEVERITY}] {account_label}: not fully watched in {region_text}"
        body = [
            Section("", to_paragraphs([f"Tables in {account_label} may throttle without your being told."])),
            *(
                Section(
                    "",
                    [*to_paragraphs([region]), *to_bullets(_describe_spoke_failure(spoke, notification.at))],
                )
                for region, spoke in spokes.items()
            ),
            Section("Do this", to_paragraphs(_list_advice(spokes.values()))),
        ]
    else:
        subject = f"[recovered] {account_label}: watched again in {region_text}"
        regions = format_list(notification.regions)
        recovery_text = f"The hub hears from {account_label} in {regions}, and can read it again."
        body = [Section("", to_paragraphs([recovery_text]))]
    bodies = {
        Channel.EMAIL: f"{format_plain_text(body)}\n",
        Channel.CHAT: chat.render_description(body),
        Channel.EVENT: _render_event_detail(notification),
    }
    tables = dict.fromkeys(
        name for spoke in spokes.values() if spoke.failure for name in spoke.failure.tables
    )
    return [
        Message(
            channel=channel,
            subject=subject,
            title=chat.render_title(subject),
            thread_id=thread_id,
            change=notification.change,
            severity=SPOKE_SEVERITY,
            body=bodies[channel],
            attributes={
                "change": (notification.change.value,),
                "severity": (SPOKE_SEVERITY.value,),
                "cause": (),
                "table": tuple(tables),
                "account": (account.id,),
                "region": notification.regions,
            },
            detail_type=SPOKE_UPDATE_DETAIL_TYPE,
            incident_id=thread_id,
            revision=account.revision,
            digest_label=account_label,
            digest_line=subject,
            priority=(int(is_unreachable), SPOKE_SEVERITY.rank, 0),
        )
        for channel in channels
    ]


def _build_pending_account_sections(
    account_label: str, pending_account: PendingAccount, now: datetime
) -> list[Section]:
    opening = [
        f"Tables in {account_label} may throttle without your being told.",
        f"The hub has been waiting for its first heartbeat since {format_time(pending_account.since, now)}.",
    ]
    advice = [
        "Deploy spoke.yaml there. If you have, check that its HubBusArn is this hub's output,",
        "and that no service control policy denies it events:PutEvents.",
        "If the account needs no spoke, take it out of the hub's SpokeAccounts.",
    ]
    return [Section("", to_paragraphs(opening)), Section("Do this", to_paragraphs(advice))]


def _describe_spoke_failure(spoke: Spoke, now: datetime) -> Iterator[str]:
    if spoke.is_late:
        yield f"No heartbeat since {format_time(spoke.last_heartbeat_at, now)}, so its alarms may not arrive."
    if spoke.failure is None:
        yield "It can still be read, and is swept every five minutes."
        return
    yield f"Failing since {format_time(spoke.failure.since, now)}. {spoke.failure.reason}"
    if spoke.failure.tables:
        yield f"Check these yourself, as they may be throttling: {format_list(spoke.failure.tables)}."


def _list_advice(spokes: Collection[Spoke]) -> Iterator[str]:
    if any(spoke.is_late for spoke in spokes):
        yield "Check that the spoke's rules are enabled, and that the hub still accepts the account."
    if any(spoke.failure for spoke in spokes):
        yield "Check the spoke's role for drift, and the account's service control policies."
        retention = format_duration(SPOKE_EXPIRY)
        yield f"If you removed the spoke, do nothing: it is forgotten after {retention}."
    yield "The hub keeps trying, and will say when all is well."


def _render_event_detail(notification: SpokeNotification) -> str:
    spokes = ((region, notification.account.spokes[region]) for region in notification.regions)
    return msgspec.json.encode(
        {
            "version": event.VERSION,
            "change": notification.change,
            "at": notification.at,
            "account": notification.account.id,
            "revision": notification.account.revision,
            "spokes": [
                {
                    "region": region,
                    "last_heard": spoke.last_heartbeat_at,
                    "failure": spoke.failure and spoke.failure.reason,
                }
                for region, spoke in spokes
            ],
        }
    ).decode()
