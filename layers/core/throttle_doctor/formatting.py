"""Formats numbers, times and names for use in sentences, and makes untrusted text printable."""

import json
import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

# The characters and length that IAM and Lambda allow in a name.
_PLAIN_NAME_PATTERN = re.compile(r"[\w+=,.@-]{1,64}", re.ASCII)

_MAX_SANITIZED_LENGTH = 255  # the maximum length of an alarm name


def format_number(value: float) -> str:
    """Format a count or a setting with all its digits: 41,200."""
    return f"{value:,.0f}"


def format_estimate(value: float) -> str:
    """Format `value` to two significant digits: 650, 1,200, 0.5."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:g}"


def format_rate(value: float) -> str:
    """Format a measurement as a whole number from 10 up, and to two significant digits below: 1,234, 0.5."""
    return format_number(value) if value >= 10 else format_estimate(value)


def format_range(low: float, high: float) -> str:
    """Format an estimated range: "650 to 1,200", or "about 650" if both bounds round to the same value."""
    bounds = format_estimate(low), format_estimate(high)
    return f"about {bounds[0]}" if bounds[0] == bounds[1] else " to ".join(bounds)


def format_percent(share: float) -> str:
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def format_dollars(amount: float) -> str:
    return f"${abs(amount):.2f}" if abs(amount) < 9.995 else f"${format_estimate(abs(amount))}"


def format_bytes(byte_count: float) -> str:
    """Format `byte_count`, which must be at least 1, in binary units: 90 GB."""
    power = min(4, int(math.log2(byte_count)) // 10)
    return f"{format_estimate(byte_count / 1_024**power)} {('bytes', 'KB', 'MB', 'GB', 'TB')[power]}"


def format_count(amount: float, noun: str, plural: str | None = None) -> str:
    """Format `amount` followed by `noun` or its plural: 1 table, 3 tables."""
    return f"{format_number(amount)} {noun if round(amount) == 1 else plural or noun + 's'}"


def format_datetime(timestamp: datetime) -> str:
    """Format `timestamp` in UTC: 2027-01-02 14:32."""
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M}"


def format_time(timestamp: datetime, now: datetime | None = None) -> str:
    """Format `timestamp` as 14:32 UTC, with the date if it is not on the same UTC day as `now`."""
    timestamp = timestamp.astimezone(UTC)
    is_same_day = now is None or now.astimezone(UTC).date() == timestamp.date()
    return f"{timestamp:%H:%M} UTC" if is_same_day else f"{format_datetime(timestamp)} UTC"


def format_duration(duration: timedelta) -> str:
    minutes = round(duration.total_seconds() / 60)
    if minutes < 120 and minutes != 60:
        return format_count(minutes, "minute")
    return format_count(minutes / 60, "hour") if minutes < 48 * 60 else format_count(minutes / 1440, "day")


def format_name(text: str) -> str:
    """Format an untrusted name. A name that IAM would reject is truncated and JSON-quoted onto one line."""
    return text if _PLAIN_NAME_PATTERN.fullmatch(text) else json.dumps(text[:64])


def escape_unprintable(text: str) -> str:
    """Escape unprintable characters, such as line breaks, escape codes and bidirectional controls."""
    return _replace_unprintable(text, lambda character: ascii(character)[1:-1])


def sanitize_text(text: str) -> str:
    """Truncate `text` from an incoming event, and replace each unprintable character with a space."""
    return _replace_unprintable(text[:_MAX_SANITIZED_LENGTH], lambda _: " ")


def _replace_unprintable(text: str, get_replacement: Callable[[str], str]) -> str:
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else get_replacement(character) for character in text)


def format_list(items: Sequence[str]) -> str:
    """Join `items` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalize_first(text: str) -> str:
    """Upper-case the first letter only. str.capitalize would lower-case a table's name."""
    return text[:1].upper() + text[1:]
