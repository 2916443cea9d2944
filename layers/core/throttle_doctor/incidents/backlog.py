"""Inserts the episodes of a long gap into an incident in steps, newest first, after its current state."""

from collections.abc import Mapping

from msgspec.structs import replace

from throttle_doctor.incidents import episode_findings, episodes
from throttle_doctor.incidents.episode_findings import DiagnosisRequest, PeriodDiagnosis, TableAnalysis
from throttle_doctor.incidents.history import MINUTE
from throttle_doctor.incidents.incident import Incident, IncidentStatus, ThrottlingSummary
from throttle_doctor.incidents.lifecycle import MAX_ANALYSIS_PERIOD, IncidentTransition
from throttle_doctor.model.time_series import Period


def find_next_step(incident: Incident | None) -> Period | None:
    """Return the newest part of the backlog that one analysis can read, or None if there is no backlog."""
    if incident is None or (backlog := incident.backlog) is None:
        return None
    return Period(max(backlog.start, backlog.end - MAX_ANALYSIS_PERIOD), backlog.end)


def apply_step(
    latest: Incident | None, analysis: TableAnalysis, period_diagnoses: Mapping[Period, PeriodDiagnosis]
) -> IncidentTransition | DiagnosisRequest | None:
    """Insert the episodes of one step, or return None if another job has already inserted them."""
    step = analysis.evidence.period
    if latest is None or latest.backlog is None or step != find_next_step(latest):
        return None
    # The step is partitioned alone, because the incident's later episodes mark its minutes as counted.
    isolated = replace(
        latest,
        episodes=(),
        changes=(),
        excluded_through=step.start - MINUTE,
        max_episode_number=_find_max_episode_number(latest),
    )
    isolated = episodes.update_episodes(isolated, analysis.evidence, {})
    assignment = episode_findings.assign_findings(isolated, analysis, period_diagnoses)
    if isinstance(assignment, DiagnosisRequest):
        return assignment
    isolated, evidence_by_episode = assignment
    inserted_episodes = tuple(map(episodes.mark_episode_ended, isolated.episodes))
    all_episodes = (*latest.episodes, *inserted_episodes)
    incident = replace(
        latest,
        episodes=tuple(sorted(all_episodes, key=lambda episode: episode.first)),
        max_episode_number=_find_max_episode_number(isolated),
        backlog=Period(latest.backlog.start, step.start) if latest.backlog.start < step.start else None,
    )
    if isolated.episodes:
        status = IncidentStatus.RESOLVED if latest.status is IncidentStatus.NOTED else latest.status
        incident = replace(incident, status=status, throttling=_add_throttling(latest.throttling, isolated))
    return IncidentTransition(
        episode_findings.summarize_incident(incident),
        evidence_by_episode=evidence_by_episode,
        backlog_episodes=inserted_episodes,
    )


def _find_max_episode_number(incident: Incident) -> int:
    return max([incident.max_episode_number, *(episode.number for episode in incident.episodes)])


def _add_throttling(summary: ThrottlingSummary | None, isolated: Incident) -> ThrottlingSummary:
    first = min(episode.first for episode in isolated.episodes)
    last = max(episode.last for episode in isolated.episodes)
    summary = summary or ThrottlingSummary(first, first, last)
    return replace(
        summary,
        started=min(summary.started, first),
        resumed=summary.resumed if summary.has_paused else min(summary.resumed, first),
        last=max(summary.last, last),
        settled_events=summary.settled_events + sum(episode.events for episode in isolated.episodes),
    )
