"""Computes the transition of a table's latest incident after a poll, a diagnosis or a failure."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.formatting import format_time
from throttle_doctor.incidents import episode_findings, episodes
from throttle_doctor.incidents.caller_throttles import has_caller_throttling_risen
from throttle_doctor.incidents.continuation import (
    NOTIFIED_REOPEN_WINDOW,
    continue_or_create_incident,
    create_next_incident,
    is_escalation_from_background,
    is_table_recreated,
)
from throttle_doctor.incidents.episode_findings import (
    DiagnosisRequest,
    PeriodDiagnosis,
    TableAnalysis,
    summarize_incident,
)
from throttle_doctor.incidents.fixes import find_successful_fixes
from throttle_doctor.incidents.history import MINUTE, Episode
from throttle_doctor.incidents.impact import MAX_WINDOW_MINUTES, MIN_THROTTLE_RATIO
from throttle_doctor.incidents.incident import (
    AnalysisFailure,
    Incident,
    IncidentStatus,
    ThrottlingSummary,
    is_rejected_update,
)
from throttle_doctor.incidents.table_changes import update_settings
from throttle_doctor.model.evidence import Evidence, EvidenceSource
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.owner import Ownership
from throttle_doctor.model.scaling import RejectedUpdate
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.model.time_series import MINUTE_DATA_RETENTION, Period, Series, to_datetime, to_minute

ANALYSIS_PERIOD = timedelta(minutes=30)
MAX_GAP = MINUTE_DATA_RETENTION - timedelta(days=1)  # one day is left for the baseline window

# A longer gap becomes a backlog. This bounds the memory for 20 GSIs, and `MAX_GAP` takes 12 chained jobs,
# which is below the 16 at which Lambda stops a loop.
MAX_ANALYSIS_PERIOD = timedelta(hours=30)

# Published minutes without a throttle that resolve an incident.
MIN_QUIET_MINUTES = 10
QUIET_MINUTES_AFTER_FIX = 4  # an insufficient fix throttles again at once, as no burst capacity is left
MAX_QUIET_MINUTES = NOTIFIED_REOPEN_WINDOW // MINUTE

# Both are required, because a briefly wrong clock could satisfy the timeout alone.
NO_DATA_TIMEOUT = timedelta(hours=2)
MAX_POLLS_WITHOUT_DATA = 12
NO_DATA_MESSAGE = "CloudWatch returns no data at all for the table."

# The Lambda timeout is shorter, so concurrent analyses cannot start further apart than this.
MAX_ANALYSIS_DURATION = timedelta(minutes=5)

MAX_REJECTED_UPDATES = 20


class CloseReason(StrEnum):
    """Why an incident was closed without an observed recovery."""

    DELETED = "deleted"
    EXCLUDED = "excluded"
    NO_DATA = "no_data"

    @property
    def description(self) -> str:
        return {
            CloseReason.DELETED: "the table no longer exists",
            CloseReason.EXCLUDED: "the stack no longer watches the table",
            CloseReason.NO_DATA: "CloudWatch has had no data on the table for hours",
        }[self]


class IncidentTransition(Struct, frozen=True):
    incident: Incident
    close_reason: CloseReason | None = None
    evidence_by_episode: dict[int, Evidence] = {}  # for each new finding, by episode number
    ended_incident: Incident | None = None  # the previous incident, if this transition ends it
    backlog_episodes: tuple[Episode, ...] = ()  # inserted by this transition


def compute_analysis_period(latest: Incident | None, now: datetime) -> Period:
    """Return the period to analyze. It reaches back to the last observed minute, unless that is a backlog."""
    start = _find_gap_start(latest, now)
    return Period(start if now - start <= MAX_ANALYSIS_PERIOD else _compute_backlog_end(now), now)


def _find_gap_start(latest: Incident | None, now: datetime) -> datetime:
    start = now - ANALYSIS_PERIOD
    if latest and latest.status is IncidentStatus.OPEN and latest.published_through:
        # Include the whole window that was in progress.
        start = min(start, latest.published_through - MAX_WINDOW_MINUTES * MINUTE)
    elif latest and latest.analysis_failure:
        start = min(start, latest.analysis_failure.since - timedelta(minutes=MIN_QUIET_MINUTES))
    return max(start, now - MAX_GAP)


def _compute_backlog_end(now: datetime) -> datetime:
    return to_datetime(to_minute(now - ANALYSIS_PERIOD))


def _defer_backlog(incident: Incident, latest: Incident | None, now: datetime) -> Incident:
    """If the gap since `latest` is too long for one analysis, leave it to backlog.py."""
    gap_start, end = _find_gap_start(latest, now), _compute_backlog_end(now)
    if now - gap_start <= MAX_ANALYSIS_PERIOD:
        return incident
    counted_minutes = filter(
        None, [incident.excluded_through, incident.throttling.last if incident.throttling else None]
    )
    start = to_datetime(max([to_minute(gap_start), *(to_minute(minute) + 1 for minute in counted_minutes)]))
    if start >= end:
        return incident
    return replace(incident, backlog=Period(start, end), excluded_through=end - MINUTE)


def find_missed_period(latest: Incident | None, evidence: Evidence) -> Period | None:
    """Return a longer period if the baseline window of `evidence` has uncounted throttles, else None."""
    incident = continue_or_create_incident(
        latest, evidence.table.ref, evidence.period.end, "", evidence.table.created
    )
    incident = _defer_backlog(incident, latest, evidence.period.end)
    first = episodes.find_first_uncounted_throttle(incident, evidence)
    if first and to_minute(first) < evidence.period.minutes.start:
        return Period(first, evidence.period.end)
    return None


def compute_quiet_period(incident: Incident) -> timedelta:
    """Return how long the table must be free of throttling before the incident resolves.

    Each premature resolution doubles the period, which limits notifications from a flapping table. After a
    successful fix it is shorter, because its author is waiting for the result.
    """
    if find_successful_fixes(incident):
        return timedelta(minutes=QUIET_MINUTES_AFTER_FIX)
    doublings = incident.notification_state.resolution_count
    return timedelta(minutes=min(MIN_QUIET_MINUTES << doublings, MAX_QUIET_MINUTES))


def apply_poll(latest: Incident, evidence: Evidence) -> IncidentTransition | None:
    """Return the transition for a poll, or None if `evidence` requires a full diagnosis."""
    active_metrics = episodes.find_active_scope_metrics(latest, evidence)
    lacks_requests = any(not metrics.consumed_samples for metrics in active_metrics)
    newest_minute = episodes.find_newest_published_minute(evidence)
    min_quiet_period = MIN_QUIET_MINUTES * MINUTE
    lacks_data = newest_minute is None or evidence.period.end - to_datetime(newest_minute) > min_quiet_period
    if lacks_requests or lacks_data or is_table_recreated(latest, evidence.table.created):
        return None
    first_uncounted = episodes.find_first_uncounted_throttle(latest, evidence)
    since = min(filter(None, [evidence.period.start, first_uncounted]))
    incident = episodes.update_episodes(update_settings(latest, evidence), evidence, {})
    if any(has_caller_throttling_risen(episode, evidence) for episode in incident.latest_episodes.values()):
        return None
    if classified := episode_findings.classify_repeated_episodes(incident, since):
        return _update_status(latest, summarize_incident(classified), evidence)
    return None


def apply_analysis(
    latest: Incident | None, analysis: TableAnalysis, period_diagnoses: Mapping[Period, PeriodDiagnosis]
) -> IncidentTransition | DiagnosisRequest | None:
    """Return the transition for a diagnosis, or None if there is nothing to store.

    Return a request instead if an episode needs a period that `period_diagnoses` lacks.
    """
    evidence, now = analysis.evidence, analysis.evidence.period.end
    if is_analysis_stale(latest, now):
        return None
    before, ended_incident = _select_incident(latest, analysis)
    before = _defer_backlog(before, latest, now)
    rejections = [
        finding
        for finding in analysis.findings
        if is_rejected_update(finding) and _is_new_rejection(finding, latest)
    ]
    incident = update_ownership(update_settings(before, evidence), evidence.ownership)
    incident = episodes.update_episodes(incident, evidence, _infer_unmetered_ratios(analysis))
    has_new_activity = bool(rejections) or _get_last_throttles(incident) != _get_last_throttles(before)
    if not (has_new_activity or before.is_tracked):
        return None

    if before.analysis_failure and evidence.find_latest_minute() is None and not has_new_activity:
        incident = replace(before, polls_without_data=before.polls_without_data + 1)
        if _is_no_data_timeout(incident, now - before.analysis_failure.since):
            return close_incident(incident, CloseReason.NO_DATA, now)
        return apply_analysis_failure(
            incident,
            incident.table,
            NO_DATA_MESSAGE,
            now,
            analysis.source,
            analysis.rejected_updates,
            before.analysis_failure.severity,
        )
    if before.analysis_failure:
        incident = replace(incident, analysis_failure=None).add_timeline_entry(
            now, "The table can be examined again."
        )

    incident = _add_rejected_updates(replace(incident, diagnosed_at=now), analysis.rejected_updates)
    assignment = episode_findings.assign_findings(incident, analysis, period_diagnoses)
    if isinstance(assignment, DiagnosisRequest):
        return assignment
    incident, evidence_by_episode = assignment
    known_causes = {(finding.scope, finding.cause) for finding in before.findings}
    for rejection in rejections:
        if (rejection.scope, rejection.cause) not in known_causes:
            incident = incident.add_timeline_entry(
                now, f"[{rejection.severity}] {rejection.cause}: {rejection.headline}."
            )
    transition = _update_status(before, summarize_incident(incident, rejections), evidence)
    return replace(transition, evidence_by_episode=evidence_by_episode, ended_incident=ended_incident)


def apply_analysis_failure(
    latest: Incident | None,
    table: TableRef,
    reason: str,
    now: datetime,
    source: str,
    rejected_updates: Sequence[RejectedUpdate] = (),
    severity: Level = Level.MEDIUM,
) -> IncidentTransition:
    """Record an analysis failure, leaving the status unchanged.

    The sweep tracks the incident until an analysis succeeds. Until then, the failure's severity never falls.
    """
    incident = _add_rejected_updates(
        continue_or_create_incident(latest, table, now, source), rejected_updates
    )
    if failure := incident.analysis_failure:
        severity = get_max_level([failure.severity, severity])
        failure = replace(failure, since=min(failure.since, now), reason=reason, severity=severity)
        return IncidentTransition(replace(incident, analysis_failure=failure))
    return IncidentTransition(
        replace(
            incident, analysis_failure=AnalysisFailure(now, reason, severity=severity)
        ).add_timeline_entry(now, reason)
    )


def close_incident(
    latest: Incident | None, close_reason: CloseReason, now: datetime
) -> IncidentTransition | None:
    if latest is None or not latest.is_tracked or is_analysis_stale(latest, now):
        return None
    incident = _end_incident(replace(latest, analysis_failure=None, analyzed_at=now), now)
    return IncidentTransition(
        incident.add_timeline_entry(now, f"Closed: {close_reason.description}."), close_reason
    )


def is_analysis_stale(latest: Incident | None, now: datetime) -> bool:
    """Return whether an analysis that started after `now` has already been stored."""
    if latest is None or latest.analyzed_at is None:
        return False
    return now < latest.analyzed_at and not has_future_timestamp(latest, now)


def has_future_timestamp(latest: Incident, now: datetime) -> bool:
    """Return whether `latest.analyzed_at` came from a clock that was ahead.

    If the incident has published minutes at or after `now`, the current clock is the wrong one.
    """
    if latest.analyzed_at is None or (latest.published_through and latest.published_through >= now):
        return False
    return latest.analyzed_at > now + MAX_ANALYSIS_DURATION


def merge_rejected_updates(*groups: Sequence[RejectedUpdate]) -> tuple[RejectedUpdate, ...]:
    distinct_updates = dict.fromkeys(update for group in groups for update in group)
    return tuple(sorted(distinct_updates, key=lambda update: update.at)[-MAX_REJECTED_UPDATES:])


def _select_incident(latest: Incident | None, analysis: TableAnalysis) -> tuple[Incident, Incident | None]:
    """Return the incident that `analysis` updates, and the previous incident if the analysis ends it."""
    table, now = analysis.evidence.table, analysis.evidence.period.end
    if latest and is_escalation_from_background(analysis, latest):
        next_incident = create_next_incident(latest, table.ref, now, analysis.source)
        return next_incident, _end_incident(latest, now).add_timeline_entry(
            now, f"Incident {next_incident.id} takes over, as it has got worse."
        )
    return continue_or_create_incident(latest, table.ref, now, analysis.source, table.created), None


def _is_new_rejection(rejection: Finding, latest: Incident | None) -> bool:
    """Return whether `rejection` is newer than the stored one. Diagnoses repeat it for a whole period."""
    return all(
        rejection.last_seen > stored.last_seen
        for stored in (latest.findings if latest else ())
        if is_rejected_update(stored) and (stored.scope, stored.cause) == (rejection.scope, rejection.cause)
    )


def _infer_unmetered_ratios(analysis: TableAnalysis) -> dict[CapacityScope, Series]:
    ratios_by_scope = {}
    for finding in analysis.findings:
        events = analysis.evidence.get_metrics(finding.scope).get_events()
        if not is_rejected_update(finding) and to_minute(finding.last_seen) not in events:
            minutes = range(to_minute(finding.first_seen), to_minute(finding.last_seen) + 1)
            ratios_by_scope[finding.scope] = dict.fromkeys(minutes, MIN_THROTTLE_RATIO)
    return ratios_by_scope


def _get_last_throttles(incident: Incident) -> dict[CapacityScope, datetime]:
    return {scope: episode.last for scope, episode in incident.latest_episodes.items()}


def _update_status(before: Incident, incident: Incident, evidence: Evidence) -> IncidentTransition:
    """Open, reopen, resolve or close `incident`, whose episodes must be up to date."""
    now = evidence.period.end
    has_new_throttles = _get_last_throttles(incident) != _get_last_throttles(before)
    incident = episodes.settle_old_minutes(incident, evidence)
    incident = replace(incident, analyzed_at=now, throttling=_summarize_throttling(before, incident))
    throttling = incident.throttling
    if throttling and not before.throttling:
        incident = incident.add_timeline_entry(
            now, f"Opened: throttled from {format_time(throttling.started, now)}."
        )
    if has_new_throttles:
        incident = replace(incident, status=IncidentStatus.OPEN, ended=None)
    if (
        throttling is None
        or incident.status is not IncidentStatus.OPEN
        or evidence.is_source_missing(EvidenceSource.TRAFFIC)
    ):
        return IncidentTransition(incident)

    # Measure the quiet period in published minutes, not clock time: missing data does not mean no throttling.
    published_through = to_datetime(
        episodes.find_newest_published_minute(evidence)
        or to_minute(incident.published_through or throttling.last)
    )
    polls_without_data = incident.polls_without_data + 1 if now - published_through > ANALYSIS_PERIOD else 0
    incident = replace(incident, published_through=published_through, polls_without_data=polls_without_data)
    # Newly found throttles may need an alert, which must come first. The next sweep sends the resolution.
    may_need_alert = has_new_throttles and incident.notification_state.is_open
    if published_through - throttling.last >= compute_quiet_period(incident) and not may_need_alert:
        return IncidentTransition(_end_incident(incident, now))
    if _is_no_data_timeout(incident, now - published_through):
        return close_incident(incident, CloseReason.NO_DATA, now) or IncidentTransition(incident)
    return IncidentTransition(incident)


def _summarize_throttling(before: Incident, incident: Incident) -> ThrottlingSummary | None:
    if not incident.episodes:
        return before.throttling
    existing_numbers = {episode.number for episode in before.episodes}
    new_starts = [episode.first for episode in incident.episodes if episode.number not in existing_numbers]
    last = max(episode.last for episode in incident.episodes)
    added_events = _count_events(incident) - _count_events(before)
    if before.throttling is None:
        return ThrottlingSummary(min(new_starts), min(new_starts), last, added_events)
    is_reopening = before.status is not IncidentStatus.OPEN and bool(new_starts)
    return replace(
        before.throttling,
        started=min(before.throttling.started, *(episode.first for episode in incident.episodes)),
        resumed=min(new_starts) if is_reopening else before.throttling.resumed,
        last=last,
        settled_events=before.throttling.settled_events + added_events,
    )


def _count_events(incident: Incident) -> int:
    return sum(episode.events for episode in incident.episodes)


def _is_no_data_timeout(incident: Incident, no_data_duration: timedelta) -> bool:
    return no_data_duration >= NO_DATA_TIMEOUT and incident.polls_without_data >= MAX_POLLS_WITHOUT_DATA


def _add_rejected_updates(incident: Incident, rejected_updates: Sequence[RejectedUpdate]) -> Incident:
    return replace(
        incident, rejected_updates=merge_rejected_updates(incident.rejected_updates, rejected_updates)
    )


def _end_incident(incident: Incident, now: datetime) -> Incident:
    status = IncidentStatus.RESOLVED if incident.throttling else IncidentStatus.NOTED
    ended_episodes = tuple(map(episodes.mark_episode_ended, incident.episodes))
    return summarize_incident(
        replace(incident, episodes=ended_episodes, status=status, ended=now, polls_without_data=0)
    )


def update_ownership(incident: Incident, ownership: Ownership | None) -> Incident:
    """Update the incident's ownership, keeping the stored values where the lookup failed."""
    return replace(incident, ownership=ownership.with_fallback(incident.ownership)) if ownership else incident
