"""Cause: demand rose faster than auto scaling could add capacity."""

from itertools import pairwise

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_capacity_fix,
    describe_demand,
    describe_insufficient_increases,
    get_capacity_at_throttle_time,
    get_scaling_at_throttle_time,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_count
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.remediation.planner.account_quota import compute_account_headroom
from throttle_doctor.symptoms.formatting import format_minute, format_units
from throttle_doctor.symptoms.symptom import Symptom

# Auto scaling scales out within this many minutes of continuous throttling.
STALLED_MINUTES = 12

# While requests are still throttled, true demand may be this multiple of the estimate.
DEMAND_UNCERTAINTY_FACTOR = 2

_STALLED_CAVEAT = (
    f"Capacity stood still for {STALLED_MINUTES} throttled minutes, which is too long for lag. "
    "Check that auto scaling's alarms exist, and whether its maximum was lower then."
)
_NEAR_LIMIT_CAVEAT = "Its maximum or a quota may yet stop it. Look again once auto scaling has climbed."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    scaling = get_scaling_at_throttle_time(symptom)
    if not scaling:
        return None
    capacity = {
        minute: capacity_units
        for minute, capacity_units in symptom.traffic.capacity.items()
        if minute >= symptom.first_minute
    }
    increase_minutes = [
        minute for (_, before), (minute, after) in pairwise(capacity.items()) if after > before
    ]
    manual_change_minutes = {
        to_minute(activity.at)
        for activity in symptom.evidence.list_scaling_activities(symptom.scope)
        if activity.by_new_bounds
    }
    scale_out_minutes = [minute for minute in increase_minutes if minute not in manual_change_minutes]
    if scale_out_minutes:
        progress = (
            f"Auto scaling had raised it to {format_units(symptom, capacity[scale_out_minutes[-1]])} by "
            f"{format_minute(symptom, scale_out_minutes[-1])}, "
            f"in {format_count(len(scale_out_minutes), 'step')}. "
            "It sees only the traffic that was served, so it climbs slowly."
        )
    else:
        progress = "Auto scaling has not raised it. It acts some minutes after two busy minutes in a row."

    recent_minutes = range(symptom.last_minute - STALLED_MINUTES + 1, symptom.last_minute + 1)
    confidence, caveat = Level.HIGH, None
    if all(minute in symptom.events and minute not in increase_minutes for minute in recent_minutes):
        confidence, caveat = Level.LOW, _STALLED_CAVEAT
    elif (
        symptom.is_ongoing
        and _compute_max_reachable_capacity(symptom, scaling)
        < DEMAND_UNCERTAINTY_FACTOR * symptom.demand.likely_peak
    ):
        confidence, caveat = Level.MEDIUM, _NEAR_LIMIT_CAVEAT
    throttled_capacity = get_capacity_at_throttle_time(symptom)
    return CauseMatch(
        headline=f"demand on {symptom.scope.resource_label} rose faster than auto scaling",
        reasons=[
            describe_demand(symptom, next(iter(capacity.values()), throttled_capacity)),
            progress,
            f"Its maximum is {format_units(symptom, scaling.maximum)}.",
            *describe_insufficient_increases(symptom, capacity),
        ],
        capacity=throttled_capacity,
        requirement=build_requirement(symptom, throttled_capacity),
        confidence=confidence,
        caveat=caveat,
        applied_fix=describe_capacity_fix(symptom),
    )


def _compute_max_reachable_capacity(symptom: Symptom, scaling: ScalableTarget) -> float:
    evidence, direction = symptom.evidence, symptom.scope.direction
    account_limit = symptom.current_throughput.provisioned + compute_account_headroom(evidence, direction)
    return min(scaling.maximum, evidence.get_table_quota(direction), account_limit)


CAUSE = Cause(
    id="autoscaling_lag",
    limit=Limit.PROVISIONED,
    meaning="Demand rose faster than auto scaling can follow.",
    indicators=(
        "Consumption sits at the capacity, which is below the maximum and rises in steps or not yet at all."
    ),
    fix="Raise the minimum, or switch to on-demand. If it recurs, raise the minimum on a schedule.",
    will_not_help=("A higher maximum alone: auto scaling had not reached it.",),
    source_url=DEVELOPER_GUIDE_URL + "AutoScaling.html",
    match_symptom=match_symptom,
    required_sources=(
        EvidenceSource.SCALING_TARGETS,
        EvidenceSource.SCALING_POLICIES,
        EvidenceSource.SCALING_ACTIVITIES,
    ),
)
