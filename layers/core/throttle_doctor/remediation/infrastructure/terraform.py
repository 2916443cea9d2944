"""Renders HCL snippets for the AWS provider's resources, for Terraform and OpenTofu."""

from collections import defaultdict
from collections.abc import Iterator

from throttle_doctor.model.scaling import (
    format_resource_id,
    format_scalable_dimension,
    format_utilization_metric,
)
from throttle_doctor.model.table import CapacityScope, Table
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
    join_forms,
    mark_partial,
    render_hcl,
)


def render_snippet(edits: InfrastructureEdits) -> str:
    replacement_warning = "Edit the resources that you have. A new address replaces the table."
    blocks = build_comments(replacement_warning, *edits.warnings, *_iter_warnings(edits))
    for target in edits.targets:
        blocks |= _build_scaling_resources(edits.table, target)
    blocks |= _build_imports(edits)
    for index, mode in edits.insights_modes.items():
        blocks |= _build_insights_resource(edits.table, index, mode)

    # Nothing in AWS shows how an index is declared, and one table must not mix the two forms.
    inline_form, separate_form = _build_inline_form(edits), _build_separate_form(edits)
    if inline_form == separate_form:
        return _render_blocks(blocks | inline_form)
    forms = {
        "the indexes are global_secondary_index blocks in the table": _render_blocks(inline_form),
        "each index is an aws_dynamodb_global_secondary_index resource": _render_blocks(separate_form),
    }
    return f"{_render_blocks(blocks)}\n\n{join_forms(forms, '#')}"


def _render_blocks(blocks: Block) -> str:
    return "\n".join(render_hcl(blocks))


def _iter_warnings(edits: InfrastructureEdits) -> Iterator[str]:
    if edits.switches_to_on_demand:
        yield "Remove read_capacity and write_capacity from the table and from each index."
        if len(edits.table.resources) > 1:
            yield "From an aws_dynamodb_global_secondary_index, remove provisioned_throughput."
        yield "Remove the table's aws_appautoscaling resources too: they outlive the switch."
    if any(target.changes_policy and not target.is_new for target in edits.targets):
        yield "A second policy under another name is refused. Edit the one that exists, or use its name."
    yield from iter_replica_warnings(edits)


def _build_inline_form(edits: InfrastructureEdits) -> Block:
    """Return the table resource, with its indexes as global_secondary_index blocks."""
    settings = _build_throughput_arguments(edits, has_index_resources=False)
    table = settings.pop(None, {})
    if settings:
        table["global_secondary_index"] = [
            {"name": name} | mark_partial(index_settings) for name, index_settings in settings.items()
        ]
    scopes = [target.scope for target in edits.targets]
    ignored_attributes = [f"{scope.direction}_capacity" for scope in scopes if not scope.index]
    if any(scope.index for scope in scopes):
        comment = "Indexes can only be ignored together, so take that entry out to change one."
        table |= _build_lifecycle([*ignored_attributes, "global_secondary_index"], comment)
    else:
        table |= _build_lifecycle(ignored_attributes)
    return _build_table_resource(table)


def _build_separate_form(edits: InfrastructureEdits) -> Block:
    """Return the table resource, and an aws_dynamodb_global_secondary_index for each changed index."""
    settings = _build_throughput_arguments(edits, has_index_resources=True)
    ignored_attributes = defaultdict(list)
    for scope in (target.scope for target in edits.targets):
        attribute = f"{scope.direction}_capacity"
        ignored_attributes[scope.index].append(
            f"provisioned_throughput[0].{attribute}_units" if scope.index else attribute
        )
    for index, attributes in ignored_attributes.items():
        settings[index] |= _build_lifecycle(attributes)

    blocks = _build_table_resource(settings.pop(None, {}))
    for index, arguments in settings.items():
        name = "_".join(get_identifier_parts(edits.table, index))
        blocks |= _build_resource(
            "dynamodb_global_secondary_index", name, {"index_name": index} | mark_partial(arguments)
        )
    return blocks


def _build_throughput_arguments(edits: InfrastructureEdits, *, has_index_resources: bool) -> BlocksByIndex:
    settings: BlocksByIndex = defaultdict(dict)
    if edits.switches_to_on_demand:
        settings[None]["billing_mode"] = "PAY_PER_REQUEST"
    for scope, units in edits.capacities.items():
        if scope.index and has_index_resources:
            capacities = settings[scope.index].setdefault("provisioned_throughput", {})
            capacities[f"{scope.direction}_capacity_units"] = units
        else:
            settings[scope.index][f"{scope.direction}_capacity"] = units
    for scope, units in edits.on_demand_maximums.items():
        maximums = settings[scope.index].setdefault("on_demand_throughput", {})
        maximums[f"max_{scope.direction}_request_units"] = units
    return settings


