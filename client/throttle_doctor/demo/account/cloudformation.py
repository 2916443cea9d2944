"""Mock CloudFormation for the stacks that manage the monitored tables."""

from throttle_doctor.demo.account.responses import Json, build_client_error


class MockCloudFormation:
    def __init__(self) -> None:
        self.resources: dict[str, Json] = {}  # by physical id

    def put_table(self, name: str, stack: str | None) -> None:
        if stack is None:
            self.resources.pop(name, None)
            return
        self.resources[name] = {
            "StackName": stack,
            "PhysicalResourceId": name,
            "ResourceType": "AWS::DynamoDB::Table",
            "ResourceStatus": "CREATE_COMPLETE",
        }

    def describe_stack_resources(self, params: Json) -> Json | None:
        """Return None without `PhysicalResourceId`: the call may be for Throttle Doctor's own stack."""
        if "PhysicalResourceId" not in params:
            return None
        matching_resource = self.resources.get(params["PhysicalResourceId"])
        if matching_resource is None:
            raise build_client_error("ValidationError", "DescribeStackResources")
        stack = matching_resource["StackName"]
        return {
            "StackResources": [
                resource for resource in self.resources.values() if resource["StackName"] == stack
            ]
        }
