"""Formats a finding's headline and summary: what happened, and the event counts that show it."""

from collections.abc import Iterator, Sequence

from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.diagnosis.origin import formatting
from throttle_doctor.diagnosis.origin.load import LoadChange
from throttle_doctor.diagnosis.origin.traced_demand import compute_traced_demand
from throttle_doctor.formatting import (
    capitalize_first,
    format_count,
    format_dollars,
    format_estimate,
    format_percent,
)
from throttle_doctor.model.finding import AlertSummary, CallerImpact, Trend
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, REASON_SUFFIX, WRITE, Limit
from throttle_doctor.model.origin import Origin
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import sum_series
from throttle_doctor.remediation.prices import HOURS_PER_MONTH, Prices, format_price_note
from throttle_doctor.symptoms.back_pressure import get_own_events
from throttle_doctor.symptoms.formatting import format_minute, format_units, get_unit_label
from throttle_doctor.symptoms.limit_attribution import SATURATION_THRESHOLD, AttributionBasis
from throttle_doctor.symptoms.symptom import Symptom

# Throttling in this share of its minutes counts as continuous, since a marginal overload skips some.
MIN_CONTINUOUS_MINUTES_SHARE = 0.75

# For ongoing and for ended throttling. Each is worded as an estimate, and is short to fit an alert's opening.
_CALLER_IMPACT_TEXTS = {
    CallerImpact.FAILING: ("Callers are probably failing", "Callers probably failed"),
    CallerImpact.BACKLOGGED: ("Callers are probably falling behind", "Callers probably fell behind"),
    CallerImpact.UNKNOWN: ("Callers may be failing", "Callers may have failed"),
    CallerImpact.DEGRADED: ("Some callers may be failing", "Some callers may have failed"),
    CallerImpact.STALE_INDEX: ("Index readers may get stale data", "Index readers may have got stale data"),
    CallerImpact.JOB_ONLY: ("Probably only a job is affected", "Probably only a job was affected"),
    CallerImpact.ABSORBED: ("Callers probably succeed on retry", "Callers probably succeeded on retry"),
}


def format_headline(symptom: Symptom, cause_match: CauseMatch, origin: Origin) -> str:
    direction = symptom.scope.direction
    if symptom.events:
        verb_phrase = "throttled" if symptom.is_ongoing else "were throttled"
        return f"{direction}s {verb_phrase}{formatting.format_origin_suffix(origin)}, {cause_match.headline}"
    change = "decrease" if symptom.limit is Limit.DECREASE_QUOTA else "increase"
    return f"{direction} capacity {change} refused, {cause_match.headline}"


def build_alert_summary(
    symptom: Symptom,
    cause_match: CauseMatch,
    load: LoadChange,
    origin: Origin,
    caller_impact: CallerImpact | None,
    throttle_ratio: float | None,
    trend: Trend | None,
    extra_notes: Sequence[str],
) -> AlertSummary:
    cause, scope = f"{capitalize_first(cause_match.headline)}.", symptom.scope
    notes = (
        *formatting.describe_latest_response(origin, symptom.evidence.period.end),
        *extra_notes,
        *_describe_recurrence(symptom),
    )
    if not symptom.events or not caller_impact:
        return AlertSummary(_describe_rejected_update(symptom), cause, notes=notes)
    if scope.index and scope.direction is WRITE and not symptom.has_back_pressure:
        cause += " The index is falling behind, but no write to the table was refused."
    subject = _format_impact_subject(symptom, caller_impact, throttle_ratio)
    return AlertSummary(
        f"{subject} {_describe_throttling_period(symptom, trend)}",
        cause,
        load.sentence,
        notes,
        short_impact=f"{subject} {'are' if symptom.is_ongoing else 'were'} throttled.",
    )


def iter_summary_sentences(symptom: Symptom, alert_summary: AlertSummary, origin: Origin) -> Iterator[str]:
    yield alert_summary.impact
    if symptom.events and symptom.has_back_pressure:
        yield f"{alert_summary.cause} While an index cannot keep up, DynamoDB refuses writes to its table."
    else:
        yield alert_summary.cause
    if alert_summary.load:
        yield alert_summary.load
    if symptom.events:
        yield from formatting.describe_callers_and_changes(origin, symptom.evidence.period.end)
    yield from _describe_recurrence(symptom)


