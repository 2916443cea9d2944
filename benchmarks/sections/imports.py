"""Each handler's cold import, relative to boto3 and Powertools' logger.

CPU time, best of nine, interleaved.
"""

from collections.abc import Iterator

from benchmarks.harness.processes import measure_on_layer
from benchmarks.sections import BenchmarkRow

BASELINE = "boto3 and Powertools"
IMPORT_STATEMENTS = {BASELINE: "import boto3; from aws_lambda_powertools import Logger"} | {
    f"`{name}`": f"import throttle_doctor.handlers.{name}" for name in ("analyze", "sweep", "notify")
}
LAYERS = {"Without bytecode": False, "With bytecode": True}


def measure_rows() -> Iterator[BenchmarkRow]:
    cases = [(name, layer) for layer in LAYERS for name in IMPORT_STATEMENTS]
    rounds = [
        {case: _measure_import_seconds(IMPORT_STATEMENTS[case[0]], LAYERS[case[1]]) for case in cases}
        for _ in range(9)
    ]
    best_seconds = {case: min(timings[case] for timings in rounds) for case in cases}
    for name in IMPORT_STATEMENTS:
        ratios = {layer: best_seconds[name, layer] / best_seconds[BASELINE, layer] for layer in LAYERS}
        targets = {f"1.3 times, {layer.lower()}": ratio <= 1.3 for layer, ratio in ratios.items()}
        figures = {
            layer: f"{1_000 * best_seconds[name, layer]:.0f} ms ({ratios[layer]:.2f})" for layer in LAYERS
        }
        yield BenchmarkRow(name, figures, targets)


def _measure_import_seconds(statement: str, is_compiled: bool) -> float:
    script = (
        f"from time import process_time as cpu; started_at = cpu(); {statement}; print(cpu() - started_at)"
    )
    return float(measure_on_layer("-c", script, is_compiled=is_compiled).output)
