"""Builds notes and possible causes for each limit, reusing the advice in the cause catalog."""

from collections.abc import Sequence

from msgspec import Struct

from throttle_doctor.diagnosis.causes.catalog import CAUSES
from throttle_doctor.explain.aggregation import ThrottleGroup
from throttle_doctor.explain.classification import IdentifiedLimit, NonTableLimit
from throttle_doctor.explain.sdks import ANY_SDK, SDKS, Sdk
from throttle_doctor.explain.signatures import ErrorSignature
from throttle_doctor.model.limits import WRITE, Limit


class PossibleCause(Struct, frozen=True):
    """A cause that is consistent with the error text. Only metrics can distinguish between several."""

    id: str
    meaning: str
    fix: str
    will_not_help: tuple[str, ...]


class Guidance(Struct, frozen=True):
    limit: IdentifiedLimit
    notes: tuple[str, ...]
    causes: tuple[PossibleCause, ...]


# `diagnose` reads a table's metrics, so the cause catalog has no entry for these limits.
_TEXT_ONLY_CAUSES: dict[IdentifiedLimit, PossibleCause] = {
    NonTableLimit.CONTROL_PLANE: PossibleCause(
        NonTableLimit.CONTROL_PLANE,
        "The account called DynamoDB's management operations too fast. Reads and writes of items are not "
        "counted against this limit.",
        "Retry with backoff and jitter, and make fewer calls at once: lower Terraform's -parallelism, chain "
        "tables with DependsOn in CloudFormation, and cache DescribeTable instead of calling it per request.",
        ("More capacity, on-demand mode or any other table setting.",),
    ),
    NonTableLimit.DAX: PossibleCause(
        NonTableLimit.DAX,
        "DAX refuses requests when a node is too busy, and they never reach the table. CloudWatch counts "
        "them as ThrottledRequestCount in AWS/DAX, and no table's metrics show them.",
        "Check the nodes' CPUUtilization. For reads that hit the cache, add nodes. Writes all go through "
        "the primary node, so they need a new cluster with larger nodes, or to go straight to the table.",
        ("More capacity on the table.", "More nodes, if the load is writes."),
    ),
    NonTableLimit.RETRY_QUOTA: PossibleCause(
        NonTableLimit.RETRY_QUOTA,
        "The SDK for Go stopped retrying, because the client's own retry budget ran out. That follows many "
        "retried errors of any kind, and hides which: throttles, timeouts or broken connections.",
        "Run diagnose to see whether they were throttles. To see the errors themselves, give the retryer "
        "another rate limiter: retry.NewStandard(func(o *retry.StandardOptions) { o.RateLimiter = "
        "ratelimit.None }). The client will then send more retries.",
        ("A higher MaxAttempts: it spends the budget sooner.", "More capacity, unless a table throttled."),
    ),
    Limit.UNKNOWN: PossibleCause(
        "reason_missing",
        "DynamoDB has four limits, and the fix for one wastes money on another.",
        "Find the limit first: diagnose reads it from CloudWatch, even after the event.",
        ("Buying capacity on the strength of the message: it does nothing for a hot key or a cap.",),
    ),
}

