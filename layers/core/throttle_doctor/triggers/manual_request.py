"""Parses a manual request to analyze a table, sent through EventBridge or by direct invocation."""

from msgspec import Struct

from throttle_doctor.triggers.decoding import RawEvent, decode_event
from throttle_doctor.triggers.event_source import EventBridgeEnvelope, EventSource
from throttle_doctor.triggers.trigger import Trigger

_SOURCE = "manual request"


class _RequestDetail(Struct, forbid_unknown_fields=True):
    table: str


class _RequestEnvelope(EventBridgeEnvelope):
    detail: _RequestDetail


class _DirectRequest(_RequestDetail):
    """Rejects unknown fields, or a misspelt "region" would select a same-named table in the wrong Region."""

    account: str | None = None
    region: str | None = None


def parse_eventbridge_request(event: RawEvent, default_source: EventSource) -> list[Trigger]:
    envelope = decode_event(event, _RequestEnvelope, "Analyze Table event")
    event_source = envelope.get_source(default_source)
    return [Trigger(event_source.resolve_table(envelope.detail.table.strip()), _SOURCE)]


def is_direct_request(event: RawEvent) -> bool:
    return "table" in _to_lowercase_keys(event)


def parse_direct_request(event: RawEvent, default_source: EventSource) -> list[Trigger]:
    request = decode_event(_to_lowercase_keys(event), _DirectRequest, "request to analyze a table")
    table = request.table.strip()
    event_source = (
        EventSource(request.account, request.region)
        .with_fallback(EventSource.from_arn(table))
        .with_fallback(default_source)
    )
    return [Trigger(event_source.resolve_table(table), _SOURCE)]


def _to_lowercase_keys(event: RawEvent) -> RawEvent:
    return {str(key).lower(): value for key, value in event.items()}
