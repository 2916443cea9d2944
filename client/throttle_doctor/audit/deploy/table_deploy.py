"""One table of a template, with its current settings and those that a deploy would leave."""

from functools import cached_property

from msgspec.structs import replace

from throttle_doctor.audit.deploy.backfill import estimate_index_write_ratio
from throttle_doctor.audit.deploy.projection import SettingsProjection
from throttle_doctor.audit.iac.declarations import ProposedTable
from throttle_doctor.model.attribution import ChangeTool
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import Period
from throttle_doctor.remediation.planner.limits import find_hard_limit
from throttle_doctor.risks.usage import Peak, TableUsage


class TableDeploy:
    """The deploy of one table. `current` is None if the table is new or its settings are unknown."""

    def __init__(
        self,
        proposal: ProposedTable,
        tool: ChangeTool,
        live_usage: TableUsage | None,
        region: str,
        period: Period,
    ) -> None:
        self.proposal = proposal
        self.tool = tool
        self.declared = proposal.after
        self.has_traffic = bool(
            live_usage and any(scope.past_consumed for scope in live_usage.evidence.scope_metrics)
        )
        self._peaks = live_usage.peaks if live_usage and self.has_traffic else {}

        ref = TableRef("", region, proposal.live_name or self.declared.address)
        empty_evidence = Evidence(Table(ref, (Resource(None, Throughput(), Throughput()),)), period)
        self.current = live_usage.evidence if live_usage else self._build_evidence_from_plan(empty_evidence)
        creates_table = not self.current or proposal.is_replacement
        self.projection = SettingsProjection(
            self.current or empty_evidence, proposal.before, self.declared, creates_table=creates_table
        )

    def _build_evidence_from_plan(self, empty_evidence: Evidence) -> Evidence | None:
        """Return the current settings recorded in a Terraform plan, which are available offline, or None."""
        refreshed_state = self.proposal.before if self.tool is ChangeTool.TERRAFORM else None
        return (
            SettingsProjection(empty_evidence, None, refreshed_state, creates_table=True).evidence
            if refreshed_state
            else None
        )

    @cached_property
    def projected_usage(self) -> TableUsage:
        """The past week's traffic on the projected settings.

        A new index gets its fraction of the table's writes.
        """
        evidence = self.projection.evidence
        peaks = {scope: peak for scope, peak in self._peaks.items() if scope in evidence.table.scopes}
        table_writes = self._peaks.get(CapacityScope(None, WRITE))
        for scope in evidence.table.scopes:
            if table_writes and scope.direction is WRITE and scope not in peaks:
                write_ratio = estimate_index_write_ratio(evidence.table, scope.index)
                peaks[scope] = Peak(
                    write_ratio * table_writes.rate, table_writes.at, write_ratio * table_writes.sustained
                )
        return TableUsage(evidence, peaks)

    @cached_property
    def usage_with_drift_reverted(self) -> TableUsage:
        """Like `projected_usage`, but with every drifted setting also reset to the template's value."""
        full_projection = SettingsProjection(
            self.projected_usage.evidence, None, self.declared, creates_table=False
        )
        return replace(self.projected_usage, evidence=full_projection.evidence)

    def can_evaluate(self, scope: CapacityScope) -> bool:
        """Return whether the old or new template declares `scope`, and its new values are all resolved."""
        before = self.proposal.before
        is_declared = scope in self.declared.scopes or bool(before and scope in before.scopes)
        return is_declared and scope not in self.declared.unresolved_reasons

    @property
    def has_lowered_setting(self) -> bool:
        if not self.current or not self.has_traffic:
            return False
        minimums = {scaling.scope: scaling.minimum for scaling in self.current.scaling}
        projected = self.projected_usage.evidence
        has_lowered_minimum = any(
            scaling.minimum < minimums.get(scaling.scope, 0) for scaling in projected.scaling
        )
        return has_lowered_minimum or any(map(self.is_limit_lowered, projected.table.scopes))

    def is_limit_lowered(self, scope: CapacityScope) -> bool:
        if not self.current or scope not in self.current.table.scopes:
            return False
        return (
            find_hard_limit(self.projected_usage.evidence, scope).units
            < find_hard_limit(self.current, scope).units
        )
