"""Checks that the causes under the key range limit share."""

from statistics import median

from throttle_doctor.formatting import format_estimate, format_number
from throttle_doctor.model.limits import NEW_TABLE_WARM_THROUGHPUT, PARTITION_UNITS_PER_SECOND
from throttle_doctor.symptoms.formatting import get_unit_label
from throttle_doctor.symptoms.symptom import Symptom

MIXED_DIRECTIONS_CAVEAT = "Contributor Insights counts reads and writes together, and both were throttled."

# DynamoDB splits busy partitions, so only the first minutes show the rate at which throttling began.
ONSET_MINUTES = 3

# Load is uneven, so the first partitions throttle when the total reaches this fraction of warm throughput.
NEAR_WARM_THROUGHPUT_RATIO = 0.7


def get_partition_limit(symptom: Symptom) -> int:
    return PARTITION_UNITS_PER_SECOND[symptom.scope.direction]


def compute_onset_rate(symptom: Symptom) -> float | None:
    """Return the median units per second served in the first throttled minutes, or None if unknown."""
    rates = [symptom.traffic.rate[minute] for minute in symptom.complete_minutes[:ONSET_MINUTES]]
    return median(rates) if rates else symptom.capped_rate


def is_load_distributed(symptom: Symptom) -> bool:
    """Return whether the increase at the onset of throttling was too large for one partition."""
    return exceeds_single_partition_increase(symptom, compute_onset_rate(symptom) or 0)


def exceeds_single_partition_increase(symptom: Symptom, rate: float) -> bool:
    return symptom.baseline.is_rise_distributed(rate, get_partition_limit(symptom))


def is_ramp_possible(symptom: Symptom) -> bool:
    """Return whether the table was on-demand, with enough traffic to reach a new table's warm throughput."""
    onset_rate = compute_onset_rate(symptom)
    min_ramp_rate = NEAR_WARM_THROUGHPUT_RATIO * NEW_TABLE_WARM_THROUGHPUT[symptom.scope.direction]
    return symptom.traffic.was_on_demand(symptom.last_minute) and (
        onset_rate is None or onset_rate >= min_ramp_rate
    )


def is_near_warm_throughput(symptom: Symptom) -> bool:
    onset_rate, warm = compute_onset_rate(symptom), symptom.current_throughput.warm
    return (
        is_ramp_possible(symptom)
        and onset_rate is not None
        and warm is not None
        and onset_rate >= NEAR_WARM_THROUGHPUT_RATIO * warm
    )


def describe_overall_usage(symptom: Symptom) -> str:
    partition_limit_text = f"One partition serves at most {format_number(get_partition_limit(symptom))}."
    used_rate = symptom.capped_rate
    if used_rate is None:
        return partition_limit_text
    total_capacity = symptom.traffic.capacity.get(symptom.last_minute) or symptom.current_throughput.warm
    has_headroom = total_capacity and float(f"{used_rate:.2g}") < total_capacity
    capacity_text = (
        f" of the {format_number(total_capacity)} that it can serve"
        if total_capacity and has_headroom
        else ""
    )
    usage_text = f"used about {format_estimate(used_rate)} {get_unit_label(symptom)}{capacity_text}"
    return f"In all, {symptom.scope.resource_label} {usage_text}. {partition_limit_text}"
