"""Tests the read-only checks of the stack."""

import json
from datetime import timedelta

import pytest

from throttle_doctor.api.deployed_stack import open_deployed_stack
from throttle_doctor.selftest.filter_policies import find_unmatchable_key, list_alert_attributes
from throttle_doctor.selftest.inspection import HEALTH_ALARMS, HUB_ALARM, inspect_stack
from throttle_doctor.selftest.report import CheckStatus
from throttle_doctor.selftest.stack import describe_stack


def describe_harness_stack(harness):
    with (
        harness.intercept_selftest_calls(),
        open_deployed_stack("throttle-doctor", None, None) as deployed_stack,
    ):
        return describe_stack(deployed_stack, "throttle-doctor")


def list_problems(harness):
    """Return one line for each inspection check that did not pass."""
    stack = describe_harness_stack(harness)
    with harness.intercept_selftest_calls():
        checks = inspect_stack(stack, harness.now)
    return [
        f"{check.status} {check.name}: {check.detail}"
        for check in checks
        if check.status is not CheckStatus.PASSED
    ]


def get_only_problem(harness):
    [problem] = list_problems(harness)
    return problem


def subscribe_with_filter(harness, topic, policy, name="team", **attributes):
    harness.pipeline.simulated_stack.subscribe_queue(
        harness.resources[topic], name, FilterPolicy=json.dumps(policy), **attributes
    )


@pytest.mark.parametrize(
    ("calls", "expected_problem"),
    [
        (["disable_rule"], "is disabled"),
        (["remove_targets"], "does not target the work queue"),
        (["remove_targets", "delete_rule"], "has been deleted"),
    ],
)
def test_inspection_reports_broken_rule(selftest_harness, calls, expected_problem):
    rule = selftest_harness.resources["ThrottleAlarmRule"]
    for call in calls:
        arguments = {"Rule": rule, "Ids": ["q"]} if call == "remove_targets" else {"Name": rule}
        getattr(selftest_harness.clients.events, call)(**arguments)
    assert get_only_problem(selftest_harness).startswith(f"failed rule: The rule {rule} {expected_problem}")


@pytest.mark.parametrize("topic", ["Alerts", "Health"])
def test_inspection_fails_topic_with_only_selftest_subscriber(selftest_harness, topic):
    selftest_harness.unsubscribe_all(f"{topic}Topic")
    selftest_harness.pipeline.simulated_stack.subscribe_queue(
        selftest_harness.resources[f"{topic}Topic"], "throttle-doctor-selftest-page-1"
    )
    assert get_only_problem(selftest_harness).startswith(
        f"failed subscription: Nobody subscribes to the {topic.lower()} topic"
    )


@pytest.mark.parametrize(("state", "status"), [("ENABLED", "warning"), ("DISABLED", "failed")])
def test_inspection_accepts_enabled_pager_rule_instead_of_subscriber(selftest_harness, state, status):
    selftest_harness.unsubscribe_all("AlertsTopic")
    selftest_harness.clients.events.put_rule(
        Name="pager", State=state, EventPattern='{"detail-type": ["Incident Update"]}'
    )
    assert get_only_problem(selftest_harness).startswith(
        f"{status} subscription: Nobody subscribes to the alerts topic"
    )


@pytest.mark.parametrize(
    ("arn", "endpoint", "expected_text"),
    [
        ("PendingConfirmation", "on-call@example.com", "on-call@example.com is not confirmed."),
        ("Deleted", "on-call@example.com", "on-call@example.com has been cancelled."),
        ("PendingConfirmation", "https://me:pw@example.com/secret", "a URL at example.com is not confirmed."),
    ],
)
def test_inspection_reports_inactive_subscription_with_redacted_endpoint(
    selftest_harness, arn, endpoint, expected_text
):
    def stub_subscriptions(operation, params):
        if (
            operation == "ListSubscriptionsByTopic"
            and params["TopicArn"] == selftest_harness.resources["AlertsTopic"]
        ):
            return {"Subscriptions": [{"SubscriptionArn": arn, "Endpoint": endpoint}]}
        return None

    selftest_harness.on_call = stub_subscriptions
    assert (
        get_only_problem(selftest_harness)
        == f"failed subscription: The alerts topic's subscription for {expected_text}"
    )


def test_inspection_fails_body_filter_only_on_plain_text_topic(selftest_harness):
    subscribe_with_filter(
        selftest_harness, "AlertsTopic", {"severity": ["high"]}, FilterPolicyScope="MessageBody"
    )
    subscribe_with_filter(
        selftest_harness, "HealthTopic", {"NewStateValue": ["ALARM"]}, FilterPolicyScope="MessageBody"
    )
    assert "alerts topic's subscription for arn:aws:sqs" in get_only_problem(selftest_harness)


def test_inspection_fails_attribute_filter_on_health_topic(selftest_harness):
    subscribe_with_filter(selftest_harness, "HealthTopic", {"severity": ["high"]})
    assert get_only_problem(selftest_harness).endswith("has a filter on severity that no message matches.")


def test_inspection_warns_when_all_subscriptions_are_filtered(selftest_harness):
    subscribe_with_filter(selftest_harness, "AlertsTopic", {"team": ["payments"]})
    assert list_problems(selftest_harness) == []
    selftest_harness.unsubscribe_all("AlertsTopic")
    subscribe_with_filter(selftest_harness, "AlertsTopic", {"team": ["payments"]})
    assert get_only_problem(selftest_harness).startswith(
        "warning subscription: The alerts topic has 1 confirmed"
    )


