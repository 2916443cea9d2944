"""Tests of `audit --times`, which finds the limits reached at a multiple of the peak."""

import pytest

from tests.support.fake_region import ScopeSpec, TableSpec, assert_valid_calls, build_windows
from throttle_doctor.model.time_series import DAY


def audit_at_multiplier(region, multiplier=5):
    report = region.run_json("audit", "--times", multiplier)
    assert_valid_calls(remedy for risk in report["risks"] for remedy in risk["remedies"])
    return [(risk["table"], risk["risk"], risk["breaks_at"], risk["severity"]) for risk in report["risks"]]


def test_risks_are_ranked_by_breaking_multiplier(region, snapshot):
    region.tables = {
        "capped": TableSpec(write=ScopeSpec(100, on_demand_max=450), on_demand=True),
        "fixed": TableSpec(ScopeSpec(40)),
        "indexed": TableSpec(
            write=ScopeSpec(50, capacity=900),
            indexes={"by-status": TableSpec(write=ScopeSpec(50, capacity=75))},
        ),
        "underused": TableSpec(ScopeSpec(10)),
        "scaled": TableSpec(write=ScopeSpec(100, capacity=150, scaling=(50, 300))),
        "warm": TableSpec(write=ScopeSpec(2_000, warm_throughput=4_000), on_demand=True),
    }
    assert audit_at_multiplier(region) == [
        ("indexed", "index_write_capacity", 1.5, "high"),
        ("warm", "warm_throughput", 2, "medium"),
        ("fixed", "capacity", 2.5, "high"),
        ("scaled", "autoscaling_max", 3, "high"),
        ("capped", "on_demand_cap", 4.5, "high"),
    ]
    assert region.run_cli("audit", "--times", 5).stdout == snapshot


@pytest.mark.parametrize(("rate", "should_break"), [(19.9, False), (20, True)])
def test_multiplier_reports_only_reached_limits(region, rate, should_break):
    region.tables = {"orders": TableSpec(ScopeSpec(rate))}
    assert bool(audit_at_multiplier(region)) is should_break


def test_multiplier_applies_to_peak_hidden_by_hourly_average(region):
    region.tables = {"orders": TableSpec(ScopeSpec(0, {DAY: 25}))}
    assert audit_at_multiplier(region) == [("orders", "capacity", 4, "high")]


def test_multiplier_names_hard_limit_above_warm_throughput(region):
    region.tables = {
        "orders": TableSpec(
            write=ScopeSpec(2_000, warm_throughput=4_000, on_demand_max=8_000), on_demand=True
        )
    }
    [risk] = region.run_json("audit", "--times", 5)["risks"]
    assert (risk["breaks_at"], risk["severity"], risk["peak"]) == (2, "high", 2_000)
    assert "At 4 times the peak, even a slow rise stops at the table's on-demand maximum." in risk["why"]


def test_remedy_is_sized_for_multiplied_peak(region):
    region.tables = {"orders": TableSpec(write=ScopeSpec(100, on_demand_max=450), on_demand=True)}
    [change] = region.run_json("audit", "--times", 5)["risks"][0]["remedies"][0]["changes"]["now"]
    assert change["units"] == 750


def test_multiplier_reports_account_quota_exhausted_by_tables_together(region):
    scaled = TableSpec(write=ScopeSpec(3_500, capacity=5_000, scaling=(100, 40_000)))
    region.tables = {f"table-{number}": scaled for number in range(4)}
    region.account_metrics["AccountProvisioned{}CapacityUtilization"] = 25
    assert audit_at_multiplier(region, 4) == []
    assert audit_at_multiplier(region, 5) == [(None, "account_quota", 4, "high")]


@pytest.mark.parametrize(
    ("minutes_ago", "expected"), [(DAY // 2, [("orders", "throttled", 1, "medium")]), (3 * DAY, [])]
)
def test_multiplier_reports_only_recent_existing_throttling(region, minutes_ago, expected):
    region.tables = {"orders": TableSpec(ScopeSpec(5, throttles=build_windows(900, minutes_ago=minutes_ago)))}
    assert audit_at_multiplier(region) == expected


@pytest.mark.parametrize("times", ["0", "0.5", "-5", "1001", "nan", "inf"])
def test_audit_rejects_out_of_range_multiplier(region, times):
    result = region.run_cli("audit", "--times", times)
    assert result.exit_code == 2
    assert "--times is a multiple of the peak from 1 to 1,000" in result.stderr
