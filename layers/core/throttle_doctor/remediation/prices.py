"""Throughput prices in US dollars: the user's overrides, or else the list prices of the table's Regions."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_list
from throttle_doctor.model.limits import READ, WRITE, Direction
from throttle_doctor.model.table import Table
from throttle_doctor.remediation.list_prices import RegionPrices, load_regional_prices

HOURS_PER_MONTH = 730
FALLBACK_REGION = "us-east-1"

Price = Annotated[float, Meta(ge=0, le=1_000)]

# Each value names a field of both Prices and RegionPrices.
PROVISIONED_PRICE_FIELDS = {READ: "rcu_hour", WRITE: "wcu_hour"}
ON_DEMAND_PRICE_FIELDS = {READ: "million_reads", WRITE: "million_writes"}


class Prices(Struct, frozen=True, forbid_unknown_fields=True):
    """The user's price overrides.

    A price that is set applies in every Region; the others are each Region's list price.
    """

    name: str = ""
    rcu_hour: Price | UnsetType = UNSET
    wcu_hour: Price | UnsetType = UNSET
    million_reads: Price | UnsetType = UNSET
    million_writes: Price | UnsetType = UNSET
    infrequent_access_rcu_hour: Price | UnsetType = UNSET
    infrequent_access_wcu_hour: Price | UnsetType = UNSET
    infrequent_access_million_reads: Price | UnsetType = UNSET
    infrequent_access_million_writes: Price | UnsetType = UNSET
    warm_read_unit: Price | UnsetType = UNSET  # charged once, on the increase
    warm_write_unit: Price | UnsetType = UNSET
    # These two are CloudWatch prices, which the price table does not list by Region.
    insights_rule_month: Price = 0.50
    insights_million_events: Price = 0.03

    def describe_source(self, table: Table) -> str:
        """Return the name of the price list or lists from which `table`'s costs are computed."""
        if self != LIST_PRICES:
            return self.name or "your prices"
        price_lists = dict.fromkeys(_get_list_prices(region) for region in _get_all_regions(table))
        return format_list(
            [f"{price_list.region} list prices of {price_list.published:%B %Y}" for price_list in price_lists]
        )

    def uses_fallback_region(self, table: Table) -> bool:
        """Return whether `table` needs a FALLBACK_REGION price, as one is neither listed nor overridden."""
        for direction in Direction:
            is_listed = all(
                region in load_regional_prices() for region in _get_billed_regions(table, direction)
            )
            fields = (
                _get_table_class_field(table, PROVISIONED_PRICE_FIELDS[direction]),
                _get_table_class_field(table, ON_DEMAND_PRICE_FIELDS[direction]),
            )
            is_overridden = all(getattr(self, field) is not UNSET for field in fields)
            if not is_listed and not is_overridden:
                return True
        return False

    def get_provisioned_monthly_price(self, table: Table, direction: Direction) -> float:
        """Return the monthly price of one capacity unit, summed over the Regions that must provision it."""
        field = _get_table_class_field(table, PROVISIONED_PRICE_FIELDS[direction])
        regions = _get_all_regions(table) if table.replicates_settings(direction) else (table.ref.region,)
        return HOURS_PER_MONTH * self._sum_regional_prices(field, regions)

    def get_request_unit_price(self, table: Table, direction: Direction) -> float:
        field = _get_table_class_field(table, ON_DEMAND_PRICE_FIELDS[direction])
        return self._sum_regional_prices(field, _get_billed_regions(table, direction)) / 1e6

    def get_on_demand_monthly_price(self, table: Table, direction: Direction) -> float:
        """Return the price of one request unit per second for a month."""
        return 3600 * HOURS_PER_MONTH * self.get_request_unit_price(table, direction)

    def get_warm_unit_price(self, table: Table, direction: Direction) -> float:
        """Return the price of pre-warming one unit. Pre-warming applies to every replica, for reads too."""
        custom_price = self.warm_read_unit if direction is READ else self.warm_write_unit
        if custom_price is not UNSET:
            return custom_price * len(_get_all_regions(table))
        # The Price List has no entry for pre-warming, so assume the price of one hour of Standard capacity.
        return self._sum_regional_prices(PROVISIONED_PRICE_FIELDS[direction], _get_all_regions(table))

    def _sum_regional_prices(self, field: str, regions: Iterable[str]) -> float:
        custom_price = getattr(self, field)
        total = 0.0
        for region in regions:
            total += getattr(_get_list_prices(region), field) if custom_price is UNSET else custom_price
        return total


LIST_PRICES = Prices()


def load_prices(text: str) -> Prices:
    """Parse `text` as a JSON object with any of the fields of Prices. Raise BadInput if it is invalid."""
    try:
        return msgspec.json.decode(text, type=Prices)
    except msgspec.DecodeError as error:
        raise BadInput(f"Cannot use these prices: {error}.") from error


def _get_list_prices(region: str) -> RegionPrices:
    return load_regional_prices().get(region) or load_regional_prices()[FALLBACK_REGION]


def _get_table_class_field(table: Table, field: str) -> str:
    return f"infrequent_access_{field}" if table.infrequent_access else field


def _get_billed_regions(table: Table, direction: Direction) -> tuple[str, ...]:
    """Return the Regions that bill for `direction`. A write to a global table is billed in every replica."""
    return _get_all_regions(table) if direction is WRITE else (table.ref.region,)


def _get_all_regions(table: Table) -> tuple[str, ...]:
    return (table.ref.region, *table.replica_regions)


def format_price_note(uses_fallback_region: bool) -> str:
    """Return the suffix for a sentence that states a price: the fallback Region's name, if it was used."""
    return f", at {FALLBACK_REGION} prices" if uses_fallback_region else ""
