"""Parses an alarm state change from EventBridge or a Lambda action. Only the envelopes differ."""

from typing import Annotated

from msgspec import Meta, Struct

from throttle_doctor.model.time_series import AwareDatetime
from throttle_doctor.triggers.alarm import Alarm, AlarmMetric, parse_insights_query
from throttle_doctor.triggers.decoding import RawEvent, decode_event
from throttle_doctor.triggers.event_source import EventBridgeEnvelope, EventSource
from throttle_doctor.triggers.trigger import ParsedEvent


class _EventMetric(Struct):
    namespace: str | None = None
    name: str | None = None
    dimensions: dict[str, str] | None = None


class _EventMetricStat(Struct):
    metric: _EventMetric
    period: int | None = None
    stat: str | None = None


class _EventQuery(Struct, rename="camel"):
    metric_stat: _EventMetricStat | None = None
    expression: str | None = None
    account_id: str | None = None
    period: int | None = None

    def to_alarm_metric(self) -> AlarmMetric:
        if not self.metric_stat:
            return parse_insights_query(self.expression or "", self.account_id, self.period)
        metric = self.metric_stat.metric
        return AlarmMetric(
            metric.namespace,
            metric.name,
            metric.dimensions or {},
            self.account_id,
            sum_period_seconds=self.metric_stat.period if self.metric_stat.stat == "Sum" else None,
        )


class _Configuration(Struct, rename="camel"):
    metrics: tuple[_EventQuery, ...] = ()
    alarm_rule: str | None = None


class _State(Struct):
    value: str
    reason: str | None = None


class _Contributor(Struct):
    attributes: dict[str, str] = {}


class _MuteDetail(Struct, rename="camel"):
    mute_window_end: AwareDatetime | None = None


class _AlarmStateChange(Struct, rename="camel"):
    alarm_name: Annotated[str, Meta(min_length=1, max_length=255)]
    state: _State
    configuration: _Configuration
    alarm_contributor: _Contributor | None = None
    mute_detail: _MuteDetail | None = None


class _AlarmEnvelope(EventBridgeEnvelope):
    detail: _AlarmStateChange
    resources: tuple[str, ...] = ()


class _LambdaAction(Struct, rename="camel"):
    alarm_data: _AlarmStateChange
    account_id: str | None = None
    region: str | None = None
    alarm_arn: str = ""


def parse_eventbridge_alarm(event: RawEvent, default_source: EventSource) -> list[ParsedEvent]:
    envelope = decode_event(event, _AlarmEnvelope, "alarm event")
    return _parse_state_change(envelope.detail, envelope.get_source(default_source), *envelope.resources)


def parse_lambda_action(event: RawEvent, default_source: EventSource) -> list[ParsedEvent]:
    envelope = decode_event(event, _LambdaAction, "alarm action")
    return _parse_state_change(
        envelope.alarm_data,
        EventSource(envelope.account_id, envelope.region).with_fallback(default_source),
        envelope.alarm_arn,
    )


def _parse_state_change(
    change: _AlarmStateChange, event_source: EventSource, *arns: str
) -> list[ParsedEvent]:
    if change.state.value != "ALARM":
        return []
    rule = change.configuration.alarm_rule
    parsed_events = Alarm(
        change.alarm_name,
        metrics=None if rule else tuple(query.to_alarm_metric() for query in change.configuration.metrics),
        contributor=change.alarm_contributor.attributes if change.alarm_contributor else {},
        muted_until=change.mute_detail.mute_window_end if change.mute_detail else None,
        state_reason=change.state.reason or "",
    ).to_parsed_events(event_source)
    if parsed_events:
        event_source.require_matching_arns(*arns, rule or "")
    return parsed_events
