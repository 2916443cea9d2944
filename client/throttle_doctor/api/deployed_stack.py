"""Locates a deployed stack, and queries the incidents in its findings table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import boto3
from botocore.exceptions import ClientError

from throttle_doctor.api.session import open_clients
from throttle_doctor.api.targets import TableTarget, parse_target
from throttle_doctor.aws.clients import Clients, get_error_code
from throttle_doctor.errors import BadArgumentError, BadInput
from throttle_doctor.findings.incident_detail import StoredIncident
from throttle_doctor.findings.selection import IncidentFilter
from throttle_doctor.formatting import format_list
from throttle_doctor.incidents.history import Episode
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.mutes import find_mute_expiry
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.table import TableRef
from throttle_doctor.storage.incident_store import IncidentStore

_INCIDENT_ID = re.compile(r"\d{8}-\d{4}-[0-9a-f]{8}", re.IGNORECASE | re.ASCII)

# Each month costs queries, so a period that ends in the far future is cut short.
MAX_QUERY_LOOKAHEAD = timedelta(days=366)


class DeployedStack(NamedTuple):
    clients: Clients
    account: str
    store: IncidentStore
    outputs: dict[str, str]
    parameters: dict[str, str]

    @property
    def is_hub(self) -> bool:
        return "HubBusArn" in self.outputs

    @property
    def location(self) -> tuple[str, str]:
        return self.account, self.clients.region

    def iter_incidents(self, selection: IncidentFilter) -> Iterator[Incident]:
        """Yield the incidents that match `selection`, newest first. Pages are fetched lazily."""
        if selection.table:
            incidents = self.store.iter_table_incidents(
                self.resolve_table(selection.table, selection.account, selection.region)
            )
        elif selection.only_open or selection.period is None:
            incidents = self.store.iter_tracked_incidents()
        else:
            end = min(selection.period.end, datetime.now(UTC) + MAX_QUERY_LOOKAHEAD)
            incidents = self.store.iter_incidents_active_between(selection.period.start, end)
        return filter(selection.matches_incident, incidents)

    def load_incident(self, id_or_table: str, episode: int | None) -> StoredIncident:
        """Load an incident with its history. A table name or ARN selects that table's latest incident."""
        incident = self.store.load_history(self._get_incident(id_or_table.strip()))
        mute_end = find_mute_expiry(self.store.list_mutes(incident.table), incident)
        return StoredIncident(
            incident,
            None if episode is None else _get_diagnosed_episode(incident, episode),
            mute_end if mute_end and mute_end > datetime.now(UTC) else None,
        )

    def load_finding_evidence(self, stored_incident: StoredIncident) -> list[Evidence | None]:
        """Return the evidence for each finding, or None where none is stored.

        Each has its own, because another scope may have throttled hours apart from the primary one.
        """
        incident, requested_episode = stored_incident.incident, stored_incident.episode
        episode_number = requested_episode.number if requested_episode else None
        evidence_per_finding = [self.store.load_evidence(incident, episode_number)]
        for finding in stored_incident.findings[1:]:
            episode = next(
                (candidate for candidate in incident.episodes if candidate.finding == finding), None
            )
            evidence_per_finding.append(
                self.store.load_evidence(incident, episode.number) if episode else None
            )
        return evidence_per_finding

    def resolve_table_and_incident(self, id_or_table: str) -> tuple[TableRef, Incident | None]:
        """Return the table, and the incident if `id_or_table` is an incident id."""
        identifier = id_or_table.strip()
        if _INCIDENT_ID.fullmatch(identifier):
            incident = self._get_incident(identifier)
            return incident.table, incident
        return self.resolve_table(identifier), None

    def resolve_table(self, text: str, account: str | None = None, region: str | None = None) -> TableRef:
        """Return the table that `text` names, or raise BadInput if stored records match several.

        A name that matches no stored record is in the stack's account and Region.
        """
        parsed = parse_target(text)
        target = TableTarget(parsed.name, parsed.region or region, parsed.account or account)
        default_table = TableRef(
            target.account or self.account, target.region or self.clients.region, target.name
        )
        if (target.account and target.region) or (
            not self.is_hub and self.store.find_latest_incident(default_table)
        ):
            return default_table
        candidates = list(
            filter(target.matches_table, self.store.find_tables(datetime.now(UTC), target.name))
        )
        if len(candidates) > 1:
            names = format_list([f"{table.account}/{table.region}/{table.name}" for table in candidates])
            raise BadInput(f"{len(candidates)} tables are named {target.name}. Pass one of these: {names}.")
        return candidates[0] if candidates else default_table

    def _get_incident(self, id_or_table: str) -> Incident:
        if _INCIDENT_ID.fullmatch(id_or_table):
            incident = self.store.find_incident_by_id(id_or_table.lower())
        else:
            incident = self.store.find_latest_incident(self.resolve_table(id_or_table))
        if incident is None:
            raise BadInput(f"No incident is stored for {id_or_table}. `findings list` shows those that are.")
        return incident


@contextmanager
def open_deployed_stack(
    stack_name: str, region: str | None, session: boto3.Session | None
) -> Iterator[DeployedStack]:
    with open_clients(session, region) as clients:
        try:
            description = clients.cloudformation.describe_stacks(StackName=stack_name)["Stacks"][0]
        except ClientError as error:
            if get_error_code(error) != "ValidationError":
                raise
            raise BadArgumentError(
                "There is no stack named {name} in {stack_region}. Pass {stack} or {region}.",
                name=stack_name,
                stack_region=clients.region,
            ) from error
        outputs = {output["OutputKey"]: output["OutputValue"] for output in description.get("Outputs", ())}
        if "FindingsTableName" not in outputs:
            raise BadInput(
                f"The stack {stack_name} has no FindingsTableName output. Is it Throttle Doctor's?"
            )
        raw_parameters = description.get("Parameters", ())
        parameters = {parameter["ParameterKey"]: parameter["ParameterValue"] for parameter in raw_parameters}
        store = IncidentStore(clients, outputs["FindingsTableName"])
        yield DeployedStack(clients, description["StackId"].split(":")[4], store, outputs, parameters)


def _get_diagnosed_episode(incident: Incident, number: int) -> Episode:
    for episode in incident.episodes:
        if episode.number == number and episode.finding:
            return episode
    raise BadInput(
        f"Incident {incident.id} has no episode {number} with a finding. `show` numbers those that do."
    )
