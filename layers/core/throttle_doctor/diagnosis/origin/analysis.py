"""Assembles a symptom's origin from its kind of load, its callers and the recorded changes."""

from collections.abc import Collection, Sequence
from itertools import groupby

from msgspec.structs import replace

from throttle_doctor.diagnosis.origin.callers import (
    MAX_NAMED_CALLERS,
    identify_callers,
    list_slowed_functions,
    list_traced_calls,
)
from throttle_doctor.diagnosis.origin.formatting import suggest_attribution_source
from throttle_doctor.diagnosis.origin.load import LoadChange
from throttle_doctor.diagnosis.origin.setting_changes import (
    SettingChange,
    find_causal_changes,
    find_response_changes,
)
from throttle_doctor.formatting import format_list, format_name, format_number
from throttle_doctor.model.attribution import UPDATE_FUNCTION_CODE_EVENT, AssignedSetting, CloudTrailEvent
from throttle_doctor.model.origin import CODE_CHANGE_KINDS, Origin, RecordedChange
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.symptoms.symptom import Symptom

# New code receives traffic when its alias moves or its stack update completes, within about this long.
MAX_ROLLOUT_MINUTES = 10

# A function that was already identified as a caller may wait this long for its schedule or first event.
MAX_FIRST_RUN_DELAY_MINUTES = 30


def analyze_origin(symptom: Symptom, load: LoadChange) -> Origin:
    if not symptom.events:
        return load.origin
    callers = identify_callers(symptom, load)
    caller_names = [caller.name for caller in callers]
    slowed_names = list_slowed_functions(symptom)
    if callers:
        deploys = _find_recent_deploys(symptom, load, caller_names, MAX_FIRST_RUN_DELAY_MINUTES)
    else:  # the same invocations may make more requests, in any function that is known to use the table
        candidate_names = [*slowed_names, *(traced.service for traced, _ in list_traced_calls(symptom))]
        deploys = _find_recent_deploys(symptom, load, candidate_names, MAX_ROLLOUT_MINUTES)
    attributed_names = [*caller_names, *(deploy.resource for deploy in deploys)]
    origin = replace(
        load.origin,
        callers=callers,
        changes=(*_group_changes_by_call(find_causal_changes(symptom)), *deploys),
        victims=tuple(name for name in slowed_names if name not in attributed_names)[:MAX_NAMED_CALLERS],
        responses=_group_changes_by_call(find_response_changes(symptom)),
    )
    return replace(origin, to_find_out=suggest_attribution_source(origin, symptom.evidence.attribution))


def _find_recent_deploys(
    symptom: Symptom, load: LoadChange, function_names: Collection[str], lookback_minutes: int
) -> list[RecordedChange]:
    """Return each function's last deploy within `lookback_minutes` before the load changed, latest first."""
    if load.kind not in CODE_CHANGE_KINDS or load.start_minute is None:
        return []
    # Noise in the preceding minute may have made `start_minute` too early.
    minutes = range(
        load.start_minute - lookback_minutes, min(load.start_minute + 2, symptom.first_minute) + 1
    )
    latest_by_function = {
        event.resource: event
        for event in symptom.evidence.attribution.cloudtrail_events
        if event.name == UPDATE_FUNCTION_CODE_EVENT
        and event.resource in function_names
        and to_minute(event.at) in minutes
    }
    events = sorted(latest_by_function.values(), key=lambda event: event.at, reverse=True)[:MAX_NAMED_CALLERS]
    return [_to_recorded_change(event, f"deployed {format_name(event.resource)}") for event in events]


def _group_changes_by_call(setting_changes: Sequence[SettingChange]) -> tuple[RecordedChange, ...]:
    """Return one RecordedChange for each CloudTrail event in `setting_changes`."""
    changes = []
    for event, group in groupby(setting_changes, lambda setting_change: setting_change.event):
        call_changes = list(group)
        change = _to_recorded_change(
            event,
            format_list([_describe_setting_change(setting_change) for setting_change in call_changes]),
        )
        changes.append(
            replace(change, undid=next(filter(None, map(_find_reverted_change, call_changes)), None))
        )
    return tuple(changes)


def _find_reverted_change(setting_change: SettingChange) -> RecordedChange | None:
    if not (event := setting_change.reverted_event):
        return None
    assignment = replace(setting_change.assignment, value=setting_change.previous_value)
    description = _describe_setting_change(SettingChange(event, assignment, previous_value=None))
    return _to_recorded_change(event, description)


def _to_recorded_change(event: CloudTrailEvent, description: str) -> RecordedChange:
    return RecordedChange(
        event.name, event.resource, event.at, event.principal, description, event.session, event.tool
    )


def _describe_setting_change(setting_change: SettingChange) -> str:
    assignment, previous_value = setting_change.assignment, setting_change.previous_value
    setting, value, scope = assignment.setting, assignment.value, assignment.scope
    if not scope:
        return f"switched the table to {'on-demand' if value else 'provisioned capacity'}"
    if setting is AssignedSetting.INDEX_EXISTS:
        return f"{'created' if value else 'deleted'} index {scope.index}"
    if setting is AssignedSetting.SUSPENDED:
        verb = "suspended" if value else "resumed"
        return f"{verb} scale-out for {scope.direction}s on {scope.resource_label}"
    if value < 0:
        return f"removed {scope.describe_setting(setting)} for {scope.direction}s"
    unit = f"{scope.direction} units/s" if setting is AssignedSetting.ON_DEMAND_MAX else scope.direction.unit
    new_value_text = f"to {format_number(value)} {unit}"
    if previous_value is None or previous_value < 0:
        return f"set {scope.describe_setting(setting)} {new_value_text}"
    verb = "raised" if value > previous_value else "lowered"
    return f"{verb} {scope.describe_setting(setting)} from {format_number(previous_value)} {new_value_text}"
