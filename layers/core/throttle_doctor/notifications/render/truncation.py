"""Truncates and sanitizes message content to fit a channel's limits."""

import re
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from throttle_doctor.model.messages import Message

MAX_SUBJECT_LENGTH = 99  # SNS rejects 100 characters


_TRUNCATION_NOTE = "(Cut short to fit, perhaps between commands. The command below shows the rest.)"


def take_within_limit[T](items: Iterable[T], max_size: int, get_size: Callable[[T], int]) -> list[T]:
    """Return the longest prefix of `items` whose total size is at most `max_size`."""
    selected_items = []
    for item in items:
        if (max_size := max_size - get_size(item)) < 0:
            break
        selected_items.append(item)
    return selected_items


def truncate_lines(
    body: Sequence[str], footer: Iterable[str], max_size: int, get_size: Callable[[str], int]
) -> str:
    """Join `body` and `footer`, dropping trailing lines of `body` to fit within `max_size`.

    Only whole lines are dropped, because a partial command is unsafe to run. `footer` refers to the full
    report, so it has first claim on up to half of `max_size`.
    """
    footer_lines = take_within_limit(footer, max_size // 2, get_size)
    body_lines = take_within_limit(
        body, max_size - sum(map(get_size, [_TRUNCATION_NOTE, *footer_lines])), get_size
    )
    note_lines = [_TRUNCATION_NOTE] if len(body_lines) < len(body) else []
    return "\n".join([*body_lines, *note_lines, *footer_lines]).strip()


def count_utf8_bytes(content: str) -> int:
    return len(content.encode())


def truncate_middle(text: str, max_length: int) -> str:
    half = (max_length - 3) // 2
    return text if len(text) <= max_length else f"{text[:half]}...{text[-half:]}"


# SNS accepts at most 256 KiB per message, and delivers at most ten attributes to an SQS queue.
MAX_FALLBACK_BODY_LENGTH = 100_000
MAX_MESSAGE_ATTRIBUTES = 10
MAX_ATTRIBUTE_VALUES = 100


def build_ascii_fallback(message: Message) -> Message:
    """Return a truncated, printable ASCII copy of a `message` that SNS rejected.

    Attribute names and values are not converted, because subscription filters match on them.
    """
    attributes = {
        name: tuple(value for value in values[:MAX_ATTRIBUTE_VALUES] if value)
        for name, values in list(message.attributes.items())[:MAX_MESSAGE_ATTRIBUTES]
    }
    return replace(
        message,
        subject=_to_printable_ascii(" ".join(message.subject.split()))[:MAX_SUBJECT_LENGTH]
        or "Throttle Doctor",
        title=_to_printable_ascii(message.title),
        body=_to_printable_ascii(message.body)[:MAX_FALLBACK_BODY_LENGTH],
        attributes=attributes,
    )


def _to_printable_ascii(text: str) -> str:
    return re.sub(r"[^ -~\n]", "?", text)
