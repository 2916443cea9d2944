"""Detects the symptoms in a table's evidence."""

from collections.abc import Callable

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.operations import list_operations
from throttle_doctor.model.scaling import RejectionReason
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import add_series, sum_series, to_minute
from throttle_doctor.symptoms.back_pressure import get_own_events
from throttle_doctor.symptoms.limit_attribution import AttributionBasis, classify_events_by_limit
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.traffic import Traffic

# A symptom's basis is the weakest one that accounts for at least this share of its events.
MIN_BASIS_SHARE = 0.2


def detect_symptoms(
    evidence: Evidence, on_error: Callable[[CapacityScope, Exception], None] | None = None
) -> dict[CapacityScope, list[Symptom]]:
    """Return the symptoms of each affected scope, ordered by event count, with rejected updates last.

    A scope whose detection raises is omitted and passed to `on_error`, so that it cannot fail the others.
    """
    symptoms_by_scope = {}
    for scope in evidence.table.scopes:
        traffic = Traffic(evidence, scope)
        try:
            throttle_symptoms = _detect_throttle_symptoms(traffic) or _detect_request_only_symptoms(traffic)
            if symptoms := throttle_symptoms + _detect_rejection_symptoms(traffic):
                symptoms_by_scope[scope] = symptoms
        except Exception as error:
            if on_error:
                on_error(scope, error)
    return symptoms_by_scope


def _detect_throttle_symptoms(traffic: Traffic) -> list[Symptom]:
    period, own_events = traffic.evidence.period.minutes, get_own_events(traffic.evidence, traffic.scope)
    if not any(minute in period for minute in own_events):
        return []
    attribution, symptoms = classify_events_by_limit(traffic, own_events), []
    for limit in Limit:
        events_by_basis = {
            basis: attribution[limit, basis] for basis in AttributionBasis if (limit, basis) in attribution
        }
        events = add_series(events_by_basis.values())
        if period_event_count := sum_series(events, period):
            significant_bases = [
                basis
                for basis, series in events_by_basis.items()
                if sum_series(series, period) >= MIN_BASIS_SHARE * period_event_count
            ]
            symptoms.append(Symptom(traffic, limit, events, significant_bases[-1]))
    return sorted(symptoms, key=lambda symptom: (symptom.is_background, -symptom.period_event_count))


def _detect_request_only_symptoms(traffic: Traffic) -> list[Symptom]:
    """Return a symptom with an unknown limit if requests were throttled without any throttle event."""
    evidence, direction, period = traffic.evidence, traffic.scope.direction, traffic.evidence.period.minutes
    if traffic.scope.index or any(
        sum_series(metrics.get_events(), period)
        for metrics in evidence.scope_metrics
        if metrics.scope.direction is direction
    ):
        return []
    requests = add_series(
        evidence.throttled_requests.get(operation.key, {}) for operation in list_operations(None, direction)
    )
    if not sum_series(requests, period):
        return []
    return [Symptom(traffic, Limit.UNKNOWN, requests, AttributionBasis.GUESSED)]


def _detect_rejection_symptoms(traffic: Traffic) -> list[Symptom]:
    evidence = traffic.evidence
    if evidence.table.on_demand:
        return []
    # One rejection can be reported many times: by SDK retries, by CloudTrail and by auto scaling.
    recent_activities = (
        activity
        for activity in evidence.list_scaling_activities(traffic.scope)
        if activity.at >= evidence.period.start
    )
    distinct_activities = {
        (to_minute(activity.at), activity.rejection_reason): activity for activity in recent_activities
    }.values()
    decreases = tuple(
        activity
        for activity in distinct_activities
        if activity.rejection_reason is RejectionReason.DECREASE_QUOTA
    )
    current_units = evidence.table.get_throughput(traffic.scope).provisioned
    increases = tuple(
        activity
        for activity in distinct_activities
        if activity.rejection_reason in (RejectionReason.TABLE_QUOTA, RejectionReason.ACCOUNT_QUOTA)
        and (activity.units is None or activity.units > current_units)
    )
    rejections_by_limit = ((Limit.PROVISIONED, increases), (Limit.DECREASE_QUOTA, decreases))
    return [
        Symptom(traffic, limit, rejections=rejections)
        for limit, rejections in rejections_by_limit
        if rejections
    ]
