"""diagnose, audit and plan give the same changes for one requirement, and the parts of a remedy agree."""

import re
from unittest import mock

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    READS,
    START,
    WRITES,
    ScriptedLoad,
    simulate_incident,
)
from throttle_doctor.diagnosis.causes import capacity_checks
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.formatting import format_number
from throttle_doctor.model.changes import PreWarm, RaiseQuota, SetCapacity, SetOnDemandMax, SetScaling
from throttle_doctor.plan.launch import plan_launch
from throttle_doctor.plan.load import PlannedLoad
from throttle_doctor.remediation.planner.planner import plan_changes
from throttle_doctor.remediation.planner.requirement import GRADUAL, IMMEDIATE, CapacityRequirement
from throttle_doctor.remediation.prices import LIST_PRICES
from throttle_doctor.risks import checks
from throttle_doctor.risks.assessment import build_ranked_risks, check_table
from throttle_doctor.risks.usage import Peak, TableUsage


@st.composite
def generate_shortages(draw):
    """Generate (evidence, requirement, limit) for a scope whose limit is below its traffic."""
    scope = draw(st.sampled_from([READS, WRITES, INDEX_READS, INDEX_WRITES]))
    limit = draw(st.sampled_from([5, 150, 1_200, 3_500, 30_000]))
    peak = limit * draw(st.sampled_from([1.5, 2, 4]))
    demand = {START: limit / 2, -20: peak}
    kind = draw(st.sampled_from(["fixed", "scaled", "capped"]))
    load = {
        "fixed": ScriptedLoad(demand, capacity=limit),
        "scaled": ScriptedLoad(demand, capacity=limit, scaling=(max(1, limit // 3), limit)),
        "capped": ScriptedLoad(demand, on_demand_max=limit, warm=max(limit, 4_000) + 1),
    }[kind]
    # Give the table enough capacity for its index's writes, so that only this scope has a requirement.
    assume(scope != INDEX_WRITES or limit < 30_000)
    others = {WRITES: ScriptedLoad(0, capacity=40_000, warm=40_000)} if scope == INDEX_WRITES else {}
    evidence = simulate_incident(
        load,
        scope,
        others,
        indexes=("by-status",) if scope.index else (),
        on_demand=kind == "capped",
        account_used_percent=draw(st.sampled_from([5, 90, 100])),
        replica_regions=draw(st.sampled_from([(), ("us-east-1",)])),
        minutes=40,
    )
    return evidence, CapacityRequirement(scope, peak), limit


def get_diagnose_remedies(evidence, requirement):
    def override_requirement(scope, peak, max_peak, strategy):
        return requirement._replace(strategy=strategy)

    with mock.patch.object(capacity_checks, "CapacityRequirement", override_requirement):
        [finding] = diagnose_table(evidence)
    return finding.remedies


def get_audit_remedies(evidence, requirement, limit):
    usage = TableUsage(evidence, {requirement.scope: Peak(limit, 0, limit)})
    with mock.patch.object(checks, "_compute_requirement", lambda _: requirement):
        [risk] = (
            candidate
            for candidate in build_ranked_risks([check_table(usage, LIST_PRICES)], (), LIST_PRICES)
            if candidate.peak
        )
    return risk.remedies


def get_plan_remedies(evidence, requirement):
    rate = (
        {"reads": 2 * requirement.peak}
        if requirement.scope.direction == "read"
        else {"writes": requirement.peak}
    )
    load = PlannedLoad(
        **rate, item_bytes=100, read_index=requirement.scope.index if "reads" in rate else None, on_top=False
    )
    return plan_launch(TableUsage(evidence, {}), load, LIST_PRICES).remedies


@settings(max_examples=120)
@given(generate_shortages())
def test_diagnose_audit_and_plan_give_same_changes_for_same_requirement(shortage_case):
    evidence, requirement, limit = shortage_case
    planned_changes = exclude_mode_switches(get_plan_remedies(evidence, requirement))[0].changes
    audit_remedies = exclude_mode_switches(get_audit_remedies(evidence, requirement, limit))
    diagnose_remedies = get_diagnose_remedies(evidence, requirement)

    # diagnose and plan use the immediate strategy. audit lets auto scaling or on-demand grow gradually.
    immediate_changes, gradual_changes = (
        plan_changes(evidence, [requirement._replace(strategy=strategy)]) for strategy in (IMMEDIATE, GRADUAL)
    )
    assert planned_changes == immediate_changes
    assert audit_remedies[0].changes == gradual_changes
    offered_changes = [remedy.changes for remedy in diagnose_remedies]
    if immediate_changes.immediate_capacity_changes and not immediate_changes.has_quota_request:
        assert immediate_changes in offered_changes
    # With either strategy, all three request the same quotas, with the same values.
    for changes in (
        audit_remedies[0].changes,
        *(change_set for change_set in offered_changes if change_set.has_quota_request),
    ):
        assert get_quota_requests(changes) == get_quota_requests(planned_changes)
    assert any(
        get_quota_requests(change_set) == get_quota_requests(planned_changes)
        for change_set in offered_changes
    )


def exclude_mode_switches(remedies):
    """Drop billing mode switches, whose rank depends on a cost that each command estimates differently."""
    return [remedy for remedy in remedies if not remedy.changes.has_mode_switch]


def get_quota_requests(changes):
    return {change for change in changes.now if isinstance(change, RaiseQuota)}


def collect_integers(value):
    if isinstance(value, dict):
        return set().union(*map(collect_integers, value.values()))
    if isinstance(value, list):
        return set().union(*map(collect_integers, value))
    return {value} if isinstance(value, int) else set()


def list_value_changes(change, evidence):
    """Return (old, new) for each value that `change` sets. `old` is None if the change cannot be undone."""
    match change:
        case SetCapacity(scope, units):
            return [(evidence.table.get_throughput(scope).provisioned, units)]
        case SetOnDemandMax(scope, units):
            return [(evidence.table.get_throughput(scope).on_demand_max, units)]
        case SetScaling(scope, minimum, maximum):
            before, capacity = (
                evidence.find_scalable_target(scope),
                evidence.table.get_throughput(scope).provisioned,
            )
            old_bounds = (before.minimum, before.maximum) if before else (capacity, capacity)
            return [
                (old_value, new_value)
                for old_value, new_value in zip(old_bounds, (minimum, maximum), strict=True)
                if old_value != new_value
            ]
        case PreWarm(_, units) | RaiseQuota(_, _, units):
            return [(None, units)]
    return []


@settings(max_examples=120)
@given(generate_shortages())
def test_remedy_title_calls_undo_and_cost_agree(shortage_case):
    evidence, requirement, limit = shortage_case
    for remedy in (
        *get_diagnose_remedies(evidence, requirement),
        *get_audit_remedies(evidence, requirement, limit),
        *get_plan_remedies(evidence, requirement),
    ):
        text = " ".join([remedy.title, *remedy.details])
        sent_values, restored_values = (
            collect_integers([call.params for call in calls]) for calls in (remedy.calls, remedy.undo)
        )
        for change in remedy.changes.all_changes:
            for before, after in list_value_changes(change, evidence):
                assert re.search(rf"(?<![\d,]){format_number(after)}(?!,?\d)", text)
                assert after in sent_values
                assert before is None or before in restored_values
        assert remedy.cost is None or remedy.cost.monthly >= 0 or remedy.changes.has_mode_switch
        match remedy.changes.all_changes:
            case [SetCapacity(scope, units)]:
                added = units - evidence.table.get_throughput(scope).provisioned
                price = LIST_PRICES.get_provisioned_monthly_price(evidence.table, scope.direction)
                assert remedy.cost.monthly == pytest.approx(added * price, abs=0.01)
        if pre_warms := [change for change in remedy.changes.all_changes if isinstance(change, PreWarm)]:
            added = pre_warms[-1].units - evidence.table.get_throughput(requirement.scope).warm
            price = LIST_PRICES.get_warm_unit_price(evidence.table, requirement.scope.direction)
            assert (remedy.cost_after_quota or remedy.cost).one_off == pytest.approx(added * price, abs=0.01)
            assert "Warm" not in f"{remedy.make_it_last} {remedy.infrastructure}"
        assert not re.search(r"between ([\d,]+) and \1\b", text)
