"""Decides which notification and which pages follow from an incident transition."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.incidents.fixes import find_failed_fixes, find_successful_fixes, may_have_failed_fix
from throttle_doctor.incidents.history import (
    Episode,
    NotificationReason,
    NotificationRecord,
    NotificationType,
    TableChange,
)
from throttle_doctor.incidents.incident import AnalysisFailure, Incident, IncidentStatus, is_rejected_update
from throttle_doctor.incidents.lifecycle import (
    ANALYSIS_PERIOD,
    CloseReason,
    IncidentTransition,
    compute_quiet_period,
)
from throttle_doctor.incidents.mutes import Mute, find_mute_expiry
from throttle_doctor.incidents.notification_state import (
    NotificationState,
    NotifiedEpisode,
    find_last_notified_episode,
    find_notified_group,
    record_notified_episode,
    update_notified_impacts,
)
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.owner import UNOWNED
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.notifications import paging, renotification, teams

# Measured from the last alert. The final interval repeats.
REMINDER_INTERVALS = (timedelta(hours=1), timedelta(hours=4), timedelta(hours=24))

# How long an alert may wait for late metrics, measured from the first throttled minute.
LATE_METRICS_TIMEOUT = timedelta(minutes=6)

# A single failed call is not notified. A failure that persists for two more attempts is.
FAILURE_GRACE_PERIOD = timedelta(seconds=90)

MAX_FINDINGS_PER_MESSAGE = 4

# Other reasons are sent as WORSENED.
_CHANGED_REASONS = (
    NotificationReason.NEW_CAUSE,
    NotificationReason.FIX_FAILED,
    NotificationReason.ORIGIN_FOUND,
)

_THROTTLING_ALERT_TYPES = (
    NotificationType.OPENED,
    NotificationType.REOPENED,
    NotificationType.WORSENED,
    NotificationType.CHANGED,
    NotificationType.REMINDER,
)


class Notification(Struct, frozen=True):
    kind: NotificationType
    incident: Incident
    at: datetime
    severity: Level
    findings: tuple[Finding, ...] = ()
    reason: NotificationReason | None = None
    last_notified_episode: NotifiedEpisode | None = None  # in the scope that this notification is about
    fixes: tuple[TableChange, ...] = ()  # successful fixes for a resolution; otherwise failed fixes
    close_reason: CloseReason | None = None
    is_muted: bool = False  # automation still receives the resolution of an incident that it knows
    pager_update: paging.PagerUpdate | None = None

    @property
    def throttling_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if not is_rejected_update(finding)]

    @property
    def teams(self) -> tuple[str, ...]:
        """The recipients: the table's team, and any other that has had a message about the incident."""
        return self.incident.notification_state.teams or (UNOWNED,)

    @property
    def is_resolution(self) -> bool:
        return self.kind.is_resolution


class NotificationFilter(Struct, frozen=True):
    """The minimum severity and the table's mutes, as of `now`."""

    now: datetime
    min_severity: Level
    mutes: Sequence[Mute] = ()
    is_failure_silent: bool = False  # another notification reports the analysis failure

    def is_muted(self, incident: Incident, scope: CapacityScope | None = None) -> bool:
        muted_until = find_mute_expiry(self.mutes, incident, scope)
        return muted_until is not None and self.now < muted_until

    def should_notify(
        self, incident: Incident, scope: CapacityScope, severity: Level, last_seen: datetime
    ) -> bool:
        """Return whether `severity` reaches the minimum and `last_seen` is not muted.

        Throttling that ended during a mute stays suppressed. Throttling that continues after it is notified.
        """
        muted_until = find_mute_expiry(self.mutes, incident, scope)
        is_hidden = muted_until is not None and min(self.now, last_seen) < muted_until
        return severity.reaches(self.min_severity) and not is_hidden


class Evaluation(Struct, frozen=True):
    """The result of a transition. The incident records the rest, so all is stored in one transaction."""

    incident: Incident
    notification: Notification | None
    resolved_pages: paging.DedupKeys


