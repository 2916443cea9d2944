"""The `diagnose` tool."""

from datetime import timedelta
from typing import Annotated, Any

from msgspec import Meta

from throttle_doctor import api
from throttle_doctor.api._diagnose import MAX_DIAGNOSIS_PERIOD
from throttle_doctor.api.collected import Collected
from throttle_doctor.errors import BadInput
from throttle_doctor.explain.next_steps import DEFAULT_PERIOD
from throttle_doctor.mcp_server.allowed_paths import redact_parse_errors
from throttle_doctor.mcp_server.tool import (
    EndArgument,
    RemedyTool,
    ServerConfig,
    SkipArgument,
    describe_argument,
    paginate_with_overview,
)

Minutes = Annotated[int, Meta(ge=1, le=MAX_DIAGNOSIS_PERIOD // timedelta(minutes=1))]


class Diagnose(RemedyTool, kw_only=True):
    """Say why DynamoDB tables are throttling, and what to do.

    Reads CloudWatch, the tables' settings and CloudTrail. Each finding has the limit that refused the
    requests, the cause, what changed and who changed it, remedies (best first) and what will not help.
    It can look back 14 days; for older incidents, use findings_list.
    """

    name = "diagnose"
    truncation_hint = (
        "Name fewer `tables`, or pass `skip`. `throttle-doctor diagnose --json` gives everything."
    )

    tables: Annotated[
        tuple[str, ...], describe_argument("Names or ARNs. By default, all that throttled.")
    ] = ()
    minutes: Annotated[Minutes | None, describe_argument("How far to look back. By default, 60.")] = None
    at: EndArgument = None
    evidence_file: Annotated[
        str | None,
        describe_argument("The path of a file from `diagnose --save`, to diagnose without reading AWS."),
    ] = None
    skip: SkipArgument = 0

    def execute(self, config: ServerConfig) -> dict[str, Any]:
        collected = self._collect_evidence(config)
        if collected.failed:
            raise collected.failures[0]
        diagnosis = collected.diagnose(config.prices)
        caveat = [collected.caveat] if collected.caveat else []
        return {
            "errors": diagnosis.errors,
            "gaps": diagnosis.gaps,
            "notes": [*caveat, *collected.describe_tables_without_findings(diagnosis)],
            **paginate_with_overview("findings", diagnosis.findings, self.skip),
        }

    def _collect_evidence(self, config: ServerConfig) -> Collected:
        if self.evidence_file is None:
            since = timedelta(minutes=self.minutes) if self.minutes else DEFAULT_PERIOD
            return api.collect_evidence(
                self.tables, since=since, at=self.at, session=config.create_session(), region=self.region
            )
        if self.minutes or self.at:
            raise BadInput("Saved evidence has its own period, so it takes neither `minutes` nor `at`.")
        with redact_parse_errors(self.evidence_file, "saved evidence"):
            return api.load_evidence(config.allowed_directories.resolve_file(self.evidence_file), self.tables)
