"""Describes the stack under test, from CloudFormation and CloudWatch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from throttle_doctor.api.deployed_stack import DeployedStack
from throttle_doctor.aws.clients import Clients
from throttle_doctor.model.level import Level
from throttle_doctor.model.owner import parse_tag_keys
from throttle_doctor.storage.incident_store import IncidentStore

if TYPE_CHECKING:
    from types_boto3_cloudwatch.type_defs import CompositeAlarmTypeDef, MetricAlarmTypeDef


@dataclass(frozen=True)
class StackDescription:
    clients: Clients
    store: IncidentStore
    name: str
    account: str
    parameters: dict[str, str]
    resources: dict[str, str]  # physical ids, keyed by the logical ids in template.yaml
    alarms: dict[str, MetricAlarmTypeDef]  # every metric alarm in the Region, keyed by name
    composite_alarms: list[CompositeAlarmTypeDef]

    @property
    def region(self) -> str:
        return self.clients.region

    @property
    def is_hub(self) -> bool:
        return "SpokeBus" in self.resources

    @property
    def min_severity(self) -> Level:
        return Level(self.parameters["MinSeverity"])

    @property
    def team_tags(self) -> tuple[str, ...]:
        return parse_tag_keys(self.parameters["TeamTags"])

    def find_alarm(self, logical_id: str) -> MetricAlarmTypeDef | None:
        return self.alarms.get(self.resources.get(logical_id, ""))

    def build_queue_arn(self, name: str) -> str:
        partition = self.resources["AlertsTopic"].split(":")[1]
        return f"arn:{partition}:sqs:{self.region}:{self.account}:{name}"


def describe_stack(deployed_stack: DeployedStack, name_or_id: str) -> StackDescription:
    clients = deployed_stack.clients
    resources = clients.cloudformation.describe_stack_resources(StackName=name_or_id)["StackResources"]
    paginator = clients.cloudwatch.get_paginator("describe_alarms")
    pages = list(paginator.paginate(AlarmTypes=["MetricAlarm", "CompositeAlarm"]))
    return StackDescription(
        clients=clients,
        store=deployed_stack.store,
        name=resources[0]["StackName"],
        account=deployed_stack.account,
        parameters=deployed_stack.parameters,
        resources={
            resource["LogicalResourceId"]: resource.get("PhysicalResourceId", "") for resource in resources
        },
        alarms={alarm["AlarmName"]: alarm for page in pages for alarm in page.get("MetricAlarms", ())},
        composite_alarms=[alarm for page in pages for alarm in page.get("CompositeAlarms", ())],
    )
