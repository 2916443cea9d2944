"""A remedy and its calls, cost, replay estimate and infrastructure snippets."""

from typing import Any

from msgspec import Struct

from throttle_doctor.model.changes import ChangeSet


class AwsCall(Struct, frozen=True):
    """An AWS API call as data. The CLI command shown to users is rendered from it."""

    service: str  # boto3's name
    operation: str
    params: dict[str, Any]
    region: str
    waiter: str | None = None  # repeat the call until this boto3 waiter is satisfied
    after_quota_increase: bool = False  # AWS rejects the call until the quota increase is approved
    # A waiter's JMESPath query: also repeat the call while the result contains "UPDATING".
    statuses: str | None = None


class Cost(Struct, frozen=True):
    """An estimate in US dollars of what is added to the bill. A negative amount is a saving."""

    monthly: float = 0  # at the table's usual traffic
    monthly_at_peak: float = 0  # if demand stayed at the top of its range
    one_off: float = 0
    per_million_throttles: float = 0
    prices: str = ""  # the name of the price list
    other_region: bool = False  # us-east-1's prices were used, because the list lacks the table's Region
    hourly: float = 0  # set only for an increase that lasts as long as a job
    per_job: float = 0  # for the whole of that job, if its size is known


class ReplayEstimate(Struct, frozen=True):
    """An estimate of the throttling that would remain, from a model of burst capacity and auto scaling."""

    minutes: int  # how much traffic was replayed
    remaining_share: float  # of the throttled work, at the worse end of the demand range
    remaining_minutes: int
    likely_share: float | None = None  # the same share, at the likely demand


class InfrastructureSnippets(Struct, frozen=True):
    """The lines to change in infrastructure code, so that the next deploy does not revert a remedy."""

    cloudformation: str
    cdk: str
    terraform: str

    @property
    def by_tool(self) -> dict[str, str]:
        return {"CloudFormation": self.cloudformation, "CDK": self.cdk, "Terraform": self.terraform}


class Remedy(Struct, frozen=True):
    title: str  # one imperative sentence, with the size
    details: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()  # what is irreversible or rate-limited; shown before the commands
    changes: ChangeSet = ChangeSet()  # also empty in items stored in format 1
    calls: tuple[AwsCall, ...] = ()  # in order; none for a change in the application
    step_down: tuple[AwsCall, ...] = ()  # for a temporary increase: the calls to make after the peak
    undo: tuple[AwsCall, ...] = ()
    make_it_last: str | None = None  # the setting to change in infrastructure code
    infrastructure: InfrastructureSnippets | None = None
    cost: Cost | None = None  # of the changes that can be applied now
    cost_after_quota: Cost | None = None  # of all changes, once the quota increase is approved
    cost_basis: str | None = None  # for a billing mode switch, the two bills that were compared
    replay: ReplayEstimate | None = None
    from_origin: bool = False  # it reverts a change, or limits a caller
