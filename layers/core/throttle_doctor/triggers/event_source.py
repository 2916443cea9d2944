"""The account and Region that an event came from. An event must not refer to any other."""

import re
from typing import Self

from msgspec import Struct

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import sanitize_text
from throttle_doctor.model.limits import TABLE_NAME_PATTERN
from throttle_doctor.model.table import TableRef

ACCOUNT_PATTERN = r"[0-9]{12}"
REGION_PATTERN = r"[a-z]{2,4}(?:-[a-z]{1,20}){1,3}-[0-9]{1,2}"

_ARN_PATTERN = re.compile(
    rf"arn:aws[a-z-]*:[a-z]+:(?P<region>{REGION_PATTERN}):(?P<account>{ACCOUNT_PATTERN}):"
)
_TABLE_ARN_PATTERN = re.compile(
    rf"arn:aws[a-z-]*:dynamodb:{REGION_PATTERN}:{ACCOUNT_PATTERN}:table/(?P<name>[^/]*)"
)


class SourceMismatchError(BadInput):
    """An event refers to an account or Region other than its own."""


class EventSource(Struct, frozen=True):
    """An event's account and Region.

    Validated only on use, so that an unrelated event never raises an error.
    """

    account: str | None = None
    region: str | None = None

    @classmethod
    def from_arn(cls, arn: str | None) -> Self:
        """Return the source in `arn`, or an empty one for a placeholder, as in a console's test event."""
        match = _ARN_PATTERN.match(arn or "")
        return cls(match["account"], match["region"]) if match else cls()

    def with_fallback(self, fallback: EventSource) -> EventSource:
        return EventSource(self.account or fallback.account, self.region or fallback.region)

    def require_account_and_region(self) -> tuple[str, str]:
        account = _validate_value(self.account, ACCOUNT_PATTERN, "account")
        return account, _validate_value(self.region, REGION_PATTERN, "Region")

    def require_match(self, claimed_source: EventSource) -> None:
        """Raise SourceMismatchError if `claimed_source` names a different account or Region."""
        account, region = self.require_account_and_region()
        for label, expected, claimed in (
            ("account", account, claimed_source.account),
            ("Region", region, claimed_source.region),
        ):
            if claimed and claimed != expected:
                raise SourceMismatchError(
                    f"An event from {label} {expected} must not refer to {label} {sanitize_text(claimed)}."
                )

    def require_matching_arns(self, *texts: str) -> None:
        """Raise SourceMismatchError if any ARN in `texts` has a different account or Region."""
        for match in (match for text in texts for match in _ARN_PATTERN.finditer(text)):
            self.require_match(EventSource(match["account"], match["region"]))

    def resolve_table(self, name_or_arn: str) -> TableRef:
        """Return the table that `name_or_arn` identifies. An index or stream ARN resolves to its table."""
        self.require_matching_arns(name_or_arn)
        arn = _TABLE_ARN_PATTERN.match(name_or_arn)
        return TableRef(
            *self.require_account_and_region(),
            _validate_value(arn["name"] if arn else name_or_arn, TABLE_NAME_PATTERN, "table name"),
        )


class EventBridgeEnvelope(Struct, kw_only=True):
    """The fields that EventBridge sets on every event. A subclass adds the `detail` of its event type."""

    account: str | None = None
    region: str | None = None

    def get_source(self, default_source: EventSource) -> EventSource:
        return EventSource(self.account, self.region).with_fallback(default_source)


def _validate_value(value: str | None, pattern: str, label: str) -> str:
    if not value:
        raise BadInput(f"The event specifies no {label}.")
    if not re.fullmatch(pattern, value):
        raise BadInput(f"{value[:300]!r} is not a valid {label}.")
    return value
