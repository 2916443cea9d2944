"""Checks shared by the causes in which the whole table or index has too little capacity."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.formatting import format_estimate, format_number
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.scaling import ScalableTarget
from throttle_doctor.model.time_series import Minute, sum_series, to_minute
from throttle_doctor.remediation.planner.requirement import (
    IMMEDIATE,
    IMMEDIATE_WITH_AUTOSCALING,
    CapacityRequirement,
)
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.formatting import format_minute, format_units, get_unit_label
from throttle_doctor.symptoms.symptom import Symptom

# After a change, this many published minutes without throttling confirm that it worked.
FIX_CONFIRMATION_MINUTES = 2

# A new scalable target may take this long to apply its minimum, so earlier throttling is not due to it.
NEW_TARGET_DELAY_MINUTES = 5

# A setting that auto scaling cannot correct is sized at this multiple of the likely demand, up to the high
# estimate.
DEMAND_MARGIN_FACTOR = 1.4


def get_tracking_scaling(symptom: Symptom) -> ScalableTarget | None:
    """Return the scope's auto scaling settings, or None if it has no target or no policy."""
    scaling = symptom.scaling
    return None if not scaling or scaling.lacks_policy else scaling


def get_scaling_at_throttle_time(symptom: Symptom) -> ScalableTarget | None:
    """Return the scope's auto scaling settings, or None if most of the throttling preceded them."""
    scaling = get_tracking_scaling(symptom)
    if not scaling or not scaling.created or _had_earlier_scaling(symptom, scaling.created):
        return scaling
    created_minute = to_minute(scaling.created)
    if created_minute < symptom.first_minute:
        return scaling
    effective_minutes = range(created_minute + NEW_TARGET_DELAY_MINUTES, symptom.last_minute + 1)
    return scaling if sum_series(symptom.events, effective_minutes) > symptom.event_count / 2 else None


def _had_earlier_scaling(symptom: Symptom, created: datetime) -> bool:
    """Return whether auto scaling acted before `created`. A deployment can replace a target."""
    if symptom.evidence.is_source_missing(EvidenceSource.SCALING_ACTIVITIES):
        capacities = symptom.traffic.capacity.items()
        return len({units for minute, units in capacities if minute < symptom.first_minute}) > 1
    return any(
        activity.at < created and activity.by_auto_scaling and not activity.by_new_bounds
        for activity in symptom.evidence.list_scaling_activities(symptom.scope)
    )


def get_capacity_at_throttle_time(symptom: Symptom) -> int:
    """Return the capacity in the last throttled minute, before any increase in that minute."""
    capacity, last = symptom.traffic.capacity, symptom.last_minute
    if throttled_capacities := [
        capacity[minute] for minute in (last - 1, last) if minute in capacity and minute in symptom.events
    ]:
        return min(throttled_capacities)
    return capacity.get(last) or symptom.current_throughput.provisioned or round(symptom.capped_rate or 0)


def build_requirement(symptom: Symptom, limit: int) -> CapacityRequirement:
    """Return a requirement for the likely demand, and at least `limit`.

    Auto scaling covers an underestimate.
    """
    demand = symptom.demand
    # Do not overwrite a scalable target that could not be read.
    strategy = (
        IMMEDIATE
        if symptom.evidence.is_source_missing(EvidenceSource.SCALING_TARGETS)
        else IMMEDIATE_WITH_AUTOSCALING
    )
    return CapacityRequirement(symptom.scope, max(demand.likely_peak, limit), demand.high_peak, strategy)


def build_requirement_with_margin(symptom: Symptom, limit: int) -> CapacityRequirement:
    """Return a requirement with DEMAND_MARGIN_FACTOR applied, for a pre-warm or a quota request.

    Nothing corrects either if it is too small, and neither is billed by the hour.
    """
    requirement = build_requirement(symptom, limit)
    return requirement._replace(
        peak=max(requirement.peak, min(DEMAND_MARGIN_FACTOR * requirement.peak, requirement.max_peak))
    )


def is_recovery_confirmed(symptom: Symptom) -> bool:
    """Return whether FIX_CONFIRMATION_MINUTES have been published since the last throttled minute."""
    return symptom.traffic.count_published_minutes_after(symptom.last_minute) >= FIX_CONFIRMATION_MINUTES


