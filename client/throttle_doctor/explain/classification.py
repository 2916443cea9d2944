"""Classifies one error text: the limit, direction and resource that it identifies."""

import re
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from throttle_doctor.explain.customer_data import CustomerDataFilter
from throttle_doctor.explain.frames import StackFrame, find_application_frame
from throttle_doctor.explain.normalization import normalize_text
from throttle_doctor.explain.operations import CONTROL_OPERATIONS, find_operation, get_operation_direction
from throttle_doctor.explain.resources import (
    TABLE_ARN_PREFIX,
    ResourceLocation,
    extract_name,
    find_dax_cluster,
    find_location,
    parse_location,
)
from throttle_doctor.explain.sdks import detect_sdk
from throttle_doctor.explain.service import SourceService, detect_service
from throttle_doctor.explain.signatures import (
    ERROR_CODE,
    ERROR_MESSAGE,
    STATEMENT_ERROR_CODE,
    THROTTLING_REASON,
    ErrorSignature,
    compile_phrase,
    find_library_signature,
    fold_case,
    get_message_signature,
)
from throttle_doctor.explain.timestamps import find_leading_timestamp, find_timestamp
from throttle_doctor.model.limits import READ, REASON_SUFFIX, TABLE_NAME_PATTERN, WRITE, Direction, Limit
from throttle_doctor.model.rejected_updates import parse_next_decrease_time, parse_rejection_reason
from throttle_doctor.model.scaling import RejectionReason


class NonTableLimit(StrEnum):
    """A limit that does not involve a table's capacity, and that `diagnose` therefore does not report."""

    CONTROL_PLANE = "control_plane"
    DAX = "dax"
    RETRY_QUOTA = "retry_quota"


if TYPE_CHECKING:
    IdentifiedLimit = Limit | NonTableLimit
else:  # The same values as a Literal, because msgspec cannot generate a JSON Schema for a union of enums.
    IdentifiedLimit = Literal[*(limit.value for limit in (*Limit, *NonTableLimit))]

_LIMIT_BY_REASON_SUFFIX = {suffix.lower(): limit for limit, suffix in REASON_SUFFIX.items()}
# The other messages do not identify a limit: DynamoDB also sends the provisioned throughput message for a hot
# key, and the hot key message for a steep traffic ramp.
_LIMIT_BY_SIGNATURE: dict[ErrorSignature, IdentifiedLimit] = {
    ErrorSignature.ON_DEMAND_MAX: Limit.ON_DEMAND_MAX,
    ErrorSignature.ACCOUNT: Limit.ACCOUNT,
    ErrorSignature.CONTROL_PLANE: NonTableLimit.CONTROL_PLANE,
    ErrorSignature.RETRY_QUOTA: NonTableLimit.RETRY_QUOTA,
}
_DIRECTION_BY_BATCH_SIGNATURE = {
    ErrorSignature.UNPROCESSED_ITEMS: WRITE,
    ErrorSignature.UNPROCESSED_KEYS: READ,
}

_CANCELLED_TRANSACTION = compile_phrase(
    r"cancellation_? reasons.{0,4000}?(?:throttlingerror|provisionedthroughputexceeded(?!exception))"
)
_STATEMENT_CONTEXT = re.compile(r"error\W{1,8}(?:code|message)|statement")
# DynamoDB's message, which DAX also sends.
_ALLOWED_THROUGHPUT = compile_phrase("rate of requests exceeds the allowed throughput")
_RETRY_QUOTA = compile_phrase("retry quota exceeded")
_UNPROCESSED_FIELD = re.compile(r"unprocessed_?(items|keys)[\"'\s:=>]{1,8}(?:some\()?(?:\{|map\[)(?! ?[]}])")
_BRACKET_OR_WORD = re.compile(r"[][{}]|[a-z\d_.-]+")
_UNPROCESSED_TABLE = re.compile(
    rf"({TABLE_NAME_PATTERN}+)"
    r"[\"'\s:=>]{1,8}(?:\[ ?(?:\{|\[object|\[array|writerequest|#<)|\[array"
    r"|\{[\"'\s]{0,3}(?:keys|consistentread|projectionexpression)|keysandattributes|\[object)"
)
# Retry settings, zero counters and class loader errors mention an error code without it having occurred.
_NON_ERROR_MENTION = re.compile(
    r"errorequals|retry(?:able|ing)?[\s_-]?(?:on\b|errors|(?:error[\s_-]?)?codes|exceptions)|noclassdef"
    r"|classnotfound|(?:exception|exceeded)s?(?:[\"']?\}|[\"']?\s?[:=]|[\s_]count[:=])\s?0(?![\w.])"
)
# Also a ThrottlingException, but for changing one setting twice within 15 seconds.
_COOLDOWN = compile_phrase("modified within the previous")
_SCALING_DIRECTION = re.compile(r"set(?:ting)? (read|write) capacity units")


