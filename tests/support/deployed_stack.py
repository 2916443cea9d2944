"""Drives a stack that tests/e2e has deployed on MiniStack."""

import json
from datetime import UTC, datetime, timedelta


class SampleTable:
    """A table with 100 WCU, whose metrics the test publishes for given `minutes_ago`."""

    def __init__(self, account, name, region="eu-west-1"):
        self.name, self.cloudwatch = name, account.create_client("cloudwatch", region)
        self.now = datetime.now(UTC).replace(second=0, microsecond=0)
        account.create_client("dynamodb", region).create_table(
            TableName=name,
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            ProvisionedThroughput={"ReadCapacityUnits": 100, "WriteCapacityUnits": 100},
        )

    def publish_idle_metrics(self, minutes_ago):
        self.publish_metrics(minutes_ago, ConsumedWriteCapacityUnits=1200, ProvisionedWriteCapacityUnits=100)

    def publish_throttled_metrics(self, minutes_ago):
        events = {"WriteThrottleEvents": 3000, "WriteProvisionedThroughputThrottleEvents": 3000}
        self.publish_metrics(
            minutes_ago, ConsumedWriteCapacityUnits=6000, ProvisionedWriteCapacityUnits=100, **events
        )

    def publish_metrics(self, minutes_ago, **values):
        """Publish `values` for each minute. Consumed units are published as requests of one unit each."""

        def build_datum(name, value, minutes):
            statistics = {"SampleCount": value, "Sum": value, "Minimum": 1, "Maximum": 1}
            return {
                "MetricName": name,
                "Dimensions": [{"Name": "TableName", "Value": self.name}],
                "Timestamp": self.now - timedelta(minutes=minutes),
                **({"StatisticValues": statistics} if name.startswith("Consumed") else {"Value": value}),
            }

        data = [
            build_datum(name, value, minutes) for name, value in values.items() for minutes in minutes_ago
        ]
        self.cloudwatch.put_metric_data(Namespace="AWS/DynamoDB", MetricData=data)


def invoke_function(account, function, event):
    response = account.create_client("lambda").invoke(FunctionName=function, Payload=json.dumps(event))
    result = json.load(response["Payload"])
    assert "FunctionError" not in response, result
    return result
