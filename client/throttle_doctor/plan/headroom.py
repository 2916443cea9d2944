"""Computes how much of a planned load fits under each limit of a capacity scope."""

from msgspec import Struct

from throttle_doctor.model.limits import Direction
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.capacity_model import ProvisionedModel
from throttle_doctor.remediation.cost import compute_baseline_rates
from throttle_doctor.remediation.planner.limits import LimitType, get_active_scaling, list_throughput_limits
from throttle_doctor.risks.usage import TableUsage

# The fraction of spare capacity that a scan or a bulk load may use. The rest is reserved for live traffic.
USABLE_SPARE_FRACTION = 0.5


class Headroom(Struct, frozen=True):
    """One limit on one scope, with its current and planned use, in units per second."""

    index: str | None
    direction: Direction
    limit: LimitType
    capacity: int
    taken: float  # used by current traffic
    planned: float

    @property
    def scope(self) -> CapacityScope:
        return CapacityScope(self.index, self.direction)

    @property
    def spare_units(self) -> float:
        return max(0, self.capacity - self.taken)

    @property
    def supported_load_fraction(self) -> float:
        """The fraction of the planned load at which the limit is reached. Below 1, the load does not fit."""
        return self.spare_units / self.planned


def compute_headrooms(
    table_usage: TableUsage, scope: CapacityScope, planned_units: float, *, is_additional: bool
) -> list[Headroom]:
    """Return the headroom under each limit of `scope`, for a load of `planned_units` per second.

    If `is_additional`, the load is added to current traffic at the time that leaves the least headroom.
    """
    evidence, peak = table_usage.evidence, table_usage.get_peak(scope).rate
    headrooms = [
        Headroom(scope.index, scope.direction, limit_type, units, peak * is_additional, planned_units)
        for limit_type, units in list_throughput_limits(evidence, scope)
    ]
    if scaling := get_active_scaling(evidence, scope):
        # Auto scaling keeps a proportional margin above current traffic, so headroom is smallest at low
        # traffic. If scale-in is disabled, as it often is before a launch, the current capacity is retained.
        retained_capacity = (
            evidence.table.get_throughput(scope).provisioned if scaling.is_scale_in_disabled else 0
        )
        min_capacity = max(1, scaling.minimum, retained_capacity)
        capacity_at_rate = ProvisionedModel(
            min_capacity, max(1, scaling.maximum), scaling.target_utilization
        ).compute_desired_capacity
        rate = min(
            (*compute_baseline_rates(evidence, scope)[0], peak),
            key=lambda rate: capacity_at_rate(rate) - rate * is_additional,
        )
        lag_headroom = Headroom(
            scope.index,
            scope.direction,
            LimitType.AUTOSCALING_LAG,
            capacity_at_rate(rate),
            rate * is_additional,
            planned_units,
        )
        if lag_headroom.spare_units < headrooms[0].spare_units:
            headrooms.insert(0, lag_headroom)
    return headrooms
