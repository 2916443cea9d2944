"""Builds Application Auto Scaling parameters, under the names that its API and CloudFormation share."""

import re
from typing import Any, NamedTuple

from throttle_doctor.model.changes import ScheduleScaling
from throttle_doctor.model.scaling import ScalableTarget, ScalingPolicy, format_utilization_metric
from throttle_doctor.model.table import CapacityScope


class ScheduledAction(NamedTuple):
    name: str
    cron: str
    bounds: dict[str, int]


def build_scheduled_actions(
    schedule: ScheduleScaling, baseline_scaling: ScalableTarget
) -> tuple[ScheduledAction, ScheduledAction]:
    """Return the action that raises the bounds before the peak, and the one that restores them after it."""
    peak_bounds = {"MinCapacity": schedule.minimum, "MaxCapacity": schedule.maximum}
    baseline_bounds = {"MinCapacity": baseline_scaling.minimum}
    if baseline_scaling.lacks_policy:  # without a policy, only a lower maximum reduces capacity
        baseline_bounds["MaxCapacity"] = baseline_scaling.maximum
    # An action replaces any other with the same name, so each one-off event gets a unique name.
    name_suffix = re.sub(r"\D", "", schedule.start) if schedule.is_one_off else "peak"
    direction = schedule.lane.direction
    return (
        ScheduledAction(f"{direction}s-before-{name_suffix}", schedule.start, peak_bounds),
        ScheduledAction(f"{direction}s-after-{name_suffix}", schedule.end, baseline_bounds),
    )


def build_tracking_configuration(policy: ScalingPolicy) -> dict[str, Any]:
    optional_params = {
        "ScaleInCooldown": policy.scale_in_cooldown,
        "ScaleOutCooldown": policy.scale_out_cooldown,
        "DisableScaleIn": policy.scale_in_disabled,
    }
    return {"TargetValue": policy.target} | {name: value for name, value in optional_params.items() if value}


def build_policy_params(policy: ScalingPolicy, scope: CapacityScope) -> dict[str, Any]:
    metric = {"PredefinedMetricSpecification": {"PredefinedMetricType": format_utilization_metric(scope)}}
    return {
        "PolicyName": policy.name,
        "PolicyType": "TargetTrackingScaling",
        "TargetTrackingScalingPolicyConfiguration": build_tracking_configuration(policy) | metric,
    }
