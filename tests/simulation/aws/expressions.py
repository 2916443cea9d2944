"""Evaluates DynamoDB condition, update and projection expressions on top-level attributes."""

import operator
import re
from decimal import Decimal
from functools import cache

_COMPARISONS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "begins_with": lambda text, prefix: text.startswith(prefix),
    "contains": operator.contains,
}


def decode_attribute(attribute_value):
    """Convert `attribute_value` to a Python value that compares as it does in DynamoDB."""
    [(type_code, value)] = attribute_value.items()
    if type_code == "L":
        return [decode_attribute(element) for element in value]
    return Decimal(value) if type_code == "N" else value


def evaluate_condition(expression, item, params):
    return not expression or _compile_condition(expression)(
        lambda token: _resolve_operand(token, item, params)
    )


def apply_update(item, params):
    updated_item = dict(item)
    for action, clause in re.findall(
        r"(SET|REMOVE|ADD) (.*?)(?= SET | REMOVE | ADD |$)", params["UpdateExpression"]
    ):
        for part in clause.split(", "):
            match action, *part.split():
                case "SET", name, "=", value:
                    updated_item[_resolve_name(name, params)] = params["ExpressionAttributeValues"][value]
                case "ADD", name, value:
                    total = (_resolve_operand(name, item, params) or 0) + _resolve_operand(
                        value, item, params
                    )
                    updated_item[_resolve_name(name, params)] = {"N": str(total)}
                case "REMOVE", name:
                    updated_item.pop(_resolve_name(name, params), None)
                case _:
                    raise NotImplementedError(f"{action} {part}")
    return updated_item


def project_item(item, params):
    if "ProjectionExpression" not in params:
        return item
    names = (_resolve_name(token.strip(), params) for token in params["ProjectionExpression"].split(","))
    return {name: item[name] for name in names if name in item}


def _resolve_name(token, params):
    return params["ExpressionAttributeNames"][token] if token.startswith("#") else token


def _resolve_operand(token, item, params):
    attribute_value = (
        params["ExpressionAttributeValues"][token]
        if token[0] == ":"
        else item.get(_resolve_name(token, params))
    )
    return None if attribute_value is None else decode_attribute(attribute_value)


@cache
def _compile_condition(expression):
    """Compile `expression` to a predicate, whose argument is a function that resolves an operand token."""
    tokens = re.findall(r"[#:]?\w+|<>|[<>]=?|[=()]", expression)
    condition = _parse_operands(tokens, "OR")
    assert not tokens, expression
    return condition


def _parse_operands(tokens, keyword):
    """Parse operands joined by `keyword` ("AND" or "OR"). Like `_parse_term`, it consumes from `tokens`."""
    parts = []
    while not parts or (tokens[:1] == [keyword] and tokens.pop(0)):
        parts.append(_parse_operands(tokens, "AND") if keyword == "OR" else _parse_term(tokens))
    combine = any if keyword == "OR" else all
    return parts[0] if len(parts) == 1 else lambda resolve: combine(part(resolve) for part in parts)


def _parse_term(tokens):
    match tokens:
        case "NOT", *_:
            del tokens[0]
            negated = _parse_term(tokens)
            return lambda resolve: not negated(resolve)
        case "(", *_:
            del tokens[0]
            inner = _parse_operands(tokens, "OR")
            del tokens[0]
            return inner
        case "attribute_exists" | "attribute_not_exists" as test, "(", name, ")", *_:
            del tokens[:4]
            return lambda resolve: (resolve(name) is not None) == (test == "attribute_exists")
        case function, "(", name, argument, ")", *_:
            del tokens[:5]
            return _build_comparison(name, function, argument)
        case name, "BETWEEN", low, "AND", high, *_:
            del tokens[:5]
            return lambda resolve: (
                resolve(name) is not None and resolve(low) <= resolve(name) <= resolve(high)
            )
        case name, "<>", other, *_:
            del tokens[:3]
            return lambda resolve: resolve(name) != resolve(other)
        case name, comparison, other, *_:
            del tokens[:3]
            return _build_comparison(name, comparison, other)


def _build_comparison(left, operator_name, right):
    compare = _COMPARISONS[operator_name]
    return lambda resolve: resolve(left) is not None and compare(resolve(left), resolve(right))
