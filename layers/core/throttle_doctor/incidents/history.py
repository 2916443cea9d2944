"""The entries of an incident's history. A new field needs a default, so that older items still decode."""

from datetime import timedelta
from enum import StrEnum

from msgspec import Struct, field

from throttle_doctor.incidents.impact import Impact
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime, Period

MINUTE = timedelta(minutes=1)


class Episode(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An interval of throttling in one scope, with a similar throttle ratio and one cause and severity."""

    number: int  # within the incident
    # The number of the episode in which this throttling began or spiked.
    group_number: int = field(name="spell")
    scope: CapacityScope = field(name="lane")
    first: AwareDatetime
    last: AwareDatetime
    last_near_peak: AwareDatetime = field(name="last_strong")  # the last minute whose ratio was near the peak
    ongoing: bool = False

    events: int = 0
    settled_events: int = 0  # events through `settled_through`, which are not recounted
    settled_through: AwareDatetime | None = None
    impact: Impact = field(default=Impact(), name="harm")
    last_throttle_ratio: float = field(default=0, name="last_odds")

    severity: Level = Level.LOW
    cause: str | None = None  # None if the diagnosis attributes its events to another scope
    finding: Finding | None = None  # None if it repeats an episode that has a finding
    diagnosed_at: AwareDatetime | None = field(default=None, name="diagnosed")  # when that finding was made
    # The impact at the last diagnosis, even if that kept the finding.
    diagnosed_impact: Impact | None = field(default=None, name="checked")
    diagnosed_through: AwareDatetime | None = field(default=None, name="checked_through")

    @property
    def duration(self) -> timedelta:
        return self.last - self.first + MINUTE

    @property
    def severity_key(self) -> tuple[int, int]:
        """A sort key that puts the most severe episode last."""
        return self.severity.rank, self.events


class TableSetting(StrEnum):
    ON_DEMAND = "on_demand"  # 1 or 0, for the whole table
    CAPACITY = "capacity"
    SCALING_MINIMUM = "scaling_minimum"
    SCALING_MAXIMUM = "scaling_maximum"
    SCALES_OUT = "scales_out"  # 1 or 0
    ON_DEMAND_MAXIMUM = "on_demand_maximum"
    WARM_THROUGHPUT = "warm_throughput"


class TableChange(Struct, frozen=True):
    at: AwareDatetime  # when it was detected, unless DynamoDB reports when it was made
    lane: CapacityScope | None
    setting: TableSetting
    before: int | None  # None: not set
    after: int | None
    automatic: bool = False  # auto scaling or DynamoDB may have made it
    unsure: bool = False  # auto scaling was unreadable, so the change may be manual


class NotificationType(StrEnum):
    """The `change` field of a message or an event."""

    OPENED = "opened"
    REOPENED = "reopened"
    WORSENED = "worsened"
    CHANGED = "changed"
    REMINDER = "reminder"
    EASED = "eased"  # throttling continues, but below the minimum severity
    RECOVERED = "recovered"
    CLOSED = "closed"  # no recovery was observed
    REFUSED = "refused"
    UNEXAMINED = "unexamined"
    EXAMINED = "examined"

    @property
    def is_resolution(self) -> bool:
        return self in (
            NotificationType.EASED,
            NotificationType.RECOVERED,
            NotificationType.CLOSED,
            NotificationType.EXAMINED,
        )


class NotificationReason(StrEnum):
    """Why a further notification is sent for an incident that has already been notified."""

    HIGHER_SEVERITY = "higher_severity"
    NEW_CAUSE = "new_cause"
    FIX_FAILED = "fix_failed"
    MUCH_WORSE = "much_worse"
    ADVICE_OUTGROWN = "advice_outgrown"
    ORIGIN_FOUND = "origin_found"
    UNLIKE_PATTERN = "unlike_pattern"
    NEW_TEAM = "new_team"  # only for the table's team, which was unknown at the earlier notifications
    FOUND_LATE = "found_late"  # it ended during a long gap, and was read from the backlog


class NotificationRecord(Struct, frozen=True):
    """A record of a notification that was sent."""

    at: AwareDatetime
    kind: NotificationType
    severity: Level
    reason: NotificationReason | None = None
    advice: tuple[Remedy, ...] = ()  # the first remedy of each reported finding


class TimelineEntry(Struct, frozen=True):
    at: AwareDatetime
    text: str


class IncidentHistory(Struct, frozen=True, kw_only=True):
    """The history of an incident. Each list is oldest first."""

    episodes: tuple[Episode, ...] = ()
    changes: tuple[TableChange, ...] = ()
    notifications: tuple[NotificationRecord, ...] = field(default=(), name="tellings")
    timeline: tuple[TimelineEntry, ...] = ()  # all other events
    # The part of a long gap that is still unread. Its episodes are inserted later, with higher numbers.
    backlog: Period | None = None
    max_episode_number: int = 0  # of the inserted episodes, which may have been archived
