"""Formats an AWS API call as an `aws` CLI command, quoted for a POSIX shell."""

import json
import re
import shlex
from typing import Any

from throttle_doctor.model.remedy import AwsCall

POLL_INTERVAL_SECONDS = 5

_SHORTHAND_VALUE = re.compile(r"\w[\w.:/-]*", re.ASCII)


def command(call: AwsCall) -> str:
    """Return the `aws` CLI command for `call`.

    The command is a single line, because mail and chat clients break backslash continuations.
    """
    if call.statuses:
        # An error ends the loop. The initial sleep allows for DescribeTable's eventual consistency.
        status_command = (
            _format_aws_command(call, _to_kebab_case(call.operation))
            + f" --query {shlex.quote(call.statuses)} --output text"
        )
        sleep = f"sleep {POLL_INTERVAL_SECONDS}"
        return f"{sleep}; while {status_command} | grep UPDATING; do {sleep}; done"
    if call.waiter:  # stored by format version 1
        return _format_aws_command(call, "wait", call.waiter.replace("_", "-"))
    return _format_aws_command(call, _to_kebab_case(call.operation))


def _format_aws_command(call: AwsCall, *action: str) -> str:
    arguments = ["aws", call.service, *action, "--region", call.region]
    # The CLI would replace a value such as file://x with that file's contents. JSON input prevents that, and
    # also escapes line breaks and control characters.
    string_values = [value for value in call.params.values() if isinstance(value, str)]
    if any("://" in text or not text.isprintable() for text in string_values):
        return shlex.join([*arguments, "--cli-input-json", json.dumps(call.params)])
    for name, value in call.params.items():
        option, text = f"--{_to_kebab_case(name)}", _format_argument(value)
        # A table name may start with a hyphen, and would be parsed as an option if passed separately.
        arguments += [f"{option}={text}"] if text.startswith("-") else [option, text]
    return shlex.join(arguments)


def _to_kebab_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()


def _format_argument(value: Any) -> str:
    if isinstance(value, dict) and all(
        _SHORTHAND_VALUE.fullmatch(_format_argument(member)) for member in value.values()
    ):
        # CLI shorthand syntax.
        return ",".join(f"{name}={_format_argument(member)}" for name, member in value.items())
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
