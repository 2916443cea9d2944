"""Reads a template's resources, and attaches scalable targets and scaling policies to their tables."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from throttle_doctor.audit.iac import settings
from throttle_doctor.audit.iac.cloudformation_tables import TABLE_READERS
from throttle_doctor.audit.iac.declarations import (
    DeclaredScope,
    DeclaredTable,
    DeclaredTables,
    UnresolvedValueError,
)
from throttle_doctor.audit.iac.intrinsics import IntrinsicResolver, get_section
from throttle_doctor.audit.iac.node import TemplateNode

SCALABLE_TARGET_TYPE = "AWS::ApplicationAutoScaling::ScalableTarget"
SCALING_POLICY_TYPE = "AWS::ApplicationAutoScaling::ScalingPolicy"
NESTED_STACK_TYPES = ("AWS::CloudFormation::Stack", "AWS::Serverless::Application")


class _CloudFormationResource(NamedTuple):
    logical_id: str
    body: dict[str, Any]
    resolver: IntrinsicResolver

    @property
    def type(self) -> str:
        return str(self.body["Type"])

    def get_properties(self, references: Mapping[str, str]) -> TemplateNode:
        return TemplateNode(
            self.body.get("Properties"), self.logical_id, self.resolver.with_ref_values(references).resolve
        )

    def is_excluded_by_condition(self) -> bool:
        try:
            return not self.evaluate_condition()
        except UnresolvedValueError:
            return False  # The error is recorded later, once the affected table is known.

    def evaluate_condition(self) -> bool:
        try:
            return "Condition" not in self.body or self.resolver.evaluate_condition(self.body["Condition"])
        except UnresolvedValueError as error:
            raise UnresolvedValueError(f"whether {self.logical_id} is created depends on {error}") from None


class CloudFormationReader:
    def __init__(self, resolver: IntrinsicResolver, region: str | None) -> None:
        self.skipped_resources: dict[str, str] = {}
        self._region = region
        resources = self._expand_resources(get_section(resolver.template, "Resources"), resolver)
        self._resources = [resource for resource in resources if not resource.is_excluded_by_condition()]
        self._tables = DeclaredTables()
        self._references: dict[str, str] = {}  # `Ref` value by logical ID, for tables and scalable targets
        # A placeholder stands for a name generated at deploy time.
        self._tables_by_placeholder: dict[str, DeclaredTable] = {}

    def read_tables(self) -> DeclaredTables:
        for resource in self._filter_by_type(*TABLE_READERS):
            self._read_table(resource)
        for resource in self._filter_by_type(SCALABLE_TARGET_TYPE):
            self._read_target(resource)
        for resource in self._filter_by_type(SCALING_POLICY_TYPE):
            self._read_policy(resource)
        for resource in self._resources:
            if resource.type in NESTED_STACK_TYPES or resource.type.endswith("::MODULE"):
                self.skipped_resources[resource.logical_id] = (
                    "it has a template of its own, to audit separately"
                )
        return self._tables

    def _filter_by_type(self, *types: str) -> list[_CloudFormationResource]:
        return [resource for resource in self._resources if resource.type in types]

    def _expand_resources(
        self, resources: Mapping[str, Any], resolver: IntrinsicResolver
    ) -> Iterator[_CloudFormationResource]:
        for key, body in resources.items():
            match body:
                case [str(variable), values, dict(loop_body)] if str(key).startswith("Fn::ForEach::"):
                    yield from self._expand_loop(key, variable, values, loop_body, resolver)
                case {"Type": _}:
                    yield _CloudFormationResource(str(key), body, resolver)
                case _:
                    self.skipped_resources[str(key)] = "it has no Type, and what it stands for was not read"

    def _expand_loop(
        self, key: str, variable: str, values: object, loop_body: dict[str, Any], resolver: IntrinsicResolver
    ) -> Iterator[_CloudFormationResource]:
        try:
            loop_values = [resolver.resolve_text(value) for value in resolver.resolve_list(values)]
        except UnresolvedValueError as error:
            self.skipped_resources[key] = f"it depends on {error}"
            return
        for loop_value in loop_values:
            alphanumeric_value = re.sub(r"[^A-Za-z0-9]", "", loop_value)
            resources = {
                str(name)
                .replace(f"${{{variable}}}", loop_value)
                .replace(f"&{{{variable}}}", alphanumeric_value): body
                for name, body in loop_body.items()
            }
            yield from self._expand_resources(resources, resolver.with_ref_values({variable: loop_value}))

    def _read_table(self, resource: _CloudFormationResource) -> None:
        table, properties = self._tables.add_table(resource.logical_id), resource.get_properties({})
        try:
            table.name = properties["TableName"].to_name() if properties["TableName"] else None
        except UnresolvedValueError as error:
            table.unresolved_name_reason = str(error)
        self._references[table.address] = table.name or f"<{table.address}>"
        self._tables_by_placeholder[f"<{table.address}>"] = table
        with table.record_unresolved():
            resource.evaluate_condition()
            TABLE_READERS[resource.type](table, properties, self._region)

    def _read_target(self, resource: _CloudFormationResource) -> None:
        properties = resource.get_properties(self._references)
        with self._tables.record_unresolved_reference(resource.logical_id):
            if properties["ServiceNamespace"].to_text() != "dynamodb":
                return
            target_id = self._references[resource.logical_id] = _build_target_id(properties)
            with self._edit_target_scope(resource, target_id) as scope:
                is_suspended = properties["SuspendedState"]["DynamicScalingOutSuspended"].to_bool()
                minimum, maximum = properties["MinCapacity"], properties["MaxCapacity"]
                settings.read_scaling_bounds(scope, minimum, maximum, is_suspended=is_suspended)

    def _read_policy(self, resource: _CloudFormationResource) -> None:
        properties = resource.get_properties(self._references)
        with self._tables.record_unresolved_reference(resource.logical_id):
            tracking = properties["TargetTrackingScalingPolicyConfiguration"]
            metric = tracking["PredefinedMetricSpecification"]["PredefinedMetricType"]
            if not metric or not metric.to_text().startswith("DynamoDB"):
                return
            target_id_node = properties["ScalingTargetId"]
            target_id = target_id_node.to_text() if target_id_node else _build_target_id(properties)
            with self._edit_target_scope(resource, target_id) as scope:
                settings.read_target_utilization(scope, tracking["TargetValue"])

    @contextmanager
    def _edit_target_scope(
        self, resource: _CloudFormationResource, target_id: str
    ) -> Iterator[DeclaredScope]:
        resource_id, _, suffix = target_id.partition("|")
        name, scope = settings.parse_scalable_target(resource_id, dimension=suffix.partition("|")[0])
        table = self._tables_by_placeholder.get(name) or self._tables.get_or_create_by_name(name)
        with table.edit_scope(scope) as declared_scope:
            yield declared_scope
            resource.evaluate_condition()


def _build_target_id(properties: TemplateNode) -> str:
    """Return the value of `Ref` for the scalable target that `properties` describes."""
    return f"{properties['ResourceId'].to_text()}|{properties['ScalableDimension'].to_text()}|dynamodb"
