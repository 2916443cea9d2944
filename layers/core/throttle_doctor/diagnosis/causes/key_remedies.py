"""Remedies for a hot partition, which no capacity setting fixes: mitigations and key design changes."""

import math

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes.cause import CauseMatch
from throttle_doctor.diagnosis.causes.key_range_checks import get_partition_limit
from throttle_doctor.diagnosis.load_reduction import get_job_name, propose_less_polling
from throttle_doctor.diagnosis.origin.formatting import format_caller_name, list_suspect_cautions
from throttle_doctor.formatting import format_estimate
from throttle_doctor.model.limits import READ
from throttle_doctor.model.origin import LoadKind, Origin
from throttle_doctor.remediation.planner.requirement import HEADROOM_FACTOR
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.demand import estimate_demand
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.symptom import Symptom

# Resharding costs far more than a few extra shards, so size them for this multiple of the likely load.
SHARD_HEADROOM_FACTOR = 1.5


def format_partition_key_name(symptom: Symptom) -> str:
    return " and ".join(symptom.table.get_resource(symptom.scope.index).partition_key) or "the partition key"


def estimate_hot_key_load(symptom: Symptom, share: float) -> float:
    """Return the highest likely load, in units per second, on a key with `share` of the throttle events."""
    partition_limit, demand = get_partition_limit(symptom), symptom.demand
    # Bursty traffic saturates the partition for only some seconds of each minute.
    served_rates = {
        minute: min(demand.served[minute], partition_limit) or partition_limit for minute in symptom.events
    }
    events = {minute: share * count for minute, count in symptom.events.items()}
    key_demand = estimate_demand(served_rates, events, symptom.request_size, demand.attempts)
    demand_rates = {
        minute: min(key_demand.high[minute], SHARD_HEADROOM_FACTOR * key_demand.likely[minute])
        for minute in served_rates
    }
    return partition_limit * max(demand_rates[minute] / served_rates[minute] for minute in served_rates)


def propose_caller_rate_limit(symptom: Symptom, caller_qualifier: str) -> RemedyProposal:
    """Propose limiting the caller to one partition's throughput.

    `caller_qualifier` follows "the caller" in the text, unless `address_to_caller` identifies the caller.
    """
    partition_limit = format_units(symptom, get_partition_limit(symptom))
    return RemedyProposal(
        f"find the caller {caller_qualifier} and slow it to under {partition_limit}",
        details=(_describe_rate_limit_alternative(symptom),),
        has_unknown_caller=True,
    )


def _describe_rate_limit_alternative(symptom: Symptom) -> str:
    if symptom.scope.direction is not READ:
        return "Or put its writes behind a queue, and combine those to the same item."
    consistency_note = (
        "" if symptom.scope.index else " Eventually consistent reads cost half as much as strong ones."
    )
    return (
        "Or cache what it reads: "
        f"keeping each result for even one second removes most of the load.{consistency_note}"
    )


def address_to_caller(
    proposal: RemedyProposal, symptom: Symptom, cause_match: CauseMatch, origin: Origin
) -> RemedyProposal:
    """Return `proposal` for the job or caller in `origin`, which is identified only after the cause."""
    if not proposal.has_unknown_caller:
        return proposal
    partition_limit = format_units(symptom, get_partition_limit(symptom))
    if origin.kind is LoadKind.JOB:
        action = f"pace the {get_job_name(origin)} to under {partition_limit}"
        if cause_match.keys:  # no order of the input spreads the load on one key
            return replace(proposal, action=action)
        if origin.operation == "Scan":
            detail = "Or scan many segments in random order, with a Limit on each page."
        else:
            action = f"shuffle the job's input, or pace it to under {partition_limit}"
            detail = f"Input sorted by {format_partition_key_name(symptom)} uses one partition at a time."
        alternative = _describe_rate_limit_alternative(symptom)
        details = tuple(detail if line == alternative else line for line in proposal.details)
        return replace(proposal, action=action, details=details)
    if not (caller_name := format_caller_name(origin)):
        return proposal
    if origin.kind is LoadKind.FAILED_CONDITIONS:
        action = propose_less_polling(origin).action
    elif symptom.scope.direction is READ:
        action = f"make {caller_name} read or poll less, with backoff, to stay under {partition_limit}"
    else:
        action = f"slow {caller_name} to under {partition_limit}"
    return replace(proposal, action=action, cautions=(*list_suspect_cautions(origin), *proposal.cautions))


def propose_key_sharding(symptom: Symptom, share: float | None) -> RemedyProposal:
    """Propose sharding or caching the hottest key, which has `share` of the throttle events.

    If `share` is None, no data identifies a key, so the proposal gives no shard count.
    """
    name, is_read = format_partition_key_name(symptom), symptom.scope.direction is READ
    if share is None:
        action = (
            f"if it is one key, {'cache it, or keep copies of its items' if is_read else 'shard its writes'}"
        )
        return RemedyProposal(
            action, details=("Contributor Insights will show which, and how hot it is.",), is_fallback=True
        )
    load = estimate_hot_key_load(symptom, share)
    shard_count = max(2, math.ceil(load * HEADROOM_FACTOR / get_partition_limit(symptom)))
    load_detail = (
        f"The hottest key gets up to {format_estimate(load)} {symptom.scope.direction} units a second."
    )
    suffix_instruction = f"Append a suffix from 0 to {shard_count - 1} to {name}"
    if is_read:
        action = f"cache the hot key in the application or in DAX, or keep {shard_count} copies of its items"
        instructions = (
            f"{suffix_instruction}, and read one at random. Each write must then reach all {shard_count}."
        )
    else:
        action = f"spread the writes to the hot key over {shard_count} shards"
        instructions = (
            f"{suffix_instruction}, at random or from a hash of the item. "
            f"Readers query all {shard_count} and merge."
        )
    return RemedyProposal(action, details=(load_detail, instructions), is_fallback=symptom.is_ongoing)


def can_split_item_collection(symptom: Symptom) -> bool:
    """Return whether DynamoDB can split one partition key's items by sort key.

    An LSI prevents that on the table.
    """
    index = symptom.scope.index
    return bool(symptom.table.get_resource(index).sort_key) and bool(index or not symptom.table.local_indexes)


def propose_waiting_for_split(condition: str = "") -> RemedyProposal:
    return RemedyProposal(
        f"{condition}give DynamoDB time to split the partition",
        details=(
            "That is free and takes some minutes. It does not help one item, or a sort key that only rises.",
        ),
        is_fallback=True,
    )


def propose_index_write_reduction(symptom: Symptom) -> list[RemedyProposal]:
    """Propose ways for an index to receive fewer or smaller writes.

    Return none for reads or for the base table.
    """
    index = symptom.scope.index
    if not index or symptom.scope.direction is READ:
        return []
    sparse_proposal = RemedyProposal(
        f"make index {index} sparse",
        details=(
            f"Set {format_partition_key_name(symptom)} only on the items that you look up by it. "
            "Others skip the index.",
        ),
        is_fallback=True,
    )
    projection_proposal = RemedyProposal(
        f"replace index {index} with one that projects fewer attributes",
        details=("It projects them all, so every update to an item rewrites the item's whole index entry.",),
        cautions=("A projection cannot be changed in place, and a new index must backfill first.",),
        is_fallback=True,
    )
    projects_all = symptom.table.get_resource(index).projection == "ALL"
    return [sparse_proposal, projection_proposal] if projects_all else [sparse_proposal]
