"""The setting changes that a remedy can make. Its calls, undo, cost and replay are derived from these."""

from msgspec import Struct

from throttle_doctor.model.limits import Direction
from throttle_doctor.model.scaling import ScalingPolicy
from throttle_doctor.model.table import CapacityScope


class _BaseChange(Struct, frozen=True, tag_field="change"):
    """The `change` tag identifies the subclass in JSON and stored items, so a tag must never change."""


class SetCapacity(_BaseChange, frozen=True, tag="set_capacity"):
    lane: CapacityScope
    units: int


class SetScaling(_BaseChange, frozen=True, tag="set_scaling"):
    """Sets auto scaling's bounds. Also resumes scale-out, and adds a policy if there is none."""

    lane: CapacityScope
    minimum: int
    maximum: int


class SetPolicy(_BaseChange, frozen=True, tag="set_policy"):
    lane: CapacityScope
    policy: ScalingPolicy


class ScheduleScaling(_BaseChange, frozen=True, tag="schedule"):
    """Raises auto scaling's minimum at `start` and restores it at `end`. Both are cron or at expressions."""

    lane: CapacityScope
    minimum: int
    maximum: int
    start: str
    end: str
    share_of_time: float

    @property
    def is_one_off(self) -> bool:
        return self.start.startswith("at(")


class SetOnDemandMax(_BaseChange, frozen=True, tag="set_on_demand_max"):
    lane: CapacityScope
    units: int


class PreWarm(_BaseChange, frozen=True, tag="pre_warm"):
    lane: CapacityScope
    units: int


class SwitchToOnDemand(_BaseChange, frozen=True, tag="switch_to_on_demand"):
    pass


class RaiseQuota(_BaseChange, frozen=True, tag="raise_quota"):
    direction: Direction
    per_table: bool  # False for the account-level quota
    units: int


class EnableInsights(_BaseChange, frozen=True, tag="enable_insights"):
    index: str | None
    all_keys: bool  # False records only throttled keys


class LimitConcurrency(_BaseChange, frozen=True, tag="limit_concurrency"):
    """Sets a Lambda function's reserved concurrency."""

    function: str
    copies: int


Change = (
    SetCapacity
    | SetScaling
    | SetPolicy
    | ScheduleScaling
    | SetOnDemandMax
    | PreWarm
    | SwitchToOnDemand
    | RaiseQuota
    | EnableInsights
    | LimitConcurrency
)


class ChangeSet(Struct, frozen=True):
    now: tuple[Change, ...] = ()
    after_quota: tuple[Change, ...] = ()  # applied once a quota increase is approved

    @property
    def all_changes(self) -> tuple[Change, ...]:
        return self.now + self.after_quota

    @property
    def immediate_capacity_changes(self) -> tuple[Change, ...]:
        """The changes that give a scope more headroom without waiting for a quota increase."""
        excluded_types = RaiseQuota | EnableInsights | LimitConcurrency
        return tuple(change for change in self.now if not isinstance(change, excluded_types))

    @property
    def has_mode_switch(self) -> bool:
        return SwitchToOnDemand() in self.now

    @property
    def has_quota_request(self) -> bool:
        return any(isinstance(change, RaiseQuota) for change in self.now)
