"""Evaluates the health alarms by CloudWatch's documented rules over a new stack's first two days."""

import json

import pytest

from tests.support.stack_template import BUS_NAME, HUB

DAY = 24 * 60
ALARMS = {
    name: alarm
    for name, alarm in HUB.find_resources_of_type("AWS::CloudWatch::Alarm").items()
    if "Metrics" not in alarm
}
RESET_SCHEDULES = {
    json.loads(schedule["Target"]["Input"])["AlarmName"]: schedule
    for schedule in HUB.find_resources_of_type("AWS::Scheduler::Schedule").values()
}
STATISTICS = {"Sum": sum, "Minimum": min, "Maximum": max}


def build_periodic_metric(interval_minutes, value, first_minute):
    return lambda minute: value if minute >= first_minute and minute % interval_minutes == 0 else None


def get_no_data(_minute):
    return None


# Each alarm's metric, as a function of the minutes since stack creation.
HEALTHY_METRICS = {
    "FailedWorkAlarm": build_periodic_metric(1, 0, first_minute=5),
    "SilentSweepAlarm": build_periodic_metric(5, 0, first_minute=5),
    "SilentNotifyAlarm": build_periodic_metric(1, 0, first_minute=2),
    "StuckQueueAlarm": build_periodic_metric(1, 0, first_minute=5),
    "NoSpokesAlarm": build_periodic_metric(5, 1, first_minute=55),
}


def is_breaching(alarm, metric, end):
    points = [value for value in map(metric, range(end - alarm["Period"] // 60, end)) if value is not None]
    if not points:
        return alarm["TreatMissingData"] == "breaching"
    is_below = STATISTICS[alarm["Statistic"]](points) < alarm["Threshold"]
    return is_below == (alarm["ComparisonOperator"] == "LessThanThreshold")


def list_notification_minutes(name, metric):
    """Return the minutes at which alarm `name` notifies.

    An alarm is not evaluated during warm-up, and notifies only when its state changes.
    """
    alarm, notification_minutes, was_in_alarm = ALARMS[name], [], False
    assert alarm["WarmUpConfiguration"]["OnlyStartEvaluatingAfterWarmUpPeriodEnds"]
    assert RESET_SCHEDULES[name]["ScheduleExpression"] == "rate(1 day)"
    for minute in range(alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"], 2 * DAY):
        period_ends = (minute - index * alarm["Period"] // 60 for index in range(alarm["EvaluationPeriods"]))
        is_in_alarm = all(is_breaching(alarm, metric, end) for end in period_ends)
        if is_in_alarm and (not was_in_alarm or minute % DAY == 0):
            notification_minutes.append(minute)
        was_in_alarm = is_in_alarm
    return notification_minutes


@pytest.mark.parametrize("name", ALARMS)
def test_health_alarms_stay_ok_for_healthy_new_stack(name):
    assert list_notification_minutes(name, HEALTHY_METRICS[name]) == []


@pytest.mark.parametrize(
    ("name", "metric", "first_alarm_minute"),
    [
        ("SilentSweepAlarm", get_no_data, 30),
        ("SilentSweepAlarm", build_periodic_metric(5, 1, first_minute=5), 30),
        ("SilentNotifyAlarm", get_no_data, 30),
        ("SilentNotifyAlarm", build_periodic_metric(1, 1, first_minute=2), 30),
        ("FailedWorkAlarm", build_periodic_metric(1, 1, first_minute=20), 30),
        ("NoSpokesAlarm", get_no_data, 60),
    ],
)
def test_health_alarms_notify_after_warm_up_and_daily_for_broken_stack(name, metric, first_alarm_minute):
    assert list_notification_minutes(name, metric) == [first_alarm_minute, DAY]


def test_stuck_queue_alarm_detects_disabled_mapping_within_30_minutes():
    check, alarm = HUB.get_properties("CheckRule"), ALARMS["StuckQueueAlarm"]
    assert [check["Targets"][0]["Arn"]] == [
        HUB.get_properties("AnalyzeFunction")["Events"]["Work"]["Properties"]["Queue"]
    ]
    assert alarm["Dimensions"] == [{"Name": "QueueName", "Value": "WorkQueue.QueueName"}]
    disabled_minute = 100
    first_check = disabled_minute + int(
        check["ScheduleExpression"].removeprefix("rate(").removesuffix(" minutes)")
    )
    first_alarm_minute, _ = list_notification_minutes(
        "StuckQueueAlarm", lambda minute: 60 * max(0, minute - first_check)
    )
    assert first_alarm_minute - disabled_minute <= 30


def test_stuck_queue_threshold_exceeds_visibility_timeout():
    assert ALARMS["StuckQueueAlarm"]["Threshold"] > HUB.get_properties("WorkQueue")["VisibilityTimeout"]


def test_no_spokes_alarm_monitors_spoke_rule():
    dimensions = {
        dimension["Name"]: dimension["Value"] for dimension in ALARMS["NoSpokesAlarm"]["Dimensions"]
    }
    assert dimensions == {"EventBusName": BUS_NAME, "RuleName": "SpokeRule"}


def test_reminder_role_can_reset_only_health_alarms():
    assert HUB.list_role_grants("reminder") == {
        ("cloudwatch:SetAlarmState", f"{name}.Arn") for name in ALARMS
    }


def test_health_alarms_publish_to_only_unencrypted_topic():
    unencrypted_topics = [
        name
        for name, topic in HUB.find_resources_of_type("AWS::SNS::Topic").items()
        if "KmsMasterKeyId" not in topic
    ]
    assert [alarm["AlarmActions"] for alarm in ALARMS.values()] == [unencrypted_topics] * 5
