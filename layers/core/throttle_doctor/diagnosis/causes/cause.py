"""The definition of a cause, and the result of matching one against a symptom."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.finding import KeyShare
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.remediation.planner.requirement import CapacityRequirement
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.symptom import Symptom

DEVELOPER_GUIDE_URL = "https://docs.aws.amazon.com/amazondynamodb/latest/developerguide/"


@dataclass(frozen=True, kw_only=True)
class CauseMatch:
    """A cause's explanation of one symptom, with what would remedy it."""

    headline: str  # completes "writes throttled, ..."
    reasons: Sequence[str]
    capacity: int | None = None  # the limit that was exceeded, in units per second
    # Set if more capacity would end the throttling; the planner derives the changes.
    requirement: CapacityRequirement | None = None
    proposals: Sequence[RemedyProposal] = ()  # other remedies that would help
    is_bursty: bool = False  # if so, one-minute averages cannot show whether more capacity would be enough
    confidence: Level = Level.HIGH
    caveat: str | None = None
    applied_fix: str | None = None  # describes a change already made that covers the demand
    keys: Sequence[KeyShare] = ()
    next_decrease_at: datetime | None = None


@dataclass(frozen=True)
class Cause:
    """A cause of throttling: its documentation, and the function that detects it."""

    id: str
    limit: Limit
    meaning: str
    indicators: str
    fix: str
    will_not_help: tuple[str, ...]
    source_url: str
    match_symptom: Callable[[Symptom], CauseMatch | None]  # returns None if the symptom has another cause
    # Besides traffic; a gap in any other source does not lower confidence.
    required_sources: tuple[EvidenceSource, ...] = ()
