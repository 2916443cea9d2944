"""Tests that the items and jobs of earlier releases decode without loss, and that the handlers resume them.

The items of 2935faa are a hub's at `SCAN_TIME`, with these tables:

- orders: an open high incident with an open page, and unsent messages. 1d10534 stored the same scenario.
- sessions: a global table that throttles in two Regions of a spoke. Of the first Region's messages, the email
  timed out, the event was rejected, and the chat message was sent but not deleted.
- ledger: an analysis failure and a rejected update.
- inventory: a history page, and a mute of each kind.
- a selftest table, with an unsent message.
"""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from tests.support.event_samples import load_event
from tests.support.stack_harness import CHAT_TOPIC, create_harness
from tests.support.stored_items import (
    RELEASES,
    drop_added_fields,
    load_stored_items,
    load_stored_json,
    parse_item_body,
)
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import START, Scenario, ScriptedLoad
from throttle_doctor.demo.scenarios import INDEX_WRITES, SCENARIOS, WRITES
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.demo.stack import ACCOUNT, REGION
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.handlers.jobs import AnalyzeTableJob, ResolveOwnerJob, SweepSpokeJob
from throttle_doctor.incidents.history import IncidentHistory
from throttle_doctor.incidents.incident import Incident
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.incidents.spokes import SpokeAccount
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.messages import Message
from throttle_doctor.model.serialization import decode_evidence, encode_evidence
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import to_minute
from throttle_doctor.storage.outbox import DispatcherState

pytestmark = pytest.mark.usefixtures("long_timeouts")

SCAN_TIME = datetime(2027, 1, 2, 18, 4, tzinfo=UTC)
SPOKE_ACCOUNT, PENDING_ACCOUNT = "444455556666", "777788889999"
SELFTEST_TOPIC = f"arn:aws:sns:{REGION}:{ACCOUNT}:selftest"
HUB_SETTINGS = {
    "SPOKE_BUS": "throttle-doctor-0a1b2c3d",
    "SPOKE_ACCOUNTS": f"{SPOKE_ACCOUNT},{PENDING_ACCOUNT}",
    "CHAT_TOPIC_ARN": CHAT_TOPIC,
    "SELFTEST_TOPIC_ARN": SELFTEST_TOPIC,
}

JOBS_BY_TAG = {job["job"]: job for job in load_stored_json("2935faa", "jobs.json")}
EVIDENCE_KINDS = ("EVIDENCE", "EPISODE", "SHARED")
TYPES_BY_KIND = {
    "INCIDENT": Incident,
    "HISTORY": IncidentHistory,
    "MUTE": Mute,
    "OUTBOX": Message,
    "TURN": DispatcherState,
    "ACCOUNT": SpokeAccount,
    "EVIDENCE": Evidence,
    "examine": AnalyzeTableJob,
    "visit": SweepSpokeJob,
    "find owner": ResolveOwnerJob,
}


def get_item_kind(item):
    return "OUTBOX" if item["pk"]["S"].startswith("OUTBOX#") else item["sk"]["S"].partition("#")[0]


def select_items(release, *kinds):
    return [item for item in load_stored_items(release) if get_item_kind(item) in kinds]


def assert_round_trip(stored, kind):
    decoded = msgspec.json.decode(json.dumps(stored), type=TYPES_BY_KIND[kind])
    assert drop_added_fields(json.loads(msgspec.json.encode(decoded)), stored) == stored


@contextmanager
def restore_stack(items, **settings):
    """Yield the mock AWS and a harness whose findings table contains `items`."""
    with simulate_aws() as mock_aws, create_harness(**settings) as harness:
        stack = harness.simulated_stack
        for item in items:
            stack.clients.dynamodb.put_item(TableName=stack.table_name, Item=item)
        harness.now = SCAN_TIME
        yield mock_aws, harness
        assert harness.errors == []


def restore_hub(*kinds):
    return restore_stack(select_items("2935faa", *kinds), **HUB_SETTINGS)


def scan_bodies(harness, kind):
    stack = harness.simulated_stack
    items = stack.clients.dynamodb.scan(TableName=stack.table_name)["Items"]
    return [parse_item_body(item) for item in items if get_item_kind(item) == kind]


def run_job(harness, job):
    harness.simulated_stack.enqueue_event(job)
    harness.drain_queue_and_notify()


def get_spoke_account(harness, account_id):
    [account] = [body for body in scan_bodies(harness, "ACCOUNT") if body["id"] == account_id]
    return account


@pytest.mark.parametrize("release", RELEASES)
def test_item_bodies_round_trip(release):
    for item in load_stored_items(release):
        if (kind := get_item_kind(item)) not in EVIDENCE_KINDS:
            assert_round_trip(parse_item_body(item), kind)
        elif "shared" not in item:  # an item that points to shared evidence has no body
            stored = parse_item_body(item)
            assert json.loads(encode_evidence(decode_evidence(json.dumps(stored)))) == stored


