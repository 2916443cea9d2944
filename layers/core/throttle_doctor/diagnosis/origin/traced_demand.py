"""Refines demand from traced calls. Throttle events count attempts, but a traced call counts once."""

from statistics import median

from throttle_doctor.diagnosis.origin.callers import list_traced_calls
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.origin import CallerBasis, LoadKind, Origin
from throttle_doctor.model.time_series import Minute, sum_series
from throttle_doctor.symptoms.demand import MAX_STEADY_RATIO, Demand
from throttle_doctor.symptoms.symptom import Symptom


def compute_traced_demand(symptom: Symptom, origin: Origin) -> Demand | None:
    """Return the symptom's demand with `likely` scaled to the traced calls.

    Return None if they do not measure the demand: for a job, which waits for each call; for batches, whose
    unprocessed items become new calls; and for an index's writes.
    """
    is_traced = any(caller.basis is CallerBasis.TRACED for caller in origin.callers)
    if not is_traced or origin.kind is not LoadKind.MORE_REQUESTS or not symptom.complete_minutes:
        return None
    is_index_write = symptom.scope.index and symptom.scope.direction is WRITE
    if is_index_write or symptom.traffic.count_batches(symptom.events):
        return None
    demand = symptom.demand
    untraced_calls = -median(_count_unserved_calls(symptom, minute) for minute in symptom.baseline.minutes)

    def compute_demand_rate(minute: Minute) -> float:
        failed_calls = max(0, _count_unserved_calls(symptom, minute) + untraced_calls)
        return demand.served[minute] + failed_calls * symptom.request_size.average / 60

    minutes = symptom.complete_minutes
    traced_total = sum(map(compute_demand_rate, minutes))
    # A total outside the estimated range is counting something else, such as another index's reads.
    min_total = sum_series(demand.low, minutes) / MAX_STEADY_RATIO
    max_total = sum_series(demand.high, minutes) * MAX_STEADY_RATIO
    if not min_total <= traced_total <= max_total:
        return None
    correction = traced_total / sum_series(demand.likely, minutes)
    likely = {
        minute: min(max(correction * rate, demand.low[minute]), demand.high[minute])
        for minute, rate in demand.likely.items()
    }
    return demand._replace(likely=likely)


def _count_unserved_calls(symptom: Symptom, minute: Minute) -> float:
    calls = sum(traced.calls.get(minute, 0) for traced, _ in list_traced_calls(symptom))
    return calls - sum(symptom.traffic.count_served([minute]).values())
