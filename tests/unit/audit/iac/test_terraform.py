"""Tests Terraform parsing on plans that OpenTofu generated, and on modified copies of them."""

import json

import pytest

from tests.support.template_builders import GENERATED_DIRECTORY
from throttle_doctor.audit.iac.declarations import (
    DeclaredScalingBounds,
    DeployTarget,
    MatchStatus,
    ResourceSchema,
)
from throttle_doctor.audit.iac.source import TemplateSource
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope

ORDERS, CARTS = "module.orders.aws_dynamodb_table.this", "aws_dynamodb_table.carts"
SCALABLE_TARGET = "module.orders.aws_appautoscaling_target.writes"
WRITES = CapacityScope(None, WRITE)


def load_show_output(name):
    return json.loads((GENERATED_DIRECTORY / f"tofu-{name}.json").read_text())


def read_proposed_tables(document):
    template = TemplateSource("plan.json", json.dumps(document).encode(), {}).read_template(DeployTarget())
    return {proposal.after.address: proposal for proposal in template.proposed_tables}


def find_change(plan, address):
    return next(resource["change"] for resource in plan["resource_changes"] if resource["address"] == address)


def test_scalable_target_attaches_to_table_with_unknown_id():
    orders = read_proposed_tables(load_show_output("create"))[ORDERS]
    writes = orders.after.scopes[WRITES]
    assert (orders.match_status, writes.bounds, writes.target_utilization) == (
        MatchStatus.MAY_EXIST,
        DeclaredScalingBounds(5, 1_000),
        70,
    )


def test_scalable_target_attaches_within_module_instance():
    plan = load_show_output("create")
    for resource in plan["resource_changes"]:
        if "module_address" in resource:
            resource["module_address"] = 'module.orders["a.b]"]'
            resource["address"] = (
                resource["address"].replace("module.orders", resource["module_address"]) + "[0]"
            )
            resource["index"] = 0
    orders = read_proposed_tables(plan)['module.orders["a.b]"].aws_dynamodb_table.this[0]']
    assert orders.after.scopes[WRITES].target_utilization == 70


def test_scalable_target_attaches_through_for_each():
    plan = load_show_output("create")
    module = plan["configuration"]["root_module"]["module_calls"]["orders"]["module"]
    [target] = (
        resource for resource in module["resources"] if resource["type"] == "aws_appautoscaling_target"
    )
    target["expressions"]["resource_id"] = {"references": ["each.value.id", "each.value"]}
    target["for_each_expression"] = {"references": ["aws_dynamodb_table.this"]}
    for resource in plan["resource_changes"]:
        resource.update(address=resource["address"] + '["a"]', index="a")
    orders = read_proposed_tables(plan)[ORDERS + '["a"]']
    assert orders.after.scopes[WRITES].bounds == DeclaredScalingBounds(5, 1_000)


def test_provider_computed_attribute_is_not_unresolved():
    assert [
        proposal.after.unresolved_reasons
        for proposal in read_proposed_tables(load_show_output("create")).values()
    ] == [{}] * 4


def test_configured_unknown_attribute_is_unresolved():
    plan = load_show_output("create")
    find_change(plan, CARTS)["after"]["on_demand_throughput"] = [{}]
    find_change(plan, CARTS)["after_unknown"]["on_demand_throughput"][0]["max_write_request_units"] = True
    assert read_proposed_tables(plan)[CARTS].after.unresolved_reasons == {
        WRITES: f"{CARTS}.on_demand_throughput.max_write_request_units depends on a value that is known only "
        "after the apply"
    }


def test_scalable_target_with_unidentified_table_is_unresolved():
    plan = json.loads(
        json.dumps(load_show_output("create")).replace(
            '["aws_dynamodb_table.this.id", "aws_dynamodb_table.this"]', '["var.id"]'
        )
    )
    assert read_proposed_tables(plan)[SCALABLE_TARGET].after.unresolved_reasons == {
        None: f"{SCALABLE_TARGET}.resource_id is known only after the apply"
    }


def test_plan_values_reflect_ignore_changes():
    orders = read_proposed_tables(load_show_output("safe"))[ORDERS]
    capacities = [table.scopes[WRITES].capacity for table in (orders.deployed, orders.before, orders.after)]
    assert capacities == [5, 450, 450]


def test_standalone_index_attaches_to_table():
    carts = read_proposed_tables(load_show_output("risky"))[CARTS].after
    assert carts.schemas["by-email"] == ResourceSchema(("email",), (), "KEYS_ONLY")
    assert [
        carts.scopes[CapacityScope("by-email", direction)].on_demand_max for direction in (READ, WRITE)
    ] == [None, 3_000]


def test_scalable_target_without_region_attaches_to_table():
    plan = load_show_output("safe")
    find_change(plan, SCALABLE_TARGET)["after"].update(region=None, arn=None)
    assert read_proposed_tables(plan)[ORDERS].after.scopes[WRITES].bounds == DeclaredScalingBounds(5, 2_000)


def test_reader_includes_child_modules_of_state():
    orders = read_proposed_tables(load_show_output("state"))[ORDERS]
    assert (orders.match_status, orders.before, orders.after.scopes[WRITES].bounds) == (
        MatchStatus.EXISTS,
        None,
        DeclaredScalingBounds(5, 1_000),
    )


def test_reader_skips_data_sources_and_destroyed_tables():
    plan = load_show_output("safe")
    find_change(plan, CARTS).update(actions=["delete"], after=None)
    next(resource for resource in plan["resource_changes"] if resource["name"] == "users")["mode"] = "data"
    assert set(read_proposed_tables(plan)) == {ORDERS, "aws_dynamodb_table.prices"}


def test_address_change_replaces_table():
    plan = load_show_output("safe")
    previous = next(resource for resource in plan["resource_changes"] if resource["address"] == CARTS)
    created = {"actions": ["create"], "after": previous["change"]["after"]}
    plan["resource_changes"].append(previous | {"address": "aws_dynamodb_table.baskets", "change": created})
    previous["change"].update(actions=["delete"], after=None)
    assert read_proposed_tables(plan)["aws_dynamodb_table.baskets"].is_replacement


def test_reader_includes_external_table_whose_scaling_is_removed():
    plan = load_show_output("safe")
    plan["resource_changes"] = [
        resource for resource in plan["resource_changes"] if resource["address"] == SCALABLE_TARGET
    ]
    find_change(plan, SCALABLE_TARGET).update(actions=["delete"], after=None)
    orders = read_proposed_tables(plan)["eu-west-1.orders"]
    assert (orders.before.scopes[WRITES].bounds, orders.after.scopes) == (DeclaredScalingBounds(5, 1_000), {})


@pytest.mark.parametrize(("name", "is_state"), [("state", True), ("safe", False)])
def test_reader_distinguishes_state_from_plan(name, is_state):
    template = TemplateSource("shown.json", json.dumps(load_show_output(name)).encode(), {}).read_template(
        DeployTarget()
    )
    assert any("shown.json is a state" in gap for gap in template.gaps) is is_state


def test_empty_plan_has_no_tables():
    assert read_proposed_tables({"format_version": "1.2", "planned_values": {"root_module": {}}}) == {}
