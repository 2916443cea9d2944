"""Formats follow-up commands that diagnose a table, list stored incidents or read a DAX cluster's metrics."""

import shlex
from collections.abc import Sequence
from datetime import datetime, timedelta
from math import ceil

from throttle_doctor.explain.next_steps import DEFAULT_PERIOD, NextAction, NextStep
from throttle_doctor.model.time_series import Period

# `findings list` filters by opening time, which is shortly after the first throttle or days before the
# period.
_MAX_OPEN_DELAY = timedelta(minutes=15)
_LOOKBACK_DAYS = 7


def format_next_step_command(step: NextStep, now: datetime, profile: str | None = None) -> str:
    period = step.period or Period.from_end(now, DEFAULT_PERIOD)
    match step.action:
        case NextAction.DIAGNOSE:
            return _format_diagnose_command(step, profile)
        case NextAction.STORED_FINDINGS:
            return format_findings_list_command(step.resource_names, period, step.region, profile)
        case NextAction.DAX_METRIC:
            return _format_dax_command(step, period, profile)


def format_findings_list_command(
    tables: Sequence[str], period: Period, region: str | None, profile: str | None
) -> str:
    days = ceil((period.end - period.start) / timedelta(days=1)) + _LOOKBACK_DAYS
    options = _build_options(
        table=tables[0] if len(tables) == 1 else None,
        at=_format_timestamp(period.end + _MAX_OPEN_DELAY),
        since=f"{days}d",
        region=region,
        profile=profile,
    )
    return shlex.join(["throttle-doctor", "findings", "list", *options])


def _format_diagnose_command(step: NextStep, profile: str | None) -> str:
    hours = (step.period.end - step.period.start) // timedelta(hours=1) if step.period else 1
    options = _build_options(
        region=step.region,
        at=_format_timestamp(step.period.end) if step.period else None,
        since=f"{hours}h" if hours > 1 else None,
        profile=profile,
    )
    # A table name may start with a hyphen, and would be parsed as an option without `--`.
    has_leading_hyphen = any(name.startswith("-") for name in step.resource_names)
    arguments = (
        [*options, "--", *step.resource_names] if has_leading_hyphen else [*step.resource_names, *options]
    )
    return shlex.join(["throttle-doctor", "diagnose", *arguments])


def _format_dax_command(step: NextStep, period: Period, profile: str | None) -> str:
    metric_options = _build_options(namespace="AWS/DAX", metric_name="ThrottledRequestCount")
    location_options = _build_options(region=step.region, profile=profile)
    if not step.resource_names:  # without a cluster name, list the clusters
        return shlex.join(["aws", "cloudwatch", "list-metrics", *metric_options, *location_options])
    series_options = _build_options(
        dimensions=f"Name=ClusterId,Value={step.resource_names[0]}",
        start_time=_format_timestamp(period.start),
        end_time=_format_timestamp(period.end),
        period="300",  # CloudWatch retains this resolution for 63 days
        statistics="Sum",
    )
    return shlex.join(
        ["aws", "cloudwatch", "get-metric-statistics", *metric_options, *series_options, *location_options]
    )


def _build_options(**values: str | None) -> list[str]:
    options = {f"--{name.replace('_', '-')}": value for name, value in values.items() if value}
    return [argument for option in options.items() for argument in option]


def _format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp:%Y-%m-%dT%H:%MZ}"
