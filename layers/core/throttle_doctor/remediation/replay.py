"""Replays estimated demand through the capacity model, to predict the throttling that a remedy leaves."""

from collections.abc import Callable, Mapping

from throttle_doctor.model.changes import ChangeSet, RaiseQuota
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.remedy import ReplayEstimate
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, Series
from throttle_doctor.remediation.capacity_model import OnDemandModel, ProvisionedModel, build_capacity_model
from throttle_doctor.remediation.planner.account_quota import compute_account_headroom
from throttle_doctor.symptoms.demand import Demand

RATE_TOLERANCE = 1e-6  # units per second


def replay_demand(
    changes: ChangeSet, evidence: Evidence, demands: Mapping[CapacityScope, Demand]
) -> ReplayEstimate | None:
    """Return the throttling that would remain after the immediate changes.

    Quota increases, and the changes that wait for them, are ignored. Return None if no change is immediate
    or no demand was throttled.
    """
    was_fully_served = all(demand.high == demand.served for demand in demands.values())
    if not changes.immediate_capacity_changes or was_fully_served:
        return None
    models = {scope: _build_immediate_model(changes, evidence, scope) for scope in demands}

    def replay_estimate(get_estimate: Callable[[Demand], Series]) -> tuple[float, int]:
        throttled_before = throttled_after = 0.0
        throttled_minutes: set[Minute] = set()
        for scope, demand in demands.items():
            demand_rates = get_estimate(demand)
            throttled_rates = {
                minute: rate
                for minute, rate in models[scope].simulate_throttling(demand_rates).items()
                if rate > RATE_TOLERANCE
            }
            throttled_before += sum(demand_rates.values()) - sum(demand.served.values())
            throttled_after += sum(throttled_rates.values())
            throttled_minutes |= throttled_rates.keys()
        remaining_share = min(1, throttled_after / max(throttled_before, RATE_TOLERANCE))
        return round(remaining_share, 3), len(throttled_minutes)

    likely_result = replay_estimate(lambda demand: demand.likely)
    worst_share, worst_minutes = max(likely_result, replay_estimate(lambda demand: demand.high))
    return ReplayEstimate(
        minutes=max(len(demand.served) for demand in demands.values()),
        remaining_share=worst_share,
        remaining_minutes=worst_minutes,
        likely_share=likely_result[0],
    )


def _build_immediate_model(
    changes: ChangeSet, evidence: Evidence, scope: CapacityScope
) -> ProvisionedModel | OnDemandModel:
    """Return the model after the immediate changes, with the scaling maximum capped by the quotas."""
    model = build_capacity_model(changes.immediate_capacity_changes, evidence, scope)
    if isinstance(model, OnDemandModel):
        return model
    requests = (change for change in changes.now if isinstance(change, RaiseQuota))
    is_account_quota_exhausted = any(
        request.direction is scope.direction and not request.per_table for request in requests
    )
    headroom = 0 if is_account_quota_exhausted else compute_account_headroom(evidence, scope.direction)
    allowed_units = min(
        evidence.get_table_quota(scope.direction), evidence.table.get_throughput(scope).provisioned + headroom
    )
    return model._replace(maximum=max(model.minimum, int(min(model.maximum, allowed_units))))
