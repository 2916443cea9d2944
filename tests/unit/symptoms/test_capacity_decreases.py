"""Tests that a decrease is causal only if it went below prior traffic and the throttling followed it."""

from tests.support.diagnosis_cases import NOW_MINUTE, START, make_series_case, parametrize_cases
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.capacity_decreases import find_causal_decrease

DECREASED_CAPACITY = {START: 600, -30: 100}


def make_prior_traffic_case(start, stop):
    return make_series_case(
        {START: 50, start: 400, stop: 50, -30: 100}, {-28: 900}, capacity=DECREASED_CAPACITY
    )


def make_restored_capacity_case(events_while_lower, events_since):
    events = {-30: events_while_lower, -20: events_since, -10: 0}
    return make_series_case(
        {START: 400, -30: 100, -20: 600}, events, capacity={**DECREASED_CAPACITY, -20: 600}
    )


def make_first_maximum_case(baseline_rate):
    return make_series_case(
        {START: baseline_rate, -20: 150},
        {-20: 900},
        Limit.ON_DEMAND_MAX,
        on_demand=True,
        on_demand_max={START: 0, -20: 150},
    )


DECREASE_CASES = {
    "5 of 15 prior minutes exceed the new limit": (make_prior_traffic_case(-45, -40), -30),
    "4 of 15 prior minutes exceed the new limit": (make_prior_traffic_case(-34, -30), None),
    "traffic before the 15-minute lookback": (make_prior_traffic_case(-55, -41), None),
    "82% of events at the lower capacity": (make_restored_capacity_case(820, 180), -30),
    "78% of events at the lower capacity": (make_restored_capacity_case(780, 220), None),
    "throttling began long before the decrease": (
        make_series_case(400, {-40: 900}, capacity=DECREASED_CAPACITY),
        None,
    ),
    "first on-demand maximum below the baseline": (
        make_first_maximum_case(baseline_rate=400),
        -20,
    ),
    "first on-demand maximum above the baseline": (make_first_maximum_case(baseline_rate=120), None),
}


@parametrize_cases(("case", "minute"), DECREASE_CASES)
def test_find_causal_decrease_returns_minute_of_decrease(case, minute):
    decrease = find_causal_decrease(case.get_symptom())
    assert (decrease and decrease.at - NOW_MINUTE) == minute
