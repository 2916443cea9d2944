"""Finds the limits that are reached when every peak is multiplied (`--times`), and at what multiplier."""

import math

from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.remediation.planner.limits import find_hard_limit
from throttle_doctor.risks.checks import LIMIT_CHECKS, THROTTLED_CHECK, find_first_match
from throttle_doctor.risks.context import CheckContext, CheckMatch


def evaluate_at_multiplier(measured_context: CheckContext, multiplier: float) -> CheckMatch | None:
    limit_match = check_limits_at_multiplier(measured_context, multiplier)
    return limit_match or _check_existing_throttling(measured_context)


def check_limits_at_multiplier(measured_context: CheckContext, multiplier: float) -> CheckMatch | None:
    """Return a match if `multiplier` times the measured peak reaches the scope's lowest limit."""
    context = CheckContext(
        measured_context.table_usage, measured_context.scope, measured_context.table_write_maximum, multiplier
    )
    if context.utilization < 1 or context.evidence.is_source_missing(EvidenceSource.SCALING_TARGETS):
        return None
    if not (check_match := find_first_match(LIMIT_CHECKS, context)):
        return None

    scope, reasons = context.scope, check_match.result.reasons
    limit_name = context.limit.limit_type.format_name(scope)
    breaks_at = compute_breaking_multiplier(context, context.limit.units)
    hard_limit = find_hard_limit(context.evidence, scope)
    reaches_hard_limit = context.peak.rate >= hard_limit.units
    if context.limit.limit_type.is_elastic:
        reasons = [*reasons, "Warm throughput rises by itself, so this throttles only a sudden rise."]
        if reaches_hard_limit:
            hard_limit_multiplier = compute_breaking_multiplier(context, hard_limit.units)
            reasons.append(
                f"At {hard_limit_multiplier:g} times the peak, even a slow rise stops at "
                f"{hard_limit.limit_type.format_name(scope)}."
            )
    result = check_match.result._replace(
        severity=Level.HIGH if reaches_hard_limit else Level.MEDIUM,
        headline=f"{scope.direction}s reach {limit_name} at {breaks_at:g} times their peak",
        reasons=reasons,
        breaks_at=breaks_at,
    )
    return check_match._replace(result=result)


def compute_breaking_multiplier(context: CheckContext, limit: int) -> float:
    """Return `limit` divided by the measured peak, rounded down so that it never overstates the headroom."""
    return max(1, math.floor(round(100 * limit / context.measured_peak.rate, 6))) / 100


def _check_existing_throttling(context: CheckContext) -> CheckMatch | None:
    """Report a scope that already throttles far below every limit, as one with a hot key does.

    Throttling that has ended and did not recur is omitted.
    """
    check_match = find_first_match([THROTTLED_CHECK], context)
    if not check_match or check_match.result.severity is Level.LOW:
        return None
    return check_match._replace(result=check_match.result._replace(breaks_at=1))
