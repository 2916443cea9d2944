"""Identifies the DynamoDB operation that failed."""

import re

from throttle_doctor.explain.signatures import compile_phrase, find_captures
from throttle_doctor.model.limits import OPERATIONS, PARTIQL_OPERATIONS, Direction

_DIRECTION_BY_OPERATION = {name: direction for direction, names in OPERATIONS.items() for name in names}
DATA_OPERATIONS = (*_DIRECTION_BY_OPERATION, *PARTIQL_OPERATIONS, "SearchVectors")
CONTROL_OPERATIONS = (
    *("CreateTable", "DeleteTable", "DescribeTable", "UpdateTable", "ListTables", "DescribeLimits"),
    *("DescribeTimeToLive", "UpdateTimeToLive", "DescribeContinuousBackups", "UpdateContinuousBackups"),
    *("TagResource", "UntagResource", "ListTagsOfResource", "DescribeEndpoints"),
    *("CreateBackup", "DeleteBackup", "DescribeBackup", "ListBackups"),
    *("RestoreTableFromBackup", "RestoreTableToPointInTime"),
    *("ExportTableToPointInTime", "DescribeExport", "ListExports"),
    *("ImportTable", "DescribeImport", "ListImports"),
    *("CreateGlobalTable", "DescribeGlobalTable", "UpdateGlobalTable", "ListGlobalTables"),
    *("DescribeGlobalTableSettings", "UpdateGlobalTableSettings"),
    *("DescribeTableReplicaAutoScaling", "UpdateTableReplicaAutoScaling"),
    *("DescribeContributorInsights", "UpdateContributorInsights", "ListContributorInsights"),
    *("DescribeKinesisStreamingDestination", "UpdateKinesisStreamingDestination"),
    *("EnableKinesisStreamingDestination", "DisableKinesisStreamingDestination"),
    *("GetResourcePolicy", "PutResourcePolicy", "DeleteResourcePolicy"),
)
_OPERATION_BY_LOWERCASE_NAME = {name.lower(): name for name in (*DATA_OPERATIONS, *CONTROL_OPERATIONS)}

# An SDK message or CloudTrail field that states the operation, for any service.
_EXPLICIT_OPERATION_PATTERNS = (  # Separate patterns: `re` is much faster if one starts with a literal.
    compile_phrase(r"calling the ([a-z\d]+?) operation"),
    compile_phrase(r"operation error [a-z\d\s-]{2,40}: ([a-z\d]+),"),
    compile_phrase(r"dynamodb: ([a-z]+), failed to get rate"),
    compile_phrase(r"error executing \W{1,2}([a-z\d]+)\W{1,2} on"),
    compile_phrase(r"eventname\W{2,8}([a-z\d]+)"),
)
# A client's stack frame, PynamoDB's message or an application's log field that may name the operation.
_OPERATION_HINT = re.compile(
    r"(?:dynamodb|dax)(?:async|enhanced){0,2}(?:client|table|index)[.:$]{1,2}"
    r"(?:do|execute)?([a-z]+?)(?:async)?[(\s]"
    r"|failed to (?:((?:put|get|update|delete|batch write|batch get) item)s?|(query) items|(scan) table):"
    r"|(?:operation(?:_?name)?|action|method|command|op)[\"'\s]{0,3}[:=][\"'\s]{1,4}([a-z_]+?)(?:command)?\b"
)
_OPERATION_NAME = re.compile(
    r"(?<![\w.$])(?:(?:(?:Put|Get|Update|Delete|BatchGet|BatchWrite)Item|Transact(?:Get|Write)Items)"
    r"|(?:Query|Scan)(?=Error|Command)|BatchWrite(?=Error)|BatchGet(?=Error)"
    rf"|(?<!with the )(?:{'|'.join(CONTROL_OPERATIONS)})\b(?! API))"
)


def find_operation(text: str, lowercase_text: str) -> str | None:
    """Return the DynamoDB operation that failed, or None unless `text` names exactly one."""
    names = find_explicit_operations(lowercase_text)
    if not names:
        hinted_names = {
            name.replace("_", "").replace(" ", "") for name in find_captures(_OPERATION_HINT, lowercase_text)
        }
        names = hinted_names & _OPERATION_BY_LOWERCASE_NAME.keys()
        if not any(marker in text for marker in ("Query", ".query(", "query items")):
            names.discard("query")  # Probably a GraphQL operation.
    if not names:
        mentioned_names = {name.lower() for name in _OPERATION_NAME.findall(text)}
        names = {name if name in _OPERATION_BY_LOWERCASE_NAME else f"{name}item" for name in mentioned_names}
    operations = [
        _OPERATION_BY_LOWERCASE_NAME[name] for name in names if name in _OPERATION_BY_LOWERCASE_NAME
    ]
    return operations[0] if len(operations) == 1 else None


def get_operation_direction(operation: str | None) -> Direction | None:
    return _DIRECTION_BY_OPERATION.get(operation or "")


def find_explicit_operations(lowercase_text: str) -> set[str]:
    """Return the lowercase names of the operations that the text states explicitly, for any service."""
    return {name for pattern in _EXPLICIT_OPERATION_PATTERNS for name in pattern.findall(lowercase_text)}


def is_dynamodb_operation(operation: str) -> bool:
    return operation in _OPERATION_BY_LOWERCASE_NAME
