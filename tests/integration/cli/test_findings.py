import csv
import gzip
import json
import re
import shlex
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import jmespath
import pytest
from click.testing import CliRunner

from tests.support.cli_runner import run_findings
from tests.support.paths import ROOT
from tests.support.stack_harness import create_harness
from tests.support.stack_lookup import stub_stack_lookup
from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.model import serialization
from throttle_doctor.model.level import Level

FINDINGS_DOC_PATH = ROOT / "docs/findings.md"


@contextmanager
def simulate_deployed_stack():
    with (
        simulate_aws(),
        create_harness() as harness,
        harness.stub_collection(),
        stub_stack_lookup(harness.simulated_stack.table_name),
    ):
        yield harness


def store_history(harness):
    """`orders` recovered 20 days ago and is throttling again. `-users` has been open for 10 days."""
    today = datetime.now(UTC) - timedelta(minutes=1)
    harness.now = today - timedelta(days=20)
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.now += timedelta(minutes=15)
    harness.simulated_stack.invoke_analyze({"table": "orders"})
    harness.now = today - timedelta(days=10)
    harness.simulated_stack.invoke_analyze(
        harness.prepare_throttling("-users", cause="hot_key", severity=Level.HIGH)
    )
    harness.now = today
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling())
    harness.simulated_stack.invoke_notify()
    harness.receive_subjects()


@pytest.fixture
def harness():
    with simulate_deployed_stack() as harness:
        yield harness


class TestReadOnlyCommands:
    """These tests share one stack, so they must not change it."""

    @pytest.fixture(scope="class")
    @classmethod
    def harness(cls):
        with simulate_deployed_stack() as harness:
            store_history(harness)
            yield harness

    @pytest.mark.parametrize(
        ("arguments", "expected"),
        [
            ("", ["orders open", "-users open"]),
            ("--since 30d", ["orders open", "-users open", "orders resolved"]),
            ("--since 1h", ["orders open", "-users open"]),
            ("--since 30d --limit 2", ["orders open", "-users open"]),
            ("--open --since 30d", ["orders open", "-users open"]),
            ("--table orders", ["orders open", "orders resolved"]),
            ("--table arn:aws:dynamodb:eu-west-1:123456789012:table/-users", ["-users open"]),
            ("--cause Hot-Key", ["-users open"]),
            ("--severity HIGH", ["-users open"]),
            ("--table payments", []),
            ("--account 123456789012 --table-region eu-west-1", ["orders open", "-users open"]),
            ("--account 444455556666", []),
            ("--table orders --table-region us-east-2", []),
        ],
    )
    def test_list_filters_incidents(self, harness, arguments, expected):
        rows = json.loads(run_findings("list", "--json", *arguments.split()).stdout)["incidents"]
        assert [f"{row['table']} {row['status']}" for row in rows] == expected

    def test_list_command_suggested_by_diagnose_finds_old_incident(self, harness):
        at = (harness.now - timedelta(days=20, minutes=3)).isoformat()
        error_output = CliRunner().invoke(main, ["diagnose", "orders", "--at", at]).stderr
        arguments = shlex.split(error_output.partition("throttle-doctor findings")[2])
        [incident] = json.loads(run_findings(*arguments, "--json").stdout)["incidents"]
        assert (harness.now - datetime.fromisoformat(incident["opened"])).days == 20

    def test_list_rejects_unknown_cause(self, harness):
        assert "hot_key" in run_findings("list", "--cause", "hotkey", expected_exit_status=2).stderr

    def test_show_writes_html_report(self, harness, tmp_path):
        run_findings("show", "orders", "--html", tmp_path / "report.html")
        assert harness.get_latest_incident().findings[0].headline in (tmp_path / "report.html").read_text()

    def test_list_prints_complete_ids(self, harness):
        header, first, _ = run_findings("list").stdout.splitlines()
        assert header.startswith("ID ")
        assert first.split() == [
            harness.get_latest_incident().id,
            "open",
            "medium",
            "orders",
            "under_provisioned",
            "500",
            "5",
            "minutes",
            "(not",
            "read)",
        ]

    def test_list_csv_escapes_spreadsheet_formulas(self, harness):
        rows = csv.DictReader(run_findings("list", "--csv").stdout.splitlines())
        assert [(row["table"], row["causes"]) for row in rows] == [
            ("orders", "under_provisioned"),
            ("'-users", "hot_key"),
        ]

    def test_show_resolves_table_to_latest_incident(self, harness):
        assert (
            json.loads(run_findings("show", "orders", "--json").stdout)["incident"]["id"]
            == harness.get_latest_incident().id
        )

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ("list --stack other", "no stack named other in eu-west-1"),
            ("show 20270102-1434-3fa9c1d2", "No incident is stored"),
            ("show or", "not a table's name or ARN"),
            ("list --json --csv", "Choose one"),
            ("list --since soon", "not a length of time"),
            ("list --since 999999w", "at most 3650d"),
            ("mute orders", "Give one of"),
            ("mute orders --until 2020-01-01", "must end in the future"),
        ],
    )
    def test_findings_reports_invalid_arguments(self, harness, arguments, message):
        assert message in run_findings(*arguments.split(), expected_exit_status=2).stderr


