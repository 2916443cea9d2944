"""Assigns each episode a finding, or that of an episode which it repeats, and summarizes the incident."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.incidents.caller_throttles import is_index_write_scope
from throttle_doctor.incidents.delayed_attribution import merge_recorded_changes
from throttle_doctor.incidents.episodes import mark_episode_ended, split_episode
from throttle_doctor.incidents.history import MINUTE, Episode, TableChange
from throttle_doctor.incidents.impact import MAX_WINDOW_MINUTES
from throttle_doctor.incidents.incident import Incident, is_rejected_update
from throttle_doctor.incidents.table_changes import (
    CHANGE_PROPAGATION_DELAY,
    has_continued_after_change,
    is_relevant_change,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.scaling import RejectedUpdate
from throttle_doctor.model.time_series import Period, to_minute


class TableAnalysis(Struct, frozen=True):
    evidence: Evidence
    findings: tuple[Finding, ...]
    source: str
    rejected_updates: tuple[RejectedUpdate, ...] = ()


class PeriodDiagnosis(Struct, frozen=True):
    """A diagnosis of part of an analysis's period, for an episode that shares the period with another."""

    evidence: Evidence
    findings: tuple[Finding, ...]


class DiagnosisRequest(Struct, frozen=True):
    """Asks the caller to diagnose `period`, and to call again with that `PeriodDiagnosis`."""

    period: Period


class _FindingAction(Enum):
    KEEP = auto()
    REPLACE = auto()
    NEW_EPISODE = auto()


def classify_repeated_episodes(incident: Incident, since: datetime) -> Incident | None:
    """Classify the new episodes of a poll as repeats of diagnosed ones.

    Return None if any episode that reaches `since` requires a diagnosis.
    """
    for episode in incident.episodes:
        if episode.last < since:
            continue
        if _needs_new_diagnosis(episode, incident):
            return None
        if episode.diagnosed_impact is None:
            repeat = _classify_as_repeat(episode, incident)
            # A job and an outage can have the same ratio.
            if repeat is None or (episode.impact.may_be_outage and repeat.severity is not Level.HIGH):
                return None
            # An index can have the same ratio with and without back pressure.
            if repeat.severity is Level.HIGH and is_index_write_scope(episode.scope):
                return None
            incident = _upsert_episode(incident, repeat)
    return incident


def assign_findings(
    incident: Incident, analysis: TableAnalysis, period_diagnoses: Mapping[Period, PeriodDiagnosis]
) -> tuple[Incident, dict[int, Evidence]] | DiagnosisRequest:
    """Return the incident with updated findings, and the evidence of each new finding by episode number.

    Periods are requested one at a time, because each diagnosis may show that other episodes repeat it.
    """
    evidence, evidence_by_episode = analysis.evidence, {}
    diagnoses = {evidence.period: PeriodDiagnosis(evidence, analysis.findings), **period_diagnoses}
    first_minute = evidence.period.minutes.start
    episodes = [episode for episode in incident.episodes if to_minute(episode.last) >= first_minute]
    # Highest impact first, so that after a long gap the lesser episodes can be classified as repeats.
    for episode in sorted(episodes, key=lambda episode: episode.impact.throttle_ratios, reverse=True):
        if incident.latest_episodes[episode.scope].number != episode.number:
            if episode.diagnosed_impact is None and (repeat := _classify_as_repeat(episode, incident)):
                incident = _upsert_episode(incident, repeat)
                continue
            if episode.diagnosed_impact and not _needs_new_diagnosis(episode, incident):
                continue
        period = _compute_episode_period(episode, incident, evidence.period)
        if (diagnosis := diagnoses.get(period)) is None:
            return DiagnosisRequest(period)
        findings = (finding for finding in diagnosis.findings if not is_rejected_update(finding))
        finding = next((finding for finding in findings if finding.scope == episode.scope), None)
        incident, number = _apply_finding(incident, episode, finding, evidence)
        if number:
            evidence_by_episode[number] = diagnosis.evidence
    return incident, evidence_by_episode


