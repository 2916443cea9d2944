"""Boundary tests of each risk check, and tests of its remedies."""

import pytest

from tests.support.fake_region import (
    ScopeSpec,
    TableSpec,
    assert_valid_calls,
    build_on_demand_spec,
    build_windows,
)
from throttle_doctor.model.time_series import DAY, HOUR, WEEK
from throttle_doctor.remediation.planner.account_quota import MAX_USABLE_QUOTA_PERCENT

ORDERS_ARN = "arn:aws:dynamodb:eu-west-1:111122223333:table/orders"


def build_peaking_scope(rate, minutes=15, **settings):
    return ScopeSpec(rate / 10, build_windows(rate, minutes), **settings)


def build_steady_scope(rate, **settings):
    """Return a scope with constant traffic, for which on-demand is not cheaper."""
    return ScopeSpec(rate, **settings)


def build_indexed_spec(index, table=None, **description_overrides):
    return TableSpec(
        write=table or ScopeSpec(100, capacity=1_000),
        indexes={"by-status": TableSpec(write=index, description_overrides=description_overrides)},
    )


def build_auto_scaled_scope(maximum=4_000, **settings):
    return ScopeSpec(100, capacity=150, scaling=(50, maximum), **settings)


def build_flapping_scope(dip_count, dip_minutes=20, **settings):
    """Return a scope whose capacity drops from 500 to 100 every three hours, `dip_count` times."""
    dips = {}
    for dip_index in range(dip_count):
        dips |= build_windows(100, dip_minutes, minutes_ago=DAY - HOUR - dip_index * 3 * HOUR)
    return ScopeSpec(50, capacity=500, capacities=dips, **{"scaling": (10, 4_000)} | settings)


def build_nightly_job_scope(**settings):
    """Return a scope whose capacity rises to 1,000 for a one-hour job each night."""
    nights = range(WEEK - 3 * HOUR, 0, -DAY)
    job_rates, raised_capacities = (
        {minute: value for ago in nights for minute in build_windows(0, HOUR, ago)} for value in (700, 1_000)
    )
    return ScopeSpec(20, job_rates, capacities=raised_capacities, **settings)


