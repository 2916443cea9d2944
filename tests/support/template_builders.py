"""Builders for CloudFormation templates and their resources."""

from tests.support.paths import FIXTURES

GENERATED_DIRECTORY = FIXTURES / "iac/generated"

INDEX_RESOURCE_ID = "table/${Orders}/index/by-status"
SUSPENDED_SCALE_OUT = {"SuspendedState": {"DynamicScalingOutSuspended": True}}


def build_template(*resources, **sections):
    return {
        "Resources": {name: body for resource in resources for name, body in resource.items()},
        **sections,
    }


def _build_key_schema(name):
    return [{"AttributeName": name, "KeyType": "HASH"}]


def _build_throughput(read, write):
    return {"ProvisionedThroughput": {"ReadCapacityUnits": read, "WriteCapacityUnits": write}}


def build_table(
    read=100, write=100, *, name="orders", key="pk", indexes=(), logical_id="Orders", **overrides
):
    properties = {
        "KeySchema": _build_key_schema(key),
        **({} if "BillingMode" in overrides else _build_throughput(read, write)),
        **overrides,
    }
    properties |= {"TableName": name} if name else {}
    properties |= {"GlobalSecondaryIndexes": list(indexes)} if indexes else {}
    return {logical_id: {"Type": "AWS::DynamoDB::Table", "Properties": properties}}


def build_on_demand_table(max_writes=None, **overrides):
    return build_table(BillingMode="PAY_PER_REQUEST", **build_on_demand_throughput(max_writes), **overrides)


def build_on_demand_throughput(max_writes):
    return {"OnDemandThroughput": {"MaxWriteRequestUnits": max_writes}} if max_writes else {}


def build_index(write=None, *, name="by-status", projection="ALL", **overrides):
    schema = {
        "IndexName": name,
        "KeySchema": _build_key_schema("status"),
        "Projection": {"ProjectionType": projection},
    }
    return schema | (_build_throughput(100, write) if write else {}) | overrides


def build_write_scaling(minimum, maximum, *, resource_id="table/${Orders}", has_policy=True, **overrides):
    """Return a scalable target for writes, with a target tracking policy if `has_policy` is set."""
    resource_type = "index" if "/index/" in resource_id else "table"
    target = {
        "ServiceNamespace": "dynamodb",
        "ResourceId": {"Fn::Sub": resource_id},
        "ScalableDimension": f"dynamodb:{resource_type}:WriteCapacityUnits",
        "MinCapacity": minimum,
        "MaxCapacity": maximum,
    }
    metric = {"PredefinedMetricType": "DynamoDBWriteCapacityUtilization"}
    tracking = {
        "ScalingTargetId": {"Ref": f"{resource_type}Target"},
        "TargetTrackingScalingPolicyConfiguration": {
            "TargetValue": 70,
            "PredefinedMetricSpecification": metric,
        },
    }
    service = "AWS::ApplicationAutoScaling"
    resources = {
        f"{resource_type}Target": {"Type": f"{service}::ScalableTarget", "Properties": target | overrides}
    }
    if has_policy:
        resources[f"{resource_type}Policy"] = {"Type": f"{service}::ScalingPolicy", "Properties": tracking}
    return resources
