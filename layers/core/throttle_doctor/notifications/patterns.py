"""Compares throttling with earlier throttling, for both alerts and pages."""

from throttle_doctor.incidents.episodes import INTENSITY_CHANGE_FACTOR
from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.impact import Impact, to_throttled_share
from throttle_doctor.model.level import Level

# "Much worse" requires INTENSITY_CHANGE_FACTOR times the throttle ratio and this increase in the throttled
# share of attempts. Neither 1% to 3% nor 90% to 97% qualifies.
MIN_THROTTLED_SHARE_INCREASE = 0.1

# Recurring throttling counts as a known pattern after this many alerts or pages.
MIN_PATTERN_OCCURRENCES = 2
# A repeat may last twice as long as the pattern, or this many minutes longer if that is more.
PATTERN_TOLERANCE_MINUTES = 3


def matches_pattern(episode: Episode, severity: Level, pattern: Impact) -> bool:
    """Return whether `episode` is neither longer nor worse than throttling of `severity` and `pattern`."""
    impact = episode.impact
    is_longer = impact.minutes > max(2 * pattern.minutes, pattern.minutes + PATTERN_TOLERANCE_MINUTES)
    is_worse = episode.severity.rank > severity.rank or is_much_higher_ratio(
        impact.sustained_ratio, pattern.sustained_ratio
    )
    return not (is_longer or is_worse)


def is_much_higher_ratio(ratio: float, baseline_ratio: float) -> bool:
    return (
        ratio >= INTENSITY_CHANGE_FACTOR * baseline_ratio
        and to_throttled_share(ratio) - to_throttled_share(baseline_ratio) >= MIN_THROTTLED_SHARE_INCREASE
    )
