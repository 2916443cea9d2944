"""Auto scaling's settings and identifiers, and attempts to change provisioned capacity."""

from enum import StrEnum

from msgspec import Struct, field

from throttle_doctor.model.limits import DEFAULT_TARGET_UTILIZATION, Direction
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime


class ScalingPolicy(Struct, frozen=True, omit_defaults=True):
    name: str
    target: float  # percent
    scale_in_cooldown: int = 0  # seconds
    scale_out_cooldown: int = 0
    scale_in_disabled: bool = False


class ScalableTarget(Struct, frozen=True, omit_defaults=True):
    """An Application Auto Scaling scalable target, with its policy and scheduled actions."""

    scope: CapacityScope = field(name="lane")
    minimum: int
    maximum: int
    scale_out_suspended: bool = False
    scale_in_suspended: bool = False
    schedule_suspended: bool = False
    policy: ScalingPolicy | None = None  # also None if the policies were not read
    lacks_policy: bool = False  # the policies were read, and none is in effect
    created: AwareDatetime | None = None  # of the target or, if that is later, of its policy
    scheduled_actions: tuple[str, ...] = ()
    lacks_alarms: bool = False  # `policy` exists, but has no CloudWatch alarms to trigger it

    @property
    def target_utilization(self) -> float:
        return self.policy.target if self.policy else DEFAULT_TARGET_UTILIZATION

    @property
    def has_policy(self) -> bool:
        """Whether the owner configured a policy, even one without alarms. True if policies were not read."""
        return self.lacks_alarms or not self.lacks_policy

    @property
    def can_scale_out(self) -> bool:
        return not (self.scale_out_suspended or self.lacks_policy)

    @property
    def is_scale_in_disabled(self) -> bool:
        return self.scale_in_suspended or bool(self.policy and self.policy.scale_in_disabled)


class RejectionReason(StrEnum):
    DECREASE_QUOTA = "decrease_quota"
    TABLE_QUOTA = "table_quota"
    ACCOUNT_QUOTA = "account_quota"
    AT_MAXIMUM = "at_maximum"
    OTHER = "other"


class ScalingActivity(Struct, frozen=True, omit_defaults=True):
    """An applied or rejected change of a scope's provisioned capacity."""

    scope: CapacityScope = field(name="lane")
    at: AwareDatetime
    units: int | None = None  # the requested capacity; for AT_MAXIMUM, the maximum
    rejection_reason: RejectionReason | None = field(default=None, name="refusal")
    quota: int | None = None  # the quota's value, if the error message states it
    # The time of the next allowed decrease, if the error message states it.
    next_allowed: AwareDatetime | None = None
    by_auto_scaling: bool = True
    by_new_bounds: bool = False  # a user or a scheduled action changed the minimum or the maximum

    @property
    def requester(self) -> str:
        return "Auto scaling" if self.by_auto_scaling else "An UpdateTable call"


class RejectedUpdate(Struct, frozen=True):
    """An UpdateTable call that failed with LimitExceededException, as a trigger reports it."""

    at: AwareDatetime
    message: str
    requested: tuple[tuple[CapacityScope, int], ...]  # provisioned units; empty where the record omits them
    by_auto_scaling: bool = False


def format_resource_id(table: str, index: str | None) -> str:
    """Return Application Auto Scaling's resource id for a table or a GSI."""
    return f"table/{table}/index/{index}" if index else f"table/{table}"


def format_scalable_dimension(scope: CapacityScope) -> str:
    return f"dynamodb:{'index' if scope.index else 'table'}:{scope.direction.title()}CapacityUnits"


def format_utilization_metric(scope: CapacityScope) -> str:
    return f"DynamoDB{scope.direction.title()}CapacityUtilization"


def parse_table_name(resource_id: str) -> str:
    """Return the table name in an Application Auto Scaling `resource_id`."""
    return resource_id.split("/")[1]


def parse_scope(resource_id: str, dimension: str) -> CapacityScope:
    """Return the scope that `resource_id` and the scalable `dimension` identify."""
    index = resource_id.partition("/index/")[2] or None
    return CapacityScope(
        index, Direction.READ if dimension.endswith(":ReadCapacityUnits") else Direction.WRITE
    )
