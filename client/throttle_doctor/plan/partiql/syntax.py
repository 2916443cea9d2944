"""The syntax tree of a PartiQL statement, its traversal, and PartiQL's reserved words.

Each node keeps its source `text`, so that a rewrite preserves the user's spelling. A reserved word is a valid
name only in double quotes; DynamoDB's other expressions have a longer list.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.resources import files
from typing import Any, NamedTuple

RESERVED_WORDS = frozenset(
    files(__package__).joinpath("reserved_words.txt").read_text(encoding="utf-8").split()
)


@dataclass(frozen=True)
class Expression:
    text: str = field(compare=False, kw_only=True)


@dataclass(frozen=True)
class AttributePath(Expression):
    attribute: str
    steps: tuple[str | int, ...] = ()  # map keys and list indexes


@dataclass(frozen=True)
class Literal(Expression):
    content: Any  # as boto3 would deserialize it: a str, a Decimal, a set...


@dataclass(frozen=True)
class Placeholder(Expression):
    position: int  # the offset in the statement, which distinguishes one ? from another


Value = Literal | Placeholder  # not a `type` alias, since `isinstance` needs a union


@dataclass(frozen=True)
class OperatorExpression(Expression):
    """A comparison, a function call or a logical operator. A comparison has its attribute on the left."""

    operator: str
    operands: tuple[Expression, ...]


class Verb(StrEnum):
    SELECT = "select"
    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


class AttributeAssignment(NamedTuple):
    path: AttributePath
    value: Expression | None  # None for REMOVE


@dataclass(frozen=True)
class ParsedStatement:
    verb: Verb
    table: str
    index: str | None
    where: OperatorExpression | None = None
    selected: tuple[AttributePath, ...] = ()  # empty for SELECT *
    order: tuple[AttributePath, ...] = ()  # each path's `text` includes its sort direction
    assignments: tuple[AttributeAssignment, ...] = ()  # an UPDATE's changes, or an INSERT's attributes


def walk_expression(expression: Expression | None) -> Iterator[Expression]:
    """Yield `expression` and all its descendants, in pre-order from left to right."""
    stack = [expression] if expression else []
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, OperatorExpression):
            stack += reversed(node.operands)


def find_paths(expression: Expression | None) -> list[AttributePath]:
    return [node for node in walk_expression(expression) if isinstance(node, AttributePath)]


def find_attribute_names(expression: Expression | None) -> list[str]:
    return list(dict.fromkeys(path.attribute for path in find_paths(expression)))


def split_condition(condition: OperatorExpression | None, operator: str) -> list[OperatorExpression]:
    """Return the operands of `condition` if it is joined by `operator` (AND or OR), or else `[condition]`."""
    if condition is None:
        return []
    if condition.operator != operator:
        return [condition]
    return [operand for operand in condition.operands if isinstance(operand, OperatorExpression)]


def format_reserved_word_hint(word: str) -> str:
    return f'{word} is a reserved word. As a name, it needs double quotes: "{word}".'
