"""The risk checks for one capacity scope of a live table. Only the first check that matches is reported."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import pairwise
from statistics import median_low

from throttle_doctor.formatting import format_count, format_estimate
from throttle_doctor.model.evidence import Evidence, EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import (
    DECREASE_RULE_TEXT,
    FREE_DECREASES_PER_DAY,
    MAX_SDK_ATTEMPTS,
    MIN_REQUEST_UNITS,
    MIN_SIGNIFICANT_EVENTS,
    ON_DEMAND_GROWTH_MINUTES,
    WRITE,
)
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.remediation.planner.cost_optimization import plan_higher_minimum, plan_scale_in_cooldown
from throttle_doctor.remediation.planner.limits import LimitType, get_active_scaling, list_throughput_limits
from throttle_doctor.remediation.planner.planner import requires_autoscaling
from throttle_doctor.remediation.planner.requirement import (
    GRADUAL,
    GRADUAL_WITH_AUTOSCALING,
    IMMEDIATE,
    IMMEDIATE_WITH_AUTOSCALING,
    CapacityRequirement,
    ScalingStrategy,
)
from throttle_doctor.remediation.proposal import ON_DEMAND_QUOTA_NOTE, RemedyProposal, propose_on_demand
from throttle_doctor.risks.context import (
    FULL_UTILIZATION,
    HIGH_UTILIZATION,
    LOW_UTILIZATION,
    MEDIUM_UTILIZATION,
    CheckContext,
    CheckMatch,
    CheckResult,
    RiskCheck,
)
from throttle_doctor.risks.usage import SUSTAINED_WINDOWS, WINDOW_MINUTES, compute_peak_upper_bound

MIN_ACTIVE_UNITS_PER_SECOND = 1

MAX_INDEX_WRITE_RATIO = 2  # per table write; a higher measured ratio indicates a backfill

# A decrease counts as reversed if capacity rises again within this window, which excludes a daily cycle.
REVERSAL_WINDOW_MINUTES = 60
MIN_REVERSED_DECREASES = 3

# Throttle events in one window per unit consumed in its hour: about a tenth of that window's traffic.
HEAVY_THROTTLE_RATIO = 0.01

BACK_PRESSURE_NOTE = "When an index cannot keep up, DynamoDB refuses writes to its table."


def check_autoscaling_suspended(context: CheckContext) -> CheckResult | None:
    scaling, capacity = context.scaling, context.resource.get_throughput(context.scope.direction).provisioned
    if (
        not scaling
        or not scaling.scale_out_suspended
        or capacity >= scaling.maximum
        or context.peak.rate < MIN_ACTIVE_UNITS_PER_SECOND
    ):
        return None
    if context.utilization >= HIGH_UTILIZATION:
        severity = Level.HIGH
    elif context.utilization >= MEDIUM_UTILIZATION:
        severity = Level.MEDIUM
    else:
        severity = Level.LOW
    result = build_suspension_result(context, scaling, severity, _propose_capacity(context, GRADUAL))
    return result._replace(reasons=[*result.reasons, context.describe_peak()])


def build_suspension_result(
    context: CheckContext, scaling: ScalableTarget, severity: Level, proposal: RemedyProposal
) -> CheckResult:
    """Return the result for suspended scale-out, whether on a live table or in a template."""
    return CheckResult(
        severity,
        f"scale-out is suspended for the {context.scope.direction}s of {context.scope.resource_label}",
        [f"Capacity cannot rise to its maximum of {context.format_units(scaling.maximum)}."],
        [proposal],
    )


def check_index_write_capacity(context: CheckContext) -> CheckResult | None:
    return check_capacity(context) if context.is_index_write else None


def check_capacity(context: CheckContext) -> CheckResult | None:
    if not (result := _check_limit_utilization(context, LimitType.CAPACITY)):
        return None
    reason = (
        "It has a scalable target but no working scaling policy, so traffic does not raise its capacity."
        if context.scaling and context.scaling.lacks_policy
        else "Auto scaling will not raise it."
    )
    proposals = result.proposals
    # A new index cannot be auto scaled until its backfill ends.
    if not requires_autoscaling(context.evidence, context.scope) and not context.resource.backfilling:
        if context.is_index_write and context.table_write_maximum:
            # The table would outgrow any fixed capacity.
            proposals = [_propose_capacity(context, IMMEDIATE_WITH_AUTOSCALING), *proposals]
        else:
            proposals = [*proposals, _propose_capacity(context, GRADUAL_WITH_AUTOSCALING)]
    return result._replace(reasons=[*result.reasons, reason], proposals=[*proposals, propose_on_demand()])


def check_autoscaling_max(context: CheckContext) -> CheckResult | None:
    return _check_limit_utilization(context, LimitType.AUTOSCALING_MAX)


def check_on_demand_cap(context: CheckContext) -> CheckResult | None:
    return _check_limit_utilization(context, LimitType.ON_DEMAND_CAP)


def check_table_quota(context: CheckContext) -> CheckResult | None:
    return _check_limit_utilization(context, LimitType.TABLE_QUOTA)


def check_account_quota(context: CheckContext) -> CheckResult | None:
    result = _check_limit_utilization(context, LimitType.ACCOUNT_QUOTA)
    switch = propose_on_demand(ON_DEMAND_QUOTA_NOTE)
    return result and result._replace(proposals=[*result.proposals, switch])


def check_warm_throughput(context: CheckContext) -> CheckResult | None:
    """Report a peak near warm throughput, which is normally twice the peak unless it has lagged behind."""
    if not (result := _check_limit_utilization(context, LimitType.WARM_THROUGHPUT)):
        return None
    ramp_proposal = RemedyProposal(
        f"let traffic above {context.format_units(context.limit.units)} at "
        f"most double every {ON_DEMAND_GROWTH_MINUTES} minutes",
        details=("This is free.",),
    )
    # Warm throughput rises automatically, so it is urgent only if requests were already throttled.
    severity = Level.MEDIUM if result.severity is Level.HIGH and not context.throttles else result.severity
    return result._replace(severity=severity, proposals=[*result.proposals, ramp_proposal])


def check_index_not_scaled(context: CheckContext) -> CheckResult | None:
    """Report an index with fixed write capacity that the table's auto scaled writes could exceed.

    A sparse index is assumed to receive only its measured fraction of the table's writes.
    """
    is_fixed = context.limit.limit_type is LimitType.CAPACITY and not (
        context.scaling and context.scaling.scale_out_suspended
    )
    if (
        not context.is_index_write
        or not context.table_write_maximum
        or not is_fixed
        or context.resource.backfilling
    ):
        return None
    if (
        context.peak.rate < MIN_ACTIVE_UNITS_PER_SECOND
        or context.utilization < LOW_UTILIZATION
        or _estimate_index_writes_at_table_maximum(context) <= context.limit.units
    ):
        return None
    requirement = CapacityRequirement(
        context.scope,
        context.peak.rate,
        _estimate_index_writes_at_table_maximum(context),
        GRADUAL_WITH_AUTOSCALING,
    )
    return CheckResult(
        Level.MEDIUM if context.utilization >= MEDIUM_UTILIZATION else Level.LOW,
        f"the table's writes auto scale, but those of {context.scope.resource_label} do not",
        [
            f"The table can scale to {context.format_units(context.table_write_maximum)}, "
            "but the index is full when the table takes "
            f"about {format_estimate(context.limit.units / _compute_index_write_ratio(context))}. "
            "DynamoDB then refuses writes to the table.",
            context.describe_peak(),
        ],
        [RemedyProposal(requirements=(requirement,))],
    )


def check_flapping(context: CheckContext) -> CheckResult | None:
    """Report capacity that is repeatedly decreased and then restored within `REVERSAL_WINDOW_MINUTES`."""
    levels = sorted(context.metrics.provisioned.items())
    steps = [(minute, before, after) for (_, before), (minute, after) in pairwise(levels) if after != before]
    decrease_count = sum(after < before for _, before, after in steps)
    restored_capacities = [
        int(min(high, restored))
        for (decreased_at, high, low), (increased_at, _, restored) in pairwise(steps)
        if low < high and restored > low and increased_at - decreased_at <= REVERSAL_WINDOW_MINUTES
    ]
    if (
        len(restored_capacities) < MIN_REVERSED_DECREASES
        or max(decrease_count, context.resource.decreases_today) < FREE_DECREASES_PER_DAY
    ):
        return None
    return CheckResult(
        Level.MEDIUM if context.throttles else Level.LOW,
        f"{context.scope.describe_setting(f'{context.scope.direction} capacity')} is flapping",
        [
            f"It was lowered {format_count(decrease_count, 'time')} in the last day, "
            f"and {len(restored_capacities)} of those were undone within an hour. "
            "Each climb back can throttle.",
            DECREASE_RULE_TEXT,
        ],
        _propose_flapping_remedies(context, median_low(restored_capacities)),
    )


def check_throttled(context: CheckContext) -> CheckResult | None:
    """Report throttling that no setting explains, so that the table is not reported as healthy."""
    if not context.throttles:
        return None
    # Look back one extra window, since CloudWatch may not have published the newest yet.
    lookback = timedelta(minutes=(SUSTAINED_WINDOWS + 1) * WINDOW_MINUTES)
    heavy_throttles = context.table_usage.find_significant_throttles(
        context.scope, lookback, HEAVY_THROTTLE_RATIO
    )
    is_ongoing = len(heavy_throttles) >= SUSTAINED_WINDOWS
    recent_throttles = context.table_usage.find_significant_throttles(context.scope, timedelta(days=1))
    is_recurring = max(context.throttles) - min(context.throttles) > 60
    if is_ongoing:
        severity, verb_phrase = Level.HIGH, "are throttling"
    else:
        severity = Level.MEDIUM if recent_throttles or is_recurring else Level.LOW
        verb_phrase = "have throttled"
    return CheckResult(
        severity,
        f"{context.scope.direction}s on {context.scope.resource_label} {verb_phrase}",
        [
            "Its traffic is not near today's limits, so the cause may be a hot partition, short bursts, slow "
            "scaling or a setting that has since changed."
        ],
        [],
    )


# The checks that compare the peak with the scope's lowest limit.
LIMIT_CHECKS = (
    RiskCheck("autoscaling_suspended", check_autoscaling_suspended),
    RiskCheck("index_write_capacity", check_index_write_capacity),
    RiskCheck("capacity", check_capacity),
    RiskCheck("autoscaling_max", check_autoscaling_max),
    RiskCheck("on_demand_cap", check_on_demand_cap),
    RiskCheck("table_quota", check_table_quota),
    RiskCheck("account_quota", check_account_quota),
    RiskCheck("warm_throughput", check_warm_throughput),
)
INDEX_NOT_SCALED_CHECK = RiskCheck("index_not_scaled", check_index_not_scaled)
THROTTLED_CHECK = RiskCheck("throttled", check_throttled)
CHECKS = (*LIMIT_CHECKS, INDEX_NOT_SCALED_CHECK, RiskCheck("flapping", check_flapping), THROTTLED_CHECK)


def find_first_match(checks: Iterable[RiskCheck], context: CheckContext) -> CheckMatch | None:
    """Return the match of the first of `checks` that applies to `context`, or None."""
    return next(
        (CheckMatch(context, check.id, result) for check in checks if (result := check.evaluate(context))),
        None,
    )


def evaluate_at_measured_peak(context: CheckContext) -> CheckMatch | None:
    # Without its scalable targets, a provisioned table's limits are unknown.
    return find_first_match(
        [THROTTLED_CHECK] if context.evidence.is_source_missing(EvidenceSource.SCALING_TARGETS) else CHECKS,
        context,
    )


def needs_detailed_peak(evidence: Evidence, scope: CapacityScope, multiplier: float = 1) -> bool:
    """Return whether the hourly averages of `scope` could hide a peak that changes a check's result."""
    metrics, limit = evidence.get_metrics(scope), list_throughput_limits(evidence, scope)[0]
    max_possible_peak = multiplier * compute_peak_upper_bound(metrics.past_consumed)
    if max(metrics.past_throttle_events.values(), default=0) >= MIN_SIGNIFICANT_EVENTS:
        return True
    if limit.limit_type is LimitType.CAPACITY and (
        evidence.find_scalable_target(scope) or (scope.index and scope.direction is WRITE)
    ):
        return max_possible_peak >= MIN_ACTIVE_UNITS_PER_SECOND
    return max_possible_peak >= HIGH_UTILIZATION * limit.units


