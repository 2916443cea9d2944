"""A finding: the diagnosis of one throttled table or index in one direction, and its summaries."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Direction, Limit
from throttle_doctor.model.origin import Origin
from throttle_doctor.model.owner import Owner
from throttle_doctor.model.remedy import AwsCall, Remedy
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.model.time_series import AwareDatetime


class Trend(StrEnum):
    RISING = "rising"
    STEADY = "steady"
    EASING = "easing"


class CallerImpact(StrEnum):
    """The estimated effect of throttling on the application's callers, most severe first."""

    FAILING = "failing"
    BACKLOGGED = "backlogged"  # callers wait instead of failing, and cannot keep up with their work
    UNKNOWN = "unknown"  # no metric counts the served requests
    DEGRADED = "degraded"  # some calls are slow or fail
    STALE_INDEX = "stale_index"  # index writes are buffered, and no call is throttled
    JOB_ONLY = "job_only"
    ABSORBED = "absorbed"  # retries serve practically every call

    @property
    def is_outage(self) -> bool:
        return self in (CallerImpact.FAILING, CallerImpact.BACKLOGGED)


class DemandRange(Struct, frozen=True):
    low: float
    high: float
    likely: float | None = None


class Factor(Struct, frozen=True):
    """A condition that affects the advice, but is not the cause."""

    id: str
    text: str


class KeyShare(Struct, frozen=True):
    label: str  # "key 1"
    share: float  # of the throttle events
    value: str | None = None  # only with --show-keys or ShowKeys; untrusted text


class OtherLimit(Struct, frozen=True):
    """A second limit that was exceeded in the same capacity scope."""

    limit: Limit
    cause: str
    share: float


class AlertSummary(Struct, frozen=True):
    """The sentences that a short alert chooses from."""

    impact: str  # what is failing, and how badly
    cause: str = ""
    load: str = ""  # how the traffic changed
    notes: tuple[str, ...] = ()  # other facts that could affect the decision, most important first
    short_impact: str = ""  # `impact` without its times or trend, for an opening that is too long


class Finding(Struct, frozen=True, kw_only=True):
    account: str
    region: str
    partition: str = "aws"
    table: str
    index: str | None
    direction: Direction
    limit: Limit
    cause: str
    origin: Origin = Origin()
    owner: Owner = Owner()
    owner_gaps: tuple[str, ...] = ()  # why the team or the stack could not be read
    back_pressure: bool = False
    confidence: Level
    severity: Level
    # In the latest throttled minutes, whereas `severity` covers the period. None if nothing was throttled.
    caller_impact: CallerImpact | None = None

    headline: str  # "writes throttled, index by-status is at its auto scaling maximum"
    summary: tuple[str, ...]  # what happened, in a sentence or two
    brief: AlertSummary | None = None  # None in findings stored by a version without this field
    why: tuple[str, ...] = ()  # the evidence, in numbers
    factors: tuple[Factor, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # best first
    will_not_help: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()  # what could not be checked
    to_be_surer: str | None = None  # what would raise the confidence

    first_seen: AwareDatetime  # the first and the last throttled minute, or rejected call, in the period
    last_seen: AwareDatetime
    ongoing: bool
    # Throttling has just begun and some metrics are not yet published: diagnose again soon.
    early: bool = False
    throttle_events: int = 0
    refused_share: float | None = None  # the share of attempts that were throttled, during the throttling
    # Of `refused_share`; None once throttling has ended, or while it is too recent to have a trend.
    trend: Trend | None = None
    capacity: int | None = None  # the limit that was exceeded, in units per second
    demand: DemandRange | None = None  # at its peak, in units per second
    recurs: str | None = None  # "every day at about 02:00 UTC"
    other_limits: tuple[OtherLimit, ...] = ()
    keys: tuple[KeyShare, ...] = ()
    reveal_keys: AwsCall | None = None
    next_decrease_at: AwareDatetime | None = None

    @property
    def ref(self) -> TableRef:
        return TableRef(self.account, self.region, self.table)

    @property
    def scope(self) -> CapacityScope:
        return CapacityScope(self.index, self.direction)

    def mask_keys(self) -> Finding:
        """Return a copy without key values."""
        return replace(self, keys=tuple(replace(key, value=None) for key in self.keys))


class RecoverySummary(NamedTuple):
    """What a resolution notification reports about a finding."""

    explanation: str
    remedy: Remedy | None = None  # how to decrease capacity again
