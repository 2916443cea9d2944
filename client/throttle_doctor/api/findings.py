"""Read-only queries on the incidents that a deployed stack has stored.

`stack` and `region` locate the stack. `account` and `table_region` filter the tables of a hub.
"""

from datetime import datetime, timedelta

import boto3

from throttle_doctor.api import incident_filters, incident_queries
from throttle_doctor.api.deployed_stack import open_deployed_stack
from throttle_doctor.api.mutes import list_active_mutes
from throttle_doctor.api.table_ranking import build_ranking
from throttle_doctor.findings.incident_detail import WholeIncident, build_incident_detail
from throttle_doctor.findings.listing import Listing, build_listing
from throttle_doctor.findings.mute_list import MuteList
from throttle_doctor.findings.ranking import Ranking
from throttle_doctor.findings.selection import IncidentFilter
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME

DEFAULT_SUMMARY_PERIOD = timedelta(days=30)


def list(
    *,
    only_open: bool = False,
    table: str | None = None,
    account: str | None = None,
    table_region: str | None = None,
    team: str | None = None,
    cause: str | None = None,
    severity: str | None = None,
    since: timedelta | None = None,
    at: datetime | None = None,
    limit: int | None = None,
    stack: str = DEFAULT_STACK_NAME,
    region: str | None = None,
    session: boto3.Session | None = None,
) -> Listing:
    """List incidents, newest first: by default the open ones and those of the last 7 days."""
    selection = incident_filters.build_selection(
        only_open=only_open,
        table=table,
        account=account,
        table_region=table_region,
        team=team,
        cause=cause,
        severity=severity,
        since=since,
        at=at,
    )
    with incident_queries.open_incident_query(selection, limit, stack, region, session) as matches:
        return build_listing(matches.incidents)


def show(
    incident_or_table: str,
    *,
    episode: int | None = None,
    show_keys: bool = False,
    stack: str = DEFAULT_STACK_NAME,
    region: str | None = None,
    session: boto3.Session | None = None,
) -> WholeIncident:
    """Return an incident and its history. A table name or ARN selects that table's latest incident.

    `show_keys` includes hot key values, which are stored only if the stack was deployed with ShowKeys.
    """
    stored = incident_queries.load_incident(incident_or_table, episode, stack, region, session)
    detail = build_incident_detail(stored)
    return detail if show_keys else detail.mask_keys()


def summary(
    *,
    since: timedelta = DEFAULT_SUMMARY_PERIOD,
    at: datetime | None = None,
    account: str | None = None,
    table_region: str | None = None,
    team: str | None = None,
    limit: int | None = None,
    stack: str = DEFAULT_STACK_NAME,
    region: str | None = None,
    session: boto3.Session | None = None,
) -> Ranking:
    """Rank a period's tables by impact, with their causes, teams and the limit increases still in effect."""
    period = incident_filters.resolve_query_period(since, at)
    selection = IncidentFilter(
        account=incident_filters.validate_account_id(account), region=table_region, team=team
    )
    incident_filters.validate_limit(limit)
    with open_deployed_stack(stack, region, session) as deployed_stack:
        return build_ranking(deployed_stack, period, selection, limit)


def mutes(
    *,
    table: str | None = None,
    stack: str = DEFAULT_STACK_NAME,
    region: str | None = None,
    session: boto3.Session | None = None,
) -> MuteList:
    """List the mutes in force, with who set each one and when it ends."""
    with open_deployed_stack(stack, region, session) as deployed_stack:
        return list_active_mutes(deployed_stack, table)
