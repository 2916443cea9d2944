"""Tests that a change which DynamoDB replicated is attributed to the caller in the original Region."""

import pytest

from tests.support.diagnosis_cases import NOW, START, WRITES, ScriptedLoad, get_only_finding
from tests.support.evidence_collection import PERIOD, get_shared_clients
from throttle_doctor.aws.collect import collect_evidence
from throttle_doctor.demo.account.responses import build_client_error
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import Scenario, ScriptedChange
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, SettingAssignment

pytestmark = pytest.mark.usefixtures("long_timeouts")

OTHER_REGION = "us-east-1"


def seed_replicated_decrease(mock_aws, setting, scaling, event_name, region):
    """Seed a decrease by the replication role, and the operator's `event_name` call in `region`."""
    assignments = (SettingAssignment(setting, 50, WRITES),)
    scenario = Scenario(
        loads={WRITES: ScriptedLoad(420, capacity={START: 800, -18: 50}, scaling=scaling)},
        changes={-18: ScriptedChange("AWSServiceRoleForDynamoDBReplication", None, assignments)},
        replica_regions=(OTHER_REGION,),
    )
    mock_aws.seed_table(scenario, NOW)
    replicated_record = mock_aws.get_account().cloudtrail.records["orders"][0]
    account = mock_aws.get_account(region=region)
    account.cloudtrail.records["original"] = [
        replicated_record
        | {
            "eventSource": "dynamodb.amazonaws.com",
            "eventName": event_name,
            "userIdentity": {"arn": "arn:aws:iam::111122223333:user/operator"},
            "userAgent": "aws-cli/2.31.4",
            "requestParameters": {"tableName": "orders", "provisionedThroughput": {"writeCapacityUnits": 50}},
        }
    ]
    return account


def find_causal_change():
    [change] = get_only_finding(collect_evidence(get_shared_clients(), "orders", PERIOD)).origin.changes
    return change


@pytest.mark.parametrize(
    "case",
    [
        (AssignedSetting.CAPACITY, None, "UpdateTable", OTHER_REGION),
        (AssignedSetting.MAXIMUM, (5, 50), "UpdateTableReplicaAutoScaling", OTHER_REGION),
        (AssignedSetting.MAXIMUM, (5, 50), "UpdateTableReplicaAutoScaling", "eu-west-1"),
    ],
)
def test_replicated_change_names_original_caller(case):
    with simulate_aws() as mock_aws:
        seed_replicated_decrease(mock_aws, *case)
        change = find_causal_change()
    assert (change.by, change.tool) == ("operator", ChangeTool.CLI)


def test_replicated_change_names_nobody_when_other_region_is_denied():
    def deny_call(operation, _params):
        raise build_client_error("AccessDeniedException", operation)

    with simulate_aws() as mock_aws:
        account = seed_replicated_decrease(
            mock_aws, AssignedSetting.CAPACITY, None, "UpdateTable", OTHER_REGION
        )
        account.fault_injectors.append(deny_call)
        change = find_causal_change()
    assert (change.by, change.tool) == ("someone", ChangeTool.REPLICATION)
