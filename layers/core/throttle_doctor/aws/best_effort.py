"""Runs best-effort reads: those whose failure or delay must not fail a diagnosis or an alert."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from throttle_doctor.aws.clients import TIMEOUT_REASON, describe_error, is_access_denied
from throttle_doctor.errors import SourceFailed
from throttle_doctor.model.owner import ReadError


def try_read[T](read: Callable[..., T], *arguments: object) -> tuple[T | None, ReadError | None]:
    """Return `read(*arguments)` and None, or None and the error if it raises.

    To wait for a background read, pass `future.result` and a timeout in seconds.
    """
    try:
        return read(*arguments), None
    except TimeoutError:
        return None, ReadError(TIMEOUT_REASON)
    except SourceFailed as error:
        return None, ReadError(str(error))
    except Exception as error:  # including a defect in the code that parses the response
        return None, ReadError(describe_error(error), is_access_denied(error))


def run_in_background[T](function: Callable[..., T], *arguments: object) -> Future[T]:
    """Call `function` on a daemon thread. Unlike a pool's thread, it is not joined when the process exits."""
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return future
