"""Scenarios that risk a missing, needless or stuck page. Each checks all invariants."""

import json

import pytest

from tests.simulation.plan import (
    INDEX_READS,
    Fault,
    FaultType,
    SimulationPlan,
    Surge,
    Workload,
    to_run_minute,
)
from tests.simulation.runner import SimulationRun
from tests.simulation.scenario import assert_invariants


def run_plan(minutes, *surges, faults=(), other_workloads=()):
    workloads = (Workload("orders", surges), *other_workloads)
    run = SimulationRun(SimulationPlan(minutes, workloads, tuple(faults))).execute_plan()
    assert_invariants(run)
    return run


def get_pages(run):
    return [page for page in run.pages["high"] if page.table == "orders"]


def list_requests(run):
    """Return the minute and action of each request that the bus accepted for the `high` threshold."""
    pagers = [(time, json.loads(entry["Detail"])["pager"]) for time, entry in run.deployment.events]
    return [
        (to_run_minute(time), pager["requests"]["high"]["event_action"])
        for time, pager in pagers
        if pager and "high" in pager["requests"]
    ]


def build_job_surges(run_count, interval_minutes):
    starts = range(10, 10 + run_count * interval_minutes, interval_minutes)
    return [Surge(range(start, start + 3), 0.6) for start in starts]


def test_page_opens_when_bus_recovers_from_timeouts():
    fault = Fault(FaultType.BUS, range(10, 27), times_out=True)
    [page] = get_pages(run_plan(90, Surge(range(10, 50), 0.9), faults=[fault]))
    assert 27 <= page.opened_minute < 30


def test_topic_timeouts_do_not_delay_page():
    others = [
        Workload(f"table-{index}", (Surge(range(5, 40), 0.05),), team=f"team-{index}") for index in range(8)
    ]
    fault = Fault(FaultType.TOPIC, range(45), times_out=True)
    [page] = get_pages(run_plan(130, Surge(range(15, 40), 0.9), faults=[fault], other_workloads=others))
    assert page.opened_minute < 15 + 6


def test_outbox_delete_timeouts_do_not_delay_page():
    fault = Fault(FaultType.OUTBOX_DELETE, range(70), times_out=True)
    carts = Workload("carts", (Surge(range(5, 20), 0.9),))
    [page] = get_pages(run_plan(90, Surge(range(20, 40), 0.9), faults=[fault], other_workloads=[carts]))
    assert page.opened_minute < 20 + 6


def test_outage_after_acknowledged_job_pages_opens_new_page():
    pages = get_pages(run_plan(330, *build_job_surges(4, 30), Surge(range(125, 150), 0.95)))
    assert len(pages) == 3
    assert 125 < pages[-1].opened_minute < 125 + 6


def test_outage_in_another_scope_replaces_acknowledged_page():
    pages = get_pages(run_plan(80, Surge(range(10, 13), 0.6, INDEX_READS), Surge(range(19, 40), 0.6)))
    assert [19 < page.opened_minute < 19 + 6 for page in pages] == [False, True]


def test_page_whose_resolve_timed_out_is_resolved_after_relapse():
    fault = Fault(FaultType.BUS, range(25, 50), times_out=True)
    first, second = get_pages(
        run_plan(130, Surge(range(10, 20), 0.9), Surge(range(45, 70), 0.9), faults=[fault])
    )
    assert first.resolved_minute < 53 and second.is_open_at(53)


def test_trigger_of_ended_outage_is_not_sent_ahead_of_its_resolve():
    run = run_plan(90, Surge(range(10, 20), 0.9), faults=[Fault(FaultType.BUS, range(10, 60))])
    assert [event.detail["change"] for event in run.incident_events] == ["opened", "recovered"]
    assert {action for _, action in list_requests(run)} == {"resolve"}


def test_page_resolves_when_outage_eases_to_three_percent():
    [page] = get_pages(run_plan(130, Surge(range(10, 20), 0.8), Surge(range(20, 100), 0.03)))
    assert page.resolved_minute < 20 + 20


def test_job_every_three_and_a_half_hours_pages_twice():
    run = run_plan(4 * 210, *build_job_surges(4, 210))
    assert len(get_pages(run)) == 2
    assert len({event.incident["id"] for event in run.incident_events}) == 4


@pytest.mark.parametrize(("outage_minutes", "resolve_count"), [(3, 2), (30, 1)])
def test_resolve_is_repeated_while_its_trigger_may_be_in_flight(outage_minutes, resolve_count):
    requests = list_requests(run_plan(80, Surge(range(10, 10 + outage_minutes), 0.9)))
    last_trigger_minute = max(minute for minute, action in requests if action == "trigger")
    assert [action for _, action in requests].count("resolve") == resolve_count
    assert requests[-1][0] >= last_trigger_minute + 19.9
