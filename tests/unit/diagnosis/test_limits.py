"""Distinguishes the 16 throttling reasons, with and without the reason metrics."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW_MINUTE,
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
    with_metrics,
)
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.limits import REASON_SUFFIX, Limit

SCOPES = [READS, WRITES, INDEX_READS, INDEX_WRITES]
HOT_PARTITION_LOAD = ScriptedLoad(200, capacity=20_000, hot_demand={START: 0, -20: 6_000})
LIMIT_CASES = [
    (Limit.PROVISIONED, False, ScriptedLoad(SURGE, capacity=150)),
    (Limit.KEY_RANGE, False, HOT_PARTITION_LOAD),
    (Limit.KEY_RANGE, True, HOT_PARTITION_LOAD),
    (Limit.ACCOUNT, True, ScriptedLoad({START: 30_000, -20: 55_000}, warm=40_000)),
    (Limit.ON_DEMAND_MAX, True, ScriptedLoad(SURGE, on_demand_max=150)),
]


@pytest.mark.parametrize("scope", SCOPES, ids=str)
@pytest.mark.parametrize(("limit", "on_demand", "load"), LIMIT_CASES)
def test_limit_is_identified_from_reason_metric(scope, limit, on_demand, load):
    finding = get_only_finding(simulate_incident(load, scope, on_demand=on_demand))
    assert (finding.scope, finding.limit, finding.confidence) == (scope, limit, "high")
    assert finding.back_pressure == (scope == INDEX_WRITES)
    assert (
        f"{'Index' if scope.index else 'Table'}{scope.direction.title()}{REASON_SUFFIX[limit]}"
        in finding.why[0]
    )


@pytest.mark.parametrize("scope", SCOPES, ids=str)
@pytest.mark.parametrize(("limit", "on_demand", "load"), LIMIT_CASES)
def test_limit_is_inferred_with_lower_confidence_without_reason_metrics(scope, limit, on_demand, load):
    finding = get_only_finding(simulate_incident(load, scope, on_demand=on_demand, reason_metrics=False))
    assert (finding.scope, finding.limit) == (scope, limit)
    assert finding.confidence != "high"
    assert finding.to_be_surer


def test_diagnosis_works_from_reason_metric_alone():
    evidence = with_metrics(simulate_incident(ScriptedLoad(SURGE, capacity=150)), WRITES, throttle_events={})
    assert get_only_finding(evidence).cause == "under_provisioned"


def test_limit_is_not_taken_from_reason_metric_covering_few_events():
    evidence = simulate_incident(HOT_PARTITION_LOAD, reason_metrics=False)
    finding = get_only_finding(
        with_metrics(evidence, WRITES, reasons={Limit.PROVISIONED: {NOW_MINUTE - 9: 30.0}})
    )
    assert (finding.limit, finding.confidence) == (Limit.KEY_RANGE, "low")


def test_finding_reports_larger_limit_as_primary_and_other_as_secondary():
    finding = get_only_finding(
        simulate_incident(
            ScriptedLoad({START: 200, -20: 1_400}, capacity=1_500, hot_demand={START: 0, -20: 4_000})
        )
    )
    [other] = finding.other_limits
    assert (finding.limit, other.limit, other.cause) == (
        Limit.KEY_RANGE,
        Limit.PROVISIONED,
        "under_provisioned",
    )
    assert 0 < other.share < 0.5
    assert "second cause" in finding.why[-1]


def test_diagnosis_returns_finding_per_scope_most_severe_first():
    mild = ScriptedLoad({START: 100, -12: 165, -10: 100}, capacity=150)
    findings = diagnose_table(
        simulate_incident(mild, READS, {INDEX_WRITES: HOT_PARTITION_LOAD}, burst_seconds=0)
    )
    assert [(finding.scope, finding.severity) for finding in findings] == [
        (INDEX_WRITES, "high"),
        (READS, "low"),
    ]


def test_back_pressure_is_false_for_buffered_index_overload():
    evidence = simulate_incident(
        ScriptedLoad({START: 100, -12: 600, -9: 100}, capacity=150), INDEX_WRITES, duplicate_events=False
    )
    finding = get_only_finding(replace(evidence, throttled_requests={}))
    assert (finding.back_pressure, finding.severity) == (False, "low")


def test_back_pressure_is_detected_for_batches_without_throttled_requests():
    batches = {WRITES: ScriptedLoad(SURGE, capacity=900, operation="BatchWriteItem")}
    evidence = simulate_incident(ScriptedLoad(SURGE, capacity=150), INDEX_WRITES, batches)
    assert not evidence.throttled_requests
    assert get_only_finding(evidence).back_pressure


def test_diagnosis_ignores_table_events_duplicated_from_index():
    evidence = simulate_incident(ScriptedLoad(SURGE, capacity=150), INDEX_WRITES)
    duplicated_evidence = with_metrics(
        evidence, WRITES, throttle_events=evidence.get_metrics(INDEX_WRITES).throttle_events
    )
    assert get_only_finding(duplicated_evidence).scope == INDEX_WRITES
