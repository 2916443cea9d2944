"""A fake Lambda.

Each execution environment has its own state, and an invocation can abort at any AWS call.
"""

import threading
from datetime import UTC, datetime
from importlib import import_module
from unittest import mock

import msgspec

from throttle_doctor.handlers.context import AppContext, AppSettings
from throttle_doctor.logs import logger

_thread_state = threading.local()


class InvocationAbortedError(BaseException):
    """A timeout or kill, which no handler catches.

    `finally` blocks still run, but their AWS calls abort too.
    """


class Invocation:
    """One running invocation, which also serves as the handler's Lambda context."""

    invoked_function_arn = aws_request_id = ""

    def __init__(self, function, app_context):
        self.function_name, self.memory_limit_in_mb = function.name, function.memory_mb
        self.app_context = app_context
        self._clock = function.clock
        self.deadline = self._clock.now + function.timeout

    def get_remaining_time_in_millis(self):
        return round(1_000 * (self.deadline - self._clock.process_time))

    def consume_time(self, seconds):
        remaining_seconds = self.deadline - self._clock.process_time
        self._clock.sleep(min(seconds, remaining_seconds))
        if seconds >= remaining_seconds:
            raise InvocationAbortedError

    def abort(self):
        self.deadline = 0
        raise InvocationAbortedError


def get_current_invocation():
    return getattr(_thread_state, "invocation", None)


class FakeFunction:
    def __init__(self, clock, properties, variables, get_clock_skew):
        """`get_clock_skew` returns the seconds by which the function's clock is ahead."""
        self.clock, self._get_clock_skew = clock, get_clock_skew
        self.name = properties["CodeUri"].removeprefix("functions/")
        self.timeout, self.memory_mb = properties["Timeout"], properties["MemorySize"]
        self._module = import_module(f"throttle_doctor.handlers.{self.name}")
        self._settings = msgspec.convert(variables, AppSettings, strict=False)
        self._warm_contexts = []
        self.invocation_count = 0

    def patch_app_context(self):
        return mock.patch.object(
            self._module, "get_app_context", lambda: get_current_invocation().app_context
        )

    def invoke(self, event, on_finish=lambda response: None):
        """Invoke the handler asynchronously, and pass its response to `on_finish`, or None if it failed."""
        self.clock.start_process(lambda: on_finish(self._run_handler(event)))

    def _run_handler(self, event):
        self.invocation_count += 1
        app_context = self._warm_contexts.pop() if self._warm_contexts else self._create_cold_context()
        _thread_state.invocation = Invocation(self, app_context)
        try:
            response = self._module.handler(event, _thread_state.invocation)
        except InvocationAbortedError:
            return None
        except Exception:
            logger.exception("An invocation failed")
            response = None
        self._warm_contexts.append(app_context)
        return response

    def _create_cold_context(self):
        app_context = AppContext(self._settings)
        app_context.now = lambda: datetime.fromtimestamp(
            self.clock.process_time + self._get_clock_skew(), UTC
        )
        return app_context
