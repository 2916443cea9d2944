"""Parses a PartiQL statement, and explains the syntax errors for which DynamoDB would reject it."""

import json
import re
from functools import cache
from typing import cast

from lark import Lark, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_number
from throttle_doctor.plan.partiql.builder import StatementBuilder
from throttle_doctor.plan.partiql.syntax import RESERVED_WORDS, ParsedStatement, format_reserved_word_hint

MAX_STATEMENT_LENGTH = 8_192  # the limit on ExecuteStatement's Statement parameter

_PLACEHOLDER_HINT = "PartiQL has no such placeholder. Put a name in double quotes, and use ? for a value."
_SINGLE_TABLE_HINT = "A statement reads one table, and cannot group or combine."
_PROJECTION_HINT = "A SELECT takes only * or attributes: no DISTINCT, aggregate or function."
_RETURNING_HINT = "An UPDATE can return values, a DELETE only ALL OLD *, and an INSERT none."
_HINT_BY_TOKEN = {
    "LIMIT": "Pass it as ExecuteStatement's Limit, which caps the items that one call reads.",
    "LIKE": "DynamoDB has begins_with(name, 'text') and contains(name, 'text') instead.",
    "VALUES": "DynamoDB inserts one item, as in INSERT INTO \"table\" VALUE {'pk': 1}.",
    "EXISTS": "EXISTS is a transaction's condition check. Plan the SELECT that is inside it.",
    "AS": "DynamoDB has no aliases.",
    "`": "Put a name in double quotes, and a string in single quotes.",
    "-": "A name with a hyphen needs double quotes, and a condition takes no arithmetic.",
    "+": "Only SET takes arithmetic: one + or -.",
    **dict.fromkeys("'\"", "That quote is not closed, or the name in it is empty."),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "That is a curly quote. Use a straight one."),
    **dict.fromkeys("#:%@", _PLACEHOLDER_HINT),
    **dict.fromkeys(("RETURNING", "MODIFIED", "NEW"), _RETURNING_HINT),
    **dict.fromkeys(("JOIN", "GROUP", "HAVING", "UNION"), _SINGLE_TABLE_HINT),
}
# These take precedence, since the preceding token explains the error better than the unexpected one.
_HINT_BY_PRECEDING_TOKEN = {
    ";": "Plan one statement at a time.",
    "VALUE": "Spell the item out, as in {'pk': ?, 'name': ?}.",
    "IN": "IN takes a list, such as [1, 2] or [?, ?].",
    **dict.fromkeys(("DISTINCT", "TOP", "COUNT", "SUM", "AVG", "MIN", "MAX", "SIZE"), _PROJECTION_HINT),
}


def parse_statement(text: str) -> ParsedStatement:
    """Return the syntax tree of `text`. Raise `BadInput`, with a hint where possible, if it is invalid."""
    if not text.strip():
        raise BadInput("The statement is empty.")
    if len(text) > MAX_STATEMENT_LENGTH:
        raise BadInput(
            f"DynamoDB takes a statement of at most {format_number(MAX_STATEMENT_LENGTH)} characters."
        )
    try:
        return cast(ParsedStatement, _get_parser().parse(text))
    except UnexpectedCharacters as error:
        hint = "A name with such a letter needs double quotes." if error.char.isalpha() else ""
        raise _build_syntax_error(error, error.char, _HINT_BY_TOKEN.get(error.char, hint)) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise BadInput("Cannot parse the statement: it ends too soon.") from None
        raise _build_syntax_error(error, error.token, _find_syntax_hint(error, text)) from None


@cache
def _get_parser() -> Lark:
    # The basic lexer treats a keyword as a keyword in any position, as DynamoDB does.
    return Lark.open_from_package(
        __package__, "grammar.lark", parser="lalr", lexer="basic", transformer=StatementBuilder()
    )


def _find_syntax_hint(error: UnexpectedToken, text: str) -> str:
    token = error.token
    if token.lower() in RESERVED_WORDS and "NAME" in error.expected:
        is_hyphenated_name = text.startswith("-", token.end_pos)  # such as "by" in by-status
        return _HINT_BY_TOKEN["-"] if is_hyphenated_name else format_reserved_word_hint(token)
    preceding_tokens = re.findall(r"\w+|\S", text[: token.start_pos].upper())
    if preceding_tokens and preceding_tokens[-1] in _HINT_BY_PRECEDING_TOKEN:
        return _HINT_BY_PRECEDING_TOKEN[preceding_tokens[-1]]
    if token == "(" and preceding_tokens[:1] == ["INSERT"] and "VALUE" not in preceding_tokens:
        return _HINT_BY_TOKEN["VALUES"]
    if token.upper() in _HINT_BY_TOKEN:
        return _HINT_BY_TOKEN[token.upper()]
    if token.type == "NAME" and preceding_tokens[-2:-1] in (["FROM"], ["UPDATE"]):
        return _HINT_BY_TOKEN["AS"]
    if token.type == "QUOTED_NAME" and "STRING" in error.expected:
        return "A string takes single quotes."
    return "" if preceding_tokens else "A statement begins with SELECT, INSERT, UPDATE or DELETE."


def _build_syntax_error(error: UnexpectedInput, unexpected_text: str, hint: str) -> BadInput:
    location = f"line {error.line}, column {error.column}"
    quoted_text = json.dumps(unexpected_text[:40])
    message = f"Cannot parse the statement: {quoted_text} is unexpected at {location}. {hint}"
    return BadInput(message.strip())
