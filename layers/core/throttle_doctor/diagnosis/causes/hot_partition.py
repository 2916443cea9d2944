"""Cause: a partition is hot, and no data identifies its keys."""

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.diagnosis.causes.key_range_checks import (
    describe_overall_usage,
    get_partition_limit,
    is_load_distributed,
    is_ramp_possible,
)
from throttle_doctor.diagnosis.causes.key_remedies import (
    propose_caller_rate_limit,
    propose_index_write_reduction,
    propose_key_sharding,
    propose_waiting_for_split,
)
from throttle_doctor.model.changes import ChangeSet, EnableInsights
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE, Limit
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.symptom import Symptom

_NO_KEY_DATA_CAVEAT = "Key data from Contributor Insights would tell a hot key from heat that moves."
_ENABLE_INSIGHTS_DETAIL = (
    "Contributor Insights records from now on. Diagnose again after five throttled minutes."
)
_INSIGHTS_FAILED_STATE = "failed to start, which happens when the account has used its quota of rules"


def match_symptom(symptom: Symptom) -> CauseMatch:
    """Match any key range symptom. This is the last cause for that limit in the catalog."""
    scope = symptom.scope
    report = symptom.evidence.find_key_report(scope.index)
    # The throttled-keys rules may not count an index's writes.
    needs_all_keys = bool(scope.index) and scope.direction is WRITE
    first_proposal = (
        propose_caller_rate_limit(symptom, f"whose {scope.direction}s rose")
        if symptom.is_ongoing
        else RemedyProposal()
    )
    if not report:
        insights_state = "could not be read"
    elif report.failed:
        insights_state = _INSIGHTS_FAILED_STATE
    elif report.rule and (report.accessed_rule or not needs_all_keys):
        insights_state = (
            "shows no key that stands out" if report.throttled or report.accessed else "has no data yet"
        )
    else:
        insights_state = "counts only throttled keys, and shows none" if report.rule else "is off"
        enable_changes = ChangeSet((EnableInsights(scope.index, needs_all_keys),))
        first_proposal = replace(
            first_proposal, changes=enable_changes, details=(*first_proposal.details, _ENABLE_INSIGHTS_DETAIL)
        )

    proposals = [first_proposal] if first_proposal != RemedyProposal() else []
    proposals += [propose_key_sharding(symptom, share=None), *propose_index_write_reduction(symptom)]
    if scope.index or not symptom.table.local_indexes:
        proposals.append(propose_waiting_for_split("if many keys share it, "))
    is_uncertain = (
        is_ramp_possible(symptom) or is_load_distributed(symptom) or bool(report and report.throttled)
    )
    return CauseMatch(
        headline=f"{scope.resource_label} has a hot partition",
        reasons=[
            describe_overall_usage(symptom),
            f"Contributor Insights {insights_state}, so the keys behind it are unknown.",
        ],
        capacity=get_partition_limit(symptom),
        proposals=proposals,
        confidence=Level.MEDIUM if is_uncertain else Level.HIGH,
        caveat=_NO_KEY_DATA_CAVEAT,
    )


CAUSE = Cause(
    id="hot_partition",
    limit=Limit.KEY_RANGE,
    meaning="One partition gets more traffic than it can serve. There is no key data to say why.",
    indicators=(
        "Key range throttles while the table or index as a whole has room, with no Contributor Insights data."
    ),
    fix="Slow the caller, and turn on Contributor Insights to see its keys.",
    will_not_help=("More capacity or on-demand, if it is one key.",),
    source_url=DEVELOPER_GUIDE_URL + "throttling-key-range-limit-exceeded-mitigation.html",
    match_symptom=match_symptom,
)