class ThrottleMatch(Struct, frozen=True):
    limit: IdentifiedLimit
    direction: Direction | None
    location: ResourceLocation
    signature: ErrorSignature
    on_index: bool = False  # May be True even if the index is not named.


class ParsedError(Struct, frozen=True):
    """One classified error, with one entry in `throttles` for each throttling reason that it lists."""

    throttles: frozenset[ThrottleMatch]
    operation: str | None
    sdk: str | None
    frame: StackFrame | None
    timestamp: datetime | None  # Naive if the log gives no time zone.
    # Set for an error in the response to a transaction or a PartiQL batch.
    partial_failure: ErrorSignature | None
    next_decrease_at: datetime | None


class UnrelatedError(StrEnum):
    """Why an error that resembles DynamoDB throttling is not counted as such."""

    OTHER_SERVICE = "other_service"
    UNSTATED_SERVICE = "unstated_service"
    REJECTED_INCREASE = "refused_increase"


def classify_error(
    raw_text: str, entry_prefix: str, may_be_wrapped: bool
) -> ParsedError | UnrelatedError | None:
    """Classify `raw_text` as throttling or as an unrelated error. Return None if it is neither.

    `entry_prefix` is the start of the enclosing log entry, and supplies the timestamp if `raw_text` has none.
    """
    text = normalize_text(raw_text, may_be_wrapped)
    lowercase_text = fold_case(text)
    data_filter = CustomerDataFilter(text, lowercase_text)
    rejection_reason = RejectionReason.OTHER
    if "decrease" in lowercase_text or "account" in lowercase_text:
        # Unwrapping may drop the space between two words, so also search `raw_text`.
        rejection_reason = parse_rejection_reason(f"{text} {' '.join(raw_text.split())}")
    if rejection_reason in (RejectionReason.TABLE_QUOTA, RejectionReason.ACCOUNT_QUOTA):
        return UnrelatedError.REJECTED_INCREASE

    operation = find_operation(text, lowercase_text)
    partial_failure = _find_partial_failure(lowercase_text)
    is_rejected_decrease = rejection_reason is RejectionReason.DECREASE_QUOTA
    throttles: set[ThrottleMatch] | UnrelatedError
    if is_rejected_decrease:
        throttles = _parse_rejected_decrease(text, lowercase_text, data_filter)
    else:
        throttles = (
            _parse_throttling_reasons(text, lowercase_text, data_filter)
            or _parse_unprocessed_batch(text, lowercase_text, data_filter)
            or _parse_error_message(text, lowercase_text, data_filter, operation, partial_failure)
        )
    if isinstance(throttles, UnrelatedError):
        return throttles
    if not throttles:
        return None
    timestamp = find_timestamp(lowercase_text, data_filter)
    if timestamp is None:
        timestamp = find_leading_timestamp(fold_case(normalize_text(entry_prefix, may_be_wrapped)))
    return ParsedError(
        throttles=frozenset(throttles),
        operation=operation,
        sdk=detect_sdk(lowercase_text),
        frame=find_application_frame(text, lowercase_text, data_filter),
        timestamp=timestamp,
        partial_failure=partial_failure,
        next_decrease_at=parse_next_decrease_time(text) if is_rejected_decrease else None,
    )


