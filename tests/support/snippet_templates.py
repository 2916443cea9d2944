"""Splits snippets into their forms, and embeds a CloudFormation snippet in a minimal valid template."""

import json
import re
from typing import NamedTuple

from cfnlint.decode import cfn_yaml

from tests.support.change_cases import CASES, MULTI_ACCOUNT_CASE, with_resource_type
from throttle_doctor.model.changes import SwitchToOnDemand
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.remediation.infrastructure import render_snippets

KEY_SCHEMA = [{"AttributeName": "id", "KeyType": "HASH"}]


class SnippetForm(NamedTuple):
    """The CloudFormation and CDK code for one case and one resource type."""

    changes: object
    evidence: object
    resource_type: TableResourceType
    cloudformation: str
    cdk: str


def split_forms(snippet):
    """Return the code before the first heading of `snippet`, and each form's code by its condition."""
    shared_code, *parts = re.split(r"^(?:---\n)?(?:#|//) === If (.+) ===\n", snippet, flags=re.MULTILINE)
    return shared_code, dict(zip(parts[::2], parts[1::2], strict=True))


def iter_snippet_forms():
    """Yield a name and a SnippetForm for each case and resource type, with and without a known stack."""
    for name, (changes, evidence) in (CASES | {"multi-account": MULTI_ACCOUNT_CASE}).items():
        snippets = render_snippets(changes, evidence)
        _, templates = split_forms(snippets.cloudformation)
        _, constructs = split_forms(snippets.cdk)
        for (condition, template), cdk in zip(templates.items(), constructs.values(), strict=True):
            resource_type = TableResourceType(condition.split()[-1])
            form_name = f"{name} as {resource_type.rpartition(':')[2]}"
            yield form_name, SnippetForm(changes, evidence, resource_type, template, cdk)

            stack_evidence = with_resource_type(evidence, resource_type)
            known = render_snippets(changes, stack_evidence)
            if known.cdk != cdk.rstrip():
                form = SnippetForm(changes, stack_evidence, resource_type, known.cloudformation, known.cdk)
                yield f"{form_name} in the stack Region", form


def parse_snippet(snippet):
    return json.loads(json.dumps(cfn_yaml.loads(snippet)))


def is_on_demand(changes, evidence):
    return evidence.table.on_demand or SwitchToOnDemand() in changes.all_changes


def build_template(form):
    table, on_demand = form.evidence.table, is_on_demand(form.changes, form.evidence)
    is_global_resource = form.resource_type is TableResourceType.GLOBAL_TABLE
    if on_demand:
        throughput = {}
    elif is_global_resource:
        tracking = {"TargetTrackingScalingPolicyConfiguration": {"TargetValue": 70}}
        scaling = {"WriteCapacityAutoScalingSettings": {"MinCapacity": 1, "MaxCapacity": 2} | tracking}
        throughput = {"WriteProvisionedThroughputSettings": scaling}
    else:
        throughput = {"ProvisionedThroughput": {"ReadCapacityUnits": 1, "WriteCapacityUnits": 1}}
    properties = {
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "KeySchema": KEY_SCHEMA,
        "BillingMode": "PAY_PER_REQUEST" if on_demand else "PROVISIONED",
        "GlobalSecondaryIndexes": [
            {"IndexName": resource.index, "KeySchema": KEY_SCHEMA, "Projection": {"ProjectionType": "ALL"}}
            | throughput
            for resource in table.resources[1:]
        ],
        **throughput,
    }
    if is_global_resource:
        properties["Replicas"] = [{"Region": region} for region in (table.ref.region, *table.replica_regions)]
        properties["StreamSpecification"] = {"StreamViewType": "NEW_AND_OLD_IMAGES"}
    resources = {"YourTable": {"Type": form.resource_type, "Properties": properties}}
    return {"Resources": _merge_nested(resources, parse_snippet(form.cloudformation))}


def _merge_nested(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merge_nested(old.get(name), value) for name, value in new.items()}
    if isinstance(old, list):
        return list(_merge_nested(_index_by_name(old), _index_by_name(new)).values())
    return old if new is None else new


def _index_by_name(entries):
    return {entry.get("IndexName") or entry["Region"]: entry for entry in entries}
