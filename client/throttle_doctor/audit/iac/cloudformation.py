"""Parses a CloudFormation template, whether hand-written, written for SAM or synthesized by the CDK."""

from collections.abc import Iterator, Mapping
from typing import Any

from throttle_doctor.audit.iac.cloudformation_resources import CloudFormationReader
from throttle_doctor.audit.iac.declarations import (
    DeclaredTable,
    DeclaredTables,
    DeployTarget,
    MatchStatus,
    ParsedTemplate,
    ProposedTable,
    ResourceSchema,
)
from throttle_doctor.audit.iac.intrinsics import IntrinsicResolver, get_section
from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_list, format_name
from throttle_doctor.model.attribution import ChangeTool


def read_template(
    document: Mapping[str, Any], parameters: Mapping[str, str], deploy_target: DeployTarget
) -> ParsedTemplate:
    """Return the tables that `document` declares, each compared with the stack in `deploy_target`.

    A parameter that is absent from `parameters` keeps the stack's value, as with `deploy`, or else takes its
    default. Raise `BadInput` if `parameters` has a name that the template does not declare.
    """
    declared_parameters = get_section(document, "Parameters")
    if unknown_names := sorted(parameters.keys() - declared_parameters.keys()):
        declared_names = format_list([format_name(str(name)) for name in declared_parameters]) or "none"
        raise BadInput(
            f"The template has no parameter {format_name(unknown_names[0])}. It has {declared_names}."
        )

    stack = deploy_target.stack
    before, inherited_parameters = DeclaredTables(), {}
    if stack:
        before = _create_reader(stack.template, stack.parameters, deploy_target).read_tables()
        inherited_parameters = {
            name: value
            for name, value in stack.parameters.items()
            if not _is_ssm_parameter(declared_parameters.get(name))
        }
    reader = _create_reader(document, {**inherited_parameters, **parameters}, deploy_target)
    tables = reader.read_tables().with_removed_external_tables(before)
    previous_tables = before | _match_renamed_tables(before, tables)
    proposals = [
        _build_proposed_table(table, previous_tables.get(address), deploy_target)
        for address, table in tables.items()
    ]
    macros = dict.fromkeys(_iter_macro_names(document), "it is a macro, which may change any table")
    return ParsedTemplate(
        ChangeTool.CLOUDFORMATION, proposals, skipped_resources=reader.skipped_resources | macros, gaps=[]
    )


def _iter_macro_names(document: Mapping[str, Any]) -> Iterator[str]:
    """Yield the transforms that may modify tables: custom macros and `AWS::Include`.

    AWS's other transforms are either supported or have no effect on tables.
    """
    transforms = document.get("Transform") or []
    for transform in transforms if isinstance(transforms, list) else [transforms]:
        name = str(transform.get("Name") if isinstance(transform, dict) else transform)
        if name == "AWS::Include" or not name.startswith("AWS::"):
            yield name


def _match_renamed_tables(before: DeclaredTables, after: DeclaredTables) -> dict[str, DeclaredTable]:
    """Map each new logical ID to the table that it replaces, as after renaming a CDK construct.

    An added table without a name matches a removed table with the same key schema.
    """
    removed_tables = [
        table for address, table in before.items() if address not in after and table.is_declared_here
    ]
    added_tables = [table for address, table in after.items() if address not in before and not table.name]
    renamed_tables = {}
    for added_table in added_tables:
        schema = added_table.schemas.get(None)
        if removed_table := next((table for table in removed_tables if table.schemas[None] == schema), None):
            removed_tables.remove(removed_table)
            renamed_tables[added_table.address] = removed_table
    return renamed_tables


def _create_reader(
    document: Mapping[str, Any], parameters: Mapping[str, str], deploy_target: DeployTarget
) -> CloudFormationReader:
    stack = deploy_target.stack
    values: dict[str, object] = {
        "AWS::Region": deploy_target.region,
        "AWS::StackName": stack.name if stack else deploy_target.stack_name,
        "AWS::AccountId": stack and stack.account,
        "AWS::Partition": stack and stack.partition,
    }
    for name, parameter in get_section(document, "Parameters").items():
        if isinstance(parameter, dict):
            values[name] = _resolve_parameter_value(parameter, parameters.get(name))
    known_values = {name: value for name, value in values.items() if value is not None}
    return CloudFormationReader(IntrinsicResolver(document, known_values), deploy_target.region)


def _resolve_parameter_value(parameter: Mapping[str, Any], override: str | None) -> object:
    default = None if _is_ssm_parameter(parameter) else parameter.get("Default")
    value = default if override is None else override
    if "List" in str(parameter.get("Type")) and isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return value


def _is_ssm_parameter(parameter: object) -> bool:
    """Return whether `parameter` is SSM-backed: its default is a key, which each deploy resolves again."""
    return isinstance(parameter, dict) and str(parameter.get("Type")).startswith("AWS::SSM::Parameter::Value")


def _build_proposed_table(
    after: DeclaredTable, before: DeclaredTable | None, deploy_target: DeployTarget
) -> ProposedTable:
    stack = deploy_target.stack
    address_in_stack = (before or after).address
    if before and not before.is_readable:
        before = None
    if stack and (live_name := stack.physical_ids.get(address_in_stack)):
        is_replacement = address_in_stack != after.address or _requires_replacement(before, after, live_name)
        return ProposedTable(
            after, MatchStatus.EXISTS, live_name, before, deployed=before, is_replacement=is_replacement
        )
    if after.name:
        return ProposedTable(after, MatchStatus.MAY_EXIST, after.name, before, deployed=before)
    return ProposedTable(
        after, MatchStatus.NEW if stack or deploy_target.is_new_stack else MatchStatus.UNKNOWN, live_name=None
    )


def _requires_replacement(before: DeclaredTable | None, after: DeclaredTable, live_name: str) -> bool:
    if after.name not in (None, live_name):
        return True
    if not before:
        return False
    is_name_removed = bool(before.name and not after.name and not after.unresolved_name_reason)
    old_schema, new_schema = (table.schemas.get(None, ResourceSchema()) for table in (before, after))
    return is_name_removed or old_schema.is_different_from(new_schema)
