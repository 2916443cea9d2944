"""Reconstructs the capacity settings in effect in each minute. Users often raise them before a diagnosis."""

from collections.abc import Mapping
from itertools import pairwise

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, Series, to_minute

SETTING_SAMPLE_MINUTES = 5  # how often CloudWatch publishes a setting


def compute_provisioned_series(evidence: Evidence, scope: CapacityScope) -> dict[Minute, int]:
    """Return provisioned capacity by minute, omitting minutes that were on-demand or have no known value."""
    table, minutes = evidence.table, evidence.period.minutes_with_baseline
    resource = table.get_resource(scope.index)
    samples = evidence.get_metrics(scope).provisioned
    if table.on_demand:
        switched_at = table.switched_to_on_demand
        until = to_minute(switched_at) if switched_at else max(samples, default=0) + SETTING_SAMPLE_MINUTES
        return _fill_forward(samples, range(minutes.start, min(until, minutes.stop)))

    applied_activities = (
        activity for activity in evidence.list_scaling_activities(scope) if not activity.rejection_reason
    )
    activity_points = {
        to_minute(activity.at): activity.units for activity in applied_activities if activity.units
    }
    capacity_points = _reconcile_samples(samples, activity_points)

    current_units = table.get_throughput(scope).provisioned
    last_increase_minute = to_minute(resource.last_increase) if resource.last_increase else 0
    last_decrease_minute = to_minute(resource.last_decrease) if resource.last_decrease else 0
    if not capacity_points:
        return _fill_forward({max(last_increase_minute, last_decrease_minute): current_units}, minutes)

    # DescribeTable dates the latest increase and decrease, which the samples show up to 5 minutes late.
    points = [
        *sorted(capacity_points.items()),
        (max(minutes.stop, last_increase_minute, last_decrease_minute), current_units),
    ]
    for (earlier_minute, earlier_units), (later_minute, later_units) in pairwise(points):
        change_minute = last_increase_minute if later_units > earlier_units else last_decrease_minute
        if (
            later_units != earlier_units
            and earlier_minute <= change_minute <= later_minute
            and later_minute not in activity_points
        ):
            capacity_points[max(change_minute, earlier_minute + 1)] = later_units
    return _fill_forward(capacity_points, minutes)


def compute_on_demand_max_series(evidence: Evidence, scope: CapacityScope) -> dict[Minute, int]:
    """Return the on-demand maximum by minute, omitting minutes in which none was set."""
    samples, minutes = evidence.get_metrics(scope).on_demand_max, evidence.period.minutes_with_baseline
    current_units = evidence.table.get_throughput(scope).on_demand_max or 0
    # After the last sample, the maximum may have been lowered immediately, or removed, which ends the series.
    last_sample_minute = max(samples, default=0)
    lower_maximum = min(filter(None, (samples.get(last_sample_minute), current_units)), default=0)
    trailing_points = {
        last_sample_minute + 1: lower_maximum,
        last_sample_minute + 2 * SETTING_SAMPLE_MINUTES: current_units,
    }
    # No timestamp records when a maximum was first set, so assume that it applied for most of the interval
    # before its first sample.
    leading_points = {min(samples) - SETTING_SAMPLE_MINUTES + 1: samples[min(samples)]} if samples else {}
    return _fill_forward({**leading_points, **samples, **trailing_points}, minutes)


def _reconcile_samples(samples: Series, activity_points: dict[Minute, int]) -> dict[Minute, int]:
    """Merge `samples` with the exact `activity_points`, dropping samples that show one early or late."""
    capacity_points = {minute: int(units) for minute, units in samples.items()} | activity_points
    for change_minute, new_units in activity_points.items():
        earlier_minutes = [
            minute
            for minute, units in capacity_points.items()
            if minute < change_minute and units != new_units
        ]
        old_units = capacity_points[max(earlier_minutes)] if earlier_minutes else None
        early_samples = [
            m
            for m in range(change_minute - SETTING_SAMPLE_MINUTES + 1, change_minute)
            if capacity_points.get(m) == new_units
        ]
        late_samples = [
            m
            for m in range(change_minute + 1, change_minute + SETTING_SAMPLE_MINUTES)
            if old_units and capacity_points.get(m) == old_units
        ]
        for minute in {*early_samples, *late_samples} - activity_points.keys():
            del capacity_points[minute]
    return capacity_points


def _fill_forward(points: Mapping[Minute, float], minutes: range) -> dict[Minute, int]:
    """Return the most recent value in `points` for each of `minutes`, if that value is positive."""
    if not points:
        return {}
    first_minute = min(points)
    units: float = 0
    if first_minute <= minutes.start:
        units = points[max(minute for minute in points if minute <= minutes.start)]
    # The first sample also covers the few minutes before it.
    elif first_minute < minutes.start + SETTING_SAMPLE_MINUTES:
        units = points[first_minute]
    filled = {}
    for minute in minutes:
        units = points.get(minute, units)
        if units > 0:
            filled[minute] = int(units)
    return filled
