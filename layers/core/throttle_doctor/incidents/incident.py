"""An incident as it is stored. A new field needs a default, so that older items still decode."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from hashlib import sha256
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from throttle_doctor.incidents.history import MINUTE, Episode, IncidentHistory, TableSetting, TimelineEntry
from throttle_doctor.incidents.notification_state import NotificationState, PagerState
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.owner import UNRESOLVED_OWNERSHIP, Owner, Ownership
from throttle_doctor.model.scaling import RejectedUpdate
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.model.time_series import AwareDatetime, Series

SettingsByScope = tuple[tuple[CapacityScope, dict[TableSetting, int]], ...]


class IncidentStatus(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    NOTED = "noted"  # no throttle was observed: a capacity update was rejected, or the analysis failed


class ThrottlingSummary(Struct, frozen=True):
    """Totals across all the episodes of an incident."""

    started: AwareDatetime  # the first throttled minute
    resumed: AwareDatetime  # the first throttled minute since the incident last reopened
    last: AwareDatetime
    settled_events: int = 0
    recent_events: Series = {}  # only in an incident that was stored without episodes

    @property
    def events(self) -> int:
        return self.settled_events + round(sum(self.recent_events.values()))

    @property
    def duration(self) -> timedelta:
        return self.last - self.started + MINUTE

    @property
    def has_paused(self) -> bool:
        return self.resumed > self.started


class AnalysisFailure(Struct, frozen=True):
    """A continuing failure to analyze the table."""

    since: AwareDatetime
    reason: str = field(name="why")
    notified_at: AwareDatetime | None = field(default=None, name="told")
    severity: Level = Level.MEDIUM  # estimated from the alarm's data points and the table's history


class Incident(IncidentHistory, frozen=True, kw_only=True):
    """A table's incident: its current state and recent history.

    `archive_history` moves older entries to pages.
    """

    id: str
    table: TableRef
    number: int  # among the table's incidents
    revision: int = 0  # how many times it has been stored
    status: IncidentStatus = IncidentStatus.NOTED
    opened: AwareDatetime
    ended: AwareDatetime | None = None

    # The start time of the newest successful poll or diagnosis.
    analyzed_at: AwareDatetime | None = field(default=None, name="examined")
    diagnosed_at: AwareDatetime | None = field(default=None, name="diagnosed")  # the same, for diagnoses only
    # The newest minute that CloudWatch had published by then.
    published_through: AwareDatetime | None = field(default=None, name="seen")
    polls_without_data: int = field(default=0, name="looks_without_data")  # consecutive
    # Earlier throttles belong to another incident or table.
    excluded_through: AwareDatetime | None = field(default=None, name="counts_after")

    severity: Level | None = None  # the highest that it reached
    findings: tuple[Finding, ...] = ()  # of each scope's worst episode, worst first; then rejected updates
    superseded: tuple[Finding, ...] = ()  # the worst finding of each other cause
    throttling: ThrottlingSummary | None = None
    settings: SettingsByScope = ()  # as last observed
    # CloudTrail reports each once, and later analyses need it.
    rejected_updates: tuple[RejectedUpdate, ...] = field(default=(), name="refused")
    analysis_failure: AnalysisFailure | None = field(default=None, name="trouble")
    notification_state: NotificationState = field(default=NotificationState(), name="told")
    ownership: Ownership = UNRESOLVED_OWNERSHIP  # as last read
    pager_state: PagerState = field(default=PagerState(), name="paged")

    @property
    def owner(self) -> Owner:
        return self.ownership.owner

    @property
    def is_tracked(self) -> bool:
        return self.status is IncidentStatus.OPEN or self.analysis_failure is not None

    @property
    def is_resolution_pending(self) -> bool:
        """Whether an alert or a failure notification was sent, and must be followed by a resolution."""
        return self.notification_state.is_open or (
            self.analysis_failure is not None and self.analysis_failure.notified_at is not None
        )

    @property
    def headline(self) -> str:
        if self.findings:
            return self.findings[0].headline
        return "cannot be examined" if self.analysis_failure else "could not be examined for a time"

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding.cause for finding in (*self.findings, *self.superseded)))

    @property
    def latest_episodes(self) -> dict[CapacityScope, Episode]:
        return {episode.scope: episode for episode in self.episodes}

    @property
    def primary_episode(self) -> Episode | None:
        """The episode that holds the incident's first finding."""
        return next((episode for episode in self.episodes if episode.finding in self.findings[:1]), None)

    def get_last_counted_minute(self, scope: CapacityScope) -> datetime | None:
        """Return the minute after which no throttle in `scope` has been counted."""
        episode_ends = [episode.last for episode in self.episodes if episode.scope == scope]
        return max(filter(None, [self.excluded_through, *episode_ends]), default=None)

    def get_episode_finding(self, episode: Episode) -> Finding | None:
        """Return the episode's finding, or the latest one with the same scope, cause and severity."""
        key = episode.scope, episode.cause, episode.severity
        matching_episodes = (
            other for other in reversed(self.episodes) if (other.scope, other.cause, other.severity) == key
        )
        return episode.finding or next((other.finding for other in matching_episodes if other.finding), None)

    def add_timeline_entry(self, at: datetime, text: str) -> Self:
        return replace(self, timeline=(*self.timeline, TimelineEntry(at, text)))


def build_incident_id(table: TableRef, opened: datetime) -> str:
    """Return an id that sorts by time, and has a fixed length for any table name."""
    digest = sha256(f"{table.account}/{table.region}/{table.name}".encode()).hexdigest()
    return f"{opened.astimezone(UTC):%Y%m%d-%H%M}-{digest[:8]}"


def is_rejected_update(finding: Finding) -> bool:
    """Return whether `finding` is a rejected capacity update that has caused no throttling."""
    is_rejected_increase = finding.cause == "provisioned_quota" and not finding.throttle_events
    return is_rejected_increase or finding.limit is Limit.DECREASE_QUOTA
