"""Reads a table's Application Auto Scaling targets, policies, scheduled actions and activities."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import batched, takewhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from throttle_doctor.aws.clients import Clients
from throttle_doctor.model.rejected_updates import (
    parse_next_decrease_time,
    parse_quota,
    parse_rejection_reason,
)
from throttle_doctor.model.scaling import (
    RejectionReason,
    ScalableTarget,
    ScalingActivity,
    ScalingPolicy,
    format_resource_id,
    parse_scope,
)
from throttle_doctor.model.table import CapacityScope, Table

type ScalingRecord = Mapping[str, Any]

MAX_CONCURRENT_RESOURCES = 21  # a table and the default maximum of 20 GSIs
MAX_RESOURCE_IDS_PER_CALL = 50  # API reference, DescribeScalableTargets


class ScalingRecordType(NamedTuple):
    """A type of record: the operation that lists it, and the response key that holds the list."""

    operation: str
    response_key: str
    options: Mapping[str, bool] = {}


POLICIES = ScalingRecordType("describe_scaling_policies", "ScalingPolicies")
SCHEDULES = ScalingRecordType("describe_scheduled_actions", "ScheduledActions")
ACTIVITIES = ScalingRecordType(
    "describe_scaling_activities", "ScalingActivities", {"IncludeNotScaledActivities": True}
)


def fetch_targets(clients: Clients, table: Table) -> tuple[ScalableTarget, ...]:
    resource_ids = [format_resource_id(table.name, resource.index) for resource in table.resources]
    paginator = clients.autoscaling.get_paginator("describe_scalable_targets")
    return tuple(
        parse_target(target)
        for batch in batched(resource_ids, MAX_RESOURCE_IDS_PER_CALL, strict=False)
        for page in paginator.paginate(ServiceNamespace="dynamodb", ResourceIds=list(batch))
        for target in page["ScalableTargets"]
    )


def iter_records(
    clients: Clients, record_type: ScalingRecordType, table_name: str, index: str | None
) -> Iterator[ScalingRecord]:
    """Iterate over the records of one table or index, fetching pages lazily."""
    pages = clients.autoscaling.get_paginator(record_type.operation).paginate(  # type: ignore[call-overload]
        ServiceNamespace="dynamodb", ResourceId=format_resource_id(table_name, index), **record_type.options
    )
    return (record for page in pages for record in page[record_type.response_key])


def fetch_records_by_index(
    clients: Clients,
    record_type: ScalingRecordType,
    table_name: str,
    indexes: Collection[str | None],
    since: datetime,
) -> dict[str | None, list[ScalingRecord]]:
    """Return the records for each of `indexes`, omitting activities before `since`.

    AWS filters by one resource or none. For several indexes, try the Region's unfiltered first page, which is
    often complete.
    """

    def is_recent(record: ScalingRecord) -> bool:  # activities are newest first, and retained six weeks
        return record_type is not ACTIVITIES or record["StartTime"] >= since

    def fetch_resource_records(index: str | None) -> list[ScalingRecord]:
        return list(takewhile(is_recent, iter_records(clients, record_type, table_name, index)))

    if len(indexes) > 1:
        page = getattr(clients.autoscaling, record_type.operation)(
            ServiceNamespace="dynamodb", **record_type.options
        )
        records = list(takewhile(is_recent, page[record_type.response_key]))
        if not page.get("NextToken") or len(records) < len(page[record_type.response_key]):
            return {
                index: [
                    record
                    for record in records
                    if record["ResourceId"] == format_resource_id(table_name, index)
                ]
                for index in indexes
            }
    with ThreadPoolExecutor(MAX_CONCURRENT_RESOURCES) as pool:
        return dict(zip(indexes, pool.map(fetch_resource_records, indexes), strict=True))


def attach_policy(target: ScalableTarget, records: Iterable[ScalingRecord]) -> ScalableTarget:
    """Return `target` with its policy from `records`, which are all the policies of its table or index."""
    for record in records:
        if parse_record_scope(record) == target.scope and (policy := parse_policy(record)):
            lacks_alarms = record.get("Alarms") == []
            created = max(filter(None, (target.created, record.get("CreationTime"))), default=None)
            return replace(
                target, policy=policy, lacks_policy=lacks_alarms, lacks_alarms=lacks_alarms, created=created
            )
    return replace(target, lacks_policy=True)


def list_recurring_action_names(records: Iterable[ScalingRecord], scope: CapacityScope) -> tuple[str, ...]:
    """Return the names of the recurring scheduled actions of `scope`.

    One-time actions stay listed after they run.
    """
    recurring_actions = (record for record in records if not record["Schedule"].startswith("at("))
    return tuple(
        record["ScheduledActionName"] for record in recurring_actions if parse_record_scope(record) == scope
    )


def iter_activities_since(clients: Clients, since: datetime) -> Iterator[ScalingRecord]:
    """Iterate over the Region's scaling activities at or after `since`, newest first.

    AWS retains six weeks of them, so pagination stops at the first older one.
    """
    paginator = clients.autoscaling.get_paginator("describe_scaling_activities")
    pages = paginator.paginate(ServiceNamespace="dynamodb")
    newest_first = (activity for page in pages for activity in page["ScalingActivities"])
    return takewhile(lambda activity: activity["StartTime"] >= since, newest_first)


def parse_record_scope(record: ScalingRecord) -> CapacityScope:
    return parse_scope(record["ResourceId"], record["ScalableDimension"])


def parse_target(target: ScalingRecord) -> ScalableTarget:
    suspended = target.get("SuspendedState", {})
    return ScalableTarget(
        parse_record_scope(target),
        target["MinCapacity"],
        target["MaxCapacity"],
        scale_out_suspended=suspended.get("DynamicScalingOutSuspended", False),
        scale_in_suspended=suspended.get("DynamicScalingInSuspended", False),
        schedule_suspended=suspended.get("ScheduledScalingSuspended", False),
        created=target.get("CreationTime"),
    )


def parse_policy(record: ScalingRecord) -> ScalingPolicy | None:
    tracking = record.get("TargetTrackingScalingPolicyConfiguration")  # the only policy type for DynamoDB
    if not tracking:
        return None
    return ScalingPolicy(
        record["PolicyName"],
        tracking["TargetValue"],
        scale_in_cooldown=tracking.get("ScaleInCooldown", 0),
        scale_out_cooldown=tracking.get("ScaleOutCooldown", 0),
        scale_in_disabled=tracking.get("DisableScaleIn", False),
    )


def parse_activity(activity: ScalingRecord) -> ScalingActivity | None:
    scope, start_time = parse_record_scope(activity), activity["StartTime"]
    if reasons := activity.get("NotScaledReasons"):  # also "Failed", although nothing was rejected
        at_maximum = next((reason for reason in reasons if reason["Code"] == "AlreadyAtMaxCapacity"), None)
        if not at_maximum:
            return None
        return ScalingActivity(scope, start_time, at_maximum.get("MaxCapacity"), RejectionReason.AT_MAXIMUM)
    units_match = re.search(r"capacity units to (\d+)", activity["Description"])
    units = int(units_match[1]) if units_match else None
    if activity["StatusCode"] == "Failed":
        message = activity.get("StatusMessage", "")
        return ScalingActivity(
            scope,
            start_time,
            units,
            parse_rejection_reason(message),
            parse_quota(message),
            parse_next_decrease_time(message),
        )
    if activity["StatusCode"] != "Successful" or not units:  # a scheduled action's entry has no units
        return None
    by_new_bounds = "capacity was set to" in activity.get("Cause", "")
    return ScalingActivity(scope, activity.get("EndTime", start_time), units, by_new_bounds=by_new_bounds)
