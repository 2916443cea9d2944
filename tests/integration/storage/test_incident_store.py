import random
from datetime import timedelta
from unittest import mock

import pytest
from moto import mock_aws
from msgspec.structs import replace

from tests.support.incident_scenario import ORDERS, START, IncidentScenario
from tests.support.stack_harness import raise_client_error
from throttle_doctor.demo.stack import simulate_stack
from throttle_doctor.errors import BadInput
from throttle_doctor.incidents.incident import Incident, IncidentStatus, build_incident_id
from throttle_doctor.incidents.mutes import Mute
from throttle_doctor.model.evidence import ScopeMetrics
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.messages import Channel, Message
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.storage.transactions import WriteConflictError


@pytest.fixture
def mock_stack():
    with mock_aws(), simulate_stack() as mock_stack:
        yield mock_stack


@pytest.fixture
def store(mock_stack):
    return mock_stack.context.store


def make_incident(opened=START, table=ORDERS, **fields):
    return Incident(
        id=build_incident_id(table, opened),
        table=table,
        opened=opened,
        **{"number": 1, "revision": 1} | fields,
    )


def test_save_incident_stores_no_message_on_write_conflict(mock_stack, store):
    store.save_incident(make_incident(), None, [], START)
    message = Message(channel=Channel.EMAIL, body="", incident_id=make_incident().id)
    with pytest.raises(WriteConflictError):
        store.save_incident(make_incident(START + timedelta(minutes=1)), None, [message], START)
    assert mock_stack.context.outbox.is_empty()


def test_save_incident_rejects_reopening_after_next_incident_starts(store):
    first = make_incident()
    store.save_incident(first, None, [], START)
    store.save_incident(make_incident(START + timedelta(hours=2), number=2), first, [], START)
    with pytest.raises(WriteConflictError):
        store.save_incident(replace(first, revision=2), first, [], START)


def test_iter_incidents_active_between_spans_shards_and_months_newest_first(store):
    days = range(0, 70, 7)
    incidents = [
        make_incident(opened, TableRef("1", "r", f"table-{day}"), ended=opened + timedelta(hours=1))
        for day in days
        for opened in [START - timedelta(days=day)]
    ]
    for incident in incidents:
        store.save_incident(incident, None, [], START)
    assert (
        list(store.iter_incidents_active_between(incidents[-2].opened, incidents[1].opened))
        == incidents[1:-1]
    )
    assert [store.find_incident_by_id(incident.id) for incident in incidents] == incidents


def test_save_incident_sets_ttl_only_after_incident_ends(mock_stack, store):
    def get_ttl():
        [item] = mock_stack.clients.dynamodb.scan(TableName=mock_stack.table_name)["Items"]
        return item.get("expires")

    store.save_incident(make_incident(status=IncidentStatus.OPEN), None, [], START)
    assert get_ttl() is None
    store.save_incident(make_incident(status=IncidentStatus.RESOLVED, revision=2), None, [], START)
    assert get_ttl() == {"N": str(int((START + timedelta(days=90)).timestamp()))}


def test_multipart_evidence_round_trips_and_can_be_replaced(mock_stack, store):
    small_evidence, rng = IncidentScenario().build_analysis().evidence, random.Random(1)
    noise = [{minute: float(rng.randrange(10**6)) for minute in range(4320)} for _ in range(42)]
    scopes = tuple(
        ScopeMetrics(CapacityScope(str(index), WRITE), past_throttle_events=past_events)
        for index, past_events in enumerate(noise)
    )
    large_evidence = replace(small_evidence, scope_metrics=scopes)
    store.save_evidence(make_incident(), large_evidence)
    assert mock_stack.clients.dynamodb.scan(TableName=mock_stack.table_name, Select="COUNT")["Count"] > 1
    assert store.load_evidence(make_incident()) == large_evidence

    later_evidence = replace(
        small_evidence, period=replace(small_evidence.period, end=START + timedelta(minutes=1))
    )
    store.save_evidence(make_incident(revision=2), later_evidence)
    store.save_evidence(make_incident(), large_evidence)
    assert store.load_evidence(make_incident()) == later_evidence


def test_load_history_restores_archived_pages(store):
    stored = None
    for revision in range(1, 5):
        incident = replace(stored, revision=revision) if stored else make_incident()
        for number in range(40):
            incident = incident.add_timeline_entry(START, f"{revision}.{number}")
        earlier, stored = stored, store.save_incident(incident, stored, [], START)
    expected = [f"{revision}.{number}" for revision in range(1, 5) for number in range(40)]
    assert store.find_latest_incident(ORDERS) == stored and len(stored.timeline) < 40
    assert [entry.text for entry in store.load_history(stored).timeline] == expected
    assert [entry.text for entry in store.load_history(earlier).timeline] == expected[:120]


