"""The functions' configuration, from their environment variables."""

import os
from fnmatch import fnmatchcase

import msgspec
from msgspec import Struct

from throttle_doctor.errors import BadInput
from throttle_doctor.incidents.selftest_tables import (
    is_non_paging_selftest_table,
    is_selftest_table,
    is_selftest_table_of_stack,
)
from throttle_doctor.model.level import Level
from throttle_doctor.model.messages import Channel
from throttle_doctor.model.owner import DEFAULT_TEAM_TAGS, parse_tag_keys
from throttle_doctor.model.table import TableRef
from throttle_doctor.notifications.render.stack_ref import StackRef

# Matches the name that CloudFormation gives any stack's findings table. Analyzing one writes to one, which
# could loop forever.
FINDINGS_TABLE_PATTERN = "*-ThrottleDoctorFindings-*"


class AppSettings(Struct, frozen=True, rename="upper"):
    """The environment variables that template.yaml sets."""

    stack_name: str
    stack_account: str
    aws_region: str
    findings_table: str
    work_queue_url: str
    alerts_topic_arn: str
    chat_topic_arn: str = ""
    selftest_topic_arn: str = ""
    event_bus: str = "default"
    min_severity: Level = Level.MEDIUM
    show_keys: bool = False
    include_tables: str = "*"
    exclude_tables: str = ""
    team_tags: str = ",".join(DEFAULT_TEAM_TAGS)
    prices: str = ""
    retention_days: int = 90
    spoke_bus: str = ""  # set only in a hub
    spoke_accounts: str = ""

    @property
    def is_hub(self) -> bool:
        return bool(self.spoke_bus)

    @property
    def stack_ref(self) -> StackRef:
        return StackRef(self.stack_name, self.aws_region, self.stack_account if self.is_hub else None)

    @property
    def partition(self) -> str:
        return self.alerts_topic_arn.split(":")[1]

    @property
    def team_tag_keys(self) -> tuple[str, ...]:
        return parse_tag_keys(self.team_tags)

    @property
    def topic_arns(self) -> dict[Channel, str]:
        arns = {
            Channel.EMAIL: self.alerts_topic_arn,
            Channel.CHAT: self.chat_topic_arn,
            Channel.SELFTEST: self.selftest_topic_arn,
        }
        return {channel: arn for channel, arn in arns.items() if arn}

    def get_channels(self, table: TableRef | None = None) -> list[Channel]:
        """Return the channels for messages about `table`.

        Any subscriber or rule may page, so a non-paging selftest table uses only the selftest channel.
        """
        if table and is_non_paging_selftest_table(table.name):
            return [Channel.SELFTEST]
        return [channel for channel in (*self.topic_arns, Channel.EVENT) if channel is not Channel.SELFTEST]

    def is_stack_location(self, account: str, region: str) -> bool:
        return (account, region) == (self.stack_account, self.aws_region)

    def matches_table_filters(self, table: TableRef) -> bool:
        if is_selftest_table(table.name):  # bypasses the filters, but only in the stack under test
            return is_selftest_table_of_stack(
                table.name, self.stack_account, self.aws_region, self.stack_name
            )
        included = self.include_tables.strip() or "*"
        excluded = f"{self.findings_table},{FINDINGS_TABLE_PATTERN},{self.exclude_tables}"
        return _matches_any_pattern(table, included) and not _matches_any_pattern(table, excluded)


def load_settings() -> AppSettings:
    try:
        return msgspec.convert(dict(os.environ), AppSettings, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"Invalid environment variable: {error}.") from error


def _matches_any_pattern(table: TableRef, patterns: str) -> bool:
    """Return whether `table` matches any of the comma- or space-separated glob `patterns`.

    A table name cannot contain a slash, so a pattern with one is matched against account/Region/name.
    """
    qualified_name = f"{table.account}/{table.region}/{table.name}"
    return any(
        fnmatchcase(qualified_name if "/" in pattern else table.name, pattern)
        for pattern in patterns.replace(",", " ").split()
    )
