"""Detects the parts of a log entry that hold application data, which must never be printed.

An item can be logged under any field name, and can have an attribute named `tableName`. So every object in
an entry counts as customer data, unless it is known to be part of the log record, the error or the request.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from throttle_doctor.explain.signatures import find_anchors

_MAX_DEPTH = 32  # No log record nests deeper, and the limit keeps the running time linear.

_OPENING_BRACKET = re.compile(r"[{(\[<]")
_TEXT_AFTER_OBJECT = re.compile(r'\}(?!$|[ ,]*["}\]])')
_OPENING_BY_CLOSING_BRACKET = {"}": "{", ")": "(", "]": "["}
# Quoted values are skipped, so that a bracket inside one does not close an object.
# Python and Ruby print an object as <Booking id=1>, in which => and -> are not closing brackets.
_BRACKET_OR_VALUE = re.compile(
    r"""[][{}()]|[:=] ?(["'])[^"'{(\[]*+\1(?= ?[,}>])"""
    r"""|<(?=(?:[\w.]{1,80}::?){0,8}(?P<kind>[\w.]{1,80}):? @?\w{1,80}[:=])|(?<![=-])>"""
)
# The field name or class name that precedes an opening bracket.
_OBJECT_NAME = re.compile(r"""(?<!\w)(\w++)(?:["']{0,2} ?(?:=>|[:=]) ?["']{0,2}| (?=\{))?[{(\[]$""")
# Eclipse's toString() puts a space before the bracket: Booking [id=1]. An all-capitals word is a log level.
_CLASS_NAME = re.compile(r"\b([A-Z][a-z]\w*+) \[$")
_FIELD_ASSIGNMENT = re.compile(r"\w{1,80}=")

_ITEM_FIELD_NAME = re.compile(
    r"items?|keys?|(?:new|old)_?image|expression_?attribute_?values|\w+(?:evaluated|start)_?key"
)
_RECORD_FIELD_NAME = re.compile(
    r"err|\w*(?:error|exception|reasons?|stack_?trace)|cause|stack|trace|backtrace|message|msg"
    r"|context|ctx|mdc|extra|fields|labels|instant|aws|dynamo(?:db)?|db|some"
    r"|requestparameters|resources|httpheaders"
)
_REQUEST_FIELD_NAME = re.compile(r"params|\w*(?:request|input|command)")
_REQUEST_PARAMETER = re.compile(
    r"""\b(?:(?:Item|Key)\W{1,5}?(?:[{\[]|Some|map)|(?:[A-Za-z]{1,20}Expression|IndexName)["']{0,2} ?[:=])"""
)


class _OpenBracket(NamedTuple):
    bracket: str
    start: int
    name: str


class CustomerDataFilter:
    """Finds the positions of customer data in one log entry. `lowercase_text` is `fold_case(text)`."""

    def __init__(self, text: str, lowercase_text: str) -> None:
        self._text = text
        self._folded = lowercase_text

    def filter_matches(self, matches: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
        """Yield the `matches` that start outside customer data."""
        return (match for match in matches if not self.contains_position(match.start()))

    def contains_position(self, position: int) -> bool:
        return position >= self._min_position and bisect_right(self._boundaries, position) % 2 == 1

    @cached_property
    def _min_position(self) -> int:
        """A lower bound on the position of customer data, which lets most entries skip bracket matching."""
        lowercase_text = self._folded
        is_single_record = (
            lowercase_text.startswith("{")
            and lowercase_text.endswith("}")
            and not _TEXT_AFTER_OBJECT.search(lowercase_text)
        )
        if "}" in lowercase_text and not is_single_record:
            return 0
        first_bracket = _OPENING_BRACKET.search(lowercase_text, 1 if is_single_record else 0)
        return first_bracket.start() if first_bracket else len(lowercase_text)

    @cached_property
    def _boundaries(self) -> list[int]:
        """The start and end positions of each span of customer data, as one flat sorted list."""
        boundaries: list[int] = []
        for open_bracket, end in self._iter_objects():
            if self._is_customer_data(open_bracket, end):
                # Drop the spans nested in this one.
                while boundaries and boundaries[-2] >= open_bracket.start:
                    del boundaries[-2:]
                boundaries += [open_bracket.start, end]
        return boundaries

    def _iter_objects(self) -> Iterator[tuple[_OpenBracket, int]]:
        """Yield each object's opening bracket and end position, innermost first.

        The entry may be truncated at either end.
        """
        stack: list[_OpenBracket] = []
        unmatched_brace_count = 0
        for token in _BRACKET_OR_VALUE.finditer(self._folded):
            bracket, position = token[0], token.start()
            if bracket == "<":
                stack.append(_OpenBracket(bracket, position, token["kind"]))
            elif bracket in "{([":
                stack.append(self._parse_open_bracket(bracket, position, stack))
            elif bracket == ">":  # Closes only the innermost bracket, as it may be a comparison.
                if stack and stack[-1].bracket == "<":
                    yield stack.pop(), position
            elif any(enclosing.bracket == _OPENING_BY_CLOSING_BRACKET.get(bracket) for enclosing in stack):
                while (open_bracket := stack.pop()).bracket != _OPENING_BY_CLOSING_BRACKET[bracket]:
                    yield open_bracket, position
                yield open_bracket, position
            elif bracket == "}" and unmatched_brace_count < _MAX_DEPTH:
                unmatched_brace_count += 1  # The object opened before the start of the entry.
                yield _OpenBracket("{", 0, ""), position
            if len(stack) > _MAX_DEPTH:
                # Treat the rest of the entry as data.
                yield _OpenBracket("{", position, "item"), len(self._folded)
                break
        for open_bracket in reversed(stack):
            yield open_bracket, len(self._folded)

    def _parse_open_bracket(self, bracket: str, position: int, stack: list[_OpenBracket]) -> _OpenBracket:
        search_range = max(position - 60, 0), position + 1
        if match := _OBJECT_NAME.search(self._folded, *search_range):
            return _OpenBracket(bracket, position, match[1])
        if _FIELD_ASSIGNMENT.match(self._folded, position + 1) and (
            match := _CLASS_NAME.search(self._text, *search_range)
        ):
            return _OpenBracket(bracket, position, match[1].lower())
        is_in_list = stack and stack[-1].bracket == "["
        return _OpenBracket(bracket, position, stack[-1].name if is_in_list else "")

    def _is_customer_data(self, open_bracket: _OpenBracket, end: int) -> bool:
        if _ITEM_FIELD_NAME.fullmatch(open_bracket.name):
            return True
        is_plain_text = open_bracket.bracket != "{" and not open_bracket.name
        if is_plain_text or _RECORD_FIELD_NAME.fullmatch(open_bracket.name):
            return False
        return not self._contains_throttling_keyword(open_bracket.start, end) and not self._is_request(
            open_bracket, end
        )

    def _contains_throttling_keyword(self, start: int, end: int) -> bool:
        return bisect_right(self._anchor_positions, start) < bisect_right(self._anchor_positions, end)

    @cached_property
    def _anchor_positions(self) -> list[int]:
        return find_anchors(self._folded)

    def _is_request(self, open_bracket: _OpenBracket, end: int) -> bool:
        if self._text.find("TableName", open_bracket.start, end) < 0:
            return False
        return bool(
            _REQUEST_FIELD_NAME.fullmatch(open_bracket.name)
            or _REQUEST_PARAMETER.search(self._text, open_bracket.start, end)
        )
