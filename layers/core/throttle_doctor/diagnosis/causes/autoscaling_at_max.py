"""Cause: auto scaling has reached its maximum, or demand exceeds that maximum."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_capacity_fix,
    describe_demand,
    describe_insufficient_increases,
    get_capacity_at_throttle_time,
    get_scaling_at_throttle_time,
    is_increase_sufficient,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_number
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.scaling import RejectionReason
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.symptoms.formatting import format_minute, format_units
from throttle_doctor.symptoms.symptom import Symptom

_LAG_CAVEAT = "Auto scaling had not yet reached its maximum while it throttled, so lag played a part."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    scaling = get_scaling_at_throttle_time(symptom)
    if not scaling:
        return None
    capacity, throttled_capacity = symptom.traffic.capacity, get_capacity_at_throttle_time(symptom)
    maximum = _find_maximum_at_throttle_time(symptom) or scaling.maximum
    minutes_at_maximum = [minute for minute in symptom.events if capacity.get(minute, 0) >= maximum]
    if not minutes_at_maximum:
        return _match_demand_above_maximum(symptom, maximum)

    reached_minute = minutes_at_maximum[0]
    while capacity.get(reached_minute - 1, 0) >= maximum:
        reached_minute -= 1
    preposition = "before" if reached_minute == min(capacity) else "at"
    current_capacity = symptom.current_throughput.provisioned
    was_maximum_raised = min(scaling.maximum, current_capacity) > maximum
    if was_maximum_raised and is_increase_sufficient(symptom, current_capacity):
        applied_fix: str | None = f"the maximum has been raised to {format_number(scaling.maximum)}"
    else:
        applied_fix = describe_capacity_fix(symptom)
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} is at its auto scaling maximum",
        reasons=[
            "Auto scaling reached its maximum of "
            f"{format_units(symptom, maximum)} {preposition} {format_minute(symptom, reached_minute)}.",
            describe_demand(symptom, throttled_capacity),
            *describe_insufficient_increases(symptom, capacity),
        ],
        capacity=throttled_capacity,
        requirement=build_requirement(symptom, throttled_capacity),
        applied_fix=applied_fix,
    )


def _match_demand_above_maximum(symptom: Symptom, maximum: int) -> CauseMatch | None:
    if symptom.demand.low_peak <= maximum:
        return None
    throttled_capacity = get_capacity_at_throttle_time(symptom)
    verb_phrase = "has stopped" if symptom.current_throughput.provisioned >= maximum else "will stop"
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} needs more than its auto scaling maximum",
        reasons=[
            describe_demand(symptom, throttled_capacity),
            f"Auto scaling {verb_phrase} at {format_units(symptom, maximum)}.",
        ],
        capacity=throttled_capacity,
        requirement=build_requirement(symptom, throttled_capacity),
        confidence=Level.MEDIUM,
        caveat=_LAG_CAVEAT,
    )


def _find_maximum_at_throttle_time(symptom: Symptom) -> int | None:
    """Return the maximum recorded in auto scaling's activities, if any. The current maximum may be higher."""
    recorded_maximums = [
        activity.units
        for activity in symptom.evidence.list_scaling_activities(symptom.scope)
        if activity.rejection_reason is RejectionReason.AT_MAXIMUM
        and activity.units
        and to_minute(activity.at) <= symptom.last_minute
    ]
    # Ignore a lower maximum if the scope has since been throttled at a higher capacity.
    if recorded_maximums and recorded_maximums[-1] >= get_capacity_at_throttle_time(symptom):
        return recorded_maximums[-1]
    return None


CAUSE = Cause(
    id="autoscaling_at_max",
    limit=Limit.PROVISIONED,
    meaning="Auto scaling has reached its maximum, and demand is higher.",
    indicators="Capacity equals the scalable target's maximum in the throttled minutes.",
    fix="Raise the maximum, and the minimum too if the rise was steep.",
    will_not_help=("Setting the capacity directly: auto scaling will put it back.", "More retries."),
    source_url=DEVELOPER_GUIDE_URL + "AutoScaling.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.SCALING_TARGETS,),
)
