"""Parses option values. Each parser raises ValueError, which click reports as a usage error."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

MAX_REQUESTS_PER_SECOND = 1e9

# A comma is only a thousands separator, so the ambiguous "1,5" is rejected.
_NUMBER = r"([1-9]\d{0,2}(?:[,_]\d{3})+(?:\.\d+)?|\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})"
_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PART = re.compile(
    r"(\d{1,6}(?:\.\d+)?)\s*(m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)\s*"
)


def parse_duration(text: str) -> timedelta:
    """Parse a positive duration such as 90m, 2h, 1h30m or "3 days"."""
    normalized = text.strip().lower()
    seconds = sum(
        float(amount) * _SECONDS_PER_UNIT[unit[0]] for amount, unit in _DURATION_PART.findall(normalized)
    )
    if _DURATION_PART.sub("", normalized) or not seconds:
        raise ValueError(f"{text!r} is not a length of time such as 30m, 2h or 7d.")
    return timedelta(seconds=seconds)


def parse_timestamp(text: str) -> datetime:
    """Parse an ISO 8601 timestamp. One without a time zone is UTC, like every timestamp in the output."""
    try:
        parsed = datetime.fromisoformat(text.strip().upper().removesuffix("UTC").strip())
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 2027-01-02T14:30Z.") from None
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def parse_time_or_duration(text: str) -> datetime | timedelta:
    """Parse an ISO 8601 timestamp, or a duration such as 6h."""
    for parse in (parse_timestamp, parse_duration):
        with suppress(ValueError):
            return parse(text)
    raise ValueError(f"{text!r} is not a time such as 2027-02-01T09:00Z, or a length such as 6h.")


def parse_rate(text: str) -> float:
    """Parse a rate such as 5000, 5,000, 5k, 300k/min or 2M/day into requests per second."""
    match = re.fullmatch(
        rf"{_NUMBER}\s*([km]?)\s*(?:/\s*(s|sec|second|m|min|minute|h|hr|hour|d|day))?", text.strip().lower()
    )
    # "5m" is ambiguous: five million, or five a minute.
    if not match or text.strip().endswith(f"{match[1]}m"):
        raise ValueError(f"{text!r} is not a rate such as 5000, 5k, 1.5M or 300k/min.")
    seconds = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}[(match[3] or "s")[0]]
    requests_per_second = _parse_number(match[1]) * {"": 1, "k": 1e3, "m": 1e6}[match[2]] / seconds
    if requests_per_second > MAX_REQUESTS_PER_SECOND:
        raise ValueError(f"{text!r} is over a billion requests a second.")
    return requests_per_second


def parse_count(text: str) -> int:
    """Parse a positive integer such as 5000, 5,000, 200k, 40M or 1.5B."""
    match = re.fullmatch(rf"{_NUMBER}\s*([kmb]?)", text.strip().lower())
    amount = _parse_number(match[1]) * {"": 1, "k": 1e3, "m": 1e6, "b": 1e9}[match[2]] if match else 0
    if not amount or not math.isclose(amount, round(amount)):
        raise ValueError(f"{text!r} is not a whole number such as 5000, 200k or 40M.")
    return round(amount)


def parse_size(text: str) -> int:
    """Parse a size such as 300, 300B or 2.5KB into bytes. DynamoDB's kilobyte is 1,024 bytes."""
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([km])(?:i?b)?|b(?:ytes?)?)?", text.strip().lower())
    if not match or not _parse_number(match[1]) or ("." in match[1] and not match[2]):
        raise ValueError(f"{text!r} is not a size such as 300B or 2.5KB.")
    return math.ceil(_parse_number(match[1]) * {None: 1, "k": 1_024, "m": 1_024**2}[match[2]])


def parse_percentage(text: str) -> float:
    """Parse a percentage into a fraction. The % sign is required, because 0.5 could mean 50% or 0.5%."""
    match = re.fullmatch(rf"{_NUMBER}\s*%", text.strip())
    if not match or not 0 < _parse_number(match[1]) <= 100:
        raise ValueError(f"{text!r} is not a share such as 5% or 0.2%.")
    return _parse_number(match[1]) / 100


def parse_parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError(f"{text!r} is not NAME=VALUE.")
    return name, value


def _parse_number(text: str) -> float:
    return float(text.replace(",", ""))
