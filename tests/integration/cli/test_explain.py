import gzip
import json
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tests.support.error_samples import (
    DAX_ERROR,
    HOT_KEY_ERROR,
    NODE_ERROR_DUMP,
    PROVISIONED_MESSAGE,
    UNRELATED_SAMPLES,
    build_arn,
)
from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS

LOG = f"INFO café opened\n{NODE_ERROR_DUMP}\n{HOT_KEY_ERROR}\n{NODE_ERROR_DUMP}\n"
EXPECTED_GROUPS = [
    {"limit": "provisioned", "direction": "write", "table": "Carts", "index": "by-user", "count": 2},
    {"limit": "key_range", "direction": "write", "table": "orders", "index": None, "count": 1},
]


def run_explain(*arguments, stdin=None):
    return CliRunner().invoke(main, ["explain", *map(str, arguments)], input=stdin)


def parse_groups(result):
    assert result.exit_code == 0, result.output
    return [
        {key: group[key] for key in EXPECTED_GROUPS[0]} for group in json.loads(result.stdout)["throttles"]
    ]


@pytest.mark.parametrize(
    "content",
    [
        LOG.encode(),
        LOG.encode("utf-8-sig"),
        LOG.encode("cp1252"),
        LOG.replace("\n", "\r\n").encode(),
        LOG.replace("\n", "\r").encode(),
        LOG.replace("\n", "\n\n").encode(),
        LOG.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        LOG.rstrip().encode(),
        b"\0" * 5_000 + LOG.encode(),
    ],
    ids=[
        "plain",
        "bom",
        "cp1252",
        "crlf",
        "cr",
        "blank lines",
        "nbsp",
        "no last newline",
        "copytruncate",
    ],
)
def test_explain_reads_file_or_stdin_in_any_encoding_or_newline_style(content, tmp_path):
    (log := tmp_path / "app.log").write_bytes(content)
    assert (
        parse_groups(run_explain(log, "--json"))
        == parse_groups(run_explain("-", "--json", stdin=content))
        == EXPECTED_GROUPS
    )


def test_explain_reads_each_file_once_in_its_own_format(tmp_path):
    (log := tmp_path / "app.log").write_text(NODE_ERROR_DUMP)
    (export := tmp_path / "export.json").write_text(json.dumps({"events": [{"message": NODE_ERROR_DUMP}]}))
    assert parse_groups(run_explain(log, export, "-", log, "--json", stdin=HOT_KEY_ERROR)) == EXPECTED_GROUPS


@pytest.mark.parametrize(
    ("zone_arguments", "assumed_zone", "expected_time"),
    [
        ([], "UTC", "14:41"),
        (["--zone", "Europe/Paris"], "Europe/Paris", "13:41"),
        (["--zone", "-05:00"], "UTC-05:00", "19:41"),
    ],
)
def test_explain_reports_assumed_zone(zone_arguments, assumed_zone, expected_time):
    output = run_explain(*zone_arguments, stdin=f"2026-01-01 14:41:07.123 ERROR {HOT_KEY_ERROR}").stdout
    assert f"2026-01-01 {expected_time} UTC" in output
    assert f"were read as {assumed_zone}." in output


@pytest.mark.parametrize("zone", ["Paris", "Europe", "+25", ""])
def test_explain_rejects_unknown_zone(zone):
    assert "is not a time zone" in run_explain("--zone", zone, stdin=LOG).stderr


@pytest.fixture
def hot_key_timestamp():
    """Seed a hot key on `orders` in account 123456789012 two hours ago, and yield that ISO timestamp."""
    throttled_at = datetime.now(UTC) - timedelta(hours=2)
    with simulate_aws() as mock_aws:
        mock_aws.seed_table(replace(SCENARIOS["hot-key"], minutes=25), throttled_at)
        yield throttled_at.isoformat()


