import re

import pytest

from tests.support import event_samples
from tests.support.event_samples import list_event_names, load_event
from tests.support.stack_template import (
    BUS_ARN,
    BUS_NAME,
    HUB,
    HUB_ROLE_ARN,
    LISTED_ACCOUNT,
    MEMBER_ACCOUNT,
    ORGANIZATION_ID,
    SINGLE_ACCOUNT,
    Template,
    build_spoke_template,
)
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.incidents.spokes import HEARTBEAT_TIMEOUT

SPOKE = build_spoke_template(MEMBER_ACCOUNT, "us-east-2")


def test_spoke_has_no_code_or_transform():
    assert "Transform" not in SPOKE.source
    resource_types = {resource["Type"] for resource in SPOKE.resources.values()}
    assert resource_types == {"AWS::CloudWatch::Alarm", "AWS::Events::Rule", "AWS::IAM::Role"}


def test_spoke_alarms_and_parameters_match_hub():
    def find_query_alarms(template):
        resources = template.source["Resources"].items()
        return {name: alarm for name, alarm in resources if "Metrics" in alarm["Properties"]}

    assert len(find_query_alarms(SPOKE)) == 4
    assert find_query_alarms(SPOKE) == find_query_alarms(SINGLE_ACCOUNT)
    for name in "CreateAlarms", "AlarmThreshold":
        assert SPOKE.source["Parameters"][name] == SINGLE_ACCOUNT.source["Parameters"][name]
    without_alarms = build_spoke_template(MEMBER_ACCOUNT, REGION, CreateAlarms="false")
    assert not without_alarms.find_resources_of_type("AWS::CloudWatch::Alarm")


def test_spoke_patterns_match_hub_restricted_to_own_account_and_region():
    origin_filter = {"account": [MEMBER_ACCOUNT], "region": ["us-east-2"]}
    rules = SPOKE.find_resources_of_type("AWS::Events::Rule")
    assert {name: rule["EventPattern"] for name, rule in rules.items() if name != "HeartbeatRule"} == {
        name: rule["EventPattern"] | origin_filter
        for name, rule in SINGLE_ACCOUNT.find_rules_with_targets().items()
        if name != "CheckRule"
    }


def test_rules_forward_events_without_transformation():
    for rule in SPOKE.find_resources_of_type("AWS::Events::Rule").values():
        assert rule["Targets"] == [{"Id": "hub", "Arn": BUS_ARN, "RoleArn": "ForwarderRole.Arn"}]
    for rule in (rule for rule in HUB.find_rules_with_targets().values() if "EventPattern" in rule):
        assert [set(target) for target in rule["Targets"]] == [{"Id", "Arn", "DeadLetterConfig"}]


@pytest.mark.parametrize(
    "name", [name for name in list_event_names(".") if "detail-type" in load_event(name)]
)
def test_hub_accepts_every_forwarded_event(name):
    spoke = build_spoke_template(event_samples.ACCOUNT, event_samples.REGION)
    assert len(spoke.find_matching_rules(load_event(name))) == 1
    assert HUB.find_matching_rules(load_event(name), BUS_NAME) == ["SpokeRule"]


def test_hub_accepts_heartbeats_with_timeout_above_interval():
    assert HUB.find_matching_rules(load_event("spoke/heartbeat"), BUS_NAME) == ["SpokeRule"]
    minutes = re.fullmatch(
        r"rate\((\d+) minutes\)", SPOKE.get_properties("HeartbeatRule")["ScheduleExpression"]
    )
    assert int(minutes[1]) < HEARTBEAT_TIMEOUT.seconds / 60 < 2 * int(minutes[1])


