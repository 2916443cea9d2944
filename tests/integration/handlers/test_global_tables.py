"""Tests how notifications are grouped across the Regions of a global table."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.stack_harness import get_attribute_values
from tests.support.stack_template import LISTED_ACCOUNT, MEMBER_ACCOUNT
from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad
from throttle_doctor.demo.scenarios import READS, SCENARIOS, WRITES

REGIONS = IRELAND, OHIO, OREGON = "eu-west-1", "us-east-2", "us-west-2"
SURGE = ScriptedLoad({START: 60, -15: 400})
WRITE_THROTTLING, READ_THROTTLING = Scenario(loads={WRITES: SURGE}), Scenario(loads={READS: SURGE})


@pytest.fixture
def org(org):
    org.deploy_spokes(MEMBER_ACCOUNT, *REGIONS)
    return org


def seed_replica(org, region, scenario, account=MEMBER_ACCOUNT, replicas=REGIONS):
    other_regions = tuple(other for other in replicas if other != region)
    org.mock_aws.seed_table(
        replace(scenario, replica_regions=other_regions), org.harness.now, "orders", region, account
    )


def throttle_replica(org, region, scenario=WRITE_THROTTLING, account=MEMBER_ACCOUNT, replicas=REGIONS):
    seed_replica(org, region, scenario, account, replicas)
    org.emit_events(org.build_alarm(account, region))


def simulate_recovery(org, *regions):
    org.harness.now += timedelta(minutes=15)
    for region in regions:
        seed_replica(org, region, SCENARIOS["healthy"])
        org.harness.simulated_stack.invoke_analyze(
            {"table": "orders", "account": MEMBER_ACCOUNT, "region": region}
        )
    org.harness.drain_queue_and_notify()


def notify_after(org, seconds):
    org.harness.now += timedelta(seconds=seconds)
    org.harness.simulated_stack.invoke_notify()


def receive_email_summaries(org):
    messages = org.harness.simulated_stack.receive_notifications()
    return [
        (*get_attribute_values(message, "change"), sorted(get_attribute_values(message, "region")))
        for message in messages
    ]


def receive_chat_thread_ids(org):
    messages = org.harness.simulated_stack.receive_notifications(org.harness.chat_queue)
    return [json.loads(message["Message"])["metadata"]["threadId"] for message in messages]


def test_write_throttling_in_three_regions_shares_one_email_and_chat_thread(org):
    for region in REGIONS:
        throttle_replica(org, region)
        notify_after(org, 20)
    [opening] = org.harness.simulated_stack.receive_notifications()
    assert sorted(get_attribute_values(opening, "region")) == list(REGIONS)
    assert all(
        f"findings show {incident.id}" in opening["Message"]
        for incident in org.harness.store.iter_tracked_incidents()
    )

    simulate_recovery(org, *REGIONS)
    assert receive_email_summaries(org) == [("recovered", list(REGIONS))]
    threads = receive_chat_thread_ids(org)
    assert (len(threads), len(set(threads))) == (6, 1)
    # Events stay per Region, for automation.
    assert len({event["incident"]["id"] for event in org.harness.events}) == 3


def test_email_waits_one_minute_for_other_regions_and_late_email_cites_first(org):
    throttle_replica(org, OHIO)
    [first_thread_id] = receive_chat_thread_ids(org)  # chat is not delayed
    notify_after(org, 59)
    assert receive_email_summaries(org) == []
    notify_after(org, 1)
    assert receive_email_summaries(org) == [("opened", [OHIO])]

    throttle_replica(org, OREGON)
    notify_after(org, 60)
    [late_email] = org.harness.simulated_stack.receive_notifications()
    assert f"no all-clear in {OHIO} (incident {first_thread_id})" in late_email["Message"]
    assert receive_chat_thread_ids(org) == [first_thread_id]


def test_partial_recovery_names_open_region_and_later_incident_starts_new_thread(org):
    for region in IRELAND, OHIO:
        throttle_replica(org, region)
    notify_after(org, 60)
    org.harness.simulated_stack.receive_notifications()
    simulate_recovery(org, IRELAND)
    notify_after(org, 60)
    [recovery] = org.harness.simulated_stack.receive_notifications()
    assert f"no all-clear in {OHIO}" in recovery["Message"]

    simulate_recovery(org, OHIO)
    [old_thread_id] = set(receive_chat_thread_ids(org))
    throttle_replica(org, OREGON)
    [new_thread_id] = receive_chat_thread_ids(org)
    assert new_thread_id != old_thread_id


@pytest.mark.parametrize(
    ("scenario", "replicas"),
    [(READ_THROTTLING, REGIONS), (WRITE_THROTTLING, ()), (WRITE_THROTTLING, ["ap-south-1"])],
    ids=["reads", "same name only", "unmonitored replicas"],
)
def test_unrelated_regional_incidents_are_notified_separately_without_delay(org, scenario, replicas):
    for region in IRELAND, OHIO:
        throttle_replica(org, region, scenario, replicas=replicas)
    assert receive_email_summaries(org) == [("opened", [IRELAND]), ("opened", [OHIO])]
    assert len(set(receive_chat_thread_ids(org))) == 2


def test_same_named_global_table_in_other_account_has_separate_thread(org):
    org.deploy_spokes(LISTED_ACCOUNT, IRELAND, OHIO)
    for account in MEMBER_ACCOUNT, LISTED_ACCOUNT:
        throttle_replica(org, OHIO, account=account)
    assert len(set(receive_chat_thread_ids(org))) == 2
