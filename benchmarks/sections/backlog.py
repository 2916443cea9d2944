"""`analyze` after a 14-day gap, on a table with 20 GSIs whose every scope throttled throughout."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import msgspec

from benchmarks import inputs
from benchmarks.harness.processes import measure_handler
from benchmarks.harness.server import count_series, serve_tables
from benchmarks.sections import BenchmarkRow
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.handlers.context import get_app_context
from throttle_doctor.handlers.jobs import CatchUpJob
from throttle_doctor.incidents.backlog import find_next_step
from throttle_doctor.incidents.lifecycle import MAX_GAP, apply_analysis_failure
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import BASELINE_WINDOW_MINUTES, DAY

MAX_MEMORY_MB = 256
ORDERS = TableRef(ACCOUNT, REGION, "orders")


def measure_rows() -> Iterator[BenchmarkRow]:
    scenario = inputs.build_chronic_scenario(20, includes_all_scopes=True)
    minutes = MAX_GAP.days * DAY + BASELINE_WINDOW_MINUTES
    with serve_tables({"orders": replace(scenario, minutes=minutes)}) as server:
        store, failed_at = get_app_context().store, datetime.now(UTC) - MAX_GAP
        incident = apply_analysis_failure(None, ORDERS, "A call failed.", failed_at, "a benchmark").incident
        store.save_incident(msgspec.structs.replace(incident, revision=1), None, (), failed_at)

        def measure_row(name: str, event: object) -> BenchmarkRow:
            measurement, _ = measure_handler("analyze", event)
            figures: dict[str, str | int] = {
                "Series": count_series(server.take_calls()),
                "CPU": f"{measurement.cpu_seconds:.1f} s",
                "Memory": f"{measurement.peak_memory_mb:.0f} MB",
            }
            is_met = measurement.peak_memory_mb < MAX_MEMORY_MB
            return BenchmarkRow(name, figures, {f"under {MAX_MEMORY_MB} MB": is_met})

        yield measure_row("The current state", {"table": ORDERS.name})
        body = json.dumps(msgspec.to_builtins(CatchUpJob(ORDERS)))
        event = {"Records": [{"eventSource": "aws:sqs", "messageId": "1", "body": body}]}
        while step := find_next_step(store.find_latest_incident(ORDERS)):
            yield measure_row(f"The backlog from {step.start:%d %b %H:%M}", event)
            assert find_next_step(store.find_latest_incident(ORDERS)) != step, "The step was not stored."
