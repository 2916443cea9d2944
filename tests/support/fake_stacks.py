"""Fake deployed stacks, and CloudFormation's responses about them."""

from dataclasses import dataclass, field

from botocore.exceptions import ClientError


@dataclass
class FakeStack:
    template: dict | str  # botocore parses JSON, and leaves YAML as text
    tables: dict = field(default_factory=dict)  # table names by logical ID
    parameters: dict = field(default_factory=dict)
    status: str = "UPDATE_COMPLETE"


def build_stack_response(stacks, operation, name):
    if name not in stacks:
        error = {"Code": "ValidationError", "Message": f"Stack with id {name} does not exist"}
        raise ClientError({"Error": error}, operation)
    stack = stacks[name]
    description = {
        "StackName": name,
        "StackId": f"arn:aws:cloudformation:eu-west-1:111122223333:stack/{name}/0",
        "StackStatus": stack.status,
        "Parameters": [
            {"ParameterKey": key, "ParameterValue": value} for key, value in stack.parameters.items()
        ],
    }
    resources = [
        {"LogicalResourceId": logical_id, "PhysicalResourceId": table, "ResourceStatus": "CREATE_COMPLETE"}
        for logical_id, table in stack.tables.items()
    ]
    return {
        "DescribeStacks": {"Stacks": [description]},
        "GetTemplate": {"TemplateBody": stack.template},
        "ListStackResources": {"StackResourceSummaries": resources},
    }[operation]
