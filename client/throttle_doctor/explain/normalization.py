"""Removes from an error's text the formatting added by terminals, JSON encoding and tracebacks."""

import re
from itertools import pairwise

from throttle_doctor.explain.entries import LINE_PREFIX, TERMINAL_WIDTHS

_CONTINUATION_PREFIX = re.compile(rf"\n{LINE_PREFIX.pattern}")
_ANSI_COLOR = re.compile(r"(?:\x1b|\\{1,16}(?:u001[bB]|x1b|033))\[[\d;]*[mK]")
_ESCAPE_SEQUENCE = re.compile(r"\\+(u[\da-fA-F]{4}|[nrt\"'/])?")
# In C:\repo\tasks.py, \r and \t are not escape sequences.
_WINDOWS_PATH = re.compile(r':(?<=\b[A-Za-z]:)\\[^"\n:/]{1,260}?\.(?:py|[cm]?js|ts|cs|php|rb)\b')
_ESCAPE_REPLACEMENTS = {"n": "\n", "r": "\n", "t": " ", "": "\\"}
# Chat tools curl quotes.
_QUOTE_VARIANT = re.compile(r"&(?:quot|#39|#x27|#34|apos);|[\u2018\u2019\u201c\u201d]")

# Source code, as in a traceback or test output, may name an error without it having occurred.
_SOURCE_LINE = re.compile(
    r"""^[ \t>|\d}:]{0,80}+(?:
        (?:except|rescue|import|using|raise|throw|case)[ ](?![^\n]*(?:occurred|was[ ]exceeded|exceeds))
        | from[ ]\S+[ ]import | catch[ ]?\( | (?:const|let|var)[ ] | //
        | (?:else[ ]|el)?if[ (](?=[^\n]*(?:==|[ ]in[ ]|instanceof|errors\.As|[cC]ontains|includes))
    ).*""",
    re.MULTILINE | re.VERBOSE,
)
_TRACEBACK_SOURCE_LINE = re.compile(r"(, line \d+, in \S+)\n {4}.*")


def normalize_text(text: str, may_be_wrapped: bool) -> str:
    """Return `text` as one line, unescaped to any depth, without source code."""
    if "\x1b" in text or "\\" in text:
        text = _ANSI_COLOR.sub("", text)
    if "\n" in text:
        text = _CONTINUATION_PREFIX.sub("\n", text)
        text = _unwrap_lines(text) if may_be_wrapped else text
    if "\\" in text:
        text = _WINDOWS_PATH.sub(lambda path: re.sub(r"\\+", "/", path[0]), text)
        text = _ESCAPE_SEQUENCE.sub(_decode_escape, text)
    if "\n" in text:
        text = _SOURCE_LINE.sub("", _TRACEBACK_SOURCE_LINE.sub(r"\1", text))
    elif _SOURCE_LINE.match(text):
        return ""
    if "&" in text or not text.isascii():
        text = _QUOTE_VARIANT.sub('"', text).replace("│", " ")
    return " ".join(text.split())


def _unwrap_lines(text: str) -> str:
    """Rejoin the words that a terminal split at its right edge."""
    lines = text.split("\n")
    width = max(map(len, lines))
    if width not in TERMINAL_WIDTHS:
        return text
    parts = []
    for line, next_line in pairwise([*lines, ""]):
        is_full_width = len(line) == width or len(line.expandtabs()) == width or line.endswith("-")
        parts += [line, "" if is_full_width and not next_line.startswith(("  ", "\t", "│")) else "\n"]
    return "".join(parts)


def _decode_escape(escape: re.Match[str]) -> str:
    name = escape[1] or ""
    return chr(int(name[1:], 16)) if len(name) > 1 else _ESCAPE_REPLACEMENTS.get(name, name)
