"""Tests of reading a Region's tables for `audit`: call counts, memory use and read failures."""

import sys
import tracemalloc

import boto3
import pytest

from tests.support.fake_region import NOW, ScopeSpec, TableSpec, build_windows
from throttle_doctor.aws.clients import Clients
from throttle_doctor.risks import fleet
from throttle_doctor.risks.checks import needs_detailed_peak


def test_audit_of_1000_on_demand_tables_makes_under_1200_calls(region):
    quiet = TableSpec(
        ScopeSpec(200),
        ScopeSpec(40),
        on_demand=True,
        indexes={"by-status": TableSpec(ScopeSpec(5), ScopeSpec(40))},
    )
    busy = TableSpec(ScopeSpec(3_000), ScopeSpec(900), on_demand=True)
    region.tables = {f"table-{number}": quiet if number % 10 else busy for number in range(1_000)}
    region.tables["table-777"] = TableSpec(
        write=ScopeSpec(1, build_windows(490), on_demand_max=500), on_demand=True
    )
    report = region.run_json("audit")
    assert [risk["table"] for risk in report["risks"]] == ["table-777"]
    assert report["tables"] == 1_000
    assert region.calls.total() < 1_200
    assert set(region.calls) == {"ListTables", "DescribeTable", "GetMetricData"}
    assert (report["metric_series"], report["metric_cost"]) == (region.series, region.series / 100_000)


def test_audit_paginates_auto_scaling_for_whole_region(region):
    region.tables = {
        f"table-{number}": TableSpec(write=ScopeSpec(10, scaling=(5, 1_000))) for number in range(60)
    }
    region.tables["zebra"] = TableSpec(
        write=ScopeSpec(1, build_windows(900), capacity=1_000, scaling=(5, 1_000))
    )
    assert [(risk["table"], risk["risk"]) for risk in region.run_json("audit")["risks"]] == [
        ("zebra", "autoscaling_max")
    ]
    assert (region.calls["DescribeScalableTargets"], region.calls["DescribeScalingPolicies"]) == (2, 7)


def test_audit_of_named_table_does_not_paginate_region(region):
    region.tables = {
        f"table-{number}": TableSpec(write=ScopeSpec(10, scaling=(5, 1_000))) for number in range(200)
    }
    assert region.run_json("audit", "table-7", "table-7")["tables"] == 1
    assert region.calls.total() == 5


def test_fleet_reader_memory_does_not_grow_with_data_points(region, monkeypatch):
    monkeypatch.setattr(fleet, "MAX_QUERIES_PER_CALL", 20)
    monkeypatch.setattr(fleet, "MAX_CONCURRENT_BATCHES", 1)
    reader = fleet.FleetReader(Clients(boto3.Session()), NOW, needs_detailed_peak)

    def measure_peak_memory(table_count):
        region.tables = {
            f"table-{number}": TableSpec(ScopeSpec(20), ScopeSpec(20), on_demand=True)
            for number in range(table_count)
        }
        tables = list(reader.describe_tables(list(region.tables), were_listed=True))
        tracemalloc.start()
        assert sum(1 for _ in reader.collect_usage(tables, whole_region=True)) == table_count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    measure_peak_memory(1)  # warm-up: creates the clients
    hourly_points = 2 * 7 * 24
    assert (measure_peak_memory(120) - measure_peak_memory(20)) / 100 < hourly_points * sys.getsizeof(1.0)


def test_audit_ignores_table_deleted_during_run(region):
    region.tables, region.deleted_tables = {"orders": TableSpec()}, ["deleted"]
    report = region.run_json("audit")
    assert (report["tables"], report["gaps"], report["errors"]) == (1, [], [])


@pytest.mark.parametrize(
    ("denied", "error"),
    [
        ("orders", "Could not audit orders: not allowed to call DescribeTable."),
        ("GetMetricData", "Could not audit carts and orders: not allowed to call GetMetricData."),
        ("DescribeScalableTargets", "orders: auto scaling's limits are unknown: not allowed to call"),
        ("ListTables", "Cannot list the tables in eu-west-1: not allowed to call ListTables."),
    ],
)
def test_audit_names_denied_read_and_exits_2(region, denied, error):
    region.tables = {"orders": TableSpec(write=ScopeSpec(90)), "carts": TableSpec(on_demand=True)}
    region.denied = {denied}
    result = region.run_cli("audit")
    assert result.exit_code == 2
    assert error in result.stderr
    assert "no risks found." not in result.stdout
    assert "capacity" not in result.stdout  # no limit is inferred from incomplete data


def test_audit_reports_other_tables_if_one_is_unreadable(region):
    region.tables = {"orders": TableSpec(write=ScopeSpec(90)), "carts": TableSpec()}
    region.forbidden_tables = {"carts"}
    result = region.run_cli("audit")
    assert "orders: writes peak at 90%" in result.stdout
    assert "carts: CloudWatch answered Forbidden." in result.stderr


def test_audit_reports_missing_metrics_as_gaps(region):
    region.tables, region.account_metrics = {"orders": TableSpec(ScopeSpec(None), ScopeSpec(None))}, {}
    assert region.run_json("audit")["gaps"] == [
        "orders: CloudWatch has no traffic data for the period.",
        "The account's quotas, so the defaults are assumed: CloudWatch has no data for them.",
    ]


def test_audit_reports_unreadable_policies_as_gap_not_risk(region):
    region.tables = {"orders": TableSpec(write=ScopeSpec(85, scaling=(5, 900)))}
    region.denied = {"DescribeScalingPolicies"}
    report = region.run_json("audit")
    assert report["risks"] == []
    assert report["gaps"] == ["Auto scaling policies: not allowed to call DescribeScalingPolicies."]
