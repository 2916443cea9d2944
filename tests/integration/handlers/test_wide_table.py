"""Tests that a table with 20 GSIs and every scope throttled fits the item and event size limits."""

import pytest

from tests.support.diagnosis_cases import NOW, START, ScriptedLoad
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.limits import Direction
from throttle_doctor.model.table import CapacityScope


def build_fully_throttled_scenario(index_count):
    names = tuple(f"index-{index_number:02}" for index_number in range(index_count))
    overload = ScriptedLoad({START: 100, -15: 400}, capacity=150, scaling=(50, 150))
    scopes = (CapacityScope(index, direction) for index in (None, *names) for direction in Direction)
    return Scenario(loads=dict.fromkeys(scopes, overload), indexes=names, minutes=30)


def test_twenty_throttled_indexes_are_stored_and_notified_with_one_remedy():
    with simulate_aws() as mock_aws, create_harness() as harness:
        mock_aws.seed_table(
            build_fully_throttled_scenario(20), harness.now, region=REGION, account_id=ACCOUNT
        )
        harness.simulated_stack.invoke_analyze({"table": "orders"})
        harness.simulated_stack.invoke_notify()
        incident = harness.get_latest_incident()
        assert len(incident.findings) == 41  # the base table's writes are back pressure
        assert len(harness.simulated_stack.receive_notifications()) == 1
        assert len(harness.events[0]["findings"][0]["remedies"][0]["changes"]["now"]) == 42

        stored_items = harness.simulated_stack.clients.dynamodb.scan(
            TableName=harness.simulated_stack.table_name
        )["Items"]
        [item] = (
            stored_item for stored_item in stored_items if stored_item["sk"]["S"].startswith("INCIDENT#")
        )
        assert len(item["body"]["B"]) < 100_000
        # One evidence copy for all episodes, one for the incident.
        assert sum("parts" in stored_item for stored_item in stored_items) == 2
        last_episode = incident.episodes[-1]
        evidence = harness.store.load_evidence(incident, last_episode.number)
        assert last_episode.finding in diagnose_table(evidence)
        # And one copy in memory.
        assert harness.store.load_evidence(incident, incident.episodes[0].number) is evidence


@pytest.mark.parametrize(("index_count", "change_count"), [(2, 6), (3, 3)], ids=["five findings", "seven"])
def test_secondary_finding_has_complete_remedy_only_with_few_findings(index_count, change_count):
    *_, last_finding = diagnose_table(simulate_evidence(build_fully_throttled_scenario(index_count), NOW))
    assert len(last_finding.remedies[0].changes.now) == change_count
