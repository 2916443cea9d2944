"""Test cases for every type of change, on a table, an index and a global table."""

from datetime import timedelta

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW,
    READS,
    WRITES,
    with_scaling,
    with_table,
)
from throttle_doctor.model.changes import (
    ChangeSet,
    EnableInsights,
    PreWarm,
    RaiseQuota,
    ScheduleScaling,
    SetCapacity,
    SetOnDemandMax,
    SetPolicy,
    SetScaling,
    SwitchToOnDemand,
)
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.owner import Owner, Ownership
from throttle_doctor.model.scaling import ScalableTarget, ScalingPolicy
from throttle_doctor.model.table import CapacityScope, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import Period

SCOPES = (READS, WRITES, INDEX_READS, INDEX_WRITES)
INDEX = INDEX_READS.index
SPECIAL_CHARACTERS_NAME = 'it\'s $(id) `id`; "a",b=c * ${x} %{y} \\ # //'


def build_evidence(throughput, name="orders", indexes=(INDEX,), **settings):
    resources = tuple(Resource(index, throughput, throughput) for index in (None, *indexes))
    table = Table(TableRef("111122223333", "eu-west-1", name), resources, **settings)
    return Evidence(table, Period.from_end(NOW, timedelta(hours=1)))


def with_autoscaling(evidence, scopes=SCOPES):
    policy = ScalingPolicy("mine", 60, scale_in_cooldown=120, scale_out_cooldown=30, scale_in_disabled=True)
    return replace(evidence, scaling=tuple(ScalableTarget(scope, 50, 150, policy=policy) for scope in scopes))


def with_replicas(evidence):
    return with_table(evidence, replica_regions=("us-east-1", "us-west-2"))


def with_other_accounts(evidence):
    accounts = (("us-east-1", "444455556666"), ("us-west-2", "777788889999"))
    return with_table(with_replicas(evidence), replicas_share_reads=True, replica_accounts=accounts)


def with_resource_type(evidence, resource_type):
    return replace(evidence, ownership=Ownership(Owner(stack="orders-prod"), resource_type=resource_type))


def build_change_set(*changes):
    return ChangeSet(changes)


def build_for_all_scopes(change_type, *values):
    return tuple(change_type(scope, *values) for scope in SCOPES)


FIXED = build_evidence(Throughput(100))
SCALED = with_autoscaling(FIXED)
CAPPED = build_evidence(Throughput(on_demand_max=150), on_demand=True)
# Only a global table's reads can have fixed capacity.
GLOBAL_FIXED = with_replicas(with_autoscaling(FIXED, (WRITES, INDEX_WRITES)))
GLOBAL_SCALED = with_replicas(SCALED)
GLOBAL_CAPPED = with_replicas(CAPPED)

DAILY_SCHEDULE_ARGS = (400, 900, "cron(14 14 * * ? *)", "cron(44 14 * * ? *)", 0.02)
LOWER_TARGET_POLICY = ScalingPolicy("mine", 45)
COLLIDING_INDEX_NAMES = ("by-status", "by_status", "1.0", "---")


def _iter_change_cases(fixed, auto_scaled, capped):
    for scope in SCOPES:
        scope_label = f"{'index' if scope.index else 'table'} {scope.direction}s"
        yield f"capacity of {scope_label}", build_change_set(SetCapacity(scope, 490)), fixed
        yield f"bounds of {scope_label}", build_change_set(SetScaling(scope, 400, 900)), auto_scaled
        yield f"maximum of {scope_label}", build_change_set(SetOnDemandMax(scope, 800)), capped
    yield "capacities", build_change_set(*build_for_all_scopes(SetCapacity, 490)), fixed
    yield "new targets", build_change_set(*build_for_all_scopes(SetScaling, 400, 900)), fixed
    yield "policies", build_change_set(*build_for_all_scopes(SetPolicy, LOWER_TARGET_POLICY)), auto_scaled
    yield (
        "bounds and policy",
        build_change_set(SetPolicy(WRITES, LOWER_TARGET_POLICY), SetScaling(WRITES, 400, 900)),
        auto_scaled,
    )
    yield (
        "schedules",
        build_change_set(*build_for_all_scopes(ScheduleScaling, *DAILY_SCHEDULE_ARGS)),
        auto_scaled,
    )
    yield (
        "resumed",
        build_change_set(SetScaling(WRITES, 50, 900)),
        with_scaling(auto_scaled, scale_out_suspended=True),
    )
    yield "maximums", build_change_set(*build_for_all_scopes(SetOnDemandMax, 800)), capped
    yield "no maximums", build_change_set(*build_for_all_scopes(SetOnDemandMax, -1)), capped
    yield (
        "pre-warm",
        build_change_set(SetOnDemandMax(WRITES, 9_000), *build_for_all_scopes(PreWarm, 15_000)),
        capped,
    )
    yield "switch", build_change_set(SwitchToOnDemand()), auto_scaled
    yield (
        "switch with maximums",
        build_change_set(*build_for_all_scopes(SetOnDemandMax, 800), SwitchToOnDemand()),
        fixed,
    )
    yield "insights", build_change_set(EnableInsights(None, False), EnableInsights(INDEX, True)), capped
    immediate_changes = (SetScaling(WRITES, 40_000, 40_000), RaiseQuota(WRITE, True, 60_000))
    yield "quota", ChangeSet(immediate_changes, (SetScaling(WRITES, 50_000, 60_000),)), auto_scaled


CASES = {
    **{name: case for name, *case in _iter_change_cases(FIXED, SCALED, CAPPED)},
    **{
        f"global {name}": case
        for name, *case in _iter_change_cases(GLOBAL_FIXED, GLOBAL_SCALED, GLOBAL_CAPPED)
    },
    "target from an earlier remedy": (
        build_change_set(SetScaling(READS, 400, 900)),
        with_scaling(SCALED, policy=ScalingPolicy("DynamoDBReadCapacityUtilization:table/orders", 70)),
    ),
    "index insights": (build_change_set(EnableInsights(INDEX, False)), CAPPED),
    "policy name with special characters": (
        build_change_set(SetPolicy(WRITES, replace(SCALED.scaling[0].policy, target=42.5))),
        with_scaling(SCALED, policy=ScalingPolicy(SPECIAL_CHARACTERS_NAME, 70)),
    ),
    "policy name like a file URL": (
        build_change_set(SetPolicy(WRITES, LOWER_TARGET_POLICY)),
        with_scaling(SCALED, policy=ScalingPolicy("file://README.md", 70)),
    ),
    "colliding index names": (
        build_change_set(
            *(SetScaling(CapacityScope(index, WRITE), 400, 900) for index in COLLIDING_INDEX_NAMES)
        ),
        build_evidence(Throughput(100), name="-rf", indexes=COLLIDING_INDEX_NAMES),
    ),
}

MULTI_ACCOUNT_CASE = (
    build_change_set(SetOnDemandMax(READS, 800), EnableInsights(None, False)),
    with_other_accounts(CAPPED),
)
