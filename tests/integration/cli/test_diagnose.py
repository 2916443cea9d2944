import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cli_runner import run_diagnose
from tests.support.seeded_tables import seed_scenario
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS

__all__ = ["seed_scenario"]

ARN_TEMPLATE = "arn:aws:dynamodb:{}:{}:table/orders/index/by-status"


def list_causes(result):
    return [(finding["table"], finding["cause"]) for finding in json.loads(result.stdout)["findings"]]


def test_diagnose_prints_headline_and_unwrapped_commands(seed_scenario):
    seed_scenario("back-pressure")
    result = run_diagnose("orders")
    assert result.stdout.startswith(
        "[high] orders: writes throttled, index by-status is at its auto scaling maximum"
    )
    assert (
        "--scalable-dimension dynamodb:index:WriteCapacityUnits --min-capacity 800 --max-capacity 1600\n"
        in result.stdout
    )
    assert result.exit_code == 0


def test_diagnose_discovers_throttled_tables_by_default(seed_scenario):
    seed_scenario("healthy", name="quiet")
    seed_scenario("hot-key", name="carts")
    assert list_causes(run_diagnose("--json")) == [("carts", "hot_key")]


def test_diagnose_distinguishes_healthy_table_from_missing_data(seed_scenario):
    seed_scenario("healthy")
    earlier = datetime.now(UTC) - timedelta(days=1)
    assert "Could not check" not in run_diagnose("orders").stdout
    assert "throttling cannot be ruled out" in run_diagnose("orders", "--at", earlier.isoformat()).stdout


def test_diagnose_uses_arn_region_and_requires_caller_account(seed_scenario):
    seed_scenario("hot-key", region="us-east-2")
    assert list_causes(run_diagnose(ARN_TEMPLATE.format("us-east-2", "123456789012"), "--json")) == [
        ("orders", "hot_key")
    ]
    result = run_diagnose(ARN_TEMPLATE.format("us-east-2", "999999999999"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "these credentials are for 123456789012" in result.stderr


def test_diagnose_suggests_checking_credentials_for_missing_arn(seed_scenario):
    result = run_diagnose(ARN_TEMPLATE.format("us-east-2", "999999999999"))
    assert result.stderr.endswith("Check that these credentials are for account 999999999999.\n")


@pytest.mark.parametrize(("days", "is_rejected"), [(14.8, False), (14.9, True)])
def test_diagnose_requires_period_and_baseline_within_metric_retention(seed_scenario, days, is_rejected):
    result = run_diagnose("--at", (datetime.now(UTC) - timedelta(days=days)).isoformat())
    assert ("keeps minute data for 15 days" in result.stderr) == is_rejected


def test_diagnose_suggests_findings_command_for_expired_period(tmp_path, monkeypatch):
    (config := tmp_path / "config").write_text('[profile "on call"]')
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    result = run_diagnose(
        ARN_TEMPLATE.format("us-east-2", "123456789012"), "--at", "2020-03-01T14:30Z", "--profile", "on call"
    )
    assert result.stderr.endswith(
        "throttle-doctor findings list --table arn:aws:dynamodb:us-east-2:123456789012:table/orders "
        "--at 2020-03-01T14:45Z --since 8d --region us-east-2 --profile 'on call'\n"
    )


def test_diagnose_reports_missing_table_and_continues(seed_scenario):
    seed_scenario("hot-key")
    result = run_diagnose("orders", "odrers", "--json")
    assert (result.exit_code, list_causes(result)) == (2, [("orders", "hot_key")])
    assert result.stderr.splitlines()[-1] == "Error: There is no table named odrers in eu-west-1."


@pytest.mark.parametrize(("level", "exit_status"), [("low", 1), ("MEDIUM", 0)])
def test_diagnose_fail_on_sets_exit_status(seed_scenario, level, exit_status):
    seed_scenario("decrease-quota")
    assert run_diagnose("orders", "--fail-on", level).exit_code == exit_status


def test_diagnose_from_saved_evidence_matches_live_and_masks_keys(tmp_path):
    file = tmp_path / "evidence.json"
    with simulate_aws() as mock_aws:
        mock_aws.seed_table(SCENARIOS["hot-key"], datetime.now(UTC))
        live_output = run_diagnose("orders", "--json", "--show-keys", "--save", file).stdout
    assert "customer-7f3a91" in live_output
    file.write_text(json.dumps(json.loads(file.read_text()), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert run_diagnose("--from", file, "--json", "--show-keys").stdout == live_output
    assert "customer-7f3a91" not in run_diagnose("--from", file, "--json").stdout


@pytest.mark.parametrize(
    ("unset_variable", "arguments", "message"),
    [
        ("AWS_DEFAULT_REGION", ["orders"], "No AWS Region is set"),
        ("AWS_ACCESS_KEY_ID", ["orders"], "no AWS credentials were found"),
        ("AWS_ACCESS_KEY_ID", [], "no AWS credentials were found"),
        (None, ["orders", "--profile", "nope"], "profile (nope) could not be found"),
        (None, ["orders", "--region", "eu west"], "eu west"),
        (None, ["my table"], "is not a table's name or ARN"),
        (None, ["orders", "--since", "30d"], "at most 7 days"),
        (None, ["orders", "--at", "2001-01-01"], "keeps minute data for 15 days"),
        (None, ["orders", "--at", "2999-01-01"], "in the future"),
        (None, ["--from", "missing.json"], "Cannot read missing.json"),
        (None, ["orders", "--prices", "missing.json"], "Cannot read missing.json"),
    ],
)
def test_diagnose_reports_invalid_input_in_one_line(unset_variable, arguments, message, monkeypatch):
    if unset_variable:
        monkeypatch.delenv(unset_variable)
    result = run_diagnose(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in line
