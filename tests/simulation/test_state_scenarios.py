"""Tests that an incident's stored state follows the table promptly, through the real handlers."""

from datetime import timedelta
from unittest import mock

import pytest

from tests.simulation.plan import (
    INDEX_WRITES,
    START,
    WRITES,
    Fault,
    FaultType,
    Responder,
    SimulationPlan,
    Surge,
    Workload,
)
from tests.simulation.runner import SimulationRun
from tests.simulation.traffic import START_EPOCH_MINUTE
from throttle_doctor.incidents import lifecycle
from throttle_doctor.model.level import Level
from throttle_doctor.model.time_series import HOUR
from throttle_doctor.storage.incident_store import IncidentStore


def record_incidents(run):
    """Execute `run`, and return (minute, incident) for each stored revision."""
    revisions, save_incident = [], IncidentStore.save_incident

    def save_and_record(*arguments, **keywords):
        incident = save_incident(*arguments, **keywords)
        revisions.append(((run.clock.now - START.timestamp()) / 60, incident))
        return incident

    with mock.patch.object(IncidentStore, "save_incident", save_and_record):
        run.execute_plan()
    assert run.crashes == []
    return revisions


def build_run(minutes, *surges, faults=(), seed=0, **workload_fields):
    workload = Workload("orders", surges, **workload_fields)
    return SimulationRun(SimulationPlan(minutes, (workload,), tuple(faults), seed=seed))


def find_first_minute(revisions, severity, after_minute):
    """Return the first minute after `after_minute` at which the ongoing episodes have `severity`."""
    return next(
        minute
        for minute, incident in revisions
        if minute > after_minute
        and {episode.severity for episode in incident.episodes if episode.ongoing} == {severity}
    )


def limit_back_pressure(run, back_pressure_minutes):
    """Make the index's throttling reach the table's writes only in `back_pressure_minutes`."""

    def hide_back_pressure(iter_series):
        def iter_visible_series(scope, minutes, first_count, second_count):
            is_buffered = scope == WRITES and minutes.start - START_EPOCH_MINUTE not in back_pressure_minutes
            for metric, points in iter_series(scope, minutes, first_count, second_count):
                if not (is_buffered and "Throttle" in str(metric)):
                    yield metric, points

        return iter_visible_series

    table = run.tables["orders"]
    table._iter_throttle_series = hide_back_pressure(table._iter_throttle_series)
    table._iter_request_series = hide_back_pressure(table._iter_request_series)


def list_changes(run):
    return [event.detail["change"] for event in run.incident_events]


@pytest.mark.parametrize(("outage_ratio", "eased_ratio"), [(0.8, 0.03), (0.14, 0.06)])
def test_eased_outage_has_medium_severity_within_eight_minutes(outage_ratio, eased_ratio):
    run = build_run(130, Surge(range(10, 100), outage_ratio), Surge(range(100, 130), eased_ratio))
    revisions = record_incidents(run)
    assert find_first_minute(revisions, Level.HIGH, 10) < 20
    assert find_first_minute(revisions, Level.MEDIUM, 100) <= 108


def test_outage_stays_high_through_three_mild_minutes():
    run = build_run(60, Surge(range(10, 60), 0.8), Surge(range(30, 33), 0.03))
    _, incident = record_incidents(run)[-1]
    assert [episode.severity for episode in incident.episodes] == [Level.HIGH]


def test_mild_episode_does_not_repeat_severity_of_earlier_outage():
    run = build_run(90, Surge(range(10, 25), 0.12), Surge(range(60, 90), 0.08))
    _, incident = record_incidents(run)[-1]
    assert [episode.severity for episode in incident.episodes] == [Level.HIGH, Level.MEDIUM]


@pytest.mark.parametrize(("has_duplicate_events", "max_delay_minutes"), [(True, 5), (False, 8)])
def test_lagging_index_is_diagnosed_again_when_back_pressure_begins(has_duplicate_events, max_delay_minutes):
    onset_minute = 200
    run = build_run(215, Surge(range(10, 215), 0.5, INDEX_WRITES), has_duplicate_events=has_duplicate_events)
    limit_back_pressure(run, range(onset_minute, 215))
    revisions = record_incidents(run)
    assert find_first_minute(revisions, Level.MEDIUM, 10) < 30
    assert 0 < find_first_minute(revisions, Level.HIGH, 10) - onset_minute <= max_delay_minutes


