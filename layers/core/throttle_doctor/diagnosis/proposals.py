"""Builds the remedy proposals for a cause: increase the scope's capacity, or reduce its demand."""

from collections.abc import Iterator

from msgspec.structs import replace

from throttle_doctor.diagnosis import load_reduction, origin_remedies
from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.diagnosis.causes.key_remedies import address_to_caller
from throttle_doctor.diagnosis.job_remedies import build_job_proposals
from throttle_doctor.formatting import format_estimate
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND
from throttle_doctor.model.origin import LoadKind, Origin
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import HOUR
from throttle_doctor.remediation.capacity_model import OnDemandModel, build_capacity_model
from throttle_doctor.remediation.planner.account_quota import compute_account_headroom, compute_growth
from throttle_doctor.remediation.planner.cost_optimization import (
    PeakWindow,
    plan_lower_target,
    plan_scheduled_scaling,
)
from throttle_doctor.remediation.planner.requirement import (
    GRADUAL_WITH_AUTOSCALING,
    IMMEDIATE,
    CapacityRequirement,
    compute_required_units,
)
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import (
    ON_DEMAND_QUOTA_NOTE,
    RemedyProposal,
    build_step_down_requirements,
    propose_on_demand,
)
from throttle_doctor.symptoms.demand import Demand
from throttle_doctor.symptoms.symptom import Symptom

_GRADUAL_SCALING_DETAIL = "Auto scaling climbs in steps of some minutes each, and comes down by itself."
_NEW_PEAK_DETAIL = (
    "That is a new peak, so DynamoDB may have to add partitions. It can take much longer than a minute."
)
_HOURLY_DECREASE_CAUTION = "Coming down every hour uses all the decreases that DynamoDB allows."


def build_proposals(
    symptom: Symptom,
    cause_match: CauseMatch,
    origin: Origin,
    blocked_demands: dict[CapacityScope, Demand],
    prices: Prices,
) -> list[RemedyProposal]:
    """Return the proposals in the order of preference that applies if all work and cost the same."""
    requirement = cause_match.requirement
    cause_proposals = [
        address_to_caller(proposal, symptom, cause_match, origin) for proposal in cause_match.proposals
    ]
    if not requirement:
        return cause_proposals
    if origin.kind is LoadKind.JOB:
        return build_job_proposals(symptom, origin, requirement, cause_match.capacity or 0, prices)

    increase_proposals = list(_propose_capacity_increases(symptom, requirement, origin, blocked_demands))
    if revert_proposal := origin_remedies.propose_revert(symptom, requirement, increase_proposals[0]):
        increase_proposals = [
            revert_proposal,
            *(replace(proposal, is_fallback=True) for proposal in increase_proposals),
        ]
    if cause_match.is_bursty or symptom.capped_rate is None or origin.kind is LoadKind.FAILED_CONDITIONS:
        increase_proposals = [replace(proposal, is_replayable=False) for proposal in increase_proposals]
    if origin.kind is LoadKind.BACKFILL:  # the metrics do not show a backfill's true demand either
        return [replace(proposal, is_replayable=False) for proposal in increase_proposals]
    if origin.kind is LoadKind.FAILED_CONDITIONS:
        return [
            load_reduction.propose_less_polling(origin),
            *(replace(proposal, is_fallback=True) for proposal in increase_proposals),
            *cause_proposals,
        ]
    item_size_proposals = (
        [load_reduction.propose_smaller_items(symptom)] if origin.kind is LoadKind.LARGER_ITEMS else []
    )
    return [*increase_proposals, *item_size_proposals, *cause_proposals]


