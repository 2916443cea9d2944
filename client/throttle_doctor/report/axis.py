"""Computes a chart's time axis: its span of minutes, its columns and its ticks."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from throttle_doctor.model.finding import Finding
from throttle_doctor.model.time_series import DAY, Minute, Period, to_datetime, to_minute

MIN_SPAN_MINUTES = 30
MARGIN_MINUTES = 15  # shown before and after an incident

_TICK_STEP_MINUTES = (5, 10, 15, 30, 60, 120, 180, 360, 720, DAY, 2 * DAY)


def compute_full_span(period: Period, findings: Sequence[Finding]) -> range:
    """Return the minutes of `period`, extended into its baseline window to include each finding's start."""
    minutes = period.minutes
    finding_starts = (to_minute(finding.first_seen) - MARGIN_MINUTES for finding in findings)
    start = min(minutes.start, minutes.stop - MIN_SPAN_MINUTES, *finding_starts)
    return range(max(start, period.minutes_with_baseline.start), minutes.stop)


def compute_zoomed_span(period: Period, findings: Sequence[Finding]) -> range | None:
    """Return the minutes around `findings`, or None if they exceed a quarter of the full span."""
    if not findings:
        return None
    span = compute_full_span(period, findings)
    first = min(to_minute(finding.first_seen) for finding in findings)
    stop = max(to_minute(finding.last_seen) for finding in findings) + 1
    margin = max(2 * MARGIN_MINUTES, (stop - first) // 4)
    zoomed_span = range(max(span.start, first - margin), min(span.stop, stop + margin))
    return zoomed_span if 0 < 4 * len(zoomed_span) <= len(span) else None


def split_into_columns(span: range, max_count: int) -> list[range]:
    column_count = min(len(span), max_count)
    edges = (span.start + index * len(span) // column_count for index in range(column_count + 1))
    return [range(start, stop) for start, stop in pairwise(edges)]


def compute_peaks(series: Mapping[Minute, float], columns: Sequence[range]) -> list[float | None]:
    """Return the maximum of `series` in each column, or None for a column without data.

    An average would hide the minute that throttled.
    """
    return [
        max((series[minute] for minute in column if minute in series), default=None) for column in columns
    ]


def compute_ticks(span: range, max_count: int) -> dict[Minute, str]:
    """Return axis labels by minute, at round UTC times. Midnight is labelled with the date."""
    step = next((step for step in _TICK_STEP_MINUTES if len(span) <= step * max_count + 1), 7 * DAY)
    times = {
        minute: to_datetime(minute) for minute in range(span.start + -span.start % step, span.stop, step)
    }
    return {
        minute: f"{timestamp:%H:%M}" if minute % DAY else f"{timestamp:%b} {timestamp.day}"
        for minute, timestamp in times.items()
    }


def find_max_value(values: Iterable[float | None]) -> float:
    return max(filter(None, values), default=0)


def format_scale_label(value: float) -> str:
    """Format `value` compactly for an axis, as in 0.5, 660, 15.6k or 1.2M."""
    rounded = float(f"{value:.3g}")
    divisor, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
    return f"{round(rounded / divisor, 2):g}{suffix}"
