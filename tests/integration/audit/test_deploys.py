"""Tests of `audit --template` against live tables: a deploy's changes, applied to last week's traffic."""

import json
from datetime import timedelta

import pytest
import yaml

from tests.support.fake_region import (
    NOW,
    ScopeSpec,
    TableSpec,
    build_busy_scope,
    build_on_demand_spec,
    build_windows,
)
from tests.support.fake_stacks import FakeStack
from tests.support.template_builders import (
    INDEX_RESOURCE_ID,
    SUSPENDED_SCALE_OUT,
    build_index,
    build_on_demand_table,
    build_on_demand_throughput,
    build_table,
    build_template,
    build_write_scaling,
)
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, CloudTrailEvent, SettingAssignment
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import DAY

TUESDAY = NOW - timedelta(days=6)


def build_fixed_spec(capacity=600, **description_overrides):
    return TableSpec(write=build_busy_scope(capacity=capacity), description_overrides=description_overrides)


def build_auto_scaled_spec(maximum=1_000):
    return TableSpec(write=build_busy_scope(capacity=450, scaling=(50, maximum)))


def build_busy_on_demand_spec(**settings):
    return build_on_demand_spec(build_busy_scope(**settings))


def build_populated_spec(item_count, kilobytes=1):
    return build_fixed_spec(ItemCount=item_count, TableSizeBytes=item_count * kilobytes * 1_024)


@pytest.fixture
def audit_deploy(region, tmp_path):
    """A function that audits the template `after` against the table `live`.

    `before` is the stack's last template, or None if there is no stack. The function returns the JSON
    report, or Click's result if `as_json` is false.
    """

    def run_audit(live, before, after, *options, parameters=None, as_json=True):
        region.tables = {"orders": live} if live else {}
        if before:
            region.stacks = {
                "shop": FakeStack(ensure_template(before), {"Orders": "orders"}, parameters or {})
            }
        (path := tmp_path / "template.json").write_text(json.dumps(ensure_template(after)))
        run_command = region.run_json if as_json else region.run_cli
        return run_command("audit", "--template", path, *options)

    def ensure_template(resources):
        return resources if "Resources" in resources else build_template(resources)

    return run_audit


def summarize_risks(report):
    return [(risk["risk"], risk["severity"]) for risk in report["risks"]]


