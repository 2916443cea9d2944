"""Decides whether a user's change to a table ended its throttling."""

from datetime import timedelta

from throttle_doctor.incidents.history import Episode, TableChange, TableSetting
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.notification_state import find_last_notified_episode
from throttle_doctor.incidents.table_changes import (
    CHANGE_PROPAGATION_DELAY,
    has_continued_after_change,
    is_fix,
    is_relevant_change,
)
from throttle_doctor.model.limits import DEFAULT_TARGET_UTILIZATION, Limit

# A fix has not failed if less than 1% of requests are still throttled.
MIN_FAILED_FIX_RATIO = 0.01

# Repeated increases usually come from automation, which needs no report of each result.
MAX_REPORTED_FIXES = 3


def find_failed_fixes(episode: Episode, incident: Incident) -> list[TableChange]:
    """Return the unreported fixes after which `episode` kept throttling.

    If the episode continued briefly after a fix and then ended, the fix was slow and is not included.
    """
    if episode.last_throttle_ratio < MIN_FAILED_FIX_RATIO or will_auto_scaling_resolve(episode, incident):
        return []
    ineffective_fixes = (
        fix for fix in _find_unreported_fixes(episode, incident) if has_continued_after_change(episode, fix)
    )
    return [fix for fix in ineffective_fixes if episode.ongoing or fix.at < episode.first]


def may_have_failed_fix(episode: Episode, incident: Incident) -> bool:
    """Return whether `episode` continued after a recent capacity change that may have been manual."""
    notified = find_last_notified_episode(incident.notification_state, episode)
    if (
        notified is None
        or episode.last_throttle_ratio < MIN_FAILED_FIX_RATIO
        or will_auto_scaling_resolve(episode, incident)
    ):
        return False
    uncertain_changes = (
        change for change in incident.changes if change.unsure and is_relevant_change(change, episode)
    )
    return any(
        notified.at < change.at + CHANGE_PROPAGATION_DELAY and has_continued_after_change(episode, change)
        for change in uncertain_changes
    )


def find_successful_fixes(incident: Incident) -> list[TableChange]:
    """Return the unreported fixes that were made during an episode and have not failed."""
    candidate_fixes = (
        fix
        for episode in incident.episodes
        for fix in _find_unreported_fixes(episode, incident)
        # A fix may be detected one sweep late.
        if episode.first <= fix.at <= episode.last + 2 * CHANGE_PROPAGATION_DELAY
    )
    failed_fixes = {fix for episode in incident.episodes for fix in find_failed_fixes(episode, incident)}
    return [fix for fix in dict.fromkeys(candidate_fixes) if fix not in failed_fixes]


def _find_unreported_fixes(episode: Episode, incident: Incident) -> list[TableChange]:
    notified = find_last_notified_episode(incident.notification_state, episode)
    if notified is None or incident.notification_state.reported_fix_count >= MAX_REPORTED_FIXES:
        return []
    fixes = (change for change in incident.changes if is_fix(change) and is_relevant_change(change, episode))
    return [fix for fix in fixes if notified.at < fix.at + CHANGE_PROPAGATION_DELAY]


# Auto scaling sees only served requests, so one step takes a saturated scope to its target utilization and no
# further.
TYPICAL_SCALE_OUT_FACTOR = 100 / DEFAULT_TARGET_UTILIZATION

# A step takes about five minutes. After this long without a change, no further step is expected.
SCALE_OUT_TIMEOUT = timedelta(minutes=8)


def will_auto_scaling_resolve(episode: Episode, incident: Incident) -> bool:
    """Return whether auto scaling is about to end `episode` with no manual action.

    True if the scope's settings changed recently, and at most one more step will meet the likely demand.
    """
    finding, settings = incident.get_episode_finding(episode), dict(incident.settings).get(episode.scope, {})
    if not (finding and finding.demand and finding.limit is Limit.PROVISIONED):
        return False
    changes = (change for change in incident.changes if change.lane == episode.scope)
    has_recent_change = any(episode.last < change.at + SCALE_OUT_TIMEOUT for change in changes)
    if not (has_recent_change and settings.get(TableSetting.SCALES_OUT)):
        return False
    next_capacity = min(
        TYPICAL_SCALE_OUT_FACTOR * settings[TableSetting.CAPACITY], settings[TableSetting.SCALING_MAXIMUM]
    )
    return next_capacity > (finding.capacity or 0) and next_capacity >= (
        finding.demand.likely or finding.demand.low
    )
