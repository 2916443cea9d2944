"""One table's actual outages, with the notifications and stored incidents that a run produced for it."""

from dataclasses import replace
from functools import cached_property

from tests.simulation import oracle
from tests.simulation.faults import filter_faults
from tests.simulation.plan import FaultType
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.storage.items import decode_body

NOTIFICATION_DEADLINE_MINUTES = 10

# An email whose send timed out may have been delivered, so its retry waits up to this long.
MAX_EMAIL_BACKOFF_MINUTES = 60


class TableRecord:
    def __init__(self, run, table):
        self.run, self.table = run, table
        self.outages = oracle.find_outages(table)
        self.headlines = [headline for headline in run.headlines if headline.resource_name == table.ref.name]
        self.incident_events = [
            event for event in run.incident_events if event.incident["table"] == table.ref.name
        ]
        self._metric_delay_minutes = 1 + run.plan.metric_delay_seconds / 60

    @cached_property
    def incidents(self):
        ref = self.table.ref
        incidents = self.run.run_findings_command("list", "--table", ref.name, "--account", ref.account)[
            "incidents"
        ]
        return {incident["id"]: incident for incident in incidents}

    @cached_property
    def episodes(self):
        episodes_by_incident = {
            incident_id: self.run.run_findings_command("show", incident_id)["episodes"]
            for incident_id in self.incidents
        }
        return [
            episode | {"incident": incident_id}
            for incident_id, episodes in episodes_by_incident.items()
            for episode in episodes
        ]

    @cached_property
    def incident_versions(self):
        """The minute and content of each write of the table's latest incident."""
        return [
            (minute, decode_body(item, Incident))
            for minute, item in self.run.incident_writes[self.table.ref.name]
        ]

    def get_pages(self, threshold):
        return [page for page in self.run.pages[threshold] if page.table == self.table.ref.name]

    def get_faults(self, fault_types):
        faults = filter_faults(self.run.plan.faults, fault_types, self.table.ref.account, self.table.ref.name)
        return [
            replace(fault, minutes=range(fault.minutes.start, fault.minutes.stop + MAX_EMAIL_BACKOFF_MINUTES))
            if fault.fault_type is FaultType.TOPIC and fault.times_out
            else fault
            for fault in faults
        ]

    def get_publication_minute(self, minute):
        """Return the minute at which CloudWatch publishes the data for `minute`, in the absence of faults."""
        return minute + self._metric_delay_minutes

    def get_last_published_minute(self, minute):
        return minute - self._metric_delay_minutes

    def compute_deadline(self, minute, fault_types):
        """Return the minute by which throttling in `minute` must be notified.

        The stack gets `NOTIFICATION_DEADLINE_MINUTES` consecutive minutes free of `fault_types`, after the
        metrics are published.
        """
        fault_free_minute = self.get_publication_minute(minute)
        for fault in sorted(self.get_faults(fault_types), key=lambda fault: fault.minutes.start):
            if fault.minutes.start < fault_free_minute + NOTIFICATION_DEADLINE_MINUTES:
                fault_free_minute = max(fault_free_minute, fault.minutes.stop)
        return fault_free_minute + NOTIFICATION_DEADLINE_MINUTES
