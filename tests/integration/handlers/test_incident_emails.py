"""Tests the emails that complete incidents produce, with the real diagnosis and state machine."""

import pytest

from tests.support.incident_emails import simulate_incident_emails
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import START


@pytest.fixture
def harness():
    with simulate_aws(), create_harness() as harness:
        yield harness


def get_subject_labels(emails):
    return [email["Subject"].split()[0] for email in emails]


def test_single_throttle_after_recovery_does_not_repeat_alert(harness):
    demand = {START: 50, 1: 400, 10: 50, 27: 103, 28: 50}
    assert get_subject_labels(simulate_incident_emails(harness, 60, demand=demand)) == [
        "[high]",
        "[recovered]",
    ]
    assert harness.get_latest_incident().throttling.has_paused


def test_recurrence_severity_depends_on_its_own_impact(harness):
    demand = {START: 50, 1: 400, 10: 50, 22: 105, 29: 50}
    assert get_subject_labels(simulate_incident_emails(harness, 60, demand=demand)) == [
        "[high]",
        "[recovered]",
        "[medium]",
        "[recovered]",
    ]


def test_outage_on_table_with_background_throttling_is_notified_as_eased(harness):
    assert get_subject_labels(simulate_incident_emails(harness, 90, demand={START: 99, 10: 400, 20: 99})) == [
        "[high]",
        "[eased]",
    ]


def test_recovery_suggests_reverting_capacity_increase_after_hot_partition(harness):
    emails = simulate_incident_emails(
        harness,
        55,
        demand={START: 50, 1: 400},
        capacity={START: 100, 12: 5000},
        hot_demand={START: 0, 1: 1500, 30: 0},
    )
    assert get_subject_labels(emails) == ["[high]", "[high]", "[recovered]"]
    assert "For under_provisioned: The table's capacity rose from 100 to 5,000." in emails[-1]["Message"]
    assert "Lower the table's capacity from 5,000" in emails[-1]["Message"]
    assert harness.get_latest_incident().causes == ("hot_partition", "under_provisioned")
