"""Merges an incident's episodes, setting changes and notifications into one timeline."""

from collections.abc import Iterator

from throttle_doctor.diagnosis.origin import formatting
from throttle_doctor.formatting import capitalize_first, format_percent
from throttle_doctor.incidents.history import Episode, NotificationRecord, TimelineEntry
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.level import Level
from throttle_doctor.notifications.render.history import describe_change


def build_incident_timeline(incident: Incident) -> list[TimelineEntry]:
    entries = [
        *incident.timeline,
        *(entry for episode in incident.episodes for entry in _build_episode_entries(episode)),
        *(
            TimelineEntry(change.at, f"{capitalize_first(describe_change(change))}.")
            for change in incident.changes
        ),
        *(TimelineEntry(record.at, _describe_notification(record)) for record in incident.notifications),
    ]
    return sorted(dict.fromkeys(entries), key=lambda entry: entry.at)


def _build_episode_entries(episode: Episode) -> Iterator[TimelineEntry]:
    finding = episode.finding
    if finding is None:
        return
    share = "" if finding.refused_share is None else f" ({format_percent(finding.refused_share)} refused)"
    yield TimelineEntry(episode.first, f"[{finding.severity}] {finding.cause}: {finding.headline}{share}.")
    yield from (
        TimelineEntry(caller.began, f"{formatting.describe_caller_rise(caller)}.")
        for caller in finding.origin.callers
    )
    yield from (TimelineEntry(at, text) for at, text in formatting.list_timeline_entries(finding.origin))
    if not episode.ongoing and episode.severity is not Level.LOW:
        yield TimelineEntry(episode.last, f"The last minute of episode {episode.number}.")


def _describe_notification(record: NotificationRecord) -> str:
    reason = f" ({record.reason.replace('_', ' ')})" if record.reason else ""
    return " ".join([f"Message: {record.kind}{reason}.", *(remedy.title for remedy in record.advice[:1])])