# Each value is the live table, the stack's template, the new template, and the expected risk and severity.
RISKY_DEPLOYS = {
    "capacity under the peak": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=309),
        "limit_lowered high",
    ),
    "capacity near the peak": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=380),
        "limit_lowered medium",
    ),
    "capacity under a five-minute peak": (
        TableSpec(write=ScopeSpec(10, build_windows(310, 5), capacity=600)),
        build_table(write=600),
        build_table(write=300),
        "limit_lowered high",
    ),
    "no stack to compare with": (build_fixed_spec(), None, build_table(write=50), "limit_lowered high"),
    "an increase that is too small": (
        build_fixed_spec(200),
        build_table(write=200),
        build_table(write=250),
        "capacity high",
    ),
    "a change of reads, which resends writes": (
        build_fixed_spec(),
        build_table(100, 50),
        build_table(200, 50),
        "raise_reset high",
    ),
    "drift that this deploy leaves": (
        build_fixed_spec(),
        build_table(write=50),
        build_table(write=50, TableClass="X"),
        "drift low",
    ),
    "a lower auto scaling maximum": (
        build_auto_scaled_spec(),
        build_table() | build_write_scaling(50, 1_000),
        build_table() | build_write_scaling(50, 200),
        "limit_lowered high",
    ),
    "a change of minimum, which resends the maximum": (
        build_auto_scaled_spec(),
        build_table() | build_write_scaling(50, 200),
        build_table() | build_write_scaling(60, 200),
        "raise_reset high",
    ),
    "a manually raised minimum": (
        TableSpec(write=build_busy_scope(capacity=450, scaling=(400, 1_000))),
        build_table() | build_write_scaling(50, 1_000),
        build_table() | build_write_scaling(50, 2_000),
        "minimum_reset medium",
    ),
    "a maximum that has drifted": (
        build_auto_scaled_spec(),
        build_table() | build_write_scaling(50, 200),
        build_table() | build_write_scaling(50, 200),
        "drift low",
    ),
    "auto scaling in a template of its own": (
        build_auto_scaled_spec(),
        None,
        build_write_scaling(50, 200, resource_id="table/orders"),
        "limit_lowered high",
    ),
    "auto scaling removed at a quiet time": (
        TableSpec(write=build_busy_scope(capacity=150, scaling=(50, 1_000))),
        build_table() | build_write_scaling(50, 1_000),
        build_table(),
        "limit_lowered high",
    ),
    "scaling policy removed": (
        TableSpec(write=build_busy_scope(capacity=150, scaling=(50, 1_000))),
        build_table() | build_write_scaling(50, 1_000),
        build_table() | build_write_scaling(50, 1_000, has_policy=False),
        "limit_lowered high",
    ),
    "scale-out suspended": (
        TableSpec(write=build_busy_scope(capacity=150, scaling=(50, 1_000))),
        build_table() | build_write_scaling(50, 1_000),
        build_table() | build_write_scaling(50, 1_000, **SUSPENDED_SCALE_OUT),
        "limit_lowered high",
    ),
    "auto scaled capacity reset below the usual traffic": (
        build_auto_scaled_spec(),
        build_table(100, 99) | build_write_scaling(50, 1_000),
        build_table(200, 99) | build_write_scaling(50, 1_000),
        "starts_too_low high",
    ),
    "auto scaled capacity reset below the peak": (
        build_auto_scaled_spec(),
        build_table(100, 101) | build_write_scaling(50, 1_000),
        build_table(200, 101) | build_write_scaling(50, 1_000),
        "starts_too_low medium",
    ),
    "a new on-demand maximum": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_on_demand_table(300),
        "limit_lowered high",
    ),
    "an on-demand maximum that has drifted": (
        build_busy_on_demand_spec(on_demand_max=900),
        build_on_demand_table(9),
        build_on_demand_table(9),
        "drift low",
    ),
    "a switch to too little capacity": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_table(write=50),
        "mode_switch high",
    ),
    "a switch that auto scaling must catch up with": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_table(write=5) | build_write_scaling(5, 1_000),
        "starts_too_low high",
    ),
    "a switch to on-demand, with a maximum": (
        build_fixed_spec(),
        build_table(write=600),
        build_on_demand_table(300),
        "mode_switch high",
    ),
    "a manually switched billing mode": (
        build_busy_on_demand_spec(),
        build_table(write=50),
        build_table(write=50),
        "drift low",
    ),
    "a new index under the table's writes": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=600, indexes=[build_index(309)]),
        "index_backfill high",
    ),
    "a new index near the table's writes": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=600, indexes=[build_index(380)]),
        "index_backfill medium",
    ),
    "a new index, whose auto scaling will wait": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=600, indexes=[build_index(5)])
        | build_write_scaling(500, 1_000, resource_id=INDEX_RESOURCE_ID),
        "index_backfill high",
    ),
    "a new on-demand index with a maximum": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_on_demand_table(indexes=[build_index(**build_on_demand_throughput(50))]),
        "index_backfill high",
    ),
    "a backfill of over a day": (
        build_populated_spec(600 * 86_500),
        build_table(write=600),
        build_table(write=600, indexes=[build_index(600)]),
        "index_backfill medium",
    ),
    "a new name": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=600, name="orders-2"),
        "table_replaced high",
    ),
    "a new key": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=600, key="id"),
        "table_replaced high",
    ),
    "a new logical ID": (
        build_fixed_spec(),
        build_table(write=600, name=None),
        build_table(write=600, name=None, logical_id="Renamed"),
        "table_replaced high",
    ),
    "auto scaling that the template lacks, with no stack": (
        build_auto_scaled_spec(),
        None,
        build_table(write=50),
        "starts_too_low high",
    ),
    "an unused table replaced": (TableSpec(), build_table(), build_table(key="id"), "table_replaced low"),
}

