"""Builds the channel-independent title and body of a notification."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import assert_never

from throttle_doctor.formatting import format_count, format_duration, format_name, format_percent, format_time
from throttle_doctor.incidents.history import NotificationReason, NotificationType
from throttle_doctor.incidents.incident import IncidentStatus, is_rejected_update
from throttle_doctor.incidents.lifecycle import compute_quiet_period
from throttle_doctor.model.finding import Finding, RecoverySummary
from throttle_doctor.model.owner import UNOWNED
from throttle_doctor.notifications.policy import MAX_FINDINGS_PER_MESSAGE, Notification
from throttle_doctor.notifications.render.alert import (
    NOTES_HEADING,
    build_alert_blocks,
    build_other_finding_blocks,
)
from throttle_doctor.notifications.render.finding import build_console_links, format_owner_and_confidence
from throttle_doctor.notifications.render.history import describe_change, format_throttling_duration
from throttle_doctor.notifications.render.parts import Command, Paragraph, Section, to_bullets, to_paragraphs
from throttle_doctor.notifications.render.recovery import build_recovery_blocks
from throttle_doctor.notifications.render.stack_ref import StackRef
from throttle_doctor.notifications.render.truncation import MAX_SUBJECT_LENGTH, truncate_middle
from throttle_doctor.notifications.render.word_limit import (
    MAX_MESSAGE_WORDS,
    MessageBlock,
    Priority,
    build_optional_blocks,
    count_section_words,
    fit_to_word_limit,
)


def format_title(notification: Notification, with_location: bool, max_name_length: int = 255) -> str:
    table = notification.incident.table
    is_resolution = notification.kind in (
        NotificationType.EASED,
        NotificationType.RECOVERED,
        NotificationType.CLOSED,
    )
    label = notification.kind if is_resolution else notification.severity
    location = f" ({table.account} {table.region})" if with_location else ""
    name = truncate_middle(table.name, max_name_length)
    return f"[{label}] {name}{location}: {_format_headline(notification)}"


def format_subject(notification: Notification, with_location: bool = False) -> str:
    """Return the title as a printable ASCII subject of at most `MAX_SUBJECT_LENGTH` characters.

    A long table name is truncated first, in the middle, because generated names differ in their last
    characters.
    """
    available_length = (
        MAX_SUBJECT_LENGTH
        - len(format_title(notification, with_location))
        + len(notification.incident.table.name)
    )
    ascii_title = re.sub(
        r"[^!-~]+", " ", format_title(notification, with_location, max(available_length, 32))
    ).strip()
    return (
        ascii_title
        if len(ascii_title) <= MAX_SUBJECT_LENGTH
        else f"{ascii_title[: MAX_SUBJECT_LENGTH - 3].rstrip()}..."
    )


def build_notification_sections(
    notification: Notification,
    stack_ref: StackRef,
    recovery_summaries: Sequence[tuple[Finding, RecoverySummary]],
) -> list[Section]:
    """Return the body sections, which together with the title stay within `MAX_MESSAGE_WORDS`."""
    account = notification.incident.table.account if stack_ref.is_hub else None
    if notification.is_resolution or not notification.findings:
        blocks = [
            MessageBlock(
                "", to_paragraphs([*_describe_status(notification), *_describe_fixes(notification)])
            ),
            *build_recovery_blocks(notification, recovery_summaries, account),
            *build_other_finding_blocks(list(filter(is_rejected_update, notification.findings)), account),
        ]
    else:
        blocks = [
            *build_alert_blocks(
                notification.findings, notification.at, _describe_trigger(notification), account
            ),
            MessageBlock(NOTES_HEADING, to_bullets(_describe_fixes(notification))),
            *build_optional_blocks(
                NOTES_HEADING, to_bullets(_describe_progress(notification)), Priority.CONTEXT
            ),
        ]
    footer = _build_footer(notification, stack_ref)
    max_words = (
        MAX_MESSAGE_WORDS
        - count_section_words([footer])
        - len(format_title(notification, stack_ref.is_hub).split())
    )
    return [*fit_to_word_limit(blocks, max_words), footer]


def _build_footer(notification: Notification, stack_ref: StackRef) -> Section:
    incident, table = notification.incident, notification.incident.table
    worst_finding = notification.findings[0] if notification.findings else None
    active_finding = None if notification.is_resolution else worst_finding
    return Section(
        "",
        [
            Paragraph(
                format_owner_and_confidence(table.account, table.region, incident.owner, active_finding)
            ),
            *(build_console_links(worst_finding) if worst_finding else []),
            Paragraph(f"{stack_ref.format_command_label('Full report')}:"),
            Command(stack_ref.format_findings_command("show", incident.id)),
        ],
    )


def _format_headline(notification: Notification) -> str:
    throttling = notification.incident.throttling
    headline = notification.findings[0].headline if notification.findings else ""
    match notification.kind:
        case NotificationType.OPENED | NotificationType.REFUSED:
            return headline
        case NotificationType.REOPENED:
            return f"again, {headline}"
        case NotificationType.WORSENED | NotificationType.CHANGED:
            return (
                f"{_format_reason_label(notification.reason)}, {headline}"
                if notification.reason
                else headline
            )
        case NotificationType.REMINDER:
            return f"still going, {headline}"
        case NotificationType.EASED:
            return "throttling has eased, but not stopped"
        case NotificationType.RECOVERED:
            return "throttling stopped" + (
                f" after {format_throttling_duration(throttling)}" if throttling else ""
            )
        case NotificationType.CLOSED:
            return notification.close_reason.description if notification.close_reason else "closed"
        case NotificationType.UNEXAMINED:
            return "may be throttling, and cannot be examined"
        case NotificationType.EXAMINED:
            return "can be examined again"
        case _:
            assert_never(notification.kind)


def _describe_status(notification: Notification) -> Iterator[str]:
    """Yield the incident's status, for a resolution or a notification without findings."""
    incident, name = notification.incident, notification.incident.table.name
    totals = _format_totals(notification)
    if notification.kind is NotificationType.UNEXAMINED and incident.analysis_failure:
        since = format_time(incident.analysis_failure.since, notification.at)
        yield f"{name} may be throttling, but every try to examine it since {since} has failed."
        yield incident.analysis_failure.reason
        yield "Check the table yourself. The stack keeps trying, and will say when it succeeds."
    elif notification.kind is NotificationType.EXAMINED:
        state = (
            "It has been throttling." if incident.status is IncidentStatus.OPEN else "It is not throttling."
        )
        yield f"{name} can be examined again. {state}"
    elif notification.kind is NotificationType.EASED:
        yield f"{name} still throttles, but too little for an alert."
        yield "No message follows unless it grows again."
        yield f"So far: {totals}"
    elif notification.kind is NotificationType.RECOVERED:
        yield from (f"{name} has stopped throttling.", totals)
    elif notification.close_reason:
        reason = notification.close_reason.description
        yield f"This incident on {name} is closed, because {reason}. No recovery was seen."
        yield from filter(None, [totals])
    else:
        yield from filter(None, [_describe_trigger(notification), totals])


