"""Identifies the keys behind a hot partition from Contributor Insights reports."""

from typing import NamedTuple

from throttle_doctor.model.evidence import KeyCounts
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, READ, Direction
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, Series, sum_series
from throttle_doctor.symptoms.symptom import NEARBY_EPISODE_MINUTES, Symptom

MAX_HOT_KEYS = 10

# A key recurs if it is throttled in this share of the throttled minutes.
MIN_RECURRING_SHARE = 0.6
MIN_KEY_MINUTES = 3

# A key with this share of a minute's throttle events dominates that minute.
MIN_DOMINANT_SHARE = 0.05

# A hot key's load is on a single item if that item has this share of the key's throttle events.
MIN_SINGLE_ITEM_SHARE = 0.5

# A key with more than this multiple of one direction's events belongs to the other direction. The margin
# allows for approximate counts.
MAX_KEY_EVENT_RATIO = 1.1

# At this ratio of the other direction's events to this direction's, the top keys may belong to the other.
MIN_OTHER_DIRECTION_RATIO = 0.5

# A key at this share of a partition's limit saturates the partition, since other keys use it too.
MIN_PARTITION_SHARE = 0.5

# The count that the access rules report for a key that saturates its partition for one minute.
_SATURATED_PARTITION_COUNT = 60 * PARTITION_UNITS_PER_SECOND[READ]


class HotKey(NamedTuple):
    share: float  # of the throttle events
    value: str | None


def select_key_events(symptom: Symptom) -> Series:
    """Return the events to compare key counts with. A short episode also includes nearby episodes' events."""
    if len(symptom.events) >= MIN_KEY_MINUTES:
        return symptom.events
    period = symptom.evidence.period.minutes
    nearby_minutes = range(
        symptom.first_minute - NEARBY_EPISODE_MINUTES, symptom.last_minute + NEARBY_EPISODE_MINUTES
    )
    return {
        m: events for m, events in symptom.foreground_events.items() if m in nearby_minutes and m in period
    }


def are_both_directions_throttled(symptom: Symptom) -> bool:
    """Return whether the opposite direction was also throttled. Contributor Insights counts both together."""
    (other_scope,) = (
        CapacityScope(symptom.scope.index, direction)
        for direction in Direction
        if direction is not symptom.scope.direction
    )
    return (
        sum_series(symptom.evidence.get_metrics(other_scope).get_events(), symptom.events)
        >= MIN_OTHER_DIRECTION_RATIO * symptom.event_count
    )


def list_minutes_with_keys(symptom: Symptom) -> list[Minute]:
    """Return the throttled minutes that the key report covers.

    Contributor Insights may have been enabled during the episode, and may publish late.
    """
    report, events = symptom.evidence.find_key_report(symptom.scope.index), select_key_events(symptom)
    keys = (report.throttled or report.accessed) if report else ()
    reported_minutes = [minute for minute in events if any(minute in key.counts for key in keys)]
    return [
        minute
        for minute in events
        if reported_minutes and reported_minutes[0] <= minute <= reported_minutes[-1]
    ]


def find_recurring_keys(symptom: Symptom) -> list[HotKey] | None:
    """Return the keys throttled in most minutes, highest share first, or None if there is no key data."""
    report, events = symptom.evidence.find_key_report(symptom.scope.index), select_key_events(symptom)
    if not report:
        return None
    if not any(sum_series(key.counts, events) for key in report.throttled):
        return _find_saturating_keys(events, report.accessed)
    minutes = list_minutes_with_keys(symptom)
    if len(minutes) == 1 < len(events):  # in a single minute, every key recurs
        return []
    recurring_keys = [
        HotKey(sum_series(key.counts, minutes) / sum_series(events, minutes), key.value)
        for key in report.throttled
        if sum(m in key.counts for m in minutes) >= MIN_RECURRING_SHARE * len(minutes)
    ]
    if are_both_directions_throttled(symptom):
        recurring_keys = [key for key in recurring_keys if key.share <= MAX_KEY_EVENT_RATIO]
    total_share = max(1, sum(key.share for key in recurring_keys))
    return _select_top_keys([HotKey(key.share / total_share, key.value) for key in recurring_keys])


def is_single_item_hot(symptom: Symptom) -> bool | None:
    """Return whether the top key's load is on one item rather than an item collection, or None if unknown."""
    index = symptom.scope.index
    if not symptom.table.get_resource(index).sort_key:
        return None if index else True  # an index may hold many items under one key
    report, minutes = symptom.evidence.find_key_report(index), select_key_events(symptom)
    if not report or not report.throttled or not report.throttled_items:
        return None
    top_key_events = max(sum_series(key.counts, minutes) for key in report.throttled)
    top_item_events = max(sum_series(item.counts, minutes) for item in report.throttled_items)
    return top_item_events >= MIN_SINGLE_ITEM_SHARE * top_key_events


def is_hot_key_moving(symptom: Symptom) -> bool:
    """Return whether several minutes each have a dominant key. Many keys on one fixed partition have none."""
    report, events = symptom.evidence.find_key_report(symptom.scope.index), select_key_events(symptom)
    dominated_minutes = {
        minute
        for key in (report.throttled if report else ())
        for minute, count in key.counts.items()
        if minute in events and count >= MIN_DOMINANT_SHARE * events[minute]
    }
    return len(dominated_minutes) >= MIN_KEY_MINUTES


def _find_saturating_keys(minutes: Series, accessed: tuple[KeyCounts, ...]) -> list[HotKey] | None:
    """Return the `accessed` keys that saturate a partition, or None if there is no access data.

    The throttle rules may omit an index's write throttles, while the access rules still show its busiest
    keys.
    """
    if not any(sum_series(key.counts, minutes) for key in accessed):
        return None

    def is_saturating(key: KeyCounts) -> bool:
        saturated_minute_count = sum(
            key.counts.get(minute, 0) >= MIN_PARTITION_SHARE * _SATURATED_PARTITION_COUNT
            for minute in minutes
        )
        return saturated_minute_count >= MIN_RECURRING_SHARE * len(minutes)

    saturating_keys = list(filter(is_saturating, accessed))
    return _select_top_keys([HotKey(1 / len(saturating_keys), key.value) for key in saturating_keys])


def _select_top_keys(keys: list[HotKey]) -> list[HotKey]:
    return sorted(keys, key=lambda key: (-key.share, key.value or ""))[:MAX_HOT_KEYS]
