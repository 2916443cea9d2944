"""Alerting invariants: no missed outage, no false alert or resolution, and no excessive notifications."""

import math
from collections import Counter

from tests.simulation.faults import DETECTION_FAULTS, EMAIL_DELIVERY_FAULTS, EVENT_DELIVERY_FAULTS
from tests.simulation.plan import SCOPES, FaultType
from throttle_doctor.model.table import CapacityScope

# Recurring outages count as a known pattern only after this many alerts.
MIN_ALERTS_FOR_PATTERN = 2

# The time that a fix is given to take effect.
FIX_GRACE_MINUTES = 5

NEAR_HIGH_THROTTLE_RATIO = 0.08

# A resolution that is already queued when an outage is published is valid. The rate limit can delay it by two
# minutes.
IN_FLIGHT_MINUTES = 3

# Background throttling must produce no message.
MAX_MESSAGES_PER_SURGE = 5  # such as opened, worsened, failed fix, reminder and resolution

# Per day. Successive resolutions wait 10, 20, 40, 80 and 160 minutes, so an incident can open, worsen and
# resolve five times. There are also three reminders.
MAX_MESSAGES_PER_JOB = 5 * 3 + 3

# As documented in docs/diagnose.md and docs/incidents.md.
LONG_OUTAGE_MINUTES = 120
FIX_QUIET_MINUTES = 4


def check_outage_emails(record):
    return _find_missed_outages(record, record.headlines, DETECTION_FAULTS | EMAIL_DELIVERY_FAULTS)


def check_outage_events(record):
    return _find_missed_outages(record, record.incident_events, DETECTION_FAULTS | EVENT_DELIVERY_FAULTS)


def _find_missed_outages(record, notifications, fault_types):
    """Yield the first high-severity minute of each outage that was not notified by its deadline.

    A minute is exempt if the outage continues as already notified, or repeats a notified pattern.
    """
    notifications = [
        notification for notification in notifications if not notification.is_access_notification
    ]
    for outage in record.outages:
        alert_minutes = [
            notification.minute
            for notification in notifications
            if notification.is_high_alert_for(outage.scope)
        ]
        notified_outages = [
            other
            for other in record.outages
            if other.minutes.start < outage.minutes.start
            and any(
                other.minutes.start < sent_minute <= record.compute_deadline(other.minutes[-1], fault_types)
                for sent_minute in alert_minutes
            )
        ]
        for minute in outage.high_minutes:
            deadline = record.compute_deadline(minute, fault_types)
            last_notified_minute = record.get_last_published_minute(
                max(
                    (sent_minute for sent_minute in alert_minutes if sent_minute <= deadline),
                    default=-math.inf,
                )
            )
            if minute <= last_notified_minute or outage.is_similar_to(minute, outage, last_notified_minute):
                continue
            # After a fix, the resolution can be sent before the deadline.
            is_reported_ongoing = any(
                _is_alert_open(notifications, at) for at in (record.get_publication_minute(minute), deadline)
            )
            similar_outages = [
                other for other in notified_outages if outage.is_similar_to(minute, other, math.inf)
            ]
            if len(similar_outages) < (1 if is_reported_ongoing else MIN_ALERTS_FOR_PATTERN):
                yield minute, f"{outage}: no alert for minute {minute} by minute {deadline:.0f}"
                break


def _is_alert_open(notifications, minute):
    earlier_notifications = [notification for notification in notifications if notification.minute <= minute]
    return bool(earlier_notifications) and not earlier_notifications[-1].is_resolution


def check_failed_fixes_are_notified(record):
    """Check that a fix is followed by an alert if its outage lasts until the notification deadline."""
    alert_minutes = [
        notification.minute
        for notification in record.headlines
        if not (notification.is_resolution or notification.is_access_notification)
    ]
    for fix in record.table.fixes:
        deadline = record.compute_deadline(
            fix.minute + FIX_GRACE_MINUTES, DETECTION_FAULTS | EMAIL_DELIVERY_FAULTS
        )
        evaluation_minutes = set(range(fix.minute - 1, int(deadline)))
        has_failed = any(
            outage.scope == fix.scope and evaluation_minutes <= outage.throttles.keys()
            for outage in record.outages
        )
        if has_failed and not any(fix.minute < sent_minute <= deadline for sent_minute in alert_minutes):
            yield (
                fix.minute,
                f"a limit of {fix.limit} was insufficient, with no alert by minute {deadline:.0f}",
            )


