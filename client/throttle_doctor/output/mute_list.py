"""Formats the output of `findings mutes` as a text table."""

from collections.abc import Sequence

from throttle_doctor.findings.mute_list import MuteRow
from throttle_doctor.formatting import escape_unprintable, format_datetime
from throttle_doctor.output.incident_list import format_table_cell
from throttle_doctor.report.columns import align_columns, format_scope

_COLUMNS = ("TABLE", "COVERS", "UP TO", "UNTIL (UTC)", "SET AT (UTC)", "SET BY")


def format_mute_table(mutes: Sequence[MuteRow], stack_location: tuple[str, str]) -> str:
    with_location = any((mute.account, mute.region) != stack_location for mute in mutes)
    rows = (
        (
            format_table_cell(mute.ref, with_location),
            mute.incident or ", ".join(map(format_scope, mute.scopes)) or "everything",
            mute.max_severity or "any severity",
            format_datetime(mute.until),
            format_datetime(mute.set_at) if mute.set_at else "-",
            ("alarm " if mute.by_alarm else "") + escape_unprintable(mute.set_by or "(not recorded)"),
        )
        for mute in mutes
    )
    return "\n".join(align_columns([_COLUMNS, *rows]))
