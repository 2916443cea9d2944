"""Cause: demand exceeds the provisioned capacity, and no auto scaling raises it."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_capacity_fix,
    describe_demand,
    describe_insufficient_increases,
    get_capacity_at_throttle_time,
    get_tracking_scaling,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.symptom import Symptom


def match_symptom(symptom: Symptom) -> CauseMatch:
    """Match any provisioned capacity symptom. This is the last cause for that limit in the catalog."""
    capacity, scope = get_capacity_at_throttle_time(symptom), symptom.scope
    is_scaling_unknown = symptom.evidence.is_source_missing(EvidenceSource.SCALING_TARGETS)
    reasons = [
        describe_demand(symptom, capacity),
        *describe_insufficient_increases(symptom, symptom.traffic.capacity),
    ]
    if get_tracking_scaling(symptom):
        reasons.append("Auto scaling was set up only since.")
    elif symptom.scaling:
        reasons.append("Its scalable target has no policy.")
    elif not is_scaling_unknown and not symptom.table.on_demand:
        reasons.append(f"Auto scaling does not manage its {scope.direction}s.")
    return CauseMatch(
        headline=f"{scope.resource_label} has too little capacity",
        reasons=reasons,
        capacity=capacity,
        requirement=build_requirement(symptom, capacity),
        confidence=Level.LOW if is_scaling_unknown else Level.HIGH,
        applied_fix=describe_capacity_fix(symptom),
    )


CAUSE = Cause(
    id="under_provisioned",
    limit=Limit.PROVISIONED,
    meaning="Demand is above the provisioned capacity, and nothing raises it.",
    indicators="Consumption sits at the capacity in the throttled minutes, or above it whichever reason is "
    "reported. There is no auto scaling policy.",
    fix="Raise the capacity, with auto scaling above it. Once it is over, choose by cost.",
    will_not_help=("More retries: they add to the load.",),
    source_url=DEVELOPER_GUIDE_URL + "throttling-provisioned-capacity-exceeded-mitigation.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.SCALING_TARGETS,),
)
