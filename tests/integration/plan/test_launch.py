"""Tests of `plan` for a permanent load: the verdict, the ramp and the remedies."""

import math

import pytest

from tests.support.fake_region import (
    ScopeSpec,
    TableSpec,
    build_on_demand_spec,
    build_windows,
)
from throttle_doctor.model.time_series import DAY, HOUR
from throttle_doctor.remediation.capacity_model import OnDemandModel, ProvisionedModel


def plan_writes(region, table, writes, *options):
    return region.run_plan(table, "--writes", writes, "--item-size", "1KB", *options)


def list_non_waiter_calls(remedy):
    return [call for call in remedy["calls"] if not call["waiter"]]


FIXED_TABLE = TableSpec(write=ScopeSpec(100, build_windows(200, 5), capacity=1_200))
AUTO_SCALED_TABLE = TableSpec(write=ScopeSpec(70, capacity=100, scaling=(10, 6_000)))


@pytest.mark.parametrize(
    ("table", "writes", "verdict", "limit"),
    [
        (FIXED_TABLE, 800, "ready", "capacity"),
        (FIXED_TABLE, 801, "tight", "capacity"),
        (FIXED_TABLE, 1_000, "tight", "capacity"),
        (FIXED_TABLE, 1_001, "not_ready", "capacity"),
        (AUTO_SCALED_TABLE, 30, "ready", "autoscaling_lag"),
        (AUTO_SCALED_TABLE, 31, "needs_ramp", "autoscaling_lag"),
        (AUTO_SCALED_TABLE, 5_931, "not_ready", "autoscaling_lag"),
        (
            TableSpec(write=ScopeSpec(70, scaling=(10, 6_000), scale_out_suspended=True)),
            31,
            "not_ready",
            "capacity",
        ),
        (TableSpec(write=ScopeSpec(scaling=(500, 500), capacity=500)), 501, "not_ready", "autoscaling_max"),
        (build_on_demand_spec(ScopeSpec()), 4_000, "tight", "warm_throughput"),
        (build_on_demand_spec(ScopeSpec()), 4_001, "needs_ramp", "warm_throughput"),
        (build_on_demand_spec(ScopeSpec(scaling=(1, 5))), 3_000, "ready", "warm_throughput"),
        (build_on_demand_spec(ScopeSpec(on_demand_max=500)), 501, "not_ready", "on_demand_cap"),
        (build_on_demand_spec(ScopeSpec(warm_throughput=40_000)), 40_001, "not_ready", "table_quota"),
    ],
)
def test_verdict_depends_on_first_limit(region, table, writes, verdict, limit):
    plan = plan_writes(region, table, writes)
    assert (plan["verdict"], plan["limits"][0]["limit"]) == (verdict, limit)
    assert bool(plan["remedies"]) == (verdict != "ready")


@pytest.mark.parametrize(
    ("scale_in_settings", "verdict"),
    [({}, "needs_ramp"), ({"scale_in_suspended": True}, "ready"), ({"scale_in_disabled": True}, "ready")],
)
def test_manual_capacity_counts_only_if_scale_in_is_off(region, scale_in_settings, verdict):
    table = TableSpec(write=ScopeSpec(70, capacity=5_000, scaling=(10, 6_000), **scale_in_settings))
    assert plan_writes(region, table, 2_000)["verdict"] == verdict


@pytest.mark.parametrize(("minutes_ago", "verdict"), [(HOUR, "throttled"), (2 * DAY, "ready")])
def test_verdict_is_throttled_after_recent_throttling(region, minutes_ago, verdict):
    plan = plan_writes(
        region, build_on_demand_spec(ScopeSpec(rate=100, throttles={minutes_ago: 50_000})), 200
    )
    assert plan["verdict"] == verdict
    output = region.run_cli("plan", "orders", "--writes", 200, "--item-size", "1KB").output
    command = "throttle-doctor diagnose --region eu-west-1 --at 2027-01-04T11:20Z orders"
    assert (plan["diagnose"] == command) == (command in output) == (verdict == "throttled")


def test_total_option_includes_current_traffic(region):
    assert plan_writes(region, FIXED_TABLE, 1_000, "--total")["verdict"] == "ready"


def test_remedy_raises_table_and_limiting_index_in_one_call(region):
    plan = plan_writes(
        region, TableSpec(write=ScopeSpec(capacity=900), indexes={"by-status": TableSpec()}), 1_000
    )
    assert plan["limits"][0]["index"] == "by-status"
    [call] = list_non_waiter_calls(plan["remedies"][0])
    [index] = call["params"]["GlobalSecondaryIndexUpdates"]
    raised = {"ReadCapacityUnits": 100, "WriteCapacityUnits": 1_200}
    assert call["params"]["ProvisionedThroughput"] == index["Update"]["ProvisionedThroughput"] == raised
    assert plan["remedies"][0]["cost"]["monthly"] == pytest.approx((300 + 1_100) * 0.000735 * 730)


