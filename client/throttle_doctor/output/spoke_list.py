"""Formats the output of `spokes` as a text table."""

from collections.abc import Iterable
from datetime import datetime

from throttle_doctor.findings.spoke_list import SpokeRow, SpokeState
from throttle_doctor.formatting import escape_unprintable, format_time
from throttle_doctor.report.columns import align_columns


def format_spoke_table(spokes: Iterable[SpokeRow], now: datetime) -> str:
    rows = [["ACCOUNT", "REGION", "STATE", "LAST HEARD", "NOTE"]]
    for row in spokes:
        last_heartbeat = format_time(row.last_heard, now) if row.last_heard else "-"
        note = escape_unprintable(_format_note(row, now))
        rows.append([row.account, row.region or "-", row.state, last_heartbeat, note])
    return "\n".join(align_columns(rows))


def _format_note(row: SpokeRow, now: datetime) -> str:
    if row.forgotten_at:
        return f"{row.failure} It will be forgotten from {format_time(row.forgotten_at, now)}."
    if row.failing_since:
        return f"{row.failure} Failing since {format_time(row.failing_since, now)}."
    if row.state is SpokeState.LATE:
        return "Its alarms may not arrive."
    if row.region is None:
        return "Deploy spoke.yaml there, or take it out of SpokeAccounts."
    return ""
