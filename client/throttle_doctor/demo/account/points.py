"""Run-length encoded metric data points, so that weeks of data use little memory."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from throttle_doctor.model.time_series import Minute, Series


class MetricKey(NamedTuple):
    """Identifies a series.

    CloudWatch keeps one for each exact dimension set, and never aggregates across them.
    """

    namespace: str
    name: str
    dimensions: frozenset[tuple[str, str]] = frozenset()

    def with_dimensions(self, **dimensions: str) -> MetricKey:
        return MetricKey(self.namespace, self.name, self.dimensions.union(dimensions.items()))


class PointRun(NamedTuple):
    """A range of minutes that all have the same data point."""

    minutes: range
    sum: float
    samples: float
    maximum: float

    @property
    def last_minute(self) -> Minute:
        return self.minutes[-1]


def build_gauge_run(minutes: range, value: float) -> PointRun:
    """Return a run for a setting, which is sampled at most once a minute."""
    return PointRun(minutes, value, 1, value)


def build_count_run(minutes: range, event_count: float) -> PointRun:
    """Return a run in which each event is a sample of value 1."""
    return PointRun(minutes, event_count, event_count, 1)


def to_runs(build_run: Callable[[range, float], PointRun], series: Series) -> list[PointRun]:
    return [build_run(to_minute_range(minute), value) for minute, value in sorted(series.items())]


def to_minute_range(minute: Minute) -> range:
    return range(minute, minute + 1)


def slice_minutes(minutes: range, start: Minute, stop: Minute) -> range:
    return minutes[bisect_right(minutes, start - 1) : bisect_right(minutes, stop - 1)]


def compute_statistic(runs: Sequence[PointRun], statistic: str, periods: range) -> Series:
    """Return `statistic` for each period, keyed by its first minute. `runs` must be sorted by last minute."""
    if statistic == "Average":
        samples = compute_statistic(runs, "SampleCount", periods)
        return {
            start: total / samples[start] for start, total in compute_statistic(runs, "Sum", periods).items()
        }
    series: Series = {}
    for start, run, minute_count in _split_runs_by_period(runs, periods):
        match statistic:
            case "Sum":
                series[start] = series.get(start, 0.0) + run.sum * minute_count
            case "SampleCount":
                series[start] = series.get(start, 0.0) + run.samples * minute_count
            case "Maximum":
                series[start] = max(series.get(start, 0.0), float(run.maximum))
            case _:
                raise NotImplementedError(f"MockCloudWatch does not support the statistic {statistic!r}.")
    return series


def _split_runs_by_period(runs: Sequence[PointRun], periods: range) -> Iterator[tuple[Minute, PointRun, int]]:
    """Yield the period start, the run and the run's minute count for each overlap of a run and a period."""
    start, stop, period_minutes = periods.start, periods.stop, periods.step
    for run in runs[bisect_right(runs, start - 1, key=lambda run: run.last_minute) :]:
        minutes = run.minutes if len(run.minutes) == 1 else slice_minutes(run.minutes, start, stop)
        while minutes and minutes.start < stop:
            period_start = minutes.start - (minutes.start - start) % period_minutes
            minute_count = len(
                range(minutes.start, min(minutes.stop, period_start + period_minutes), minutes.step)
            )
            yield period_start, run, minute_count
            minutes = minutes[minute_count:]
