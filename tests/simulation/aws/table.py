"""A fake findings table. test_fake_table.py checks its responses against moto's."""

import re
from collections import defaultdict

from tests.simulation.aws.expressions import apply_update, decode_attribute, evaluate_condition, project_item
from throttle_doctor.demo.account.responses import build_client_error

MAX_ITEM_BYTES = 400 * 1024
MAX_TRANSACTION_ITEMS = 100


class FakeTable:
    def __init__(self, properties, on_change):
        """`on_change` receives the stream record's event name and the item's primary key."""
        schemas = {index["IndexName"]: index for index in properties["GlobalSecondaryIndexes"]}
        self._key_names = {
            name: [key["AttributeName"] for key in schema["KeySchema"]]
            for name, schema in (schemas | {None: properties}).items()
        }
        self._ttl_attribute = properties["TimeToLiveSpecification"]["AttributeName"]
        self._on_change = on_change
        self.items = {}
        self._partitions = defaultdict(dict)  # by index and partition key

    def expire_items(self, now):
        for item in list(self.items.values()):
            if self._ttl_attribute in item and decode_attribute(item[self._ttl_attribute]) < now:
                self._store_item(item, None)

    def get_item(self, params):
        item = self.items.get(self._get_primary_key(params["Key"]))
        return {"Item": project_item(item, params)} if item else {}

    def query(self, params):
        index, condition = params.get("IndexName"), params["KeyConditionExpression"]
        partition = decode_attribute(
            params["ExpressionAttributeValues"][re.search(r"= (:\w+)", condition)[1]]
        )
        matching_items = [
            item
            for item in self._partitions[index, partition].values()
            if evaluate_condition(condition, item, params)
        ]
        matching_items.sort(
            key=lambda item: decode_attribute(item[self._key_names[index][1]]),
            reverse=not params.get("ScanIndexForward", True),
        )
        if "ExclusiveStartKey" in params:
            keys = [self._get_primary_key(item) for item in matching_items]
            matching_items = matching_items[
                keys.index(self._get_primary_key(params["ExclusiveStartKey"])) + 1 :
            ]
        page = matching_items[: params.get("Limit")]
        filtered_items = [
            project_item(item, params)
            for item in page
            if evaluate_condition(params.get("FilterExpression"), item, params)
        ]
        if len(page) == len(matching_items):
            return {"Items": filtered_items}
        last_key = {name: page[-1][name] for name in (*self._key_names[None], *self._key_names[index])}
        return {"Items": filtered_items, "LastEvaluatedKey": last_key}

    def put_item(self, params):
        return self._apply_write("Put", params)

    def update_item(self, params):
        return self._apply_write("Update", params)

    def delete_item(self, params):
        return self._apply_write("Delete", params)

    def batch_write_item(self, params):
        [requests] = params["RequestItems"].values()
        for request in requests:
            [(write_type, write)] = request.items()
            self._apply_write(write_type.removesuffix("Request"), write)
        return {"UnprocessedItems": {}}

    def transact_write_items(self, params):
        writes = [write for entry in params["TransactItems"] for write in entry.items()]
        keys = {self._get_primary_key(_get_item_or_key(write)) for _, write in writes}
        if not len(keys) == len(writes) <= MAX_TRANSACTION_ITEMS:
            raise build_client_error("ValidationException", "TransactWriteItems")
        codes = ["None" if self._is_condition_met(write) else "ConditionalCheckFailed" for _, write in writes]
        if "ConditionalCheckFailed" in codes:
            cancellation_error = build_client_error("TransactionCanceledException", "TransactWriteItems")
            cancellation_error.response["CancellationReasons"] = [{"Code": code} for code in codes]
            raise cancellation_error
        for write_type, write in writes:
            self._apply_write(write_type, write)
        return {}

    def _apply_write(self, write_type, write):
        if not self._is_condition_met(write):
            raise build_client_error("ConditionalCheckFailedException", f"{write_type}Item")
        key_attributes = _get_item_or_key(write)
        match write_type:
            case "Put":
                self._store_item(key_attributes, key_attributes)
            case "Delete":
                self._store_item(key_attributes, None)
            case "Update":
                previous_item = self.items.get(self._get_primary_key(key_attributes), key_attributes)
                item = apply_update(previous_item, write)
                self._store_item(key_attributes, item)
                return {"Attributes": item} if write.get("ReturnValues") == "ALL_NEW" else {}
        return {}

    def _is_condition_met(self, write):
        return evaluate_condition(
            write.get("ConditionExpression"),
            self.items.get(self._get_primary_key(_get_item_or_key(write)), {}),
            write,
        )

    def _store_item(self, key_attributes, item):
        if item and _compute_item_size(item) > MAX_ITEM_BYTES:
            raise build_client_error("ValidationException", "PutItem")
        key = self._get_primary_key(key_attributes)
        if previous_item := self.items.pop(key, None):
            for partition in self._get_partitions(previous_item):
                del partition[key]
        if item:
            self.items[key] = item
            for partition in self._get_partitions(item):
                partition[key] = item
        if previous_item or item:
            self._on_change("MODIFY" if previous_item and item else "INSERT" if item else "REMOVE", key)

    def _get_partitions(self, item):
        indexes = [(index, keys[0]) for index, keys in self._key_names.items() if item.keys() >= set(keys)]
        return [self._partitions[index, decode_attribute(item[name])] for index, name in indexes]

    def _get_primary_key(self, item):
        return tuple(decode_attribute(item[name]) for name in self._key_names[None])


def _get_item_or_key(write):
    return write.get("Item") or write["Key"]


def _compute_item_size(item):
    """Return the size of the string and binary values in `item`. Other types are too small to count."""
    return sum(len(value.get("S") or value.get("B") or "") for value in item.values())