def test_explain_diagnose_runs_printed_command(hot_key_timestamp):
    result = run_explain(
        "--diagnose", stdin=f"{hot_key_timestamp} ERROR {PROVISIONED_MESSAGE} TableName: orders"
    )
    explanation, diagnosis = result.stdout.split("\n$ ")
    command, diagnosis_output = diagnosis.split("\n", 1)
    assert f"RUN NEXT\n  {command}\n" in explanation
    assert "hot key" in diagnosis_output
    assert diagnosis_output == CliRunner().invoke(main, command.split()[1:]).stdout


def test_explain_diagnose_continues_after_table_in_other_account(hot_key_timestamp):
    other_account_error = f"{hot_key_timestamp} ERROR {HOT_KEY_ERROR}\n"
    result = run_explain(
        "--diagnose",
        "--json",
        stdin=other_account_error + other_account_error.replace("111122223333", "123456789012"),
    )
    other_account_diagnosis, own_account_diagnosis = json.loads(result.stdout)["diagnoses"]
    assert other_account_diagnosis["findings"] == []
    assert "is in account 111122223333" in other_account_diagnosis["errors"][0]
    assert [finding["cause"] for finding in own_account_diagnosis["findings"]] == ["hot_key"]
    assert result.exit_code == 2


def test_explain_diagnose_prints_explanation_without_credentials(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    result = run_explain("--diagnose", stdin=LOG)
    assert result.exit_code == 2
    assert result.stdout.startswith("Found 3 DynamoDB throttling errors")
    assert "no AWS credentials were found" in result.stderr


@pytest.mark.parametrize(
    "text", ["", DAX_ERROR, f"2020-01-01T00:00:00Z {HOT_KEY_ERROR}"], ids=["none", "dax", "old"]
)
def test_explain_diagnose_reports_nothing_to_diagnose(text):
    result = run_explain("--diagnose", "--json", stdin=text)
    assert json.loads(result.stdout)["diagnoses"] == []
    assert "it was not run" in result.stderr


def test_explain_reads_stdin_by_default():
    assert parse_groups(run_explain("--json", stdin=LOG)) == EXPECTED_GROUPS


def test_explain_returns_empty_list_without_throttles():
    assert parse_groups(run_explain("-", "--json", stdin="INFO started")) == []


def test_explain_warns_about_empty_input():
    result = run_explain("--json", stdin="")
    assert (parse_groups(result), result.stderr) == ([], "There is nothing in standard input.\n")


def test_explain_reports_why_unrelated_errors_were_excluded(snapshot):
    assert (
        run_explain("-", stdin=f"{UNRELATED_SAMPLES['kinesis']}\n{UNRELATED_SAMPLES['a bare code']}").stdout
        == snapshot
    )


@pytest.mark.parametrize(
    "content", [LOG.encode("utf-16"), gzip.compress(LOG.encode())], ids=["utf-16", "gzip"]
)
def test_explain_rejects_non_utf8_input(content):
    result = run_explain("-", stdin=content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "not UTF-8 text" in result.stderr


def test_explain_reports_missing_file(tmp_path):
    result = run_explain(tmp_path / "gone.log")
    assert result.exit_code == 2
    assert "gone.log': No such file" in result.stderr


def test_explain_suggests_pipe_for_error_text_as_argument():
    result = run_explain("ThrottlingException: Rate exceeded")
    assert result.exit_code == 2
    assert "pipe it in" in result.stderr


def test_explain_prints_no_control_characters():
    text = HOT_KEY_ERROR.replace("orders", "orders\x1b]0;title\x07$(date)")
    output = CliRunner().invoke(main, ["explain", "-"], input=text, color=True).stdout
    assert output.replace("\n", "").isprintable()
    assert f"throttle-doctor diagnose {build_arn('orders')} --region eu-west-1\n" in output


def test_explain_does_not_import_botocore():
    script = (
        "import sys; from throttle_doctor.cli.main import main; main(['explain'], standalone_mode=False); "
        "sys.exit('botocore' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script], input=LOG, capture_output=True, encoding="utf-8")
    assert result.returncode == 0
    assert "RUN NEXT" in result.stdout
