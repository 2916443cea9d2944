"""Migrates the items that earlier releases stored."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from throttle_doctor.incidents.history import MINUTE, Episode
from throttle_doctor.incidents.impact import MIN_THROTTLE_RATIO, Impact
from throttle_doctor.incidents.incident import Incident, is_rejected_update
from throttle_doctor.incidents.notification_state import NotificationState, record_notified_episode
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.messages import Channel, Message

# Remedies in that format have no typed changes, so their size is read from these parameters of their calls.
_CAPACITY_PARAMETER_PATTERN = re.compile(
    r'"(?:MaxCapacity|\w+CapacityUnits|Max\w+RequestUnits|\w+UnitsPerSecond|DesiredValue)":(\d+)'
)


def migrate_message(message: Message) -> Message:
    """Fill in the fields that earlier releases kept only in SNS attributes or in a chat message's JSON."""
    if message.change:
        return message
    [change] = message.attributes.get("change", [""])
    [severity] = message.attributes.get("severity", [message.severity])
    message = replace(message, change=change, severity=Level(severity))
    if message.channel is not Channel.CHAT:
        return message
    notification = msgspec.json.decode(message.body)
    content = notification["content"]
    return replace(
        message,
        title=content["title"],
        body="\n".join([content["description"], *content.get("nextSteps", ())]),
        thread_id=notification["metadata"].get("threadId", ""),
    )


def migrate_incident(incident: Incident) -> Incident:
    """Convert each finding to an episode, and each notified cause to a `NotifiedEpisode`."""
    throttling = incident.throttling
    if throttling is None or incident.episodes:
        return incident
    findings = [
        finding for finding in (*incident.superseded, *incident.findings) if not is_rejected_update(finding)
    ]
    episodes: list[Episode] = []
    for finding in findings:
        episodes.append(_build_episode(finding, episodes, incident))
    # Only the incident's total was stored, so assign the remaining events to the largest episode.
    if episodes:
        largest_episode = max(episodes, key=lambda episode: episode.events)
        events = max(
            0,
            throttling.events - sum(episode.events for episode in episodes if episode is not largest_episode),
        )
        episodes[largest_episode.number - 1] = replace(largest_episode, events=events, settled_events=events)
    state = incident.notification_state
    for episode in episodes:
        state = _migrate_notified_episode(state, episode)
    # Do not exclude the last minute, so that an ongoing episode can be extended from it.
    excluded_through = throttling.last - MINUTE
    return replace(
        incident,
        episodes=tuple(episodes),
        notification_state=state,
        published_through=throttling.last,
        excluded_through=excluded_through,
    )


def _build_episode(finding: Finding, earlier_episodes: Sequence[Episode], incident: Incident) -> Episode:
    share = min(finding.refused_share or 0, 0.999)
    throttle_ratio = max(MIN_THROTTLE_RATIO, share / (1 - share))
    earlier_ends = (episode.last + MINUTE for episode in earlier_episodes if episode.scope == finding.scope)
    first = min(max([finding.first_seen, *earlier_ends]), finding.last_seen)
    impact = Impact(throttle_ratios=(throttle_ratio,), minutes=(finding.last_seen - first) // MINUTE + 1)
    number = len(earlier_episodes) + 1
    return Episode(
        number=number,
        group_number=number,
        scope=finding.scope,
        first=first,
        last=finding.last_seen,
        last_near_peak=finding.last_seen,
        ongoing=finding.ongoing,
        events=finding.throttle_events,
        settled_events=finding.throttle_events,
        settled_through=finding.last_seen,
        impact=impact,
        severity=finding.severity,
        cause=finding.cause,
        finding=finding,
        diagnosed_at=incident.analyzed_at,
        diagnosed_impact=impact,
        diagnosed_through=finding.last_seen,
    )


def _migrate_notified_episode(state: NotificationState, episode: Episode) -> NotificationState:
    finding = episode.finding
    if not (finding and state.last_alert_at and (episode.scope, episode.cause) in state.causes):
        return state
    *others, notified = record_notified_episode(
        state, episode, finding, state.last_alert_at
    ).notified_episodes
    if notified.recommended_units is None:
        sizes = _CAPACITY_PARAMETER_PATTERN.findall(msgspec.json.encode(finding.remedies[0].calls).decode())
        notified = replace(notified, recommended_units=max(map(int, sizes), default=None))
    return replace(state, notified_episodes=(*others, notified))
