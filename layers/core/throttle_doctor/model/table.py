"""A table's settings, as DescribeTable returns them."""

from typing import Annotated

from msgspec import Meta, Struct

from throttle_doctor.model.limits import Direction
from throttle_doctor.model.time_series import AwareDatetime


class TableRef(Struct, frozen=True, order=True):
    account: str
    region: str
    name: str

    def format_arn(self, partition: str) -> str:
        return f"arn:{partition}:dynamodb:{self.region}:{self.account}:table/{self.name}"


class CapacityScope(Struct, frozen=True):
    """Reads or writes on the table itself or on one GSI: the unit that has limits and is throttled."""

    index: str | None
    direction: Direction

    @property
    def resource_label(self) -> str:
        return f"index {self.index}" if self.index else "the table"

    def describe_setting(self, setting: str) -> str:
        """Return a phrase for this scope's `setting`, such as "the capacity of index by-status"."""
        return f"the {setting} of index {self.index}" if self.index else f"the table's {setting}"


class Throughput(Struct, frozen=True, omit_defaults=True):
    """One capacity scope's settings, in units per second."""

    provisioned: int = 0
    on_demand_max: int | None = None
    warm: int | None = None


class Resource(Struct, frozen=True, omit_defaults=True):
    """The table itself, or one of its GSIs."""

    index: str | None
    read: Throughput
    write: Throughput
    partition_key: tuple[str, ...] = ()  # a GSI's key may have several attributes
    sort_key: tuple[str, ...] = ()
    projection: str = "ALL"
    projected_attributes: tuple[str, ...] = ()
    item_count: int = 0
    size_bytes: int = 0
    backfilling: bool = False
    decreases_today: int = 0
    last_increase: AwareDatetime | None = None
    last_decrease: AwareDatetime | None = None
    read_capacity_elsewhere: tuple[tuple[str, int], ...] = ()  # by Region, where a replica's differs

    def get_throughput(self, direction: Direction) -> Throughput:
        return self.read if direction is Direction.READ else self.write


class LocalIndex(Struct, frozen=True, omit_defaults=True):
    """An LSI. It shares its table's capacity and partitions, so it has no capacity scopes of its own."""

    name: str
    sort_key: tuple[str, ...] = ()
    projection: str = "ALL"
    projected_attributes: tuple[str, ...] = ()


class Table(Struct, frozen=True, omit_defaults=True):
    ref: TableRef
    resources: Annotated[tuple[Resource, ...], Meta(min_length=1)]  # the table first, then its GSIs
    on_demand: bool = False
    switched_to_on_demand: AwareDatetime | None = None
    local_indexes: tuple[LocalIndex, ...] = ()
    replica_regions: tuple[str, ...] = ()  # the other Regions of a global table
    replicas_share_reads: bool = False  # no replica can have read settings of its own, as across accounts
    infrequent_access: bool = False
    updating: bool = False  # the table or one of its GSIs
    partition: str = "aws"
    created: AwareDatetime | None = None  # distinguishes the table from an earlier one of the same name
    key_types: tuple[tuple[str, str], ...] = ()  # "S", "N" or "B", for its keys and its indexes' keys
    vectors: tuple[tuple[str, int], ...] = ()  # the dimensions of each attribute that a vector index reads
    replica_accounts: tuple[tuple[str, str], ...] = ()  # by Region, for the replicas in other accounts

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def is_multi_account(self) -> bool:
        return bool(self.replica_regions) and self.replicas_share_reads

    @property
    def same_account_regions(self) -> tuple[str, ...]:
        """The table's own Region, then those of its replicas in the same account."""
        other_accounts = dict(self.replica_accounts)
        return (self.ref.region, *(region for region in self.replica_regions if region not in other_accounts))

    def replicates_settings(self, direction: Direction) -> bool:
        """Return whether a throughput setting for `direction` also applies to other replicas."""
        return bool(self.replica_regions) and (direction is Direction.WRITE or self.replicas_share_reads)

    def list_serving_regions(self, direction: Direction) -> tuple[str, ...]:
        """Return the Regions of this account that a throughput setting for `direction` applies to."""
        return self.same_account_regions if self.replicates_settings(direction) else (self.ref.region,)

    def get_replica_ref(self, region: str) -> TableRef:
        return TableRef(dict(self.replica_accounts).get(region, self.ref.account), region, self.name)

    def format_arn(self, region: str) -> str:
        return self.get_replica_ref(region).format_arn(self.partition)

    @property
    def scopes(self) -> tuple[CapacityScope, ...]:
        return tuple(
            CapacityScope(resource.index, direction) for resource in self.resources for direction in Direction
        )

    def get_resource(self, index: str | None) -> Resource:
        return next(resource for resource in self.resources if resource.index == index)

    def get_throughput(self, scope: CapacityScope) -> Throughput:
        return self.get_resource(scope.index).get_throughput(scope.direction)


def get_insights_mode(all_keys: bool) -> str:
    """Return the ContributorInsightsMode value that records all keys, or only throttled keys."""
    return "ACCESSED_AND_THROTTLED_KEYS" if all_keys else "THROTTLED_KEYS"
