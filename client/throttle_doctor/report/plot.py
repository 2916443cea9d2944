"""Converts a scope's timeline into SVG shapes for the HTML report.

Shapes stretch to the page width while text keeps its size, so one chart suits any screen. Path coordinates
are minutes on the x axis and 0 to 100, top to bottom, on the y axis. All other x positions are percentages of
the width.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from throttle_doctor.formatting import format_number, format_rate, format_time
from throttle_doctor.model.limits import REASON_SUFFIX, Limit
from throttle_doctor.model.time_series import Minute, to_datetime
from throttle_doctor.report import axis
from throttle_doctor.report.timeline import Annotation, LimitLine, MarkerType, ThrottleSeries, Timeline

type ColumnValues = Sequence[float | None]

# Demand, or a limit that was not exceeded, extends the y axis to at most this multiple of the other values.
MAX_SCALE_FACTOR = 3
MAX_UNTHROTTLED_SCALE_FACTOR = 10  # without a finding, the chart's purpose is to show headroom

MAX_MARKER_COLUMNS = 40  # the most markers that do not overlap on a phone
MAX_TICKS = 6


class ChartShape(NamedTuple):
    style: str
    label: str
    path: str


class Interval(NamedTuple):
    x: float
    width: float
    label: str = ""


@dataclass(frozen=True)
class Plot:
    timeline: Timeline
    span: range
    max_columns: int
    # Always include the first limit line, so that an idle scope does not look full.
    scale_to_limit: bool = False

    @cached_property
    def columns(self) -> list[range]:
        return axis.split_into_columns(self.span, self.max_columns)

    @cached_property
    def consumed_peaks(self) -> ColumnValues:
        return axis.compute_peaks(self.timeline.traffic.rate, self.columns)

    @cached_property
    def _demand_peaks(self) -> list[ColumnValues]:
        return [axis.compute_peaks(estimate, self.columns) for estimate in self.timeline.demand]

    @cached_property
    def _limit_levels(self) -> list[tuple[LimitLine, ColumnValues]]:
        candidates = (
            (line, self.timeline.sample_limit_levels(line, self.columns))
            for line in self.timeline.limit_lines
        )
        return [(line, levels) for line, levels in candidates if any(levels)]

    @cached_property
    def _throttle_peaks(self) -> list[tuple[ThrottleSeries, ColumnValues]]:
        candidates = (
            (series, axis.compute_peaks(series.events, self.columns)) for series in self.timeline.throttles
        )
        return [(series, events) for series, events in candidates if any(events)]

    @cached_property
    def units_axis_max(self) -> float:
        low, high = map(axis.find_max_value, self._demand_peaks)
        exceeded_levels = (levels for line, levels in self._limit_levels if line.was_exceeded)
        required_max = max(map(axis.find_max_value, [self.consumed_peaks, *exceeded_levels]))
        allowed_max = (
            required_max * (MAX_SCALE_FACTOR if self.timeline.finding else MAX_UNTHROTTLED_SCALE_FACTOR)
            or math.inf
        )
        heights = [axis.find_max_value(levels) for _, levels in self._limit_levels]
        visible_heights = (
            heights[:1] if self.scale_to_limit else [height for height in heights if height <= allowed_max]
        )
        return _round_up_axis_max(1.02 * max(required_max, low, min(high, allowed_max), *visible_heights))

    @cached_property
    def events_axis_max(self) -> float:
        stacks = zip(*(events for _, events in self._throttle_peaks), strict=True)
        return _round_up_axis_max(max((sum(filter(None, stack)) for stack in stacks), default=0))

    @property
    def has_data(self) -> bool:
        return any(value is not None for value in self.consumed_peaks)

    @cached_property
    def summary(self) -> str:
        if not self.has_data:
            return "no data"
        peak_index = max(range(len(self.consumed_peaks)), key=lambda index: self.consumed_peaks[index] or 0)
        limit = next((levels[peak_index] for line, levels in self._limit_levels if line.is_shared), None)
        limit_suffix = f" of {format_number(limit)}" if limit and not self.timeline.finding else ""
        return (
            f"peak {format_rate(axis.find_max_value(self.consumed_peaks))}{limit_suffix} {self.timeline.unit}"
        )

    @property
    def consumption_paths(self) -> tuple[str, str]:
        """The SVG paths of the consumption area and of its upper edge."""
        peaks = self.consumed_peaks
        area = self._build_band_path([0] * len(peaks), peaks, self.units_axis_max)
        return area, self._build_line_path(peaks)

    @property
    def demand_shape(self) -> ChartShape | None:
        low, high = self._demand_peaks
        if not any(high):
            return None
        overflow_note = ", partly off the chart" if axis.find_max_value(high) > self.units_axis_max else ""
        return ChartShape(
            "demand",
            f"Estimated range of demand{overflow_note}",
            self._build_band_path(low, high, self.units_axis_max),
        )

    @property
    def limit_shapes(self) -> Iterator[ChartShape]:
        for index, (line, levels) in enumerate(self._limit_levels):
            lowest, highest = min(filter(None, levels)), axis.find_max_value(levels)
            level_text = " to ".join(map(format_number, sorted({lowest, highest})))
            overflow_note = ", off the chart" if lowest > self.units_axis_max else ""
            style = "limit" if index == 0 else "second limit" if index == 1 else "third limit"
            yield ChartShape(
                style,
                f"{line.name}: {level_text}{overflow_note}",
                "" if overflow_note else self._build_line_path(levels),
            )

    @cached_property
    def throttle_shapes(self) -> list[ChartShape]:
        """Stacked throttle bars, one shape per limit.

        Every bar has a minimum height, so that it is visible.
        """
        shapes, bases = [], [0.0] * len(self.columns)
        for series, events in self._throttle_peaks:
            tops = [
                count and base + max(count, self.events_axis_max / 30)
                for base, count in zip(bases, events, strict=True)
            ]
            path = self._build_band_path(bases, [top or None for top in tops], self.events_axis_max)
            shapes.append(ChartShape(series.limit, self._format_reason(series), path))
            bases = [top or base for base, top in zip(bases, tops, strict=True)]
        return shapes

    @cached_property
    def missing_intervals(self) -> list[Interval]:
        return [
            self._build_interval(run)
            for run in self._find_runs([value is None for value in self.consumed_peaks])
        ]

    @property
    def throttled_intervals(self) -> list[Interval]:
        stacks = zip(*(events for _, events in self._throttle_peaks), strict=True)
        return [self._build_interval(run) for run in self._find_runs([any(stack) for stack in stacks])]

    @cached_property
    def annotations(self) -> list[Annotation]:
        annotations = sorted([*self.timeline.annotations, *self.timeline.iter_origin_annotations()])
        return [annotation for annotation in annotations if annotation.minute in self.span]

    @property
    def markers(self) -> Iterator[tuple[float, MarkerType]]:
        columns = axis.split_into_columns(self.span, MAX_MARKER_COLUMNS)
        for column, marker_type in zip(columns, self.timeline.select_markers(columns), strict=True):
            if marker_type:
                minute = next(
                    annotation.minute
                    for annotation in self.annotations
                    if annotation.minute in column and annotation.marker_type is marker_type
                )
                yield self._compute_x(minute), marker_type

    @property
    def origin_markers(self) -> list[tuple[float, MarkerType]]:
        """Markers for callers and changes.

        They get their own row, as a change and its effect share a minute.
        """
        visible_annotations = (
            annotation
            for annotation in self.timeline.iter_origin_annotations()
            if annotation.minute in self.span
        )
        return [
            (self._compute_x(annotation.minute), annotation.marker_type) for annotation in visible_annotations
        ]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [
            (self._compute_x(minute), label)
            for minute, label in axis.compute_ticks(self.span, MAX_TICKS).items()
        ]

    @property
    def tooltips(self) -> Iterator[Interval]:
        """One interval per column, labelled with that column's values."""
        for index, column in enumerate(self.columns):
            consumed = self.consumed_peaks[index]
            lines = [
                self.format_time(column.start)
                + (f", worst of {len(column)} minutes" if len(column) > 1 else ""),
                "No data" if consumed is None else f"Consumed: {format_rate(consumed)}",
                *(
                    f"{line.name}: {format_number(value)}"
                    for line, levels in self._limit_levels[:1]
                    if (value := levels[index])
                ),
                *(
                    f"{self._format_reason(series)}: {format_number(value)}"
                    for series, events in self._throttle_peaks
                    if (value := events[index])
                ),
            ]
            yield self._build_interval(range(index, index + 1), "\n".join(lines))

    def format_time(self, minute: Minute) -> str:
        return format_time(to_datetime(minute), self.timeline.traffic.evidence.period.end)

    def _format_reason(self, series: ThrottleSeries) -> str:
        if series.limit is Limit.UNKNOWN:
            return "No reason given"
        return REASON_SUFFIX[series.limit] + (" (inferred)" if series.is_inferred else "")

    def _compute_x(self, minute: Minute) -> float:
        return round(100 * (minute - self.span.start) / len(self.span), 2)

    def _build_interval(self, run: range, label: str = "") -> Interval:
        left, right = self._compute_x(self.columns[run[0]].start), self._compute_x(self.columns[run[-1]].stop)
        return Interval(left, round(right - left, 2), label)

    def _find_runs(self, mask: Sequence[bool]) -> Iterator[range]:
        """Yield the index range of each run of consecutive true values in `mask`."""
        for is_selected, run in groupby(range(len(mask)), mask.__getitem__):
            if is_selected:
                first, *rest = run
                yield range(first, first + 1 + len(rest))

    def _build_line_path(self, values: ColumnValues) -> str:
        runs = self._find_runs([value is not None for value in values])
        return "".join(f"M{self._build_step_path(values, run, self.units_axis_max)}" for run in runs)

    def _build_band_path(self, lower: ColumnValues, upper: ColumnValues, axis_max: float) -> str:
        runs = self._find_runs([value is not None for value in upper])
        return "".join(
            f"M{self._build_step_path(upper, run, axis_max)}"
            f"L{self._build_step_path(lower, run, axis_max, backward=True)}Z"
            for run in runs
        )

    def _build_step_path(
        self, values: ColumnValues, run: range, axis_max: float, backward: bool = False
    ) -> str:
        """Return a stepped SVG path over the columns in `run`, as a value spans its whole column."""
        path = ""
        heights = {index: round(100 - 100 * min((values[index] or 0) / axis_max, 1), 1) for index in run}
        for y, level in groupby(reversed(run) if backward else run, heights.__getitem__):
            indexes = list(level)
            edges = self.columns[min(indexes)].start, self.columns[max(indexes)].stop
            start, end = (edge - self.span.start for edge in (reversed(edges) if backward else edges))
            path += f"V{y:g}H{end}" if path else f"{start} {y:g}H{end}"
        return path


def _round_up_axis_max(value: float) -> float:
    """Round `value` up to an axis maximum whose half is also a round number."""
    power = 10.0 ** math.floor(math.log10(max(value, 1)))
    return next(step * power for step in (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10) if step * power >= value)
