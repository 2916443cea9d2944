"""Builds the attribution data for a scenario's scripted callers and changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from throttle_doctor.demo.capacity_model import MinuteLoad
from throttle_doctor.demo.scenario import Scenario, ScriptedCaller, ScriptedChange, get_value_at
from throttle_doctor.model.attribution import (
    REGISTER_TARGET_EVENT,
    UPDATE_FUNCTION_CODE_EVENT,
    UPDATE_TABLE_EVENT,
    AssignedSetting,
    AttributionData,
    CloudTrailEvent,
    LambdaFunction,
    TracedCalls,
)
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, Series, to_datetime

# The SDK backoff added to an invocation when every attempt is throttled.
BACKOFF_MILLISECONDS = 1_500

_SCALABLE_TARGET_SETTINGS = (AssignedSetting.MINIMUM, AssignedSetting.MAXIMUM, AssignedSetting.SUSPENDED)


@dataclass(frozen=True)
class CallerFixtures:
    scenario: Scenario
    loads_by_minute: Mapping[CapacityScope, Mapping[int, MinuteLoad]]
    current_minute: Minute

    def build_attribution_data(self, table_name: str) -> AttributionData:
        callers = self.scenario.callers.items()
        return AttributionData(
            cloudtrail_events=tuple(self._iter_cloudtrail_events(table_name)),
            traced_calls=tuple(
                TracedCalls(name, caller.traced_operation, self._build_invocation_series(caller))
                for name, caller in callers
                if caller.traced_operation
            ),
            functions=tuple(
                self._build_function(name, caller) for name, caller in callers if caller.on_lambda
            ),
        )

    def _build_invocation_series(self, caller: ScriptedCaller) -> Series:
        minutes = range(-self.scenario.minutes, 0)
        return {
            self.current_minute + offset: float(round(invocation_count))
            for offset in minutes
            if (invocation_count := get_value_at(caller.invocations, offset))
        }

    def _build_function(self, name: str, caller: ScriptedCaller) -> LambdaFunction:
        invocations = self._build_invocation_series(caller)
        durations_ms = {
            minute: caller.milliseconds + self._estimate_backoff_ms(caller, minute) for minute in invocations
        }
        return LambdaFunction(
            name,
            invocations,
            durations_ms,
            caller.reserved_concurrency,
            is_concurrency_known=True,
            is_stream_consumer=caller.is_stream_consumer,
        )

    def _estimate_backoff_ms(self, caller: ScriptedCaller, minute: Minute) -> float:
        if not caller.scope:
            return 0.0
        minute_load = self.loads_by_minute[caller.scope][minute - self.current_minute]
        throttled = sum(minute_load.throttled.values()) + minute_load.blocked
        if not throttled:
            return 0.0
        return float(round(BACKOFF_MILLISECONDS * throttled / (throttled + minute_load.served)))

    def _iter_cloudtrail_events(self, table_name: str) -> Iterator[CloudTrailEvent]:
        for minute, change in sorted(self.scenario.changes.items()):
            event_time = to_datetime(self.current_minute + minute)
            yield CloudTrailEvent(
                _get_event_name(change),
                change.deployed_function or table_name,
                event_time,
                change.principal,
                change.session,
                change.tool,
                change.assignments,
            )


def _get_event_name(change: ScriptedChange) -> str:
    if change.deployed_function:
        return UPDATE_FUNCTION_CODE_EVENT
    if any(assignment.setting in _SCALABLE_TARGET_SETTINGS for assignment in change.assignments):
        return REGISTER_TARGET_EVENT
    return UPDATE_TABLE_EVENT
