"""Finds the limits of a table that are higher now than at its first throttle in a period."""

import math
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.incidents.continuation import is_table_recreated
from throttle_doctor.incidents.history import TableChange, TableSetting
from throttle_doctor.incidents.incident import Incident, SettingsByScope
from throttle_doctor.incidents.table_changes import SettingValues, compare_settings, extract_settings, is_fix
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.table import CapacityScope


class LimitIncrease(Struct, frozen=True):
    lane: CapacityScope | None  # None for a switch to on-demand
    setting: TableSetting
    before: int | None  # None: not set
    after: int | None  # the current value


class LimitIncreases(Struct, frozen=True, kw_only=True):
    in_place: tuple[LimitIncrease, ...]
    is_live: bool = False  # True if the table was just read; otherwise the last stored settings were used
    as_of: datetime | None = None  # None if nothing is known
    gap: str | None = None  # why the result is not live


INCREASES_NOT_QUERIED = LimitIncreases(in_place=())

# The first release stored no settings, and none are stored for a table whose analysis never succeeded.
_NO_SETTINGS = LimitIncreases(in_place=(), gap="the stack stored none of its settings")
_MODE_REVERTED_GAP = (
    "its capacity mode was switched and switched back, and its earlier settings were not stored"
)
_SCALING_UNREADABLE_GAP = "the stack could not read its auto scaling at the time"

_SCALING_BOUNDS = (TableSetting.SCALING_MINIMUM, TableSetting.SCALING_MAXIMUM)


def find_live_increases(
    incidents: Sequence[Incident], start: datetime, live_evidence: Evidence
) -> LimitIncreases:
    """Compare the settings at `start` with those in `live_evidence`.

    `incidents` must belong to one table, newest first, with their complete history.
    """
    incidents_with_settings = [incident for incident in incidents if incident.settings]
    if not incidents_with_settings:
        return _NO_SETTINGS
    current_table_incidents = [
        incident
        for incident in incidents_with_settings
        if not is_table_recreated(incident, live_evidence.table.created)
    ]
    if not current_table_incidents:
        return LimitIncreases(in_place=(), is_live=True, as_of=live_evidence.period.end)
    increases = _compute_increases(current_table_incidents[-1], start, extract_settings(live_evidence))
    return increases if increases.gap else replace(increases, is_live=True, as_of=live_evidence.period.end)


def find_stored_increases(incidents: Sequence[Incident], start: datetime, gap_reason: str) -> LimitIncreases:
    """Compare the settings at `start` with the last stored ones. `gap_reason` says why none are live."""
    incidents_with_settings = [incident for incident in incidents if incident.settings]
    if not incidents_with_settings:
        return _NO_SETTINGS
    newest, oldest = incidents_with_settings[0], incidents_with_settings[-1]
    increases = _compute_increases(oldest, start, dict(newest.settings))
    return increases if increases.gap else replace(increases, as_of=newest.analyzed_at, gap=gap_reason)


def _compute_increases(
    oldest_incident: Incident, start: datetime, after: dict[CapacityScope, SettingValues]
) -> LimitIncreases:
    """Compare the settings at `start` with `after`.

    This also finds changes that were made between incidents.
    """
    recorded_changes = [change for change in oldest_incident.changes if change.at >= start]
    before = _revert_changes(recorded_changes, oldest_incident.settings)
    changes = list(compare_settings(before, after, at=start))
    if gap := _find_comparison_gap(before, after, recorded_changes, changes):
        return LimitIncreases(in_place=(), gap=gap)
    increasing_changes = (change for change in changes if _is_limit_increase(change, before, after))
    increases = (
        LimitIncrease(change.lane, change.setting, change.before, change.after)
        for change in increasing_changes
    )
    return LimitIncreases(in_place=tuple(dict.fromkeys(increases)))


def _find_comparison_gap(
    before: dict[CapacityScope, SettingValues],
    after: dict[CapacityScope, SettingValues],
    recorded_changes: Sequence[TableChange],
    changes: Sequence[TableChange],
) -> str | None:
    if _has_billing_mode_switch(changes):
        return None  # the switch is then the only change that counts
    if _has_billing_mode_switch(recorded_changes):
        return _MODE_REVERTED_GAP  # a switch is recorded without the settings that it replaced
    auto_scaled_scopes = (scope for scope in before if TableSetting.SCALING_MAXIMUM in after.get(scope, {}))
    if any(TableSetting.SCALES_OUT not in before[scope] for scope in auto_scaled_scopes):
        return _SCALING_UNREADABLE_GAP
    return None


def _has_billing_mode_switch(changes: Sequence[TableChange]) -> bool:
    return any(change.setting is TableSetting.ON_DEMAND for change in changes)


def _is_limit_increase(
    change: TableChange, before: dict[CapacityScope, SettingValues], after: dict[CapacityScope, SettingValues]
) -> bool:
    if change.lane is None or change.after is None:
        return is_fix(change)
    if change.setting in _SCALING_BOUNDS and change.before is None:  # auto scaling replaced a fixed capacity
        return change.after > before[change.lane].get(TableSetting.CAPACITY, math.inf)
    if change.setting is TableSetting.CAPACITY and change.automatic:  # auto scaling never exceeds its maximum
        maximum = after[change.lane].get(TableSetting.SCALING_MAXIMUM, math.inf)
        return change.after > max(maximum, change.before or 0)
    return is_fix(change) and change.setting is not TableSetting.SCALES_OUT


def _revert_changes(
    changes: Sequence[TableChange], latest_settings: SettingsByScope
) -> dict[CapacityScope, SettingValues]:
    """Return the settings as they were before `changes`."""
    settings = {scope: dict(values) for scope, values in latest_settings}
    for change in reversed(changes):
        for scope, values in settings.items():
            if change.lane not in (None, scope):
                continue
            if change.before is None:
                values.pop(change.setting, None)
            else:
                values[change.setting] = change.before
    return settings
