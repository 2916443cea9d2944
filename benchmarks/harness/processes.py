"""Runs the product in a subprocess, so that its measurements exclude the mock server's CPU time."""

import compileall
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_HARNESS_DIRECTORY = Path(__file__).parent
_LAYER_PACKAGE = Path(__file__).parents[2] / "layers/core/throttle_doctor"
_TEMP_DIRECTORY_HANDLE = TemporaryDirectory(prefix="throttle-doctor-bench-")
TEMP_DIRECTORY = Path(_TEMP_DIRECTORY_HANDLE.name)

# Cache bytecode, as in a pip installation. Each module is compiled by the first run that imports it.
BYTECODE_ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(TEMP_DIRECTORY / "bytecode"),
}

# The top-level modules of the layer's requirements.
_LAYER_DEPENDENCIES = (
    *("aws_lambda_powertools", "boto3", "botocore", "dateutil", "jmespath", "msgspec"),
    *("s3transfer", "six", "typing_extensions", "urllib3"),
)


class Measurement(NamedTuple):
    cpu_seconds: float
    peak_memory_mb: float
    output: str


def measure_python(*arguments: object, **environment: str) -> Measurement:
    command = [
        sys.executable,
        "-S",
        str(_HARNESS_DIRECTORY / "resource_usage.py"),
        sys.executable,
        *map(str, arguments),
    ]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    return Measurement(*json.loads(process.stdout))


def measure_command(*arguments: object, best_of: int = 1) -> Measurement:
    script = Path(sys.executable).with_name("throttle-doctor")
    return min(measure_python(script, *arguments, **BYTECODE_ENVIRONMENT) for _ in range(best_of))


@cache
def build_layer(is_compiled: bool) -> Path:
    """Copy the layer's modules to a temporary directory, and return it. `sam build` ships them uncompiled."""
    root = TEMP_DIRECTORY / f"layer-{is_compiled}"
    ignore_bytecode = shutil.ignore_patterns("*.pyc")
    shutil.copytree(_LAYER_PACKAGE, root / _LAYER_PACKAGE.name, ignore=ignore_bytecode)
    for name in _LAYER_DEPENDENCIES:
        spec = find_spec(name)
        assert spec and spec.origin, name
        if spec.submodule_search_locations:
            shutil.copytree(Path(spec.origin).parent, root / name, ignore=ignore_bytecode)
        else:
            shutil.copy(spec.origin, root)
    if is_compiled:
        compileall.compile_dir(root, quiet=1)
    return root


def measure_on_layer(*arguments: object, is_compiled: bool = False) -> Measurement:
    """Run Python as Lambda does: only the layer is importable, and no bytecode is written."""
    return measure_python("-S", "-B", *arguments, PYTHONPATH=str(build_layer(is_compiled)))


def measure_handler(function: str, *events: object) -> tuple[Measurement, list[float]]:
    """Invoke `function` with `events` in one process.

    Return its measurement and each invocation's CPU seconds.
    """
    measurement = measure_on_layer(_HARNESS_DIRECTORY / "invoke.py", function, *map(json.dumps, events))
    return measurement, json.loads(measurement.output.splitlines()[-1])
