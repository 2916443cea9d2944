from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support.incident_scenario import IncidentScenario, make_rejection_finding
from throttle_doctor.incidents.history import NotificationReason
from throttle_doctor.incidents.lifecycle import CloseReason, IncidentTransition
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.incidents.notification_state import PagerState
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.owner import Owner, Ownership, PageThreshold
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_minute

LOW, MEDIUM, HIGH = Level


def get_pager_requests(scenario, threshold=MEDIUM):
    """Return the action, notification type and deduplication key of each request for `threshold`."""
    requests = []
    for evaluation in scenario.evaluations:
        notification = evaluation.notification
        change = notification.kind if notification else "without message"
        triggered = notification.pager_update.triggered if notification and notification.pager_update else {}
        for action, keys in ("resolve", evaluation.resolved_pages), ("trigger", triggered):
            if threshold in keys:
                requests.append((action, change, keys[threshold]))
    return requests


def get_pager_actions(scenario, threshold=MEDIUM):
    return [f"{action} {change}" for action, change, _ in get_pager_requests(scenario, threshold)]


def continue_throttling(scenario, minutes, **finding_overrides):
    for _ in range(minutes // 5):
        scenario.simulate_throttling(5, **finding_overrides)


def fail_analysis_twice(scenario):
    scenario.fail_analysis()
    scenario.now += timedelta(minutes=2)
    scenario.fail_analysis()


def mute_table(scenario, minutes):
    scenario.mutes = [Mute(scenario.now + timedelta(minutes=minutes))]


@pytest.fixture
def paged_scenario():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    return scenario


def test_recovery_resolves_page_keyed_by_incident_id(paged_scenario):
    paged_scenario.simulate_quiet_period(15)
    assert get_pager_requests(paged_scenario) == [
        ("trigger", "opened", paged_scenario.latest.id),
        ("resolve", "recovered", paged_scenario.latest.id),
    ]
    assert get_pager_requests(paged_scenario, HIGH) == []


def test_eased_notification_resolves_page(paged_scenario):
    continue_throttling(paged_scenario, 30, events_per_minute=1, severity=LOW)
    assert (
        get_pager_actions(paged_scenario)
        == get_pager_actions(paged_scenario, LOW)
        == ["trigger opened", "resolve eased"]
    )


@pytest.mark.parametrize("close_reason", CloseReason)
def test_closed_notification_resolves_page(paged_scenario, close_reason):
    paged_scenario.close_incident(close_reason)
    assert get_pager_actions(paged_scenario) == ["trigger opened", "resolve closed"]


def test_mute_resolves_page_without_message(paged_scenario):
    mute_table(paged_scenario, 60)
    paged_scenario.simulate_quiet_period(15)
    assert paged_scenario.notification_types == ["opened"]
    assert get_pager_actions(paged_scenario) == ["trigger opened", "resolve without message"]


def test_reopening_triggers_page_with_new_key(paged_scenario):
    paged_scenario.simulate_quiet_period(15)
    paged_scenario.simulate_throttling(5)
    paged_scenario.simulate_quiet_period(30)
    incident_id = paged_scenario.latest.id
    assert get_pager_actions(paged_scenario)[2:] == ["trigger reopened", "resolve without message"]
    assert [key for *_, key in get_pager_requests(paged_scenario)] == [
        incident_id,
        incident_id,
        f"{incident_id}-2",
        f"{incident_id}-2",
    ]


def test_throttling_that_already_ended_triggers_no_page():
    scenario = IncidentScenario()
    add_missed_outage(scenario)
    scenario.run_analysis()
    assert scenario.notification_types == ["opened"] and get_pager_requests(scenario) == []


def test_rejected_update_triggers_no_page():
    scenario = IncidentScenario()
    scenario.rejections = [make_rejection_finding(scenario.now, severity=HIGH)]
    scenario.simulate_quiet_period(5)
    assert scenario.notification_types == ["refused"] and get_pager_requests(scenario) == []


def test_rejected_update_leaves_open_page_unchanged(paged_scenario):
    paged_scenario.rejections = [make_rejection_finding(paged_scenario.now)]
    paged_scenario.simulate_throttling(5)
    assert paged_scenario.notification_types == ["opened", "refused"]
    assert get_pager_actions(paged_scenario) == ["trigger opened"]


def add_missed_outage(scenario):
    first = to_minute(scenario.now)
    scenario.events[None], scenario.finding_overrides[None] = dict.fromkeys(range(first, first + 5), 100), {}
    scenario.now += timedelta(minutes=25)


def add_rejected_update(scenario):
    scenario.rejections = [make_rejection_finding(scenario.now)]


@pytest.mark.parametrize(
    ("intervening_step", "change"),
    [(lambda _: None, "examined"), (add_missed_outage, "opened"), (add_rejected_update, "refused")],
)
def test_analysis_failure_page_is_resolved_by_next_notification(intervening_step, change):
    scenario = IncidentScenario()
    fail_analysis_twice(scenario)
    intervening_step(scenario)
    scenario.run_analysis()
    assert get_pager_actions(scenario) == ["trigger unexamined", f"resolve {change}"]


def test_page_stays_open_when_analysis_resumes_during_throttling(paged_scenario):
    fail_analysis_twice(paged_scenario)
    paged_scenario.simulate_throttling(1)
    assert paged_scenario.notification_types == ["opened", "unexamined", "examined"]
    assert get_pager_actions(paged_scenario) == ["trigger opened", "trigger unexamined"]


@pytest.mark.parametrize("intervening_step", [fail_analysis_twice, add_rejected_update])
def test_new_team_is_paged_when_next_notification_is_not_an_alert(paged_scenario, intervening_step):
    intervening_step(paged_scenario)
    paged_scenario.ownership = Ownership(Owner("payments"))
    continue_throttling(paged_scenario, 10)
    team_notifications = [
        notification for notification in paged_scenario.notifications if "payments" in notification.teams
    ]
    assert [notification.reason for notification in team_notifications] == [NotificationReason.NEW_TEAM]
    assert MEDIUM in team_notifications[0].pager_update.triggered


@pytest.fixture
def deescalated_scenario():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, events_per_minute=2000, severity=HIGH)
    continue_throttling(scenario, 60)
    return scenario


