"""Turns an incident transition into its messages, and stores both with the evidence."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from throttle_doctor.aws.clients import AWS_ERRORS
from throttle_doctor.diagnosis.recovery import summarize_recovery
from throttle_doctor.handlers.context import AppContext
from throttle_doctor.handlers.locations import is_monitored_table
from throttle_doctor.incidents.history import NotificationType
from throttle_doctor.incidents.incident import Incident, is_rejected_update
from throttle_doctor.incidents.lifecycle import IncidentTransition, is_analysis_stale
from throttle_doctor.incidents.mutes import Mute, has_severity_risen
from throttle_doctor.logs import logger
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.messages import Channel, Message, ReplicaRef
from throttle_doctor.model.table import Table, TableRef
from throttle_doctor.notifications.policy import (
    MAX_FINDINGS_PER_MESSAGE,
    Evaluation,
    Notification,
    NotificationFilter,
    evaluate_transition,
)
from throttle_doctor.notifications.render.messages import build_messages, build_resolve_message
from throttle_doctor.storage.transactions import WriteConflictError, retry_on_conflict


class IncidentWriter:
    """Writes the incident transitions of one job. `now` is fixed when the writer is created."""

    def __init__(self, app: AppContext, table: TableRef) -> None:
        self._app, self._table = app, table
        self.latest_incident = app.store.find_latest_incident(table)
        self.now = app.now()

    def save_transition(
        self,
        build_transition: Callable[[Incident | None], IncidentTransition | None],
        evidence: Evidence | None = None,
        is_silent: bool = False,
    ) -> Incident | None:
        """Store the result of `build_transition`, and return the latest incident.

        After a write conflict, start again from the other writer's incident. `is_silent` sends no first
        notification or page for an analysis failure.
        """

        def attempt_save() -> Incident | None:
            if transition := build_transition(self.latest_incident):
                evaluation = self._evaluate_transition(transition, is_silent)
                messages = self._build_messages(evaluation, evidence)
                self._store_incident(evaluation.incident, messages, transition, evidence)
            return self.latest_incident

        return retry_on_conflict(attempt_save, f"table {self._table.name}")

    def save_unless_notifiable(self, transition: IncidentTransition) -> bool:
        """Store a poll's `transition`, or return False without storing it if it needs a notification.

        A poll has too little evidence to render a message.
        """
        if is_analysis_stale(self.latest_incident, self.now):
            return True
        evaluation = self._evaluate_transition(transition)
        if evaluation.notification:
            return False
        with suppress(WriteConflictError):  # the other writer has just processed the same minutes
            self.latest_incident = self._app.store.save_incident(
                evaluation.incident, self.latest_incident, self._build_messages(evaluation), self.now
            )
        return True

    def _evaluate_transition(self, transition: IncidentTransition, is_silent: bool = False) -> Evaluation:
        mutes = self._app.store.list_mutes(self._table)
        notification_filter = NotificationFilter(self.now, self._app.settings.min_severity, mutes, is_silent)
        self._end_exceeded_mutes(mutes, transition.incident)
        return evaluate_transition(self.latest_incident, transition, notification_filter)

    def _end_exceeded_mutes(self, mutes: Sequence[Mute], incident: Incident) -> None:
        """Store the end of each mute whose `max_severity` is exceeded, or it would cover later incidents."""
        try:
            for mute in mutes:
                if mute.until > self.now and has_severity_risen(mute, incident):
                    self._app.store.save_mute(self._table, replace(mute, until=self.now))
        except AWS_ERRORS:  # this incident ignores the mute anyway, and its next transition retries
            logger.exception("Failed to end a mute")

    def _build_messages(self, evaluation: Evaluation, evidence: Evidence | None = None) -> list[Message]:
        notification = evaluation.notification
        messages = _render_messages(self._app, notification, evidence) if notification else []
        if evaluation.resolved_pages and Channel.EVENT in self._app.settings.get_channels(self._table):
            messages.append(build_resolve_message(evaluation.incident, evaluation.resolved_pages, self.now))
        return messages

    def _store_incident(
        self,
        incident: Incident,
        messages: Sequence[Message],
        transition: IncidentTransition,
        evidence: Evidence | None,
    ) -> None:
        """Store `incident` and `messages`, then the evidence. On a conflict, reload and raise."""
        store, before = self._app.store, self.latest_incident
        evidence_by_episode = _select_evidence(incident, before, transition, evidence)
        try:
            self.latest_incident = store.save_incident(
                incident, transition.ended_incident or before, messages, self.now
            )
        except WriteConflictError:
            self.latest_incident = store.find_latest_incident(self._table)
            # The SDK retries a write whose response was lost, so the conflict may be with our first attempt.
            if self.latest_incident and self.latest_incident.findings == incident.findings:
                self._store_evidence(self.latest_incident, evidence_by_episode)
            raise
        self._store_evidence(incident, evidence_by_episode)

    def _store_evidence(self, incident: Incident, evidence_by_episode: dict[int | None, Evidence]) -> None:
        distinct_evidence = {id(evidence): evidence for evidence in evidence_by_episode.values()}
        try:
            for evidence in distinct_evidence.values():
                numbers = [number for number, other in evidence_by_episode.items() if other is evidence]
                self._app.store.save_evidence(incident, evidence, numbers)
        except AWS_ERRORS:  # the alert matters more, and is already stored
            logger.exception("Failed to store evidence")


def _select_evidence(
    incident: Incident, before: Incident | None, transition: IncidentTransition, evidence: Evidence | None
) -> dict[int | None, Evidence]:
    """Return each new finding's evidence by episode number, and under None if that finding is primary."""
    selected: dict[int | None, Evidence] = dict(transition.evidence_by_episode.items())
    episode = incident.primary_episode
    if episode and episode.number in selected:
        selected[None] = selected[episode.number]
    elif evidence and incident.findings:
        finding = incident.findings[0]
        if is_rejected_update(finding) and not (before and finding in before.findings):
            selected[None] = evidence
    return selected


def _render_messages(app: AppContext, notification: Notification, evidence: Evidence | None) -> list[Message]:
    recovery_summaries = []
    if evidence and notification.kind is NotificationType.RECOVERED:
        recovery_summaries = [
            (finding, summarize_recovery(finding, evidence, app.prices))
            for finding in notification.throttling_findings[:MAX_FINDINGS_PER_MESSAGE]
        ]
    channels = app.settings.get_channels(notification.incident.table)
    messages = build_messages(notification, channels, app.settings.stack_ref, recovery_summaries)
    replica = _find_replica_ref(app, notification, evidence.table) if evidence else None
    return [replace(message, replica=replica) for message in messages]


def _find_replica_ref(app: AppContext, notification: Notification, table: Table) -> ReplicaRef | None:
    """Return the reference by which messages about a global table's writes share a thread across Regions."""
    if not any(finding.direction is Direction.WRITE for finding in notification.throttling_findings):
        return None
    ref = table.ref
    regions = tuple(
        region
        for region in table.same_account_regions[1:]
        if is_monitored_table(app, replace(ref, region=region))
    )
    return ReplicaRef(f"{ref.account}/{ref.name}", ref.region, regions, notification.at) if regions else None
