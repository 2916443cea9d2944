"""The work that an event requests. A trigger is sent through SQS as JSON."""

from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from throttle_doctor.model.scaling import RejectedUpdate
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.model.time_series import AwareDatetime


class ThrottleObservation(Struct, frozen=True):
    """A capacity scope in which throttling was observed."""

    scope: CapacityScope = field(name="lane")
    # The last throttled minute; None means now.
    last_throttle_at: AwareDatetime | None = field(default=None, name="last")


class Trigger(Struct, frozen=True):
    """A request to analyze one table."""

    table: TableRef
    source: str  # a short label for logs and the timeline, such as "alarm orders-throttles"
    rejected_updates: tuple[RejectedUpdate, ...] = field(default=(), name="refused")
    muted_until: AwareDatetime | None = None
    by_alarm: bool = False  # CloudWatch has seen throttle events, so finding none means that metrics are late
    # The scopes that are known to have throttled, so that a poll need not read every scope.
    observations: tuple[ThrottleObservation, ...] = field(default=(), name="sightings")
    muted_by: str | None = None  # the name of the muted alarm
    muted_scopes: tuple[CapacityScope, ...] = ()  # what that alarm watches; empty for every scope
    alarm_events_per_minute: float | None = None  # the alarm's highest data point, if it counts throttles

    @property
    def last_throttles(self) -> dict[CapacityScope, datetime | None]:
        return {observation.scope: observation.last_throttle_at for observation in self.observations}


class AlarmLookup(Struct, frozen=True):
    """Alarms whose event names no table, but which may resolve to one. aws.alarms resolves them."""

    account: str
    region: str
    alarm_names: tuple[str, ...]
    muted_until: AwareDatetime | None = None


class RegionSearch(Struct, frozen=True):
    """A request to search a Region, for an alarm that aggregates many tables.

    The alarm's mute window does not apply to individual tables, so it is not passed on.
    """

    account: str
    region: str
    source: str


type ParsedEvent = Trigger | AlarmLookup | RegionSearch


def merge_muted_scopes(first: Trigger, second: Trigger) -> Trigger:
    """Return `first` with a mute that also covers the scopes of `second`, from the same alarm and table."""
    if not (first.muted_until and second.muted_until):
        return replace(second, source=first.source) if second.muted_until else first
    covers_every_scope = not (first.muted_scopes and second.muted_scopes)
    scopes = () if covers_every_scope else tuple(dict.fromkeys(first.muted_scopes + second.muted_scopes))
    return replace(first, muted_scopes=scopes)
