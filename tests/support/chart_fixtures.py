"""Simulated evidence for the chart and report tests."""

from dataclasses import replace as with_fields
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad
from throttle_doctor.demo.scenarios import SCENARIOS, WRITES
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.model.time_series import Period, to_minute

NOW = datetime(2027, 1, 2, 14, 50, tzinfo=UTC)
NOW_MINUTE = to_minute(NOW)
WEEK_MINUTES = 7 * 24 * 60


def simulate_scenario(name):
    return simulate_evidence(SCENARIOS[name], NOW)


def with_period(evidence, minutes):
    return replace(evidence, period=Period.from_end(NOW, timedelta(minutes=minutes)))


def simulate_week_with_spike():
    """Return a week of evidence with a three-minute spike to 5,000 WCU about three days before `NOW`."""
    load = ScriptedLoad({START: 100, -4_000: 5_000, -3_997: 100}, capacity=1_000)
    return with_period(
        simulate_evidence(Scenario(loads={WRITES: load}, indexes=(), minutes=WEEK_MINUTES), NOW), WEEK_MINUTES
    )


def remove_consumption(evidence, start_offset, stop_offset):
    def remove_minutes(series):
        return {
            minute: units
            for minute, units in series.items()
            if not start_offset <= minute - NOW_MINUTE < stop_offset
        }

    return replace(
        evidence,
        scope_metrics=tuple(
            replace(metrics, consumed=remove_minutes(metrics.consumed)) for metrics in evidence.scope_metrics
        ),
    )


def simulate_hot_key(key, attribute):
    scenario = SCENARIOS["hot-key"]
    loads = {WRITES: with_fields(scenario.loads[WRITES], hot_keys=(key,))}
    evidence = simulate_evidence(with_fields(scenario, loads=loads), NOW, show_keys=True)
    resources = tuple(replace(resource, partition_key=(attribute,)) for resource in evidence.table.resources)
    return replace(evidence, table=replace(evidence.table, resources=resources))
