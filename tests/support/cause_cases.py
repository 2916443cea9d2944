"""Test cases by expected cause, including near misses of other causes, and cases with no finding."""

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW_MINUTE,
    READS,
    START,
    SURGE,
    WRITES,
    IncidentCase,
    ScriptedLoad,
    build_ramp,
    make_simulated_case,
    with_keys,
    with_metrics,
    with_scaling,
    with_table,
)
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.model.evidence import KeyCounts, KeyReport
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity
from throttle_doctor.model.time_series import to_datetime

HOT_KEY_DEMAND = {START: 0, -20: 2_500}
DECREASED_CAPACITY = {START: 600, -20: 100}


def build_hot_partition_case(
    keys=(), scope=WRITES, demand=200, hot_key_demand=HOT_KEY_DEMAND, warm=None, **scenario
):
    return make_simulated_case(
        ScriptedLoad(demand, capacity=9_000, hot_demand=hot_key_demand, hot_keys=keys, warm=warm),
        scope,
        **scenario,
    )


def with_maximum_reached(evidence, maximum):
    activity = ScalingActivity(WRITES, to_datetime(NOW_MINUTE - 18), maximum, RejectionReason.AT_MAXIMUM)
    return replace(evidence, scaling_activities=(*evidence.scaling_activities, activity))


def build_accessed_key_case(count):
    return build_hot_partition_case(scope=INDEX_WRITES).with_edit(
        with_keys, accessed=[{-20: count}], index="by-status"
    )


def with_manual_bounds_changes(evidence):
    return replace(
        evidence,
        scaling_activities=tuple(
            replace(activity, by_new_bounds=True) for activity in evidence.scaling_activities
        ),
    )


