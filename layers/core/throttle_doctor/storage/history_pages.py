"""Bounds the size of a stored incident by moving its oldest history entries to separate items (pages)."""

from collections.abc import Sequence

from msgspec.structs import replace

from throttle_doctor.incidents.history import Episode, IncidentHistory
from throttle_doctor.incidents.incident import Incident

# A list is trimmed to this length once it reaches twice this length, so that pages are written rarely.
RETAINED_EPISODE_COUNT = 12
RETAINED_CHANGE_COUNT = 20
RETAINED_NOTIFICATION_COUNT = 3  # the largest entries, and decisions do not depend on old ones
RETAINED_TIMELINE_ENTRY_COUNT = 25


def archive_history(incident: Incident) -> tuple[Incident, IncidentHistory | None]:
    """Return the trimmed incident, and a page of the removed entries (None if there are none)."""
    required_numbers = _find_required_episode_numbers(incident)
    old_episodes, _ = _split_old_entries(
        [episode for episode in incident.episodes if episode.number not in required_numbers],
        RETAINED_EPISODE_COUNT,
    )
    archived_numbers = {episode.number for episode in old_episodes}
    episodes = tuple(episode for episode in incident.episodes if episode.number not in archived_numbers)
    old_changes, changes = _split_old_entries(incident.changes, RETAINED_CHANGE_COUNT)
    old_notifications, notifications = _split_old_entries(incident.notifications, RETAINED_NOTIFICATION_COUNT)
    old_timeline, timeline = _split_old_entries(incident.timeline, RETAINED_TIMELINE_ENTRY_COUNT)

    page = IncidentHistory(
        episodes=old_episodes, changes=old_changes, notifications=old_notifications, timeline=old_timeline
    )
    trimmed_incident = replace(
        incident, episodes=episodes, changes=changes, notifications=notifications, timeline=timeline
    )
    return trimmed_incident, None if page == IncidentHistory() else page


def may_have_pages(incident: Incident) -> bool:
    """Return whether any history list is long enough to have been trimmed."""
    return (
        len(incident.episodes) >= RETAINED_EPISODE_COUNT
        or len(incident.changes) >= RETAINED_CHANGE_COUNT
        or len(incident.notifications) >= RETAINED_NOTIFICATION_COUNT
        or len(incident.timeline) >= RETAINED_TIMELINE_ENTRY_COUNT
    )


def restore_history(incident: Incident, pages: Sequence[IncidentHistory]) -> Incident:
    """Return `incident` with its complete history. `pages` must be in write order."""
    histories = [*pages, incident]
    episodes = (episode for history in histories for episode in history.episodes)
    return replace(
        incident,
        episodes=tuple(sorted(episodes, key=lambda episode: (episode.first, episode.number))),
        changes=tuple(change for history in histories for change in history.changes),
        notifications=tuple(notification for history in histories for notification in history.notifications),
        timeline=tuple(entry for history in histories for entry in history.timeline),
    )


def _find_required_episode_numbers(incident: Incident) -> set[int]:
    """Return the numbers of the episodes that must not be archived.

    These are the latest episode of each scope, the latest diagnosed episode of each scope, severity and limit
    (the reference for repeats), and those that hold the incident's current or superseded findings.
    """
    primary_findings = (*incident.findings, *incident.superseded)
    reference_episodes: dict[object, Episode] = {
        (episode.scope, episode.severity, episode.finding and episode.finding.limit): episode
        for episode in incident.episodes
        if episode.diagnosed_impact
    }
    return {
        *(episode.number for episode in incident.latest_episodes.values()),
        *(episode.number for episode in reference_episodes.values()),
        *(episode.number for episode in incident.episodes if episode.finding in primary_findings),
    }


def _split_old_entries[T](entries: Sequence[T], retained_count: int) -> tuple[tuple[T, ...], tuple[T, ...]]:
    split_index = len(entries) - retained_count if len(entries) >= 2 * retained_count else 0
    return tuple(entries[:split_index]), tuple(entries[split_index:])
