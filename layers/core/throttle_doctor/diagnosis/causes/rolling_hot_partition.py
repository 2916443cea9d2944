"""Cause: the load moves through the keys in order, and saturates one partition at a time."""

from throttle_doctor.diagnosis.causes.cause import DEVELOPER_GUIDE_URL, Cause, CauseMatch
from throttle_doctor.diagnosis.causes.key_range_checks import (
    MIXED_DIRECTIONS_CAVEAT,
    describe_overall_usage,
    get_partition_limit,
    is_ramp_possible,
)
from throttle_doctor.diagnosis.causes.key_remedies import (
    format_partition_key_name,
    propose_index_write_reduction,
)
from throttle_doctor.formatting import format_percent
from throttle_doctor.model.evidence import EvidenceSource
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import READ, Limit
from throttle_doctor.remediation.proposal import RemedyProposal
from throttle_doctor.symptoms.formatting import format_units
from throttle_doctor.symptoms.keys import (
    MIN_KEY_MINUTES,
    are_both_directions_throttled,
    find_recurring_keys,
    is_hot_key_moving,
    list_minutes_with_keys,
)
from throttle_doctor.symptoms.symptom import Symptom

# If recurring keys have a larger share of the throttle events, there may be a hot key as well.
MAX_RECURRING_KEYS_SHARE = 0.2

_SHARED_PARTITION_CAVEAT = (
    "Many keys may instead share one partition. See whether it passes once DynamoDB splits it."
)
_RAMP_CAVEAT = (
    "Traffic is high enough to have outrun an earlier, "
    "lower warm throughput. Check what the caller was doing."
)


def match_symptom(symptom: Symptom) -> CauseMatch | None:
    keys = find_recurring_keys(symptom)
    if keys is None or len(list_minutes_with_keys(symptom)) < MIN_KEY_MINUTES:
        return None
    # A sorted load writes each key once, so no key may stand out. Batch operations or a Scan make such a load
    # likely.
    has_changing_keys = is_hot_key_moving(symptom)
    has_bulk_operations = any(
        operation.is_batch or operation.name == "Scan"
        for operation in symptom.traffic.count_served(symptom.events)
    )
    if not has_changing_keys and not has_bulk_operations:
        return None
    share = sum(key.share for key in keys)
    caveat = None
    if share > MAX_RECURRING_KEYS_SHARE or not has_changing_keys:
        caveat = _SHARED_PARTITION_CAVEAT
    elif are_both_directions_throttled(symptom):
        caveat = MIXED_DIRECTIONS_CAVEAT
    elif is_ramp_possible(symptom):
        caveat = _RAMP_CAVEAT
    recurrence_text = (
        f"Keys that recur took only {format_percent(share)} of the throttles" if keys else "No key recurs"
    )
    return CauseMatch(
        headline=f"heat moves from key to key in {symptom.scope.resource_label}",
        reasons=[
            f"{recurrence_text}: the traffic follows the keys in order, one partition at a time.",
            describe_overall_usage(symptom),
        ],
        capacity=get_partition_limit(symptom),
        proposals=_build_proposals(symptom),
        confidence=Level.MEDIUM if caveat else Level.HIGH,
        caveat=caveat,
    )


def _build_proposals(symptom: Symptom) -> list[RemedyProposal]:
    rate_limit_action = f"pace the job to under {format_units(symptom, get_partition_limit(symptom))}"
    if symptom.scope.direction is READ:
        instructions = "For a Scan, use many segments in random order, and a Limit on each page."
        return [
            RemedyProposal(
                f"{rate_limit_action}, or have it read its keys in random order", details=(instructions,)
            )
        ]
    name = format_partition_key_name(symptom)
    return [
        RemedyProposal(
            f"{rate_limit_action}, or shuffle its writes",
            details=(f"A load that is sorted by {name} keeps only one partition busy at a time.",),
        ),
        RemedyProposal(
            f"if {name} is a date or a counter, add a shard number to it",
            details=("Readers then query every shard and merge.",),
            is_fallback=True,
        ),
        *propose_index_write_reduction(symptom),
    ]


CAUSE = Cause(
    id="rolling_hot_partition",
    limit=Limit.KEY_RANGE,
    meaning="The heat moves from key to key, as with a sorted load, a scan or a key that holds the time.",
    indicators="Contributor Insights shows different keys throttled in each minute.",
    fix="Shuffle or pace the job, or change the key.",
    will_not_help=("Waiting for the partition to split: the heat has moved on by then.", "More capacity."),
    source_url=DEVELOPER_GUIDE_URL + "throttling-key-range-limit-exceeded-mitigation.html",
    match_symptom=match_symptom,
    required_sources=(EvidenceSource.KEYS,),
)
