import json
from datetime import date

import pytest

from tests.support.diagnosis_cases import SURGE, ScriptedLoad, get_only_finding, simulate_incident, with_table
from throttle_doctor.errors import BadInput
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import Resource, Table, TableRef, Throughput
from throttle_doctor.remediation.list_prices import load_regional_prices
from throttle_doctor.remediation.prices import LIST_PRICES, load_prices

UNLISTED_REGION = "cn-north-1"
STANDARD_CLASS_PRICES = {"rcu_hour": 0.001, "wcu_hour": 0.002, "million_reads": 3, "million_writes": 4}


def build_table(region, *replicas, **settings):
    resources = (Resource(None, Throughput(), Throughput()),)
    return Table(TableRef("111122223333", region, "orders"), resources, replica_regions=replicas, **settings)


def build_custom_prices(**prices):
    return load_prices(json.dumps(prices))


def get_unit_prices(prices, table):
    """Return the prices of an RCU-hour, a WCU-hour, a million reads and a million writes."""
    hourly_prices = [
        prices.get_provisioned_monthly_price(table, direction) / 730 for direction in (READ, WRITE)
    ]
    per_million_prices = [
        prices.get_request_unit_price(table, direction) * 1e6 for direction in (READ, WRITE)
    ]
    return pytest.approx(hourly_prices + per_million_prices)


@pytest.mark.parametrize(
    ("region", "infrequent_access", "expected"),
    [
        ("us-east-1", False, [0.00013, 0.00065, 0.125, 0.625]),
        ("eu-west-1", True, [0.000184, 0.000919, 0.177, 0.885]),
        ("sa-east-1", False, [0.000195, 0.000975, 0.1875, 0.9375]),
        (UNLISTED_REGION, True, [0.00016, 0.00081, 0.155, 0.78]),
    ],
)
def test_prices_follow_table_region_and_class(region, infrequent_access, expected):
    assert get_unit_prices(LIST_PRICES, build_table(region, infrequent_access=infrequent_access)) == expected


def test_global_table_prices_sum_writes_over_replicas_but_not_reads():
    table = build_table("eu-west-1", "sa-east-1")
    assert get_unit_prices(LIST_PRICES, table) == [0.000147, 0.000735 + 0.000975, 0.1415, 0.705 + 0.9375]


@pytest.mark.parametrize(
    ("prices", "read", "write"),
    [
        (LIST_PRICES, 0.000147 + 0.000195, 0.000735 + 0.000975),
        (build_custom_prices(warm_read_unit=0, **STANDARD_CLASS_PRICES), 0, 2 * 0.002),
        (build_custom_prices(warm_write_unit=0.5), 0.000147 + 0.000195, 2 * 0.5),
    ],
)
def test_warm_unit_price_defaults_to_standard_hour_in_every_replica(prices, read, write):
    table = build_table("eu-west-1", "sa-east-1", infrequent_access=True)
    assert [
        prices.get_warm_unit_price(table, READ),
        prices.get_warm_unit_price(table, WRITE),
    ] == pytest.approx([read, write])


def test_custom_prices_apply_in_every_region_and_others_stay_regional():
    prices = build_custom_prices(wcu_hour=0.00065, million_reads=0)
    assert get_unit_prices(prices, build_table("eu-west-1", "sa-east-1")) == [
        0.000147,
        2 * 0.00065,
        0,
        0.705 + 0.9375,
    ]


def test_load_prices_rejects_null():
    with pytest.raises(BadInput, match="wcu_hour"):
        build_custom_prices(wcu_hour=None)


@pytest.mark.parametrize(
    ("prices", "table", "expects_fallback"),
    [
        (LIST_PRICES, build_table("eu-west-1", "sa-east-1"), False),
        (LIST_PRICES, build_table(UNLISTED_REGION), True),
        (LIST_PRICES, build_table("eu-west-1", UNLISTED_REGION), True),
        (build_custom_prices(**STANDARD_CLASS_PRICES), build_table(UNLISTED_REGION), False),
        (
            build_custom_prices(**STANDARD_CLASS_PRICES),
            build_table(UNLISTED_REGION, infrequent_access=True),
            True,
        ),
        (build_custom_prices(wcu_hour=1, million_writes=1), build_table(UNLISTED_REGION), True),
        (build_custom_prices(wcu_hour=1, million_writes=1), build_table("eu-west-1", UNLISTED_REGION), False),
    ],
)
def test_prices_use_fallback_region_when_any_price_is_missing(prices, table, expects_fallback):
    assert prices.uses_fallback_region(table) is expects_fallback


@pytest.mark.parametrize(
    ("prices", "table", "name"),
    [
        (build_custom_prices(), build_table("sa-east-1"), "sa-east-1 list prices of August 2025"),
        (
            LIST_PRICES,
            build_table(UNLISTED_REGION, "cn-northwest-1"),
            "us-east-1 list prices of September 2026",
        ),
        (
            LIST_PRICES,
            build_table("eu-west-1", "sa-east-1"),
            "eu-west-1 list prices of September 2026 and sa-east-1 list prices of August 2025",
        ),
        (build_custom_prices(wcu_hour=0.00065), build_table("us-east-1"), "your prices"),
        (build_custom_prices(name="our contract", wcu_hour=0.0005), build_table("us-east-1"), "our contract"),
    ],
)
def test_describe_source_names_price_lists_used(prices, table, name):
    assert prices.describe_source(table) == name


@pytest.mark.parametrize(
    ("region", "expected_region"), [("sa-east-1", "sa-east-1"), (UNLISTED_REGION, "us-east-1")]
)
def test_remedy_cost_names_price_source(region, expected_region):
    evidence = with_table(simulate_incident(ScriptedLoad(SURGE, capacity=150)), ref=build_table(region).ref)
    cost = get_only_finding(evidence).remedies[0].cost
    assert cost.prices.startswith(f"{expected_region} list prices")
    assert cost.other_region is (expected_region != region)


@pytest.mark.parametrize("row", load_regional_prices().values(), ids=load_regional_prices())
def test_price_row_has_source_and_expected_ratios(row):
    """A mistyped digit, a swapped column or an outdated on-demand price would break the ratios."""
    assert row.source
    assert row.published >= date(2024, 11, 1)
    assert row.wcu_hour / row.rcu_hour == pytest.approx(5, rel=0.02)
    assert row.million_writes / row.million_reads == pytest.approx(5, rel=0.02)
    assert 3_600 * row.million_writes / 1e6 / row.wcu_hour == pytest.approx(3.46, rel=0.02)
    for field in STANDARD_CLASS_PRICES:
        assert 1 < getattr(row, f"infrequent_access_{field}") / getattr(row, field) < 1.3
