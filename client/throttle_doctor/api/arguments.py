"""Parses and validates the plain values that the API functions share: times, durations and lists.

The CLI's parser checks some of these, but Python callers bypass it.
"""

import reprlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from throttle_doctor.errors import BadArgumentError
from throttle_doctor.formatting import format_duration, format_time
from throttle_doctor.model.time_series import MINUTE_DATA_RETENTION
from throttle_doctor.risks.usage import USAGE_LOOKBACK

# The caller's timestamp may come from a clock that is slightly ahead.
MAX_CLOCK_SKEW = timedelta(minutes=5)
# Near the limits of `datetime`, adding a period or a UTC offset overflows.
VALID_YEARS = range(1000, 9000)
# Ensures that `diagnose` can still read one-minute data for any throttling in the week.
MAX_WEEK_END_AGE = MINUTE_DATA_RETENTION - USAGE_LOOKBACK - timedelta(days=1)

_VALUE_REPR = reprlib.Repr(maxstring=100, maxother=100)


def build_argument_error(argument: str, requirement: str, value: object) -> BadArgumentError:
    """Return an error that names `argument`, its `requirement` ("must be...") and the received `value`."""
    return BadArgumentError(
        "{" + argument + "} {requirement}, got {value}.",
        requirement=requirement,
        value=format_argument_value(value),
    )


def to_string_list(values: str | Iterable[str]) -> list[str]:
    """Return `values` as a list. A single string is one element, not a sequence of characters."""
    return [values] if isinstance(values, str) else list(values)


def to_utc(argument: str, timestamp: datetime) -> datetime:
    """Convert `timestamp` to UTC, or raise BadArgumentError for `argument`.

    A naive value is ambiguous, and is rejected: datetime.now() returns local time and utcnow() does not.
    """
    if not isinstance(timestamp, datetime) or timestamp.utcoffset() is None:
        raise build_argument_error(argument, "must be a datetime with a time zone", timestamp)
    if timestamp.year not in VALID_YEARS:
        requirement = f"must be in a year from {VALID_YEARS[0]} to {VALID_YEARS[-1]}"
        raise build_argument_error(argument, requirement, timestamp)
    return timestamp.astimezone(UTC)


def validate_duration(argument: str, duration: timedelta) -> timedelta:
    if not isinstance(duration, timedelta) or duration <= timedelta():
        raise build_argument_error(argument, "must be a positive timedelta", duration)
    return duration


def resolve_period_end(at: datetime | None, now: datetime) -> datetime:
    end = now if at is None else to_utc("at", at)
    if end > now + MAX_CLOCK_SKEW:
        raise build_argument_error("at", f"is in the future: it is now {format_time(now, end)}", end)
    return end


def parse_time_zone(text: str) -> tzinfo:
    """Parse a time zone name, such as Europe/Paris, or an offset, such as -05:00."""
    name = text.strip()
    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except ValueError, OSError, ZoneInfoNotFoundError:
        raise ValueError(f"{text!r} is not a time zone such as Europe/Paris or -05:00.") from None


def resolve_week_end(at: datetime | None) -> datetime:
    """Return the end of the week of traffic that `audit` and `plan` read: `at`, or now."""
    now = datetime.now(UTC)
    end = resolve_period_end(at, now)
    if end < now - MAX_WEEK_END_AGE:
        raise build_argument_error("at", f"can be at most {format_duration(MAX_WEEK_END_AGE)} ago", end)
    return end


def format_argument_value(value: object) -> str:
    """Format `value` without Python syntax where possible, because the CLI shows these errors too."""
    match value:
        case datetime():
            return value.isoformat(timespec="seconds")
        case timedelta():
            return str(value).removesuffix(", 0:00:00")
        case _:
            return _VALUE_REPR.repr(value)