def test_deescalation_resolves_only_pages_with_higher_threshold(deescalated_scenario):
    assert get_pager_actions(deescalated_scenario, HIGH) == ["trigger opened", "resolve without message"]
    assert get_pager_actions(deescalated_scenario, MEDIUM) == ["trigger opened", "trigger reminder"]


def test_reescalation_is_notified_once_and_triggers_new_page(deescalated_scenario):
    continue_throttling(deescalated_scenario, 15, events_per_minute=2000, severity=HIGH)
    assert deescalated_scenario.notifications[-1].reason is NotificationReason.HIGHER_SEVERITY
    assert get_pager_actions(deescalated_scenario, HIGH)[2:] == ["trigger worsened"]
    assert len({key for *_, key in get_pager_requests(deescalated_scenario, HIGH)}) == 2
    assert get_pager_actions(deescalated_scenario, MEDIUM)[-2:] == ["resolve worsened", "trigger worsened"]


@pytest.mark.parametrize(("lower_severity_minutes", "action"), [(9, "trigger"), (10, "resolve")])
def test_deescalation_resolves_page_only_after_quiet_period(lower_severity_minutes, action):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, events_per_minute=2000, severity=HIGH)
    scenario.simulate_throttling(lower_severity_minutes, index="by-customer")
    assert get_pager_actions(scenario, HIGH) == ["trigger opened", f"{action} changed"]


def simulate_outage(scenario, minutes, events_per_minute=2000, **overrides):
    for _ in range(minutes):
        scenario.simulate_throttling(1, events_per_minute=events_per_minute, severity=HIGH, **overrides)


def simulate_job(scenario, run_count, minutes=3, interval_minutes=60):
    for _ in range(run_count):
        simulate_outage(scenario, minutes)
        scenario.simulate_quiet_period(min(interval_minutes - minutes, 60))
        scenario.now += timedelta(minutes=max(0, interval_minutes - minutes - 60))


def count_pages(scenario, threshold=HIGH):
    return len({key for *_, key in get_pager_requests(scenario, threshold)})


def get_open_thresholds(scenario):
    return list(scenario.latest.pager_state.dedup_keys)


