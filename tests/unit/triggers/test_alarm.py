from datetime import UTC, datetime

import pytest

from tests.support.event_samples import ACCOUNT, ORDERS, REGION, load_event, parse_table_names
from throttle_doctor.aws.metrics import REASON_METRIC_SUFFIXES
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.triggers.parse import parse_event
from throttle_doctor.triggers.trigger import AlarmLookup, RegionSearch, Trigger

METRIC = "detail.configuration.metrics.0.metricStat.metric"
SQL = "detail.configuration.metrics.0.expression"
SELECT = 'SELECT SUM(ReadThrottleEvents) FROM "AWS/DynamoDB"'


@pytest.mark.parametrize("direction", ["Read", "Write"])
@pytest.mark.parametrize("metric", ["ThrottleEvents", *REASON_METRIC_SUFFIXES.values()])
def test_alarm_on_any_throttle_metric_triggers(direction, metric):
    assert parse_table_names(load_event("alarm-metric", {f"{METRIC}.name": direction + metric})) == ["orders"]


@pytest.mark.parametrize(
    "changes",
    [
        {"detail.state.value": "INSUFFICIENT_DATA"},
        {"detail.alarmName": "TargetTracking-table/orders-AlarmHigh-1"},
        {f"{METRIC}.name": "ThrottledPutRecordCount"},  # of the table's Kinesis stream
        {"detail.configuration": {"evaluationCriteria": {"promQLCriteria": {"query": "up"}}}},
    ],
)
def test_alarm_near_misses_do_not_trigger(changes):
    assert parse_event(load_event("alarm-metric", changes)) == []


def test_metric_math_alarm_excludes_table_without_throttle_metric():
    changes = {"detail.configuration.metrics.3.metricStat.metric.name": "ConsumedWriteCapacityUnits"}
    assert parse_table_names(load_event("alarm-math", changes)) == ["orders"]


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        (f"{SELECT} WHERE TableName='Orders.v2'", ["Orders.v2"]),
        (f"{SELECT} WHERE Operation = 'Query' AND \"TableName\" = 'orders' GROUP BY Verb", ["orders"]),
        (f"{SELECT} WHERE TableName = 'orders' GROUP BY TableName", ["orders"]),
        (
            'select max( "WriteThrottleEvents" )\r\nfrom schema( "AWS/DynamoDB", TableName )\r\n'
            "where TableName = 'orders'",
            ["orders"],
        ),
        ("SELECT SUM(ReadThrottleEvents) FROM \"AWS/Cassandra\" WHERE TableName = 'orders'", []),
    ],
)
def test_insights_query_selects_table_only_by_equality(sql, tables):
    assert parse_table_names(load_event("alarm-insights", {SQL: sql})) == tables


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("alarm-insights", {SQL: f"{SELECT} WHERE TableName != 'orders'"}),
        ("alarm-insights", {SQL: f"{SELECT} WHERE tag.TableName = 'orders'"}),
        ("alarm-insights", {SQL: f"{SELECT} GROUP BY Operation"}),
        ("alarm-insights", {SQL: 'SELECT SUM(ReadThrottleEvents) FROM SCHEMA("AWS/DynamoDB", TableName)'}),
        ("alarm-metric", {f"{METRIC}.dimensions": {}}),
    ],
)
def test_alarm_without_table_yields_region_search(name, changes):
    event = load_event(name, changes | {"detail.alarmName": "all"})
    assert parse_event(event) == [RegionSearch(ACCOUNT, REGION, "alarm all")]


@pytest.mark.parametrize(
    "clause",
    ['group by "TableName" order by sum() desc', "WHERE TableName != 'scratch' GROUP BY Operation,TableName"],
)
def test_insights_query_grouped_by_table_yields_alarm_lookup(clause):
    event = load_event("alarm-insights-grouped", {SQL: f"{SELECT} {clause}"})
    assert parse_event(event) == [AlarmLookup(ACCOUNT, REGION, ("shop-throttles",))]


def test_contributor_without_table_uses_table_in_query():
    changes = {
        SQL: f"{SELECT} WHERE TableName = 'orders' GROUP BY GlobalSecondaryIndexName",
        "detail.alarmContributor.attributes": {"GlobalSecondaryIndexName": "by-status"},
    }
    assert parse_table_names(load_event("alarm-contributor", changes)) == ["orders"]


