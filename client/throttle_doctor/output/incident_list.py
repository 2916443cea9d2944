"""Formats the output of `findings list` as a text table or CSV."""

import csv
import io
from collections.abc import Iterable

import msgspec

from throttle_doctor.formatting import escape_unprintable, format_duration, format_number
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.model.table import TableRef
from throttle_doctor.notifications.render.incident import IncidentSummary, summarize_incident
from throttle_doctor.report.columns import align_columns

_COLUMNS = ("ID", "STATUS", "SEVERITY", "TABLE", "CAUSE", "THROTTLES", "LASTED", "TEAM")


def format_incident_table(incidents: Iterable[Incident], stack_location: tuple[str, str]) -> str:
    """Format `incidents` as aligned columns, or return "" if there are none.

    Rows are never truncated or wrapped, so that ids can be copied. The account and Region are omitted if all
    tables are in `stack_location`.
    """
    tables_and_rows = [(incident.table, _build_row(incident)) for incident in incidents]
    with_location = any((table.account, table.region) != stack_location for table, _ in tables_and_rows)
    for table, row in tables_and_rows:
        row[_COLUMNS.index("TABLE")] = format_table_cell(table, with_location)
    rows = [row for _, row in tables_and_rows]
    return "\n".join(align_columns([_COLUMNS, *rows])) if rows else ""


def _build_row(incident: Incident) -> list[str]:
    summary, throttling = summarize_incident(incident), incident.throttling
    return [
        summary.id,
        "unexamined" if incident.analysis_failure else summary.status,
        summary.severity or "-",
        summary.table,
        ",".join(summary.causes) or "-",
        format_number(summary.throttle_events),
        format_duration(throttling.duration) if throttling else "-",
        format_team_cell(summary.team, has_read_error=bool(incident.ownership.team_error)),
    ]


def format_table_cell(table: TableRef, with_location: bool) -> str:
    return f"{table.account}/{table.region}/{table.name}" if with_location else table.name


def format_team_cell(team: str | None, has_read_error: bool) -> str:
    if team:
        return escape_unprintable(team)
    return "(not read)" if has_read_error else "-"


def format_incidents_csv(incidents: Iterable[Incident]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(IncidentSummary.__struct_fields__)
    writer.writerows(
        map(_format_csv_cell, msgspec.to_builtins(summarize_incident(incident)).values())
        for incident in incidents
    )
    return buffer.getvalue()


def _format_csv_cell(value: object) -> str:
    text = " ".join(value) if isinstance(value, list | tuple) else "" if value is None else str(value)
    # A spreadsheet would evaluate a table or team name with one of these prefixes as a formula.
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
