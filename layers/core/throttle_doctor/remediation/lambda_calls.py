"""Builds the calls that limit a Lambda function's concurrency, and the call that undoes the limit."""

from throttle_doctor.model.changes import LimitConcurrency
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.remedy import AwsCall


def build_concurrency_calls(change: LimitConcurrency, evidence: Evidence) -> list[AwsCall]:
    """Return the calls that set the limit.

    If the current limit could not be read, the first call prints it.
    """
    read_calls = (
        [] if is_concurrency_known(change, evidence) else [_build_lambda_call("Get", change, evidence)]
    )
    return [
        *read_calls,
        _build_lambda_call("Put", change, evidence, ReservedConcurrentExecutions=change.copies),
    ]


def build_concurrency_undo_call(change: LimitConcurrency, evidence: Evidence) -> AwsCall:
    function = evidence.attribution.find_function(change.function)
    if not function or function.reserved_concurrency is None:
        return _build_lambda_call("Delete", change, evidence)
    return _build_lambda_call(
        "Put", change, evidence, ReservedConcurrentExecutions=function.reserved_concurrency
    )


def is_concurrency_known(change: LimitConcurrency, evidence: Evidence) -> bool:
    function = evidence.attribution.find_function(change.function)
    return bool(function and function.is_concurrency_known)


def _build_lambda_call(
    verb: str, change: LimitConcurrency, evidence: Evidence, **extra_params: int
) -> AwsCall:
    params = {"FunctionName": change.function, **extra_params}
    return AwsCall("lambda", f"{verb}FunctionConcurrency", params, evidence.table.ref.region)