def test_newer_format_version_raises_upgrade_error(mock_stack, store):
    store.save_incident(make_incident(), None, [], START)
    dynamodb = mock_stack.clients.dynamodb
    [item] = dynamodb.scan(TableName=mock_stack.table_name)["Items"]
    dynamodb.put_item(TableName=mock_stack.table_name, Item=item | {"format_version": {"N": "2"}})
    with pytest.raises(BadInput, match="upgrade"):
        store.find_latest_incident(ORDERS)


def scan_items(mock_stack):
    return mock_stack.clients.dynamodb.scan(TableName=mock_stack.table_name)["Items"]


def save_incident_with_history(store, opened=START, text="entry"):
    """Store an open incident with one item of each history type."""
    incident = make_incident(opened, status=IncidentStatus.OPEN, analyzed_at=opened)
    for _ in range(60):
        incident = incident.add_timeline_entry(opened, text)
    incident = store.save_incident(incident, None, [], opened)
    store.save_evidence(incident, IncidentScenario().build_analysis().evidence, [None, 1, 2])
    return incident


def save_next_revision(store, incident, now, **fields):
    updated = replace(incident, revision=incident.revision + 1, analyzed_at=now, **fields)
    return store.save_incident(updated, incident, [], now)


@pytest.mark.parametrize(
    ("duration", "is_released_format"),
    [(timedelta(hours=23), False), (timedelta(days=39), False), (timedelta(days=39), True)],
)
def test_history_of_incident_39_days_old_outlives_retention(mock_stack, store, duration, is_released_format):
    incident = save_incident_with_history(store)
    if is_released_format:
        for item in scan_items(mock_stack):
            if item.pop("incident_id", None):
                item["expires"] = {"N": str(int((START + timedelta(days=90)).timestamp()))}
                mock_stack.clients.dynamodb.put_item(TableName=mock_stack.table_name, Item=item)
    ended = START + duration
    incident = save_next_revision(store, incident, ended, status=IncidentStatus.RESOLVED, ended=ended)

    stored_items = scan_items(mock_stack)
    assert len({item["sk"]["S"].split("#")[0] for item in stored_items}) == 5
    for item in stored_items:
        assert 90 <= (int(item["expires"]["N"]) - ended.timestamp()) / 86_400 <= 93
    assert len(store.load_history(incident).timeline) == 60
    assert store.load_evidence(incident, 2) is not None


def test_save_incident_renews_history_while_incident_stays_open(mock_stack, store):
    incident = save_incident_with_history(store)
    for day in range(1, 8):
        now = START + timedelta(days=day)
        incident = save_next_revision(store, incident, now)
        ttls = [int(item["expires"]["N"]) for item in scan_items(mock_stack) if "expires" in item]
        assert min(ttls) >= (now + timedelta(days=91)).timestamp()


def test_save_incident_reads_history_only_once_a_day_and_not_on_first_day(mock_stack, store):
    incident, query_counts = save_incident_with_history(store), []
    with mock.patch.object(store, "_query_by_prefix", return_value=[]) as query:
        for hours in (23, 48, 49):
            incident = save_next_revision(store, incident, START + timedelta(hours=hours))
            query_counts.append(query.call_count)
    assert query_counts == [0, 4, 4]


def test_save_incident_succeeds_if_history_renewal_fails(store):
    incident = save_incident_with_history(store)
    with mock.patch.object(store, "_query_by_prefix", lambda *_: raise_client_error("Throttling", "Query")):
        incident = save_next_revision(store, incident, START + timedelta(days=5))
    assert store.find_latest_incident(ORDERS) == incident


def test_incident_that_reuses_expired_number_ignores_remaining_history(mock_stack, store):
    expired = save_incident_with_history(store, text="expired")
    evidence = store.load_evidence(expired)
    store.save_evidence(replace(expired, revision=9), evidence, [None, 3])
    [item] = (item for item in scan_items(mock_stack) if item["sk"]["S"].startswith("INCIDENT#"))
    mock_stack.clients.dynamodb.delete_item(
        TableName=mock_stack.table_name, Key={"pk": item["pk"], "sk": item["sk"]}
    )
    incident = save_incident_with_history(store, START + timedelta(days=91), text="current")
    assert [entry.text for entry in store.load_history(incident).timeline] == ["current"] * 60
    assert (store.load_evidence(incident), store.load_evidence(incident, 3)) == (evidence, None)


def test_save_mute_stores_mutes_of_different_alarms_apart(store):
    reads, writes = (CapacityScope("by-status", READ),), (CapacityScope(None, WRITE),)
    mutes = [
        Mute(START),
        Mute(START, by_alarm=True),
        Mute(START, by_alarm=True, set_by="search-team", scopes=reads),
        Mute(START, by_alarm=True, set_by="search-team", scopes=writes),
        Mute(START, by_alarm=True, set_by="payments-team", scopes=writes),
    ]
    extended_mutes = [replace(mute, until=START + timedelta(hours=1)) for mute in mutes]
    for mute in (*mutes, *extended_mutes):
        store.save_mute(ORDERS, mute)
    assert set(store.list_mutes(ORDERS)) == set(extended_mutes)
