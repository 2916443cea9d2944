"""Plans each proposal, replays it in the capacity model, and ranks the results."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.model.changes import ChangeSet, SetCapacity
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.remedy import Cost, ReplayEstimate
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.cost import estimate_cost
from throttle_doctor.remediation.planner.account_quota import CapacityGrowth
from throttle_doctor.remediation.prices import Prices
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.remediation.replay import replay_demand
from throttle_doctor.symptoms.demand import Demand
from throttle_doctor.symptoms.episodes import EPISODE_GAP_MINUTES
from throttle_doctor.symptoms.symptom import Symptom

# A remedy is effective if its replay at the likely demand leaves at most this share of the throttling.
MAX_EFFECTIVE_REMAINING_SHARE = 0.02

# An alternative that leaves a larger share of the throttling is omitted.
MAX_ALTERNATIVE_REMAINING_SHARE = 0.5

# A single episode this short, which has not recurred, does not justify more capacity.
MAX_TRANSIENT_EPISODE_MINUTES = 3

_NO_CHANGE_PROPOSAL = RemedyProposal("change nothing, if this was a one-off: it is over")
_ALREADY_SUFFICIENT_PROPOSAL = RemedyProposal(
    "give it a few minutes: its settings already allow for this demand"
)


class RemedyCandidate(NamedTuple):
    """A proposal with its planned changes and the result of replaying them."""

    proposal: RemedyProposal
    changes: ChangeSet = ChangeSet()
    replay: ReplayEstimate | None = None

    @property
    def remaining_share(self) -> float:
        """The share of the throttling that would remain at the likely demand.

        It is 1 for a quota request alone, which has no immediate effect. Any other proposal without a replay
        is assumed to work.
        """
        if self.replay:
            return self.replay.likely_share or 0
        return float(
            self.changes.has_quota_request
            and bool(self.proposal.requirements)
            and not self.changes.immediate_capacity_changes
        )


class _CandidateRank(NamedTuple):
    is_ineffective: bool
    is_fallback: bool
    remaining_share: float
    cost_usd: float


def evaluate_proposal(
    proposal: RemedyProposal, evidence: Evidence, demands: dict[CapacityScope, Demand], growth: CapacityGrowth
) -> RemedyCandidate:
    changes = proposal.plan_changes(evidence, growth)
    return RemedyCandidate(
        proposal, changes, replay_demand(changes, evidence, demands) if proposal.is_replayable else None
    )


def rank_candidates(
    symptom: Symptom, candidates: Sequence[RemedyCandidate], prices: Prices, *, is_only_shortage: bool
) -> list[RemedyCandidate]:
    """Return the distinct, useful `candidates`, best first.

    `is_only_shortage` means that no other finding on the table needs capacity, so a billing mode switch may
    rank first on cost.
    """
    distinct_candidates: dict[object, RemedyCandidate] = {}
    for candidate in candidates:
        if candidate.changes.now or (candidate.proposal.action and not candidate.proposal.requirements):
            distinct_candidates.setdefault(candidate.changes.now or candidate.proposal.action, candidate)
    if not distinct_candidates:
        return [RemedyCandidate(_ALREADY_SUFFICIENT_PROPOSAL)]

    def compute_rank(candidate: RemedyCandidate) -> _CandidateRank:
        proposal, changes, replay = candidate
        is_fallback = proposal.is_fallback or (changes.has_mode_switch and not is_only_shortage)
        # A fallback ranks first only if a replay shows that it works and the others do not.
        is_ineffective = candidate.remaining_share > MAX_EFFECTIVE_REMAINING_SHARE or (
            proposal.is_fallback and not replay
        )
        cost = (estimate_cost(changes, symptom.evidence, {}, prices) if replay else None) or Cost()
        return _CandidateRank(
            is_ineffective,
            is_fallback,
            candidate.remaining_share if is_ineffective else 0,
            cost.monthly + cost.one_off,
        )

    best, *rest = sorted(distinct_candidates.values(), key=compute_rank)
    # An alert shows one alternative. A new scalable target makes the next CloudFormation deploy fail unless
    # it is imported, so the increase that creates none comes first.
    if not _is_plain_increase(best):
        rest.sort(key=lambda candidate: not _is_plain_increase(candidate))
    return [
        best,
        *(
            candidate
            for candidate in rest
            if candidate.remaining_share <= MAX_ALTERNATIVE_REMAINING_SHARE
            or candidate.changes.has_quota_request
        ),
    ]


def _is_plain_increase(candidate: RemedyCandidate) -> bool:
    """Return whether `candidate` only sets fixed capacities, which takes one UpdateTable call."""
    changes = candidate.changes.all_changes
    return bool(changes) and all(isinstance(change, SetCapacity) for change in changes)


def add_no_change_candidate(
    symptom: Symptom, cause_match: CauseMatch, candidates: list[RemedyCandidate], *, is_low_severity: bool
) -> list[RemedyCandidate]:
    """Add a "change nothing" candidate if the throttling has ended and does not recur."""
    if symptom.is_ongoing or symptom.recurrence or not symptom.events:
        return candidates
    caution = (
        f"The throttling of {symptom.scope.direction}s on {symptom.scope.resource_label} is over: "
        "this pays only if the load returns."
    )
    candidates = [
        candidate._replace(
            proposal=replace(candidate.proposal, cautions=(caution, *candidate.proposal.cautions))
        )
        if candidate.changes.immediate_capacity_changes
        else candidate
        for candidate in candidates
    ]
    no_change = RemedyCandidate(_NO_CHANGE_PROPOSAL)
    if is_low_severity or _is_transient_episode(symptom, cause_match):
        return [no_change, *candidates]
    return [*candidates, no_change]


def _is_transient_episode(symptom: Symptom, cause_match: CauseMatch) -> bool:
    latest_rate = next(reversed(symptom.traffic.rate.values()), 0)
    has_load_dropped = latest_rate < (cause_match.capacity or math.inf)
    has_episode_ended = (
        symptom.traffic.count_published_minutes_after(symptom.last_minute) >= EPISODE_GAP_MINUTES
    )
    return (
        has_load_dropped
        and has_episode_ended
        and not symptom.other_episodes
        and len(symptom.episode) <= MAX_TRANSIENT_EPISODE_MINUTES
    )
