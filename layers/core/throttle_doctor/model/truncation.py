"""Restricts evidence to part of its period, as if it had been collected at that time."""

from msgspec.structs import replace

from throttle_doctor.model.attribution import LambdaFunction
from throttle_doctor.model.evidence import Evidence, KeyCounts, KeyReport, ScopeMetrics
from throttle_doctor.model.time_series import Period, Series


def restrict_evidence(evidence: Evidence, period: Period) -> Evidence:
    """Return `evidence` for `period`, without the data points that follow it."""
    if period.end >= evidence.period.end:
        return replace(evidence, period=period)
    stop_minute = period.minutes.stop

    def truncate(series: Series) -> Series:
        return {minute: value for minute, value in series.items() if minute < stop_minute}

    def truncate_values[K](series_by_key: dict[K, Series]) -> dict[K, Series]:
        return {key: truncate(series) for key, series in series_by_key.items()}

    def truncate_metrics(metrics: ScopeMetrics) -> ScopeMetrics:
        return replace(
            metrics,
            consumed=truncate(metrics.consumed),
            consumed_samples=truncate(metrics.consumed_samples),
            largest_request=truncate(metrics.largest_request),
            replicated=truncate(metrics.replicated),
            provisioned=truncate(metrics.provisioned),
            on_demand_max=truncate(metrics.on_demand_max),
            throttle_events=truncate(metrics.throttle_events),
            reasons=truncate_values(metrics.reasons),
            past_consumed=truncate(metrics.past_consumed),
            past_throttle_events=truncate(metrics.past_throttle_events),
        )

    def truncate_keys(keys: tuple[KeyCounts, ...]) -> tuple[KeyCounts, ...]:
        return tuple(replace(key, counts=truncate(key.counts)) for key in keys)

    def truncate_report(report: KeyReport) -> KeyReport:
        return replace(
            report,
            throttled=truncate_keys(report.throttled),
            accessed=truncate_keys(report.accessed),
            throttled_items=truncate_keys(report.throttled_items),
        )

    def truncate_function(function: LambdaFunction) -> LambdaFunction:
        return replace(
            function, invocations=truncate(function.invocations), duration_ms=truncate(function.duration_ms)
        )

    attribution = evidence.attribution
    return replace(
        evidence,
        period=period,
        scope_metrics=tuple(map(truncate_metrics, evidence.scope_metrics)),
        throttled_requests=truncate_values(evidence.throttled_requests),
        served_requests=truncate_values(evidence.served_requests),
        failed_conditions=truncate(evidence.failed_conditions),
        system_errors=truncate_values(evidence.system_errors),
        transaction_conflicts=truncate(evidence.transaction_conflicts),
        key_reports=tuple(map(truncate_report, evidence.key_reports)),
        attribution=replace(
            attribution,
            traced_calls=tuple(
                replace(item, calls=truncate(item.calls)) for item in attribution.traced_calls
            ),
            functions=tuple(map(truncate_function, attribution.functions)),
        ),
    )
