"""Reviews a finding after its throttling has stopped, when consumption shows the true demand."""

from throttle_doctor.diagnosis.causes import on_demand_ramp
from throttle_doctor.formatting import capitalize_first, format_estimate, format_number
from throttle_doctor.model.changes import ChangeSet, SetCapacity, SetScaling
from throttle_doctor.model.evidence import Evidence, EvidenceSource
from throttle_doctor.model.finding import Finding, RecoverySummary
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.remediation.builder import build_remedy
from throttle_doctor.remediation.planner.planner import requires_autoscaling
from throttle_doctor.remediation.planner.requirement import compute_required_units
from throttle_doctor.remediation.prices import LIST_PRICES, Prices
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.back_pressure import get_own_events
from throttle_doctor.symptoms.limit_attribution import SATURATION_THRESHOLD
from throttle_doctor.symptoms.traffic import Traffic

# Decreases are limited by a quota, so propose one only if the scope has this multiple of its required
# capacity.
MIN_OVERPROVISIONING_FACTOR = 1.5


def summarize_recovery(finding: Finding, evidence: Evidence, prices: Prices = LIST_PRICES) -> RecoverySummary:
    """Return what ended `finding`'s throttling, with a remedy that lowers capacity if it is now oversized."""
    table, scope, throttled_limit = evidence.table, finding.scope, finding.capacity
    if scope not in table.scopes:
        return RecoverySummary(f"Index {scope.index} has been deleted.")
    # Continued throttling is not diagnosed again, so it may have lasted beyond `finding.last_seen`.
    last_seen = max([to_minute(finding.last_seen), *get_own_events(evidence, scope)])
    later_rates = [rate for minute, rate in Traffic(evidence, scope).rate.items() if minute > last_seen]
    peak = max(later_rates, default=0)
    unit = f"{scope.direction} units/s" if table.on_demand else scope.direction.unit
    traffic_text = f" It has since used at most {format_estimate(peak)} {unit}." if later_rates else ""
    if change_text := _describe_setting_change(finding, evidence):
        return RecoverySummary(
            change_text + traffic_text,
            _build_scale_down_remedy(finding, evidence, peak, prices) if later_rates else None,
        )
    if (
        finding.limit is Limit.KEY_RANGE
        or not throttled_limit
        or not later_rates
        or peak > SATURATION_THRESHOLD * throttled_limit
    ):
        return RecoverySummary(
            f"No setting ended it: the traffic eased or spread out, so it can recur.{traffic_text}"
        )
    return RecoverySummary(
        f"Only the traffic fell: the limit is still {format_number(throttled_limit)}, "
        f"so it can recur.{traffic_text}"
    )


def _describe_setting_change(finding: Finding, evidence: Evidence) -> str | None:
    table, scope, throttled_limit = evidence.table, finding.scope, finding.capacity or 0
    settings = table.get_throughput(scope)
    if finding.limit is Limit.PROVISIONED and table.on_demand:
        return "The table was switched to on-demand."
    if finding.limit is Limit.ON_DEMAND_MAX and not settings.on_demand_max:
        return capitalize_first(f"{scope.describe_setting('on-demand maximum')} was removed.")
    if finding.limit is Limit.KEY_RANGE and finding.cause != on_demand_ramp.CAUSE.id:
        return None
    name, current_limit = {
        Limit.PROVISIONED: (scope.describe_setting("capacity"), settings.provisioned),
        Limit.ON_DEMAND_MAX: (scope.describe_setting("on-demand maximum"), settings.on_demand_max),
        Limit.KEY_RANGE: (scope.describe_setting("warm throughput"), settings.warm),
        Limit.ACCOUNT: ("The per-table quota", evidence.get_table_quota(scope.direction)),
    }.get(finding.limit, ("", None))
    # For warm throughput and quotas, `throttled_limit` is measured, so a small difference is not a change.
    is_exact = finding.limit is Limit.PROVISIONED
    max_unchanged_limit = throttled_limit if is_exact else throttled_limit / SATURATION_THRESHOLD
    if not current_limit or current_limit <= max_unchanged_limit:
        return None
    return capitalize_first(
        f"{name} rose from {format_number(throttled_limit)} to {format_number(current_limit)}."
    )


def _build_scale_down_remedy(
    finding: Finding, evidence: Evidence, peak: float, prices: Prices
) -> Remedy | None:
    """Return a remedy that lowers oversized capacity, or None.

    The new capacity still covers the incident's low demand estimate, since that load may recur.
    """
    table, scope = evidence.table, finding.scope
    if (
        finding.limit is not Limit.PROVISIONED
        or table.on_demand
        or evidence.is_source_missing(EvidenceSource.SCALING_TARGETS)
    ):
        return None
    scaling = evidence.find_scalable_target(scope)
    required_units = compute_required_units(max(peak, finding.demand.low if finding.demand else 0))
    current_floor = scaling.minimum if scaling else table.get_throughput(scope).provisioned
    if current_floor < MIN_OVERPROVISIONING_FACTOR * required_units:
        return None
    if not scaling and requires_autoscaling(evidence, scope):
        return None
    change = (
        SetScaling(scope, required_units, scaling.maximum) if scaling else SetCapacity(scope, required_units)
    )
    proposal = RemedyProposal(details=("Now that true demand shows, that is enough.",))
    return build_remedy(proposal, ChangeSet((change,)), evidence, prices)
