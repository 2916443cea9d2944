"""Optimistic concurrency: writes items at their expected revision, together with their outbox messages."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from throttle_doctor.aws.clients import Clients
from throttle_doctor.model.messages import Message
from throttle_doctor.storage import items
from throttle_doctor.storage.items import DynamoDbItem
from throttle_doctor.storage.outbox import build_message_item

if TYPE_CHECKING:
    from types_boto3_dynamodb.type_defs import TransactWriteItemTypeDef

MAX_WRITE_ATTEMPTS = 5


class WriteConflictError(Exception):
    """A conditional write failed because another writer changed the item first."""


def retry_on_conflict[T](attempt: Callable[[], T], subject: str) -> T:
    """Call `attempt` until it raises no `WriteConflictError`. `subject` names the item in the final error."""
    for _ in range(MAX_WRITE_ATTEMPTS):
        with suppress(WriteConflictError):
            return attempt()
    raise WriteConflictError(
        f"Conditional write for {subject} failed after {MAX_WRITE_ATTEMPTS} attempts: revision conflict."
    )


def save_with_messages(
    clients: Clients, table_name: str, versioned_items: Sequence[DynamoDbItem], messages: Sequence[Message]
) -> None:
    """Write `versioned_items` and `messages` in one transaction."""
    writes = [_build_conditional_put(table_name, item) for item in versioned_items]
    for message in messages:
        writes.append({"Put": {"TableName": table_name, "Item": build_message_item(message)}})
    try:
        clients.dynamodb.transact_write_items(TransactItems=writes)
    except ClientError as error:
        reasons = {reason.get("Code") for reason in error.response.get("CancellationReasons", ())}
        if reasons & {"ConditionalCheckFailed", "TransactionConflict"}:
            raise WriteConflictError from error
        raise


def _build_conditional_put(table_name: str, item: DynamoDbItem) -> TransactWriteItemTypeDef:
    if not (expected_revision := int(item["revision"]["N"]) - 1):
        return {
            "Put": {"TableName": table_name, "Item": item, "ConditionExpression": "attribute_not_exists(pk)"}
        }
    return {
        "Put": {
            "TableName": table_name,
            "Item": item,
            "ConditionExpression": "revision = :read",
            "ExpressionAttributeValues": items.serialize_attributes({":read": expected_revision}),
        }
    }
