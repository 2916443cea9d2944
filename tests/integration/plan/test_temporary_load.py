"""Tests of `plan` for events and bulk loads.

The time is 2027-01-04 12:00, and a WCU costs $0.000735 an hour.
"""

import boto3
import pytest
from botocore import xform_name
from moto import mock_aws

from tests.support.fake_region import ScopeSpec, TableSpec

FIXED_TABLE = TableSpec(write=ScopeSpec(100, capacity=200))
AUTO_SCALED_TABLE = TableSpec(write=ScopeSpec(70, capacity=100, scaling=(10, 500)))
EVENT_OPTIONS = ("--start", "2027-02-01T09:00Z", "--end", "2027-02-01T12:00Z")
RAISED_HOURS = 0.5 + 3 + 0.3


def plan_load(region, table, *arguments):
    return region.run_plan(table, "--item-size", "1KB", *arguments)


def list_operations(calls):
    return [call["operation"] for call in calls if not call["waiter"]]


def get_scheduled_actions(remedy):
    scheduled = [call["params"] for call in remedy["calls"] if call["operation"] == "PutScheduledAction"]
    return {params["Schedule"]: params["ScalableTargetAction"] for params in scheduled}


def test_event_schedules_higher_minimum_and_step_down_removes_schedule(region):
    remedy = plan_load(region, AUTO_SCALED_TABLE, "--writes", 930, *EVENT_OPTIONS)["remedies"][0]
    assert get_scheduled_actions(remedy) == {
        "at(2027-02-01T08:30:00)": {"MinCapacity": 1_200, "MaxCapacity": 2_400},
        "at(2027-02-01T12:18:00)": {"MinCapacity": 10},
    }
    assert list_operations(remedy["calls"]) == ["PutScheduledAction"] * 2
    assert list_operations(remedy["step_down"]) == ["DeleteScheduledAction"] * 2 + ["RegisterScalableTarget"]
    assert (remedy["make_it_last"], remedy["infrastructure"]) == (None, None)


def test_event_restores_fixed_capacity_and_is_priced_for_duration(region):
    plan = plan_load(region, FIXED_TABLE, "--writes", 900, *EVENT_OPTIONS)
    remedy = plan["remedies"][0]
    assert list(get_scheduled_actions(remedy).values()) == [
        {"MinCapacity": 1_200, "MaxCapacity": 1_200},
        {"MinCapacity": 200, "MaxCapacity": 200},
    ]
    assert remedy["cost"]["monthly"] == remedy["cost"]["monthly_at_peak"] == 0
    assert plan["total_cost"] == remedy["cost"]["one_off"] == round(1_000 * 0.000735 * RAISED_HOURS, 2)


def test_schedule_and_step_down_calls_leave_no_resources(region, monkeypatch):
    remedy = plan_load(region, FIXED_TABLE, "--writes", 900, *EVENT_OPTIONS)["remedies"][0]
    monkeypatch.undo()
    with mock_aws():
        scaling = boto3.client("application-autoscaling", region_name="eu-west-1")

        def execute_calls(calls):
            for call in calls:
                getattr(scaling, xform_name(call["operation"]))(**call["params"])
            targets = scaling.describe_scalable_targets(ServiceNamespace="dynamodb")["ScalableTargets"]
            scheduled = scaling.describe_scheduled_actions(ServiceNamespace="dynamodb")["ScheduledActions"]
            return [target["MaxCapacity"] for target in targets], len(scheduled)

        assert execute_calls(remedy["calls"]) == ([200], 2)
        assert execute_calls(remedy["step_down"]) == ([], 0)


def test_scheduled_action_names_are_unique_per_event(region):
    def get_action_names(start):
        plan = plan_load(region, AUTO_SCALED_TABLE, "--writes", 900, "--start", start, "--end", "1h")
        remedy = plan["remedies"][0]
        return {call["params"]["ScheduledActionName"] for call in remedy["calls"]}

    assert len(get_action_names("2d") | get_action_names("3d")) == 4


