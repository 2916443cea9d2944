import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from tests.support.fake_region import DAY, ScopeSpec, TableSpec, build_windows, region
from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS

__all__ = ["region"]

ARN = "arn:aws:dynamodb:eu-west-1:111122223333:table/carts"


@pytest.fixture
def sample_tables(region):
    region.tables = {
        "carts": TableSpec(write=ScopeSpec(100, build_windows(430), on_demand_max=500), on_demand=True),
        "orders": TableSpec(
            write=ScopeSpec(200, capacity=300, scaling=(50, 4_000)),
            indexes={
                "by-status": TableSpec(write=ScopeSpec(200, build_windows(400), {DAY: 9_000}, capacity=400))
            },
        ),
        "prices": TableSpec(ScopeSpec(30, build_windows(85, 5)), ScopeSpec(30, build_windows(82, 5))),
        "users": TableSpec(ScopeSpec(20), ScopeSpec(20)),
    }
    return region


def test_audit_lists_risks_by_severity_with_remedies(sample_tables, snapshot):
    result = sample_tables.run_cli("audit")
    assert (result.exit_code, result.stdout) == (0, snapshot)
    assert result.stderr == "Describing 4 tables...\nReading the metrics of 4 tables...\n"


def test_audit_prints_only_summary_for_table_without_risks(sample_tables, snapshot):
    assert sample_tables.run_cli("audit", "users").output == snapshot


def test_audit_json_includes_risks_and_collection_details(sample_tables, snapshot):
    assert sample_tables.run_json("audit", ARN) == snapshot


def test_audit_reads_no_metrics_in_empty_region(region):
    assert region.run_cli("audit").output == "Audited no tables in eu-west-1: it has none.\n"
    assert region.series == 0


def test_audit_does_not_report_unreadable_table_as_healthy(region):
    assert region.run_cli("audit", "missing").stdout == "Audited no tables in eu-west-1.\n"


@pytest.mark.parametrize(
    ("table", "level", "exit_status"), [("carts", "high", 0), ("carts", "MEDIUM", 1), ("users", "low", 0)]
)
def test_audit_fail_on_sets_exit_status(sample_tables, table, level, exit_status):
    assert sample_tables.run_cli("audit", table, "--fail-on", level).exit_code == exit_status


def test_audit_uses_custom_prices(sample_tables, tmp_path):
    (tmp_path / "prices.json").write_text('{"wcu_hour": 0.00147}')

    def get_capacity_remedy_cost(*options):
        remedies = sample_tables.run_json("audit", "orders", *options)["risks"][0]["remedies"]
        return next(remedy for remedy in remedies if "on-demand" not in remedy["title"])["cost"]["monthly"]

    list_cost, doubled_cost = (
        get_capacity_remedy_cost(),
        get_capacity_remedy_cost("--prices", tmp_path / "prices.json"),
    )
    assert doubled_cost == pytest.approx(2 * list_cost, abs=0.02)


def test_audit_at_option_shifts_period(sample_tables):
    assert sample_tables.run_json("audit", "carts", "--at", "2027-01-02T12:00Z")["risks"] == []


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["missing"], "missing: there is no such table in eu-west-1."),
        ([ARN, "--region", "us-east-1"], "One run covers one Region"),
        ([ARN.replace("1111", "9999")], "carts is in account 999922223333"),
        (["--at", "2027-02-01"], "--at is in the future"),
        (["--at", "2026-12-01"], "--at can be at most 7 days ago, got 2026-12-01T00:00:00+00:00."),
        (["--offline"], "--stack, --offline and parameters need --template."),
        (["--template", "missing.yaml"], "Cannot read missing.yaml"),
        (["--template", "a.yaml", "--offline", "--times", "5"], "which --offline does not read"),
        (["--template", "a.yaml", "--parameter", "Stage"], "'Stage' is not NAME=VALUE"),
    ],
)
def test_audit_reports_invalid_arguments(sample_tables, arguments, error):
    result = sample_tables.run_cli("audit", *arguments)
    assert result.exit_code == 2
    assert error in result.stderr


