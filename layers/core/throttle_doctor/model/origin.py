"""The origin of a finding: the change in load or settings that made traffic exceed a limit."""

from enum import StrEnum

from msgspec import Struct

from throttle_doctor.model.attribution import ChangeTool
from throttle_doctor.model.time_series import AwareDatetime


class LoadKind(StrEnum):
    MORE_REQUESTS = "more_requests"  # the same operations at a higher rate
    JOB = "job"  # new scans or batches, which consume all available capacity
    LARGER_ITEMS = "larger_items"  # the same request rate, with more units per request
    FAILED_CONDITIONS = "failed_conditions"  # most writes fail their condition, as when callers poll a lock
    REPLICATION = "replication"  # another Region's writes
    BACKFILL = "backfill"  # a new GSI is being backfilled
    SETTINGS = "settings"  # traffic is unchanged, and a limit was lowered


# The kinds in which a caller makes more calls to the table than before.
MORE_CALLS_KINDS = (LoadKind.MORE_REQUESTS, LoadKind.JOB, LoadKind.FAILED_CONDITIONS)
# The kinds that a code deploy can cause, and those that a control-plane call on the table causes.
CODE_CHANGE_KINDS = (*MORE_CALLS_KINDS, LoadKind.LARGER_ITEMS)
TABLE_CHANGE_KINDS = (LoadKind.SETTINGS, LoadKind.BACKFILL)


class CallerBasis(StrEnum):
    TRACED = "traced"  # Application Signals counted its calls to the table
    CORRELATED = "correlated"  # its invocations rose with the load, which suggests but does not prove a cause


class Caller(Struct, frozen=True):
    name: str  # untrusted text
    basis: CallerBasis
    began: AwareDatetime
    before: int  # calls per minute if traced, otherwise invocations per minute
    after: int


class RecordedChange(Struct, frozen=True):
    """An API call recorded in CloudTrail. Its names are untrusted text."""

    event: str  # CloudTrail's eventName
    resource: str  # the table's name, or the function's
    at: AwareDatetime
    by: str  # a role or a user
    what: str  # "lowered the table's capacity from 800 to 50 WCU"
    session: str | None = None
    tool: ChangeTool | None = None
    undid: RecordedChange | None = None  # the manual increase that this deploy reverted


class Origin(Struct, frozen=True):
    # None if nothing changed within the evidence, or the evidence is inconclusive.
    kind: LoadKind | None = None
    operation: str | None = None
    began: AwareDatetime | None = None
    callers: tuple[Caller, ...] = ()  # most likely first
    changes: tuple[RecordedChange, ...] = ()  # most likely first
    victims: tuple[str, ...] = ()  # functions that only slowed down
    responses: tuple[RecordedChange, ...] = ()  # changes since the first throttle, oldest first
    # If no caller or change was identified, the data source that would identify it.
    to_find_out: str | None = None
