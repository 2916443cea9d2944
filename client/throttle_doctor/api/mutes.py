"""Sets, ends and lists mutes. Only the listing is part of the public API, which is read-only."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import boto3
from msgspec.structs import replace

from throttle_doctor.api.arguments import format_argument_value
from throttle_doctor.api.deployed_stack import DeployedStack, open_deployed_stack
from throttle_doctor.api.targets import parse_target
from throttle_doctor.aws.clients import AWS_ERRORS, get_error_code
from throttle_doctor.errors import BadInput
from throttle_doctor.findings.mute_list import MuteList, build_mute_list
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.mutes import MAX_MUTE_DURATION, Mute, has_severity_risen
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import TableRef
from throttle_doctor.storage.incident_store import MAX_CONCURRENT_QUERIES


class MuteResult(NamedTuple):
    table: TableRef
    is_remote: bool  # The table is outside the stack's account or Region.
    incident_id: str | None  # None if the mute covers the table.
    mute: Mute | None  # None if not muted.
    is_unknown_table: bool = False  # No incident is stored for the table, so its name may be misspelt.


def mute_notifications(
    incident_or_table: str,
    end: datetime | timedelta,
    stack_name: str,
    region: str | None,
    session: boto3.Session,
) -> MuteResult:
    now = datetime.now(UTC).replace(microsecond=0)
    duration = end if isinstance(end, timedelta) else end - now
    if not timedelta() < duration <= MAX_MUTE_DURATION:
        raise BadInput(
            f"A mute must end in the future, and within {MAX_MUTE_DURATION.days} days, "
            f"got {format_argument_value(end)}."
        )

    with open_deployed_stack(stack_name, region, session) as stack:
        table, incident = stack.resolve_table_and_incident(incident_or_table)
        latest = stack.store.find_latest_incident(table)
        if latest is None and stack.is_hub and not parse_target(incident_or_table).account:
            _require_local_table(stack, table)
        current_incident = incident or (latest if latest and latest.is_tracked else None)
        mute = Mute(
            until=(now + duration).replace(microsecond=0),
            incident_id=incident.id if incident else None,
            max_severity=_get_severity(current_incident) if current_incident else None,
            set_by=_fetch_caller_arn(stack),
            set_at=now,
        )
        stack.store.save_mute(table, mute)
    return MuteResult(
        table, _is_remote(stack, table), mute.incident_id, mute, is_unknown_table=latest is None
    )


def unmute_notifications(
    incident_or_table: str, stack_name: str, region: str | None, session: boto3.Session
) -> MuteResult:
    """Set each matching mute's end to now. It is not deleted, so events during the mute stay suppressed."""
    now = datetime.now(UTC).replace(microsecond=0)
    with open_deployed_stack(stack_name, region, session) as stack:
        table, incident = stack.resolve_table_and_incident(incident_or_table)
        incident_id = incident.id if incident else None
        for mute in stack.store.list_mutes(table):
            if mute.until > now and (incident_id is None or mute.incident_id in (None, incident_id)):
                stack.store.save_mute(table, replace(mute, until=now))
    return MuteResult(table, _is_remote(stack, table), incident_id, mute=None)


def list_active_mutes(stack: DeployedStack, table_name: str | None) -> MuteList:
    now = datetime.now(UTC)

    def list_table_mutes(table: TableRef) -> list[tuple[TableRef, Mute]]:
        mutes = [mute for mute in stack.store.list_mutes(table) if mute.expires_at > now]
        latest = stack.store.find_latest_incident(table) if mutes else None
        return [(table, mute) for mute in mutes if _is_active(mute, latest)]

    tables = stack.store.find_tables(now) if table_name is None else [stack.resolve_table(table_name)]
    with ThreadPoolExecutor(MAX_CONCURRENT_QUERIES) as pool:
        return build_mute_list(entry for entries in pool.map(list_table_mutes, tables) for entry in entries)


def _is_active(mute: Mute, latest: Incident | None) -> bool:
    if latest is None:
        return mute.incident_id is None
    return mute.incident_id in (None, latest.id) and not has_severity_risen(mute, latest)


def _get_severity(incident: Incident) -> Level:
    """Return the severity of the ongoing throttling or analysis failure, or between episodes the highest."""
    levels = [episode.severity for episode in incident.episodes if episode.ongoing]
    if incident.analysis_failure:
        levels.append(incident.analysis_failure.severity)
    return max(levels, key=lambda level: level.rank, default=incident.severity or Level.LOW)


def _is_remote(stack: DeployedStack, table: TableRef) -> bool:
    return (table.account, table.region) != stack.location


def _require_local_table(stack: DeployedStack, table: TableRef) -> None:
    """Raise BadInput if the hub's account has no such table, because the caller then means a spoke's."""
    try:
        stack.clients.dynamodb.describe_table(TableName=table.name)
    except AWS_ERRORS as error:  # Muting does not require permission to describe tables.
        if get_error_code(error) == "ResourceNotFoundException":
            raise BadInput(
                f"No incident is stored for {table.name}, and the hub's account has no such table. "
                f"For a spoke's table, pass ACCOUNT/REGION/{table.name}."
            ) from error


def _fetch_caller_arn(stack: DeployedStack) -> str | None:
    """Return the caller's ARN, or None if STS is unreachable. GetCallerIdentity needs no permission."""
    try:
        return stack.clients.sts.get_caller_identity()["Arn"]
    except AWS_ERRORS:
        return None