def test_outage_that_eases_to_three_percent_resolves_high_page_before_reminder():
    scenario = IncidentScenario()
    simulate_outage(scenario, 10)
    continue_throttling(scenario, 15, events_per_minute=31)
    assert get_open_thresholds(scenario) == [LOW, MEDIUM]
    assert scenario.notification_types == ["opened"]


@pytest.mark.parametrize(("interval_minutes", "page_count"), [(30, 2), (210, 2), (24 * 60, 2), (26 * 60, 4)])
def test_repeat_of_two_paged_episodes_is_stored_without_page(interval_minutes, page_count):
    scenario = IncidentScenario()
    simulate_job(scenario, 4, interval_minutes=interval_minutes)
    assert count_pages(scenario) == page_count
    assert sum(len(incident.episodes) for incident in scenario.incidents.values()) == 4


@pytest.mark.parametrize(("minutes", "page_count"), [(15, 2), (16, 3)])
def test_long_episode_never_becomes_a_pattern(minutes, page_count):
    scenario = IncidentScenario()
    simulate_job(scenario, 3, minutes)
    assert count_pages(scenario) == page_count


@pytest.mark.parametrize(
    ("outage", "is_paged"),
    [
        ({"minutes": 6}, False),
        ({"minutes": 7}, True),
        ({"minutes": 2, "events_per_minute": 5900}, False),
        ({"minutes": 2, "events_per_minute": 6000}, True),
        ({"minutes": 2, "index": "by-customer"}, True),
    ],
)
def test_outage_after_job_opens_new_page_if_unlike_pattern(outage, is_paged):
    scenario = IncidentScenario()
    simulate_job(scenario, 4, interval_minutes=30)
    simulate_outage(scenario, **outage)
    assert count_pages(scenario) == 2 + is_paged


@pytest.mark.parametrize(("minutes", "page_count"), [(4, 1), (5, 2)])
def test_much_worse_outage_replaces_page_after_ramp_up(minutes, page_count):
    scenario = IncidentScenario()
    simulate_outage(scenario, minutes, events_per_minute=200)
    simulate_outage(scenario, 2, events_per_minute=9000)
    assert count_pages(scenario) == page_count


def test_outage_in_another_scope_replaces_page_of_ended_episode():
    scenario = IncidentScenario()
    simulate_outage(scenario, 3, index="by-customer")
    scenario.simulate_quiet_period(5)
    simulate_outage(scenario, 2)
    assert get_pager_actions(scenario, HIGH) == ["trigger opened", "resolve changed", "trigger changed"]
    assert count_pages(scenario) == 2


def test_steady_outage_keeps_one_page():
    scenario = IncidentScenario()
    continue_throttling(scenario, 120, events_per_minute=2000, severity=HIGH)
    assert (count_pages(scenario), get_open_thresholds(scenario)) == (1, list(Level))


@pytest.mark.parametrize(
    ("tag", "severity", "thresholds"),
    [
        (None, MEDIUM, [LOW, MEDIUM]),
        (PageThreshold.MEDIUM, MEDIUM, list(Level)),
        (PageThreshold.HIGH, MEDIUM, []),
        (PageThreshold.HIGH, HIGH, list(Level)),
        (PageThreshold.NEVER, HIGH, []),
    ],
)
def test_page_tag_overrides_every_threshold(tag, severity, thresholds):
    scenario = IncidentScenario()
    scenario.ownership = Ownership(page_threshold=tag)
    scenario.simulate_throttling(5, severity=severity)
    assert (scenario.notification_types, get_open_thresholds(scenario)) == (["opened"], thresholds)


@pytest.mark.parametrize(
    ("scope", "is_paged"), [(CapacityScope("by-customer", READ), True), (CapacityScope(None, WRITE), False)]
)
def test_alarm_mute_covers_only_its_scopes(scope, is_paged):
    scenario = IncidentScenario()
    scenario.mutes = [Mute(scenario.now + timedelta(hours=3), by_alarm=True, scopes=(scope,))]
    simulate_outage(scenario, 3)
    assert (count_pages(scenario), len(scenario.notifications)) == (is_paged, is_paged)


