"""Tests the `selftest` command's confirmation prompt, preconditions and output."""

import re
from unittest import mock

import click
import pytest

from throttle_doctor.cli import selftest

READ_OPERATION_PREFIXES = ("Describe", "List", "Get")


def has_only_read_calls(harness):
    return all(operation.startswith(READ_OPERATION_PREFIXES) for _, operation, _ in harness.calls)


@pytest.fixture
def interactive_terminal(monkeypatch):
    monkeypatch.setattr(selftest, "_can_prompt", lambda: True)


def test_selftest_requires_yes_without_terminal(selftest_harness):
    result = selftest_harness.invoke_selftest(input="y\n")
    assert (result.exit_code, selftest_harness.calls) == (2, [])
    assert "there is no terminal to ask on. Pass --yes." in result.stderr


@pytest.mark.parametrize("answer", ["n\n", "\n"])
def test_selftest_creates_nothing_without_confirmation(selftest_harness, interactive_terminal, answer):
    result = selftest_harness.invoke_selftest("--page", input=answer)
    assert result.exit_code == 2 and has_only_read_calls(selftest_harness)
    assert "Careful: The alert is a real one." in result.stdout


def test_selftest_exits_130_on_interrupt_before_start(selftest_harness, interactive_terminal, monkeypatch):
    monkeypatch.setattr(click, "confirm", mock.Mock(side_effect=click.Abort))
    monkeypatch.setattr(selftest, "inspect_stack", mock.Mock(side_effect=[KeyboardInterrupt, []]))
    assert [selftest_harness.invoke_selftest().exit_code for _ in range(2)] == [130, 130]
    assert has_only_read_calls(selftest_harness)


def test_selftest_output_matches_snapshot(selftest_harness, interactive_terminal, snapshot):
    result = selftest_harness.invoke_selftest(input="y\n")
    assert result.exit_code == 0
    assert "Waiting for the throttle, 1m 00s in." in result.stderr
    normalized_output = re.sub(r"[0-9a-f]{12}(?=,| is)", "RANDOM", result.stdout)
    assert re.sub(r"Incident .*", "Incident ...", normalized_output) == snapshot


def test_selftest_rejects_stack_without_selftest_topic(selftest_harness):
    del selftest_harness.resources["SelftestTopic"]
    result = selftest_harness.invoke_selftest("--yes")
    assert result.exit_code == 2 and has_only_read_calls(selftest_harness)
    assert "older than this command" in result.stderr


@pytest.mark.parametrize(
    ("selftest_harness", "team", "expected_error"),
    [({}, "a\nb", "--team must be a tag's value"), ({"TeamTags": ""}, "a", "TeamTags is empty")],
    indirect=["selftest_harness"],
)
def test_selftest_rejects_team_that_cannot_be_tagged(selftest_harness, team, expected_error):
    result = selftest_harness.invoke_selftest("--yes", "--team", team)
    assert result.exit_code == 2 and expected_error in result.stderr


def build_metric_queries(metric, where=""):
    return [{"Id": "q", "Expression": f'SELECT SUM({metric}) FROM "AWS/DynamoDB" {where} GROUP BY TableName'}]


@pytest.mark.parametrize(
    ("metrics", "options", "is_rejected"),
    [
        (build_metric_queries("WriteThrottleEvents"), [], True),
        (build_metric_queries("ThrottledRequests", "WHERE Operation = 'UpdateItem'"), [], True),
        (build_metric_queries("WriteThrottleEvents"), ["--page"], False),
        (build_metric_queries("ReadThrottleEvents"), [], False),
        (build_metric_queries("WriteThrottleEvents", "WHERE TableName = 'orders'"), [], False),
        (
            build_metric_queries("WriteThrottleEvents", "WHERE tag.team = 'payments'"),
            ["--team", "payments"],
            True,
        ),
        (
            build_metric_queries("WriteThrottleEvents", "WHERE tag.team = 'payments'"),
            ["--team", "search"],
            False,
        ),
        (build_metric_queries("WriteThrottleEvents", "WHERE tag.team = 'payments'"), [], False),
    ],
)
def test_selftest_requires_page_if_load_could_trigger_other_alarm(
    selftest_harness, interactive_terminal, metrics, options, is_rejected
):
    selftest_harness.put_alarm("any-table", metrics, actions=[selftest_harness.resources["HealthTopic"]])
    result = selftest_harness.invoke_selftest(*options, input="n\n")
    assert ("could set off any-table, whose actions may page" in result.stderr) == is_rejected


@pytest.mark.parametrize("child", ["the stack's own", "storage"])
@pytest.mark.parametrize("actions", ["AlarmActions", "OKActions"])
def test_selftest_detects_ancestor_composite_alarm_with_actions(selftest_harness, child, actions):
    stack_alarm = selftest_harness.resources["TableWritesAlarm"]
    rule = f"ALARM({child if child == 'storage' else stack_alarm})"
    composites = [
        {"AlarmName": "all", "AlarmRule": rule, "ActionsEnabled": True, actions: ["sns"]},
        {"AlarmName": "storage", "AlarmRule": f"ALARM({stack_alarm}) OR ALARM(all)"},
    ]

    def add_composite_alarms(operation, params):
        if operation == "DescribeAlarms" and "AlarmTypes" in params:
            return selftest_harness.clients.cloudwatch.describe_alarms() | {"CompositeAlarms": composites}
        return None

    selftest_harness.on_call = add_composite_alarms
    assert "could set off all, whose" in selftest_harness.invoke_selftest("--yes").stderr
