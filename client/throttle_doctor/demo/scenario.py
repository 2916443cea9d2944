"""The definition of a simulated incident: its demand, capacity, callers and changes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from throttle_doctor.model.attribution import ChangeTool, SettingAssignment
from throttle_doctor.model.limits import BURST_SECONDS, Direction
from throttle_doctor.model.owner import Owner
from throttle_doctor.model.scaling import RejectionReason
from throttle_doctor.model.table import CapacityScope

# A constant, or values keyed by their start minute relative to now: {START: 300, -12: 650}.
type Timeline = float | Mapping[int, float]
START = -100_000


def get_value_at(timeline: Timeline, minute: int) -> float:
    if not isinstance(timeline, Mapping):
        return timeline
    return timeline[max(start_minute for start_minute in timeline if start_minute <= minute)]


def build_ramp(first_minute: int, last_minute: int, start_value: float, end_value: float) -> dict[int, float]:
    return {START: start_value} | {
        minute: start_value
        + (end_value - start_value) * (minute - first_minute) / (last_minute - first_minute)
        for minute in range(first_minute, last_minute + 1)
    }


@dataclass(frozen=True)
class ScriptedLoad:
    """The demand and settings of one scope in a scenario. Rates are in units per second."""

    demand: Timeline = 20
    capacity: Timeline = 100  # provisioned
    scaling: tuple[int, int] | None = None  # minimum and maximum
    suspended: bool = False
    lacks_alarms: bool = False  # the scaling policy's alarms were deleted
    # By minute: reason, units.
    rejected_scaling: Mapping[int, tuple[RejectionReason, int]] = field(default_factory=dict)
    decreases_today: int = 0
    warm: Timeline | None = None
    on_demand_max: Timeline = 0
    hot_demand: Timeline = 0  # additional demand on one partition
    hot_keys: tuple[str, ...] = ()  # if empty, the hot demand moves between keys
    busy_seconds: int = 60  # each minute's traffic arrives within this many seconds
    operation: str | None = None  # an operation key, as in the evidence
    item_units: Timeline = 1
    is_single_item: bool = True  # each hot key's demand is on one item, not an item collection
    job_demand: Timeline = 0  # additional demand from Scan or BatchWriteItem
    failed_condition_share: Timeline = 0  # of the table's writes
    replicated: Timeline = 0  # the share written by other Regions
    backfilling: bool = False
    background_events: float = 0  # constant throttle events per minute


DEFAULT_LOAD = ScriptedLoad()


@dataclass(frozen=True)
class ScriptedCaller:
    """A function or service in a scenario.

    Its demand on the table is scripted separately, in a `ScriptedLoad`.
    """

    invocations: Timeline  # per minute, each with one call to the table
    # It slows while this scope throttles; None if it never calls the table.
    scope: CapacityScope | None = None
    milliseconds: float = 60
    traced_operation: str | None = None  # reported to Application Signals
    on_lambda: bool = True
    reserved_concurrency: int | None = None
    is_stream_consumer: bool = False


@dataclass(frozen=True)
class ScriptedChange:
    """An API call recorded in CloudTrail.

    Its effect on the table is scripted separately, in a `ScriptedLoad`.
    """

    principal: str
    tool: ChangeTool
    assignments: tuple[SettingAssignment, ...] = ()
    deployed_function: str | None = None
    session: str = "session"


@dataclass(frozen=True)
class Scenario:
    description: str = ""
    loads: Mapping[CapacityScope, ScriptedLoad] = field(default_factory=dict)  # others get DEFAULT_LOAD
    indexes: tuple[str, ...] = ("by-status",)
    on_demand: bool = False
    attempts: float = 1  # per throttled request
    burst_seconds: float = BURST_SECONDS
    reason_metrics: bool = True
    insights: bool = False
    local_index: bool = False
    replica_regions: tuple[str, ...] = ()
    account_used_percent: float = 12
    minutes: int = 90
    duplicate_events: bool = True  # the table's write throttle events include those of its indexes
    noise: float = 0  # relative variation of the limits; traffic varies twice as much
    seed: int = 0
    callers: Mapping[str, ScriptedCaller] = field(default_factory=dict)
    changes: Mapping[int, ScriptedChange] = field(default_factory=dict)  # by minute
    owner: Owner = field(default_factory=Owner)

    @property
    def scopes(self) -> list[CapacityScope]:
        return [CapacityScope(index, direction) for index in (None, *self.indexes) for direction in Direction]

    def get_load(self, scope: CapacityScope) -> ScriptedLoad:
        return self.loads.get(scope, DEFAULT_LOAD)
