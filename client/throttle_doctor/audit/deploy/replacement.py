"""Checks for deploys that replace a table, or reset the capacity from which auto scaling starts."""

from statistics import median

from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.audit.deploy.template_edits import get_ignore_changes_attribute
from throttle_doctor.formatting import format_number, format_rate
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool
from throttle_doctor.model.level import Level
from throttle_doctor.remediation.cost import compute_baseline_rates
from throttle_doctor.remediation.planner.limits import get_active_scaling
from throttle_doctor.remediation.planner.requirement import compute_required_units
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.risks.checks import MIN_ACTIVE_UNITS_PER_SECOND
from throttle_doctor.risks.context import CheckContext, CheckMatch, CheckResult


def check_table_replaced(context: CheckContext, deploy: TableDeploy) -> CheckMatch | None:
    """Report a deploy that replaces the table. The scope is arbitrary, since every risk needs one."""
    if not deploy.proposal.is_replacement or not deploy.current:
        return None
    is_active = any(peak.rate >= MIN_ACTIVE_UNITS_PER_SECOND for peak in context.table_usage.peaks.values())
    is_unused = (
        deploy.has_traffic and not is_active and not deploy.current.table.get_resource(None).item_count
    )
    address_label = "address" if deploy.tool is ChangeTool.TERRAFORM else "logical ID"
    result = CheckResult(
        Level.LOW if is_unused else Level.HIGH,
        "this deploy replaces the table with an empty one",
        ["The new table has none of its items, and none of the capacity or warm throughput that it grew to."],
        [
            RemedyProposal(
                f"keep the table's name, keys and {address_label} as they are, unless you mean to replace it"
            )
        ],
    )
    return CheckMatch(context, "table_replaced", result)


def check_starting_capacity(context: CheckContext, deploy: TableDeploy) -> CheckMatch | None:
    """Report a deploy that sets capacity below the traffic, so that requests throttle until it scales out."""
    scope, projection, current = context.scope, deploy.projection, deploy.current
    if not current or scope not in current.table.scopes or not get_active_scaling(context.evidence, scope):
        return None
    capacity = context.evidence.table.get_throughput(scope).provisioned
    current_capacity = current.table.get_throughput(scope).provisioned
    is_reset = projection.will_set_capacity(scope) and capacity < current_capacity
    if not (is_reset or projection.is_reinitialized(scope)):
        return None
    if capacity >= (context.peak.rate if deploy.has_traffic else current_capacity):
        return None

    median_rate = median(compute_baseline_rates(context.evidence, scope)[0])
    reasons = [
        "Auto scaling takes minutes to react, and then climbs in steps. Until it has, requests throttle."
    ]
    if deploy.has_traffic:
        peak = format_rate(context.peak.rate)
        reasons.append(
            f"{scope.direction.title()}s are usually {context.format_units(median_rate)}, and peak at {peak}."
        )
    units = context.format_units(capacity)
    if projection.is_reinitialized(scope):
        headline = f"this deploy starts {scope.resource_label} at {units}, below its traffic"
    else:
        setting = scope.describe_setting("auto scaled capacity")
        headline = f"this deploy resets {setting} from {format_number(current_capacity)} to {units}"
    action = _describe_starting_capacity_fix(
        context, deploy, compute_required_units(context.peak.rate) if deploy.has_traffic else current_capacity
    )
    severity = Level.HIGH if median_rate > capacity else Level.MEDIUM
    return CheckMatch(
        context,
        "starts_too_low",
        CheckResult(severity, headline, reasons, [RemedyProposal(action)], limit=capacity),
    )


def _describe_starting_capacity_fix(context: CheckContext, deploy: TableDeploy, units: int) -> str:
    if deploy.tool is ChangeTool.TERRAFORM and not deploy.projection.is_reinitialized(context.scope):
        attribute = get_ignore_changes_attribute(context.scope)
        return f"add {attribute} to the lifecycle's ignore_changes in {deploy.declared.address}"
    property_path = deploy.declared.get_scope(context.scope).locations.get(
        AssignedSetting.CAPACITY, context.scope.describe_setting("capacity")
    )
    return f"set {property_path} to {format_number(units)}, from which auto scaling will bring it down"