def _needs_new_diagnosis(episode: Episode, incident: Incident) -> bool:
    """Return whether `episode` has a diagnosis that may be out of date."""
    if episode.diagnosed_impact is None:
        return False
    is_early = episode.finding is not None and episode.finding.early
    has_undiagnosed_change = any(_has_undiagnosed_change(episode, change) for change in incident.changes)
    return is_early or has_undiagnosed_change or not episode.impact.is_within(episode.diagnosed_impact)


def _has_undiagnosed_change(episode: Episode, change: TableChange) -> bool:
    """Return whether `change` took effect during `episode`, after its last diagnosis.

    Remedies depend on the settings, so they must then be recomputed.
    """
    if episode.severity is Level.LOW or not episode.finding or not episode.diagnosed_through:
        return False
    if change.automatic and episode.finding.limit is not Limit.PROVISIONED:
        return False
    was_diagnosed = episode.diagnosed_through >= change.at + CHANGE_PROPAGATION_DELAY
    return (
        is_relevant_change(change, episode)
        and has_continued_after_change(episode, change)
        and not was_diagnosed
    )


def _classify_as_repeat(episode: Episode, incident: Incident) -> Episode | None:
    """Copy the cause and severity of the least severe diagnosed episode with at least the same impact.

    Return None if there is no comparable episode.
    """
    reference_episodes = [
        other
        for other in reversed(incident.episodes)
        if other.scope == episode.scope
        and other.diagnosed_impact
        and episode.impact.is_within(other.diagnosed_impact)
        and (
            other.severity is Level.LOW
            or episode.impact.is_comparable_to(other.diagnosed_impact, episode.ongoing)
        )
    ]
    if not reference_episodes:
        return None
    reference = min(reference_episodes, key=lambda other: other.severity.rank)
    return replace(episode, severity=reference.severity, cause=reference.cause)


def _apply_finding(
    incident: Incident, episode: Episode, finding: Finding | None, evidence: Evidence
) -> tuple[Incident, int | None]:
    """Return the updated incident, and the number of the episode that received `finding`, if any did."""
    action = _choose_finding_action(episode, finding, incident) if finding else _FindingAction.KEEP
    if action is _FindingAction.NEW_EPISODE and episode.diagnosed_through:
        after = max(
            episode.diagnosed_through, evidence.period.start.replace(second=0, microsecond=0) - MINUTE
        )
        number = max(incident.max_episode_number, *(other.number for other in incident.episodes)) + 1
        if split_episodes := split_episode(episode, after, number, evidence):
            earlier, episode = split_episodes
            incident = _upsert_episode(incident, _mark_episode_diagnosed(mark_episode_ended(earlier)))
    episode = _mark_episode_diagnosed(episode)
    if finding and (old_finding := episode.finding):  # whichever is kept gets the recorded changes of both
        episode = replace(episode, finding=merge_recorded_changes(finding, old_finding, evidence.period.end))
        finding = merge_recorded_changes(old_finding, finding, evidence.period.end)
    if finding is None or action is _FindingAction.KEEP:
        return _upsert_episode(incident, episode), None
    episode = replace(
        episode,
        finding=finding,
        severity=finding.severity,
        cause=finding.cause,
        diagnosed_at=evidence.period.end,
    )
    is_latest = episode.first >= incident.latest_episodes[episode.scope].first
    return _upsert_episode(incident, episode if is_latest else mark_episode_ended(episode)), episode.number


