"""Rewrites a remedy as edits to the template, instead of commands for the live table."""

from collections.abc import Iterator

from msgspec.structs import replace

from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.audit.iac.declarations import DeclaredScalingBounds
from throttle_doctor.formatting import format_number
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool
from throttle_doctor.model.changes import (
    Change,
    PreWarm,
    SetCapacity,
    SetOnDemandMax,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope


def convert_to_template_remedy(remedy: Remedy, deploy: TableDeploy) -> Remedy:
    """Return `remedy` with its changes described as template edits. Only quota requests remain as calls."""
    edits = (edit for change in remedy.changes.all_changes for edit in _describe_edits(change, deploy))
    return replace(
        remedy,
        details=(*edits, *remedy.details),
        calls=tuple(call for call in remedy.calls if call.service == "service-quotas"),
        step_down=(),
        undo=(),
        make_it_last=None,
        infrastructure=None,
        cost=remedy.cost if deploy.has_traffic else None,
    )


def _describe_edits(change: Change, deploy: TableDeploy) -> Iterator[str]:
    match change:
        case SetCapacity(scope, units) if bounds := _get_bounds_if_no_capacity(deploy, scope):
            yield from _describe_scaling_edits(SetScaling(scope, units, max(units, bounds.maximum)), deploy)
        case SetCapacity(scope, units):
            yield _describe_setting_edit(deploy, scope, AssignedSetting.CAPACITY, units)
        case SetOnDemandMax(scope, units):
            yield _describe_setting_edit(deploy, scope, AssignedSetting.ON_DEMAND_MAX, units)
        case SetScaling():
            yield from _describe_scaling_edits(change, deploy)
        case PreWarm(scope, units):
            setting = "warm_throughput" if deploy.tool is ChangeTool.TERRAFORM else "WarmThroughput"
            yield (
                f"In the template, give {scope.resource_label} a {setting} of "
                f"{format_number(units)} {scope.direction} units. "
                "Take it out after the deploy: it grows by itself, and cannot be lowered."
            )
        case SwitchToOnDemand():
            property_path = deploy.declared.billing_mode_location
            mode = f"set {property_path} to PAY_PER_REQUEST, and " if property_path else ""
            yield f"In the template, {mode}remove the table's provisioned capacity and auto scaling."


def _get_bounds_if_no_capacity(deploy: TableDeploy, scope: CapacityScope) -> DeclaredScalingBounds | None:
    """Return the scaling bounds of `scope` if the template declares no fixed capacity for it.

    A global table's writes have no capacity property, and its new index starts at the auto scaling minimum.
    """
    declared = deploy.declared.get_scope(scope)
    return None if declared.capacity else declared.bounds


def _describe_setting_edit(
    deploy: TableDeploy, scope: CapacityScope, setting: AssignedSetting, units: int
) -> str:
    if property_path := deploy.declared.get_scope(scope).locations.get(setting):
        return f"In the template, set {property_path} to {units}."
    return (
        f"This template does not set {scope.describe_setting(setting)}. Make it {units} wherever that is set."
    )


def _describe_scaling_edits(change: SetScaling, deploy: TableDeploy) -> Iterator[str]:
    scope, declared = change.lane, deploy.declared.get_scope(change.lane)
    if not declared.bounds and not _has_scalable_target(deploy.projected_usage.evidence, scope):
        if declared.capacity and declared.capacity < change.minimum:
            yield _describe_setting_edit(deploy, scope, AssignedSetting.CAPACITY, change.minimum)
        yield (
            f"In the template, give the {scope.direction}s of {scope.resource_label} auto scaling "
            f"from {change.minimum} to {change.maximum}: a scalable target and a target tracking policy."
        )
        if deploy.tool is ChangeTool.TERRAFORM:
            yield (
                f"Add {get_ignore_changes_attribute(scope)} to the table's ignore_changes, "
                "or each apply resets its capacity."
            )
        return

    bounds = declared.bounds
    if bounds and bounds.minimum != change.minimum:
        yield _describe_setting_edit(deploy, scope, AssignedSetting.MINIMUM, change.minimum)
    if not bounds or bounds.maximum != change.maximum:
        yield _describe_setting_edit(deploy, scope, AssignedSetting.MAXIMUM, change.maximum)
    if bounds and bounds.scale_out_suspended:
        yield "In the template, remove the scalable target's suspended state."
    if bounds and not declared.target_utilization:
        yield "In the template, give the scalable target a policy, unless it has one elsewhere."


def _has_scalable_target(evidence: Evidence, scope: CapacityScope) -> bool:
    return any(scaling.scope == scope for scaling in evidence.scaling)


def get_ignore_changes_attribute(scope: CapacityScope) -> str:
    """Return the `ignore_changes` attribute for `scope`. Terraform can ignore only all indexes together."""
    return "global_secondary_index" if scope.index else f"{scope.direction}_capacity"