def _build_table_resource(arguments: Block) -> Block:
    return _build_resource("dynamodb_table", "your_table", mark_partial(arguments)) if arguments else {}


def _build_lifecycle(ignored_attributes: list[str], *comment_lines: str) -> Block:
    if not ignored_attributes:
        return {}
    comments = build_comments(
        "Add these, or each apply resets the capacity that auto scaling has set.", *comment_lines
    )
    return {"lifecycle": comments | {"ignore_changes": RawCode(f"[{', '.join(ignored_attributes)}]")}}


def _build_imports(edits: InfrastructureEdits) -> Block:
    """Return import blocks for the targets that may exist outside the state.

    A policy needs none, since PutScalingPolicy overwrites one with the same name.
    """
    imports = [
        {
            "to": RawCode(f"aws_appautoscaling_target.{_format_target_name(edits.table, scope)}"),
            "id": "/".join(
                [
                    "dynamodb",
                    format_resource_id(edits.table.name, scope.index),
                    format_scalable_dimension(scope),
                ]
            ),
        }
        for scope in (target.scope for target in edits.targets if target.may_be_undeclared)
    ]
    comments = build_comments(
        "An apply can fail to add a scalable target that already exists, as it does after the commands.",
        "Import it in the root module, unless it does not exist yet or is already in your state.",
    )
    return comments | {"import": imports} if imports else {}


def _format_target_name(table: Table, scope: CapacityScope) -> str:
    return "_".join([*get_identifier_parts(table, scope.index), f"{scope.direction}s"])


def _build_scaling_resources(table: Table, target: ScalingEdit) -> Block:
    scope = target.scope
    name = _format_target_name(table, scope)
    identity = {"service_namespace": "dynamodb", "scalable_dimension": format_scalable_dimension(scope)}
    bounds: Block = {"min_capacity": target.minimum, "max_capacity": target.maximum}
    if target.actions:
        comment = build_comments("The schedule moves these, and an apply would put them back.")
        bounds["lifecycle"] = comment | {"ignore_changes": RawCode("[min_capacity, max_capacity]")}
    resource = {"resource_id": format_resource_id(table.name, scope.index)}
    blocks = _build_resource("appautoscaling_target", name, identity | resource | bounds)

    # The reference makes Terraform create the target first.
    identity["resource_id"] = RawCode(f"aws_appautoscaling_target.{name}.resource_id")
    if target.declares_policy:
        blocks |= _build_resource("appautoscaling_policy", name, identity | _build_policy_arguments(target))
    for action, name_suffix in zip(target.actions, ("before_peak", "after_peak"), strict=False):
        action_bounds = {
            bound.replace("Capacity", "_capacity").lower(): units for bound, units in action.bounds.items()
        }
        settings = {"name": action.name, "schedule": action.cron, "scalable_target_action": action_bounds}
        blocks |= _build_resource(
            "appautoscaling_scheduled_action", f"{name}_{name_suffix}", identity | settings
        )
    return blocks


def _build_policy_arguments(target: ScalingEdit) -> Block:
    policy = target.policy
    optional_arguments = {
        "scale_in_cooldown": policy.scale_in_cooldown,
        "scale_out_cooldown": policy.scale_out_cooldown,
        "disable_scale_in": policy.scale_in_disabled,
    }
    return {
        "name": policy.name,
        "policy_type": "TargetTrackingScaling",
        "target_tracking_scaling_policy_configuration": {
            "target_value": policy.target,
            **{name: value for name, value in optional_arguments.items() if value},
            "predefined_metric_specification": {
                "predefined_metric_type": format_utilization_metric(target.scope)
            },
        },
    }


def _build_insights_resource(table: Table, index: str | None, mode: str) -> Block:
    settings = {"table_name": table.name} | ({"index_name": index} if index else {}) | {"mode": mode}
    return _build_resource(
        "dynamodb_contributor_insights", "_".join(get_identifier_parts(table, index)), settings
    )


def _build_resource(resource_type: str, name: str, settings: Block) -> Block:
    return {f'resource "aws_{resource_type}" "{name}"': settings}