_NOTES_BY_SIGNATURE = {
    ErrorSignature.PROVISIONED_TABLE: (
        "The message points to a provisioned table, but DynamoDB also sends it for a hot key and for reads "
        "of an index, so it does not prove that the table lacks capacity."
    ),
    ErrorSignature.PROVISIONED_INDEX: (
        "The message blames an index of a provisioned table. It does not say which, nor whether the index "
        "lacks capacity or has a hot key."
    ),
    ErrorSignature.ON_DEMAND_TABLE: (
        'The message points to an on-demand table. "Check if you have a hot key" is in every such message, '
        "and traffic that rose too fast gets it too."
    ),
    ErrorSignature.ON_DEMAND_INDEX: (
        "The message blames an index of an on-demand table. It does not say which, nor whether a key is hot, "
        "traffic rose too fast, or the index is at the maximum that its owner set. In the last case it is "
        "not scaling, whatever the message says."
    ),
    ErrorSignature.REQUEST_RATE: "The message says only that requests came too fast.",
    ErrorSignature.ERROR_CODE: "The error code alone does not identify the limit.",
    ErrorSignature.LIBRARY_MESSAGE: (
        "A library put the error in its own words, which do not identify the limit."
    ),
    ErrorSignature.REASON: "The text has a throttling reason that this release does not know.",
    ErrorSignature.CANCELLED_TRANSACTION: (
        "One throttled item cancels a whole transaction, and DynamoDB gives no throttling reason for it. A "
        "transaction uses twice the capacity of the same plain requests."
    ),
    ErrorSignature.STATEMENT_ERROR: (
        "A PartiQL batch succeeded, but some of its statements were throttled. Their errors have no "
        "throttling reason to log, and SDKs do not retry them. Send those statements again, with backoff."
    ),
    ErrorSignature.UNPROCESSED_ITEMS: (
        "A batch succeeded but left items unwritten, which nearly always means throttling. They are lost "
        "unless the caller sends UnprocessedItems again, with backoff."
    ),
    ErrorSignature.UNPROCESSED_KEYS: (
        "A batch succeeded but left keys unread. Throttling does that, and so does a response that reaches "
        "16 MB. Ask for UnprocessedKeys again, with backoff."
    ),
}
_BACK_PRESSURE_NOTE = (
    "When an index cannot keep up, DynamoDB refuses writes to its table. Fix the index: more capacity on "
    "the table will not help."
)
# Errors with these signatures have no further throttling reason to log.
_SIGNATURES_WITHOUT_REASON = {
    ErrorSignature.CANCELLED_TRANSACTION,
    ErrorSignature.STATEMENT_ERROR,
    ErrorSignature.UNPROCESSED_ITEMS,
    ErrorSignature.UNPROCESSED_KEYS,
    ErrorSignature.LIBRARY_MESSAGE,
    ErrorSignature.REASON,
}


def build_guidance(groups: Sequence[ThrottleGroup]) -> list[Guidance]:
    """Return one `Guidance` for each distinct limit, in the order of `groups`."""
    return [
        Guidance(
            limit,
            _build_notes(limit, [group for group in groups if group.limit == limit]),
            _list_possible_causes(limit),
        )
        for limit in dict.fromkeys(group.limit for group in groups)
    ]


def _build_notes(limit: IdentifiedLimit, groups: Sequence[ThrottleGroup]) -> tuple[str, ...]:
    signatures = {signature for group in groups for signature in group.signs}
    notes = [
        note
        for signature, note in _NOTES_BY_SIGNATURE.items()
        if signature in signatures and limit is Limit.UNKNOWN
    ]
    has_index_write_throttles = any(group.on_index and group.direction is WRITE for group in groups)
    if has_index_write_throttles and limit is not Limit.DECREASE_QUOTA:
        notes.append(_BACK_PRESSURE_NOTE)
    return tuple(notes)


def _list_possible_causes(limit: IdentifiedLimit) -> tuple[PossibleCause, ...]:
    if limit in _TEXT_ONLY_CAUSES:
        return (_TEXT_ONLY_CAUSES[limit],)
    return tuple(
        PossibleCause(cause.id, cause.meaning, cause.fix, cause.will_not_help)
        for cause in CAUSES
        if cause.limit == limit
    )


def find_sdks_omitting_reason(groups: Sequence[ThrottleGroup]) -> list[Sdk]:
    """Return the SDKs whose errors in `groups` would identify the limit if the reason were logged."""
    groups_missing_reason = [
        group for group in groups if group.limit is Limit.UNKNOWN and not _is_reason_unavailable(group)
    ]
    sdk_ids = {sdk for group in groups_missing_reason for sdk in group.sdks or [ANY_SDK.id]}
    return [sdk for sdk in (*SDKS, ANY_SDK) if sdk.id in sdk_ids]


def _is_reason_unavailable(group: ThrottleGroup) -> bool:
    return not _SIGNATURES_WITHOUT_REASON.isdisjoint(group.signs)
