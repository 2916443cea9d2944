"""Parses the table names and ARNs that a caller passes, and checks their accounts and Regions."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from throttle_doctor.api.arguments import to_string_list
from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_list
from throttle_doctor.model.limits import TABLE_NAME_PATTERN
from throttle_doctor.model.table import Table, TableRef

_TABLE_NAME_OR_ARN = re.compile(
    r"(?:arn:(?P<partition>[\w-]+):dynamodb:(?P<region>[a-z0-9-]+):(?P<account>\d{12}):table/"
    r"|(?P<listed_account>\d{12})/(?P<listed_region>[a-z]+(?:-[a-z]+)+-\d+)/)?"
    rf"(?P<name>{TABLE_NAME_PATTERN})(?:/(?:index|stream)/.+)?",
    re.ASCII,
)


class TableTarget(NamedTuple):
    """A table specified by the caller. A bare name sets only `name`, and only an ARN sets `partition`."""

    name: str
    region: str | None = None
    account: str | None = None
    partition: str | None = None

    def __str__(self) -> str:
        if not self.account:
            return self.name
        if not self.partition:
            return f"{self.account}/{self.region}/{self.name}"
        return f"arn:{self.partition}:dynamodb:{self.region}:{self.account}:table/{self.name}"

    def matches_table(self, table: TableRef) -> bool:
        is_same_location = self.region in (None, table.region) and self.account in (None, table.account)
        return is_same_location and self.name == table.name

    def require_account(self, account: str) -> None:
        """Raise BadInput if the ARN is not in `account`, where the same name means another table."""
        if self.account not in (None, account):
            raise BadInput(
                f"{self.name} is in account {self.account}, but these credentials are for {account}."
            )


def parse_target(text: str) -> TableTarget:
    """Parse a name, ACCOUNT/REGION/NAME (from `findings list`), or the ARN of a table, index or stream."""
    match = isinstance(text, str) and _TABLE_NAME_OR_ARN.fullmatch(text.strip())
    if not match:
        raise BadInput(
            f"{text!r} is not a table's name or ARN. "
            "A name is 3 to 255 letters, digits, dots, hyphens or underscores."
        )
    region, account = match["region"] or match["listed_region"], match["account"] or match["listed_account"]
    return TableTarget(match["name"], region, account, match["partition"])


def parse_targets(tables: str | Iterable[str]) -> list[TableTarget]:
    if tables is None:  # Probably a missing setting, which must not select every table.
        raise BadInput("None is not a table's name or ARN.")
    return list(dict.fromkeys(map(parse_target, to_string_list(tables))))


def find_first_region(targets: Sequence[TableTarget]) -> str | None:
    return next((target.region for target in targets if target.region), None)


def resolve_single_region(targets: Sequence[TableTarget], region: str | None) -> str | None:
    """Return the one Region named by `targets` and `region`, or None. Raise BadInput if they name several."""
    regions = sorted({name for name in (region, *(target.region for target in targets)) if name})
    if len(regions) > 1:
        raise BadInput(f"One run covers one Region, and this names {format_list(regions)}.")
    return regions[0] if regions else None


def check_target_accounts(targets: Sequence[TableTarget], tables: Sequence[Table]) -> None:
    for target in targets if tables else ():
        target.require_account(tables[0].ref.account)
