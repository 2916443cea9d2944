"""The state that a hub keeps for its spokes.

An account's Regions are stored together, so that losing the whole account sends one message.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec import Struct, field
from msgspec.structs import replace

from throttle_doctor.model.time_series import AwareDatetime

# spoke.yaml sends a heartbeat every five minutes.
HEARTBEAT_TIMEOUT = timedelta(minutes=8)
SPOKE_EXPIRY = timedelta(days=1)

# Missed heartbeats are counted in the hub's own sweeps, not in clock time, so that hub downtime has little
# effect: after a backlog or a failure in the hub, even a healthy spoke has missed one.
MISSED_HEARTBEATS_TO_MARK_LATE = 2

# The minimum time between sweeps of a spoke, or attempts on an unreachable one, however many events it sends.
MIN_SPOKE_SWEEP_INTERVAL = timedelta(minutes=1)

# The delay after each consecutive timeout. The last one repeats, and allows every second heartbeat.
BACKOFF_DELAYS = (timedelta(seconds=90), timedelta(minutes=4), timedelta(minutes=9))


# The hub's clocks differ by less than this. A stored timestamp further in the future came from a wrong clock.
MAX_CLOCK_SKEW = timedelta(minutes=5)

MAX_LISTED_TABLES = 10


class ProbeError(Struct, frozen=True):
    """Why one attempt to access a spoke failed."""

    reason: str
    timed_out: bool = False  # CloudWatch or STS timed out, so no table there can be analyzed


class SpokeFailure(Struct, frozen=True):
    since: AwareDatetime
    reason: str = field(name="why")
    # The last attempt that found the whole spoke unreadable.
    unreachable_at: AwareDatetime | None = field(default=None, name="out_of_reach_at")
    tables: tuple[str, ...] = ()  # tables whose analysis was pending
    timeout_count: int = field(default=0, name="timeouts")  # consecutive


class Spoke(Struct, frozen=True):
    last_heartbeat_at: AwareDatetime = field(name="heard")
    is_late: bool = False
    # Sweeps that found the heartbeat overdue, since the last heartbeat.
    missed_heartbeats: int = field(default=0, name="misses")
    # When the last miss was counted.
    last_missed_at: AwareDatetime | None = field(default=None, name="missed_at")
    failure: SpokeFailure | None = None
    # When it was reported unreachable; None once reported reachable.
    notified_at: AwareDatetime | None = field(default=None, name="told")
    # When it became healthy after being reported unreachable.
    recovered_at: AwareDatetime | None = field(default=None, name="back")

    @property
    def is_unhealthy(self) -> bool:
        return self.is_late or self.failure is not None

    @property
    def is_presumed_removed(self) -> bool:
        return self.is_late and self.failure is not None

    @property
    def has_unreported_failure(self) -> bool:
        return self.failure is not None and (
            self.notified_at is None or self.notified_at < self.failure.since
        )

    def is_heartbeat_overdue(self, at: datetime) -> bool:
        return at - self.last_heartbeat_at > HEARTBEAT_TIMEOUT

    def is_in_backoff(self, now: datetime) -> bool:
        """Return whether the backoff after a timeout is still running. It also delays the spoke's sweep."""
        if not (self.failure and self.failure.timeout_count and self.failure.unreachable_at):
            return False
        delay = BACKOFF_DELAYS[min(self.failure.timeout_count, len(BACKOFF_DELAYS)) - 1]
        return now - self.failure.unreachable_at < delay

    def get_unreachable_reason(self, now: datetime) -> str | None:
        """Return the failure reason if the spoke should not be called at `now`, else None.

        After a timeout only a sweep retries it, so the cost does not grow with its number of tables.
        """
        if not (self.failure and self.failure.unreachable_at):
            return None
        has_recent_attempt = now - self.failure.unreachable_at < MIN_SPOKE_SWEEP_INTERVAL
        return self.failure.reason if has_recent_attempt or self.failure.timeout_count else None


class PendingAccount(Struct, frozen=True):
    since: AwareDatetime
    notified_at: AwareDatetime | None = field(default=None, name="told")


class SpokeAccount(Struct, frozen=True):
    id: str
    revision: int = 0
    spokes: dict[str, Spoke] = {}  # by Region
    # Set if the hub expects the account and has received no heartbeat.
    pending: PendingAccount | None = field(default=None, name="awaited")

    @property
    def has_unreported_failure(self) -> bool:
        return any(spoke.has_unreported_failure for spoke in self.spokes.values())


