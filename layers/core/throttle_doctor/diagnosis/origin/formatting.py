"""Formats an origin as text. A correlated caller is labelled a suspect, and every name is untrusted."""

from collections.abc import Iterator
from datetime import datetime

from throttle_doctor.formatting import format_count, format_list, format_name, format_number, format_time
from throttle_doctor.model.attribution import (
    CLOUDTRAIL_DELAY_MINUTES,
    UPDATE_FUNCTION_CODE_EVENT,
    AttributionData,
    AttributionSource,
)
from throttle_doctor.model.origin import (
    CODE_CHANGE_KINDS,
    TABLE_CHANGE_KINDS,
    Caller,
    CallerBasis,
    LoadKind,
    Origin,
    RecordedChange,
)


def format_origin_suffix(origin: Origin) -> str:
    """Return the phrase that follows "reads throttled" in a subject, if a job or a change is the origin."""
    if origin.kind is LoadKind.JOB:
        job_text = " by a scan" if origin.operation == "Scan" else " by a batch job"
        if not origin.callers:
            return job_text
        caller = origin.callers[0]
        qualifier = "" if caller.basis is CallerBasis.TRACED else ", probably"
        return f"{job_text}{qualifier} from {format_name(caller.name)}"
    if deploy := _find_deploy(origin):
        return f" after a deploy of {format_name(deploy.resource)}"
    if origin.changes and origin.kind in TABLE_CHANGE_KINDS:
        return f" after a change by {format_name(_get_display_name(origin.changes[0]))}"
    return ""


def format_caller_name(origin: Origin) -> str | None:
    """Return the name of the likeliest caller, or else of the function that was just deployed."""
    if origin.callers:
        return format_name(origin.callers[0].name)
    deploy = _find_deploy(origin)
    return format_name(deploy.resource) if deploy else None


def list_suspect_cautions(origin: Origin) -> tuple[str, ...]:
    """Return the caution for a remedy that acts on `format_caller_name`, unless its calls were traced."""
    name = format_caller_name(origin)
    if not name or (origin.callers and origin.callers[0].basis is CallerBasis.TRACED):
        return ()
    return (f"{name} is only a suspect, by its timing. Check that before you limit it.",)


def describe_callers_and_changes(origin: Origin, now: datetime) -> Iterator[str]:
    if origin.callers:
        yield _describe_callers(origin.callers, now)
    yield from (describe_change(change, now) for change in origin.changes)


def describe_change(change: RecordedChange, now: datetime) -> str:
    sentence = f"At {format_time(change.at, now)}, {_format_change_action(change)}."
    if not (reverted := change.undid):
        return sentence
    reverted_text = f"{_format_actor(reverted)} made by hand at {format_time(reverted.at, now)}"
    return f"{sentence} That deploy undid a raise that {reverted_text}."


def summarize_caller(caller: Caller, now: datetime) -> str:
    role = "Caller" if caller.basis is CallerBasis.TRACED else "Suspect"
    state = "busier" if caller.before else "running"
    return f"{role}: {format_name(caller.name)}, {state} since {format_time(caller.began, now)}."


def summarize_change(change: RecordedChange, now: datetime) -> str:
    return f"At {format_time(change.at, now)}, {format_name(_get_display_name(change))} {change.what}."


def describe_change_author(change: RecordedChange, now: datetime) -> str:
    """Return a sentence that names who made `change` and when, for messages too short for its details."""
    action = (
        f"deployed {format_name(change.resource)}"
        if change.event == UPDATE_FUNCTION_CODE_EVENT
        else "changed the table"
    )
    return f"At {format_time(change.at, now)}, {format_name(_get_display_name(change))} {action}."


def list_timeline_entries(origin: Origin) -> list[tuple[datetime, str]]:
    """Return the timestamp and description of each change in `origin`."""
    reverted_changes = (change.undid for change in origin.changes if change.undid)
    return [
        (change.at, f"{_format_change_action(change)}.")
        for change in (*reverted_changes, *origin.changes, *origin.responses)
    ]


def _format_change_action(change: RecordedChange) -> str:
    """Return a clause such as "ci-deploy lowered the table's capacity from 800 to 50 WCU, with Terraform"."""
    tool = f", with {change.tool}" if change.tool else ""
    return f"{_format_actor(change)} {change.what}{tool}"


def describe_caller_rise(caller: Caller) -> str:
    """Return a clause such as "Caller: checkout went from 20 to 400 calls a minute"."""
    name, before = format_name(caller.name), format_number(caller.before)
    if caller.basis is CallerBasis.TRACED:
        return f"Caller: {name} went from {before} to {format_count(caller.after, 'call')} a minute"
    after = format_count(caller.after, "invocation")
    return f"Suspect: the function {name} went from {before} to {after} a minute"


def describe_origin_context(origin: Origin, now: datetime) -> Iterator[str]:
    """Yield sentences about slowed functions, the latest response, and how to identify an unknown caller."""
    if origin.victims:
        names = format_list([format_name(name) for name in origin.victims])
        yield f"Slowed by the throttling, and probably not its cause: {names}."
    yield from describe_latest_response(origin, now)
    if origin.to_find_out:
        yield origin.to_find_out


def describe_latest_response(origin: Origin, now: datetime) -> Iterator[str]:
    for response in origin.responses[-1:]:
        yield f"The table has been changed since this began. {describe_change(response, now)}"


def suggest_attribution_source(origin: Origin, attribution: AttributionData) -> str | None:
    """Return the data source that would identify the caller or change, or None if no suggestion applies."""
    if origin.kind in TABLE_CHANGE_KINDS and not origin.changes:
        delay_text = (
            "CloudTrail shows nobody making the change. "
            f"It runs about {CLOUDTRAIL_DELAY_MINUTES} minutes late."
        )
        return (
            _describe_read_error(AttributionSource.CLOUDTRAIL, "who made the change", attribution)
            or delay_text
        )
    if origin.kind not in CODE_CHANGE_KINDS or origin.callers or _find_deploy(origin):
        return None
    return (
        _describe_read_error(AttributionSource.APPLICATION_SIGNALS, "the caller", attribution)
        or _describe_read_error(AttributionSource.LAMBDA_METRICS, "the caller", attribution)
        or "No caller stands out. Application Signals, turned on for the table's callers, would show one."
    )


def _find_deploy(origin: Origin) -> RecordedChange | None:
    return next((change for change in origin.changes if change.event == UPDATE_FUNCTION_CODE_EVENT), None)


def _describe_read_error(source: AttributionSource, subject: str, attribution: AttributionData) -> str | None:
    reason = attribution.read_errors.get(source)
    return f"{source} might show {subject} ({reason})." if reason else None


def _describe_callers(callers: tuple[Caller, ...], now: datetime) -> str:
    top_caller, *other_callers = callers
    names = format_list([format_name(other.name) for other in other_callers])
    others_text = f" {names} rose with it." if other_callers else ""
    return f"{describe_caller_rise(top_caller)} at {format_time(top_caller.began, now)}.{others_text}"


def _get_display_name(change: RecordedChange) -> str:
    """Return the principal, or for an Identity Center role the session name, which identifies the user.

    The role's generated name would fill a subject.
    """
    return change.session if change.session and change.by.startswith("AWSReservedSSO_") else change.by


def _format_actor(change: RecordedChange) -> str:
    """Return the principal, with the session name if it identifies the user of a shared role.

    A deploy's session name is only a number.
    """
    is_session_informative = change.session and not (change.tool and change.tool.is_iac)
    session = f" ({format_name(change.session)})" if change.session and is_session_informative else ""
    return format_name(change.by) + session
