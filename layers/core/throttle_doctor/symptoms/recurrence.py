"""Detects throttling that recurs on a schedule."""

from collections.abc import Iterable
from typing import NamedTuple

from throttle_doctor.model.time_series import DAY, HOUR, WEEK, Minute, Series, to_datetime
from throttle_doctor.symptoms.episodes import MIN_PEAK_TO_BACKGROUND_RATIO, split_into_episodes

# The allowed deviation of an earlier episode's start, by interval. The history has five-minute resolution.
START_TOLERANCE_MINUTES = {HOUR: 7, DAY: 30, WEEK: 30}
LOOKBACK_INTERVALS = 4  # enough to detect a weekday job on a Monday
MIN_REPEATS = 2

# A table that throttles at all hours would match any schedule by chance.
MIN_ON_SCHEDULE_SHARE = 2 / 3

# Under an hour any interval is accepted, so ruling out chance takes more runs over a longer span.
MIN_RUNS = 4
MIN_SPAN_MINUTES = 30
MIN_CYCLE_MINUTES = 5
RUN_TOLERANCE_MINUTES = 1  # a run that starts on a minute boundary may appear in either minute


class Recurrence(NamedTuple):
    interval: int  # minutes
    start: Minute  # of this episode, or earlier if the others began earlier in their cycle
    duration_minutes: int  # of the longest episode
    occurrence_count: int

    def __str__(self) -> str:
        start = to_datetime(self.start)
        if self.interval < HOUR:
            return f"every {self.interval} minutes"
        if self.interval == HOUR:
            return f"every hour at about {start.minute} minutes past"
        return f"every {'day' if self.interval == DAY else format(start, '%A')} at about {start:%H:%M} UTC"


def detect_recurrence(recent_events: Series, history: Iterable[Minute]) -> Recurrence | None:
    """Return the schedule that the throttling follows, or None.

    `recent_events` are the events so far, and `history` has the earlier throttled five-minute windows.
    """
    return _detect_short_cycle(recent_events) or _detect_calendar_schedule([*history, *recent_events])


def _detect_short_cycle(events: Series) -> Recurrence | None:
    """Return a recurrence with an interval of under an hour, or None."""
    # Traffic close to a limit causes intermittent background throttling, which is not part of the cycle.
    background_threshold = max(events.values(), default=0) / MIN_PEAK_TO_BACKGROUND_RATIO
    runs = split_into_episodes(
        (minute for minute, count in events.items() if count > background_threshold), gap_minutes=1
    )
    if len(runs) < MIN_RUNS:
        return None
    latest_start = runs[-1].start
    interval = round((latest_start - runs[-MIN_RUNS].start) / (MIN_RUNS - 1))
    on_schedule = []
    for cycles, run in enumerate(reversed(runs)):
        if abs(latest_start - cycles * interval - run.start) > RUN_TOLERANCE_MINUTES:
            break
        on_schedule.append(run)
    is_sustained = len(on_schedule) >= MIN_RUNS and latest_start - on_schedule[-1].start >= MIN_SPAN_MINUTES
    aligned_runs = [
        run
        for run in runs
        if (latest_start - run.start + RUN_TOLERANCE_MINUTES) % interval <= 2 * RUN_TOLERANCE_MINUTES
    ]
    is_mostly_aligned = len(aligned_runs) >= MIN_ON_SCHEDULE_SHARE * len(runs)
    if (
        not is_sustained
        or not is_mostly_aligned
        or not MIN_CYCLE_MINUTES <= interval < HOUR - START_TOLERANCE_MINUTES[HOUR]
    ):
        return None
    return Recurrence(interval, latest_start, max(map(len, on_schedule)), len(on_schedule))


def _detect_calendar_schedule(throttled_minutes: list[Minute]) -> Recurrence | None:
    """Return an hourly, daily or weekly recurrence, or None."""
    *earlier, latest = split_into_episodes(throttled_minutes) or [range(0)]
    for interval, tolerance in START_TOLERANCE_MINUTES.items():
        recent = [
            episode
            for episode in earlier
            if latest.start - episode.start <= LOOKBACK_INTERVALS * interval + tolerance
        ]
        # Each episode's start offset within its cycle, in minutes after the latest episode's; negative if
        # earlier.
        drift = {
            episode: (episode.start - latest.start + tolerance) % interval - tolerance for episode in recent
        }
        on_schedule = [
            episode for episode in recent if drift[episode] <= tolerance < latest.start - episode.start
        ]
        if len(on_schedule) >= max(MIN_REPEATS, MIN_ON_SCHEDULE_SHARE * len(recent)):
            start = latest.start + min(0, *(drift[episode] for episode in on_schedule))
            end = max(latest.stop, *(latest.start + drift[episode] + len(episode) for episode in on_schedule))
            return Recurrence(interval, start, end - start, len(on_schedule) + 1)
    return None
