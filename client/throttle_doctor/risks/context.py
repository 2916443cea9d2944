"""The input and output types of a risk check, and the utilization thresholds."""

from collections.abc import Callable
from typing import NamedTuple

from throttle_doctor.formatting import format_number, format_rate, format_time
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, to_datetime
from throttle_doctor.remediation.planner.limits import list_throughput_limits
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.risks.usage import Peak, TableUsage

# Fractions of a limit. Auto scaling's usual target, 70%, is deliberately below HIGH_UTILIZATION.
LOW_UTILIZATION, MEDIUM_UTILIZATION, HIGH_UTILIZATION, FULL_UTILIZATION = 0.1, 0.5, 0.8, 0.95


class CheckResult(NamedTuple):
    """A risk that a check found, with remedy proposals that are not yet planned or priced."""

    severity: Level
    headline: str
    reasons: list[str]
    proposals: list[RemedyProposal]
    limit: int | None = None  # set only if it differs from the context's `limit`
    breaks_at: float | None = None


class CheckContext:
    """The input to a check: one capacity scope, at its measured peak or `multiplier` times that."""

    def __init__(
        self,
        table_usage: TableUsage,
        scope: CapacityScope,
        table_write_maximum: int | None,
        multiplier: float | None = None,
    ) -> None:
        self.table_usage = table_usage
        self.evidence = table_usage.evidence
        self.scope = scope
        self.table_write_maximum = table_write_maximum  # assumes that the table's own remedy is applied
        self.metrics = self.evidence.get_metrics(scope)
        self.measured_peak = peak = table_usage.get_peak(scope)
        self.peak = Peak(peak.rate * multiplier, peak.at, peak.sustained * multiplier) if multiplier else peak
        self.multiplier = multiplier
        self.resource = self.evidence.table.get_resource(scope.index)
        self.scaling = self.evidence.find_scalable_target(scope)
        self.throttles = table_usage.find_significant_throttles(scope)
        # Warm throughput rises automatically, so it must not mask a nearly reached hard limit just above it.
        # Throttle events below that hard limit are attributed to warm throughput.
        limits = list_throughput_limits(self.evidence, scope)
        threshold = FULL_UTILIZATION if self.throttles else HIGH_UTILIZATION
        near_hard_limits = (
            limit
            for limit in limits
            if not limit.limit_type.is_elastic and self.peak.rate >= threshold * limit.units
        )
        self.lowest_limit = limits[0]
        self.limit = self.lowest_limit if multiplier else next(near_hard_limits, self.lowest_limit)
        self.utilization = self.peak.rate / self.limit.units
        self.exceeds_hard_limit = self.utilization > 1 and not self.limit.limit_type.is_elastic
        self.is_index_write = scope.index is not None and scope.direction is WRITE

    def format_units(self, rate: float) -> str:
        return f"{format_rate(rate)} {self.scope.direction.unit}"

    def format_time(self, minute: Minute) -> str:
        return format_time(to_datetime(minute), self.evidence.period.end)

    def describe_peak(self) -> str:
        time_clause = f" at {self.format_time(self.peak.at)}" if self.peak.at is not None else ""
        measured_rate = self.format_units(self.measured_peak.rate)
        peak_clause = f"{self.scope.direction.title()}s peaked at {measured_rate}{time_clause}"
        multiplier_clause = (
            f", and {self.multiplier:g} times that is {format_rate(self.peak.rate)}"
            if self.multiplier
            else ""
        )
        return f"{peak_clause}{multiplier_clause}, against a limit of {format_number(self.limit.units)}."


class RiskCheck(NamedTuple):
    id: str  # public and permanent: the `risk` in JSON, and part of the ids in users' --accept files
    evaluate: Callable[[CheckContext], CheckResult | None]


class CheckMatch(NamedTuple):
    """A check's result, with the context that it applies to and the id of the check."""

    context: CheckContext
    risk_type: str
    result: CheckResult


# Runs checks on one scope, and returns None if it has no risk.
type Evaluator = Callable[[CheckContext], CheckMatch | None]