def correct_future_timestamps(account: SpokeAccount, now: datetime) -> SpokeAccount:
    """Move future timestamps into the past, so that no timeout or backoff waits for them."""

    def correct_timestamp[T: (datetime, datetime | None)](timestamp: T) -> T:
        return (
            now - max(HEARTBEAT_TIMEOUT, *BACKOFF_DELAYS)
            if timestamp and timestamp > now + MAX_CLOCK_SKEW
            else timestamp
        )

    def correct_spoke(spoke: Spoke) -> Spoke:
        failure = spoke.failure
        if failure:
            failure = replace(
                failure,
                since=correct_timestamp(failure.since),
                unreachable_at=correct_timestamp(failure.unreachable_at),
            )
        return replace(
            spoke,
            last_heartbeat_at=correct_timestamp(spoke.last_heartbeat_at),
            last_missed_at=correct_timestamp(spoke.last_missed_at),
            failure=failure,
            notified_at=correct_timestamp(spoke.notified_at),
            recovered_at=correct_timestamp(spoke.recovered_at),
        )

    return update_spokes(account, {region: correct_spoke(spoke) for region, spoke in account.spokes.items()})


def record_heartbeat(account: SpokeAccount, region: str, now: datetime) -> SpokeAccount:
    """Record a heartbeat from `region`. This is the only way that a spoke is registered."""
    new_spoke = Spoke(now, notified_at=account.pending.notified_at if account.pending else None)
    spoke = account.spokes.get(region, new_spoke)
    spoke = replace(
        spoke,
        last_heartbeat_at=max(spoke.last_heartbeat_at, now),
        is_late=False,
        missed_heartbeats=0,
        last_missed_at=None,
    )
    return update_spokes(replace(account, pending=None), {region: spoke})


def record_missed_heartbeat(
    account: SpokeAccount, region: str, now: datetime, detected_at: datetime
) -> SpokeAccount:
    """Count a missed heartbeat, but only if `detected_at` is after the last miss was counted.

    The miss's job was then queued behind any waiting heartbeat, however long the queue is.
    """
    spoke = account.spokes.get(region)
    if (
        spoke is None
        or not spoke.is_heartbeat_overdue(detected_at)
        or (spoke.last_missed_at and detected_at <= spoke.last_missed_at)
    ):
        return account
    missed_heartbeats = spoke.missed_heartbeats + 1
    is_late = spoke.is_late or missed_heartbeats >= MISSED_HEARTBEATS_TO_MARK_LATE
    return update_spokes(
        account,
        {region: replace(spoke, is_late=is_late, missed_heartbeats=missed_heartbeats, last_missed_at=now)},
    )


def record_sweep_result(
    account: SpokeAccount, region: str, now: datetime, probe_error: ProbeError | None
) -> SpokeAccount:
    if (spoke := account.spokes.get(region)) is None:
        return account
    if not spoke.is_in_backoff(now):
        spoke = replace(
            spoke, failure=_update_failure(spoke.failure, probe_error, now) if probe_error else None
        )
    if (
        spoke.is_presumed_removed
        and not spoke.has_unreported_failure
        and now - spoke.last_heartbeat_at >= SPOKE_EXPIRY
    ):
        return replace(
            account, spokes={name: other for name, other in account.spokes.items() if name != region}
        )
    recovered_at = (spoke.recovered_at or now) if spoke.notified_at and not spoke.is_unhealthy else None
    return update_spokes(account, {region: replace(spoke, recovered_at=recovered_at)})


def record_unreachable_spoke(
    account: SpokeAccount, region: str, now: datetime, probe_error: ProbeError, table: str | None
) -> SpokeAccount:
    if (spoke := account.spokes.get(region)) is None:
        return account
    failure = spoke.failure
    if failure is None or not spoke.get_unreachable_reason(now):
        failure = replace(_update_failure(failure, probe_error, now), unreachable_at=now)
    tables = tuple(dict.fromkeys(filter(None, [*failure.tables, table])))[:MAX_LISTED_TABLES]
    return update_spokes(
        account, {region: replace(spoke, failure=replace(failure, tables=tables), recovered_at=None)}
    )


def mark_account_pending(account: SpokeAccount, now: datetime) -> SpokeAccount:
    """Mark an expected account as pending, unless it is already stored because it has reported."""
    return account if account.revision else replace(account, pending=PendingAccount(now))


def _update_failure(previous: SpokeFailure | None, probe_error: ProbeError, now: datetime) -> SpokeFailure:
    failure = previous or SpokeFailure(now, probe_error.reason)
    if probe_error.timed_out:
        return replace(
            failure, reason=probe_error.reason, unreachable_at=now, timeout_count=failure.timeout_count + 1
        )
    return replace(failure, reason=probe_error.reason, timeout_count=0)


def update_spokes(account: SpokeAccount, spokes: Mapping[str, Spoke]) -> SpokeAccount:
    return replace(account, spokes={**account.spokes, **spokes})
