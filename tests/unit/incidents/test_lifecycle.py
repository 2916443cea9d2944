from datetime import timedelta

import pytest

from tests.support.incident_scenario import START, IncidentScenario, make_rejection_finding
from throttle_doctor.incidents.incident import IncidentStatus
from throttle_doctor.incidents.lifecycle import CloseReason
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model.evidence import EvidenceSource, MissingSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import READ, Limit
from throttle_doctor.model.time_series import to_minute

MINUTE = timedelta(minutes=1)


def test_incident_opens_once_and_recovers_once():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.simulate_throttling(5)
    scenario.simulate_quiet_period(60)
    assert scenario.notification_types == ["opened", "recovered"]
    assert (scenario.latest.status, scenario.latest.number) == (IncidentStatus.RESOLVED, 1)


def test_healthy_table_stores_no_incident():
    scenario = IncidentScenario()
    scenario.simulate_quiet_period(10)
    assert scenario.latest is None


def test_event_count_includes_each_throttle_once_across_overlapping_periods():
    scenario = IncidentScenario()
    for _ in range(60):
        scenario.simulate_throttling(5, events_per_minute=7)
    scenario.simulate_quiet_period(15)
    assert scenario.latest.throttling.events == 300 * 7
    assert scenario.latest.throttling.duration == 300 * MINUTE


def test_event_count_uses_final_value_of_revised_minute():
    scenario = IncidentScenario()
    scenario.simulate_throttling(2, events_per_minute=10)
    scenario.events[None][to_minute(START) + 1] = 50
    scenario.simulate_quiet_period(1)
    assert scenario.latest.throttling.events == 60


def test_event_count_includes_throttling_before_analysis_period():
    scenario = IncidentScenario()
    scenario.simulate_throttling(50)
    assert (scenario.latest.throttling.started, scenario.latest.throttling.events) == (START, 5000)


def test_incident_is_not_notified_until_minimum_severity():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, severity=Level.LOW)
    assert (scenario.latest.status, scenario.notification_types) == (IncidentStatus.OPEN, [])
    scenario.simulate_throttling(5, severity=Level.MEDIUM)
    assert scenario.notification_types == ["opened"]


def test_unnotified_incident_resolves_without_notification():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, severity=Level.LOW)
    scenario.simulate_quiet_period(15)
    assert (scenario.latest.status, scenario.notification_types) == (IncidentStatus.RESOLVED, [])


def test_higher_severity_is_notified_once_when_severity_oscillates():
    scenario = IncidentScenario()
    for severity in Level.MEDIUM, Level.HIGH, Level.MEDIUM, Level.HIGH:
        scenario.simulate_throttling(5, severity=severity)
    assert scenario.notification_types == ["opened", "worsened"]


def test_new_cause_is_notified_once_when_cause_oscillates():
    scenario = IncidentScenario()
    for cause in "autoscaling_lag", "autoscaling_at_max", "autoscaling_lag", "autoscaling_at_max":
        scenario.simulate_throttling(5, cause=cause)
    assert scenario.notification_types == ["opened", "changed"]


def test_unknown_cause_is_not_notified_as_new_cause():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.simulate_throttling(5, cause="unexplained", limit=Limit.UNKNOWN)
    assert scenario.notification_types == ["opened"]


def test_second_index_joins_incident_and_shares_notification():
    scenario = IncidentScenario()
    scenario.simulate_throttling(20)
    notification = scenario.simulate_throttling(2, index="by-status")
    assert (notification.kind, notification.incident.number) == ("changed", 1)
    assert [finding.index for finding in notification.findings] == ["by-status", None]


def test_reminder_intervals_increase():
    scenario = IncidentScenario()
    for _ in range(2 * 24 * 6):
        scenario.simulate_throttling(10)
    hours = [
        (notification.at - scenario.notifications[0].at) / timedelta(hours=1)
        for notification in scenario.notifications
    ]
    assert hours == [0, 1, 5, 29]


def test_flapping_reopens_same_incident_and_stops_notifying():
    scenario = IncidentScenario()
    for _ in range(4):
        scenario.simulate_throttling(2)
        scenario.simulate_quiet_period(12)
    assert scenario.notification_types == ["opened", "recovered", "reopened"]
    assert list(scenario.incidents) == [1]