SAFE_DEPLOYS = {
    "no change": (build_fixed_spec(), build_table(write=600), build_table(write=600)),
    "less capacity, but not near the peak": (
        build_fixed_spec(),
        build_table(write=600),
        build_table(write=390),
    ),
    "the increase written into the template": (
        build_fixed_spec(),
        build_table(write=50),
        build_table(write=600),
    ),
    "the fix for a table that throttles": (
        TableSpec(write=build_busy_scope(capacity=300, throttles={DAY: 9_000})),
        build_table(write=300),
        build_table(write=900),
    ),
    "an initial capacity that auto scaling has exceeded": (
        build_auto_scaled_spec(),
        build_table(write=5) | build_write_scaling(50, 1_000),
        build_table(write=5) | build_write_scaling(50, 2_000),
    ),
    "a minimum that the template itself lowers": (
        TableSpec(write=build_busy_scope(capacity=450, scaling=(400, 1_000))),
        build_table() | build_write_scaling(400, 1_000),
        build_table() | build_write_scaling(50, 1_000),
    ),
    "a raised minimum that steady traffic does not need": (
        TableSpec(write=ScopeSpec(100, capacity=450, scaling=(400, 1_000))),
        build_table() | build_write_scaling(50, 1_000),
        build_table() | build_write_scaling(50, 2_000),
    ),
    "a low initial capacity, with no stack": (
        build_auto_scaled_spec(),
        None,
        build_table(write=5) | build_write_scaling(50, 1_000),
    ),
    "auto scaling that is defined elsewhere": (
        build_auto_scaled_spec(),
        build_table(write=5),
        build_table(write=5),
    ),
    "auto scaling removed with enough capacity": (
        build_auto_scaled_spec(),
        build_table(write=450) | build_write_scaling(50, 1_000),
        build_table(write=450),
    ),
    "an on-demand maximum removed": (
        build_busy_on_demand_spec(on_demand_max=300),
        build_on_demand_table(300),
        build_on_demand_table(),
    ),
    "a switch to on-demand": (build_fixed_spec(), build_table(write=600), build_on_demand_table()),
    "a switch to enough capacity": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_table(write=600),
    ),
    "a switch to a high enough minimum": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_table(write=5) | build_write_scaling(400, 900),
    ),
    "a new index with headroom": (
        build_populated_spec(600 * 86_300),
        build_table(write=600),
        build_table(write=600, indexes=[build_index(600)]),
    ),
    "a new index of the keys of large items": (
        build_populated_spec(1_000, kilobytes=20),
        build_table(write=600),
        build_table(write=600, indexes=[build_index(50, projection="KEYS_ONLY")]),
    ),
    "a new on-demand index": (
        build_busy_on_demand_spec(),
        build_on_demand_table(),
        build_on_demand_table(indexes=[build_index()]),
    ),
    "a sparse index that is live": (
        TableSpec(
            write=build_busy_scope(capacity=600),
            indexes={"by-status": TableSpec(write=ScopeSpec(2, capacity=10))},
        ),
        build_table(write=600, indexes=[build_index(10)]),
        build_table(write=600, indexes=[build_index(10)]),
    ),
    "an underprovisioned index dropped": (
        TableSpec(
            write=build_busy_scope(capacity=600),
            indexes={"by-status": TableSpec(write=build_busy_scope(capacity=300))},
        ),
        build_table(write=600, indexes=[build_index(300)]),
        build_table(write=600),
    ),
}


