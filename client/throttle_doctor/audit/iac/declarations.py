"""Tool-independent model of the tables in a template. A setting is None if the template omits it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_list
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool
from throttle_doctor.model.table import CapacityScope


class UnresolvedValueError(Exception):
    """A value is invalid, or unknown until deploy time. The message is a clause that gives the reason."""


class DeclaredScalingBounds(NamedTuple):
    """A scalable target's settings, which are always registered together."""

    minimum: int
    maximum: int
    scale_out_suspended: bool = False


class ResourceSchema(NamedTuple):
    """The keys and projection of a table or index, which cannot change without replacing it."""

    partition_key: tuple[str, ...] = ()
    sort_key: tuple[str, ...] = ()
    projection: str = "ALL"

    def is_different_from(self, other: ResourceSchema) -> bool:
        """Return whether the schemas differ. Return False if either partition key is unresolved (empty)."""
        return bool(self.partition_key and other.partition_key) and self != other


@dataclass
class DeclaredScope:
    capacity: int | None = None
    seed_capacity: int | None = None  # a global table's capacity after a billing mode switch
    on_demand_max: int | None = None
    warm_throughput: int | None = None
    bounds: DeclaredScalingBounds | None = None
    target_utilization: float | None = None  # of the scaling policy, in percent
    # Where the template defines each setting.
    locations: dict[AssignedSetting, str] = field(default_factory=dict)


@dataclass
class DeclaredTable:
    """A table's settings in a template.

    For an external table, which is declared elsewhere, the template may declare only auto scaling or an
    index.
    """

    address: str  # logical ID or Terraform address; synthesized for an external table
    name: str | None = None
    unresolved_name_reason: str | None = None
    region: str | None = None
    account: str | None = None
    on_demand: bool | None = None
    billing_mode_location: str | None = None
    # By index name; None is the base table.
    schemas: dict[str | None, ResourceSchema] = field(default_factory=dict)
    scopes: dict[CapacityScope, DeclaredScope] = field(default_factory=dict)
    # Key None is the whole table.
    unresolved_reasons: dict[CapacityScope | None, str] = field(default_factory=dict)

    @property
    def is_declared_here(self) -> bool:
        return None in self.schemas

    @property
    def is_readable(self) -> bool:
        return None not in self.unresolved_reasons

    def may_be_in_region(self, region: str | None) -> bool:
        """Return False only if both Regions are known and differ.

        Older Terraform providers omit the Region of a resource that is yet to be created.
        """
        return self.region is None or region is None or self.region == region

    def get_scope(self, scope: CapacityScope) -> DeclaredScope:
        return self.scopes.get(scope) or DeclaredScope()

    @contextmanager
    def record_unresolved(self) -> Iterator[None]:
        """Catch `UnresolvedValueError` in the block, and record it against the whole table."""
        try:
            yield
        except UnresolvedValueError as error:
            self.unresolved_reasons.setdefault(None, str(error))

    @contextmanager
    def edit_scope(self, scope: CapacityScope) -> Iterator[DeclaredScope]:
        """Yield the settings of `scope`, and record an `UnresolvedValueError` against that scope only."""
        try:
            yield self.scopes.setdefault(scope, DeclaredScope())
        except UnresolvedValueError as error:
            self.unresolved_reasons.setdefault(scope, str(error))


