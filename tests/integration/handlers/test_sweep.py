"""Tests the sweep handler: table discovery, job queuing and source failures."""

from datetime import timedelta
from unittest import mock

import pytest

from tests.support.stack_harness import raise_client_error
from throttle_doctor.aws.discovery import LIST_METRICS_DELAY, DiscoveryResult
from throttle_doctor.errors import SourceFailed
from throttle_doctor.handlers import sweep
from throttle_doctor.model.scaling import RejectedUpdate


def patch_discovered_tables(*names):
    return mock.patch.object(
        sweep, "find_throttled_tables", return_value=DiscoveryResult(dict.fromkeys(names, 1))
    )


def receive_queued_table_names(harness):
    return [
        job["trigger"]["table"]["name"]
        for job in harness.simulated_stack.receive_notifications(harness.simulated_stack.work_queue_url)
    ]


def test_sweep_queues_nothing_without_throttling(harness):
    harness.simulated_stack.invoke_sweep()
    assert receive_queued_table_names(harness) == []
    assert "DescribeTable" not in {operation for _, operation, _ in harness.calls}


@pytest.mark.parametrize("harness", [{"EXCLUDE_TABLES": "scratch"}], indirect=True)
def test_sweep_queues_each_tracked_or_throttling_table_once(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    with patch_discovered_tables("orders", "users", "scratch", harness.simulated_stack.table_name):
        harness.simulated_stack.invoke_sweep()
    assert receive_queued_table_names(harness) == ["orders", "users"]


def test_sweep_lookback_covers_list_metrics_delay(harness):
    with patch_discovered_tables() as discovery_mock:
        harness.simulated_stack.invoke_sweep()
    _, period, now = discovery_mock.call_args.args
    assert now - period.start > LIST_METRICS_DELAY + timedelta(minutes=5)


def test_sweep_passes_rejected_scaling_update_to_open_incident(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    update = RejectedUpdate(harness.now, "Provisioned throughput decreases are limited", (), True)
    with mock.patch.object(sweep, "find_rejected_updates", return_value={"orders": [update]}):
        harness.advance_minutes(5)
    assert harness.get_latest_incident().rejected_updates == (update,)


def test_sweep_raises_on_source_failure_after_reading_other_sources(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.intercept_call = lambda name, _, call: (
        raise_client_error("AccessDenied", name) if name == "ListMetrics" else call()
    )
    with pytest.raises(SourceFailed, match="not allowed to call ListMetrics"):
        harness.simulated_stack.invoke_sweep()
    assert receive_queued_table_names(harness) == ["orders"]
    assert "DescribeScalingActivities" in {operation for _, operation, _ in harness.calls}


def test_sweep_raises_on_failed_sqs_batch_entry(harness):
    failure_response = {"Failed": [{"Id": "0", "Code": "InternalError"}]}
    harness.intercept_call = lambda name, _, call: failure_response if name == "SendMessageBatch" else call()
    with patch_discovered_tables("orders"), pytest.raises(SourceFailed, match="rejected 1 of 1"):
        harness.simulated_stack.invoke_sweep()


def test_backlog_of_sweep_jobs_causes_one_analysis(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    for _ in range(3):
        harness.now += timedelta(minutes=5)
        harness.prepare_throttling()
        harness.simulated_stack.invoke_sweep()

    def collect_in_one_minute(*args, **kwargs):
        harness.now += timedelta(minutes=1)
        return harness.collect_prepared_evidence(*args, **kwargs)

    with mock.patch(
        "throttle_doctor.handlers.table_analysis.collect_evidence", side_effect=collect_in_one_minute
    ) as collect:
        harness.drain_queue_and_notify()
    assert collect.call_count == 1
