"""Proposes ways to prepare a table for a load: raise capacity now, ramp up, or switch to on-demand."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.formatting import format_estimate
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import (
    ON_DEMAND_GROWTH_MINUTES,
    ON_DEMAND_PEAK_MULTIPLE,
    SCALE_OUT_AFTER_MINUTES,
)
from throttle_doctor.plan.headroom import Headroom
from throttle_doctor.remediation.capacity_model import SCALING_DELAY_MINUTES
from throttle_doctor.remediation.cost import PeakRates
from throttle_doctor.remediation.planner.account_quota import (
    compute_growth,
    compute_headroom_share,
    compute_total_growth,
)
from throttle_doctor.remediation.planner.limits import LimitType, get_active_scaling
from throttle_doctor.remediation.planner.planner import requires_autoscaling
from throttle_doctor.remediation.planner.requirement import GRADUAL, CapacityRequirement
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import (
    RemedyProposal,
    build_step_down_requirements,
    propose_on_demand,
)
from throttle_doctor.risks.billing_mode import can_switch_to_on_demand, should_switch_to_on_demand

# One scale-out cycle, plus a few minutes for its metrics to be published.
SCALING_STEP_MINUTES = SCALE_OUT_AFTER_MINUTES + SCALING_DELAY_MINUTES + 3


class Ramp(Struct, frozen=True):
    """A gradual increase from the fraction `start` of the load, multiplied by `factor` at each step."""

    start: float
    factor: float
    step_minutes: int
    minutes: int

    def __str__(self) -> str:
        growth_phrase = (
            "double it" if self.factor == ON_DEMAND_PEAK_MULTIPLE else f"raise it by {self.factor - 1:.0%}"
        )
        duration = f"{self.minutes} minutes" if self.minutes < 120 else f"{self.minutes / 60:.3g} hours"
        return (
            f"start at {format_estimate(100 * self.start)}% of the load, "
            f"and {growth_phrase} every {self.step_minutes} minutes. That reaches the full load in {duration}"
        )


def compute_ramp(evidence: Evidence, headrooms: Sequence[Headroom]) -> Ramp | None:
    """Return a ramp that stays within the limits that rise automatically.

    Return None if the load exceeds no such limit, or if current traffic already fills one.
    """
    exceeded_soft_limits = [
        headroom
        for headroom in headrooms
        if headroom.limit.is_elastic and headroom.supported_load_fraction < 1
    ]
    start = min((headroom.supported_load_fraction for headroom in exceeded_soft_limits), default=0)
    if not start:
        return None
    precision = 10 ** (math.floor(math.log10(start)) - 1)
    # Round down to the two digits that are displayed.
    start = round(math.floor(round(start / precision, 6)) * precision, 12)
    factor: float = ON_DEMAND_PEAK_MULTIPLE
    minutes = ON_DEMAND_GROWTH_MINUTES
    if targets := [
        scaling.target_utilization
        for headroom in exceeded_soft_limits
        if (scaling := get_active_scaling(evidence, headroom.scope))
    ]:
        # Auto scaling restores the target utilization, so each step can grow only by that margin.
        factor, minutes = math.floor(100 * 100 / max(targets)) / 100, SCALING_STEP_MINUTES
    return Ramp(start, factor, minutes, minutes * math.ceil(round(-math.log(start, factor), 6)))


def propose_launch_remedies(
    evidence: Evidence, requirements: Sequence[CapacityRequirement], ramp: Ramp | None
) -> list[RemedyProposal]:
    """Return the proposals that meet `requirements`, best first."""
    # A raised auto scaling minimum can be lowered after the launch, but fixed capacity must stay raised.
    scaled_requirements = (
        requirement for requirement in requirements if requires_autoscaling(evidence, requirement.scope)
    )
    immediate_proposal = RemedyProposal(
        requirements=tuple(requirements),
        step_down_requirements=build_step_down_requirements(scaled_requirements),
    )
    proposals = [immediate_proposal] if immediate_proposal.plan_changes(evidence).now else []
    if ramp:
        # The purpose of a ramp is to avoid pre-warming and a higher minimum.
        ramp_proposal = RemedyProposal(
            requirements=tuple(requirement._replace(strategy=GRADUAL) for requirement in requirements)
        )
        if ramp_proposal.plan_changes(evidence).now:
            proposals.append(
                replace(ramp_proposal, condition="to ramp up instead", details=(f"Then {ramp}.",))
            )
        else:
            proposals.append(RemedyProposal(f"change nothing, and ramp up: {ramp}"))
    return proposals


def add_on_demand_proposal(
    evidence: Evidence, proposals: list[RemedyProposal], peaks: PeakRates, prices: Prices
) -> list[RemedyProposal]:
    """Return `proposals` with a switch to on-demand, if one is possible: first if it is better, else last."""
    if not can_switch_to_on_demand(evidence, peaks):
        return proposals
    switch = propose_on_demand("It then takes this load at once.")
    if proposals and not should_switch_to_on_demand(
        evidence, proposals[0].plan_changes(evidence), peaks, prices, is_peak_sustained=True
    ):
        return [*proposals, switch]
    return [switch, *proposals]


def apply_shared_account_quota(evidence: Evidence, headrooms: Sequence[Headroom]) -> list[Headroom]:
    """Replace each scope's account quota headroom, which assumes that it grows alone, with its share."""
    # Every scope has exactly one TABLE_QUOTA entry.
    requirements = {
        headroom.scope: CapacityRequirement(headroom.scope, headroom.taken + headroom.planned)
        for headroom in headrooms
        if headroom.limit is LimitType.TABLE_QUOTA
    }
    growth = compute_total_growth(evidence, requirements.values())
    adjusted = []
    for headroom in headrooms:
        if headroom.limit is LimitType.TABLE_QUOTA and compute_growth(evidence, requirements[headroom.scope]):
            quota_share = compute_headroom_share(evidence, requirements[headroom.scope], growth)
            max_capacity = evidence.table.get_throughput(headroom.scope).provisioned + quota_share
            if max_capacity < headroom.capacity:
                adjusted.append(replace(headroom, limit=LimitType.ACCOUNT_QUOTA, capacity=int(max_capacity)))
        if headroom.limit is not LimitType.ACCOUNT_QUOTA:
            adjusted.append(headroom)
    return adjusted
