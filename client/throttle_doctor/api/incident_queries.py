"""The queries that `api.findings` and the `findings` commands share.

They return whole incidents, because the commands print more than the API's result types hold.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import boto3

from throttle_doctor.api.deployed_stack import open_deployed_stack
from throttle_doctor.api.incident_filters import validate_limit
from throttle_doctor.findings.incident_detail import StoredIncident
from throttle_doctor.findings.selection import IncidentFilter
from throttle_doctor.incidents.incident import Incident


class IncidentMatches(NamedTuple):
    incidents: Iterator[Incident]  # Newest first. Lazy, because a decoded incident takes about 60 kB.
    stack_location: tuple[str, str]  # The account and Region of the stack that stored them.


@contextmanager
def open_incident_query(
    selection: IncidentFilter,
    limit: int | None,
    stack_name: str,
    region: str | None,
    session: boto3.Session | None,
) -> Iterator[IncidentMatches]:
    validate_limit(limit)
    with open_deployed_stack(stack_name, region, session) as stack:
        yield IncidentMatches(islice(stack.iter_incidents(selection), limit), stack.location)


def load_incident(
    incident_or_table: str,
    episode: int | None,
    stack_name: str,
    region: str | None,
    session: boto3.Session | None,
    *,
    with_evidence: bool = False,
) -> StoredIncident:
    with open_deployed_stack(stack_name, region, session) as stack:
        stored = stack.load_incident(incident_or_table, episode)
        if with_evidence:
            return stored._replace(evidence=tuple(stack.load_finding_evidence(stored)))
    return stored
