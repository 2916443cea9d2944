"""The result types of `explain`."""

from msgspec import Struct

from throttle_doctor.explain.aggregation import ErrorCounts
from throttle_doctor.explain.guidance import Guidance
from throttle_doctor.findings.diagnosis import Diagnosis


class LoggingAdvice(Struct, frozen=True):
    """Instructions for making an SDK log the throttling reason, which its errors omitted."""

    sdk: str
    how: str
    code: str


class StepDiagnosis(Diagnosis, frozen=True):
    """The diagnosis produced by one of the commands in `Explanation.next`."""

    command: str


class Explanation(ErrorCounts, frozen=True):
    guidance: tuple[Guidance, ...]  # One for each limit.
    log_the_reason: tuple[LoggingAdvice, ...]
    next: tuple[str, ...]  # Follow-up commands.
    diagnoses: tuple[StepDiagnosis, ...]  # Empty unless diagnosis was requested.
