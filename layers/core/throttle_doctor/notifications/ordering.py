"""Orders the outbox's messages for sending."""

from collections import Counter
from collections.abc import Iterable
from operator import itemgetter

from msgspec.structs import replace

from throttle_doctor.model.messages import Message


def assign_latest_teams(messages: Iterable[Message]) -> list[Message]:
    """Address each message to the teams of its incident's newest message, which include its own teams.

    An incident's messages then share one rate limit, so they cannot be delivered out of order.
    """
    sorted_messages = sorted(messages, key=lambda message: message.revision)
    teams_by_incident = {message.incident_id: message.teams for message in sorted_messages}
    return [
        replace(message, attributes=message.attributes | {"team": teams_by_incident[message.incident_id]})
        for message in sorted_messages
    ]


def sort_by_priority(messages: Iterable[Message]) -> list[Message]:
    """Sort by priority, round-robin across teams and accounts, so that one's burst cannot delay the others.

    An incident's messages stay together in revision order, so that a recovery never follows a later
    reopening.
    """
    threads: dict[str, list[Message]] = {}
    for message in sorted(messages, key=lambda message: (message.incident_id, message.revision)):
        threads.setdefault(message.incident_id, []).append(message)
    thread_counts: Counter[object] = Counter()
    ranked_threads = []
    for thread in sorted(threads.values(), key=lambda thread: thread[-1].priority, reverse=True):
        tenant = thread[-1].teams, thread[-1].attributes.get("account")
        thread_counts[tenant] += 1
        ranked_threads.append(((thread[-1].is_resolution, thread_counts[tenant]), thread))
    return [message for _, thread in sorted(ranked_threads, key=itemgetter(0)) for message in thread]
