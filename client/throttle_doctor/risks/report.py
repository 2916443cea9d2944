"""The result types of an audit, and the marking of risks that the user has accepted."""

from collections.abc import Collection
from datetime import timedelta
from difflib import get_close_matches

from msgspec import Struct
from msgspec.structs import replace

from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.remedy import Remedy
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import AwareDatetime, Minute, Period, to_datetime
from throttle_doctor.risks.usage import WINDOW_MINUTES


class Risk(Struct, frozen=True, kw_only=True):
    """A condition under which one capacity scope, or the account's quota, throttles or is likely to."""

    id: str  # the value to pass to `--accept`
    account: str | None  # None if no live table was read; offline, `region` can be None too
    region: str | None
    table: str | None  # None for the account's quota, which all provisioned tables share
    index: str | None
    direction: Direction
    risk: str
    severity: Level
    headline: str
    why: tuple[str, ...]
    peak: float | None = None  # measured, in units per second
    peak_at: AwareDatetime | None = None
    capacity: int | None = None  # the limit at risk, in units per second
    breaks_at: float | None = None  # with `times`: the multiplier of the peak at which the limit is reached
    throttle_events: int = 0
    diagnose: str | None = None  # the command that diagnoses the window with most throttle events
    remedies: tuple[Remedy, ...] = ()  # best first
    accepted: bool = False


class UnevaluatedTable(Struct, frozen=True, kw_only=True):
    """A table, or a part of a template, that the audit could not evaluate, so its risks are unknown."""

    table: str  # its name, or its address in a template
    why: str
    id: str
    accepted: bool = False


class Report(Struct, frozen=True, kw_only=True):
    """The result of auditing a Region or a template."""

    risks: list[Risk]  # most severe first; with `times`, lowest `breaks_at` first
    region: str | None
    tables: int  # the number of tables audited
    period: Period | None = None  # None offline
    peak_minutes: int = WINDOW_MINUTES
    metric_series: int = 0
    metric_cost: float = 0  # US dollars
    gaps: list[str] = []
    errors: list[str] = []
    unjudged: list[UnevaluatedTable] = []
    times: float | None = None
    template: str | None = None
    stack: str | None = None  # the stack that the template was compared with
    new_tables: list[str] = []  # tables in the template that are not deployed yet, so have no traffic
    # Maps each unmatched id to the closest reported id, if any.
    unused_acceptances: dict[str, str | None] = {}


def build_risk_id(table_name: str, scope: CapacityScope, risk_type: str) -> str:
    """Return the id of a risk, in the form `TABLE[/INDEX]:DIRECTION:RISK_TYPE`."""
    return f"{table_name}{f'/{scope.index}' if scope.index else ''}:{scope.direction}:{risk_type}"


def build_unevaluated_table(table: str, reason: str) -> UnevaluatedTable:
    return UnevaluatedTable(table=table, why=reason, id=f"{table}:unjudged")


def format_diagnose_command(evidence: Evidence, window: Minute) -> str:
    """Return the `diagnose` field of a risk or a plan, for the throttling that starts at `window`."""
    ref = evidence.table.ref
    until = min(to_datetime(window + WINDOW_MINUTES) + timedelta(minutes=15), evidence.period.end)
    # A table name may start with a hyphen, which would be parsed as an option without `--`.
    table = f"-- {ref.name}" if ref.name.startswith("-") else ref.name
    return f"throttle-doctor diagnose --region {ref.region} --at {until:%Y-%m-%dT%H:%MZ} {table}"


def apply_acceptances(report: Report, accepted_ids: Collection[str]) -> Report:
    """Return `report` with the entries in `accepted_ids` marked as accepted. They stay in the report.

    An id that matches no entry is stale or misspelt, and is listed in `unused_acceptances`.
    """
    reported_ids = {risk.id for risk in report.risks} | {table.id for table in report.unjudged}
    unaccepted_ids = sorted(reported_ids.difference(accepted_ids))
    unused_ids = (accepted_id for accepted_id in accepted_ids if accepted_id not in reported_ids)
    return replace(
        report,
        risks=[replace(risk, accepted=risk.id in accepted_ids) for risk in report.risks],
        unjudged=[replace(table, accepted=table.id in accepted_ids) for table in report.unjudged],
        unused_acceptances={
            accepted_id: next(iter(get_close_matches(accepted_id, unaccepted_ids)), None)
            for accepted_id in unused_ids
        },
    )
