"""Determines which capacity scopes a rejected UpdateTable call concerns, and why it was rejected."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta

from throttle_doctor.model.limits import DECREASE_INTERVAL, FREE_DECREASES_PER_DAY, Direction
from throttle_doctor.model.scaling import RejectedUpdate, RejectionReason, ScalingActivity
from throttle_doctor.model.table import CapacityScope, Resource, Table

# LimitExceededException has many other meanings, so only these messages identify a capacity quota.
_REJECTION_PATTERNS = {
    RejectionReason.DECREASE_QUOTA: re.compile(
        r"throughput (?:decreases are limited|can be decreased only)", re.IGNORECASE
    ),
    RejectionReason.TABLE_QUOTA: re.compile(r"above the per (?:table|index) maximum", re.IGNORECASE),
    RejectionReason.ACCOUNT_QUOTA: re.compile(
        r"CapacityUnits limit to be exceeded for the account", re.IGNORECASE
    ),
}


def parse_rejection_reason(message: str) -> RejectionReason:
    return next(
        (reason for reason, pattern in _REJECTION_PATTERNS.items() if pattern.search(message)),
        RejectionReason.OTHER,
    )


def parse_quota(message: str) -> int | None:
    match = re.search(r"(?:Per (?:table|index) maximum|Limit): (\d+)", message)
    return int(match[1]) if match else None


def parse_next_decrease_time(message: str) -> datetime | None:
    """Parse the time of the next allowed decrease from an error message, or return None.

    The format is "Friday, October 9, 2026 at 1:21:34 AM", with or without "at", and always in UTC.
    """
    match = re.search(r"can be made at \w+, (\w+ \d+, \d{4})(?: at)? (\d+:\d\d:\d\d)\s([AP]M)", message)
    if not match:
        return None
    try:
        return datetime.strptime(" ".join(match.groups()), "%B %d, %Y %I:%M:%S %p").replace(tzinfo=UTC)
    except ValueError:
        return None


def compute_next_decrease_time(resource: Resource) -> datetime | None:
    """Return when `resource` may next be decreased, or None while it has free decreases left today."""
    if resource.decreases_today < FREE_DECREASES_PER_DAY or not resource.last_decrease:
        return None
    return compute_decrease_cooldown_end(resource.last_decrease)


def compute_decrease_cooldown_end(last_decrease: datetime) -> datetime:
    """Return the earlier of DECREASE_INTERVAL after `last_decrease` and the next UTC midnight."""
    midnight = datetime.combine(last_decrease.astimezone(UTC).date() + timedelta(days=1), time(), UTC)
    return min(last_decrease + DECREASE_INTERVAL, midnight)


def to_scaling_activities(update: RejectedUpdate, table: Table) -> list[ScalingActivity]:
    """Return one rejected activity for each scope whose provisioned capacity `update` concerns."""
    if table.on_demand:
        return []
    rejection_reason = parse_rejection_reason(update.message)
    requested = {scope: units for scope, units in update.requested if scope in table.scopes}
    decreased_scopes = [
        scope for scope, units in requested.items() if units < table.get_throughput(scope).provisioned
    ]
    increased_scopes = [
        scope for scope, units in requested.items() if units > table.get_throughput(scope).provisioned
    ]
    # A call that updates several resources fails entirely if any one has exhausted its decreases.
    blocked_scopes = [
        scope
        for scope in decreased_scopes
        if (compute_next_decrease_time(table.get_resource(scope.index)) or update.at) > update.at
    ]

    if rejection_reason is RejectionReason.DECREASE_QUOTA:
        scopes = (
            blocked_scopes or decreased_scopes or [_infer_decreased_scope(table, requested or table.scopes)]
        )
    elif rejection_reason is RejectionReason.OTHER:  # CloudTrail may say only "An unknown error occurred"
        scopes, rejection_reason = blocked_scopes, RejectionReason.DECREASE_QUOTA
    else:
        named_directions = [
            direction for direction in Direction if f"{direction.title()}CapacityUnits" in update.message
        ]
        scopes = [scope for scope in increased_scopes if scope.direction in named_directions]
        scopes = scopes if requested else [CapacityScope(None, direction) for direction in named_directions]

    quota, next_allowed = parse_quota(update.message), parse_next_decrease_time(update.message)
    return [
        ScalingActivity(
            scope,
            update.at,
            requested.get(scope),
            rejection_reason,
            quota,
            next_allowed,
            update.by_auto_scaling,
        )
        for scope in scopes
    ]


def _infer_decreased_scope(table: Table, scopes: Iterable[CapacityScope]) -> CapacityScope:
    return max(
        scopes,
        key=lambda scope: (
            table.get_resource(scope.index).decreases_today,
            table.get_throughput(scope).provisioned,
        ),
    )
