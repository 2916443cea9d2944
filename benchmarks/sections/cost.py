"""The added AWS cost of one table with two GSIs, from the handlers' calls on a virtual clock."""

import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from benchmarks.sections import BenchmarkRow
from tests.simulation.aws.functions import get_current_invocation
from tests.simulation.aws.sdk import SdkCall
from tests.simulation.plan import (
    INDEX_READS,
    INDEX_WRITES,
    READS,
    WRITES,
    SimulationPlan,
    Surge,
    Workload,
    get_spoke_account,
)
from tests.simulation.runner import SECONDS_PER_CALL, SimulationRun
from throttle_doctor.demo.account.responses import Json
from throttle_doctor.demo.stack import ACCOUNT
from throttle_doctor.model.time_series import DAY, HOUR
from throttle_doctor.plan.item import compute_item_size, parse_item
from throttle_doctor.plan.units import Consistency, compute_read_units, compute_write_units
from throttle_doctor.remediation.list_prices import load_regional_prices
from throttle_doctor.risks.fleet import DOLLARS_PER_SERIES

UsageCounts = Counter[str]

# us-east-1 list prices, in dollars.
UNIT_PRICES = {
    "Series": DOLLARS_PER_SERIES,
    "Write units": load_regional_prices()["us-east-1"].million_writes / 1e6,
    "Read units": load_regional_prices()["us-east-1"].million_reads / 1e6,
    "GB-seconds": 0.0000166667,
    "Requests": 1 / 1e6,  # Lambda, SQS, SNS and EventBridge, all at the highest of their prices
}

SECONDS_PER_INVOCATION = 0.1  # assumed CPU time
DELETED_ITEM_UNITS = 4  # assumes a 4 KB message

MONTH_MINUTES = range(30 * DAY)
# Saves run time. Scaling it to a month overestimates, since the first day costs the most.
SAMPLE_MINUTES = range(5 * DAY)
HEAVY_THROTTLE_RATIO = 0.6


class CostCase(NamedTuple):
    name: str
    plan: SimulationPlan
    scale_factor: int = 1
    max_series_cost: float | None = None


def measure_rows() -> Iterator[BenchmarkRow]:
    background = Workload("orders", background_minutes=MONTH_MINUTES[::12])
    heavy = Workload("orders", (Surge(MONTH_MINUTES, HEAVY_THROTTLE_RATIO),))
    multi_scope = Workload(
        "orders",
        tuple(Surge(MONTH_MINUTES, HEAVY_THROTTLE_RATIO, scope) for scope in (WRITES, READS, INDEX_READS)),
    )
    back_pressure = Workload(
        "orders", (Surge(MONTH_MINUTES, HEAVY_THROTTLE_RATIO, INDEX_WRITES),), sparseness=5
    )
    cases = [
        CostCase("An outage of an hour", SimulationPlan(2 * HOUR, (_build_outage_workload([10], HOUR),))),
        _build_monthly_case(
            "A month with one throttle every 12 minutes", background, MONTH_MINUTES, max_series_cost=0.50
        ),
        _build_monthly_case(
            "The same, in a spoke", replace(background, account=get_spoke_account(0)), max_series_cost=0.50
        ),
        _build_monthly_case("A month of heavy throttling", heavy, MONTH_MINUTES, max_series_cost=1.50),
        _build_monthly_case(
            "The same, in a spoke", replace(heavy, account=get_spoke_account(0)), max_series_cost=1.50
        ),
        _build_monthly_case("The same, on three capacity scopes at once", multi_scope),
        _build_monthly_case(
            "The same, with GSI back pressure on the table", back_pressure, max_series_cost=1.50
        ),
        _build_monthly_case(
            "A month with a job of 2 minutes each hour", _build_outage_workload(MONTH_MINUTES[::HOUR], 2)
        ),
        _build_monthly_case(
            "A month with an outage of an hour every 5 hours",
            _build_outage_workload(MONTH_MINUTES[:: 5 * HOUR], HOUR),
        ),
    ]
    with ProcessPoolExecutor() as pool:
        yield from pool.map(_measure_row, cases)


