"""One scope's capacity, as the responder and auto scaling increase it. Scale-in is not modelled."""

import math

from tests.simulation.plan import to_datetime
from throttle_doctor.model.scaling import ScalableTarget, ScalingActivity, ScalingPolicy

SCALING_POLICY = ScalingPolicy("tracking", target=70)
MINUTES_OVER_TARGET = 2  # consecutive minutes that trigger a scale-out
SCALING_DELAY_MINUTES = 3  # alarm delay plus UpdateTable


class SimulatedCapacity:
    def __init__(self, scope, units, max_scale_factor):
        self.scope = scope
        self.initial_units = self.units = units
        self.scaling = (
            ScalableTarget(scope, units, max_scale_factor * units, policy=SCALING_POLICY)
            if max_scale_factor
            else None
        )
        self.last_increase_at = None
        self.scaling_activities = []
        self._minutes_over_target = 0
        self._pending_step = None  # (due minute, units) of a scale-out in progress

    @property
    def is_scaling_out(self):
        return bool(self._minutes_over_target or self._pending_step)

    def increase_units(self, units, minute):
        if units > self.units:
            self.units, self.last_increase_at = units, to_datetime(minute)

    def register_scalable_target(self, minimum, maximum, minute):
        """Set the scaling bounds.

        Capacity rises to `minimum` immediately, and further only through the policy.
        """
        created = self.scaling.created if self.scaling else to_datetime(minute)
        self.scaling = ScalableTarget(self.scope, minimum, maximum, policy=SCALING_POLICY, created=created)
        self._scale_out(minimum, minute, by_new_bounds=True)

    def apply_pending_step(self, minute):
        if self._pending_step and self._pending_step[0] <= minute:
            self._scale_out(self._pending_step[1], minute, by_new_bounds=False)
            self._pending_step = None

    def serve_requests(self, demand, minute):
        """Return how much of `demand` is served in `minute`, and evaluate the scaling policy.

        The policy sees only consumed capacity, so it scales out in small steps during throttling.
        """
        served = min(demand, 60 * self.units)
        required_units = math.ceil(served / 60 * 100 / SCALING_POLICY.target)
        can_scale_out = (
            self.scaling and not self._pending_step and self.units < min(required_units, self.scaling.maximum)
        )
        self._minutes_over_target = self._minutes_over_target + 1 if can_scale_out else 0
        if self._minutes_over_target == MINUTES_OVER_TARGET:
            self._pending_step = minute + 1 + SCALING_DELAY_MINUTES, min(required_units, self.scaling.maximum)
        return served

    def _scale_out(self, units, minute, by_new_bounds):
        if units > self.units:
            self.increase_units(units, minute)
            self.scaling_activities.append(
                ScalingActivity(self.scope, self.last_increase_at, units, by_new_bounds=by_new_bounds)
            )
