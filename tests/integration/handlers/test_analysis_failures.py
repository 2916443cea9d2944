"""Tests what the analyze function stores and sends for muted alarms, failed reads and concurrent jobs."""

from datetime import timedelta
from unittest import mock

import pytest
from msgspec.structs import replace

from tests.support.stack_harness import get_attribute_values
from tests.support.stack_template import MEMBER_ACCOUNT
from throttle_doctor.demo.stack import build_contributor_event
from throttle_doctor.errors import SourceFailed
from throttle_doctor.handlers import table_analysis
from throttle_doctor.incidents.incident import IncidentStatus
from throttle_doctor.model.level import Level
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope

OHIO = "us-east-2"


def test_muted_alarm_stores_its_name_and_scope(harness):
    alarm = harness.prepare_throttling()
    alarm["detail"]["muteDetail"] = {"muteWindowEnd": (harness.now + timedelta(hours=1)).isoformat()}
    harness.simulated_stack.invoke_analyze(alarm)
    [mute] = harness.store.list_mutes(harness.get_table_ref())
    assert (mute.scopes, mute.set_by) == ((CapacityScope(None, WRITE),), alarm["detail"]["alarmName"])


@pytest.mark.parametrize(("alarm_value", "expected"), [(150.0, Level.LOW), (9_000.0, Level.HIGH)])
def test_thirteen_minutes_without_cloudwatch_is_high_only_for_large_alarm_value(
    harness, alarm_value, expected
):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(severity=Level.LOW))
    harness.advance_minutes(20)
    harness.now += timedelta(hours=2)  # the failure begins a new incident
    alarm = build_contributor_event(
        harness.get_table_ref(), CapacityScope(None, WRITE), harness.now, alarm_value
    )
    with mock.patch.object(table_analysis, "collect_evidence", side_effect=SourceFailed("No metrics.")):
        harness.simulated_stack.invoke_analyze(alarm)
        harness.advance_minutes(13)
    incident = harness.get_latest_incident()
    assert (incident.number, incident.analysis_failure.severity) == (2, expected)


def test_known_team_is_notified_when_spoke_role_is_denied(org):
    org.deploy_spokes(MEMBER_ACCOUNT, OHIO)
    alarm = org.seed_table(MEMBER_ACCOUNT, OHIO)
    org.mock_aws.get_account(MEMBER_ACCOUNT, OHIO).dynamodb.tags["orders"] = {"team": "payments"}
    org.emit_events(alarm)
    org.harness.simulated_stack.receive_notifications()
    org.denied_accounts.add(MEMBER_ACCOUNT)
    org.advance_minutes(1)
    org.emit_events(org.build_alarm(MEMBER_ACCOUNT, OHIO))
    org.advance_minutes(3)
    teams_by_change = {
        email["MessageAttributes"]["change"]["Value"]: get_attribute_values(email, "team")
        for email in org.harness.simulated_stack.receive_notifications()
    }
    assert teams_by_change["unexamined"] == ["payments"]


def test_concurrent_analyses_of_recreated_table_keep_new_incident_open(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    created_at = harness.now + timedelta(minutes=1)
    harness.now += timedelta(minutes=8)
    alarm = harness.prepare_throttling()
    harness.now += timedelta(seconds=0.2)
    pending_alarms = [alarm]

    def collect_during_other_analysis(*arguments, **keywords):
        evidence = harness.collect_prepared_evidence(*arguments, **keywords)
        if pending_alarms:  # the analysis that began 0.2 seconds earlier is stored first
            harness.now -= timedelta(seconds=0.2)
            harness.simulated_stack.invoke_analyze(pending_alarms.pop())
        return replace(evidence, table=replace(evidence.table, created=created_at))

    with mock.patch.object(table_analysis, "collect_evidence", collect_during_other_analysis):
        harness.simulated_stack.invoke_analyze(alarm)
    incidents = harness.store.iter_table_incidents(harness.get_table_ref())
    assert [incident.status for incident in incidents] == [IncidentStatus.OPEN, IncidentStatus.RESOLVED]
    assert not any("Closed" in entry.text for entry in harness.get_latest_incident().timeline)
