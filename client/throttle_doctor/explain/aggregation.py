"""Counts the throttling errors in logs, grouped by limit, direction and resource."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo

from msgspec import Struct, field

from throttle_doctor.errors import BadInput
from throttle_doctor.explain.classification import (
    IdentifiedLimit,
    NonTableLimit,
    ParsedError,
    ThrottleMatch,
    UnrelatedError,
    classify_error,
)
from throttle_doctor.explain.exports.segments import iter_segments
from throttle_doctor.explain.extraction import iter_error_texts
from throttle_doctor.explain.frames import StackFrame
from throttle_doctor.explain.resources import ResourceLocation
from throttle_doctor.explain.signatures import ErrorSignature
from throttle_doctor.formatting import format_number
from throttle_doctor.model.limits import Direction

MAX_GROUPS = 10_000
MAX_CODE_PATHS = 50  # For each group, to bound memory.

_NON_DYNAMODB_LIMITS = (NonTableLimit.DAX, NonTableLimit.RETRY_QUOTA)


class CodePath(StackFrame, frozen=True):
    """An application stack frame, and the number of errors raised through it."""

    count: int


class ThrottleGroup(Struct, frozen=True):
    """The errors with the same limit, direction and resource. A field is None if they do not state it."""

    limit: IdentifiedLimit
    direction: Direction | None
    table: str | None
    index: str | None
    count: int
    region: str | None
    account: str | None
    arn: str | None  # The table's ARN.
    cluster: str | None  # The DAX cluster's name.
    on_index: bool  # Every error refers to an index, named or not.
    signs: tuple[ErrorSignature, ...]
    operations: tuple[str, ...]
    sdks: tuple[str, ...]
    code_paths: tuple[CodePath, ...]  # Most frequent first.
    first_at: datetime | None
    last_at: datetime | None
    next_decrease_at: datetime | None


class ErrorCounts(Struct, frozen=True):
    throttles: tuple[ThrottleGroup, ...]  # Most frequent first.
    errors: int  # Distinct errors in `throttles`. An error with two reasons is in two groups.
    related: tuple[ThrottleGroup, ...]  # Rejected before reaching DynamoDB, by DAX or by the SDK.
    look_alikes: dict[UnrelatedError, int]
    assumed_zone: str | None  # Set if any timestamp had no time zone.

    @property
    def groups(self) -> tuple[ThrottleGroup, ...]:
        return self.throttles + self.related


class _GroupBuilder(Struct):
    count: int = 0
    on_index: bool = True
    signatures: set[ErrorSignature] = field(default_factory=set)
    operations: set[str] = field(default_factory=set)
    sdks: set[str] = field(default_factory=set)
    frames: Counter[StackFrame] = field(default_factory=Counter)
    first_at: datetime | None = None
    last_at: datetime | None = None
    next_decrease_at: datetime | None = None

    def add_throttle(self, throttle: ThrottleMatch, error: ParsedError, timestamp: datetime | None) -> None:
        self.count += 1
        self.on_index &= throttle.on_index
        self.signatures.add(throttle.signature)
        if error.partial_failure:
            self.signatures.add(error.partial_failure)
        if error.operation:
            self.operations.add(error.operation)
        if error.sdk:
            self.sdks.add(error.sdk)
        if error.frame and (error.frame in self.frames or len(self.frames) < MAX_CODE_PATHS):
            self.frames[error.frame] += 1
        if timestamp:
            self.first_at = min(timestamp, self.first_at or timestamp)
            self.last_at = max(timestamp, self.last_at or timestamp)
        if next_decrease_at := error.next_decrease_at:
            self.next_decrease_at = max(next_decrease_at, self.next_decrease_at or next_decrease_at)

    def build_group(
        self, limit: IdentifiedLimit, direction: Direction | None, location: ResourceLocation
    ) -> ThrottleGroup:
        arn = f"arn:{location.partition}:dynamodb:{location.region}:{location.account}:table/{location.table}"
        return ThrottleGroup(
            limit=limit,
            direction=direction,
            table=location.table,
            index=location.index,
            count=self.count,
            region=location.region,
            account=location.account,
            arn=arn if location.table and location.region and location.account else None,
            cluster=location.cluster,
            on_index=self.on_index or location.index is not None,
            signs=tuple(signature for signature in ErrorSignature if signature in self.signatures),
            operations=tuple(sorted(self.operations)),
            sdks=tuple(sorted(self.sdks)),
            code_paths=tuple(
                CodePath(frame.file, frame.line, frame.function, count)
                for frame, count in self.frames.most_common()
            ),
            first_at=self.first_at,
            last_at=self.last_at,
            next_decrease_at=self.next_decrease_at,
        )


def count_errors(*logs: Iterable[str], zone: tzinfo = UTC) -> ErrorCounts:
    """Group and count the throttling errors in `logs`, each a plain log or an export, in chunks.

    `zone` applies to timestamps without a time zone. Raises BadInput if there are over `MAX_GROUPS` groups.
    """
    builders: dict[tuple[IdentifiedLimit, Direction | None, ResourceLocation], _GroupBuilder] = {}
    unrelated_counts: Counter[UnrelatedError] = Counter()
    error_count = 0
    assumed_zone = None
    for error, export_timestamp in _iter_errors(logs):
        if isinstance(error, UnrelatedError):
            unrelated_counts[error] += 1
            continue
        timestamp = export_timestamp or error.timestamp
        if timestamp and not timestamp.tzinfo:
            timestamp = timestamp.replace(tzinfo=zone).astimezone(UTC)
            assumed_zone = str(zone)
        throttles = {
            (throttle.limit, throttle.direction, throttle.location): throttle for throttle in error.throttles
        }
        for key, throttle in throttles.items():
            if key not in builders:
                builders[key] = _GroupBuilder()
            builders[key].add_throttle(throttle, error, timestamp)
        error_count += any(limit not in _NON_DYNAMODB_LIMITS for limit, _, _ in throttles)
        if len(builders) > MAX_GROUPS:
            raise BadInput(
                f"The text has more than {format_number(MAX_GROUPS)} different combinations of table, index "
                "and limit. Split it, or filter it to the tables that matter."
            )

    groups = sorted((builder.build_group(*key) for key, builder in builders.items()), key=_get_sort_key)
    return ErrorCounts(
        throttles=tuple(group for group in groups if group.limit not in _NON_DYNAMODB_LIMITS),
        errors=error_count,
        related=tuple(group for group in groups if group.limit in _NON_DYNAMODB_LIMITS),
        look_alikes=dict(unrelated_counts),
        assumed_zone=assumed_zone,
    )


def _iter_errors(
    logs: Iterable[Iterable[str]],
) -> Iterator[tuple[ParsedError | UnrelatedError, datetime | None]]:
    """Yield each error with the timestamp of its export event, or with None in a plain log."""
    for log in logs:
        for segment in iter_segments(log):
            may_be_wrapped = not segment.is_exported  # Only text copied from a terminal is wrapped.
            for text, entry_prefix in iter_error_texts(segment.chunks, may_be_wrapped):
                if error := classify_error(text, entry_prefix, may_be_wrapped):
                    yield error, segment.timestamp and segment.timestamp.replace(microsecond=0)


def _get_sort_key(group: ThrottleGroup) -> tuple[int, list[str]]:
    names = group.table, group.index, group.limit, group.direction, group.region, group.account
    return -group.count, [name or "" for name in names]
