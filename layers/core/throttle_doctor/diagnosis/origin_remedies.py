"""Remedies based on the load's origin: size from traced calls, revert a setting, or limit concurrency."""

import dataclasses
import math

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.diagnosis.load_reduction import describe_job_duration
from throttle_doctor.diagnosis.origin.callers import estimate_concurrency, has_other_work, has_stopped
from throttle_doctor.diagnosis.origin.formatting import list_suspect_cautions
from throttle_doctor.diagnosis.origin.setting_changes import find_causal_changes
from throttle_doctor.formatting import format_count, format_name
from throttle_doctor.model.attribution import AssignedSetting
from throttle_doctor.model.changes import ChangeSet, LimitConcurrency
from throttle_doctor.model.origin import Origin
from throttle_doctor.remediation.planner.requirement import IMMEDIATE, CapacityRequirement
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.capacity_decreases import find_causal_decrease
from throttle_doctor.symptoms.demand import Demand
from throttle_doctor.symptoms.formatting import format_minute, format_units
from throttle_doctor.symptoms.symptom import Symptom

# An earlier capacity may be meant for a busier hour. Above this multiple of the demand, it was for a one-off
# event.
MAX_RESTORE_FACTOR = 10


def resize_requirement(measured_demand: Demand, symptom: Symptom, cause_match: CauseMatch) -> CauseMatch:
    """Return `cause_match` with its requirement scaled to `measured_demand`, keeping the cause's margin.

    Bursty traffic is not resized, since per-minute counts do not show bursts.
    """
    if not cause_match.requirement or cause_match.is_bursty:
        return cause_match
    peak = cause_match.requirement.peak * measured_demand.likely_peak / symptom.demand.likely_peak
    return dataclasses.replace(
        cause_match, requirement=cause_match.requirement._replace(peak=max(peak, cause_match.capacity or 0))
    )


def propose_revert(
    symptom: Symptom, requirement: CapacityRequirement, increase_proposal: RemedyProposal
) -> RemedyProposal | None:
    """Return `increase_proposal` at the capacity from before a decrease.

    Return None if there was no decrease, or if that capacity is below the demand or far above it.
    """
    decrease = find_causal_decrease(symptom)
    if not decrease:
        return None
    # Under auto scaling the change was to the bounds, and only CloudTrail has their previous values.
    previous_values = {
        setting_change.assignment.setting: setting_change.previous_value
        for setting_change in find_causal_changes(symptom)
    }
    previous_units = previous_values.get(AssignedSetting.MINIMUM) if symptom.scaling else decrease.before
    if not previous_units or previous_units < requirement.peak:
        return None
    # An on-demand maximum costs nothing.
    if previous_units > MAX_RESTORE_FACTOR * requirement.peak and not symptom.table.on_demand:
        return None
    restored_requirement = CapacityRequirement(
        requirement.scope,
        requirement.peak,
        previous_values.get(AssignedSetting.MAXIMUM) or 0,
        IMMEDIATE,
        exact_units=previous_units,
    )
    detail = (
        f"That restores the {format_units(symptom, previous_units)} "
        f"that it had until about {format_minute(symptom, decrease.at)}."
    )
    return replace(
        increase_proposal,
        requirements=(restored_requirement, *increase_proposal.requirements[1:]),
        details=(detail, *increase_proposal.details),
        from_origin=True,
    )


def propose_concurrency_limit(symptom: Symptom, origin: Origin, rate_limit: float) -> RemedyProposal | None:
    """Propose a reserved concurrency that limits the only caller to `rate_limit` units per second.

    Return None if the function has stopped, or has other work that the limit would also delay.
    """
    if len(origin.callers) != 1 or not symptom.is_ongoing:
        return None
    [caller] = origin.callers
    function = symptom.evidence.attribution.find_function(caller.name)
    if not function or not (current_concurrency := estimate_concurrency(function, symptom)):
        return None
    if has_other_work(function, symptom) or has_stopped(function, symptom):
        return None

    job_rate = symptom.demand.likely_peak - (symptom.baseline.rate or 0)
    concurrency_limit = (
        math.floor(current_concurrency * rate_limit / job_rate)
        if job_rate > rate_limit
        else math.ceil(current_concurrency) - 1
    )
    if function.reserved_concurrency is not None and function.reserved_concurrency <= concurrency_limit:
        return None
    name = format_name(caller.name)
    concurrency_text = (
        f"{name} runs about {format_count(max(1, current_concurrency), 'copy', 'copies')} at once."
    )
    effect_text = (
        f"This should leave it about {format_units(symptom, rate_limit)} "
        f"({describe_job_duration(symptom, origin, rate_limit)}). Go lower if it still throttles."
        if concurrency_limit
        else "There is no room for one at full speed, so this stops it."
    )
    return RemedyProposal(
        changes=ChangeSet((LimitConcurrency(caller.name, concurrency_limit),)),
        details=(f"{concurrency_text} {effect_text}",),
        cautions=list_suspect_cautions(origin),
        is_replayable=False,
        from_origin=True,
    )
