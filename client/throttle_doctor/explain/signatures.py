"""The error codes and messages that identify throttling: DynamoDB's own, and those of some libraries.

Every SDK passes DynamoDB's on unchanged. All patterns expect text returned by `fold_case`.
"""

import re
from enum import StrEnum
from typing import NamedTuple


class ErrorSignature(StrEnum):
    """The message, code or field that identifies an error as throttling."""

    REASON = "reason"
    PROVISIONED_TABLE = "provisioned_table_message"
    PROVISIONED_INDEX = "provisioned_index_message"
    ON_DEMAND_TABLE = "on_demand_table_message"
    ON_DEMAND_INDEX = "on_demand_index_message"
    ON_DEMAND_MAX = "on_demand_max_message"
    ACCOUNT = "account_message"
    CONTROL_PLANE = "control_plane_message"
    DECREASE_QUOTA = "decrease_quota_message"
    REQUEST_RATE = "request_rate_message"
    ERROR_CODE = "error_code"
    LIBRARY_MESSAGE = "library_wording"
    RETRY_QUOTA = "retry_quota_message"
    CANCELLED_TRANSACTION = "cancelled_transaction"
    STATEMENT_ERROR = "statement_error"
    UNPROCESSED_ITEMS = "unprocessed_items"
    UNPROCESSED_KEYS = "unprocessed_keys"


def fold_case(text: str) -> str:
    """Return `text` as lowercase ASCII of the same length, so that a position is valid in both.

    Matching the result is much faster than `re.IGNORECASE`.
    """
    return text.encode("ascii", "replace").lower().decode()


