"""The limits that currently cap a scope's throughput."""

from enum import StrEnum
from typing import NamedTuple

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import NEW_TABLE_WARM_THROUGHPUT
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.planner.account_quota import compute_account_headroom


class LimitType(StrEnum):
    CAPACITY = "capacity"
    AUTOSCALING_MAX = "autoscaling_max"
    ON_DEMAND_CAP = "on_demand_cap"
    TABLE_QUOTA = "table_quota"
    ACCOUNT_QUOTA = "account_quota"
    WARM_THROUGHPUT = "warm_throughput"
    AUTOSCALING_LAG = "autoscaling_lag"  # the capacity available before auto scaling reacts
    PARTITION = "partition"

    @property
    def is_elastic(self) -> bool:
        """Whether the limit rises automatically when traffic grows slowly enough."""
        return self in (LimitType.WARM_THROUGHPUT, LimitType.AUTOSCALING_LAG)

    def format_name(self, scope: CapacityScope) -> str:
        return {
            LimitType.CAPACITY: scope.describe_setting("capacity"),
            LimitType.AUTOSCALING_MAX: scope.describe_setting("auto scaling maximum"),
            LimitType.ON_DEMAND_CAP: scope.describe_setting("on-demand maximum"),
            LimitType.TABLE_QUOTA: "the per-table quota"
            + (f" for {scope.resource_label}" if scope.index else ""),
            LimitType.ACCOUNT_QUOTA: f"what the account's quota leaves for {scope.resource_label}",
            LimitType.WARM_THROUGHPUT: scope.describe_setting("warm throughput"),
            LimitType.AUTOSCALING_LAG: f"what {scope.resource_label} has before auto scaling reacts",
            LimitType.PARTITION: f"what one key of {scope.resource_label} can take",
        }[self]


class ThroughputLimit(NamedTuple):
    limit_type: LimitType
    units: int


def list_throughput_limits(evidence: Evidence, scope: CapacityScope) -> list[ThroughputLimit]:
    """Return the limits on `scope`, lowest first.

    Of two equal limits, the harder one to raise comes first.
    """
    throughput, scaling = evidence.table.get_throughput(scope), get_active_scaling(evidence, scope)
    limits = [ThroughputLimit(LimitType.TABLE_QUOTA, evidence.get_table_quota(scope.direction))]
    if evidence.table.on_demand:
        if throughput.on_demand_max:
            limits.append(ThroughputLimit(LimitType.ON_DEMAND_CAP, throughput.on_demand_max))
        limits.append(ThroughputLimit(LimitType.WARM_THROUGHPUT, get_warm_throughput(evidence, scope)))
    else:
        max_units = throughput.provisioned + compute_account_headroom(evidence, scope.direction)
        if max_units < limits[0].units:
            limits.append(ThroughputLimit(LimitType.ACCOUNT_QUOTA, int(max_units)))
        if scaling:
            limits.append(ThroughputLimit(LimitType.AUTOSCALING_MAX, max(1, scaling.maximum)))
        else:
            limits.append(ThroughputLimit(LimitType.CAPACITY, max(1, throughput.provisioned)))
    return sorted(limits, key=lambda limit: limit.units)


def find_hard_limit(evidence: Evidence, scope: CapacityScope) -> ThroughputLimit:
    """Return the lowest limit that does not rise automatically."""
    return next(limit for limit in list_throughput_limits(evidence, scope) if not limit.limit_type.is_elastic)


def get_warm_throughput(evidence: Evidence, scope: CapacityScope) -> int:
    """Return the units per second that the scope can serve on-demand immediately, now or after a switch."""
    throughput = evidence.table.get_throughput(scope)
    new_table_throughput = NEW_TABLE_WARM_THROUGHPUT[scope.direction]
    if evidence.table.on_demand:
        return throughput.warm or new_table_throughput
    # On a provisioned table, warm throughput is the highest capacity that it has ever had.
    return max(new_table_throughput, throughput.provisioned, throughput.warm or 0)


def get_active_scaling(evidence: Evidence, scope: CapacityScope) -> ScalableTarget | None:
    """Return the scope's auto scaling settings, or None if auto scaling cannot scale it out."""
    scaling = evidence.find_scalable_target(scope)
    return scaling if scaling and scaling.can_scale_out else None
