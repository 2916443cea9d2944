"""Cause: each minute's average fits one partition, but individual seconds exceed its limit."""

from statistics import median

from throttle_doctor.diagnosis.causes.burst_checks import (
    BURST_UTILIZATION_THRESHOLD,
    get_burst_caveat,
    get_candidate_minutes,
    propose_smoothing,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.diagnosis.causes.key_range_checks import get_partition_limit
from throttle_doctor.formatting import format_estimate, format_number
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.formatting import get_unit_label
from throttle_doctor.symptoms.limit_attribution import find_saturated_limit
from throttle_doctor.symptoms.partition_load import estimate_other_partitions_rate
from throttle_doctor.symptoms.symptom import Symptom


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    """Match if consumption is too low for a partition to have been saturated for whole minutes."""
    partition_limit = get_partition_limit(symptom)
    minutes = get_candidate_minutes(symptom)
    # A minute capped by another limit gives no information about the partition.
    unconstrained_minutes = (
        minute for minute in minutes if not find_saturated_limit(symptom.traffic, minute)
    )
    rates = [
        symptom.traffic.rate[minute] - estimate_other_partitions_rate(symptom.traffic, minute)
        for minute in unconstrained_minutes
        if minute in symptom.traffic.rate
    ]
    if not rates or median(rates) >= BURST_UTILIZATION_THRESHOLD * partition_limit:
        return None
    caveat = get_burst_caveat(len(rates))
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} gets its traffic in short bursts",
        reasons=[
            "The throttled traffic averaged at most "
            f"{format_estimate(median(rates))} {get_unit_label(symptom)}. One partition "
            f"serves {format_number(partition_limit)}, so the overload lasts only seconds."
        ],
        capacity=partition_limit,
        proposals=[propose_smoothing(symptom, partition_limit)],
        confidence=Level.MEDIUM if caveat else Level.HIGH,
        caveat=caveat,
    )


CAUSE = Cause(
    id="micro_bursts",
    limit=Limit.KEY_RANGE,
    meaning="Each minute's average fits one partition, but single seconds do not.",
    indicators=(
        "Key range throttles in minutes in which the whole table or index, or the throttled operations, "
        "used less than one partition serves."
    ),
    fix="Smooth the caller.",
    will_not_help=("More capacity or on-demand, if each burst is on one key.",),
    source_url=DEVELOPER_GUIDE_URL + "throttling-key-range-limit-exceeded-mitigation.html",
    match_symptom=match_symptom,
)
