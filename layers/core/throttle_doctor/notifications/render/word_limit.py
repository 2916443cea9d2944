"""Fits a message within a word limit by omitting its lowest-priority blocks."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from throttle_doctor.notifications.render.parts import (
    Command,
    Part,
    Section,
    drop_empty_sections,
    format_part,
)

# About one minute of reading on a phone.
MAX_MESSAGE_WORDS = 180


class Priority(Enum):
    """The order in which optional parts are added to a message, highest priority first."""

    ADDITIONAL_REMEDY = auto()  # for another finding on the same table
    ALTERNATIVE_TITLE = auto()  # in case the alternative's cautions and commands do not fit
    ALTERNATIVE = auto()
    CONTEXT = auto()  # what the reader should know before acting
    INSTRUCTIONS = auto()
    BACKGROUND = auto()


class MessageBlock(NamedTuple):
    """Parts that are included or omitted together, so that a command is never separated from its cautions."""

    heading: str  # adjacent blocks with the same heading share a section
    required_parts: Sequence[Part] = ()  # included regardless of the word limit
    expansions: Mapping[Priority, Sequence[Part]] = {}  # each replaces the current parts if it fits


def build_optional_blocks(heading: str, parts: Iterable[Part], priority: Priority) -> list[MessageBlock]:
    """Return one optional block for each of `parts`, so that each is included or omitted independently."""
    return [MessageBlock(heading, expansions={priority: [part]}) for part in parts]


def fit_to_word_limit(blocks: Sequence[MessageBlock], max_words: int = MAX_MESSAGE_WORDS) -> list[Section]:
    """Return `blocks` as sections, applying in priority order each expansion that fits within `max_words`."""
    sections = [Section(block.heading, block.required_parts) for block in blocks]
    for priority in Priority:
        for index, block in enumerate(blocks):
            if priority in block.expansions:
                candidate = sections.copy()
                candidate[index] = Section(block.heading, block.expansions[priority])
                if count_section_words(_merge_sections(candidate)) <= max_words:
                    sections = candidate
    return _merge_sections(sections)


def count_section_words(sections: Iterable[Section]) -> int:
    """Count the words in `sections`, except those of commands, which are pasted and not read."""
    return sum(len(section.heading.split()) + count_part_words(section.parts) for section in sections)


def count_part_words(parts: Iterable[Part]) -> int:
    return sum(len(format_part(part).split()) for part in parts if not isinstance(part, Command))


def _merge_sections(sections: Iterable[Section]) -> list[Section]:
    groups = groupby(sections, lambda section: section.heading)
    return drop_empty_sections(
        Section(heading, [part for member in group for part in member.parts]) for heading, group in groups
    )
