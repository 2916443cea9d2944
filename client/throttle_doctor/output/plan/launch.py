"""Formats a load plan: the verdict, the calculation behind it, and the remedies that prepare the table."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from throttle_doctor.formatting import (
    capitalize_first,
    format_count,
    format_datetime,
    format_estimate,
    format_number,
    format_time,
)
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.notifications.render.parts import Command, Part, Section, to_bullets, to_paragraphs
from throttle_doctor.notifications.render.remedy import build_remedy_parts, build_remedy_sections
from throttle_doctor.output.plan.formatting import (
    CONSISTENCY_LABELS,
    PEAK_DESCRIPTION,
    build_verdict_title,
    format_amount,
    format_cost,
    format_seconds,
    format_units,
)
from throttle_doctor.plan.bulk import IMPORT_DURATION_THRESHOLD, BulkLoadPlan
from throttle_doctor.plan.headroom import Headroom
from throttle_doctor.plan.launch import Launch, Readiness
from throttle_doctor.plan.load import CapacityUsage
from throttle_doctor.plan.partiql.select import AccessType
from throttle_doctor.remediation.prices import format_price_note

_READINESS_LABELS = {
    Readiness.READY: ("green", "will take this load"),
    Readiness.TIGHT: ("yellow", "will take this load, with little to spare"),
    Readiness.NEEDS_RAMP: ("yellow", "will take this load only if it ramps up"),
    Readiness.NOT_READY: ("red", "will throttle under this load"),
    Readiness.THROTTLED: ("yellow", "has room for this load, but has throttled without it"),
}
_ADDITIONAL_LOAD_NOTE = f"The load is counted on top of today's traffic, up to {PEAK_DESCRIPTION}."
_TOTAL_LOAD_NOTE = "The load is counted as the total, with today's traffic in it."


def build_title(plan: Launch) -> Text:
    color, verdict = _READINESS_LABELS[plan.verdict]
    if plan.period and plan.verdict is Readiness.NEEDS_RAMP:
        verdict = "will throttle when this load starts, unless it is made ready"
    return build_verdict_title(plan.verdict.replace("_", " "), color, f"{plan.table} {verdict}")


def build_sections(plan: Launch) -> list[Section]:
    import_section = Section("DynamoDB's own import", to_bullets(plan.bulk.imports if plan.bulk else []))
    if plan.doubt:
        return [
            Section("", to_paragraphs(_describe_implausible_load(plan, plan.doubt))),
            Section("The load", to_bullets(_describe_load(plan))),
            import_section,
        ]
    return [
        Section("", _build_summary(plan)),
        Section("The pace", to_bullets(_describe_bulk_rate(plan.bulk) if plan.bulk else [])),
        Section("The load", to_bullets(_describe_load(plan))),
        Section(
            "Limits, nearest first", to_bullets(map(_describe_limit, _select_relevant_limits(plan.limits)))
        ),
        Section(
            "One key can take",
            to_bullets(_describe_key_limit(usage) for usage in plan.uses if usage.most_requests_per_key),
        ),
        *(Section("In the application", build_remedy_parts(remedy)) for remedy in plan.key_remedies),
        *build_remedy_sections(
            "And then, to get ready" if plan.key_remedies else "To get ready", plan.remedies
        ),
        import_section,
        Section("Assumed", to_bullets(plan.assumptions)),
        Section("Could not check", to_bullets(plan.gaps)),
    ]


def _describe_implausible_load(plan: Launch, caveat: str) -> list[str]:
    if plan.bulk:
        question = "Are the number of items and the time right?"
    elif plan.statement and plan.statement.access is AccessType.SCAN:
        question = "Is it really meant to scan that often?"
    else:
        question = "Is the rate right? It is a second, unless it is written as 300k/min or 2M/day."
    return [
        caveat,
        question,
        "No commands are given, since some cannot be undone. If you do mean it, ask AWS for the quota first.",
    ]


def _build_summary(plan: Launch) -> list[Part]:
    nearest = plan.limits[0]
    limit_name = nearest.limit.format_name(nearest.scope)
    lines = [
        *_describe_duration_and_cost(plan),
        f"The first limit is on {nearest.direction}s: {limit_name}, {_describe_limit_threshold(nearest)}.",
    ]
    if not plan.on_top:
        lines.append(_TOTAL_LOAD_NOTE)
    else:
        lines.append(
            _ADDITIONAL_LOAD_NOTE
            if plan.bulk
            else f"{_ADDITIONAL_LOAD_NOTE} If it includes that, pass --total."
        )
    if not plan.diagnose:
        return to_paragraphs(lines)
    lines.append("It throttled in the last day, and more load may meet the same cause. To see why:")
    return [*to_paragraphs(lines), Command(plan.diagnose)]


def _describe_duration_and_cost(plan: Launch) -> Iterator[str]:
    if not plan.period:
        return
    start, end = plan.period.start, plan.period.end
    duration = format_seconds((end - start).total_seconds())
    span = f"{duration}, from {format_datetime(start)} to {format_time(end, start)}"
    if bulk := plan.bulk:
        items = format_count(bulk.items, "item")
        yield f"Writing {items} at {format_amount(bulk.per_second)} a second takes {span}."
    else:
        yield f"The event lasts {span}."
    if plan.total_cost:
        remedy_suffix = ", with the first way to get ready" if plan.remedies else ""
        cost = format_cost(plan.total_cost)
        yield f"In all it adds about {cost}{remedy_suffix}{format_price_note(plan.other_region)}."
    else:
        yield "It adds nothing to the bill for throughput."


def _describe_bulk_rate(bulk: BulkLoadPlan) -> Iterator[str]:
    if bulk.safe_per_second:
        yield (
            f"Today's safe pace is {format_amount(bulk.safe_per_second)} items a second, "
            "which leaves live traffic half of the spare room and does not count on scaling."
        )
    else:
        yield "Today, live traffic leaves no room for a load."
    if bulk.by and bulk.per_second > bulk.safe_per_second:
        rate = format_amount(bulk.per_second)
        yield f"To end a little before {format_datetime(bulk.by)} UTC takes {rate} a second."
    elif bulk.by:
        yield f"That ends before {format_datetime(bulk.by)} UTC."
    elif bulk.seconds > IMPORT_DURATION_THRESHOLD.total_seconds():
        if (scaled_rate := bulk.scaled_per_second) > bulk.per_second:
            yield (
                f"Once scaled, the table's limits allow {format_amount(scaled_rate)} a second, which takes "
                f"{format_seconds(bulk.items / scaled_rate)}. "
                f"To get ready for that, pass --writes {format_amount(scaled_rate)}."
            )
        yield "To see what a deadline would take, pass --by."
    yield (
        "Hold all workers together to the pace, and retry what a batch leaves in UnprocessedItems. Shuffle "
        "the items first: in key order they go to one partition at a time."
    )


def _describe_load(plan: Launch) -> Iterator[str]:
    if not plan.statement:
        yield f"An item is {format_count(plan.item_bytes, 'byte')}."
    for usage in plan.uses:
        if usage.direction is READ or not usage.index:
            kind = f"{CONSISTENCY_LABELS[plan.consistency]} read" if usage.direction is READ else "write"
            yield (
                f"{format_amount(usage.requests)} {kind}{'' if usage.requests == 1 else 's'} a second, at "
                f"{format_units(usage.units_per_request)} each: "
                f"{format_amount(usage.units)} {usage.direction.unit} on {usage.scope.resource_label}."
            )
    write_usages = [usage for usage in plan.uses if usage.direction is WRITE]
    for entry in plan.indexes:
        name = f"{'Local index' if entry.local else 'Index'} {entry.index}"
        if not entry.units:
            yield f"{name} takes nothing: {entry.reason}."
            continue
        total = (
            "counted in the table's"
            if entry.local
            else f"{format_amount(entry.units * write_usages[0].requests)} WCU"
        )
        reason = f"{entry.reason}; {format_count(entry.bytes, 'byte')}"
        yield f"{name} takes {format_units(entry.units)} a write ({reason}): {total}."
    if any(entry.units for entry in plan.indexes):
        units_per_write = sum(usage.units_per_request for usage in write_usages)
        item_units = units_per_write - sum(entry.units for entry in plan.indexes)
        total_units = format_units(units_per_write)
        yield f"In all, a write takes {total_units}, where the item alone takes {item_units:,g}."
    if plan.hourly_cost is not None:
        cost = format_cost(plan.hourly_cost)
        yield f"On-demand, the load costs {cost} an hour{format_price_note(plan.other_region)}."


def _select_relevant_limits(limits: Sequence[Headroom]) -> list[Headroom]:
    """Return every limit that the load exceeds, and the nearest limit of each scope."""
    nearest_by_scope = {headroom.scope: headroom for headroom in reversed(limits)}
    return [
        headroom
        for headroom in limits
        if headroom.supported_load_fraction < 1 or headroom is nearest_by_scope[headroom.scope]
    ]


def _describe_limit(headroom: Headroom) -> str:
    usage_suffix = (
        f", of which today's traffic takes {format_amount(headroom.taken)}" if headroom.taken else ""
    )
    return (
        f"{capitalize_first(headroom.limit.format_name(headroom.scope))}: {format_number(headroom.capacity)} "
        f"{headroom.direction.unit}{usage_suffix}; {_describe_limit_threshold(headroom)}."
    )


def _describe_limit_threshold(headroom: Headroom) -> str:
    share = headroom.supported_load_fraction
    if not share:
        return "already reached"
    if share >= 2:
        return f"reached at {format_estimate(share)} times the load"
    percent = f"{math.floor(round(100 * share, 6))}%" if share >= 0.01 else "under 1%"
    return f"reached at {percent} of the load"


def _describe_key_limit(usage: CapacityUsage) -> str:
    key_count = math.ceil(usage.requests / usage.most_requests_per_key)
    key_count_suffix = (
        f", so the load needs at least {format_number(key_count)} equally busy keys" if key_count > 1 else ""
    )
    max_requests = format_amount(math.floor(usage.most_requests_per_key) or usage.most_requests_per_key)
    return f"{max_requests} {usage.direction}s a second on {usage.scope.resource_label}{key_count_suffix}."
