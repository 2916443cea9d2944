"""Tests that interdependent remedies are consistent, within a table and across the Region."""

from tests.support.fake_region import ScopeSpec, TableSpec, build_windows
from throttle_doctor.model.time_series import DAY


def collect_primary_remedies(region):
    return {
        (risk["table"], risk["index"]): risk["remedies"][0]
        for risk in region.run_json("audit")["risks"]
        if risk["remedies"]
    }


def test_shared_quota_request_title_states_largest_value(region):
    for name, rate in (("orders", 33_000), ("users", 39_900)):
        region.tables[name] = TableSpec(
            write=ScopeSpec(100, build_windows(rate), warm_throughput=40_000), on_demand=True
        )
    for remedy in collect_primary_remedies(region).values():
        [request] = (call["params"] for call in remedy["calls"] if call["service"] == "service-quotas")
        assert request["DesiredValue"] == 60_000
        assert "raised to 60,000" in remedy["title"]


def test_index_remedy_is_sized_for_table_remedy_maximum(region):
    table = ScopeSpec(100, build_windows(560), capacity=150, scaling=(50, 585))
    region.tables["orders"] = TableSpec(
        write=table,
        indexes={"by-status": TableSpec(write=ScopeSpec(100, build_windows(560), capacity=1_000))},
    )
    maximums = {
        resource: remedy["changes"]["now"][0]["maximum"]
        for resource, remedy in collect_primary_remedies(region).items()
    }
    assert maximums["orders", "by-status"] >= maximums["orders", None] > 585


def test_remedies_together_fit_remaining_account_quota(region):
    region.account_metrics["AccountProvisioned{}CapacityUtilization"] = 79
    for name in ("orders", "users"):
        region.tables[name] = TableSpec(write=ScopeSpec(100, build_windows(20_000), capacity=20_000))
    remedies = collect_primary_remedies(region).values()
    added = sum(remedy["changes"]["now"][0]["units"] - 20_000 for remedy in remedies)
    assert 0 < added <= 0.21 * 80_000


def test_index_throttle_events_are_not_attributed_to_table(region):
    index = TableSpec(write=ScopeSpec(10, build_windows(100), throttles={DAY: 5_000}))
    region.tables["orders"] = TableSpec(
        write=ScopeSpec(10, capacity=1_000, throttles={DAY: 5_000}), indexes={"by-status": index}
    )
    assert [risk["index"] for risk in region.run_json("audit")["risks"]] == ["by-status"]


def test_on_demand_switch_is_first_if_much_cheaper_or_account_quota_is_full(region):
    def get_primary_change(write, used_percent=10):
        region.account_metrics["AccountProvisioned{}CapacityUtilization"] = used_percent
        region.tables["orders"] = TableSpec(ScopeSpec(0, capacity=1), write)
        return collect_primary_remedies(region)["orders", None]["changes"]["now"][0]["change"]

    steady = ScopeSpec(900, build_windows(950), capacity=1_000)
    assert get_primary_change(steady) == "set_capacity"
    assert get_primary_change(steady, used_percent=99.5) == "switch_to_on_demand"
    assert get_primary_change(ScopeSpec(0.1, build_windows(950), capacity=1_000)) == "switch_to_on_demand"
    # A switch would save only a few dollars.
    assert get_primary_change(ScopeSpec(0.1, build_windows(4.8), capacity=5)) == "set_capacity"


def test_alternative_remedy_keeps_other_direction_increase(region):
    index = TableSpec(ScopeSpec(90, build_windows(95)), ScopeSpec(550, build_windows(560), capacity=600))
    region.tables["orders"] = TableSpec(
        write=ScopeSpec(550, capacity=790, scaling=(50, 5_000)), indexes={"by-status": index}
    )
    [writes] = (
        risk for risk in region.run_json("audit")["risks"] if risk["index"] and risk["direction"] == "write"
    )
    manual_update = writes["remedies"][1]["calls"][-1]["params"]["GlobalSecondaryIndexUpdates"][0]["Update"]
    assert manual_update["ProvisionedThroughput"]["ReadCapacityUnits"] == 150
