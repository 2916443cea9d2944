"""Checks that the functions' IAM roles allowed every call that the functions made."""

from throttle_doctor.aws.clients import ACCESS_DENIED_PREFIX
from throttle_doctor.formatting import format_list
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.selftest.report import (
    CheckOutcome,
    make_failed_outcome,
    make_passed_outcome,
    make_skipped_outcome,
    make_warning_outcome,
)
from throttle_doctor.selftest.state import SelftestState


def check_roles(state: SelftestState) -> CheckOutcome:
    read_errors = _collect_read_errors(state.evidence) if state.evidence else {}
    denial_messages = [
        f"{denial.role} is {ACCESS_DENIED_PREFIX} {denial.operation}." for denial in state.denials
    ]
    denial_messages += [
        f"AnalyzeRole is {reason}."
        for reason in read_errors.values()
        if reason.startswith(ACCESS_DENIED_PREFIX)
    ]
    if denial_messages:
        advice = "See its policies, its permissions boundary and any service control policy."
        return make_failed_outcome(" ".join([*dict.fromkeys(denial_messages), advice]))
    if read_errors:
        sources = format_list([f"{source} ({reason})" for source, reason in read_errors.items()])
        return make_warning_outcome(f"No call was denied, but the diagnosis went without {sources}.")
    if state.has_passed("message"):
        return make_passed_outcome("No function was denied a call.")
    return make_skipped_outcome("No call was denied, but not every function has run.")


def _collect_read_errors(evidence: Evidence) -> dict[str, str]:
    """Return the failure reason for each optional source.

    A diagnosis continues without these, and logs no error.
    """
    read_errors = {str(gap.source): gap.reason for gap in evidence.gaps}
    read_errors |= {str(source): reason for source, reason in evidence.attribution.read_errors.items()}
    if ownership := evidence.ownership:
        ownership_errors = {"the team": ownership.team_error, "the stack": ownership.stack_error}
        read_errors |= {source: error.reason for source, error in ownership_errors.items() if error}
    return read_errors
