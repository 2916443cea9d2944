"""The account quota, which all provisioned tables and indexes in a Region share."""

import math
from collections import Counter
from collections.abc import Iterable

from throttle_doctor.model.evidence import Evidence, Quotas, cache_per_evidence
from throttle_doctor.model.limits import DEFAULT_ACCOUNT_QUOTA, Direction
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity
from throttle_doctor.remediation.planner.requirement import CapacityRequirement

# Other tables scale too, so the last percent of the account quota cannot be relied on.
MAX_USABLE_QUOTA_PERCENT = 99

CapacityGrowth = Counter[Direction]  # in provisioned units


def get_account_quota(evidence: Evidence, direction: Direction) -> int:
    """Return the published quota, or else the one in the latest rejection, or else the default."""
    stated_quotas = [
        activity.quota for activity in _list_quota_rejections(evidence, direction) if activity.quota
    ]
    published_quota = evidence.quotas.get(direction, Quotas()).account
    return published_quota or (stated_quotas[-1] if stated_quotas else DEFAULT_ACCOUNT_QUOTA)


@cache_per_evidence
def compute_account_headroom(evidence: Evidence, direction: Direction) -> float:
    """Return how many more units the account can provision in this Region, or infinity if that is unknown."""
    used_percent = evidence.quotas.get(direction, Quotas()).account_used_percent
    quota = get_account_quota(evidence, direction)
    headroom = (
        math.inf if used_percent is None else max(0, quota * (MAX_USABLE_QUOTA_PERCENT - used_percent) / 100)
    )
    for rejection in _list_quota_rejections(evidence, direction)[-1:]:
        has_succeeded_since = any(
            not activity.rejection_reason and activity.at > rejection.at
            for activity in evidence.list_scaling_activities(rejection.scope)
        )
        shortfall = (rejection.units or 0) - evidence.table.get_throughput(rejection.scope).provisioned
        was_quota_raised = 0 < shortfall < headroom < math.inf
        if not has_succeeded_since and not was_quota_raised:
            return 0  # the remaining quota was too small for that request
    return headroom


def compute_growth(evidence: Evidence, requirement: CapacityRequirement) -> int:
    """Return the units of account quota that `requirement` would add. On-demand tables use none."""
    if evidence.table.on_demand:
        return 0
    return max(0, requirement.units - evidence.table.get_throughput(requirement.scope).provisioned)


def compute_total_growth(evidence: Evidence, requirements: Iterable[CapacityRequirement]) -> CapacityGrowth:
    growth: CapacityGrowth = Counter()
    for requirement in requirements:
        growth[requirement.scope.direction] += compute_growth(evidence, requirement)
    return growth


def compute_headroom_share(
    evidence: Evidence, requirement: CapacityRequirement, growth: CapacityGrowth
) -> float:
    """Return `requirement`'s share of the account's headroom, in proportion to its part of `growth`."""
    own_growth, direction = compute_growth(evidence, requirement), requirement.scope.direction
    return compute_account_headroom(evidence, direction) * own_growth / growth[direction] if own_growth else 0


def _list_quota_rejections(evidence: Evidence, direction: Direction) -> list[ScalingActivity]:
    rejections = (
        activity
        for activity in evidence.scaling_activities
        if activity.rejection_reason is RejectionReason.ACCOUNT_QUOTA
    )
    relevant_rejections = (
        activity
        for activity in rejections
        if activity.scope.direction is direction and activity.at <= evidence.period.end
    )
    return sorted(
        relevant_rejections,
        key=lambda activity: (activity.at, activity.scope.index or "", activity.units or 0),
    )
