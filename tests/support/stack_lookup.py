"""Stubs the DescribeStacks call that finds the deployed stack.

moto's CloudFormation needs packages that the project does not install.
"""

from unittest import mock

from botocore.client import BaseClient
from botocore.exceptions import ClientError

from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME


def stub_stack_lookup(table_name, account=ACCOUNT, outputs=None, parameters=None):
    """Return a patch under which the only stack is Throttle Doctor's, with findings table `table_name`."""
    outputs = {"FindingsTableName": table_name, **(outputs or {})}
    description = {
        "StackId": f"arn:aws:cloudformation:{REGION}:{account}:stack/{DEFAULT_STACK_NAME}/1",
        "Outputs": [{"OutputKey": key, "OutputValue": value} for key, value in outputs.items()],
        "Parameters": [
            {"ParameterKey": key, "ParameterValue": value} for key, value in (parameters or {}).items()
        ],
    }
    make_api_call = BaseClient._make_api_call

    def intercept_call(client, operation, params):
        if operation != "DescribeStacks":
            return make_api_call(client, operation, params)
        if params["StackName"] != DEFAULT_STACK_NAME:
            raise ClientError({"Error": {"Code": "ValidationError"}}, operation)
        return {"Stacks": [description]}

    return mock.patch.object(BaseClient, "_make_api_call", intercept_call)
