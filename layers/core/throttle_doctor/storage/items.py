"""Encoding and query helpers for the findings table. docs/findings.md describes its items."""

import gzip
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec
from boto3.dynamodb.types import TypeSerializer

from throttle_doctor.aws.clients import Clients
from throttle_doctor.errors import BadInput

FORMAT_VERSION = 1

# Partition keys that many tables share are sharded, so that a burst of incidents cannot create a hot key.
SHARDS = range(4)

DynamoDbItem = dict[str, Any]  # in DynamoDB's attribute value format


def compute_shard(incident_id: str) -> int:
    return int(incident_id[-1], 16) % len(SHARDS)


def serialize_attributes(values: Mapping[str, Any]) -> DynamoDbItem:
    serialize = TypeSerializer().serialize
    return {name: serialize(value) for name, value in values.items() if value is not None}


def build_item(pk: str, sk: str, **attributes: Any) -> DynamoDbItem:
    return serialize_attributes({"pk": pk, "sk": sk, "format_version": FORMAT_VERSION, **attributes})


def format_timestamp(timestamp: datetime | None) -> str | None:
    """Format `timestamp` in UTC with a fixed width, so that it sorts as a string."""
    return f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if timestamp else None


def encode_body(value: object) -> bytes:
    return gzip.compress(msgspec.json.encode(value), mtime=0)


def decode_body[T](item: DynamoDbItem, body_type: type[T]) -> T:
    if (version := int(item["format_version"]["N"])) > FORMAT_VERSION:
        raise BadInput(
            f"The findings table has items in format {version}; upgrade throttle-doctor to read them."
        )
    return msgspec.json.decode(gzip.decompress(item["body"]["B"]), type=body_type)


def query_items(
    clients: Clients, table_name: str, condition: str, values: Mapping[str, Any], **options: Any
) -> Iterator[DynamoDbItem]:
    """Return the items that match the key `condition`, fetching pages lazily."""
    pages = clients.dynamodb.get_paginator("query").paginate(
        TableName=table_name,
        KeyConditionExpression=condition,
        ExpressionAttributeValues=serialize_attributes(values),
        **options,
    )
    return (item for page in pages for item in page["Items"])


def query_by_prefix(
    clients: Clients, table_name: str, pk: str, sk_prefix: str, **options: Any
) -> Iterator[DynamoDbItem]:
    condition = "pk = :pk AND begins_with(sk, :prefix)"
    return query_items(
        clients, table_name, condition, {":pk": pk, ":prefix": sk_prefix}, ConsistentRead=True, **options
    )