def test_plan_is_ready_after_remedy(region):
    [call] = list_non_waiter_calls(plan_writes(region, AUTO_SCALED_TABLE, 9_000)["remedies"][0])
    bounds = call["params"]["MinCapacity"], call["params"]["MaxCapacity"]
    raised_table = TableSpec(write=ScopeSpec(70, capacity=bounds[0], scaling=bounds))
    assert plan_writes(region, raised_table, 9_000)["verdict"] == "ready"


def test_remedy_defers_values_above_quota_until_increase(region):
    remedy = plan_writes(region, build_on_demand_spec(ScopeSpec(on_demand_max=1_000)), 50_000)["remedies"][0]
    assert [
        (call["after_quota_increase"], list(call["params"].values())[-1])
        for call in list_non_waiter_calls(remedy)
    ] == [
        (False, {"MaxWriteRequestUnits": 40_000}),
        (False, {"WriteUnitsPerSecond": 40_000}),
        (False, 60_000),
        (True, {"MaxWriteRequestUnits": 60_000}),
        (True, {"WriteUnitsPerSecond": 60_000}),
    ]


def test_table_and_indexes_share_account_quota(region):
    scalable_scope = ScopeSpec(scaling=(100, 40_000))
    plan = plan_writes(
        region,
        TableSpec(
            write=scalable_scope, indexes=dict.fromkeys(("one", "two"), TableSpec(write=scalable_scope))
        ),
        30_000,
    )
    assert plan["verdict"] == "not_ready"  # although each alone would fit in the remaining 72,000 units
    requests = [
        call["params"] for call in plan["remedies"][0]["calls"] if call["service"] == "service-quotas"
    ]
    [request] = requests
    assert request["DesiredValue"] >= 8_000 + 3 * (36_000 - 100)
    immediate_increases = [
        call["params"].get("MinCapacity", 100) - 100
        for call in plan["remedies"][0]["calls"]
        if not call["after_quota_increase"]
    ]
    assert sum(immediate_increases) <= 72_000


@pytest.mark.parametrize(
    ("table", "writes", "model"),
    [
        (AUTO_SCALED_TABLE, 4_000, ProvisionedModel(10, 6_000)),
        (
            TableSpec(write=ScopeSpec(70, scaling=(10, 6_000), target_utilization=90)),
            900,
            ProvisionedModel(10, 6_000, 90),
        ),
        (build_on_demand_spec(ScopeSpec(rate=70)), 30_000, OnDemandModel(4_000, 40_000)),
    ],
)
def test_ramp_does_not_throttle_in_replay(region, table, writes, model):
    ramp = plan_writes(region, table, writes)["ramp"]
    shares = (
        ramp["start"] * ramp["factor"] ** (minute // ramp["step_minutes"])
        for minute in range(ramp["minutes"] + 30)
    )
    demand = dict(enumerate([70] * 30 + [70 + writes * min(1, share) for share in shares]))
    assert demand[30 + ramp["minutes"]] == 70 + writes
    assert sum(model.simulate_throttling(demand).values()) == 0
    step_demand = {minute: 70 + writes * (minute > 30) for minute in demand}
    assert sum(model.simulate_throttling(step_demand).values()) > 0


def test_hot_key_gets_key_remedy_and_no_capacity_remedy(region):
    plan = plan_writes(region, build_on_demand_spec(ScopeSpec()), 3_000, "--busiest-key", "50%")
    assert (plan["verdict"], plan["limits"][0]["limit"], plan["remedies"]) == ("not_ready", "partition", [])
    assert "at least 2 keys" in plan["key_remedies"][0]["title"]


def test_on_demand_is_offered_only_if_it_serves_load_immediately(region):
    def is_switch_offered(writes):
        return "on-demand" in plan_writes(region, FIXED_TABLE, writes)["remedies"][-1]["title"]

    assert (is_switch_offered(3_000), is_switch_offered(4_000)) == (True, False)


def test_on_demand_hourly_cost_includes_replica_regions(region):
    replicas = {"Replicas": [{"RegionName": "us-east-1"}]}
    plan = plan_writes(region, TableSpec(on_demand=True, description_overrides=replicas), 1_000)
    assert math.isclose(plan["hourly_cost"], 3.6 * (0.705 + 0.625))


def test_on_demand_switch_is_first_if_account_quota_is_full(region):
    region.account_metrics["AccountProvisioned{}CapacityUtilization"] = 99.5
    titles = [remedy["title"] for remedy in plan_writes(region, AUTO_SCALED_TABLE, 3_000)["remedies"]]
    assert titles[0] == "Switch the table to on-demand."
    assert len(set(titles)) == len(titles)


def test_step_down_restores_minimum_despite_fixed_index(region):
    table = TableSpec(
        write=ScopeSpec(70, scaling=(10, 6_000)), indexes={"by-status": TableSpec(write=ScopeSpec(70))}
    )
    [step] = plan_writes(region, table, 3_000)["remedies"][0]["step_down"]
    assert step["params"]["MinCapacity"] == 10
