"""Implements `api.diagnose`, `api.collect_evidence` and `api.load_evidence`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from throttle_doctor.api.arguments import (
    build_argument_error,
    resolve_period_end,
    to_string_list,
    validate_duration,
)
from throttle_doctor.api.collected import Collected
from throttle_doctor.api.files import FilePath, read_text
from throttle_doctor.api.progress import ProgressReporter, ignore_progress
from throttle_doctor.api.targets import parse_targets
from throttle_doctor.errors import BadInput
from throttle_doctor.explain.next_steps import DEFAULT_PERIOD
from throttle_doctor.findings.diagnosis import Diagnosis
from throttle_doctor.formatting import format_datetime, format_duration, format_list
from throttle_doctor.model import serialization
from throttle_doctor.model.owner import DEFAULT_TEAM_TAGS
from throttle_doctor.model.time_series import BASELINE_WINDOW_MINUTES, MINUTE_DATA_RETENTION, Period
from throttle_doctor.remediation.prices import LIST_PRICES, Prices

if TYPE_CHECKING:
    import boto3

MAX_DIAGNOSIS_PERIOD = timedelta(days=7)
# If the period ended longer ago, the table's settings may have changed since.
STALE_SETTINGS_AGE = timedelta(minutes=15)


class PeriodTooOldError(BadInput):
    """CloudWatch's one-minute data for the requested period has expired."""

    def __init__(self, period: Period, earliest_start: datetime) -> None:
        super().__init__(period, earliest_start)
        self.period = period
        self.earliest_start = earliest_start

    def __str__(self) -> str:
        return (
            f"CloudWatch keeps minute data for {format_duration(MINUTE_DATA_RETENTION)}, "
            f"so a period cannot start before {format_datetime(self.earliest_start)} UTC. "
            "If the stack was deployed then, it stored the incident."
        )


def diagnose(
    tables: str | Iterable[str] = (),
    *,
    since: timedelta = DEFAULT_PERIOD,
    at: datetime | None = None,
    show_keys: bool = False,
    team_tags: str | Iterable[str] = DEFAULT_TEAM_TAGS,
    prices: Prices = LIST_PRICES,
    session: "boto3.Session | None" = None,
    region: str | None = None,
) -> Diagnosis:
    """Diagnose why tables are throttling, and propose remedies.

    `tables` are names or ARNs. By default, every table in the Region that throttled is diagnosed. The period
    has the length `since` and ends at `at`, or now. Hot key values are customer data, and are masked unless
    `show_keys` is set. A table's team is the value of the first of `team_tags` that it has.

    Raises DoctorError if no table can be read. If only some cannot, the result's `errors` give the reasons.
    """
    collected = collect_evidence(
        tables, since=since, at=at, show_keys=show_keys, team_tags=team_tags, session=session, region=region
    )
    if collected.failed:
        raise collected.failures[0]
    return collected.diagnose(prices)


def collect_evidence(
    tables: str | Iterable[str] = (),
    *,
    since: timedelta = DEFAULT_PERIOD,
    at: datetime | None = None,
    show_keys: bool = False,
    team_tags: str | Iterable[str] = DEFAULT_TEAM_TAGS,
    session: "boto3.Session | None" = None,
    region: str | None = None,
    progress: ProgressReporter = ignore_progress,
) -> Collected:
    """Read the evidence for `diagnose` from AWS. The result can be saved or diagnosed."""
    from throttle_doctor.api.evidence_collection import collect_from_aws  # boto3 is slow to import.

    targets = parse_targets(tables)
    now = datetime.now(UTC).replace(microsecond=0)
    period = _resolve_period(since, at, now)
    collected = collect_from_aws(
        targets, period, show_keys, to_string_list(team_tags), session, region, progress
    )
    if now - period.end > STALE_SETTINGS_AGE:
        caveat = f"This is as of {format_datetime(period.end)} UTC, but against today's settings."
        return replace(collected, caveat=caveat)
    return collected


def load_evidence(file: FilePath, tables: str | Iterable[str] = (), *, show_keys: bool = False) -> Collected:
    """Load the evidence saved in `file`, for `tables` or for all.

    Key values are masked unless `show_keys`.
    """
    targets = parse_targets(tables)
    evidence = serialization.decode_evidence(read_text(Path(file)))
    if not evidence:
        raise BadInput(f"{file} holds no evidence, so it does not show whether anything throttled.")
    refs = [table_evidence.table.ref for table_evidence in evidence]
    if missing_tables := [str(target) for target in targets if not any(map(target.matches_table, refs))]:
        raise BadInput(f"{file} holds no evidence for {format_list(sorted(missing_tables))}.")
    selected = tuple(
        table_evidence if show_keys else table_evidence.mask_keys()
        for table_evidence in evidence
        if not targets or any(target.matches_table(table_evidence.table.ref) for target in targets)
    )
    return Collected(selected)


def _resolve_period(since: timedelta, at: datetime | None, now: datetime) -> Period:
    if validate_duration("since", since) > MAX_DIAGNOSIS_PERIOD:
        raise build_argument_error("since", f"can be at most {format_duration(MAX_DIAGNOSIS_PERIOD)}", since)
    period = Period.from_end(resolve_period_end(at, now), since)
    # Older data has a coarser resolution, so a request for one-minute data would return nothing.
    earliest_start = now - MINUTE_DATA_RETENTION + timedelta(minutes=BASELINE_WINDOW_MINUTES)
    if period.start < earliest_start:
        raise PeriodTooOldError(period, earliest_start)
    return period
