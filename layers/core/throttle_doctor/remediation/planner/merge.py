"""Merges several requirements or change sets into one, so that no call reverts another."""

from collections.abc import Iterable

from throttle_doctor.model.changes import Change, ChangeSet, RaiseQuota
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.planner.requirement import CapacityRequirement, ScalingStrategy

type QuotaRequests = dict[tuple[Direction, bool], RaiseQuota]  # keyed by (direction, per_table)


def merge_requirements(requirements: Iterable[CapacityRequirement]) -> list[CapacityRequirement]:
    """Return one requirement for each scope, which satisfies all of that scope's `requirements`."""
    by_scope: dict[CapacityScope, CapacityRequirement] = {}
    for requirement in requirements:
        other = by_scope.get(requirement.scope, requirement)
        strategy = ScalingStrategy(
            is_immediate=requirement.strategy.is_immediate or other.strategy.is_immediate,
            enables_autoscaling=requirement.strategy.enables_autoscaling
            or other.strategy.enables_autoscaling,
        )
        peak, max_peak = max(requirement.peak, other.peak), max(requirement.max_peak, other.max_peak)
        exact_units = max(requirement, other, key=lambda candidate: candidate.units).exact_units
        by_scope[requirement.scope] = CapacityRequirement(
            requirement.scope, peak, max_peak, strategy, exact_units
        )
    return list(by_scope.values())


def merge_change_sets(change_sets: Iterable[ChangeSet]) -> ChangeSet:
    """Return one change set: the distinct setting changes first, then one request for each quota."""
    change_sets = list(change_sets)
    settings = (
        change
        for change_set in change_sets
        for change in change_set.now
        if not isinstance(change, RaiseQuota)
    )
    return ChangeSet(
        now=(*dict.fromkeys(settings), *find_largest_quota_requests(change_sets).values()),
        after_quota=tuple(
            dict.fromkeys(change for change_set in change_sets for change in change_set.after_quota)
        ),
    )


def find_largest_quota_requests(change_sets: Iterable[ChangeSet]) -> QuotaRequests:
    """Return the largest request for each quota, since a quota can have only one open request."""
    requests = [
        change for change_set in change_sets for change in change_set.now if isinstance(change, RaiseQuota)
    ]
    return {
        (request.direction, request.per_table): request
        for request in sorted(requests, key=lambda request: request.units)
    }


def apply_shared_quota_requests(changes: ChangeSet, requests: QuotaRequests) -> ChangeSet:
    """Return `changes` with each quota request raised to the other tables' in `requests`, if larger."""

    def choose_larger_request(change: Change) -> Change:
        if not isinstance(change, RaiseQuota):
            return change
        other = requests.get((change.direction, change.per_table), change)
        return max(change, other, key=lambda request: request.units)

    return ChangeSet(tuple(map(choose_larger_request, changes.now)), changes.after_quota)
