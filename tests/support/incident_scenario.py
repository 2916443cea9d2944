"""Runs a table's per-minute throttling through the incident lifecycle, with a stub diagnosis and no AWS."""

from datetime import UTC, datetime, timedelta

from throttle_doctor.incidents import lifecycle
from throttle_doctor.incidents.episode_findings import DiagnosisRequest, PeriodDiagnosis, TableAnalysis
from throttle_doctor.model.evidence import Evidence, ScopeMetrics
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE, Limit
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.table import CapacityScope, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import to_datetime, to_minute
from throttle_doctor.model.truncation import restrict_evidence
from throttle_doctor.notifications.policy import NotificationFilter, evaluate_transition
from throttle_doctor.storage.history_pages import archive_history, restore_history

ORDERS = TableRef("111122223333", "eu-west-1", "orders")
START = datetime(2027, 1, 2, 14, 0, tzinfo=UTC)
SERVED_REQUESTS_PER_MINUTE = 1_000  # in a scope that throttles


def make_finding(first=START, last=START, table=ORDERS, **overrides):
    fields = {
        "index": None,
        "direction": WRITE,
        "limit": Limit.PROVISIONED,
        "cause": "under_provisioned",
        "confidence": Level.HIGH,
        "severity": Level.MEDIUM,
        "headline": "writes throttled, the table needs more capacity",
        "summary": ("Writes are being refused.",),
        "remedies": (Remedy("Raise the table to 400 WCU."),),
        "ongoing": True,
        "throttle_events": 100,
    }
    location = {"account": table.account, "region": table.region, "table": table.name}
    return Finding(**location, first_seen=first, last_seen=last, **fields | overrides)


def make_rejection_finding(at, **overrides):
    fields = {
        "limit": Limit.DECREASE_QUOTA,
        "cause": "decrease_quota",
        "throttle_events": 0,
        "ongoing": False,
    }
    return make_finding(at, at, **fields | {"headline": "a decrease was refused"} | overrides)


class IncidentScenario:
    def __init__(self, table=ORDERS, min_severity=Level.MEDIUM):
        self.table, self.min_severity, self.now = table, min_severity, START
        self.events = {}  # by index, then by minute
        self.finding_overrides = {}  # by index
        self.rejections = []
        self.capacity = 100  # of the table's writes
        self.scaling = None  # the minimum and maximum for the table's writes
        self.has_reason_metrics = True
        self.ownership = None
        self.published_until = None  # set it to stop CloudWatch publishing
        self.mutes = []
        self.incidents = {}  # as they are stored
        self.history_pages = {}
        self.notifications = []
        self.evaluations = []

    @property
    def latest(self):
        return self.incidents[max(self.incidents)] if self.incidents else None

    @property
    def latest_with_history(self):
        """The latest incident, with its complete history."""
        return restore_history(self.latest, self.history_pages[self.latest.number])

    @property
    def notification_types(self):
        return [notification.kind for notification in self.notifications if not notification.is_muted]

    def simulate_throttling(self, minutes, index=None, events_per_minute=100, **finding_overrides):
        """Advance the clock by `minutes` of throttling, then run an analysis and return its notification."""
        self.finding_overrides[index] = finding_overrides
        for _ in range(minutes):
            self.events.setdefault(index, {})[to_minute(self.now)] = events_per_minute
            self.now += timedelta(minutes=1)
        return self.run_analysis()

    def simulate_quiet_period(self, minutes):
        """Advance the clock by `minutes` without throttling, running an analysis every five minutes."""
        for step_minutes in [5] * (minutes // 5) + [minutes % 5]:
            self.now += timedelta(minutes=step_minutes)
            self.run_analysis()

    def build_evidence(self, period=None, gaps=()):
        period = period or lifecycle.compute_analysis_period(self.latest, self.now)
        stop = to_minute(self.published_until or self.now)
        published_minutes = range(period.minutes_with_baseline.start, min(stop, period.minutes.stop))
        scope_metrics = [
            ScopeMetrics(CapacityScope("idle", WRITE), consumed=dict.fromkeys(published_minutes, 0))
        ]
        for index, all_events in self.events.items():
            events = {minute: all_events[minute] for minute in published_minutes if minute in all_events}
            served_requests = dict.fromkeys(published_minutes, SERVED_REQUESTS_PER_MINUTE)
            reasons = {Limit.PROVISIONED: events} if self.has_reason_metrics else {}
            scope = CapacityScope(index, WRITE)
            scope_metrics.append(
                ScopeMetrics(scope, consumed_samples=served_requests, throttle_events=events, reasons=reasons)
            )
        resources = (Resource(None, Throughput(100), Throughput(self.capacity)),)
        scaling = (ScalableTarget(CapacityScope(None, WRITE), *self.scaling),) if self.scaling else ()
        table = Table(self.table, resources)
        return Evidence(
            table, period, tuple(scope_metrics), scaling=scaling, gaps=gaps, ownership=self.ownership
        )

    def diagnose_evidence(self, evidence):
        period, findings = evidence.period, []
        for metrics in evidence.scope_metrics:
            index, events = metrics.scope.index, metrics.throttle_events
            if minutes := [minute for minute in events if minute in period.minutes]:
                fields = {
                    "ongoing": minutes[-1] >= evidence.find_latest_minute() - 2,
                    "throttle_events": sum(map(events.get, minutes)),
                }
                first, last = to_datetime(minutes[0]), to_datetime(minutes[-1])
                findings.append(
                    make_finding(
                        first, last, self.table, index=index, **fields | self.finding_overrides[index]
                    )
                )
        rejections = {
            rejection.scope: rejection for rejection in self.rejections if rejection.last_seen >= period.start
        }
        return (*findings, *rejections.values())

    def build_analysis(self, gaps=(), period=None):
        evidence = self.build_evidence(period, gaps)
        if not period and (missed_period := lifecycle.find_missed_period(self.latest, evidence)):
            evidence = self.build_evidence(missed_period, gaps)
        return TableAnalysis(evidence, self.diagnose_evidence(evidence), "a test")

    def run_analysis(self, analysis=None):
        analysis, diagnoses = analysis or self.build_analysis(), {}
        while isinstance(
            result := lifecycle.apply_analysis(self.latest, analysis, diagnoses), DiagnosisRequest
        ):
            evidence = restrict_evidence(analysis.evidence, result.period)
            diagnoses[result.period] = PeriodDiagnosis(evidence, self.diagnose_evidence(evidence))
        return self.apply_transition(result, analysis.evidence.period.end)

    def fail_analysis(self):
        reason = "Cannot read the metrics: not allowed to call GetMetricData."
        return self.apply_transition(
            lifecycle.apply_analysis_failure(self.latest, self.table, reason, self.now, "a test"), self.now
        )

    def close_incident(self, close_reason):
        return self.apply_transition(lifecycle.close_incident(self.latest, close_reason, self.now), self.now)

    def apply_transition(self, transition, now):
        if transition is None:
            return None
        evaluation = evaluate_transition(
            self.latest, transition, NotificationFilter(now, self.min_severity, self.mutes)
        )
        self.evaluations.append(evaluation)
        incident, notification = evaluation.incident, evaluation.notification
        if transition.ended_incident:
            self.incidents[transition.ended_incident.number] = transition.ended_incident
        self.incidents[incident.number], page = archive_history(incident)
        self.history_pages.setdefault(incident.number, []).extend(filter(None, [page]))
        self.notifications += filter(None, [notification])
        return notification
