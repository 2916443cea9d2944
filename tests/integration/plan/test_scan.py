"""Tests of `plan --scan`: its units, cost, rate and remedies."""

import pytest

from tests.support.fake_region import ScopeSpec, TableSpec, build_windows

GB = 1_024**3


def build_sized_spec(gigabytes, read, **fields):
    return TableSpec(
        read,
        description_overrides={"TableSizeBytes": gigabytes * GB, "ItemCount": gigabytes * GB // 1_024},
        **fields,
    )


def plan_scan(region, table, *options):
    return region.run_plan(table, "--scan", *options)


@pytest.mark.parametrize(("consistency", "per_mb"), [("eventual", 128), ("strong", 256)])
def test_scan_units_per_megabyte_match_developer_guide(region, consistency, per_mb):
    plan = plan_scan(region, build_sized_spec(30, ScopeSpec(), on_demand=True), "--consistency", consistency)
    assert plan["units"] == 30 * 1_024 * per_mb
    assert plan["cost"] == pytest.approx(plan["units"] * 0.1415 / 1e6, abs=1e-4)


def test_scan_rate_uses_half_of_headroom_at_peak(region):
    plan = plan_scan(region, build_sized_spec(1, ScopeSpec(100, build_windows(600, 5), capacity=1_000)))
    assert plan["pace"] == {"units": 200, "segments": 1, "page_limit": 320, "seconds": 656}
    assert (plan["cost"], plan["remedies"]) == (0, [])


def test_scan_worker_uses_at_most_third_of_partition(region):
    scan_rate = plan_scan(region, build_sized_spec(30, ScopeSpec(warm_throughput=40_000), on_demand=True))[
        "pace"
    ]
    assert (scan_rate["segments"], scan_rate["units"]) == (15, 15_000)


def test_on_demand_maximum_limits_scan_rate(region):
    table = build_sized_spec(1, ScopeSpec(100, on_demand_max=300), on_demand=True)
    assert plan_scan(region, table)["pace"]["units"] == 100


def test_scan_rate_excludes_auto_scaling(region):
    table = build_sized_spec(1, ScopeSpec(700, capacity=1_000, scaling=(5, 40_000)))
    assert plan_scan(region, table)["pace"]["units"] == 150


@pytest.mark.parametrize("rate", [100, 90])
def test_slow_scan_is_offered_capacity_to_finish_in_one_hour(region, rate):
    plan = plan_scan(region, build_sized_spec(10, ScopeSpec(rate)))
    assert (plan["pace"] is None) == (rate == 100)
    capacity = plan["remedies"][0]["calls"][0]["params"]["ProvisionedThroughput"]["ReadCapacityUnits"]
    raised_table = build_sized_spec(10, ScopeSpec(rate, capacity=capacity))
    assert plan_scan(region, raised_table)["pace"]["seconds"] <= 3_600


def test_index_scan_uses_index_size_and_capacity(region):
    index = TableSpec(
        ScopeSpec(capacity=50), description_overrides={"IndexSizeBytes": GB // 1_024, "ItemCount": 9_000}
    )
    plan = plan_scan(
        region, build_sized_spec(30, ScopeSpec(), indexes={"by-status": index}), "--index", "by-status"
    )
    assert (plan["units"], plan["pace"]["units"]) == (128, 25)


def test_scan_remedy_stays_within_on_demand_maximum_and_quota(region):
    capped_table = build_sized_spec(500, ScopeSpec(50, on_demand_max=400), on_demand=True)
    assert plan_scan(region, capped_table)["remedies"] == []
    [remedy] = plan_scan(region, build_sized_spec(5_000, ScopeSpec(50), on_demand=True))["remedies"]
    assert [(change["change"], change["units"]) for change in remedy["changes"]["now"]] == [
        ("pre_warm", 40_000)
    ]
