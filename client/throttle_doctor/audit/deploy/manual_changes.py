"""Detects a setting that is above the template's value because it was raised outside a deploy."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import takewhile
from typing import NamedTuple

from throttle_doctor.audit.deploy.table_deploy import TableDeploy
from throttle_doctor.audit.iac.declarations import DeclaredScalingBounds, DeclaredScope
from throttle_doctor.formatting import format_datetime, format_name, format_number
from throttle_doctor.model.attribution import AssignedSetting, CloudTrailEvent
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.planner.limits import LimitType, find_hard_limit

_SETTING_BY_LIMIT_TYPE = {
    LimitType.CAPACITY: AssignedSetting.CAPACITY,
    LimitType.AUTOSCALING_MAX: AssignedSetting.MAXIMUM,
    LimitType.ON_DEMAND_CAP: AssignedSetting.ON_DEMAND_MAX,
}


class SettingHistory(NamedTuple):
    """Whether a setting was raised manually, and sentences that say when and by whom."""

    is_manual_increase: bool
    sentences: list[str]


def find_limit_history(
    deploy: TableDeploy, current: Evidence, scope: CapacityScope, trail_events: Sequence[CloudTrailEvent]
) -> SettingHistory:
    """Return the history of the setting behind the hard limit of `scope`. It is empty for a quota."""
    limit = find_hard_limit(current, scope)
    if not (setting := _SETTING_BY_LIMIT_TYPE.get(limit.limit_type)):
        return SettingHistory(is_manual_increase=False, sentences=[])
    return find_setting_history(deploy, current, scope, setting, limit.units, trail_events)


def find_setting_history(
    deploy: TableDeploy,
    current: Evidence,
    scope: CapacityScope,
    setting: AssignedSetting,
    units: int,
    trail_events: Sequence[CloudTrailEvent],
) -> SettingHistory:
    """Return how `setting` reached its current value, `units`, from the last deploy and `trail_events`."""
    sentences = []
    deployed_units = deploy.proposal.deployed and _get_declared_value(
        deploy.proposal.deployed.get_scope(scope), setting
    )
    event = _find_setting_event(trail_events, current.table.name, scope, setting, units)
    used_manual_tool = bool(event and event.tool and event.tool.is_manual)
    is_manual_increase = deployed_units < units if deployed_units else used_manual_tool
    if deployed_units and is_manual_increase:
        sentences.append(f"The last deploy set it to {format_number(deployed_units)}.")

    last_increase = current.table.get_resource(scope.index).last_increase
    if event:
        tool_clause = f" with {event.tool}" if event.tool else ""
        session_clause = f" ({format_name(event.session)})" if event.session else ""
        principal = f"{format_name(event.principal)}{session_clause}"
        sentences.append(
            f"It was set to {format_number(units)} {format_date_clause(event.at)}, "
            f"by {principal}{tool_clause}."
        )
    elif last_increase and setting is AssignedSetting.CAPACITY:
        sentences.append(
            f"Capacity on {scope.resource_label} was last raised {format_date_clause(last_increase)}."
        )
    return SettingHistory(is_manual_increase, sentences)


def format_date_clause(timestamp: datetime) -> str:
    return f"on {timestamp.astimezone(UTC):%A} {format_datetime(timestamp)} UTC"


def _get_declared_value(declared: DeclaredScope, setting: AssignedSetting) -> int | None:
    match setting, declared.bounds:
        case AssignedSetting.ON_DEMAND_MAX, _:
            return declared.on_demand_max
        case AssignedSetting.MINIMUM, DeclaredScalingBounds(minimum=units):
            return units
        case AssignedSetting.MAXIMUM, DeclaredScalingBounds(maximum=units):
            return units
        case _:
            return declared.capacity


def _find_setting_event(
    trail_events: Sequence[CloudTrailEvent],
    table_name: str,
    scope: CapacityScope,
    setting: AssignedSetting,
    units: int,
) -> CloudTrailEvent | None:
    """Return the CloudTrail event that changed `setting` to `units`, or None.

    A call repeats the settings that it does not change, so this is the earliest of the latest consecutive
    events with that value.
    """
    assignments_newest_first = (
        (event, assignment.value)
        for event in sorted(trail_events, key=lambda event: event.at, reverse=True)
        for assignment in event.assignments
        if (event.resource, assignment.scope, assignment.setting) == (table_name, scope, setting)
    )
    matching_events = [
        event for event, _ in takewhile(lambda pair: pair[1] == units, assignments_newest_first)
    ]
    return matching_events[-1] if matching_events else None
