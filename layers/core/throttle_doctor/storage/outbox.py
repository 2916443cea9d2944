"""The outbox of unsent messages in the findings table, and the lease that allows one sender at a time."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from uuid import uuid4

import msgspec
from boto3.dynamodb.table import BatchWriter
from botocore.exceptions import ClientError
from msgspec import Struct, field

from throttle_doctor.aws.clients import Clients, get_error_code
from throttle_doctor.model.messages import Channel, DeliveryState, Message, PageDelivery, ThreadMember
from throttle_doctor.storage import items
from throttle_doctor.storage.items import SHARDS, DynamoDbItem
from throttle_doctor.storage.migrations import migrate_message

_LEASE_KEY = items.serialize_attributes({"pk": "NOTIFIER", "sk": "TURN"})
_SAVE_STATE_EXPRESSION = "SET pace = :pace, body = :body"


class DispatcherState(Struct):
    deliveries: dict[Channel, dict[str, DeliveryState]] = {}  # by `Message.key`
    thread_members: dict[str, ThreadMember] = field(default_factory=dict, name="threads")  # by incident id
    pages: dict[str, PageDelivery] = {}  # by deduplication key and severity threshold


class Lease(Struct, frozen=True):
    """The exclusive right to send.

    Its holder updates `rate_limits` and `state`, which pass to the next holder.
    """

    holder: str
    expires_at: datetime
    rate_limits: dict[str, datetime]  # by `Message.rate_limit_key`: when that token bucket is full again
    state: DispatcherState


class Outbox:
    def __init__(self, clients: Clients, table_name: str) -> None:
        self._clients, self._table_name = clients, table_name

    def is_empty(self) -> bool:
        keys = ({":pk": f"OUTBOX#{shard}"} for shard in SHARDS)
        shards = (
            items.query_items(self._clients, self._table_name, "pk = :pk", key, ConsistentRead=True, Limit=1)
            for key in keys
        )
        return not any(next(shard, None) for shard in shards)

    def iter_pending_messages(self, channel: Channel, failures: list[Exception]) -> Iterator[Message]:
        """Yield the unsent messages of `channel`.

        An undecodable item stays in the table and its error is appended to `failures`, so it blocks no other.
        """
        for shard in SHARDS:
            for item in items.query_by_prefix(
                self._clients, self._table_name, f"OUTBOX#{shard}", f"{channel}#"
            ):
                try:
                    yield migrate_message(items.decode_body(item, Message))
                except Exception as error:
                    error.add_note(f"Unreadable item: {item['pk']['S']} {item['sk']['S']}")
                    failures.append(error)

    def delete_messages(self, messages: Iterable[Message]) -> None:
        with BatchWriter(self._table_name, self._clients.dynamodb) as batch:
            for message in messages:
                batch.delete_item(items.serialize_attributes(_build_message_key(message)))

    def acquire_lease(self, now: datetime, expires_at: datetime) -> Lease | None:
        """Acquire the lease until `expires_at`. Return None if another invocation holds it."""
        holder = uuid4().hex
        lease_is_free = "attribute_not_exists(holder)"
        lease_is_expired = "held_until < :now"
        request_is_retry = "holder = :holder"
        try:
            item = self._clients.dynamodb.update_item(
                TableName=self._table_name,
                Key=_LEASE_KEY,
                UpdateExpression="SET holder = :holder, held_until = :until, format_version = :version",
                ConditionExpression=f"{lease_is_free} OR {lease_is_expired} OR {request_is_retry}",
                ExpressionAttributeValues=items.serialize_attributes(
                    {
                        ":holder": holder,
                        ":now": items.format_timestamp(now),
                        ":until": items.format_timestamp(expires_at),
                        ":version": items.FORMAT_VERSION,
                    }
                ),
                ReturnValues="ALL_NEW",
            )["Attributes"]
        except ClientError as error:
            if get_error_code(error) == "ConditionalCheckFailedException":
                return None
            raise
        rate_limits_json = item["pace"]["S"] if "pace" in item else "{}"
        state = items.decode_body(item, DispatcherState) if "body" in item else DispatcherState()
        return Lease(
            holder, expires_at, msgspec.json.decode(rate_limits_json, type=dict[str, datetime]), state
        )

    def save_lease(self, lease: Lease) -> None:
        self._update_lease(lease, _SAVE_STATE_EXPRESSION)

    def release_lease(self, lease: Lease) -> None:
        try:
            self._update_lease(lease, f"{_SAVE_STATE_EXPRESSION} REMOVE holder, held_until")
        except ClientError as error:
            # The condition fails on an SDK retry whose first attempt released the lease.
            if get_error_code(error) != "ConditionalCheckFailedException":
                raise

    def _update_lease(self, lease: Lease, update_expression: str) -> None:
        self._clients.dynamodb.update_item(
            TableName=self._table_name,
            Key=_LEASE_KEY,
            UpdateExpression=update_expression,
            ConditionExpression="holder = :holder",
            ExpressionAttributeValues=items.serialize_attributes(
                {
                    ":holder": lease.holder,
                    ":pace": msgspec.json.encode(lease.rate_limits).decode(),
                    ":body": items.encode_body(lease.state),
                }
            ),
        )


def build_message_item(message: Message) -> DynamoDbItem:
    """Build the outbox item for `message`. It has no TTL, so it stays until the message is sent."""
    return items.build_item(**_build_message_key(message), body=items.encode_body(message))


def _build_message_key(message: Message) -> dict[str, str]:
    return {
        "pk": f"OUTBOX#{items.compute_shard(message.incident_id)}",
        "sk": f"{message.channel}#{message.key}",
    }
