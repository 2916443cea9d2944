"""Derives follow-up steps from the tables, Regions and timestamps of the errors."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum, auto
from math import ceil

from msgspec import Struct

from throttle_doctor.explain.aggregation import ThrottleGroup
from throttle_doctor.explain.classification import NonTableLimit
from throttle_doctor.model.time_series import MINUTE_DATA_RETENTION, Period

MAX_TABLES_PER_COMMAND = 10
MAX_STEP_PERIOD = timedelta(hours=6)
MAX_DIAGNOSIS_AGE = MINUTE_DATA_RETENTION - timedelta(days=1)  # `diagnose` also reads the preceding hours.
DEFAULT_PERIOD = timedelta(hours=1)  # The default for `diagnose --since`.
_PERIOD_MARGIN = timedelta(minutes=10)  # Throttling starts before the first error, because SDKs retry.


class NextAction(Enum):
    DIAGNOSE = auto()
    STORED_FINDINGS = auto()  # CloudWatch's one-minute data has expired.
    DAX_METRIC = auto()


class NextStep(Struct, frozen=True):
    action: NextAction
    # Tables (by ARN if the account is known) or one DAX cluster. Empty means all.
    resource_names: tuple[str, ...]
    region: str | None
    period: Period | None  # None means the last hour.
    is_partial: bool = False  # The errors cover more tables or a longer period than one command should.


def build_next_steps(
    groups: Sequence[ThrottleGroup], now: datetime, region: str | None = None
) -> list[NextStep]:
    """Return one step for each set of tables in an account and Region, and for each DAX cluster.

    `region` applies to errors that name none. Control plane throttling has no metric, so it gets no step.
    """
    table_groups = [
        group for group in groups if group.limit not in (NonTableLimit.CONTROL_PLANE, NonTableLimit.DAX)
    ]
    steps = [
        _build_table_step(partition, now, region)
        for partition in _partition_by_account_and_region(table_groups)
    ]
    for group in groups:
        if group.limit is NonTableLimit.DAX:
            cluster = (group.cluster,) if group.cluster else ()
            period = _compute_period([group], now)
            steps.append(NextStep(NextAction.DAX_METRIC, cluster, group.region or region, period))
    return list(dict.fromkeys(steps))


def _partition_by_account_and_region(groups: Sequence[ThrottleGroup]) -> list[list[ThrottleGroup]]:
    """Partition `groups` by location. A table name without an ARN matches the same name with one."""
    arn_groups_by_table = {group.table: group for group in reversed(groups) if group.arn}
    partitions: dict[tuple[str | None, str | None, bool], list[ThrottleGroup]] = {}
    for group in groups:
        arn_group = arn_groups_by_table.get(group.table, group)
        location = arn_group if not group.account and group.region in (None, arn_group.region) else group
        partitions.setdefault((location.account, location.region, location.table is None), []).append(group)
    return list(partitions.values())


def _build_table_step(groups: Sequence[ThrottleGroup], now: datetime, default_region: str | None) -> NextStep:
    arns = [group.arn for group in groups if group.arn]
    names = list(dict.fromkeys(arns or [group.table for group in groups if group.table]))
    if len(names) > MAX_TABLES_PER_COMMAND and not arns:
        names = []  # Without names, `diagnose` finds every throttled table, but only in the caller's account.
    region = next((group.region for group in groups if group.region), default_region)

    period, timestamps = _compute_period(groups, now), _list_timestamps(groups, now)
    is_too_old = period and period.end < now - MAX_DIAGNOSIS_AGE
    omits_errors = period and min(timestamps) < period.start
    return NextStep(
        NextAction.STORED_FINDINGS if is_too_old else NextAction.DIAGNOSE,
        tuple(names[:MAX_TABLES_PER_COMMAND]),
        region,
        period,
        is_partial=bool(omits_errors) or len(names) > MAX_TABLES_PER_COMMAND,
    )


def _compute_period(groups: Sequence[ThrottleGroup], now: datetime) -> Period | None:
    """Return a whole number of hours that ends just after the last error, or None for the default period."""
    timestamps = _list_timestamps(groups, now)
    if not timestamps or now - min(timestamps) < DEFAULT_PERIOD - _PERIOD_MARGIN:
        return None
    end = min(max(timestamps) + _PERIOD_MARGIN, now).replace(second=0, microsecond=0)
    duration = min(end - min(timestamps) + _PERIOD_MARGIN, MAX_STEP_PERIOD)
    return Period.from_end(end, ceil(duration / DEFAULT_PERIOD) * DEFAULT_PERIOD)


def _list_timestamps(groups: Sequence[ThrottleGroup], now: datetime) -> list[datetime]:
    """Return each group's first and last timestamps, capped at `now`.

    A future timestamp comes from clock skew, or from a time zone that the log does not state.
    """
    return [
        min(timestamp, now) for group in groups for timestamp in (group.first_at, group.last_at) if timestamp
    ]
