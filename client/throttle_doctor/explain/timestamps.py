"""Parses the timestamp at which an error was logged."""

import re
from datetime import UTC, datetime

from throttle_doctor.explain.customer_data import CustomerDataFilter

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# A Unix timestamp from 2017 to 2033, in seconds, milliseconds, microseconds or nanoseconds.
_EPOCH = r"(?P<seconds>1[5-9]\d{8})(?:(?:\d{3}){1,3}|\.\d+)?(?![\w.-])"
# A date such as 01/02/2027 is not parsed, because the order of day and month depends on the locale.
_DATE = (
    r"(?:(?P<date>20\d\d[-/]\d\d[-/]\d\d)"
    rf"|(?:[a-z]{{3}}, )?(?P<day>\d\d)[ /-](?P<month>{'|'.join(_MONTHS)})[ /-](?P<year>20\d\d))"
)
_TIME_OF_DAY = r"(?P<clock>\d\d:\d\d:\d\d)(?:[.,]\d+)? ?(?P<zone>[+-]\d\d:?\d\d|(?:z|utc|gmt)\b(?![+-]))?"
_TIMESTAMP = rf"(?:{_DATE}[t :]{_TIME_OF_DAY}|{_EPOCH})"

# Only a leading timestamp or a known field is used. Others may be application data, such as a due date.
_LOG_SOURCE = r"(?:[\w.-]++ \| |[^\s/]{0,80}+/\S++ )?"  # A container, a pod or a log stream.
_LOG_LEVEL = r"(?:(?:[dewif]|debug|info|warn|warning|error|severe|fatal|critical)[^\w\"]{1,3})?"
_LEADING_TIMESTAMP = re.compile(rf"{_LOG_SOURCE}\W{{0,2}}{_LOG_LEVEL}{_TIMESTAMP}")
_TIMESTAMP_FIELD = re.compile(
    r"(?<![a-z_])(?:(?:event|start|date|asc|log)?_?time(?:stamp|millis)?|ts|@t|date|epochsecond)"
    rf"\W{{1,5}}{_TIMESTAMP}"
)
_UNITS_PER_SECOND = {10: 1, 13: 1000}  # Keyed by the number of integer digits in a Unix timestamp.


def find_timestamp(lowercase_text: str, data_filter: CustomerDataFilter) -> datetime | None:
    """Return the entry's timestamp in UTC, or a naive one if the log gives no time zone."""
    match = _LEADING_TIMESTAMP.match(lowercase_text) or next(
        data_filter.filter_matches(_TIMESTAMP_FIELD.finditer(lowercase_text)), None
    )
    return _parse_timestamp_match(match) if match else None


def find_leading_timestamp(lowercase_text: str) -> datetime | None:
    match = _LEADING_TIMESTAMP.match(lowercase_text)
    return _parse_timestamp_match(match) if match else None


def _parse_timestamp_match(match: re.Match[str]) -> datetime | None:
    if match["seconds"]:
        return datetime.fromtimestamp(int(match["seconds"]), UTC)
    date = match["date"] or f"{match['year']}-{_MONTHS.index(match['month']) + 1:02}-{match['day']}"
    zone = match["zone"] or ""
    try:
        timestamp = datetime.fromisoformat(
            f"{date.replace('/', '-')}T{match['clock']}{'Z' if zone.isalpha() else zone}"
        )
    except ValueError:
        return None
    return timestamp.astimezone(UTC) if zone else timestamp


def parse_event_timestamp(value: object) -> datetime | None:
    """Parse an export's Unix or ISO 8601 timestamp. A naive one is UTC, as in Logs Insights."""
    text = str(value).strip()
    integer_part = text.partition(".")[0]
    if integer_part.isdecimal() and len(integer_part) in _UNITS_PER_SECOND:
        return datetime.fromtimestamp(int(integer_part) / _UNITS_PER_SECOND[len(integer_part)], UTC)
    if not text.startswith("20") or ":" not in text:
        return None
    try:
        timestamp = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
