"""Cause: on-demand traffic grew faster than warm throughput."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement_with_margin,
    describe_demand,
    is_increase_sufficient,
    is_recovery_confirmed,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.diagnosis.causes.key_range_checks import (
    compute_onset_rate,
    exceeds_single_partition_increase,
    is_load_distributed,
    is_near_warm_throughput,
    is_ramp_possible,
)
from throttle_doctor.formatting import format_estimate
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import ON_DEMAND_GROWTH_MINUTES, ON_DEMAND_PEAK_MULTIPLE, Limit
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.formatting import format_units, get_unit_label
from throttle_doctor.symptoms.symptom import Symptom

# Consumption at this fraction of warm throughput has reached it, however slowly it grew.
AT_WARM_THROUGHPUT_RATIO = 0.92

# Warm throughput grows to twice the served rate, and a partition split doubles it again.
MAX_WARM_GROWTH_FACTOR = 2 * ON_DEMAND_PEAK_MULTIPLE

_HOT_KEY_CAVEAT = "Contributor Insights would rule out a hot key."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    onset_rate, warm = compute_onset_rate(symptom), symptom.current_throughput.warm
    if onset_rate is None or not is_ramp_possible(symptom):
        return None
    is_distributed = is_load_distributed(symptom)
    # A scope that has reached its warm throughput stays there. Normal variation reaches it only briefly.
    sustained_rate = min(onset_rate, symptom.capped_rate or onset_rate)
    may_be_ramp = is_distributed or _was_distributed_load_served_later(symptom)
    if (
        warm
        and is_near_warm_throughput(symptom)
        and (is_distributed or sustained_rate >= AT_WARM_THROUGHPUT_RATIO * warm)
    ):
        limit, is_certain = warm, is_distributed
        reason = (
            f"Consumption stopped at about {format_estimate(onset_rate)}, "
            f"with a warm throughput of {format_units(symptom, warm)}."
        )
    elif may_be_ramp and _is_warm_growth_plausible(symptom):
        limit, is_certain = round(onset_rate), False
        reason = (
            "Consumption rose by more than one partition serves, "
            f"and stopped at about {format_estimate(onset_rate)} {get_unit_label(symptom)}."
        )
    else:
        return None

    return CauseMatch(
        headline=f"traffic outran {symptom.scope.describe_setting('warm throughput')}",
        reasons=[reason, describe_demand(symptom, limit)],
        capacity=limit,
        requirement=build_requirement_with_margin(symptom, max(limit, warm or 0)),
        proposals=[_propose_slower_ramp(symptom, warm or limit)],
        confidence=Level.HIGH if is_certain else Level.MEDIUM,
        caveat=None if is_certain else _HOT_KEY_CAVEAT,
        applied_fix=_describe_applied_fix(symptom, limit),
    )


def _was_distributed_load_served_later(symptom: Symptom) -> bool:
    """Return whether more than one partition's increase was served after the throttling ended.

    A small step can reach warm throughput, so the load's true size shows only once it is served.
    """
    later_rates = (rate for minute, rate in symptom.traffic.rate.items() if minute > symptom.last_minute)
    return exceeds_single_partition_increase(symptom, max(later_rates, default=0))


def _is_warm_growth_plausible(symptom: Symptom) -> bool:
    """Return whether warm throughput could have been the limit, and have grown to its current value since.

    DescribeTable gives only the current value. If that is far above a scope that still throttles, it is not
    the limit.
    """
    warm = symptom.current_throughput.warm
    peak = max(rate for minute, rate in symptom.traffic.rate.items() if minute >= symptom.first_minute)
    return not warm or not symptom.is_ongoing or warm <= MAX_WARM_GROWTH_FACTOR * peak


def _describe_applied_fix(symptom: Symptom, limit: int) -> str | None:
    if not symptom.table.on_demand:
        return "the table has been switched to provisioned capacity"
    warm = symptom.current_throughput.warm
    if warm and warm > limit and is_recovery_confirmed(symptom) and is_increase_sufficient(symptom, warm):
        return f"its warm throughput has grown to {format_units(symptom, warm)}"
    return None


def _propose_slower_ramp(symptom: Symptom, warm: int) -> RemedyProposal:
    return RemedyProposal(
        f"slow the ramp: stay under {format_units(symptom, warm)}, "
        f"then at most double every {ON_DEMAND_GROWTH_MINUTES} minutes",
        details=(
            "This is free. DynamoDB adds capacity by itself, and keeps a level once it has reached it.",
        ),
        is_fallback=True,
    )


CAUSE = Cause(
    id="on_demand_ramp",
    limit=Limit.KEY_RANGE,
    meaning=(
        "On-demand traffic outran warm throughput: twice the earlier peak, "
        "or 4,000 writes or 12,000 reads when new."
    ),
    indicators=(
        "Key range throttles once the whole table or index is near its warm throughput, "
        "after a rise that is too large for one partition."
    ),
    fix="Pre-warm (paid, and irreversible), or spread the ramp over 30 minutes or more.",
    will_not_help=("Redesigning the key: the load is spread already.",),
    source_url=DEVELOPER_GUIDE_URL + "warm-throughput.html",
    match_symptom=match_symptom,
)
