"""Tests of the snippets. scripts/check_infrastructure.py checks the same cases with the CDK and OpenTofu."""

import json
import re
import shlex

import cfnlint.api
import pytest
from msgspec.structs import asdict

from tests.support.change_cases import (
    CAPPED,
    CASES,
    COLLIDING_INDEX_NAMES,
    FIXED,
    MULTI_ACCOUNT_CASE,
    SCALED,
    SPECIAL_CHARACTERS_NAME,
    build_change_set,
    with_autoscaling,
    with_resource_type,
)
from tests.support.diagnosis_cases import READS, WRITES, with_scaling
from tests.support.snippet_templates import build_template, iter_snippet_forms, parse_snippet, split_forms
from throttle_doctor.model.changes import (
    ChangeSet,
    PreWarm,
    RaiseQuota,
    SetCapacity,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.owner import TableResourceType
from throttle_doctor.remediation.infrastructure import render_snippets

TABLE, GLOBAL_TABLE = TableResourceType


def render_snippets_by_tool(changes, evidence):
    return asdict(render_snippets(changes, evidence))


def render_case(name, resource_type=TABLE):
    changes, evidence = CASES[name]
    return render_snippets(changes, with_resource_type(evidence, resource_type))


def list_commands(snippet):
    return [shlex.split(command) for command in re.findall(r"^(?:#|//) +(aws .*)", snippet, re.MULTILINE)]


@pytest.fixture(scope="module")
def forms():
    return dict(iter_snippet_forms())


def lint_templates(*templates):
    """Run cfn-lint on `templates` merged into one, since each run starts slowly."""
    resources = {}
    for number, template in enumerate(templates):
        text = json.dumps(template["Resources"])
        for name in template["Resources"]:
            text = re.sub(rf"\b{name}\b", f"Case{number}{name}", text)
        resources |= json.loads(text)
    config = cfnlint.api.ManualArgs(regions=["eu-west-1"])
    return cfnlint.api.lint(json.dumps({"Resources": resources}), config=config)


def test_cloudformation_snippets_pass_cfn_lint(forms):
    # A template holds at most 500 resources, and many cases produce the same one.
    templates = {json.dumps(template): template for template in map(build_template, forms.values())}
    assert lint_templates(*templates.values()) == []


@pytest.mark.parametrize("name", ["maximums as Table", "maximums as GlobalTable"])
def test_cfn_lint_rejects_invalid_property(forms, name):
    invalid_snippet = forms[name].cloudformation.replace("MaxReadRequestUnits", "MaxReads")
    assert lint_templates(build_template(forms[name]._replace(cloudformation=invalid_snippet)))


@pytest.mark.parametrize(
    "name",
    [
        "capacity of index writes",
        "bounds and policy",
        "target from an earlier remedy",
        "no maximums",
        "switch",
        "insights",
        "global bounds of table writes",
        "global maximum of index reads",
    ],
)
def test_snippets_match_snapshot(name, snapshot):
    assert "\n\n".join(render_snippets_by_tool(*CASES[name]).values()) == snapshot


@pytest.mark.parametrize("name", CASES)
def test_snippets_contain_every_permanent_value(name):
    changes, evidence = CASES[name]
    sizes = {
        getattr(change, field)
        for change in changes.after_quota or changes.now
        for field in ("units", "maximum")
        if hasattr(change, field) and not isinstance(change, PreWarm)
    }
    for tool, snippet in render_snippets_by_tool(changes, evidence).items():
        if "cannot hold a schedule" not in snippet:
            assert sizes - {-1} <= set(map(int, re.findall(r"\d+", snippet))), tool


def test_snippets_omit_warm_throughput_and_quotas():
    changes = ChangeSet((RaiseQuota(WRITE, True, 60_000),), (PreWarm(WRITES, 50_000),))
    assert render_snippets(changes, CAPPED) is None
    assert render_snippets(ChangeSet(), CAPPED) is None
    for snippet in render_snippets_by_tool(*CASES["pre-warm"]).values():
        assert "15000" not in snippet
        assert "Leave warm throughput out" in snippet


def test_snippets_use_final_value_and_warn_of_pending_quota():
    for snippet in render_snippets_by_tool(*CASES["quota"]).values():
        assert "only once the quota increase is approved" in snippet
        assert "40000" not in snippet


def test_snippets_omit_capacity_set_before_switch_to_on_demand():
    changes = build_change_set(SetCapacity(WRITES, 9_000), SwitchToOnDemand())
    evidence = with_resource_type(FIXED, TABLE)
    assert render_snippets_by_tool(changes, evidence) == render_snippets_by_tool(
        build_change_set(SwitchToOnDemand()), evidence
    )


def test_snippets_include_policy_only_when_it_changes():
    changes = build_change_set(SetScaling(WRITES, 400, 900))
    without_policy = with_scaling(SCALED, policy=None)
    for evidence, expects_policy in ((SCALED, False), (without_policy, False), (FIXED, True)):
        for snippet in render_snippets_by_tool(changes, with_resource_type(evidence, TABLE)).values():
            assert ("DynamoDBWriteCapacityUtilization:table/orders" in snippet) is expects_policy
            assert "mine" not in snippet


def test_snippets_keep_and_escape_policy_name():
    snippets = asdict(render_case("policy name with special characters"))
    assert (
        parse_snippet(snippets["cloudformation"])["TableWritePolicy"]["Properties"]["PolicyName"]
        == SPECIAL_CHARACTERS_NAME
    )
    assert json.dumps(SPECIAL_CHARACTERS_NAME) in snippets["cdk"]
    assert "$${x} %%{y}" in snippets["terraform"]


def test_snippets_give_colliding_index_names_distinct_resources():
    resources = parse_snippet(render_case("colliding index names").cloudformation)
    assert len(resources) == 2 * len(COLLIDING_INDEX_NAMES)


@pytest.mark.parametrize("name", ["switch", "global switch"])
@pytest.mark.parametrize(("resource_type", "construct"), [(TABLE, "Table"), (GLOBAL_TABLE, "TableV2")])
def test_snippets_follow_known_resource_type_regardless_of_replicas(name, resource_type, construct):
    snippets = render_case(name, resource_type)
    assert re.findall(r"Type: (AWS::DynamoDB::\w+)", snippets.cloudformation) == [resource_type]
    assert re.findall(r"new dynamodb\.(\w+)", snippets.cdk) == [construct]


@pytest.mark.parametrize(
    ("name", "expected_constructs"),
    [("switch", ["Table", "TableV2"]), ("global switch", ["TableV2", "Table"])],
)
def test_snippets_label_both_forms_when_resource_type_is_unknown(name, expected_constructs):
    _, forms = split_forms(render_snippets(*CASES[name]).cdk)
    assert list(forms) == [f"the construct is dynamodb.{construct}" for construct in expected_constructs]
    assert [re.search(r"new dynamodb\.(\w+)", code)[1] for code in forms.values()] == expected_constructs


@pytest.mark.parametrize("name", ["new targets", "global policies", "global maximums", "global insights"])
def test_table_v2_snippet_in_stack_region_lists_no_replica_and_calls_no_autoscale_method(name):
    assert not re.search(r"replicas:|autoScale|billingMode", render_case(name, GLOBAL_TABLE).cdk)


def test_table_v2_snippet_warns_only_when_changed_policy_has_cooldown():
    assert "no cooldown prop" in render_case("policy name with special characters", GLOBAL_TABLE).cdk
    assert "no cooldown prop" not in render_case("bounds of table writes", GLOBAL_TABLE).cdk


def test_global_table_snippet_converts_fixed_write_capacity_in_one_region():
    resources = parse_snippet(render_case("capacity of table writes", GLOBAL_TABLE).cloudformation)
    settings = resources["YourTable"]["Properties"]["WriteProvisionedThroughputSettings"]
    assert settings["WriteCapacityAutoScalingSettings"]["MinCapacity"] == 490


def test_snippets_deregister_or_import_target_that_commands_create():
    snippets = render_snippets(
        build_change_set(SetScaling(WRITES, 400, 900)), with_resource_type(FIXED, TABLE)
    )
    expected_command = shlex.split(
        "aws application-autoscaling deregister-scalable-target --service-namespace dynamodb "
        "--resource-id table/orders --scalable-dimension dynamodb:table:WriteCapacityUnits --region eu-west-1"
    )
    assert list_commands(snippets.cloudformation) == list_commands(snippets.cdk) == [expected_command]
    assert 'id = "dynamodb/table/orders/dynamodb:table:WriteCapacityUnits"' in snippets.terraform


def test_snippets_restate_policy_that_deregistering_deletes():
    snippet = render_case("target from an earlier remedy").cloudformation
    assert list_commands(snippet)
    assert list(parse_snippet(snippet)) == ["TableReadTarget", "TableReadPolicy"]


def test_snippets_neither_deregister_nor_import_target_with_own_policy_name():
    for snippet in asdict(render_case("bounds of table writes")).values():
        assert not re.search(r"deregister|import \{", snippet)


def test_global_table_snippet_deregisters_only_read_targets():
    commands = list_commands(render_case("new targets", GLOBAL_TABLE).cloudformation)
    assert [command[command.index("--scalable-dimension") + 1] for command in commands] == [
        "dynamodb:table:ReadCapacityUnits",
        "dynamodb:index:ReadCapacityUnits",
    ]


def test_global_table_switch_seeds_each_auto_scaled_capacity_at_its_last_value():
    changes = build_change_set(SetScaling(WRITES, 9_000, 9_000), SwitchToOnDemand())
    evidence = with_resource_type(with_autoscaling(FIXED, (READS, WRITES)), GLOBAL_TABLE)
    snippets = render_snippets(changes, evidence)
    for snippet, property_name in (snippets.cloudformation, "SeedCapacity"), (snippets.cdk, "seedCapacity"):
        assert f"First deploy a {property_name}" in snippet
        assert "the table: 100 for reads and 9000 for writes\n" in snippet
        assert "index by-status: 100 for writes\n" in snippet
    assert "SeedCapacity" not in render_case("switch", TABLE).cloudformation


def test_terraform_snippet_ignores_only_scaled_capacity_of_separate_index_resource():
    _, forms = split_forms(render_case("bounds of index writes").terraform)
    assert [re.findall(r"ignore_changes = (.*)", code) for code in forms.values()] == [
        ["[global_secondary_index]"],
        ["[provisioned_throughput[0].write_capacity_units]"],
    ]


def test_terraform_snippet_has_one_form_when_no_index_changes():
    assert split_forms(render_case("bounds of table writes").terraform)[1] == {}


def test_multi_account_snippets_omit_settings_that_cloudformation_cannot_change():
    changes, evidence = MULTI_ACCOUNT_CASE
    snippets = render_snippets(changes, with_resource_type(evidence, GLOBAL_TABLE))
    for snippet in snippets.cloudformation, snippets.cdk:
        assert "cannot change the throughput" in snippet
        assert "800" not in snippet
        assert "THROTTLED_KEYS" in snippet
    assert "Edit their accounts' code too." in snippets.terraform