CASES = {
    "under_provisioned": {
        "a step past fixed capacity": make_simulated_case(ScriptedLoad(SURGE, capacity=150)),
        "a gradual rise on an index": make_simulated_case(
            ScriptedLoad(build_ramp(-70, -10, 50, 300), capacity=150), INDEX_READS
        ),
        "manually increased afterwards": make_simulated_case(
            ScriptedLoad(SURGE, capacity={START: 150, -8: 2_000})
        ),
        "a harmless decrease, then a surge": make_simulated_case(
            ScriptedLoad(SURGE, capacity={START: 600, -50: 150})
        ),
        "a decrease after throttling began": make_simulated_case(
            ScriptedLoad(SURGE, capacity={START: 150, -6: 120})
        ),
        "auto scaling was set up afterwards": make_simulated_case(
            ScriptedLoad(SURGE, capacity=150, scaling=(50, 900))
        ).with_edit(with_scaling, created=to_datetime(NOW_MINUTE - 2)),
        "a surge that is two partial minutes old": make_simulated_case(
            ScriptedLoad({START: 20, -2: 700}, capacity=150), burst_seconds=0
        ).with_edit(
            with_metrics,
            WRITES,
            consumed={NOW_MINUTE - 3: 1_200.0, NOW_MINUTE - 2: 3_000.0, NOW_MINUTE - 1: 4_500.0},
        ),
        "a target with no policy": make_simulated_case(
            ScriptedLoad(SURGE, capacity=150, scaling=(50, 900))
        ).with_edit(with_scaling, policy=None, lacks_policy=True),
        "only the other direction is scaled": make_simulated_case(
            ScriptedLoad(SURGE, capacity=150), others={READS: ScriptedLoad(scaling=(100, 100))}
        ),
        "switched to on-demand since": make_simulated_case(
            ScriptedLoad({**SURGE, -8: 100}, capacity=150)
        ).with_edit(with_table, on_demand=True, switched_to_on_demand=to_datetime(NOW_MINUTE - 6)),
    },
    "autoscaling_at_max": {
        "at the maximum throughout": make_simulated_case(
            ScriptedLoad(SURGE, capacity=150, scaling=(50, 150))
        ),
        "a step past the maximum": make_simulated_case(
            ScriptedLoad(SURGE, capacity={START: 145, -14: 200}, scaling=(50, 200))
        ),
        "capacity below the maximum, demand above it": make_simulated_case(
            ScriptedLoad({START: 100, -4: 700}, capacity=145, scaling=(50, 200))
        ),
        "suspended at the maximum": make_simulated_case(
            ScriptedLoad(SURGE, 150, scaling=(50, 150), suspended=True)
        ),
        "the maximum has been raised since": make_simulated_case(
            ScriptedLoad(SURGE, capacity={START: 150, -5: 600}, scaling=(50, 2_000))
        ).with_edit(with_maximum_reached, 150),
    },
    "autoscaling_lag": {
        "no scale-out yet": make_simulated_case(
            ScriptedLoad({START: 100, -6: 800}, capacity=145, scaling=(50, 9_000))
        ),
        "demand met on reaching the maximum": make_simulated_case(
            ScriptedLoad(SURGE, capacity={START: 145, -14: 290, -9: 500}, scaling=(50, 500))
        ),
        "traffic came back just after a scale-in": make_simulated_case(
            ScriptedLoad(
                {START: 300, -40: 60, -27: 400}, capacity={START: 430, -22: 90, -14: 200}, scaling=(50, 9_000)
            )
        ),
        "a quota rejection long before": make_simulated_case(
            ScriptedLoad(
                {START: 100, -6: 800},
                {START: 140, -60: 145},
                (50, 9_000),
                rejected_scaling={-80: (RejectionReason.ACCOUNT_QUOTA, 200)},
            )
        ),
        "a low maximum that it has since passed": make_simulated_case(
            ScriptedLoad({START: 100, -20: 900}, {START: 150, -12: 215, -6: 310}, scaling=(50, 9_000))
        ).with_edit(with_maximum_reached, 150),
    },
    "autoscaling_broken": {
        "a policy without alarms": make_simulated_case(
            ScriptedLoad(SURGE, capacity=150, scaling=(50, 4_000), lacks_alarms=True)
        ),
    },
    "autoscaling_suspended": {
        "below the maximum": make_simulated_case(
            ScriptedLoad(SURGE, capacity=150, scaling=(50, 4_000), suspended=True)
        ),
        "with a maximum that is also too low": make_simulated_case(
            ScriptedLoad(SURGE, 150, scaling=(50, 200), suspended=True)
        ),
    },
    "provisioned_quota": {
        "account quota exhausted": make_simulated_case(
            ScriptedLoad(
                SURGE, 150, (50, 4_000), rejected_scaling={-15: (RejectionReason.ACCOUNT_QUOTA, 215)}
            ),
            account_used_percent=100,
        ),
        "account quota exhausted, with no rejected activity": make_simulated_case(
            ScriptedLoad(SURGE, 150, (50, 4_000)), account_used_percent=100
        ),
        "the per-table quota": make_simulated_case(
            ScriptedLoad(
                {START: 20_000, -20: 60_000},
                30_000,
                (100, 90_000),
                rejected_scaling={-15: (RejectionReason.TABLE_QUOTA, 42_858)},
            )
        ),
        "a maximum that equals the quota": make_simulated_case(
            ScriptedLoad({START: 30_000, -20: 60_000}, 40_000, (100, 40_000))
        ),
        "increase rejected before any throttling": make_simulated_case(
            ScriptedLoad(140, 150, (50, 4_000), rejected_scaling={-5: (RejectionReason.ACCOUNT_QUOTA, 200)}),
            account_used_percent=100,
        ),
    },
    "capacity_lowered": {
        "a decrease below steady traffic": make_simulated_case(
            ScriptedLoad(400, capacity=DECREASED_CAPACITY)
        ),
        "burst credit delayed the throttling": make_simulated_case(
            ScriptedLoad(120, capacity={START: 600, -50: 100})
        ),
        "decreased in two steps": make_simulated_case(
            ScriptedLoad(400, capacity={START: 900, -40: 500, -20: 100})
        ),
        "after an earlier, larger episode": make_simulated_case(
            ScriptedLoad({START: 100, -57: 900, -54: 100, -25: 420}, capacity={START: 200, -45: 800, -10: 50})
        ),
        "manual decrease, then scale-out within minutes": make_simulated_case(
            ScriptedLoad(400, capacity={START: 600, -16: 40, -12: 90, -6: 130}, scaling=(50, 4_000)),
            burst_seconds=0,
        ),
        "restored since": make_simulated_case(ScriptedLoad(400, capacity={**DECREASED_CAPACITY, -6: 600})),
        "manual decrease under auto scaling": make_simulated_case(
            ScriptedLoad(400, capacity=DECREASED_CAPACITY, scaling=(500, 4_000))
        ),
        "a schedule lowered the maximum": make_simulated_case(
            ScriptedLoad(400, capacity=DECREASED_CAPACITY, scaling=(50, 100))
        ).with_edit(with_manual_bounds_changes),
    },
    "micro_bursts": {
        "fixed capacity": make_simulated_case(
            ScriptedLoad({START: 1, -20: 60}, capacity=150, busy_seconds=2), burst_seconds=5
        ),
        "auto scaling at its maximum": make_simulated_case(
            ScriptedLoad({START: 1, -20: 60}, capacity=150, scaling=(150, 150), busy_seconds=2),
            burst_seconds=5,
        ),
    },
    "hot_key": {
        "one key": build_hot_partition_case(["a"], insights=True),
        "after a larger shortage that has been fixed": make_simulated_case(
            ScriptedLoad(
                {START: 100, -55: 3_000, -35: 300},
                {START: 500, -35: 6_000},
                hot_demand={START: 0, -10: 1_800},
                hot_keys=("k",),
            ),
            insights=True,
        ),
        "four keys": build_hot_partition_case(["a", "b", "c", "d"], insights=True),
        "on a busy on-demand table": build_hot_partition_case(
            ["a"], demand=18_000, warm=40_000, on_demand=True, insights=True
        ),
        "an index whose throttles are not counted by key": build_accessed_key_case(178_000),
    },
    "rolling_hot_partition": {
        "in short, repeated runs": build_hot_partition_case(
            hot_key_demand={START: 0, -50: 2_000, -48: 0, -30: 2_000, -28: 0}, insights=True
        ),
        "new keys each minute": build_hot_partition_case(insights=True),
        "reads on an index": build_hot_partition_case(
            scope=INDEX_READS, hot_key_demand={START: 0, -20: 7_000}, insights=True
        ),
    },
    "hot_partition": {
        "no key data": build_hot_partition_case(["a"]),
        "an index with no key that saturates a partition": build_accessed_key_case(9_000),
        "many keys, none dominant": build_hot_partition_case().with_edit(
            replace,
            key_reports=(
                KeyReport(None, "PKT", tuple(KeyCounts({NOW_MINUTE - n: 3.0}) for n in range(1, 20))),
            ),
        ),
        "too few minutes of key data": build_hot_partition_case(
            hot_key_demand={START: 0, -12: 2_500, -10: 0}, insights=True
        ),
        "on a table that is close to its warm throughput": build_hot_partition_case(
            demand=34_000, warm=40_000, on_demand=True
        ),
        "on a new on-demand table": build_hot_partition_case(on_demand=True),
    },
    "on_demand_ramp": {
        "a new table": make_simulated_case(ScriptedLoad({START: 500, -15: 9_000}), on_demand=True),
        "with key data that shows no hot key": make_simulated_case(
            ScriptedLoad({START: 500, -15: 9_000}), on_demand=True, insights=True
        ),
        "warm throughput has doubled since": make_simulated_case(
            ScriptedLoad({START: 3_500, -30: 7_000}, warm={START: 4_000, -8: 8_000}), on_demand=True
        ),
        "pre-warmed since": make_simulated_case(
            ScriptedLoad({START: 900, -30: 15_000}, warm={START: 7_000, -8: 35_000}), on_demand=True
        ),
    },
    "table_quota": {
        "reads": make_simulated_case(
            ScriptedLoad({START: 30_000, -20: 55_000}, warm=40_000), READS, on_demand=True
        ),
        "a maximum above the quota": make_simulated_case(
            ScriptedLoad({START: 30_000, -20: 55_000}, warm=40_000, on_demand_max=50_000), on_demand=True
        ),
    },
    "on_demand_cap": {
        "writes": make_simulated_case(ScriptedLoad(SURGE, on_demand_max=150), on_demand=True),
        "with a leftover scalable target": make_simulated_case(
            ScriptedLoad(SURGE, on_demand_max=150, scaling=(1, 5)), on_demand=True
        ),
        "removed since": make_simulated_case(
            ScriptedLoad(SURGE, on_demand_max={START: 150, -7: 0}), on_demand=True
        ),
    },
    "decrease_quota": {
        "scale-in rejected": IncidentCase(SCENARIOS["decrease-quota"]),
    },
    "unexplained": {
        "far below every limit": IncidentCase(SCENARIOS["unexplained"]),
        "throttled requests with no events": make_simulated_case(ScriptedLoad()).with_edit(
            replace, throttled_requests={"Query": {NOW_MINUTE - 9: 40.0, NOW_MINUTE - 8: 55.0}}
        ),
        "events and nothing else": make_simulated_case(ScriptedLoad()).with_edit(
            with_metrics, WRITES, consumed={}, throttle_events={NOW_MINUTE - 9: 90.0}
        ),
    },
}

HEALTHY_CASES = {
    "idle": make_simulated_case(ScriptedLoad(0)),
    "a surge that burst credit absorbed": make_simulated_case(
        ScriptedLoad({START: 50, -10: 200, -8: 50}, capacity=100)
    ),
    "throttling that ended before the period": make_simulated_case(
        ScriptedLoad({START: 50, -85: 400, -70: 50}, capacity=100)
    ),
    "at the maximum, with headroom": make_simulated_case(ScriptedLoad(120, capacity=150, scaling=(50, 150))),
    "a decrease rejected before the period": make_simulated_case(
        ScriptedLoad(
            10, 900, (5, 900), rejected_scaling={-70: (RejectionReason.DECREASE_QUOTA, 20)}, decreases_today=4
        )
    ),
    "an increase rejected and then applied": make_simulated_case(
        ScriptedLoad(
            140, {START: 150, -3: 200}, (50, 900), rejected_scaling={-9: (RejectionReason.ACCOUNT_QUOTA, 200)}
        )
    ),
}
