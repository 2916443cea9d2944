"""Tests that cleanup deletes exactly what the selftest created, or reports the resources that remain."""

import math
import signal
from collections import Counter

import pytest
from botocore.exceptions import ReadTimeoutError

from tests.support.stack_harness import raise_client_error
from throttle_doctor.selftest import roles


def add_call_hook(harness, operation, action, max_calls=math.inf):
    """Call `action` with the request parameters before the first `max_calls` calls to `operation`."""
    previous_hook, call_counts = harness.on_call, Counter()

    def handle_call(called_operation, params):
        call_counts[called_operation] += 1
        if called_operation == operation and call_counts[called_operation] <= max_calls:
            action(params)
        return previous_hook(called_operation, params)

    harness.on_call = handle_call


def make_signal_sender(signal_name):
    return lambda _: signal.raise_signal(signal.Signals[signal_name])


def raise_resource_in_use(_):
    raise_client_error("ResourceInUseException", "a call")


def make_access_denier(operation):
    return lambda _: raise_client_error("AccessDeniedException", operation)


@pytest.mark.parametrize(
    ("signal_name", "operation"),
    [
        ("SIGINT", "CreateQueue"),
        ("SIGINT", "CreateTable"),
        ("SIGTERM", "UpdateItem"),
        ("SIGHUP", "DescribeAlarmContributors"),
    ],
)
def test_signal_interrupts_run_and_deletes_resources(selftest_harness, signal_name, operation):
    add_call_hook(selftest_harness, operation, make_signal_sender(signal_name))
    previous_handler = signal.getsignal(signal.Signals[signal_name])
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report["result"], report["broken"]) == (130, "interrupted", [])
    assert (report["left_behind"], selftest_harness.list_remaining_resources()) == ([], [])
    assert signal.getsignal(signal.Signals[signal_name]) == previous_handler


def test_cleanup_ignores_repeated_sigint_while_table_is_creating(selftest_harness):
    add_call_hook(selftest_harness, "CreateTable", make_signal_sender("SIGINT"))
    add_call_hook(selftest_harness, "DeleteTable", make_signal_sender("SIGINT"))
    add_call_hook(selftest_harness, "DeleteTable", raise_resource_in_use, max_calls=20)
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report["left_behind"]) == (130, [])
    assert selftest_harness.list_remaining_resources() == []


def test_cleanup_resolves_page_after_interrupt(selftest_harness):
    add_call_hook(
        selftest_harness,
        "ReceiveMessage",
        lambda params: selftest_harness.pipeline.events and make_signal_sender("SIGINT")(params),
    )
    selftest_harness.run_json_report("--page")
    assert [event["change"] for event in selftest_harness.pipeline.events] == ["opened", "closed"]


def test_cleanup_runs_after_unexpected_exception(selftest_harness, monkeypatch):
    monkeypatch.setattr(roles, "check_roles", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        selftest_harness.run_json_report()
    assert selftest_harness.list_remaining_resources() == []


@pytest.mark.parametrize(
    ("operation", "service", "method"),
    [
        ("CreateQueue", "sqs", "create_queue"),
        ("Subscribe", "sns", "subscribe"),
        ("CreateTable", "dynamodb", "create_table"),
    ],
)
def test_cleanup_deletes_resource_whose_create_response_was_lost(
    selftest_harness, operation, service, method
):
    def drop_response(params):
        getattr(getattr(selftest_harness.clients, service), method)(**params)
        raise ReadTimeoutError(endpoint_url="aws")

    add_call_hook(selftest_harness, operation, drop_response, max_calls=1)
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report["left_behind"]) == (2, [])
    assert selftest_harness.list_remaining_resources() == []


def test_cleanup_keeps_existing_table_with_same_name(selftest_harness):
    add_call_hook(selftest_harness, "CreateTable", raise_resource_in_use)
    report = selftest_harness.run_json_report()
    assert report.exit_code == 2
    assert not {"UpdateItem", "DeleteTable"} & {operation for _, operation, _ in selftest_harness.calls}
    assert selftest_harness.list_remaining_resources() == []


def test_denied_create_is_selftest_error_with_no_undeleted_resources(selftest_harness):
    add_call_hook(selftest_harness, "CreateTable", make_access_denier("CreateTable"))
    add_call_hook(selftest_harness, "DeleteTable", make_access_denier("DeleteTable"))
    report = selftest_harness.run_json_report()
    assert (report.exit_code, report["error"]) == (2, "Not allowed to call CreateTable.")
    assert (report["broken"], report["left_behind"]) == ([], [])
    assert selftest_harness.list_remaining_resources() == []


@pytest.mark.parametrize(
    ("operation", "command"),
    [
        ("Unsubscribe", "aws sns unsubscribe --subscription-arn arn:aws:sns:"),
        ("DeleteQueue", "aws sqs delete-queue --queue-url https://"),
        ("DeleteTable", "aws dynamodb delete-table --table-name throttle-doctor-selftest-"),
    ],
)
def test_cleanup_reports_denied_deletion_with_command_and_continues(selftest_harness, operation, command):
    add_call_hook(selftest_harness, "CreateTable", make_signal_sender("SIGINT"))
    add_call_hook(selftest_harness, operation, make_access_denier(operation))
    result = selftest_harness.invoke_selftest("--yes")
    assert result.exit_code == 3
    assert f": not allowed to call {operation}.\n  {command}" in result.stdout
    assert "has been removed" not in result.stdout
    assert len(selftest_harness.list_remaining_resources()) == 1


def test_cleanup_times_out_when_table_stays_in_use(selftest_harness):
    add_call_hook(selftest_harness, "CreateTable", make_signal_sender("SIGINT"))
    add_call_hook(selftest_harness, "DeleteTable", raise_resource_in_use)
    [table] = selftest_harness.run_json_report()["left_behind"]
    assert table["why"] == "it was still there after 5 minutes"


def test_sweep_closes_incident_that_cleanup_could_not_close(selftest_harness):
    add_call_hook(selftest_harness, "Invoke", make_access_denier("Invoke"))
    [incident] = selftest_harness.run_json_report("--page")["left_behind"]
    assert "incident" in incident["what"]
    selftest_harness.pipeline.advance_minutes(5)
    assert selftest_harness.pipeline.events[-1]["change"] == "closed"
