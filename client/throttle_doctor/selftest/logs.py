"""Reads what the Lambda functions have logged since the selftest started."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from throttle_doctor.selftest.plan import SelftestPlan

FUNCTION_NAMES = ("Analyze", "Notify", "Sweep")

# botocore's error message, which a traceback includes for each exception in the chain.
_ACCESS_DENIED_PATTERN = re.compile(
    r"\((?:\w*AccessDenied\w*|AuthorizationError)\) when calling the (\w+) operation"
)


class FunctionLogLine(Struct, frozen=True):
    """A function's log line. Its keys must not change, because the stack may be of an older release."""

    level: str
    message: str  # for display only, because its text differs between releases
    table: str | None = None
    exception: str = ""
    # handlers/analyze.py logs these for an alarm. The table's name came from the "event" or from a "lookup".
    name_source: str | None = field(default=None, name="named_in")
    is_index: bool = field(default=False, name="of_index")


class AccessDenial(NamedTuple):
    role: str  # the role's logical id
    operation: str


class LogReader:
    def __init__(self, plan: SelftestPlan, since: datetime) -> None:
        self._stack, self._table_name = plan.stack, plan.name
        self._since = since

    def find_alarm_lines(self) -> list[FunctionLogLine]:
        """Return one log line for each time that an alarm triggered an analysis of the selftest table."""
        return [line for line in self._search_log("Analyze", self._table_name) if line.name_source]

    def find_errors(self, function: str) -> list[FunctionLogLine]:
        """Return the ERROR lines of `function`, oldest first, excluding those about other tables."""
        lines = self._search_log(function, "ERROR")
        return [line for line in lines if line.level == "ERROR" and line.table in (None, self._table_name)]

    def find_denials(self) -> list[AccessDenial]:
        denials = []
        for function in FUNCTION_NAMES:
            role = f"{function}Role"
            for line in self.find_errors(function):
                # A hub also logs denials of its spokes' roles, and failures to assume them. Exclude both.
                if line.table or self._stack.resources[role] in line.exception:
                    operations = _ACCESS_DENIED_PATTERN.findall(line.exception)
                    denials += [
                        AccessDenial(role, operation) for operation in operations if operation != "AssumeRole"
                    ]
        return list(dict.fromkeys(denials))

    def _search_log(self, function: str, search_term: str) -> Iterator[FunctionLogLine]:
        pages = self._stack.clients.logs.get_paginator("filter_log_events").paginate(
            logGroupName=self._stack.resources[f"{function}Logs"],
            startTime=int(self._since.timestamp() * 1000),
            filterPattern=f'"{search_term}"',
        )
        for event in (event for page in pages for event in page["events"]):
            with suppress(msgspec.DecodeError):  # Lambda's platform log lines are not JSON
                yield msgspec.json.decode(event["message"], type=FunctionLogLine)
