"""Formatting that the text tables of the post-mortem and the terminal share."""

from collections.abc import Sequence

from throttle_doctor.model.table import CapacityScope


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def format_scope(scope: CapacityScope) -> str:
    return f"{scope.direction}s on {scope.resource_label}"
