"""A job is offered both an increase and a rate limit, and the better of the two ranks first."""

import pytest

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    READS,
    START,
    WRITES,
    ScriptedLoad,
    simulate_incident,
    with_resource,
)
from throttle_doctor.demo.scenario import ScriptedCaller
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.changes import SetCapacity, SetScaling
from throttle_doctor.notifications.render.remedy import format_cost_sentence

GIGABYTE = 1024**3


def make_job(rate, capacity, demand=0, **settings):
    return ScriptedLoad(demand, capacity, job_demand={START: 0, -20: rate}, **settings)


def get_remedies(evidence):
    return diagnose_table(evidence)[0].remedies


def simulate_job(load, scope=WRITES, others=None, **scenario):
    """Simulate a job without burst capacity, on a table that has an index only if `scope` or `others` do."""
    indexes = ("by-status",) if scope.index or others else ()
    return simulate_incident(load, scope, others, **{"indexes": indexes, "burst_seconds": 0, **scenario})


def test_restore_into_undersized_index_raises_it_to_table_capacity():
    evidence = simulate_job(make_job(60, 5), INDEX_WRITES, {WRITES: make_job(60, 3_000)})
    increase, rate_limit, *_ = get_remedies(evidence)
    assert increase.title == "Until the job ends, raise the capacity of index by-status from 5 to 3,000 WCU."
    assert increase.details[0] == "5 WCU looks like a leftover: the table has 3,000."
    assert increase.step_down
    assert not increase.infrastructure
    assert format_cost_sentence(increase.cost) == (
        "Adds about $2.20 an hour while the job runs, or $1,600 a month if it is never lowered."
    )
    assert rate_limit.title == "Stop the job, or pace it to 3.5 WCU on the index (1 GB takes 3 days or more)."


def test_job_on_undersized_table_raises_it_to_index_capacity_before_limiting_function():
    importer = ScriptedCaller({START: 0, -20: 20}, WRITES, milliseconds=60_000)
    evidence = simulate_job(make_job(40, 5), others={INDEX_WRITES: make_job(5, 300)}, callers={"f": importer})
    increase, _, concurrency_limit, *_ = get_remedies(evidence)
    assert increase.changes.now == (SetCapacity(WRITES, 300),)
    assert concurrency_limit.title.startswith("Limit the concurrency of f")
    assert concurrency_limit.infrastructure is None


@pytest.mark.parametrize(("table_capacity", "is_increase_first"), [(4_000, True), (3_900, False)])
def test_expensive_increase_ranks_first_only_for_capacity_mismatch(table_capacity, is_increase_first):
    evidence = simulate_job(make_job(900, 400), INDEX_WRITES, {WRITES: make_job(900, table_capacity)})
    assert bool(get_remedies(evidence)[0].calls) == is_increase_first


def test_sparse_index_is_not_raised_to_table_capacity():
    index, table = make_job(900, 400, demand=100), make_job(900, 20_000, demand=10_000)
    rate_limit, increase, *_ = get_remedies(simulate_job(index, INDEX_WRITES, {WRITES: table}))
    assert not rate_limit.calls
    assert increase.changes.now[0].units < 5_000


@pytest.mark.parametrize(("capacity", "is_increase_first"), [(5, True), (6, False)])
def test_expensive_increase_ranks_first_for_default_capacity(capacity, is_increase_first):
    assert bool(get_remedies(simulate_job(make_job(900, capacity)))[0].calls) == is_increase_first


@pytest.mark.parametrize(("capacity", "is_increase_first"), [(50, True), (70, False)])
def test_increase_ranks_first_only_if_cheap_and_is_otherwise_second(capacity, is_increase_first):
    first, second, *_ = get_remedies(simulate_job(make_job(200, capacity)))
    increase, rate_limit = (first, second) if is_increase_first else (second, first)
    assert (increase.cost.hourly <= 0.25) == is_increase_first
    assert "pace it to" in rate_limit.title


def test_scan_of_tiny_table_is_priced_for_its_whole_duration():
    evidence = with_resource(simulate_job(make_job(10, 2), READS), size_bytes=3 * GIGABYTE, item_count=10**6)
    increase, rate_limit, *_ = get_remedies(evidence)
    assert increase.changes.now == (SetCapacity(READS, 110),)
    assert "At that rate, a full scan takes 1 hour." in increase.details
    assert format_cost_sentence(increase.cost).startswith(
        "Adds about $0.02 for the whole job, or $12 a month"
    )
    assert rate_limit.title == "Stop the scan, or pace it to 1.4 RCU (a full scan takes 3 days)."


@pytest.mark.parametrize(("burst_seconds", "expected_units"), [(300, 300), (0, 600)])
def test_increase_has_less_margin_if_burst_capacity_showed_job_rate(burst_seconds, expected_units):
    evidence = simulate_job(make_job(200, 100), READS, burst_seconds=burst_seconds)
    assert get_remedies(evidence)[0].changes.now[0].units == pytest.approx(expected_units, rel=0.2)


@pytest.mark.parametrize(
    ("index_capacity", "expected_scopes"), [(60, [WRITES, INDEX_WRITES]), (400, [WRITES])]
)
def test_increase_includes_index_that_would_throttle_next(index_capacity, expected_scopes):
    remedies = get_remedies(
        simulate_job(make_job(100, 50), others={INDEX_WRITES: make_job(50, index_capacity)})
    )
    increase = next(remedy for remedy in remedies if remedy.step_down)
    assert [change.lane for change in increase.changes.now] == expected_scopes


@pytest.mark.parametrize(("maximum", "expected_index"), [(150, 1), (9_000, 0)])
def test_increase_keeps_scaling_maximum_and_ranks_first_only_below_it(maximum, expected_index):
    remedies = get_remedies(simulate_job(make_job(100, 30, scaling=(5, maximum))))
    [change] = remedies[expected_index].changes.now
    assert isinstance(change, SetScaling)
    assert 100 < change.minimum <= change.maximum == maximum


@pytest.mark.parametrize("suspended", [False, True])
def test_increase_above_scaling_maximum_is_conditional_alternative(suspended):
    remedies = get_remedies(simulate_job(make_job(50, 10, scaling=(1, 10), suspended=suspended)))
    assert not remedies[0].calls
    increase = next(remedy for remedy in remedies if remedy.step_down)
    assert increase.title.startswith("If the auto scaling maximum is not a cost guard, ")


def test_rate_limit_for_large_items_gives_no_item_rate():
    rate_limit, *_ = get_remedies(simulate_job(make_job(1_000, 200, item_units=5)))
    assert rate_limit.title == "Stop the job, or pace it to 140 WCU (1 GB takes 2 hours or more)."
    assert "items a second" not in str(rate_limit)


@pytest.mark.parametrize(
    ("scope", "replica_regions", "is_offered"),
    [(WRITES, (), True), (WRITES, ("us-east-1",), False), (READS, (), False)],
)
def test_bulk_put_is_offered_for_writes_to_regional_table(scope, replica_regions, is_offered):
    remedies = get_remedies(simulate_job(make_job(1_000, 200), scope, replica_regions=replica_regions))
    assert any("bulk put" in remedy.title for remedy in remedies) == is_offered
