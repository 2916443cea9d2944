"""No well-formed evidence fails a diagnosis, and a failure in one scope is reported and isolated."""

import random

import pytest

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    NOW,
    READS,
    WRITES,
    has_failure_gap,
    make_series,
    make_series_case,
    with_late_traffic,
    with_metrics,
    with_traffic_series,
)
from throttle_doctor.diagnosis import diagnose
from throttle_doctor.model.limits import REASON_SUFFIX, Limit
from throttle_doctor.model.time_series import add_series
from throttle_doctor.notifications.render.alert import build_alert_blocks
from throttle_doctor.symptoms import detection


def generate_episodes(rng):
    """Return a script of up to four episodes, from stray events to an outage."""
    script = {}
    for start in rng.sample(range(-90, 0), rng.randint(1, 4)):
        script |= {start: rng.choice([1, 4, 300, 90_000]), start + rng.choice([1, 2, 4, 7, 25, 90]): 0}
    return script


def generate_evidence(rng, evidence):
    for scope in rng.sample([READS, WRITES, INDEX_WRITES], rng.randint(1, 2)):
        rate = {-90: rng.choice([0, 5, 990]), rng.randint(-60, -1): rng.choice([0, 400, 1_000, 2_500])}
        limits = rng.sample(list(REASON_SUFFIX), rng.randint(1, 2))
        reasons = {limit: make_series(generate_episodes(rng)) for limit in limits}
        evidence = with_metrics(
            with_traffic_series(evidence, scope, rate, generate_episodes(rng), None),
            scope,
            throttle_events=add_series(reasons.values()),
            reasons=rng.choice([reasons, reasons, {}]),
        )
    return with_late_traffic(evidence, missing=rng.choice([0, 0, 2]))


@pytest.mark.parametrize("on_demand", [False, True])
def test_diagnose_table_handles_any_sequence_of_episodes(on_demand):
    idle_evidence = make_series_case(0, 0, on_demand=on_demand).build_evidence()
    for seed in range(150):
        findings = diagnose.diagnose_table(generate_evidence(random.Random(seed), idle_evidence))
        assert not any(map(has_failure_gap, findings)), f"seed {seed}"
        assert not findings or build_alert_blocks(findings, NOW)


def test_diagnose_table_handles_isolated_throttles_after_outage():
    finding = make_series_case(1_000, {-45: 90_000, -20: 0, -5: 1, -1: 0}).get_finding()
    assert finding.throttle_events == 25 * 90_000 + 4


def build_two_scope_evidence(write_events):
    case = make_series_case(1_000, {-20: write_events})
    return case.with_edit(with_traffic_series, READS, 100, {-20: 6_000}, Limit.PROVISIONED).build_evidence()


@pytest.mark.parametrize(("write_events", "severity"), [(6_600, "high"), (5_400, "medium")])
def test_diagnose_table_reports_failed_scope_and_diagnoses_others(monkeypatch, write_events, severity):
    identify_cause = diagnose.identify_cause

    def fail_on_writes(symptom):
        if symptom.scope == WRITES:
            raise ValueError("customer-42")
        return identify_cause(symptom)

    monkeypatch.setattr(diagnose, "identify_cause", fail_on_writes)
    findings = {f.scope: f for f in diagnose.diagnose_table(build_two_scope_evidence(write_events))}
    failed = findings[WRITES]
    assert findings[READS].cause == "under_provisioned"
    assert (failed.cause, failed.severity, failed.ongoing) == ("unexplained", severity, True)
    assert failed.gaps == ("Throttle Doctor failed with ValueError, so this finding is incomplete.",)
    assert build_alert_blocks([failed], NOW)


def test_diagnose_table_isolates_failure_in_symptom_detection(monkeypatch):
    classify_events = detection.classify_events_by_limit

    def fail_on_writes(traffic, events):
        if traffic.scope == WRITES:
            raise KeyError
        return classify_events(traffic, events)

    monkeypatch.setattr(detection, "classify_events_by_limit", fail_on_writes)
    findings = {f.scope: f for f in diagnose.diagnose_table(build_two_scope_evidence(60_000))}
    assert (findings[READS].cause, has_failure_gap(findings[READS])) == ("under_provisioned", False)
    assert (findings[WRITES].severity, has_failure_gap(findings[WRITES])) == ("high", True)


def test_diagnose_table_keeps_cause_if_remedies_fail(monkeypatch):
    build_remedies = diagnose.build_remedies

    def fail_on_writes(evidence, diagnosed_symptoms, prices):
        if any(diagnosed.symptom.scope == WRITES for diagnosed in diagnosed_symptoms):
            raise ZeroDivisionError
        return build_remedies(evidence, diagnosed_symptoms, prices)

    monkeypatch.setattr(diagnose, "build_remedies", fail_on_writes)
    findings = {f.scope: f for f in diagnose.diagnose_table(build_two_scope_evidence(60_000))}
    assert findings[READS].remedies[0].calls
    assert (findings[WRITES].cause, has_failure_gap(findings[WRITES])) == ("under_provisioned", True)