def evaluate_transition(
    before: Incident | None, transition: IncidentTransition, notification_filter: NotificationFilter
) -> Evaluation:
    """Decide the pages first, and then the notification, because a new page is always sent with one."""
    incident = paging.inherit_pager_state(before, transition.incident)
    pages = _decide_pages(incident, notification_filter)
    incident = replace(incident, pager_state=pages.state, revision=incident.revision + 1)
    if failure := incident.analysis_failure:
        incident, notification = _build_failure_notification(incident, failure, pages, notification_filter)
    else:
        incident, notification = _build_notification(
            before, replace(transition, incident=incident), pages, notification_filter
        )
    if notification:
        incident = _record_notification(incident, notification)
        is_current_alert = not (
            notification.is_resolution
            or notification.kind is NotificationType.REFUSED
            or notification.reason is NotificationReason.FOUND_LATE
        )
        triggered = pages.state.dedup_keys if is_current_alert else {}
        update = paging.PagerUpdate(triggered, pages.resolved) if triggered or pages.resolved else None
        notification = replace(notification, incident=incident, pager_update=update)
    return Evaluation(incident, notification, pages.resolved)


def _decide_pages(incident: Incident, notification_filter: NotificationFilter) -> paging.PageDecision:
    now, failure = notification_filter.now, incident.analysis_failure
    episodes = [
        episode
        for episode in _list_recent_episodes(incident)
        if notification_filter.should_notify(incident, episode.scope, episode.severity, episode.last)
        # Late metrics can delay a page, but must not close one.
        and (
            not _is_awaiting_metrics(episode, now)
            or find_notified_group(incident.notification_state, episode)
        )
    ]
    failure_severity = None
    if failure and _is_failure_notifiable(incident, failure, notification_filter):
        failure_severity = (
            failure.severity if failure.severity.reaches(notification_filter.min_severity) else None
        )
    return paging.decide_pages(incident, episodes, failure_severity, now)


def _build_notification(
    before: Incident | None,
    transition: IncidentTransition,
    pages: paging.PageDecision,
    notification_filter: NotificationFilter,
) -> tuple[Incident, Notification | None]:
    incident, now = transition.incident, notification_filter.now
    incident = replace(
        incident,
        notification_state=update_notified_impacts(incident.notification_state, incident.episodes),
    )
    last_failure = before.analysis_failure if before else None
    was_failure_notified = last_failure is not None and last_failure.notified_at is not None
    last_notifiable_minute = _find_last_notifiable_minute(incident, notification_filter)

    # Attach rejected updates to any other notification, because there may be no later analysis.
    rejections = () if transition.close_reason else _find_due_rejections(incident, notification_filter)
    resolution_type = _choose_resolution_type(
        incident, transition.close_reason, last_notifiable_minute, was_failure_notified
    )
    has_ended = (
        resolution_type in (NotificationType.RECOVERED, NotificationType.CLOSED) or transition.close_reason
    )
    alert = None if has_ended else _build_alert(incident, notification_filter, pages)

    notification, state = None, incident.notification_state
    if alert:
        notification, state = alert
    elif resolution_type:
        notification = _build_resolution_notification(
            resolution_type, incident, transition.close_reason, notification_filter
        )
        state = replace(
            state,
            is_open=False,
            notified_through=last_notifiable_minute,
            resolution_count=state.resolution_count + 1,
        )
    elif backlog_alert := _build_backlog_alert(incident, transition.backlog_episodes, notification_filter):
        notification = backlog_alert
    elif rejections:
        notification = Notification(
            NotificationType.REFUSED, incident, now, get_max_level(finding.severity for finding in rejections)
        )
    elif last_failure and was_failure_notified:
        notification = Notification(
            NotificationType.EXAMINED,
            incident,
            now,
            last_failure.severity,
            is_muted=notification_filter.is_muted(incident),
        )
    elif teams.has_team_missed_notification(incident, now):
        notification = _build_new_team_notification(incident, notification_filter)

    if notification:
        notification = replace(notification, findings=(*notification.findings, *rejections))
        notified_at_by_key = {
            _build_rejection_key(rejection): now.astimezone(UTC) for rejection in rejections
        }
        state = replace(
            state,
            rejections_notified_at=state.rejections_notified_at | notified_at_by_key,
            reported_fix_count=state.reported_fix_count + bool(notification.fixes),
        )
    if incident.throttling and incident.status is not IncidentStatus.OPEN:
        state = replace(state, is_open=False, notified_through=incident.throttling.last)
    elif state.is_open:
        state = replace(state, notified_through=last_notifiable_minute)
    return replace(incident, notification_state=state), notification