@pytest.mark.parametrize("has_duplicate_events", [True, False])
def test_index_that_still_lags_is_medium_once_back_pressure_ends(has_duplicate_events):
    run = build_run(70, Surge(range(10, 70), 0.5, INDEX_WRITES), has_duplicate_events=has_duplicate_events)
    limit_back_pressure(run, range(40))
    revisions = record_incidents(run)
    assert find_first_minute(revisions, Level.HIGH, 10) < 20
    assert 40 < find_first_minute(revisions, Level.MEDIUM, 20) <= 52
    _, incident = revisions[-1]
    assert [episode.severity for episode in incident.episodes] == [Level.HIGH, Level.MEDIUM]
    assert Level.HIGH not in incident.pager_state.dedup_keys
    assert list_changes(run).count("worsened") <= 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("on_demand", [False, True])
def test_exact_advice_gets_all_clear_within_eight_minutes_and_keeps_cause(on_demand, seed):
    run = build_run(70, Surge(range(10, 70), 0.3), responder=Responder(), on_demand=on_demand, seed=seed)
    revisions = record_incidents(run)
    [fix] = run.tables["orders"].fixes
    assert list_changes(run) == ["opened", "recovered"]
    # Traffic noise can cause a stray throttle after the fix, which restarts the quiet period.
    last_throttle_minute = max(run.tables["orders"].throttles[WRITES])
    assert run.incident_events[-1].minute - max(fix.minute, last_throttle_minute) <= 8
    causes_before_fix = [incident.causes for minute, incident in revisions if minute < fix.minute][-1]
    assert {incident.causes for minute, incident in revisions if minute >= fix.minute} == {causes_before_fix}


@pytest.mark.parametrize("was_open", [False, True])
@pytest.mark.parametrize("is_throttling_now", [False, True])
def test_long_gap_alerts_current_state_first_and_reads_backlog_in_steps(was_open, is_throttling_now):
    step, gap_end = timedelta(hours=2), 7 * HOUR
    surges = [Surge(range(first, first + 30), 0.8) for first in (10 if was_open else 25, 150, 255)]
    surges += [Surge(range(380, gap_end + 20), 0.8)] if is_throttling_now else []
    run = build_run(gap_end + 45, *surges, faults=[Fault(FaultType.METRICS, range(20, gap_end))])
    with (
        mock.patch.object(lifecycle, "MAX_ANALYSIS_PERIOD", step),
        mock.patch("throttle_doctor.incidents.backlog.MAX_ANALYSIS_PERIOD", step),
    ):
        revisions = [incident for minute, incident in record_incidents(run) if minute >= gap_end]
    current_state, final_state = revisions[0], revisions[-1]
    assert any(episode.ongoing for episode in current_state.episodes) is is_throttling_now
    assert len({incident.backlog for incident in revisions} - {None}) == 4
    assert final_state.backlog is None
    numbers = [episode.number for episode in final_state.episodes]
    assert len(numbers) == len(set(numbers))
    assert {episode.severity for episode in final_state.episodes} == {Level.HIGH}
    expected_events = sum(minute.events for minute in run.tables["orders"].throttles[WRITES].values())
    assert final_state.throttling.events == expected_events
    alert_minutes = [line.minute for line in run.headlines if line.is_high_alert_for(WRITES)]
    assert 1 <= sum(minute >= gap_end for minute in alert_minutes) <= 2


@pytest.mark.parametrize("is_throttling_now", [False, True])
def test_outage_in_backlog_is_reported_once_after_milder_alert_and_does_not_page(is_throttling_now):
    step, gap_end = timedelta(hours=2), 7 * HOUR
    surges = [Surge(range(10, 30), 0.04), Surge(range(60, 80), 0.8), Surge(range(170, 190), 0.8)]
    surges += [Surge(range(gap_end - 15, gap_end + 20) if is_throttling_now else range(330, 350), 0.04)]
    run = build_run(gap_end + 15, *surges, faults=[Fault(FaultType.METRICS, range(20, gap_end))])
    with (
        mock.patch.object(lifecycle, "MAX_ANALYSIS_PERIOD", step),
        mock.patch("throttle_doctor.incidents.backlog.MAX_ANALYSIS_PERIOD", step),
    ):
        record_incidents(run)
    [alert] = [
        event.detail
        for event in run.incident_events
        if event.minute >= gap_end and event.detail["severity"] == "high" and event.detail["findings"]
    ]
    assert [finding["ongoing"] for finding in alert["findings"]] == [False]
    assert (alert["reason"], alert["pager"]) == ("found_late", None)


@pytest.mark.parametrize(("ratio", "is_paged"), [(0.003, False), (0.8, True)])
def test_failure_pages_by_alarm_data_point_for_table_with_background_throttling(ratio, is_paged):
    surges = Surge(range(5, 20), 0.003), Surge(range(50, 63), ratio)
    run = build_run(63, *surges, faults=[Fault(FaultType.METRICS, range(48, 63))])
    _, incident = record_incidents(run)[-1]
    assert incident.analysis_failure.notified_at
    assert (Level.HIGH in incident.pager_state.dedup_keys) is is_paged
