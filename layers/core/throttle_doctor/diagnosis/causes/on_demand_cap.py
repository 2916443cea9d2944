"""Cause: traffic exceeds the maximum set in OnDemandThroughput."""

from statistics import median

from throttle_doctor.diagnosis.causes.burst_checks import BURST_UTILIZATION_THRESHOLD
from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_demand,
    describe_insufficient_increases,
    is_increase_sufficient,
    is_recovery_confirmed,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.diagnosis.severity import estimate_current_impact
from throttle_doctor.formatting import format_number
from throttle_doctor.model.finding import CallerImpact
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.symptom import Symptom

# The maximum allows for up to this multiple of the likely demand. It guards cost, so a retry storm's high
# estimate must not multiply it further.
MAX_DEMAND_FACTOR = 2

_NO_MAXIMUM_CAVEAT = "DescribeTable shows no maximum. If it was removed moments ago, there is nothing to do."
_KEEP_MAXIMUM_PROPOSAL = RemedyProposal(
    "if the maximum is deliberate, keep it, and hold the caller below it in every second", is_fallback=True
)
_WAIT_PROPOSAL = RemedyProposal(
    "give it a minute, since the maximum seems to be gone, and diagnose again if it goes on"
)


def match_symptom(symptom: Symptom) -> CauseMatch:
    scope, served_rate = symptom.scope, symptom.capped_rate
    current_maximum = symptom.current_throughput.on_demand_max
    throttled_maximum = (
        symptom.traffic.on_demand_max.get(symptom.last_minute) or current_maximum or round(served_rate or 0)
    )
    applied_fix = caveat = None
    if not current_maximum and is_recovery_confirmed(symptom):
        applied_fix = "the maximum has been removed"
    elif not current_maximum:
        caveat = _NO_MAXIMUM_CAVEAT
    elif current_maximum > throttled_maximum and is_increase_sufficient(symptom, current_maximum):
        applied_fix = f"the maximum has been raised to {format_number(current_maximum)}"

    reasons = (
        [f"Max{scope.direction.title()}RequestUnits was {format_number(throttled_maximum)}."]
        if throttled_maximum
        else []
    )
    reasons += [
        describe_demand(symptom, throttled_maximum),
        *describe_insufficient_increases(symptom, symptom.traffic.on_demand_max),
    ]
    requirement = build_requirement(symptom, current_maximum or throttled_maximum)
    is_bursty = (
        bool(symptom.complete_minutes)
        and served_rate is not None
        and served_rate < BURST_UTILIZATION_THRESHOLD * throttled_maximum
    )
    if is_bursty:
        reasons.append(
            "Less was served than the maximum allows, so the traffic comes in bursts of a few seconds."
        )
        requirement = requirement._replace(
            max_peak=max(requirement.max_peak, throttled_maximum * _compute_overload_factor(symptom))
        )
    else:
        max_peak = MAX_DEMAND_FACTOR * requirement.peak
        # A consumer that waits hides its demand from every estimate, and must also drain its backlog.
        if estimate_current_impact([symptom]) is not CallerImpact.BACKLOGGED:
            max_peak = min(max_peak, requirement.max_peak)
        requirement = requirement._replace(max_peak=max_peak)
    return CauseMatch(
        headline=f"{scope.resource_label} is at the on-demand maximum that its owner set",
        reasons=reasons,
        capacity=throttled_maximum or None,
        requirement=requirement if current_maximum and symptom.table.on_demand else None,
        proposals=[_KEEP_MAXIMUM_PROPOSAL if current_maximum else _WAIT_PROPOSAL],
        confidence=Level.MEDIUM if caveat else Level.HIGH,
        caveat=caveat,
        applied_fix=applied_fix,
        is_bursty=is_bursty,
    )


def _compute_overload_factor(symptom: Symptom) -> float:
    """Return the median ratio of demand to served traffic. The busy seconds were served at the maximum."""
    demand = symptom.demand
    return median(demand.high[minute] / demand.served[minute] for minute in symptom.complete_minutes)


CAUSE = Cause(
    id="on_demand_cap",
    limit=Limit.ON_DEMAND_MAX,
    meaning=(
        "Traffic is above the maximum that the owner set in OnDemandThroughput. "
        "It is not the twice-the-peak rule."
    ),
    indicators="MaxOnDemandThroughputExceeded, with consumption at the maximum.",
    fix="Raise or remove the maximum, unless it is a deliberate guard on cost.",
    will_not_help=("Pre-warming: it costs money, and does not lift the maximum.",),
    source_url=DEVELOPER_GUIDE_URL + "on-demand-capacity-mode-max-throughput.html",
    match_symptom=match_symptom,
)
