"""Tests attribution of changes that CloudTrail delivers five minutes late, after the first alert."""

from datetime import timedelta

import pytest

from tests.support.diagnosis_cases import START, WRITES, ScriptedLoad
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.account.cloudwatch import PublicationDelays
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import Scenario, ScriptedChange
from throttle_doctor.incidents.delayed_attribution import ATTRIBUTION_DELAY
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, SettingAssignment
from throttle_doctor.report.postmortem import build_incident_timeline


def build_capacity_decrease(minutes_ago, restored_after=None):
    capacity = {START: 800, -minutes_ago: 50}
    scripted_changes = {
        -minutes_ago: ScriptedChange(
            "ci", ChangeTool.TERRAFORM, (SettingAssignment(AssignedSetting.CAPACITY, 50, WRITES),)
        )
    }
    if restored_after is not None and restored_after <= minutes_ago:
        capacity[restored_after - minutes_ago] = 900
        scripted_changes[restored_after - minutes_ago] = ScriptedChange(
            "operator", ChangeTool.CLI, (SettingAssignment(AssignedSetting.CAPACITY, 900, WRITES),)
        )
    return Scenario(
        loads={WRITES: ScriptedLoad(420, capacity=capacity)}, changes=scripted_changes, burst_seconds=5
    )


def build_scaling_bounds_decrease(minutes_ago):
    def build_assignments(minimum, maximum):
        return SettingAssignment(AssignedSetting.MAXIMUM, maximum, WRITES), SettingAssignment(
            AssignedSetting.MINIMUM, minimum, WRITES
        )

    scripted_changes = {
        -minutes_ago - 600: ScriptedChange("operator", ChangeTool.CLI, build_assignments(700, 2_000)),
        -minutes_ago: ScriptedChange("ci", ChangeTool.TERRAFORM, build_assignments(5, 50)),
    }
    load = ScriptedLoad(420, capacity={START: 700, -minutes_ago: 50}, scaling=(5, 50))
    return Scenario(loads={WRITES: load}, changes=scripted_changes, burst_seconds=5)


@pytest.fixture
def run_scenario():
    """A function that raises an alarm 4 minutes after a change, and runs to `until` minutes after it."""
    with simulate_aws() as mock_aws, create_harness() as harness:
        mock_aws.get_account().cloudwatch.delays = PublicationDelays(
            lambda: harness.now, point_delay=timedelta()
        )

        def run_until(build_scenario, until):
            mock_aws.seed_table(build_scenario(4), harness.now)
            harness.simulated_stack.enqueue_event(harness.build_alarm())
            harness.drain_queue_and_notify()
            assert harness.get_latest_incident().findings[0].origin.changes == ()
            for minutes_ago in range(5, until + 1):
                mock_aws.seed_table(build_scenario(minutes_ago), harness.now + timedelta(minutes=1))
                harness.advance_minutes(1)
            return harness

        yield run_until


def test_delayed_change_is_looked_up_once_and_stored_without_notification(run_scenario):
    harness = run_scenario(build_capacity_decrease, until=18)
    [finding] = harness.get_latest_incident().findings
    assert [change.by for change in finding.origin.changes] == ["ci"]
    assert harness.receive_change_types() == ["opened"]
    lookup_end_times = [
        params["EndTime"] for _, operation, params in harness.calls if operation == "LookupEvents"
    ]
    assert sum(end >= finding.first_seen + ATTRIBUTION_DELAY for end in lookup_end_times) == 1


def test_delayed_change_that_alters_remedy_is_notified_once(run_scenario):
    harness = run_scenario(build_scaling_bounds_decrease, until=25)
    assert harness.receive_change_types() == ["opened", "changed"]
    assert "minimum to 700" in harness.get_latest_incident().findings[0].remedies[0].title


def test_timeline_of_ended_episode_includes_change_and_response(run_scenario):
    harness = run_scenario(
        lambda minutes_ago: build_capacity_decrease(minutes_ago, restored_after=5), until=25
    )
    incident = harness.store.load_history(harness.get_latest_incident())
    entry_texts = [entry.text for entry in build_incident_timeline(incident)]
    assert "ci lowered the table's capacity from 800 to 50 WCU, with Terraform." in entry_texts
    assert (
        "operator (session) raised the table's capacity from 50 to 900 WCU, with the AWS CLI." in entry_texts
    )
    assert not any("CloudTrail" in line for line in incident.findings[0].why)
    assert harness.receive_change_types() == ["opened", "recovered"]
