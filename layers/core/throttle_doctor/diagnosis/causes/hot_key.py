"""Cause: a few partition keys get more traffic than one partition can serve."""

from msgspec.structs import replace

from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.diagnosis.causes.key_range_checks import (
    MIXED_DIRECTIONS_CAVEAT,
    describe_overall_usage,
    get_partition_limit,
    is_load_distributed,
    is_near_warm_throughput,
)
from throttle_doctor.diagnosis.causes.key_remedies import (
    can_split_item_collection,
    propose_caller_rate_limit,
    propose_index_write_reduction,
    propose_key_sharding,
    propose_waiting_for_split,
)
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.finding import KeyShare
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import Limit
from throttle_doctor.symptoms.keys import (
    MIN_KEY_MINUTES,
    are_both_directions_throttled,
    find_recurring_keys,
    is_single_item_hot,
    list_minutes_with_keys,
)
from throttle_doctor.symptoms.symptom import Symptom

# The recurring keys together must account for this share of the throttle events.
MIN_RECURRING_KEYS_SHARE = 0.5

# A key with a smaller share is throttled only because it shares the hot key's partition.
MIN_HOT_KEY_SHARE = 0.05

_SHORT_SAMPLE_CAVEAT = "A few more throttled minutes would show whether the heat stays on these keys."


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    keys = [key for key in find_recurring_keys(symptom) or () if key.share >= MIN_HOT_KEY_SHARE]
    if sum(key.share for key in keys) < MIN_RECURRING_KEYS_SHARE:
        return None
    is_short_sample = len(list_minutes_with_keys(symptom)) < MIN_KEY_MINUTES
    has_mixed_directions = are_both_directions_throttled(symptom)
    if has_mixed_directions and is_near_warm_throughput(symptom) and is_load_distributed(symptom):
        return None  # a ramp explains this direction, so the keys belong to the other direction
    caveat = None
    if is_short_sample:
        caveat = _SHORT_SAMPLE_CAVEAT
    elif has_mixed_directions:
        caveat = MIXED_DIRECTIONS_CAVEAT

    subject = "key was" if len(keys) == 1 else f"{len(keys)} keys were"
    reasons = [
        f"The same {subject} throttled {'in each minute' if is_short_sample else 'minute after minute'}."
    ]
    long_term_proposals = [
        propose_key_sharding(symptom, keys[0].share),
        *propose_index_write_reduction(symptom),
    ]
    is_single_item = is_single_item_hot(symptom)
    if is_single_item:
        reasons.append("The heat is on a single item, which DynamoDB cannot split.")
    elif is_single_item is False and can_split_item_collection(symptom):
        reasons.append("The heat is on many of its items, which DynamoDB can split by their sort key.")
        long_term_proposals.insert(0, propose_waiting_for_split())
    immediate_proposal = propose_caller_rate_limit(symptom, f"that {symptom.scope.direction}s the hot key")
    return CauseMatch(
        headline=f"{symptom.scope.resource_label} has {'a hot key' if len(keys) == 1 else 'hot keys'}",
        reasons=[*reasons, describe_overall_usage(symptom)],
        capacity=get_partition_limit(symptom),
        proposals=[replace(immediate_proposal, is_fallback=not symptom.is_ongoing), *long_term_proposals],
        confidence=Level.MEDIUM if caveat else Level.HIGH,
        caveat=caveat,
        keys=[KeyShare(f"key {rank}", round(key.share, 3), key.value) for rank, key in enumerate(keys, 1)],
    )


CAUSE = Cause(
    id="hot_key",
    limit=Limit.KEY_RANGE,
    meaning="A few keys get more traffic than one partition can serve.",
    indicators="Contributor Insights shows the same few keys throttled minute after minute. "
    "Its sort-key rule tells one item from a collection that DynamoDB can split.",
    fix="Slow the caller, or queue or cache its requests. Then shard the key.",
    will_not_help=("More capacity, pre-warming or on-demand: a partition's ceiling is the same in all.",),
    source_url=DEVELOPER_GUIDE_URL + "bp-partition-key-sharding.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.KEYS,),
)
