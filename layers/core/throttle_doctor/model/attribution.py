"""Data that attributes throttling to a caller or a change. A finding's cause never depends on it."""

from enum import StrEnum

from msgspec import Struct, field

from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime, Series

# CloudTrail delivers a record about this long after the call. ("How CloudTrail works")
CLOUDTRAIL_DELAY_MINUTES = 5

# CloudTrail eventName values. Lambda's include the API version.
UPDATE_TABLE_EVENT = "UpdateTable"
REGISTER_TARGET_EVENT = "RegisterScalableTarget"
UPDATE_REPLICA_SCALING_EVENT = "UpdateTableReplicaAutoScaling"
UPDATE_FUNCTION_CODE_EVENT = "UpdateFunctionCode20150331v2"


class AssignedSetting(StrEnum):
    CAPACITY = "capacity"
    ON_DEMAND_MAX = "on-demand maximum"  # -1 removes it
    MINIMUM = "auto scaling minimum"
    MAXIMUM = "auto scaling maximum"
    SUSPENDED = "scale-out suspended"  # 1 or 0, as for the members below
    ON_DEMAND = "on-demand"
    INDEX_EXISTS = "index exists"


class SettingAssignment(Struct, frozen=True):
    """A value that an API call assigned to a setting. Calls also restate values that they do not change."""

    setting: AssignedSetting = field(name="parameter")
    value: int
    scope: CapacityScope | None = field(default=None, name="lane")  # None for the billing mode


class ChangeTool(StrEnum):
    CLOUDFORMATION = "CloudFormation"
    TERRAFORM = "Terraform"
    PULUMI = "Pulumi"
    CONSOLE = "the console"
    CLI = "the AWS CLI"
    SDK = "an SDK"
    REPLICATION = "global table replication"  # DynamoDB repeated a call whose caller was not found

    @property
    def is_iac(self) -> bool:
        return self in (ChangeTool.CLOUDFORMATION, ChangeTool.TERRAFORM, ChangeTool.PULUMI)

    @property
    def is_manual(self) -> bool:
        return self in (ChangeTool.CONSOLE, ChangeTool.CLI)


class CloudTrailEvent(Struct, frozen=True, omit_defaults=True):
    """A successful API call that auto scaling did not make."""

    name: str
    resource: str  # a table's name, or a function's
    at: AwareDatetime
    principal: str = field(name="by")  # a role or a user; untrusted text, as is `session`
    session: str | None = None
    tool: ChangeTool | None = None
    assignments: tuple[SettingAssignment, ...] = ()


class TracedCalls(Struct, frozen=True):
    """A service's calls to the table, from Application Signals. An SDK's retries count as one call."""

    service: str  # untrusted text
    operation: str
    calls: Series


class LambdaFunction(Struct, frozen=True, omit_defaults=True):
    """A Lambda function's metrics and settings. The function does not necessarily use the table."""

    name: str
    invocations: Series
    duration_ms: Series = field(default_factory=dict, name="milliseconds")  # average duration
    reserved_concurrency: int | None = field(default=None, name="reserved")
    is_concurrency_known: bool = field(default=False, name="reserved_is_known")
    # Looked up only if the function's invocations began with the load.
    is_stream_consumer: bool = field(default=False, name="reads_a_stream")


class AttributionSource(StrEnum):
    CLOUDTRAIL = "CloudTrail"
    APPLICATION_SIGNALS = "Application Signals"
    LAMBDA_METRICS = "Lambda's metrics"
    LAMBDA_SETTINGS = "Lambda's settings"


class AttributionData(Struct, frozen=True, omit_defaults=True):
    cloudtrail_events: tuple[CloudTrailEvent, ...] = field(default=(), name="trail")  # oldest first
    traced_calls: tuple[TracedCalls, ...] = field(default=(), name="traced")
    functions: tuple[LambdaFunction, ...] = ()
    # Why each source was not read, or was read only in part.
    read_errors: dict[AttributionSource, str] = field(default_factory=dict, name="unread")

    def find_function(self, name: str) -> LambdaFunction | None:
        return next((function for function in self.functions if function.name == name), None)
