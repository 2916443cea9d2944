import json

import pytest

from tests.support.diagnosis_cases import WRITES
from throttle_doctor.aws import cloudtrail
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, SettingAssignment

RECORD = {
    "eventTime": "2027-01-02T14:00:00Z",
    "eventSource": "dynamodb.amazonaws.com",
    "eventName": "UpdateTable",
    "userIdentity": {"arn": "arn:aws:iam::111122223333:user/team/operator"},
    "userAgent": "aws-cli/2.31.4",
    "requestParameters": {
        "tableName": "arn:aws:dynamodb:eu-west-1:111122223333:table/orders",
        "provisionedThroughput": {"writeCapacityUnits": 5},
    },
}

REPLICATION_IDENTITY = {
    "arn": "arn:aws:sts::111122223333:assumed-role/AWSServiceRoleForDynamoDBReplication/session"
}


def parse_record(**overrides):
    return cloudtrail.parse_event(json.dumps(RECORD | overrides))


def test_parse_event_extracts_principal_tool_and_table():
    event = cloudtrail.parse_event(json.dumps(RECORD))
    assert (event.principal, event.session, event.tool, event.resource) == (
        "operator",
        None,
        ChangeTool.CLI,
        "orders",
    )
    assert event.assignments == (SettingAssignment(AssignedSetting.CAPACITY, 5, WRITES),)


@pytest.mark.parametrize(
    ("user_agent", "from_console", "tool"),
    [
        ("AWS Internal", "true", ChangeTool.CONSOLE),
        ("aws-internal/3 aws-sdk-java/1.12.488", "true", ChangeTool.CONSOLE),
        ("aws-sdk-java/1.12.488", "false", ChangeTool.SDK),
        ("aws-cli/2.31.4 exec-env/CloudShell", "true", ChangeTool.CLI),
        ("cloudformation.amazonaws.com", "true", ChangeTool.CLOUDFORMATION),
    ],
)
def test_parse_event_identifies_console_by_session_credential(user_agent, from_console, tool):
    record = RECORD | {"userAgent": user_agent, "sessionCredentialFromConsole": from_console}
    assert cloudtrail.parse_event(json.dumps(record)).tool is tool


@pytest.mark.parametrize(
    "overrides",
    [
        {"errorCode": "ValidationException"},
        {"userIdentity": {"invokedBy": "dynamodb.application-autoscaling.amazonaws.com"}},
        {"eventSource": "timestream.amazonaws.com", "requestParameters": {"tableName": "orders"}},
        {"eventSource": "glue.amazonaws.com"},
        {"requestParameters": None},
        {"requestParameters": "HIDDEN_DUE_TO_SECURITY_REASONS"},
        {"requestParameters": {"functionName": "f", "dryRun": True}},
        {"requestParameters": {"resourceId": "service/a/b", "scalableDimension": "ecs:service:DesiredCount"}},
    ],
)
def test_parse_event_ignores_irrelevant_records(overrides):
    assert cloudtrail.parse_event(json.dumps(RECORD | overrides)) is None


@pytest.mark.parametrize(
    "identity", [REPLICATION_IDENTITY, {"invokedBy": "replication.dynamodb.amazonaws.com"}]
)
def test_parse_event_does_not_name_replication_role_as_caller(identity):
    event = parse_record(userIdentity=identity)
    assert (event.principal, event.session, event.tool) == ("someone", None, ChangeTool.REPLICATION)


@pytest.mark.parametrize(
    ("overrides", "expected_principal"),
    [
        ({}, "operator"),
        ({"eventTime": "2027-01-02T13:55:00Z"}, "operator"),
        ({"eventTime": "2027-01-02T13:54:59Z"}, "someone"),
        ({"eventTime": "2027-01-02T14:00:01Z"}, "someone"),
        ({"requestParameters": RECORD["requestParameters"] | {"tableName": "carts"}}, "someone"),
        (
            {
                "requestParameters": {
                    "tableName": "orders",
                    "provisionedThroughput": {"writeCapacityUnits": 6},
                }
            },
            "someone",
        ),
    ],
    ids=["same second", "longest delay", "too early", "later", "other table", "other value"],
)
def test_attribute_replicated_event_requires_recent_call_with_same_values(overrides, expected_principal):
    replicated_event = parse_record(userIdentity=REPLICATION_IDENTITY)
    event = cloudtrail.attribute_replicated_event(replicated_event, [parse_record(**overrides)])
    assert event.principal == expected_principal