RISKY_TABLES = {
    "capacity at 80%": (TableSpec(read=build_peaking_scope(80)), "capacity", "medium"),
    "capacity at 94%": (TableSpec(read=build_peaking_scope(94)), "capacity", "medium"),
    "capacity at 95%": (TableSpec(read=build_peaking_scope(95)), "capacity", "high"),
    "capacity, for ten minutes only": (TableSpec(read=build_peaking_scope(110, 10)), "capacity", "low"),
    "capacity, briefly but throttled": (
        TableSpec(read=build_peaking_scope(110, 5, throttles={DAY: 500})),
        "capacity",
        "high",
    ),
    "a spike in an otherwise empty hour": (TableSpec(read=ScopeSpec(0, {DAY: 80})), "capacity", "low"),
    "a scalable target with no policy": (
        TableSpec(read=build_peaking_scope(80, scaling=(5, 900), target_utilization=None)),
        "capacity",
        "medium",
    ),
    "capacity lowered below the day's peak": (
        TableSpec(
            write=build_peaking_scope(600, capacities=build_windows(1_000, WEEK - HOUR, minutes_ago=WEEK))
        ),
        "capacity",
        "high",
    ),
    "a tiny table that throttles": (
        TableSpec(write=build_peaking_scope(0.99, capacity=1, throttles={DAY: 40})),
        "capacity",
        "high",
    ),
    "an index at 80%": (build_indexed_spec(build_peaking_scope(80)), "index_write_capacity", "medium"),
    "the maximum at 80%": (
        TableSpec(write=build_peaking_scope(800, scaling=(5, 1_000))),
        "autoscaling_max",
        "medium",
    ),
    "the cap at 80%": (
        build_on_demand_spec(build_peaking_scope(400, on_demand_max=500)),
        "on_demand_cap",
        "medium",
    ),
    "warm throughput at 80%": (
        build_on_demand_spec(build_peaking_scope(6_400, warm_throughput=8_000)),
        "warm_throughput",
        "medium",
    ),
    "warm throughput reached": (
        build_on_demand_spec(build_peaking_scope(4_000)),
        "warm_throughput",
        "medium",
    ),
    "warm throughput exceeded": (
        build_on_demand_spec(build_peaking_scope(4_000, throttles={DAY: 9e4})),
        "warm_throughput",
        "high",
    ),
    "a cap just above warm throughput": (
        build_on_demand_spec(build_peaking_scope(3_900, on_demand_max=4_100)),
        "on_demand_cap",
        "high",
    ),
    "warm throughput exceeded, below a cap": (
        build_on_demand_spec(build_peaking_scope(4_000, throttles={DAY: 9e4}, on_demand_max=4_900)),
        "warm_throughput",
        "high",
    ),
    "the quota at 80%": (
        build_on_demand_spec(build_peaking_scope(32_000, warm_throughput=40_000)),
        "table_quota",
        "medium",
    ),
    "a maximum above the quota": (
        TableSpec(read=build_peaking_scope(32_000, scaling=(5, 90_000))),
        "table_quota",
        "medium",
    ),
    "suspended at 1%": (
        TableSpec(read=build_peaking_scope(1, scaling=(5, 101), scale_out_suspended=True)),
        "autoscaling_suspended",
        "low",
    ),
    "suspended at 50%": (
        TableSpec(read=build_peaking_scope(50, scaling=(5, 900), scale_out_suspended=True)),
        "autoscaling_suspended",
        "medium",
    ),
    "suspended at 80%": (
        TableSpec(read=build_peaking_scope(80, scaling=(5, 900), scale_out_suspended=True)),
        "autoscaling_suspended",
        "high",
    ),
    "an unscaled index at 10%": (
        build_indexed_spec(ScopeSpec(10), build_auto_scaled_scope()),
        "index_not_scaled",
        "low",
    ),
    "an unscaled index at 50%": (
        build_indexed_spec(ScopeSpec(50), build_auto_scaled_scope(201)),
        "index_not_scaled",
        "medium",
    ),
    "four reversed decreases": (TableSpec(write=build_flapping_scope(4)), "flapping", "low"),
    "decreases undone after an hour": (TableSpec(write=build_flapping_scope(4, 60)), "flapping", "low"),
    "flapping without auto scaling": (
        TableSpec(write=build_flapping_scope(4, scaling=None)),
        "flapping",
        "low",
    ),
    "flapping that throttles": (
        TableSpec(write=build_flapping_scope(4, throttles={HOUR: 900})),
        "flapping",
        "medium",
    ),
    "throttles today": (build_on_demand_spec(ScopeSpec(5, throttles={HOUR: 20})), "throttled", "medium"),
    "still throttling heavily": (
        build_on_demand_spec(ScopeSpec(5, throttles=build_windows(180, minutes_ago=20))),
        "throttled",
        "high",
    ),
    "still throttling lightly": (
        build_on_demand_spec(ScopeSpec(5, throttles=build_windows(179, minutes_ago=20))),
        "throttled",
        "medium",
    ),
    "throttling that has ended": (
        build_on_demand_spec(ScopeSpec(5, throttles=build_windows(180, minutes_ago=25))),
        "throttled",
        "medium",
    ),
    "throttles once, days ago": (
        build_on_demand_spec(ScopeSpec(5, throttles={3 * DAY: 20})),
        "throttled",
        "low",
    ),
    "throttles on two days": (
        build_on_demand_spec(ScopeSpec(5, throttles={3 * DAY: 20, 4 * DAY: 20})),
        "throttled",
        "medium",
    ),
    "a thousandth of a busy hour": (
        build_on_demand_spec(ScopeSpec(1_000, throttles={HOUR: 3_600})),
        "throttled",
        "medium",
    ),
}

