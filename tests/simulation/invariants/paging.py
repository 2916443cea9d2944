"""Paging invariants: a page is open while callers are failing, and closed when they are not."""

import math

from tests.simulation.faults import CLOCK_FAULTS, DETECTION_FAULTS, EVENT_DELIVERY_FAULTS
from tests.simulation.oracle import is_paged_pattern
from tests.simulation.pager import THRESHOLDS
from tests.simulation.plan import FaultType

RECONCILIATION_MINUTES = 3
PAGE_DEADLINE_MINUTES = 6  # from an outage's first throttle, if CloudWatch publishes within a minute

# Throttling that resumes within this gap continues its page.
PAGE_QUIET_MINUTES = 10
# An alarm that is already firing sends no event for an outage, so the next sweep finds it.
ALARM_RESET_MINUTES = SWEEP_INTERVAL_MINUTES = 5
MIN_PAGED_SHARE = 0.01


def check_pages_match_stored_state(record):
    """Check that the open pages are the stored ones, once they and the bus have been stable for a time."""
    fault_ranges = [fault.minutes for fault in record.get_faults(EVENT_DELIVERY_FAULTS | CLOCK_FAULTS)]
    for threshold in THRESHOLDS:
        pages, change_minutes, keys_by_minute = record.get_pages(threshold), [], {-math.inf: None}
        for minute, incident in record.incident_versions:
            if (key := incident.pager_state.dedup_keys.get(threshold)) != list(keys_by_minute.values())[-1]:
                keys_by_minute[minute] = key
                change_minutes.append(minute)
        unstable_ranges = [(minute, minute) for minute in change_minutes]
        unstable_ranges += [(minutes.start, minutes.stop) for minutes in fault_ranges]
        check_minutes = [stop + RECONCILIATION_MINUTES for _, stop in unstable_ranges]
        check_minutes += [minute for page in pages for minute in (page.opened_minute, page.resolved_minute)]
        for minute in sorted(minute for minute in check_minutes if minute < record.run.plan.minutes):
            if any(start <= minute < stop + RECONCILIATION_MINUTES for start, stop in unstable_ranges):
                continue
            expected_key = keys_by_minute[max(since for since in keys_by_minute if since <= minute)]
            open_keys = [page.dedup_key for page in pages if page.is_open_at(minute)]
            if open_keys != list(filter(None, [expected_key])):
                yield minute, f"open {threshold} pages are {open_keys}, expected {expected_key}"
                break


def check_outage_opens_new_page(record):
    """Check that each outage wakes someone, unless it repeats a paged pattern or joins an outage's page."""
    pages, paged_outages = record.get_pages("high"), []
    for outage in record.outages:
        first_minute = outage.high_minutes[0] - 1
        deadline = _compute_page_deadline(record, outage.scope, first_minute)
        is_continuation = any(
            other.minutes.start < outage.minutes.start <= other.minutes.stop + PAGE_QUIET_MINUTES
            for other in record.outages
        )
        is_paged = any(outage.minutes.start <= page.opened_minute <= deadline for page in pages)
        if is_paged or _was_page_cancelled(record, outage, deadline):
            paged_outages.append(outage)
        elif not (
            (is_continuation and any(page.is_open_at(deadline) for page in pages))
            or is_paged_pattern(outage, paged_outages)
            # An outage that a fault hid until it was over must not page.
            or (deadline > first_minute + 2 * PAGE_DEADLINE_MINUTES and outage.minutes.stop < deadline)
        ):
            first_page_minute = min(
                (page.opened_minute for page in pages if page.opened_minute > deadline), default=math.inf
            )
            yield (
                first_minute,
                f"{outage}: no new page by minute {deadline:.1f}, next at {first_page_minute:.1f}",
            )
            paged_outages.append(outage)


def check_no_page_without_throttling(record):
    """Check that each page closes soon after the last significant throttling, or the last fault."""
    fault_types = DETECTION_FAULTS | EVENT_DELIVERY_FAULTS
    active_minutes = [fault.minutes.stop for fault in record.get_faults(fault_types)] + [
        minute
        for throttles_by_minute in record.table.throttles.values()
        for minute, throttles in throttles_by_minute.items()
        if throttles.share >= MIN_PAGED_SHARE
    ]
    pages = record.get_pages("high")
    for page in pages:
        # The quiet period doubles if the same throttling has paged before.
        is_repaged = any(
            0 <= page.opened_minute - other.resolved_minute <= PAGE_QUIET_MINUTES for other in pages
        )
        quiet_minutes = PAGE_QUIET_MINUTES * (2 if is_repaged else 1)
        end_minute = min(page.resolved_minute, record.run.plan.minutes)
        last_minute = max((minute for minute in active_minutes if minute <= end_minute), default=-math.inf)
        if end_minute > record.compute_deadline(last_minute + quiet_minutes, fault_types):
            yield (
                end_minute,
                f"page {page.dedup_key} is open, though nothing throttled after minute {last_minute}",
            )


def _was_page_cancelled(record, outage, deadline):
    """Return whether `outage` had a page that a delivery fault held back until it was no longer needed.

    The stack counts such a page toward a pattern.
    """
    has_fault = any(
        fault.minutes.start <= deadline and outage.minutes.start < fault.minutes.stop
        for fault in record.get_faults(EVENT_DELIVERY_FAULTS)
    )
    return (
        has_fault
        and outage.minutes.stop < deadline
        and any(
            outage.minutes.start <= minute <= outage.minutes.stop + PAGE_QUIET_MINUTES
            and "high" in incident.pager_state.dedup_keys
            for minute, incident in record.incident_versions
        )
    )


def _compute_page_deadline(record, scope, first_minute):
    deadline = first_minute + PAGE_DEADLINE_MINUTES + max(0, record.run.plan.metric_delay_seconds / 60 - 1)
    prior_minutes = range(first_minute - ALARM_RESET_MINUTES - 1, first_minute)
    if not record.table.throttles[scope].keys().isdisjoint(prior_minutes):
        deadline += SWEEP_INTERVAL_MINUTES
    fault_types = DETECTION_FAULTS | EVENT_DELIVERY_FAULTS | {FaultType.LOST_ALARMS}
    is_delayed = any(
        fault.minutes.start <= deadline and first_minute < fault.minutes.stop + PAGE_DEADLINE_MINUTES
        for fault in record.get_faults(fault_types)
    )
    return (
        record.compute_deadline(first_minute + 1, fault_types - {FaultType.LOST_ALARMS})
        if is_delayed
        else deadline
    )
