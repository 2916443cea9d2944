"""Renders infrastructure-as-code snippets for a remedy, so that the next deployment does not revert it."""

from throttle_doctor.model.changes import ChangeSet
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.model.remedy import InfrastructureSnippets
from throttle_doctor.remediation.infrastructure import cdk, cloudformation, terraform
from throttle_doctor.remediation.infrastructure.edits import build_edits, select_declarable_changes


def render_snippets(changes: ChangeSet, evidence: Evidence) -> InfrastructureSnippets | None:
    """Return the CloudFormation, CDK and Terraform snippets, or None if no change belongs in code."""
    if not select_declarable_changes(changes):
        return None
    edits_by_type = {
        resource_type: build_edits(changes, evidence, resource_type) for resource_type in TableResourceType
    }
    forms = [edits_by_type[resource_type] for resource_type in _list_possible_resource_types(evidence)]
    return InfrastructureSnippets(
        cloudformation.render_snippet(forms),
        cdk.render_snippet(forms),
        # Terraform declares auto scaling in separate resources, as AWS::DynamoDB::Table does.
        terraform.render_snippet(edits_by_type[TableResourceType.TABLE]),
    )


def _list_possible_resource_types(evidence: Evidence) -> list[TableResourceType]:
    """Return the table's type in its stack or, if that is unknown, both types with the likelier first."""
    if evidence.ownership and evidence.ownership.resource_type:
        return [evidence.ownership.resource_type]
    if evidence.table.replica_regions:
        return [TableResourceType.GLOBAL_TABLE, TableResourceType.TABLE]
    return [TableResourceType.TABLE, TableResourceType.GLOBAL_TABLE]
