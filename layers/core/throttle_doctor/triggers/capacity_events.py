"""Parses capacity events: a rejected UpdateTable call, and auto scaling reaching its maximum."""

import re
from typing import Annotated

from msgspec import Meta, Struct

from throttle_doctor.errors import BadInput
from throttle_doctor.model.rejected_updates import parse_rejection_reason
from throttle_doctor.model.scaling import RejectedUpdate, RejectionReason, parse_table_name
from throttle_doctor.triggers.cloudtrail_record import (
    CloudTrailRecord,
    find_table_arn,
)
from throttle_doctor.triggers.decoding import RawEvent, decode_event, to_raw_event
from throttle_doctor.triggers.event_source import EventBridgeEnvelope, EventSource
from throttle_doctor.triggers.trigger import Trigger

# Other meanings of LimitExceededException. Any other message is passed on, since CloudTrail may record only
# "An unknown error occurred", and DescribeTable can still show what was rejected.
_UNRELATED_LIMIT_PATTERN = re.compile(
    r"Too many operations|simultaneously|PayPerRequest mode|Updates to TableClass|Encryption mode changes"
    r"|Number of global secondary indexes|exceeds TableMax(?:Read|Write)CapacityUnits",
    re.IGNORECASE,
)


class _CloudTrailEnvelope(EventBridgeEnvelope):
    detail: CloudTrailRecord
    resources: tuple[str, ...] = ()


class _ScalingDetail(Struct, rename="camel"):
    resource_id: Annotated[str, Meta(pattern="^table/")]  # table/T or table/T/index/I
    scaled_to_max: bool = False


class _ScalingEnvelope(EventBridgeEnvelope):
    detail: _ScalingDetail


def parse_rejected_update_event(event: RawEvent, default_source: EventSource) -> list[Trigger]:
    """Return a trigger for a CloudTrail record of an UpdateTable call rejected by a throughput quota."""
    detail = to_raw_event(event.get("detail"))
    if (detail.get("eventName"), detail.get("errorCode")) != ("UpdateTable", "LimitExceededException"):
        return []
    envelope = decode_event(event, _CloudTrailEnvelope, "UpdateTable record")
    record = envelope.detail
    update = RejectedUpdate(
        at=record.event_time,
        message=record.error_message or "",
        requested=tuple(record.parameters.iter_requested_units()),
        by_auto_scaling=record.identity.is_auto_scaling,
    )
    if not _may_concern_throughput(update):
        return []
    event_source = envelope.get_source(default_source)
    event_source.require_matching_arns(*record.arns, *envelope.resources)
    table = record.table or find_table_arn(envelope.resources)
    if not table:
        raise BadInput("The UpdateTable record names no table in requestParameters or resources.")
    return [Trigger(event_source.resolve_table(table), "refused UpdateTable", (update,))]


def _may_concern_throughput(update: RejectedUpdate) -> bool:
    if parse_rejection_reason(update.message) is not RejectionReason.OTHER:
        return True
    return bool(update.requested) and not _UNRELATED_LIMIT_PATTERN.search(update.message)


def parse_scaled_to_max_event(event: RawEvent, default_source: EventSource) -> list[Trigger]:
    """Return a trigger if auto scaling reached the maximum of a table or GSI. It emits no other event."""
    if to_raw_event(event.get("detail")).get("serviceNamespace") != "dynamodb":
        return []
    envelope = decode_event(event, _ScalingEnvelope, "auto scaling event")
    if not envelope.detail.scaled_to_max:
        return []
    table = envelope.get_source(default_source).resolve_table(parse_table_name(envelope.detail.resource_id))
    return [Trigger(table, "auto scaling at its maximum")]
