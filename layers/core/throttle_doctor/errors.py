"""Errors that a user can act on. Each message is one line and names the cause."""

from collections.abc import Callable
from string import Formatter


class DoctorError(Exception):
    """Base class of the errors that a user can act on."""


class BadInput(DoctorError):
    """A file, an option or an event is invalid."""


class BadArgumentError(BadInput):
    """An invalid argument, named as the interface spells it: `item_size` in Python, --item-size in the CLI.

    In BadArgumentError("{since} can be at most {maximum}.", maximum="7 days"), a template field with no value
    is an argument name. The template must be a constant: pass user input in `values`.
    """

    def __init__(self, template: str, /, **values: object) -> None:
        super().__init__(template)
        self._values = values

    def __str__(self) -> str:
        return self.format_message(lambda argument: f"`{argument}`")

    def format_message(self, format_argument: Callable[[str], str]) -> str:
        """Return the message, with each argument name formatted by `format_argument`."""
        template: str = self.args[0]
        argument_names = {
            field: format_argument(field) for _, field, _, _ in Formatter().parse(template) if field
        }
        return template.format_map(argument_names | self._values)


class TableNotFound(DoctorError):
    """The table does not exist."""


class SourceFailed(DoctorError):
    """A data source that the diagnosis requires was denied or failed. Never treat the table as healthy."""
