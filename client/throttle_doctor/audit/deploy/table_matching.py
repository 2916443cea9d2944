"""Matches each table of a template with its live table."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from throttle_doctor.audit.iac.declarations import MatchStatus, ProposedTable
from throttle_doctor.risks.report import UnevaluatedTable, build_unevaluated_table
from throttle_doctor.risks.usage import TableUsage


class TableMatches(NamedTuple):
    pairs: list[tuple[ProposedTable, TableUsage | None]]
    new_addresses: list[str]
    unmatched: list[UnevaluatedTable]


def match_live_tables(
    proposals: Iterable[ProposedTable], usage_by_table: Mapping[str, TableUsage], region: str
) -> TableMatches:
    matches = TableMatches([], [], [])
    for proposal in proposals:
        declared, live_usage = proposal.after, usage_by_table.get(proposal.live_name or "")
        if reason := _explain_missing_match(proposal, live_usage, region):
            matches.unmatched.append(build_unevaluated_table(declared.address, reason))
        elif not live_usage and declared.is_readable:
            matches.new_addresses.append(declared.address)
        matches.pairs.append((proposal, None if reason else live_usage))
    return matches


def _explain_missing_match(proposal: ProposedTable, live_usage: TableUsage | None, region: str) -> str | None:
    """Return why `proposal` has no usable live table, or None if it has one or is known to be new.

    A table that cannot be found must not be treated as new.
    """
    declared = proposal.after
    if not declared.is_readable:
        return None  # already reported as unevaluated
    if not declared.may_be_in_region(region):
        return f"it is in {declared.region}, and this run is in {region}"
    if live_usage and declared.account not in (None, account := live_usage.evidence.table.ref.account):
        return f"it is in account {declared.account}, and these credentials are for {account}"
    if not live_usage and proposal.match_status is MatchStatus.EXISTS:
        return f"it is deployed as {proposal.live_name}, but these credentials find no such table in {region}"
    if proposal.match_status is MatchStatus.UNKNOWN:
        return (
            f"{declared.unresolved_name_reason or 'it has no name'}, "
            "so give the stack's name to find its table"
        )
    return None
