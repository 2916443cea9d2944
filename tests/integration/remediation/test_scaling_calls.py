"""The scaling calls and their undo calls, executed against moto's Application Auto Scaling."""

import boto3
import botocore
import pytest
from moto import mock_aws
from msgspec.structs import replace

from tests.support.change_cases import (
    FIXED,
    SCALED,
    build_change_set,
)
from tests.support.diagnosis_cases import (
    WRITES,
    with_scaling,
)
from throttle_doctor.model.changes import (
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.scaling import ScalingPolicy
from throttle_doctor.remediation.calls import build_calls, build_undo_calls

SWITCH = build_change_set(SwitchToOnDemand())
RAISE_BOUNDS = SetScaling(WRITES, 400, 900)
SET_RENAMED_POLICY = SetPolicy(WRITES, ScalingPolicy("another", 45))
WRITES_SCALED = replace(SCALED, scaling=SCALED.scaling[1:2])
NO_POLICY = with_scaling(WRITES_SCALED, policy=None, lacks_policy=True)
DEFAULT_POLICY_NAME = "DynamoDBWriteCapacityUtilization:table/orders"


class MockAutoScaling:
    """Application Auto Scaling on moto, initialized with the targets and policies in `evidence`."""

    def __init__(self, evidence):
        self.client = boto3.client("application-autoscaling")
        self.execute_calls(build_undo_calls(SWITCH, evidence))

    def execute_calls(self, calls):
        for call in calls:
            if call.service == "application-autoscaling":
                getattr(self.client, botocore.xform_name(call.operation))(**call.params)

    def describe_write_scaling(self):
        """Return the table's minimum and maximum write capacity, and each policy's target value by name."""
        dimension = {
            "ServiceNamespace": "dynamodb",
            "ScalableDimension": "dynamodb:table:WriteCapacityUnits",
        }
        [target] = self.client.describe_scalable_targets(**dimension)["ScalableTargets"]
        policies = {
            policy["PolicyName"]: policy["TargetTrackingScalingPolicyConfiguration"]["TargetValue"]
            for policy in self.client.describe_scaling_policies(**dimension)["ScalingPolicies"]
        }
        return target["MinCapacity"], target["MaxCapacity"], policies


@pytest.mark.parametrize(
    ("changes", "evidence", "expected_after_change", "expected_after_undo"),
    [
        (build_change_set(RAISE_BOUNDS), WRITES_SCALED, (400, 900, {"mine": 60}), (50, 150, {"mine": 60})),
        (
            build_change_set(SET_RENAMED_POLICY),
            WRITES_SCALED,
            (50, 150, {"mine": 45}),
            (50, 150, {"mine": 60}),
        ),
        (
            build_change_set(SET_RENAMED_POLICY, RAISE_BOUNDS),
            WRITES_SCALED,
            (400, 900, {"mine": 45}),
            (50, 150, {"mine": 60}),
        ),
        (
            build_change_set(SetScaling(WRITES, 5, 20)),
            WRITES_SCALED,
            (5, 20, {"mine": 60}),
            (50, 150, {"mine": 60}),
        ),
        (build_change_set(RAISE_BOUNDS), NO_POLICY, (400, 900, {DEFAULT_POLICY_NAME: 70}), (50, 150, {})),
        (build_change_set(RAISE_BOUNDS), FIXED, (400, 900, {DEFAULT_POLICY_NAME: 70}), (100, 100, {})),
        (
            build_change_set(SET_RENAMED_POLICY, RAISE_BOUNDS),
            FIXED,
            (400, 900, {DEFAULT_POLICY_NAME: 45}),
            (100, 100, {}),
        ),
    ],
)
def test_scaling_calls_apply_changes_and_undo_restores_them(
    changes, evidence, expected_after_change, expected_after_undo
):
    with mock_aws():
        autoscaling = MockAutoScaling(evidence)
        autoscaling.execute_calls(build_calls(changes, evidence))
        assert autoscaling.describe_write_scaling() == expected_after_change
        autoscaling.execute_calls(build_undo_calls(changes, evidence))
        assert autoscaling.describe_write_scaling() == expected_after_undo


def test_undo_of_switch_recreates_deleted_scaling():
    with mock_aws():
        assert MockAutoScaling(WRITES_SCALED).describe_write_scaling() == (50, 150, {"mine": 60})
