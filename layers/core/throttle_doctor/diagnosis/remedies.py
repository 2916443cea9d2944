"""Builds the remedies for all of a table's findings: plans, ranks and merges them, and then formats them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from throttle_doctor.diagnosis import origin_remedies
from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.diagnosis.origin.traced_demand import compute_traced_demand
from throttle_doctor.diagnosis.proposals import build_proposals
from throttle_doctor.diagnosis.ranking import (
    RemedyCandidate,
    add_no_change_candidate,
    evaluate_proposal,
    rank_candidates,
)
from throttle_doctor.model.changes import PreWarm
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.origin import Origin
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.builder import build_remedy
from throttle_doctor.remediation.planner.account_quota import CapacityGrowth, compute_total_growth
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import RemedyProposal, merge_proposals
from throttle_doctor.symptoms.back_pressure import estimate_blocked_demand
from throttle_doctor.symptoms.demand import Demand
from throttle_doctor.symptoms.symptom import Symptom

# With more findings, only the most severe holds the combined remedy, and each other finding holds its own
# index's part. Repeating it in all of them would exceed the size limit of a stored item or an event.
MAX_FINDINGS_PER_SHARED_REMEDY = 6


class DiagnosedSymptom(NamedTuple):
    """One scope's primary symptom, with its cause and origin."""

    symptom: Symptom
    cause_match: CauseMatch
    origin: Origin
    is_low_severity: bool


class _ScopeAdvice(NamedTuple):
    scope: CapacityScope
    candidates: list[RemedyCandidate]  # best first
    demands: dict[CapacityScope, Demand]
    is_ongoing: bool = False

    @property
    def best_candidate(self) -> RemedyCandidate:
        return self.candidates[0]

    @property
    def changes_throughput(self) -> bool:
        return bool(
            self.best_candidate.changes.immediate_capacity_changes
            or self.best_candidate.changes.has_quota_request
        )

    @property
    def pre_warms(self) -> bool:
        return any(isinstance(change, PreWarm) for change in self.best_candidate.changes.all_changes)


def build_remedies(
    evidence: Evidence, diagnosed_symptoms: Sequence[DiagnosedSymptom], prices: Prices
) -> list[tuple[Remedy, ...]]:
    """Return the remedies for each of `diagnosed_symptoms`, best first.

    `diagnosed_symptoms` must be sorted most severe first. Findings that change throughput share one first
    remedy, to be run once.
    """
    shortages = [
        diagnosed
        for diagnosed in diagnosed_symptoms
        if diagnosed.cause_match.requirement and not diagnosed.cause_match.applied_fix
    ]
    # Ongoing throttling has priority for the account's headroom.
    urgent_shortages = [diagnosed for diagnosed in shortages if diagnosed.symptom.is_ongoing] or shortages
    growth = compute_total_growth(
        evidence,
        (
            diagnosed.cause_match.requirement
            for diagnosed in urgent_shortages
            if diagnosed.cause_match.requirement
        ),
    )
    advice = [
        _build_scope_advice(diagnosed, growth, prices, is_only_shortage=len(shortages) <= 1)
        for diagnosed in diagnosed_symptoms
    ]
    throughput_advice = [entry for entry in advice if entry.changes_throughput]
    # Do not bundle capacity for a load that has ended with the fix for ongoing throttling.
    throughput_advice = [entry for entry in throughput_advice if entry.is_ongoing] or throughput_advice
    primary_remedies: dict[CapacityScope, Remedy] = {}
    # A pre-warm is billed and irreversible, so it is never bundled with another finding's fix.
    groups = [
        [entry for entry in throughput_advice if entry.pre_warms is pre_warms] for pre_warms in (False, True)
    ]
    for group in filter(None, groups):
        primary_remedies |= _build_primary_remedies(evidence, group, growth, prices, is_updating=all(groups))
    # A billing mode switch is the same remedy for every scope, and its undo calls list them all.
    advice_with_switch = advice if len(advice) <= MAX_FINDINGS_PER_SHARED_REMEDY else advice[:1]

    def build_scope_remedies(scope_advice: _ScopeAdvice) -> tuple[Remedy, ...]:
        other_advice = [entry for entry in throughput_advice if entry is not scope_advice]
        includes_switch = any(entry is scope_advice for entry in advice_with_switch)
        candidates = (
            candidate
            for candidate in scope_advice.candidates[1:]
            if includes_switch or not candidate.changes.has_mode_switch
        )
        alternatives = (
            _build_alternative_remedy(evidence, scope_advice, candidate, other_advice, prices)
            for candidate in candidates
        )
        primary_remedy = primary_remedies.get(scope_advice.scope) or _build_alternative_remedy(
            evidence, scope_advice, scope_advice.best_candidate, other_advice, prices
        )
        return (
            primary_remedy,
            *(
                remedy
                for remedy in alternatives
                if not remedy.calls or remedy.changes != primary_remedy.changes
            ),
        )

    return list(map(build_scope_remedies, advice))