def test_inspection_warns_of_failed_deliveries(selftest_harness):
    datum = {"MetricName": "NumberOfNotificationsFailed", "Value": 3, "Timestamp": selftest_harness.now}
    datum["Dimensions"] = [{"Name": "TopicName", "Value": "alerts"}]
    selftest_harness.clients.cloudwatch.put_metric_data(Namespace="AWS/SNS", MetricData=[datum])
    selftest_harness.now += timedelta(minutes=2)
    assert "SNS failed to deliver 3 messages from the alerts topic" in get_only_problem(selftest_harness)


FILTER_CASES = [
    ({"severity": ["high"], "table": [{"prefix": "payments-"}]}, None),
    ({"severity": ["critical", "high"]}, None),
    ({"severity": ["High"]}, "severity"),
    ({"severity": [{"equals-ignore-case": "High"}]}, None),
    ({"severity": ["low"]}, "severity"),  # below MinSeverity
    ({"severity": [{"anything-but": ["medium"]}]}, None),
    ({"severity": [{"anything-but": ["medium", "high"]}]}, "severity"),
    ({"change": ["opened"], "cause": ["hot-key"]}, "cause"),
    ({"cause": [{"prefix": "hot_"}]}, None),
    ({"cause": [{"suffix": "-key"}]}, "cause"),
    ({"cause": [{"wildcard": "hot*key"}]}, None),
    ({"cause": [{"wildcard": "cold*"}]}, "cause"),
    ({"change": ["unreachable"]}, None),
    ({"account": ["123456789012"]}, None),
    ({"account": [123456789012]}, "account"),
    ({"region": [{"anything-but": {"prefix": "eu-"}}]}, "region"),
    ({"table": [{"numeric": [">", 0]}]}, "table"),
    ({"Team": ["payments"]}, "Team"),
    ({"environment": [{"exists": False}]}, None),
    ({"$or": [{"priority": ["1"]}, {"team": ["payments"]}]}, None),
    ({"$or": [{"priority": ["1"]}, {"severity": ["critical"]}]}, "$or"),
    ({"severity": [{"unknown-operator": "x"}]}, None),
]


def test_find_unmatchable_key_reports_only_impossible_filters(selftest_harness):
    attributes = list_alert_attributes(describe_harness_stack(selftest_harness))
    assert [(policy, find_unmatchable_key(policy, attributes)) for policy, _ in FILTER_CASES] == FILTER_CASES


def test_list_alert_attributes_matches_real_alert(selftest_harness):
    with selftest_harness.pipeline.stub_collection():
        selftest_harness.pipeline.simulated_stack.enqueue_event(
            selftest_harness.pipeline.prepare_throttling()
        )
        selftest_harness.pipeline.drain_queue_and_notify()
    [alert] = selftest_harness.pipeline.simulated_stack.receive_notifications()
    attributes = list_alert_attributes(describe_harness_stack(selftest_harness))
    assert attributes.keys() == alert["MessageAttributes"].keys()
    exact_filter = {name: [attribute["Value"]] for name, attribute in alert["MessageAttributes"].items()}
    assert find_unmatchable_key(exact_filter, attributes) is None


@pytest.mark.parametrize(
    ("state", "expected_text"),
    [
        ("ALARM", "failed health: StuckQueueAlarm is in alarm. See the log."),
        ("INSUFFICIENT_DATA", "warning health: No data yet for StuckQueueAlarm."),
    ],
)
def test_inspection_reports_health_alarm_not_in_ok_state(selftest_harness, state, expected_text):
    name = selftest_harness.resources["StuckQueueAlarm"]
    selftest_harness.clients.cloudwatch.set_alarm_state(AlarmName=name, StateValue=state, StateReason="test")
    assert get_only_problem(selftest_harness).startswith(expected_text)


def test_inspection_reports_deleted_or_actionless_health_alarm(selftest_harness):
    selftest_harness.clients.cloudwatch.delete_alarms(
        AlarmNames=[selftest_harness.resources["FailedWorkAlarm"]]
    )
    selftest_harness.put_alarm(selftest_harness.resources["StuckQueueAlarm"], None, actions=[])
    deleted_problem, no_action_problem = list_problems(selftest_harness)
    assert "FailedWorkAlarm has been deleted" in deleted_problem
    assert "StuckQueueAlarm would not publish" in no_action_problem


@pytest.mark.parametrize("selftest_harness", [{"SpokeAccounts": "444455556666"}], indirect=True)
def test_inspection_covers_every_health_alarm_in_template(selftest_harness):
    alarms = selftest_harness.template.find_resources_of_type("AWS::CloudWatch::Alarm")
    assert {name for name in alarms if "AlarmActions" in alarms[name]} == {*HEALTH_ALARMS, HUB_ALARM}


@pytest.mark.parametrize(
    "selftest_harness", [{"IncludeTables": "payments-*"}, {"ExcludeTables": "*"}], indirect=True
)
def test_inspection_warns_that_table_filters_are_untested(selftest_harness):
    assert get_only_problem(selftest_harness).startswith("warning scope: The scratch table is exempt")
