"""Evaluates the CloudFormation intrinsic functions that can be resolved before a deploy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from throttle_doctor.audit.iac.declarations import UnresolvedValueError

_SUB_VARIABLE_PATTERN = re.compile(r"\$\{([^}]*)\}")


@dataclass(frozen=True)
class IntrinsicResolver:
    template: Mapping[str, Any]
    ref_values: Mapping[str, object]  # the known values of `Ref`, by name
    _active_conditions: frozenset[str] = frozenset()  # being evaluated; detects cycles

    def with_ref_values(self, ref_values: Mapping[str, object]) -> IntrinsicResolver:
        return replace(self, ref_values={**self.ref_values, **ref_values})

    def resolve(self, expression: object) -> object:
        """Resolve the outermost value of `expression`. Items of a list or map stay unresolved."""
        match expression:
            case {"Fn::Transform": _}:
                raise UnresolvedValueError("a macro")
            case dict() if len(expression) == 1 and _is_intrinsic_function(next(iter(expression))):
                return self.resolve(self._evaluate_function(expression))
            case str() if "{{resolve:" in expression:
                raise UnresolvedValueError("a dynamic reference, which is read only during the deploy")
            case _:
                return expression

    def evaluate_condition(self, condition: object) -> bool:
        """Evaluate the entry of the Conditions section that `condition` names."""
        name = self.resolve_text(condition)
        conditions = get_section(self.template, "Conditions")
        if name not in conditions or name in self._active_conditions:
            raise UnresolvedValueError(f"the condition {name}, which is undefined or circular")
        resolver = replace(self, _active_conditions=self._active_conditions | {name})
        return resolver._evaluate_boolean(conditions[name])

    def resolve_text(self, expression: object) -> str:
        value = self.resolve(expression)
        if value is None or isinstance(value, dict | list):
            raise UnresolvedValueError("a function that is given something other than text")
        return str(value).lower() if isinstance(value, bool) else str(value)

    def resolve_list(self, expression: object) -> list[object]:
        value = self.resolve(expression)
        if not isinstance(value, list):
            raise UnresolvedValueError("a function that is given something other than a list")
        return value

    def _evaluate_function(self, call: dict[str, object]) -> object:
        match call:
            case {"Ref": name}:
                return self._resolve_ref(self.resolve_text(name))
            case {"Fn::If": [condition, when_true, when_false]}:
                return when_true if self.evaluate_condition(condition) else when_false
            case {"Fn::Sub": str(pattern)}:
                return self._substitute_variables(pattern, {})
            case {"Fn::Sub": [str(pattern), dict(variables)]}:
                return self._substitute_variables(pattern, variables)
            case {"Fn::Join": [separator, parts]}:
                non_null_parts = (part for part in self.resolve_list(parts) if self.resolve(part) is not None)
                return self.resolve_text(separator).join(map(self.resolve_text, non_null_parts))
            case {"Fn::Split": [str(separator), source_text]} if separator:
                return self.resolve_text(source_text).split(separator)
            case {"Fn::Select": [index, choices]}:
                return self._select_item(self.resolve_text(index), self.resolve_list(choices))
            case {"Fn::FindInMap": [name, top_level_key, second_level_key, *options]}:
                return self._find_in_map(
                    [self.resolve_text(key) for key in (name, top_level_key, second_level_key)], options
                )
            case {"Fn::Length": items}:
                return len(self.resolve_list(items))
            case {"Fn::ImportValue": _}:
                raise UnresolvedValueError("another stack's export")
            case {"Fn::GetAtt": _}:
                raise UnresolvedValueError("a resource's attribute, which is known only during the deploy")
            case _:
                raise UnresolvedValueError(f"{next(iter(call))}, in a form that cannot be worked out")

    def _resolve_ref(self, name: str) -> object:
        if name == "AWS::NoValue":
            return None
        if name in self.ref_values:
            return self.ref_values[name]
        if name in get_section(self.template, "Parameters"):
            raise UnresolvedValueError(f"the parameter {name}, whose value was not given")
        if name.startswith("AWS::"):
            raise UnresolvedValueError(f"{name}, which is not known without the stack")
        raise UnresolvedValueError(f"{name}, which is not known before the deploy")

    def _substitute_variables(self, pattern: str, variables: Mapping[str, object]) -> str:
        def resolve_variable(variable_match: re.Match[str]) -> str:
            name = variable_match[1].strip()
            if name.startswith("!"):
                return "${" + name[1:] + "}"
            return self.resolve_text(variables.get(name, {"Ref": name}))

        return _SUB_VARIABLE_PATTERN.sub(resolve_variable, pattern)

    def _select_item(self, index: str, choices: list[object]) -> object:
        if not index.isdecimal() or int(index) >= len(choices):
            raise UnresolvedValueError(f"item {index} of a list of {len(choices)}")
        return choices[int(index)]

    def _find_in_map(self, keys: list[str], options: list[object]) -> object:
        value: Any = self.template.get("Mappings")
        for key in keys:
            mapping = self.resolve(value)
            entries = mapping.items() if isinstance(mapping, dict) else ()
            value = next((entry for name, entry in entries if self.resolve_text(name) == key), None)
        match value, options:
            case None, [{"DefaultValue": default}]:
                return default
            case None, _:
                raise UnresolvedValueError(f"{'.'.join(keys)}, which is not in Mappings")
        return value

    def _evaluate_boolean(self, condition: object) -> bool:
        match condition:
            case {"Condition": name}:
                return self.evaluate_condition(name)
            case {"Fn::Equals": [left, right]}:
                return self.resolve_text(left) == self.resolve_text(right)
            case {"Fn::Not": [inner]}:
                return not self._evaluate_boolean(inner)
            case {"Fn::Or": list(operands)}:
                return self._has_operand_equal_to(True, operands)
            case {"Fn::And": list(operands)}:
                return not self._has_operand_equal_to(False, operands)
            case _:
                return self.resolve_text(condition) == "true"

    def _has_operand_equal_to(self, expected: bool, operands: list[object]) -> bool:
        """Return whether any operand evaluates to `expected`.

        An unresolved operand raises `UnresolvedValueError` only if no other operand decides the result.
        """
        unresolved_error = None
        for operand in operands:
            try:
                if self._evaluate_boolean(operand) is expected:
                    return True
            except UnresolvedValueError as error:
                unresolved_error = error
        if unresolved_error:
            raise unresolved_error
        return False


def get_section(template: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = template.get(name)
    return section if isinstance(section, dict) else {}


def _is_intrinsic_function(key: object) -> bool:
    return key == "Ref" or str(key).startswith("Fn::")
