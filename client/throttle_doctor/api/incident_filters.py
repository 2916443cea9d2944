"""Validates the arguments that filter stored incidents."""

import re
from datetime import UTC, datetime, timedelta

from throttle_doctor.api.arguments import build_argument_error, to_utc, validate_duration
from throttle_doctor.diagnosis.causes.catalog import CAUSES
from throttle_doctor.errors import BadInput
from throttle_doctor.findings.selection import IncidentFilter
from throttle_doctor.model.level import Level
from throttle_doctor.model.time_series import Period

DEFAULT_LIST_PERIOD = timedelta(days=7)
MAX_QUERY_PERIOD = timedelta(days=3650)


def build_selection(
    *,
    only_open: bool = False,
    table: str | None = None,
    account: str | None = None,
    table_region: str | None = None,
    team: str | None = None,
    cause: str | None = None,
    severity: str | None = None,
    since: timedelta | None = None,
    at: datetime | None = None,
) -> IncidentFilter:
    is_unbounded = bool(table or only_open) and since is None and at is None
    duration = DEFAULT_LIST_PERIOD if since is None else since
    return IncidentFilter(
        period=None if is_unbounded else resolve_query_period(duration, at),
        only_open=only_open,
        table=table,
        account=validate_account_id(account),
        region=table_region,
        team=team,
        cause=_parse_cause(cause) if cause else None,
        severity=_parse_severity(severity) if severity else None,
    )


def resolve_query_period(since: timedelta, at: datetime | None) -> Period:
    if validate_duration("since", since) > MAX_QUERY_PERIOD:
        raise build_argument_error("since", f"can be at most {MAX_QUERY_PERIOD.days}d", since)
    end = datetime.now(UTC) if at is None else to_utc("at", at)
    return Period(end - since, end)


def validate_account_id(account: str | None) -> str | None:
    """Reject a malformed `account`, which would otherwise look like an account without incidents."""
    if account is not None and not (isinstance(account, str) and re.fullmatch("[0-9]{12}", account)):
        raise build_argument_error("account", "must be a string of 12 digits", account)
    return account


def validate_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise build_argument_error("limit", "must be at least 1", limit)


def _parse_cause(text: str) -> str:
    """Return the cause id for `text`. An unknown one is rejected, because it would match no incident."""
    cause = text.strip().lower().replace("-", "_")
    cause_ids = [known_cause.id for known_cause in CAUSES]
    if cause not in cause_ids:
        raise BadInput(f"There is no cause named {cause!r}. Choose from: {', '.join(cause_ids)}.")
    return cause


def _parse_severity(text: str) -> Level:
    try:
        return Level(text.strip().lower())
    except ValueError:
        raise build_argument_error("severity", f"must be one of {', '.join(Level)}", text) from None
