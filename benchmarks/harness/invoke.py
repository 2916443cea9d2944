"""A minimal Lambda runtime: `invoke.py FUNCTION EVENT...` prints the CPU seconds of each invocation."""

import json
import sys
import time
from importlib import import_module
from types import SimpleNamespace

function, *events = sys.argv[1:]
handler = import_module(f"throttle_doctor.handlers.{function}").handler
context = SimpleNamespace(
    function_name=function,
    memory_limit_in_mb=512,
    invoked_function_arn="",
    aws_request_id="",
    get_remaining_time_in_millis=lambda: 120_000,
)
seconds = []
for event in events:
    started_at = time.process_time()
    handler(json.loads(event), context)
    seconds.append(time.process_time() - started_at)
print(json.dumps(seconds))
