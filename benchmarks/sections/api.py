"""`diagnose` through the Python API and the MCP server, by CPU time. The client's time is not counted."""

import os
import resource
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from benchmarks import inputs
from benchmarks.harness.processes import BYTECODE_ENVIRONMENT, measure_python
from benchmarks.harness.server import serve_tables
from benchmarks.sections import BenchmarkRow

WARM_CALL_COUNT = 3


def measure_rows() -> Iterator[BenchmarkRow]:
    for size, scenario in (
        ("2 GSIs", inputs.build_demo_scenario("back-pressure")),
        ("20 GSIs all throttled", inputs.build_overload_scenario(20)),
    ):
        with serve_tables({"orders": scenario}):
            yield _measure_row(f"API, {size}", _measure_api_cpu)
            yield _measure_row(f"MCP, {size}", _measure_mcp_cpu)


def _measure_row(name: str, measure_cpu: Callable[[int], float]) -> BenchmarkRow:
    startup_seconds, one_call_seconds, all_calls_seconds = (
        min(measure_cpu(call_count) for _ in range(2)) for call_count in (0, 1, 1 + WARM_CALL_COUNT)
    )
    seconds = {
        "Start-up": startup_seconds,
        "First call": one_call_seconds - startup_seconds,
        "Later call": (all_calls_seconds - one_call_seconds) / WARM_CALL_COUNT,
    }
    return BenchmarkRow(name, {heading: f"{value:.2f} s" for heading, value in seconds.items()})


def _measure_api_cpu(call_count: int) -> float:
    script = (
        "import boto3; from throttle_doctor.api import diagnose; session = boto3.Session()\n"
        f"for _ in range({call_count}): assert diagnose('orders', session=session).findings"
    )
    return measure_python("-c", script, **BYTECODE_ENVIRONMENT).cpu_seconds


def _measure_mcp_cpu(call_count: int) -> float:
    command = str(Path(sys.executable).with_name("throttle-doctor"))
    server = StdioServerParameters(command=command, args=["mcp"], env=os.environ | BYTECODE_ENVIRONMENT)

    async def call_tools() -> None:
        async with Client(server) as client:
            await client.list_tools()
            for _ in range(call_count):
                assert not (await client.call_tool("diagnose", {"tables": ["orders"]})).is_error

    before = _get_child_cpu_seconds()
    anyio.run(call_tools)
    return _get_child_cpu_seconds() - before


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
