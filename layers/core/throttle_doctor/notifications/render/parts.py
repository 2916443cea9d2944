"""Defines the typed parts of a message, and formats them as plain text for email.

Each part is worded once, and each renderer formats it according to its type.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from throttle_doctor.formatting import escape_unprintable
from throttle_doctor.model.remedy import Remedy


@dataclass
class Part:
    """One line of a message.

    Line breaks and control characters in `text` are escaped, so a name cannot add a line.
    """

    text: str

    def __post_init__(self) -> None:
        self.text = escape_unprintable(self.text)


class Paragraph(Part):
    pass


class Bullet(Part):
    pass


class Action(Part):
    """A one-sentence description of a remedy."""


class Price(Part):
    """The cost of a remedy."""


class ReplayOutcome(Part):
    """The throttling that remains when the load is replayed with a remedy applied."""


class Caution(Part):
    """A warning to read before running the commands that follow it."""


class Command(Part):
    """A shell command."""


@dataclass
class Link(Part):
    url: str


class Section(NamedTuple):
    heading: str  # may be empty
    parts: Sequence[Part]  # a section without parts is omitted
    remedy: Remedy | None = None  # the remedy that the section describes


def to_paragraphs(lines: Iterable[str]) -> list[Part]:
    return [Paragraph(line) for line in lines]


def to_bullets(lines: Iterable[str]) -> list[Part]:
    return [Bullet(line) for line in lines]


def drop_empty_sections(sections: Iterable[Section]) -> list[Section]:
    return [section for section in sections if section.parts]


def format_plain_text(sections: Iterable[Section]) -> str:
    return "\n\n".join("\n".join(_format_section_lines(section)) for section in drop_empty_sections(sections))


def format_part(part: Part) -> str:
    match part:
        case Bullet():
            return f"- {part.text}"
        case Caution():
            return f"Careful: {part.text}"
        case Command():
            return f"  {part.text}"
        case Link():
            return f"{part.text}: {part.url}"
        case _:
            return part.text


def _format_section_lines(section: Section) -> list[str]:
    heading = [section.heading.upper()] if section.heading else []
    return [*heading, *map(format_part, section.parts)]
