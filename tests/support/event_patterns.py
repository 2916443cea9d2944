"""Matches events against EventBridge patterns. Supports only the operators that the templates use."""

import re

_ABSENT = object()


def matches_event_pattern(pattern, event):
    """Return whether `event` matches every field of `pattern`. An array matches if any element does."""
    if isinstance(event, list):
        return any(matches_event_pattern(pattern, element) for element in event or [{}])
    fields = event if isinstance(event, dict) else {}
    return all(_matches_field(name, expected, fields) for name, expected in pattern.items())


def _matches_field(name, expected, fields):
    if name == "$or":
        return any(matches_event_pattern(alternative, fields) for alternative in expected)
    actual = fields.get(name, _ABSENT)
    if isinstance(expected, dict):
        return matches_event_pattern(expected, actual)
    values = actual if isinstance(actual, list) else [actual]
    return any(_matches_value(condition, value) for condition in expected for value in values)


def _matches_value(condition, value):
    match condition:
        case {"exists": should_exist}:  # applies only to leaf values
            return should_exist == (value is not _ABSENT and not isinstance(value, dict))
        case {"anything-but": list(excluded_values)}:
            return value is not _ABSENT and value not in excluded_values
        case {"prefix": str(prefix)}:
            return isinstance(value, str) and value.startswith(prefix)
        case {"suffix": str(suffix)}:
            return isinstance(value, str) and value.endswith(suffix)
        case {"wildcard": str(wildcard)}:
            regex = ".*".join(map(re.escape, wildcard.split("*")))
            return isinstance(value, str) and re.fullmatch(regex, value, re.DOTALL) is not None
        case dict():
            raise NotImplementedError(f"Unsupported event pattern operator: {condition}.")
    return type(value) is type(condition) and value == condition  # the type check separates true from 1