def check_no_false_failed_fixes(record):
    """Check that no failed fix is reported before the responder's first fix.

    Auto scaling steps are not fixes.
    """
    first_fix_minute = min((fix.minute for fix in record.table.fixes), default=math.inf)
    for event in record.incident_events:
        if event.detail.get("reason") == "fix_failed" and event.minute < first_fix_minute:
            yield event.minute, "reason is fix_failed, but no fix had been applied"


def check_no_false_outages(record):
    """Check that each high-severity finding is for a scope that reached `NEAR_HIGH_THROTTLE_RATIO`.

    A `backlogged` finding is exempt after a step up to an on-demand maximum, or after `LONG_OUTAGE_MINUTES`
    at the limit. The metrics of both are those of a backlog of any size.
    """
    throttles_by_scope = record.table.throttles
    impacted_scopes = {
        scope
        for scope in throttles_by_scope
        if any(
            throttles.share >= NEAR_HIGH_THROTTLE_RATIO for throttles in throttles_by_scope[scope].values()
        )
    }
    backlogged_scopes = {
        CapacityScope(finding["index"], finding["direction"])
        for event in record.incident_events
        for finding in event.detail["findings"]
        if finding["caller_impact"] == "backlogged"
    }
    impacted_scopes |= {
        scope
        for scope in backlogged_scopes
        if record.table.workload.on_demand or _has_long_outage(throttles_by_scope[scope])
    }
    for event in record.incident_events:
        if any(event.is_high_alert_for(scope) for scope in SCOPES if scope not in impacted_scopes):
            yield (
                event.minute,
                f"high finding for a scope whose throttle ratio stayed below {NEAR_HIGH_THROTTLE_RATIO}",
            )


def _has_long_outage(throttles_by_minute):
    return any(
        all(minute in throttles_by_minute for minute in range(start, start + LONG_OUTAGE_MINUTES))
        for start in throttles_by_minute
    )


def _is_fix_confirmed(record, outage, sent_minute):
    """Return whether the published minutes of `outage` end with a pause that confirms a fix."""
    last_published = max(
        minute
        for minute in outage.throttles
        if record.get_publication_minute(minute) + IN_FLIGHT_MINUTES < sent_minute
    )
    later_minutes = [minute for minute in outage.throttles if minute > last_published]
    return bool(later_minutes) and later_minutes[0] - last_published > FIX_QUIET_MINUTES


def check_no_resolution_during_outage(record):
    """Check that no resolution is sent during an outage.

    A resolution is exempt during a delivery fault or delayed metrics, since it was correct when it was
    created. So is one that follows a fix, if the relapse had not been published.
    """
    for notifications, fault_types in (
        (record.headlines, EMAIL_DELIVERY_FAULTS),
        (record.incident_events, EVENT_DELIVERY_FAULTS),
    ):
        exempt_ranges = [fault.minutes for fault in record.get_faults(fault_types | {FaultType.LATE_METRICS})]
        for sent_minute in (
            notification.minute for notification in notifications if notification.is_resolution
        ):
            if any(
                minutes.start <= sent_minute < minutes.stop + IN_FLIGHT_MINUTES for minutes in exempt_ranges
            ):
                continue
            for outage in record.outages:
                if (
                    record.get_publication_minute(outage.high_minutes[0]) + IN_FLIGHT_MINUTES
                    < sent_minute
                    < outage.minutes.stop
                ) and not _is_fix_confirmed(record, outage, sent_minute):
                    yield sent_minute, f"resolution sent during {outage}"


def check_resolution_is_notified(record):
    """Check that the last event is a resolution, or an alert for an incident that had already ended.

    Every run ends with hours of idle time.
    """
    notifications = [event for event in record.incident_events if not event.is_access_notification]
    if (
        notifications
        and not notifications[-1].is_resolution
        and notifications[-1].incident["status"] == "open"
    ):
        yield notifications[-1].minute, "the last event is an alert for an open incident"


def check_message_count(record):
    """Check the number of messages per surge, excluding a newly identified team's first message."""
    notifications = [
        notification
        for notification in record.incident_events
        if not notification.is_access_notification and notification.detail["reason"] != "new_team"
    ]
    sent_revisions = {
        (notification.incident["id"], notification.detail["revision"]) for notification in notifications
    }
    surges = Counter(
        (surge.scope, len(surge.minutes), surge.throttle_ratio) for surge in record.table.workload.surges
    )
    max_messages = sum(
        min(MAX_MESSAGES_PER_JOB, MAX_MESSAGES_PER_SURGE * surge_count) for surge_count in surges.values()
    )
    if len(sent_revisions) > max_messages:
        yield (
            record.incident_events[-1].minute,
            f"{len(sent_revisions)} messages sent, expected at most {max_messages}",
        )
