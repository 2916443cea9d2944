"""Combines pending messages into a digest, or into one thread for the Regions of a global table."""

from collections.abc import Sequence

from msgspec.structs import replace

from throttle_doctor.formatting import format_count, format_list, format_name
from throttle_doctor.model.level import get_max_level
from throttle_doctor.model.messages import Channel, Message
from throttle_doctor.model.owner import UNOWNED
from throttle_doctor.notifications.render import chat
from throttle_doctor.notifications.render.parts import Bullet, Command, Paragraph, Section, format_plain_text
from throttle_doctor.notifications.render.stack_ref import StackRef
from throttle_doctor.notifications.render.truncation import count_utf8_bytes, take_within_limit
from throttle_doctor.notifications.threads import ThreadMembers, find_other_open_members

# SNS accepts at most 256 KiB per message, including attributes.
MAX_LIST_BYTES = 160_000
MAX_FULL_TEXT_BYTES = 70_000
MAX_FULL_TEXT_MESSAGES = 3


def take_digest_batch(pending_messages: Sequence[Message]) -> list[Message]:
    """Return the longest prefix of `pending_messages` that fits in one digest, and at least one."""
    return take_within_limit(pending_messages, MAX_LIST_BYTES, _measure_list_entry) or [pending_messages[0]]


def merge_attributes(messages: Sequence[Message]) -> dict[str, tuple[str, ...]]:
    """Return the distinct values of each attribute.

    A message stored by an older version may lack some attributes.
    """
    names = dict.fromkeys(name for message in messages for name in message.attributes)
    return {
        name: tuple(
            dict.fromkeys(value for message in messages for value in message.attributes.get(name, ()))
        )
        for name in names
    }


def build_digest(messages: Sequence[Message], stack_ref: StackRef) -> Message:
    """Combine `messages` into one. They must have the same channel and teams, and be sorted worst first."""
    attributes = merge_attributes(messages)
    latest_messages = get_latest_per_incident(messages)
    active_messages = [message for message in latest_messages if not message.is_resolution]
    title = f"Digest of {format_count(len(latest_messages), 'incident')}"
    if active_messages:
        severity = get_max_level(message.severity for message in active_messages)
        subject = f"[{severity}] {title}, worst first: {latest_messages[0].digest_label}"
    else:  # an incident can close without recovering
        subject = f"[{', '.join(sorted({message.change for message in latest_messages}))}] {title}"

    account_count = len(attributes["account"])
    order = f"The worst in each of {account_count} accounts" if account_count > 1 else "The worst"
    updates = format_count(len(messages), "update")
    teams = [team for team in messages[0].teams if team != UNOWNED]
    team_suffix = f" for team {format_list([format_name(team) for team in teams])}" if teams else ""
    opening = Section("", [Paragraph(f"{updates}{team_suffix} came close together. {order} are first.")])
    team_options = ["--team", *teams] if len(teams) == 1 else []
    list_parts = [
        Paragraph(f"{stack_ref.format_command_label('All incidents')}:"),
        Command(stack_ref.format_findings_command("list", *team_options)),
    ]
    show_parts = [
        Paragraph("Advice for one:"),
        Command(stack_ref.format_findings_command("show", "INCIDENT")),
    ]
    if messages[0].channel is Channel.CHAT:
        body = chat.render_description([opening, build_list_section(messages), Section("", list_parts)])
    else:
        text = format_plain_text(
            [opening, build_list_section(messages), Section("", [*list_parts, *show_parts])]
        )
        body = "\n".join([f"{text}\n", *format_full_texts(latest_messages[:MAX_FULL_TEXT_MESSAGES])])
    return Message(
        channel=messages[0].channel,
        subject=subject,
        title=chat.render_title(subject),
        body=body,
        attributes=attributes,
    )


def get_latest_per_incident(messages: Sequence[Message]) -> list[Message]:
    """Return the last message of each incident, which reflects its current state."""
    return list({message.incident_id: message for message in messages}.values())


def build_list_section(messages: Sequence[Message]) -> Section:
    return Section("", [Bullet(" ".join(message.digest_line.split())) for message in messages])


def format_full_texts(messages: Sequence[Message]) -> list[str]:
    """Return the subject and body of as many leading `messages` as fit within `MAX_FULL_TEXT_BYTES`."""
    texts = (f"{'=' * 40}\n{message.subject}\n\n{message.body}" for message in messages)
    return take_within_limit(texts, MAX_FULL_TEXT_BYTES, count_utf8_bytes)


def _measure_list_entry(message: Message) -> int:
    values = (value for values in message.attributes.values() for value in values)
    return count_utf8_bytes(f"- {message.digest_line}\n") + sum(
        count_utf8_bytes(f'"{value}", ') for value in values
    )


def merge_thread_emails(messages: Sequence[Message], members: ThreadMembers) -> Message:
    """Merge one thread's `messages`, sorted worst first, into an email with the first one's subject."""
    parts = [
        f"This global table has had no all-clear in {member.region} (incident {incident_id}).\n"
        for incident_id, member in find_other_open_members(messages, members).items()
    ]
    latest_messages = get_latest_per_incident(messages)
    if len(messages) == 1:
        parts.append(messages[0].body)
    else:
        regions = format_list([members[message.incident_id].region for message in latest_messages])
        message_list = format_plain_text([build_list_section(messages)])
        parts.append(f"One problem on a global table, in {regions}.\n\n{message_list}\n")
        parts += format_full_texts(latest_messages)
    return replace(latest_messages[0], body="\n".join(parts), attributes=merge_attributes(messages))