@pytest.mark.parametrize(
    ("table", "start", "expected_detail"),
    [
        (FIXED_TABLE, "60m", "Capacity rises at 12:30 UTC"),
        (FIXED_TABLE, "59m", "Run this now"),
        (
            TableSpec(
                write=AUTO_SCALED_TABLE.write,
                description_overrides={"Replicas": [{"RegionName": "us-east-1"}]},
            ),
            "3h",
            "run it at 14:30 UTC",
        ),
        (
            TableSpec(write=ScopeSpec(70, scaling=(10, 500), scale_out_suspended=True)),
            "3h",
            "run it at 14:30 UTC",
        ),
    ],
)
def test_unschedulable_remedy_states_time_to_run_manually(region, table, start, expected_detail):
    remedy = plan_load(region, table, "--writes", 900, "--start", start, "--end", "1h")["remedies"][0]
    assert expected_detail in " ".join(remedy["details"])
    assert bool(get_scheduled_actions(remedy)) == expected_detail.startswith("Capacity")
    assert remedy["step_down"]


def test_on_demand_event_pre_warms_and_includes_request_cost(region):
    plan = plan_load(region, TableSpec(on_demand=True), "--writes", "10k", *EVENT_OPTIONS)
    [remedy] = plan["remedies"]
    assert remedy["calls"][0]["params"]["WarmThroughput"] == {"WriteUnitsPerSecond": 12_000}
    assert "a day or more ahead" in remedy["details"][0]
    assert plan["total_cost"] == pytest.approx(10_000 * 3 * 3_600 * 0.705 / 1e6 + remedy["cost"]["one_off"])


def test_event_above_quota_makes_no_immediate_table_update(region):
    remedy = plan_load(region, FIXED_TABLE, "--writes", "50k", *EVENT_OPTIONS)["remedies"][0]
    assert "UpdateTable" not in list_operations(remedy["calls"])
    assert "RequestServiceQuotaIncrease" in list_operations(remedy["calls"])
    assert max(action["MaxCapacity"] for action in get_scheduled_actions(remedy).values()) == 40_000


@pytest.mark.parametrize(("start", "too_soon"), [("47h", True), ("48h", False)])
def test_event_warns_if_quota_increase_would_be_late(region, start, too_soon):
    remedy = plan_load(region, FIXED_TABLE, "--writes", "50k", "--start", start, "--end", "1h")["remedies"][0]
    assert ("start later" in remedy["details"][-1]) == too_soon


def test_bulk_load_uses_half_of_smallest_headroom(region):
    table = TableSpec(
        write=ScopeSpec(100, capacity=1_000),
        indexes={"by-status": TableSpec(write=ScopeSpec(100, capacity=300))},
    )
    plan = plan_load(region, table, "--items", "1M")
    assert (plan["bulk"]["per_second"], plan["bulk"]["seconds"]) == (100, 10_000)
    assert (plan["verdict"], plan["total_cost"], plan["remedies"]) == ("ready", 0, [])


def test_bulk_load_excludes_auto_scaling_but_reports_scaled_rate(region):
    bulk = plan_load(region, AUTO_SCALED_TABLE, "--items", "1M")["bulk"]
    assert (bulk["per_second"], bulk["scaled_per_second"]) == (15, 210)
    assert (
        "pass --writes 210." in region.run_cli("plan", "orders", "--items", "1M", "--item-size", "1KB").output
    )


def test_total_cost_includes_auto_scaled_index(region):
    index = TableSpec(write=ScopeSpec(capacity=2_000, scaling=(2_000, 9_000)))
    plan = plan_load(
        region,
        TableSpec(write=FIXED_TABLE.write, indexes={"by-status": index}),
        "--writes",
        900,
        *EVENT_OPTIONS,
    )
    assert plan["total_cost"] > plan["remedies"][0]["cost"]["one_off"]


def test_on_demand_bulk_load_counts_each_unit_once(region):
    table = TableSpec(on_demand=True, indexes={"by-status": TableSpec()})
    assert plan_load(region, table, "--items", "10M")["total_cost"] == pytest.approx(2 * 10 * 0.705)