@pytest.mark.parametrize(("max_severity", "is_paged"), [(MEDIUM, True), (HIGH, False), (None, False)])
def test_mute_set_during_incident_ends_when_severity_rises(paged_scenario, max_severity, is_paged):
    now = paged_scenario.now
    paged_scenario.mutes = [Mute(now + timedelta(hours=3), max_severity=max_severity, set_at=now)]
    continue_throttling(paged_scenario, 15)
    assert get_open_thresholds(paged_scenario) == []
    simulate_outage(paged_scenario, 2, events_per_minute=8000)
    assert count_pages(paged_scenario) == is_paged


@pytest.mark.parametrize(("age_days", "is_paged"), [(29, False), (30, True)])
def test_mute_holds_for_at_most_thirty_days(age_days, is_paged):
    scenario = IncidentScenario()
    scenario.mutes = [Mute(scenario.now + timedelta(days=90), set_at=scenario.now - timedelta(days=age_days))]
    simulate_outage(scenario, 2)
    assert count_pages(scenario) == is_paged


def test_outage_pages_again_when_its_mute_ends(paged_scenario):
    mute_table(paged_scenario, 10)
    continue_throttling(paged_scenario, 15)
    assert get_pager_actions(paged_scenario) == [
        "trigger opened",
        "resolve without message",
        "trigger reminder",
    ]


def test_open_outage_without_pager_state_is_paged(paged_scenario):
    paged_scenario.incidents[1] = replace(paged_scenario.latest, pager_state=PagerState())
    assert MEDIUM in paged_scenario.simulate_throttling(5).pager_update.triggered


@pytest.mark.parametrize(
    ("severity", "thresholds"), [(LOW, []), (MEDIUM, [LOW, MEDIUM]), (HIGH, list(Level))]
)
def test_analysis_failure_pages_and_notifies_by_its_severity(severity, thresholds):
    scenario = IncidentScenario()
    scenario.fail_analysis()
    scenario.now += timedelta(minutes=2)
    failure = replace(scenario.latest.analysis_failure, severity=severity)
    notification = scenario.apply_transition(
        IncidentTransition(replace(scenario.latest, analysis_failure=failure)), scenario.now
    )
    assert (notification.severity, get_open_thresholds(scenario)) == (severity, thresholds)


SCENARIO_STEPS = [
    lambda scenario: scenario.simulate_throttling(5, events_per_minute=1, severity=LOW),
    lambda scenario: scenario.simulate_throttling(5),
    lambda scenario: scenario.simulate_throttling(5, events_per_minute=2000, severity=HIGH),
    lambda scenario: scenario.simulate_throttling(12, index="by-customer"),
    lambda scenario: scenario.simulate_quiet_period(15),
    lambda scenario: mute_table(scenario, 20),
    lambda scenario: scenario.close_incident(CloseReason.EXCLUDED),
    fail_analysis_twice,
    add_missed_outage,
    add_rejected_update,
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(SCENARIO_STEPS), min_size=3, max_size=12))
def test_each_page_is_resolved_once_and_never_retriggered(steps):
    scenario = IncidentScenario()
    for step in steps:
        step(scenario)
        if scenario.latest and scenario.latest.pager_state.dedup_keys:
            assert scenario.latest.is_resolution_pending
    scenario.simulate_quiet_period(200)
    for threshold in Level:
        open_key, resolved_keys = None, set()
        for action, _, key in get_pager_requests(scenario, threshold):
            assert key not in resolved_keys and open_key in (None, key)
            open_key = key if action == "trigger" else None
            resolved_keys |= {key} - {open_key}
        assert open_key is None


@pytest.mark.parametrize(("total_minutes", "page_count"), [(28, 2), (29, 3)])
def test_outage_that_starts_like_pattern_and_weakens_pages_at_twice_its_duration(total_minutes, page_count):
    scenario = IncidentScenario()
    for _ in range(2):
        scenario.simulate_throttling(14, events_per_minute=9000, severity=HIGH)
        scenario.simulate_quiet_period(60)
    scenario.simulate_throttling(14, events_per_minute=9000, severity=HIGH)
    for _ in range(total_minutes - 14):
        scenario.simulate_throttling(1, events_per_minute=300, severity=HIGH)
    assert len({key for _, _, key in get_pager_requests(scenario, HIGH)}) == page_count