def _is_failure_notifiable(
    incident: Incident, failure: AnalysisFailure, notification_filter: NotificationFilter
) -> bool:
    if notification_filter.is_muted(incident):
        return False
    has_persisted = notification_filter.now >= failure.since + FAILURE_GRACE_PERIOD
    return failure.notified_at is not None or (has_persisted and not notification_filter.is_failure_silent)


def _build_failure_notification(
    incident: Incident,
    failure: AnalysisFailure,
    pages: paging.PageDecision,
    notification_filter: NotificationFilter,
) -> tuple[Incident, Notification | None]:
    now = notification_filter.now
    is_due = _is_failure_notifiable(incident, failure, notification_filter) and (
        failure.notified_at is None
        or now >= failure.notified_at + REMINDER_INTERVALS[-1]
        or teams.has_team_missed_notification(incident, now)
    )
    if not (is_due or pages.reason):
        return incident, None
    incident = replace(incident, analysis_failure=replace(failure, notified_at=now))
    severity = get_max_level([failure.severity, pages.episode.severity if pages.episode else Level.LOW])
    return incident, Notification(NotificationType.UNEXAMINED, incident, now, severity)


def _find_last_notifiable_minute(
    incident: Incident, notification_filter: NotificationFilter
) -> datetime | None:
    episode_ends = (
        episode.last
        for episode in _list_episodes_since_reopening(incident)
        if episode.severity.reaches(notification_filter.min_severity)
    )
    return max(episode_ends, default=incident.notification_state.notified_through)


def _list_episodes_since_reopening(incident: Incident) -> list[Episode]:
    """Return the episodes since the last reopening, except those attributed to another scope."""
    resumed = incident.throttling.resumed if incident.throttling else incident.opened
    return [episode for episode in incident.episodes if episode.cause and episode.last >= resumed]


def _choose_resolution_type(
    incident: Incident,
    close_reason: CloseReason | None,
    last_notifiable_minute: datetime | None,
    was_failure_notified: bool,
) -> NotificationType | None:
    if close_reason:
        return (
            NotificationType.CLOSED if incident.notification_state.is_open or was_failure_notified else None
        )
    if not (incident.notification_state.is_open and incident.throttling):
        return None
    if incident.status is not IncidentStatus.OPEN:
        return NotificationType.RECOVERED
    # Without EASED, a table with constant background throttling would never get a resolution.
    has_eased = (
        last_notifiable_minute
        and incident.throttling.last - last_notifiable_minute >= compute_quiet_period(incident)
    )
    return NotificationType.EASED if has_eased else None


def _build_resolution_notification(
    notification_type: NotificationType,
    incident: Incident,
    close_reason: CloseReason | None,
    notification_filter: NotificationFilter,
) -> Notification:
    """Build a resolution with the worst finding for each scope and limit that was exceeded.

    Every limit is included, because capacity that was raised for an earlier one may now be reducible.
    """
    scopes = {scope for scope, _ in incident.notification_state.causes}
    worst_finding_by_limit: dict[object, Finding] = {}
    newest_first = reversed(_list_episodes_since_reopening(incident))
    for episode in sorted(newest_first, key=lambda episode: episode.severity.rank, reverse=True):
        if finding := incident.get_episode_finding(episode):
            worst_finding_by_limit.setdefault((finding.scope, finding.limit), finding)
    findings_with_known_limit = [
        finding for finding in worst_finding_by_limit.values() if finding.limit is not Limit.UNKNOWN
    ]
    return Notification(
        notification_type,
        incident,
        notification_filter.now,
        _get_notified_severity(incident.notification_state),
        findings=tuple(findings_with_known_limit or worst_finding_by_limit.values()),
        fixes=() if close_reason else tuple(find_successful_fixes(incident)),
        close_reason=close_reason,
        is_muted=notification_filter.is_muted(incident)
        or (bool(scopes) and all(notification_filter.is_muted(incident, scope) for scope in scopes)),
    )


