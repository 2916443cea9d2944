"""The result of `findings list`."""

from collections.abc import Iterable

from msgspec import Struct

from throttle_doctor.incidents.incident import Incident
from throttle_doctor.notifications.render.incident import IncidentSummary, summarize_incident


class Listing(Struct, frozen=True):
    incidents: tuple[IncidentSummary, ...]  # newest first


def build_listing(incidents: Iterable[Incident]) -> Listing:
    return Listing(tuple(map(summarize_incident, incidents)))