def is_increase_sufficient(symptom: Symptom, new_limit: int) -> bool:
    """Return whether `new_limit`, which was set after the last throttled minute, covers the demand."""
    if _is_change_after_period(symptom) or is_recovery_confirmed(symptom):
        return new_limit >= symptom.demand.low_peak
    return new_limit >= symptom.demand.likely_peak


def _is_change_after_period(symptom: Symptom) -> bool:
    """Return whether the settings changed after the period, as with --at. No metric can show the effect."""
    table = symptom.table
    change_times = (table.get_resource(symptom.scope.index).last_increase, table.switched_to_on_demand)
    return any(at and at > symptom.evidence.period.end for at in change_times)


def defer_unconfirmed_fix(symptom: Symptom, cause_match: CauseMatch) -> CauseMatch:
    """Replace an applied fix with advice to wait, until the metrics show that the throttling has ended."""
    is_unconfirmed = symptom.events and symptom.is_ongoing and not _is_change_after_period(symptom)
    if not cause_match.applied_fix or not is_unconfirmed:
        return cause_match
    proposal = RemedyProposal(
        f"diagnose again in a few minutes: {cause_match.applied_fix}, "
        "but it is too early to tell if that is enough"
    )
    return replace(cause_match, applied_fix=None, requirement=None, proposals=[proposal])


def describe_capacity_fix(symptom: Symptom) -> str | None:
    """Describe a change that already gives the scope enough capacity, unless auto scaling will undo it."""
    if symptom.table.on_demand:
        return "the table is now on-demand"
    scaling, capacity = get_tracking_scaling(symptom), symptom.current_throughput.provisioned
    floor = scaling.minimum if scaling else capacity
    was_raised = min(floor, capacity) > get_capacity_at_throttle_time(symptom)
    if not was_raised or not is_increase_sufficient(symptom, floor):
        return None
    setting = symptom.scope.describe_setting("auto scaling minimum" if scaling else "capacity")
    schedule_note = (
        ", until scheduled scaling next resets it" if scaling and scaling.scheduled_actions else ""
    )
    return f"{setting} has been raised to {format_units(symptom, floor)}{schedule_note}"


def describe_demand(symptom: Symptom, limit: int) -> str:
    if symptom.capped_rate is None and symptom.events:
        return "CloudWatch has no consumption for those minutes, so sizes assume that it sat at the limit."
    demand = symptom.demand
    peak_minute = max(demand.likely, key=demand.likely.__getitem__, default=symptom.last_minute)
    time_text = (
        f" at {format_minute(symptom, peak_minute)}"
        if any(peak_minute in episode for episode in symptom.other_episodes)
        else ""
    )
    low, high = format_estimate(demand.low_peak), format_estimate(demand.high_peak)
    range_text = "" if low == high else f" ({low} to {high}, depending on retries)"
    return (
        f"Demand peaked at about {format_estimate(demand.likely_peak)} {get_unit_label(symptom)}"
        f"{range_text}{time_text}, against {format_number(limit)}."
    )


def describe_insufficient_increases(symptom: Symptom, limit_by_minute: dict[Minute, int]) -> Iterator[str]:
    """Yield a sentence about manual increases that did not end the throttling.

    Auto scaling's own steps are omitted, since they are expected to be too small.
    """
    activities = symptom.evidence.list_scaling_activities(symptom.scope)
    autoscaling_minutes = {to_minute(activity.at) for activity in activities if not activity.by_new_bounds}
    are_activities_unknown = symptom.evidence.is_source_missing(EvidenceSource.SCALING_ACTIVITIES)
    if get_tracking_scaling(symptom) and are_activities_unknown:
        return
    increases = [
        (minute, after)
        for (_, before), (minute, after) in pairwise(limit_by_minute.items())
        if after > before
        and minute not in autoscaling_minutes
        and symptom.first_minute < minute < symptom.last_minute
    ]
    if increases:
        minute, new_limit = increases[-1]
        count_text = "once" if len(increases) == 1 else f"{len(increases)} times"
        yield (
            f"The limit has been raised {count_text} already, to {format_units(symptom, new_limit)} at "
            f"{format_minute(symptom, minute)}, and the throttling went on."
        )
