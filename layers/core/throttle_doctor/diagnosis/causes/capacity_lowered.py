"""Cause: provisioned capacity was decreased below the existing traffic."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_capacity_fix,
    describe_demand,
    get_capacity_at_throttle_time,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_number, format_range
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.remediation.planner.requirement import IMMEDIATE, CapacityRequirement
from throttle_doctor.symptoms.capacity_decreases import find_causal_decrease
from throttle_doctor.symptoms.formatting import format_minute, format_units
from throttle_doctor.symptoms.symptom import Symptom

_DEMAND_GROWTH_CAVEAT = "Demand has also grown past the old capacity, so the cut is not the whole story."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    decrease = find_causal_decrease(symptom)
    if not decrease or not decrease.before:
        return None
    throttled_capacity = get_capacity_at_throttle_time(symptom)
    prior_range = format_range(min(decrease.prior_rates), max(decrease.prior_rates))
    reasons = [
        f"Capacity went from {format_number(decrease.before)} to {format_units(symptom, decrease.after)} "
        f"at about {format_minute(symptom, decrease.at)}, when it was using {prior_range}."
    ]
    has_demand_grown = symptom.demand.low_peak > max(decrease.before, *decrease.prior_rates)
    if has_demand_grown:
        reasons.append(describe_demand(symptom, throttled_capacity))
        requirement = build_requirement(symptom, throttled_capacity)
    else:  # consumption before the decrease measures demand without retries
        requirement = CapacityRequirement(
            symptom.scope, max(*decrease.prior_rates, symptom.demand.low_peak), decrease.before, IMMEDIATE
        )
    return CauseMatch(
        headline=f"{symptom.scope.describe_setting('capacity')} was cut below its traffic",
        reasons=reasons,
        capacity=throttled_capacity,
        requirement=requirement,
        confidence=Level.MEDIUM if has_demand_grown else Level.HIGH,
        caveat=_DEMAND_GROWTH_CAVEAT if has_demand_grown else None,
        applied_fix=describe_capacity_fix(symptom),
    )


CAUSE = Cause(
    id="capacity_lowered",
    limit=Limit.PROVISIONED,
    meaning="Capacity was cut below a demand that had not changed.",
    indicators=(
        "Capacity fell, the traffic before the fall did not fit the new value, and throttling followed."
    ),
    fix="Restore the capacity, and find what cut it.",
    will_not_help=("Looking for a traffic spike: the load did not cause this.",),
    source_url=DEVELOPER_GUIDE_URL + "throttling-provisioned-capacity-exceeded-mitigation.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.SCALING_ACTIVITIES,),
)
