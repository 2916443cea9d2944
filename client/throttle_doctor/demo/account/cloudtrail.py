"""Mock CloudTrail event history, including the reads and auto scaling calls that dominate a real one."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta

from throttle_doctor.demo.account.autoscaling import build_target_identifier
from throttle_doctor.demo.account.cloudwatch import MockCloudWatch
from throttle_doctor.demo.account.responses import Json, build_client_error, build_page
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, CloudTrailEvent, SettingAssignment
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.table import Table

DELIVERY_DELAY = timedelta(minutes=5)

USER_AGENTS = {
    ChangeTool.CLOUDFORMATION: "cloudformation.amazonaws.com",
    ChangeTool.TERRAFORM: (
        "APN/1.0 HashiCorp/1.0 Terraform/1.9.5 terraform-provider-aws/6.46.0 aws-sdk-go-v2/1.39"
    ),
    ChangeTool.PULUMI: "APN/1.0 Pulumi/1.0 Pulumi-Aws/7.8.0 terraform-provider-aws/dev aws-sdk-go-v2/1.39",
    ChangeTool.CONSOLE: "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7)",
    ChangeTool.CLI: "aws-cli/2.31.4 md/awscrt#0.27.6 Botocore/2.0",
    ChangeTool.SDK: "Boto3/1.43.0 Botocore/1.43.0",
    None: "unknown",
}
_SCALING_ROLE = "AWSServiceRoleForApplicationAutoScaling_DynamoDBTable"
_SCALING_USER_AGENT = "dynamodb.application-autoscaling.amazonaws.com"
_EVENT_SOURCES = {
    "UpdateTable": "dynamodb",
    "DescribeTable": "dynamodb",
    "RegisterScalableTarget": "autoscaling",
}


class MockCloudTrail:
    def __init__(self, cloudwatch: MockCloudWatch) -> None:
        self._cloudwatch = cloudwatch  # provides the clock, if delays are enabled
        self.records: dict[str, list[Json]] = {}  # by the table whose scenario produced them

    def load_evidence(self, evidence: Evidence) -> None:
        table = evidence.table
        self.records[table.name] = [
            *(
                _build_record(table, event, USER_AGENTS[event.tool])
                for event in evidence.attribution.cloudtrail_events
            ),
            *_iter_auto_scaling_records(evidence),
            _build_record(
                table, CloudTrailEvent("DescribeTable", table.name, evidence.period.start, "monitoring"), ""
            ),
        ]

    def lookup_events(self, params: Json) -> Json:
        attributes = params.get("LookupAttributes", [])
        if len(attributes) > 1:
            raise build_client_error("InvalidLookupAttributesException", "LookupEvents")
        delays = self._cloudwatch.delays
        end = min(params["EndTime"], delays.now() - DELIVERY_DELAY) if delays else params["EndTime"]
        events = (_to_lookup_event(record) for records in self.records.values() for record in records)
        matching_events = [
            event
            for event in events
            if params["StartTime"] <= event["EventTime"] <= end
            and all(
                event.get(attribute["AttributeKey"]) == attribute["AttributeValue"]
                for attribute in attributes
            )
        ]
        matching_events.sort(key=lambda event: event["EventTime"], reverse=True)
        return build_page("Events", matching_events, params, 50)


def _build_record(table: Table, event: CloudTrailEvent, user_agent: str) -> Json:
    source = _EVENT_SOURCES.get(event.name, "lambda")
    role = f"arn:{table.partition}:sts::{table.ref.account}:assumed-role/{event.principal}"
    identity = {"type": "AssumedRole", "arn": f"{role}/{event.session or 'session'}"}
    if user_agent.endswith(".amazonaws.com"):
        identity["invokedBy"] = user_agent
    parameters = {"tableName": table.name} if source == "dynamodb" else {}
    if source == "lambda":
        parameters = {"functionName": event.resource, "s3Bucket": "artifacts", "s3Key": "code.zip"}
    for assignment in event.assignments:
        _apply_assignment(parameters, assignment, table)
    return {
        "userIdentity": identity,
        "eventTime": event.at.isoformat().replace("+00:00", "Z"),
        "eventSource": f"{source}.amazonaws.com",
        "eventName": event.name,
        "sourceIPAddress": "192.0.2.1",
        "userAgent": user_agent,
        "requestParameters": parameters,
    }


def _to_lookup_event(record: Json) -> Json:
    return {
        "EventName": record["eventName"],
        "EventSource": record["eventSource"],
        "EventTime": datetime.fromisoformat(record["eventTime"]),
        "CloudTrailEvent": json.dumps(record),
    }


def _iter_auto_scaling_records(evidence: Evidence) -> Iterator[Json]:
    table = evidence.table
    for activity in evidence.scaling_activities:
        if activity.by_auto_scaling and activity.units:
            assignments = (SettingAssignment(AssignedSetting.CAPACITY, activity.units, activity.scope),)
            event = CloudTrailEvent(
                "UpdateTable", table.name, activity.at, _SCALING_ROLE, assignments=assignments
            )
            failure = {"errorCode": "LimitExceededException"} if activity.rejection_reason else {}
            yield _build_record(table, event, _SCALING_USER_AGENT) | failure


def _apply_assignment(parameters: Json, assignment: SettingAssignment, table: Table) -> None:
    """Add `assignment` to the request `parameters`. CloudTrail spells parameter names in lower camel case."""
    setting, value, scope = assignment.setting, assignment.value, assignment.scope
    if not scope:
        parameters["billingMode"] = "PAY_PER_REQUEST" if value else "PROVISIONED"
        return
    if setting in (AssignedSetting.MINIMUM, AssignedSetting.MAXIMUM, AssignedSetting.SUSPENDED):
        parameters |= {
            name[0].lower() + name[1:]: field_value
            for name, field_value in build_target_identifier(table, scope).items()
        }
    elif scope.index:
        verb = "update" if setting is not AssignedSetting.INDEX_EXISTS else "create" if value else "delete"
        update = {"indexName": scope.index}
        parameters.setdefault("globalSecondaryIndexUpdates", []).append({verb: update})
        parameters = update
    match setting:
        case AssignedSetting.CAPACITY:
            parameters.setdefault("provisionedThroughput", {})[f"{scope.direction}CapacityUnits"] = value
        case AssignedSetting.ON_DEMAND_MAX:
            name = f"max{scope.direction.title()}RequestUnits"
            parameters.setdefault("onDemandThroughput", {})[name] = value
        case AssignedSetting.MINIMUM:
            parameters["minCapacity"] = value
        case AssignedSetting.MAXIMUM:
            parameters["maxCapacity"] = value
        case AssignedSetting.SUSPENDED:
            parameters["suspendedState"] = {"dynamicScalingOutSuspended": bool(value)}
