import json
import runpy
from fnmatch import fnmatchcase
from importlib.resources import files

import msgspec
import pytest

from tests.support.paths import ROOT
from tests.support.stack_template import (
    BUS_NAME,
    FINDINGS_ARN,
    HUB,
    MEMBER_ACCOUNT,
    SINGLE_ACCOUNT,
    build_spoke_template,
)
from throttle_doctor.demo.stack import FINDINGS_TABLE_SCHEMA
from throttle_doctor.handlers.context import AppSettings
from throttle_doctor.handlers.settings import FINDINGS_TABLE_PATTERN

FUNCTIONS = ["analyze", "notify", "sweep"]
GLOBALS = SINGLE_ACCOUNT.resolve_node(SINGLE_ACCOUNT.source["Globals"]["Function"])
get_properties, find_resources_of_type = SINGLE_ACCOUNT.get_properties, SINGLE_ACCOUNT.find_resources_of_type


@pytest.mark.parametrize("function", FUNCTIONS)
def test_function_roles_cannot_modify_monitored_tables_or_read_items(function):
    for action, resource in HUB.list_role_grants(function):
        service, name = action.split(":")
        assert "*" not in action
        if service == "dynamodb" and not resource.startswith(FINDINGS_ARN):
            assert name in {
                "DescribeTable",
                "DescribeContributorInsights",
                "ListStreams",
                "ListTagsOfResource",
            }
        elif service in {"application-autoscaling", "cloudwatch"}:
            assert name.startswith(("Describe", "Get", "List"))
        elif service in {"cloudformation", "cloudtrail", "lambda"}:  # none exposes parameters or environments
            assert name in {"DescribeStackResources", "LookupEvents", "GetFunctionConcurrency"}
        elif service == "sts":
            assert (function, resource) == ("analyze", f"arn:aws:iam::*:role/{BUS_NAME}-*")
        else:
            assert service in {"dynamodb", "events", "logs", "sns", "sqs"}
            assert "*" not in resource


def test_role_actions_exist_in_iam():
    iam_catalog = json.loads((files("cfnlint.data.AdditionalSpecs") / "Policies.json").read_text())
    grants = (
        build_spoke_template(MEMBER_ACCOUNT, "us-east-2")
        .list_role_grants("reader")
        .union(*map(HUB.list_role_grants, FUNCTIONS))
    )
    actions = {tuple(action.lower().split(":")) for action, _ in grants}
    unknown_actions = {name for service, name in actions if name not in iam_catalog[service]["Actions"]}
    assert unknown_actions <= {"describealarmcontributors"}


def test_template_environment_matches_settings_defaults():
    variables = GLOBALS["Environment"]["Variables"] | {"AWS_REGION": "set by Lambda", "CHAT_TOPIC_ARN": ""}
    variables |= {"SELFTEST_TOPIC_ARN": ""}
    variables |= get_properties("AnalyzeFunction")["Environment"]["Variables"]
    fields = msgspec.structs.fields(AppSettings)
    assert set(variables) == {field.encode_name for field in fields}
    required = {field.encode_name: variables[field.encode_name] for field in fields if field.required}
    assert msgspec.convert(variables, AppSettings, strict=False) == msgspec.convert(required, AppSettings)


def test_simulated_findings_table_matches_template():
    assert {
        key: get_properties("ThrottleDoctorFindings")[key] for key in FINDINGS_TABLE_SCHEMA
    } == FINDINGS_TABLE_SCHEMA


def test_findings_table_is_retained_and_matches_name_pattern():
    [name] = find_resources_of_type("AWS::DynamoDB::Table")
    assert SINGLE_ACCOUNT.resources[name]["DeletionPolicy"] == "RetainExceptOnCreate"
    assert fnmatchcase(f"other-stack-{name}-1ABCDEF", FINDINGS_TABLE_PATTERN)


def test_template_has_no_fixed_names_or_reserved_concurrency():
    name_properties = {
        "AlarmName",
        "FunctionName",
        "LogGroupName",
        "Name",
        "QueueName",
        "RoleName",
        "TableName",
        "TopicName",
    }
    for name in SINGLE_ACCOUNT.resources:
        assert not set(get_properties(name)) & {*name_properties, "ReservedConcurrentExecutions"}


def test_bus_policy_statement_ids_are_unique_per_hub():
    ids = [
        policy["StatementId"] for policy in HUB.find_resources_of_type("AWS::Events::EventBusPolicy").values()
    ]
    assert len(set(ids)) == 2
    assert all(BUS_NAME in statement_id and len(statement_id) <= 64 for statement_id in ids)


def test_work_queue_visibility_timeout_is_six_times_analyze_timeout():
    timeout = get_properties("AnalyzeFunction").get("Timeout", GLOBALS["Timeout"])
    assert get_properties("WorkQueue")["VisibilityTimeout"] >= 6 * timeout


def test_work_queue_limits_concurrency_and_retries_records_individually():
    source = get_properties("AnalyzeFunction")["Events"]["Work"]["Properties"]
    assert source["ScalingConfig"] == {"MaximumConcurrency": "4"}
    assert source["FunctionResponseTypes"] == ["ReportBatchItemFailures"]  # or failures are deleted
    redrive = get_properties("WorkQueue")["RedrivePolicy"]
    assert redrive == {"deadLetterTargetArn": "FailureQueue.Arn", "maxReceiveCount": 5}  # as simulated


def test_findings_table_has_ttl_and_point_in_time_recovery():
    table = get_properties("ThrottleDoctorFindings")
    assert table["TimeToLiveSpecification"] == {"AttributeName": "expires", "Enabled": True}
    assert table["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_function_entry_point_exposes_its_handler(function):
    module, name = GLOBALS["Handler"].split(".")
    path = ROOT / get_properties(f"{function.title()}Function")["CodeUri"] / f"{module}.py"
    assert runpy.run_path(str(path))[name].__module__ == f"throttle_doctor.handlers.{function}"
