"""Parses a template file as JSON or YAML, detects its tool, and dispatches to that tool's reader."""

import json
from collections.abc import Mapping
from typing import Any

import yaml

from throttle_doctor.audit.iac import cloudformation, terraform
from throttle_doctor.audit.iac.declarations import DeployTarget, ParsedTemplate
from throttle_doctor.errors import BadArgumentError, BadInput
from throttle_doctor.model.attribution import ChangeTool

_SUPPORTED_FORMATS_HINT = (
    "Give a CloudFormation, SAM or synthesized CDK template, or what `terraform show -json` prints."
)


class _CloudFormationLoader(yaml.CSafeLoader):
    """Loads CloudFormation's YAML, which has short tags such as !Ref, and no timestamp or "=" type."""


def _expand_short_tag(loader: _CloudFormationLoader, tag: str, node: yaml.Node) -> dict[str, Any]:
    function = tag if tag in ("Ref", "Condition") else f"Fn::{tag}"
    if isinstance(node, yaml.SequenceNode):
        return {function: loader.construct_sequence(node)}
    if isinstance(node, yaml.MappingNode):
        return {function: loader.construct_mapping(node)}
    return {function: node.value}


def _get_scalar_text(_loader: _CloudFormationLoader, node: yaml.Node) -> Any:
    return node.value


_CloudFormationLoader.add_multi_constructor("!", _expand_short_tag)
# Load these as strings, so that an account ID keeps its leading zeros and a version such as 1.10 its trailing
# zero.
for _yaml_tag in ("int", "float", "timestamp", "value"):
    _CloudFormationLoader.add_constructor(f"tag:yaml.org,2002:{_yaml_tag}", _get_scalar_text)


def parse_document(content: bytes | str, name: str) -> Any:
    """Parse `content` as JSON or YAML, and raise `BadInput` if it is neither.

    Both parsers accept UTF-16, which PowerShell uses for redirected output.
    """
    try:
        return json.loads(content)
    except ValueError as error:
        json_error = error
    try:
        return yaml.load(content, _CloudFormationLoader)
    except yaml.YAMLError as yaml_error:
        reason = json_error if name.lower().endswith(".json") else _describe_yaml_error(yaml_error)
        raise BadInput(
            f"{name} is neither JSON nor YAML: {reason}. {_SUPPORTED_FORMATS_HINT}"
        ) from yaml_error


def _describe_yaml_error(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem} on line {error.problem_mark.line + 1}"
    return "it is not UTF-8 text"


class TemplateSource:
    def __init__(self, name: str, content: bytes, parameters: Mapping[str, str]) -> None:
        self.name = name
        self._parameters = parameters
        self._document = parse_document(content, name)
        self.tool = _detect_tool(self._document, name)

    def read_template(self, deploy_target: DeployTarget) -> ParsedTemplate:
        if self.tool is ChangeTool.CLOUDFORMATION:
            return cloudformation.read_template(self._document, self._parameters, deploy_target)
        if self._parameters or deploy_target.stack_name:
            raise BadArgumentError(
                "{stack} and parameters are for CloudFormation. A Terraform plan has its values."
            )
        return terraform.read_template(self._document, self.name)


def _detect_tool(document: object, name: str) -> ChangeTool:
    match document:
        case {"Resources": dict()}:
            return ChangeTool.CLOUDFORMATION
        case {"format_version": _}:
            return ChangeTool.TERRAFORM
        case {"terraform_version": _, "lineage": _}:
            raise BadInput(f"{name} is Terraform's own state file. Give what `terraform show -json` prints.")
        case None:
            raise BadInput(f"{name} is empty.")
        case _:
            raise BadInput(f"{name} has no Resources, and is not a Terraform plan. {_SUPPORTED_FORMATS_HINT}")
