"""A thread-safe rate limiter for calls that share an AWS quota."""

import threading
from time import monotonic, sleep


class RateLimiter:
    def __init__(self, per_second: float, burst: float = 1) -> None:
        """Allow `per_second` tokens per second, and up to `burst` tokens at once without a wait."""
        self._burst_seconds = (burst - 1) / per_second
        self._per_second = per_second
        self._available_at = 0.0
        self._lock = threading.Lock()

    def acquire_tokens(self, token_count: float) -> None:
        """Block until earlier acquisitions are within the rate limit, then consume `token_count` tokens."""
        with self._lock:
            now = monotonic()
            start_time = max(now, self._available_at)
            self._available_at = start_time + token_count / self._per_second
        sleep(max(0, start_time - self._burst_seconds - now))
