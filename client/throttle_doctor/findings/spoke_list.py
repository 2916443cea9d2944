"""The result of `spokes`: a hub's spokes with their states."""

from collections.abc import Collection, Iterable
from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from throttle_doctor.incidents.spokes import SPOKE_EXPIRY, Spoke, SpokeAccount


class SpokeState(StrEnum):
    WATCHED = "watched"
    LATE = "late"  # its heartbeat is overdue
    FAILING = "failing"  # the hub cannot read it
    GONE = "gone"  # late and failing, as when its stack is deleted
    AWAITED = "awaited"  # an account in SpokeAccounts that has never reported
    FORGOTTEN = "forgotten"  # an account whose spokes have all been gone for a day


class SpokeRow(Struct, frozen=True, kw_only=True):
    account: str
    region: str | None = None  # None for an account with no spoke
    state: SpokeState
    last_heard: datetime | None = None
    failure: str | None = None
    failing_since: datetime | None = None
    forgotten_at: datetime | None = None  # when it will be removed if it stays gone


class SpokeList(Struct, frozen=True):
    spokes: tuple[SpokeRow, ...]


def build_spoke_list(
    accounts: Iterable[SpokeAccount], expected_accounts: Collection[str], now: datetime
) -> SpokeList:
    """Return one row per spoke, and one for each of `expected_accounts` that has no spoke."""
    accounts_by_id = {account_id: SpokeAccount(account_id) for account_id in expected_accounts}
    accounts_by_id |= {account.id: account for account in accounts}
    rows = []
    for account_id, account in sorted(accounts_by_id.items()):
        rows += [
            _build_row(account_id, region, spoke, now) for region, spoke in sorted(account.spokes.items())
        ]
        if account_id in expected_accounts and not account.spokes:
            has_reported = account.revision > 0 and account.pending is None
            state = SpokeState.FORGOTTEN if has_reported else SpokeState.AWAITED
            rows.append(SpokeRow(account=account_id, state=state))
    return SpokeList(tuple(rows))


def _build_row(account: str, region: str, spoke: Spoke, now: datetime) -> SpokeRow:
    last_heartbeat, failure = spoke.last_heartbeat_at.replace(microsecond=0), spoke.failure
    # Compare with `now` rather than use the hub's stored count, which a stopped hub does not update.
    is_late = spoke.is_heartbeat_overdue(now)
    if failure:
        state = SpokeState.GONE if is_late else SpokeState.FAILING
    else:
        state = SpokeState.LATE if is_late else SpokeState.WATCHED
    return SpokeRow(
        account=account,
        region=region,
        state=state,
        last_heard=last_heartbeat,
        failure=failure.reason if failure else None,
        failing_since=failure.since.replace(microsecond=0) if failure else None,
        forgotten_at=last_heartbeat + SPOKE_EXPIRY if state is SpokeState.GONE else None,
    )
