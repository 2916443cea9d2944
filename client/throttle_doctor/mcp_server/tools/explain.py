"""The `explain` tool."""

from typing import Annotated

from throttle_doctor import api
from throttle_doctor.api.arguments import parse_time_zone
from throttle_doctor.errors import BadInput
from throttle_doctor.explain.explanation import Explanation
from throttle_doctor.mcp_server.tool import McpTool, ServerConfig, describe_argument


class Explain(McpTool, kw_only=True):
    """Say what a DynamoDB error text or a log proves. Needs no AWS access unless `diagnose` is set.

    Takes a stack trace or a log from any SDK, or an export from CloudWatch Logs. Returns the throttling
    errors, counted by table, limit and code path, what each limit means, and what to look at next. Pass a
    large log by its path: none of its lines come back.
    """

    name = "explain"
    truncation_hint = "Pass fewer `files`. `throttle-doctor explain --json` gives everything."

    text: Annotated[str | None, describe_argument("The error, whole, with its stack trace.")] = None
    files: Annotated[tuple[str, ...], describe_argument("Paths of log files.")] = ()
    zone: Annotated[
        str, describe_argument("Of the times that have none, such as Europe/Paris or -05:00.")
    ] = "UTC"
    diagnose: Annotated[bool, describe_argument("Also diagnose the tables that the errors point to.")] = False

    def execute(self, config: ServerConfig) -> Explanation:
        try:
            zone = parse_time_zone(self.zone)
        except ValueError as error:
            raise BadInput(str(error)) from error
        files = [config.allowed_directories.resolve_file(name) for name in self.files]
        text = self.text if self.text and self.text.strip() else None
        if files and not text and not any(file.stat().st_size for file in files):
            raise BadInput("The log is empty, as a failed export leaves it, so it proves nothing.")
        return api.explain(
            text,
            files=files,
            zone=zone,
            diagnose=self.diagnose,
            prices=config.prices,
            session=config.create_session() if self.diagnose else None,
            region=self.region or config.region,
        )
