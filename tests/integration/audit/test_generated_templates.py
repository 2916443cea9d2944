"""Tests of `audit` on templates that the CDK and OpenTofu generated. See scripts/template_fixtures.py."""

import json

import pytest

from tests.support.fake_region import ScopeSpec, TableSpec, build_busy_scope
from tests.support.fake_stacks import FakeStack
from tests.support.template_builders import GENERATED_DIRECTORY


def run_audit(region, name, *options):
    return region.run_cli("audit", "--template", GENERATED_DIRECTORY / f"{name}.json", *options)


def collect_risk_ids(region, name, *options):
    report = json.loads(run_audit(region, name, "--json", *options).stdout)
    assert report["unjudged"] == []
    return {risk["id"] for risk in report["risks"]}


@pytest.fixture
def cdk_region(region):
    by_status = TableSpec(
        ScopeSpec(20, scaling=(5, 200), target_utilization=60), build_busy_scope(capacity=1_000)
    )
    region.tables = {
        "orders": TableSpec(
            write=build_busy_scope(capacity=450, scaling=(50, 1_000)), indexes={"by-status": by_status}
        ),
        "shop-Carts-1A2B": TableSpec(write=build_busy_scope(on_demand_max=2_000), on_demand=True),
    }
    tables = {"OrdersA9B65338": "orders", "CartsEE95721F": "shop-Carts-1A2B"}
    region.stacks = {
        "shop": FakeStack(json.loads((GENERATED_DIRECTORY / "cdk-safe.json").read_text()), tables)
    }
    return region


@pytest.fixture
def tofu_region(region):
    region.tables = {
        "orders": TableSpec(write=build_busy_scope(capacity=450, scaling=(5, 1_000))),
        "carts": TableSpec(write=build_busy_scope(on_demand_max=2_000), on_demand=True),
        "prices": TableSpec(write=ScopeSpec(30)),
        "users": TableSpec(
            write=ScopeSpec(30), description_overrides={"ItemCount": 2_000_000, "TableSizeBytes": 900_000_000}
        ),
    }
    return region


def test_audit_passes_safe_cdk_deploy(cdk_region):
    assert run_audit(cdk_region, "cdk-safe", "--fail-on", "low").exit_code == 0


def test_audit_fails_risky_cdk_deploy(cdk_region, snapshot, monkeypatch):
    monkeypatch.chdir(GENERATED_DIRECTORY)
    result = cdk_region.run_cli("audit", "--template", "cdk-risky.json", "--fail-on", "high")
    assert (result.exit_code, result.stdout) == (1, snapshot)


def test_global_table_is_evaluated_by_local_replica(region):
    writes = {"capacity": 250, "scaling": (10, 400)}
    by_sku = TableSpec(ScopeSpec(10, capacity=300), ScopeSpec(10, **writes))
    region.tables = {
        "prices": TableSpec(build_busy_scope(capacity=900), ScopeSpec(100, **writes), {"by-sku": by_sku})
    }
    [risk] = json.loads(run_audit(region, "cdk-global", "--json").stdout)["risks"]
    assert (risk["direction"], risk["capacity"]) == ("read", 300)


def test_global_table_new_index_backfills_at_scaling_minimum(region):
    region.tables = {
        "prices": TableSpec(ScopeSpec(10, capacity=300), ScopeSpec(100, capacity=250, scaling=(10, 400)))
    }
    [risk] = json.loads(run_audit(region, "cdk-global", "--json").stdout)["risks"]
    assert risk["headline"] == "the new index by-sku will backfill at 10 WCU, and block writes"
    assert risk["remedies"][0]["details"][0].endswith("WriteCapacityAutoScalingSettings.MinCapacity to 150.")


@pytest.mark.parametrize("name", ["tofu-safe", "tofu-state", "tofu-create"])
def test_audit_passes_safe_terraform_plan_despite_auto_scaled_capacity(tofu_region, name):
    assert run_audit(tofu_region, name, "--fail-on", "low").exit_code == 0


def test_audit_fails_risky_terraform_plan(tofu_region):
    assert run_audit(tofu_region, "tofu-risky", "--fail-on", "high").exit_code == 1
    assert collect_risk_ids(tofu_region, "tofu-risky") == {
        "module.orders.aws_dynamodb_table.this:write:limit_lowered",
        "aws_dynamodb_table.carts:write:limit_lowered",
        "aws_dynamodb_table.prices:write:table_replaced",
        "aws_dynamodb_table.users/by-email:write:index_backfill",
    }


@pytest.mark.parametrize("name", ["tofu-reset", "tofu-state"])
def test_terraform_plan_resets_manual_increase_without_code_change(tofu_region, name):
    tofu_region.tables["prices"] = TableSpec(write=build_busy_scope(capacity=600))
    assert collect_risk_ids(tofu_region, name) == {"aws_dynamodb_table.prices:write:raise_reset"}


@pytest.mark.parametrize("options", [(), ("--offline",)])
def test_terraform_plan_resets_auto_scaled_capacity_without_ignore_changes(tofu_region, tmp_path, options):
    plan = json.loads((GENERATED_DIRECTORY / "tofu-safe.json").read_text())
    plan["resource_changes"][-1]["change"]["after"]["write_capacity"] = 5
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    [risk] = tofu_region.run_json("audit", "--template", tmp_path / "plan.json", *options)["risks"]
    assert risk["headline"] == "this deploy resets the table's auto scaled capacity from 450 to 5 WCU"
    assert risk["remedies"][0]["title"].startswith("Add write_capacity to the lifecycle's ignore_changes")


@pytest.mark.parametrize(
    ("old", "new", "expected_reason"),
    [
        ("eu-west-1", "us-east-1", "it is in us-east-1, and this run is in eu-west-1"),
        ("111122223333", "999988887777", "it is in account 999988887777, and these credentials are for 1111"),
        ("users", "people", "it is deployed as people, but these credentials find no such table"),
    ],
)
def test_audit_exits_2_for_plan_with_other_region_account_or_table(
    tofu_region, tmp_path, old, new, expected_reason
):
    (tmp_path / "plan.json").write_text(
        (GENERATED_DIRECTORY / "tofu-safe.json").read_text().replace(old, new)
    )
    result = tofu_region.run_cli("audit", "--template", tmp_path / "plan.json", "--fail-on", "high")
    assert result.exit_code == 2
    assert expected_reason in result.stderr


def test_remote_replica_scaling_is_non_failing_gap(tofu_region, tmp_path):
    plan = json.loads((GENERATED_DIRECTORY / "tofu-safe.json").read_text())
    [target] = (
        change for change in plan["resource_changes"] if change["type"] == "aws_appautoscaling_target"
    )
    replica = json.dumps(target).replace("eu-west-1", "us-east-1").replace(".writes", ".replica")
    plan["resource_changes"].append(json.loads(replica))
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    report = tofu_region.run_json("audit", "--template", tmp_path / "plan.json", "--fail-on", "low")
    assert report["gaps"] == ["The replica of orders in us-east-1: audit that Region too."]


def test_audit_filters_template_by_table_name(tofu_region):
    assert collect_risk_ids(tofu_region, "tofu-risky", "carts") == {
        "aws_dynamodb_table.carts:write:limit_lowered"
    }
    assert "The template has no table basket." in run_audit(tofu_region, "tofu-risky", "basket").stderr