def _build_alert(
    incident: Incident, notification_filter: NotificationFilter, pages: paging.PageDecision | None = None
) -> tuple[Notification, NotificationState] | None:
    state, now = incident.notification_state, notification_filter.now
    paged_episode = pages.episode if pages and pages.reason else None
    recent_episodes = [
        episode
        for episode in _list_recent_episodes(incident)
        if episode == paged_episode or not _is_awaiting_metrics(episode, now)
    ]
    eligible_episodes = [
        episode
        for episode in recent_episodes
        if notification_filter.should_notify(incident, episode.scope, episode.severity, episode.last)
    ]
    ongoing_episodes = [episode for episode in eligible_episodes if episode.ongoing]

    reason: NotificationReason | None = None
    if not eligible_episodes:
        return None
    if not state.is_open:
        notification_type = NotificationType.REOPENED if state.last_alert_at else NotificationType.OPENED
        primary_episode = max(eligible_episodes, key=lambda episode: episode.severity_key)
    elif pages and paged_episode and pages.reason is NotificationReason.HIGHER_SEVERITY:
        notification_type, reason, primary_episode = NotificationType.WORSENED, pages.reason, paged_episode
    elif reason_and_episode := renotification.find_notification_reason(incident, eligible_episodes, now):
        reason, primary_episode = reason_and_episode
        notification_type = (
            NotificationType.CHANGED if reason in _CHANGED_REASONS else NotificationType.WORSENED
        )
    elif pages and paged_episode:
        # Throttling that was notified before, and is no worse, pages again when its mute ends.
        is_known = pages.reason is NotificationReason.UNLIKE_PATTERN and find_notified_group(
            state, paged_episode
        )
        reason, primary_episode = None if is_known else pages.reason, paged_episode
        notification_type = NotificationType.WORSENED if reason else NotificationType.REMINDER
    elif ongoing_episodes and _is_reminder_due(incident, ongoing_episodes, now):
        notification_type = NotificationType.REMINDER
        primary_episode = max(ongoing_episodes, key=lambda episode: episode.severity_key)
    else:
        return None

    reported_episodes = _select_reported_episodes(primary_episode, recent_episodes, eligible_episodes)
    notification = Notification(
        notification_type,
        incident,
        now,
        severity=get_max_level(
            episode.severity for episode in (primary_episode, paged_episode, *ongoing_episodes) if episode
        ),
        findings=tuple(filter(None, map(incident.get_episode_finding, reported_episodes))),
        reason=reason,
        last_notified_episode=find_last_notified_episode(state, primary_episode),
        fixes=tuple(find_failed_fixes(reported_episodes[0], incident)),
    )
    return notification, _record_alert(notification, eligible_episodes)


def _build_backlog_alert(
    incident: Incident, episodes: Sequence[Episode], notification_filter: NotificationFilter
) -> Notification | None:
    """Report the worst of the backlog's `episodes`, unless a later alert was at least as severe.

    They precede throttling that was already evaluated, so `_build_alert` may not consider them.
    """
    unreported_episodes = [
        episode
        for episode in episodes
        if episode.cause
        and notification_filter.should_notify(incident, episode.scope, episode.severity, episode.last)
        and not any(
            record.kind in _THROTTLING_ALERT_TYPES
            and record.at > episode.last
            and record.severity.reaches(episode.severity)
            for record in incident.notifications
        )
    ]
    worst = max(unreported_episodes, key=lambda episode: episode.severity_key, default=None)
    if worst is None or (finding := incident.get_episode_finding(worst)) is None:
        return None
    return Notification(
        NotificationType.CHANGED,
        incident,
        notification_filter.now,
        worst.severity,
        (finding,),
        NotificationReason.FOUND_LATE,
    )


def _build_new_team_notification(
    incident: Incident, notification_filter: NotificationFilter
) -> Notification | None:
    """Build the notification that would be sent if nothing had been notified since the last resolution."""
    unnotified_incident = replace(
        incident,
        notification_state=NotificationState(notified_through=incident.notification_state.resolved_through),
    )
    if alert := _build_alert(unnotified_incident, notification_filter):
        return replace(alert[0], kind=NotificationType.CHANGED, reason=NotificationReason.NEW_TEAM)
    if rejections := _find_due_rejections(unnotified_incident, notification_filter):
        severity = get_max_level(rejection.severity for rejection in rejections)
        return Notification(NotificationType.REFUSED, incident, notification_filter.now, severity, rejections)
    return None


def _is_reminder_due(incident: Incident, ongoing_episodes: Sequence[Episode], now: datetime) -> bool:
    """Return whether a reminder is due. The first reminders are sent early if a fix may have failed."""
    state = incident.notification_state
    is_fix_in_doubt = any(may_have_failed_fix(episode, incident) for episode in ongoing_episodes)
    if is_fix_in_doubt and state.reminder_count < len(REMINDER_INTERVALS) - 1:
        return True
    return (
        state.last_alert_at is not None
        and now - state.last_alert_at
        >= REMINDER_INTERVALS[min(state.reminder_count, len(REMINDER_INTERVALS) - 1)]
    )