@pytest.mark.parametrize("case", RISKY_DEPLOYS)
def test_audit_reports_risky_deploy(audit_deploy, case, snapshot):
    live, before, after, expected = RISKY_DEPLOYS[case]
    report = audit_deploy(live, before, after, *(["--stack", "shop"] if before else []))
    assert summarize_risks(report) == [tuple(expected.split())]
    [risk] = report["risks"]
    remedy = risk["remedies"][0]
    assert "\n".join([risk["headline"], *risk["why"], remedy["title"], *remedy["details"]]) == snapshot


@pytest.mark.parametrize("case", SAFE_DEPLOYS)
def test_audit_passes_safe_deploy(audit_deploy, case):
    result = audit_deploy(*SAFE_DEPLOYS[case], "--fail-on", "low", as_json=False)
    assert result.exit_code == 0, result.output


def test_deploy_remedies_have_no_calls_for_live_table(audit_deploy):
    [risk] = audit_deploy(build_fixed_spec(), build_table(write=600), build_table(write=50))["risks"]
    assert len(risk["remedies"]) == 3
    assert not any(remedy["calls"] or remedy["undo"] for remedy in risk["remedies"])


def test_deploy_passes_after_suggested_edit(audit_deploy):
    [risk] = audit_deploy(build_fixed_spec(), build_table(write=600), build_table(write=50))["risks"]
    assert risk["remedies"][0]["details"] == [
        "In the template, set Orders.ProvisionedThroughput.WriteCapacityUnits to 470."
    ]
    report = audit_deploy(build_fixed_spec(), build_table(write=600), build_table(write=470))
    assert summarize_risks(report) == []


def build_update_event(principal, units, at, tool=ChangeTool.CONSOLE):
    assignment = SettingAssignment(AssignedSetting.CAPACITY, units, CapacityScope(None, WRITE))
    return CloudTrailEvent("UpdateTable", "orders", at, principal, "night-shift", tool, (assignment,))


def test_raise_reset_names_principal_and_time_of_increase(audit_deploy, region):
    repeated_event = build_update_event("reads-job", 600, NOW - timedelta(days=1), ChangeTool.SDK)
    region.trail_events = [
        build_update_event("earlier", 80, TUESDAY - timedelta(hours=1)),
        build_update_event("on-call", 600, TUESDAY),
        repeated_event,
    ]
    [risk] = audit_deploy(build_fixed_spec(), build_table(100, 50), build_table(200, 50))["risks"]
    assert risk["why"][0] == (
        "Today the limit is the table's capacity, 600 WCU. The last deploy set it to 50. "
        "It was set to 600 on Tuesday 2026-12-29 12:00 UTC, by on-call (night-shift) with the console."
    )


@pytest.mark.parametrize(
    ("tool", "risk"), [(ChangeTool.CLI, "raise_reset"), (ChangeTool.CLOUDFORMATION, "limit_lowered")]
)
def test_manual_increase_is_detected_from_cloudtrail_without_stack(audit_deploy, region, tool, risk):
    region.trail_events = [build_update_event("someone", 600, TUESDAY, tool)]
    assert summarize_risks(audit_deploy(build_fixed_spec(), None, build_table(write=50))) == [(risk, "high")]


def test_raise_reset_uses_last_increase_time_without_cloudtrail(audit_deploy, region):
    region.denied = {"LookupEvents"}
    throughput = {"ReadCapacityUnits": 100, "WriteCapacityUnits": 600, "LastIncreaseDateTime": TUESDAY}
    [risk] = audit_deploy(
        build_fixed_spec(ProvisionedThroughput=throughput), build_table(100, 50), build_table(200, 50)
    )["risks"]
    assert risk["why"][0].endswith("Capacity on the table was last raised on Tuesday 2026-12-29 12:00 UTC.")


def test_audit_skips_cloudtrail_if_deploy_lowers_nothing(audit_deploy, region):
    audit_deploy(build_fixed_spec(), build_table(write=600), build_table(write=700))
    assert "LookupEvents" not in region.calls


PARAMETERIZED_TEMPLATE = build_template(
    build_table(write={"Ref": "Writes"}), Parameters={"Writes": {"Default": 5}}
)


