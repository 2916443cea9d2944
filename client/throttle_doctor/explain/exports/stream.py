"""Reads chunked text of any size in bounded memory."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

# CloudWatch Logs accepts events of up to 1 MB, and escaping makes them longer.
MAX_EVENT_CHARS = 2 << 20
# Enough characters to detect an export's format, or the start of its next page.
LOOKAHEAD_CHARS = 16_384

_JSON_DECODER = json.JSONDecoder(strict=False)
_ITEM_SEPARATOR = re.compile(r"[\s,]*")


class TextStream:
    def __init__(self, chunks: Iterable[str]) -> None:
        self._chunks = filter(None, chunks)
        self._buffer = ""
        self._position = 0

    def peek(self, length: int) -> str:
        while len(self._buffer) - self._position < length and self._read_next_chunk():
            pass
        return self._buffer[self._position : self._position + length]

    def read(self, length: int) -> str:
        text = self.peek(length)
        self._position += len(text)
        return text

    def iter_remaining(self) -> Iterator[str]:
        yield self.read(len(self._buffer) - self._position)
        self._buffer, self._position = "", 0
        yield from self._chunks

    def split(self, separator: re.Pattern[str]) -> Iterator[str]:
        """Yield the remaining text, split at `separator`. A record over `MAX_EVENT_CHARS` comes in parts."""
        remainder = ""
        for chunk in self.iter_remaining():
            *records, remainder = separator.split(remainder + chunk)
            yield from records
            if len(remainder) > MAX_EVENT_CHARS:
                yield remainder
                remainder = ""
        yield remainder

    def iter_json_items(self) -> Iterator[Any]:
        """Yield JSON values from the current position, until a closing `]` or invalid or truncated JSON."""
        while True:
            separator = _ITEM_SEPARATOR.match(self._buffer, self._position)
            assert separator  # The pattern also matches an empty string.
            self._position = separator.end()
            if self._buffer.startswith("]", self._position):
                return
            try:
                item, self._position = _JSON_DECODER.raw_decode(self._buffer, self._position)
            except ValueError, RecursionError:
                may_be_incomplete = len(self._buffer) - self._position < MAX_EVENT_CHARS
                if not (may_be_incomplete and self._read_next_chunk()):
                    return
            else:
                yield item

    def _read_next_chunk(self) -> bool:
        chunk = next(self._chunks, "")
        if chunk:
            self._buffer = self._buffer[self._position :] + chunk
            self._position = 0
        return bool(chunk)
