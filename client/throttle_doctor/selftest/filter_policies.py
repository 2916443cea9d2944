"""Evaluates whether an SNS filter policy can match any message that the stack publishes."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from throttle_doctor.diagnosis.causes.catalog import CAUSES
from throttle_doctor.incidents.history import NotificationType
from throttle_doctor.model.level import Level
from throttle_doctor.notifications.spoke_policy import SpokeChange
from throttle_doctor.selftest.stack import StackDescription

# The possible values of each message attribute. None means any string.
type AttributeValues = Mapping[str, Collection[str] | None]


def list_alert_attributes(stack: StackDescription) -> AttributeValues:
    return {
        "change": [*NotificationType, *SpokeChange],
        "severity": [level for level in Level if level.reaches(stack.min_severity)],
        "cause": [cause.id for cause in CAUSES],
        "account": None if stack.is_hub else [stack.account],
        "region": None if stack.is_hub else [stack.region],
        "table": None,
        "team": None,
        "incident": None,
    }


def find_unmatchable_key(policy: Mapping[str, Any], attributes: AttributeValues) -> str | None:
    """Return the first key of `policy` that no message can satisfy, or None.

    An unknown operator counts as a match.
    """
    for key, conditions in policy.items():
        if key == "$or":
            can_match = any(
                find_unmatchable_key(alternative, attributes) is None for alternative in conditions
            )
        elif key in attributes:
            can_match = any(_can_condition_match(condition, attributes[key]) for condition in conditions)
        else:
            can_match = {"exists": False} in conditions
        if not can_match:
            return key
    return None


def _can_condition_match(condition: object, values: Collection[str] | None) -> bool:
    match condition:
        case int() | float() | None | {"numeric": _} | {"cidr": _}:
            return False  # every attribute is a string, including the account id
        case _:
            return values is None or any(_matches_condition(condition, value) for value in values)


def _matches_condition(condition: object, value: str) -> bool:
    match condition:
        case str():
            return value == condition
        case {"prefix": str(prefix)}:
            return value.startswith(prefix)
        case {"suffix": str(suffix)}:
            return value.endswith(suffix)
        case {"equals-ignore-case": str(text)}:
            return value.lower() == text.lower()
        case {"wildcard": str(pattern)}:
            return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), value))
        case {"anything-but": list(excluded)}:
            return value not in excluded
        case {"anything-but": str() | {"prefix": str()} | {"suffix": str()} as excluded}:
            return not _matches_condition(excluded, value)
        case _:
            return True
