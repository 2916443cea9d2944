"""Builds the full description of a remedy: its action, cost and commands, and how to revert it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from throttle_doctor.formatting import (
    capitalize_first,
    format_count,
    format_dollars,
    format_duration,
    format_list,
    format_percent,
)
from throttle_doctor.model.remedy import AwsCall, Cost, Remedy, ReplayEstimate
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.notifications.render.parts import (
    Action,
    Caution,
    Command,
    Paragraph,
    Part,
    Price,
    ReplayOutcome,
    Section,
    to_paragraphs,
)
from throttle_doctor.remediation.prices import HOURS_PER_MONTH, format_price_note

# A remedy is often reverted within hours, so from this hourly cost a monthly figure alone would mislead.
MIN_HOURLY_DOLLARS_SHOWN = 0.25


def build_remedy_sections(heading: str, remedies: Sequence[Remedy]) -> Iterator[Section]:
    """Yield the best remedy under `heading`, then each alternative without the best remedy's cautions."""
    for index, remedy in enumerate(remedies):
        shown_cautions = remedies[0].cautions if index else ()
        yield Section("Or" if index else heading, build_remedy_parts(remedy, shown_cautions), remedy)


def build_remedy_parts(remedy: Remedy, shown_cautions: Collection[str] = ()) -> list[Part]:
    """Return all the parts of `remedy`, omitting the cautions in `shown_cautions`."""
    return [
        Action(remedy.title),
        *to_paragraphs(remedy.details),
        *build_price_parts(remedy),
        *([Price(remedy.cost_basis)] if remedy.cost_basis else []),
        *build_replay_parts(remedy),
        *(Caution(caution) for caution in remedy.cautions if caution not in shown_cautions),
        *build_apply_commands(remedy),
        *build_command_parts(
            remedy.step_down, "This is temporary. Once that load has passed, step back down:"
        ),
        *build_command_parts(() if remedy.undo == remedy.step_down else remedy.undo, "Undo:"),
        *to_paragraphs([f"Make it last: {remedy.make_it_last}"] if remedy.make_it_last else []),
    ]


def build_apply_commands(remedy: Remedy) -> list[Part]:
    immediate_calls = [call for call in remedy.calls if not call.after_quota_increase]
    deferred_calls = [call for call in remedy.calls if call.after_quota_increase]
    return [
        *build_command_parts(immediate_calls),
        *build_command_parts(deferred_calls, "Only once the quota increase is approved:"),
    ]


def build_command_parts(calls: Sequence[AwsCall], introduction: str = "") -> list[Part]:
    lines: list[Part] = [Command(command(call)) for call in calls]
    return [Paragraph(introduction), *lines] if introduction and lines else lines


def build_price_parts(remedy: Remedy) -> list[Part]:
    parts: list[Part] = []
    if remedy.cost:
        parts.append(Price(format_cost_sentence(remedy.cost)))
    if remedy.cost_after_quota:
        parts.append(Price(f"With the new quota, all this {_describe_cost(remedy.cost_after_quota)}."))
    return parts


def build_replay_parts(remedy: Remedy) -> list[Part]:
    return [ReplayOutcome(format_replay_sentence(remedy.replay))] if remedy.replay else []


def format_cost_sentence(cost: Cost) -> str:
    return f"{capitalize_first(_describe_cost(cost))}."


def _describe_cost(cost: Cost) -> str:
    parts = [f"costs about {format_dollars(cost.one_off)} once"] if cost.one_off else []
    if monthly := (_describe_job_cost if cost.hourly else _describe_monthly_cost)(cost):
        parts.append(monthly)
    if cost.per_million_throttles:
        parts.append(f"{format_dollars(cost.per_million_throttles)} for each million throttles")
    return format_list(parts) + format_price_note(cost.other_region) if parts else "costs about the same"


def _describe_job_cost(cost: Cost) -> str:
    amount = format_dollars(max(0.01, cost.per_job or cost.hourly))
    period = "for the whole job" if cost.per_job else "an hour while the job runs"
    return f"adds about {amount} {period}, or {format_dollars(cost.monthly)} a month if it is never lowered"


def _describe_monthly_cost(cost: Cost) -> str:
    def describe_amount(amount: float) -> str:
        return f"{'saves' if amount < 0 else 'adds'} about {format_dollars(amount)} a month"

    # A change can add less at the peak, where auto scaling would have raised capacity anyway. That amount is
    # omitted, since it reads as if more traffic were cheaper.
    typical, peak = cost.monthly, max(cost.monthly, cost.monthly_at_peak)
    hourly = peak / HOURS_PER_MONTH
    is_large = hourly >= MIN_HOURLY_DOLLARS_SHOWN and not cost.per_million_throttles
    hourly_suffix = f" ({format_dollars(hourly)} an hour)" if is_large else ""
    if describe_amount(typical) == describe_amount(peak):
        return describe_amount(typical) + hourly_suffix if typical else ""
    at_peak = f"{format_dollars(peak)}{hourly_suffix} if the peak stays"
    if not typical:
        return f"{describe_amount(peak)}{hourly_suffix} only if the peak stays"
    if peak <= 0:
        return f"{describe_amount(typical)}, or {at_peak}, since the extra traffic is billed"
    return f"{describe_amount(typical)}, or {'adds ' if typical < 0 else ''}up to {at_peak}"


def format_replay_sentence(replay: ReplayEstimate) -> str:
    span = format_duration(timedelta(minutes=replay.minutes))
    opening = f"Estimated by replaying the last {span}"
    if not replay.remaining_minutes:
        return f"{opening}: no throttling is left."
    share = format_percent(max(replay.remaining_share, 0.01))
    remaining_text = (
        f"up to {share} of the throttling is left, in {format_count(replay.remaining_minutes, 'minute')}"
    )
    if replay.likely_share == 0:
        return f"{opening}: it covers the likely demand. If callers never retry, {remaining_text}."
    return f"{opening}: {remaining_text}."