@pytest.mark.parametrize("interval_minutes", [60, 75, 120])
def test_periodic_throttling_is_one_incident_with_few_notifications(interval_minutes):
    scenario = IncidentScenario()
    for _ in range(24 * 60 // interval_minutes):
        scenario.simulate_throttling(1)
        scenario.simulate_quiet_period(interval_minutes - 1)
    assert list(scenario.incidents) == [1]
    assert (
        scenario.notification_types.count("recovered") <= 4 and scenario.notification_types[-1] == "reminder"
    )


def test_outage_duration_excludes_unnotified_episode_two_hours_earlier():
    scenario = IncidentScenario()
    scenario.simulate_throttling(1, severity=Level.LOW)
    scenario.simulate_quiet_period(120)
    scenario.simulate_throttling(5)
    assert scenario.latest.throttling.duration == 5 * MINUTE


def test_recovery_is_not_delayed_by_unnotified_flapping():
    scenario = IncidentScenario()
    for _ in range(5):
        scenario.simulate_throttling(1, severity=Level.LOW)
        scenario.simulate_quiet_period(49)
    scenario.simulate_throttling(5)
    scenario.simulate_quiet_period(15)
    assert scenario.notification_types == ["opened", "recovered"]


def test_alert_followed_by_background_throttling_gets_one_resolution():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, severity=Level.HIGH)
    for _ in range(24):
        scenario.simulate_throttling(5, severity=Level.LOW)
    scenario.simulate_quiet_period(30)
    assert [(notification.kind, notification.severity) for notification in scenario.notifications] == [
        ("opened", Level.HIGH),
        ("eased", Level.HIGH),
    ]
    assert scenario.notifications[-1].at == START + 15 * MINUTE


def test_severity_oscillating_around_minimum_stops_notifying():
    scenario = IncidentScenario()
    for severity in [Level.MEDIUM, Level.LOW, Level.LOW, Level.LOW] * 3:
        scenario.simulate_throttling(5, severity=severity)
    assert scenario.notification_types == ["opened", "eased", "reopened"]


def test_throttling_after_reopen_window_opens_new_incident():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.simulate_quiet_period(200)
    scenario.simulate_throttling(3)
    assert scenario.notification_types == ["opened", "recovered", "opened"]
    assert (scenario.latest.number, scenario.latest.throttling.events) == (2, 300)


def test_early_finding_waits_for_metrics_until_timeout():
    scenario = IncidentScenario()
    assert scenario.simulate_throttling(1, early=True) is None
    assert scenario.simulate_throttling(5, early=True).kind == "opened"


def test_throttling_that_ended_before_detection_is_notified_once():
    scenario = IncidentScenario()
    scenario.events[None], scenario.finding_overrides[None] = {to_minute(START) - 15: 500}, {}
    scenario.simulate_quiet_period(20)
    assert (scenario.notification_types, scenario.latest.status) == (["opened"], IncidentStatus.RESOLVED)
    assert scenario.simulate_throttling(5).kind == "reopened"


def test_finding_is_retained_as_throttles_leave_analysis_period():
    scenario = IncidentScenario()
    scenario.simulate_throttling(25, severity=Level.HIGH)
    scenario.simulate_quiet_period(5)
    scenario.finding_overrides[None] = {"severity": Level.LOW, "cause": "micro_bursts"}
    scenario.simulate_quiet_period(10)
    assert [(finding.cause, finding.severity) for finding in scenario.latest.findings] == [
        ("under_provisioned", Level.HIGH)
    ]


def test_stale_analysis_does_not_overwrite_newer_one():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    slow_analysis = scenario.build_analysis()
    scenario.simulate_quiet_period(15)
    resolved = scenario.latest
    scenario.run_analysis(slow_analysis)
    assert scenario.latest == resolved


def test_missing_data_does_not_count_as_quiet_period():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.published_until = scenario.now
    scenario.simulate_quiet_period(100)
    assert scenario.latest.status is IncidentStatus.OPEN
    scenario.simulate_quiet_period(30)
    assert (scenario.notifications[-1].kind, scenario.notifications[-1].close_reason) == (
        "closed",
        CloseReason.NO_DATA,
    )


def test_analysis_without_traffic_metrics_does_not_resolve_incident():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.now += 200 * MINUTE
    scenario.run_analysis(
        scenario.build_analysis(gaps=(MissingSource(EvidenceSource.TRAFFIC, "InternalError"),))
    )
    assert scenario.latest.status is IncidentStatus.OPEN


def test_deleted_table_closes_incident_without_recovery():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.close_incident(CloseReason.DELETED)
    assert (scenario.notification_types, scenario.latest.is_tracked) == (["opened", "closed"], False)


def test_analysis_failure_is_notified_once_and_then_resolved():
    scenario = IncidentScenario()
    for _ in range(10):
        scenario.fail_analysis()
        scenario.now += MINUTE
    assert (scenario.notification_types, scenario.latest.is_tracked) == (["unexamined"], True)
    scenario.simulate_quiet_period(5)
    assert (scenario.notification_types, scenario.latest.is_tracked) == (["unexamined", "examined"], False)


