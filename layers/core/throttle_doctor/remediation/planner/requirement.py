"""Capacity requirements, which are the planner's input, and the sizing of a setting for a rate."""

import math
from typing import NamedTuple

from throttle_doctor.model.table import CapacityScope

# Demand is a one-minute average, and individual seconds are higher.
HEADROOM_FACTOR = 1.2

# A quota request takes days, so a smaller increase is not worth requesting.
MIN_QUOTA_INCREASE_FACTOR = 1.25


def round_up(units: float) -> int:
    """Round `units` up to two significant digits: 1,234 becomes 1,300."""
    return max(1, math.ceil(round(units, 6) / _compute_rounding_step(units)) * _compute_rounding_step(units))


def round_down(units: int) -> int:
    """Round `units` down to two significant digits."""
    return units // _compute_rounding_step(units) * _compute_rounding_step(units)


def _compute_rounding_step(units: float) -> int:
    step: int = 10 ** max(0, len(str(int(units))) - 2)
    return step


def compute_required_units(peak: float) -> int:
    """Return the setting that serves `peak` units per second with headroom."""
    return round_up(peak * HEADROOM_FACTOR)


def compute_requested_quota(units: float, quota: int) -> int:
    """Return the value to request for a quota that is `quota` now and must allow `units`."""
    return round_up(max(units, MIN_QUOTA_INCREASE_FACTOR * quota))


class ScalingStrategy(NamedTuple):
    """How the planner should meet a requirement."""

    is_immediate: bool  # also raise the limits that would rise automatically over time
    enables_autoscaling: bool  # put fixed capacity under auto scaling, so that a wrong size corrects itself


IMMEDIATE = ScalingStrategy(is_immediate=True, enables_autoscaling=False)
IMMEDIATE_WITH_AUTOSCALING = ScalingStrategy(is_immediate=True, enables_autoscaling=True)
GRADUAL = ScalingStrategy(is_immediate=False, enables_autoscaling=False)
GRADUAL_WITH_AUTOSCALING = ScalingStrategy(is_immediate=False, enables_autoscaling=True)


class CapacityRequirement(NamedTuple):
    """The throughput that a cause, a check or a planned load needs, in units per second before headroom."""

    scope: CapacityScope
    peak: float  # sizes the settings that are billed in advance
    max_peak: float = 0  # a maximum is free until it is used, so maximums also allow for this rate
    strategy: ScalingStrategy = IMMEDIATE
    exact_units: int = 0  # a setting to apply as it is, such as an earlier one to restore, or 0

    @property
    def units(self) -> int:
        return self.exact_units or compute_required_units(self.peak)
