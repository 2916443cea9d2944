"""Runs the checks on each table, then converts all the matches into ranked risks with remedies.

Remedies are built only after the whole Region is checked, because its tables share the account-level quota
and any request to increase it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from msgspec.structs import replace

from throttle_doctor.formatting import format_count, format_number
from throttle_doctor.model.changes import ChangeSet, SetCapacity
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_datetime
from throttle_doctor.remediation.builder import build_remedy
from throttle_doctor.remediation.capacity_model import ProvisionedModel, build_capacity_model
from throttle_doctor.remediation.planner.account_quota import (
    CapacityGrowth,
    compute_total_growth,
    get_account_quota,
)
from throttle_doctor.remediation.planner.merge import (
    QuotaRequests,
    apply_shared_quota_requests,
    find_largest_quota_requests,
)
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import RemedyProposal, merge_proposals
from throttle_doctor.risks.account_quota import QuotaCheckResult, compute_total_provisioned
from throttle_doctor.risks.billing_mode import should_switch_to_on_demand
from throttle_doctor.risks.checks import evaluate_at_measured_peak
from throttle_doctor.risks.context import HIGH_UTILIZATION, CheckContext, CheckMatch, CheckResult, Evaluator
from throttle_doctor.risks.report import Risk, build_risk_id, format_diagnose_command
from throttle_doctor.risks.usage import TableUsage

_SHARED_REQUEST_NOTE = (
    "Another risk needs more of the same quota, so the request asks for that. Make it once."
)


def check_table(
    table_usage: TableUsage, prices: Prices, evaluate: Evaluator = evaluate_at_measured_peak
) -> list[CheckMatch]:
    return _prioritize_on_demand_switch(check_scopes(table_usage, evaluate), prices)


def check_scopes(table_usage: TableUsage, evaluate: Evaluator) -> list[CheckMatch]:
    """Return at most one match per scope of the table, most severe first."""
    evidence, table_writes = table_usage.evidence, CapacityScope(None, WRITE)
    matches = []
    table_write_changes = ChangeSet()
    # The base table comes first, as its indexes must keep up with its remedy.
    for scope in evidence.table.scopes:
        context = CheckContext(
            table_usage,
            scope,
            table_write_maximum=_get_scaling_maximum(evidence, table_writes, table_write_changes),
        )
        if check_match := evaluate(context):
            matches.append(check_match)
            if scope == table_writes and check_match.result.proposals:
                table_write_changes = check_match.result.proposals[0].plan_changes(evidence)
    return sorted(
        matches, key=lambda check_match: (-check_match.result.severity.rank, -check_match.context.utilization)
    )


def _prioritize_on_demand_switch(matches: list[CheckMatch], prices: Prices) -> list[CheckMatch]:
    """Move the switch to on-demand to the front of each match's proposals, if it is the better remedy.

    One switch fixes every scope that offers it, so it is compared with all their capacity remedies combined.
    """
    matches_with_switch = [
        check_match
        for check_match in matches
        if any(proposal.changes.has_mode_switch for proposal in check_match.result.proposals)
    ]
    if not matches_with_switch:
        return matches
    context = matches_with_switch[0].context
    table_usage, multiplier = context.table_usage, context.multiplier or 1
    capacity_changes = merge_proposals(
        [check_match.result.proposals[0] for check_match in matches_with_switch]
    ).plan_changes(table_usage.evidence)
    peaks = {scope: peak.rate * multiplier for scope, peak in table_usage.peaks.items()}
    if not should_switch_to_on_demand(
        table_usage.evidence, capacity_changes, peaks, prices, is_peak_sustained=False
    ):
        return matches

    def move_switch_first(check_match: CheckMatch) -> CheckMatch:
        proposals = sorted(
            check_match.result.proposals, key=lambda proposal: not proposal.changes.has_mode_switch
        )
        return check_match._replace(result=check_match.result._replace(proposals=proposals))

    return list(map(move_switch_first, matches))


def _get_scaling_maximum(evidence: Evidence, scope: CapacityScope, changes: ChangeSet) -> int | None:
    """Return the auto scaling maximum of `scope` after `changes`, or None if it has no range to scale in."""
    settings = build_capacity_model(changes.all_changes, evidence, scope)
    return (
        settings.maximum
        if isinstance(settings, ProvisionedModel) and settings.minimum < settings.maximum
        else None
    )


def build_ranked_risks(
    matches_by_table: Sequence[Sequence[CheckMatch]],
    quota_results: Sequence[QuotaCheckResult],
    prices: Prices,
) -> list[Risk]:
    """Return the risks of all tables and of the account, with remedies, in the order of `rank_risks`."""
    risks_by_table, account_risks = build_risks_by_table(matches_by_table, quota_results, prices)
    return rank_risks([*(risk for risks in risks_by_table for risk in risks), *account_risks])


def build_risks_by_table(
    matches_by_table: Sequence[Sequence[CheckMatch]],
    quota_results: Sequence[QuotaCheckResult],
    prices: Prices,
) -> tuple[list[list[Risk]], list[Risk]]:
    """Return a list of risks for each entry of `matches_by_table`, and the account-level risks."""
    primary_proposals = [
        (check_match.context.evidence, proposal)
        for matches in matches_by_table
        for check_match in matches
        for proposal in check_match.result.proposals[:1]
    ]
    growth = sum(
        (compute_total_growth(evidence, proposal.requirements) for evidence, proposal in primary_proposals),
        CapacityGrowth(),
    )
    requests = find_largest_quota_requests(
        [
            *(proposal.plan_changes(evidence, growth) for evidence, proposal in primary_proposals),
            ChangeSet(tuple(quota_result.request for quota_result in quota_results)),
        ]
    )
    risks_by_table = [
        list(_build_table_risks(matches, growth, requests, prices)) if matches else []
        for matches in matches_by_table
    ]
    account_risks = [_build_account_risk(quota_result, requests, prices) for quota_result in quota_results]
    return risks_by_table, account_risks


def rank_risks(risks: Iterable[Risk]) -> list[Risk]:
    return sorted(risks, key=_RiskSortKey.from_risk)


class _RiskSortKey(NamedTuple):
    """Sort key for risks. The lowest key is the most urgent."""

    breaks_at: float
    negated_severity: int
    has_not_throttled: bool
    negated_utilization: float
    table: str

    @classmethod
    def from_risk(cls, risk: Risk) -> Self:
        utilization = (risk.peak or 0) / (risk.capacity or 1)
        return cls(
            risk.breaks_at or 0, -risk.severity.rank, not risk.throttle_events, -utilization, risk.table or ""
        )


def _build_table_risks(
    matches: Sequence[CheckMatch], growth: CapacityGrowth, requests: QuotaRequests, prices: Prices
) -> Iterator[Risk]:
    evidence = matches[0].context.evidence
    peaks = {check_match.context.scope: check_match.context.peak.rate for check_match in matches}

    def build_shared_remedy(proposal: RemedyProposal, is_table_updating: bool = False) -> Remedy:
        proposal, changes = _apply_shared_quota_requests(
            proposal, proposal.plan_changes(evidence, growth), requests
        )
        return build_remedy(proposal, changes, evidence, prices, peaks=peaks, is_updating=is_table_updating)

    unmerged_primary_proposals = {
        check_match.context.scope: check_match.result.proposals[0]
        for check_match in matches
        if check_match.result.proposals
    }

    def merge_alternative(scope: CapacityScope, alternative: RemedyProposal) -> RemedyProposal:
        return _merge_read_write_proposals(evidence, unmerged_primary_proposals | {scope: alternative})[scope]

    primary_proposals = _merge_read_write_proposals(evidence, unmerged_primary_proposals)
    primary_remedies: dict[RemedyProposal, Remedy] = {}
    for proposal in dict.fromkeys(primary_proposals.values()):
        # A user may run the remedies in sequence, and DynamoDB accepts only one table update at a time.
        is_table_updating = any(
            call.service == "dynamodb"
            for earlier_remedy in primary_remedies.values()
            for call in earlier_remedy.calls
        )
        primary_remedies[proposal] = build_shared_remedy(proposal, is_table_updating)
    for context, risk_type, result in matches:
        primary = [primary_remedies[primary_proposals[context.scope]]] if result.proposals else []
        alternatives = (merge_alternative(context.scope, alternative) for alternative in result.proposals[1:])
        yield _build_risk(context, risk_type, result, (*primary, *map(build_shared_remedy, alternatives)))


def _apply_shared_quota_requests(
    proposal: RemedyProposal, changes: ChangeSet, requests: QuotaRequests
) -> tuple[RemedyProposal, ChangeSet]:
    """Raise the quota requests in `changes` to the Region-wide `requests`, and add a note if any changed."""
    shared_changes = apply_shared_quota_requests(changes, requests)
    if shared_changes != changes:
        proposal = replace(proposal, details=(*proposal.details, _SHARED_REQUEST_NOTE))
    return proposal, shared_changes


def _merge_read_write_proposals(
    evidence: Evidence, proposals: dict[CapacityScope, RemedyProposal]
) -> dict[CapacityScope, RemedyProposal]:
    """Merge the read and write proposals of each table or index on which provisioned capacity is set.

    UpdateTable sets read and write capacity together, so separate calls would revert each other.
    """
    merged = dict(proposals)
    for index in {scope.index for scope in proposals}:
        index_proposals = {scope: proposal for scope, proposal in proposals.items() if scope.index == index}
        change_sets = [proposal.plan_changes(evidence) for proposal in index_proposals.values()]
        sets_capacity = any(
            isinstance(change, SetCapacity) for change_set in change_sets for change in change_set.all_changes
        )
        if sets_capacity and all(
            change_set.all_changes and not change_set.has_mode_switch for change_set in change_sets
        ):
            merged |= dict.fromkeys(index_proposals, merge_proposals(list(index_proposals.values())))
    return merged


def _build_account_risk(result: QuotaCheckResult, requests: QuotaRequests, prices: Prices) -> Risk:
    evidence, direction = result.evidence, result.request.direction
    ref, quota = evidence.table.ref, get_account_quota(evidence, direction)
    single_region_evidence = replace(evidence, table=replace(evidence.table, replica_regions=()))
    proposal, changes = _apply_shared_quota_requests(RemedyProposal(), ChangeSet((result.request,)), requests)
    return Risk(
        id=build_risk_id(ref.region, CapacityScope(None, direction), "account_quota"),
        account=ref.account,
        region=ref.region,
        table=None,
        index=None,
        direction=direction,
        risk="account_quota",
        severity=result.severity,
        headline=result.headline,
        why=(
            f"All provisioned tables and indexes in the Region share {format_number(quota)} "
            f"{direction.unit}. Once that is used up, none of them can scale out.",
        ),
        peak=round(compute_total_provisioned(evidence, direction), 1),
        capacity=quota,
        breaks_at=result.breaks_at,
        remedies=(build_remedy(proposal, changes, single_region_evidence, prices),),
    )


def _build_risk(
    context: CheckContext, risk_type: str, result: CheckResult, remedies: tuple[Remedy, ...]
) -> Risk:
    ref, reasons, command = context.evidence.table.ref, result.reasons, None
    event_count = round(sum(context.metrics.past_throttle_events.values())) if context.throttles else 0
    if context.throttles:
        worst_window = max(context.throttles, key=context.throttles.__getitem__)
        is_near_limit = context.measured_peak.rate >= HIGH_UTILIZATION * context.limit.units
        demand_caveat = " Demand may have been higher than what was served." if is_near_limit else ""
        reasons = [
            *reasons,
            f"It had {format_count(event_count, 'throttle event')}, "
            f"most at {context.format_time(worst_window)}.{demand_caveat}",
        ]
        command = format_diagnose_command(context.evidence, worst_window)
    return Risk(
        id=build_risk_id(ref.name, context.scope, risk_type),
        account=ref.account or None,
        region=ref.region or None,
        table=ref.name,
        index=context.scope.index,
        direction=context.scope.direction,
        risk=risk_type,
        severity=result.severity,
        headline=result.headline,
        why=tuple(reasons),
        peak=round(context.measured_peak.rate, 1) if context.table_usage.peaks else None,
        peak_at=None if context.peak.at is None else to_datetime(context.peak.at),
        capacity=result.limit or context.limit.units,
        breaks_at=result.breaks_at,
        throttle_events=event_count,
        diagnose=command,
        remedies=remedies,
    )
