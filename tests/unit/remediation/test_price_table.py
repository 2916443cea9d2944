"""Tests of scripts/price_table.py, on a trimmed GetProducts response for us-east-1 with fictitious SKUs."""

import csv

import boto3
import pytest
from botocore.stub import Stubber

from scripts.price_table import write_price_table
from tests.support.paths import FIXTURES
from throttle_doctor.remediation.list_prices import PRICE_TABLE_PATH

PRODUCTS = (FIXTURES / "price-list.jsonl").read_text().splitlines()


@pytest.fixture
def csv_path(tmp_path):
    path = tmp_path / "list_prices.csv"
    path.write_text("the old table")
    return path


def regenerate_table(path, products):
    pricing = boto3.client("pricing", region_name="us-east-1")
    request = {"ServiceCode": "AmazonDynamoDB"}
    with Stubber(pricing) as stub:
        stub.add_response("get_products", {"PriceList": products[:5], "NextToken": "more"}, request)
        stub.add_response("get_products", {"PriceList": products[5:]}, {**request, "NextToken": "more"})
        write_price_table(pricing, path)
    return read_rows(path)


def read_rows(path):
    return {row["region"]: row for row in csv.DictReader(path.read_text().splitlines())}


def replace_in_products(products, old, new):
    return [product.replace(old, new) for product in products]


def test_write_price_table_reproduces_shipped_row(csv_path):
    shipped_row = read_rows(PRICE_TABLE_PATH)["us-east-1"]
    [row] = regenerate_table(csv_path, PRODUCTS).values()
    assert list(row) == list(shipped_row)
    assert row == {**shipped_row, "published": "2026-09-11", "source": "pricing:GetProducts"}


def test_write_price_table_writes_one_row_per_region_in_order(csv_path):
    ireland = replace_in_products(
        replace_in_products(PRODUCTS, "us-east-1", "eu-west-1"), "0.0006500000", "0.0007350000"
    )
    table = regenerate_table(csv_path, PRODUCTS + ireland)
    assert [(region, row["wcu_hour"]) for region, row in table.items()] == [
        ("eu-west-1", "0.000735"),
        ("us-east-1", "0.00065"),
    ]


@pytest.mark.parametrize(
    "products", [PRODUCTS[1:], replace_in_products(PRODUCTS, "USD", "CNY")], ids=["missing price", "yuan"]
)
def test_write_price_table_reports_and_omits_region_with_missing_usd_price(csv_path, capsys, products):
    assert list(
        regenerate_table(csv_path, PRODUCTS + replace_in_products(products, "us-east-1", "cn-north-1"))
    ) == ["us-east-1"]
    assert "Left out cn-north-1, which has no rcu_hour" in capsys.readouterr().err


def test_write_price_table_fails_when_replicated_write_price_differs(csv_path):
    products = [
        product.replace("0.0006500000", "0.0009750000") if "Replicated" in product else product
        for product in PRODUCTS
    ]
    with pytest.raises(SystemExit, match=r"wcu_hour in us-east-1 is both 0\.00065 and 0\.000975"):
        regenerate_table(csv_path, products)
    assert csv_path.read_text() == "the old table"


def test_write_price_table_fails_without_fallback_region_prices(csv_path):
    with pytest.raises(SystemExit, match="us-east-1, on which other Regions fall back, lacks prices"):
        regenerate_table(csv_path, replace_in_products(PRODUCTS, "us-east-1", "eu-west-1"))
    assert csv_path.read_text() == "the old table"
