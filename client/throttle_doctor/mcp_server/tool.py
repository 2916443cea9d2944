"""Base classes for tools. A tool's fields are its arguments, and its docstring is its description."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import boto3
from msgspec import Meta, Struct

from throttle_doctor.api.session import create_session
from throttle_doctor.errors import BadInput
from throttle_doctor.mcp_server.allowed_paths import AllowedDirectories
from throttle_doctor.mcp_server.summary import InfrastructureFormat
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.time_series import AwareDatetime
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.risks.report import Risk


class ServerConfig(Struct, frozen=True, kw_only=True):
    """The options that the user started the server with. A model cannot change credentials or directories."""

    profile: str | None
    region: str | None
    stack: str
    prices: Prices
    allowed_directories: AllowedDirectories

    def create_session(self) -> boto3.Session:
        """Create a session. Each call gets a new one, so that refreshed credentials need no restart."""
        return create_session(self.profile, self.region)


def describe_argument(description: str, **constraints: Any) -> Meta:
    return Meta(description=description, **constraints)


EndArgument = Annotated[
    AwareDatetime | None,
    describe_argument("The end of the period, in ISO 8601 with a zone. By default, now."),
]
SkipArgument = Annotated[
    int, describe_argument("Leave out this many from the top, to read on after a cut answer.", ge=0)
]


# An unknown argument must fail: if a misspelt `table` were ignored, the call would cover the whole Region.
class McpTool(Struct, kw_only=True, forbid_unknown_fields=True):
    name: ClassVar[str]
    truncation_hint: ClassVar[str]  # included in a truncated response

    region: Annotated[str | None, describe_argument("The AWS Region, if not the user's default.")] = None

    def execute(self, config: ServerConfig) -> Struct | dict[str, Any]:
        raise NotImplementedError


class RemedyTool(McpTool, kw_only=True):
    """A tool whose responses include remedies."""

    infrastructure: Annotated[
        InfrastructureFormat | None,
        describe_argument("Also give each lasting remedy as a change to this infrastructure code."),
    ] = None


def paginate_with_overview(key: str, items: Sequence[Finding | Risk], skip: int) -> dict[str, Any]:
    """Return `items` from index `skip` under `key`, with a one-line overview of each and its `skip` value.

    Only a few items fit in full, so the overview shows which others exist.
    """
    lines = [
        f"skip={index} [{item.severity}] {item.table or 'the account'}: {item.headline}"
        for index, item in enumerate(items)
    ]
    overview = {"overview": lines[skip:]} if len(items) > 1 else {}
    return overview | {key: skip_items(skip, items)}


def skip_items[T](skip: int, items: Sequence[T]) -> Sequence[T]:
    """Return `items` from index `skip`.

    Raise BadInput if that skips them all, so that an empty response always means that there are no items.
    """
    if items and skip >= len(items):
        raise BadInput(f"`skip` can be at most {len(items) - 1}, got {skip}.")
    return items[skip:]
