"""The progress callback for long-running API functions, which print nothing themselves."""

from collections.abc import Iterable
from typing import Protocol


class ProgressReporter(Protocol):
    def __call__[T](self, tables: Iterable[T], total: int, label: str, /) -> Iterable[T]:
        """Yield each of `tables` unchanged while reporting progress.

        `label` is a phrase such as "Describing".
        """


def ignore_progress[T](tables: Iterable[T], _total: int, _label: str, /) -> Iterable[T]:
    return tables
