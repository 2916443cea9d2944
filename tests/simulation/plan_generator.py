"""Generates a one-day plan from a seed: mostly healthy tables, with far more faults than on AWS."""

import random
from dataclasses import replace

from tests.simulation.faults import CLOCK_FAULTS, SERVICE_FAULTS
from tests.simulation.plan import (
    SCOPES,
    Fault,
    FaultType,
    Responder,
    SimulationPlan,
    Surge,
    Workload,
    get_spoke_account,
)
from throttle_doctor.demo.stack import ACCOUNT
from throttle_doctor.model.time_series import DAY, HOUR

TABLE_COUNT = 10
SPOKE_COUNT = 3  # in every third seed
TEAMS = "payments", "search", "games", None

# Surges and faults start after the spokes have registered, and end early enough for every resolution to be
# sent.
FIRST_ACTIVE_MINUTE = 15
FINAL_IDLE_MINUTES = 4 * HOUR

# A sweep's lookback is three hours. It cannot find throttling that ended earlier and has no recorded alarm.
MAX_FAULT_MINUTES = 150

_SPOKE_FAULTS = (FaultType.SPOKE_ACCESS_DENIED, FaultType.SPOKE_TIMEOUT)
_ACCOUNT_FAULTS = (
    FaultType.METRICS,
    FaultType.LATE_METRICS,
    FaultType.LIST_METRICS,
    FaultType.DESCRIBE_TABLE,
    FaultType.AUTO_SCALING,
    FaultType.LOST_ALARMS,
)
_INTERMITTENT_FAULTS = (FaultType.ABORTED_INVOCATIONS, FaultType.LOST_RESPONSES)


def generate_plan(seed, minutes=DAY):
    rng, active_minutes = random.Random(seed), range(FIRST_ACTIVE_MINUTE, minutes - FINAL_IDLE_MINUTES)
    spokes = tuple(map(get_spoke_account, range(SPOKE_COUNT))) if seed % 3 == 2 else ()
    workloads = tuple(
        replace(
            _generate_workload(rng, f"table-{index:02}", active_minutes),
            account=rng.choice([ACCOUNT, *spokes]),
        )
        for index in range(TABLE_COUNT)
    )
    faults = [_generate_fault(rng, workloads, spokes, active_minutes) for _ in range(rng.randint(0, 12))]
    if any(fault.fault_type is FaultType.LOST_ALARMS for fault in faults):  # both would disable all discovery
        faults = [fault for fault in faults if fault.fault_type is not FaultType.LIST_METRICS]
    plan = SimulationPlan(minutes, workloads, tuple(faults), spokes, rng.choice([20, 60, 120]), seed)
    plan = _assign_teams(rng, plan)
    return replace(
        plan,
        faults=tuple(
            replace(fault, times_out=fault.fault_type in SERVICE_FAULTS and rng.random() < 0.5)
            for fault in plan.faults
        ),
    )


def _assign_teams(rng, plan):
    """Assign each table a team.

    Near the start of throttling, the team may change or the tag lookup may fail.
    """
    workloads, faults = [], list(plan.faults)
    for workload in plan.workloads:
        onset = workload.surges[0].minutes.start if workload.surges else 0
        later_team = rng.choice(TEAMS) if rng.random() < 0.2 else None
        team_fields = {"team": rng.choice(TEAMS), "later_team": later_team, "team_change_minute": onset + 5}
        workloads.append(replace(workload, **team_fields))
        if workload.surges and rng.random() < 0.25:
            faults.append(
                Fault(FaultType.TAGS, range(onset, onset + rng.choice([5, 10, 40])), workload.account)
            )
    return replace(plan, workloads=tuple(workloads), faults=tuple(faults))


