"""The `audit` tool."""

from typing import Annotated, Any

from msgspec.structs import asdict

from throttle_doctor import api
from throttle_doctor.errors import SourceFailed
from throttle_doctor.mcp_server.allowed_paths import redact_parse_errors
from throttle_doctor.mcp_server.tool import (
    EndArgument,
    RemedyTool,
    ServerConfig,
    SkipArgument,
    describe_argument,
    paginate_with_overview,
)


class Audit(RemedyTool, kw_only=True):
    """List what is likely to throttle next, with remedies.

    Holds the busiest five minutes of the last week against today's limits. After a change to a table in
    infrastructure code, pass its `template` to learn whether the deploy would throttle. A table in `unjudged`
    has not passed. CloudWatch charges a little for the metrics: `metric_cost` says how many dollars.
    """

    name = "audit"
    truncation_hint = "Name fewer `tables`, or pass `skip`. `throttle-doctor audit --json` gives everything."

    tables: Annotated[
        tuple[str, ...], describe_argument("Names or ARNs. By default, every table in the Region.")
    ] = ()
    template: Annotated[
        str | None,
        describe_argument(
            "The path of a CloudFormation, SAM or CDK template, or of `terraform show -json`'s output."
        ),
    ] = None
    parameters: Annotated[
        dict[str, str] | None, describe_argument("Values for the template's parameters.")
    ] = None
    stack: Annotated[str | None, describe_argument("The CloudFormation stack that the template is for.")] = (
        None
    )
    offline: Annotated[bool, describe_argument("Check the template's settings alone, without AWS.")] = False
    times: Annotated[
        float | None, describe_argument("Say what breaks first at this multiple of the peak.")
    ] = None
    accept: Annotated[tuple[str, ...], describe_argument("The ids of risks to mark as accepted.")] = ()
    at: EndArgument = None
    skip: SkipArgument = 0

    def execute(self, config: ServerConfig) -> dict[str, Any]:
        template = None if self.template is None else config.allowed_directories.resolve_file(self.template)
        with redact_parse_errors(self.template or "", "a template"):
            report = api.audit(
                self.tables,
                template=template,
                parameters=self.parameters,
                stack=self.stack,
                offline=self.offline,
                times=self.times,
                accept=self.accept,
                at=self.at,
                prices=config.prices,
                region=(self.region or config.region) if self.offline else self.region,
                session=None if self.offline else config.create_session(),
            )
        if report.errors and not report.tables:
            raise SourceFailed(f"Could not audit {report.errors[0]}")
        fields = asdict(report)
        risks = fields.pop("risks")
        return fields | paginate_with_overview("risks", risks, self.skip)
