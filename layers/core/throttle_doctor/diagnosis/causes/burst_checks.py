"""Checks shared by the causes in which a minute's average fits a limit, but individual seconds exceed it."""

from collections.abc import Collection

from throttle_doctor.model.time_series import Minute
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.symptom import Symptom

# A minute below this utilization had enough capacity for all its traffic, had it arrived evenly.
BURST_UTILIZATION_THRESHOLD = 0.8
# An inexact rate limiter allows this utilization without any burst credit.
BURST_CREDIT_UTILIZATION_THRESHOLD = 1.1
# Fewer minutes may be the partly throttled start and end of an ordinary surge.
MIN_CONFIDENT_BURST_MINUTES = 3

_MINUTE_RESOLUTION_CAVEAT = "Log the caller's requests per second: CloudWatch shows only minutes."
_SMOOTHING_DETAIL = (
    "Add jitter to timers that fire together, limit a job's parallelism, or put a queue in front."
)


def get_candidate_minutes(symptom: Symptom) -> Collection[Minute]:
    """Return the minutes to check for bursts. During ongoing throttling, partial minutes are excluded."""
    return symptom.complete_minutes if symptom.is_ongoing else symptom.events


def get_burst_caveat(burst_minute_count: int) -> str | None:
    return _MINUTE_RESOLUTION_CAVEAT if burst_minute_count < MIN_CONFIDENT_BURST_MINUTES else None


def propose_smoothing(symptom: Symptom, limit: int) -> RemedyProposal:
    action = f"smooth the caller to at most {format_units(symptom, limit)} in any one second"
    return RemedyProposal(action, details=(_SMOOTHING_DETAIL,))
