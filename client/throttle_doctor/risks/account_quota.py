"""Checks the account-level quota that all provisioned tables in a Region share."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from throttle_doctor.formatting import format_percent
from throttle_doctor.model.changes import RaiseQuota
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Direction
from throttle_doctor.remediation.capacity_model import ProvisionedModel, build_capacity_model
from throttle_doctor.remediation.planner.account_quota import get_account_quota
from throttle_doctor.remediation.planner.requirement import compute_requested_quota
from throttle_doctor.risks.context import FULL_UTILIZATION, HIGH_UTILIZATION
from throttle_doctor.risks.usage import TableUsage


class QuotaCheckResult(NamedTuple):
    """A risk to the account-level quota, with the increase request that would remove it."""

    evidence: Evidence
    request: RaiseQuota
    severity: Level
    headline: str
    breaks_at: float | None = None


class _ScopeQuotaUsage(NamedTuple):
    """One provisioned scope's use of the account-level quota."""

    settings: ProvisionedModel
    capacity: int
    peak: float

    def estimate_growth(self, multiplier: float) -> int:
        """Return the capacity units that auto scaling would add at `multiplier` times the peak."""
        return max(0, self.settings.compute_desired_capacity(multiplier * self.peak) - self.capacity)


class AccountQuotaUsage:
    """Accumulates quota usage one table at a time, without retaining every table's metrics."""

    def __init__(self) -> None:
        self._evidence: Evidence | None = None  # of any provisioned table; read for its quotas
        self._scope_usages: defaultdict[Direction, list[_ScopeQuotaUsage]] = defaultdict(list)

    def add_table(self, table_usage: TableUsage) -> None:
        evidence = table_usage.evidence
        for scope in evidence.table.scopes:
            if isinstance(settings := build_capacity_model((), evidence, scope), ProvisionedModel):
                capacity = evidence.table.get_throughput(scope).provisioned
                self._scope_usages[scope.direction].append(
                    _ScopeQuotaUsage(settings, capacity, table_usage.get_peak(scope).rate)
                )
                self._evidence = self._evidence or evidence

    def check_quotas(self, multiplier: float | None) -> Iterator[QuotaCheckResult]:
        """Yield at most one result per direction, at `multiplier` times the peaks or at current usage."""
        if not (evidence := self._evidence):
            return
        for direction in evidence.quotas:
            result = (
                self._check_quota_at_multiplier(evidence, direction, multiplier)
                if multiplier
                else _check_quota_utilization(evidence, direction)
            )
            if result:
                yield result

    def _check_quota_at_multiplier(
        self, evidence: Evidence, direction: Direction, multiplier: float
    ) -> QuotaCheckResult | None:
        """Return a result if the tables together would exceed the quota at `multiplier` times their peaks.

        Auto scaling raises all tables at once, so they can exhaust a quota that none would reach alone.
        """
        quota = get_account_quota(evidence, direction)
        required_capacity_at = partial(self._estimate_required_capacity, evidence, direction)
        if required_capacity_at(multiplier) <= quota:
            return None
        multipliers = [tenths / 10 for tenths in range(10, int(10 * multiplier) + 1)]
        within_quota_count = bisect_right(multipliers, float(quota), key=required_capacity_at)
        breaks_at = max(multipliers[:within_quota_count], default=1.0)
        requested_quota = compute_requested_quota(required_capacity_at(multiplier) / HIGH_UTILIZATION, quota)
        return QuotaCheckResult(
            evidence,
            RaiseQuota(direction, per_table=False, units=requested_quota),
            Level.HIGH,
            f"the tables together use up the account's {direction} quota at {breaks_at:g} times their peaks",
            breaks_at,
        )

    def _estimate_required_capacity(
        self, evidence: Evidence, direction: Direction, multiplier: float
    ) -> float:
        growth = sum(usage.estimate_growth(multiplier) for usage in self._scope_usages[direction])
        return compute_total_provisioned(evidence, direction) + growth


def compute_total_provisioned(evidence: Evidence, direction: Direction) -> float:
    return get_account_quota(evidence, direction) * _get_quota_utilization(evidence, direction)


def _get_quota_utilization(evidence: Evidence, direction: Direction) -> float:
    return (evidence.quotas[direction].account_used_percent or 0) / 100


def _check_quota_utilization(evidence: Evidence, direction: Direction) -> QuotaCheckResult | None:
    utilization, quota = _get_quota_utilization(evidence, direction), get_account_quota(evidence, direction)
    if utilization < HIGH_UTILIZATION:
        return None
    # Leaves current usage, plus growth, below the threshold.
    requested_quota = compute_requested_quota(quota * utilization / HIGH_UTILIZATION**2, quota)
    return QuotaCheckResult(
        evidence,
        RaiseQuota(direction, per_table=False, units=requested_quota),
        Level.HIGH if utilization >= FULL_UTILIZATION else Level.MEDIUM,
        f"{format_percent(utilization)} of the account's {direction} quota is provisioned",
    )
