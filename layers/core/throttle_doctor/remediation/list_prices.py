"""DynamoDB's list prices in each Region, from the CSV file that scripts/price_table.py generates."""

import csv
from datetime import date
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

PRICE_TABLE_PATH = Path(__file__).with_suffix(".csv")


class RegionPrices(Struct, frozen=True):
    """One Region's list prices, in US dollars. A replicated write costs the same as any other write."""

    region: str
    rcu_hour: float
    wcu_hour: float
    million_reads: float
    million_writes: float
    infrequent_access_rcu_hour: float
    infrequent_access_wcu_hour: float
    infrequent_access_million_reads: float
    infrequent_access_million_writes: float
    published: date
    source: str


@cache
def load_regional_prices() -> dict[str, RegionPrices]:
    rows = csv.DictReader(PRICE_TABLE_PATH.read_text(encoding="utf-8").splitlines())
    return {row["region"]: msgspec.convert(row, RegionPrices, strict=False) for row in rows}
