"""One simulated incident for each cause. The first is the demo's default."""

from dataclasses import replace

from throttle_doctor.demo.scenario import (
    START,
    Scenario,
    ScriptedCaller,
    ScriptedChange,
    ScriptedLoad,
    build_ramp,
)
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, SettingAssignment
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.owner import Owner
from throttle_doctor.model.scaling import RejectionReason
from throttle_doctor.model.table import CapacityScope

READS, WRITES = CapacityScope(None, READ), CapacityScope(None, WRITE)
INDEX_READS, INDEX_WRITES = CapacityScope("by-status", READ), CapacityScope("by-status", WRITE)

_SURGE_DEMAND = {START: 240, -20: 650}


def _build_reverted_increase(
    setting: AssignedSetting, scope: CapacityScope, raised_to: int, reset_to: int, minute: int
) -> dict[int, ScriptedChange]:
    """Return a manual increase, and the deployment that reverts it at `minute`."""
    return {
        -170: ScriptedChange(
            "on-call",
            ChangeTool.CONSOLE,
            (SettingAssignment(setting, raised_to, scope),),
            session="night-shift",
        ),
        minute: ScriptedChange(
            "ci-deploy", ChangeTool.CLOUDFORMATION, (SettingAssignment(setting, reset_to, scope),)
        ),
    }


_SCENARIOS_WITHOUT_OWNER = {
    "back-pressure": Scenario(
        "An index reaches its auto scaling maximum, so DynamoDB refuses writes to its table.",
        {
            WRITES: ScriptedLoad(_SURGE_DEMAND, capacity=1_500),
            INDEX_WRITES: ScriptedLoad(_SURGE_DEMAND, capacity={START: 345, -15: 400}, scaling=(100, 400)),
        },
        callers={
            "import-orders": ScriptedCaller({START: 0, -20: 24_600}, scope=WRITES),
            "checkout": ScriptedCaller(14_400, scope=WRITES),
            "resize-images": ScriptedCaller({START: 300, -19: 1_100}),
        },
        changes=_build_reverted_increase(AssignedSetting.MAXIMUM, INDEX_WRITES, 1_200, 400, minute=-41),
    ),
    "under-provisioned": Scenario(
        "Reads grow past a fixed capacity.",
        {READS: ScriptedLoad(build_ramp(-45, -15, 310, 820), capacity=500)},
        attempts=2,
    ),
    "autoscaling-at-max": Scenario(
        "Reads climb slowly until auto scaling reaches its maximum.",
        {
            READS: ScriptedLoad(
                build_ramp(-80, -10, 400, 1_380),
                capacity={START: 600, -72: 700, -65: 830, -58: 960, -51: 1_000},
                scaling=(200, 1_000),
            )
        },
    ),
    "autoscaling-lag": Scenario(
        "Writes jump sixfold, and auto scaling climbs after them in steps.",
        {
            WRITES: ScriptedLoad(
                {START: 140, -13: 840}, capacity={START: 200, -8: 410, -3: 590}, scaling=(50, 10_000)
            )
        },
        attempts=3,
    ),
    "autoscaling-suspended": Scenario(
        "Scale-out was switched off for a deployment, and never resumed.",
        {
            READS: ScriptedLoad(
                build_ramp(-50, -10, 200, 520), capacity=300, scaling=(100, 4_000), suspended=True
            )
        },
    ),
    "autoscaling-broken": Scenario(
        "A cleanup script deleted the alarms that trigger auto scaling.",
        {WRITES: ScriptedLoad({START: 90, -30: 260}, capacity=140, scaling=(50, 2_000), lacks_alarms=True)},
    ),
    "provisioned-quota": Scenario(
        "Auto scaling is refused because the account's write quota is used up.",
        {
            WRITES: ScriptedLoad(
                build_ramp(-50, -20, 1_300, 3_100),
                capacity=2_000,
                scaling=(500, 20_000),
                rejected_scaling=dict.fromkeys((-36, -24, -12), (RejectionReason.ACCOUNT_QUOTA, 2860)),
            )
        },
        account_used_percent=99.9,
    ),
    "capacity-lowered": Scenario(
        "A deploy resets capacity that someone had raised manually.",
        {WRITES: ScriptedLoad(420, capacity={START: 800, -18: 50}, decreases_today=1)},
        attempts=4,
        changes=_build_reverted_increase(AssignedSetting.CAPACITY, WRITES, 800, 50, minute=-18),
    ),
    "micro-bursts": Scenario(
        "A timer sends each minute's writes in two seconds.",
        {WRITES: ScriptedLoad({START: 5, -25: 45}, capacity=150, busy_seconds=2)},
        burst_seconds=5,
    ),
    "hot-key": Scenario(
        "One customer's writes fill a partition.",
        {
            WRITES: ScriptedLoad(
                300, hot_demand={START: 0, -16: 2_400}, hot_keys=("customer-7f3a91",), warm=20_000
            )
        },
        on_demand=True,
        insights=True,
    ),
    "rolling-hot-partition": Scenario(
        "An import that is sorted by key overloads one partition after another.",
        {
            WRITES: ScriptedLoad(
                200, capacity=6_000, hot_demand={START: 0, -22: 2_100}, operation="BatchWriteItem"
            )
        },
        insights=True,
    ),
    "hot-partition": Scenario(
        "Reads fill one partition of an index, and Contributor Insights is off.",
        {INDEX_READS: ScriptedLoad(400, capacity=9_000, hot_demand={START: 0, -14: 5_200})},
    ),
    "on-demand-ramp": Scenario(
        "A launch outruns a new on-demand table's warm throughput.",
        {WRITES: ScriptedLoad({START: 900, -11: 9_500})},
        on_demand=True,
    ),
    "table-quota": Scenario(
        "On-demand reads pass the account's per-table quota.",
        {READS: ScriptedLoad(build_ramp(-60, -10, 28_000, 52_000), warm=40_000)},
        on_demand=True,
    ),
    "on-demand-cap": Scenario(
        "A scan runs into the on-demand maximum that the owner set.",
        {READS: ScriptedLoad(150, job_demand={START: 0, -19: 1_750}, on_demand_max=500)},
        on_demand=True,
        callers={"report-export": ScriptedCaller({START: 0, -19: 20}, milliseconds=60_000)},
    ),
    "polled-lock": Scenario(
        "Workers poll a lock with conditional writes, nearly all of which fail.",
        {
            WRITES: ScriptedLoad(
                {START: 90, -17: 800},
                capacity=250,
                operation="UpdateItem",
                failed_condition_share={START: 0, -17: 0.85},
            )
        },
        attempts=3,
    ),
    "decrease-quota": Scenario(
        "Auto scaling has used up the day's decreases, and capacity sits idle.",
        {
            WRITES: ScriptedLoad(
                {START: 1_400, -50: 620, -30: 90},
                capacity={START: 2_000, -33: 900},
                scaling=(50, 5_000),
                rejected_scaling={
                    -12: (RejectionReason.DECREASE_QUOTA, 130),
                    -4: (RejectionReason.DECREASE_QUOTA, 130),
                },
                decreases_today=5,
            )
        },
    ),
    "unexplained": Scenario(
        "Reads are throttled with no reason metric, far below every limit.",
        {READS: ScriptedLoad(10, capacity=20_000, hot_demand={START: 0, -9: 120}, busy_seconds=1)},
        reason_metrics=False,
    ),
    "healthy": Scenario("Nothing is wrong."),
}

OWNER = Owner(team="payments", stack="orders-prod")
SCENARIOS = {name: replace(scenario, owner=OWNER) for name, scenario in _SCENARIOS_WITHOUT_OWNER.items()}
