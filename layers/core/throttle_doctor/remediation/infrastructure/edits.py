"""Derives the edits that a set of changes requires in infrastructure code, independently of the tool."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.formatting import format_list
from throttle_doctor.model.changes import (
    Change,
    ChangeSet,
    EnableInsights,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.model.scaling import ScalingPolicy
from throttle_doctor.model.table import CapacityScope, Table, get_insights_mode
from throttle_doctor.remediation.apply_changes import (
    apply_changes,
    get_policy_or_default,
    get_scalable_target,
)
from throttle_doctor.remediation.autoscaling_params import ScheduledAction, build_scheduled_actions

# Source: the template reference for AWS::DynamoDB::GlobalTable, GlobalTableSettingsReplicationMode.
_MULTI_ACCOUNT_WARNING = (
    "CloudFormation cannot change the throughput or billing mode of a multi-account global table.",
    "Use the commands, and leave those settings in your code as they are.",
)


class ScalingEdit(NamedTuple):
    """One scope's auto scaling settings after the changes."""

    scope: CapacityScope
    minimum: int
    maximum: int
    policy: ScalingPolicy
    actions: tuple[ScheduledAction, ...]
    is_new: bool
    changes_policy: bool
    may_be_undeclared: bool  # the target may exist outside the code, as after a remedy's commands

    @property
    def declares_policy(self) -> bool:
        return self.changes_policy or self.may_be_undeclared


class InfrastructureEdits(Struct, frozen=True):
    table: Table
    resource_type: TableResourceType
    is_stack_region: bool  # the stack is known to be in the table's Region
    switches_to_on_demand: bool
    seed_capacities: dict[CapacityScope, int]  # for a rollback of the switch
    capacities: dict[CapacityScope, int]
    on_demand_maximums: dict[CapacityScope, int]  # -1 removes the maximum
    targets: list[ScalingEdit]
    insights_modes: dict[str | None, str]  # by index name; None is the base table
    warnings: list[str]  # those that do not depend on the language


def build_edits(
    change_set: ChangeSet, evidence: Evidence, resource_type: TableResourceType
) -> InfrastructureEdits:
    """Return the edits for `change_set`, if the table is declared as `resource_type`."""
    table, is_global_resource = evidence.table, resource_type is TableResourceType.GLOBAL_TABLE
    changes = select_declarable_changes(change_set)
    warnings: list[str] = []
    if is_global_resource and table.is_multi_account:
        # Contributor Insights is the only one of these settings that replicas do not synchronize.
        change_set = ChangeSet(tuple(change for change in changes if isinstance(change, EnableInsights)))
        if len(change_set.now) < len(changes):
            warnings += _MULTI_ACCOUNT_WARNING
        changes = list(change_set.now)
    requires_write_scaling = is_global_resource or bool(table.replica_regions)
    if requires_write_scaling:
        changes = [_convert_for_global_table(change, evidence) for change in changes]
    after = apply_changes(changes, evidence)
    scaled_scopes = (
        change.lane for change in changes if isinstance(change, SetScaling | SetPolicy | ScheduleScaling)
    )
    targets = [_build_scaling_edit(scope, changes, evidence, after) for scope in dict.fromkeys(scaled_scopes)]
    switches_to_on_demand = SwitchToOnDemand() in changes
    warnings += _iter_common_warnings(change_set, targets, evidence, after)
    if requires_write_scaling and any(
        target.is_new and target.scope.direction is WRITE for target in targets
    ):
        warnings.append("A global table's writes are always auto scaled. Keep your maximum if it is higher.")
    return InfrastructureEdits(
        table,
        resource_type,
        # A multi-account table has one stack for each replica.
        is_stack_region=bool(evidence.owner.stack) or not table.replica_regions or table.is_multi_account,
        switches_to_on_demand=switches_to_on_demand,
        seed_capacities=_compute_seed_capacities(change_set, evidence) if switches_to_on_demand else {},
        capacities={change.lane: change.units for change in changes if isinstance(change, SetCapacity)},
        on_demand_maximums={
            change.lane: change.units for change in changes if isinstance(change, SetOnDemandMax)
        },
        targets=targets,
        insights_modes={
            change.index: get_insights_mode(change.all_keys)
            for change in changes
            if isinstance(change, EnableInsights)
        },
        warnings=list(dict.fromkeys(warnings)),
    )


def get_identifier_parts(table: Table, index: str | None) -> list[str]:
    """Return the parts of an identifier for `index`, or for the table if it is None.

    They are unique in `table`.
    """
    if index is None:
        return ["table"]
    names = tuple(resource.index for resource in table.resources if resource.index)
    return ["index", *_split_index_names(names)[index]]


