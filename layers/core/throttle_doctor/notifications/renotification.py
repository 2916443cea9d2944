"""Decides when an already notified incident needs another alert: when the recommended action would change."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from throttle_doctor.incidents.fixes import find_failed_fixes, will_auto_scaling_resolve
from throttle_doctor.incidents.history import MINUTE, Episode, NotificationReason
from throttle_doctor.incidents.impact import MIN_THROTTLE_RATIO
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.notification_state import (
    NotifiedEpisode,
    compute_recommended_units,
    find_last_notified_episode,
    find_notified_group,
    has_origin_remedy,
)
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.limits import Limit
from throttle_doctor.notifications.patterns import (
    MIN_PATTERN_OCCURRENCES,
    is_much_higher_ratio,
    matches_pattern,
)

# A remedy is outgrown if the new size exceeds the notified size by OUTGROWN_FACTOR, or by
# CONFIRMED_OUTGROWN_FACTOR when the notified size is below the minimum demand.
OUTGROWN_FACTOR = 1.5
CONFIRMED_OUTGROWN_FACTOR = 1.1

# Once alerts have named more scopes than this, the reader knows that the problem is table-wide. Changes in
# its indexes are then batched, at most one alert in each interval.
MAX_SEPARATELY_NOTIFIED_SCOPES = 4
INDEX_BATCH_INTERVAL = timedelta(hours=2)


def find_notification_reason(
    incident: Incident, episodes: Sequence[Episode], now: datetime
) -> tuple[NotificationReason, Episode] | None:
    """Return the highest-priority reason to alert again, with the worst of `episodes` that has it."""
    predicates: dict[NotificationReason, Callable[[Episode, Incident], bool]] = {
        NotificationReason.HIGHER_SEVERITY: _is_more_severe,
        NotificationReason.FIX_FAILED: lambda episode, incident: bool(find_failed_fixes(episode, incident)),
        NotificationReason.NEW_CAUSE: _has_new_cause,
        NotificationReason.MUCH_WORSE: _is_much_worse,
        NotificationReason.ORIGIN_FOUND: _has_new_origin_remedy,
        NotificationReason.ADVICE_OUTGROWN: _has_outgrown_remedy,
        NotificationReason.UNLIKE_PATTERN: _is_unlike_pattern,
    }
    episodes = [episode for episode in episodes if not _is_batched(episode, incident, now)]
    for reason, predicate in predicates.items():
        if matching_episodes := [episode for episode in episodes if predicate(episode, incident)]:
            return reason, max(matching_episodes, key=lambda episode: episode.severity_key)
    return None


def _is_batched(episode: Episode, incident: Incident, now: datetime) -> bool:
    """Return whether `episode` is only one more index with a notified cause, in a table-wide incident."""
    state = incident.notification_state
    return (
        episode.scope.index is not None
        and len({scope for scope, _ in state.causes}) > MAX_SEPARATELY_NOTIFIED_SCOPES
        and state.last_alert_at is not None
        and abs(now - state.last_alert_at) < INDEX_BATCH_INTERVAL
        and state.severity is not None
        and state.severity.reaches(episode.severity)
        and any(cause == episode.cause for _, cause in state.causes)
        and not find_failed_fixes(episode, incident)
    )


def _is_more_severe(episode: Episode, incident: Incident) -> bool:
    """Return whether the severity exceeds that notified for the incident or for its group."""
    notified = find_notified_group(incident.notification_state, episode)
    notified_severities = filter(
        None, [incident.notification_state.severity, notified.severity if notified else None]
    )
    return any(episode.severity.rank > severity.rank for severity in notified_severities)


def _has_new_cause(episode: Episode, incident: Incident) -> bool:
    notified_causes, finding = incident.notification_state.causes, incident.get_episode_finding(episode)
    if episode.scope not in {scope for scope, _ in notified_causes}:
        return True
    notified = find_last_notified_episode(incident.notification_state, episode)
    if finding is None or _is_diagnosis_degraded(finding, notified):
        return False
    if notified and notified.fix_failed and notified.limit is finding.limit is Limit.PROVISIONED:
        return False  # the action is still to raise capacity, whatever limits auto scaling
    # A different cause for throttling that has ended, or is about to, changes no action.
    will_continue = episode.ongoing and not will_auto_scaling_resolve(episode, incident)
    return will_continue and (episode.scope, episode.cause) not in notified_causes


def _is_diagnosis_degraded(finding: Finding, notified: NotifiedEpisode | None) -> bool:
    """Return whether the cause of `finding` may differ only because a data source is failing."""
    has_more_gaps = (
        notified is not None and notified.limit is finding.limit and len(finding.gaps) > notified.gap_count
    )
    return has_more_gaps or finding.limit is Limit.UNKNOWN


def _is_much_worse(episode: Episode, incident: Incident) -> bool:
    """Return whether the ratio far exceeds that notified for its group, or else for its scope."""
    if notified := find_notified_group(incident.notification_state, episode):
        notified_ratio = notified.throttle_ratio
    else:
        notified_in_scope = (
            other for other in incident.notification_state.notified_episodes if other.scope == episode.scope
        )
        notified_ratio = max((other.impact.sustained_ratio for other in notified_in_scope), default=0)
    # A notified episode has the minimum ratio only if its request counts were unavailable.
    return notified_ratio > MIN_THROTTLE_RATIO and is_much_higher_ratio(
        episode.impact.sustained_ratio, notified_ratio
    )


def _has_outgrown_remedy(episode: Episode, incident: Incident) -> bool:
    notified, finding = find_last_notified_episode(incident.notification_state, episode), episode.finding
    if not (notified and finding and finding.ongoing) or notified.recommended_units is None:
        return False
    if will_auto_scaling_resolve(episode, incident):
        return False
    notified_units, required_units = notified.recommended_units, compute_recommended_units(finding)
    is_below_demand = finding.demand is not None and finding.demand.low > notified_units
    if required_units is None:
        return is_below_demand
    return required_units > notified_units * (
        CONFIRMED_OUTGROWN_FACTOR if is_below_demand else OUTGROWN_FACTOR
    )


def _has_new_origin_remedy(episode: Episode, incident: Incident) -> bool:
    """Return whether an origin that was identified after the alert changes the first remedy."""
    notified, finding = find_notified_group(incident.notification_state, episode), episode.finding
    if not (notified and finding and episode.ongoing):
        return False
    return has_origin_remedy(finding) and not notified.has_origin_remedy


def _is_unlike_pattern(episode: Episode, incident: Incident) -> bool:
    state = incident.notification_state
    if find_notified_group(state, episode) or _continues_notified_episode(episode, incident):
        return False
    notified_in_scope = (notified for notified in state.notified_episodes if notified.scope == episode.scope)
    matching_notifications = [
        notified
        for notified in notified_in_scope
        if matches_pattern(episode, notified.severity, notified.impact)
    ]
    return len(matching_notifications) < MIN_PATTERN_OCCURRENCES


def _continues_notified_episode(episode: Episode, incident: Incident) -> bool:
    """Return whether `episode` directly follows a notified one, and is neither more severe nor much worse."""
    return any(
        previous.scope == episode.scope
        and previous.last + MINUTE == episode.first
        and previous.severity.reaches(episode.severity)
        and not is_much_higher_ratio(episode.impact.sustained_ratio, previous.impact.sustained_ratio)
        and find_notified_group(incident.notification_state, previous)
        for previous in incident.episodes
    )
