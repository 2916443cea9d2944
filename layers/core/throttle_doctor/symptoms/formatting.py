"""Formats a symptom's capacity units and times for use in sentences."""

from throttle_doctor.formatting import format_number, format_time
from throttle_doctor.model.time_series import Minute, to_datetime
from throttle_doctor.symptoms.symptom import Symptom


def get_unit_label(symptom: Symptom) -> str:
    """Return the capacity unit for the billing mode that the table had in the last throttled minute."""
    direction = symptom.scope.direction
    return f"{direction} units/s" if symptom.traffic.was_on_demand(symptom.last_minute) else direction.unit


def format_units(symptom: Symptom, amount: float) -> str:
    return f"{format_number(amount)} {get_unit_label(symptom)}"


def format_minute(symptom: Symptom, minute: Minute) -> str:
    return format_time(to_datetime(minute), symptom.evidence.period.end)
