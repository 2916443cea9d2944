"""Tests of capacity units.

Expected values are the Developer Guide's examples for operations, indexes and scans.
"""

import json

import pytest

from throttle_doctor.errors import BadInput
from throttle_doctor.model.table import LocalIndex, Resource, Table, TableRef, Throughput
from throttle_doctor.plan.item import parse_item
from throttle_doctor.plan.load import PlannedLoad, compute_capacity_usage
from throttle_doctor.plan.units import Consistency, compute_read_units, compute_write_units

KB = 1_024
EVENTUAL, STRONG, TRANSACTIONAL = Consistency


def build_resource(index, *keys, **fields):
    return Resource(index, Throughput(), Throughput(), keys[:1], keys[1:], **fields)


TABLE = Table(
    TableRef("111122223333", "eu-west-1", "orders"),
    (
        build_resource(None, "pk", "sk", item_count=10, size_bytes=25_000),
        build_resource("all", "status"),
        build_resource("keys", "customer", "placed", projection="KEYS_ONLY"),
        build_resource("some", "customer", projection="INCLUDE", projected_attributes=("notes", "absent")),
        build_resource("sparse", "customer", "refunded"),
    ),
    local_indexes=(LocalIndex("local", ("placed",), "KEYS_ONLY"),),
)
ORDER = {
    "pk": "a",
    "sk": "b",
    "status": "new",
    "customer": "c",
    "placed": 1,
    "notes": "x" * KB,
    "body": "x" * KB,
}


def build_order(**changes):
    return parse_item(json.dumps(ORDER | changes))


def compute_units_by_index(**load):
    return {
        usage.index: usage.units_per_request
        for usage in compute_capacity_usage(TABLE, PlannedLoad(**load))[0]
    }


@pytest.mark.parametrize(
    ("size", "consistency", "expected"),
    [
        (3_500, STRONG, 1),
        (4 * KB, EVENTUAL, 0.5),
        (4 * KB, TRANSACTIONAL, 2),
        (4 * KB + 1, STRONG, 2),
        (8 * KB, STRONG, 2),
        (8 * KB, EVENTUAL, 1),
        (8 * KB, TRANSACTIONAL, 4),
        (10 * KB, STRONG, 3),
        (40.8 * KB, STRONG, 11),
        (1_024 * KB, EVENTUAL, 128),
        (1_024 * KB, STRONG, 256),
    ],
)
def test_read_units_round_up_to_4_kb(size, consistency, expected):
    assert compute_read_units(size, consistency) == expected


@pytest.mark.parametrize(
    ("size", "transactional", "expected"),
    [
        (500, False, 1),
        (KB, False, 1),
        (1_638, False, 2),
        (2 * KB, True, 4),
        (3_584, False, 4),
        (310 * KB, False, 310),
    ],
)
def test_write_units_round_up_to_1_kb(size, transactional, expected):
    assert compute_write_units(size, transactional) == expected


def test_query_rounds_total_size_and_transaction_rounds_each_item():
    query_units = compute_units_by_index(reads=1, item_bytes=64, items_per_read=1_500, consistency=STRONG)
    assert query_units == {None: 96 / 4}
    assert compute_units_by_index(reads=1, item_bytes=2_000, items_per_read=8, read_index="all") == {"all": 2}
    transaction_units = compute_units_by_index(
        reads=1, item_bytes=500, items_per_read=3, consistency=TRANSACTIONAL
    )
    assert transaction_units == {None: 6}


def test_lsi_read_consumes_table_capacity():
    assert compute_units_by_index(
        reads=1, item=build_order(), items_per_read=100, read_index="local", consistency=STRONG
    ) == {None: 1}


def test_put_consumes_projected_size_in_each_index():
    assert compute_units_by_index(writes=1, item=build_order()) == {
        None: 3 + 1,
        "all": 3,
        "keys": 1,
        "some": 2,
    }
    assert compute_units_by_index(writes=1, item=build_order(refunded=1))["sparse"] == 3


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ("body", {None: 3, "all": 3}),
        ("notes", {None: 3, "all": 3, "some": 2}),
        ("status", {None: 3, "all": 6}),
        ("placed", {None: 3 + 2, "all": 3, "keys": 2}),
    ],
)
def test_update_writes_each_index_zero_to_two_times(changed, expected):
    assert compute_units_by_index(writes=1, item=build_order(), changed_attributes=(changed,)) == expected


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        ("status", {None: 3, "all": 3}),
        ("placed", {None: 3 + 1, "all": 3, "keys": 1}),
        ("notes", {None: 2, "all": 2, "some": 1}),
    ],
)
def test_changed_attribute_missing_from_sample_counts_as_removed(removed, expected):
    after = parse_item({name: value for name, value in ORDER.items() if name != removed})
    assert compute_units_by_index(writes=1, item=after, changed_attributes=(removed,)) == expected


def test_transaction_doubles_item_units_but_not_index_units():
    assert compute_units_by_index(writes=1, item=build_order(), transactional_writes=True) == {
        None: 7,
        "all": 3,
        "keys": 1,
        "some": 2,
    }


def test_write_without_sample_uses_average_size_in_every_index():
    assert compute_units_by_index(writes=1) == {None: 3 + 1, "all": 3, "keys": 1, "some": 3, "sparse": 3}


def test_requests_per_key_are_limited_by_partition_throughput():
    reads, writes, *_ = compute_capacity_usage(
        TABLE, PlannedLoad(reads=1, writes=1, item=build_order(body="x" * 19_000), consistency=STRONG)
    )[0]
    assert (reads.most_requests_per_key, writes.most_requests_per_key) == (3_000 / 5, 47.61)


@pytest.mark.parametrize(
    ("load", "message"),
    [
        ({"item": parse_item('{"PK": "a", "sk": "b"}')}, 'has no "pk", which every item in orders needs'),
        ({"item": build_order(pk={"S": "a"})}, "every attribute needs its type"),
        ({"item": build_order(refunded=None)}, "leave the attribute out"),
        ({"item": build_order(), "changed_attributes": ("Status",)}, 'Did you mean "status"'),
        ({"changed_attributes": ("Status",)}, 'Did you mean "status"'),
        ({"changed_attributes": ("sk",)}, "part of the table's key"),
        ({"read_index": "nope"}, "It has local, all, keys, some and sparse."),
        ({"read_index": "all", "consistency": STRONG}, "always eventually consistent"),
        ({"read_index": "local", "consistency": TRANSACTIONAL}, "cannot read an index"),
        ({"read_index": "sparse", "item": build_order()}, "not in sparse"),
        ({"items_per_read": 500}, "more than the 1 MB"),
        ({"item": build_order(body="x" * 408_530)}, "With its entries in local secondary indexes"),
    ],
)
def test_invalid_load_is_rejected(load, message):
    with pytest.raises(BadInput, match=message):
        compute_units_by_index(reads=1, writes=1, **load)
