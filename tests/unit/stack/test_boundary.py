import re

import pytest

from tests.support.paths import ROOT
from tests.support.stack_template import (
    BUS_ARN,
    HUB,
    LISTED_ACCOUNT,
    MEMBER_ACCOUNT,
    Template,
    build_spoke_template,
)

BOUNDARY = f"arn:aws:iam::{MEMBER_ACCOUNT}:policy/guardrails/boundary"
TEMPLATES = sorted(path.name for path in ROOT.glob("*.yaml"))


def list_role_boundaries(template):
    return [
        role.get("PermissionsBoundary") for role in template.find_resources_of_type("AWS::IAM::Role").values()
    ]


@pytest.mark.parametrize("name", TEMPLATES)
def test_roles_have_permissions_boundary_only_when_configured(name):
    bounded = Template(name, MEMBER_ACCOUNT, HubBusArn=BUS_ARN, PermissionsBoundary=BOUNDARY)
    declared = [
        resource for resource in bounded.source["Resources"].values() if resource["Type"] == "AWS::IAM::Role"
    ]
    assert list_role_boundaries(bounded) == [BOUNDARY] * len(declared)
    assert set(list_role_boundaries(Template(name, MEMBER_ACCOUNT, HubBusArn=BUS_ARN))) == {None}
    assert re.fullmatch(bounded.source["Parameters"]["PermissionsBoundary"]["AllowedPattern"], BOUNDARY)


def test_sam_generates_no_implicit_role():
    """SAM generates a role for a function without one, a deployment preference, and some event types."""
    resource_types = {
        resource["Type"] for resource in HUB.resources.values() if "Serverless" in resource["Type"]
    }
    assert resource_types == {"AWS::Serverless::Function", "AWS::Serverless::LayerVersion"}
    for function in HUB.find_resources_of_type("AWS::Serverless::Function").values():
        assert function["Role"].removesuffix(".Arn") in HUB.find_resources_of_type("AWS::IAM::Role")
        assert "DeploymentPreference" not in function | HUB.source["Globals"]["Function"]
        assert {event["Type"] for event in function["Events"].values()} <= {"DynamoDB", "Schedule", "SQS"}


@pytest.mark.parametrize("account", [MEMBER_ACCOUNT, LISTED_ACCOUNT])
def test_spoke_resolves_boundary_name_in_its_own_account(account):
    spoke = build_spoke_template(account, "us-east-2", PermissionsBoundary="guardrails/boundary")
    assert set(list_role_boundaries(spoke)) == {f"arn:aws:iam::{account}:policy/guardrails/boundary"}
