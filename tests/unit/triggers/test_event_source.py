import json

import pytest

from tests.support.event_samples import (
    ACCOUNT,
    ORDERS,
    ORDERS_ARN,
    OTHER_ACCOUNT,
    REGION,
    list_event_names,
    load_event,
)
from throttle_doctor.errors import BadInput
from throttle_doctor.triggers.parse import parse_event

FOREIGN_TABLE = ORDERS_ARN.replace(ACCOUNT, OTHER_ACCOUNT)
FOREIGN_ALARM = f"arn:aws:cloudwatch:{REGION}:{OTHER_ACCOUNT}:alarm:foreign"
QUERY = "detail.configuration.metrics.0"


def wrap_in_sns_envelope(changes):
    return load_event("sns-envelope", {"Message": json.dumps(load_event("sns-message", changes))})


@pytest.mark.parametrize("name", sorted(set(list_event_names(".")) - {"invoke"}))
def test_event_source_takes_precedence_over_hub_defaults(name):
    assert parse_event(load_event(name), account=OTHER_ACCOUNT, region="us-east-1") == parse_event(
        load_event(name)
    )


@pytest.mark.parametrize(
    "event",
    [
        load_event("analyze-table", {"detail.table": FOREIGN_TABLE}),
        load_event("alarm-metric", {"resources": [FOREIGN_ALARM]}),
        load_event("alarm-metric", {f"{QUERY}.accountId": OTHER_ACCOUNT}),
        load_event("alarm-insights", {f"{QUERY}.accountId": OTHER_ACCOUNT}),
        load_event(
            "alarm-insights",
            {
                f"{QUERY}.expression": 'SELECT SUM(ReadThrottleEvents) FROM "AWS/DynamoDB" '
                f"WHERE AWS.AccountId = '{OTHER_ACCOUNT}' AND TableName = 'orders'"
            },
        ),
        load_event(
            "alarm-contributor",
            {"detail.alarmContributor.attributes": {"TableName": "orders", "AWS.AccountId": OTHER_ACCOUNT}},
        ),
        load_event("alarm-composite", {"detail.configuration.alarmRule": f'ALARM("{FOREIGN_ALARM}")'}),
        load_event("lambda-action", {"alarmArn": FOREIGN_ALARM}),
        load_event("update-table-decrease", {"detail.requestParameters.tableName": FOREIGN_TABLE}),
        load_event("update-table-decrease", {"detail.resources.0.ARN": FOREIGN_TABLE}),
        wrap_in_sns_envelope({"AWSAccountId": OTHER_ACCOUNT}),
        wrap_in_sns_envelope({"AlarmArn": FOREIGN_ALARM}),
        wrap_in_sns_envelope({"AWSAccountId": OTHER_ACCOUNT, "AlarmArn": FOREIGN_ALARM}),
    ],
)
def test_event_referring_to_another_account_is_rejected(event):
    with pytest.raises(BadInput, match=f"from account {ACCOUNT} must not refer to account {OTHER_ACCOUNT}"):
        parse_event(event)


def test_table_arn_in_another_region_is_rejected():
    with pytest.raises(BadInput, match="must not refer to Region us-east-1"):
        parse_event(load_event("analyze-table", {"detail.table": ORDERS_ARN.replace(REGION, "us-east-1")}))


@pytest.mark.parametrize(
    "inner", [{"table": FOREIGN_TABLE}, load_event("analyze-table", {"account": OTHER_ACCOUNT})]
)
def test_event_nested_in_sns_message_is_ignored(inner):
    assert parse_event(load_event("sns-envelope", {"Message": json.dumps(inner)})) == []


def test_unrelated_alarm_may_refer_to_any_account():
    assert parse_event(load_event("ignored/alarm-other-service", {f"{QUERY}.accountId": OTHER_ACCOUNT})) == []


def test_event_source_uses_topic_if_sns_message_has_placeholders():
    event = wrap_in_sns_envelope(
        {"AWSAccountId": "EXAMPLE", "AlarmArn": "arn:aws:cloudwatch:REGION:ACCOUNT:alarm:x"}
    )
    assert [trigger.table for trigger in parse_event(event)] == [ORDERS]


def test_event_source_uses_sns_message_if_topic_is_placeholder():
    event = load_event("sns-envelope", {"TopicArn": "arn:aws:sns:EXAMPLE"})
    assert [trigger.table for trigger in parse_event(event)] == [ORDERS]