def _propose_capacity_increases(
    symptom: Symptom,
    requirement: CapacityRequirement,
    origin: Origin,
    blocked_demands: dict[CapacityScope, Demand],
) -> Iterator[RemedyProposal]:
    evidence = symptom.evidence
    blocked_requirements = list(_iter_blocked_requirements(symptom, requirement, blocked_demands))
    details = tuple(
        f"Once the index has room, {other.scope.resource_label} would throttle too."
        for other in blocked_requirements
    )
    # Do not step down after a recurring peak, or when a setting changed and the traffic did not.
    is_temporary = symptom.is_ongoing and not symptom.recurrence and origin.kind is not LoadKind.SETTINGS
    requirements = (requirement, *blocked_requirements)
    immediate_proposal = RemedyProposal(
        requirements=requirements,
        details=details,
        step_down_requirements=build_step_down_requirements(requirements) if is_temporary else (),
    )
    if evidence.table.on_demand:
        yield _add_load_shedding(symptom, immediate_proposal)
        return
    if origin.kind is LoadKind.BACKFILL:
        yield load_reduction.propose_backfill_capacity(symptom, immediate_proposal)
    else:
        new_peak_details = (
            (_NEW_PEAK_DETAIL,) if symptom.is_ongoing and _is_new_peak(symptom, requirement) else ()
        )
        yield _add_load_shedding(symptom, replace(immediate_proposal, details=(*new_peak_details, *details)))

    # During throttling, these act too slowly or cannot correct an underestimate. Afterwards, cost decides.
    is_fallback = symptom.is_ongoing
    fixed_requirement = requirement._replace(strategy=IMMEDIATE)
    gradual_requirement = requirement._replace(strategy=GRADUAL_WITH_AUTOSCALING)
    yield RemedyProposal(
        requirements=(fixed_requirement, *blocked_requirements), details=details, is_fallback=is_fallback
    )
    if requirement.strategy.enables_autoscaling:
        yield RemedyProposal(
            requirements=(gradual_requirement, *blocked_requirements),
            details=(_GRADUAL_SCALING_DETAIL, *details),
            is_fallback=is_fallback,
        )
    yield from _propose_for_next_peak(symptom, requirement)

    account_headroom = compute_account_headroom(evidence, requirement.scope.direction)
    exceeds_account_quota = compute_growth(evidence, requirement) > account_headroom
    quota_details = (ON_DEMAND_QUOTA_NOTE,) if exceeds_account_quota else ()
    # A switch is ranked by its cost at past traffic, which says little while the higher load continues.
    is_load_high = symptom.is_ongoing or _has_load_persisted(symptom)
    yield propose_on_demand(*quota_details, is_fallback=is_load_high and not symptom.recurrence)


def _has_load_persisted(symptom: Symptom) -> bool:
    """Return whether the latest complete minute served at least the rate at which the scope was throttled."""
    traffic = symptom.traffic
    latest_rate = next(
        (rate for m, rate in reversed(traffic.rate.items()) if traffic.is_minute_complete(m)), 0
    )
    return symptom.capped_rate is not None and latest_rate >= symptom.capped_rate


def _is_new_peak(symptom: Symptom, requirement: CapacityRequirement) -> bool:
    """Return whether `requirement` exceeds both one partition and the scope's highest capacity so far.

    On a provisioned table, warm throughput records that highest capacity.
    """
    throughput = symptom.current_throughput
    partition_limit = PARTITION_UNITS_PER_SECOND[requirement.scope.direction]
    available_units = max(throughput.warm or 0, throughput.provisioned, partition_limit)
    return compute_required_units(requirement.peak) > available_units


def _iter_blocked_requirements(
    symptom: Symptom, requirement: CapacityRequirement, blocked_demands: dict[CapacityScope, Demand]
) -> Iterator[CapacityRequirement]:
    """Yield requirements for the scopes that would throttle once this index has enough capacity.

    Auto scaling lowers their capacity while back pressure blocks writes, and would be slow to restore it.
    """
    # The same margin as the index.
    margin = max(1, requirement.peak / (symptom.demand.likely_peak or requirement.peak or 1))
    for scope, demand in blocked_demands.items():
        model = build_capacity_model((), symptom.evidence, scope)
        limit = (
            min(model)
            if isinstance(model, OnDemandModel)
            else symptom.table.get_throughput(scope).provisioned
        )
        if (peak := min(margin * demand.likely_peak, demand.high_peak)) > limit:
            yield CapacityRequirement(scope, peak, demand.high_peak)


def _add_load_shedding(symptom: Symptom, proposal: RemedyProposal) -> RemedyProposal:
    """Add load shedding to `proposal` if demand exceeds the per-table quota, which takes days to raise."""
    quota = symptom.evidence.get_table_quota(symptom.scope.direction)
    if not symptom.is_ongoing or proposal.requirements[0].peak < quota:
        return proposal
    shedding_proposal = load_reduction.propose_load_shedding(symptom, quota)
    return replace(
        proposal, action=shedding_proposal.action, details=(*shedding_proposal.details, *proposal.details)
    )


def _propose_for_next_peak(symptom: Symptom, requirement: CapacityRequirement) -> Iterator[RemedyProposal]:
    """Yield a schedule and a lower utilization target, where they apply.

    Neither helps during the current peak.
    """
    evidence, recurrence, baseline_rate = symptom.evidence, symptom.recurrence, symptom.baseline.rate
    if recurrence:
        is_hourly = recurrence.interval == HOUR
        yield RemedyProposal(
            changes=plan_scheduled_scaling(
                evidence,
                requirement,
                PeakWindow(recurrence.start, recurrence.duration_minutes, recurrence.interval),
            ),
            details=(f"That covers the peak {recurrence}.",),
            cautions=(_HOURLY_DECREASE_CAUTION,) if is_hourly else (),
            is_fallback=is_hourly or symptom.is_ongoing,
        )
    if baseline_rate and not symptom.is_ongoing:
        multiple_text = format_estimate(requirement.peak / baseline_rate)
        yield RemedyProposal(
            changes=plan_lower_target(evidence, requirement, baseline_rate),
            details=(
                f"That keeps room for {multiple_text} times the traffic of the moment, "
                "and costs less when it is quiet.",
            ),
        )
