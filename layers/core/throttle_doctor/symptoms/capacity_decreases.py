"""Finds a decrease that took a limit below the existing traffic."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from throttle_doctor.model.limits import SCALE_IN_AFTER_MINUTES, Limit
from throttle_doctor.model.time_series import Minute, to_minute
from throttle_doctor.symptoms.capacity import SETTING_SAMPLE_MINUTES
from throttle_doctor.symptoms.symptom import Symptom

# A decrease should have allowed for the traffic in this many preceding minutes.
DECREASE_LOOKBACK_MINUTES = SCALE_IN_AFTER_MINUTES

# A decrease is too large if this share of those minutes exceeds the new limit. Burst capacity covers fewer.
MIN_EXCEEDING_MINUTES_SHARE = 1 / 3

# It explains the throttling if this share of the events occurred while the limit was below its old value.
MIN_EVENT_SHARE_AFTER_DECREASE = 0.8


class CapacityDecrease(NamedTuple):
    at: Minute
    before: int | None  # None: there was no on-demand maximum
    after: int
    prior_rates: list[float]  # in the minutes before the decrease


def find_causal_decrease(symptom: Symptom) -> CapacityDecrease | None:
    """Return the decrease of capacity or of the on-demand maximum that caused `symptom`, or None."""
    if symptom.limit is Limit.PROVISIONED:
        decreases = (
            decrease
            for decrease in _iter_causal_decreases(symptom, symptom.traffic.capacity)
            if not _is_scale_in(symptom, decrease)
        )
        return next(decreases, None)
    if symptom.limit is Limit.ON_DEMAND_MAX:
        decrease = next(_iter_causal_decreases(symptom, symptom.traffic.on_demand_max), None)
        return decrease or _find_first_maximum(symptom)
    return None


def _iter_causal_decreases(
    symptom: Symptom, limit_by_minute: dict[Minute, int]
) -> Iterator[CapacityDecrease]:
    for (_, before), (minute, after) in pairwise(limit_by_minute.items()):
        # The decrease may have occurred up to one sample earlier than the metric shows.
        if after >= before or symptom.first_minute <= minute - SETTING_SAMPLE_MINUTES:
            continue
        rates = _list_prior_rates(symptom, minute)
        exceeding_minute_count = sum(rate > after for rate in rates)
        is_below_traffic = rates and exceeding_minute_count >= MIN_EXCEEDING_MINUTES_SHARE * len(rates)
        events_while_decreased = sum(
            n for m, n in symptom.events.items() if limit_by_minute.get(max(m, minute), before) < before
        )
        if (
            is_below_traffic
            and events_while_decreased >= MIN_EVENT_SHARE_AFTER_DECREASE * symptom.event_count
        ):
            yield CapacityDecrease(minute, before, after, rates)


def _is_scale_in(symptom: Symptom, decrease: CapacityDecrease) -> bool:
    """Return whether `decrease` was a target-tracking scale-in after traffic had fallen.

    If traffic then returns, the cause is auto scaling lag.
    """
    activities = symptom.evidence.list_scaling_activities(symptom.scope)
    is_target_tracking = any(
        to_minute(activity.at) == decrease.at and not (activity.rejection_reason or activity.by_new_bounds)
        for activity in activities
    )
    return is_target_tracking and min(decrease.prior_rates) <= decrease.after


def _find_first_maximum(symptom: Symptom) -> CapacityDecrease | None:
    """Return a newly set on-demand maximum that is below the baseline rate, or None.

    No timestamp records when it was set, but burst capacity cannot have sustained traffic above it for long.
    """
    maximum = (
        symptom.traffic.on_demand_max.get(symptom.last_minute) or symptom.current_throughput.on_demand_max
    )
    baseline_rate = symptom.baseline.rate
    if not maximum or baseline_rate is None or baseline_rate <= maximum:
        return None
    samples = symptom.evidence.get_metrics(symptom.scope).on_demand_max
    at = min([symptom.first_minute, *samples])
    rates = _list_prior_rates(symptom, at)
    return CapacityDecrease(at, None, maximum, rates) if rates and median(rates) > maximum else None


def _list_prior_rates(symptom: Symptom, decrease_minute: Minute) -> list[float]:
    minutes = range(decrease_minute - DECREASE_LOOKBACK_MINUTES, min(decrease_minute, symptom.first_minute))
    return [symptom.traffic.rate[minute] for minute in minutes if minute in symptom.traffic.rate]
