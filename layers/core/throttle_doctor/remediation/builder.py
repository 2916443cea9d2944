"""Builds a remedy's text, calls, undo calls and snippets, all from the same planned changes."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from throttle_doctor.formatting import format_list
from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    EnableInsights,
    LimitConcurrency,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence, cache_per_evidence
from throttle_doctor.model.remedy import Remedy, ReplayEstimate
from throttle_doctor.remediation.apply_changes import apply_changes
from throttle_doctor.remediation.calls import build_calls, build_undo_calls
from throttle_doctor.remediation.cautions import iter_cautions
from throttle_doctor.remediation.cost import PeakRates, add_job_cost, compare_billing_modes, estimate_cost
from throttle_doctor.remediation.formatting import format_remedy_text
from throttle_doctor.remediation.infrastructure import render_snippets
from throttle_doctor.remediation.planner.cost_optimization import compute_permanent_changes, plan_step_down
from throttle_doctor.remediation.planner.requirement import CapacityRequirement
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import RemedyProposal


def build_remedy(
    proposal: RemedyProposal,
    changes: ChangeSet,
    evidence: Evidence,
    prices: Prices,
    *,
    peaks: PeakRates | None = None,
    replay: ReplayEstimate | None = None,
    is_updating: bool = False,
) -> Remedy:
    """Return the remedy that makes `changes`.

    Set `is_updating` if another remedy may leave the table updating.
    """
    title, steps = format_remedy_text(proposal, changes, evidence)
    cautions = (line for change in changes.all_changes for line in iter_cautions(change, evidence))
    immediate_changes = ChangeSet(
        tuple(change for change in changes.now if not isinstance(change, RaiseQuota))
    )
    peaks = peaks or {}
    cost = estimate_cost(immediate_changes, evidence, peaks, prices)
    return replace(
        _build_base_remedy(evidence, changes, proposal.step_down_requirements, is_updating),
        title=title,
        details=_deduplicate_lines([*steps, *proposal.details]),
        cautions=_deduplicate_lines([*proposal.cautions, *cautions]),
        cost=add_job_cost(cost, proposal.job_hours) if cost and proposal.job_hours else cost,
        cost_after_quota=estimate_cost(changes, evidence, peaks, prices) if changes.after_quota else None,
        cost_basis=_format_cost_basis(changes, evidence, prices),
        replay=replay,
        from_origin=proposal.from_origin,
    )


@cache_per_evidence
def _build_base_remedy(
    evidence: Evidence,
    changes: ChangeSet,
    step_down_requirements: tuple[CapacityRequirement, ...],
    is_updating: bool,
) -> Remedy:
    """Return a remedy with only its calls and snippets.

    This is cached, since each of a table's findings may offer the same billing mode switch of all its
    indexes.
    """
    step_down_changes = plan_step_down(evidence, changes, step_down_requirements)
    permanent_changes = compute_permanent_changes(evidence, changes, step_down_changes)
    evidence_after = apply_changes(changes.all_changes, evidence)
    changes_table = any(not isinstance(change, LimitConcurrency) for change in permanent_changes.all_changes)
    return Remedy(
        title="",
        changes=changes,
        calls=build_calls(changes, evidence, is_updating=is_updating),
        step_down=build_calls(step_down_changes, evidence_after) if step_down_changes.now else (),
        undo=build_undo_calls(changes, evidence),
        make_it_last=_format_infrastructure_reminder(permanent_changes, evidence),
        infrastructure=render_snippets(permanent_changes, evidence) if changes_table else None,
    )


def _deduplicate_lines(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(lines))


def _format_cost_basis(changes: ChangeSet, evidence: Evidence, prices: Prices) -> str | None:
    if changes.has_mode_switch and (comparison := compare_billing_modes(evidence, prices)).traffic_duration:
        return str(comparison)
    return None


def _format_infrastructure_reminder(changes: ChangeSet, evidence: Evidence) -> str | None:
    setting_names = _deduplicate_lines(
        name for change in changes.all_changes for name in _iter_setting_names(change, evidence)
    )
    if not setting_names:
        return None
    stack = evidence.owner.stack
    if stack and evidence.table.is_multi_account:  # CloudFormation cannot change its synchronized settings
        return None
    location = f"the code of stack {stack}" if stack else "your infrastructure code"
    return f"set {format_list(setting_names)} in {location}, or the next deploy may revert it."


def _iter_setting_names(change: Change, evidence: Evidence) -> Iterator[str]:
    """Yield the CloudFormation names of the settings that `change` sets.

    Warm throughput is omitted: it grows automatically, so a pinned value becomes stale.
    """
    match change:
        case SetCapacity(scope):
            yield f"{scope.direction.title()}CapacityUnits"
        case SetScaling(scope, minimum, maximum):
            scaling = evidence.find_scalable_target(scope)
            if not scaling or scaling.lacks_policy:
                yield "the scalable target and its policy"
                return
            if minimum != scaling.minimum:
                yield "MinCapacity"
            if maximum != scaling.maximum:
                yield "MaxCapacity"
            if scaling.scale_out_suspended:
                yield "SuspendedState"
        case SetPolicy(scope, policy):
            scaling = evidence.find_scalable_target(scope)
            yield (
                "TargetValue"
                if scaling and scaling.target_utilization != policy.target
                else "ScaleInCooldown"
            )
        case ScheduleScaling():
            yield "ScheduledActions"
        case SetOnDemandMax(scope):
            yield f"Max{scope.direction.title()}RequestUnits"
        case SwitchToOnDemand():
            yield "BillingMode"
        case EnableInsights():
            yield "ContributorInsightsSpecification"
