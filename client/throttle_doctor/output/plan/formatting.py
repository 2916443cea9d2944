"""Labels and number formats shared by all plan types."""

from datetime import timedelta

from rich.text import Text

from throttle_doctor.formatting import format_dollars, format_duration, format_number
from throttle_doctor.plan.units import Consistency
from throttle_doctor.risks.usage import USAGE_LOOKBACK, WINDOW_MINUTES

CONSISTENCY_LABELS = {
    Consistency.EVENTUAL: "eventually consistent",
    Consistency.STRONG: "strongly consistent",
    Consistency.TRANSACTIONAL: "transactional",
}
PEAK_DESCRIPTION = f"the busiest {WINDOW_MINUTES} minutes of the last {format_duration(USAGE_LOOKBACK)}"


def build_verdict_title(verdict: str, color: str, text: str) -> Text:
    return Text.assemble((f"[{verdict}]", f"bold {color}"), (f" {text}", "bold"))


def format_amount(value: float) -> str:
    return format_number(value) if value >= 100 else f"{value:.3g}"


def format_units(value: float) -> str:
    return f"{value:,.10g} {'unit' if value == 1 else 'units'}"


def format_cost(dollars: float) -> str:
    return format_dollars(max(dollars, 0.01))


def format_seconds(seconds: float) -> str:
    return format_duration(timedelta(seconds=seconds)) if seconds >= 60 else "a minute or less"
