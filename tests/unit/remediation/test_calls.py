"""The calls make exactly the planned changes, and the undo calls restore the previous settings."""

import botocore.session
import pytest
from botocore.validate import validate_parameters
from msgspec.structs import replace

from tests.support.change_cases import (
    CAPPED,
    CASES,
    DAILY_SCHEDULE_ARGS,
    FIXED,
    GLOBAL_CAPPED,
    GLOBAL_FIXED,
    GLOBAL_SCALED,
    INDEX,
    LOWER_TARGET_POLICY,
    SCALED,
    build_change_set,
    build_for_all_scopes,
)
from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    READS,
    WRITES,
    with_resource,
    with_scaling,
    with_table,
)
from throttle_doctor.model.changes import (
    ChangeSet,
    EnableInsights,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import EvidenceSource, KeyReport, MissingSource
from throttle_doctor.model.limits import WRITE
from throttle_doctor.remediation.apply_changes import apply_changes
from throttle_doctor.remediation.calls import build_calls, build_undo_calls

SWITCH = build_change_set(SwitchToOnDemand())
BOTOCORE_SESSION = botocore.session.get_session()


def list_operations(calls):
    return ["wait" if call.waiter else call.operation for call in calls]


def list_update_params(calls):
    """Return the parameters of each call other than Describe*, without those that identify the resource."""
    identifier_params = {"TableName", "ServiceNamespace", "ResourceId", "ScalableDimension"}
    return [
        {name: value for name, value in call.params.items() if name not in identifier_params}
        for call in calls
        if not call.operation.startswith("Describe")
    ]


def build_capacity_params(reads, writes):
    return {"ProvisionedThroughput": {"ReadCapacityUnits": reads, "WriteCapacityUnits": writes}}


def build_replica_override(region, **settings):
    return {"ReplicaUpdates": [{"Update": {"RegionName": region} | settings}]}


@pytest.mark.parametrize("name", CASES)
def test_calls_are_valid_and_identify_dynamodb_table_by_arn(name):
    changes, evidence = CASES[name]
    assert build_calls(changes, evidence)
    for call in (*build_calls(changes, evidence), *build_undo_calls(changes, evidence)):
        shape = BOTOCORE_SESSION.get_service_model(call.service).operation_model(call.operation).input_shape
        validate_parameters(call.params, shape)
        if call.service == "dynamodb":
            assert shape.members["TableName"].name == "TableArn"
            arn = f"arn:aws:dynamodb:{call.region}:111122223333:table/{evidence.table.name}"
            assert call.params["TableName"] == arn


def test_call_arn_uses_table_partition():
    [call] = build_calls(SWITCH, with_table(FIXED, partition="aws-cn"))
    assert call.params["TableName"].startswith("arn:aws-cn:dynamodb:")


def test_calls_combine_capacities_of_several_scopes():
    changes = build_change_set(
        SetCapacity(READS, 300), SetCapacity(WRITES, 20), SetCapacity(INDEX_WRITES, 400)
    )
    index = {"Update": {"IndexName": INDEX} | build_capacity_params(100, 400)}
    assert list_update_params(build_calls(changes, FIXED)) == [
        build_capacity_params(300, 20) | {"GlobalSecondaryIndexUpdates": [index]}
    ]


def test_calls_after_quota_increase_keep_immediate_changes():
    changes = ChangeSet(
        (SetCapacity(READS, 300), RaiseQuota(WRITE, True, 60_000)), (SetCapacity(WRITES, 50_000),)
    )
    deferred_calls = [call for call in build_calls(changes, FIXED) if call.after_quota_increase]
    assert list_update_params(deferred_calls) == [build_capacity_params(300, 50_000)]
    assert list_update_params(build_undo_calls(changes, FIXED)) == [build_capacity_params(100, 100)]


def test_calls_send_only_changed_scaling_bound():
    increase, decrease = (
        build_change_set(SetScaling(WRITES, 400, 900)),
        build_change_set(SetScaling(WRITES, 50, 900)),
    )
    assert list_update_params(build_calls(decrease, SCALED)) == [{"MaxCapacity": 900}]
    assert list_update_params(build_calls(decrease, apply_changes(increase.all_changes, SCALED))) == [
        {"MinCapacity": 50}
    ]


def test_calls_and_undo_remove_on_demand_maximum_with_minus_one():
    removal = build_change_set(SetOnDemandMax(WRITES, -1))
    assert list_update_params(build_calls(removal, CAPPED)) == [
        {"OnDemandThroughput": {"MaxWriteRequestUnits": -1}}
    ]
    assert list_update_params(build_undo_calls(removal, CAPPED)) == [
        {"OnDemandThroughput": {"MaxWriteRequestUnits": 150}}
    ]
    uncapped = with_table(FIXED, on_demand=True)
    assert build_undo_calls(build_change_set(SetOnDemandMax(WRITES, 800)), uncapped) == build_calls(
        removal, CAPPED
    )


def test_calls_apply_each_setting_in_its_billing_mode():
    changes = build_change_set(
        PreWarm(WRITES, 9_000), SetOnDemandMax(WRITES, 800), SwitchToOnDemand(), SetCapacity(WRITES, 500)
    )
    calls = build_calls(changes, FIXED)
    assert [list(params) for params in list_update_params(calls)] == [
        ["ProvisionedThroughput"],
        ["BillingMode"],
        ["OnDemandThroughput"],
        ["WarmThroughput"],
    ]
    assert list_operations(calls) == ["UpdateTable", *["wait", "UpdateTable"] * 3]
    assert [params["BillingMode"] for params in list_update_params(build_undo_calls(changes, FIXED))] == [
        "PROVISIONED"
    ]


def test_calls_wait_after_scaling_update_but_not_between_targets():
    changes = build_change_set(SetScaling(WRITES, 400, 900), SetScaling(READS, 400, 900), SwitchToOnDemand())
    assert list_operations(build_calls(changes, SCALED)) == [
        *["RegisterScalableTarget"] * 2,
        "wait",
        "UpdateTable",
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_global_table_calls_combine_bounds_and_policy(order):
    changes = ChangeSet((SetScaling(WRITES, 400, 900), SetPolicy(WRITES, LOWER_TARGET_POLICY))[::order])

    def get_scaling_settings(calls):
        [update] = list_update_params(calls)
        scaling_update = update["ProvisionedWriteCapacityAutoScalingUpdate"]
        tracking = scaling_update["ScalingPolicyUpdate"]["TargetTrackingScalingPolicyConfiguration"]
        return scaling_update["MinimumUnits"], scaling_update["MaximumUnits"], tracking["TargetValue"]

    assert get_scaling_settings(build_calls(changes, GLOBAL_SCALED)) == (400, 900, 45)
    assert get_scaling_settings(build_undo_calls(changes, GLOBAL_SCALED)) == (50, 150, 60)


def test_schedule_calls_restore_minimum_from_same_change_set():
    changes = build_change_set(ScheduleScaling(WRITES, *DAILY_SCHEDULE_ARGS), SetScaling(WRITES, 80, 900))
    assert list_update_params(build_calls(changes, SCALED))[-1]["ScalableTargetAction"] == {"MinCapacity": 80}


@pytest.mark.parametrize(("scope", "regions"), [(READS, 1), (WRITES, 3)])
def test_global_table_calls_schedule_writes_in_every_region(scope, regions):
    changes = build_change_set(ScheduleScaling(scope, *DAILY_SCHEDULE_ARGS))
    for calls in (build_calls(changes, GLOBAL_SCALED), build_undo_calls(changes, GLOBAL_SCALED)):
        assert len({call.region for call in calls if "ScheduledActionName" in call.params}) == regions


def test_global_table_calls_set_read_maximums_in_one_region():
    changes = build_change_set(*build_for_all_scopes(SetOnDemandMax, 800))
    for calls, units in (
        (build_calls(changes, GLOBAL_CAPPED), 800),
        (build_undo_calls(changes, GLOBAL_CAPPED), 150),
    ):
        *writes, reads = list_update_params(calls)
        maximum = {"OnDemandThroughputOverride": {"MaxReadRequestUnits": units}}
        assert "MaxReadRequestUnits" not in str(writes)
        assert reads == build_replica_override(
            "eu-west-1", **maximum, GlobalSecondaryIndexes=[{"IndexName": INDEX} | maximum]
        )
        assert calls[-1].region == "us-east-1"


def test_global_table_calls_set_read_capacity_in_one_region():
    index = {"IndexName": INDEX, "ProvisionedThroughputOverride": {"ReadCapacityUnits": 490}}
    calls = build_calls(build_change_set(SetCapacity(INDEX_READS, 490)), GLOBAL_FIXED)
    assert list_update_params(calls) == [build_replica_override("eu-west-1", GlobalSecondaryIndexes=[index])]


def test_global_table_calls_use_plain_update_when_replicas_share_reads():
    calls = build_calls(
        build_change_set(SetOnDemandMax(READS, 800)), with_table(GLOBAL_CAPPED, replicas_share_reads=True)
    )
    assert list_update_params(calls) == [{"OnDemandThroughput": {"MaxReadRequestUnits": 800}}]


def test_global_table_calls_restore_overwritten_replica_read_capacity():
    evidence = with_resource(GLOBAL_FIXED, read_capacity_elsewhere=(("us-west-2", 7_000),))
    restore_params = build_replica_override(
        "us-west-2", ProvisionedThroughputOverride={"ReadCapacityUnits": 7_000}
    )
    assert list_update_params(build_calls(build_change_set(SetCapacity(WRITES, 490)), evidence)) == [
        build_capacity_params(100, 490),
        restore_params,
    ]
    assert list_update_params(build_undo_calls(SWITCH, evidence))[1] == restore_params
    assert len(build_calls(build_change_set(SetCapacity(INDEX_WRITES, 490)), evidence)) == 1


def test_undo_of_global_table_switch_restores_scaling():
    calls = build_undo_calls(SWITCH, GLOBAL_FIXED)
    assert list_operations(calls) == [
        "DescribeTableReplicaAutoScaling",
        "wait",
        "UpdateTable",
        "wait",
        "UpdateTableReplicaAutoScaling",
    ]
    tracking = {"TargetValue": 60, "ScaleInCooldown": 120, "ScaleOutCooldown": 30, "DisableScaleIn": True}
    policy = {"PolicyName": "mine", "TargetTrackingScalingPolicyConfiguration": tracking}
    settings = {"MinimumUnits": 50, "MaximumUnits": 150, "ScalingPolicyUpdate": policy}
    writes = {"ProvisionedWriteCapacityAutoScalingUpdate": settings}
    disabled = {"AutoScalingDisabled": True}
    replica = {
        "RegionName": "eu-west-1",
        "ReplicaProvisionedReadCapacityAutoScalingUpdate": disabled,
        "ReplicaGlobalSecondaryIndexUpdates": [
            {"IndexName": INDEX, "ProvisionedReadCapacityAutoScalingUpdate": disabled}
        ],
    }
    indexes = [{"IndexName": INDEX} | writes]
    assert list_update_params(calls)[-1] == writes | {
        "GlobalSecondaryIndexUpdates": indexes,
        "ReplicaUpdates": [replica],
    }


def test_undo_does_not_disable_unreadable_scaling():
    evidence = replace(
        GLOBAL_FIXED, scaling=(), gaps=(MissingSource(EvidenceSource.SCALING_TARGETS, "denied"),)
    )
    assert list_operations(build_undo_calls(SWITCH, evidence))[-1] == "UpdateTable"


@pytest.mark.parametrize(
    ("report", "expected_undo_values"),
    [
        (KeyReport(INDEX, None), [["DISABLE"]]),
        (KeyReport(INDEX, "PKT"), [["ENABLE", "THROTTLED_KEYS"]]),
        (KeyReport(INDEX, "PKT", accessed_rule="PKC"), [["ENABLE", "ACCESSED_AND_THROTTLED_KEYS"]]),
        (KeyReport("another", None), []),
    ],
)
def test_undo_restores_known_contributor_insights_mode(report, expected_undo_values):
    calls = build_undo_calls(
        build_change_set(EnableInsights(INDEX, True)), replace(FIXED, key_reports=(report,))
    )
    assert [list(params.values()) for params in list_update_params(calls)] == [
        [INDEX, *values] for values in expected_undo_values
    ]


def test_undo_of_switch_waits_before_restoring_scaling():
    evidence = replace(SCALED, scaling=SCALED.scaling[1:2])
    assert list_operations(build_undo_calls(SWITCH, evidence))[:3] == ["wait", "UpdateTable", "wait"]


@pytest.mark.parametrize("evidence", [SCALED, GLOBAL_SCALED])
def test_calls_resume_and_undo_suspends_scale_out_without_changing_scale_in(evidence):
    changes = build_change_set(SetScaling(WRITES, 400, 900))
    suspended = with_scaling(evidence, scale_out_suspended=True, scale_in_suspended=True)
    for calls, scale_out in (
        (build_calls(changes, suspended), False),
        (build_undo_calls(changes, suspended), True),
    ):
        assert calls[-1].params["SuspendedState"] == {
            "DynamicScalingOutSuspended": scale_out,
            "DynamicScalingInSuspended": True,
            "ScheduledScalingSuspended": False,
        }