def _list_recent_episodes(incident: Incident) -> list[Episode]:
    """Return the episodes that can still cause an alert."""
    state, episodes = incident.notification_state, _list_episodes_since_reopening(incident)
    if state.notified_through is None:
        return episodes
    # While an alert is open, the diagnosis of its last minutes can still change.
    since = state.notified_through - ANALYSIS_PERIOD if state.is_open else state.notified_through
    return [episode for episode in episodes if episode.last > max(since, state.resolved_through or since)]


def _is_awaiting_metrics(episode: Episode, now: datetime) -> bool:
    finding = episode.finding
    return finding is not None and finding.early and now - finding.first_seen < LATE_METRICS_TIMEOUT


def _select_reported_episodes(
    primary_episode: Episode, recent_episodes: Sequence[Episode], eligible_episodes: Sequence[Episode]
) -> list[Episode]:
    """Return the latest episode of the primary episode's group, then the latest of each scope.

    Older episodes are omitted, because their remedies are superseded.
    """
    first_episode = [
        episode for episode in eligible_episodes if episode.group_number == primary_episode.group_number
    ][-1]
    latest_by_scope = {episode.scope: episode for episode in (*recent_episodes, *eligible_episodes)}
    other_episodes = [
        episode
        for episode in latest_by_scope.values()
        if episode.scope != first_episode.scope
        or (episode.ongoing and episode.number != first_episode.number)
    ]
    return [
        first_episode,
        *sorted(other_episodes, key=lambda episode: (episode.ongoing, episode.severity_key), reverse=True),
    ]


def _record_alert(alert: Notification, episodes: Sequence[Episode]) -> NotificationState:
    incident, state = alert.incident, alert.incident.notification_state
    severities = [episode.severity for episode in episodes]
    causes = [(finding.scope, finding.cause) for finding in alert.findings]
    causes += [(episode.scope, episode.cause) for episode in episodes if episode.cause]
    if state.is_open:
        severities.append(_get_notified_severity(state))
        causes = [*state.causes, *causes]
    else:
        state = replace(state, resolved_through=state.notified_through)
    for episode in episodes:
        if finding := incident.get_episode_finding(episode):
            state = record_notified_episode(state, episode, finding, alert.at, fix_failed=bool(alert.fixes))
    return replace(
        state,
        is_open=True,
        last_alert_at=alert.at,
        severity=get_max_level(severities),
        causes=tuple(dict.fromkeys(causes)),
        reminder_count=state.reminder_count + (alert.kind is NotificationType.REMINDER),
    )


def _find_due_rejections(incident: Incident, notification_filter: NotificationFilter) -> tuple[Finding, ...]:
    """Return the rejected updates to notify: at most once per UTC day for each table or index.

    A rejection that was suppressed on its own day is stale by the next, and is not sent.
    """
    due_rejections = []
    for rejection in filter(is_rejected_update, incident.findings):
        last_notified_at = incident.notification_state.rejections_notified_at.get(
            _build_rejection_key(rejection)
        )
        is_new_today = (
            last_notified_at is None or rejection.last_seen.astimezone(UTC).date() > last_notified_at.date()
        )
        if is_new_today and notification_filter.should_notify(
            incident, rejection.scope, rejection.severity, rejection.last_seen
        ):
            due_rejections.append(rejection)
    return tuple(due_rejections)


def _build_rejection_key(rejection: Finding) -> str:
    return f"{rejection.cause}/{rejection.index or ''}"


def _get_notified_severity(state: NotificationState) -> Level:
    return state.severity or Level.MEDIUM


def _record_notification(incident: Incident, notification: Notification) -> Incident:
    if notification.is_muted:
        return incident
    reported_findings = () if notification.is_resolution else notification.findings[:MAX_FINDINGS_PER_MESSAGE]
    advice = tuple(finding.remedies[0] for finding in reported_findings if finding.remedies)
    record = NotificationRecord(
        notification.at, notification.kind, notification.severity, notification.reason, advice
    )
    return teams.mark_team_notified(replace(incident, notifications=(*incident.notifications, record)))
