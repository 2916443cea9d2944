"""Renders YAML snippets for AWS::DynamoDB::Table with its scaling resources, or for a GlobalTable."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from throttle_doctor.model.limits import READ
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.model.scaling import format_resource_id, format_scalable_dimension
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.remediation.autoscaling_params import build_policy_params, build_tracking_configuration
from throttle_doctor.remediation.infrastructure.deploy_steps import (
    iter_deploy_steps,
    iter_seed_capacity_steps,
)
from throttle_doctor.remediation.infrastructure.edits import (
    InfrastructureEdits,
    ScalingEdit,
    get_identifier_parts,
    iter_replica_warnings,
)
from throttle_doctor.remediation.infrastructure.syntax import (
    Block,
    BlocksByIndex,
    RawCode,
    build_comments,
    format_literal,
    join_forms,
    mark_partial,
    render_yaml,
)


def render_snippet(forms: Sequence[InfrastructureEdits]) -> str:
    snippets = {f"the table's Type is {edits.resource_type}": _render_form(edits) for edits in forms}
    return join_forms(snippets, "#", separator="---")


def _render_form(edits: InfrastructureEdits) -> str:
    if edits.resource_type is TableResourceType.GLOBAL_TABLE:
        resources, warnings = _build_global_resources(edits), _iter_global_warnings(edits)
    else:
        resources, warnings = _build_regional_resources(edits), _iter_regional_warnings(edits)
    if not resources:
        return "\n".join(render_yaml(build_comments(*edits.warnings)))
    replacement_warning = "Edit the resources that you have. A new logical ID or Type replaces the table."
    comments = build_comments(replacement_warning, *edits.warnings, *warnings, *iter_deploy_steps(edits))
    return "\n".join(render_yaml(comments | resources))


def _iter_global_warnings(edits: InfrastructureEdits) -> Iterator[str]:
    if edits.switches_to_on_demand:
        yield from iter_seed_capacity_steps(edits, "SeedCapacity")
        yield "Then remove every ReadProvisionedThroughputSettings and WriteProvisionedThroughputSettings."
    if any(target.may_be_undeclared and target.scope.direction is READ for target in edits.targets):
        yield "Remove ReadCapacityUnits where auto scaling takes its place."
    if any(target.actions for target in edits.targets):
        yield "This resource cannot hold a schedule, so the scheduled actions stay outside the template."


def _iter_regional_warnings(edits: InfrastructureEdits) -> Iterator[str]:
    if edits.switches_to_on_demand:
        yield "Remove ProvisionedThroughput from the table and from each index."
        yield "Remove its scalable targets and scaling policies too: they outlive the switch."
    yield from iter_replica_warnings(edits)


def _build_regional_resources(edits: InfrastructureEdits) -> Block:
    settings: BlocksByIndex = defaultdict(dict)
    if edits.switches_to_on_demand:
        settings[None]["BillingMode"] = RawCode("PAY_PER_REQUEST")
    for scope, units in edits.capacities.items():
        throughput = settings[scope.index].setdefault("ProvisionedThroughput", {})
        throughput[f"{scope.direction.title()}CapacityUnits"] = units
    for scope, units in edits.on_demand_maximums.items():
        _set_on_demand_max(settings[scope.index], "OnDemandThroughput", scope, units)
    for index, mode in edits.insights_modes.items():
        settings[index] |= _build_insights_properties(mode)

    resources = _build_table_resource(edits.resource_type, _build_table_properties(settings))
    for target in edits.targets:
        resources |= _build_scaling_resources(edits.table, target)
    return resources


def _build_global_resources(edits: InfrastructureEdits) -> Block:
    """Return a GlobalTable resource.

    Write settings go on the table, and the others on this Region's replica.
    """
    shared_settings: BlocksByIndex = defaultdict(dict)
    replica_settings: BlocksByIndex = defaultdict(dict)

    def get_settings(scope: CapacityScope) -> Block:
        return (replica_settings if scope.direction is READ else shared_settings)[scope.index]

    if edits.switches_to_on_demand:
        shared_settings[None]["BillingMode"] = RawCode("PAY_PER_REQUEST")
    for scope, units in edits.capacities.items():
        get_settings(scope)["ReadProvisionedThroughputSettings"] = {"ReadCapacityUnits": units}
    for scope, units in edits.on_demand_maximums.items():
        _set_on_demand_max(
            get_settings(scope), f"{scope.direction.title()}OnDemandThroughputSettings", scope, units
        )
    for target in edits.targets:
        direction_name = target.scope.direction.title()
        scaling = _build_bounds_properties(target) | {
            "TargetTrackingScalingPolicyConfiguration": build_tracking_configuration(target.policy)
        }
        throughput = {f"{direction_name}CapacityAutoScalingSettings": scaling}
        get_settings(target.scope)[f"{direction_name}ProvisionedThroughputSettings"] = throughput
    for index, mode in edits.insights_modes.items():
        replica_settings[index] |= _build_insights_properties(mode)

    properties = _build_table_properties(shared_settings)
    if replica_settings:
        properties["Replicas"] = [
            {"Region": edits.table.ref.region} | _build_table_properties(replica_settings)
        ]
    return _build_table_resource(edits.resource_type, properties)


def _build_table_resource(resource_type: TableResourceType, properties: Block) -> Block:
    if not properties:
        return {}
    return {"YourTable": {"Type": RawCode(resource_type), "Properties": mark_partial(properties)}}


def _build_table_properties(settings: BlocksByIndex) -> Block:
    indexes = [{"IndexName": index} | index_settings for index, index_settings in settings.items() if index]
    return settings.get(None, {}) | ({"GlobalSecondaryIndexes": indexes} if indexes else {})


def _set_on_demand_max(settings: Block, property_name: str, scope: CapacityScope, units: int) -> None:
    name = f"Max{scope.direction.title()}RequestUnits"
    if units > 0:
        settings.setdefault(property_name, {})[name] = units
    else:
        settings |= build_comments(f"Remove {name} from {property_name}.")


def _build_insights_properties(mode: str) -> Block:
    return {"ContributorInsightsSpecification": {"Enabled": True, "Mode": RawCode(mode)}}


def _build_bounds_properties(target: ScalingEdit) -> Block:
    return {"MinCapacity": target.minimum, "MaxCapacity": target.maximum}


def _build_scaling_resources(table: Table, target: ScalingEdit) -> Block:
    scope = target.scope
    name = "".join(word.title() for word in (*get_identifier_parts(table, scope.index), scope.direction))
    properties = {
        "ServiceNamespace": RawCode("dynamodb"),
        "ResourceId": RawCode(f"!Sub {format_literal(format_resource_id('${YourTable}', scope.index))}"),
        "ScalableDimension": RawCode(format_scalable_dimension(scope)),
        **_build_bounds_properties(target),
    }
    if target.actions:
        properties["ScheduledActions"] = [
            {
                "ScheduledActionName": action.name,
                "Schedule": action.cron,
                "ScalableTargetAction": action.bounds,
            }
            for action in target.actions
        ]
    resources = {f"{name}Target": _build_scaling_resource("ScalableTarget", properties)}
    if target.declares_policy:
        target_reference = {"ScalingTargetId": RawCode(f"!Ref {name}Target")}
        policy = target_reference | build_policy_params(target.policy, scope)
        resources[f"{name}Policy"] = _build_scaling_resource("ScalingPolicy", policy)
    return resources


def _build_scaling_resource(resource_type: str, properties: Block) -> Block:
    return {"Type": RawCode(f"AWS::ApplicationAutoScaling::{resource_type}"), "Properties": properties}
