"""Checks for limits that a deploy lowers or leaves too low, and drift that a later deploy would revert."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from throttle_doctor.audit.deploy.manual_changes import (
    SettingHistory,
    find_limit_history,
    find_setting_history,
    format_date_clause,
)
from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.formatting import format_rate
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, CloudTrailEvent
from throttle_doctor.model.changes import ChangeSet, SetScaling
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.level import Level
from throttle_doctor.remediation.capacity_model import ProvisionedModel
from throttle_doctor.remediation.cost import compute_baseline_rates
from throttle_doctor.remediation.planner.limits import LimitType, find_hard_limit
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.risks.checks import LIMIT_CHECKS, find_first_match
from throttle_doctor.risks.context import HIGH_UTILIZATION, CheckContext, CheckMatch, CheckResult


class _ChangeDescription(NamedTuple):
    risk_type: str
    action: str
    background: list[str]


def check_projected_limits(
    context: CheckContext, deploy: TableDeploy, trail_events: Sequence[CloudTrailEvent]
) -> CheckMatch | None:
    """Run `LIMIT_CHECKS` on the projected settings.

    A limit that the deploy lowers gets its own risk type, so that accepting the existing risk does not cover
    it.
    """
    check_match = find_first_match(LIMIT_CHECKS, context)
    if not check_match or not (current := deploy.current):
        return check_match
    scope, result = context.scope, check_match.result
    if context.utilization < HIGH_UTILIZATION or not (
        deploy.is_limit_lowered(scope) or deploy.projection.switches_mode
    ):
        is_unchanged = scope in current.table.scopes and find_hard_limit(current, scope) == context.limit
        reasons = (
            [*result.reasons, "This deploy does not change that limit."] if is_unchanged else result.reasons
        )
        return check_match._replace(result=result._replace(reasons=reasons))

    if deploy.projection.switches_mode:
        description = _describe_mode_switch(context, current)
    else:
        description = _describe_limit_decrease(
            context, current, find_limit_history(deploy, current, scope, trail_events)
        )
    # A brief peak that the current limit absorbed can still throttle under a lower limit.
    severity = Level.HIGH if context.exceeds_hard_limit else result.severity
    headline = (
        f"this deploy {description.action}, and {scope.direction}s peak at {format_rate(context.peak.rate)}"
    )
    reasons = (
        [" ".join(description.background), *result.reasons] if description.background else result.reasons
    )
    return CheckMatch(
        context, description.risk_type, result._replace(severity=severity, headline=headline, reasons=reasons)
    )


def _describe_mode_switch(context: CheckContext, current: Evidence) -> _ChangeDescription:
    setting = context.limit.limit_type.format_name(context.scope)
    units = context.format_units(context.limit.units)
    action = f"switches to {_format_capacity_mode(context)} with {setting} at {units}"
    switched_at = current.table.on_demand and current.table.switched_to_on_demand
    return _ChangeDescription(
        "mode_switch",
        action,
        [f"It was switched to on-demand {format_date_clause(switched_at)}."] if switched_at else [],
    )


def _describe_limit_decrease(
    context: CheckContext, current: Evidence, history: SettingHistory
) -> _ChangeDescription:
    setting = context.limit.limit_type.format_name(context.scope)
    units = context.format_units(context.limit.units)
    limit = find_hard_limit(current, context.scope)
    background = [
        f"Today the limit is {limit.limit_type.format_name(context.scope)}, "
        f"{context.format_units(limit.units)}.",
        *history.sentences,
    ]
    if limit.limit_type is LimitType.AUTOSCALING_MAX and context.limit.limit_type is LimitType.CAPACITY:
        return _ChangeDescription(
            "limit_lowered", f"stops auto scaling with {setting} at {units}", background
        )
    if history.is_manual_increase:
        return _ChangeDescription("raise_reset", _describe_manual_increase_reset(setting, units), background)
    return _ChangeDescription("limit_lowered", f"sets {setting} to {units}", background)


def _describe_manual_increase_reset(setting: str, units: str) -> str:
    return f"undoes a raise made by hand: {setting} goes back to {units}"


def check_minimum_reset(
    context: CheckContext, deploy: TableDeploy, trail_events: Sequence[CloudTrailEvent]
) -> CheckMatch | None:
    """Report a deploy that reverts a manually raised auto scaling minimum.

    A higher minimum is the usual remedy for peaks that rise faster than auto scaling responds.
    """
    scope, current, projected_scaling = context.scope, deploy.current, context.scaling
    live_scaling = current.find_scalable_target(scope) if current and scope in current.table.scopes else None
    if (
        not current
        or not live_scaling
        or not projected_scaling
        or projected_scaling.minimum >= live_scaling.minimum
    ):
        return None
    history = find_setting_history(
        deploy, current, scope, AssignedSetting.MINIMUM, live_scaling.minimum, trail_events
    )
    median_rate = median(compute_baseline_rates(context.evidence, scope)[0])
    typical_capacity = ProvisionedModel(
        projected_scaling.minimum, projected_scaling.maximum, projected_scaling.target_utilization
    ).compute_desired_capacity(median_rate)
    if not history.is_manual_increase or typical_capacity >= min(context.peak.rate, live_scaling.minimum):
        return None

    reasons = [
        " ".join([f"Today the minimum is {context.format_units(live_scaling.minimum)}.", *history.sentences]),
        f"Capacity will usually stand near {context.format_units(typical_capacity)}, "
        f"and {scope.direction}s peak at {format_rate(context.peak.rate)}. "
        "A sudden peak throttles until auto scaling has caught up.",
    ]
    restoring_change = SetScaling(
        scope, live_scaling.minimum, max(live_scaling.minimum, projected_scaling.maximum)
    )
    action = _describe_manual_increase_reset(
        scope.describe_setting(AssignedSetting.MINIMUM), context.format_units(projected_scaling.minimum)
    )
    result = CheckResult(
        Level.MEDIUM,
        f"this deploy {action}",
        reasons,
        [RemedyProposal(changes=ChangeSet((restoring_change,)))],
        limit=typical_capacity,
    )
    return CheckMatch(context, "minimum_reset", result)


def check_drift(context: CheckContext, deploy: TableDeploy) -> CheckMatch | None:
    """Report a template value that is too low, but that this deploy does not apply.

    CloudFormation does not send a property that is unchanged in the template, so a later deploy may apply it.
    """
    if deploy.tool is not ChangeTool.CLOUDFORMATION:
        return None
    reverted_context = CheckContext(
        deploy.usage_with_drift_reverted, context.scope, context.table_write_maximum
    )
    check_match = find_first_match(LIMIT_CHECKS, reverted_context)
    if not check_match or reverted_context.utilization < HIGH_UTILIZATION:
        return None
    limit = find_hard_limit(context.evidence, context.scope)
    live_state = f"Today the limit is {context.format_units(limit.units)}"
    if context.evidence.table.on_demand != reverted_context.evidence.table.on_demand:
        live_state = f"Today the table is {_format_capacity_mode(context)}"
    result = check_match.result._replace(
        severity=Level.LOW,
        headline=f"the template still has {reverted_context.limit.limit_type.format_name(context.scope)} at "
        f"{context.format_units(reverted_context.limit.units)}, "
        f"and {context.scope.direction}s peak at {format_rate(context.peak.rate)}",
        reasons=[
            f"{live_state}, and this deploy leaves that alone, since the template's setting has not changed.",
            "A later change to that setting, or a drift-aware change set, will put the template's back.",
        ],
    )
    return CheckMatch(reverted_context, "drift", result)


def _format_capacity_mode(context: CheckContext) -> str:
    return "on-demand" if context.evidence.table.on_demand else "provisioned"