@pytest.mark.parametrize("kind", TYPES_BY_KIND)
def test_every_stored_field_round_trips(kind):
    assert_round_trip(load_stored_json("2935faa", "all-fields.json")[kind], kind)


@pytest.mark.parametrize("release", RELEASES)
def test_store_finds_incidents_mutes_and_evidence(release):
    incident_bodies = list(map(parse_item_body, select_items(release, "INCIDENT")))
    with restore_stack(load_stored_items(release)) as (_, harness):
        store, mutes = harness.store, []
        tracked_incidents = {incident.id: incident for incident in store.iter_tracked_incidents()}
        assert len(tracked_incidents) == len(incident_bodies)
        for body in incident_bodies:
            incident = tracked_incidents[body["id"]]
            assert drop_added_fields(json.loads(msgspec.json.encode(incident)), body) == body
            assert store.find_incident_by_id(incident.id) == incident
            assert store.find_latest_incident(incident.table) == incident
            mutes += store.list_mutes(incident.table)
        [finding] = diagnose_table(store.load_evidence(harness.get_latest_incident()))

    assert (finding.cause, finding.index, finding.direction) == ("autoscaling_at_max", "by-status", "write")
    mute_bodies = list(map(parse_item_body, select_items(release, "MUTE")))
    assert drop_added_fields(json.loads(msgspec.json.encode(mutes)), mute_bodies) == mute_bodies


def test_store_loads_history_page():
    [page] = map(parse_item_body, select_items("2935faa", "HISTORY"))
    with restore_hub("INCIDENT", "HISTORY") as (_, harness):
        incident = harness.get_latest_incident("inventory")
        complete_incident = harness.store.load_history(incident)
    recent, complete = (json.loads(msgspec.json.encode(value)) for value in (incident, complete_incident))
    assert len(page["tellings"]) == 3
    assert complete["tellings"] == page["tellings"] + recent["tellings"]


def test_store_loads_evidence_shared_by_episodes():
    with restore_hub("INCIDENT", "EPISODE", "SHARED") as (_, harness):
        incident = harness.store.find_latest_incident(TableRef(SPOKE_ACCOUNT, "us-east-2", "sessions"))
        first, second = (harness.store.load_evidence(incident, number) for number in (1, 2))
    assert first == second
    assert {finding.direction for finding in diagnose_table(first)} == {"read", "write"}


def test_notify_delivers_pending_messages_and_resumes_deliveries_and_threads():
    with restore_hub("OUTBOX", "TURN") as (_, harness):
        stack = harness.simulated_stack
        stack.clients.sns.create_topic(Name="selftest")
        selftest_queue = stack.subscribe_queue(SELFTEST_TOPIC, "selftest")
        harness.drain_queue_and_notify()
        emails, chat_messages, selftest_messages = (
            stack.receive_notifications(queue) for queue in (None, harness.chat_queue, selftest_queue)
        )
        assert scan_bodies(harness, "OUTBOX") == []

    # Each message's body, by channel and then by incident in order of id.
    stored_messages = sorted(
        map(parse_item_body, select_items("2935faa", "OUTBOX")), key=lambda message: message["incident"]
    )
    bodies = {
        channel: [message["body"] for message in stored_messages if message["channel"] == channel]
        for channel in ("email", "chat", "event", "selftest")
    }
    first_replica_id, orders_id = "20270102-1803-b7141143", "20270102-1804-8fcffad7"

    assert sorted(harness.events, key=lambda event: event["incident"]["id"]) == [
        json.loads(body) for body in bodies["event"]
    ]
    assert [message["Message"] for message in selftest_messages] == bodies["selftest"]

    # The two Regions of the global table share one email.
    emails_by_table = {email["MessageAttributes"]["table"]["Value"]: email for email in emails}
    assert len(emails) == 2 and emails_by_table["orders"]["Message"] == bodies["email"][1]
    regions = json.loads(emails_by_table["sessions"]["MessageAttributes"]["region"]["Value"])
    assert sorted(regions) == ["eu-west-1", "us-east-2"]

    # The first Region's chat message is not sent again, and the second Region's joins its thread.
    thread_ids = [json.loads(message["Message"])["metadata"]["threadId"] for message in chat_messages]
    assert sorted(thread_ids) == [first_replica_id, orders_id]


def test_analyze_job_ends_analysis_failure_and_applies_trigger():
    job = JOBS_BY_TAG["examine"]
    assert_round_trip(job, "examine")
    with restore_hub("INCIDENT") as (mock_aws, harness):
        stored_incident = harness.get_latest_incident("ledger")
        harness.now += timedelta(minutes=1)
        mock_aws.seed_table(SCENARIOS["healthy"], harness.now, "ledger")
        run_job(harness, job)
        incident = harness.get_latest_incident("ledger")
        [mute] = scan_bodies(harness, "MUTE")

    assert stored_incident.analysis_failure.notified_at and incident.analysis_failure is None
    assert (incident.id, incident.causes) == (stored_incident.id, ("decrease_quota",))
    assert incident.rejected_updates[-1].at == SCAN_TIME - timedelta(minutes=1)
    assert (mute["until"], mute["by_alarm"]) == (job["trigger"]["muted_until"], True)


