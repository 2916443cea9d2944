"""Summarizes a stored incident as its public fields."""

from datetime import datetime

from msgspec import Struct

from throttle_doctor.incidents.incident import Incident, IncidentStatus
from throttle_doctor.model.level import Level


class IncidentSummary(Struct, frozen=True):
    """The public fields of an incident: a row of `findings list`, and part of the EventBridge event."""

    id: str
    account: str
    region: str
    table: str
    status: IncidentStatus
    severity: Level | None
    causes: tuple[str, ...]
    headline: str
    opened: datetime
    ended: datetime | None
    first_throttle: datetime | None
    last_throttle: datetime | None
    throttle_events: int
    cannot_examine: str | None
    team: str | None
    stack: str | None
    owner_gaps: tuple[str, ...]  # why the team or the stack could not be read


def summarize_incident(incident: Incident) -> IncidentSummary:
    throttling = incident.throttling
    return IncidentSummary(
        id=incident.id,
        account=incident.table.account,
        region=incident.table.region,
        table=incident.table.name,
        status=incident.status,
        severity=incident.severity,
        causes=incident.causes,
        headline=incident.headline,
        opened=incident.opened.replace(microsecond=0),
        ended=incident.ended.replace(microsecond=0) if incident.ended else None,
        first_throttle=throttling.started if throttling else None,
        last_throttle=throttling.last if throttling else None,
        throttle_events=throttling.events if throttling else 0,
        cannot_examine=incident.analysis_failure.reason if incident.analysis_failure else None,
        team=incident.owner.team,
        stack=incident.owner.stack,
        owner_gaps=incident.ownership.gaps,
    )
