"""Formats the durations and setting changes in an incident's history."""

from throttle_doctor.formatting import format_duration, format_number
from throttle_doctor.incidents.history import TableChange, TableSetting
from throttle_doctor.incidents.incident import ThrottlingSummary
from throttle_doctor.model.table import CapacityScope

_SETTING_LABELS = {
    TableSetting.CAPACITY: "capacity",
    TableSetting.SCALING_MINIMUM: "auto scaling minimum",
    TableSetting.SCALING_MAXIMUM: "auto scaling maximum",
    TableSetting.SCALES_OUT: "scale-out",
    TableSetting.ON_DEMAND_MAXIMUM: "on-demand maximum",
    TableSetting.WARM_THROUGHPUT: "warm throughput",
}


def format_throttling_duration(throttling: ThrottlingSummary) -> str:
    return format_duration(throttling.duration) + (" on and off" if throttling.has_paused else "")


def describe_change(change: TableChange) -> str:
    return describe_setting_change(change.lane, change.setting, change.before, change.after)


def describe_setting_change(
    scope: CapacityScope | None, setting: TableSetting, before: int | None, after: int | None
) -> str:
    """Describe the change as a clause. `scope` is None for a switch of billing mode."""
    if scope is None:
        return f"the table was switched to {'on-demand' if after else 'provisioned capacity'}"
    label = scope.describe_setting(f"{scope.direction} {_SETTING_LABELS[setting]}")
    if setting is TableSetting.SCALES_OUT:
        return f"{label} was turned {'on' if after else 'off'}"
    if after is None:
        return f"{label} was removed"
    if before is None:
        return f"{label} was set to {format_number(after)}"
    verb = "rose" if after > before else "fell"
    return f"{label} {verb} from {format_number(before)} to {format_number(after)}"
