"""Cause: the scaling policy has no CloudWatch alarms, so nothing triggers it."""

from throttle_doctor.diagnosis.causes.capacity_checks import (
    build_requirement,
    describe_demand,
    get_capacity_at_throttle_time,
)
from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.limits import Limit
from throttle_doctor.remediation.proposal import RemedyProposal, propose_on_demand
from throttle_doctor.symptoms.symptom import Symptom


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    if not symptom.scaling or not symptom.scaling.lacks_alarms:
        return None
    capacity = get_capacity_at_throttle_time(symptom)
    # The planner puts the policy of any target whose policy is not in effect. No raise alone repairs it.
    repair_proposal = RemedyProposal(
        "put the scaling policy again",
        requirements=(build_requirement(symptom, capacity),),
        details=("That recreates its alarms. Find what deleted them, or it will recur.",),
    )
    return CauseMatch(
        headline=f"auto scaling is broken for {symptom.scope.resource_label}",
        reasons=[
            "Its scaling policy has no CloudWatch alarms, so nothing triggers it.",
            describe_demand(symptom, capacity),
        ],
        capacity=capacity,
        proposals=[repair_proposal, propose_on_demand()],
    )


CAUSE = Cause(
    id="autoscaling_broken",
    limit=Limit.PROVISIONED,
    meaning="Auto scaling is set up, but its policy has lost the CloudWatch alarms that trigger it.",
    indicators="DescribeScalingPolicies returns the policy with an empty Alarms list.",
    fix="Put the scaling policy again, which recreates its alarms.",
    will_not_help=("Waiting, or a higher maximum: without alarms, auto scaling never acts.",),
    source_url=DEVELOPER_GUIDE_URL + "AutoScaling.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.SCALING_TARGETS, EvidenceSource.SCALING_POLICIES),
)