HEALTHY_TABLES = {
    "capacity at 79%": TableSpec(read=build_peaking_scope(79)),
    "a tiny idle table": TableSpec(write=build_peaking_scope(0.9, capacity=1), read=ScopeSpec(capacity=1)),
    "capacity raised for a nightly job": TableSpec(write=build_nightly_job_scope()),
    "a scheduled maximum": TableSpec(write=build_nightly_job_scope(scaling=(5, 100))),
    "an index at 79%": build_indexed_spec(build_peaking_scope(79)),
    "a sparse index with little capacity": build_indexed_spec(ScopeSpec(2, capacity=5)),
    "the maximum at 79%": TableSpec(write=build_peaking_scope(790, scaling=(5, 1_000))),
    "auto scaling at a target of 90%": TableSpec(
        write=ScopeSpec(90, scaling=(5, 1_000), target_utilization=90)
    ),
    "the cap at 79%": build_on_demand_spec(build_peaking_scope(395, on_demand_max=500)),
    "warm throughput at 79%": build_on_demand_spec(build_peaking_scope(6_320, warm_throughput=8_000)),
    "warm throughput on a provisioned table": TableSpec(
        write=ScopeSpec(700, capacity=1_000, warm_throughput=700)
    ),
    "the quota at 79%": build_on_demand_spec(build_peaking_scope(31_600, warm_throughput=40_000)),
    "leftover targets on an on-demand table": build_on_demand_spec(
        build_peaking_scope(500, scaling=(5, 200), scale_out_suspended=True)
    ),
    "suspended and idle": TableSpec(
        read=build_peaking_scope(0.9, scaling=(5, 900), scale_out_suspended=True)
    ),
    "suspended at its maximum": TableSpec(
        read=build_peaking_scope(50, scaling=(5, 100), scale_out_suspended=True)
    ),
    "an unscaled index at 9%": build_indexed_spec(ScopeSpec(9), build_auto_scaled_scope()),
    "an unscaled index that covers the table's maximum": build_indexed_spec(
        ScopeSpec(50), build_auto_scaled_scope(200)
    ),
    "an unscaled index that is idle": build_indexed_spec(
        ScopeSpec(0.9, capacity=5), build_auto_scaled_scope()
    ),
    "an index that is still backfilling": build_indexed_spec(
        ScopeSpec(50), build_auto_scaled_scope(), IndexStatus="CREATING"
    ),
    "an index with its own scaling": build_indexed_spec(build_auto_scaled_scope(), build_auto_scaled_scope()),
    "three reversed decreases": TableSpec(write=build_flapping_scope(3)),
    "decreases that last over an hour": TableSpec(write=build_flapping_scope(6, 65)),
    "consecutive decreases": TableSpec(
        write=ScopeSpec(
            50, scaling=(5, 4_000), capacities={ago: ago // 60 * 100 for ago in range(120, 720, 5)}
        )
    ),
    "19 throttles": build_on_demand_spec(ScopeSpec(5, throttles={HOUR: 19})),
    "under a thousandth of a busy hour": build_on_demand_spec(ScopeSpec(1_000, throttles={HOUR: 3_599})),
}


def audit_table(region, table):
    region.tables["orders"] = table
    risks = region.run_json("audit")["risks"]
    for risk in risks:
        assert_valid_calls(risk["remedies"])
    return risks


def get_primary_calls(risk):
    return [(call["operation"], call["params"]) for call in risk["remedies"][0]["calls"]]


@pytest.mark.parametrize(("table", "risk", "severity"), RISKY_TABLES.values(), ids=RISKY_TABLES)
def test_table_above_threshold_has_exactly_one_risk(region, table, risk, severity):
    [actual] = audit_table(region, table)
    assert (actual["risk"], actual["severity"]) == (risk, severity)
    assert actual["remedies"] or actual["diagnose"]


def test_tables_below_thresholds_have_no_risks(region):
    names = {f"table-{number}": case for number, case in enumerate(HEALTHY_TABLES)}
    region.tables = {name: HEALTHY_TABLES[case] for name, case in names.items()}
    report = region.run_json("audit")
    assert [(names[risk["table"]], risk["risk"]) for risk in report["risks"]] == []
    assert (report["tables"], report["gaps"]) == (len(HEALTHY_TABLES), [])


@pytest.mark.parametrize(("percent", "severities"), [(79, []), (80, ["medium"] * 2), (95, ["high"] * 2)])
def test_account_quota_risk_is_reported_once_per_direction(region, percent, severities):
    region.account_metrics["AccountProvisioned{}CapacityUtilization"] = percent
    region.tables = {"carts": TableSpec(), "users": TableSpec()}
    risks = audit_table(region, TableSpec())
    assert [risk["severity"] for risk in risks] == severities
    assert all((risk["table"], risk["risk"]) == (None, "account_quota") for risk in risks)


@pytest.mark.parametrize(("rate", "tables"), [(1_422, []), (1_440, ["orders"])])
def test_table_account_quota_risk_uses_remaining_quota(region, rate, tables):
    # Leaves 800 units.
    region.account_metrics["AccountProvisioned{}CapacityUtilization"] = MAX_USABLE_QUOTA_PERCENT - 1
    risks = audit_table(
        region, TableSpec(write=build_peaking_scope(rate, capacity=1_000, scaling=(5, 9_000)))
    )
    assert [risk["table"] for risk in risks if risk["table"] and risk["risk"] == "account_quota"] == tables


def test_table_quota_check_uses_raised_quota(region):
    region.account_metrics["AccountMaxTableLevel{}s"] = 100_000
    assert (
        audit_table(region, build_on_demand_spec(build_peaking_scope(39_000, warm_throughput=78_000))) == []
    )


def test_capacity_remedy_clears_risk(region):
    [(_, params)] = get_primary_calls(
        *audit_table(region, TableSpec(build_steady_scope(97), build_steady_scope(70)))
    )
    capacity = params["ProvisionedThroughput"]["ReadCapacityUnits"]
    assert audit_table(region, TableSpec(read=build_peaking_scope(97, capacity=capacity))) == []


def test_full_index_of_auto_scaled_table_gets_auto_scaling(region):
    [risk] = audit_table(region, build_indexed_spec(ScopeSpec(96), build_auto_scaled_scope()))
    (_, target), _ = get_primary_calls(risk)
    bounds = target["MinCapacity"], target["MaxCapacity"]
    assert bounds[0] >= 1.5 * 96
    scaled_index = ScopeSpec(96, capacity=bounds[0], scaling=bounds)
    assert audit_table(region, build_indexed_spec(scaled_index, build_auto_scaled_scope())) == []


def test_capacity_remedy_includes_throttled_demand(region):
    [(_, params)] = get_primary_calls(
        *audit_table(
            region, TableSpec(write=build_steady_scope(5_000, capacity=5_000, throttles={DAY: 9_000_000}))
        )
    )
    assert params["ProvisionedThroughput"]["WriteCapacityUnits"] > 1.2 * (5_000 + 9_000_000 / 300 / 10)


def test_read_and_write_remedies_do_not_revert_each_other(region):
    reads, writes = audit_table(region, TableSpec(read=build_steady_scope(90), write=build_steady_scope(80)))
    both = {"ReadCapacityUnits": 140, "WriteCapacityUnits": 120}
    assert get_primary_calls(reads) == get_primary_calls(writes)
    assert get_primary_calls(reads) == [
        ("UpdateTable", {"TableName": ORDERS_ARN, "ProvisionedThroughput": both})
    ]


def test_second_remedy_for_table_waits_for_first(region):
    _, second = audit_table(region, build_indexed_spec(build_steady_scope(80), build_steady_scope(99)))
    assert [operation for operation, _ in get_primary_calls(second)] == ["DescribeTable", "UpdateTable"]


def test_remedy_only_requests_increase_if_quota_is_sole_limit(region):
    [risk] = audit_table(
        region, TableSpec(read=build_peaking_scope(32_000, capacity=39_000, scaling=(5, 90_000)))
    )
    assert [operation for operation, _ in get_primary_calls(risk)] == ["RequestServiceQuotaIncrease"]


def test_risks_on_same_quota_share_one_request(region):
    index = TableSpec(write=build_peaking_scope(39_000, warm_throughput=78_000))
    risks = audit_table(
        region,
        TableSpec(
            write=build_peaking_scope(33_000, warm_throughput=78_000),
            indexes={"by-status": index},
            on_demand=True,
        ),
    )
    requested_quotas = [[params["DesiredValue"] for _, params in get_primary_calls(risk)] for risk in risks]
    assert requested_quotas == [[59_000]] * 2


def test_on_demand_cap_remedy_does_not_pre_warm(region):
    [risk] = audit_table(region, build_on_demand_spec(build_peaking_scope(3_900, on_demand_max=4_000)))
    assert get_primary_calls(risk) == [
        ("UpdateTable", {"TableName": ORDERS_ARN, "OnDemandThroughput": {"MaxWriteRequestUnits": 5_900}})
    ]


def test_sparse_index_remedy_scales_to_fraction_of_table_maximum(region):
    [risk] = audit_table(region, build_indexed_spec(ScopeSpec(25), build_auto_scaled_scope(4_000)))
    (_, target), (operation, _) = get_primary_calls(risk)
    assert (target["MinCapacity"], target["MaxCapacity"], operation) == (100, 1_000, "PutScalingPolicy")


def test_flapping_remedy_sets_minimum_to_restored_capacity(region):
    [risk] = audit_table(region, TableSpec(write=build_flapping_scope(5)))
    assert 500 in [
        call["params"].get("MinCapacity") for remedy in risk["remedies"] for call in remedy["calls"]
    ]
