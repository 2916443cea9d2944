"""Renders TypeScript snippets for the CDK's Table and TableV2 constructs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from throttle_doctor.model.limits import READ
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.model.table import CapacityScope, Table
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
    TypeScriptCall,
    build_comments,
    format_literal,
    join_forms,
    mark_partial,
    render_typescript,
)

_CONSTRUCT_NAMES = {TableResourceType.TABLE: "Table", TableResourceType.GLOBAL_TABLE: "TableV2"}


def render_snippet(forms: Sequence[InfrastructureEdits]) -> str:
    snippets = {
        f"the construct is dynamodb.{_CONSTRUCT_NAMES[edits.resource_type]}": _render_form(edits)
        for edits in forms
    }
    return join_forms(snippets, "//")


def _render_form(edits: InfrastructureEdits) -> str:
    if edits.resource_type is TableResourceType.GLOBAL_TABLE:
        statements, warnings = list(_render_global_table(edits)), _iter_global_warnings(edits)
    else:
        statements, warnings = list(_render_regional_table(edits)), _iter_regional_warnings(edits)
    replacement_warning = "Edit the construct that you have. A new ID or class replaces the table."
    notes = [replacement_warning, *edits.warnings, *warnings, *iter_deploy_steps(edits)]
    return "\n".join([*(f"// {note}" for note in (notes if statements else edits.warnings)), *statements])


def _iter_regional_warnings(edits: InfrastructureEdits) -> Iterator[str]:
    if edits.switches_to_on_demand:
        yield "Remove every readCapacity, writeCapacity and autoScale call, for the indexes too."
    yield from iter_replica_warnings(edits)


def _iter_global_warnings(edits: InfrastructureEdits) -> Iterator[str]:
    if edits.switches_to_on_demand:
        yield from iter_seed_capacity_steps(edits, "seedCapacity")
        yield "Then remove every readCapacity and writeCapacity, for the indexes and replicas too."
    if any(target.actions for target in edits.targets):
        yield "TableV2 cannot hold a schedule, so the scheduled actions stay outside the stack."
    if any(target.changes_policy and target.policy.scale_in_cooldown for target in edits.targets):
        yield "TableV2 has no cooldown prop. Set ScaleInCooldown with addPropertyOverride on its resource."


def _render_regional_table(edits: InfrastructureEdits) -> Iterator[str]:
    props: BlocksByIndex = defaultdict(dict)
    if edits.switches_to_on_demand:
        props[None]["billingMode"] = RawCode("dynamodb.BillingMode.PAY_PER_REQUEST")
    for scope, units in edits.capacities.items():
        props[scope.index][f"{scope.direction}Capacity"] = units
    for scope, units in edits.on_demand_maximums.items():
        props[scope.index] |= _build_on_demand_max_props(scope, units)
    for index, mode in edits.insights_modes.items():
        props[index] |= _build_insights_props(mode)

    yield from _render_constructs("Table", props)
    for target in edits.targets:
        yield from _render_scaling_calls(edits.table, target)


def _render_global_table(edits: InfrastructureEdits) -> Iterator[str]:
    """Yield TableV2 statements.

    Write settings go on the table. So do the others in the stack's Region, which `replicas` cannot list.
    """
    shared_props: BlocksByIndex = defaultdict(dict)
    replica_props: BlocksByIndex = defaultdict(dict)

    def get_props(scope: CapacityScope) -> Block:
        is_replica_setting = scope.direction is READ and not edits.is_stack_region
        return (replica_props if is_replica_setting else shared_props)[scope.index]

    for scope, units in edits.capacities.items():
        get_props(scope)["readCapacity"] = RawCode(f"dynamodb.Capacity.fixed({units})")
    for scope, units in edits.on_demand_maximums.items():
        get_props(scope).update(_build_on_demand_max_props(scope, units))
    for target in edits.targets:
        scaling = _build_bounds_props(target) | {"targetUtilizationPercent": target.policy.target}
        capacity = TypeScriptCall("dynamodb.Capacity.autoscaled(", scaling)
        get_props(target.scope)[f"{target.scope.direction}Capacity"] = capacity

    # TableV2 takes the base table's throughput as arguments of its billing mode.
    if edits.switches_to_on_demand or None in shared_props:
        mode = "onDemand" if edits.switches_to_on_demand or edits.table.on_demand else "provisioned"
        throughput = shared_props.pop(None, {})
        if throughput and (len(edits.table.resources) > 1 or edits.table.replica_regions):
            shared_props[None] = build_comments(
                "An index or replica with no value of its own can inherit this."
            )
        shared_props[None]["billing"] = TypeScriptCall(f"dynamodb.Billing.{mode}(", mark_partial(throughput))
    if not edits.is_stack_region:
        for index, mode in edits.insights_modes.items():
            replica_props[index] |= _build_insights_props(mode)
    elif None in edits.insights_modes:
        shared_props[None] |= _build_insights_props(edits.insights_modes[None])
    if replica_props:
        shared_props[None] |= _build_replica_props(edits.table, replica_props)
    yield from _render_constructs("TableV2", shared_props)
    if edits.is_stack_region:
        yield from _render_index_insights_overrides(edits)


def _render_index_insights_overrides(edits: InfrastructureEdits) -> Iterator[str]:
    """Yield property overrides, since TableV2 has no prop for an index's mode in the stack's Region."""
    modes = {index: mode for index, mode in edits.insights_modes.items() if index}
    if not modes:
        return
    yield "// TableV2 has no prop for this. Check the array indexes against the output of cdk synth."
    yield "const resource = table.node.defaultChild as dynamodb.CfnGlobalTable;"
    replica_index = len(edits.table.same_account_regions) - 1  # the stack's Region is synthesized last
    for position, resource in enumerate(edits.table.resources[1:]):
        if resource.index in modes:
            path = f"Replicas.{replica_index}.GlobalSecondaryIndexes.{position}"
            yield f"// Index {format_literal(resource.index)}"
            yield from _render_statement(
                f'resource.addPropertyOverride("{path}.ContributorInsightsSpecification", ',
                {"Enabled": True, "Mode": modes[resource.index]},
            )


def _build_replica_props(table: Table, props: BlocksByIndex) -> Block:
    indexes = {format_literal(index): index_props for index, index_props in props.items() if index}
    options = {"globalSecondaryIndexOptions": indexes} if indexes else {}
    warning = build_comments(
        "The stack's own Region cannot be listed here. For that one, set these on the table",
        "or the index itself, and give the other replicas values of their own.",
    )
    return warning | {"replicas": [{"region": table.ref.region} | props.get(None, {}) | options]}


def _render_constructs(construct_name: str, props: BlocksByIndex) -> Iterator[str]:
    if None in props:
        opening = f'const table = new dynamodb.{construct_name}(this, "YourTable", '
        yield from _render_statement(opening, mark_partial(props[None]))
    for index, index_props in props.items():
        if index:
            yield from _render_statement(
                "table.addGlobalSecondaryIndex(", {"indexName": index} | mark_partial(index_props)
            )


def _render_scaling_calls(table: Table, target: ScalingEdit) -> Iterator[str]:
    scope = target.scope
    first_word, *other_words = (*get_identifier_parts(table, scope.index), f"{scope.direction}s")
    name = first_word + "".join(word.title() for word in other_words)
    if scope.index:
        opening = (
            f"autoScaleGlobalSecondaryIndex{scope.direction.title()}Capacity({format_literal(scope.index)}, "
        )
    else:
        opening = f"autoScale{scope.direction.title()}Capacity("
    yield from _render_statement(f"const {name} = table.{opening}", _build_bounds_props(target))
    if target.declares_policy:
        yield from _render_statement(f"{name}.scaleOnUtilization(", _build_utilization_props(target))
    for action in target.actions:
        schedule = {"schedule": RawCode(f"appscaling.Schedule.expression({format_literal(action.cron)})")}
        bounds = {bound[0].lower() + bound[1:]: units for bound, units in action.bounds.items()}
        yield from _render_statement(
            f"{name}.scaleOnSchedule({format_literal(action.name)}, ", schedule | bounds
        )


def _build_utilization_props(target: ScalingEdit) -> Block:
    policy = target.policy
    props: Block = {"policyName": policy.name, "targetUtilizationPercent": policy.target}
    if policy.scale_in_cooldown:
        props["scaleInCooldown"] = RawCode(f"cdk.Duration.seconds({policy.scale_in_cooldown})")
    if policy.scale_out_cooldown:
        props["scaleOutCooldown"] = RawCode(f"cdk.Duration.seconds({policy.scale_out_cooldown})")
    if policy.scale_in_disabled:
        props["disableScaleIn"] = True
    return props


def _build_on_demand_max_props(scope: CapacityScope, units: int) -> Block:
    name = f"max{scope.direction.title()}RequestUnits"
    return {name: units} if units > 0 else build_comments(f"Remove {name}.")


def _build_insights_props(mode: str) -> Block:
    specification = {"enabled": True, "mode": RawCode(f"dynamodb.ContributorInsightsMode.{mode}")}
    return {"contributorInsightsSpecification": specification}


def _build_bounds_props(target: ScalingEdit) -> Block:
    return {"minCapacity": target.minimum, "maxCapacity": target.maximum}


def _render_statement(opening: str, props: Block) -> Iterator[str]:
    return render_typescript(TypeScriptCall(opening, props), suffix=";")
