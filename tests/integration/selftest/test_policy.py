"""Tests that docs/selftest-policy.json allows every call of a selftest, and no change to other resources."""

import json
from fnmatch import fnmatchcase

import pytest

from tests.support.paths import ROOT
from throttle_doctor.demo.stack import ACCOUNT, REGION

POLICY = json.loads((ROOT / "docs/selftest-policy.json").read_text())
FINDINGS_TABLE_RESOURCE = "table/throttle-doctor-ThrottleDoctorFindings-1"

# The physical names that CloudFormation would generate, keyed by the simulated stack's names.
DEPLOYED_NAMES = {
    "alerts": "throttle-doctor-AlertsTopic-1",
    "health": "throttle-doctor-HealthTopic-1",
    "selftest": "throttle-doctor-SelftestTopic-1",
    "work": "throttle-doctor-WorkQueue-1",
}


def is_allowed(action, resource, condition_value=None):
    """Return whether `POLICY` allows `action` on `resource`.

    `condition_value` is matched against every condition key.
    """
    arn = f"arn:aws:{action.partition(':')[0]}:{REGION}:{ACCOUNT}:{DEPLOYED_NAMES.get(resource, resource)}"
    for statement in POLICY["Statement"]:
        resources = (
            statement["Resource"] if isinstance(statement["Resource"], list) else [statement["Resource"]]
        )
        conditions = [
            pattern
            for patterns_by_key in statement.get("Condition", {}).values()
            for pattern in patterns_by_key.values()
        ]
        is_applicable = action in statement["Action"] and any(
            fnmatchcase(arn, resource_pattern) for resource_pattern in resources
        )
        if is_applicable and all(fnmatchcase(condition_value, pattern) for pattern in conditions):
            return True
    return False


def to_iam_request(service, operation, params):
    action = "lambda:InvokeFunction" if operation == "Invoke" else f"{service}:{operation}"
    match params:
        case {"TableName": table, "Key": {"pk": pk}} | {
            "TableName": table,
            "ExpressionAttributeValues": {":pk": pk},
        }:
            return action, f"table/{table}", pk["S"]
        case {"TableName": table}:
            return action, f"table/{table}"
        case {"QueueUrl": queue} | {"QueueName": queue}:
            return action, queue.rpartition("/")[2]
        case {"TopicArn": arn} | {"SubscriptionArn": arn}:
            return action, arn.split(":")[5], params.get("Endpoint")
        case {"StackName": stack}:
            return action, f"stack/{stack}/1"
        case {"Name": rule} | {"Rule": rule}:
            return action, f"rule/{rule}"
        case {"logGroupName": group}:
            return action, f"log-group:{group}:*"
        case {"FunctionName": function}:
            return action, f"function:{function}"
    return action, "*"


def test_policy_allows_every_call_and_has_no_unused_action(selftest_harness):
    selftest_harness.run_json_report()
    selftest_harness.unsubscribe_all("AlertsTopic")
    selftest_harness.is_rule_delivering = False
    selftest_harness.run_json_report("--page")

    requests = {to_iam_request(*call) for call in selftest_harness.calls}
    assert [request for request in requests if not is_allowed(*request)] == []
    required_actions = {action for action, *_ in requests}
    required_actions.add("dynamodb:TagResource")  # for CreateTable's Tags
    assert required_actions == {action for statement in POLICY["Statement"] for action in statement["Action"]}


@pytest.mark.parametrize(
    "iam_request",
    [
        ("dynamodb:DeleteTable", "table/orders"),
        ("dynamodb:UpdateItem", "table/orders"),
        ("dynamodb:UpdateItem", FINDINGS_TABLE_RESOURCE),
        ("dynamodb:DeleteItem", FINDINGS_TABLE_RESOURCE, f"TABLE#{ACCOUNT}#{REGION}#orders"),
        ("dynamodb:DeleteItem", FINDINGS_TABLE_RESOURCE, "OUTBOX#0"),
        ("sqs:ReceiveMessage", "work"),
        ("sqs:DeleteQueue", "work"),
        ("sns:Subscribe", "alerts", "someone@example.com"),
    ],
)
def test_policy_denies_same_actions_on_other_resources(iam_request):
    assert not is_allowed(*iam_request)