def _describe_recurrence(symptom: Symptom) -> Iterator[str]:
    if symptom.events and (recurrence := symptom.recurrence):
        yield (
            f"This happens {recurrence} ({recurrence.occurrence_count} times lately), "
            "so look for a scheduled job."
        )


def _format_resource_name(symptom: Symptom) -> str:
    index, name = symptom.scope.index, symptom.table.name
    return f"index {index} of {name}" if index and not symptom.has_back_pressure else name


def _describe_rejected_update(symptom: Symptom) -> str:
    capacity = f"the {symptom.scope.direction} capacity of {_format_resource_name(symptom)}"
    if symptom.limit is Limit.DECREASE_QUOTA:
        return f"DynamoDB refused to lower {capacity}. It costs money, and throttles nothing."
    return f"DynamoDB refused to raise {capacity}. Nothing is throttled yet."


def _format_impact_subject(
    symptom: Symptom, caller_impact: CallerImpact, throttle_ratio: float | None
) -> str:
    """Return the start of a finding's first sentence: who is affected, and which requests were throttled."""
    ongoing_text, ended_text = _CALLER_IMPACT_TEXTS[caller_impact]
    requests = "writes to" if symptom.scope.direction is WRITE else "reads from"
    ratio_text = "" if throttle_ratio is None else f"{format_percent(throttle_ratio)} of "
    caller_text = ongoing_text if symptom.is_ongoing else ended_text
    return f"{caller_text}: {ratio_text}{requests} {_format_resource_name(symptom)}"


def _describe_throttling_period(symptom: Symptom, trend: Trend | None) -> str:
    """Return the rest of the first sentence. It names only the period's minutes, which the ratio covers."""
    minute_range = range(min(symptom.events), symptom.last_minute + 1)
    has_pauses = len(symptom.events) < MIN_CONTINUOUS_MINUTES_SHARE * len(minute_range)
    verb_phrase = "throttled on and off" if has_pauses else "throttled"
    start_text = format_minute(symptom, minute_range.start)
    if symptom.is_ongoing:
        period_text = f"have been {verb_phrase} since {start_text}"
    else:
        period_text = f"were {verb_phrase} from {start_text} to {format_minute(symptom, minute_range.stop)}"
    trend_text = f", and that is {trend}" if trend in (Trend.RISING, Trend.EASING) else ""
    return f"{period_text}{trend_text}.{_describe_earlier_start(symptom)}"


def _describe_earlier_start(symptom: Symptom) -> str:
    if symptom.first_minute == min(symptom.events):
        return ""
    starts_at_window_boundary = symptom.first_minute == symptom.evidence.period.minutes_with_baseline.start
    preposition = "before" if starts_at_window_boundary else "at"
    return f" It began {preposition} {format_minute(symptom, symptom.first_minute)}."


def describe_event_count(symptom: Symptom) -> Iterator[str]:
    if not symptom.events:
        return
    scope = symptom.scope
    duration_text = f"in {format_count(len(symptom.events), 'minute')}"
    if not symptom.traffic.events:
        yield (
            f"{format_count(symptom.event_count, 'throttled request')} {duration_text}, "
            "but no throttle event on the table or an index."
        )
    elif symptom.basis is AttributionBasis.REPORTED:
        yield _describe_reported_events(symptom, duration_text)
    else:
        count_text = (
            f"{format_count(symptom.event_count, f'{scope.direction} throttle event')} {duration_text}."
        )
        inference_text = "The reason metrics do not account for them, so the limit is inferred."
        yield count_text if symptom.limit is Limit.UNKNOWN else f"{count_text} {inference_text}"


def _describe_reported_events(symptom: Symptom, duration_text: str) -> str:
    scope = symptom.scope
    reasons = symptom.evidence.get_metrics(scope).reasons
    table_note = "; none for the table's own limits" if _is_only_index_throttled(symptom) else ""
    if sum_series(reasons.get(symptom.limit, {}), symptom.events) < symptom.event_count - 1:
        events_text = format_count(symptom.event_count, f"{scope.direction} throttle event")
        count_text = f"{events_text} {duration_text}{table_note}."
        key_range_count = sum_series(reasons.get(Limit.KEY_RANGE, {}), symptom.events)
        if symptom.limit is Limit.PROVISIONED and key_range_count:
            return (
                f"{count_text} AWS gives the key range as a reason, but consumption was above the capacity."
            )
        return count_text
    reason = f"{'Index' if scope.index else 'Table'}{scope.direction.title()}{REASON_SUFFIX[symptom.limit]}"
    return f"{format_count(symptom.event_count, f'{reason} event')} {duration_text}{table_note}."


