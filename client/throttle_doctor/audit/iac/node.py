"""A lazily resolved template value, so that a value which no check reads is never reported as unresolved."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

from throttle_doctor.audit.iac.declarations import UnresolvedValueError
from throttle_doctor.model.limits import TABLE_NAME_PATTERN

_NUMBER_PATTERN = re.compile(r"-?\d{1,15}(\.\d+)?", re.ASCII)


class TemplateNode:
    """A template value with its path, and typed accessors that raise `UnresolvedValueError`.

    `resolve` evaluates the outermost value. The message of its `UnresolvedValueError` must be a noun phrase
    that names the missing input.
    """

    def __init__(self, raw: object, path: str, resolve: Callable[[object], object]) -> None:
        self.raw = raw
        self.path = path
        self._resolve = resolve

    @cached_property
    def value(self) -> object:
        try:
            return self._resolve(self.raw)
        except UnresolvedValueError as error:
            raise UnresolvedValueError(f"{self.path} depends on {error}") from None

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> TemplateNode:
        """Return the child at `key`. The child of an absent node is absent."""
        return TemplateNode(self._require_type(dict, "a map").get(key), f"{self.path}.{key}", self._resolve)

    def list_items(self) -> list[TemplateNode]:
        items = enumerate(self._require_type(list, "a list"))
        nodes = (TemplateNode(item, f"{self.path}[{index}]", self._resolve) for index, item in items)
        return [node for node in nodes if node]

    def index_items_by(self, key: str) -> dict[str, TemplateNode]:
        """Return a list's items, keyed by their `key` attribute.

        Items with an empty name, which a Terraform plan may add, are skipped.
        """
        nodes_by_name = {node[key].to_name(): node for node in self.list_items() if node[key].value != ""}
        return {name: node.with_path(f"{self.path}[{name}]") for name, node in nodes_by_name.items()}

    def get_block(self, key: str) -> TemplateNode:
        """Return the nested block at `key`, which Terraform encodes as a list of zero or one items."""
        blocks = self[key].list_items()
        return TemplateNode(blocks[0].raw if blocks else None, f"{self.path}.{key}", self._resolve)

    def with_path(self, path: str) -> TemplateNode:
        return TemplateNode(self.raw, path, self._resolve)

    @property
    def location(self) -> str:
        """Where to edit this value: its path, or the parameter that supplies it."""
        match self.raw:
            case {"Ref": str(parameter)}:
                return f"the parameter {parameter}, which gives {self.path},"
            case _:
                return self.path

    def to_text(self) -> str:
        if not self:
            raise UnresolvedValueError(f"{self.path} is missing")
        if isinstance(self.value, dict | list):
            raise self._build_type_error("a plain value")
        return str(self.value)

    def to_name(self) -> str:
        if not re.fullmatch(TABLE_NAME_PATTERN, self.to_text()):
            raise self._build_type_error("a valid name")
        return self.to_text()

    def to_choice(self, *choices: str) -> str:
        """Return the value, which must be one of `choices`, or `choices[0]` if it is absent."""
        if self and self.to_text() not in choices:
            raise self._build_type_error(" or ".join(choices))
        return self.to_text() if self else choices[0]

    def to_bool(self) -> bool:
        return bool(self) and self.to_text().lower() == "true"

    def to_number(self) -> float:
        if not _NUMBER_PATTERN.fullmatch(self.to_text()):
            raise self._build_type_error("a number")
        return float(self.to_text())

    def to_units(self) -> int:
        if self.to_number() < 1 or not self.to_number().is_integer():
            raise self._build_type_error("a whole number of 1 or more")
        return int(self.to_number())

    def to_optional_units(self) -> int | None:
        """Return None if the value is absent or disabled: -1 in CloudFormation, and -1 or 0 in Terraform."""
        return self.to_units() if self and self.to_number() > 0 else None

    def _require_type(self, expected_type: type, type_description: str) -> Any:
        if self and not isinstance(self.value, expected_type):
            raise self._build_type_error(type_description)
        return self.value or expected_type()

    def _build_type_error(self, expected: str) -> UnresolvedValueError:
        value_clause = "" if isinstance(self.value, dict | list) else f" {str(self.value)[:64]!r}, which is"
        return UnresolvedValueError(f"{self.path} is{value_clause} not {expected}")