def _describe_trigger(notification: Notification) -> str:
    """Return a sentence on why `notification` is being sent, or an empty string if none is needed."""
    if _is_already_resolved(notification):
        return "This is already over, so no all-clear will follow."
    if notification.reason:
        return _format_reason_sentence(notification, notification.reason)
    if notification.kind is NotificationType.REOPENED:
        return "Throttling is back."
    if notification.kind is NotificationType.REMINDER:
        return "This is still going on."
    return ""


def _describe_progress(notification: Notification) -> Iterator[str]:
    if _is_already_resolved(notification):
        yield f"In all: {_format_totals(notification)}"
    elif _describe_trigger(notification):
        yield f"So far: {_format_totals(notification)}"
        if notification.kind is NotificationType.REOPENED:
            quiet_period = format_duration(compute_quiet_period(notification.incident))
            yield (
                f"The all-clear now waits for {quiet_period} of quiet. "
                "A repeat is sent only if worse or longer."
            )


def _is_already_resolved(notification: Notification) -> bool:
    is_first_notification = (
        notification.kind in (NotificationType.OPENED, NotificationType.REOPENED)
        or notification.reason is NotificationReason.NEW_TEAM
    )
    return is_first_notification and notification.incident.status is not IncidentStatus.OPEN


def _format_totals(notification: Notification) -> str:
    if not (throttling := notification.incident.throttling):
        return ""
    first, last = (
        format_time(throttling.started, notification.at),
        format_time(throttling.last, notification.at),
    )
    span = f"at {first}" if first == last else f"from {first} to {last}"
    events = format_count(throttling.events, "throttle event")
    return f"{events} in {format_throttling_duration(throttling)}, {span}."


def _format_reason_label(reason: NotificationReason) -> str:
    match reason:
        case NotificationReason.HIGHER_SEVERITY:
            return "worse"
        case NotificationReason.NEW_CAUSE:
            return "new cause"
        case NotificationReason.FIX_FAILED:
            return "the change was not enough"
        case NotificationReason.MUCH_WORSE:
            return "much worse"
        case NotificationReason.ADVICE_OUTGROWN | NotificationReason.ORIGIN_FOUND:
            return "new advice"
        case NotificationReason.UNLIKE_PATTERN:
            return "not the usual"
        case NotificationReason.NEW_TEAM:
            return "for its team"
        case NotificationReason.FOUND_LATE:
            return "found late"
        case _:
            assert_never(reason)


def _format_reason_sentence(notification: Notification, reason: NotificationReason) -> str:
    match reason:
        case NotificationReason.HIGHER_SEVERITY:
            return "This has got worse."
        case NotificationReason.NEW_CAUSE:
            return "There is a new cause, and new advice."
        case NotificationReason.FIX_FAILED:
            return "A change to the table was not enough."
        case NotificationReason.MUCH_WORSE:
            previous_share = (
                notification.last_notified_episode.throttled_share
                if notification.last_notified_episode
                else None
            )
            return (
                f"This is much worse, up from {format_percent(previous_share)}."
                if previous_share
                else "This is much worse."
            )
        case NotificationReason.ADVICE_OUTGROWN:
            return "The earlier advice is no longer enough."
        case NotificationReason.ORIGIN_FOUND:
            return "Its origin is now known, which changes the advice."
        case NotificationReason.UNLIKE_PATTERN:
            return "This episode is unlike the earlier ones."
        case NotificationReason.NEW_TEAM:
            team = format_name(notification.incident.owner.team or UNOWNED)
            return f"This is for team {team}, which had not been told."
        case NotificationReason.FOUND_LATE:
            return "This throttling is over. It happened while the stack could not examine the table."
        case _:
            assert_never(reason)


def _describe_fixes(notification: Notification) -> list[str]:
    """Describe the users' changes to the table, and whether throttling continued after them."""
    outcome = (
        "The harm stopped after that." if notification.is_resolution else "Throttling went on after that."
    )
    fixes_by_time = groupby(
        notification.fixes[:MAX_FINDINGS_PER_MESSAGE],
        key=lambda fix: format_time(fix.at, notification.at),
    )
    sentences = [f"At {time} {', and '.join(map(describe_change, fixes))}." for time, fixes in fixes_by_time]
    return [" ".join([*sentences, outcome])] if sentences else []
