"""Tests alert latency in a hub with 200 spokes, half of which time out."""

import json
from dataclasses import replace
from datetime import timedelta

from tests.simulation.plan import (
    WRITES,
    Fault,
    FaultType,
    SimulationPlan,
    Surge,
    Workload,
    get_spoke_account,
    to_datetime,
)
from tests.simulation.runner import SimulationRun
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.demo.stack import REGION, build_contributor_event
from throttle_doctor.model.table import TableRef

SPOKES = tuple(map(get_spoke_account, range(200)))
UNRESPONSIVE_SPOKES, HEALTHY_SPOKES = SPOKES[::2], SPOKES[1::2]

ONSET_MINUTE = 5  # by then, every spoke has registered with its first heartbeat
TIMEOUTS = tuple(
    Fault(FaultType.SPOKE_TIMEOUT, range(ONSET_MINUTE, 60), account) for account in UNRESPONSIVE_SPOKES
)

# These latencies make a spoke's sweep take about one second, as the manual's cost estimate assumes.
HUB_PLAN = SimulationPlan(
    0, (), spokes=SPOKES, metric_delay_seconds=0, hub_call_seconds=0.02, spoke_call_seconds=0.4
)


def schedule_alarm(run, table, seconds):
    """Queue an alarm for `table` at `seconds` after the onset. A healthy spoke's table appears only then."""
    now = to_datetime(ONSET_MINUTE) + timedelta(seconds=seconds)

    def send_alarm():
        if table.account in HEALTHY_SPOKES:
            run.accounts[table.account].load_evidence(
                simulate_evidence(SCENARIOS["on-demand-cap"], now, table)
            )
        run.deployment.queue.enqueue_message(json.dumps(build_contributor_event(table, WRITES, now)))

    run.clock.schedule_at(now.timestamp(), send_alarm)


def measure_email_latencies(run, alarm_seconds):
    """Execute `run` with a healthy spoke's alarm at each of `alarm_seconds`, and return each latency."""
    seconds_by_table = {f"healthy-{index}": seconds for index, seconds in enumerate(alarm_seconds)}
    for account, (name, seconds) in zip(HEALTHY_SPOKES, seconds_by_table.items(), strict=False):
        schedule_alarm(run, TableRef(account, REGION, name), seconds)
    run.execute_plan()
    first_minutes = {headline.resource_name: headline.minute for headline in reversed(run.headlines)}
    return [60 * (first_minutes[name] - ONSET_MINUTE) - seconds for name, seconds in seconds_by_table.items()]


def get_reported_spokes(run):
    return {headline.resource_name for headline in run.headlines} & set(SPOKES)


def test_timeouts_add_at_most_2_minutes_to_alarm_behind_every_heartbeat():
    plan = replace(HUB_PLAN, has_simultaneous_heartbeats=True)
    [baseline_latency] = measure_email_latencies(SimulationRun(replace(plan, minutes=ONSET_MINUTE + 3)), [1])
    run = SimulationRun(replace(plan, minutes=ONSET_MINUTE + 8, faults=TIMEOUTS))
    latencies = measure_email_latencies(run, [1, 150, 301])
    assert baseline_latency + 30 < max(latencies) <= baseline_latency + 120
    assert get_reported_spokes(run) == set(UNRESPONSIVE_SPOKES)


def test_latency_is_at_most_2_minutes_behind_alarms_from_unresponsive_spokes():
    run = SimulationRun(replace(HUB_PLAN, minutes=ONSET_MINUTE + 6, faults=TIMEOUTS))
    for index, account in enumerate(UNRESPONSIVE_SPOKES):
        schedule_alarm(run, TableRef(account, REGION, "orders"), 60 * index / len(UNRESPONSIVE_SPOKES))
    latencies = measure_email_latencies(run, [61, 186])
    assert max(latencies) <= 120
    assert get_reported_spokes(run) <= set(UNRESPONSIVE_SPOKES)


def test_timeouts_add_at_most_2_minutes_to_any_outage_during_backoff():
    workloads = tuple(
        Workload(f"from-{minute}", (Surge(range(minute, minute + 6), 0.8),), account=HEALTHY_SPOKES[minute])
        for minute in range(ONSET_MINUTE, ONSET_MINUTE + 20, 2)
    )

    def get_first_event_minutes(faults):
        """Return the minute of each table's first event. The email rate limit would mask a delay."""
        run = SimulationRun(SimulationPlan(ONSET_MINUTE + 25, workloads, faults, SPOKES)).execute_plan()
        assert get_reported_spokes(run).isdisjoint(HEALTHY_SPOKES)
        return {event.incident["table"]: event.minute for event in reversed(run.incident_events)}

    baseline_minutes, delayed_minutes = get_first_event_minutes(()), get_first_event_minutes(TIMEOUTS)
    assert delayed_minutes.keys() == baseline_minutes.keys() == {workload.name for workload in workloads}
    assert max(delayed_minutes[name] - baseline_minutes[name] for name in baseline_minutes) <= 2