def _build_scope_advice(
    diagnosed: DiagnosedSymptom, growth: CapacityGrowth, prices: Prices, *, is_only_shortage: bool
) -> _ScopeAdvice:
    symptom, cause_match, origin, is_low_severity = diagnosed
    if cause_match.applied_fix:
        return _ScopeAdvice(
            symptom.scope,
            [RemedyCandidate(RemedyProposal(f"nothing more to do: {cause_match.applied_fix}"))],
            {},
        )
    blocked_demands = (
        estimate_blocked_demand(symptom.traffic, symptom.events, symptom.demand)
        if cause_match.requirement and symptom.has_back_pressure
        else {}
    )
    demands = {symptom.scope: symptom.demand, **blocked_demands} if symptom.events else {}
    if measured_demand := compute_traced_demand(symptom, origin):
        demands[symptom.scope] = measured_demand
        cause_match = origin_remedies.resize_requirement(measured_demand, symptom, cause_match)
    proposals = build_proposals(symptom, cause_match, origin, blocked_demands, prices)
    candidates = [evaluate_proposal(proposal, symptom.evidence, demands, growth) for proposal in proposals]
    ranked_candidates = rank_candidates(symptom, candidates, prices, is_only_shortage=is_only_shortage)
    return _ScopeAdvice(
        symptom.scope,
        add_no_change_candidate(symptom, cause_match, ranked_candidates, is_low_severity=is_low_severity),
        demands,
        symptom.is_ongoing,
    )


def _build_primary_remedies(
    evidence: Evidence,
    group: Sequence[_ScopeAdvice],
    growth: CapacityGrowth,
    prices: Prices,
    *,
    is_updating: bool,
) -> dict[CapacityScope, Remedy]:
    combined_remedy = _build_shared_remedy(evidence, group, growth, prices, is_updating=is_updating)
    if len(group) <= MAX_FINDINGS_PER_SHARED_REMEDY or combined_remedy.changes.has_mode_switch:
        return {entry.scope: combined_remedy for entry in group}
    by_index: defaultdict[str | None, list[_ScopeAdvice]] = defaultdict(list)
    for entry in group:
        by_index[entry.scope.index].append(entry)
    remedy_by_index = {
        index: _build_shared_remedy(evidence, index_advice, growth, prices, is_updating=True)
        for index, index_advice in by_index.items()
    }
    remedy_by_scope = {entry.scope: remedy_by_index[entry.scope.index] for entry in group}
    return remedy_by_scope | {group[0].scope: combined_remedy}


def _build_shared_remedy(
    evidence: Evidence,
    group: Sequence[_ScopeAdvice],
    growth: CapacityGrowth,
    prices: Prices,
    *,
    is_updating: bool,
) -> Remedy:
    if len(group) == 1:
        return _build_candidate_remedy(
            evidence, group[0].best_candidate, group[0].demands, prices, is_updating=is_updating
        )
    # A switch to on-demand makes the other findings' capacity changes unnecessary.
    switch_proposals = [
        entry.best_candidate.proposal for entry in group if entry.best_candidate.changes.has_mode_switch
    ]
    merged_proposal = merge_proposals(switch_proposals or [entry.best_candidate.proposal for entry in group])
    note = "Other findings on this table share these commands, so run them once."
    demands = {scope: demand for entry in group for scope, demand in entry.demands.items()}
    demands |= {entry.scope: entry.demands[entry.scope] for entry in group if entry.demands}
    candidate = evaluate_proposal(
        merge_proposals([RemedyProposal(details=(note,)), merged_proposal]), evidence, demands, growth
    )
    return _build_candidate_remedy(evidence, candidate, demands, prices, is_updating=is_updating)


def _build_alternative_remedy(
    evidence: Evidence,
    scope_advice: _ScopeAdvice,
    candidate: RemedyCandidate,
    other_advice: Sequence[_ScopeAdvice],
    prices: Prices,
) -> Remedy:
    """Return `candidate` as a remedy, merged with the other direction's fix, which it would revert."""
    same_index_advice = [
        entry
        for entry in other_advice
        if entry.scope.index == scope_advice.scope.index and entry.best_candidate.proposal.requirements
    ]
    demands = scope_advice.demands
    if same_index_advice and candidate.proposal.requirements and not evidence.table.on_demand:
        demands = demands | same_index_advice[0].demands
        candidate = evaluate_proposal(
            merge_proposals([candidate.proposal, same_index_advice[0].best_candidate.proposal]),
            evidence,
            demands,
            CapacityGrowth(),
        )
    return _build_candidate_remedy(evidence, candidate, demands, prices, is_updating=bool(other_advice))


def _build_candidate_remedy(
    evidence: Evidence,
    candidate: RemedyCandidate,
    demands: dict[CapacityScope, Demand],
    prices: Prices,
    *,
    is_updating: bool = False,
) -> Remedy:
    proposal, changes, replay = candidate
    peaks = {scope: demand.high_peak for scope, demand in demands.items()}
    return build_remedy(
        proposal, changes, evidence, prices, peaks=peaks, replay=replay, is_updating=is_updating
    )
