"""Tests how throttling is partitioned into episodes, and which episodes need a diagnosis."""

from datetime import timedelta

import pytest

from tests.support.incident_scenario import START, IncidentScenario
from throttle_doctor.incidents import lifecycle
from throttle_doctor.incidents.impact import Impact, compute_throttle_ratios
from throttle_doctor.incidents.incident import IncidentStatus
from throttle_doctor.model.evidence import ScopeMetrics
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE, Limit
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.storage import items

MINUTE = timedelta(minutes=1)


def get_episode_spans(scenario):
    return [
        ((episode.first - START) // MINUTE, episode.duration // MINUTE)
        for episode in scenario.latest_with_history.episodes
    ]


def is_poll_sufficient(scenario, event_counts):
    """Add one minute for each of `event_counts`, and return whether a poll can replace a diagnosis."""
    for count in event_counts:
        scenario.events[None][to_minute(scenario.now)] = count
        scenario.now += MINUTE
    return lifecycle.apply_poll(scenario.latest, scenario.build_evidence()) is not None


@pytest.mark.parametrize(("pause_minutes", "expected"), [(9, [(0, 13)]), (10, [(0, 2), (12, 2)])])
def test_episode_ends_after_ten_quiet_minutes(pause_minutes, expected):
    scenario = IncidentScenario()
    scenario.simulate_throttling(2)
    scenario.now += pause_minutes * MINUTE
    scenario.simulate_throttling(2)
    assert get_episode_spans(scenario) == expected


@pytest.mark.parametrize(
    ("events_per_minute", "expected"),
    [(290, [(0, 30)]), (310, [(0, 15), (15, 15)]), (35, [(0, 30)]), (30, [(0, 15), (15, 15)])],
)
def test_episode_splits_when_throttle_ratio_changes_threefold(events_per_minute, expected):
    scenario = IncidentScenario()
    for count in [100] * 3 + [events_per_minute] * 3:
        scenario.simulate_throttling(5, events_per_minute=count)
    assert get_episode_spans(scenario) == expected
    assert sum(episode.events for episode in scenario.latest.episodes) == 15 * (100 + events_per_minute)


def test_episodes_detected_together_get_separate_findings():
    scenario = IncidentScenario()
    scenario.events[None] = {to_minute(START) - minutes_ago: minutes_ago for minutes_ago in (150, 149, 60)}
    scenario.finding_overrides[None] = {}
    scenario.run_analysis()
    assert [episode.finding.throttle_events for episode in scenario.latest.episodes] == [299, 60]


@pytest.mark.parametrize(
    ("events", "is_sufficient"),
    [
        ([100, 102], True),
        ([100, 103], False),
        ([100, 100, 100], False),
        ([51], True),
        ([49], False),
        ([51, 0, 0, 0], False),
    ],
)
def test_poll_suffices_for_repeat_with_comparable_ratio_and_duration(events, is_sufficient):
    scenario = IncidentScenario()
    scenario.simulate_throttling(2)
    scenario.simulate_quiet_period(20)
    assert is_poll_sufficient(scenario, events) is is_sufficient


@pytest.mark.parametrize(("extra_minutes", "is_sufficient"), [(10, True), (11, False)])
def test_poll_requires_diagnosis_when_episode_duration_doubles(extra_minutes, is_sufficient):
    scenario = IncidentScenario()
    scenario.simulate_throttling(10)
    assert is_poll_sufficient(scenario, [100] * extra_minutes) is is_sufficient


def test_impact_is_not_within_impact_of_different_limit():
    diagnosed_impact = Impact((1,), 1, (Limit.PROVISIONED,))
    assert diagnosed_impact.is_within(diagnosed_impact)
    assert not Impact((1,), 1, (Limit.KEY_RANGE,)).is_within(diagnosed_impact)


def test_throttle_ratio_ignores_incomplete_request_count():
    metrics = ScopeMetrics(
        CapacityScope(None, WRITE),
        consumed_samples={1: 1_000, 2: 200},
        throttle_events=dict.fromkeys((1, 2, 3), 100),
    )
    assert compute_throttle_ratios(metrics) == {1: 0.1, 2: 0.1, 3: 0.1}


@pytest.mark.parametrize(("low_severity_minutes", "incident_count"), [(55, 1), (75, 2)])
def test_outage_after_hour_of_background_throttling_opens_new_incident(low_severity_minutes, incident_count):
    scenario = IncidentScenario()
    for _ in range(low_severity_minutes // 5):
        scenario.simulate_throttling(5, events_per_minute=1, severity=Level.LOW)
    scenario.simulate_throttling(5)
    assert [incident.status for incident in scenario.incidents.values()] == [
        IncidentStatus.RESOLVED,
        IncidentStatus.OPEN,
    ][-incident_count:]
    assert (
        sum(incident.throttling.events for incident in scenario.incidents.values())
        == low_severity_minutes + 500
    )


def test_archive_history_bounds_item_size_without_losing_entries():
    scenario, sizes = IncidentScenario(), []
    for index in range(200):
        scenario.capacity -= 1
        scenario.simulate_throttling(1, events_per_minute=100 + index)
        scenario.now += 15 * MINUTE
        sizes.append(len(items.encode_body(scenario.latest)))
    incident = scenario.latest_with_history
    assert [episode.events for episode in incident.episodes] == [100 + index for index in range(200)]
    assert (len(incident.changes), len(incident.notifications)) == (199, len(scenario.notifications))
    assert max(sizes[100:]) < 1.1 * max(sizes[:100])


def test_incident_closes_only_after_max_polls_without_data():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.published_until = scenario.now
    scenario.now += timedelta(hours=3)
    # The call runs one extra analysis at its end.
    scenario.simulate_quiet_period(5 * (lifecycle.MAX_POLLS_WITHOUT_DATA - 2))
    assert scenario.latest.status is IncidentStatus.OPEN
    scenario.run_analysis()
    assert scenario.notification_types == ["opened", "closed"]


@pytest.mark.parametrize(("minutes_ahead", "is_dropped"), [(5, True), (6, False)])
def test_analysis_is_stale_after_later_one_unless_clock_was_ahead(minutes_ahead, is_dropped):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5)
    scenario.published_until = now = scenario.now
    scenario.now += minutes_ahead * MINUTE
    scenario.run_analysis()
    assert lifecycle.is_analysis_stale(scenario.latest, now) is is_dropped


def test_episode_counts_first_minutes_mistaken_for_index_duplicates():
    scenario = IncidentScenario()
    scenario.has_reason_metrics = False
    scenario.simulate_throttling(5, "by-status")
    scenario.simulate_throttling(3)
    scenario.simulate_throttling(5)
    assert [(episode.scope.index, episode.events) for episode in scenario.latest.episodes] == [
        ("by-status", 500),
        (None, 800),
    ]
    assert scenario.latest.throttling.events == 1_300


def test_episode_is_removed_when_its_events_prove_to_be_index_duplicates():
    scenario = IncidentScenario()
    scenario.has_reason_metrics = False
    scenario.simulate_throttling(1, early=True)
    scenario.events["by-status"] = dict(scenario.events[None])
    scenario.simulate_throttling(4, "by-status")
    assert [(episode.scope.index, episode.events) for episode in scenario.latest.episodes] == [
        ("by-status", 500)
    ]
    assert (scenario.latest.throttling.events, scenario.notification_types) == (500, ["opened"])


@pytest.mark.parametrize(("minutes", "episode_count"), [(4, 1), (5, 2)])
def test_episode_splits_on_new_cause_only_after_five_minutes(minutes, episode_count):
    scenario = IncidentScenario()
    scenario.simulate_throttling(minutes, cause="autoscaling_lag")
    scenario.simulate_throttling(2, cause="autoscaling_at_max")
    assert len(scenario.latest.episodes) == episode_count


def test_split_episode_excludes_later_impact():
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, cause="autoscaling_lag")
    scenario.simulate_throttling(2, events_per_minute=250, cause="autoscaling_at_max", severity=Level.HIGH)
    assert [episode.diagnosed_impact.peak_ratio for episode in scenario.latest.episodes] == [0.1, 0.25]
