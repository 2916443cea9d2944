"""The benchmarks. Each module's `measure_rows` yields the rows of one result table."""

from collections.abc import Mapping
from typing import NamedTuple


class BenchmarkRow(NamedTuple):
    name: str
    figures: Mapping[str, str | int]
    targets: Mapping[str, bool] = {}  # whether each target is met, by description

    @property
    def cells(self) -> dict[str, str]:
        formatted_figures = {
            name: f"{value:,}" if isinstance(value, int) else value for name, value in self.figures.items()
        }
        return {"": self.name} | formatted_figures