def _choose_finding_action(episode: Episode, new: Finding, incident: Incident) -> _FindingAction:
    """Choose whether `new` is ignored, replaces the episode's finding, or starts a new episode.

    A more severe or more complete finding replaces the old one. After the first few minutes, a new cause
    starts a new episode.
    """
    old = episode.finding
    if old is None or old.early:
        return _FindingAction.REPLACE
    is_worse, is_milder = new.severity.rank > old.severity.rank, new.severity.rank < old.severity.rank
    has_continued = episode.diagnosed_through is None or episode.last > episode.diagnosed_through
    is_limit_now_unknown = new.limit is Limit.UNKNOWN and old.limit is not Limit.UNKNOWN
    # If split this early, neither part might last long enough to reach the severity of the whole.
    is_too_short_to_split = old.last_seen - episode.first < (MAX_WINDOW_MINUTES - 1) * MINUTE
    # Just after a fix the diagnosis recommends no action, but the traffic has not yet confirmed that.
    has_pending_fix = not any(remedy.calls for remedy in new.remedies) and any(
        is_relevant_change(change, episode) and not has_continued_after_change(episode, change)
        for change in incident.changes
    )
    if not has_continued or has_pending_fix or (is_limit_now_unknown and not is_milder):
        return _FindingAction.REPLACE if is_worse else _FindingAction.KEEP
    if is_too_short_to_split and not is_milder and (new.ongoing or is_worse):
        return _FindingAction.REPLACE
    if old.limit is not Limit.UNKNOWN and new.limit is not old.limit:
        return _FindingAction.NEW_EPISODE
    if not new.ongoing:  # the period now covers only part of the episode, and the remedy is retrospective
        return _FindingAction.REPLACE if is_worse else _FindingAction.KEEP
    if is_milder or (new.cause != old.cause and old.limit is not Limit.UNKNOWN):
        return _FindingAction.NEW_EPISODE
    return _FindingAction.REPLACE


def _mark_episode_diagnosed(episode: Episode) -> Episode:
    finding = episode.finding and replace(episode.finding, early=False)
    return replace(episode, finding=finding, diagnosed_impact=episode.impact, diagnosed_through=episode.last)


def _upsert_episode(incident: Incident, episode: Episode) -> Incident:
    episodes = {other.number: other for other in incident.episodes} | {episode.number: episode}
    return replace(incident, episodes=tuple(episodes.values()))


def _compute_episode_period(episode: Episode, incident: Incident, period: Period) -> Period:
    """Return `period` without the scope's other episodes, so that each is diagnosed alone."""
    scope_episodes = [other for other in incident.episodes if other.scope == episode.scope]
    starts = [other.last + MINUTE for other in scope_episodes if other.first < episode.first]
    ends = [other.first for other in scope_episodes if other.first > episode.first]
    if incident.excluded_through:
        starts.append(min(incident.excluded_through + MINUTE, episode.first))
    return Period(max([period.start, *starts]), min([period.end, *ends]))


def summarize_incident(incident: Incident, new_rejections: Sequence[Finding] = ()) -> Incident:
    """Recompute the incident's findings, superseded findings and severity from its episodes."""
    diagnosed_episodes = [episode for episode in incident.episodes if episode.finding]
    scopes = dict.fromkeys(episode.scope for episode in diagnosed_episodes)
    primary_episodes = [
        select_primary_episode([episode for episode in diagnosed_episodes if episode.scope == scope])
        for scope in scopes
    ]
    primary_episodes.sort(
        key=lambda episode: (episode.severity.rank, episode.ongoing, episode.events), reverse=True
    )

    other_causes = {
        episode.cause: episode
        for episode in sorted(diagnosed_episodes, key=lambda episode: episode.severity_key)
    }
    for primary_episode in primary_episodes:
        other_causes.pop(primary_episode.cause, None)

    rejections = {
        (finding.scope, finding.cause): finding
        for finding in (*incident.findings, *new_rejections)
        if is_rejected_update(finding)
    }
    findings = (
        *_collect_findings(primary_episodes),
        *sorted(rejections.values(), key=lambda finding: -finding.severity.rank),
    )
    severities = list(filter(None, [incident.severity, *(finding.severity for finding in findings)]))
    return replace(
        incident,
        findings=findings,
        superseded=_collect_findings(list(other_causes.values())),
        severity=get_max_level(severities) if severities else None,
    )


def select_primary_episode(episodes: Sequence[Episode]) -> Episode:
    """Return the latest episode with the group and severity of the worst, as its cause is more recent."""
    worst = max(episodes, key=lambda episode: episode.severity_key)
    return [
        episode
        for episode in episodes
        if (episode.group_number, episode.severity) == (worst.group_number, worst.severity)
    ][-1]


def _collect_findings(episodes: Sequence[Episode]) -> tuple[Finding, ...]:
    return tuple(episode.finding for episode in episodes if episode.finding)
