"""Property-based tests of invariants that hold for any evidence."""

import botocore.session
import msgspec
from botocore.validate import validate_parameters
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW,
    NOW_MINUTE,
    READS,
    START,
    WRITES,
    ScriptedLoad,
    has_failure_gap,
)
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.diagnosis.recovery import summarize_recovery
from throttle_doctor.model import serialization
from throttle_doctor.model.evidence import EvidenceSource, MissingSource
from throttle_doctor.model.limits import DEFAULT_TABLE_QUOTA, REASON_SUFFIX
from throttle_doctor.model.scaling import RejectionReason
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.notifications.render.parts import format_plain_text

SESSION = botocore.session.get_session()
SERIES_FIELDS = ("consumed", "consumed_samples", "provisioned", "on_demand_max", "throttle_events")

minutes = st.integers(-40, -1)
rates = st.sampled_from([0, 0.5, 30, 140, 900, 3_500, 14_000, 70_000])
units = st.sampled_from([1, 25, 150, 1_200, 9_000, 40_000])


def generate_scripts(values):
    return st.builds(
        lambda first, later_steps: {START: first} | later_steps,
        values,
        st.dictionaries(minutes, values, max_size=3),
    )


loads = st.builds(
    ScriptedLoad,
    demand=generate_scripts(rates),
    capacity=generate_scripts(units),
    scaling=st.none() | st.lists(units, min_size=2, max_size=2).map(lambda pair: tuple(sorted(pair))),
    suspended=st.booleans(),
    rejected_scaling=st.dictionaries(minutes, st.tuples(st.sampled_from(RejectionReason), units), max_size=2),
    decreases_today=st.integers(0, 6),
    warm=st.none() | generate_scripts(units),
    on_demand_max=st.just(0) | generate_scripts(units),
    hot_demand=st.just(0) | generate_scripts(rates),
    hot_keys=st.sampled_from([(), ("a",), ("a", "b")]),
    busy_seconds=st.sampled_from([60, 60, 2]),
    operation=st.sampled_from([None, None, "BatchWriteItem", "Scan", "ExecuteStatement/PartiQLSelect"]),
    item_units=st.sampled_from([0.5, 1, 128]),
)
scenarios = st.builds(
    Scenario,
    loads=st.dictionaries(
        st.sampled_from([READS, WRITES, INDEX_READS, INDEX_WRITES]), loads, min_size=1, max_size=3
    ),
    on_demand=st.booleans(),
    attempts=st.sampled_from([1, 4, 10]),
    reason_metrics=st.booleans(),
    insights=st.booleans(),
    local_index=st.booleans(),
    replica_regions=st.sampled_from([(), (), ("us-east-1",)]),
    account_used_percent=st.sampled_from([5, 97, 100]),
    minutes=st.just(45),
)


@st.composite
def generate_inconsistent_evidence(draw):
    """Generate simulated evidence with missing series, spurious events and mismatched settings."""
    evidence = simulate_evidence(draw(scenarios), NOW)
    sparse_series = st.dictionaries(
        minutes.map(lambda offset: NOW_MINUTE + offset), st.sampled_from([0.0, 1.0, 5e6]), max_size=3
    )
    scopes = []
    for metrics in evidence.scope_metrics:
        changes = draw(st.dictionaries(st.sampled_from(SERIES_FIELDS), sparse_series, max_size=2))
        reasons = draw(st.dictionaries(st.sampled_from(list(REASON_SUFFIX)), sparse_series, max_size=1))
        scopes.append(replace(metrics, **changes, reasons=metrics.reasons | reasons))
    missing_fields = draw(st.sets(st.sampled_from(["throttled_requests", "served_requests", "quotas"])))
    return replace(
        evidence,
        scope_metrics=tuple(scopes),
        gaps=tuple(
            MissingSource(source, "denied")
            for source in draw(st.lists(st.sampled_from(EvidenceSource), max_size=1))
        ),
        **{name: {} for name in missing_fields},
    )


def reverse_nested(value):
    """Return `value` with every dict and list reversed, except under the key "table"."""
    if isinstance(value, dict):
        return {
            name: reverse_nested(item) if name != "table" else item for name, item in reversed(value.items())
        }
    return [reverse_nested(item) for item in reversed(value)] if isinstance(value, list) else value


@settings(max_examples=250)
@given(generate_inconsistent_evidence())
def test_diagnosis_of_any_evidence_gives_renderable_findings_and_valid_calls(evidence):
    findings = diagnose_table(evidence)
    throttled_scopes = {
        metrics.scope
        for metrics in evidence.scope_metrics
        if any(minute >= NOW_MINUTE - 60 for minute in metrics.get_events())
    }
    assert throttled_scopes - {WRITES} <= {finding.scope for finding in findings}
    assert bool(findings) >= bool(throttled_scopes)
    for finding in findings:
        assert not has_failure_gap(finding)
        assert format_plain_text(build_finding_sections(finding))
        assert summarize_recovery(finding, evidence).explanation
        if evidence.is_source_missing(EvidenceSource.TRAFFIC) and finding.throttle_events:
            assert finding.confidence == "low"
        for call in (
            call for remedy in finding.remedies for call in (*remedy.calls, *remedy.step_down, *remedy.undo)
        ):
            validate_parameters(
                call.params,
                SESSION.get_service_model(call.service).operation_model(call.operation).input_shape,
            )


@settings(max_examples=150)
@given(scenarios)
def test_calls_never_lower_capacity_use_wrong_mode_or_exceed_quota(scenario):
    evidence = simulate_evidence(scenario, NOW)
    for call in (
        remedy_call
        for finding in diagnose_table(evidence)
        for remedy in finding.remedies
        for remedy_call in remedy.calls
    ):
        text, params = str(call.params), call.params
        wrong_mode = (
            ("ProvisionedThroughput", "MinCapacity")
            if scenario.on_demand
            else ("OnDemandThroughput", "WarmThroughput")
        )
        assert not any(name in text for name in wrong_mode)
        assert params.get("MinCapacity", 0) <= params.get("MaxCapacity", float("inf"))
        for capacity_name, units in params.get("ProvisionedThroughput", {}).items():
            assert (
                units
                >= evidence.table.get_throughput(
                    READS if capacity_name.startswith("Read") else WRITES
                ).provisioned
            )
        if not call.after_quota_increase:
            throughput_values = [
                *params.get("ProvisionedThroughput", {}).values(),
                *params.get("WarmThroughput", {}).values(),
            ]
            assert (
                max(params.get("MinCapacity", 0), params.get("MaxCapacity", 0), *throughput_values)
                <= DEFAULT_TABLE_QUOTA
            )


@settings(max_examples=60)
@given(generate_inconsistent_evidence())
def test_diagnosis_is_same_for_saved_and_reordered_evidence(evidence):
    saved_json = serialization.encode_evidence([evidence])
    reordered_json = msgspec.json.encode(reverse_nested(msgspec.json.decode(saved_json)))
    findings = diagnose_table(evidence)
    assert diagnose_table(*serialization.decode_evidence(saved_json)) == findings
    assert diagnose_table(*serialization.decode_evidence(reordered_json)) == findings
