"""Ranks a period's tables, and reads their settings to find the limit increases still in effect."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from msgspec.structs import replace

from throttle_doctor.api.deployed_stack import DeployedStack
from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.aws.poll import poll_table_settings
from throttle_doctor.errors import SourceFailed, TableNotFound
from throttle_doctor.findings.limit_increases import (
    LimitIncreases,
    find_live_increases,
    find_stored_increases,
)
from throttle_doctor.findings.ranking import RankedTable, Ranking, rank_tables, strip_incident
from throttle_doctor.findings.selection import IncidentFilter, is_owned_by_team
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import Period

MAX_CONCURRENT_TABLES = 8


def build_ranking(
    stack: DeployedStack, period: Period, selection: IncidentFilter, limit: int | None
) -> Ranking:
    with ThreadPoolExecutor(MAX_CONCURRENT_TABLES) as pool:
        incidents_by_table: dict[TableRef, list[Incident]] = {}
        incidents = stack.iter_incidents(replace(selection, period=period, team=None))
        for incident in pool.map(stack.store.load_history, incidents, buffersize=MAX_CONCURRENT_TABLES):
            incidents_by_table.setdefault(incident.table, []).append(strip_incident(incident))
        # A table belongs to the team of its latest incident, including incidents from before it was tagged.
        team = selection.team
        selected_tables = (
            table_incidents
            for table_incidents in incidents_by_table.values()
            if team is None or is_owned_by_team(table_incidents[0], team)
        )
        ranked_tables = rank_tables(selected_tables, period)

        top_tables = ranked_tables[:limit]
        clients_by_region = {
            table.region: Clients(stack.clients.session, table.region) for table in top_tables
        }

        def with_limit_increases(table: RankedTable) -> RankedTable:
            clients = clients_by_region[table.region] if table.account == stack.account else None
            return replace(
                table, raises=_read_limit_increases(clients, incidents_by_table[table.ref], period.start)
            )

        tables_with_increases = tuple(pool.map(with_limit_increases, top_tables))
    return Ranking(period.start, period.end, tables_with_increases, len(ranked_tables) - len(top_tables))


def _read_limit_increases(
    clients: Clients | None, incidents: Sequence[Incident], start: datetime
) -> LimitIncreases:
    if clients is None:  # Only the hub's functions may assume a spoke's role.
        return find_stored_increases(incidents, start, "it is in another account")
    now = datetime.now(UTC).replace(microsecond=0)
    try:
        live_settings = poll_table_settings(clients, incidents[0].table.name, Period(start, now))
    except TableNotFound:
        return LimitIncreases(in_place=(), is_live=True, as_of=now)
    except SourceFailed as error:
        cause = error.__cause__  # Names no table, so tables with the same failure share one output line.
        reason = describe_error(cause) if isinstance(cause, AWS_ERRORS) else str(error)
        return find_stored_increases(incidents, start, reason)
    if live_settings.gaps:
        return find_stored_increases(incidents, start, live_settings.gaps[0].reason)
    return find_live_increases(incidents, start, live_settings)
