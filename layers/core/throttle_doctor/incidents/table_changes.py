"""Detects changes to a table's capacity settings between analyses, and evaluates their effect on episodes."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from throttle_doctor.incidents.history import Episode, TableChange, TableSetting
from throttle_doctor.incidents.incident import Incident, IncidentStatus
from throttle_doctor.model.evidence import Evidence, EvidenceSource
from throttle_doctor.model.table import CapacityScope

# Time for DynamoDB to apply a change, and for callers to drain their retries.
CHANGE_PROPAGATION_DELAY = timedelta(minutes=3)

_AUTO_SCALING_SETTINGS = (TableSetting.SCALING_MINIMUM, TableSetting.SCALING_MAXIMUM, TableSetting.SCALES_OUT)

SettingValues = dict[TableSetting, int]


def update_settings(incident: Incident, evidence: Evidence) -> Incident:
    before = dict(incident.settings)
    after = extract_settings(evidence, before)
    detected_changes = compare_settings(
        before, after, evidence.period.end, evidence.is_source_missing(EvidenceSource.SCALING_TARGETS)
    )
    dated_changes = [_correct_change_timestamp(change, incident, evidence) for change in detected_changes]
    # Auto scaling changes capacity all day, so keep automatic changes only for the scopes of an open
    # incident.
    throttled_scopes = incident.latest_episodes if incident.status is IncidentStatus.OPEN else {}
    changes = dict.fromkeys(
        change for change in dated_changes if not change.automatic or change.lane in throttled_scopes
    )
    return replace(incident, settings=tuple(after.items()), changes=(*incident.changes, *changes))


def extract_settings(
    evidence: Evidence, before: Mapping[CapacityScope, SettingValues] = {}
) -> dict[CapacityScope, SettingValues]:
    """Return the settings of each scope. If auto scaling is unreadable, use its values from `before`."""
    return {
        scope: _extract_scope_settings(scope, evidence, before.get(scope, {}))
        for scope in evidence.table.scopes
    }


def compare_settings(
    before: Mapping[CapacityScope, SettingValues],
    after: Mapping[CapacityScope, SettingValues],
    at: datetime,
    is_scaling_unreadable: bool = False,
) -> Iterator[TableChange]:
    for scope in after:
        if scope in before:
            yield from _compare_scope_settings(scope, before[scope], after[scope], at, is_scaling_unreadable)


def is_fix(change: TableChange) -> bool:
    """Return whether `change` is a manual increase of a limit."""
    if change.automatic:
        return False
    if change.setting is TableSetting.ON_DEMAND_MAXIMUM:  # None means unlimited
        return change.after is None or (change.before is not None and change.after > change.before)
    return (change.after or 0) > (change.before or 0)


def is_relevant_change(change: TableChange, episode: Episode) -> bool:
    """Return whether `change` applies to the episode's direction.

    A change on any index counts, because raising the wrong index is a common mistake.
    """
    return change.lane is None or change.lane.direction is episode.scope.direction


def has_continued_after_change(episode: Episode, change: TableChange) -> bool:
    return episode.last >= change.at + CHANGE_PROPAGATION_DELAY


def _extract_scope_settings(scope: CapacityScope, evidence: Evidence, before: SettingValues) -> SettingValues:
    """Return the settings of `scope`, omitting those that are not set."""
    table, throughput = evidence.table, evidence.table.get_throughput(scope)
    values: dict[TableSetting, int | None] = {TableSetting.ON_DEMAND: int(table.on_demand)}
    if table.on_demand:
        values[TableSetting.ON_DEMAND_MAXIMUM] = throughput.on_demand_max
        values[TableSetting.WARM_THROUGHPUT] = throughput.warm
    else:
        values[TableSetting.CAPACITY] = throughput.provisioned
    if evidence.is_source_missing(EvidenceSource.SCALING_TARGETS):
        values |= {setting: before.get(setting) for setting in _AUTO_SCALING_SETTINGS}
    elif (scaling := evidence.find_scalable_target(scope)) is None:
        values[TableSetting.SCALES_OUT] = 0  # records that auto scaling was readable
    else:
        values[TableSetting.SCALING_MINIMUM] = scaling.minimum
        values[TableSetting.SCALING_MAXIMUM] = scaling.maximum
        values[TableSetting.SCALES_OUT] = int(not scaling.scale_out_suspended)
    return {setting: value for setting, value in values.items() if value is not None}


def _compare_scope_settings(
    scope: CapacityScope,
    before: SettingValues,
    after: SettingValues,
    at: datetime,
    is_scaling_unreadable: bool,
) -> Iterator[TableChange]:
    # A billing mode switch changes every other setting too.
    if before[TableSetting.ON_DEMAND] != after[TableSetting.ON_DEMAND]:
        yield TableChange(
            at, None, TableSetting.ON_DEMAND, before[TableSetting.ON_DEMAND], after[TableSetting.ON_DEMAND]
        )
        return
    was_scaling_readable = TableSetting.SCALES_OUT in before
    has_retained_target = TableSetting.SCALING_MAXIMUM in before and TableSetting.SCALING_MAXIMUM in after
    for setting in TableSetting:
        old, new = before.get(setting), after.get(setting)
        if old == new or (setting in _AUTO_SCALING_SETTINGS and not was_scaling_readable):
            continue
        if setting is TableSetting.SCALES_OUT and not has_retained_target:
            continue  # it was added or removed with the scaling target
        is_auto_scaled = setting is TableSetting.CAPACITY and after.get(TableSetting.SCALES_OUT) != 0
        is_automatic = is_auto_scaled or setting is TableSetting.WARM_THROUGHPUT
        is_uncertain = is_auto_scaled and is_scaling_unreadable
        yield TableChange(at, scope, setting, old, new, is_automatic, is_uncertain)


def _correct_change_timestamp(change: TableChange, incident: Incident, evidence: Evidence) -> TableChange:
    """Set `change.at` to DynamoDB's last increase or decrease time, where that applies.

    This covers capacity changes, and new auto scaling bounds whose minimum moved the capacity.
    """
    if change.lane is None:
        return change
    scaling = evidence.find_scalable_target(change.lane)
    is_at_minimum = scaling and scaling.minimum == evidence.table.get_throughput(change.lane).provisioned
    if not (
        change.setting is TableSetting.CAPACITY
        or (change.setting in _AUTO_SCALING_SETTINGS and is_at_minimum)
    ):
        return change
    resource = evidence.table.get_resource(change.lane.index)
    changed_at = (
        resource.last_increase if (change.after or 0) > (change.before or 0) else resource.last_decrease
    )
    if changed_at and incident.analyzed_at and incident.analyzed_at <= changed_at <= change.at:
        return replace(change, at=changed_at)
    return change
