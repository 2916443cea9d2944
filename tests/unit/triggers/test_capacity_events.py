from datetime import UTC, datetime

import pytest

from tests.support.event_samples import load_event
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.rejected_updates import parse_rejection_reason
from throttle_doctor.model.scaling import RejectedUpdate, RejectionReason
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.triggers.parse import parse_event


def parse_rejected_update(name, changes=None):
    [trigger] = parse_event(load_event(name, changes))
    [update] = trigger.rejected_updates
    return update


def test_rejected_update_without_reason_retains_requested_units():
    assert parse_rejected_update("update-table-unknown-error") == RejectedUpdate(
        at=datetime(2027, 1, 2, 14, 34, 5, tzinfo=UTC),
        message="An unknown error occurred",
        requested=((CapacityScope(None, READ), 100), (CapacityScope(None, WRITE), 50)),
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("update-table-decrease", RejectionReason.DECREASE_QUOTA),
        ("update-table-increase", RejectionReason.TABLE_QUOTA),
    ],
)
def test_rejected_update_message_identifies_quota(name, expected):
    assert parse_rejection_reason(parse_rejected_update(name).message) is expected


def test_rejected_index_update_by_auto_scaling_has_index_scopes():
    update = parse_rejected_update("update-table-index")
    assert update.requested == (
        (CapacityScope("by-status", READ), 100),
        (CapacityScope("by-status", WRITE), 50),
    )
    assert update.by_auto_scaling


def test_rejected_update_excludes_index_creation():
    create = {"indexName": "new", "provisionedThroughput": {"readCapacityUnits": 5, "writeCapacityUnits": 5}}
    changes = {"detail.requestParameters.globalSecondaryIndexUpdates": [{"create": create}]}
    assert {
        scope.index for scope, _ in parse_rejected_update("update-table-increase", changes).requested
    } == {None}


def test_rejected_update_with_reason_needs_no_parameters():
    assert parse_rejected_update("update-table-no-parameters").requested == ()


@pytest.mark.parametrize(
    "message",
    [
        "Too many operations for a given subscriber.",
        "Subscriber limit exceeded: Update to PayPerRequest mode are limited to once in 1 day(s).",
        "Updates to TableClass are limited to 2 times in 30 day(s)",
        "Subscriber limit exceeded: Encryption mode changes are limited in the 24h window",
        "Number of global secondary indexes exceeds per-table limit",
        "Requested value exceeds TableMaxReadCapacityUnits of the account in region eu-west-1",
    ],
)
def test_rejected_update_for_unrelated_limit_is_ignored(message):
    assert parse_event(load_event("update-table-decrease", {"detail.errorMessage": message})) == []


@pytest.mark.parametrize(
    "parameters", [None, {"provisionedThroughput": {"readCapacityUnits": 0, "writeCapacityUnits": 0}}]
)
def test_rejected_update_without_reason_or_units_is_ignored(parameters):
    assert (
        parse_event(load_event("update-table-unknown-error", {"detail.requestParameters": parameters})) == []
    )
