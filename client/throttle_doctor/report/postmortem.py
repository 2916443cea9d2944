"""Builds the format-independent content of a post-mortem from an incident's history."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from throttle_doctor.findings.incident_timeline import build_incident_timeline
from throttle_doctor.formatting import (
    format_count,
    format_datetime,
    format_duration,
    format_number,
    format_time,
)
from throttle_doctor.incidents.history import Episode, NotificationRecord, TimelineEntry
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.notifications.render.history import format_throttling_duration
from throttle_doctor.notifications.render.parts import Section, drop_empty_sections, to_paragraphs
from throttle_doctor.notifications.render.remedy import build_remedy_parts
from throttle_doctor.report.columns import align_columns, format_scope

EPISODE_COLUMNS = ("Episode", "From", "Lasted", "Throttled", "Severity", "Cause", "Events")


class SentAdvice(NamedTuple):
    sent_at: str
    remedy: Remedy


class PostMortem(NamedTuple):
    title: str
    facts: list[str]
    episodes: list[tuple[str, ...]]  # rows for `EPISODE_COLUMNS`; their events sum to the incident's
    timeline: list[TimelineEntry]
    advice: list[SentAdvice]  # as originally sent, not recomputed
    caption: str | None  # introduces the findings that follow the post-mortem


def build_postmortem(
    incident: Incident, muted_until: datetime | None = None, episode: Episode | None = None
) -> PostMortem:
    """Return the post-mortem of `incident`, which must include its complete history.

    The caption introduces the findings of `episode`, or of the incident's primary episode by default.
    """
    severity = f", {incident.severity}" if incident.severity else ""
    return PostMortem(
        title=f"Incident {incident.id}: {incident.status}{severity}",
        facts=list(_describe_incident(incident, muted_until)),
        episodes=[_build_episode_row(group) for group in _group_repeated_episodes(incident.episodes)],
        timeline=build_incident_timeline(incident),
        advice=_collect_sent_advice(incident.notifications),
        caption=_format_caption(episode or incident.primary_episode),
    )


def build_postmortem_sections(postmortem: PostMortem) -> list[Section]:
    episodes = align_columns([EPISODE_COLUMNS, *postmortem.episodes]) if postmortem.episodes else []
    entries = (f"{format_datetime(entry.at)}  {entry.text}" for entry in postmortem.timeline)
    return drop_empty_sections(
        [
            Section("", to_paragraphs([postmortem.title, *postmortem.facts])),
            Section("Episodes (UTC)", to_paragraphs(episodes)),
            Section("Timeline (UTC)", to_paragraphs(entries)),
            *(
                Section(f"Advice sent at {sent_at}", build_remedy_parts(remedy))
                for sent_at, remedy in postmortem.advice
            ),
        ]
    )


def _describe_incident(incident: Incident, muted_until: datetime | None) -> Iterator[str]:
    table, throttling = incident.table, incident.throttling
    yield f"{table.name} in account {table.account}, {table.region}"
    if throttling:
        events = format_count(throttling.events, "throttle event")
        total = f"{events} in {format_throttling_duration(throttling)}"
        last = format_time(throttling.last, throttling.started)
        yield f"{total}, from {format_datetime(throttling.started)} to {last}"
    if failure := incident.analysis_failure:
        yield f"Not examined since {format_datetime(failure.since)} UTC. {failure.reason}"
    if muted_until:
        yield f"Muted until {format_datetime(muted_until)} UTC"


def _group_repeated_episodes(episodes: Sequence[Episode]) -> Iterator[list[Episode]]:
    """Group consecutive repeats of an episode into one row, because a month can contain thousands."""

    def get_group_key(episode: Episode) -> object:
        return episode.number if episode.finding else (episode.scope, episode.severity, episode.cause)

    sorted_episodes = sorted(episodes, key=lambda episode: episode.first)
    return (list(group) for _, group in groupby(sorted_episodes, get_group_key))


def _build_episode_row(episodes: Sequence[Episode]) -> tuple[str, ...]:
    first_episode = episodes[0]
    max_duration = format_duration(max(episode.duration for episode in episodes))
    return (
        str(first_episode.number) if first_episode.finding else format_count(len(episodes), "repeat"),
        format_datetime(first_episode.first),
        max_duration if len({episode.duration for episode in episodes}) == 1 else f"up to {max_duration}",
        format_scope(first_episode.scope),
        first_episode.severity,
        first_episode.cause or "-",
        format_number(sum(episode.events for episode in episodes)),
    )


def _collect_sent_advice(records: Sequence[NotificationRecord]) -> list[SentAdvice]:
    """Return each notified remedy once, with the time when it was first sent."""
    advice_by_title: dict[str, SentAdvice] = {}
    for record in records:
        for remedy in record.advice:
            advice_by_title.setdefault(remedy.title, SentAdvice(f"{format_datetime(record.at)} UTC", remedy))
    return list(advice_by_title.values())


def _format_caption(episode: Episode | None) -> str | None:
    if episode is None or episode.diagnosed_at is None:
        return None
    diagnosed_at = format_datetime(episode.diagnosed_at)
    return (
        f"Episode {episode.number} follows, as it was diagnosed at {diagnosed_at} UTC. "
        "Its figures are for the minutes examined then, and are not the incident's totals."
    )
