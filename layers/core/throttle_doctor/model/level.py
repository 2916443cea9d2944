"""The scale for severity and confidence."""

from collections.abc import Iterable
from enum import StrEnum


class Level(StrEnum):
    """A severity or a confidence. Compare by `rank`: the string values sort alphabetically."""

    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"

    @property
    def rank(self) -> int:
        return list(Level).index(self)

    def reaches(self, other: Level) -> bool:
        """Return whether this level is at least `other`."""
        return self.rank >= other.rank


def get_max_level(levels: Iterable[Level]) -> Level:
    return max(levels, key=lambda level: level.rank)
