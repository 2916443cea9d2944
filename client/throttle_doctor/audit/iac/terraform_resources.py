"""Reads the Terraform AWS provider's tables, and attaches their standalone indexes and auto scaling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from throttle_doctor.audit.iac import settings
from throttle_doctor.audit.iac.declarations import (
    DeclaredTable,
    DeclaredTables,
    ResourceSchema,
    UnresolvedValueError,
)
from throttle_doctor.audit.iac.node import TemplateNode
from throttle_doctor.model.limits import READ, WRITE, Direction
from throttle_doctor.model.table import CapacityScope

TABLE_TYPE = "aws_dynamodb_table"
INDEX_TYPE = "aws_dynamodb_global_secondary_index"
SCALABLE_TARGET_TYPE = "aws_appautoscaling_target"
SCALING_POLICY_TYPE = "aws_appautoscaling_policy"
CLOUD_CONTROL_TABLE_TYPES = ("awscc_dynamodb_table", "awscc_dynamodb_global_table")

UNKNOWN_VALUE = object()  # stands for a value that is known only after the apply

_ARN_REGION_INDEX, _ARN_ACCOUNT_INDEX = 3, 4


class ResourceInstance(NamedTuple):
    address: str
    type: str
    module: str  # empty for the root module
    key: int | str | None  # from count or for_each
    values: dict[str, Any]
    expressions: dict[str, Any] | None = None

    @property
    def node(self) -> TemplateNode:
        return TemplateNode(self.values, self.address, _require_known_value)

    @property
    def region(self) -> str | None:
        region = self.values.get("region") or _get_arn_field(self, _ARN_REGION_INDEX)
        return region if isinstance(region, str) else None

    def list_references(self, attribute: str) -> list[str]:
        """Return the module-relative addresses that the expression for `attribute` refers to."""
        expression = TemplateNode(self.expressions, self.address, _require_known_value)[attribute]
        return [reference.to_text() for reference in expression["references"].list_items()]

    def is_unknown(self, attribute: str) -> bool:
        return self.values.get(attribute) is UNKNOWN_VALUE


def read_tables(instances: Sequence[ResourceInstance]) -> DeclaredTables:
    reader = _TerraformReader(instances)
    for table in reader.filter_by_type(TABLE_TYPE):
        reader.read_table(table)
    for index in reader.filter_by_type(INDEX_TYPE):
        reader.read_index(index)
    for scaling in reader.filter_by_type(SCALABLE_TARGET_TYPE, SCALING_POLICY_TYPE):
        reader.read_scaling(scaling)
    for table in reader.filter_by_type(*CLOUD_CONTROL_TABLE_TYPES):
        reader.tables.add_table(table.address).unresolved_reasons[None] = (
            "the awscc provider's tables are not read"
        )
    return reader.tables


class _TerraformReader:
    def __init__(self, instances: Sequence[ResourceInstance]) -> None:
        self.instances = instances
        self.tables = DeclaredTables()

    def filter_by_type(self, *types: str) -> list[ResourceInstance]:
        return [instance for instance in self.instances if instance.type in types]

    def read_table(self, instance: ResourceInstance) -> None:
        table, node = self.tables.add_table(instance.address), instance.node
        table.region = instance.region
        table.account = _get_arn_field(instance, _ARN_ACCOUNT_INDEX)
        with table.record_unresolved():
            table.name = None if instance.is_unknown("name") else node["name"].to_name()
            settings.read_billing_mode(table, node["billing_mode"])
            _read_resource(table, None, node)
            for name, index in node["global_secondary_index"].index_items_by("name").items():
                _read_resource(table, name, index)

    def read_index(self, instance: ResourceInstance) -> None:
        node = instance.node
        with self.tables.record_unresolved_reference(instance.address):
            name = node["index_name"].to_name()
            if instance.is_unknown("table_name"):
                table_instance = self._find_referenced_instance(instance, "table_name", TABLE_TYPE)
                table = self.tables[table_instance.address]
            else:
                table = self.tables.get_or_create_by_name(node["table_name"].to_name(), instance.region)
            table.schemas[name] = _read_schema(node, node.get_block("projection"))
            for direction in Direction:
                with table.edit_scope(CapacityScope(name, direction)) as scope:
                    if capacity := node.get_block("provisioned_throughput"):
                        settings.read_capacity(scope, capacity[f"{direction}_capacity_units"])
                    else:
                        settings.read_on_demand_max(scope, _get_on_demand_max_node(node, direction))

    def read_scaling(self, instance: ResourceInstance) -> None:
        node = instance.node
        with self.tables.record_unresolved_reference(instance.address):
            if node["service_namespace"].to_text() != "dynamodb":
                return
            table, scope = self._resolve_scalable_target(instance)
            with table.edit_scope(scope) as declared_scope:
                if instance.type == SCALABLE_TARGET_TYPE:
                    suspended_state = node.get_block("suspended_state")
                    is_suspended = suspended_state["dynamic_scaling_out_suspended"].to_bool()
                    settings.read_scaling_bounds(
                        declared_scope, node["min_capacity"], node["max_capacity"], is_suspended=is_suspended
                    )
                else:
                    tracking = node.get_block("target_tracking_scaling_policy_configuration")
                    settings.read_target_utilization(declared_scope, tracking["target_value"])

    def _resolve_scalable_target(self, instance: ResourceInstance) -> tuple[DeclaredTable, CapacityScope]:
        """Return the table and scope that a scalable target or policy applies to.

        A table's `id` is unknown until it is created, so a new table is found through the configuration's
        references.
        """
        node = instance.node
        if not instance.is_unknown("resource_id"):
            name, scope = settings.parse_scalable_target(
                node["resource_id"].to_text(), node["scalable_dimension"].to_text()
            )
            return self.tables.get_or_create_by_name(name, instance.region), scope
        if instance.type == SCALING_POLICY_TYPE:
            return self._resolve_scalable_target(
                self._find_referenced_instance(instance, "resource_id", SCALABLE_TARGET_TYPE)
            )

        table = self.tables[self._find_referenced_instance(instance, "resource_id", TABLE_TYPE).address]
        dimension = node["scalable_dimension"].to_text()
        indexes = [index for index in table.schemas if bool(index) == (":index:" in dimension)]
        if len(indexes) != 1:
            raise UnresolvedValueError(f"which index {instance.address} scales is known only after the apply")
        return table, CapacityScope(indexes[0], READ if dimension.endswith(":ReadCapacityUnits") else WRITE)

    def _find_referenced_instance(
        self, instance: ResourceInstance, attribute: str, resource_type: str
    ) -> ResourceInstance:
        """Return the instance of `resource_type` that `attribute` refers to.

        An expression such as `table[each.key].id` refers to all instances, so the one with the same key as
        `instance` is chosen.
        """
        prefix = f"{instance.module}." if instance.module else ""
        local_references = instance.list_references(attribute)
        if "each.value" in local_references:
            local_references += instance.list_references("for_each")
        references = {prefix + reference for reference in local_references}
        for candidate in self.filter_by_type(resource_type):
            block_address = candidate.address.rpartition("[")[0]
            if candidate.address in references or (
                block_address in references and candidate.key == instance.key
            ):
                return candidate
        raise UnresolvedValueError(f"{instance.address}.{attribute} is known only after the apply")


def _read_resource(table: DeclaredTable, index: str | None, node: TemplateNode) -> None:
    table.schemas[index] = _read_schema(node, node)
    for direction in Direction:
        with table.edit_scope(CapacityScope(index, direction)) as scope:
            if table.on_demand:
                settings.read_on_demand_max(scope, _get_on_demand_max_node(node, direction))
            else:
                settings.read_capacity(scope, node[f"{direction}_capacity"])
            warm_throughput = node.get_block("warm_throughput")
            scope.warm_throughput = warm_throughput[f"{direction}_units_per_second"].to_optional_units()


def _get_on_demand_max_node(node: TemplateNode, direction: Direction) -> TemplateNode:
    return node.get_block("on_demand_throughput")[f"max_{direction}_request_units"]


def _read_schema(node: TemplateNode, projection: TemplateNode) -> ResourceSchema:
    def read_key_attributes(key_type: str) -> tuple[str, ...]:
        if key_schema := node["key_schema"].list_items():
            return tuple(
                part["attribute_name"].to_text()
                for part in key_schema
                if part["key_type"].to_text() == key_type
            )
        attribute = node[f"{key_type.lower()}_key"]
        return (attribute.to_text(),) if attribute.value else ()

    return ResourceSchema(
        read_key_attributes("HASH"),
        read_key_attributes("RANGE"),
        projection["projection_type"].to_choice(*settings.PROJECTION_TYPES),
    )


def _get_arn_field(instance: ResourceInstance, field_index: int) -> str | None:
    parts = str(instance.values.get("arn")).split(":")
    return parts[field_index] if len(parts) > field_index else None


def _require_known_value(value: object) -> object:
    if value is UNKNOWN_VALUE:
        raise UnresolvedValueError("a value that is known only after the apply")
    return value
