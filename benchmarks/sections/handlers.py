"""Each handler on a copy of the layer. Cold is a whole process with one invocation; warm is a later one."""

from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.harness.processes import measure_handler
from benchmarks.harness.server import MockAwsServer, serve_tables
from benchmarks.sections import BenchmarkRow

ORDERS_EVENT = {"table": "orders"}


def measure_rows() -> Iterator[BenchmarkRow]:
    with serve_tables(inputs.build_fleet(1_000)) as server:
        yield _measure_row("`sweep`, 1,000 healthy tables", server, "sweep")
        yield _measure_row("`notify`, empty outbox", server, "notify")
    with serve_tables({"orders": inputs.build_demo_scenario("back-pressure")}) as server:
        yield _measure_row("`analyze`, 2 GSIs", server, "analyze", ORDERS_EVENT)
        yield _measure_row("`notify`, 1 incident", server, "notify", repeats=0)
    with serve_tables({"orders": inputs.build_overload_scenario(20)}) as server:
        yield _measure_row("`analyze`, 20 GSIs all throttled", server, "analyze", ORDERS_EVENT)
    with serve_tables({"orders": inputs.build_chronic_scenario(20, includes_all_scopes=True)}) as server:
        yield _measure_row(
            "`analyze`, the same for 15 days, at fixed capacity", server, "analyze", ORDERS_EVENT
        )
    tables = inputs.build_fleet(2_500, throttled_count=100)
    with serve_tables(tables) as server:
        yield _measure_row("`sweep`, 2,500 tables, 100 throttling", server, "sweep")
        measurement, _ = measure_handler("analyze", *({"table": name} for name in list(tables)[:100]))
        figures = {"Calls": "", "Cold": "", "Warm": "", "Memory": f"{measurement.peak_memory_mb:.0f} MB"}
        yield BenchmarkRow(
            "`analyze`, those 100 sequentially", figures, {"under 128 MB": measurement.peak_memory_mb < 128}
        )
        yield _measure_row("`notify`, 100 incidents", server, "notify", repeats=0)


def _measure_row(
    name: str, server: MockAwsServer, function: str, event: object = None, repeats: int = 5
) -> BenchmarkRow:
    """Measure a cold start and `repeats` warm invocations.

    Pass `repeats=0` if the handler empties the outbox.
    """
    server.take_calls()
    cold_start, _ = measure_handler(function, event or {})
    call_count, megabytes, warm_time = len(server.take_calls()), cold_start.peak_memory_mb, ""
    if repeats:
        measurement, seconds = measure_handler(function, *[event or {}] * (1 + repeats))
        megabytes = max(megabytes, measurement.peak_memory_mb)
        warm_time = f"{1_000 * min(seconds[1:]):.0f} ms"
    figures = {"Cold": f"{cold_start.cpu_seconds:.2f} s", "Warm": warm_time, "Memory": f"{megabytes:.0f} MB"}
    return BenchmarkRow(name, {"Calls": call_count, **figures}, {"under 128 MB": megabytes < 128})