def test_busiest_key_limits_bulk_load_rate(region):
    plan = plan_load(region, TableSpec(on_demand=True), "--items", "1M", "--busiest-key", "50%")
    assert plan["bulk"]["per_second"] == 1_000


@pytest.mark.parametrize(
    ("by", "expected_rate", "verdict"), [("7h", 50, "ready"), ("5h", 62, "ready"), ("1h", 310, "not_ready")]
)
def test_deadline_raises_rate_then_capacity(region, by, expected_rate, verdict):
    plan = plan_load(region, FIXED_TABLE, "--items", "1M", "--by", by)
    assert (plan["bulk"]["per_second"], plan["verdict"]) == (expected_rate, verdict)
    assert plan["period"]["end"] < plan["bulk"]["by"]
    assert bool(plan["remedies"]) == (verdict != "ready")


def test_deadline_plan_is_ready_after_remedy(region):
    remedy = plan_load(region, FIXED_TABLE, "--items", "1M", "--by", "1h")["remedies"][0]
    raised = remedy["calls"][0]["params"]["ProvisionedThroughput"]["WriteCapacityUnits"]
    assert remedy["step_down"][0]["params"]["ProvisionedThroughput"]["WriteCapacityUnits"] == 200
    raised_table = TableSpec(write=ScopeSpec(100, capacity=raised))
    assert plan_load(region, raised_table, "--items", "1M", "--by", "1h")["verdict"] == "ready"


def test_bulk_load_without_headroom_uses_default_duration(region):
    plan = plan_load(region, TableSpec(write=ScopeSpec(100, capacity=100)), "--items", "1M")
    assert (plan["bulk"]["safe_per_second"], plan["verdict"]) == (0, "not_ready")
    assert 7 * 3_600 < plan["bulk"]["seconds"] < 8 * 3_600


@pytest.mark.parametrize(
    ("description_overrides", "arguments", "expected_imports"),
    [
        ({}, ("--items", 180_000), []),
        ({}, ("--items", 180_001), ["start-bulk-put-items", "import-table"]),
        ({}, ("--items", "1M", "--changes", "notes"), []),
        ({"Replicas": [{"RegionName": "us-east-1"}]}, ("--items", "1M"), ["import-table"]),
    ],
)
def test_import_is_suggested_for_long_supported_load(
    region, description_overrides, arguments, expected_imports
):
    table = TableSpec(write=FIXED_TABLE.write, description_overrides=description_overrides)
    imports = " ".join(plan_load(region, table, *arguments)["bulk"]["imports"])
    assert [name for name in ("start-bulk-put-items", "import-table") if name in imports] == expected_imports


@pytest.mark.parametrize(
    ("arguments", "is_implausible"),
    [
        (("--writes", 400_000), False),
        (("--writes", 400_001), True),
        (("--writes", "200M", "--busiest-key", "1%", *EVENT_OPTIONS), True),
        (("--items", "5B", "--by", "1h"), True),
    ],
)
def test_implausible_load_gets_warning_and_no_remedies(region, arguments, is_implausible):
    plan = plan_load(region, TableSpec(on_demand=True), *arguments)
    assert (plan["verdict"], bool(plan["doubt"])) == ("not_ready", is_implausible)
    assert bool(plan["remedies"] + plan["key_remedies"]) != is_implausible


def test_raised_quota_makes_load_plausible(region):
    region.account_metrics["AccountMaxTableLevel{}s"] = 500_000
    assert plan_load(region, TableSpec(on_demand=True), "--writes", "1M")["doubt"] is None


def test_scheduled_remedy_title_mentions_schedule_once(region):
    remedy = plan_load(region, FIXED_TABLE, "--writes", 900, "--reads", 1_000, *EVENT_OPTIONS)["remedies"][0]
    assert remedy["title"] == (
        "On a schedule, raise the table's capacity from 100 to 600 RCU, "
        "and raise the table's capacity from 200 to 1,200 WCU."
    )
