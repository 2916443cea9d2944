"""Filters for queries on stored incidents."""

from msgspec import Struct

from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.level import Level
from throttle_doctor.model.owner import UNOWNED
from throttle_doctor.model.time_series import Period


class IncidentFilter(Struct, frozen=True, kw_only=True):
    """An incident matches if it satisfies every field that is set."""

    period: Period | None = None
    only_open: bool = False
    table: str | None = None  # a name or an ARN; selects the partition to query
    account: str | None = None
    region: str | None = None
    team: str | None = None
    cause: str | None = None
    severity: Level | None = None  # the minimum

    def matches_incident(self, incident: Incident) -> bool:
        severity = incident.severity
        return (
            (incident.is_tracked or not self.only_open)
            and (self.period is None or _overlaps_period(incident, self.period))
            and self.account in (None, incident.table.account)
            and self.region in (None, incident.table.region)
            and (self.team is None or is_owned_by_team(incident, self.team))
            and (self.cause is None or self.cause in incident.causes)
            and (self.severity is None or (severity is not None and severity.reaches(self.severity)))
        )


def is_owned_by_team(incident: Incident, team: str) -> bool:
    """Return whether `team` owns the incident. Case is ignored, because tag values are often inconsistent."""
    return (incident.owner.team or UNOWNED).casefold() == " ".join(team.split()).casefold()


def _overlaps_period(incident: Incident, period: Period) -> bool:
    last_active_at = incident.ended or incident.analyzed_at or incident.opened
    return incident.opened <= period.end and (incident.is_tracked or last_active_at >= period.start)
