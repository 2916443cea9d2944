"""Parses the output of `terraform show -json` or `tofu show -json`, for a plan or a state.

A plan's values are already resolved, with `ignore_changes` applied.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from throttle_doctor.audit.iac.declarations import DeclaredTable, MatchStatus, ParsedTemplate, ProposedTable
from throttle_doctor.audit.iac.terraform_resources import UNKNOWN_VALUE, ResourceInstance, read_tables
from throttle_doctor.errors import BadInput
from throttle_doctor.model.attribution import ChangeTool

_INSTANCE_KEY_PATTERN = re.compile(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]')
_PLAN_FILE_HINT = "For a plan, name its file: `terraform show -json PLAN`."


class _ResourceChange(Struct):
    actions: list[str] = []
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    after_unknown: Any = None


class _TerraformResource(Struct):
    address: str
    type: str
    mode: str = "managed"
    module_address: str = ""
    index: int | str | None = None
    deposed: str | None = None  # set on a replaced instance that is pending destruction
    change: _ResourceChange = msgspec.field(default_factory=_ResourceChange)  # in a plan
    values: dict[str, Any] | None = None  # in a state
    expressions: dict[str, Any] = {}  # in the configuration
    for_each_expression: Any = None  # in the configuration

    @property
    def is_managed(self) -> bool:
        return self.mode == "managed" and not self.deposed and self.change.actions != ["forget"]


class _ModuleCall(Struct):
    module: _Module | None = None


class _Module(Struct):
    resources: list[_TerraformResource] = []
    child_modules: list[_Module] = []  # in a state
    module_calls: dict[str, _ModuleCall] = {}  # in the configuration


class _ModuleTree(Struct):
    root_module: _Module = msgspec.field(default_factory=_Module)


class _ShowOutput(Struct):
    values: _ModuleTree | None = None
    planned_values: _ModuleTree | None = None
    configuration: _ModuleTree = msgspec.field(default_factory=_ModuleTree)
    resource_changes: list[_TerraformResource] = []
    resource_drift: list[_TerraformResource] = []
    errored: bool = False


def read_template(document: object, name: str) -> ParsedTemplate:
    try:
        show_output = msgspec.convert(document, _ShowOutput)
    except msgspec.ValidationError as error:
        raise BadInput(f"{name} is not what `terraform show -json` prints: {error}.") from error
    if show_output.errored:
        raise BadInput(f"The plan in {name} ended in an error, so it may lack some of the changes.")
    if show_output.resource_changes:
        return ParsedTemplate(ChangeTool.TERRAFORM, _read_plan(show_output), skipped_resources={}, gaps=[])
    if show_output.planned_values:
        return ParsedTemplate(
            ChangeTool.TERRAFORM, _read_state(show_output.planned_values), skipped_resources={}, gaps=[]
        )
    if show_output.values:
        gap = f"What an apply would change, since {name} is a state. {_PLAN_FILE_HINT}"
        return ParsedTemplate(
            ChangeTool.TERRAFORM, _read_state(show_output.values), skipped_resources={}, gaps=[gap]
        )
    raise BadInput(f"{name} holds neither a plan nor a state. {_PLAN_FILE_HINT}")


def _read_state(state: _ModuleTree) -> list[ProposedTable]:
    resources = _iter_resources(state.root_module)
    tables = read_tables(
        [_build_instance(resource, resource.values or {}) for resource in resources if resource.is_managed]
    )
    return [
        ProposedTable(table, _infer_match_status(table), table.name, deployed=table)
        for table in tables.values()
    ]


def _read_plan(plan: _ShowOutput) -> list[ProposedTable]:
    changes = [resource for resource in plan.resource_changes if resource.is_managed]
    expressions_by_address = dict(_iter_expressions(plan.configuration.root_module))
    values_before_drift = {resource.address: resource.change.before for resource in plan.resource_drift}

    planned_instances, refreshed_instances, last_applied_instances = [], [], []
    for resource in changes:
        change = resource.change
        if change.after is not None:
            expressions = expressions_by_address.get(_INSTANCE_KEY_PATTERN.sub("", resource.address), {})
            values = _mark_unknown_values(change.after, change.after_unknown, expressions)
            planned_instances.append(_build_instance(resource, values)._replace(expressions=expressions))
        if change.before is not None:
            refreshed_instances.append(_build_instance(resource, change.before))
            last_applied_instances.append(
                _build_instance(resource, values_before_drift.get(resource.address) or change.before)
            )

    before, deployed = read_tables(refreshed_instances), read_tables(last_applied_instances)
    replaced_addresses = {
        resource.address for resource in changes if {"create", "delete"} <= set(resource.change.actions)
    }
    proposed_tables = []
    for address, after in read_tables(planned_instances).with_removed_external_tables(before).items():
        previous = before.get(address) or (
            before.find_by_name(after.name, after.region) if after.name else None
        )
        if not previous or not previous.name:
            proposed_tables.append(ProposedTable(after, _infer_match_status(after), after.name))
            continue
        after.account = previous.account
        after.region = after.region or previous.region
        # Terraform destroys and recreates a table whose address changes without a `moved` block.
        is_recreated = previous.address != address and previous.is_declared_here and after.is_declared_here
        is_replacement = address in replaced_addresses or is_recreated
        proposed_tables.append(
            ProposedTable(
                after,
                MatchStatus.EXISTS,
                previous.name,
                previous,
                deployed.get(previous.address),
                is_replacement,
            )
        )
    return proposed_tables


def _infer_match_status(table: DeclaredTable) -> MatchStatus:
    """Infer whether `table` exists. Its account comes from its ARN, which only an existing table has."""
    if table.account:
        return MatchStatus.EXISTS
    return MatchStatus.MAY_EXIST if table.name else MatchStatus.NEW


def _build_instance(resource: _TerraformResource, values: dict[str, Any]) -> ResourceInstance:
    return ResourceInstance(resource.address, resource.type, resource.module_address, resource.index, values)


def _iter_resources(module: _Module) -> Iterator[_TerraformResource]:
    yield from module.resources
    for child in module.child_modules:
        yield from _iter_resources(child)


def _iter_expressions(module: _Module, prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each resource's address, without instance keys, and its configuration expressions."""
    for resource in module.resources:
        yield prefix + resource.address, resource.expressions | {"for_each": resource.for_each_expression}
    for name, call in module.module_calls.items():
        yield from _iter_expressions(call.module or _Module(), f"{prefix}module.{name}.")


def _mark_unknown_values(values: Any, unknown: Any, expressions: Any) -> Any:
    """Return `values` with `UNKNOWN_VALUE` for each unknown attribute that the configuration sets.

    A plan also marks provider-computed attributes as unknown. Those stay absent.
    """
    match values, unknown:
        case dict(), dict():
            marked_values = dict(values)
            for key, nested_unknown in unknown.items():
                expression = _find_expression(expressions, key)
                if nested_unknown is True and expression:
                    marked_values[key] = UNKNOWN_VALUE
                elif key in values:
                    marked_values[key] = _mark_unknown_values(values[key], nested_unknown, expression)
            return marked_values
        case list(), list() if len(values) == len(unknown):
            return [_mark_unknown_values(*pair, expressions) for pair in zip(values, unknown, strict=True)]
        case _:
            return values


def _find_expression(expressions: Any, key: str) -> Any:
    """Return the expression for `key` from any block, since a plan does not preserve block order."""
    blocks = expressions if isinstance(expressions, list) else [expressions]
    return next((block[key] for block in blocks if isinstance(block, dict) and key in block), None)
