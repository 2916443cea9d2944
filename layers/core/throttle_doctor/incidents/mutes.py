"""Mutes, and the throttling that each one covers."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct, field

from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime

# A forgotten mute must not hide outages indefinitely.
MAX_MUTE_DURATION = timedelta(days=30)


class Mute(Struct, frozen=True):
    until: AwareDatetime
    incident_id: str | None = field(default=None, name="incident")  # None mutes the whole table
    by_alarm: bool = False
    scopes: tuple[CapacityScope, ...] = ()  # what a muted alarm watches; empty for every scope
    max_severity: Level | None = None  # the incident's severity when the mute was set; None if set in advance
    set_by: str | None = None  # a caller's ARN or an alarm's name, so untrusted text
    set_at: AwareDatetime | None = None

    @property
    def expires_at(self) -> datetime:
        return min(self.until, self.set_at + MAX_MUTE_DURATION) if self.set_at else self.until


def find_mute_expiry(
    mutes: Iterable[Mute], incident: Incident, scope: CapacityScope | None = None
) -> datetime | None:
    """Return when the last mute that covers `scope` expires. None stands for every scope at once."""
    expiry_times = (
        mute.expires_at
        for mute in mutes
        if mute.incident_id in (None, incident.id)
        and (not mute.scopes or scope in mute.scopes)
        and not has_severity_risen(mute, incident)
    )
    return max(expiry_times, default=None)


def has_severity_risen(mute: Mute, incident: Incident) -> bool:
    """Return whether `incident` has exceeded `mute.max_severity` since the mute was set, which ends it."""
    if mute.max_severity is None:
        return False
    severities = [
        episode.severity
        for episode in incident.episodes
        if episode.ongoing or mute.set_at is None or episode.last >= mute.set_at
    ]
    if incident.analysis_failure:
        severities.append(incident.analysis_failure.severity)
    return any(severity.rank > mute.max_severity.rank for severity in severities)
