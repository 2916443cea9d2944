"""Routing invariants: each team is notified about its own tables, and no others."""

from tests.simulation.faults import DETECTION_FAULTS, EMAIL_DELIVERY_FAULTS
from tests.simulation.plan import FaultType
from throttle_doctor.model.owner import UNOWNED

# A failed owner lookup is retried at least this often, and for this long.
MAX_RETRY_INTERVAL_MINUTES = 15
RETRY_PERIOD_MINUTES = 45


def check_no_other_team_is_notified(record):
    workload = record.table.workload
    for headline in record.headlines:
        if unexpected_teams := set(headline.teams) - {workload.team, workload.later_team, UNOWNED}:
            yield headline.minute, f"email sent to other teams: {', '.join(unexpected_teams)}"


def check_owning_team_is_notified(record):
    """Check that the owning team receives each alert.

    If the tag lookup failed, the team must be notified soon after it recovers, unless the incident is
    resolved by then.
    """
    team, faults = record.table.workload.team, record.get_faults({FaultType.TAGS})
    if team is None or record.table.workload.later_team:
        return
    for alert in record.headlines:
        if alert.is_resolution or alert.is_access_notification or team in alert.teams:
            continue
        if not any(fault.minutes.start <= alert.minute for fault in faults):
            yield alert.minute, f"alert not sent to {team}"
            continue
        deadline = (
            record.compute_deadline(alert.minute, DETECTION_FAULTS | EMAIL_DELIVERY_FAULTS | {FaultType.TAGS})
            + MAX_RETRY_INTERVAL_MINUTES
        )
        headlines_by_deadline = [
            headline for headline in record.headlines if alert.minute <= headline.minute <= deadline
        ]
        is_settled = any(
            team in headline.teams or headline.is_resolution for headline in headlines_by_deadline
        )
        if not is_settled and deadline - alert.minute <= RETRY_PERIOD_MINUTES:
            yield alert.minute, f"{team} missed an alert, and was not notified by minute {deadline:.0f}"


def check_no_recipient_is_dropped(record):
    teams_by_incident = {}
    for event in sorted(record.incident_events, key=lambda event: event.detail["revision"]):
        teams = set(event.detail["teams"])
        if dropped_teams := teams_by_incident.get(event.incident["id"], set()) - teams:
            yield event.minute, f"{event.detail['change']} event not sent to {', '.join(dropped_teams)}"
        teams_by_incident[event.incident["id"]] = teams
