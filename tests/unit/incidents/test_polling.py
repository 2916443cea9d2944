"""Tests when a poll must give way to a diagnosis, and how much one analysis reads."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.support.incident_scenario import IncidentScenario
from throttle_doctor.incidents import backlog, lifecycle
from throttle_doctor.incidents.history import IncidentHistory
from throttle_doctor.model.level import Level
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.storage.history_pages import restore_history


def add_throttling(scenario, minutes, events_per_minute):
    for _ in range(minutes):
        scenario.events[None][to_minute(scenario.now)] = events_per_minute
        scenario.now += timedelta(minutes=1)


@pytest.mark.parametrize(
    ("severity", "events_per_minute", "needs_diagnosis"),
    [(Level.MEDIUM, 112, True), (Level.MEDIUM, 110, False), (Level.HIGH, 112, False)],
)
def test_poll_diagnoses_repeat_of_job_that_could_be_outage(severity, events_per_minute, needs_diagnosis):
    scenario = IncidentScenario()
    scenario.simulate_throttling(10, events_per_minute=events_per_minute, severity=severity)
    scenario.simulate_quiet_period(40)
    add_throttling(scenario, 5, events_per_minute)
    assert (lifecycle.apply_poll(scenario.latest, scenario.build_evidence()) is None) is needs_diagnosis


@pytest.mark.parametrize(("throttled_calls", "needs_diagnosis"), [(119, False), (121, True)])
def test_poll_diagnoses_job_that_begins_to_throttle_more_single_calls(throttled_calls, needs_diagnosis):
    scenario = IncidentScenario()
    scenario.simulate_throttling(20, events_per_minute=900)
    add_throttling(scenario, 3, 900)
    calls = dict.fromkeys(scenario.events[None], 100) | {to_minute(scenario.now) - 1: throttled_calls}
    evidence = replace(scenario.build_evidence(), throttled_requests={"PutItem": calls})
    assert (lifecycle.apply_poll(scenario.latest, evidence) is None) is needs_diagnosis


@pytest.mark.parametrize(
    ("gap_hours", "expected_step_count"), [(29, 0), (30, 1), (14 * 24, 12), (40 * 24, 12)]
)
def test_backlog_steps_are_bounded_for_any_gap(gap_hours, expected_step_count):
    scenario = IncidentScenario()
    scenario.simulate_throttling(1)
    scenario.now += timedelta(hours=gap_hours)
    period = lifecycle.compute_analysis_period(scenario.latest, scenario.now)
    assert period.end - period.start <= lifecycle.MAX_ANALYSIS_PERIOD
    scenario.run_analysis()
    incident, step_count = scenario.latest, 0
    while step := backlog.find_next_step(incident):
        assert step.end - step.start <= lifecycle.MAX_ANALYSIS_PERIOD
        analysis = scenario.build_analysis(period=step)
        incident, step_count = backlog.apply_step(incident, analysis, {}).incident, step_count + 1
        assert backlog.apply_step(incident, analysis, {}) is None  # a redelivered job
    assert step_count == expected_step_count


def test_restore_history_orders_backlog_episode_by_time_despite_higher_number():
    scenario = IncidentScenario()
    scenario.simulate_throttling(1)
    [current] = scenario.latest.episodes
    inserted = replace(current, number=current.number + 1, first=current.first - timedelta(days=2))
    restored = restore_history(scenario.latest, [IncidentHistory(episodes=(inserted,))])
    assert restored.episodes == (inserted, current)


@pytest.mark.parametrize(("index", "needs_diagnosis"), [("by-status", True), (None, False)])
def test_poll_diagnoses_repeat_of_index_outage_that_may_lack_back_pressure(index, needs_diagnosis):
    scenario = IncidentScenario()
    scenario.simulate_throttling(5, index, events_per_minute=900, severity=Level.HIGH)
    scenario.simulate_quiet_period(40)
    for _ in range(3):
        scenario.events[index][to_minute(scenario.now)] = 900
        scenario.now += timedelta(minutes=1)
    assert (lifecycle.apply_poll(scenario.latest, scenario.build_evidence()) is None) is needs_diagnosis