@lru_cache(maxsize=1)  # called again for each line of a table's snippets
def _split_index_names(names: tuple[str, ...]) -> dict[str, list[str]]:
    parts_by_name = {name: re.findall(r"[a-z0-9]+", name.lower()) for name in names}
    names_by_identifier = defaultdict(list)
    for name in names:
        names_by_identifier["".join(parts_by_name[name])].append(name)
    for group in names_by_identifier.values():
        if len(group) > 1:
            for number, name in enumerate(group, start=1):
                parts_by_name[name].append(f"no{number}")
    return parts_by_name


def select_declarable_changes(change_set: ChangeSet) -> list[Change]:
    """Return the changes that belong in code.

    A quota is not a table setting, and pinned warm throughput goes stale.
    """
    changes: list[Change] = [
        change for change in change_set.all_changes if not isinstance(change, RaiseQuota | PreWarm)
    ]
    if SwitchToOnDemand() in changes:
        return [
            change
            for change in changes
            if not isinstance(change, SetCapacity | SetScaling | SetPolicy | ScheduleScaling)
        ]
    return changes


def iter_replica_warnings(edits: InfrastructureEdits) -> Iterator[str]:
    """Yield warnings for a table with replicas, in a resource that has no settings for one replica."""
    table = edits.table
    if not table.replica_regions:
        return
    other_regions = format_list(table.replica_regions)
    fixed_scopes = (*edits.capacities, *edits.on_demand_maximums)
    if table.is_multi_account:
        if fixed_scopes or edits.targets or edits.switches_to_on_demand:
            yield f"The replicas in {other_regions} share these settings. Edit their accounts' code too."
        return
    if any(target.scope.direction is WRITE for target in edits.targets):
        yield f"Every replica takes every write, so scale writes the same way in {other_regions}."
    if any(scope.direction is READ for scope in fixed_scopes):
        yield "This resource has no read setting for one replica: deploying this one changes every Region."


def _compute_seed_capacities(change_set: ChangeSet, evidence: Evidence) -> dict[CapacityScope, int]:
    """Return the capacity before the switch, for each scope that a GlobalTable may auto scale."""
    before_switch = apply_changes(change_set.all_changes, evidence)
    return {
        scope: max(
            before_switch.table.get_throughput(scope).provisioned,
            get_scalable_target(scope, before_switch).minimum,
        )
        for scope in evidence.table.scopes
        if scope.direction is WRITE or evidence.find_scalable_target(scope)
    }


def _convert_for_global_table(change: Change, evidence: Evidence) -> Change:
    """Convert a fixed write capacity to a scaling minimum: a global table's writes must be auto scaled."""
    if isinstance(change, SetCapacity) and change.lane.direction is WRITE:
        maximum = max(change.units, get_scalable_target(change.lane, evidence).maximum)
        return SetScaling(change.lane, change.units, maximum)
    return change


def _build_scaling_edit(
    scope: CapacityScope, changes: list[Change], evidence: Evidence, after: Evidence
) -> ScalingEdit:
    before, scaling = get_scalable_target(scope, evidence), get_scalable_target(scope, after)
    schedules = [change for change in changes if isinstance(change, ScheduleScaling) and change.lane == scope]
    # The commands and the console use the default policy name. Code usually has its own.
    default_name = get_policy_or_default(replace(before, policy=None), evidence.table).name
    has_default_policy = before.policy is not None and before.policy.name == default_name
    return ScalingEdit(
        scope,
        scaling.minimum,
        scaling.maximum,
        get_policy_or_default(scaling, evidence.table),
        actions=build_scheduled_actions(schedules[-1], scaling) if schedules else (),
        is_new=before not in evidence.scaling,
        changes_policy=scaling.policy != before.policy,
        may_be_undeclared=before.lacks_policy or has_default_policy,
    )


def _iter_common_warnings(
    changes: ChangeSet, targets: list[ScalingEdit], evidence: Evidence, after: Evidence
) -> Iterator[str]:
    if any(not isinstance(change, PreWarm) for change in changes.after_quota):
        yield "Deploy this only once the quota increase is approved."
    if any(isinstance(change, PreWarm) for change in changes.all_changes):
        yield "Leave warm throughput out of code: it grows by itself, and cannot be lowered."
    for target in targets:
        before = get_scalable_target(target.scope, evidence)
        scaling = get_scalable_target(target.scope, after)
        if before.scale_out_suspended and not scaling.scale_out_suspended:
            yield "Scale-out was suspended. If your code does that, remove it."
        if not scaling.policy:
            yield "The scaling policy could not be read, so keep the target value that you have."
