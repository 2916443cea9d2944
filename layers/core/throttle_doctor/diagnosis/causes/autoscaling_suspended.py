"""Cause: auto scaling is configured, but scale-out is suspended."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_capacity_fix,
    describe_demand,
    get_capacity_at_throttle_time,
    get_scaling_at_throttle_time,
)
from throttle_doctor.diagnosis.causes.cause import Cause, CauseMatch
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.symptom import Symptom


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    scaling, capacity = get_scaling_at_throttle_time(symptom), get_capacity_at_throttle_time(symptom)
    # At its maximum, auto scaling could not have scaled out anyway.
    if not scaling or not scaling.scale_out_suspended or capacity >= scaling.maximum:
        return None
    maximum_text = format_units(symptom, scaling.maximum)
    reason = f"Scale-out is suspended, so capacity stayed below the maximum of {maximum_text}."
    return CauseMatch(
        headline=f"auto scaling is suspended for {symptom.scope.resource_label}",
        reasons=[reason, describe_demand(symptom, capacity)],
        capacity=capacity,
        requirement=build_requirement(symptom, capacity),
        applied_fix=describe_capacity_fix(symptom),
    )


CAUSE = Cause(
    id="autoscaling_suspended",
    limit=Limit.PROVISIONED,
    meaning="Auto scaling is set up, but its scale-out is switched off.",
    indicators="The scalable target has DynamicScalingOutSuspended set, and capacity is below its maximum.",
    fix="Resume scale-out.",
    will_not_help=("A higher maximum or a lower target, while scale-out is suspended.",),
    source_url="https://docs.aws.amazon.com/autoscaling/application/userguide/application-auto-scaling-suspend-resume-scaling.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.SCALING_TARGETS,),
)
