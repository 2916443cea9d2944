"""Mock Application Auto Scaling for the monitored tables."""

from collections.abc import Mapping

from throttle_doctor.demo.account.responses import Json, build_page
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import DEFAULT_ACCOUNT_QUOTA, DEFAULT_TABLE_QUOTA
from throttle_doctor.model.rejected_updates import compute_next_decrease_time
from throttle_doctor.model.scaling import RejectionReason, ScalableTarget, ScalingActivity, ScalingPolicy
from throttle_doctor.model.table import CapacityScope, Table


class MockAutoScaling:
    def __init__(self) -> None:
        # Each type of record is keyed by table name.
        self.targets: dict[str, list[Json]] = {}
        self.policies: dict[str, list[Json]] = {}
        self.schedules: dict[str, list[Json]] = {}
        self.activities: dict[str, list[Json]] = {}

    def load_evidence(self, evidence: Evidence) -> None:
        table, scaling = evidence.table, evidence.scaling
        self.targets[table.name] = [_build_target_record(table, target) for target in scaling]
        self.policies[table.name] = [
            _build_policy_record(table, target.scope, target.policy)
            | ({"Alarms": []} if target.lacks_alarms else {})
            for target in scaling
            if target.policy
        ]
        self.schedules[table.name] = [
            build_target_identifier(table, target.scope)
            | {"ScheduledActionName": name, "Schedule": "cron(0 22 * * ? *)"}
            for target in scaling
            for name in target.scheduled_actions
        ]
        self.activities[table.name] = [
            _build_activity_record(table, activity)
            for activity in evidence.scaling_activities
            if activity.by_auto_scaling
        ]

    def describe_scalable_targets(self, params: Json) -> Json:
        return build_page("ScalableTargets", _filter_records(self.targets, params), params, 50)

    def describe_scaling_policies(self, params: Json) -> Json:
        return build_page("ScalingPolicies", _filter_records(self.policies, params), params, 10)

    def describe_scheduled_actions(self, params: Json) -> Json:
        return build_page("ScheduledActions", _filter_records(self.schedules, params), params, 50)

    def put_scheduled_action(self, params: Json) -> Json:
        self.schedules[params["ResourceId"].split("/")[1]].append(params)
        return {}

    def describe_scaling_activities(self, params: Json) -> Json:
        activities = _filter_records(self.activities, params)
        if not params.get("IncludeNotScaledActivities"):
            activities = [activity for activity in activities if "NotScaledReasons" not in activity]
        activities.sort(key=lambda activity: activity["StartTime"], reverse=True)
        return build_page("ScalingActivities", activities, params, 50)


def _filter_records(records_by_table: Mapping[str, list[Json]], params: Json) -> list[Json]:
    resource_ids = [params["ResourceId"]] if "ResourceId" in params else params.get("ResourceIds")
    records = (record for records in records_by_table.values() for record in records)
    return [record for record in records if not resource_ids or record["ResourceId"] in resource_ids]


def build_target_identifier(table: Table, scope: CapacityScope) -> Json:
    resource_type = "index" if scope.index else "table"
    return {
        "ServiceNamespace": "dynamodb",
        "ResourceId": f"table/{table.name}/index/{scope.index}" if scope.index else f"table/{table.name}",
        "ScalableDimension": f"dynamodb:{resource_type}:{scope.direction.title()}CapacityUnits",
    }


def _build_target_record(table: Table, target: ScalableTarget) -> Json:
    return build_target_identifier(table, target.scope) | {
        "MinCapacity": target.minimum,
        "MaxCapacity": target.maximum,
        "SuspendedState": {
            "DynamicScalingOutSuspended": target.scale_out_suspended,
            "DynamicScalingInSuspended": target.scale_in_suspended,
            "ScheduledScalingSuspended": target.schedule_suspended,
        },
        **({"CreationTime": target.created} if target.created else {}),
    }


def _build_policy_record(table: Table, scope: CapacityScope, policy: ScalingPolicy) -> Json:
    metric = f"DynamoDB{scope.direction.title()}CapacityUtilization"
    return build_target_identifier(table, scope) | {
        "PolicyName": policy.name,
        "PolicyType": "TargetTrackingScaling",
        "TargetTrackingScalingPolicyConfiguration": {
            "TargetValue": float(policy.target),
            "PredefinedMetricSpecification": {"PredefinedMetricType": metric},
            "ScaleInCooldown": policy.scale_in_cooldown,
            "ScaleOutCooldown": policy.scale_out_cooldown,
            "DisableScaleIn": policy.scale_in_disabled,
        },
    }


def _build_activity_record(table: Table, activity: ScalingActivity) -> Json:
    change = f"{activity.scope.direction} capacity units to {activity.units}"
    cause = f"minimum capacity was set to {activity.units}" if activity.by_new_bounds else "monitor alarm"
    record = build_target_identifier(table, activity.scope) | {
        "Description": f"Setting {change}.",
        "Cause": cause,
        "StartTime": activity.at,
        "StatusCode": "Failed" if activity.rejection_reason else "Successful",
    }
    if activity.rejection_reason is RejectionReason.AT_MAXIMUM:
        record["NotScaledReasons"] = [{"Code": "AlreadyAtMaxCapacity", "MaxCapacity": activity.units}]
    elif activity.rejection_reason:
        record["StatusMessage"] = (
            f"Failed to set {change}. Reason: {_format_rejection_reason(table, activity)}"
        )
    return record


def _format_rejection_reason(table: Table, activity: ScalingActivity) -> str:
    units_name = f"{activity.scope.direction.title()}CapacityUnits"
    match activity.rejection_reason:
        case RejectionReason.DECREASE_QUOTA:
            next_allowed_at = (
                activity.next_allowed
                or compute_next_decrease_time(table.get_resource(activity.scope.index))
                or activity.at
            )
            return (
                "Provisioned throughput decreases are limited within a given UTC day. Next decrease "
                f"can be made at {next_allowed_at:%A, %B %d, %Y at %I:%M:%S %p} Coordinated Universal Time"
            )
        case RejectionReason.TABLE_QUOTA:
            return (
                f"The requested {units_name} is above the per table maximum for the account. "
                f"Per table maximum: {activity.quota or DEFAULT_TABLE_QUOTA}."
            )
        case RejectionReason.ACCOUNT_QUOTA:
            return (
                f"This request would have caused the {units_name} limit to be exceeded for the account. "
                f"Limit: {activity.quota or DEFAULT_ACCOUNT_QUOTA}."
            )
    return "Table IOPS are currently being updated."
