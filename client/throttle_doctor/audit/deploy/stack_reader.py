"""Reads a deployed CloudFormation stack, for comparison with a new template."""

from botocore.exceptions import ClientError

from throttle_doctor.audit.iac.declarations import CloudFormationStack
from throttle_doctor.audit.iac.source import parse_document
from throttle_doctor.aws.clients import Clients, get_error_code

# A stack with one of these statuses never had its resources, or no longer has them.
_EMPTY_STACK_STATUSES = ("REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE", "DELETE_COMPLETE")
_NO_ECHO_VALUE = "****"


def describe_stack(clients: Clients, stack_name: str) -> CloudFormationStack | None:
    """Return the deployed stack, or None if it does not exist or has no resources."""
    try:
        [stack] = clients.cloudformation.describe_stacks(StackName=stack_name)["Stacks"]
    except ClientError as error:
        if get_error_code(error) == "ValidationError" and "does not exist" in str(error):
            return None
        raise
    if stack["StackStatus"] in _EMPTY_STACK_STATUSES:
        return None

    _, partition, _, _, account, _ = stack["StackId"].split(":", 5)
    # The processed template is the output of SAM and other macros. botocore has already parsed a JSON body.
    response = clients.cloudformation.get_template(StackName=stack_name, TemplateStage="Processed")
    body: object = response["TemplateBody"]
    template = parse_document(body, f"The template of {stack_name}") if isinstance(body, str) else body
    parameter_values = {
        parameter["ParameterKey"]: parameter.get("ResolvedValue", parameter["ParameterValue"])
        for parameter in stack.get("Parameters", ())
    }
    pages = clients.cloudformation.get_paginator("list_stack_resources").paginate(StackName=stack_name)
    resources = (resource for page in pages for resource in page["StackResourceSummaries"])
    return CloudFormationStack(
        stack["StackName"],
        partition,
        account,
        template if isinstance(template, dict) else {},
        parameters={key: value for key, value in parameter_values.items() if value != _NO_ECHO_VALUE},
        physical_ids={
            resource["LogicalResourceId"]: resource["PhysicalResourceId"]
            for resource in resources
            if resource.get("PhysicalResourceId") and resource["ResourceStatus"] != "DELETE_COMPLETE"
        },
    )
