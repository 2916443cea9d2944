"""Defines the results of a selftest, which are also its JSON output."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct, field


class CheckStatus(StrEnum):
    PASSED = "passed"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


class SelftestCheck(Struct, frozen=True):
    name: str
    status: CheckStatus
    detail: str
    seconds: int | None = None  # for a step: the time since its prerequisite ended


class CheckOutcome(NamedTuple):
    status: CheckStatus
    detail: str


def make_passed_outcome(detail: str) -> CheckOutcome:
    return CheckOutcome(CheckStatus.PASSED, detail)


def make_warning_outcome(detail: str) -> CheckOutcome:
    return CheckOutcome(CheckStatus.WARNING, detail)


def make_failed_outcome(detail: str) -> CheckOutcome:
    return CheckOutcome(CheckStatus.FAILED, detail)


def make_skipped_outcome(detail: str) -> CheckOutcome:
    return CheckOutcome(CheckStatus.SKIPPED, detail)


class AssumptionStatus(StrEnum):
    CONFIRMED = "confirmed"
    REFUTED = "refuted"
    UNOBSERVED = "unobserved"


class Assumption(Struct, frozen=True):
    name: str
    claim: str
    status: AssumptionStatus = field(name="standing")


class UndeletedResource(Struct, frozen=True):
    description: str = field(name="what")
    reason: str = field(name="why")
    command: str | None = None  # for the user to run; None if the stack will clean it up


class SelftestResult(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    ERROR = "error"  # the selftest's own AWS calls failed, so the stack's state is unknown


class SelftestReport(Struct, frozen=True, kw_only=True):
    result: SelftestResult
    broken: tuple[str, ...]  # the names of the checks that failed
    error: str | None
    stack: str
    account: str
    region: str
    table: str
    page: bool
    checks: tuple[SelftestCheck, ...]
    seconds_to_alert: int | None  # from the first throttled write to the message's arrival
    assumptions: tuple[Assumption, ...]
    left_behind: tuple[UndeletedResource, ...]
