"""Renders a finding's timeline as a text chart for the terminal."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from throttle_doctor.model.time_series import add_series
from throttle_doctor.report import axis
from throttle_doctor.report.timeline import MarkerType, Timeline

_LABEL_WIDTH = len("Throttled ")
_NOTE_WIDTH = len(" max 15.6k")
_MIN_COLUMNS, _MAX_COLUMNS = 12, 90  # data columns

_BARS = "▁▂▃▄▅▆▇"  # a full block would touch the row above
_NO_DATA_SYMBOL = "·"
_MARKER_SYMBOLS = {
    MarkerType.UP: "↑",
    MarkerType.DOWN: "↓",
    MarkerType.SWITCH: "o",
    MarkerType.REJECTED: "x",
    None: " ",
}
_ASCII_TRANSLATION = str.maketrans(f"{_BARS}{_NO_DATA_SYMBOL}↑↓", "_.-=+*#?^v")


def render_chart(timeline: Timeline, width: int, ascii_only: bool = False) -> list[Text]:
    """Return chart lines no wider than `width`, or an empty list if fewer than `_MIN_COLUMNS` columns fit."""
    max_columns = min(width - _LABEL_WIDTH - _NOTE_WIDTH, _MAX_COLUMNS)
    if max_columns < _MIN_COLUMNS:
        return []
    period, findings = timeline.traffic.evidence.period, [timeline.finding] if timeline.finding else []
    span = axis.compute_zoomed_span(period, findings) or axis.compute_full_span(period, findings)
    columns = axis.split_into_columns(span, max_columns)
    lines = [
        Text.assemble(
            f"{label:{_LABEL_WIDTH}}",
            (cells.translate(_ASCII_TRANSLATION if ascii_only else {}), style),
            note,
        )
        for label, cells, style, note in _build_rows(timeline, columns)
    ]
    legend = f"{timeline.title}: {timeline.unit}, and throttles a minute"
    lines = [
        Text(legend, "dim"),
        *lines,
        Text(f"{'UTC':{_LABEL_WIDTH}}{_format_time_axis(span, columns)}", "dim"),
    ]
    for line in lines:
        line.truncate(width)
        line.rstrip()
    return lines


def _build_rows(timeline: Timeline, columns: Sequence[range]) -> Iterator[tuple[str, str, str, str]]:
    consumed_peaks = axis.compute_peaks(timeline.traffic.rate, columns)
    line = timeline.limit_lines[0] if timeline.limit_lines else None
    levels = timeline.sample_limit_levels(line, columns) if line else []
    axis_max = axis.find_max_value([*consumed_peaks, *levels])  # a shared scale makes the two rows comparable
    yield (
        "Used",
        _format_bars(consumed_peaks, axis_max, _NO_DATA_SYMBOL),
        "blue",
        _format_max_note(consumed_peaks),
    )
    if line and any(levels):
        note = (
            _format_max_note(levels)
            if line.is_shared
            else f" {axis.format_scale_label(axis.find_max_value(levels))} each"
        )
        yield line.short_name, _format_bars(levels, axis_max, " "), "", note

    total = add_series(throttles.events for throttles in timeline.throttles)
    if any(events := axis.compute_peaks(total, columns)):
        yield (
            "Throttled",
            _format_bars(events, axis.find_max_value(events), " "),
            "red",
            _format_max_note(events),
        )
    if any(markers := timeline.select_markers(columns)):
        rejection_note = " x refused" if MarkerType.REJECTED in markers else ""
        yield (
            "Scaling",
            "".join(_MARKER_SYMBOLS[marker_type] for marker_type in markers),
            "bold",
            rejection_note,
        )


def _format_bars(values: Sequence[float | None], axis_max: float, missing_symbol: str) -> str:
    """Return one character per value: `missing_symbol` for None, a space for zero, and otherwise a bar."""

    def format_bar(value: float | None) -> str:
        if value is None:
            return missing_symbol
        return _BARS[math.ceil(value / axis_max * len(_BARS)) - 1] if value > 0 else " "

    return "".join(map(format_bar, values))


def _format_max_note(values: Sequence[float | None]) -> str:
    if all(value is None for value in values):
        return " no data"
    return f" max {axis.format_scale_label(axis.find_max_value(values))}"


def _format_time_axis(span: range, columns: Sequence[range]) -> str:
    """Return the time axis, with each label starting under its own column."""
    line = ""
    for minute, label in axis.compute_ticks(span, max(2, len(columns) // 10)).items():
        position = next(index for index, column in enumerate(columns) if minute in column)
        if not line or position > len(line):
            line = line.ljust(position) + label
    return line
