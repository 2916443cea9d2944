from collections import Counter
from datetime import timedelta
from itertools import pairwise

import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support.incident_scenario import IncidentScenario, make_rejection_finding
from throttle_doctor.incidents.incident import Incident, IncidentStatus, is_rejected_update
from throttle_doctor.incidents.lifecycle import MAX_ANALYSIS_DURATION, MAX_QUIET_MINUTES, MIN_QUIET_MINUTES
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model.level import Level
from throttle_doctor.model.time_series import to_minute

INDEXES = st.sampled_from([None, "by-status"])


class LifecycleStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scenario, self.slow_analyses = IncidentScenario(), []

    @rule(
        minutes=st.integers(1, 20),
        index=INDEXES,
        severity=st.sampled_from(Level),
        cause=st.sampled_from(["hot_key", "autoscaling_lag"]),
    )
    def simulate_throttling(self, minutes, index, severity, cause):
        scenario = self.scenario
        scenario.simulate_throttling(minutes, index, severity=severity, cause=cause)
        assert scenario.latest.status is IncidentStatus.OPEN
        if severity is not Level.LOW and all(
            mute.until < scenario.now - timedelta(minutes=1) for mute in scenario.mutes
        ):
            assert scenario.latest.notification_state.is_open
            assert scenario.latest.notification_state.severity.rank >= severity.rank

    @rule(minutes=st.sampled_from([1, 7, 12, 25, 65, 190]))
    def simulate_quiet_period(self, minutes):
        self.scenario.simulate_quiet_period(minutes)
        if minutes > MAX_QUIET_MINUTES:
            assert not (self.scenario.latest and self.scenario.latest.is_tracked)

    @rule(index=INDEXES)
    def reject_decrease(self, index):
        self.scenario.rejections.append(make_rejection_finding(self.scenario.now, index=index))
        self.scenario.run_analysis()

    @rule(minutes=st.integers(0, 4))
    def fail_analysis(self, minutes):
        before = self.scenario.latest
        self.scenario.now += timedelta(minutes=minutes)
        notification = self.scenario.fail_analysis()
        assert not before or self.scenario.incidents[before.number].status is before.status
        assert not notification or notification.kind == "unexamined"

    @rule(minutes=st.integers(1, 60))
    def mute_table(self, minutes):
        self.scenario.mutes.append(Mute(self.scenario.now + timedelta(minutes=minutes)))

    @rule()
    def repeat_trigger(self):
        self.scenario.run_analysis()
        assert self.scenario.run_analysis() is None

    @rule()
    def start_slow_analysis(self):
        self.slow_analyses.append(self.scenario.build_analysis())

    @precondition(lambda self: self.slow_analyses)
    @rule()
    def finish_slow_analysis(self):
        slow_analysis, before = self.slow_analyses.pop(0), self.scenario.latest
        if self.scenario.now - slow_analysis.evidence.period.end > MAX_ANALYSIS_DURATION:
            return  # Lambda has stopped it
        self.scenario.run_analysis(slow_analysis)
        if before and before.analyzed_at and slow_analysis.evidence.period.end < before.analyzed_at:
            assert self.scenario.latest == before

    @invariant()
    def check_only_latest_incident_is_tracked(self):
        assert all(
            incident is self.scenario.latest
            for incident in self.scenario.incidents.values()
            if incident.is_tracked
        )

    @invariant()
    def check_each_throttle_is_counted_once(self):
        counted_events = sum(
            incident.throttling.events for incident in self.scenario.incidents.values() if incident.throttling
        )
        assert counted_events == sum(sum(events.values()) for events in self.scenario.events.values())

    @invariant()
    def check_episodes_sum_to_total_without_overlap(self):
        if not (self.scenario.latest and self.scenario.latest.throttling):
            return
        incident = self.scenario.latest_with_history
        assert sum(episode.events for episode in incident.episodes) == incident.throttling.events
        for scope in incident.latest_episodes:
            scope_episodes = [episode for episode in incident.episodes if episode.scope == scope]
            assert all(
                earlier.first <= earlier.last < later.first for earlier, later in pairwise(scope_episodes)
            )

    @invariant()
    def check_quiet_period_precedes_resolution(self):
        for incident in self.scenario.incidents.values():
            if incident.status is IncidentStatus.RESOLVED and "takes over" not in incident.timeline[-1].text:
                assert to_minute(incident.ended) - to_minute(incident.throttling.last) >= MIN_QUIET_MINUTES

    @invariant()
    def check_notification_order(self):
        open_incident_id = None
        for notification in self.scenario.notifications:
            if notification.kind in ("opened", "reopened"):
                assert open_incident_id is None
                open_incident_id = (
                    notification.incident.id if notification.incident.status is IncidentStatus.OPEN else None
                )
            elif notification.kind in ("worsened", "changed", "reminder", "eased", "recovered"):
                assert open_incident_id == notification.incident.id
                open_incident_id = None if notification.is_resolution else open_incident_id
        assert open_incident_id is None or self.scenario.latest.status is IncidentStatus.OPEN

    @invariant()
    def check_rejected_decrease_is_notified_once_per_day(self):
        notified_rejections = (
            (notification.at.date(), finding.index)
            for notification in self.scenario.notifications
            for finding in notification.findings
            if is_rejected_update(finding)
        )
        assert set(Counter(notified_rejections).values()) <= {1}

    @invariant()
    def check_incident_round_trips_through_json(self):
        if latest := self.scenario.latest:
            assert msgspec.json.decode(msgspec.json.encode(latest), type=Incident) == latest


TestLifecycle = LifecycleStateMachine.TestCase
TestLifecycle.settings = settings(max_examples=80, stateful_step_count=30)
