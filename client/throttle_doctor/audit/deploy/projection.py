"""Computes the settings that a table would have after a deploy.

CloudFormation sends only what differs from the stack's last template, and Terraform only what differs from
its refreshed state. Every other setting keeps its live value.
"""

from collections.abc import Callable

from msgspec.structs import replace

from throttle_doctor.audit.iac.declarations import (
    DeclaredScalingBounds,
    DeclaredScope,
    DeclaredTable,
    ResourceSchema,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import NEW_TABLE_WARM_THROUGHPUT, READ, WRITE, Direction
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.table import CapacityScope, Resource, Throughput
from throttle_doctor.remediation.apply_changes import get_policy_or_default
from throttle_doctor.remediation.planner.limits import get_warm_throughput

_EMPTY_DECLARATION = DeclaredTable(address="")


class SettingsProjection:
    """The result of applying the difference between `before` and `after` to the `live` table.

    If `creates_table` is true, `live` supplies only the name and the quotas.
    """

    def __init__(
        self, live: Evidence, before: DeclaredTable | None, after: DeclaredTable, *, creates_table: bool
    ) -> None:
        self._live = live
        self._after = after
        self._before = _EMPTY_DECLARATION if creates_table or not before else before
        self._creates_table = creates_table
        self._live_indexes = set() if creates_table else {resource.index for resource in live.table.resources}
        self.on_demand = self._will_be_on_demand()
        self.switches_mode = not creates_table and self.on_demand != live.table.on_demand

        indexes = self._list_indexes()
        scopes = [CapacityScope(index, direction) for index in indexes for direction in Direction]
        self._scaling = {scope: scaling for scope in scopes if (scaling := self._project_scaling(scope))}
        table = replace(
            live.table, resources=tuple(map(self._project_resource, indexes)), on_demand=self.on_demand
        )
        self.evidence = replace(live, table=table, scaling=tuple(self._scaling.values()))

    def is_new_resource(self, index: str | None) -> bool:
        """Return whether the deploy creates `index`. A change of keys or projection recreates an index."""
        old_schema, new_schema = self._before.schemas.get(index), self._after.schemas.get(index)
        return index not in self._live_indexes or bool(
            index and old_schema and new_schema and old_schema.is_different_from(new_schema)
        )

    def is_reinitialized(self, scope: CapacityScope) -> bool:
        """Return whether `scope` loses its current capacity, through a mode switch or because it is new."""
        return self.switches_mode or self.is_new_resource(scope.index)

    def will_set_capacity(self, scope: CapacityScope) -> bool:
        """Return whether the deploy sends the provisioned capacity of `scope`.

        Read and write capacity are one property, so a change to either sends both.
        """
        declared = self._after.get_scope(scope)
        if declared.capacity is None:
            return False
        if self._before is _EMPTY_DECLARATION and declared.bounds:
            return False  # the template's value is only the initial capacity for auto scaling
        return self._has_changed_setting(scope.index, lambda declared_scope: declared_scope.capacity)

    def _has_changed_setting(self, index: str | None, get_setting: Callable[[DeclaredScope], object]) -> bool:
        scopes = (CapacityScope(index, direction) for direction in Direction)
        return any(
            get_setting(self._before.get_scope(scope)) != get_setting(self._after.get_scope(scope))
            for scope in scopes
        )

    def _will_be_on_demand(self) -> bool:
        declared = self._after.on_demand
        if declared is None and self._creates_table:  # the table is declared elsewhere
            return not any(scope.capacity or scope.bounds for scope in self._after.scopes.values())
        if declared is None:
            return self._live.table.on_demand
        is_sent = declared != self._before.on_demand or self._has_changed_setting(
            None, lambda declared_scope: declared_scope.capacity
        )
        return declared if is_sent else self._live.table.on_demand

    def _list_indexes(self) -> list[str | None]:
        dropped = self._before.schemas.keys() - self._after.schemas.keys()
        declared = (
            {scope.index for scope in self._after.scopes}
            if self._creates_table
            else self._after.schemas.keys()
        )
        return [None, *sorted(filter(None, (self._live_indexes - dropped) | declared))]

    def _project_scaling(self, scope: CapacityScope) -> ScalableTarget | None:
        before = DeclaredScope() if self.switches_mode else self._before.get_scope(scope)
        after = self._after.get_scope(scope)
        live = (
            None
            if self._creates_table
            else next((scaling for scaling in self._live.scaling if scaling.scope == scope), None)
        )
        live_bounds = live and DeclaredScalingBounds(live.minimum, live.maximum, live.scale_out_suspended)
        if not (bounds := _resolve_deployed_value(before.bounds, after.bounds, live_bounds)):
            return None
        scaling = replace(live or ScalableTarget(scope, 0, 0, lacks_policy=True), **bounds._asdict())
        if after.target_utilization == before.target_utilization:
            return scaling
        policy = (
            replace(get_policy_or_default(scaling, self._live.table), target=after.target_utilization)
            if after.target_utilization
            else None
        )
        return replace(scaling, policy=policy, lacks_policy=not policy, lacks_alarms=False)

    def _project_resource(self, index: str | None) -> Resource:
        read = self._project_throughput(CapacityScope(index, READ))
        write = self._project_throughput(CapacityScope(index, WRITE))
        if not self.is_new_resource(index):
            return replace(self._live.table.get_resource(index), read=read, write=write, last_decrease=None)
        schema = self._after.schemas.get(index, ResourceSchema())
        return Resource(index, read, write, *schema, backfilling=not self._creates_table)

    def _project_throughput(self, scope: CapacityScope) -> Throughput:
        declared, is_new = self._after.get_scope(scope), self.is_new_resource(scope.index)
        live = Throughput() if is_new else self._live.table.get_throughput(scope)
        if not self.on_demand:
            return Throughput(self._project_capacity(scope, live.provisioned), warm=live.warm)

        # Warm throughput never decreases, and a mode switch preserves it.
        current_warm = (
            NEW_TABLE_WARM_THROUGHPUT[scope.direction] if is_new else get_warm_throughput(self._live, scope)
        )
        is_resent = declared.on_demand_max and self._has_changed_setting(
            scope.index, lambda declared_scope: declared_scope.on_demand_max
        )
        previous_maximum = (
            None if is_resent or self.is_reinitialized(scope) else self._before.get_scope(scope).on_demand_max
        )
        maximum = _resolve_deployed_value(previous_maximum, declared.on_demand_max, live.on_demand_max)
        return Throughput(on_demand_max=maximum, warm=max(current_warm, declared.warm_throughput or 0))

    def _project_capacity(self, scope: CapacityScope, live_capacity: int) -> int:
        declared, scaling = self._after.get_scope(scope), self._scaling.get(scope)
        capacity = live_capacity
        if self.is_reinitialized(scope) or self.will_set_capacity(scope):
            seed = declared.seed_capacity if self.switches_mode else None
            capacity = declared.capacity or seed or live_capacity or (scaling.minimum if scaling else 0)
        # Registering a scalable target clamps capacity to its bounds, except during a backfill.
        is_registered = self.switches_mode or declared.bounds != self._before.get_scope(scope).bounds
        is_backfilling = self.is_new_resource(scope.index) and not self._creates_table
        if scaling and is_registered and not is_backfilling:
            return min(max(capacity, scaling.minimum), scaling.maximum)
        return capacity


def _resolve_deployed_value[T](before: T, after: T, live: T) -> T:
    """Return `after` if the template changes the value, and otherwise `live`."""
    return live if after == before else after
