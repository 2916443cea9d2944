import json
import re

import pytest

from tests.support.stack_template import Template
from throttle_doctor.model.level import Level
from throttle_doctor.notifications.page_reconciler import RESOLVE_REPEAT_DELAYS

SECRETS = {"RoutingKey": "the-routing-key", "Authorization": "the-token"}
PAGER = Template("pager.yaml", **SECRETS)
PARAMETERS = PAGER.source["Parameters"]


def get_rule_target(rule):
    [target] = PAGER.get_properties(rule)["Targets"]
    return target


@pytest.mark.parametrize("name", SECRETS)
def test_pager_secrets_are_no_echo_and_used_only_by_connection(name):
    assert PARAMETERS[name]["NoEcho"] is True
    definitions = PAGER.resolve_node(PAGER.resources | PAGER.source["Outputs"])
    assert [
        logical_id for logical_id in definitions if SECRETS[name] in json.dumps(definitions[logical_id])
    ] == ["Connection"]


def test_pager_connection_marks_routing_key_secret():
    auth_parameters = PAGER.get_properties("Connection")["AuthParameters"]
    body_parameters = auth_parameters["InvocationHttpParameters"]["BodyParameters"]
    assert body_parameters == [{"Key": "routing_key", "Value": SECRETS["RoutingKey"], "IsValueSecret": True}]


def test_pager_repeats_resolve_after_trigger_retries_expire():
    max_event_age_seconds = get_rule_target("TriggerRule")["RetryPolicy"]["MaximumEventAgeInSeconds"]
    assert max_event_age_seconds < RESOLVE_REPEAT_DELAYS[-1].total_seconds()


def test_pager_url_is_no_echo_and_used_only_by_destination():
    pager = Template("pager.yaml", Url="https://example.com/the-token")
    definitions = pager.resolve_node(pager.resources | pager.source["Outputs"])
    assert PARAMETERS["Url"]["NoEcho"] is True
    assert [name for name in definitions if "the-token" in json.dumps(definitions[name])] == ["Destination"]


def test_pager_delivery_failures_trigger_alarm():
    assert {get_rule_target(rule)["DeadLetterConfig"]["Arn"] for rule in PAGER.find_rules_with_targets()} == {
        "FailureQueue.Arn"
    }
    [statement] = PAGER.get_properties("FailureQueuePolicy")["PolicyDocument"]["Statement"]
    assert statement["Condition"]["ArnEquals"]["aws:SourceArn"] == [
        f"{rule}.Arn" for rule in PAGER.find_rules_with_targets()
    ]
    alarm = Template("pager.yaml", HealthTopicArn="health").get_properties("FailedPageAlarm")
    assert alarm["Dimensions"] == [{"Name": "QueueName", "Value": "FailureQueue.QueueName"}]
    assert (alarm["Threshold"], alarm["AlarmActions"]) == (1, ["health"])


def test_pager_alarm_is_reset_daily():
    reminder = PAGER.get_properties("FailedPageReminder")
    assert reminder["ScheduleExpression"] == "rate(1 day)"
    assert '"AlarmName": "FailedPageAlarm"' in reminder["Target"]["Input"]
    assert PAGER.list_role_grants("reminder") == {("cloudwatch:SetAlarmState", "FailedPageAlarm.Arn")}


def test_pager_roles_can_access_only_their_targets():
    assert {get_rule_target(rule)["RoleArn"] for rule in PAGER.find_rules_with_targets()} == {"RulesRole.Arn"}
    assert PAGER.list_role_grants("rules") == {
        ("events:InvokeApiDestination", "Destination.Arn"),
        ("events:InvokeApiDestination", "Destination.ArnForPolicy"),
    }


def test_pager_min_severity_values_match_levels():
    assert PARAMETERS["MinSeverity"]["AllowedValues"] == list(Level)
    assert PARAMETERS["MinSeverity"]["Default"] == Level.HIGH


@pytest.mark.parametrize(
    ("name", "value", "is_allowed"),
    [
        ("RoutingKey", "a" * 32, True),
        ("RoutingKey", "u+" + "a" * 18, False),  # a REST API key
        ("Url", "https://events.eu.pagerduty.com/v2/enqueue", True),
        ("Url", "http://example.com/hook", False),
        ("Teams", "payments,data platform", True),
        ("Teams", "payments, search", False),  # " search" would never match
        ("ExceptTeams", "payments, search", False),
    ],
)
def test_pager_parameter_patterns_reject_invalid_values(name, value, is_allowed):
    assert bool(re.fullmatch(PARAMETERS[name]["AllowedPattern"], value)) is is_allowed
