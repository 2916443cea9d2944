"""Tests the steps from the first write to the delivered alert, and which step is reported for each fault."""

from datetime import timedelta

import pytest

from tests.support.stack_harness import raise_client_error
from throttle_doctor.selftest.steps import STEPS, compute_max_duration


def with_parameters(**parameters):
    return pytest.mark.parametrize("selftest_harness", [parameters], indirect=True)


def inject_function_error(harness, failing_operation, error_code):
    def intercept_call(operation, params, call):
        return raise_client_error(error_code, operation) if operation == failing_operation else call()

    harness.pipeline.intercept_call = intercept_call


def test_healthy_stack_passes_with_timed_steps_and_never_notifies(selftest_harness):
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report["result"], report["broken"]) == (0, "passed", [])
    assert {check["status"] for check in report["checks"]} == {"passed"}
    seconds_by_step = {
        check["name"]: check["seconds"] for check in report["checks"] if check["seconds"] is not None
    }
    assert list(seconds_by_step) == [step.name for step in STEPS]
    assert report.get_assumption_names("unobserved") == {
        "index-event",
        "contributors-allowed",
        "triggered-rules",
    }
    assert report.get_assumption_names("refuted") == set()
    assert 60 <= report["seconds_to_alert"] <= 240
    assert selftest_harness.list_remaining_resources() == []

    pipeline = selftest_harness.pipeline
    pipeline.advance_minutes(11)  # the sweep still sees the table's series
    assert (pipeline.receive_subjects(), pipeline.events, pipeline.errors) == ([], [], [])
    assert selftest_harness.list_remaining_resources() == []


def test_page_option_sends_alert_and_close_to_subscribers(selftest_harness):
    report = selftest_harness.run_json_report("--page")
    assert report.exit_code == 0
    assert report["table"].startswith("throttle-doctor-selftest-page-")
    assert [event["change"] for event in selftest_harness.pipeline.events] == ["opened", "closed"]
    subjects = selftest_harness.pipeline.receive_subjects()
    assert [subject.split()[0] for subject in subjects] == ["[high]", "[closed]"]
    assert not selftest_harness.pipeline.get_latest_incident(report["table"]).is_tracked


def test_team_option_routes_alert_to_team_subscription(selftest_harness):
    simulated = selftest_harness.pipeline.simulated_stack
    team_queue = simulated.subscribe_queue(
        simulated.topic_arn, "payments", FilterPolicy='{"team": ["payments"]}'
    )
    selftest_harness.run_json_report("--page", "--team", "payments")
    assert len(simulated.receive_notifications(team_queue)) == 2


@with_parameters(MinSeverity="high")
def test_load_reaches_highest_min_severity(selftest_harness):
    assert selftest_harness.run_json_report().exit_code == 0


@with_parameters(SpokeAccounts="444455556666")
def test_hub_selftest_warns_that_only_own_account_is_tested(selftest_harness):
    report = selftest_harness.run_json_report()
    assert report.exit_code == 0
    assert "Only the hub's own account" in report.get_check_details("scope")
    assert "triggered-rules" in report.get_assumption_names("confirmed")


@pytest.mark.parametrize(
    "selftest_harness", [{"CreateAlarms": "false"}, {"AlarmThreshold": "101"}], indirect=True
)
def test_alarm_step_is_skipped_when_load_cannot_trigger_alarm(selftest_harness):
    selftest_harness.is_alarm_working = False
    report = selftest_harness.run_json_report()
    assert report.exit_code == 0
    assert report.get_check_statuses("alarm") == report.get_check_statuses("trigger") == ["skipped"]
    assert "alarm-sees-new-table" in report.get_assumption_names("unobserved")


@with_parameters(AlarmThreshold="100")
def test_alarm_step_runs_when_threshold_is_reachable(selftest_harness):
    assert selftest_harness.run_json_report().get_check_statuses("alarm") == ["passed"]


def test_throttle_step_fails_and_load_stops_when_all_writes_succeed(selftest_harness):
    selftest_harness.accepted_units_per_second = 1000
    started_at = selftest_harness.now
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report["broken"]) == (1, ["throttle"])
    assert report.get_assumption_names("refuted") == {"load-throttles"}
    assert selftest_harness.last_write_at - started_at <= timedelta(minutes=4)


def test_alarm_step_fails_even_if_sweep_sends_alert(selftest_harness):
    selftest_harness.is_alarm_working = False
    report = selftest_harness.run_json_report()
    assert (report["broken"], report.get_check_statuses("message")) == (["alarm"], ["passed"])
    assert report.get_assumption_names("refuted") == {"alarm-sees-new-table"}


