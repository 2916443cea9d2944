"""Remedy proposals: what a remedy should achieve, before its changes are planned, formatted or priced."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from throttle_doctor.model.changes import ChangeSet, SwitchToOnDemand
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.remediation.planner.account_quota import CapacityGrowth
from throttle_doctor.remediation.planner.merge import merge_change_sets
from throttle_doctor.remediation.planner.planner import plan_changes
from throttle_doctor.remediation.planner.requirement import CapacityRequirement

ON_DEMAND_QUOTA_NOTE = "On-demand tables do not count towards the account's quota."


class RemedyProposal(Struct, frozen=True):
    action: str = ""  # a step that is not a setting, as a clause: "pace the scan to 260 RCU"
    condition: str = ""  # starts the title: "if it must run flat out"
    requirements: tuple[CapacityRequirement, ...] = ()
    changes: ChangeSet = ChangeSet()  # changes not derived from `requirements`, such as a billing mode switch
    details: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    # For a temporary increase: the requirements once the load has ended.
    step_down_requirements: tuple[CapacityRequirement, ...] = ()
    is_fallback: bool = False  # ranked first only if it works and no other proposal does
    is_replayable: bool = True  # False if one-minute averages cannot show whether it works
    from_origin: bool = False  # it reverts a recorded change, or limits a caller
    has_unknown_caller: bool = False  # `action` asks the reader to find a caller, which the origin may name
    # For an increase that lasts only as long as a job: that duration, or infinity if it is unknown.
    job_hours: float | None = None

    def plan_changes(self, evidence: Evidence, growth: CapacityGrowth | None = None) -> ChangeSet:
        return merge_change_sets([plan_changes(evidence, self.requirements, growth), self.changes])


def build_step_down_requirements(
    requirements: Iterable[CapacityRequirement],
) -> tuple[CapacityRequirement, ...]:
    """Return `step_down_requirements` that take each scope in `requirements` back to its current settings."""
    return tuple(CapacityRequirement(requirement.scope, peak=0) for requirement in requirements)


def merge_proposals(proposals: Sequence[RemedyProposal]) -> RemedyProposal:
    """Return one proposal that combines `proposals`.

    UpdateTable sets reads and writes together, so separately planned commands would revert each other.
    """
    job_hours = [proposal.job_hours for proposal in proposals if proposal.requirements]
    return RemedyProposal(
        condition=proposals[0].condition,
        job_hours=None if None in job_hours else max(filter(None, job_hours), default=None),
        action=", and ".join(dict.fromkeys(proposal.action for proposal in proposals if proposal.action)),
        requirements=tuple(requirement for proposal in proposals for requirement in proposal.requirements),
        changes=merge_change_sets(proposal.changes for proposal in proposals),
        details=tuple(dict.fromkeys(line for proposal in proposals for line in proposal.details)),
        cautions=tuple(dict.fromkeys(line for proposal in proposals for line in proposal.cautions)),
        step_down_requirements=tuple(
            requirement for proposal in proposals for requirement in proposal.step_down_requirements
        ),
        is_replayable=all(proposal.is_replayable for proposal in proposals),
        from_origin=any(proposal.from_origin for proposal in proposals),
    )


def propose_on_demand(*details: str, is_fallback: bool = True, is_replayable: bool = True) -> RemedyProposal:
    switch = ChangeSet((SwitchToOnDemand(),))
    return RemedyProposal(
        changes=switch, details=details, is_fallback=is_fallback, is_replayable=is_replayable
    )
