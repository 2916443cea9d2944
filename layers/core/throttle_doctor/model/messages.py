"""Outbox messages, and the state that the dispatcher stores about them."""

from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct, field

from throttle_doctor.model.level import Level
from throttle_doctor.model.owner import UNOWNED
from throttle_doctor.model.time_series import AwareDatetime

SPOKE_UPDATE_DETAIL_TYPE = "Spoke Update"


class Channel(StrEnum):
    EMAIL = "email"
    CHAT = "chat"
    EVENT = "event"
    PAGER = "pager"  # resolves, which go to the bus from a source that only pager.yaml matches
    SELFTEST = "selftest"  # a topic whose only subscriber is a running selftest


BUS_CHANNELS = (Channel.EVENT, Channel.PAGER)


class ReplicaRef(Struct, frozen=True):
    """Identifies the global table replica whose write throttling a message reports."""

    table: str  # the same in every Region
    region: str
    other_regions: tuple[str, ...] = field(name="others")  # the table's other Regions that the hub monitors
    created_at: AwareDatetime = field(name="written")


class Message(Struct, frozen=True, kw_only=True):
    """An outbox message.

    It is rendered when the incident is stored, so a delay does not change its content.
    """

    channel: Channel
    body: str
    subject: str = ""
    title: str = ""  # in chat, which allows more than SNS's subject
    thread_id: str = ""  # in chat
    change: str = ""
    severity: Level = Level.MEDIUM
    attributes: dict[str, tuple[str, ...]] = {}  # for subscription filters
    detail_type: str = "Incident Update"  # on EventBridge
    # Or the id of another subject, such as a spoke account.
    incident_id: str = field(default="", name="incident")
    revision: int = 0
    digest_label: str = field(default="", name="about")  # its name in a digest's subject
    digest_line: str = field(default="", name="line")  # its one-line summary in a digest
    # Higher is sent first; starts with 0 for a resolution.
    priority: tuple[int, ...] = field(default=(), name="urgency")
    replica: ReplicaRef | None = None

    @property
    def key(self) -> str:
        """An id that is unique within the channel, and sorts an incident's messages by revision."""
        return f"{self.incident_id}#{self.revision:06}"

    @property
    def teams(self) -> tuple[str, ...]:
        """The recipient teams. Spoke notifications and messages stored by older releases go to `UNOWNED`."""
        return self.attributes.get("team") or (UNOWNED,)

    @property
    def rate_limit_key(self) -> str:
        """Messages with the same key share a rate limit, and only they can share a digest."""
        return self.channel if self.teams == (UNOWNED,) else f"{self.channel}#{','.join(self.teams)}"

    @property
    def is_resolution(self) -> bool:
        return self.priority[:1] == (0,)


# The delay after one, two, and three or more attempts with no recorded outcome. Such a message may not have
# been delivered, so it is retried indefinitely. People read a topic's duplicates, but programs discard the
# bus's, so an event is retried by every invocation.
TOPIC_RETRY_DELAYS = (timedelta(0), timedelta(minutes=10), timedelta(hours=1))
BUS_RETRY_DELAYS = (timedelta(0),)


class DeliveryState(Struct, frozen=True, omit_defaults=True):
    """The send attempts of a message that is still in the outbox, tracked to limit duplicate deliveries."""

    # Attempts that started and have no recorded outcome.
    unconfirmed_attempts: int = field(default=0, name="unconfirmed")
    last_attempt_at: AwareDatetime | None = field(default=None, name="began")
    is_sent: bool = field(default=False, name="sent")  # only its deletion from the outbox remains
    # For its content, so it is retried alone, outside any digest.
    is_rejected: bool = field(default=False, name="refused")

    def record_attempt(self, now: datetime) -> DeliveryState:
        return DeliveryState(self.unconfirmed_attempts + 1, now, is_rejected=self.is_rejected)

    def is_due(self, channel: Channel, now: datetime) -> bool:
        delays = BUS_RETRY_DELAYS if channel in BUS_CHANNELS else TOPIC_RETRY_DELAYS
        delay = delays[min(self.unconfirmed_attempts, len(delays)) - 1]
        # Use the absolute difference, so that a future timestamp from a wrong clock cannot block the message.
        return self.last_attempt_at is None or abs(now - self.last_attempt_at) >= delay


class PageDelivery(Struct, frozen=True, omit_defaults=True):
    """What has been sent to the bus for one page."""

    triggered_at: AwareDatetime | None = None  # the last attempt, while its trigger may still be delivered
    resolved_at: AwareDatetime | None = None  # the last resolve that the bus confirmed

    @property
    def is_closed(self) -> bool:
        return self.resolved_at is not None and self.triggered_at is None


class ThreadMember(Struct, frozen=True):
    """An incident in a thread."""

    thread_id: str = field(name="thread")  # the id of the thread's first incident
    table: str
    region: str
    last_message_at: AwareDatetime = field(name="last_message")
    revision: int = 0
    is_open: bool = True  # no resolution has been sent
