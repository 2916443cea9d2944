"""Validates a selftest's options and builds its plan, before any resource is created."""

import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from throttle_doctor.errors import BadArgumentError, BadInput
from throttle_doctor.formatting import format_list, format_name
from throttle_doctor.incidents.selftest_tables import build_selftest_table_prefix
from throttle_doctor.model.table import TableRef
from throttle_doctor.selftest.stack import StackDescription
from throttle_doctor.triggers.alarm import AlarmMetric, parse_insights_query

# From "Tagging restrictions in DynamoDB", in the developer guide.
_TAG_VALUE_PATTERN = re.compile(r"[\w +=.:/@-]{1,256}")


@dataclass(frozen=True)
class SelftestPlan:
    stack: StackDescription
    name: str  # of both the table and the queue
    should_page: bool
    team: str | None  # the value of the table's team tag

    @property
    def table(self) -> TableRef:
        return TableRef(self.stack.account, self.stack.region, self.name)

    @property
    def topic_arn(self) -> str:
        return self.stack.resources["AlertsTopic" if self.should_page else "SelftestTopic"]


def build_selftest_plan(stack: StackDescription, should_page: bool, team: str | None) -> SelftestPlan:
    if "SelftestTopic" not in stack.resources:
        raise BadInput(f"The stack {stack.name} is older than this command. Deploy it again first.")
    if team is not None and not _TAG_VALUE_PATTERN.fullmatch(team):
        raise BadArgumentError(
            "{team} must be a tag's value (up to 256 letters, digits, spaces and + - = . _ : / @), "
            "got {value}.",
            value=repr(team),
        )
    if team and not stack.team_tags:
        raise BadArgumentError("{team} would have no effect, as the stack's TeamTags is empty.")
    if not should_page and (paging_alarms := _find_paging_alarms(stack, team)):
        raise BadArgumentError(
            "The scratch table could set off {alarms}, whose actions may page somebody. Turn those off "
            "for the test with `aws cloudwatch disable-alarm-actions`, or pass {page}.",
            alarms=format_list([format_name(name) for name in paging_alarms]),
        )
    prefix = build_selftest_table_prefix(stack.account, stack.region, stack.name, should_page)
    return SelftestPlan(stack, prefix + secrets.token_hex(6), should_page, team)


def _find_paging_alarms(stack: StackDescription, team: str | None) -> list[str]:
    """Return the metric and composite alarms with enabled actions that the selftest could trigger."""
    tags = {f"tag.{stack.team_tags[0]}": team} if team else {}
    affected_alarms = _add_ancestor_alarms(set(_find_alarms_matching_new_table(stack, tags)), stack)
    return [
        alarm["AlarmName"]
        for alarm in (*stack.alarms.values(), *stack.composite_alarms)
        if alarm["AlarmName"] in affected_alarms
        and alarm.get("ActionsEnabled")
        and (alarm.get("AlarmActions") or alarm.get("OKActions"))
    ]


def _add_ancestor_alarms(names: set[str], stack: StackDescription) -> set[str]:
    rules = {alarm["AlarmName"]: alarm["AlarmRule"] for alarm in stack.composite_alarms}
    parents = {parent for parent, rule in rules.items() if any(name in rule for name in names)}
    return names if parents <= names else _add_ancestor_alarms(names | parents, stack)


def _find_alarms_matching_new_table(stack: StackDescription, tags: Mapping[str, str]) -> Iterator[str]:
    for name, alarm in stack.alarms.items():
        queries = (
            parse_insights_query(query.get("Expression", ""), None) for query in alarm.get("Metrics", ())
        )
        if any(_matches_new_table(query, tags) for query in queries):
            yield name


def _matches_new_table(query: AlarmMetric, tags: Mapping[str, str]) -> bool:
    counts_write_throttles = query.is_throttle_metric and not (query.name or "").startswith("Read")
    restricting_dimensions = {name for name, value in query.dimensions.items() if tags.get(name) != value}
    return counts_write_throttles and restricting_dimensions <= {"Operation", "AWS.AccountId"}
