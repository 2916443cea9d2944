"""Formats the output of `findings summary`."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from throttle_doctor.findings.ranking import RankedTable, Ranking
from throttle_doctor.formatting import (
    format_count,
    format_datetime,
    format_duration,
    format_list,
    format_number,
)
from throttle_doctor.notifications.render.history import describe_setting_change
from throttle_doctor.notifications.render.parts import Paragraph, Section, to_bullets, to_paragraphs
from throttle_doctor.output.incident_list import format_table_cell, format_team_cell
from throttle_doctor.report.columns import align_columns

_COLUMNS = ("TABLE", "TEAM", "HIGH", "MEDIUM", "THROTTLES", "INCIDENTS", "CAUSES")


def build_sections(ranking: Ranking) -> list[Section]:
    tables = ranking.tables
    span = f"from {format_datetime(ranking.start)} to {format_datetime(ranking.end)} UTC"
    if not tables:
        return [Section("", [Paragraph(f"No incidents match {span}.")])]

    table_count = format_count(len(tables) + ranking.tables_left_out, "table")
    order_phrase = (
        f"The worst {len(tables)} are shown, by" if ranking.tables_left_out else "The worst are first, by"
    )
    opening = (
        f"{table_count} had incidents {span}. {order_phrase} their time at high severity, and then at medium."
    )
    with_location = len({(table.account, table.region) for table in tables}) > 1
    tables_by_name = {format_table_cell(table.ref, with_location): table for table in tables}
    rows = [_build_row(name, table) for name, table in tables_by_name.items()]
    return [
        Section("", [Paragraph(opening)]),
        Section("", to_paragraphs(align_columns([_COLUMNS, *rows]))),
        *_build_increase_sections(tables_by_name),
    ]


def _build_row(name: str, table: RankedTable) -> Sequence[str]:
    return (
        name,
        format_team_cell(table.team, table.team_is_unread),
        _format_minutes(table.high_minutes),
        _format_minutes(table.medium_minutes),
        format_number(table.throttle_events),
        f"{len(table.incidents)}{', 1 open' if table.is_open else ''}",
        ",".join(table.causes) or "-",
    )


def _format_minutes(minutes: int) -> str:
    return format_duration(timedelta(minutes=minutes)) if minutes else "-"


def _build_increase_sections(tables: dict[str, RankedTable]) -> Iterator[Section]:
    """Yield the limit increases still in effect: first those read live, then those known from storage."""
    live_lines, stored_lines = [], []
    tables_by_gap: dict[str, list[str]] = {}
    for name, table in tables.items():
        increases = table.raises
        if increases.gap:
            tables_by_gap.setdefault(increases.gap, []).append(name)
        for increase in increases.in_place:
            change = describe_setting_change(increase.lane, increase.setting, increase.before, increase.after)
            if increases.is_live:
                live_lines.append(f"{name}: {change}.")
            elif increases.as_of:
                stored_lines.append(f"{name}: {change}, as of {format_datetime(increases.as_of)} UTC.")

    if any(table.raises.is_live for table in tables.values()):
        empty_text = "None among the tables that could be read." if tables_by_gap else "None."
        yield Section(
            "Raises still in place, as read just now", to_bullets(live_lines) or [Paragraph(empty_text)]
        )
    yield Section(
        "Raises when the stack last looked, which may have been undone since", to_bullets(stored_lines)
    )
    gaps = (f"{format_list(names)}: {reason}." for reason, names in tables_by_gap.items())
    yield Section("Not checked against today's settings", to_bullets(gaps))
