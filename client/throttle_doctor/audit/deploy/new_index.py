"""Checks a new index on a live table, whose write capacity must cover its backfill and the table's writes."""

from datetime import timedelta
from statistics import fmean

from throttle_doctor.audit.deploy.backfill import estimate_backfill_units, estimate_index_write_ratio
from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.formatting import format_count, format_duration
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.cost import compute_baseline_rates
from throttle_doctor.remediation.planner.requirement import CapacityRequirement
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.risks.checks import BACK_PRESSURE_NOTE, MIN_ACTIVE_UNITS_PER_SECOND
from throttle_doctor.risks.context import HIGH_UTILIZATION, CheckContext, CheckMatch, CheckResult

# During a backfill the index cannot be read or auto scaled, and has less headroom for a peak.
SLOW_BACKFILL_THRESHOLD = timedelta(days=1)
# The remedy for a slow backfill is sized to finish within a working day.
TARGET_BACKFILL_DURATION = timedelta(hours=6)


def check_index_backfill(context: CheckContext, deploy: TableDeploy) -> CheckMatch | None:
    if (
        not context.is_index_write
        or not context.resource.backfilling
        or not deploy.projection.is_new_resource(context.scope.index)
    ):
        return None
    backfill_units = estimate_backfill_units(context.evidence.table, context.scope.index)
    duration = timedelta(seconds=backfill_units / context.limit.units)
    is_slow = duration > SLOW_BACKFILL_THRESHOLD and not context.limit.limit_type.is_elastic
    is_near_limit = (
        context.utilization >= HIGH_UTILIZATION and context.peak.rate >= MIN_ACTIVE_UNITS_PER_SECOND
    )
    if is_near_limit and context.exceeds_hard_limit:
        severity, outcome = Level.HIGH, "and block writes"
    elif is_near_limit:
        severity, outcome = Level.MEDIUM, "and may block writes"
    elif is_slow:
        severity, outcome = Level.MEDIUM, "which is slow"
    else:
        return None

    required_rate = context.peak.rate / HIGH_UTILIZATION
    if is_slow:
        required_rate = max(
            required_rate,
            _estimate_mean_index_writes(context) + backfill_units / TARGET_BACKFILL_DURATION.total_seconds(),
        )
    headline = (
        f"the new index {context.scope.index} will backfill "
        f"at {context.format_units(context.limit.units)}, {outcome}"
    )
    proposal = RemedyProposal(requirements=(CapacityRequirement(context.scope, required_rate),))
    return CheckMatch(
        context,
        "index_backfill",
        CheckResult(severity, headline, _explain_backfill(context, duration), [proposal]),
    )


def _estimate_mean_index_writes(context: CheckContext) -> float:
    rates, _ = compute_baseline_rates(context.evidence, CapacityScope(None, WRITE))
    return fmean(rates) * estimate_index_write_ratio(context.evidence.table, context.scope.index)


def _explain_backfill(context: CheckContext, duration: timedelta) -> list[str]:
    table, peak = context.evidence.table, context.format_units(context.peak.rate)
    reasons = [
        f"At the table's peak the index takes up to {peak}, or less if it is sparse. {BACK_PRESSURE_NOTE}"
    ]
    if duration >= timedelta(minutes=1):
        items = format_count(table.get_resource(None).item_count, "item")
        reasons.append(
            f"If it holds all {items}, the backfill alone takes {format_duration(duration)} at that rate."
        )
    if not table.on_demand:
        reasons.append("Auto scaling does not act on an index until its backfill ends.")
    return reasons
