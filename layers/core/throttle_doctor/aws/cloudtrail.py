"""Reads CloudTrail event history, which needs no trail. Only the fields that are displayed are retained."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from throttle_doctor.aws.clients import BestEffortClients
from throttle_doctor.aws.rate_limiter import RateLimiter
from throttle_doctor.model.attribution import (
    REGISTER_TARGET_EVENT,
    UPDATE_REPLICA_SCALING_EVENT,
    AssignedSetting,
    ChangeTool,
    CloudTrailEvent,
    SettingAssignment,
)
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.scaling import parse_scope, parse_table_name
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_datetime
from throttle_doctor.triggers.cloudtrail_record import (
    CloudTrailRecord,
    RequestParameters,
    ThroughputParameters,
    UserIdentity,
)

LOOKUPS_PER_SECOND = 2  # per account and Region ("Quotas in AWS CloudTrail")
MAX_LOOKUP_PAGES = 3  # 50 events each

# Older events fill the rest of the last page, and show a setting's previous value.
EVENT_LOOKBACK = timedelta(days=7)

# DynamoDB applies a call to the other replicas within about this long. An earlier call is unrelated.
MAX_REPLICATION_DELAY = timedelta(minutes=5)

_DYNAMODB_EVENT_SOURCE = "dynamodb.amazonaws.com"
_UNKNOWN_PRINCIPAL = "someone"

# The first match wins. Pulumi's provider is built on Terraform's, and every tool is built on an SDK.
_TOOL_PATTERNS = {
    ChangeTool.CLOUDFORMATION: re.compile(r"cloudformation\.amazonaws\.com"),
    ChangeTool.PULUMI: re.compile(r"pulumi", re.IGNORECASE),
    ChangeTool.TERRAFORM: re.compile(r"terraform|opentofu", re.IGNORECASE),
    ChangeTool.CLI: re.compile(r"aws-cli/"),
    ChangeTool.CONSOLE: re.compile(r"console\.(?:amazonaws|aws\.amazon)\.com|Mozilla/"),
    ChangeTool.SDK: re.compile(r"aws-sdk|boto", re.IGNORECASE),
}


class EventHistory(NamedTuple):
    events: list[CloudTrailEvent]
    is_complete: bool  # the events cover the first requested minute


class _ResourceChange(NamedTuple):
    resource: str
    assignments: tuple[SettingAssignment, ...] = ()


def lookup_events(
    clients: BestEffortClients, rate_limiter: RateLimiter, event_name: str, minutes: range
) -> EventHistory:
    """Return the Region's events named `event_name`, newest first.

    A lookup by table would return mostly DescribeTable events, and could not be shared between tables.
    """
    start = to_datetime(minutes.start)
    request = {
        "LookupAttributes": [{"AttributeKey": "EventName", "AttributeValue": event_name}],
        "StartTime": start - EVENT_LOOKBACK,
        "EndTime": to_datetime(minutes.stop),
    }
    events: list[CloudTrailEvent] = []
    for _ in range(MAX_LOOKUP_PAGES):
        rate_limiter.acquire_tokens(1)
        page = clients.cloudtrail.lookup_events(**request)
        newest_first = page["Events"]
        events += filter(None, (parse_event(event["CloudTrailEvent"]) for event in newest_first))
        if not page.get("NextToken") or (newest_first and newest_first[-1]["EventTime"] < start):
            return EventHistory(events, is_complete=True)
        request["NextToken"] = page["NextToken"]
    return EventHistory(events, is_complete=False)


def parse_event(record_json: str) -> CloudTrailEvent | None:
    try:
        record = msgspec.json.decode(record_json, type=CloudTrailRecord)
    except msgspec.DecodeError:  # one malformed record must not fail the lookup
        return None
    identity = record.identity
    if record.error_code or identity.is_auto_scaling or not (change := _parse_change(record)):
        return None
    principal, session = _parse_principal(identity)
    return CloudTrailEvent(
        record.event_name,
        change.resource,
        record.event_time,
        principal,
        session,
        tool=_identify_tool(record),
        assignments=change.assignments,
    )


def attribute_replicated_event(event: CloudTrailEvent, calls: Sequence[CloudTrailEvent]) -> CloudTrailEvent:
    """Return `event` with the caller of the latest of `calls` that it repeats, or unchanged if none does."""
    if event.tool is not ChangeTool.REPLICATION:
        return event
    source_calls = [call for call in calls if _is_source_call(call, event)]
    if not source_calls:
        return event
    call = max(source_calls, key=lambda call: call.at)
    return replace(event, principal=call.principal, session=call.session, tool=call.tool)


def _is_source_call(call: CloudTrailEvent, replicated_event: CloudTrailEvent) -> bool:
    if call.resource != replicated_event.resource or call.tool is ChangeTool.REPLICATION:
        return False
    if not timedelta(0) <= replicated_event.at - call.at <= MAX_REPLICATION_DELAY:
        return False
    if replicated_event.name == REGISTER_TARGET_EVENT:
        return call.name == UPDATE_REPLICA_SCALING_EVENT
    # Auto scaling's updates are replicated too, so timing alone does not identify an UpdateTable call.
    assignments = set(replicated_event.assignments)
    return bool(assignments) and assignments <= set(call.assignments)


def _identify_tool(record: CloudTrailRecord) -> ChangeTool | None:
    if record.identity.is_replication:
        return ChangeTool.REPLICATION
    agent = f"{record.identity.invoked_by} {record.user_agent}"
    tool = next((tool for tool, pattern in _TOOL_PATTERNS.items() if pattern.search(agent)), None)
    # The console's user agent is often "AWS Internal" or its own SDK.
    if tool in (None, ChangeTool.SDK) and record.session_credential_from_console in ("true", True):
        return ChangeTool.CONSOLE
    return tool


def _parse_principal(identity: UserIdentity) -> tuple[str, str | None]:
    """Return the principal's name and its session name, if any.

    The ARN ends in assumed-role/ROLE/SESSION, user/PATH/NAME or root.
    """
    if identity.is_replication:
        return _UNKNOWN_PRINCIPAL, None
    if not identity.arn:
        return identity.invoked_by or _UNKNOWN_PRINCIPAL, None
    parts = identity.arn.split(":", 5)[-1].split("/", 2)
    if parts[0] == "assumed-role" and len(parts) == 3:
        return parts[1], parts[2]
    return parts[-1].rpartition("/")[2], None


def _parse_change(record: CloudTrailRecord) -> _ResourceChange | None:
    parameters = record.parameters
    if parameters.function_name:  # a name or an ARN, optionally with a version
        name = parameters.function_name.rpartition("function:")[2].partition(":")[0]
        return None if parameters.dry_run else _ResourceChange(name)
    if (
        parameters.resource_id
        and parameters.scalable_dimension
        and parameters.scalable_dimension.startswith("dynamodb:")
    ):
        scope = parse_scope(parameters.resource_id, parameters.scalable_dimension)
        return _ResourceChange(
            parse_table_name(parameters.resource_id), tuple(_iter_target_assignments(parameters, scope))
        )
    # Glue, Keyspaces and Timestream also have an UpdateTable event.
    if record.event_source == _DYNAMODB_EVENT_SOURCE and (table := record.table):
        return _ResourceChange(table.rpartition(":table/")[2], tuple(_iter_table_assignments(parameters)))
    return None


def _iter_target_assignments(
    parameters: RequestParameters, scope: CapacityScope
) -> Iterator[SettingAssignment]:
    suspended = (
        parameters.suspended_state.dynamic_scaling_out_suspended if parameters.suspended_state else None
    )
    values = {
        AssignedSetting.MAXIMUM: parameters.max_capacity,
        AssignedSetting.MINIMUM: parameters.min_capacity,
        AssignedSetting.SUSPENDED: suspended,
    }
    return (
        SettingAssignment(setting, int(value), scope)
        for setting, value in values.items()
        if value is not None
    )


def _iter_table_assignments(parameters: RequestParameters) -> Iterator[SettingAssignment]:
    if parameters.billing_mode:
        yield SettingAssignment(AssignedSetting.ON_DEMAND, int(parameters.billing_mode == "PAY_PER_REQUEST"))
    yield from (
        SettingAssignment(AssignedSetting.CAPACITY, units, scope)
        for scope, units in parameters.iter_requested_units()
    )
    yield from _iter_on_demand_max_assignments(parameters, None)
    for change in parameters.global_secondary_index_updates or ():
        if change.update:
            yield from _iter_on_demand_max_assignments(change.update, change.update.index_name)
        if index := change.create or change.delete:
            yield SettingAssignment(
                AssignedSetting.INDEX_EXISTS,
                int(index is change.create),
                CapacityScope(index.index_name, WRITE),
            )


def _iter_on_demand_max_assignments(
    throughput: ThroughputParameters, index: str | None
) -> Iterator[SettingAssignment]:
    if not (maximums := throughput.on_demand_throughput):
        return
    by_direction = {READ: maximums.max_read_request_units, WRITE: maximums.max_write_request_units}
    for direction, units in by_direction.items():
        if units:
            yield SettingAssignment(AssignedSetting.ON_DEMAND_MAX, units, CapacityScope(index, direction))