def test_resolve_owner_job_stores_team():
    job = JOBS_BY_TAG["find owner"]
    assert_round_trip(job, "find owner")
    with restore_hub("INCIDENT") as (mock_aws, harness):
        mock_aws.seed_table(SCENARIOS["healthy"], harness.now, "ledger")
        run_job(harness, job)
        assert harness.get_latest_incident("ledger").owner.team == "payments"


def test_sweep_spoke_job_counts_missed_heartbeat():
    job = JOBS_BY_TAG["visit"]
    assert_round_trip(job, "visit")
    with restore_hub("ACCOUNT") as (_, harness):
        stored_spokes = get_spoke_account(harness, SPOKE_ACCOUNT)["spokes"]
        run_job(harness, job)
        spokes = get_spoke_account(harness, SPOKE_ACCOUNT)["spokes"]
    stored_spokes["us-east-2"] |= {"misses": 1, "missed_at": job["overdue_at"]}
    assert drop_added_fields(spokes, stored_spokes) == stored_spokes


def test_failing_spoke_and_pending_account_are_reported_reachable_after_heartbeat():
    with restore_hub("ACCOUNT") as (_, harness):
        run_job(harness, {"job": "check"})
        assert harness.events == []  # the pending account was already reported
        for account, region in (SPOKE_ACCOUNT, "us-west-2"), (PENDING_ACCOUNT, REGION):
            run_job(harness, load_event("spoke/heartbeat", {"account": account, "region": region}))
        assert [(event["change"], event["account"]) for event in harness.events] == [
            ("reachable", SPOKE_ACCOUNT),
            ("reachable", PENDING_ACCOUNT),
        ]


@pytest.mark.parametrize(
    ("release", "dedup_keys"),
    [
        ("1d10534", {}),  # it had no pager
        ("2935faa", dict.fromkeys(("low", "medium", "high"), "20270102-1804-8fcffad7")),
    ],
)
def test_open_incident_continues_to_recovery_and_resolves_page(release, dedup_keys):
    """The items come from the back-pressure scenario, after its index had throttled for 15 minutes."""
    items = [
        item for item in select_items(release, "INCIDENT", *EVIDENCE_KINDS) if "#orders" in item["pk"]["S"]
    ]
    items += [item for item in select_items(release, "OUTBOX") if "-8fcffad7#" in item["sk"]["S"]]
    with restore_stack(items) as (mock_aws, harness):
        stored_incident = harness.get_latest_incident()

        # Demand returns to normal five minutes later.
        demand = {START: 240, -40: 650, -15: 240}
        index_load = ScriptedLoad(demand, capacity={START: 345, -35: 400}, scaling=(100, 400))
        scenario = Scenario(loads={WRITES: ScriptedLoad(demand, capacity=1_500), INDEX_WRITES: index_load})
        evidence = simulate_evidence(
            scenario, stored_incident.opened + timedelta(minutes=20), harness.get_table_ref()
        )
        mock_aws.get_account().load_evidence(evidence)
        harness.now = stored_incident.opened
        harness.advance_minutes(20)
        subjects, incident = harness.receive_subjects(), harness.get_latest_incident()

    # An outage that has no page is paged, with a reminder.
    changes = ["opened", "recovered"] if dedup_keys else ["opened", "reminder", "recovered"]
    assert [subject.split()[0] for subject in subjects] == [*["[high]"] * (len(changes) - 1), "[recovered]"]
    assert [event["change"] for event in harness.events] == changes
    dedup_keys = dedup_keys or dict.fromkeys(harness.events[1]["pager"]["trigger"], incident.id)
    assert "high" in dedup_keys
    assert (incident.id, incident.causes) == (stored_incident.id, stored_incident.causes)
    assert incident.status == "resolved"

    # Settled minutes keep their stored count. Later minutes are counted from the new metrics.
    [stored_episode] = stored_incident.episodes
    settled_minute = to_minute(stored_episode.settled_through) if stored_episode.settled_through else 0
    events_by_minute = evidence.get_metrics(INDEX_WRITES).get_events()
    new_events = sum(events for minute, events in events_by_minute.items() if minute > settled_minute)
    assert incident.throttling.events == stored_episode.settled_events + new_events
    assert incident.throttling.events > stored_incident.throttling.events == stored_episode.events
    assert [episode.events for episode in incident.episodes] == [incident.throttling.events]

    pager = harness.events[-1]["pager"] or {"requests": {}}
    assert {
        threshold: (request["event_action"], request["dedup_key"])
        for threshold, request in pager["requests"].items()
    } == {threshold: ("resolve", key) for threshold, key in dedup_keys.items()}
