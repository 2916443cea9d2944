"""The result of `findings mutes`."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model.level import Level
from throttle_doctor.model.table import CapacityScope, TableRef


class MuteRow(Struct, frozen=True, kw_only=True):
    account: str
    region: str
    table: str
    incident: str | None  # None if the mute is for the table
    until: datetime
    max_severity: Level | None  # the mute ends above this severity; None if it holds at any
    scopes: tuple[CapacityScope, ...]  # what a muted alarm watches; empty for every scope
    by_alarm: bool
    set_by: str | None  # a caller's ARN or an alarm's name; None if unknown
    set_at: datetime | None

    @property
    def ref(self) -> TableRef:
        return TableRef(self.account, self.region, self.table)


class MuteList(Struct, frozen=True):
    mutes: tuple[MuteRow, ...]  # the first to end is first


def build_mute_list(tables_and_mutes: Iterable[tuple[TableRef, Mute]]) -> MuteList:
    rows = (
        MuteRow(
            account=table.account,
            region=table.region,
            table=table.name,
            incident=mute.incident_id,
            until=mute.expires_at,
            max_severity=mute.max_severity,
            scopes=mute.scopes,
            by_alarm=mute.by_alarm,
            set_by=mute.set_by,
            set_at=mute.set_at,
        )
        for table, mute in tables_and_mutes
    )
    return MuteList(tuple(sorted(rows, key=lambda row: (row.until, row.ref))))
