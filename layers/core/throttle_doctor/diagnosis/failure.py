"""Reports a scope whose diagnosis raised an exception, so that it is never mistaken for a healthy scope."""

import logging

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes import unexplained
from throttle_doctor.formatting import format_count
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import AlertSummary, Finding
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import MIN_SIGNIFICANT_EVENTS, Limit
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import sum_series, to_datetime
from throttle_doctor.symptoms.episodes import is_episode_ongoing
from throttle_doctor.symptoms.traffic import Traffic

FAILURE_GAP_PREFIX = "Throttle Doctor failed"

# With no estimate of impact, this many throttle events per served request count as an outage.
MIN_OUTAGE_EVENTS_PER_REQUEST = 0.1

_FALLBACK_REMEDY = Remedy(
    title="Compare consumption with capacity in the table's graphs",
    details=("Please report this failure, with the file that `throttle-doctor diagnose --save` writes.",),
)

logger = logging.getLogger(__name__)


def build_failure_finding(evidence: Evidence, scope: CapacityScope, error: Exception) -> Finding:
    """Return a finding for `scope` that uses only its raw throttle events and request counts."""
    table, metrics, period = evidence.table, evidence.get_metrics(scope), evidence.period.minutes
    events = {minute: count for minute, count in metrics.get_events().items() if minute in period}
    event_count = sum(events.values())
    minutes = range(min(events, default=period[-1]), max(events, default=period[-1]) + 1)
    is_outage = event_count >= max(
        MIN_SIGNIFICANT_EVENTS, MIN_OUTAGE_EVENTS_PER_REQUEST * sum_series(metrics.consumed_samples, events)
    )
    summary = AlertSummary(
        f"{table.name} had {format_count(event_count, f'{scope.direction} throttle event')} "
        f"on {scope.resource_label}, with an unknown effect on callers.",
        "The diagnosis failed.",
    )
    finding = Finding(
        account=table.ref.account,
        region=table.ref.region,
        partition=table.partition,
        table=table.name,
        index=scope.index,
        direction=scope.direction,
        limit=Limit.UNKNOWN,
        cause=unexplained.CAUSE.id,
        owner=evidence.owner,
        confidence=Level.LOW,
        severity=Level.HIGH if is_outage else Level.MEDIUM,
        headline=f"{scope.direction}s throttled, {scope.resource_label} could not be diagnosed",
        summary=(summary.impact, summary.cause),
        brief=summary,
        gaps=tuple(map(str, evidence.gaps)),
        first_seen=to_datetime(minutes.start),
        last_seen=to_datetime(minutes[-1]),
        ongoing=is_episode_ongoing(Traffic(evidence, scope), minutes),
        throttle_events=round(event_count),
    )
    return record_failure(finding, error)


def record_failure(finding: Finding, error: Exception) -> Finding:
    """Log `error`, and return `finding` with a gap that names it and a remedy that needs no diagnosis."""
    logger.error("Diagnosis failed", exc_info=error, extra={"table": finding.table, "index": finding.index})
    # The exception's message is omitted, because it may contain key values.
    gap = f"{FAILURE_GAP_PREFIX} with {type(error).__name__}, so this finding is incomplete."
    return replace(finding, gaps=(gap, *finding.gaps), remedies=(_FALLBACK_REMEDY,))
