import json

import pytest

from tests.support.event_patterns import matches_event_pattern
from tests.support.event_samples import list_event_names, load_event
from tests.support.stack_template import HUB, SINGLE_ACCOUNT
from throttle_doctor.notifications.publisher import EVENT_SOURCE
from throttle_doctor.triggers.parse import parse_event

get_properties, find_matching_rules = SINGLE_ACCOUNT.get_properties, SINGLE_ACCOUNT.find_matching_rules
RULE_BY_SAMPLE_PREFIX = {
    "alarm-composite": "CompositeAlarmRule",
    "alarm": "ThrottleAlarmRule",
    "update-table": "RefusedUpdateRule",
    "scaled-to-max": "ScaledToMaxRule",
    "analyze-table": "RequestRule",
}

# These differ only in the error message or a missing throughput, which the function checks.
FILTERED_BY_FUNCTION = {"ignored/update-table-no-throughput", "ignored/update-table-other-limit"}


@pytest.mark.parametrize(
    "name", [name for name in list_event_names(".") if "detail-type" in load_event(name)]
)
def test_event_matches_only_its_own_rule(name):
    assert find_matching_rules(load_event(name)) == [
        next(RULE_BY_SAMPLE_PREFIX[key] for key in RULE_BY_SAMPLE_PREFIX if name.startswith(key))
    ]


@pytest.mark.parametrize("name", sorted(set(list_event_names("ignored")) - FILTERED_BY_FUNCTION))
def test_unrelated_event_matches_no_rule(name):
    assert find_matching_rules(load_event(name)) == []


def test_other_service_throttle_alarm_matches_no_rule():
    query = 'SELECT SUM(Throttles) FROM SCHEMA("AWS/Lambda", FunctionName) GROUP BY FunctionName'
    event = load_event("alarm-contributor", {"detail.configuration.metrics.0.expression": query})
    assert find_matching_rules(event) == []


@pytest.mark.parametrize("detail_type", ["Incident Update", "Spoke Update"])
def test_stack_output_event_matches_no_rule(detail_type):
    assert find_matching_rules({"source": EVENT_SOURCE, "detail-type": detail_type, "detail": {}}) == []


@pytest.mark.parametrize("alarm", ["TableReads", "TableWrites", "IndexReads", "IndexWrites"])
def test_stack_alarm_event_resolves_to_table(alarm):
    [query] = get_properties(f"{alarm}Alarm")["Metrics"]
    event = load_event(
        "alarm-contributor", {"detail.configuration.metrics.0.expression": query["Expression"]}
    )
    assert find_matching_rules(event) == ["ThrottleAlarmRule"]
    assert [trigger.table.name for trigger in parse_event(event)] == ["orders"]
    assert f"SUM({alarm[5:-1]}ThrottleEvents)" in query["Expression"]
    assert query["Expression"].count("GlobalSecondaryIndexName") == (2 if alarm.startswith("Index") else 0)


@pytest.mark.parametrize("policy", ["WorkQueuePolicy", "FailureQueuePolicy"])
@pytest.mark.parametrize("template", [SINGLE_ACCOUNT, HUB])
def test_queue_policies_allow_exactly_the_rules(template, policy):
    [statement] = template.get_properties(policy)["PolicyDocument"]["Statement"]
    rules = [
        template.resolve_node({"Fn::GetAtt": [name, "Arn"]}) for name in template.find_rules_with_targets()
    ]
    assert statement["Condition"]["ArnEquals"]["aws:SourceArn"] == rules


def test_notify_stream_filter_matches_only_outbox_inserts():
    event_source = get_properties("NotifyFunction")["Events"]["NewMessage"]["Properties"]
    [stream_filter] = event_source["FilterCriteria"]["Filters"]

    def matches_filter(event_name, pk):
        return matches_event_pattern(
            json.loads(stream_filter["Pattern"]),
            {"eventName": event_name, "dynamodb": {"Keys": {"pk": {"S": pk}}}},
        )

    assert matches_filter("INSERT", "OUTBOX#3")
    assert not matches_filter("REMOVE", "OUTBOX#3")
    assert not matches_filter("INSERT", "NOTIFIER")
    assert not matches_filter("INSERT", "TABLE#1#2#3")
