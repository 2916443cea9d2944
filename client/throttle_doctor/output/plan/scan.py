"""Formats a full-scan plan: its cost and a safe scan rate."""

from collections.abc import Iterator

from rich.text import Text

from throttle_doctor.formatting import (
    capitalize_first,
    format_bytes,
    format_count,
    format_estimate,
    format_number,
)
from throttle_doctor.notifications.render.parts import Section, to_bullets, to_paragraphs
from throttle_doctor.notifications.render.remedy import build_remedy_sections
from throttle_doctor.output.plan.formatting import (
    CONSISTENCY_LABELS,
    PEAK_DESCRIPTION,
    format_amount,
    format_cost,
    format_seconds,
)
from throttle_doctor.plan.scan import Scan
from throttle_doctor.remediation.planner.limits import LimitType
from throttle_doctor.remediation.prices import format_price_note


def build_title(plan: Scan) -> Text:
    target = f"index {plan.index} of {plan.table}" if plan.index else plan.table
    price = (
        f"can add {format_cost(plan.cost)} to the bill{format_price_note(plan.other_region)}"
        if plan.cost
        else "adds nothing to the bill"
    )
    return Text(
        f"A full scan of {target} takes about {format_estimate(plan.units)} read units, and {price}",
        "bold",
    )


def build_sections(plan: Scan) -> list[Section]:
    summary = [
        f"It reads about {format_bytes(plan.size_bytes)} in {format_count(plan.items, 'item')}, "
        f"{CONSISTENCY_LABELS[plan.consistency]}. DynamoDB updates that size about every six hours.",
        "A filter, a projection or Select=COUNT makes it no cheaper: every item is read and paid for.",
    ]
    export_advice = (
        "Export it to S3, which takes no read capacity. That needs point-in-time recovery, and is paid."
    )
    return [
        Section("", to_paragraphs(summary)),
        Section("A safe pace", to_bullets(_describe_scan_rate(plan))),
        *build_remedy_sections("To go faster" if plan.pace else "To make room", plan.remedies),
        Section("Or", to_paragraphs([export_advice] if plan.remedies and not plan.index else [])),
        Section("Could not check", to_bullets(plan.gaps)),
    ]


def _describe_scan_rate(plan: Scan) -> Iterator[str]:
    headroom, scan_rate = plan.limit, plan.pace
    time_phrase = (
        "at the worst time" if headroom.limit is LimitType.AUTOSCALING_LAG else f"in {PEAK_DESCRIPTION}"
    )
    limit_name = capitalize_first(headroom.limit.format_name(headroom.scope))
    yield (
        f"{limit_name} is {format_number(headroom.capacity)} RCU, of "
        f"which live traffic takes {format_amount(headroom.taken)} {time_phrase}."
    )
    if not scan_rate:
        yield "That leaves no room for a scan."
        return
    yield (
        f"Scan at {format_amount(scan_rate.units)} RCU, which leaves at least half of the rest. "
        f"That takes {format_seconds(scan_rate.seconds)}."
    )
    segments_option = f"TotalSegments={scan_rate.segments} and " if scan_rate.segments > 1 else ""
    yield (
        f"Set {segments_option}Limit={scan_rate.page_limit}. Ask for ReturnConsumedCapacity, and have "
        f"{'each' if segments_option else 'the'} worker pause between pages to stay under "
        f"{format_amount(scan_rate.units / scan_rate.segments)} units a second."
    )
