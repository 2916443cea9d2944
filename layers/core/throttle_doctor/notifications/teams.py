"""Tracks the teams that are notified of an incident.

A team that received one message receives all later ones.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.incidents.history import NotificationType
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.owner import UNOWNED

# A notification of throttling that had already ended is forwarded to a newly identified team for this long.
MISSED_NOTIFICATION_MAX_AGE = timedelta(hours=1)


def mark_team_notified(incident: Incident) -> Incident:
    """Add the table's team to the notified teams. Call this for each notification.

    An informational message during an open alert does not count, because a new team still needs that alert.
    """
    is_informational = incident.notifications[-1].kind in (
        NotificationType.REFUSED,
        NotificationType.EXAMINED,
    )
    if is_informational and incident.notification_state.is_open and incident.notification_state.teams:
        return incident
    teams = sorted({*incident.notification_state.teams, incident.owner.team or UNOWNED})
    return replace(incident, notification_state=replace(incident.notification_state, teams=tuple(teams)))


def has_team_missed_notification(incident: Incident, now: datetime) -> bool:
    """Return whether a notification that still applies was sent before the table's team was known."""
    state, team = incident.notification_state, incident.owner.team
    if team is None or not state.teams or team in state.teams:
        return False
    if incident.is_resolution_pending:
        return True
    last_notification = incident.notifications[-1]
    return (
        not last_notification.kind.is_resolution and now - last_notification.at < MISSED_NOTIFICATION_MAX_AGE
    )
