"""Decides whether on-demand mode is better than more provisioned capacity for a future load."""

from throttle_doctor.model.changes import ChangeSet, RaiseQuota, SwitchToOnDemand
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.remediation.cost import PeakRates, estimate_cost
from throttle_doctor.remediation.planner.limits import get_warm_throughput
from throttle_doctor.remediation.planner.requirement import compute_required_units
from throttle_doctor.remediation.prices import Prices

# A billing mode switch is not worth making for a smaller saving.
MIN_MONTHLY_SAVING_USD = 10


def can_switch_to_on_demand(evidence: Evidence, peaks: PeakRates) -> bool:
    """Return whether the table is provisioned, and could serve all `peaks` immediately after a switch."""
    fits_warm_throughput = all(
        compute_required_units(peak) <= get_warm_throughput(evidence, scope) for scope, peak in peaks.items()
    )
    return fits_warm_throughput and not evidence.table.on_demand


def should_switch_to_on_demand(
    evidence: Evidence,
    capacity_changes: ChangeSet,
    peaks: PeakRates,
    prices: Prices,
    *,
    is_peak_sustained: bool,
) -> bool:
    """Return whether a switch is possible, and is preferable to `capacity_changes`.

    It is preferable if they need an account quota increase, or cost at least `MIN_MONTHLY_SAVING_USD` more.
    """
    if not can_switch_to_on_demand(evidence, peaks):
        return False
    if any(isinstance(change, RaiseQuota) and not change.per_table for change in capacity_changes.now):
        return True
    capacity_cost, switch_cost = (
        estimate_cost(changes, evidence, peaks, prices)
        for changes in (capacity_changes, ChangeSet((SwitchToOnDemand(),)))
    )
    if not capacity_cost or not switch_cost:
        return False
    saving = (
        capacity_cost.monthly_at_peak - switch_cost.monthly_at_peak
        if is_peak_sustained
        else capacity_cost.monthly - switch_cost.monthly
    )
    return saving >= MIN_MONTHLY_SAVING_USD