def test_hub_bus_allows_only_organization_and_listed_accounts():
    policies = [
        policy["Statement"] for policy in HUB.find_resources_of_type("AWS::Events::EventBusPolicy").values()
    ]
    base_statement = {"Effect": "Allow", "Action": "events:PutEvents", "Resource": BUS_ARN}
    assert policies == [
        base_statement
        | {"Principal": "*", "Condition": {"StringEquals": {"aws:PrincipalOrgID": ORGANIZATION_ID}}},
        base_statement | {"Principal": {"AWS": [LISTED_ACCOUNT]}},
    ]
    only_listed = Template("template.yaml", SpokeAccounts=LISTED_ACCOUNT)
    assert list(only_listed.find_resources_of_type("AWS::Events::EventBusPolicy")) == ["AccountsMaySend"]


def test_hub_can_assume_only_spoke_roles_in_trusted_accounts():
    def can_assume_role(account, name, organization="o-somebodyelse"):
        context = {"aws:ResourceAccount": account, "aws:ResourceOrgID": organization}
        return HUB.is_action_allowed(
            "analyze", "sts:AssumeRole", f"arn:aws:iam::{account}:role/{name}", context
        )

    name = SPOKE.get_properties("ReaderRole")["RoleName"]
    assert can_assume_role(MEMBER_ACCOUNT, name, ORGANIZATION_ID) and can_assume_role(LISTED_ACCOUNT, name)
    assert not can_assume_role(MEMBER_ACCOUNT, name)
    assert not can_assume_role(LISTED_ACCOUNT, "OrganizationAccountAccessRole")


def test_spoke_reader_role_trusts_only_hub_analyze_role():
    [trust] = SPOKE.get_properties("ReaderRole")["AssumeRolePolicyDocument"]["Statement"]
    assert trust == {"Effect": "Allow", "Principal": {"AWS": HUB_ROLE_ARN}, "Action": "sts:AssumeRole"}
    assert HUB.resolve_node(HUB.source["Outputs"]["HubRoleArn"]["Value"]) == "AnalyzeRole.Arn"


def test_spoke_roles_cannot_modify_resources_or_read_items():
    assert SPOKE.list_role_grants("forwarder") == {("events:PutEvents", BUS_ARN)}
    origin = "cloudtrail:LookupEvents", "lambda:GetFunctionConcurrency"
    owner = "cloudformation:DescribeStackResources", "dynamodb:ListTagsOfResource"
    for action, _ in SPOKE.list_role_grants("reader"):
        assert action in (*origin, *owner) or re.fullmatch(
            r"dynamodb:Describe\w+|(application-autoscaling|cloudwatch):(Describe|Get|List)\w+", action
        )


def test_spoke_role_name_is_valid_and_unique_per_region():
    assert HUB.get_properties("SpokeBus")["Name"] == BUS_NAME
    assert re.fullmatch(SPOKE.source["Parameters"]["HubBusArn"]["AllowedPattern"], BUS_ARN)
    regions = "us-east-2", "ap-southeast-7", "cn-northwest-1"
    names = {
        build_spoke_template(ACCOUNT, region).get_properties("ReaderRole")["RoleName"] for region in regions
    }
    assert len(names) == 3 and max(map(len, names)) <= 64


def test_spoke_creates_no_resources_in_hub_account_and_region():
    assert build_spoke_template(ACCOUNT, REGION).resources == {}


def test_single_account_stack_has_no_hub_resources():
    hub_resources = {
        "SpokeBus",
        "SpokeRule",
        "OrganizationMaySend",
        "AccountsMaySend",
        "NoSpokesAlarm",
        "NoSpokesReminder",
    }
    assert set(HUB.resources) - set(SINGLE_ACCOUNT.resources) == hub_resources
    assert "sts:AssumeRole" not in dict(SINGLE_ACCOUNT.list_role_grants("analyze"))


@pytest.mark.parametrize("name", ["template.yaml", "spoke.yaml", "pager.yaml"])
def test_templates_do_not_hardcode_partition(name):
    assert "arn:aws:" not in str(Template(name, HubBusArn=BUS_ARN).source)
