"""Regenerates list_prices.csv from the AWS Price List API. Requires the IAM action pricing:GetProducts."""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import boto3

from throttle_doctor.remediation.list_prices import PRICE_TABLE_PATH, RegionPrices
from throttle_doctor.remediation.prices import FALLBACK_REGION

type Product = dict[str, Any]
type PriceRow = dict[str, str]

PROVISIONED = "CommittedThroughput"
ON_DEMAND = "PayPerRequestThroughput"

# Keyed by product group and operation, since usage types vary by Region and descriptions are not unique.
COLUMNS = {
    ("DDB-ReadUnits", PROVISIONED): "rcu_hour",
    ("DDB-WriteUnits", PROVISIONED): "wcu_hour",
    ("DDB-ReadUnits", ON_DEMAND): "million_reads",
    ("DDB-WriteUnits", ON_DEMAND): "million_writes",
    ("DDB-ReadUnitsIA", PROVISIONED): "infrequent_access_rcu_hour",
    ("DDB-WriteUnitsIA", PROVISIONED): "infrequent_access_wcu_hour",
    ("DDB-ReadUnitsIA", ON_DEMAND): "infrequent_access_million_reads",
    ("DDB-WriteUnitsIA", ON_DEMAND): "infrequent_access_million_writes",
    # Replicated writes share the ordinary write columns, so the script exits if their prices ever differ.
    ("DDB-ReplicatedWriteUnits", PROVISIONED): "wcu_hour",
    ("DDB-ReplicatedWriteUnits", ON_DEMAND): "million_writes",
    ("DDB-ReplicatedWriteUnitsIA", PROVISIONED): "infrequent_access_wcu_hour",
    ("DDB-ReplicatedWriteUnitsIA", ON_DEMAND): "infrequent_access_million_writes",
}
HEADER = RegionPrices.__struct_fields__


def write_price_table(pricing: Any, path: Path) -> None:
    complete_rows = {}
    for region, row in sorted(_build_rows(_iter_products(pricing)).items()):
        if missing_columns := [column for column in HEADER if column not in row]:
            print(f"Left out {region}, which has no {', '.join(missing_columns)}.", file=sys.stderr)
        else:
            complete_rows[region] = row
    if FALLBACK_REGION not in complete_rows:
        sys.exit(f"Nothing was written: {FALLBACK_REGION}, on which other Regions fall back, lacks prices.")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, HEADER, lineterminator="\n")
        writer.writeheader()
        writer.writerows(complete_rows.values())


def _iter_products(pricing: Any) -> Iterator[Product]:
    for page in pricing.get_paginator("get_products").paginate(ServiceCode="AmazonDynamoDB"):
        yield from map(json.loads, page["PriceList"])


def _build_rows(products: Iterable[Product]) -> dict[str, PriceRow]:
    rows: dict[str, PriceRow] = defaultdict(dict)
    for product in products:
        attributes = product["product"]["attributes"]
        column = COLUMNS.get((attributes.get("group"), attributes.get("operation")))
        if not column or attributes["locationType"] != "AWS Region":
            continue
        region = attributes["regionCode"]
        row = rows[region]
        row.update(region=region, published=product["publicationDate"][:10], source="pricing:GetProducts")
        for price in _iter_prices(product):
            if row.setdefault(column, price) != price:
                sys.exit(f"Nothing was written: {column} in {region} is both {row[column]} and {price}.")
    return rows


def _iter_prices(product: Product) -> Iterator[str]:
    """Yield the price of `product` beyond the free tier, in dollars per unit-hour or per million requests."""
    units = 1_000_000 if product["product"]["attributes"]["operation"] == ON_DEMAND else 1
    # The term type is "OnDemand" in both billing modes. The other terms are for reserved capacity.
    for term in product["terms"].get("OnDemand", {}).values():
        for tier in term["priceDimensions"].values():
            if tier["endRange"] == "Inf" and "USD" in tier["pricePerUnit"]:
                price = units * Decimal(tier["pricePerUnit"]["USD"])
                yield f"{price.normalize():f}"


if __name__ == "__main__":
    # This endpoint serves the prices of all Regions.
    write_price_table(boto3.client("pricing", region_name="us-east-1"), PRICE_TABLE_PATH)
