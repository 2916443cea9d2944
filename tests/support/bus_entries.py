"""Generates the EventBridge entries that the real handlers publish while a table throttles."""

from tests.support.incident_emails import simulate_incident_emails
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import START

# The duration in minutes, and writes per second by start minute, on a table with 100 WCU.
ESCALATING_LOAD = 60, {START: 50, 1: 105, 12: 400, 28: 50}
FLAPPING_LOAD = 30, {START: 50, 1: 400, 5: 50, 21: 400}


def generate_incident_entries(load, team=None):
    """Return the entries for `load`, using the real diagnosis."""
    minutes, demand = load
    with simulate_aws(), create_harness() as harness:
        simulate_incident_emails(harness, minutes, team=team, demand=demand)
    return _get_put_events_entries(harness)


def generate_team_change_entries(first_team, second_team):
    with simulate_aws(), create_harness() as harness:
        simulate_incident_emails(harness, 10, team=first_team, demand={START: 50, 1: 400})
        simulate_incident_emails(harness, 25, team=second_team, demand={START: 50, -9: 400, 8: 50})
    return _get_put_events_entries(harness)


def generate_finding_entries(table, **finding_overrides):
    with simulate_aws(), create_harness() as harness, harness.stub_collection():
        harness.simulated_stack.invoke_analyze(harness.prepare_throttling(table, **finding_overrides))
        harness.simulated_stack.invoke_notify()
    return _get_put_events_entries(harness)


def _get_put_events_entries(harness):
    return [entry | {"Time": time} for time, entry in harness.bus_entries]
