"""Diagnosis and advice alone, on collected evidence with 15 days of history. CPU time, best of five."""

import gc
import time
from collections.abc import Iterator, Mapping

from benchmarks import inputs
from benchmarks.harness.processes import TEMP_DIRECTORY, measure_command
from benchmarks.harness.server import serve_tables
from benchmarks.sections import BenchmarkRow
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model import serialization
from throttle_doctor.model.evidence import Evidence


def measure_rows() -> Iterator[BenchmarkRow]:
    causes = {
        name: inputs.build_demo_scenario(name)
        for name in (*inputs.THROTTLING_SCENARIO_NAMES, "decrease-quota")
    }
    small_table_timings = {
        "2 GSIs, the slowest demo scenario": _measure_slowest_ms(causes),
        "2 GSIs, writes throttled for 15 days": _measure_slowest_ms(
            {"orders": inputs.build_chronic_scenario()}
        ),
        "2 GSIs, all reads and writes throttled": (
            baseline_ms := _measure_slowest_ms({"orders": inputs.build_overload_scenario(2)})
        ),
    }
    for name, ms in small_table_timings.items():
        yield BenchmarkRow(name, {"CPU": f"{ms:.1f} ms", "Growth": ""}, {"under 50 ms": ms < 50})
    for name, scenario, since, size_factor in (
        ("The same with 20 GSIs", inputs.build_overload_scenario(20), "1h", 10),
        ("The same with 2 GSIs, for 10 hours", inputs.build_overload_scenario(2, minutes=500), "10h", 10),
        (
            "The same with 2 GSIs, for 100 hours",
            inputs.build_overload_scenario(2, minutes=5_000),
            "100h",
            100,
        ),
    ):
        ms = _measure_slowest_ms({"orders": scenario}, since)
        figures = {"CPU": f"{ms:.0f} ms", "Growth": f"{ms / baseline_ms:.1f} times"}
        yield BenchmarkRow(name, figures, {"linear growth": ms / baseline_ms <= size_factor})


def _measure_slowest_ms(tables: Mapping[str, Scenario], since: str = "1h") -> float:
    file = TEMP_DIRECTORY / "evidence.json"
    with serve_tables(tables):
        measure_command("diagnose", *tables, "--since", since, "--json", "--save", file)
    # Separate copies defeat caching.
    copies = zip(*(serialization.decode_evidence(file.read_text()) for _ in range(5)), strict=True)
    return max(min(map(_measure_diagnosis_ms, table)) for table in copies)


def _measure_diagnosis_ms(evidence: Evidence) -> float:
    gc.freeze()  # exclude moto's objects, which share this process, from garbage collection
    started_at = time.process_time()
    findings = diagnose_table(evidence)
    seconds = time.process_time() - started_at
    assert findings
    return 1_000 * seconds
