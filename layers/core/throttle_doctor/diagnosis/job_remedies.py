"""Remedies for a job at a capacity limit: increase the limit while the job runs, or rate-limit the job."""

import math
from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from throttle_doctor.diagnosis import load_reduction, origin_remedies
from throttle_doctor.formatting import format_number
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, READ, WRITE
from throttle_doctor.model.origin import Origin
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.cost import estimate_cost
from throttle_doctor.remediation.planner.limits import get_active_scaling
from throttle_doctor.remediation.planner.requirement import (
    GRADUAL,
    HEADROOM_FACTOR,
    CapacityRequirement,
    round_up,
)
from throttle_doctor.remediation.prices import HOURS_PER_MONTH, Prices
from throttle_doctor.remediation.proposal import (
    RemedyProposal,
    build_step_down_requirements,
    propose_on_demand,
)
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.traffic import Traffic

# An increase that costs at most this is cheaper than changing and restarting the job, so it ranks first.
MAX_CHEAP_HOURLY_DOLLARS = 0.25

# The CDK and most tutorials default to this capacity, so a fixed capacity up to it was never sized.
MAX_DEFAULT_CAPACITY = 5

# Writes pass through a table and its indexes alike. A scope whose capacity is this many times too small for
# the writes that the others allow was never sized.
MIN_CAPACITY_MISMATCH_RATIO = 10

# An increase allows for this multiple of the job's estimated rate. A throttled job's workers wait, so its
# events understate its rate. A rate that was served in full needs only headroom.
THROTTLED_RATE_FACTOR = 3
UNTHROTTLED_RATE_FACTOR = 1.5

# Provisioned capacity is billed by the hour, so a scan costs about the same at any slower rate.
TARGET_SCAN_SECONDS = 3600

_JOB_CONSUMES_CAPACITY_CAUTION = "The job will speed up, and may take this too. If so, pace it."


def build_job_proposals(
    symptom: Symptom, origin: Origin, requirement: CapacityRequirement, limit: int, prices: Prices
) -> list[RemedyProposal]:
    """Return the proposals for a job that is throttled at `limit` units per second, best first.

    The first two are a rate limit and an increase, in either order, because an alert shows only two.
    """
    rate_limit = load_reduction.compute_job_rate_limit(symptom, limit)
    concurrency_proposal = origin_remedies.propose_concurrency_limit(symptom, origin, rate_limit)
    rate_proposal = load_reduction.propose_job_rate_limit(symptom, origin, rate_limit)
    # A job's throttle events do not show its true demand, so no increase is replayed.
    increases = [
        replace(proposal, cautions=(_JOB_CONSUMES_CAPACITY_CAUTION,), is_replayable=False)
        for proposal in _propose_increases(symptom, origin, requirement, prices)
    ]
    if increases and not increases[0].is_fallback:
        proposals = [increases[0], rate_proposal, concurrency_proposal]
    elif concurrency_proposal:
        proposals = [concurrency_proposal, *increases[:1], rate_proposal]
    else:
        proposals = [rate_proposal, *increases[:1]]
    bulk_put_proposal = load_reduction.propose_bulk_put(symptom)
    best, *others = filter(None, [*proposals, bulk_put_proposal, *increases[1:]])
    return [best, *(replace(proposal, is_fallback=True) for proposal in others)]


def _propose_increases(
    symptom: Symptom, origin: Origin, requirement: CapacityRequirement, prices: Prices
) -> Iterator[RemedyProposal]:
    """Yield the proposals that give the job more throughput. All but the first are fallbacks."""
    if symptom.table.on_demand:
        # An on-demand maximum exists to stop such a job. A pre-warm is irreversible, so it is a fallback.
        if not symptom.current_throughput.on_demand_max:
            yield RemedyProposal(requirements=(requirement,), is_fallback=True)
        return
    is_suspended = bool(symptom.scaling and symptom.scaling.scale_out_suspended)
    if is_suspended:
        resume_requirement = CapacityRequirement(symptom.scope, peak=0, strategy=GRADUAL)
        yield RemedyProposal(requirements=(resume_requirement,), is_fallback=True)
    increase = _propose_temporary_increase(symptom, origin, prices)
    yield replace(increase, is_fallback=True) if is_suspended else increase
    yield replace(propose_on_demand(), condition="if it must run flat out")


def _propose_temporary_increase(symptom: Symptom, origin: Origin, prices: Prices) -> RemedyProposal:
    """Propose capacity for the job's duration. It is a fallback unless it is cheap or corrects an oversight.

    An auto scaling maximum may be a cost guard, so an increase that needs more is always a fallback.
    """
    evidence, job_name = symptom.evidence, load_reduction.get_job_name(origin)
    scan_units = load_reduction.compute_full_scan_units(symptom, origin)
    units, oversight = _size_increase(symptom, scan_units)
    maximum = _get_scaling_maximum(symptom, symptom.scope)
    is_capped = symptom.demand.likely_peak < maximum < units
    if is_capped:
        units = int(maximum)
    units_by_scope = {symptom.scope: units, **_size_other_write_scopes(symptom, units)}
    requirements = tuple(
        CapacityRequirement(scope, peak=0, exact_units=min(units, evidence.get_table_quota(scope.direction)))
        for scope, units in units_by_scope.items()
    )
    exceeds_maximum = any(
        requirement.units > _get_scaling_maximum(symptom, requirement.scope) for requirement in requirements
    )
    job_rate = max(1, requirements[0].units - (symptom.baseline.rate or 0))
    duration = load_reduction.describe_job_duration(symptom, origin, job_rate)
    period = f"until the {job_name} ends" if symptom.is_ongoing else f"for the next {job_name}"
    proposal = RemedyProposal(
        condition="if the auto scaling maximum is not a cost guard" if exceeds_maximum else period,
        requirements=requirements,
        details=(*filter(None, [oversight]), f"At that rate, {duration}."),
        step_down_requirements=build_step_down_requirements(requirements),
        job_hours=scan_units / job_rate / 3600 if scan_units else math.inf,
    )
    cost = estimate_cost(proposal.plan_changes(evidence), evidence, {}, prices)
    is_cheap = cost is not None and cost.monthly / HOURS_PER_MONTH <= MAX_CHEAP_HOURLY_DOLLARS
    return replace(proposal, is_fallback=is_capped or exceeds_maximum or not (is_cheap or oversight))


