"""Creates a selftest's temporary resources: a table to throttle, and a queue that receives the alert."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any

from botocore.exceptions import ClientError

from throttle_doctor.selftest.load import INDEX_KEY, PARTITION_KEY
from throttle_doctor.selftest.plan import SelftestPlan

INDEX_NAME = "by-turn"


class CreatedResource(Enum):
    QUEUE = auto()
    SUBSCRIPTION = auto()
    TABLE = auto()


class TemporaryResources:
    def __init__(self, plan: SelftestPlan) -> None:
        stack = plan.stack
        self.plan = plan
        self._clients, self._name = stack.clients, plan.name
        self.created: set[CreatedResource] = set()  # includes resources whose creation is unconfirmed
        self.subscription_arn: str | None = None
        self.queue_arn = stack.build_queue_arn(plan.name)
        self.queue_url = f"{stack.resources['WorkQueue'].rpartition('/')[0]}/{plan.name}"

    def create_all(self) -> None:
        with self._track_creation(CreatedResource.QUEUE):
            self._clients.sqs.create_queue(
                QueueName=self._name,
                Attributes={"Policy": self._build_queue_policy(), "SqsManagedSseEnabled": "true"},
            )
        with self._track_creation(CreatedResource.SUBSCRIPTION):
            # No filter policy, because one can take 15 minutes to take effect.
            self.subscription_arn = self._clients.sns.subscribe(
                TopicArn=self.plan.topic_arn,
                Protocol="sqs",
                Endpoint=self.queue_arn,
                ReturnSubscriptionArn=True,
            )["SubscriptionArn"]
        with self._track_creation(CreatedResource.TABLE):
            settings = _build_table_settings()
            if team := self.plan.team:
                settings["Tags"] = [{"Key": self.plan.stack.team_tags[0], "Value": team}]
            self._clients.dynamodb.create_table(TableName=self._name, **settings)

    def is_table_active(self) -> bool:
        # DescribeTable is eventually consistent.
        with suppress(self._clients.dynamodb.exceptions.ResourceNotFoundException):
            table = self._clients.dynamodb.describe_table(TableName=self._name)["Table"]
            index_statuses = (index["IndexStatus"] for index in table["GlobalSecondaryIndexes"])
            return {table["TableStatus"], *index_statuses} == {"ACTIVE"}
        return False

    def receive_notifications(self) -> Iterator[dict[str, Any]]:
        """Yield the SNS notifications delivered to the queue since the previous call."""
        while batch := self._clients.sqs.receive_message(
            QueueUrl=self.queue_url,
            MaxNumberOfMessages=10,
            VisibilityTimeout=3600,  # longer than the queue exists
        ).get("Messages"):
            yield from (json.loads(message["Body"]) for message in batch)

    @contextmanager
    def _track_creation(self, resource: CreatedResource) -> Iterator[None]:
        """Add `resource` to `created`, and remove it only if the first attempt to create it is rejected.

        A call whose response was lost may have succeeded.
        """
        self.created.add(resource)
        try:
            yield
        except ClientError as error:
            if not error.response["ResponseMetadata"].get("RetryAttempts"):
                self.created.remove(resource)
            raise

    def _build_queue_policy(self) -> str:
        statement = {
            "Effect": "Allow",
            "Principal": {"Service": "sns.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": self.queue_arn,
            "Condition": {"ArnEquals": {"aws:SourceArn": self.plan.topic_arn}},
        }
        return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def _build_table_settings() -> dict[str, Any]:
    """Return the CreateTable parameters. Capacity is provisioned, so that the load cannot raise the cost."""
    min_throughput = {"ReadCapacityUnits": 1, "WriteCapacityUnits": 1}
    return {
        "AttributeDefinitions": [
            {"AttributeName": name, "AttributeType": "S"} for name in (PARTITION_KEY, INDEX_KEY)
        ],
        "KeySchema": [{"AttributeName": PARTITION_KEY, "KeyType": "HASH"}],
        "ProvisionedThroughput": min_throughput,
        "GlobalSecondaryIndexes": [
            {
                "IndexName": INDEX_NAME,
                "KeySchema": [{"AttributeName": INDEX_KEY, "KeyType": "HASH"}],
                "Projection": {"ProjectionType": "ALL"},
                "ProvisionedThroughput": min_throughput,
            }
        ],
    }
