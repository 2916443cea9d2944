"""Parses an alarm notification from SNS.

Its schema cannot share types with alarm_state_change.py: field names are in Pascal case, and dimensions are a
list instead of a map. Both convert to `AlarmMetric`.
"""

import re
from typing import Annotated

from msgspec import Meta, Struct, field

from throttle_doctor.triggers.alarm import Alarm, AlarmMetric, parse_insights_query
from throttle_doctor.triggers.decoding import RawEvent, decode_event, to_raw_event
from throttle_doctor.triggers.event_source import ACCOUNT_PATTERN, EventSource
from throttle_doctor.triggers.trigger import ParsedEvent


class _SnsDimension(Struct):
    name: str
    value: str


class _SnsMetric(Struct, rename="pascal"):
    namespace: str | None = None
    metric_name: str | None = None
    dimensions: tuple[_SnsDimension, ...] | None = None

    def to_alarm_metric(self, account: str | None, statistic: str | None, period: int | None) -> AlarmMetric:
        dimensions = {dimension.name: dimension.value for dimension in self.dimensions or ()}
        sum_period = period if (statistic or "").casefold() == "sum" else None
        return AlarmMetric(
            self.namespace, self.metric_name, dimensions, account, sum_period_seconds=sum_period
        )


class _SnsMetricStat(Struct, rename="pascal"):
    metric: _SnsMetric
    period: int | None = None
    stat: str | None = None


class _SnsQuery(Struct, rename="pascal"):
    metric_stat: _SnsMetricStat | None = None
    expression: str | None = None
    account_id: str | None = None
    period: int | None = None

    def to_alarm_metric(self) -> AlarmMetric:
        if self.metric_stat:
            return self.metric_stat.metric.to_alarm_metric(
                self.account_id, self.metric_stat.stat, self.metric_stat.period
            )
        return parse_insights_query(self.expression or "", self.account_id, self.period)


class _SnsAlarmTrigger(_SnsMetric, rename="pascal"):
    """The message's Trigger field: either one metric or a list of queries."""

    metrics: tuple[_SnsQuery, ...] = ()
    statistic: str | None = None
    period: int | None = None

    def to_alarm_metrics(self) -> tuple[AlarmMetric, ...]:
        query_metrics = tuple(query.to_alarm_metric() for query in self.metrics)
        return query_metrics or (self.to_alarm_metric(None, self.statistic, self.period),)


class _SnsAlarmMessage(Struct, rename="pascal"):
    alarm_name: Annotated[str, Meta(min_length=1, max_length=255)]
    new_state_value: str
    new_state_reason: str | None = None
    account: str = field(default="", name="AWSAccountId")
    alarm_arn: str = ""
    alarm_rule: str = ""
    trigger: _SnsAlarmTrigger | None = None
    alarm_contributor_attributes: dict[str, str] | None = None


class _SnsNotification(Struct, rename="pascal"):
    message: str
    topic_arn: str


def parse_notification(event: RawEvent, default_source: EventSource) -> list[ParsedEvent]:
    notification = decode_event(event, _SnsNotification, "SNS notification")
    message = to_raw_event(notification.message)
    if not is_alarm_message(message):
        return []
    return parse_alarm_message(message, default_source, EventSource.from_arn(notification.topic_arn))


def is_alarm_message(message: RawEvent) -> bool:
    return "NewStateValue" in message


def parse_alarm_message(
    event: RawEvent, default_source: EventSource, topic_source: EventSource | None = None
) -> list[ParsedEvent]:
    message = decode_event(event, _SnsAlarmMessage, "alarm message")
    if message.new_state_value != "ALARM":
        return []
    # Any publisher can write the message, but AWS sets the topic ARN. The "Region" field is a display name.
    claimed_source = EventSource(message.account if re.fullmatch(ACCOUNT_PATTERN, message.account) else None)
    event_source = (
        (topic_source or EventSource())
        .with_fallback(EventSource.from_arn(message.alarm_arn))
        .with_fallback(claimed_source)
        .with_fallback(default_source)
    )
    parsed_events = Alarm(
        message.alarm_name,
        metrics=message.trigger.to_alarm_metrics() if message.trigger else None,
        contributor=message.alarm_contributor_attributes or {},
        state_reason=message.new_state_reason or "",
    ).to_parsed_events(event_source)
    if parsed_events:
        event_source.require_match(claimed_source)
        event_source.require_matching_arns(message.alarm_arn, message.alarm_rule)
    return parsed_events
