"""The tools that read the incidents stored by a deployed stack."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict

from throttle_doctor.api import findings
from throttle_doctor.api.incident_filters import MAX_QUERY_PERIOD
from throttle_doctor.findings.incident_detail import EpisodeDetail
from throttle_doctor.mcp_server.tool import (
    EndArgument,
    McpTool,
    RemedyTool,
    ServerConfig,
    SkipArgument,
    describe_argument,
    paginate_with_overview,
    skip_items,
)

Days = Annotated[int, Meta(ge=1, le=MAX_QUERY_PERIOD.days)]
StackArgument = Annotated[
    str | None, describe_argument("The name of Throttle Doctor's stack, if not the usual one.")
]
AccountArgument = Annotated[
    str | None, describe_argument("Only this account's tables, where a hub watches several.")
]
TableRegionArgument = Annotated[
    str | None, describe_argument("Only this Region's tables. `region` is the stack's own.")
]
TeamArgument = Annotated[str | None, describe_argument("Only this team's tables.")]


class ListIncidents(McpTool, kw_only=True):
    """List the throttling incidents that Throttle Doctor's deployed stack has stored, newest first.

    By default, the open ones and those of the last 7 days. Without the stack, use diagnose.
    """

    name = "findings_list"
    truncation_hint = "Filter them, or pass `skip`. `throttle-doctor findings list --json` gives everything."

    only_open: Annotated[bool, describe_argument("Only those that the stack is still following.")] = False
    table: Annotated[
        str | None, describe_argument("Only this table's, by name, ACCOUNT/REGION/NAME or ARN.")
    ] = None
    account: AccountArgument = None
    table_region: TableRegionArgument = None
    team: TeamArgument = None
    cause: Annotated[str | None, describe_argument("Only those with this cause, such as hot_key.")] = None
    severity: Annotated[
        Literal["low", "medium", "high"] | None, describe_argument("Only this severe or worse.")
    ] = None
    days: Annotated[Days | None, describe_argument("Only those under way in this many days.")] = None
    at: EndArgument = None
    stack: StackArgument = None
    skip: SkipArgument = 0

    def execute(self, config: ServerConfig) -> dict[str, Any]:
        listing = findings.list(
            only_open=self.only_open,
            table=self.table,
            account=self.account,
            table_region=self.table_region,
            team=self.team,
            cause=self.cause,
            severity=self.severity,
            since=timedelta(days=self.days) if self.days else None,
            at=self.at,
            stack=self.stack or config.stack,
            region=self.region,
            session=config.create_session(),
        )
        return {"incidents": skip_items(self.skip, listing.incidents)}


class ShowIncident(RemedyTool, kw_only=True):
    """Show one stored incident: its findings with their remedies, then its history, newest first."""

    name = "findings_show"
    truncation_hint = "Pass `skip` or `episode`. `throttle-doctor findings show --json` gives everything."

    incident_or_table: Annotated[
        str, describe_argument("An incident's id, or a table's name or ARN for its latest.")
    ]
    episode: Annotated[int | None, describe_argument("The number of an episode, for its finding alone.")] = (
        None
    )
    stack: StackArgument = None
    skip: SkipArgument = 0

    def execute(self, config: ServerConfig) -> dict[str, Any]:
        detail = findings.show(
            self.incident_or_table,
            episode=self.episode,
            stack=self.stack or config.stack,
            region=self.region,
            session=config.create_session(),
        )
        return {
            "incident": detail.incident,
            "muted_until": detail.muted_until,
            **paginate_with_overview("findings", detail.findings, self.skip),
            "timeline": detail.timeline[::-1],
            "episodes": [_summarize_episode(episode) for episode in reversed(detail.episodes)],
        }


def _summarize_episode(episode: EpisodeDetail) -> dict[str, Any]:
    fields = asdict(episode)
    fields["has_finding"] = fields.pop("finding") is not None
    return fields


class RankTables(McpTool, kw_only=True):
    """Rank a period's tables by the harm that throttling did them, from what the deployed stack has stored.

    The worst is first: by minutes at high severity, then at medium, then by throttle events. Each has its
    causes, its team, and the raises of capacity that are still in place. Unless its `raises` has `is_live`,
    they are only what the stack last saw, or are unknown, and `gap` says why.
    """

    name = "findings_summary"
    truncation_hint = "Pass `skip`. `throttle-doctor findings summary --json` gives everything."

    days: Annotated[Days, describe_argument("The length of the period.")] = (
        findings.DEFAULT_SUMMARY_PERIOD.days
    )
    at: EndArgument = None
    account: AccountArgument = None
    table_region: TableRegionArgument = None
    team: TeamArgument = None
    stack: StackArgument = None
    skip: SkipArgument = 0

    def execute(self, config: ServerConfig) -> dict[str, Any]:
        ranking = findings.summary(
            since=timedelta(days=self.days),
            at=self.at,
            account=self.account,
            table_region=self.table_region,
            team=self.team,
            stack=self.stack or config.stack,
            region=self.region,
            session=config.create_session(),
        )
        return {"start": ranking.start, "end": ranking.end, "tables": skip_items(self.skip, ranking.tables)}
