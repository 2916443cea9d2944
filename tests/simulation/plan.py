"""The inputs of one simulation run. Minutes count from `START`, when the stack is deployed."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum

from throttle_doctor.demo.stack import ACCOUNT
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope

START = datetime(2027, 1, 31, 6, tzinfo=UTC)  # a one-day run crosses a month boundary

# Every table has these GSIs, and traffic on these capacity scopes.
INDEXES = "by-status", "by-customer"
SCOPES = (
    CapacityScope(None, WRITE),
    CapacityScope(None, READ),
    CapacityScope(INDEXES[0], READ),
    CapacityScope(INDEXES[1], WRITE),
)
WRITES, READS, INDEX_READS, INDEX_WRITES = SCOPES


@dataclass(frozen=True)
class Surge:
    minutes: range
    throttle_ratio: float  # at the table's initial limit
    scope: CapacityScope = WRITES


@dataclass(frozen=True)
class Responder:
    """An on-call engineer who applies the remedy of the first high-severity alert."""

    response_minutes: int = 8
    increase_fraction: float = 1  # of the advised capacity increase


@dataclass(frozen=True)
class Workload:
    name: str
    surges: tuple[Surge, ...] = ()
    background_minutes: range = range(0)  # minutes with one throttled write
    responder: Responder | None = None
    account: str = ACCOUNT
    on_demand: bool = False  # if set, `limit` is the on-demand maximum
    limit: int = 500
    max_scale_factor: int | None = None  # auto scaling maximum of every scope, over its initial limit
    sparseness: int = 1  # base table writes per index write
    has_duplicate_events: bool = True  # the table's WriteThrottleEvents include the index's back pressure
    team: str | None = None
    later_team: str | None = None
    team_change_minute: int = 0  # when the team tag becomes `later_team`


class FaultType(Enum):
    """The kinds of injected fault. A `Fault` whose `account` is None applies to all accounts."""

    METRICS = "GetMetricData fails"
    LATE_METRICS = "CloudWatch publishes 20 minutes late"
    LIST_METRICS = "ListMetrics fails"
    DESCRIBE_TABLE = "DescribeTable fails"
    TAGS = "ListTagsOfResource fails"
    AUTO_SCALING = "Application Auto Scaling fails"
    LOST_ALARMS = "alarm events are lost"
    SPOKE_ACCESS_DENIED = "a spoke's role is denied every action"
    SPOKE_TIMEOUT = "a spoke's calls time out"
    FINDINGS_TABLE = "the findings table fails"
    OUTBOX_DELETE = "sent messages cannot be deleted"
    QUEUE = "SQS rejects every job"
    TOPIC = "SNS fails"
    POISON_MESSAGE = "SNS rejects every message that names one table"
    BUS = "EventBridge rejects every event"
    LOST_RESPONSES = "the stack's calls take effect, and then time out"
    DUPLICATES = "the queue delivers twice"
    ABORTED_INVOCATIONS = "invocations are aborted"
    CLOCK_AHEAD = "the functions' clocks are two hours ahead"
    CLOCK_BEHIND = "the functions' clocks are two hours behind"


@dataclass(frozen=True)
class Fault:
    fault_type: FaultType
    minutes: range
    account: str | None = None
    table: str | None = None
    probability: float = 1  # per call
    times_out: bool = False  # a failed call hangs until the client's timeout, instead of returning an error


@dataclass(frozen=True)
class SimulationPlan:
    minutes: int
    workloads: tuple[Workload, ...]
    faults: tuple[Fault, ...] = ()
    spokes: tuple[str, ...] = ()  # account IDs; if not empty, the stack is a hub
    metric_delay_seconds: int = 60  # from the end of a minute until CloudWatch publishes it
    seed: int = 0  # determines noise, schedule offsets and which calls fail
    hub_call_seconds: float | None = None  # overrides the latency of calls in the stack's own account
    spoke_call_seconds: float | None = None  # likewise, in a spoke
    has_simultaneous_heartbeats: bool = False  # otherwise each spoke has a random offset


def get_spoke_account(index):
    return str(400_000_000_000 + index)


def to_run_minute(epoch_seconds):
    """Convert `epoch_seconds` to fractional minutes since `START`."""
    return (epoch_seconds - START.timestamp()) / 60


def to_datetime(minute):
    return START + timedelta(minutes=minute)
