"""Builders that simulate an incident, edit its evidence and diagnose it."""

import dataclasses
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad, build_ramp, get_value_at
from throttle_doctor.demo.scenarios import INDEX_READS, INDEX_WRITES, READS, WRITES
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.diagnosis.failure import FAILURE_GAP_PREFIX
from throttle_doctor.model.evidence import KeyCounts, KeyReport
from throttle_doctor.model.limits import WRITE, Limit
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.symptoms.detection import detect_symptoms

__all__ = ["INDEX_READS", "INDEX_WRITES", "READS", "START", "WRITES", "ScriptedLoad", "build_ramp"]

NOW = datetime(2027, 1, 2, 14, 44, 20, tzinfo=UTC)
NOW_MINUTE = to_minute(NOW)

# From 100 to 400 units per second, twenty minutes ago.
SURGE = {START: 100, -20: 400}


@dataclasses.dataclass(frozen=True)
class IncidentCase:
    """An incident that is simulated lazily, so that a table of cases adds no import time."""

    scenario: Scenario
    edits: tuple = ()

    def with_edit(self, edit, *args, **kwargs):
        """Return a case that also applies `edit(evidence, *args, **kwargs)`, which returns new evidence."""
        return IncidentCase(self.scenario, (*self.edits, lambda evidence: edit(evidence, *args, **kwargs)))

    def with_scenario(self, **overrides):
        return IncidentCase(dataclasses.replace(self.scenario, **overrides), self.edits)

    def build_evidence(self):
        evidence = simulate_evidence(self.scenario, NOW)
        for edit in self.edits:
            evidence = edit(evidence)
        return evidence

    def get_symptom(self, scope=WRITES):
        return detect_symptoms(self.build_evidence())[scope][0]

    def get_findings(self):
        return diagnose_table(self.build_evidence())

    def get_finding(self):
        return get_only_finding(self.build_evidence())


def make_simulated_case(load, scope=WRITES, others=None, **scenario):
    return IncidentCase(Scenario(loads={scope: load, **(others or {})}, **scenario))


def make_series_case(rate, events, reason=Limit.PROVISIONED, scope=WRITES, on_demand=False, **settings):
    """Return a case with explicit `rate` and `events` series, to test each side of a threshold."""
    idle_load = ScriptedLoad(demand=0, **{"capacity": 1_000, **settings})
    return make_simulated_case(idle_load, scope, on_demand=on_demand).with_edit(
        with_traffic_series, scope, rate, events, reason
    )


def simulate_incident(load, scope=WRITES, others=None, **scenario):
    return make_simulated_case(load, scope, others, **scenario).build_evidence()


def parametrize_cases(names, cases):
    """Parametrize a test with the values of `cases`, using its keys as test ids."""
    return pytest.mark.parametrize(names, cases.values(), ids=list(cases))


def make_series(script, times=1):
    """Return the values of `script` in the last 90 minutes. Zeros are omitted, as in throttle metrics."""
    steps = {START: 0} | script if isinstance(script, dict) else script
    return {NOW_MINUTE + m: float(times * value) for m in range(-90, 0) if (value := get_value_at(steps, m))}


def get_only_finding(evidence):
    [finding] = diagnose_table(evidence)
    assert not has_failure_gap(finding)
    return finding


def has_failure_gap(finding):
    return any(gap.startswith(FAILURE_GAP_PREFIX) for gap in finding.gaps)


def with_metrics(evidence, scope, **series):
    return replace(
        evidence,
        scope_metrics=tuple(replace(m, **series) if m.scope == scope else m for m in evidence.scope_metrics),
    )


def with_traffic_series(evidence, scope, rate, events, reason):
    """Set `rate` (units per second) and `events` (per minute), at one unit per request.

    `reason` may be None.
    """
    units, throttled = make_series(rate, times=60), make_series(events)
    evidence = with_metrics(
        evidence,
        scope,
        consumed=units,
        consumed_samples=units,
        throttle_events=throttled,
        reasons={reason: throttled} if reason else {},
    )
    if scope.index:
        return evidence
    operation = "PutItem" if scope.direction is WRITE else "GetItem"
    return replace(
        evidence,
        served_requests=evidence.served_requests | {operation: units},
        throttled_requests=evidence.throttled_requests | {operation: throttled},
    )


def with_late_traffic(evidence, missing=0, counted=1):
    """Drop the newest `missing` minutes of traffic, and scale the minute before them by `counted`."""
    latest_minute = NOW_MINUTE - 1 - missing

    def truncate_points(points):
        return {m: n * counted if m == latest_minute else n for m, n in points.items() if m <= latest_minute}

    scopes = (
        replace(
            metrics,
            consumed=truncate_points(metrics.consumed),
            consumed_samples=truncate_points(metrics.consumed_samples),
            replicated=truncate_points(metrics.replicated),
        )
        for metrics in evidence.scope_metrics
    )
    return replace(
        evidence,
        scope_metrics=tuple(scopes),
        served_requests={
            operation: truncate_points(points) for operation, points in evidence.served_requests.items()
        },
        failed_conditions=truncate_points(evidence.failed_conditions),
    )


def with_keys(evidence, *keys, items=(), accessed=(), index=None):
    """Add a Contributor Insights report, built from a script of each key's counts."""

    def make_keys(scripts):
        return tuple(KeyCounts(make_series(script)) for script in scripts)

    report = KeyReport(index, "PKT", make_keys(keys), "PKC", make_keys(accessed), "SKT", make_keys(items))
    return replace(evidence, key_reports=(report,))


def with_table(evidence, **settings):
    return replace(evidence, table=replace(evidence.table, **settings))


def with_resource(evidence, index=None, **settings):
    resources = (replace(r, **settings) if r.index == index else r for r in evidence.table.resources)
    return with_table(evidence, resources=tuple(resources))


def with_scaling(evidence, **settings):
    return replace(evidence, scaling=tuple(replace(scaling, **settings) for scaling in evidence.scaling))


def with_recurring_episodes(evidence, scope, interval, starts_ago=20):
    """Add a ten-minute episode at each of the three intervals before the current one."""
    minutes = (
        NOW_MINUTE - starts_ago - times * interval + offset for times in (1, 2, 3) for offset in (0, 5)
    )
    return with_metrics(evidence, scope, past_throttle_events=dict.fromkeys(minutes, 500.0))
