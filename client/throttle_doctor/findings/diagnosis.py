"""The result of diagnosing a set of tables."""

from msgspec import Struct

from throttle_doctor.model.finding import Finding


class Diagnosis(Struct, frozen=True):
    """Findings, gaps and errors. Empty `findings` means healthy only if `gaps` and `errors` are empty too."""

    findings: tuple[Finding, ...]  # most severe first
    gaps: tuple[str, ...]  # what could not be checked, besides each finding's own gaps
    errors: tuple[str, ...]  # why a table could not be read at all
