"""Steps that must precede a CloudFormation deploy, as comment lines. They apply to the CDK too."""

import shlex
from collections.abc import Iterator
from itertools import groupby

from throttle_doctor.formatting import escape_unprintable, format_list
from throttle_doctor.model.limits import READ
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.model.scaling import format_resource_id, format_scalable_dimension
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.remediation.infrastructure.edits import InfrastructureEdits


def iter_deploy_steps(edits: InfrastructureEdits) -> Iterator[str]:
    """Yield the steps that prevent a conflict with an existing scalable target or policy."""
    is_regional_resource = edits.resource_type is TableResourceType.TABLE
    if is_regional_resource and any(target.changes_policy and not target.is_new for target in edits.targets):
        yield "A second policy under another name is refused. Edit or import the one that exists."
    # A provisioned GlobalTable always declares its write scaling.
    undeclared_scopes = [
        target.scope
        for target in edits.targets
        if target.may_be_undeclared and (is_regional_resource or target.scope.direction is READ)
    ]
    if undeclared_scopes:
        yield "A deploy cannot add a scalable target that already exists, as it does after the commands."
        yield "If the target is new to your code, deregister it just before you deploy. Capacity stays"
        yield "as it is, but the target's policy and scheduled actions are deleted with it."
        yield from (f"  {_format_deregister_command(edits.table, scope)}" for scope in undeclared_scopes)


def iter_seed_capacity_steps(edits: InfrastructureEdits, property_name: str) -> Iterator[str]:
    """Yield the seed capacities that a GlobalTable needs before it switches to on-demand."""
    yield f"First deploy a {property_name} for each auto scaled capacity, or the switch cannot roll back:"
    for label, entries in groupby(edits.seed_capacities.items(), lambda entry: entry[0].resource_label):
        values = format_list([f"{units} for {scope.direction}s" for scope, units in entries])
        yield escape_unprintable(f"  {label}: {values}")


def _format_deregister_command(table: Table, scope: CapacityScope) -> str:
    options = {
        "--service-namespace": "dynamodb",
        "--resource-id": format_resource_id(table.name, scope.index),
        "--scalable-dimension": format_scalable_dimension(scope),
        "--region": table.ref.region,
    }
    arguments = shlex.join(argument for option in options.items() for argument in option)
    return escape_unprintable(f"aws application-autoscaling deregister-scalable-target {arguments}")