def _build_outage_workload(starts: Iterable[int], minutes: int) -> Workload:
    return Workload(
        "orders", tuple(Surge(range(start, start + minutes), HEAVY_THROTTLE_RATIO) for start in starts)
    )


def _build_monthly_case(
    name: str,
    workload: Workload,
    simulated_minutes: range = SAMPLE_MINUTES,
    max_series_cost: float | None = None,
) -> CostCase:
    spokes = () if workload.account == ACCOUNT else (workload.account,)
    return CostCase(
        name,
        SimulationPlan(len(simulated_minutes), (workload,), spokes=spokes),
        len(MONTH_MINUTES) // len(simulated_minutes),
        max_series_cost,
    )


def _measure_row(case: CostCase) -> BenchmarkRow:
    # Idle days all cost the same.
    idle_plan = replace(case.plan, workloads=(), minutes=min(case.plan.minutes, DAY))
    total_usage, idle_usage = _measure_usage(case.plan), _measure_usage(idle_plan)
    days = case.plan.minutes / idle_plan.minutes
    usage = {
        unit: case.scale_factor * (total_usage[unit] - days * idle_usage[unit])
        for unit in ("Messages", *UNIT_PRICES)
    }
    series_cost = usage["Series"] * UNIT_PRICES["Series"]
    total = sum(usage[unit] * price for unit, price in UNIT_PRICES.items())
    figures = {unit: round(amount) for unit, amount in usage.items()}
    prices = {"Series cost": _format_dollars(series_cost), "Total cost": _format_dollars(total)}
    max_cost = case.max_series_cost
    targets = {f"{_format_dollars(max_cost)} in series": series_cost <= max_cost} if max_cost else {}
    return BenchmarkRow(case.name, figures | prices, targets)


def _measure_usage(plan: SimulationPlan) -> UsageCounts:
    usage = UsageCounts()

    def record_usage(call: SdkCall, response: Json | Exception) -> None:
        response = response if isinstance(response, dict) else {}
        if "NextToken" not in call.params:  # a Metrics Insights query is billed per series returned
            usage["Series"] += len(response.get("MetricDataResults", ()))
        usage["Write units"] += _count_write_units(call)
        usage["Read units"] += _count_read_units(call, response)
        usage["GB-seconds"] += SECONDS_PER_CALL * get_current_invocation().memory_limit_in_mb / 1_024
        usage["Requests"] += call.client.service in ("sqs", "sns", "events")

    run = SimulationRun(plan, record_usage).execute_plan()
    assert not run.crashes, run.crashes[0]
    for function in run.deployment.functions:
        usage["GB-seconds"] += function.invocation_count * SECONDS_PER_INVOCATION * function.memory_mb / 1_024
        usage["Requests"] += function.invocation_count
    usage["Messages"] = len(run.headlines)
    return usage


def _count_write_units(call: SdkCall) -> int:
    match call.operation:
        case "PutItem":
            return _count_put_units(call.params["Item"], copies=1)
        case "TransactWriteItems":
            return sum(
                _count_put_units(write["Put"]["Item"], copies=2) for write in call.params["TransactItems"]
            )
        case "BatchWriteItem":
            return DELETED_ITEM_UNITS * sum(map(len, call.params["RequestItems"].values()))
    return int(call.operation == "UpdateItem")


def _count_put_units(item: Json, copies: int) -> int:
    """Return the write units for `copies` writes of `item`, plus one write for each GSI that contains it."""
    return compute_write_units(_compute_item_bytes(item)) * (
        copies + len(item.keys() & {"month_shard", "followed_shard"})
    )


def _count_read_units(call: SdkCall, response: Json) -> float:
    if call.operation not in ("Query", "GetItem"):
        return 0
    items = [response["Item"]] if "Item" in response else response.get("Items", ())
    return compute_read_units(max(1, sum(map(_compute_item_bytes, items))), Consistency.STRONG)


def _compute_item_bytes(item: Json) -> int:
    return compute_item_size(parse_item(json.dumps(item, default=lambda binary: b64encode(binary).decode())))


def _format_dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${amount:.4f}"
