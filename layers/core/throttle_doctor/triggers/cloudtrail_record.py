"""The CloudTrail record fields that are read. EventBridge and the event history use the same format."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime

_AUTO_SCALING_IDENTITY_PATTERN = re.compile(
    r"application-autoscaling\.amazonaws\.com|/AWSServiceRoleForApplicationAutoScaling_"
)
_REPLICATION_IDENTITY_PATTERN = re.compile(
    r"replication\.dynamodb\.amazonaws\.com|/AWSServiceRoleForDynamoDBReplication(?:/|$)"
)


class _ProvisionedThroughput(Struct, rename="camel"):
    read_capacity_units: int | None = None
    write_capacity_units: int | None = None

    def iter_scope_units(self, index: str | None) -> Iterator[tuple[CapacityScope, int]]:
        for direction, units in (READ, self.read_capacity_units), (WRITE, self.write_capacity_units):
            if units and units > 0:  # some tools send zeros for an on-demand table
                yield CapacityScope(index, direction), units


class _OnDemandThroughput(Struct, rename="camel"):
    max_read_request_units: int | None = None
    max_write_request_units: int | None = None


class ThroughputParameters(Struct, rename="camel", kw_only=True):
    provisioned_throughput: _ProvisionedThroughput | None = None
    on_demand_throughput: _OnDemandThroughput | None = None


class _IndexParameters(ThroughputParameters):
    index_name: str


class _IndexUpdate(Struct):
    update: _IndexParameters | None = None
    create: _IndexParameters | None = None
    delete: _IndexParameters | None = None


class _SuspendedState(Struct, rename="camel"):
    dynamic_scaling_out_suspended: bool | None = None


class RequestParameters(ThroughputParameters):
    # UpdateTable
    table_name: str | None = None
    billing_mode: str | None = None
    global_secondary_index_updates: tuple[_IndexUpdate, ...] | None = None
    # RegisterScalableTarget
    resource_id: str | None = None
    scalable_dimension: str | None = None
    min_capacity: int | None = None
    max_capacity: int | None = None
    suspended_state: _SuspendedState | None = None
    # UpdateFunctionCode
    function_name: str | None = None
    dry_run: bool | None = None

    def iter_requested_units(self) -> Iterator[tuple[CapacityScope, int]]:
        """Yield the requested provisioned units for the table and its existing indexes."""
        if self.provisioned_throughput:
            yield from self.provisioned_throughput.iter_scope_units(None)
        for change in self.global_secondary_index_updates or ():
            if change.update and change.update.provisioned_throughput:
                yield from change.update.provisioned_throughput.iter_scope_units(change.update.index_name)


class _RecordResource(Struct):
    arn: str = field(default="", name="ARN")


class UserIdentity(Struct, rename="camel"):
    invoked_by: str | None = None
    arn: str | None = None

    @property
    def is_auto_scaling(self) -> bool:
        return bool(_AUTO_SCALING_IDENTITY_PATTERN.search(f"{self.invoked_by} {self.arn}"))

    @property
    def is_replication(self) -> bool:
        return bool(_REPLICATION_IDENTITY_PATTERN.search(f"{self.invoked_by} {self.arn}"))


class CloudTrailRecord(Struct, rename="camel"):
    event_time: AwareDatetime
    event_name: str
    event_source: str | None = None
    error_code: str | None = None
    error_message: str | None = None
    request_parameters: RequestParameters | None = None
    resources: tuple[_RecordResource, ...] | None = None
    user_identity: UserIdentity | None = None
    user_agent: str | None = None
    session_credential_from_console: str | bool = False  # "true", or omitted

    @property
    def parameters(self) -> RequestParameters:
        return self.request_parameters or RequestParameters()

    @property
    def identity(self) -> UserIdentity:
        return self.user_identity or UserIdentity()

    @property
    def arns(self) -> list[str]:
        return [resource.arn for resource in self.resources or ()]

    @property
    def table(self) -> str | None:
        """The table's name or ARN."""
        return self.parameters.table_name or find_table_arn(self.arns)


def find_table_arn(arns: Iterable[str]) -> str | None:
    return next((arn for arn in arns if ":table/" in arn), None)
