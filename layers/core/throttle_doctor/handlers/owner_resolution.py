"""Retries a failed owner lookup, so that the table's team is still notified of its incident."""

from throttle_doctor.aws.owners import OwnerLookup
from throttle_doctor.errors import SourceFailed
from throttle_doctor.handlers.context import AppContext
from throttle_doctor.handlers.incident_writer import IncidentWriter
from throttle_doctor.handlers.jobs import ResolveOwnerJob, schedule_owner_resolution
from throttle_doctor.handlers.locations import get_reachable_clients, is_monitored_table
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.lifecycle import IncidentTransition, update_ownership
from throttle_doctor.logs import logger
from throttle_doctor.model.owner import Ownership, ReadError
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import to_minute

# No alert waits for this lookup, but other tables' jobs may.
OWNER_LOOKUP_TIMEOUT_SECONDS = 3


def resolve_owner(app: AppContext, job: ResolveOwnerJob) -> None:
    if not is_monitored_table(app, job.table):
        return
    ownership = _fetch_ownership(app, job.table)
    logger.info("Owner lookup finished", table=job.table.name, team=ownership.owner.team, gaps=ownership.gaps)

    def build_transition(latest: Incident | None) -> IncidentTransition | None:
        if latest is None or (updated_incident := update_ownership(latest, ownership)) == latest:
            return None
        return IncidentTransition(updated_incident)

    IncidentWriter(app, job.table).save_transition(build_transition)
    if ownership.is_team_retryable:
        schedule_owner_resolution(app, job.table, job.failed_attempts + 1)


def _fetch_ownership(app: AppContext, table: TableRef) -> Ownership:
    try:
        clients = get_reachable_clients(app, table.account, table.region)
    except SourceFailed:
        read_error = ReadError("its account is out of reach")
        return Ownership(team_error=read_error, stack_error=read_error)
    search = OwnerLookup(
        clients, table, app.settings.partition, app.settings.team_tag_keys, to_minute(app.now())
    )
    return search.wait_for_result(OWNER_LOOKUP_TIMEOUT_SECONDS)