def _check_limit_utilization(context: CheckContext, limit_type: LimitType) -> CheckResult | None:
    """Return a result if the limit is of `limit_type`, and the peak reaches `HIGH_UTILIZATION` of it."""
    if (
        context.limit.limit_type is not limit_type
        or context.utilization < HIGH_UTILIZATION
        or (context.peak.rate < MIN_ACTIVE_UNITS_PER_SECOND and not context.throttles)
    ):
        return None
    sustained_utilization = context.peak.sustained / context.limit.units
    if sustained_utilization >= FULL_UTILIZATION or (
        context.throttles and context.utilization >= FULL_UTILIZATION
    ):
        severity = Level.HIGH
    elif sustained_utilization >= HIGH_UTILIZATION or context.throttles:
        severity = Level.MEDIUM
    else:
        severity = Level.LOW
    reasons, last_decrease = [context.describe_peak()], context.resource.last_decrease
    if (
        limit_type is LimitType.CAPACITY
        and last_decrease
        and to_minute(last_decrease) > (context.peak.at or 0)
    ):
        decrease_time = context.format_time(to_minute(last_decrease))
        reasons.append(f"Its capacity was last lowered at {decrease_time}, after that peak.")
    if context.is_index_write:
        reasons.append(BACK_PRESSURE_NOTE)
    proposal = _propose_capacity(
        context, IMMEDIATE if context.lowest_limit.limit_type.is_elastic else GRADUAL
    )
    utilization_phrase = "above" if round(context.utilization, 2) > 1 else f"at {context.utilization:.0%} of"
    return CheckResult(
        severity,
        f"{context.scope.direction}s peak {utilization_phrase} {limit_type.format_name(context.scope)}",
        reasons,
        [proposal] if proposal.plan_changes(context.evidence).now else [],
    )


