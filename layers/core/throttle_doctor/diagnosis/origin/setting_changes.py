"""Classifies changes to the table's settings as causes of the throttling or as responses to it."""

from collections.abc import Iterator
from typing import NamedTuple

from throttle_doctor.model.attribution import (
    UPDATE_FUNCTION_CODE_EVENT,
    AssignedSetting,
    ChangeTool,
    CloudTrailEvent,
    SettingAssignment,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.time_series import Minute, to_minute
from throttle_doctor.symptoms.capacity import SETTING_SAMPLE_MINUTES
from throttle_doctor.symptoms.capacity_decreases import find_causal_decrease
from throttle_doctor.symptoms.symptom import Symptom


class SettingChange(NamedTuple):
    """A change of one setting by one API call."""

    event: CloudTrailEvent
    assignment: SettingAssignment
    previous_value: int | None  # None if unknown
    previous_event: CloudTrailEvent | None = None

    @property
    def minute(self) -> Minute:
        return to_minute(self.event.at)

    @property
    def may_be_decrease(self) -> bool:
        return self.previous_value is None or not 0 < self.previous_value < self.assignment.value

    @property
    def reverted_event(self) -> CloudTrailEvent | None:
        """The manual increase that this deploy reverted, or None."""
        tool, previous_event = self.event.tool, self.previous_event
        if not (
            tool and tool.is_iac and previous_event and previous_event.tool and previous_event.tool.is_manual
        ):
            return None
        return previous_event if 0 < self.assignment.value < (self.previous_value or 0) else None


def _iter_setting_changes(evidence: Evidence) -> Iterator[SettingChange]:
    """Yield setting changes, oldest first, skipping assignments known to restate the current value."""
    latest_by_setting: dict[object, SettingChange] = {}
    for event in evidence.attribution.cloudtrail_events:
        if event.name == UPDATE_FUNCTION_CODE_EVENT or event.at > evidence.period.end:
            continue
        for assignment in event.assignments:
            key = assignment.setting, assignment.scope
            change = _build_setting_change(evidence, event, assignment, latest_by_setting.get(key))
            if _may_be_replicated_auto_scaling(evidence, change):
                continue
            if change.previous_value == assignment.value:
                latest_by_setting.setdefault(key, change)
            else:
                latest_by_setting[key] = change
                yield change


def _may_be_replicated_auto_scaling(evidence: Evidence, change: SettingChange) -> bool:
    """Return whether `change` may only repeat an update by another Region's auto scaling.

    Such an update also restates the other direction's capacity.
    """
    setting, scope = change.assignment.setting, change.assignment.scope
    if change.event.tool is not ChangeTool.REPLICATION or setting is not AssignedSetting.CAPACITY:
        return False
    return change.previous_value is None or bool(scope and evidence.find_scalable_target(scope))


def _build_setting_change(
    evidence: Evidence,
    event: CloudTrailEvent,
    assignment: SettingAssignment,
    previous_change: SettingChange | None,
) -> SettingChange:
    observed_values = _get_observed_values(evidence, assignment, to_minute(event.at))
    latest_minute = max(observed_values, default=None)
    has_changed_since = (
        previous_change
        and latest_minute
        and latest_minute > previous_change.minute
        and observed_values[latest_minute] != previous_change.assignment.value
    )
    if previous_change and not has_changed_since:
        return SettingChange(event, assignment, previous_change.assignment.value, previous_change.event)
    if latest_minute:
        return SettingChange(event, assignment, observed_values[latest_minute])
    # Tools restate in every call that scale-out is not suspended.
    return SettingChange(event, assignment, 0 if assignment.setting is AssignedSetting.SUSPENDED else None)


def _get_observed_values(
    evidence: Evidence, assignment: SettingAssignment, minute: Minute
) -> dict[Minute, int]:
    """Return the setting's values before `minute`, from metrics and scaling activities.

    A sample's timestamp may precede the change that it shows, so the most recent samples are excluded.
    """
    metrics = evidence.get_metrics(assignment.scope or evidence.table.scopes[0])
    last_sample_minute = minute - SETTING_SAMPLE_MINUTES
    match assignment.setting:
        case AssignedSetting.CAPACITY:
            activities = (
                activity
                for activity in evidence.list_scaling_activities(metrics.scope)
                if not activity.rejection_reason
            )
            activity_points = {
                to_minute(activity.at): activity.units
                for activity in activities
                if activity.units and to_minute(activity.at) < minute
            }
            samples = {m: int(units) for m, units in metrics.provisioned.items() if m <= last_sample_minute}
            return samples | activity_points
        case AssignedSetting.ON_DEMAND_MAX:
            return {m: int(units) for m, units in metrics.on_demand_max.items() if m <= last_sample_minute}
        case AssignedSetting.ON_DEMAND:  # only a provisioned table publishes a capacity
            recent_minutes = range(last_sample_minute - SETTING_SAMPLE_MINUTES, last_sample_minute + 1)
            if any(m in metrics.consumed for m in recent_minutes):
                return {last_sample_minute: int(not any(metrics.provisioned.get(m) for m in recent_minutes))}
    return {}


def find_causal_changes(symptom: Symptom) -> list[SettingChange]:
    """Return the changes that caused `symptom`, latest first.

    For each setting, only the change in effect at the first throttle is considered.
    """
    effective_changes = {}
    for change in _iter_setting_changes(symptom.evidence):
        if change.assignment.scope not in (symptom.scope, None) or change.minute > symptom.first_minute:
            continue
        is_cause = _is_causal_change(change, symptom)
        # Any other change in the first throttled minute is a response.
        if is_cause or change.minute < symptom.first_minute:
            effective_changes[change.assignment.setting] = change if is_cause else None
    causes = filter(None, effective_changes.values())
    return sorted(causes, key=lambda change: change.event.at, reverse=True)


def find_response_changes(symptom: Symptom) -> list[SettingChange]:
    causal_events = {change.event for change in find_causal_changes(symptom)}
    return [
        change
        for change in _iter_setting_changes(symptom.evidence)
        if change.minute >= symptom.first_minute and change.event not in causal_events
    ]


def _is_causal_change(change: SettingChange, symptom: Symptom) -> bool:
    setting, value = change.assignment.setting, change.assignment.value
    is_provisioned_limit = symptom.limit is Limit.PROVISIONED
    capacities = [symptom.traffic.capacity.get(minute, 0) for minute in symptom.events]
    # These two settings keep causing throttling, however long ago they were changed.
    if setting is AssignedSetting.SUSPENDED:
        return is_provisioned_limit and bool(value) and len(set(capacities[:SETTING_SAMPLE_MINUTES])) == 1
    if setting is AssignedSetting.INDEX_EXISTS:
        return bool(value) and symptom.table.get_resource(symptom.scope.index).backfilling
    if change.minute not in symptom.evidence.period.minutes_with_baseline:
        return False
    # Until CloudTrail delivers the decrease, its latest event is an earlier, harmless one.
    decrease = find_causal_decrease(symptom)
    if decrease and decrease.before and change.minute < decrease.at - SETTING_SAMPLE_MINUTES:
        return False
    match setting:
        case AssignedSetting.CAPACITY:
            is_decrease = change.previous_value is not None and value < change.previous_value
            return is_provisioned_limit and is_decrease and (value in capacities or bool(decrease))
        case AssignedSetting.MAXIMUM:
            return is_provisioned_limit and change.may_be_decrease and value in capacities
        case AssignedSetting.MINIMUM:
            return (
                is_provisioned_limit
                and change.previous_value is not None
                and change.previous_value > min(capacities) >= value
            )
        case AssignedSetting.ON_DEMAND_MAX:
            return symptom.limit is Limit.ON_DEMAND_MAX and value > 0 and change.may_be_decrease
        case AssignedSetting.ON_DEMAND:
            return change.previous_value is not None and is_provisioned_limit != bool(value)
