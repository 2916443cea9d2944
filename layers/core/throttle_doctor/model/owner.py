"""The team and stack that own a table. A finding's cause never depends on them."""

from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

# The tags that may name a table's team, in order of precedence.
DEFAULT_TEAM_TAGS = ("team", "squad", "owner")

PAGE_TAG = "throttle-doctor:page"

# The filter value that selects tables with no team.
UNOWNED = "unowned"


class TableResourceType(StrEnum):
    """The CloudFormation resource types that declare a table. Either may have replicas, or none."""

    TABLE = "AWS::DynamoDB::Table"
    GLOBAL_TABLE = "AWS::DynamoDB::GlobalTable"  # the CDK's TableV2


class PageThreshold(StrEnum):
    """The values of the table tag `throttle-doctor:page`: the least severity that pages."""

    NEVER = "never"
    HIGH = "high"
    MEDIUM = "medium"


class Owner(Struct, frozen=True):
    team: str | None = None  # a tag's value, so untrusted text
    stack: str | None = None  # the CloudFormation stack that has the table as a resource


class ReadError(Struct, frozen=True, omit_defaults=True):
    reason: str = field(name="why")
    is_denied: bool = False  # access was denied, so a prompt retry would fail too


class Ownership(Struct, frozen=True, omit_defaults=True):
    """The result of an owner lookup. Distinguishes a table with no owner from a failed lookup."""

    owner: Owner = Owner()
    team_error: ReadError | None = field(default=None, name="team_unread")
    stack_error: ReadError | None = field(default=None, name="stack_unread")
    resource_type: TableResourceType | None = None  # the table's type in `owner.stack`
    page_threshold: PageThreshold | None = None  # read with the team's tag

    @property
    def gaps(self) -> tuple[str, ...]:
        errors = {"Team": self.team_error, "Stack": self.stack_error}
        return tuple(f"{label}: {error.reason}." for label, error in errors.items() if error)

    @property
    def is_team_retryable(self) -> bool:
        return self.team_error is not None and not self.team_error.is_denied

    def with_fallback(self, previous: Ownership) -> Ownership:
        """Return the ownership to store in an incident, with each unread field from `previous`."""
        tag_source = previous if self.team_error else self
        stack_source = previous if self.stack_error else self
        return replace(
            self,
            owner=Owner(tag_source.owner.team, stack_source.owner.stack),
            resource_type=stack_source.resource_type,
            page_threshold=tag_source.page_threshold,
        )


_NOT_LOOKED_UP = ReadError("it has not been looked up")
UNRESOLVED_OWNERSHIP = Ownership(team_error=_NOT_LOOKED_UP, stack_error=_NOT_LOOKED_UP)


def parse_tag_keys(text: str) -> tuple[str, ...]:
    """Split a comma-separated list of tag keys. A key can contain spaces, but not commas."""
    return tuple(filter(None, map(str.strip, text.split(","))))
