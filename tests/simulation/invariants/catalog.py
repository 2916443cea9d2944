"""Lists the invariants, and checks a run against all of them."""

from typing import NamedTuple

from tests.simulation.invariants import alerting, delivery, paging, routing, storage
from tests.simulation.invariants.record import TableRecord

TABLE_INVARIANTS = (
    alerting.check_outage_emails,
    alerting.check_outage_events,
    alerting.check_failed_fixes_are_notified,
    alerting.check_no_false_failed_fixes,
    alerting.check_no_false_outages,
    alerting.check_no_resolution_during_outage,
    alerting.check_resolution_is_notified,
    alerting.check_message_count,
    paging.check_pages_match_stored_state,
    paging.check_outage_opens_new_page,
    paging.check_no_page_without_throttling,
    routing.check_no_other_team_is_notified,
    routing.check_owning_team_is_notified,
    routing.check_no_recipient_is_dropped,
    storage.check_outages_are_stored,
    storage.check_evidence_is_stored,
    storage.check_no_false_episodes,
    storage.check_throttle_totals,
    storage.check_no_data_loss,
    storage.check_causes_survive_later_settings,
)
STACK_INVARIANTS = (
    delivery.check_no_crashes,
    delivery.check_outbox_is_empty,
    delivery.check_team_rate_limit,
    delivery.check_subscription_rate_limit,
    delivery.check_duplicate_limit,
    delivery.check_no_false_spoke_alerts,
)


class Violation(NamedTuple):
    invariant: str
    resource_name: str | None  # table name or spoke account ID
    minute: float
    description: str


def find_violations(run):
    """Return the violations of all invariants in `run`, earliest first."""
    violations = [
        Violation(invariant.__name__, *case) for invariant in STACK_INVARIANTS for case in invariant(run)
    ]
    for name, table in run.tables.items():
        record = TableRecord(run, table)
        for invariant in TABLE_INVARIANTS:
            violations += [Violation(invariant.__name__, name, *case) for case in invariant(record)]
    return sorted(violations, key=lambda violation: violation.minute)
