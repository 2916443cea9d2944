"""Formats the result of `explain` as terminal text."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime

from throttle_doctor.explain.aggregation import CodePath, ErrorCounts, ThrottleGroup
from throttle_doctor.explain.classification import IdentifiedLimit, NonTableLimit, UnrelatedError
from throttle_doctor.explain.guidance import (
    Guidance,
    PossibleCause,
    build_guidance,
    find_sdks_omitting_reason,
)
from throttle_doctor.explain.next_steps import (
    MAX_DIAGNOSIS_AGE,
    MAX_STEP_PERIOD,
    MAX_TABLES_PER_COMMAND,
    NextAction,
    NextStep,
)
from throttle_doctor.formatting import format_count, format_duration, format_list, format_number, format_time
from throttle_doctor.model.limits import Limit
from throttle_doctor.output.commands import format_next_step_command

MAX_GROUPS_SHOWN = 10  # per limit
MAX_CODE_PATHS_SHOWN = 3  # per group

_HEADINGS: dict[IdentifiedLimit, str] = {
    Limit.PROVISIONED: "ABOVE PROVISIONED CAPACITY",
    Limit.KEY_RANGE: "ABOVE A PARTITION'S LIMIT",
    Limit.ACCOUNT: "ABOVE THE ACCOUNT'S QUOTA FOR ONE TABLE",
    Limit.ON_DEMAND_MAX: "ABOVE THE ON-DEMAND MAXIMUM THAT THE OWNER SET",
    Limit.DECREASE_QUOTA: "CAPACITY DECREASE REFUSED",
    Limit.UNKNOWN: "THROTTLED, BUT THE TEXT DOES NOT SAY BY WHICH LIMIT",
    NonTableLimit.CONTROL_PLANE: "TOO MANY CONTROL-PLANE CALLS",
    NonTableLimit.DAX: "THROTTLED BY DAX ITSELF, NOT BY THE TABLE",
    NonTableLimit.RETRY_QUOTA: "THE SDK'S RETRY QUOTA RAN OUT",
}
_RELATED_ERROR_DESCRIPTIONS = {
    NonTableLimit.DAX: "from DAX's own throttling",
    NonTableLimit.RETRY_QUOTA: "from a spent retry quota, which does not prove throttling",
}
_EXCLUSION_REASONS = {
    UnrelatedError.OTHER_SERVICE: "from another service, or from DynamoDB Streams.",
    UnrelatedError.UNSTATED_SERVICE: (
        "in words that many AWS services use, with nothing to show that DynamoDB sent them. "
        "Include the whole message and its stack trace."
    ),
    UnrelatedError.REJECTED_INCREASE: (
        "for asking for more capacity than a quota allows. "
        "That is not a throttle, but it can lead to one: run throttle-doctor diagnose."
    ),
}


def format_explanation(
    counts: ErrorCounts, steps: Sequence[NextStep], now: datetime, width: int, profile: str | None = None
) -> str:
    writer = _TextWriter(width)
    for sentence in _summarize_errors(counts, now):
        writer.add_paragraph(sentence)
    if steps:
        writer.add_heading("RUN NEXT")
        writer.add_code([format_next_step_command(step, now, profile) for step in steps])
        for sentence in _list_step_caveats(counts, steps):
            writer.add_paragraph(sentence)
    for guidance in build_guidance(counts.groups):
        _write_limit_section(
            writer, guidance, [group for group in counts.groups if group.limit == guidance.limit], now
        )
    for sdk in find_sdks_omitting_reason(counts.throttles):
        writer.add_heading(f"NEXT TIME, LOG THE REASON ({sdk.name})")
        writer.add_paragraph(sdk.instructions)
        writer.add_code(sdk.code)
    return "\n".join(writer.lines)


def _summarize_errors(counts: ErrorCounts, now: datetime) -> Iterator[str]:
    if counts.throttles:
        errors = format_count(counts.errors, "DynamoDB throttling error")
        yield f"Found {errors}{_format_time_range(counts.throttles, now)}."
    elif not counts.related:
        yield "Found no DynamoDB throttling in this text."
    for limit, description in _RELATED_ERROR_DESCRIPTIONS.items():
        if groups := [group for group in counts.related if group.limit is limit]:
            errors = format_count(sum(group.count for group in groups), "error")
            yield f"Found {errors} {description}{_format_time_range(groups, now)}."
    if counts.assumed_zone:
        yield f"Times without a zone were read as {counts.assumed_zone}. For another zone, pass --zone."
    for kind, reason in _EXCLUSION_REASONS.items():
        if count := counts.look_alikes.get(kind):
            yield f"Left out {format_count(count, 'error')} {reason}"
    if not counts.groups:
        yield "SDKs retry throttled calls silently. To check the tables, run throttle-doctor diagnose."


def _list_step_caveats(counts: ErrorCounts, steps: Sequence[NextStep]) -> Iterator[str]:
    if any(step.action is NextAction.STORED_FINDINGS for step in steps):
        yield (
            f"Errors over {format_duration(MAX_DIAGNOSIS_AGE)} old are beyond what diagnose can see. "
            "If the stack was deployed then, it stored the incident."
        )
    if any(step.is_partial for step in steps):
        yield (
            f"That does not cover every error: one command takes the last {format_duration(MAX_STEP_PERIOD)} "
            f"of them, on the {MAX_TABLES_PER_COMMAND} tables with the most."
        )
    if not all(group.last_at for group in counts.groups):
        yield "Where the text gives no date and time, the last hour is assumed."
    if not all(step.region for step in steps):
        yield "Where the text names no Region, your default is used. Add --region for another."


class _TextWriter:
    def __init__(self, width: int) -> None:
        self.width = width
        self.lines: list[str] = []

    def add_heading(self, heading: str) -> None:
        self.lines += ["", heading]

    def add_paragraph(self, text: str, prefix: str = "") -> None:
        self.lines += textwrap.wrap(
            text,
            self.width,
            initial_indent=prefix,
            subsequent_indent=" " * len(prefix),
            break_long_words=False,
            break_on_hyphens=False,
        )

    def add_code(self, lines: Sequence[str]) -> None:
        """Append `lines` indented and unwrapped, so that they can be pasted."""
        self.lines += [f"  {line}".rstrip() for line in lines]


def _write_limit_section(
    writer: _TextWriter, guidance: Guidance, groups: Sequence[ThrottleGroup], now: datetime
) -> None:
    writer.add_heading(f"{_HEADINGS[guidance.limit]} ({guidance.limit})")
    for group in groups[:MAX_GROUPS_SHOWN]:
        writer.add_paragraph(
            ", ".join(_describe_group(group, now)), prefix=f"  {format_count(group.count, 'error')}: "
        )
        writer.add_code(
            [f"  {_format_code_path(path, group)}" for path in group.code_paths[:MAX_CODE_PATHS_SHOWN]]
        )
    if hidden_groups := groups[MAX_GROUPS_SHOWN:]:
        writer.add_paragraph(
            f"and {format_count(len(hidden_groups), 'more group')}, which --json lists", prefix="  "
        )
    writer.lines.append("")
    for note in guidance.notes:
        writer.add_paragraph(note)
        writer.lines.append("")
    if len(guidance.causes) == 1:
        writer.add_paragraph(guidance.causes[0].meaning)
        _write_advice(writer, guidance.causes[0], indent="")
        return
    writer.add_paragraph(
        "The text proves the limit but not its cause, which diagnose finds. It is one of these:"
    )
    for cause in guidance.causes:
        writer.add_paragraph(f"{cause.id}: {cause.meaning}", prefix="- ")
        _write_advice(writer, cause, indent="  ")


def _write_advice(writer: _TextWriter, cause: PossibleCause, indent: str) -> None:
    writer.add_paragraph(f"Fix: {cause.fix}", prefix=indent)
    writer.add_paragraph(f"Will not help: {' '.join(cause.will_not_help)}", prefix=indent)


def _describe_group(group: ThrottleGroup, now: datetime) -> Iterator[str]:
    if group.limit is Limit.DECREASE_QUOTA:
        action = f"lowering {group.direction or 'provisioned'} capacity of"
    else:
        action = {"read": "reads of", "write": "writes to", "": "calls to"}[group.direction or ""]
    location = f"table {group.table}" if group.table else "an unnamed table"
    if group.limit is NonTableLimit.DAX:
        location = f"cluster {group.cluster}" if group.cluster else "an unnamed cluster"
    if group.on_index:
        location = f"index {group.index} of {location}" if group.index else f"an index of {location}"
    yield f"{action} {location}" + (f" in {group.region}" if group.region else "")
    if group.account:
        yield f"account {group.account}"
    if group.operations:
        yield f"by {format_list(group.operations)}"
    if group.next_decrease_at:
        yield f"allowed again from {format_time(group.next_decrease_at, now)}"


def _format_code_path(path: CodePath, group: ThrottleGroup) -> str:
    location = f"{path.file}:{path.line}" if path.line else path.file
    frame = f"{path.function} ({location})" if path.function and location else path.function or location
    return f"from {frame}" if path.count == group.count else f"{format_number(path.count)} from {frame}"


def _format_time_range(groups: Sequence[ThrottleGroup], now: datetime) -> str:
    timestamps = [timestamp for group in groups for timestamp in (group.first_at, group.last_at) if timestamp]
    if not timestamps:
        return ""
    first, last = format_time(min(timestamps), now), format_time(max(timestamps), now)
    return f", at {first}" if first == last else f", from {first} to {last}"