class DeclaredTables(dict[str, DeclaredTable]):
    """A template's tables, keyed by address."""

    def add_table(self, address: str) -> DeclaredTable:
        return self.setdefault(address, DeclaredTable(address))

    def find_by_name(self, name: str, region: str | None) -> DeclaredTable | None:
        return next(
            (table for table in self.values() if table.name == name and table.may_be_in_region(region)), None
        )

    def get_or_create_by_name(self, name: str, region: str | None = None) -> DeclaredTable:
        """Return the table called `name`, and add it as an external table if it is not declared."""
        if table := self.find_by_name(name, region):
            return table
        address = f"{region}.{name}" if region else f"table.{name}"
        return self.setdefault(address, DeclaredTable(address, name, region=region))

    @contextmanager
    def record_unresolved_reference(self, address: str) -> Iterator[None]:
        """Record an `UnresolvedValueError` under `address`, for a resource whose table is unidentified."""
        try:
            yield
        except UnresolvedValueError as error:
            self.add_table(address).unresolved_reasons[None] = str(error)

    def with_removed_external_tables(self, before: DeclaredTables) -> DeclaredTables:
        """Return a copy that includes the external tables which only `before` refers to.

        A template that removes an external table's auto scaling no longer mentions that table.
        """
        removed_tables = {
            address: DeclaredTable(address, table.name, region=table.region)
            for address, table in before.items()
            if address not in self and table.name and not table.is_declared_here
        }
        return DeclaredTables(self | removed_tables)


class MatchStatus(StrEnum):
    """Whether a declared table has a live table, according to the template and its stack."""

    EXISTS = "exists"
    MAY_EXIST = "may exist"  # under the name in the template
    NEW = "new"
    UNKNOWN = "unknown"  # the table has no name, and no stack was found


class ProposedTable(NamedTuple):
    """One table's declared state before and after a deploy."""

    after: DeclaredTable
    match_status: MatchStatus
    live_name: str | None
    # The stack's last template, or Terraform's refreshed state. A deploy sends only what differs from it.
    before: DeclaredTable | None = None
    # The state after the last deploy. Any difference from the live table was made outside the template.
    deployed: DeclaredTable | None = None
    is_replacement: bool = False

    @property
    def names(self) -> set[str | None]:
        return {self.after.address, self.after.name, self.live_name}


class ParsedTemplate(NamedTuple):
    tool: ChangeTool
    proposed_tables: list[ProposedTable]
    skipped_resources: dict[str, str]  # reason by address, for nested stacks, macros and the like
    gaps: list[str]  # other unchecked items to report

    def select_tables(self, names: Collection[str]) -> ParsedTemplate:
        """Return a copy with only the tables whose name or address is in `names`, or all if `names` is empty.

        Raise `BadInput` if a name matches no table.
        """
        known_names = {name for proposal in self.proposed_tables for name in proposal.names}
        if missing_names := [name for name in names if name not in known_names]:
            raise BadInput(f"The template has no table {format_list(missing_names)}.")
        selected_tables = [
            proposal for proposal in self.proposed_tables if not names or proposal.names.intersection(names)
        ]
        return self._replace(proposed_tables=selected_tables)

    def exclude_remote_replicas(self, region: str) -> ParsedTemplate:
        """Return a copy in which replicas outside `region` are reported as gaps.

        Terraform scales each replica of a global table separately, and an audit evaluates one Region.
        """
        tables = [proposal.after for proposal in self.proposed_tables]
        local_names = {table.name for table in tables if table.may_be_in_region(region)}
        replicated_names = local_names & {
            table.name for table in tables if table.name and not table.is_declared_here
        }
        retained_tables, gaps = [], list(self.gaps)
        for proposal, table in zip(self.proposed_tables, tables, strict=True):
            if table.name in replicated_names and not table.may_be_in_region(region):
                gaps.append(f"The replica of {table.name} in {table.region}: audit that Region too.")
            else:
                retained_tables.append(proposal)
        return self._replace(proposed_tables=retained_tables, gaps=gaps)


class CloudFormationStack(NamedTuple):
    """A deployed CloudFormation stack."""

    name: str
    partition: str
    account: str
    template: dict[str, Any]
    parameters: dict[str, str]  # excludes NoEcho parameters
    physical_ids: dict[str, str]  # by logical ID


class DeployTarget(NamedTuple):
    """The Region and stack that a template will be deployed to, where known."""

    region: str | None = None
    stack_name: str | None = None
    stack: CloudFormationStack | None = None
    is_new_stack: bool = False