def _generate_workload(rng, name, active_minutes):
    surges = _generate_recurring_job(rng, active_minutes) if rng.random() < 0.12 else []
    for _ in range(rng.choices([0, 1, 2, 3], weights=[50, 35, 10, 5])[0]):
        surges += _generate_outage(rng, rng.choice(active_minutes))
    background_minutes = _truncate_range(
        active_minutes.stop, _generate_background_minutes(rng, surges, active_minutes)
    )
    responder = Responder(rng.randint(3, 20), rng.choice([0.05, 0.3, 1])) if rng.random() < 0.4 else None
    truncated_surges = (
        replace(surge, minutes=_truncate_range(active_minutes.stop, surge.minutes)) for surge in surges
    )
    on_demand = rng.random() < 0.25
    return Workload(
        name,
        tuple(surge for surge in truncated_surges if surge.minutes),
        background_minutes,
        responder,
        on_demand=on_demand,
        max_scale_factor=None if on_demand else rng.choice([None, None, 2, 40]),
        sparseness=rng.choice([1, 5]),
        has_duplicate_events=rng.random() < 0.7,
    )


def _generate_background_minutes(rng, surges, active_minutes):
    """Return the minutes with one throttle each: hours of them, one after the last surge, or none."""
    if rng.random() < 0.12:
        return _generate_range(rng, active_minutes, min_minutes=2 * HOUR)[:: rng.choice([1, 7, 12, 40, 90])]
    if surges and rng.random() < 0.3:
        minute = surges[-1].minutes.stop + rng.randint(5, 150)
        return range(minute, minute + 1)
    return range(0)


def _generate_recurring_job(rng, active_minutes):
    length, throttle_ratio, scope = rng.randint(2, 6), rng.choice([0.2, 0.6, 0.9]), rng.choice(SCOPES)
    starts = _generate_range(rng, active_minutes, min_minutes=3 * HOUR)[:: rng.choice([15, 30, 60, 120, 240])]
    return [Surge(range(start, start + length), throttle_ratio, scope) for start in starts]


def _generate_outage(rng, start):
    """Return one to three surges on one scope, so that the outage may worsen, ease, or pause and resume."""
    surges, scope = [], rng.choice(SCOPES)
    for _ in range(rng.choices([1, 2, 3], [55, 35, 10])[0]):
        minutes = range(start, start + round(rng.choice([3, 8, 20, 45, 150]) * rng.uniform(0.7, 1.3)))
        surges.append(Surge(minutes, rng.choice([0.04, 0.16, 0.3, 0.6, 0.88, 0.95]), scope))
        start = minutes.stop + rng.choice([0, 0, 0, 4, 12, 40])
    return surges


def _generate_fault(rng, workloads, spokes, active_minutes):
    candidates = [candidate for candidate in FaultType if spokes or candidate not in _SPOKE_FAULTS]
    fault_type = rng.choice([candidate for candidate in candidates if candidate is not FaultType.TAGS])
    throttled_workloads = [workload for workload in workloads if workload.surges]
    target_workload = rng.choice(throttled_workloads or workloads)
    # Most faults overlap an outage, since a fault during idle time tests little.
    target_minutes = (
        rng.choice(target_workload.surges).minutes
        if target_workload.surges and rng.random() < 0.8
        else active_minutes
    )
    start = max(active_minutes.start, rng.choice(target_minutes) - rng.choice([0, 5, 30]))
    length = rng.choice([1, 3] if fault_type in CLOCK_FAULTS else [2, 10, 40, 90, MAX_FAULT_MINUTES])
    fault = Fault(fault_type, _truncate_range(active_minutes.stop, range(start, start + length)))
    if fault_type in _SPOKE_FAULTS:
        return replace(
            fault, account=target_workload.account if target_workload.account in spokes else spokes[0]
        )
    if fault_type in _ACCOUNT_FAULTS:
        fault = replace(fault, account=target_workload.account)
    if fault_type is FaultType.POISON_MESSAGE:
        return replace(fault, table=target_workload.name)
    if fault_type in _INTERMITTENT_FAULTS:
        return replace(fault, probability=rng.choice([0.02, 0.1]))
    if fault_type in (*CLOCK_FAULTS, FaultType.LATE_METRICS):
        return fault
    return replace(fault, probability=rng.choice([1, 1, 0.3]))


def _generate_range(rng, bounds, min_minutes):
    start = rng.choice(bounds)
    minutes = rng.randint(min(min_minutes, len(bounds)), len(bounds))
    return _truncate_range(bounds.stop, range(start, start + minutes))


def _truncate_range(stop, minutes):
    return range(minutes.start, min(minutes.stop, stop), minutes.step)
