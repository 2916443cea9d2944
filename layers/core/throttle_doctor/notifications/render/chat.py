"""Renders an Amazon Q Developer custom notification, for Slack and Microsoft Teams."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from throttle_doctor.formatting import escape_unprintable
from throttle_doctor.model.messages import Message
from throttle_doctor.notifications.render.parts import (
    Caution,
    Command,
    Link,
    Part,
    Section,
    drop_empty_sections,
    format_part,
)
from throttle_doctor.notifications.render.truncation import truncate_lines, truncate_middle

MAX_DESCRIPTION_LENGTH = 8_000
MAX_TITLE_LENGTH = 250

_UNSAFE_COMMAND_NOTE = (
    "(A name in this command is not safe to show in chat. The full report has the command.)"
)

# Slack has no backslash escapes, so markup in untrusted text is replaced with similar-looking characters.
_MARKUP_REPLACEMENTS = {
    "`": "'",
    "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
    "*": "\N{ASTERISK OPERATOR}",
    "~": "\N{TILDE OPERATOR}",
    "_": "\N{FULLWIDTH LOW LINE}",
    "@": "@\N{ZERO WIDTH SPACE}",
    "](": "]\N{ZERO WIDTH SPACE}(",
    "://": ":\N{ZERO WIDTH SPACE}//",
}
_MARKUP = re.compile(r"[`<*~@]|\]\(|://|(?<!\w)_")  # an underscore inside a word starts no emphasis
# Mentions and links remain active inside a code block.
_UNSAFE_IN_CODE_BLOCK = re.compile(r"```|<|(?<!\w)@")


def render_description(sections: Iterable[Section]) -> str:
    *body, footer = drop_empty_sections(sections)
    blocks = [block for section in body for block in _format_section(section)]
    return truncate_lines(blocks, _format_section(footer), MAX_DESCRIPTION_LENGTH, _measure_block)


def render_title(title: str) -> str:
    return truncate_middle(_escape_markup(escape_unprintable(title)), MAX_TITLE_LENGTH)


def encode_notification(message: Message) -> str:
    """Return the JSON to publish for a chat `message`, whose thread is known only when it is sent."""
    content = {"textType": "client-markdown", "title": message.title, "description": message.body}
    metadata: dict[str, object] = {"summary": message.title, "enableCustomActions": False}
    if message.thread_id:
        metadata["threadId"] = message.thread_id
    return msgspec.json.encode(
        {"version": "1.0", "source": "custom", "content": content, "metadata": metadata}
    ).decode()


def _measure_block(block: str) -> int:
    return len(block) + 1


def _format_section(section: Section) -> Iterator[str]:
    yield ""
    if section.heading:
        yield section.heading.upper()
    yield from map(_format_part, section.parts)


def _format_part(part: Part) -> str:
    match part:
        case Command():  # escaping would change what the command does
            return (
                _UNSAFE_COMMAND_NOTE if _UNSAFE_IN_CODE_BLOCK.search(part.text) else f"```\n{part.text}\n```"
            )
        case Link():
            return format_part(part)
        case Caution():
            return f"\N{WARNING SIGN} {_escape_markup(part.text)}"
        case _:
            return _escape_markup(format_part(part))


def _escape_markup(text: str) -> str:
    return _MARKUP.sub(lambda match: _MARKUP_REPLACEMENTS[match[0]], text)