def compile_phrase(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` so that each space also matches a line break, or a space lost to line wrapping."""
    return re.compile(pattern.replace(" ", r"\s{0,40}+"))


def find_captures(pattern: re.Pattern[str], lowercase_text: str) -> set[str]:
    """Return the captured text of each match of `pattern`, whose alternatives have one group each."""
    return {match[match.lastindex or 0] for match in pattern.finditer(lowercase_text)}


# Only the text near an anchor is parsed. Each pattern starts with a literal, which `re` finds very fast.
# A long message has several anchors, because line wrapping may split one.
_ANCHORS = (
    compile_phrase(r"throughput (?:exce(?:ed|ption)|for|decreases|can be decreased)"),
    compile_phrase(r"throttling(?:ex|error|reason)"),
    compile_phrase(
        r"exceed(?:(?<=limitexceed)|(?<=(?:rate|\swas|\syou)\sexceed)|s the (?:allowed|current|maximum on)"
        r"|(?<=retry\squota\sexceed)|(?<=retry_attempts\sexceed))"
    ),
    compile_phrase(r"plane requests"),
    compile_phrase(r"of (?:control plane|configured provisioned)"),
    # A batch's unprocessed items, as a list or a count. An empty list is normal, and must not match.
    compile_phrase(
        r"unprocessed(?:_?(?:items|keys)\W{1,12}(?:some\W+|map\W+)?[\w.-]{3,255}\W{0,8}[\[{]"
        r"|(?<=\d\sunprocessed)|-(?:reads|writes|items)|[\s_]?(?:item|key)[a-z\s_]{0,7}\W{1,4}[1-9])"
    ),
)

# More specific patterns come first. Every service sends "Rate exceeded"; the others are unique to DynamoDB.
_MESSAGES = (
    (ErrorSignature.PROVISIONED_INDEX, "provisioned throughput for (?:one or more global|the index was)"),
    (ErrorSignature.PROVISIONED_TABLE, "provisioned throughput for the table was"),
    (ErrorSignature.PROVISIONED_TABLE, r"level of configured provisioned[a-z\s]{0,28}+\.\.\."),  # Truncated.
    (ErrorSignature.PROVISIONED_TABLE, "maximum allowed provisioned throughput"),
    (ErrorSignature.ON_DEMAND_INDEX, "throughput exceeds the current capacity for one or more"),
    (ErrorSignature.ON_DEMAND_TABLE, "throughput exceeds the current capacity(?! f)"),
    (ErrorSignature.ON_DEMAND_MAX, "throughput exceeds the maximum on-?demand throughput"),
    (ErrorSignature.ACCOUNT, "throughput exceeds the current throughput (?:limit|quota)"),
    (ErrorSignature.CONTROL_PLANE, "rate of control plane requests"),
    (ErrorSignature.REQUEST_RATE, "rate of requests exceeds the allowed throughput"),
    (ErrorSignature.REQUEST_RATE, "rate exceeded"),
)
ERROR_MESSAGE = compile_phrase("|".join(f"{text}()" for _, text in _MESSAGES))

# The API types a reason as a free-form string, so this also matches reasons that AWS adds later.
THROTTLING_REASON = re.compile(r"(table|index)(read|write)([a-z]{3,60}?exceeded)")
ERROR_CODE = re.compile(r"provisionedthroughputexceeded|throttling(?:exception|error)|requestlimitexceeded")
# A PartiQL batch succeeds, and returns one of these codes instead of a throttled statement's result.
STATEMENT_ERROR_CODE = re.compile(
    r"code\W+(?:some\W+)?(throttlingerror|(?:provisionedthroughput|requestlimit)exceeded)\b"
)


def find_anchors(lowercase_text: str) -> list[int]:
    """Return the sorted positions of the keywords that may belong to a throttling error."""
    return sorted(match.start() for anchor in _ANCHORS for match in anchor.finditer(lowercase_text))


def get_message_signature(message: re.Match[str]) -> ErrorSignature:
    """Return the signature of `message`, which is a match of `ERROR_MESSAGE`."""
    return _MESSAGES[(message.lastindex or 0) - 1][0]


class _LibraryMessage(NamedTuple):
    """A message with which a library replaces DynamoDB's throttling error."""

    pattern: re.Pattern[str]
    signature: ErrorSignature
    needs_context: bool = False  # The text is generic, so the entry must also match `_DYNAMODB_CONTEXT`.


def _compile_unprocessed_count(noun_pattern: str) -> re.Pattern[str]:
    """Compile a pattern for a nonzero count, such as "12 unprocessed items" or "UnprocessedItems: 12"."""
    name = rf"unprocessed[\s_]?{noun_pattern}"
    return re.compile(rf"(?<![\w.])[1-9]\d* {name}|{name}(?:[\s_]?count)?[\"']?\s?[:=]\s?[1-9]")


# Each message must also match one of `_ANCHORS`, or it is never parsed.
_LIBRARY_MESSAGES = (
    # PynamoDB, after it exhausts its retries for a batch's unprocessed items.
    _LibraryMessage(
        compile_phrase("batch write items: max_retry_attempts exceeded"), ErrorSignature.UNPROCESSED_ITEMS
    ),
    # The DynamoDB journal of Akka and Pekko.
    _LibraryMessage(compile_phrase("at=unprocessed-(?:writes|items)"), ErrorSignature.UNPROCESSED_ITEMS),
    _LibraryMessage(compile_phrase("at=unprocessed-reads"), ErrorSignature.UNPROCESSED_KEYS),
    # delta-rs, for its lock table.
    _LibraryMessage(compile_phrase("provisioned table throughput exceeded"), ErrorSignature.LIBRARY_MESSAGE),
    # The Kinesis Client Library, for its lease table.
    _LibraryMessage(
        compile_phrase(r"leases\.exceptions\.provisionedthroughputexception(?::|$| at )"),
        ErrorSignature.LIBRARY_MESSAGE,
    ),
    _LibraryMessage(
        _compile_unprocessed_count("items?"), ErrorSignature.UNPROCESSED_ITEMS, needs_context=True
    ),
    _LibraryMessage(_compile_unprocessed_count("keys?"), ErrorSignature.UNPROCESSED_KEYS, needs_context=True),
)
_DYNAMODB_CONTEXT = re.compile(r"dynamo|batch_?(?:write|get)")


def find_library_signature(lowercase_text: str) -> ErrorSignature | None:
    for message in _LIBRARY_MESSAGES:
        if message.pattern.search(lowercase_text) and (
            not message.needs_context or _DYNAMODB_CONTEXT.search(lowercase_text)
        ):
            return message.signature
    return None