def test_audit_finds_demo_index_at_autoscaling_max_on_moto():
    with simulate_aws() as mock_aws:
        mock_aws.seed_table(SCENARIOS["back-pressure"], datetime.now(UTC))
        result = CliRunner().invoke(main, ["audit", "--json"], catch_exceptions=False)
    top_risk = json.loads(result.stdout)["risks"][0]
    assert (top_risk["index"], top_risk["risk"], top_risk["severity"]) == (
        "by-status",
        "autoscaling_max",
        "high",
    )


CARTS_RISK_ID = "carts:write:on_demand_cap"


def test_audit_shows_accepted_risk_without_failing(sample_tables):
    failing = sample_tables.run_cli("audit", "carts", "--fail-on", "low")
    assert (failing.exit_code, f"To live with it: --accept {CARTS_RISK_ID}\n" in failing.stdout) == (1, True)
    accepted = sample_tables.run_cli("audit", "carts", "--fail-on", "low", "--accept", CARTS_RISK_ID)
    assert (accepted.exit_code, accepted.stderr) == (0, "")
    assert "on-demand maximum (accepted)" in accepted.stdout
    assert sample_tables.run_cli("audit", "--fail-on", "low", "--accept", CARTS_RISK_ID).exit_code == 1


def test_audit_reads_accepted_ids_from_file_with_comments(sample_tables, tmp_path):
    (tmp_path / "accepted").write_bytes(
        f"\ufeff# Agreed\r\n\r\n{CARTS_RISK_ID}  # a guard on cost\r\n".encode()
    )
    report = sample_tables.run_json("audit", "carts", "--accept-from", tmp_path / "accepted")
    assert (report["risks"][0]["accepted"], report["unused_acceptances"]) == (True, {})


def test_audit_suggests_id_for_misspelt_acceptance_and_fails(sample_tables):
    result = sample_tables.run_cli(
        "audit", "carts", "--fail-on", "low", "--accept", "cart:write:on_demand_cap"
    )
    assert (result.exit_code, f"Did you mean {CARTS_RISK_ID}?" in result.stderr) == (1, True)


def test_audit_warns_about_unused_acceptance_without_failing(sample_tables):
    result = sample_tables.run_cli("audit", "users", "--fail-on", "low", "--accept", CARTS_RISK_ID)
    assert result.exit_code == 0
    assert (
        result.stderr
        == f"Warning: nothing matches the accepted {CARTS_RISK_ID}. If that risk is gone, remove it.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "exit_status"),
    [
        (["silent"], 0),
        (["silent", "--fail-on", "high"], 2),
        (["silent", "--fail-on", "high", "--accept", "silent:unjudged"], 0),
        (["silent", "orders", "--fail-on", "high"], 1),
    ],
)
def test_audit_fail_on_rejects_table_without_metrics(sample_tables, arguments, exit_status):
    sample_tables.tables["silent"] = TableSpec(ScopeSpec(None), ScopeSpec(None))
    assert sample_tables.run_cli("audit", *arguments).exit_code == exit_status


def test_audit_marks_table_unevaluated_if_scaling_policies_are_unreadable(sample_tables):
    sample_tables.denied = {"DescribeScalingPolicies"}
    assert [table["table"] for table in sample_tables.run_json("audit")["unjudged"]] == ["orders"]


@pytest.mark.parametrize(("table_count", "detail_count"), [(3, 6), (4, 3), (30, 3)])
def test_audit_ranks_many_tables_and_details_only_the_top(region, table_count, detail_count):
    region.tables = {f"table-{n:02}": TableSpec(ScopeSpec(96 + n), ScopeSpec(85)) for n in range(table_count)}
    lines = region.run_cli("audit").stdout.splitlines()
    assert lines[2].split()[:2] == ["high", f"table-{table_count - 1:02}"]
    assert sum(line.startswith("[") for line in lines) == detail_count
    assert ("And 35 more." in lines) is (table_count == 30)

    all_lines = region.run_cli("audit", "--all").stdout.splitlines()
    assert sum(line.startswith("[") for line in all_lines) == 2 * table_count
    assert len(region.run_json("audit")["risks"]) == 2 * table_count
