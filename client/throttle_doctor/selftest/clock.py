"""Provides the current time, sleeping, and the interrupt flag."""

import time
from datetime import UTC, datetime


class Clock:
    # Signal handlers only set this flag. An exception could be raised between creating a resource and
    # recording it.
    is_interrupted = False

    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep_until(self, deadline: datetime) -> None:
        time.sleep(max(0, (deadline - self.now()).total_seconds()))