def test_sns_message_without_trigger_yields_alarm_lookup():
    event = load_event("sns-message", {"Trigger": None})
    assert parse_event(event) == [AlarmLookup(ACCOUNT, REGION, ("orders-throttles",))]


def test_sns_message_in_ok_state_does_not_trigger():
    assert parse_event(load_event("sns-message", {"NewStateValue": "OK"})) == []


@pytest.mark.parametrize("name", ["alarm-metric", "alarm-contributor", "alarm-composite"])
def test_alarm_mute_window_is_propagated(name):
    [parsed_event] = parse_event(
        load_event(name, {"detail.muteDetail": load_event("alarm-muted")["detail"]["muteDetail"]})
    )
    assert parsed_event.muted_until == datetime(2027, 1, 2, 16, tzinfo=UTC)


def test_alarm_name_control_characters_are_replaced():
    event = load_event("alarm-metric", {"detail.alarmName": "a\nb\x1b"})
    assert parse_event(event) == [Trigger(ORDERS, "alarm a b ", by_alarm=True, alarm_events_per_minute=3_400)]


MUTE = {"detail.muteDetail": {"muteWindowEnd": "2027-01-02T16:00:00Z"}}
INDEX_DIMENSIONS = {"TableName": "orders", "GlobalSecondaryIndexName": "by-status"}


@pytest.mark.parametrize(
    ("metric", "dimensions", "expected_scopes"),
    [
        ("ReadThrottleEvents", INDEX_DIMENSIONS, [("by-status", READ)]),
        ("WriteKeyRangeThroughputThrottleEvents", {"TableName": "orders"}, [(None, WRITE)]),
        ("ThrottledRequests", {"TableName": "orders", "Operation": "GetItem"}, [(None, READ)]),
        ("ThrottledRequests", {"TableName": "orders"}, []),
    ],
)
def test_alarm_mute_covers_only_watched_scopes(metric, dimensions, expected_scopes):
    event = load_event("alarm-metric", MUTE | {f"{METRIC}.name": metric, f"{METRIC}.dimensions": dimensions})
    [trigger] = parse_event(event)
    assert trigger.muted_scopes == tuple(CapacityScope(*scope) for scope in expected_scopes)
    assert trigger.muted_by == event["detail"]["alarmName"]


def test_alarm_mute_is_ignored_when_query_aggregates_indexes():
    schema = 'SCHEMA("AWS/DynamoDB", TableName, GlobalSecondaryIndexName)'
    sql = f"SELECT SUM(ReadThrottleEvents) FROM {schema} WHERE TableName = 'orders'"
    [trigger] = parse_event(load_event("alarm-insights", MUTE | {SQL: sql}))
    assert trigger.muted_until is None


def test_alarm_on_two_metrics_mutes_both_scopes_and_has_no_event_rate():
    event = load_event("alarm-metric", MUTE)
    event["detail"]["configuration"]["metrics"] = [
        {
            "metricStat": {
                "period": 60,
                "stat": "Sum",
                "metric": {"namespace": "AWS/DynamoDB", "name": name, "dimensions": {"TableName": "orders"}},
            }
        }
        for name in ("ReadThrottleEvents", "WriteThrottleEvents")
    ]
    [trigger] = parse_event(event)
    assert trigger.muted_scopes == (CapacityScope(None, READ), CapacityScope(None, WRITE))
    assert trigger.alarm_events_per_minute is None


@pytest.mark.parametrize(
    ("name", "changes", "expected_rate"),
    [
        ("alarm-contributor", {}, 3_400),
        ("alarm-metric", {"detail.configuration.metrics.0.metricStat.period": 300}, 680),
        ("alarm-metric", {"detail.configuration.metrics.0.metricStat.stat": "Average"}, None),
        ("alarm-metric", {"detail.state.reason": "Set by a user to 5.0"}, None),
        (
            "alarm-metric",
            {"detail.state.reason": "[7.0 (02/01/27 14:33:00), 1.2E7 (02/01/27 14:32:00)]"},
            1.2e7,
        ),
    ],
)
def test_alarm_event_rate_is_highest_summed_data_point(name, changes, expected_rate):
    [trigger] = parse_event(load_event(name, changes))
    assert trigger.alarm_events_per_minute == expected_rate
