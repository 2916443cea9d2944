"""Builds the syntax tree as lark parses a statement. Methods are named after the rules in grammar.lark."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from lark import Token, Transformer, v_args

from throttle_doctor.errors import BadInput
from throttle_doctor.formatting import format_count, format_list
from throttle_doctor.plan.item import parse_attribute
from throttle_doctor.plan.partiql.syntax import (
    RESERVED_WORDS,
    AttributeAssignment,
    AttributePath,
    Expression,
    Literal,
    OperatorExpression,
    ParsedStatement,
    Placeholder,
    Value,
    Verb,
    format_reserved_word_hint,
    split_condition,
    walk_expression,
)

# Operand counts, from "Use PartiQL functions with DynamoDB" and "PartiQL update statements".
_WHERE_FUNCTION_ARITIES = {
    "begins_with": 2,
    "contains": 2,
    "attribute_type": 2,
    "attribute_exists": 1,
    "attribute_not_exists": 1,
    "size": 1,
}
_SET_FUNCTION_ARITIES = {"list_append": 2, "set_add": 2, "set_delete": 2, "if_not_exists": 2}
_FUNCTION_ARITIES = _WHERE_FUNCTION_ARITIES | _SET_FUNCTION_ARITIES

_TYPE_NAMES = ("MISSING", "NULL", "BOOL", "BOOLEAN", "BLOB", "STRING", "NUMERIC", "STRUCT", "TUPLE", "LIST")
_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}

# Operator nesting depth: far above any real statement, and within Python's recursion limit.
MAX_EXPRESSION_DEPTH = 100

type TableSource = tuple[str, str | None]  # the table name and an optional index name
type PathStep = tuple[str | int, str]  # the map key or list index, and its source text


@v_args(inline=True)
class StatementBuilder(Transformer[Token, ParsedStatement]):
    # Statements

    def select(
        self,
        selected: tuple[AttributePath, ...],
        source: TableSource,
        where: Expression | None,
        order: tuple[AttributePath, ...] | None,
    ) -> ParsedStatement:
        return ParsedStatement(Verb.SELECT, *source, _validate_where_expression(where), selected, order or ())

    def insert(self, source: TableSource, members: dict[str, Value]) -> ParsedStatement:
        assignments = (
            AttributeAssignment(AttributePath(name, text=name), value) for name, value in members.items()
        )
        return ParsedStatement(Verb.INSERT, *source, assignments=tuple(assignments))

    def update(
        self, source: TableSource, changes: tuple[AttributeAssignment, ...], where: Expression | None
    ) -> ParsedStatement:
        return ParsedStatement(Verb.UPDATE, *source, _validate_where_expression(where), assignments=changes)

    def from_first_update(
        self, source: TableSource, where: Expression, changes: tuple[AttributeAssignment, ...]
    ) -> ParsedStatement:
        return self.update(source, changes, where)

    def delete(self, source: TableSource, where: Expression | None) -> ParsedStatement:
        return ParsedStatement(Verb.DELETE, *source, _validate_where_expression(where))

    def source(self, table: AttributePath, index: AttributePath | None) -> TableSource:
        return table.attribute, index.attribute if index else None

    def ordering(self, path: AttributePath, direction: Token | None) -> AttributePath:
        return replace(path, text=f"{path.text} {direction}") if direction else path

    def assignment(self, path: AttributePath, value: Expression) -> AttributeAssignment:
        _validate_operators(
            value, "SET", is_forbidden=lambda operator: operator not in (*_SET_FUNCTION_ARITIES, "+", "-")
        )
        return AttributeAssignment(path, value)

    def removal(self, path: AttributePath) -> AttributeAssignment:
        return AttributeAssignment(path, None)

    def collect_children(self, *children: Any) -> tuple[Any, ...]:
        return children

    projection = order = changes = operands = values = pair = collect_children

    def normalize_keyword(self, token: Token) -> str:
        return token.upper()

    comparator = sign = type_keyword = negated = normalize_keyword

    # Conditions

    def or_condition(self, *conditions: Expression) -> OperatorExpression:
        return _join_conditions("OR", conditions)

    def and_condition(self, *conditions: Expression) -> OperatorExpression:
        return _join_conditions("AND", conditions)

    def not_condition(self, condition: Expression) -> OperatorExpression:
        return OperatorExpression("NOT", (_require_condition(condition),), text=f"NOT {condition.text}")

    def comparison(self, left: Expression, operator: str, right: Expression) -> OperatorExpression:
        text = f"{left.text} {operator} {right.text}"
        if isinstance(left, Value):
            return OperatorExpression(_MIRRORED_OPERATORS.get(operator, operator), (right, left), text=text)
        return OperatorExpression(operator, (left, right), text=text)

    def between(
        self, subject: Expression, negated: str | None, low: Expression, high: Expression
    ) -> OperatorExpression:
        operator = "NOT BETWEEN" if negated else "BETWEEN"
        return OperatorExpression(
            operator, (subject, low, high), text=f"{subject.text} {operator} {low.text} AND {high.text}"
        )

    def in_list(
        self, subject: Expression, negated: str | None, choices: tuple[Expression, ...]
    ) -> OperatorExpression:
        if isinstance(subject, Value):
            raise BadInput("IN needs an attribute on its left.")
        operator = "NOT IN" if negated else "IN"
        text = f"{subject.text} {operator} [{_join_expression_texts(choices)}]"
        is_equality = len(choices) == 1 and not negated
        return OperatorExpression("=" if is_equality else operator, (subject, *choices), text=text)

    def type_check(self, subject: Expression, negated: str | None, type_name: str) -> OperatorExpression:
        if type_name not in _TYPE_NAMES:
            raise BadInput(f"IS takes one of {format_list(_TYPE_NAMES)}.")
        operator = f"IS NOT {type_name}" if negated else f"IS {type_name}"
        return OperatorExpression(operator, (subject,), text=f"{subject.text} {operator}")

    # Operands

    def sum(self, left: Expression, sign: str, right: Expression) -> OperatorExpression:
        return OperatorExpression(sign, (left, right), text=f"{left.text} {sign} {right.text}")

    def call(self, name: Token, operands: tuple[Expression, ...] | None) -> OperatorExpression:
        function = name.lower()
        if function not in _FUNCTION_ARITIES:
            raise BadInput(f"DynamoDB has no function {name}. It has {format_list(list(_FUNCTION_ARITIES))}.")
        if not operands or len(operands) != _FUNCTION_ARITIES[function]:
            raise BadInput(f"{function} takes {format_count(_FUNCTION_ARITIES[function], 'argument')}.")
        return OperatorExpression(function, operands, text=f"{name}({_join_expression_texts(operands)})")

    def parenthesized(self, inner: Expression) -> Expression:
        return replace(inner, text=f"({inner.text})")

    def path(self, name: AttributePath, *steps: PathStep) -> AttributePath:
        text = name.text + "".join(text for _, text in steps)
        return AttributePath(name.attribute, tuple(step for step, _ in steps), text=text)

    def member(self, name: AttributePath) -> PathStep:
        return name.attribute, f".{name.text}"

    def subscript(self, token: Token) -> PathStep:
        return int(token) if token.isdigit() and len(token) < 10 else _unquote_token(token), f"[{token}]"

    def name(self, token: Token) -> AttributePath:
        if token.lower() in RESERVED_WORDS:
            raise BadInput(f"DynamoDB would refuse the statement: {format_reserved_word_hint(token)}")
        return AttributePath(_unquote_token(token), text=str(token))

    # Values

    def parameter(self, token: Token) -> Placeholder:
        return Placeholder(token.start_pos or 0, text="?")

    def string(self, token: Token) -> Literal:
        return _build_literal(_unquote_token(token), str(token))

    def number(self, sign: str | None, digits: Token) -> Literal:
        text = f"{sign or ''}{digits}"
        try:
            return _build_literal(Decimal(text), text)
        except InvalidOperation:
            raise BadInput("A number in the statement is out of DynamoDB's range.") from None

    def constant(self, token: Token) -> Literal:
        return _build_literal({"TRUE": True, "FALSE": False, "NULL": None}[token.upper()], str(token))

    def sequence(self, values: tuple[Value, ...] | None) -> Literal:
        return _build_literal(
            [_get_literal_content(value) for value in values or ()],
            f"[{_join_expression_texts(values or ())}]",
        )

    def bag(self, values: tuple[Value, ...]) -> Literal:
        members = [_get_literal_content(value) for value in values]
        if set(map(type, members)) not in ({str}, {Decimal}) or len(set(members)) < len(members):
            raise BadInput("A set holds either strings or numbers, and none of them twice.")
        return _build_literal(set(members), f"<<{_join_expression_texts(values)}>>")

    def mapping(self, members: dict[str, Value]) -> Literal:
        text = ", ".join(f"{_quote_string(name)}: {value.text}" for name, value in members.items())
        return _build_literal(
            {name: _get_literal_content(value) for name, value in members.items()}, "{" + text + "}"
        )

    def members(self, *pairs: tuple[Token, Value]) -> dict[str, Value]:
        members = {_unquote_token(name): value for name, value in pairs}
        if len(members) < len(pairs):
            raise BadInput("An item or a map cannot have one name twice.")
        return members


def _validate_where_expression(where: Expression | None) -> OperatorExpression | None:
    if where is None:
        return None
    _validate_operators(where, "WHERE", is_forbidden=lambda operator: operator in _SET_FUNCTION_ARITIES)
    level = [where]
    for _ in range(MAX_EXPRESSION_DEPTH):
        level = [
            operand for node in level if isinstance(node, OperatorExpression) for operand in node.operands
        ]
    if level:
        raise BadInput("The WHERE clause nests too deeply to plan.")
    return _require_condition(where)


def _require_condition(expression: Expression) -> OperatorExpression:
    if not isinstance(expression, OperatorExpression) or expression.operator == "size":
        raise BadInput(
            "A part of the WHERE clause is no condition. Compare it with something, as in active = true."
        )
    return expression


def _join_conditions(operator: str, expressions: Iterable[Expression]) -> OperatorExpression:
    """Join `expressions` with `operator`, flattening nested uses: (a AND b) AND c is a AND b AND c."""
    conditions = [
        condition
        for expression in expressions
        for condition in split_condition(_require_condition(expression), operator)
    ]
    return OperatorExpression(
        operator, tuple(conditions), text=f" {operator} ".join(condition.text for condition in conditions)
    )


def _validate_operators(expression: Expression, clause: str, is_forbidden: Callable[[str], bool]) -> None:
    for node in walk_expression(expression):
        if isinstance(node, OperatorExpression) and is_forbidden(node.operator):
            raise BadInput(f"DynamoDB does not take {node.operator} in a {clause} clause.")


def _build_literal(python_value: Any, source_text: str) -> Literal:
    parse_attribute("", python_value)  # raises BadInput if DynamoDB cannot store the value
    return Literal(python_value, text=source_text)


def _get_literal_content(value: Value) -> Any:
    if isinstance(value, Placeholder):
        raise BadInput("DynamoDB takes ? for a whole list, map or set, but not inside one.")
    return value.content


def _join_expression_texts(expressions: Iterable[Expression]) -> str:
    return ", ".join(expression.text for expression in expressions)


def _unquote_token(token: str) -> str:
    quote = token[0]
    return token[1:-1].replace(2 * quote, quote) if quote in "'\"" else str(token)


def _quote_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
