"""Tests the analyze handler, from trigger to stored incident, with stubbed evidence collection."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest

from tests.support.event_samples import ACCOUNT as SAMPLE_ACCOUNT
from tests.support.event_samples import list_event_names, load_event
from tests.support.incident_scenario import make_rejection_finding
from tests.support.stack_harness import patch_remaining_seconds, raise_client_error
from throttle_doctor.errors import BadInput, SourceFailed, TableNotFound
from throttle_doctor.incidents.incident import IncidentStatus
from throttle_doctor.model.level import Level

OPENING_SUBJECT = "[medium] orders: writes throttled, the table needs more capacity"


def load_sample_for_own_account(harness, name):
    return json.loads(json.dumps(load_event(name)).replace(SAMPLE_ACCOUNT, harness.get_table_ref().account))


def patch_collection_failure(error):
    return mock.patch("throttle_doctor.handlers.table_analysis.collect_evidence", side_effect=error)


def test_single_alarm_is_notified_on_first_notify_run(harness):
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.drain_queue_and_notify()
    assert harness.receive_subjects() == [OPENING_SUBJECT]


def test_sweep_tracks_incident_until_recovery(harness):
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.advance_minutes(15)
    assert harness.receive_subjects() == [
        OPENING_SUBJECT,
        "[recovered] orders: throttling stopped after 5 minutes",
    ]
    assert (list(harness.store.iter_tracked_incidents()), harness.errors) == ([], [])


def test_analyze_deduplicates_100_concurrent_reordered_triggers(harness):
    alarm, rng = harness.prepare_throttling(), random.Random(1)
    # Give each analysis a random time. The range crosses a minute boundary, since the minute is part of the
    # incident ID.
    harness.context.now = lambda: harness.now + timedelta(seconds=rng.uniform(0, 90))

    def deliver_trigger(index):
        event = alarm if index % 2 else {"table": "orders"}
        record = {"eventSource": "aws:sqs", "messageId": "m", "body": json.dumps(event)}
        failures = (
            harness.simulated_stack.invoke_analyze({"Records": [record]})["batchItemFailures"]
            for _ in range(5)
        )
        assert [] in failures  # within the queue's maxReceiveCount of 5
        harness.simulated_stack.invoke_notify()

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(deliver_trigger, range(100)))
    assert len(list(harness.store.iter_table_incidents(harness.get_table_ref()))) == 1
    assert harness.receive_subjects() == [OPENING_SUBJECT]
    assert [event["change"] for event in harness.events] == ["opened"]


def test_analyze_discards_result_superseded_during_collection(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.now += timedelta(minutes=1)

    def collect_during_concurrent_analysis(*args, **kwargs):
        evidence = harness.collect_prepared_evidence(*args, **kwargs)
        with mock.patch(
            "throttle_doctor.handlers.table_analysis.collect_evidence", harness.collect_prepared_evidence
        ):
            harness.now += timedelta(minutes=1)
            harness.simulated_stack.invoke_analyze(harness.prepare_throttling(minutes=1, cause="hot_key"))
        return evidence

    with mock.patch(
        "throttle_doctor.handlers.table_analysis.collect_evidence", collect_during_concurrent_analysis
    ):
        harness.simulated_stack.invoke_analyze(harness.build_alarm())
    assert (harness.get_latest_incident().analyzed_at, harness.get_latest_incident().findings[0].cause) == (
        harness.now,
        "hot_key",
    )
    assert harness.store.load_evidence(harness.get_latest_incident()).period.end == harness.now


def test_simultaneous_alarms_cause_one_analysis(harness):
    alarm = harness.prepare_throttling()
    with mock.patch(
        "throttle_doctor.handlers.table_analysis.collect_evidence", wraps=harness.collect_prepared_evidence
    ) as collect:
        for _ in range(4):
            harness.simulated_stack.enqueue_event(alarm)
        harness.drain_queue_and_notify()
    assert collect.call_count == 1


def test_alarm_that_precedes_its_metrics_is_reanalyzed(harness):
    harness.simulated_stack.enqueue_event(harness.build_alarm())
    harness.drain_queue_and_notify()
    assert harness.get_latest_incident() is None
    harness.prepare_throttling()
    harness.advance_minutes(1)
    assert harness.receive_subjects() == [OPENING_SUBJECT]


def test_early_finding_is_not_notified_until_next_analysis(harness):
    harness.simulated_stack.enqueue_event(
        harness.prepare_throttling(minutes=1, early=True, cause="unexplained")
    )
    harness.drain_queue_and_notify()
    assert harness.receive_subjects() == []
    harness.prepare_throttling(minutes=1)
    harness.advance_minutes(1)
    assert harness.receive_subjects() == [OPENING_SUBJECT]


def test_reanalysis_attempts_are_bounded(harness):
    with mock.patch(
        "throttle_doctor.handlers.table_analysis.collect_evidence", wraps=harness.collect_prepared_evidence
    ) as collect:
        harness.simulated_stack.enqueue_event(harness.build_alarm())
        harness.advance_minutes(10)
    assert collect.call_count == 5


def test_analysis_failure_is_notified_with_table_name(harness):
    with patch_collection_failure(
        SourceFailed("Cannot describe table orders: not allowed to call DescribeTable.")
    ):
        harness.simulated_stack.enqueue_event(harness.prepare_throttling())
        harness.advance_minutes(7)
    [email] = harness.simulated_stack.receive_notifications()
    assert email["Subject"] == "[medium] orders: may be throttling, and cannot be examined"
    assert "not allowed to call DescribeTable" in email["Message"]
    harness.prepare_throttling()
    harness.advance_minutes(3)
    assert harness.receive_subjects() == [OPENING_SUBJECT]


def test_alarm_without_metric_data_is_notified_as_analysis_failure(harness):
    harness.prepare_throttling(minutes=0)
    harness.scenarios["orders"].published_until = harness.now - timedelta(days=1)
    harness.simulated_stack.enqueue_event(harness.build_alarm())
    harness.advance_minutes(12)
    assert harness.receive_subjects() == ["[medium] orders: may be throttling, and cannot be examined"]


def test_unexpected_error_is_notified_and_event_is_dead_lettered(harness):
    with patch_collection_failure(KeyError("secret")):
        harness.simulated_stack.enqueue_event(harness.build_alarm())
        harness.advance_minutes(7)
    [email] = harness.simulated_stack.receive_notifications()
    assert "KeyError" in email["Message"] and "secret" not in email["Message"]
    assert harness.simulated_stack.receive_notifications(harness.failure_queue) == [
        harness.build_alarm() | {"time": mock.ANY}
    ]


def test_metrics_failure_keeps_incident_open(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    with patch_collection_failure(SourceFailed("Cannot read the metrics.")):
        harness.advance_minutes(30)
    assert harness.get_latest_incident().status is IncidentStatus.OPEN


def test_table_deletion_closes_incident(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    with patch_collection_failure(TableNotFound("There is no table named orders.")):
        harness.advance_minutes(5)
        assert (
            harness.simulated_stack.invoke_analyze(harness.build_alarm())["examined"][0]["result"]
            == "no such table"
        )
    assert harness.receive_subjects() == [OPENING_SUBJECT, "[closed] orders: the table no longer exists"]


def test_incident_recovers_after_index_deletion(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(index="by-status"))
    harness.advance_minutes(15)
    assert (
        "Index by-status has been deleted." in harness.simulated_stack.receive_notifications()[-1]["Message"]
    )


def test_rejected_update_after_recovery_preserves_throttling_evidence(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.advance_minutes(10)
    evidence = harness.store.load_evidence(harness.get_latest_incident())
    harness.now += timedelta(minutes=40)
    harness.scenarios["orders"].rejections.append(
        make_rejection_finding(harness.now, table=harness.get_table_ref())
    )
    harness.simulated_stack.invoke_analyze({"table": "orders"})
    assert [finding.cause for finding in harness.get_latest_incident().findings] == [
        "under_provisioned",
        "decrease_quota",
    ]
    assert harness.store.load_evidence(harness.get_latest_incident()) == evidence


def test_rejected_update_at_recovery_is_included_in_recovery_message(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.advance_minutes(9)
    harness.scenarios["orders"].rejections.append(
        make_rejection_finding(harness.now, table=harness.get_table_ref(), headline="it was refused")
    )
    harness.advance_minutes(30)
    _, recovery = harness.simulated_stack.receive_notifications()
    assert recovery["Subject"].startswith("[recovered]") and "it was refused" in recovery["Message"]
    assert [summary["direction"] for summary in harness.events[-1]["recovery"]] == ["write"]


def test_rejected_update_from_cloudtrail_is_passed_to_later_analyses(harness):
    harness.prepare_throttling()
    harness.simulated_stack.invoke_analyze(load_sample_for_own_account(harness, "update-table-increase"))
    with mock.patch(
        "throttle_doctor.handlers.table_analysis.collect_evidence", wraps=harness.collect_prepared_evidence
    ) as collect:
        harness.advance_minutes(5)
    [rejected_update] = collect.call_args.kwargs["rejected_updates"]
    assert rejected_update.requested


def test_rejected_update_is_analyzed_despite_recent_analysis(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.simulated_stack.enqueue_event(load_sample_for_own_account(harness, "update-table-increase"))
    harness.drain_queue_and_notify()
    assert harness.get_latest_incident().rejected_updates


def test_rejected_update_is_reanalyzed_when_analysis_is_superseded(harness):
    harness.now += timedelta(seconds=5)
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.now -= timedelta(seconds=5)
    harness.simulated_stack.invoke_analyze(load_sample_for_own_account(harness, "update-table-increase"))
    assert not harness.get_latest_incident().rejected_updates
    harness.advance_minutes(1)
    assert harness.get_latest_incident().rejected_updates


def test_analyze_returns_record_to_queue_near_timeout(harness):
    bodies = {name: json.dumps(harness.prepare_throttling(name)) for name in ("orders", "users")}
    records = [{"eventSource": "aws:sqs", "messageId": name, "body": body} for name, body in bodies.items()]
    with patch_remaining_seconds(120, 20):
        response = harness.simulated_stack.invoke_analyze({"Records": records})
    assert response == {"batchItemFailures": [{"itemIdentifier": "users"}]}
    assert harness.get_latest_incident("orders") and not harness.get_latest_incident("users")


@pytest.mark.parametrize("harness", [{"MIN_SEVERITY": "high"}], indirect=True)
def test_min_severity_setting_filters_notifications(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling("users"))
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(severity=Level.HIGH))
    harness.drain_queue_and_notify()
    assert harness.receive_subjects() == [OPENING_SUBJECT.replace("medium", "high")]


def test_invalid_record_does_not_block_batch(harness):
    malformed = harness.build_alarm() | {"detail": {"state": 1}}
    bodies = [
        "not JSON",
        json.dumps(malformed),
        json.dumps(harness.prepare_throttling()),
        '{"unrelated": true}',
    ]
    records = [
        {"eventSource": "aws:sqs", "messageId": str(index), "body": body} for index, body in enumerate(bodies)
    ]
    response = harness.simulated_stack.invoke_analyze({"Records": records})
    assert response == {"batchItemFailures": [{"itemIdentifier": "0"}, {"itemIdentifier": "1"}]}
    assert harness.get_latest_incident().status is IncidentStatus.OPEN


def test_direct_invocation_rejects_malformed_event(harness):
    with pytest.raises(BadInput, match="not a valid table name"):
        harness.simulated_stack.invoke_analyze({"table": "no spaces"})


def test_failed_direct_invocation_is_retried_from_queue(harness):
    harness.simulated_stack.enqueue_event(
        {"requestContext": {"condition": "RetriesExhausted"}, "requestPayload": harness.prepare_throttling()}
    )
    harness.drain_queue_and_notify()
    assert harness.receive_subjects() == [OPENING_SUBJECT]


def test_unrelated_events_make_no_aws_calls(harness):
    for name in list_event_names("ignored"):
        assert harness.simulated_stack.invoke_analyze(load_sample_for_own_account(harness, name)) == {
            "queued": 0,
            "examined": [],
        }
    assert harness.calls == []


def test_multi_table_alarm_queues_job_per_table(harness):
    response = harness.simulated_stack.invoke_analyze(load_sample_for_own_account(harness, "alarm-math"))
    with mock.patch(
        "throttle_doctor.handlers.table_analysis.collect_evidence", wraps=harness.collect_prepared_evidence
    ) as collect:
        harness.drain_queue_and_notify()
    assert response["queued"] == len({call.args[1] for call in collect.call_args_list}) > 1


def test_analyze_ignores_table_in_other_account(harness):
    harness.prepare_throttling()
    assert (
        harness.simulated_stack.invoke_analyze(load_event("alarm-contributor"))["examined"][0]["result"]
        == "not watched"
    )


@pytest.mark.parametrize(
    "harness", [{"INCLUDE_TABLES": "prod-*, orders", "EXCLUDE_TABLES": "*-tmp"}], indirect=True
)
def test_include_and_exclude_patterns_filter_tables(harness):
    names = ["orders", "prod-users", "prod-tmp", "dev-users", "prod-ThrottleDoctorFindings-1AB"]
    for name in names:
        harness.simulated_stack.invoke_analyze(harness.prepare_throttling(name))
    assert [name for name in names if harness.get_latest_incident(name)] == ["orders", "prod-users"]


def test_analyze_writes_nothing_for_findings_table_alarm(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(harness.simulated_stack.table_name))
    assert {operation for _, operation, _ in harness.calls} == {"Query"}


def test_alarm_mute_window_applies_to_sweep_until_expiry(harness):
    alarm = harness.prepare_throttling()
    alarm["detail"]["muteDetail"] = {"muteWindowEnd": (harness.now + timedelta(minutes=7)).isoformat()}
    harness.simulated_stack.enqueue_event(alarm)
    harness.advance_minutes(9)
    assert (harness.receive_subjects(), harness.get_latest_incident().status) == ([], IncidentStatus.OPEN)
    harness.prepare_throttling()
    harness.advance_minutes(1)
    assert harness.receive_subjects() == [OPENING_SUBJECT]


def test_evidence_write_failure_does_not_block_alert(harness):
    harness.intercept_call = lambda operation, _, call: (
        raise_client_error("ValidationException", operation) if operation == "PutItem" else call()
    )
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.drain_queue_and_notify()
    assert harness.receive_subjects() == [OPENING_SUBJECT]
