"""Runs the real handlers against a stack whose table, queues and topics are in moto."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast
from unittest import mock

import boto3
from aws_lambda_powertools.utilities.typing import LambdaContext

from throttle_doctor.aws.clients import Clients
from throttle_doctor.handlers import analyze, notify, sweep
from throttle_doctor.handlers.context import AppContext, get_app_context
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.notifications.render.stack_ref import DEFAULT_STACK_NAME
from throttle_doctor.storage.incident_store import BY_MONTH_INDEX, TRACKED_INDEX

# moto's default account.
ACCOUNT, REGION = "123456789012", "eu-west-1"


def _build_key_schema(partition_key: str, sort_key: str) -> list[dict[str, str]]:
    return [
        {"AttributeName": partition_key, "KeyType": "HASH"},
        {"AttributeName": sort_key, "KeyType": "RANGE"},
    ]


# An installed package has no template.yaml, so this duplicates its schema. A test checks that they match.
FINDINGS_TABLE_SCHEMA: dict[str, Any] = {
    "BillingMode": "PAY_PER_REQUEST",
    "AttributeDefinitions": [
        {"AttributeName": name, "AttributeType": "S"}
        for name in ("pk", "sk", "id", "month_shard", "followed_shard")
    ],
    "KeySchema": _build_key_schema("pk", "sk"),
    "GlobalSecondaryIndexes": [
        {
            "IndexName": name,
            "KeySchema": _build_key_schema(key, "id"),
            "Projection": {"ProjectionType": "ALL"},
        }
        for name, key in ((BY_MONTH_INDEX, "month_shard"), (TRACKED_INDEX, "followed_shard"))
    ],
}


@dataclass
class FakeLambdaContext:
    function_name: str
    memory_limit_in_mb: int = 256
    invoked_function_arn: str = ""
    aws_request_id: str = ""

    def get_remaining_time_in_millis(self) -> int:
        return 120_000


class SimulatedStack:
    def __init__(self) -> None:
        self.clients = Clients(boto3.Session(), REGION)
        self.table_name = f"{DEFAULT_STACK_NAME}-ThrottleDoctorFindings-DEMO"
        self.clients.dynamodb.create_table(TableName=self.table_name, **FINDINGS_TABLE_SCHEMA)
        self.work_queue_url = self.clients.sqs.create_queue(QueueName="work")["QueueUrl"]
        self.topic_arn = self.clients.sns.create_topic(Name="alerts")["TopicArn"]
        self.inbox_url = self.subscribe_queue(self.topic_arn, "inbox")

    @property
    def context(self) -> AppContext:
        return get_app_context()

    def subscribe_queue(self, topic_arn: str, queue_name: str, **attributes: str) -> str:
        url = self.clients.sqs.create_queue(QueueName=queue_name)["QueueUrl"]
        arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{queue_name}"
        self.clients.sns.subscribe(TopicArn=topic_arn, Protocol="sqs", Endpoint=arn, Attributes=attributes)
        return url

    def enqueue_event(self, event: object) -> None:
        """Send `event` to the work queue, as an EventBridge rule does."""
        self.clients.sqs.send_message(QueueUrl=self.work_queue_url, MessageBody=json.dumps(event))

    def invoke_analyze(self, event: object) -> Any:
        return analyze.handler(event, _build_lambda_context("analyze"))

    def invoke_notify(self) -> None:
        notify.handler({}, _build_lambda_context("notify"))

    def invoke_sweep(self) -> None:
        sweep.handler({}, _build_lambda_context("sweep"))

    def process_batch(self) -> bool:
        """Invoke the analyze handler with one batch from the work queue.

        Return False if the queue is empty.
        """
        batch = self.clients.sqs.receive_message(
            QueueUrl=self.work_queue_url, MaxNumberOfMessages=5, MessageSystemAttributeNames=["All"]
        ).get("Messages", [])
        if not batch:
            return False
        records = [
            {
                "eventSource": "aws:sqs",
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "attributes": message["Attributes"],
                "body": message["Body"],
            }
            for message in batch
        ]
        failures = self.invoke_analyze({"Records": records})["batchItemFailures"]
        for message in batch:
            if {"itemIdentifier": message["MessageId"]} not in failures:
                self.clients.sqs.delete_message(
                    QueueUrl=self.work_queue_url, ReceiptHandle=message["ReceiptHandle"]
                )
        return True

    def drain_queue(self) -> None:
        while self.process_batch():
            self.invoke_notify()

    def receive_notifications(self, queue_url: str | None = None) -> list[dict[str, Any]]:
        """Receive and delete the SNS messages in `queue_url`, which defaults to the inbox."""
        url, notifications = queue_url or self.inbox_url, []
        while batch := self.clients.sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages"):
            for message in batch:
                notifications.append(json.loads(message["Body"]))
                self.clients.sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return notifications


@contextmanager
def simulate_stack(**settings: str) -> Iterator[SimulatedStack]:
    """Create the stack inside `simulate_aws()`. `settings` are environment variables for the functions."""
    stack = SimulatedStack()
    environment = {
        "STACK_NAME": DEFAULT_STACK_NAME,
        "STACK_ACCOUNT": ACCOUNT,
        "AWS_REGION": REGION,
        "FINDINGS_TABLE": stack.table_name,
        "WORK_QUEUE_URL": stack.work_queue_url,
        "ALERTS_TOPIC_ARN": stack.topic_arn,
    }
    with mock.patch.dict(os.environ, environment | settings):
        get_app_context.cache_clear()
        try:
            yield stack
        finally:
            get_app_context.cache_clear()


def build_contributor_event(
    table: TableRef, scope: CapacityScope, now: datetime, events_per_minute: float | None = None
) -> dict[str, Any]:
    """Return the event that the stack's alarm sends when a table or GSI starts to throttle."""
    state = {"value": "ALARM"}
    if events_per_minute is not None:
        data_point = f"{events_per_minute:.1f} ({now:%d/%m/%y %H:%M}:00)"
        state["reason"] = f"Threshold Crossed: 1 datapoint [{data_point}] was not less than the threshold."
    dimensions = {"TableName": table.name} | (
        {"GlobalSecondaryIndexName": scope.index} if scope.index else {}
    )
    dimension_names = ", ".join(dimensions)
    query = (
        f'SELECT SUM({scope.direction.title()}ThrottleEvents) FROM SCHEMA("AWS/DynamoDB", {dimension_names}) '
        f"GROUP BY {dimension_names} ORDER BY SUM() DESC"
    )
    return {
        "source": "aws.cloudwatch",
        "detail-type": "CloudWatch Alarm Contributor State Change",
        "account": table.account,
        "region": table.region,
        "time": now.isoformat(),
        "detail": {
            "alarmName": f"{DEFAULT_STACK_NAME}-{'index' if scope.index else 'table'}-{scope.direction}s",
            "alarmContributor": {"attributes": dimensions},
            "state": state,
            "configuration": {"metrics": [{"id": "throttles", "expression": query, "period": 60}]},
        },
    }


def _build_lambda_context(function_name: str) -> LambdaContext:
    return cast(LambdaContext, FakeLambdaContext(function_name))