def _find_partial_failure(lowercase_text: str) -> ErrorSignature | None:
    if "cancellation" in lowercase_text:
        return ErrorSignature.CANCELLED_TRANSACTION if _CANCELLED_TRANSACTION.search(lowercase_text) else None
    code = STATEMENT_ERROR_CODE.search(lowercase_text)
    if not code or code[1] == "requestlimitexceeded":  # An exception also has this code.
        return None
    return ErrorSignature.STATEMENT_ERROR if _STATEMENT_CONTEXT.search(lowercase_text) else None


def _parse_rejected_decrease(
    text: str, lowercase_text: str, data_filter: CustomerDataFilter
) -> set[ThrottleMatch]:
    direction_match = _SCALING_DIRECTION.search(lowercase_text)
    direction = Direction(direction_match[1]) if direction_match else None
    location = find_location(text, lowercase_text, data_filter)
    return {ThrottleMatch(Limit.DECREASE_QUOTA, direction, location, ErrorSignature.DECREASE_QUOTA)}


def _parse_throttling_reasons(
    text: str, lowercase_text: str, data_filter: CustomerDataFilter
) -> set[ThrottleMatch]:
    reasons = (
        list(THROTTLING_REASON.finditer(lowercase_text))
        if "read" in lowercase_text or "write" in lowercase_text
        else []
    )
    if not reasons:
        return set()
    # A reason's resource is in the same object: after the reason, unless the logger reversed the fields.
    boundaries = [0, *(boundary for reason in reasons for boundary in reason.span()), len(lowercase_text)]
    gaps = list(zip(boundaries[::2], boundaries[1::2], strict=True))
    preceding_arns = [_find_preceding_arn(lowercase_text, data_filter, *gap) for gap in gaps[:-1]]
    following_arns = [_find_following_arn(lowercase_text, data_filter, *gap) for gap in gaps[1:]]
    arns = preceding_arns if preceding_arns[0] and not following_arns[-1] else following_arns
    default_location = ResourceLocation() if any(arns) else find_location(text, lowercase_text, data_filter)
    throttles = {
        ThrottleMatch(
            _LIMIT_BY_REASON_SUFFIX.get(reason[3], Limit.UNKNOWN),
            Direction(reason[2]),
            parse_location(text, lowercase_text, arn) if arn else default_location,
            ErrorSignature.REASON,
            on_index=reason[1] == "index",
        )
        for reason, arn in zip(reasons, arns, strict=True)
    }
    # An application may repeat the reason in its own message, without the resource.
    located_keys = {
        (throttle.limit, throttle.direction, throttle.on_index)
        for throttle in throttles
        if throttle.location.table
    }
    return {
        throttle
        for throttle in throttles
        if throttle.location.table
        or (throttle.limit, throttle.direction, throttle.on_index) not in located_keys
    }


def _find_following_arn(
    lowercase_text: str, data_filter: CustomerDataFilter, start: int, end: int
) -> re.Match[str] | None:
    closing_brace = lowercase_text.find("}", start, end)
    arns = TABLE_ARN_PREFIX.finditer(lowercase_text, start, end if closing_brace < 0 else closing_brace)
    return next(data_filter.filter_matches(arns), None)


def _find_preceding_arn(
    lowercase_text: str, data_filter: CustomerDataFilter, start: int, end: int
) -> re.Match[str] | None:
    object_start = max(start, lowercase_text.rfind("{", start, end))
    arns = list(data_filter.filter_matches(TABLE_ARN_PREFIX.finditer(lowercase_text, object_start, end)))
    return arns[-1] if arns else None


