"""Cause: each minute's average fits the provisioned capacity, but individual seconds exceed it."""

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes.burst_checks import (
    BURST_CREDIT_UTILIZATION_THRESHOLD,
    BURST_UTILIZATION_THRESHOLD,
    get_burst_caveat,
    get_candidate_minutes,
    propose_smoothing,
)
from throttle_doctor.diagnosis.causes.capacity_checks import get_capacity_at_throttle_time
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_percent
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.time_series import sum_series
from throttle_doctor.remediation.planner.limits import get_warm_throughput
from throttle_doctor.remediation.proposal import propose_on_demand
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.symptom import Symptom

# The cause matches if this share of the throttle events occurred in minutes with a low utilization.
MIN_BURST_EVENT_SHARE = 0.7

_ON_DEMAND_DETAIL = "On-demand takes bursts up to its warm throughput, and bills only the requests."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    traffic = symptom.traffic
    minutes = get_candidate_minutes(symptom)
    utilizations = {
        minute: utilization
        for minute in minutes
        if (utilization := traffic.compute_utilization(minute)) is not None
    }
    low_utilizations = {
        minute: utilization
        for minute, utilization in utilizations.items()
        if utilization < BURST_UTILIZATION_THRESHOLD
        # After a minute above capacity, this is the end of an overload that spent the burst credit.
        and (traffic.compute_utilization(minute - 1) or 0) <= BURST_CREDIT_UTILIZATION_THRESHOLD
    }
    min_event_count = MIN_BURST_EVENT_SHARE * sum_series(symptom.events, utilizations)
    if not low_utilizations or sum_series(symptom.events, low_utilizations) < min_event_count:
        return None
    caveat = get_burst_caveat(len(low_utilizations))
    if not symptom.evidence.get_metrics(symptom.scope).provisioned:
        caveat = "CloudWatch has no history of its capacity, which may have been lower then."

    capacity = get_capacity_at_throttle_time(symptom)
    # A billing mode switch can be made immediately, and is certain to work if warm throughput can serve a
    # whole minute's traffic in one second.
    warm_throughput = get_warm_throughput(symptom.evidence, symptom.scope)
    prefers_on_demand = symptom.is_ongoing and 60 * symptom.demand.likely_peak <= warm_throughput
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} gets its traffic in short bursts",
        reasons=[
            f"The throttled minutes used at most {format_percent(max(low_utilizations.values()))} of "
            f"{format_units(symptom, capacity)} on average, so the overload lasts only seconds."
        ],
        capacity=capacity,
        proposals=[
            replace(propose_smoothing(symptom, capacity), is_fallback=prefers_on_demand),
            propose_on_demand(_ON_DEMAND_DETAIL, is_fallback=not prefers_on_demand, is_replayable=False),
        ],
        confidence=Level.MEDIUM if caveat else Level.HIGH,
        caveat=caveat,
        applied_fix="the table is now on-demand" if symptom.table.on_demand else None,
    )


CAUSE = Cause(
    id="micro_bursts",
    limit=Limit.PROVISIONED,
    meaning="Each minute's average fits the capacity, but single seconds do not.",
    indicators="Provisioned throttles in minutes whose consumption is well below the capacity.",
    fix="Smooth the caller, or switch to on-demand.",
    will_not_help=("Auto scaling: it sees only minute averages, and those fit.",),
    source_url=DEVELOPER_GUIDE_URL + "burst-adaptive-capacity.html",
    match_symptom=match_symptom,
)
