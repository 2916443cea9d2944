"""Describes a table without findings: the period analyzed, and any missing data."""

from collections.abc import Iterator

from throttle_doctor.formatting import format_count, format_datetime, format_duration, format_list
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.time_series import Period, sum_series

NO_THROTTLED_TABLES_TEXT = "No table has throttles recorded in this period."


def format_no_throttles(evidence: Evidence) -> str:
    sentence = f"{evidence.table.name}: no throttles recorded in the {format_period(evidence.period)}."
    return " ".join([sentence, *_describe_other_errors(evidence)])


def _describe_other_errors(evidence: Evidence) -> Iterator[str]:
    """Yield a sentence for each kind of error in the period that callers may mistake for throttling."""
    minutes = evidence.period.minutes
    system_errors = [
        f"{operation_key} had {format_count(count, 'SystemError')}"
        for operation_key, series in sorted(evidence.system_errors.items())
        if (count := sum_series(series, minutes))
    ]
    if system_errors:
        yield (
            f"{format_list(system_errors)} (HTTP 500), which capacity will not fix: "
            "retry them, and check AWS Health."
        )
    if conflict_count := sum_series(evidence.transaction_conflicts, minutes):
        yield (
            f"It had {format_count(conflict_count, 'transaction conflict')}, which capacity will not fix: "
            "retry with backoff, or make fewer concurrent writes to one item."
        )


def format_period(period: Period) -> str:
    return f"{format_duration(period.end - period.start)} to {format_datetime(period.end)} UTC"


def list_caveats(evidence: Evidence) -> list[str]:
    """Return the reasons why `evidence` cannot rule out throttling. A finding lists its own gaps."""
    newest_minute = evidence.find_latest_minute()
    has_no_data = newest_minute is None or newest_minute < evidence.period.minutes.start
    caveats = (
        ["CloudWatch has no data for this period, so throttling cannot be ruled out."] if has_no_data else []
    )
    return [*caveats, *map(str, evidence.gaps)]
