"""Rates the confidence in a cause, from the completeness of the evidence."""

from typing import NamedTuple

from throttle_doctor.diagnosis.causes.cause import Cause, CauseMatch
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.time_series import PUBLISHING_DELAY_MINUTES
from throttle_doctor.symptoms.limit_attribution import AttributionBasis, find_saturated_limit
from throttle_doctor.symptoms.symptom import Symptom

# However late the metrics are, a diagnosis is early for at most this long after the first throttled minute
# began.
MAX_EARLY_MINUTES = PUBLISHING_DELAY_MINUTES + 2

_UNREPORTED_LIMIT_CAVEAT = "The ThrottlingReasons in the caller's exceptions would confirm the limit."


class Confidence(NamedTuple):
    level: Level
    caveat: str | None


def evaluate_confidence(symptom: Symptom, cause: Cause, cause_match: CauseMatch) -> Confidence:
    assessments = [Confidence(cause_match.confidence, cause_match.caveat)]
    if symptom.basis is not AttributionBasis.REPORTED:
        level = Level.MEDIUM if symptom.basis is AttributionBasis.INFERRED else Level.LOW
        assessments.append(Confidence(level, _UNREPORTED_LIMIT_CAVEAT))
    if is_diagnosis_early(symptom):
        assessments.append(Confidence(Level.MEDIUM, "It has only just begun. Look again in a few minutes."))
    elif symptom.events and symptom.capped_rate is None:
        assessments.append(
            Confidence(Level.LOW, "Consumed capacity for the throttled minutes would show the demand.")
        )
    for gap in symptom.evidence.gaps:
        if gap.source is EvidenceSource.TRAFFIC and symptom.events:
            assessments.append(Confidence(Level.LOW, f"Access to {gap.source}."))
        elif gap.source in cause.required_sources:
            assessments.append(Confidence(Level.MEDIUM, f"Access to {gap.source}."))
    # Take the lowest level, and prefer an assessment that has a caveat.
    return min(assessments, key=lambda assessment: (assessment.level.rank, assessment.caveat is None))


def is_diagnosis_early(symptom: Symptom) -> bool:
    """Return whether throttle events are published, but the metrics that explain them may be pending."""
    age_minutes = symptom.evidence.period.minutes.stop - symptom.first_minute
    if not symptom.events or age_minutes > MAX_EARLY_MINUTES:
        return False
    if symptom.basis is AttributionBasis.GUESSED:
        return True
    # The first throttled minute is only partly throttled, and the newest may be only partly counted. So a
    # complete minute between them is required, unless the newest is already at the reported limit.
    published_minutes = symptom.traffic.count_published_minutes_after(symptom.first_minute)
    if published_minutes == 1 and symptom.basis is AttributionBasis.REPORTED:
        return find_saturated_limit(symptom.traffic, symptom.first_minute + 1) is not symptom.limit
    return published_minutes < 2