def _propose_capacity(context: CheckContext, strategy: ScalingStrategy) -> RemedyProposal:
    return RemedyProposal(requirements=(_compute_requirement(context)._replace(strategy=strategy),))


def _compute_requirement(context: CheckContext) -> CapacityRequirement:
    """Return the capacity that keeps the same peak, plus growth, below `HIGH_UTILIZATION`."""
    # At the limit, add a lower bound for throttled demand: the smallest requests that explain the events.
    event_count = max(context.throttles.values(), default=0) if context.utilization >= FULL_UTILIZATION else 0
    throttled_rate = (
        event_count / MAX_SDK_ATTEMPTS * MIN_REQUEST_UNITS[context.scope.direction] / (60 * WINDOW_MINUTES)
    )
    peak = max(context.peak.rate, min(context.peak.rate, context.limit.units) + throttled_rate)
    return CapacityRequirement(
        context.scope, peak / HIGH_UTILIZATION, max_peak=_estimate_index_writes_at_table_maximum(context)
    )


def _estimate_index_writes_at_table_maximum(context: CheckContext) -> float:
    """Return the index's write rate with the table at its write maximum, or 0 if that does not apply."""
    return (
        _compute_index_write_ratio(context) * context.table_write_maximum
        if context.is_index_write and context.table_write_maximum
        else 0
    )


def _compute_index_write_ratio(context: CheckContext) -> float:
    """Return the index's write units per table write unit, capped at `MAX_INDEX_WRITE_RATIO`."""
    table_units = sum(context.evidence.get_metrics(CapacityScope(None, WRITE)).past_consumed.values())
    return (
        min(MAX_INDEX_WRITE_RATIO, sum(context.metrics.past_consumed.values()) / table_units)
        if table_units
        else 0
    )


def _propose_flapping_remedies(context: CheckContext, restored_capacity: int) -> list[RemedyProposal]:
    if not get_active_scaling(context.evidence, context.scope):
        return [
            RemedyProposal("have whatever lowers it wait longer, and take fewer, larger steps"),
            propose_on_demand(),
        ]
    proposals = []
    if (minimum_changes := plan_higher_minimum(context.evidence, context.scope, restored_capacity)).now:
        proposals.append(
            RemedyProposal(
                changes=minimum_changes, details=("That is the level to which it keeps coming back.",)
            )
        )
    if (cooldown_changes := plan_scale_in_cooldown(context.evidence, context.scope)).now:
        proposals.append(RemedyProposal(changes=cooldown_changes))
    return [*proposals, propose_on_demand()]
