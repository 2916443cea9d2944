"""Sample tables for PartiQL tests: one with every kind of index, and one with no sort key."""

from throttle_doctor.model.table import LocalIndex, Resource, Table, TableRef, Throughput
from throttle_doctor.plan.load import PlannedLoad
from throttle_doctor.plan.partiql.parse import parse_statement
from throttle_doctor.plan.statement import analyze_statement
from throttle_doctor.remediation.prices import LIST_PRICES

GB = 1_024**3


def _build_resource(index, partition_key, sort_key="", **fields):
    keys = tuple(partition_key.split()), tuple(sort_key.split())
    return Resource(index, Throughput(), Throughput(), *keys, **fields)


SHOP_TABLE = Table(
    TableRef("111122223333", "us-east-1", "shop"),
    (
        _build_resource(None, "pk", "sk", item_count=GB // 2_048, size_bytes=GB),
        _build_resource("by-status", "status", "placed", item_count=GB // 4_096, size_bytes=GB // 2),
        _build_resource("by-email", "email", projection="INCLUDE", projected_attributes=("name",)),
        _build_resource("inverted", "sk", "pk", projection="KEYS_ONLY"),
        _build_resource("by-place", "country city", "zip"),
        _build_resource("building", "coupon", backfilling=True),
    ),
    on_demand=True,
    local_indexes=(LocalIndex("by-total", ("total",), "KEYS_ONLY"),),
    key_types=(("pk", "S"), ("sk", "S"), ("status", "S"), ("placed", "N"), ("total", "N")),
)
ORDERS_TABLE = Table(TableRef("111122223333", "us-east-1", "Orders"), (_build_resource(None, "OrderID"),))


def analyze_text(text, **load):
    """Analyze the statement `text` on the sample table that it names. `load` has `PlannedLoad`'s fields."""
    parsed = parse_statement(text)
    return analyze_statement(
        ORDERS_TABLE if parsed.table == "Orders" else SHOP_TABLE, parsed, PlannedLoad(**load), LIST_PRICES
    )
