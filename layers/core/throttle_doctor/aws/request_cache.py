"""Shares Region-wide reads and rate limiters between tables for one minute."""

import threading
from collections.abc import Callable, Hashable
from typing import Any

from throttle_doctor.model.time_series import Minute


class RequestCache:
    def __init__(self) -> None:
        self._minute: Minute | None = None
        self._values: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def get_or_create[T](self, minute: Minute, factory: Callable[..., T], *arguments: Hashable) -> T:
        """Return the cached result of `factory(*arguments)`. A different `minute` clears the cache.

        `factory` runs under the lock, so it must not block.
        """
        key = (factory, *arguments)
        with self._lock:
            if minute != self._minute:
                self._minute = minute
                self._values = {}
            if key not in self._values:
                self._values[key] = factory(*arguments)
            value: T = self._values[key]
        return value