def test_parameter_keeps_stack_value_unless_overridden(audit_deploy):
    arguments = build_fixed_spec(), PARAMETERIZED_TEMPLATE, PARAMETERIZED_TEMPLATE
    assert summarize_risks(audit_deploy(*arguments, parameters={"Writes": "600"})) == []
    [risk] = audit_deploy(*arguments, "--parameter", "Writes=50", parameters={"Writes": "600"})["risks"]
    assert "set the parameter Writes, which gives Orders." in risk["remedies"][0]["details"][0]


def test_no_echo_parameter_is_unresolved(audit_deploy):
    no_echo_template = build_template(
        build_table(write={"Ref": "Writes"}), Parameters={"Writes": {"NoEcho": True}}
    )
    [gap] = audit_deploy(
        build_fixed_spec(), no_echo_template, no_echo_template, parameters={"Writes": "****"}
    )["gaps"]
    assert gap.endswith("depends on the parameter Writes, whose value was not given.")


def test_unnamed_table_is_matched_through_stack(audit_deploy):
    report = audit_deploy(
        build_fixed_spec(),
        build_table(write=600, name=None),
        build_table(write=50, name=None),
        "--stack",
        "shop",
    )
    assert [(risk["table"], risk["id"]) for risk in report["risks"]] == [
        ("orders", "Orders:write:limit_lowered")
    ]
    assert report["stack"] == "shop"


def test_unnamed_table_without_stack_is_unevaluated(audit_deploy):
    result = audit_deploy(
        build_fixed_spec(), None, build_table(name=None), "--fail-on", "high", as_json=False
    )
    assert result.exit_code == 2
    assert "Could not judge Orders: it has no name, so give the stack's name" in result.stderr


@pytest.mark.parametrize("name", ["orders", None])
def test_first_deploy_runs_settings_checks(audit_deploy, name):
    report = audit_deploy(None, None, build_table(name=name, indexes=[build_index(10)]), "--stack", "shop")
    assert summarize_risks(report) == [("index_below_table", "medium")]
    assert (report["new_tables"], report["unjudged"]) == (["Orders"], [])
    assert "there is no stack named shop in eu-west-1" in report["gaps"][0]


def test_stack_in_review_is_treated_as_new(audit_deploy, region):
    region.stacks = {"shop": FakeStack({}, status="REVIEW_IN_PROGRESS")}
    assert audit_deploy(None, None, build_table(name=None), "--stack", "shop")["new_tables"] == ["Orders"]


def test_stack_with_different_logical_id_is_not_matched(audit_deploy):
    report = audit_deploy(
        build_fixed_spec(), build_table(write=50), build_table(write=50, logical_id="Other")
    )
    assert (report["stack"], summarize_risks(report)) == (None, [("limit_lowered", "high")])


def test_audit_compares_with_yaml_stack_template(audit_deploy, region):
    region.stacks = {
        "shop": FakeStack(yaml.safe_dump(build_template(build_table(write=50))), {"Orders": "orders"})
    }
    assert summarize_risks(audit_deploy(build_fixed_spec(), None, build_table(write=50))) == [
        ("drift", "low")
    ]


def test_unreadable_stack_makes_every_difference_a_change(audit_deploy, region):
    region.denied = {"GetTemplate"}
    report = audit_deploy(build_fixed_spec(), build_table(write=50), build_table(write=50))
    assert summarize_risks(report) == [("limit_lowered", "high")]
    assert "its stack could not be read: not allowed to call GetTemplate" in report["gaps"][0]


@pytest.mark.parametrize(
    "denied", ["GetTemplate", "DescribeTable", "DescribeScalableTargets", "GetMetricData"]
)
def test_deploy_audit_exits_2_on_access_denied(audit_deploy, region, denied):
    region.denied = {denied}
    result = audit_deploy(
        build_fixed_spec(), build_table(write=600), build_table(write=600), "--stack", "shop", as_json=False
    )
    assert result.exit_code == 2
    assert f"allowed to call {denied}" in result.stderr


