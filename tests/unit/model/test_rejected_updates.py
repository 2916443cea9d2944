"""Tests which scopes and quota a rejected UpdateTable call is attributed to."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    NOW,
    READS,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
    with_resource,
)
from throttle_doctor.model.rejected_updates import (
    compute_next_decrease_time,
    parse_next_decrease_time,
    to_scaling_activities,
)
from throttle_doctor.model.scaling import RejectedUpdate, RejectionReason

DECREASE_MESSAGE = (
    "Subscriber limit exceeded: Provisioned throughput decreases are limited within a given UTC day. "
    "Next decrease can be made at Saturday, January 2, 2027 at 3:11:07 PM Coordinated Universal Time"
)
TABLE_QUOTA_MESSAGE = (
    "The requested WriteCapacityUnits, 50000, is above the per table maximum for the account."
)
UNKNOWN_ERROR_MESSAGE = "An unknown error occurred"

DECREASES_AVAILABLE = simulate_incident(ScriptedLoad())  # 100 units everywhere
DECREASES_EXHAUSTED = with_resource(
    DECREASES_AVAILABLE, decreases_today=4, last_decrease=NOW - timedelta(minutes=10)
)


@pytest.mark.parametrize(
    ("evidence", "message", "requested", "expected"),
    [
        (
            DECREASES_EXHAUSTED,
            DECREASE_MESSAGE,
            {READS: 100, WRITES: 10},
            [(WRITES, RejectionReason.DECREASE_QUOTA)],
        ),
        (
            DECREASES_EXHAUSTED,
            DECREASE_MESSAGE,
            {READS: 10, WRITES: 900},
            [(READS, RejectionReason.DECREASE_QUOTA)],
        ),
        (
            DECREASES_EXHAUSTED,
            DECREASE_MESSAGE,
            {WRITES: 10, INDEX_WRITES: 10},
            [(WRITES, RejectionReason.DECREASE_QUOTA)],
        ),
        (
            DECREASES_AVAILABLE,
            DECREASE_MESSAGE,
            {INDEX_WRITES: 10},
            [(INDEX_WRITES, RejectionReason.DECREASE_QUOTA)],
        ),
        (DECREASES_EXHAUSTED, DECREASE_MESSAGE, {}, [(READS, RejectionReason.DECREASE_QUOTA)]),
        (
            DECREASES_EXHAUSTED,
            UNKNOWN_ERROR_MESSAGE,
            {WRITES: 10},
            [(WRITES, RejectionReason.DECREASE_QUOTA)],
        ),
        (DECREASES_EXHAUSTED, UNKNOWN_ERROR_MESSAGE, {WRITES: 900}, []),
        (
            DECREASES_AVAILABLE,
            "Provisioned throughput can be decreased only",
            {WRITES: 10},
            [(WRITES, RejectionReason.DECREASE_QUOTA)],
        ),
        (DECREASES_AVAILABLE, UNKNOWN_ERROR_MESSAGE, {WRITES: 10}, []),
        (
            DECREASES_AVAILABLE,
            TABLE_QUOTA_MESSAGE,
            {READS: 200, WRITES: 50_000},
            [(WRITES, RejectionReason.TABLE_QUOTA)],
        ),
        (simulate_incident(ScriptedLoad(), on_demand=True), DECREASE_MESSAGE, {WRITES: 10}, []),
    ],
)
def test_to_scaling_activities_selects_scope_and_rejection_reason(evidence, message, requested, expected):
    activities = to_scaling_activities(RejectedUpdate(NOW, message, tuple(requested.items())), evidence.table)
    assert [(activity.scope, activity.rejection_reason) for activity in activities] == expected


def test_finding_reports_next_decrease_time_from_error_message():
    activities = to_scaling_activities(
        RejectedUpdate(NOW, DECREASE_MESSAGE, ((WRITES, 10),)), DECREASES_AVAILABLE.table
    )
    finding = get_only_finding(replace(DECREASES_AVAILABLE, scaling_activities=tuple(activities * 3)))
    assert (finding.cause, finding.direction, finding.severity) == ("decrease_quota", "write", "medium")
    assert finding.next_decrease_at == datetime(2027, 1, 2, 15, 11, 7, tzinfo=UTC)
    assert finding.remedies[0].title.startswith("Try again at 15:12 UTC")
    assert "1 refusal in all" in finding.why[0]


@pytest.mark.parametrize(
    "timestamp_text",
    [
        "Friday, October 9, 2026 at 1:21:34 AM Coordinated Universal Time",
        "Friday, October 9, 2026 1:21:34\u202fAM UTC.",
    ],
)
def test_parse_next_decrease_time_accepts_both_formats(timestamp_text):
    assert parse_next_decrease_time(f"Next decrease can be made at {timestamp_text}") == datetime(
        2026, 10, 9, 1, 21, 34, tzinfo=UTC
    )


@pytest.mark.parametrize(
    ("decreases_today", "last_decrease", "expected"),
    [
        (3, "2027-01-02T10:20Z", None),
        (4, "2027-01-02T10:20Z", "2027-01-02T11:20Z"),
        (9, "2027-01-02T23:40Z", "2027-01-03T00:00Z"),
    ],
)
def test_next_decrease_time_is_one_hour_after_last_or_midnight(decreases_today, last_decrease, expected):
    resource = replace(
        DECREASES_AVAILABLE.table.resources[0],
        decreases_today=decreases_today,
        last_decrease=datetime.fromisoformat(last_decrease),
    )
    assert compute_next_decrease_time(resource) == (expected and datetime.fromisoformat(expected))
