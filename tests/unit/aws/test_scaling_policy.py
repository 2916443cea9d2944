"""A scaling policy is in effect only if it has alarms."""

from datetime import timedelta
from unittest.mock import Mock

from tests.support.diagnosis_cases import NOW, WRITES, parametrize_cases
from throttle_doctor.aws.scaling import attach_policy
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.risks.fleet_scaling import attach_policies

TARGET = ScalableTarget(WRITES, 5, 500, created=NOW - timedelta(days=9))
RECORD = {
    "PolicyName": "writes",
    "ResourceId": "table/orders",
    "ScalableDimension": "dynamodb:table:WriteCapacityUnits",
    "TargetTrackingScalingPolicyConfiguration": {"TargetValue": 70},
    "CreationTime": NOW,
}


@parametrize_cases(
    ("records", "can_scale_out", "lacks_alarms"),
    {
        "with alarms": ([RECORD | {"Alarms": [{"AlarmName": "high"}]}], True, False),
        "alarms not reported": ([RECORD], True, False),
        "no alarms": ([RECORD | {"Alarms": []}], False, True),
        "no policy": ([], False, False),
    },
)
def test_attach_policy_detects_missing_alarms(records, can_scale_out, lacks_alarms):
    target = attach_policy(TARGET, records)
    assert (target.can_scale_out, target.lacks_alarms) == (can_scale_out, lacks_alarms)


def test_attach_policy_dates_target_from_newer_policy():
    assert attach_policy(TARGET, [RECORD]).created == NOW


@parametrize_cases("whole_region", {"named tables": False, "the whole Region": True})
def test_attach_policies_detects_missing_alarms_for_audit(whole_region):
    clients = Mock()
    clients.autoscaling.get_paginator().paginate.return_value = [
        {"ScalingPolicies": [RECORD | {"Alarms": []}]}
    ]
    targets = attach_policies(clients, {"orders": [TARGET], "carts": [TARGET]}, whole_region)
    assert [(t.can_scale_out, t.has_policy) for [t] in targets.values()] == [(False, True), (False, False)]
