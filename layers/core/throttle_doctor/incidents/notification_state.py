"""What an incident records about its notifications and pages."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.impact import Impact
from throttle_doctor.model.changes import PreWarm, RaiseQuota, SetCapacity, SetOnDemandMax, SetScaling
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime


class NotifiedEpisode(Struct, frozen=True, kw_only=True):
    """What was last notified about one episode group."""

    scope: CapacityScope = field(name="lane")
    group_number: int = field(name="spell")
    at: AwareDatetime
    severity: Level
    throttle_ratio: float = field(name="odds")  # the highest sustained ratio at that time
    throttled_share: float | None = field(name="refused_share")
    # The capacity that the remedy provides; None if it has no size.
    recommended_units: int | None = field(name="advised_units")
    impact: Impact = field(name="harm")  # updated as the group continues, since recipients can look it up
    limit: Limit = Limit.UNKNOWN
    gap_count: int = field(default=0, name="gaps")  # the number of sources that the diagnosis could not read
    fix_failed: bool = False
    has_origin_remedy: bool = field(default=False, name="advised_from_origin")


class NotificationState(Struct, frozen=True):
    """What has been notified about an incident so far."""

    is_open: bool = False  # an alert was sent, and no resolution yet
    last_alert_at: AwareDatetime | None = field(default=None, name="at")
    # Throttles through this minute need no new alert.
    notified_through: AwareDatetime | None = field(default=None, name="through")
    # Throttles through this minute had ended at the last resolution.
    resolved_through: AwareDatetime | None = field(default=None, name="cleared_through")
    severity: Level | None = None
    causes: tuple[tuple[CapacityScope, str], ...] = ()
    # The last few of each scope, oldest first.
    notified_episodes: tuple[NotifiedEpisode, ...] = field(default=(), name="spells")
    reminder_count: int = field(default=0, name="reminders")
    resolution_count: int = field(default=0, name="all_clears")
    # Notifications that reported the result of a fix.
    reported_fix_count: int = field(default=0, name="fixes")
    # By rejection key; copied to the next incident.
    rejections_notified_at: dict[str, AwareDatetime] = field(default_factory=dict, name="refusals")
    teams: tuple[str, ...] = ()  # teams that received a message, and so receive all later ones


class PagedInterval(Struct, frozen=True, kw_only=True):
    """Consecutive episodes of one scope and severity that were paged. Later episodes are compared with it."""

    scope: CapacityScope
    severity: Level
    first: AwareDatetime
    last: AwareDatetime
    impact: Impact
    repeated_at: AwareDatetime | None = None  # the last throttle of its latest repeat
    is_page_subject: bool = False  # the latest page was opened for it
    reopen_count: int = 0  # how often it was paged again after its page had closed


class PagerState(Struct, frozen=True):
    """The pages that should be open, and the throttling that they were opened for."""

    dedup_keys: dict[Level, str] = field(default_factory=dict, name="keys")  # by severity threshold
    opened_at: AwareDatetime | None = field(default=None, name="at")
    resolve_count: int = field(default=0, name="resolves")
    throttle_ratio: float = 0  # when the pages were opened
    intervals: tuple[PagedInterval, ...] = ()  # copied to the next incident


MAX_NOTIFIED_EPISODES = 8  # for each scope


def find_last_notified_episode(state: NotificationState, episode: Episode) -> NotifiedEpisode | None:
    return next(
        (notified for notified in reversed(state.notified_episodes) if notified.scope == episode.scope), None
    )


def record_notified_episode(
    state: NotificationState, episode: Episode, finding: Finding, at: datetime, fix_failed: bool = False
) -> NotificationState:
    """Return `state` updated with a notification of `episode` and `finding`."""
    previous = find_notified_group(state, episode)
    notified = NotifiedEpisode(
        scope=episode.scope,
        group_number=episode.group_number,
        at=at,
        severity=get_max_level([episode.severity, previous.severity]) if previous else episode.severity,
        throttle_ratio=max(episode.impact.sustained_ratio, previous.throttle_ratio if previous else 0),
        throttled_share=finding.refused_share,
        recommended_units=compute_recommended_units(finding),
        impact=previous.impact if previous else episode.impact,
        limit=finding.limit,
        gap_count=len(finding.gaps),
        fix_failed=fix_failed,
        has_origin_remedy=has_origin_remedy(finding) or bool(previous and previous.has_origin_remedy),
    )
    in_other_scopes = [other for other in state.notified_episodes if other.scope != episode.scope]
    in_same_scope = [
        other for other in state.notified_episodes if other.scope == episode.scope and other is not previous
    ]
    return replace(
        state, notified_episodes=(*in_other_scopes, *[*in_same_scope, notified][-MAX_NOTIFIED_EPISODES:])
    )


def update_notified_impacts(state: NotificationState, episodes: Sequence[Episode]) -> NotificationState:
    """Update each notified group with its highest impact so far.

    A group is notified when it begins, but later groups are compared with its final impact.
    """

    def update_impact(notified: NotifiedEpisode) -> NotifiedEpisode:
        impacts = [
            notified.impact,
            *(episode.impact for episode in episodes if episode.group_number == notified.group_number),
        ]
        max_impact = max(reversed(impacts), key=lambda impact: (impact.peak_ratio, impact.minutes))
        return replace(notified, impact=max_impact)

    return replace(state, notified_episodes=tuple(map(update_impact, state.notified_episodes)))


def compute_recommended_units(finding: Finding) -> int | None:
    """Return the capacity that the first remedy gives the finding's scope.

    Return 0 if it changes no table setting, and None if it has no size.
    """
    if not finding.remedies or all(call.service == "lambda" for call in finding.remedies[0].calls):
        return 0
    sizes = []
    for change in finding.remedies[0].changes.all_changes:
        match change:
            case SetCapacity(scope, units) | SetOnDemandMax(scope, units) | PreWarm(scope, units):
                sizes += [units] if scope == finding.scope else []
            case SetScaling(scope, minimum, maximum):
                # Scaling out from the minimum is too slow to rely on, so use the maximum only if the minimum
                # adds no capacity.
                is_immediate = minimum > (finding.capacity or 0)
                sizes += [minimum if is_immediate else maximum] if scope == finding.scope else []
            case RaiseQuota(units=units, per_table=True):
                sizes.append(units)
    return min(sizes, default=None)


def has_origin_remedy(finding: Finding) -> bool:
    return any(remedy.from_origin for remedy in finding.remedies[:1])


def find_notified_group(state: NotificationState, episode: Episode) -> NotifiedEpisode | None:
    return next(
        (notified for notified in state.notified_episodes if notified.group_number == episode.group_number),
        None,
    )
