"""AWS calls made by each command. Tables have two GSIs unless stated."""

import json
from collections.abc import Iterator, Mapping

from benchmarks import inputs
from benchmarks.harness.processes import measure_command
from benchmarks.harness.server import RecordedCall, count_round_trips, count_series, serve_tables
from benchmarks.sections import BenchmarkRow
from throttle_doctor.demo.account.responses import Json
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.risks.fleet import DOLLARS_PER_SERIES

LATENCY_SECONDS = 0.25  # added to each call, so that sequential round trips can be distinguished


def measure_rows() -> Iterator[BenchmarkRow]:
    yield from _measure_diagnosis("healthy", [inputs.build_demo_scenario("healthy")])
    yield from _measure_diagnosis(
        "maximum over the demo scenarios",
        list(map(inputs.build_demo_scenario, inputs.THROTTLING_SCENARIO_NAMES)),
    )
    yield from _measure_diagnosis(
        "reads and writes throttled on the table and both GSIs",
        [inputs.build_overload_scenario(2)],
        has_target=False,
    )
    yield from _measure_diagnosis(
        "the same with 20 GSIs", [inputs.build_overload_scenario(20)], has_target=False
    )

    calls, output = _record_calls(
        inputs.build_fleet(2_500, throttled_count=10), "diagnose", latency=LATENCY_SECONDS
    )
    assert len({finding["table"] for finding in output["findings"]}) == 10
    figures = _build_figures(len(calls), count_series(calls), count_round_trips(calls))
    yield BenchmarkRow("`diagnose`, 2,500 tables, 10 throttling", figures, {"130 calls": len(calls) <= 130})

    calls, _ = _record_calls(inputs.build_fleet(1_000), "audit")
    targets = {"under 1.2 calls a table": len(calls) < 1_200}
    yield BenchmarkRow(
        "`audit`, 1,000 on-demand tables", _build_figures(len(calls), count_series(calls)), targets
    )
    calls, _ = _record_calls(inputs.build_fleet(100, on_demand=False), "audit")
    yield BenchmarkRow(
        "`audit`, 100 tables with auto scaling", _build_figures(len(calls), count_series(calls))
    )

    plan = "plan", "table-0000", "--writes", "3000"
    calls, _ = _record_calls(inputs.build_fleet(1, on_demand=False), *plan, latency=LATENCY_SECONDS)
    yield BenchmarkRow(
        "`plan`, with auto scaling", _build_figures(len(calls), count_series(calls), count_round_trips(calls))
    )


def _measure_diagnosis(
    name: str, scenarios: list[Scenario], has_target: bool = True
) -> Iterator[BenchmarkRow]:
    runs = [
        _record_calls({"orders": scenario}, "diagnose", "orders", latency=LATENCY_SECONDS)[0]
        for scenario in scenarios
    ]
    cause_runs = [[call for call in calls if _is_cause_detection_call(call)] for calls in runs]
    yield _build_maximum_row(f"`diagnose TABLE`, {name}", runs, (18, 200, 5) if has_target else None)
    if cause_runs != runs:
        yield _build_maximum_row(
            "Of which, to detect the cause", cause_runs, (10, 100, 4) if has_target else None
        )


def _build_maximum_row(
    name: str, runs: list[list[RecordedCall]], limits: tuple[int, int, int] | None
) -> BenchmarkRow:
    counts = [(len(calls), count_series(calls), count_round_trips(calls)) for calls in runs]
    maximums = [max(column) for column in zip(*counts, strict=True)]
    measures = zip(("calls", "series", "round trips"), maximums, limits or (), strict=False)
    return BenchmarkRow(
        name,
        _build_figures(*maximums),
        {f"{limit} {metric}": actual <= limit for metric, actual, limit in measures},
    )


def _is_cause_detection_call(call: RecordedCall) -> bool:
    has_callers = any(namespace in str(call.params) for namespace in ("AWS/Lambda", "ApplicationSignals"))
    is_origin_call = call.service in ("cloudtrail", "lambda") or has_callers
    is_owner_call = call.service == "cloudformation" or call.operation == "ListTagsOfResource"
    return not (is_origin_call or is_owner_call)


def _record_calls(
    tables: Mapping[str, Scenario], *arguments: str, latency: float = 0
) -> tuple[list[RecordedCall], Json]:
    with serve_tables(tables, latency) as server:
        output = json.loads(measure_command(*arguments, "--json").output)
    return server.calls, output


def _build_figures(call_count: int, series_count: int, trip_count: int | str = "") -> dict[str, int | str]:
    price = f"${series_count * DOLLARS_PER_SERIES:.5f}"
    return {
        "Calls": call_count,
        "Series": series_count,
        "Round trips": trip_count,
        "Series cost": price,
    }
