"""A symptom: one limit exceeded in one capacity scope, which a cause has to explain."""

from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.scaling import ScalableTarget, ScalingActivity
from throttle_doctor.model.table import CapacityScope, Table, Throughput
from throttle_doctor.model.time_series import Minute, Series, sum_series, to_minute
from throttle_doctor.symptoms import back_pressure
from throttle_doctor.symptoms.back_pressure import get_own_events
from throttle_doctor.symptoms.baseline import Baseline, compute_baseline
from throttle_doctor.symptoms.demand import Demand, estimate_demand, measure_attempts
from throttle_doctor.symptoms.episodes import (
    MIN_BACKGROUND_MINUTES,
    compute_background_threshold,
    is_episode_ongoing,
    remove_background,
    select_foreground_events,
    select_primary_episode,
    split_at_decrease,
    split_at_surge,
    split_into_episodes,
)
from throttle_doctor.symptoms.limit_attribution import AttributionBasis
from throttle_doctor.symptoms.recurrence import Recurrence, detect_recurrence
from throttle_doctor.symptoms.request_size import RequestSize, estimate_request_size
from throttle_doctor.symptoms.traffic import Traffic

# Burst capacity serves a surge for some minutes before the first throttle.
PRE_THROTTLE_MINUTES = 30

# Episodes this close together probably come from the same intermittent load.
NEARBY_EPISODE_MINUTES = 120


@dataclass(frozen=True)
class Symptom:
    traffic: Traffic
    limit: Limit
    all_events: Series = field(default_factory=dict)  # includes the baseline window, oldest first
    basis: AttributionBasis = AttributionBasis.REPORTED
    # For a rejected capacity change, in which no request is throttled.
    rejections: tuple[ScalingActivity, ...] = ()

    # Scope and settings

    @property
    def evidence(self) -> Evidence:
        return self.traffic.evidence

    @property
    def table(self) -> Table:
        return self.evidence.table

    @property
    def scope(self) -> CapacityScope:
        return self.traffic.scope

    @property
    def current_throughput(self) -> Throughput:
        """The scope's current settings, which may differ from those at the time of the throttling."""
        return self.table.get_throughput(self.scope)

    @property
    def scaling(self) -> ScalableTarget | None:
        return self.evidence.find_scalable_target(self.scope)

    # Timing

    @cached_property
    def foreground_events(self) -> Series:
        return select_foreground_events(self.traffic, self.all_events)

    @cached_property
    def _episodes(self) -> list[range]:
        traffic, events = self.traffic, self.foreground_events
        limits = {Limit.PROVISIONED: traffic.capacity, Limit.ON_DEMAND_MAX: traffic.on_demand_max}
        return [
            part
            for episode in split_into_episodes(events)
            for span in split_at_decrease(episode, events, limits.get(self.limit, {}))
            for part in split_at_surge(span, events)
        ]

    @cached_property
    def episode(self) -> range:
        if not self.all_events:
            return range(to_minute(self.rejections[0].at), to_minute(self.rejections[-1].at) + 1)
        return select_primary_episode(self.traffic, self.foreground_events, self._episodes)

    @cached_property
    def other_episodes(self) -> list[range]:
        """The other episodes in the period, and those within NEARBY_EPISODE_MINUTES before this one."""
        since = min(self.evidence.period.minutes.start, self.first_minute - NEARBY_EPISODE_MINUTES)
        return [episode for episode in self._episodes if episode.stop > since and episode != self.episode]

    @property
    def first_minute(self) -> Minute:
        return self.episode.start

    @property
    def last_minute(self) -> Minute:
        return self.episode[-1]

    @cached_property
    def is_ongoing(self) -> bool:
        return is_episode_ongoing(self.traffic, self.episode)

    @cached_property
    def is_background(self) -> bool:
        """Whether this limit has only background throttling, beside an outage at another limit."""
        if len(self.all_events) < MIN_BACKGROUND_MINUTES or not self.events:
            return False
        scope_peak, limit_peak = (
            max(events.get(minute, 0) for minute in self.evidence.period.minutes)
            for events in (get_own_events(self.evidence, self.scope), self.all_events)
        )
        return limit_peak <= compute_background_threshold(self.traffic, scope_peak)

    @cached_property
    def baseline(self) -> Baseline:
        return compute_baseline(self.traffic, self.first_minute)

    @cached_property
    def recurrence(self) -> Recurrence | None:
        window_start = self.evidence.period.minutes_with_baseline.start
        past_events = remove_background(
            self.traffic, self.evidence.get_metrics(self.scope).past_throttle_events
        )
        recent_events = {
            minute: count for minute, count in self.foreground_events.items() if minute <= self.last_minute
        }
        return detect_recurrence(recent_events, (minute for minute in past_events if minute < window_start))

    # Magnitude

    @cached_property
    def events(self) -> Series:
        """The episode's throttle events by minute, within the period."""
        period = self.evidence.period.minutes
        return {
            m: events for m, events in self.foreground_events.items() if m in self.episode and m in period
        }

    @cached_property
    def event_count(self) -> float:
        return sum(self.events.values())

    @cached_property
    def period_event_count(self) -> float:
        return sum_series(self.all_events, self.evidence.period.minutes)

    @cached_property
    def complete_minutes(self) -> list[Minute]:
        """The throttled minutes after the first whose consumption is fully published."""
        return [
            minute
            for minute in self.events
            if minute > self.first_minute and self.traffic.is_minute_complete(minute)
        ]

    @property
    def representative_minutes(self) -> list[Minute]:
        """The complete minutes or, if there are none yet, all throttled minutes."""
        return self.complete_minutes or list(self.events)

    @cached_property
    def capped_rate(self) -> float | None:
        """Typical units per second during the throttling. A partial minute can only understate it."""
        rate = self.traffic.rate
        if self.complete_minutes:
            return median(rate[minute] for minute in self.complete_minutes)
        return max((rate[minute] for minute in self.events if minute in rate), default=None)

    @cached_property
    def request_size(self) -> RequestSize:
        return estimate_request_size(self.traffic, list(self.events))

    @cached_property
    def demand(self) -> Demand:
        """The demand that a remedy should cover: the episode, nearby episodes and the preceding rise."""
        nearby_starts = (
            episode.start
            for episode in self.other_episodes
            if episode.stop > self.first_minute - NEARBY_EPISODE_MINUTES
        )
        span = range(
            min([self.first_minute, *nearby_starts]) - PRE_THROTTLE_MINUTES,
            self.last_minute + NEARBY_EPISODE_MINUTES,
        )
        events = {minute: count for minute, count in self.foreground_events.items() if minute in span}
        served = {minute: rate for minute, rate in self.traffic.rate.items() if minute in span}
        # Throttle events can be published before consumption. Assume that consumption was at the limit.
        for minute in events:
            if not self.traffic.is_minute_complete(minute):
                served[minute] = max(served.get(minute, 0), self._estimate_allowed_rate(minute))
        served = dict(sorted(served.items()))
        episode_events = {minute: count for minute, count in events.items() if minute in self.episode}
        return estimate_demand(
            served, events, self.request_size, measure_attempts(served, episode_events, self.request_size)
        )

    def _estimate_allowed_rate(self, minute: Minute) -> float:
        limit_units = self.traffic.get_limit_units(self.limit, minute)
        if limit_units and not self.complete_minutes:
            return limit_units
        return min(filter(None, (limit_units, self.capped_rate)), default=0)

    @cached_property
    def has_back_pressure(self) -> bool:
        return back_pressure.has_back_pressure(self.traffic, self.events)