def _get_scaling_maximum(symptom: Symptom, scope: CapacityScope) -> float:
    """Return the auto scaling maximum of `scope`, even if scale-out is suspended, or infinity."""
    scaling = symptom.evidence.find_scalable_target(scope)
    return scaling.maximum if scaling and scaling.has_policy else math.inf


def _size_increase(symptom: Symptom, scan_units: float) -> tuple[int, str | None]:
    """Return the capacity for the job, and a sentence if the current capacity was evidently never sized."""
    demand, baseline_rate = symptom.demand, symptom.baseline.rate or 0
    # If burst capacity served the job in two minutes before any throttling, the second was a whole minute.
    is_rate_measured = all(
        (symptom.traffic.compute_utilization(symptom.first_minute - offset) or 0) > 1 for offset in (1, 2)
    )
    factor = UNTHROTTLED_RATE_FACTOR if is_rate_measured else THROTTLED_RATE_FACTOR
    capacity = symptom.current_throughput.provisioned
    rate = baseline_rate + factor * (max(demand.likely_peak, capacity) - baseline_rate)
    units = round_up(rate if is_rate_measured else max(rate, demand.high_peak))
    if get_active_scaling(symptom.evidence, symptom.scope):
        return units, None
    capacity_text = format_units(symptom, capacity)
    larger_scopes = {
        scope: matching_units
        for scope in _list_other_write_scopes(symptom)
        if (matching_units := _compute_matching_units(symptom, scope))
        >= MIN_CAPACITY_MISMATCH_RATIO * capacity
    }
    if larger_scopes:
        scope = min(larger_scopes, key=larger_scopes.__getitem__)
        other_capacity = format_number(symptom.table.get_throughput(scope).provisioned)
        return (
            units if is_rate_measured else round_up(max(larger_scopes[scope], demand.likely_peak)),
            f"{capacity_text} looks like a leftover: {scope.resource_label} has {other_capacity}.",
        )
    if capacity > MAX_DEFAULT_CAPACITY:
        return units, None
    # A sequential scan reads one partition at a time.
    scan_rate = min(scan_units / TARGET_SCAN_SECONDS, PARTITION_UNITS_PER_SECOND[READ])
    return (
        units if is_rate_measured else max(units, round_up(scan_rate)),
        f"{capacity_text} looks like a leftover default.",
    )


def _list_other_write_scopes(symptom: Symptom) -> list[CapacityScope]:
    """Return the other scopes that the job's writes may pass through. A read uses only one scope."""
    scopes = symptom.table.scopes if symptom.scope.direction is WRITE else ()
    return [scope for scope in scopes if scope.direction is WRITE and scope != symptom.scope]


def _compute_matching_units(symptom: Symptom, other_scope: CapacityScope) -> float:
    """Return the units that the symptom's scope needs for the writes that `other_scope` has capacity for.

    The baseline traffic shows whether an index is sparse, or projects little of each item.
    """
    other_rate = _compute_baseline_rate(symptom, other_scope)
    ratio = min(1, (symptom.baseline.rate or 0) / other_rate) if other_rate else 1
    return ratio * symptom.table.get_throughput(other_scope).provisioned


def _size_other_write_scopes(symptom: Symptom, units: int) -> dict[CapacityScope, int]:
    """Return the capacity for each other scope that would throttle the job once this one has `units`."""
    minute, baseline_rate = symptom.representative_minutes[-1], symptom.baseline.rate or 0
    job_rate = symptom.traffic.rate.get(minute, 0) - baseline_rate
    units_by_scope = {}
    for scope in _list_other_write_scopes(symptom) if job_rate > 0 else ():
        other_baseline_rate = _compute_baseline_rate(symptom, scope)
        other_job_rate = Traffic(symptom.evidence, scope).rate.get(minute, 0) - other_baseline_rate
        # A table runs ahead of its throttled index until a buffer is full, which inflates the ratio.
        ratio = min(1, other_job_rate / job_rate)
        required_rate = other_baseline_rate + ratio * (units - baseline_rate)
        # `units` includes headroom, so a smaller shortfall does not justify another change.
        if required_rate > HEADROOM_FACTOR * symptom.table.get_throughput(scope).provisioned:
            units_by_scope[scope] = round_up(required_rate)
    return units_by_scope


def _compute_baseline_rate(symptom: Symptom, scope: CapacityScope) -> float:
    rates = Traffic(symptom.evidence, scope).rate
    return median([rates.get(minute, 0) for minute in symptom.baseline.minutes] or [0])
