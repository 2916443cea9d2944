"""Models the per-minute chart data of one capacity scope, for both the terminal and the HTML report."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from throttle_doctor.diagnosis.causes import on_demand_ramp
from throttle_doctor.diagnosis.origin import formatting
from throttle_doctor.formatting import format_number
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.model.limits import PARTITION_UNITS_PER_SECOND, Limit
from throttle_doctor.model.origin import Origin
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Minute, Series, to_minute
from throttle_doctor.symptoms.back_pressure import get_own_events
from throttle_doctor.symptoms.detection import detect_symptoms
from throttle_doctor.symptoms.limit_attribution import AttributionBasis
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.traffic import Traffic

_REJECTION_SOURCES = {
    RejectionReason.DECREASE_QUOTA: "the quota on decreases",
    RejectionReason.TABLE_QUOTA: "the per-table quota",
    RejectionReason.ACCOUNT_QUOTA: "the account's quota",
    RejectionReason.OTHER: "DynamoDB",
}


class LimitLine(NamedTuple):
    name: str
    short_name: str
    units: Mapping[Minute, float]
    was_exceeded: bool = False
    is_shared: bool = True  # applies to the whole table or index, so it is comparable with consumption


class ThrottleSeries(NamedTuple):
    limit: Limit
    events: Series
    is_inferred: bool = False


class MarkerType(StrEnum):
    """Marker types, in ascending order of precedence when several fall in one column."""

    DOWN = "down"
    UP = "up"
    SWITCH = "switch"
    REJECTED = "refused"
    CALLER = "caller"
    CHANGE = "change"  # made by a person or a deployment


class Annotation(NamedTuple):
    minute: Minute
    marker_type: MarkerType
    text: str


@dataclass(frozen=True)
class Timeline:
    traffic: Traffic
    symptoms: Sequence[Symptom]  # only those with throttle events, largest first
    finding: Finding | None

    @property
    def scope(self) -> CapacityScope:
        return self.traffic.scope

    @property
    def title(self) -> str:
        return f"{f'Index {self.scope.index}' if self.scope.index else 'Table'} {self.scope.direction}s"

    @property
    def unit(self) -> str:
        return "units/s" if self.traffic.evidence.table.on_demand else self.scope.direction.unit

    @cached_property
    def demand(self) -> tuple[Series, Series]:
        """The low and high demand estimates, for the minutes with throttle events."""
        if not self.symptoms:
            return {}, {}
        events, demand = self.symptoms[0].all_events, self.symptoms[0].demand
        # Demand is estimated only around the diagnosed episode, so other episodes may have no estimate.
        minutes = [minute for minute in events if minute in demand.low]
        low = {minute: demand.low[minute] for minute in minutes}
        high = {minute: demand.high[minute] for minute in minutes}
        return low, high

    @cached_property
    def throttles(self) -> list[ThrottleSeries]:
        reported = self.traffic.evidence.get_metrics(self.scope).reasons
        series_by_limit = {limit: ThrottleSeries(limit, events) for limit, events in reported.items()}
        for symptom in self.symptoms:
            is_inferred = symptom.basis is not AttributionBasis.REPORTED
            series_by_limit[symptom.limit] = ThrottleSeries(symptom.limit, symptom.all_events, is_inferred)
        # Also draw events that belong to no symptom, such as those before the period.
        unattributed_events = Counter(get_own_events(self.traffic.evidence, self.scope))
        for series in series_by_limit.values():
            unattributed_events.subtract(series.events)
        unknown_events = series_by_limit[Limit.UNKNOWN].events if Limit.UNKNOWN in series_by_limit else {}
        series_by_limit[Limit.UNKNOWN] = ThrottleSeries(
            Limit.UNKNOWN,
            {minute: count for minute, count in unattributed_events.items() if count >= 1} | unknown_events,
        )
        return [
            series_by_limit[limit]
            for limit in Limit
            if limit in series_by_limit and series_by_limit[limit].events
        ]

    @cached_property
    def limit_lines(self) -> list[LimitLine]:
        """The limits that have data, with the exceeded limit first."""
        return sorted(
            (line for line in self._iter_limit_lines() if line.units), key=lambda line: not line.was_exceeded
        )

    def _iter_limit_lines(self) -> Iterator[LimitLine]:
        traffic, evidence, finding = self.traffic, self.traffic.evidence, self.finding
        limit, minutes = finding and finding.limit, evidence.period.minutes_with_baseline
        causes = (
            {finding.limit: finding.cause}
            | {other_limit.limit: other_limit.cause for other_limit in finding.other_limits}
            if finding
            else {}
        )
        yield LimitLine("Provisioned capacity", "Capacity", traffic.capacity, limit is Limit.PROVISIONED)
        yield LimitLine("On-demand maximum", "Maximum", traffic.on_demand_max, limit is Limit.ON_DEMAND_MAX)

        is_on_demand_ramp = causes.get(Limit.KEY_RANGE) == on_demand_ramp.CAUSE.id
        if Limit.KEY_RANGE in causes and not is_on_demand_ramp:
            units = dict.fromkeys(minutes, PARTITION_UNITS_PER_SECOND[self.scope.direction])
            yield LimitLine("Ceiling of each partition", "Partition", units, limit is Limit.KEY_RANGE, False)
        if (
            finding
            and finding.capacity
            and (limit is Limit.ACCOUNT or (limit is Limit.KEY_RANGE and is_on_demand_ramp))
        ):
            # No metric records these two limits, so the line ends at the last throttle that reveals it.
            stop = minutes.stop if finding.ongoing else to_minute(finding.last_seen) + 1
            units = dict.fromkeys(range(minutes.start, stop), finding.capacity)
            names = ("Per-table quota", "Quota") if limit is Limit.ACCOUNT else ("Warm throughput", "Warm")
            yield LimitLine(*names, units, was_exceeded=True)
        elif evidence.table.on_demand and (warm := evidence.table.get_throughput(self.scope).warm):
            yield LimitLine("Warm throughput now", "Warm", dict.fromkeys(minutes, warm))
        if scaling := evidence.find_scalable_target(self.scope):
            yield LimitLine("Auto scaling maximum now", "Maximum", dict.fromkeys(minutes, scaling.maximum))

    @cached_property
    def annotations(self) -> list[Annotation]:
        """Capacity changes, rejected updates and the switch to on-demand, oldest first."""
        evidence, capacity = self.traffic.evidence, self.traffic.capacity
        activities, unit = evidence.list_scaling_activities(self.scope), self.scope.direction.unit
        autoscaled_minutes = {
            to_minute(activity.at)
            for activity in activities
            if activity.by_auto_scaling and not activity.rejection_reason
        }
        # A set, because one rejection is often reported several times.
        annotations = {
            Annotation(
                to_minute(activity.at),
                MarkerType.REJECTED,
                _describe_rejection(activity, activity.rejection_reason),
            )
            for activity in activities
            if activity.rejection_reason
        }
        for minute, after in capacity.items():
            if (before := capacity.get(minute - 1, after)) != after:
                marker_type, verb = (
                    (MarkerType.UP, "raised") if after > before else (MarkerType.DOWN, "lowered")
                )
                description = (
                    f"Auto scaling {verb} capacity"
                    if minute in autoscaled_minutes
                    else f"Capacity was {verb}"
                )
                sizes = f"from {format_number(before)} to {format_number(after)} {unit}"
                annotations.add(Annotation(minute, marker_type, f"{description} {sizes}."))
        if evidence.table.on_demand and (switched := evidence.table.switched_to_on_demand):
            annotations.add(Annotation(to_minute(switched), MarkerType.SWITCH, "The table became on-demand."))
        return sorted(annotations)

    def iter_origin_annotations(self) -> Iterator[Annotation]:
        """Yield an annotation for each caller and change in the finding's origin."""
        origin = self.finding.origin if self.finding else Origin()
        for caller in origin.callers:
            yield Annotation(
                to_minute(caller.began), MarkerType.CALLER, f"{formatting.describe_caller_rise(caller)}."
            )
        for timestamp, text in formatting.list_timeline_entries(origin):
            yield Annotation(to_minute(timestamp), MarkerType.CHANGE, text)

    def select_markers(self, columns: Sequence[range]) -> list[MarkerType | None]:
        """Return the highest-precedence marker type in each column, or None where it has no annotation."""
        by_precedence = sorted(
            self.annotations, key=lambda annotation: list(MarkerType).index(annotation.marker_type)
        )
        return [
            next(
                (
                    annotation.marker_type
                    for annotation in reversed(by_precedence)
                    if annotation.minute in column
                ),
                None,
            )
            for column in columns
        ]

    def sample_limit_levels(self, line: LimitLine, columns: Sequence[range]) -> list[float | None]:
        """Return the value of `line` in each column's worst minute: by throttle events, then by rate."""
        events, rate = self.traffic.events, self.traffic.rate
        worst_minutes = (
            max(column, key=lambda minute: (events.get(minute, 0), rate.get(minute, 0))) for column in columns
        )
        return [line.units.get(minute) for minute in worst_minutes]


def build_timelines(evidence: Evidence, findings: Sequence[Finding]) -> dict[CapacityScope, Timeline]:
    """Return a timeline for every scope of the table. Findings on other tables are ignored."""
    symptoms = {
        scope: [symptom for symptom in scope_symptoms if symptom.all_events]
        for scope, scope_symptoms in detect_symptoms(evidence).items()
    }
    findings_by_scope = {finding.scope: finding for finding in findings if finding.ref == evidence.table.ref}
    return {
        scope: Timeline(Traffic(evidence, scope), symptoms.get(scope, ()), findings_by_scope.get(scope))
        for scope in evidence.table.scopes
    }


def _describe_rejection(activity: ScalingActivity, reason: RejectionReason) -> str:
    size = f"{format_number(activity.units)} {activity.scope.direction.unit}" if activity.units else ""
    if reason is RejectionReason.AT_MAXIMUM:
        return f"Auto scaling could not go past its maximum{size and f' of {size}'}."
    return f"A change{size and f' to {size}'} was refused by {_REJECTION_SOURCES[reason]}."
