"""Builds scenarios, fleets, templates and logs of a given size."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, cycle

import yaml

from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.model.limits import WRITE, Direction
from throttle_doctor.model.table import CapacityScope

THROTTLING_SCENARIO_NAMES = [name for name in SCENARIOS if name not in ("healthy", "decrease-quota")]


def build_index_names(gsi_count: int) -> tuple[str, ...]:
    return ("by-status", *(f"by-field-{index}" for index in range(1, gsi_count)))


def list_scopes(gsi_count: int) -> list[CapacityScope]:
    return [
        CapacityScope(index, direction)
        for index in (None, *build_index_names(gsi_count))
        for direction in Direction
    ]


def build_demo_scenario(name: str) -> Scenario:
    """Return the demo scenario `name`, on a table with two GSIs."""
    return replace(SCENARIOS[name], indexes=build_index_names(2))


def build_overload_scenario(gsi_count: int, minutes: int = 50) -> Scenario:
    """Return the worst case for `gsi_count`: every scope is throttled at its auto scaling maximum."""
    load = ScriptedLoad({START: 240, -minutes: 650}, capacity=400, scaling=(100, 400))
    return Scenario(
        loads=dict.fromkeys(list_scopes(gsi_count), load),
        indexes=build_index_names(gsi_count),
        minutes=minutes + 200,
    )


def build_chronic_scenario(gsi_count: int = 2, includes_all_scopes: bool = False) -> Scenario:
    """Return a scenario that throttles for the whole history: base table writes, or all scopes."""
    throttled_scopes = list_scopes(gsi_count) if includes_all_scopes else [CapacityScope(None, WRITE)]
    loads = dict.fromkeys(throttled_scopes, ScriptedLoad(650, capacity=400))
    # Without burst capacity, minute 1 throttles.
    return Scenario(loads=loads, indexes=build_index_names(gsi_count), burst_seconds=0)


def build_fleet(table_count: int, throttled_count: int = 0, on_demand: bool = True) -> dict[str, Scenario]:
    scaled_loads = dict.fromkeys(list_scopes(2), ScriptedLoad(60, capacity=100, scaling=(50, 1_000)))
    healthy = Scenario(
        loads={} if on_demand else scaled_loads, indexes=build_index_names(2), on_demand=on_demand
    )
    throttling_scenarios = cycle(map(build_demo_scenario, THROTTLING_SCENARIO_NAMES))
    return {
        f"table-{index:04}": next(throttling_scenarios) if index < throttled_count else healthy
        for index in range(table_count)
    }


def build_template(table_count: int) -> str:
    """Return a CloudFormation YAML template. Each table has two GSIs and auto scaling: five resources."""
    throughput = {"ReadCapacityUnits": 100, "WriteCapacityUnits": {"Ref": "Writes"}}
    resources: dict[str, object] = {}
    for index in range(table_count):
        shared_properties = {
            "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
            "ProvisionedThroughput": throughput,
        }
        indexes = [
            shared_properties | {"IndexName": name, "Projection": {"ProjectionType": "ALL"}}
            for name in build_index_names(2)
        ]
        table = shared_properties | {"TableName": f"table-{index:04}", "GlobalSecondaryIndexes": indexes}
        resources[f"Table{index}"] = {"Type": "AWS::DynamoDB::Table", "Properties": table}
        for direction_name in ("Read", "Write"):
            resources |= _build_auto_scaling(f"Table{index}", direction_name)
    document = {"Parameters": {"Writes": {"Type": "Number", "Default": 50}}, "Resources": resources}
    return yaml.safe_dump(json.loads(json.dumps(document)))  # the JSON round trip prevents YAML aliases


def _build_auto_scaling(table: str, direction_name: str) -> dict[str, object]:
    target = {
        "ServiceNamespace": "dynamodb",
        "ResourceId": {"Fn::Sub": f"table/${{{table}}}"},
        "ScalableDimension": f"dynamodb:table:{direction_name}CapacityUnits",
        "MinCapacity": 50,
        "MaxCapacity": 1_000,
    }
    metric = {"PredefinedMetricType": f"DynamoDB{direction_name}CapacityUtilization"}
    policy = {
        "ScalingTargetId": {"Ref": f"{table}{direction_name}Target"},
        "TargetTrackingScalingPolicyConfiguration": {
            "TargetValue": 70,
            "PredefinedMetricSpecification": metric,
        },
    }
    return {
        f"{table}{direction_name}Target": {
            "Type": "AWS::ApplicationAutoScaling::ScalableTarget",
            "Properties": target,
        },
        f"{table}{direction_name}Policy": {
            "Type": "AWS::ApplicationAutoScaling::ScalingPolicy",
            "Properties": policy,
        },
    }


def generate_log_lines(error_interval: int) -> Iterator[str]:
    """Yield JSON log lines indefinitely, with a throttling error every `error_interval` lines."""
    rng = random.Random(0)
    error = (
        "An error occurred (ProvisionedThroughputExceededException) when calling the PutItem operation "
        "(reached max retries: 3): The level of configured provisioned throughput for the table was exceeded."
    )
    for index in count(1):
        is_error = index % error_interval == 0
        info_message = f"GET /orders/{rng.randrange(10**8)} answered in {rng.randrange(900)} ms"
        entry = {
            "timestamp": f"2027-01-02T{index // 3600 % 24:02}:{index // 60 % 60:02}:{index % 60:02}Z",
            "level": "ERROR" if is_error else "INFO",
            "request_id": f"{rng.getrandbits(128):032x}",
            "message": error if is_error else info_message,
        }
        yield json.dumps(entry) + "\n"