def test_live_table_without_metrics_gets_settings_checks_and_is_unevaluated(audit_deploy):
    report = audit_deploy(TableSpec(ScopeSpec(None), ScopeSpec(None)), build_table(), build_table(write=5))
    assert summarize_risks(report) == [("starter_capacity", "low")]
    assert [entry["id"] for entry in report["unjudged"]] == ["Orders:unjudged"]


def test_unresolved_value_excludes_only_its_scope(audit_deploy):
    report = audit_deploy(
        build_fixed_spec(), build_table(write=600), build_table({"Fn::ImportValue": "reads"}, 50)
    )
    assert summarize_risks(report) == [("limit_lowered", "high")]
    assert report["gaps"] == [
        "Orders: Orders.ProvisionedThroughput.ReadCapacityUnits depends on another stack's export."
    ]


@pytest.mark.parametrize("offline", [[], ["--offline"]])
def test_nested_stack_fails_audit_until_accepted(audit_deploy, offline):
    arguments = None, None, {"Data": {"Type": "AWS::CloudFormation::Stack"}}, "--fail-on", "high", *offline
    result = audit_deploy(*arguments, as_json=False)
    assert result.exit_code == 2
    assert "Could not judge Data: it has a template of its own" in result.stderr
    assert audit_deploy(*arguments, "--accept", "Data:unjudged", as_json=False).exit_code == 0


@pytest.mark.parametrize(
    "after",
    [
        build_table(write=600, name=None) | build_table(name=None, logical_id="Carts"),
        build_table(name=None, logical_id="Carts", key="cart"),
        build_table(name="carts", logical_id="Carts"),
    ],
    ids=["beside the old one", "with other keys", "with a name of its own"],
)
def test_new_table_is_not_matched_as_renamed_logical_id(audit_deploy, after):
    report = audit_deploy(build_fixed_spec(), build_table(write=600, name=None), after, "--stack", "shop")
    assert (summarize_risks(report), report["new_tables"]) == ([], ["Carts"])


def test_scalable_target_with_unresolved_table_is_not_described(audit_deploy, region):
    resources = build_write_scaling(5, 50, has_policy=False, ResourceId={"Fn::ImportValue": "table"})
    target_id = "table/orders|dynamodb:table:WriteCapacityUnits|dynamodb"
    region.stacks = {"shop": FakeStack(build_template(resources), {"tableTarget": target_id})}
    [unevaluated] = audit_deploy(build_fixed_spec(), None, resources, "--stack", "shop")["unjudged"]
    assert unevaluated["why"].endswith("depends on another stack's export")
    assert "DescribeTable" not in region.calls


def test_drift_remedies_have_no_cost(audit_deploy):
    [risk] = audit_deploy(build_fixed_spec(), build_table(write=50), build_table(write=50))["risks"]
    assert risk["risk"] == "drift"
    assert [remedy["cost"] for remedy in risk["remedies"]] == [None, None, None]


def test_multiplier_applies_to_projected_settings(audit_deploy):
    arguments = build_fixed_spec(), build_table(write=600), build_table(write=1_240)
    assert summarize_risks(audit_deploy(*arguments, "--times", "3.9")) == []
    [risk] = audit_deploy(*arguments, "--times", "5")["risks"]
    assert (risk["risk"], risk["breaks_at"], risk["capacity"]) == ("capacity", 4, 1_240)
    assert "WriteCapacityUnits to 2400." in risk["remedies"][0]["details"][0]


def test_multiplier_ranks_lowered_limit_first(audit_deploy):
    live = TableSpec(ScopeSpec(50), build_busy_scope(capacity=600))
    report = audit_deploy(live, build_table(write=600), build_table(write=155), "--times", "5")
    assert [(risk["risk"], risk["breaks_at"]) for risk in report["risks"]] == [
        ("limit_lowered", 0.5),
        ("capacity", 2),
    ]
