"""Groups the incidents of a global table's Regions into one message thread.

A write is replicated to every Region, so simultaneous write throttling in several Regions is one problem.
Read throttling is not grouped.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.model.messages import Message, ThreadMember

# Each Region evaluates its alarms once a minute, at a different offset.
REPLICA_BATCH_WINDOW = timedelta(minutes=1)

# Measured from the member's last message. An ongoing incident sends a reminder each day.
THREAD_MEMBER_TTL = timedelta(days=2)


ThreadMembers = Mapping[str, ThreadMember]  # by incident id


def update_thread_members(
    members: ThreadMembers, messages: Sequence[Message], now: datetime
) -> dict[str, ThreadMember]:
    """Return `members` updated for `messages`, without expired members.

    An incident joins its table's thread if any member of it is open, and otherwise starts a new thread.
    """
    updated_members = {
        incident_id: member
        for incident_id, member in members.items()
        if now - member.last_message_at < THREAD_MEMBER_TTL
    }
    for message in messages:
        if message.replica and message.incident_id not in updated_members:
            table = message.replica.table
            open_thread_ids = (
                member.thread_id
                for member in updated_members.values()
                if member.table == table and member.is_open
            )
            updated_members[message.incident_id] = ThreadMember(
                next(open_thread_ids, message.incident_id), table, message.replica.region, now
            )
    for message in messages:
        member = updated_members.get(message.incident_id)
        if member and message.revision > member.revision:
            is_open = not message.is_resolution
            updated_members[message.incident_id] = replace(
                member, last_message_at=now, revision=message.revision, is_open=is_open
            )
    return updated_members


def group_by_thread(messages: Iterable[Message], members: ThreadMembers) -> list[list[Message]]:
    """Group messages by thread, in order of first appearance. A message with no thread is a group of one."""
    groups: dict[str, list[Message]] = {}
    for message in messages:
        member = members.get(message.incident_id)
        groups.setdefault(member.thread_id if member else message.key, []).append(message)
    return list(groups.values())


def is_awaiting_replicas(group: Sequence[Message], now: datetime) -> bool:
    """Return whether `group` should wait for a message from another Region."""
    replicas = [message.replica for message in group if message.replica]
    if len(replicas) < len(group):
        return False
    missing_regions = set(replicas[0].other_regions) - {replica.region for replica in replicas}
    # Use the absolute difference, so that a future timestamp from a wrong clock cannot block the message.
    return (
        bool(missing_regions)
        and abs(now - min(replica.created_at for replica in replicas)) < REPLICA_BATCH_WINDOW
    )


def find_other_open_members(group: Sequence[Message], members: ThreadMembers) -> dict[str, ThreadMember]:
    """Return the open members of the group's thread that have no message in `group`."""
    thread_id, group_incident_ids = (
        members[group[0].incident_id].thread_id,
        {message.incident_id for message in group},
    )
    return {
        incident_id: member
        for incident_id, member in members.items()
        if member.thread_id == thread_id and member.is_open and incident_id not in group_incident_ids
    }
