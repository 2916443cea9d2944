"""Cause: requests were throttled, and the evidence identifies no limit."""

from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.formatting import format_estimate
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.formatting import get_unit_label
from throttle_doctor.symptoms.symptom import Symptom

_THROTTLING_REASONS_DETAIL = (
    "It holds ThrottlingReasons, which most SDKs leave out of the text. "
    "Give the log to `throttle-doctor explain`, which shows how to print it."
)


def match_symptom(symptom: Symptom) -> CauseMatch:
    if symptom.capped_rate is None:
        traffic_text = "CloudWatch has no consumption for those minutes."
    else:
        limits_text = ", which is near none of its limits" if symptom.traffic.events else ""
        traffic_text = (
            f"It used about {format_estimate(symptom.capped_rate)} {get_unit_label(symptom)}{limits_text}."
        )
    return CauseMatch(
        headline=f"the evidence does not say why {symptom.scope.resource_label} refused them",
        reasons=["No metric names the limit.", traffic_text],
        proposals=[
            RemedyProposal(
                "read the reason from the caller's exception", details=(_THROTTLING_REASONS_DETAIL,)
            ),
            RemedyProposal("diagnose again in five minutes, since metrics can arrive late", is_fallback=True),
        ],
        confidence=Level.LOW,
        caveat="The ThrottlingReasons of one refused request would name the limit.",
    )


CAUSE = Cause(
    id="unexplained",
    limit=Limit.UNKNOWN,
    meaning="Requests were throttled, and the evidence does not say why.",
    indicators="No reason metric, and consumption near none of the limits.",
    fix="Read ThrottlingReasons from the caller's exception, and diagnose again in a few minutes.",
    will_not_help=("Buying capacity on a guess.",),
    source_url=DEVELOPER_GUIDE_URL + "throttling-diagnosing-workflow.html",
    match_symptom=match_symptom,
)