def _parse_unprocessed_batch(
    text: str, lowercase_text: str, data_filter: CustomerDataFilter
) -> set[ThrottleMatch]:
    """Return a match for each table with unprocessed items or keys in a partly throttled batch's response."""
    if "unprocessed" not in lowercase_text or ERROR_MESSAGE.search(lowercase_text):
        return set()
    batch = next(data_filter.filter_matches(_UNPROCESSED_FIELD.finditer(lowercase_text)), None)
    if not batch:
        return set()
    signature = ErrorSignature.UNPROCESSED_ITEMS if batch[1] == "items" else ErrorSignature.UNPROCESSED_KEYS
    direction = _DIRECTION_BY_BATCH_SIGNATURE[signature]
    depth, throttles = 0, set()
    for token in _BRACKET_OR_WORD.finditer(lowercase_text, batch.end()):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth < 0:
            break
        if depth == 0 and (table := _UNPROCESSED_TABLE.match(lowercase_text, token.start())):
            location = ResourceLocation(extract_name(text, table, 1))
            throttles.add(ThrottleMatch(Limit.UNKNOWN, direction, location, signature))
    return throttles


def _parse_error_message(
    text: str,
    lowercase_text: str,
    data_filter: CustomerDataFilter,
    operation: str | None,
    partial_failure: ErrorSignature | None,
) -> set[ThrottleMatch] | UnrelatedError:
    signature = _find_dynamodb_signature(lowercase_text, partial_failure)
    if not signature:
        signature = _find_generic_signature(lowercase_text)
        if not signature:
            return set()
        service = detect_service(lowercase_text, operation)
        if service is SourceService.OTHER:
            return UnrelatedError.OTHER_SERVICE
        if service is SourceService.UNKNOWN and not _ALLOWED_THROUGHPUT.search(lowercase_text):
            return UnrelatedError.UNSTATED_SERVICE
        if service is SourceService.DAX and signature is not ErrorSignature.RETRY_QUOTA:
            cluster = find_dax_cluster(lowercase_text, data_filter)
            return {ThrottleMatch(NonTableLimit.DAX, get_operation_direction(operation), cluster, signature)}

    limit = _identify_limit(signature, lowercase_text, operation)
    direction = _DIRECTION_BY_BATCH_SIGNATURE.get(signature) or get_operation_direction(operation)
    return {
        ThrottleMatch(
            limit,
            None if limit is NonTableLimit.CONTROL_PLANE else direction,
            find_location(text, lowercase_text, data_filter),
            signature,
            on_index=signature in (ErrorSignature.PROVISIONED_INDEX, ErrorSignature.ON_DEMAND_INDEX),
        )
    }


def _find_dynamodb_signature(
    lowercase_text: str, partial_failure: ErrorSignature | None
) -> ErrorSignature | None:
    """Return a signature that is unique to DynamoDB, or None."""
    for signature in map(get_message_signature, ERROR_MESSAGE.finditer(lowercase_text)):
        if signature is not ErrorSignature.REQUEST_RATE:
            return signature
    if partial_failure is ErrorSignature.CANCELLED_TRANSACTION:
        return partial_failure
    return find_library_signature(lowercase_text)


def _find_generic_signature(lowercase_text: str) -> ErrorSignature | None:
    """Return a signature that any AWS service may produce, or None."""
    if ERROR_MESSAGE.search(lowercase_text):
        return ErrorSignature.REQUEST_RATE
    if (
        ERROR_CODE.search(lowercase_text)
        and not _NON_ERROR_MENTION.search(lowercase_text)
        and not _COOLDOWN.search(lowercase_text)
    ):
        return ErrorSignature.ERROR_CODE
    return ErrorSignature.RETRY_QUOTA if _RETRY_QUOTA.search(lowercase_text) else None


def _identify_limit(signature: ErrorSignature, lowercase_text: str, operation: str | None) -> IdentifiedLimit:
    if signature in _LIMIT_BY_SIGNATURE:
        return _LIMIT_BY_SIGNATURE[signature]
    if signature not in (ErrorSignature.REQUEST_RATE, ErrorSignature.ERROR_CODE):
        return Limit.UNKNOWN
    if operation in CONTROL_OPERATIONS:
        return NonTableLimit.CONTROL_PLANE
    if "requestlimitexceeded" in lowercase_text:  # The only code that DynamoDB uses for a single limit.
        return Limit.ACCOUNT
    is_generic_rate_error = (
        not operation and "rate exceeded" in lowercase_text and "provisionedthroughput" not in lowercase_text
    )
    return NonTableLimit.CONTROL_PLANE if is_generic_rate_error else Limit.UNKNOWN
