"""Resolves CloudWatch alarms to the DynamoDB tables that they monitor."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError
from msgspec.structs import replace

from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error, get_error_code
from throttle_doctor.errors import BadInput, SourceFailed
from throttle_doctor.formatting import sanitize_text
from throttle_doctor.model.table import TableRef
from throttle_doctor.triggers.alarm import Alarm, AlarmMetric, parse_insights_query
from throttle_doctor.triggers.event_source import EventSource
from throttle_doctor.triggers.trigger import (
    AlarmLookup,
    ParsedEvent,
    RegionSearch,
    Trigger,
    merge_muted_scopes,
)

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import DimensionTypeDef, MetricAlarmTypeDef

MAX_ALARM_NAMES_PER_CALL = 100

# The alarm was deleted, or metric math reduces its series to one. A retry would not help.
_NO_CONTRIBUTORS_ERROR_CODES = (
    "ResourceNotFoundException",
    "ResourceNotFound",
    "ValidationError",
    "ValidationException",
)


def resolve_alarm_tables(clients: Clients, lookup: AlarmLookup) -> list[Trigger | RegionSearch]:
    """Return one trigger for each table that the alarms in `lookup` monitor, and at most one Region search.

    `clients` must be for the account and Region of `lookup`.
    """
    event_source = EventSource(lookup.account, lookup.region)
    parsed_events: dict[TableRef | None, Trigger | RegionSearch] = {}
    try:
        for description in _iter_metric_alarms(clients, lookup.alarm_names):
            alarm = Alarm(
                description["AlarmName"],
                tuple(_iter_alarm_metrics(description)),
                muted_until=lookup.muted_until,
            )
            for parsed_event in _resolve_alarm(clients, alarm, event_source):
                table = parsed_event.table if isinstance(parsed_event, Trigger) else None
                previous = parsed_events.setdefault(table, parsed_event)
                if isinstance(previous, Trigger) and isinstance(parsed_event, Trigger):
                    parsed_events[table] = merge_muted_scopes(previous, parsed_event)
    except AWS_ERRORS as error:
        raise SourceFailed(f"Cannot resolve an alarm to its tables: {describe_error(error)}.") from error
    # The mute belongs to the alarm that fired, and not to a composite alarm's child.
    return [
        replace(event, muted_by=sanitize_text(lookup.alarm_names[0]))
        if isinstance(event, Trigger) and event.muted_until
        else event
        for event in parsed_events.values()
    ]


def _iter_metric_alarms(clients: Clients, alarm_names: Sequence[str]) -> Iterator[MetricAlarmTypeDef]:
    """Yield the metric alarms in `alarm_names`, and the descendants in ALARM of the composite ones.

    The named alarms have already fired, so their current state is ignored.
    """
    pending_names = list(dict.fromkeys(alarm_names))
    seen_names = set(alarm_names)  # composite alarms can form a cycle
    while pending_names:
        batch = pending_names[:MAX_ALARM_NAMES_PER_CALL]
        del pending_names[:MAX_ALARM_NAMES_PER_CALL]
        for page in clients.cloudwatch.get_paginator("describe_alarms").paginate(
            AlarmNames=batch, AlarmTypes=["MetricAlarm", "CompositeAlarm"], PaginationConfig={"PageSize": 100}
        ):
            yield from page.get("MetricAlarms", ())
            for composite in page.get("CompositeAlarms", ()):
                children = [
                    name
                    for name in _iter_children_in_alarm(clients, composite["AlarmName"])
                    if name not in seen_names
                ]
                seen_names.update(children)
                pending_names += children


def _iter_children_in_alarm(clients: Clients, parent_name: str) -> Iterator[str]:
    """Yield the names of the children of `parent_name` that are in ALARM.

    `ChildrenOfAlarmName` saves parsing the alarm rule, but allows no other filter and returns only names and
    states.
    """
    for page in clients.cloudwatch.get_paginator("describe_alarms").paginate(
        ChildrenOfAlarmName=parent_name, PaginationConfig={"PageSize": 100}
    ):
        for children in page.get("MetricAlarms", ()), page.get("CompositeAlarms", ()):
            yield from (child["AlarmName"] for child in children if child["StateValue"] == "ALARM")


def _iter_alarm_metrics(alarm: MetricAlarmTypeDef) -> Iterator[AlarmMetric]:
    yield AlarmMetric(
        alarm.get("Namespace"),
        alarm.get("MetricName"),
        _index_dimensions_by_name(alarm.get("Dimensions", ())),
    )
    for query in alarm.get("Metrics", ()):
        if "MetricStat" in query:
            metric = query["MetricStat"]["Metric"]
            dimensions = _index_dimensions_by_name(metric.get("Dimensions", ()))
            yield AlarmMetric(
                metric.get("Namespace"), metric.get("MetricName"), dimensions, query.get("AccountId")
            )
        else:
            yield parse_insights_query(query.get("Expression", ""), query.get("AccountId"))


def _index_dimensions_by_name(dimensions: Sequence[DimensionTypeDef]) -> dict[str, str]:
    return {dimension["Name"]: dimension["Value"] for dimension in dimensions}


def _resolve_alarm(clients: Clients, alarm: Alarm, event_source: EventSource) -> list[Trigger | RegionSearch]:
    """Return the triggers and searches for `alarm`, reading its contributors if the query names no table."""
    parsed_events = _parse_same_account_alarm(alarm, event_source)
    if any(isinstance(parsed_event, AlarmLookup) for parsed_event in parsed_events):
        for contributor in iter_alarm_contributors(clients, alarm.name):
            parsed_events += _parse_same_account_alarm(replace(alarm, contributor=contributor), event_source)
    return [parsed_event for parsed_event in parsed_events if not isinstance(parsed_event, AlarmLookup)]


def _parse_same_account_alarm(alarm: Alarm, event_source: EventSource) -> list[ParsedEvent]:
    """Parse `alarm`, or return an empty list if it is invalid or monitors another account's table.

    Raising would discard the sibling alarms and contributors too.
    """
    with suppress(BadInput):
        return alarm.to_parsed_events(event_source)
    return []


def iter_alarm_contributors(clients: Clients, alarm_name: str) -> Iterator[dict[str, str]]:
    """Yield the attributes of each contributor in ALARM. botocore has no paginator for this call."""
    pagination_params: dict[str, str] = {}
    while True:
        try:
            page = clients.cloudwatch.describe_alarm_contributors(AlarmName=alarm_name, **pagination_params)
        except ClientError as error:
            if get_error_code(error) in _NO_CONTRIBUTORS_ERROR_CODES:
                return
            raise
        yield from (contributor["ContributorAttributes"] for contributor in page["AlarmContributors"])
        if not page.get("NextToken"):
            return
        pagination_params = {"NextToken": page["NextToken"]}