def test_trigger_step_fails_when_rule_delivers_nothing(selftest_harness):
    selftest_harness.is_rule_delivering = False
    report = selftest_harness.run_json_report()
    assert report["broken"] == ["trigger"]
    assert "The rule throttle-doctor-ThrottleAlarmRule-1 did not bring" in report.get_check_details("trigger")


def test_trigger_step_distinguishes_unread_queue_from_broken_rule(selftest_harness):
    selftest_harness.pipeline.simulated_stack.process_batch = lambda: False
    started_at = selftest_harness.now
    report = selftest_harness.run_json_report()
    assert report["broken"] == ["trigger", "finding"]
    assert "event source mapping" in report.get_check_details("trigger")
    assert selftest_harness.now - started_at < compute_max_duration()


def test_role_check_fails_immediately_on_access_denial(selftest_harness):
    inject_function_error(selftest_harness, "GetMetricData", "AccessDenied")
    started_at = selftest_harness.now
    report = selftest_harness.run_json_report()
    assert report["broken"] == ["role"]
    assert "AnalyzeRole is not allowed to call GetMetricData." in report.get_check_details("role")
    assert report.get_assumption_names("refuted") == {"roles-suffice"}
    assert selftest_harness.now - started_at < timedelta(minutes=4)
    assert selftest_harness.list_remaining_resources() == []


@pytest.mark.parametrize("operation", ["DescribeScalableTargets", "LookupEvents", "ListTagsOfResource"])
def test_role_check_fails_on_denied_optional_source(selftest_harness, operation):
    inject_function_error(selftest_harness, operation, "AccessDeniedException")
    report = selftest_harness.run_json_report()
    assert (report["broken"], report.get_check_statuses("message")) == (["role"], ["passed"])
    assert f"AnalyzeRole is not allowed to call {operation}." in report.get_check_details("role")


def test_role_check_warns_on_other_source_error_and_confirms_nothing(selftest_harness):
    inject_function_error(selftest_harness, "LookupEvents", "ThrottlingException")
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report.get_check_statuses("role")) == (0, ["warning"])
    assert {"trail-is-prompt", "roles-suffice"} <= report.get_assumption_names("unobserved")


def test_finding_step_fails_with_analysis_error(selftest_harness):
    inject_function_error(selftest_harness, "GetMetricData", "InternalFailure")
    report = selftest_harness.run_json_report()
    assert report["broken"] == ["finding"]
    assert "GetMetricData failed (InternalFailure)" in report.get_check_details("finding")


def test_message_step_fails_with_logged_error_after_load_stops(selftest_harness):
    inject_function_error(selftest_harness, "Publish", "KMSDisabled")
    report = selftest_harness.run_json_report()
    assert report["broken"] == ["message"]
    assert "KMSDisabled" in report.get_check_details("message")
    [unsent] = report["left_behind"]
    assert "will send to nobody" in unsent["what"]
    assert report.exit_code == 1  # not 3, because the user has nothing to delete
    assert selftest_harness.now - selftest_harness.last_write_at > timedelta(minutes=8)


def test_message_step_ignores_alert_for_other_table(selftest_harness):
    selftest_harness.pipeline.simulated_stack.invoke_notify = lambda: None

    def publish_unrelated_alert(operation, params):
        if operation == "CreateTable":
            attributes = {"table": "orders", "change": "opened"}
            selftest_harness.clients.sns.publish(
                TopicArn=selftest_harness.resources["SelftestTopic"],
                Message="orders",
                MessageAttributes={
                    name: {"DataType": "String", "StringValue": value} for name, value in attributes.items()
                },
            )

    selftest_harness.on_call = publish_unrelated_alert
    assert selftest_harness.run_json_report()["broken"] == ["message"]


@pytest.mark.parametrize(("failure_count", "result"), [(6, "passed"), (7, "error")])
def test_selftest_tolerates_limited_poll_failures_without_failing_a_check(
    selftest_harness, failure_count, result
):
    remaining_failures = iter(range(failure_count))

    def fail_log_reads(operation, params):
        if operation == "FilterLogEvents" and next(remaining_failures, None) is not None:
            raise_client_error("ServiceUnavailableException", operation, 503)

    selftest_harness.on_call = fail_log_reads
    report = selftest_harness.run_json_report()
    assert (report["result"], report["broken"]) == (result, [])
    assert selftest_harness.list_remaining_resources() == []
