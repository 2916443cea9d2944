"""Cautions about a change: what is irreversible, quota-limited or slow, and what else it affects."""

import json
from collections.abc import Iterator, Sequence

from throttle_doctor.formatting import format_list, format_time
from throttle_doctor.model.changes import (
    Change,
    EnableInsights,
    LimitConcurrency,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence, EvidenceSource
from throttle_doctor.model.limits import (
    DEFAULT_TARGET_UTILIZATION,
    FREE_DECREASES_PER_DAY,
    MAX_ON_DEMAND_SWITCHES_PER_DAY,
)
from throttle_doctor.model.rejected_updates import compute_next_decrease_time
from throttle_doctor.model.table import CapacityScope, Table
from throttle_doctor.remediation import lambda_calls


def iter_cautions(change: Change, evidence: Evidence) -> Iterator[str]:
    yield from _iter_replica_cautions(change, evidence.table)
    match change:
        case PreWarm():
            yield "Pre-warming is charged once and cannot be undone. It takes some minutes."
        case SetOnDemandMax():
            yield "The maximum may be a deliberate guard on cost, or on a system downstream."
        case SwitchToOnDemand():
            yield (
                f"Only {MAX_ON_DEMAND_SWITCHES_PER_DAY} switches are allowed in 24 hours. "
                "Each takes minutes, while today's capacity still applies."
            )
            if evidence.table.replica_regions:
                yield (
                    "Switching back resets every Region's auto scaling. "
                    "The undo prints other Regions' reads, for you to restore."
                )
        case RaiseQuota():
            yield "A quota increase usually takes a day or two."
        case EnableInsights():
            yield (
                "Contributor Insights copies key values to CloudWatch, "
                "outside the table's encryption and access rules."
            )
        case LimitConcurrency():
            yield from _iter_concurrency_cautions(change, evidence)
        case SetCapacity(scope) | SetScaling(scope):
            yield from _iter_autoscaling_cautions(scope, evidence)
            yield from _iter_decrease_quota_cautions(scope, evidence)


def _iter_replica_cautions(change: Change, table: Table) -> Iterator[str]:
    """Yield a caution if `change` affects other replicas, or must be repeated in their accounts."""
    match change:
        case SetCapacity(scope) | SetScaling(scope) | SetPolicy(scope) | SetOnDemandMax(scope):
            if table.replicates_settings(scope.direction):
                yield _format_replication_caution(table)
        case SwitchToOnDemand() | PreWarm() if table.replica_regions:
            yield _format_replication_caution(table)
        case RaiseQuota() | ScheduleScaling() if table.replica_accounts:
            action = "Request the same quota" if isinstance(change, RaiseQuota) else "Add the same schedule"
            replicas = _format_replicas(table, [region for region, _ in table.replica_accounts])
            yield f"{action} in {replicas}: these commands reach only this account."


def _format_replication_caution(table: Table) -> str:
    return f"This is a global table, so it also changes {_format_replicas(table, table.replica_regions)}."


def _format_replicas(table: Table, regions: Sequence[str]) -> str:
    """Return `regions` as a list, with the account of each replica that is in another."""
    accounts = dict(table.replica_accounts)
    return format_list(
        [f"{region} (account {accounts[region]})" if region in accounts else region for region in regions]
    )


def _iter_concurrency_cautions(change: LimitConcurrency, evidence: Evidence) -> Iterator[str]:
    if change.copies:
        yield (
            "Lambda turns away invocations above the limit: direct callers get an error, events are retried "
            "for up to 6 hours, and a queue's messages may reach its dead-letter queue."
        )
    else:
        yield (
            "At 0 the function does not run: direct callers get an error, and its events go straight to "
            "their failure destination, or are lost if there is none."
        )
    yield "Invocations that are running go on until they end."
    if not lambda_calls.is_concurrency_known(change, evidence):
        yield "If the first command prints a limit, undo this by setting that limit again."


def _iter_autoscaling_cautions(scope: CapacityScope, evidence: Evidence) -> Iterator[str]:
    if evidence.is_source_missing(EvidenceSource.SCALING_TARGETS):
        yield f"If auto scaling manages {scope.resource_label}, it will undo this: raise its minimum instead."
    if not (scaling := evidence.find_scalable_target(scope)):
        return
    if evidence.table.replica_regions and not scaling.policy and not scaling.lacks_policy:
        yield f"This also sets the target to {DEFAULT_TARGET_UTILIZATION}%, since the policy was not read."
    if scaling.scale_out_suspended:
        yield "Scale-out may have been suspended on purpose, such as for a deployment."
    if scaling.is_scale_in_disabled:
        yield f"Scale-in is off for {scope.resource_label}, so its capacity will not come down by itself."
    if scaling.scheduled_actions and not scaling.schedule_suspended:
        names = format_list([json.dumps(name) for name in sorted(scaling.scheduled_actions)])
        yield f"Scheduled scaling ({names}) will reset these bounds when it next runs. Change it too."


def _iter_decrease_quota_cautions(scope: CapacityScope, evidence: Evidence) -> Iterator[str]:
    resource, now = evidence.table.get_resource(scope.index), evidence.period.end
    next_decrease_at = compute_next_decrease_time(resource)
    prefix = f"Decreases are rationed: {scope.resource_label}"
    if next_decrease_at and next_decrease_at > now:
        yield f"{prefix} cannot have another until {format_time(next_decrease_at, now)}."
    elif next_decrease_at:
        yield f"{prefix} gets one an hour until 00:00 UTC."
    elif resource.decreases_today:
        remaining_decreases = max(0, FREE_DECREASES_PER_DAY - resource.decreases_today)
        yield f"{prefix} has {remaining_decreases} left today, and then one an hour."
