"""Decides when an unreachable or recovered spoke account needs a notification."""

from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.incidents.spokes import (
    HEARTBEAT_TIMEOUT,
    PendingAccount,
    Spoke,
    SpokeAccount,
    update_spokes,
)
from throttle_doctor.notifications.policy import FAILURE_GRACE_PERIOD, REMINDER_INTERVALS

MISSED_HEARTBEATS_TO_NOTIFY = 3

# Time to deploy the spokes, before an expected account is reported as missing.
PENDING_ACCOUNT_GRACE_PERIOD = timedelta(hours=1)


class SpokeChange(StrEnum):
    UNREACHABLE = "unreachable"
    REACHABLE = "reachable"


class SpokeNotification(Struct, frozen=True):
    change: SpokeChange
    account: SpokeAccount
    regions: tuple[str, ...]  # empty for a pending account
    at: datetime


def evaluate_spoke_notification(
    account: SpokeAccount, now: datetime
) -> tuple[SpokeAccount, SpokeNotification | None]:
    """Return the account and its notification, if one is due.

    The account records the notification, so that both are stored in one transaction.
    """
    unhealthy_spokes = {region: spoke for region, spoke in account.spokes.items() if spoke.is_unhealthy}
    recovery_times = {
        region: spoke.recovered_at for region, spoke in account.spokes.items() if spoke.recovered_at
    }
    if account.pending and _is_pending_notification_due(account.pending, now):
        change = SpokeChange.UNREACHABLE
        account = replace(account, pending=replace(account.pending, notified_at=now))
        notified_spokes = {}
    elif any(_is_spoke_notification_due(spoke, now) for spoke in unhealthy_spokes.values()):
        change = SpokeChange.UNREACHABLE
        notified_spokes = {
            region: replace(spoke, notified_at=now) for region, spoke in unhealthy_spokes.items()
        }
    # Wait for the other Regions to recover too.
    elif recovery_times and (not unhealthy_spokes or now - min(recovery_times.values()) > HEARTBEAT_TIMEOUT):
        change = SpokeChange.REACHABLE
        notified_spokes = {
            region: replace(account.spokes[region], notified_at=None, recovered_at=None)
            for region in recovery_times
        }
    else:
        return replace(account, revision=account.revision + 1), None
    account = replace(update_spokes(account, notified_spokes), revision=account.revision + 1)
    return account, SpokeNotification(change, account, tuple(sorted(notified_spokes)), now)


def _is_pending_notification_due(pending: PendingAccount, now: datetime) -> bool:
    return now >= (
        pending.notified_at + REMINDER_INTERVALS[-1]
        if pending.notified_at
        else pending.since + PENDING_ACCOUNT_GRACE_PERIOD
    )


def _is_spoke_notification_due(spoke: Spoke, now: datetime) -> bool:
    if spoke.failure and spoke.has_unreported_failure:
        return now - spoke.failure.since >= FAILURE_GRACE_PERIOD
    if spoke.notified_at:
        return now - spoke.notified_at >= REMINDER_INTERVALS[-1] and not spoke.is_presumed_removed
    return spoke.missed_heartbeats >= MISSED_HEARTBEATS_TO_NOTIFY
