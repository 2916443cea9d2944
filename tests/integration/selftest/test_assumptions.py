"""Tests that an assumption is confirmed or refuted only by what the run observed."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from botocore.exceptions import ReadTimeoutError

from throttle_doctor.demo.stack import build_contributor_event
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.selftest.assumptions import ASSUMPTIONS
from throttle_doctor.selftest.resources import INDEX_NAME


@pytest.mark.parametrize(("seconds", "expected"), [(180, True), (181, False)])
def test_metrics_assumption_holds_up_to_publishing_delay(seconds, expected):
    _, evaluate = ASSUMPTIONS["metrics-are-prompt"]
    assert evaluate(SimpleNamespace(metric_delay=timedelta(seconds=seconds))) is expected


@pytest.mark.parametrize(
    ("has_contributor", "confirmed", "unobserved"),
    [(True, "index-event", "contributors-allowed"), (False, "contributors-allowed", "index-event")],
)
def test_event_assumption_is_unobserved_when_table_needed_lookup(
    selftest_harness, has_contributor, confirmed, unobserved
):
    def send_index_event(operation, params):
        if operation == "DescribeAlarmContributors":
            event = build_contributor_event(
                selftest_harness.pipeline.get_table_ref(selftest_harness.table_name),
                CapacityScope(INDEX_NAME, WRITE),
                selftest_harness.now,
            )
            event["detail"]["alarmName"] = selftest_harness.resources["IndexWritesAlarm"]
            if not has_contributor:
                del event["detail"]["alarmContributor"]
            selftest_harness.pipeline.simulated_stack.enqueue_event(event)

    def list_index_contributor(operation, params, call):
        labels = {"TableName": selftest_harness.table_name, "GlobalSecondaryIndexName": INDEX_NAME}
        is_contributor_lookup = operation == "DescribeAlarmContributors"
        return {"AlarmContributors": [{"ContributorAttributes": labels}]} if is_contributor_lookup else call()

    selftest_harness.on_call = send_index_event
    selftest_harness.pipeline.intercept_call = list_index_contributor
    report = selftest_harness.run_json_report()
    assert confirmed in report.get_assumption_names("confirmed")
    assert unobserved in report.get_assumption_names("unobserved")


def test_cloudtrail_assumption_is_refuted_by_lookup_timeout(selftest_harness):
    def raise_lookup_timeout(operation, params, call):
        if operation == "LookupEvents":
            raise ReadTimeoutError(endpoint_url="cloudtrail")
        return call()

    selftest_harness.pipeline.intercept_call = raise_lookup_timeout
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report.get_assumption_names("refuted")) == (0, {"trail-is-prompt"})
