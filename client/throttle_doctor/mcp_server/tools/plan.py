"""The `plan` tool."""

from typing import Annotated, Any, Literal

from msgspec.structs import asdict

from throttle_doctor import api
from throttle_doctor.api._plan import PlanResult
from throttle_doctor.mcp_server.tool import EndArgument, RemedyTool, ServerConfig, describe_argument
from throttle_doctor.model.time_series import AwareDatetime

Consistency = Literal["eventual", "strong", "transactional"]


class Plan(RemedyTool, kw_only=True):
    """Check whether a table will take a load, what a PartiQL statement costs, or how to pace a job.

    Ask one question: `reads` or `writes` for a launch, with an `end` for an event; `items` for a bulk load;
    `scan`; or a `statement`, to learn whether it is a Query or a full Scan, and how to rewrite a Scan. For a
    load, it returns a verdict, each limit in the order in which it would be hit, and remedies (best first).
    """

    name = "plan"
    truncation_hint = "`throttle-doctor plan --json` gives everything."

    table: Annotated[str, describe_argument("A name or an ARN.")]
    reads: Annotated[float, describe_argument("Read requests a second.", ge=0)] = 0
    writes: Annotated[float, describe_argument("Items written a second.", ge=0)] = 0
    total: Annotated[
        bool, describe_argument("The rates include today's traffic, and do not come on top of it.")
    ] = False
    item: Annotated[
        dict[str, Any] | str | None, describe_argument("A sample item, as plain or DynamoDB JSON.")
    ] = None
    item_size: Annotated[
        int | None, describe_argument("In bytes, in place of `item`. By default, the average.")
    ] = None
    consistency: Annotated[Consistency, describe_argument("Of the reads.")] = "eventual"
    index: Annotated[str | None, describe_argument("Read or scan this index, not the table.")] = None
    items_per_read: Annotated[int | None, describe_argument("For a Query. By default, 1.")] = None
    transactional_writes: Annotated[bool, describe_argument("The writes are made in transactions.")] = False
    changes: Annotated[
        tuple[str, ...], describe_argument("The writes are updates that change these attributes.")
    ] = ()
    busiest_key: Annotated[
        float, describe_argument("The share of requests that one key gets.", ge=0, le=1)
    ] = 0
    scan: Annotated[bool, describe_argument("Plan a full scan, in place of a load.")] = False
    statement: Annotated[
        str | None, describe_argument("PartiQL, never run: whether it scans, and what it costs.")
    ] = None
    items: Annotated[int, describe_argument("Plan a bulk load of this many items.", ge=0)] = 0
    by: Annotated[AwareDatetime | None, describe_argument("A bulk load's deadline, with a zone.")] = None
    start: Annotated[
        AwareDatetime | None, describe_argument("Of an event or a bulk load, with a zone. By default, now.")
    ] = None
    end: Annotated[AwareDatetime | None, describe_argument("Of an event, with a zone.")] = None
    at: EndArgument = None

    def execute(self, config: ServerConfig) -> PlanResult:
        arguments = asdict(self)  # the fields have the same names as api.plan's parameters
        del arguments["infrastructure"]
        plan: PlanResult = api.plan(**arguments, prices=config.prices, session=config.create_session())
        return plan
