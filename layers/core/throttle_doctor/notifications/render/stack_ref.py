"""Identifies the stack that stores an incident, and formats the commands that query it."""

import shlex

from msgspec import Struct

DEFAULT_STACK_NAME = "throttle-doctor"


class StackRef(Struct, frozen=True):
    """The stack that stores an incident. Its Region may differ from the table's."""

    stack: str
    region: str
    hub_account: str | None = None  # set if the stack also monitors other accounts or Regions

    @property
    def is_hub(self) -> bool:
        return self.hub_account is not None

    def format_command_label(self, label: str) -> str:
        """Append the hub's account to `label`, because `findings` commands must run there."""
        return f"{label}, from account {self.hub_account}" if self.is_hub else label

    def format_findings_command(self, *arguments: str) -> str:
        stack_options = ["--stack", self.stack] if self.stack != DEFAULT_STACK_NAME else []
        return shlex.join(
            ["throttle-doctor", "findings", *arguments, *stack_options, "--region", self.region]
        )
