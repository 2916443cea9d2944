"""Tests the units per throttle event. An error in this estimate scales the remedy by the same factor."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    READS,
    SURGE,
    WRITES,
    ScriptedLoad,
    make_series,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    with_metrics,
)


def make_write_case(**load):
    return make_simulated_case(ScriptedLoad(SURGE, capacity=150, item_units=2, **load)), WRITES


def make_read_case(operation):
    load = ScriptedLoad(SURGE, capacity=150, item_units=2, operation=operation)
    return make_simulated_case(load, READS), READS


def make_index_write_case(**table_load):
    table = {WRITES: ScriptedLoad(SURGE, capacity=5_000, item_units=2, **table_load)}
    load = ScriptedLoad(SURGE, capacity=150, item_units=2)
    return make_simulated_case(load, INDEX_WRITES, table), INDEX_WRITES


TWO_UNIT_ITEMS = {
    "plain writes": make_write_case(),
    "nine writes in ten fail their condition": make_write_case(failed_condition_share=0.9),
    "every write fails its condition": make_write_case(failed_condition_share=1),
    "nine writes in ten come from other Regions": make_write_case(replicated=0.9),
    "some fail and some are replicated": make_write_case(failed_condition_share=0.4, replicated=0.4),
    "every write comes from another Region": make_write_case(replicated=1),
    "a BatchWriteItem holds 25 items": make_write_case(operation="BatchWriteItem"),
    "a BatchGetItem holds 100 keys": make_read_case("BatchGetItem"),
    "a PartiQL batch holds 25 statements": make_read_case("BatchExecuteStatement/Read"),
    "a PartiQL statement is one request": make_write_case(operation="ExecuteStatement/PartiQLUpdate"),
    "an index's writes are mostly replicated": make_index_write_case(replicated=0.9),
}


@parametrize_cases(("case", "scope"), TWO_UNIT_ITEMS)
def test_request_size_equals_units_of_one_item(case, scope):
    symptom = case.get_symptom(scope)
    assert symptom.request_size.average == pytest.approx(2, rel=0.05)
    assert symptom.demand.high_peak == pytest.approx(400, rel=0.1)


def estimate_size(scope, served, throttled, largest):
    """Return the request size for `served` and `throttled` requests per minute, at 60,000 units."""
    case = (
        make_series_case(1_000, {-10: sum(throttled.values())}, scope=scope)
        .with_edit(
            with_metrics,
            scope,
            consumed_samples=make_series(sum(served.values())),
            largest_request=make_series(largest),
        )
        .with_edit(
            replace,
            served_requests={operation: make_series(count) for operation, count in served.items()},
            throttled_requests={
                operation: make_series({-10: count}) for operation, count in throttled.items()
            },
        )
    )
    return case.get_symptom(scope).request_size


@parametrize_cases(
    ("transactions", "smallest"),
    {
        "where most requests are transactions an event may be one small item": (1_600, 2),
        "with a minority of transactions an event is a whole request": (1_400, 20),
    },
)
def test_smallest_request_size_is_one_item_for_transactions(transactions, smallest):
    served = {"TransactWriteItems": transactions, "PutItem": 3_000 - transactions}
    size = estimate_size(WRITES, served, {"PutItem": 500}, largest=50)
    assert (size.smallest, size.average) == (smallest, 20)


@parametrize_cases(
    ("throttled_queries", "largest"),
    {
        "queries are 10% of served and 22% of throttled": (
            220,
            0.22 * 100 + 0.78 * 10,
        ),
        "queries are 10% of served and 18% of throttled": (180, 10),
    },
)
def test_largest_request_size_grows_for_overrepresented_reads(throttled_queries, largest):
    throttled = {"Query": throttled_queries, "GetItem": 1_000 - throttled_queries}
    size = estimate_size(READS, {"Query": 600, "GetItem": 5_400}, throttled, largest=128)
    assert size.largest == pytest.approx(largest)