def describe_origin_context(symptom: Symptom, origin: Origin) -> Iterator[str]:
    if measured_demand := compute_traced_demand(symptom, origin):
        peak = f"{format_estimate(measured_demand.likely_peak)} {get_unit_label(symptom)}"
        yield f"The callers' own count of their calls puts the peak at {peak}."
    yield from formatting.describe_origin_context(origin, symptom.evidence.period.end)


def describe_other_episodes(symptom: Symptom) -> Iterator[str]:
    if episodes := symptom.other_episodes:
        event_count = sum(sum_series(symptom.all_events, episode) for episode in episodes)
        yield (
            f"It also throttled at {format_count(len(episodes), 'other time')} "
            f"({format_count(event_count, 'event')}), "
            f"the last from {format_minute(symptom, episodes[-1].start)}."
        )


def describe_idle_cost(symptom: Symptom, prices: Prices) -> Iterator[str]:
    requested_units = symptom.rejections[-1].units if symptom.limit is Limit.DECREASE_QUOTA else None
    if requested_units and (idle_units := symptom.current_throughput.provisioned - requested_units) > 0:
        monthly_price = prices.get_provisioned_monthly_price(symptom.table, symptom.scope.direction)
        hourly_cost = idle_units * monthly_price / HOURS_PER_MONTH
        price_note = format_price_note(prices.uses_fallback_region(symptom.table))
        cost = f"{format_dollars(hourly_cost)} an hour{price_note}"
        yield f"The {format_units(symptom, idle_units)} that it does not need cost about {cost}."


def describe_secondary_limit(symptom: Symptom, cause_match: CauseMatch, fix: str, event_count: float) -> str:
    if not symptom.events:
        return f"Also, a change of capacity was refused: {cause_match.headline}."
    share = format_percent(symptom.period_event_count / event_count)
    remedy = f"That is dealt with: {cause_match.applied_fix}." if cause_match.applied_fix else fix
    if symptom.limit is Limit.KEY_RANGE and not symptom.table.on_demand:
        remedy = f"More capacity will not fix that. {remedy}"
    return f"Also, {share} of the throttles have a second cause: {cause_match.headline}. {remedy}"


def describe_hidden_limit(symptom: Symptom, other_symptoms: Sequence[Symptom]) -> Iterator[str]:
    """Yield a sentence if the scope is at both its capacity and a partition's limit, but has one symptom."""
    if not symptom.events or any(other.events for other in other_symptoms):
        return
    traffic, rate = symptom.traffic, symptom.capped_rate or 0
    capacity = traffic.capacity.get(symptom.last_minute)
    partition_limit = PARTITION_UNITS_PER_SECOND[symptom.scope.direction]
    key_range_events = symptom.evidence.get_metrics(symptom.scope).reasons.get(Limit.KEY_RANGE, {})
    if symptom.limit is Limit.KEY_RANGE and capacity and rate > capacity:
        yield (
            f"It is also above its {format_units(symptom, capacity)}, on burst credit that will run out. "
            "More capacity would fix only that, and not the partition."
        )
    elif (
        symptom.limit is Limit.PROVISIONED
        and rate >= SATURATION_THRESHOLD * partition_limit
        and sum_series(key_range_events, symptom.events)
    ):
        yield (
            "It also reached a partition's limit. "
            f"More capacity will not take one key above {format_units(symptom, partition_limit)}."
        )


def iter_ineffective_remedies(symptom: Symptom, cause_match: CauseMatch) -> Iterator[str]:
    if symptom.limit is Limit.PROVISIONED and cause_match.requirement and _is_only_index_throttled(symptom):
        yield "Raising only the table's capacity: the index has its own."


def _is_only_index_throttled(symptom: Symptom) -> bool:
    """Return whether the scope is a throttled index whose table had no events of its own at the time."""
    table_events = get_own_events(symptom.evidence, CapacityScope(None, symptom.scope.direction))
    return bool(symptom.scope.index and symptom.events) and not sum_series(table_events, symptom.events)
