"""Plans a load with an end time: schedules its capacity where possible, and prices it for its duration."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from throttle_doctor.formatting import format_time
from throttle_doctor.model.changes import Change, ChangeSet, PreWarm, ScheduleScaling, SetCapacity, SetScaling
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.remedy import Cost, Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.plan.load import CapacityUsage
from throttle_doctor.plan.preparation import add_on_demand_proposal
from throttle_doctor.remediation.builder import build_remedy
from throttle_doctor.remediation.cautions import iter_cautions
from throttle_doctor.remediation.cost import PeakRates, estimate_cost
from throttle_doctor.remediation.planner.limits import get_active_scaling
from throttle_doctor.remediation.planner.requirement import CapacityRequirement
from throttle_doctor.remediation.prices import HOURS_PER_MONTH, Prices
from throttle_doctor.remediation.proposal import RemedyProposal, build_step_down_requirements

# An increase usually takes minutes, but longer if partitions must split.
SCALE_UP_LEAD_TIME = timedelta(minutes=30)

QUOTA_INCREASE_LEAD_TIME = timedelta(days=2)  # an increase usually takes 24 to 48 hours


# Capacity stays raised past the planned end, since a load that overruns would otherwise be throttled.
OVERRUN_FRACTION = 0.1
MIN_OVERRUN_MARGIN = timedelta(minutes=10)


class LoadTiming(NamedTuple):
    now: datetime
    start: datetime
    duration: timedelta

    @property
    def end(self) -> datetime:
        return self.start + self.duration

    @property
    def scale_up_at(self) -> datetime:
        return max(self.now, self.start - SCALE_UP_LEAD_TIME)

    @property
    def scale_down_at(self) -> datetime:
        return self.end + max(MIN_OVERRUN_MARGIN, OVERRUN_FRACTION * self.duration)

    @property
    def has_time_to_schedule(self) -> bool:
        """Whether there is time for the user to read the plan and create a schedule before the scale-up."""
        return self.scale_up_at >= self.now + SCALE_UP_LEAD_TIME

    @property
    def raised_month_fraction(self) -> float:
        """The fraction of a month for which the capacity is raised."""
        return (self.scale_down_at - self.scale_up_at) / timedelta(hours=HOURS_PER_MONTH)


def estimate_consumption_cost(
    evidence: Evidence, scope: CapacityScope, units: float, prices: Prices
) -> float:
    """Return an upper bound on what consuming `units` in `scope` adds to the bill, at current settings."""
    table = evidence.table
    if table.on_demand:
        return units * prices.get_request_unit_price(table, scope.direction)
    if scaling := get_active_scaling(evidence, scope):  # it may scale out to maintain its target utilization
        unit_hours = units / 3_600 * 100 / scaling.target_utilization
        return unit_hours * prices.get_provisioned_monthly_price(table, scope.direction) / HOURS_PER_MONTH
    return 0


def build_temporary_remedies(
    evidence: Evidence,
    requirements: Sequence[CapacityRequirement],
    peaks: PeakRates,
    timing: LoadTiming,
    prices: Prices,
) -> list[Remedy]:
    """Return the remedies for a temporary load, best first. It starts at full rate, so none is a ramp."""
    capacity_proposal = RemedyProposal(
        requirements=tuple(requirements), step_down_requirements=build_step_down_requirements(requirements)
    )
    proposals = add_on_demand_proposal(
        evidence, [capacity_proposal] if capacity_proposal.plan_changes(evidence).now else [], peaks, prices
    )
    return [_build_temporary_remedy(evidence, proposal, peaks, timing, prices) for proposal in proposals]


def estimate_total_cost(
    evidence: Evidence,
    usages: Sequence[CapacityUsage],
    remedies: Sequence[Remedy],
    timing: LoadTiming,
    prices: Prices,
) -> float:
    """Return what the load adds to the bill if the first of `remedies` is applied."""
    primary_remedy = remedies[0] if remedies else Remedy("")
    preparation_cost = primary_remedy.cost_after_quota or primary_remedy.cost or Cost()
    # The cost of raised capacity, or of a mode switch, already includes the load.
    increase_types = SetCapacity | SetScaling | ScheduleScaling
    raised_scopes = {
        change.lane for change in primary_remedy.changes.now if isinstance(change, increase_types)
    }
    unpriced_usages = (
        []
        if primary_remedy.changes.has_mode_switch
        else [usage for usage in usages if usage.scope not in raised_scopes]
    )
    seconds = timing.duration.total_seconds()
    return preparation_cost.one_off + sum(
        estimate_consumption_cost(evidence, usage.scope, usage.units * seconds, prices)
        for usage in unpriced_usages
    )


def _build_temporary_remedy(
    evidence: Evidence, proposal: RemedyProposal, peaks: PeakRates, timing: LoadTiming, prices: Prices
) -> Remedy:
    planned = proposal.plan_changes(evidence)
    changes = priced_changes = ChangeSet(planned.now)
    increases = [change for change in changes.now if isinstance(change, SetCapacity | SetScaling)]
    is_scheduled = (
        bool(increases)
        and timing.has_time_to_schedule
        and all(_can_schedule(evidence, increase.lane) for increase in increases)
    )
    if is_scheduled:
        priced_changes = ChangeSet(tuple(_pin_fixed_capacity(evidence, change) for change in changes.now))
        changes = ChangeSet(tuple(_convert_to_schedule(change, timing) for change in priced_changes.now))

    details = [*proposal.details, *_describe_timing(changes, timing)]
    cautions = [line for change in priced_changes.now for line in iter_cautions(change, evidence)]
    remedy = build_remedy(
        replace(proposal, details=tuple(details), cautions=tuple(cautions)), changes, evidence, prices
    )
    remedy = replace(remedy, cost=_estimate_remedy_cost(evidence, priced_changes, peaks, timing, prices))
    if planned.after_quota:
        remedy = replace(
            remedy, cost_after_quota=_estimate_remedy_cost(evidence, planned, peaks, timing, prices)
        )
    if changes.has_mode_switch:
        return remedy
    step_down = remedy.undo if is_scheduled else remedy.step_down
    return replace(remedy, step_down=step_down, make_it_last=None, infrastructure=None)


def _can_schedule(evidence: Evidence, scope: CapacityScope) -> bool:
    table, scaling = evidence.table, evidence.find_scalable_target(scope)
    # A scheduled action changes one Region, and a global table's write capacity must match in all.
    if table.replica_regions and (scope.direction is WRITE or not scaling):
        return False
    if scaling:
        return scaling.can_scale_out and not scaling.schedule_suspended
    return not table.get_resource(scope.index).backfilling


def _pin_fixed_capacity(evidence: Evidence, change: Change) -> Change:
    """Convert a change to fixed capacity into equal scaling bounds, so that it needs no scaling policy."""
    match change:
        case SetCapacity(scope, units) | SetScaling(scope, units) if not evidence.find_scalable_target(scope):
            return SetScaling(scope, units, units)
    return change


def _convert_to_schedule(change: Change, timing: LoadTiming) -> Change:
    if not isinstance(change, SetScaling):
        return change
    start, end = _format_at_expression(timing.scale_up_at), _format_at_expression(timing.scale_down_at)
    return ScheduleScaling(change.lane, change.minimum, change.maximum, start, end, share_of_time=0)


def _format_at_expression(timestamp: datetime) -> str:
    return f"at({timestamp:%Y-%m-%dT%H:%M}:00)"


def _describe_timing(changes: ChangeSet, timing: LoadTiming) -> Iterator[str]:
    scale_up_time, scale_down_time = (
        format_time(timestamp, timing.now) for timestamp in (timing.scale_up_at, timing.scale_down_at)
    )
    change_types = set(map(type, changes.now))
    if ScheduleScaling in change_types:
        yield (
            f"Capacity rises at {scale_up_time}, and is given back at {scale_down_time}. "
            "The commands for stepping down remove the schedule: "
            "run them after that, or beforehand to cancel."
        )
    elif change_types & {SetCapacity, SetScaling}:
        time_clause = (
            f"No schedule can do this here, so run it at {scale_up_time}"
            if timing.has_time_to_schedule
            else "Run this now"
        )
        yield (
            f"{time_clause}, and see that the table is ACTIVE before the load starts. "
            f"Step down at {scale_down_time}."
        )
    elif PreWarm in change_types or changes.has_mode_switch:
        time_clause = "a day or more ahead, if you can" if timing.has_time_to_schedule else "now"
        yield f"Run this {time_clause}: it must have finished when the load starts, and that can be slow."
    if changes.has_quota_request:
        yield "Once the quota is raised, plan this again for the rest."
    if changes.has_quota_request and timing.start - timing.now < QUOTA_INCREASE_LEAD_TIME:
        yield "That is unlikely to be before the load starts, so start later or go slower."


def _estimate_remedy_cost(
    evidence: Evidence, changes: ChangeSet, peaks: PeakRates, timing: LoadTiming, prices: Prices
) -> Cost | None:
    cost = estimate_cost(changes, evidence, peaks, prices)
    if not cost:
        return None
    # Only a mode switch outlasts the load. On-demand bills the requests regardless of the settings.
    recurring_cost = cost.monthly if changes.has_mode_switch else 0
    temporary_cost = (
        0
        if evidence.table.on_demand
        else (cost.monthly_at_peak - recurring_cost) * timing.raised_month_fraction
    )
    one_off = round(cost.one_off + max(0, temporary_cost), 2)
    return (
        replace(cost, monthly=recurring_cost, monthly_at_peak=recurring_cost, one_off=one_off)
        if one_off or recurring_cost
        else None
    )
