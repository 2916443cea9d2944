"""An incident with its history: as loaded from storage, and as the result of `findings show`."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.findings.incident_timeline import build_incident_timeline
from throttle_doctor.incidents.history import Episode, NotificationRecord, TableChange, TimelineEntry
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.notifications.render.incident import IncidentSummary, summarize_incident


class StoredIncident(NamedTuple):
    incident: Incident  # Includes the complete history.
    episode: Episode | None  # Set if an episode was requested.
    muted_until: datetime | None
    evidence: tuple[Evidence | None, ...] = ()  # If requested, one for each of `findings`.

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.episode.finding,) if self.episode and self.episode.finding else self.incident.findings


class EpisodeDetail(Struct, frozen=True):
    """The public fields of an episode."""

    number: int
    lane: CapacityScope
    first: datetime
    last: datetime
    events: int
    severity: Level
    cause: str | None
    finding: Finding | None  # None if the episode repeats one that has a finding


class WholeIncident(Struct, frozen=True):
    incident: IncidentSummary
    muted_until: datetime | None
    findings: tuple[Finding, ...]
    timeline: tuple[TimelineEntry, ...]
    episodes: tuple[EpisodeDetail, ...]
    changes: tuple[TableChange, ...]
    messages: tuple[NotificationRecord, ...]

    def mask_keys(self) -> WholeIncident:
        """Return a copy without key values, for incidents from a stack that stores them."""
        episodes = (
            replace(episode, finding=episode.finding and episode.finding.mask_keys())
            for episode in self.episodes
        )
        findings = (finding.mask_keys() for finding in self.findings)
        return replace(self, findings=tuple(findings), episodes=tuple(episodes))


def build_incident_detail(stored: StoredIncident) -> WholeIncident:
    incident = stored.incident
    return WholeIncident(
        incident=summarize_incident(incident),
        muted_until=stored.muted_until,
        findings=stored.findings,
        timeline=tuple(build_incident_timeline(incident)),
        episodes=tuple(map(_build_episode_detail, incident.episodes)),
        changes=incident.changes,
        messages=incident.notifications,
    )


def _build_episode_detail(episode: Episode) -> EpisodeDetail:
    return EpisodeDetail(
        number=episode.number,
        lane=episode.scope,
        first=episode.first,
        last=episode.last,
        events=episode.events,
        severity=episode.severity,
        cause=episode.cause,
        finding=episode.finding,
    )
