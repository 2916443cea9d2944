"""`explain` on a JSON log, from start to exit, best of three by CPU time."""

import json
from collections.abc import Iterator
from itertools import islice

from benchmarks import inputs
from benchmarks.harness.processes import TEMP_DIRECTORY, measure_command
from benchmarks.sections import BenchmarkRow

LINE_COUNT = 60_000  # about 10 MB


def measure_rows() -> Iterator[BenchmarkRow]:
    typical_log = "".join(islice(inputs.generate_log_lines(error_interval=1_000), LINE_COUNT))
    yield _measure_row("One error", next(inputs.generate_log_lines(error_interval=1)), 1, error_count=1)
    yield _measure_row("1 line in 1,000 is an error", typical_log, 3, error_count=180, min_mb_per_second=50)
    yield _measure_row(
        "The same, ten times as long", typical_log, 30, error_count=1_800, min_mb_per_second=50
    )
    yield _measure_row("The same, as one line", typical_log.replace("\n", " "), 30, error_count=1_800)
    yield _measure_row(
        "1 line in 10 is an error",
        "".join(islice(inputs.generate_log_lines(10), LINE_COUNT)),
        1,
        error_count=6_000,
    )


def _measure_row(
    name: str, text: str, copies: int, error_count: int, min_mb_per_second: float = 0
) -> BenchmarkRow:
    file = TEMP_DIRECTORY / "app.log"
    with file.open("w") as log:
        log.writelines([text] * copies)
    measurement, megabytes = measure_command("explain", file, "--json", best_of=3), file.stat().st_size / 1e6
    file.unlink()
    assert sum(group["count"] for group in json.loads(measurement.output)["throttles"]) == error_count
    figures = {
        "Size": f"{megabytes:.0f} MB" if megabytes > 1 else "",
        "CPU": f"{measurement.cpu_seconds:.2f} s",
        "Rate": f"{megabytes / measurement.cpu_seconds:.0f} MB/s" if megabytes > 1 else "",
        "Memory": f"{measurement.peak_memory_mb:.0f} MB",
    }
    return BenchmarkRow(
        name, figures, {f"{min_mb_per_second} MB/s": megabytes / measurement.cpu_seconds >= min_mb_per_second}
    )
