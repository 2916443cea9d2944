"""Identifies the format of an incoming event, and dispatches it to that format's parser."""

from collections.abc import Sequence

from msgspec import Struct

from throttle_doctor.triggers import alarm_state_change, capacity_events, manual_request, sns
from throttle_doctor.triggers.decoding import RawEvent, decode_event, to_raw_event
from throttle_doctor.triggers.event_source import EventSource
from throttle_doctor.triggers.trigger import ParsedEvent


class _HeartbeatEnvelope(Struct):
    account: str
    region: str


def parse_event(event: object, *, account: str | None = None, region: str | None = None) -> list[ParsedEvent]:
    """Return the work that `event` (decoded, or JSON text) requests, or an empty list if it is unrelated.

    `account` and `region` are defaults for an event that specifies none. Raise BadInput if the event has a
    supported format but is malformed.
    """
    return list(_dispatch_to_parser(to_raw_event(event), EventSource(account, region)))


def _dispatch_to_parser(event: RawEvent, default_source: EventSource) -> Sequence[ParsedEvent]:
    match event:
        case {
            "source": "aws.cloudwatch",
            "detail-type": "CloudWatch Alarm State Change" | "CloudWatch Alarm Contributor State Change",
        }:
            return alarm_state_change.parse_eventbridge_alarm(event, default_source)
        case {"source": "aws.dynamodb", "detail-type": "AWS API Call via CloudTrail"}:
            return capacity_events.parse_rejected_update_event(event, default_source)
        case {
            "source": "aws.application-autoscaling",
            "detail-type": "Application Auto Scaling Scaling Activity State Change",
        }:
            return capacity_events.parse_scaled_to_max_event(event, default_source)
        case {"source": "throttle-doctor", "detail-type": "Analyze Table"}:
            return manual_request.parse_eventbridge_request(event, default_source)
        # An EventBridge event must never be parsed as a format that declares its own source.
        case {"detail-type": _}:
            return []
        case {"source": "aws.cloudwatch", "alarmData": _}:
            return alarm_state_change.parse_lambda_action(event, default_source)
        case {"Records": [*records]}:
            notifications = [
                to_raw_event(record["Sns"]) for record in map(to_raw_event, records) if "Sns" in record
            ]
            return [
                parsed_event
                for notification in notifications
                for parsed_event in sns.parse_notification(notification, default_source)
            ]
        case {"Type": "Notification", "TopicArn": _}:
            return sns.parse_notification(event, default_source)
        case _ if sns.is_alarm_message(event):
            return sns.parse_alarm_message(event, default_source)
        case _ if manual_request.is_direct_request(event):
            return manual_request.parse_direct_request(event, default_source)
    return []


def parse_heartbeat(event: object) -> tuple[str, str] | None:
    """Return the account and Region of a spoke's heartbeat, or None for any other event.

    A heartbeat is a scheduled event that reports that the spoke exists, and requests its sweep.
    """
    match to_raw_event(event):
        case {"source": "aws.events", "detail-type": "Scheduled Event"} as scheduled:
            envelope = decode_event(scheduled, _HeartbeatEnvelope, "heartbeat")
            return EventSource(envelope.account, envelope.region).require_account_and_region()
    return None