def test_single_analysis_failure_is_not_notified():
    scenario = IncidentScenario()
    scenario.fail_analysis()
    scenario.simulate_throttling(1)
    assert scenario.notification_types == ["opened"]


def test_ongoing_incident_is_notified_when_mute_expires():
    scenario = IncidentScenario()
    scenario.mutes = [Mute(START + 12 * MINUTE)]
    assert [bool(scenario.simulate_throttling(5)) for _ in range(3)] == [False, False, True]


def test_throttling_that_ends_during_mute_is_never_notified():
    scenario = IncidentScenario()
    scenario.mutes = [Mute(START + 8 * MINUTE)]
    scenario.simulate_throttling(5)
    scenario.simulate_quiet_period(30)
    assert scenario.notifications == []


def test_incident_mute_does_not_apply_to_next_incident():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.mutes = [Mute(START + timedelta(days=1), scenario.latest.id)]
    scenario.simulate_throttling(5, severity=Level.HIGH)
    scenario.simulate_quiet_period(200)
    scenario.simulate_throttling(5)
    assert scenario.notification_types == ["opened", "opened"]
    assert [notification.kind for notification in scenario.notifications if notification.is_muted] == [
        "recovered"
    ]


def test_rejected_decrease_is_notified_once_per_utc_day_without_recovery():
    scenario = IncidentScenario()
    for _ in range(8):  # from 14:00 until 04:00
        scenario.rejections.append(make_rejection_finding(scenario.now))
        scenario.simulate_quiet_period(120)
    assert [(notification.kind, notification.at.day) for notification in scenario.notifications] == [
        ("refused", 2),
        ("refused", 3),
    ]
    assert not any(incident.is_tracked for incident in scenario.incidents.values())


def test_rejection_before_midnight_is_not_notified_again_after_midnight():
    scenario = IncidentScenario()
    scenario.now = START.replace(hour=23, minute=50)
    scenario.rejections.append(make_rejection_finding(scenario.now))
    scenario.simulate_throttling(1, severity=Level.LOW)
    scenario.simulate_quiet_period(25)
    assert scenario.notification_types == ["refused"]


def test_second_rejection_of_day_is_not_notified_at_midnight():
    scenario = IncidentScenario()
    for _ in range(2):
        scenario.rejections.append(make_rejection_finding(scenario.now + MINUTE))
        scenario.simulate_throttling(10, "by-status", severity=Level.LOW)
    for _ in range(24):
        scenario.simulate_throttling(30, "by-status", severity=Level.LOW)
    assert scenario.notification_types == ["refused"]


def test_low_severity_rejection_does_not_consume_daily_notification():
    scenario = IncidentScenario()
    for severity in Level.LOW, Level.MEDIUM:
        scenario.rejections.append(make_rejection_finding(scenario.now, severity=severity))
        scenario.simulate_quiet_period(10)
    assert [(notification.kind, notification.severity) for notification in scenario.notifications] == [
        ("refused", Level.MEDIUM)
    ]


def test_rejection_is_notified_daily_per_index_not_per_direction():
    scenario = IncidentScenario()
    for overrides in {}, {"direction": READ}, {"index": "by-status"}:
        scenario.rejections.append(make_rejection_finding(scenario.now, **overrides))
        scenario.simulate_quiet_period(5)
    assert [
        [finding.index for finding in notification.findings] for notification in scenario.notifications
    ] == [[None], ["by-status"]]


def test_rejected_decreases_do_not_delay_recovery():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    for _ in range(3):
        scenario.rejections.append(make_rejection_finding(scenario.now))
        scenario.simulate_quiet_period(5)
    assert scenario.notification_types == ["opened", "refused", "recovered"]


def test_rejected_increase_and_later_throttling_are_one_incident():
    scenario = IncidentScenario()
    scenario.rejections.append(
        make_rejection_finding(START, cause="provisioned_quota", limit=Limit.PROVISIONED)
    )
    scenario.simulate_quiet_period(5)
    scenario.rejections.clear()
    scenario.simulate_throttling(5, cause="provisioned_quota")
    assert (scenario.notification_types, list(scenario.incidents)) == (["refused", "opened"], [1])


def test_analysis_without_data_does_not_clear_analysis_failure():
    scenario = IncidentScenario()
    scenario.published_until = START - timedelta(days=1)
    scenario.fail_analysis()
    scenario.simulate_quiet_period(125)
    assert scenario.notification_types == ["unexamined", "closed"]
