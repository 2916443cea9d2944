"""The checks for a capacity scope with no traffic data. Only the first check that matches is reported."""

from throttle_doctor.formatting import format_number
from throttle_doctor.model.changes import Change, ChangeSet, SetCapacity, SetOnDemandMax, SetScaling
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import DEFAULT_TABLE_QUOTA, WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.planner.limits import (
    LimitType,
    ThroughputLimit,
    find_hard_limit,
    get_active_scaling,
)
from throttle_doctor.remediation.proposal import RemedyProposal, propose_on_demand
from throttle_doctor.risks.checks import BACK_PRESSURE_NOTE, build_suspension_result
from throttle_doctor.risks.context import MEDIUM_UTILIZATION, CheckContext, CheckResult, RiskCheck

# The default capacity in the CDK and the console, and the value in most examples.
STARTER_CAPACITY = 5


def check_declared_autoscaling_suspended(context: CheckContext) -> CheckResult | None:
    if not context.scaling or not context.scaling.scale_out_suspended:
        return None
    proposal = _propose_change(SetScaling(context.scope, context.scaling.minimum, context.scaling.maximum))
    return build_suspension_result(context, context.scaling, Level.MEDIUM, proposal)


def check_no_scaling_policy(context: CheckContext) -> CheckResult | None:
    """Report a scalable target with no policy, unless its minimum equals its maximum."""
    if (
        not context.scaling
        or not context.scaling.lacks_policy
        or context.scaling.minimum == context.scaling.maximum
    ):
        return None
    return CheckResult(
        Level.MEDIUM,
        f"the {context.scope.direction}s of {context.scope.resource_label} have a scalable target "
        "but no scaling policy",
        ["Traffic does not raise its capacity, unless a policy is defined somewhere else."],
        [_propose_change(SetScaling(context.scope, context.scaling.minimum, context.scaling.maximum))],
    )


def check_index_below_table(context: CheckContext) -> CheckResult | None:
    """Report an index whose write limit is below the table's, which AWS advises against."""
    if not context.is_index_write:
        return None
    index_limit = find_hard_limit(context.evidence, context.scope)
    table_limit = find_hard_limit(context.evidence, CapacityScope(None, WRITE))
    if index_limit.units >= table_limit.units:
        return None
    has_table_limit = table_limit.limit_type is not LimitType.TABLE_QUOTA
    table_clause = (
        f"the table takes {format_number(table_limit.units)}"
        if has_table_limit
        else "the table has no maximum"
    )
    reasons = [BACK_PRESSURE_NOTE, "That is safe only if few of the table's writes reach the index."]
    if context.resource.backfilling:
        reasons.append("The index is new, so its backfill shares that limit, without auto scaling.")
    severity, proposals = Level.LOW, []
    if has_table_limit:
        proposals.append(_propose_change(_build_change_to_match_table(context, index_limit, table_limit)))
        if index_limit.units <= MEDIUM_UTILIZATION * table_limit.units:
            severity = Level.MEDIUM
    return CheckResult(
        severity,
        f"{context.scope.resource_label} takes at most {context.format_units(index_limit.units)}, "
        f"and {table_clause}",
        reasons,
        proposals,
        limit=index_limit.units,
    )


def check_above_default_quota(context: CheckContext) -> CheckResult | None:
    capacity = context.evidence.table.get_throughput(context.scope).provisioned
    if capacity <= DEFAULT_TABLE_QUOTA or context.evidence.quotas:
        return None
    return CheckResult(
        Level.LOW,
        f"{context.scope.describe_setting('capacity')}, {context.format_units(capacity)}, "
        "is above the default per-table quota",
        [
            "The deploy fails unless that quota has been raised "
            f"from {context.format_units(DEFAULT_TABLE_QUOTA)}."
        ],
        [],
    )


def check_starter_capacity(context: CheckContext) -> CheckResult | None:
    if context.evidence.table.on_demand or context.limit.units > STARTER_CAPACITY:
        return None
    return CheckResult(
        Level.LOW,
        f"{context.limit.limit_type.format_name(context.scope)} is only "
        f"{context.format_units(context.limit.units)}",
        ["That is a tool's default or an example's figure. Nothing raises it when traffic grows."],
        [propose_on_demand()],
    )


SETTINGS_CHECKS = (
    RiskCheck("autoscaling_suspended", check_declared_autoscaling_suspended),
    RiskCheck("no_scaling_policy", check_no_scaling_policy),
    RiskCheck("index_below_table", check_index_below_table),
    RiskCheck("above_default_quota", check_above_default_quota),
    RiskCheck("starter_capacity", check_starter_capacity),
)


def _propose_change(change: Change) -> RemedyProposal:
    return RemedyProposal(changes=ChangeSet((change,)))


def _build_change_to_match_table(
    context: CheckContext, index_limit: ThroughputLimit, table_limit: ThroughputLimit
) -> Change:
    if context.evidence.table.on_demand:
        return SetOnDemandMax(context.scope, table_limit.units)
    if context.scaling:
        return SetScaling(context.scope, context.scaling.minimum, table_limit.units)
    if get_active_scaling(context.evidence, CapacityScope(None, WRITE)) and not context.resource.backfilling:
        return SetScaling(context.scope, index_limit.units, table_limit.units)
    return SetCapacity(context.scope, table_limit.units)