def test_show_command_from_email_prints_timeline_and_saves_evidence(harness, tmp_path):
    harness.simulated_stack.enqueue_event(harness.prepare_throttling())
    harness.drain_queue_and_notify()
    [message] = harness.simulated_stack.receive_notifications()
    arguments = shlex.split(message["Message"].partition("\n  throttle-doctor findings ")[2])
    output = run_findings(*arguments, "--save", tmp_path / "evidence.json").stdout
    assert "14:00  Opened: throttled from 13:55 UTC." in output
    assert "Writes are being refused." in output
    [evidence] = serialization.decode_evidence((tmp_path / "evidence.json").read_bytes())
    assert sum(sum(scope.get_events().values()) for scope in evidence.scope_metrics) == 500


def analyze_throttling(harness, severity, minutes_later):
    """Throttle `orders` for a minute, and return the subjects of the resulting emails."""
    harness.now += timedelta(minutes=minutes_later)
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(minutes=1, severity=severity))
    harness.drain_queue_and_notify()
    return harness.receive_subjects()


def test_mute_set_in_advance_suppresses_notifications_until_turned_off(harness):
    harness.now = datetime.now(UTC)
    assert "is muted until" in run_findings("mute", "orders", "--for", "2h").stdout
    assert analyze_throttling(harness, Level.HIGH, minutes_later=2) == []
    assert "Muted until" in run_findings("show", "orders").stdout

    run_findings("mute", "orders", "--off")
    assert analyze_throttling(harness, Level.HIGH, minutes_later=3)[0].startswith("[high] orders")


@pytest.mark.parametrize("by_id", [False, True])
def test_mute_set_during_incident_ends_when_severity_rises(harness, by_id):
    store_history(harness)
    run_findings("mute", harness.get_latest_incident().id if by_id else "orders", "--for", "2h")
    assert "medium" in run_findings("mutes").stdout.split()
    assert analyze_throttling(harness, Level.HIGH, minutes_later=2)[0].startswith("[high] orders: worse")
    assert run_findings("mutes").stdout == ""


def test_mute_ended_by_severity_rise_does_not_cover_later_incident(harness):
    store_history(harness)
    run_findings("mute", "orders", "--for", "2d")
    analyze_throttling(harness, Level.HIGH, minutes_later=2)
    muted_number = harness.get_latest_incident().number
    harness.advance_minutes(30)
    harness.receive_subjects()
    subjects = analyze_throttling(harness, Level.MEDIUM, minutes_later=240)
    assert harness.get_latest_incident().number == muted_number + 1
    assert [subject.split()[0] for subject in subjects] == ["[medium]"]


def to_boto3_query(arguments):
    """Convert `aws dynamodb query` arguments to boto3 parameters and the --query expression."""
    assert arguments[:2] == ["dynamodb", "query"]
    tokens = (
        "\0".join(arguments[2:]).replace("--no-scan-index-forward", "--scan-index-forward\0false").split("\0")
    )
    options = {
        name.title().replace("-", ""): value for name, value in zip(tokens[::2], tokens[1::2], strict=True)
    }
    options.pop("Output", None)
    for name in options.keys() & {"ExpressionAttributeValues", "ScanIndexForward"}:
        options[name] = json.loads(options[name])
    return options, options.pop("Query", "Items")


def test_documented_queries_find_incident(harness):
    harness.simulated_stack.invoke_analyze(harness.prepare_throttling(cause="hot_key"))
    scripts = [
        script
        for script in re.findall(r"```sh\n(.*?)```", FINDINGS_DOC_PATH.read_text(), re.DOTALL)
        if "aws dynamodb" in script
    ]
    assert len(scripts) == 4
    for script in scripts:
        # The shell only expands quoting and loops. The calls run in this process, where moto is active.
        script = script.replace("111122223333", harness.get_table_ref().account).replace(
            "| base64 -d | gunzip", ""
        )
        aws_stub = """aws() { printf '%s\\0' "$@"; echo; }"""
        stubbed_script = f"FINDINGS={harness.simulated_stack.table_name}; {aws_stub}; {script}"
        calls = subprocess.run(
            ["sh", "-c", stubbed_script], capture_output=True, text=True, check=True
        ).stdout
        queries = (to_boto3_query(call.split("\0")[:-1]) for call in calls.splitlines())
        results = [
            jmespath.search(path, harness.simulated_stack.clients.dynamodb.query(**query))
            for query, path in queries
        ]
        assert harness.get_latest_incident().id in str(
            [gzip.decompress(result) if isinstance(result, bytes) else result for result in results]
        )
