"""Ranks tables by the impact of their throttling in a period."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.findings.limit_increases import INCREASES_NOT_QUERIED, LimitIncreases
from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.impact import Impact
from throttle_doctor.incidents.incident import Incident, is_rejected_update
from throttle_doctor.incidents.notification_state import NotificationState
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import Period, to_minute

_NO_IMPACT, _NO_NOTIFICATIONS = Impact(), NotificationState()


class RankedTable(Struct, frozen=True, kw_only=True):
    account: str
    region: str
    table: str
    team: str | None
    stack: str | None
    team_is_unread: bool  # the team could not be read, as opposed to not set
    high_minutes: int
    medium_minutes: int  # excludes minutes in which any scope was high
    throttle_events: int
    causes: tuple[str, ...]  # by throttle events, descending
    incidents: tuple[str, ...]  # their ids, newest first
    is_open: bool
    raises: LimitIncreases = INCREASES_NOT_QUERIED

    @property
    def ref(self) -> TableRef:
        return TableRef(self.account, self.region, self.table)

    @property
    def impact_key(self) -> tuple[int, int, int]:
        """The sort key.

        Events come last: a busy table has many with little impact, and a small one's outage has few.
        """
        return self.high_minutes, self.medium_minutes, self.throttle_events


class Ranking(Struct, frozen=True):
    start: datetime
    end: datetime
    tables: tuple[RankedTable, ...]  # worst first
    tables_left_out: int = 0  # omitted because of the requested limit


def strip_incident(incident: Incident) -> Incident:
    """Return `incident` without the bulky parts that neither the ranking nor the limit increases read."""
    rejections = filter(is_rejected_update, incident.findings)
    return replace(
        incident,
        findings=tuple(replace(finding, remedies=()) for finding in rejections),
        superseded=(),
        episodes=tuple(
            replace(episode, finding=None, impact=_NO_IMPACT, diagnosed_impact=None)
            for episode in incident.episodes
        ),
        notifications=(),
        notification_state=_NO_NOTIFICATIONS,
        timeline=(),
        rejected_updates=(),
    )


def rank_tables(incidents_by_table: Iterable[Sequence[Incident]], period: Period) -> list[RankedTable]:
    """Rank tables, worst first.

    Each element holds one table's incidents, newest first, with complete history.
    """
    ranked_tables = (_summarize_table(incidents, period) for incidents in incidents_by_table)
    return sorted(ranked_tables, key=lambda table: table.impact_key, reverse=True)


def _summarize_table(incidents: Sequence[Incident], period: Period) -> RankedTable:
    latest = incidents[0]
    minutes_by_severity: dict[Level, set[int]] = {Level.HIGH: set(), Level.MEDIUM: set()}
    events_by_cause: Counter[str | None] = Counter()
    for episode in (episode for incident in incidents for episode in _get_rankable_episodes(incident)):
        if not (minutes_in_period := _get_minutes_in_period(episode, period)):
            continue
        if episode.severity in minutes_by_severity:
            minutes_by_severity[episode.severity].update(minutes_in_period)
        episode_minutes = to_minute(episode.last) - to_minute(episode.first) + 1
        events_by_cause[episode.cause] += round(episode.events * len(minutes_in_period) / episode_minutes)

    throttling_causes = [cause for cause, _ in events_by_cause.most_common() if cause]
    rejection_causes = [
        finding.cause
        for incident in incidents
        for finding in incident.findings
        if is_rejected_update(finding)
    ]
    return RankedTable(
        account=latest.table.account,
        region=latest.table.region,
        table=latest.table.name,
        team=latest.owner.team,
        stack=latest.owner.stack,
        team_is_unread=latest.ownership.team_error is not None,
        high_minutes=len(minutes_by_severity[Level.HIGH]),
        medium_minutes=len(minutes_by_severity[Level.MEDIUM] - minutes_by_severity[Level.HIGH]),
        throttle_events=events_by_cause.total(),
        causes=tuple(dict.fromkeys([*throttling_causes, *rejection_causes])),
        incidents=tuple(incident.id for incident in incidents),
        is_open=latest.is_tracked,
    )


def _get_rankable_episodes(incident: Incident) -> Sequence[Episode]:
    """Return the incident's episodes, extending the largest one if the first release stored the incident.

    That release stored no settings, and only the findings of the last 30 minutes. The largest episode
    therefore represents all the time since throttling last resumed, at the incident's highest severity.
    """
    if incident.settings or not (incident.episodes and incident.throttling and incident.severity):
        return incident.episodes
    largest_episode = max(incident.episodes, key=lambda episode: episode.events)
    extended_episode = replace(
        largest_episode,
        first=incident.throttling.resumed,
        last=incident.throttling.last,
        severity=incident.severity,
    )
    return [extended_episode if episode is largest_episode else episode for episode in incident.episodes]


def _get_minutes_in_period(episode: Episode, period: Period) -> range:
    return range(to_minute(max(episode.first, period.start)), to_minute(min(episode.last, period.end)) + 1)
