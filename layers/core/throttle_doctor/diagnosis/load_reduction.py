"""Remedies that reduce demand, for loads that would consume any capacity that is added."""

from datetime import timedelta

from msgspec.structs import replace

from throttle_doctor.diagnosis.origin.formatting import format_caller_name, list_suspect_cautions
from throttle_doctor.formatting import format_duration, format_estimate
from throttle_doctor.model.limits import MIN_REQUEST_UNITS, READ, UNIT_BYTES, WRITE, Direction
from throttle_doctor.model.origin import Origin
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.remediation.planner.requirement import CapacityRequirement
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.formatting import format_units, get_unit_label
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.traffic import Traffic

# A job gets this share of the headroom above the other traffic. The rest is for that traffic's own peaks.
JOB_SHARE_OF_HEADROOM = 0.7

# If a job would get a smaller share of the limit, it is better to stop it.
MIN_JOB_SHARE_OF_LIMIT = 0.05

_GIGABYTE = 1024**3


def propose_less_polling(origin: Origin) -> RemedyProposal:
    caller_name = format_caller_name(origin)
    return RemedyProposal(
        f"make {caller_name} poll less, with backoff between tries"
        if caller_name
        else "run fewer of the callers that poll, and have them back off between tries",
        details=(
            "A strongly consistent read shows whether the condition can pass, "
            "at a fifth of a write's price or less.",
            "Callers that poll in a tight loop will take any capacity that is added.",
        ),
        cautions=list_suspect_cautions(origin),
    )


def compute_job_rate_limit(symptom: Symptom, limit: int) -> float:
    """Return the units per second that a job may use under `limit`, or 0 if it should be stopped."""
    rate_limit = float(f"{JOB_SHARE_OF_HEADROOM * (limit - (symptom.baseline.rate or 0)):.2g}")
    return rate_limit if rate_limit > MIN_JOB_SHARE_OF_LIMIT * limit else 0


def get_job_name(origin: Origin) -> str:
    return "scan" if origin.operation == "Scan" else "job"


def propose_job_rate_limit(symptom: Symptom, origin: Origin, rate_limit: float) -> RemedyProposal:
    """Propose limiting the job to `rate_limit` units per second.

    The rate is not converted to items: no metric counts a batch's items, so their cost is unknown.
    """
    job_name = get_job_name(origin)
    if not rate_limit:
        action = (
            f"stop the {job_name}"
            if symptom.is_ongoing
            else f"run the {job_name} only when the table is quiet"
        )
        return RemedyProposal(action, details=("The other traffic leaves no room for it.",))
    rate_text = f"{format_estimate(rate_limit)} {get_unit_label(symptom)}"
    if symptom.scope.index and symptom.scope.direction is WRITE:
        rate_text += " on the index"
    action = (
        f"stop the {job_name}, or pace it to {rate_text}"
        if symptom.is_ongoing
        else f"pace the next {job_name} to {rate_text}"
    )
    if job_name == "scan":
        instructions = "Use a Limit on each page, and sleep for what ReturnConsumedCapacity reports."
    else:
        mode = "=INDEXES" if symptom.scope.index else ""
        instructions = f"Pace by what ReturnConsumedCapacity{mode} reports: an item can cost several units."
    return RemedyProposal(
        f"{action} ({describe_job_duration(symptom, origin, rate_limit)})", details=(instructions,)
    )


def compute_full_scan_units(symptom: Symptom, origin: Origin) -> float:
    """Return the units that the job needs in all, or 0 unless it is a Scan of a resource of known size."""
    size_bytes = symptom.table.get_resource(symptom.scope.index).size_bytes
    return _compute_min_units(size_bytes, READ) if origin.operation == "Scan" else 0


def describe_job_duration(symptom: Symptom, origin: Origin, rate: float) -> str:
    """Return a clause such as "a full scan takes 31 minutes", at `rate` units per second.

    Any other job's size is unknown, and small items take longer because their units are rounded up.
    """
    if scan_units := compute_full_scan_units(symptom, origin):
        return f"a full scan takes {_format_seconds(scan_units / rate)}"
    seconds = _compute_min_units(_GIGABYTE, symptom.scope.direction) / rate
    size_text, seconds = ("1 GB", seconds) if seconds >= 60 else ("1 TB", 1024 * seconds)
    return f"{size_text} takes {_format_seconds(seconds)} or more"


def _compute_min_units(byte_count: int, direction: Direction) -> float:
    return byte_count / UNIT_BYTES[direction] * MIN_REQUEST_UNITS[direction]


def _format_seconds(seconds: float) -> str:
    return format_duration(timedelta(seconds=max(60, seconds)))


def propose_bulk_put(symptom: Symptom) -> RemedyProposal | None:
    """Propose StartBulkPutItems for a job's writes, which may be an import.

    DynamoDB rejects it for a global table, and while an index is being created.
    """
    table = symptom.table
    is_creating_index = any(resource.backfilling for resource in table.resources)
    if symptom.scope.direction is not WRITE or table.replica_regions or is_creating_index:
        return None
    return RemedyProposal(
        "load it from S3 with DynamoDB's bulk put, which does not use the table's capacity",
        condition="if the job is an import",
        details=("Shuffle the input, and start it with aws dynamodb start-bulk-put-items.",),
        cautions=("A bulk put overwrites items and bypasses DAX. Each of its writes makes a stream record.",),
    )


def propose_smaller_items(symptom: Symptom) -> RemedyProposal:
    if symptom.scope.direction is WRITE:
        instructions = (
            "Look for a list or a blob that has grown. Compress it, "
            "move it to S3, or give it items of its own."
        )
    else:
        instructions = (
            "Look for an item that has grown, or a Query that lost its Limit or part of its key condition."
        )
    return RemedyProposal(
        "bring the requests back to their old size", details=(instructions,), is_fallback=True
    )


def propose_backfill_capacity(symptom: Symptom, increase_proposal: RemedyProposal) -> RemedyProposal:
    """Return `increase_proposal` as a temporary increase, until the index backfill ends.

    A backfill consumes any capacity that it gets, but it cannot be rate-limited and it blocks the table's
    writes.
    """
    caution = (
        "The backfill may take this too, and then ends sooner. "
        "If the table's writes cannot wait, delete the index and create it again with far more capacity."
    )
    # After the backfill, the index receives about as many writes as its table.
    table_write_rates = Traffic(symptom.evidence, CapacityScope(None, WRITE)).rate.values()
    post_backfill_requirement = CapacityRequirement(symptom.scope, max(table_write_rates, default=0))
    return replace(
        increase_proposal, cautions=(caution,), step_down_requirements=(post_backfill_requirement,)
    )


def propose_load_shedding(symptom: Symptom, limit: int) -> RemedyProposal:
    direction = symptom.scope.direction
    if direction is WRITE:
        instructions = "Pause batch jobs, and queue the writes that can wait."
    else:
        instructions = (
            "Pause scans, cache what you can, and use eventually consistent reads, which cost half."
        )
    return RemedyProposal(
        f"hold {direction}s under {format_units(symptom, limit)} for now", details=(instructions,)
    )
