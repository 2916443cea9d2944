"""Checks that the stack's SNS topics have confirmed subscriptions that can receive its messages."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from botocore.exceptions import ClientError

from throttle_doctor.aws.clients import Clients, describe_error
from throttle_doctor.aws.metrics import MetricQuery, fetch_series
from throttle_doctor.formatting import format_count, format_duration, format_name
from throttle_doctor.incidents.selftest_tables import SELFTEST_TABLE_PREFIX
from throttle_doctor.model.time_series import HOUR, Period
from throttle_doctor.selftest.filter_policies import (
    AttributeValues,
    find_unmatchable_key,
    list_alert_attributes,
)
from throttle_doctor.selftest.report import (
    CheckOutcome,
    make_failed_outcome,
    make_passed_outcome,
    make_warning_outcome,
)
from throttle_doctor.selftest.stack import StackDescription

if TYPE_CHECKING:
    from types_boto3_sns.type_defs import SubscriptionTypeDef

DELIVERY_FAILURE_LOOKBACK = timedelta(days=7)


class _Topic(NamedTuple):
    label: str
    arn: str
    attributes: AttributeValues
    has_json_body: bool = True


def list_subscriptions(clients: Clients, topic_arn: str) -> list[SubscriptionTypeDef]:
    pages = clients.sns.get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic_arn)
    return [subscription for page in pages for subscription in page["Subscriptions"]]


def check_topics(stack: StackDescription, now: datetime) -> Iterator[CheckOutcome]:
    attributes, resources = list_alert_attributes(stack), stack.resources
    alerts_topic = _Topic("alerts", resources["AlertsTopic"], attributes, has_json_body=False)
    topics = [alerts_topic, _Topic("health", resources["HealthTopic"], attributes={})]
    if "ChatTopic" in resources:
        topics.append(_Topic("chat", resources["ChatTopic"], attributes))

    for topic in topics:
        all_subscriptions = list_subscriptions(stack.clients, topic.arn)
        # Ignore the queues of other selftests.
        subscriptions = [
            subscription
            for subscription in all_subscriptions
            if f":{SELFTEST_TABLE_PREFIX}" not in subscription["Endpoint"]
        ]
        if subscriptions:
            yield from _check_subscriptions(stack.clients, topic, subscriptions)
            yield from _check_deliveries(stack.clients, topic, now)
        elif topic is alerts_topic and (route := _find_alternative_route(stack)):
            yield make_warning_outcome(
                f"Nobody subscribes to the alerts topic, so alerts go only to {route}."
            )
        else:
            yield make_failed_outcome(f"Nobody subscribes to the {topic.label} topic, {topic.arn}.")


def _check_subscriptions(
    clients: Clients, topic: _Topic, subscriptions: list[SubscriptionTypeDef]
) -> Iterator[CheckOutcome]:
    filtered_count, unfiltered_count = 0, 0
    for subscription in subscriptions:
        arn = subscription["SubscriptionArn"]
        label = f"The {topic.label} topic's subscription for {_redact_endpoint(subscription)}"
        if not arn.startswith("arn:"):
            state = "has been cancelled" if arn == "Deleted" else "is not confirmed"
            yield make_failed_outcome(f"{label} {state}.")
            continue
        try:
            settings = clients.sns.get_subscription_attributes(SubscriptionArn=arn)["Attributes"]
        except ClientError as error:  # the subscription may belong to another account
            yield make_warning_outcome(f"{label} could not be checked: {describe_error(error)}.")
            continue
        if problem := _find_subscription_problem(settings, topic):
            yield make_failed_outcome(f"{label} {problem}.")
        elif _parse_filter_policy(settings):
            filtered_count += 1
        else:
            unfiltered_count += 1

    confirmed = format_count(filtered_count + unfiltered_count, "confirmed subscription")
    summary = f"The {topic.label} topic has {confirmed}"
    if unfiltered_count:
        yield make_passed_outcome(f"{summary}.")
    elif filtered_count:
        yield make_warning_outcome(
            f"{summary}, and none without a filter, so some messages may reach nobody."
        )


def _find_subscription_problem(settings: dict[str, str], topic: _Topic) -> str | None:
    if settings.get("PendingConfirmation") == "true":
        return "is not confirmed"
    if not (policy := _parse_filter_policy(settings)):
        return None
    if settings.get("FilterPolicyScope") == "MessageBody":
        return (
            None if topic.has_json_body else "filters on the body, which is not JSON, so it matches nothing"
        )
    if key := find_unmatchable_key(policy, topic.attributes):
        return f"has a filter on {format_name(key)} that no message matches"
    return None


def _parse_filter_policy(settings: dict[str, str]) -> dict[str, object]:
    policy: dict[str, object] = json.loads(settings.get("FilterPolicy") or "{}")
    return policy


def _redact_endpoint(subscription: SubscriptionTypeDef) -> str:
    """Return the endpoint, reducing a URL to its host because a webhook's path is often a secret."""
    endpoint = subscription["Endpoint"]
    return f"a URL at {urlsplit(endpoint).hostname}" if "://" in endpoint else endpoint


def _check_deliveries(clients: Clients, topic: _Topic, now: datetime) -> Iterator[CheckOutcome]:
    dimensions = (("TopicName", topic.arn.rpartition(":")[2]),)
    query = MetricQuery("NumberOfNotificationsFailed", dimensions, period_minutes=HOUR, namespace="AWS/SNS")
    minutes = Period.from_end(now, DELIVERY_FAILURE_LOOKBACK).minutes
    series = fetch_series(clients, [query], minutes).series[query]
    if failure_count := sum(series.values()):
        yield make_warning_outcome(
            f"SNS failed to deliver {format_count(failure_count, 'message')} from the {topic.label} topic "
            f"in the last {format_duration(DELIVERY_FAILURE_LOOKBACK)}."
        )


def _find_alternative_route(stack: StackDescription) -> str | None:
    if "ChatTopic" in stack.resources:
        return "chat"
    paginator = stack.clients.events.get_paginator("list_rules")
    for page in paginator.paginate(EventBusName=stack.parameters["EventBusName"]):
        for rule in page["Rules"]:
            if rule["State"] != "DISABLED" and "Incident Update" in rule.get("EventPattern", ""):
                return f"the rule {rule['Name']}"
    return None
