import json
import shlex

import pytest

from tests.support.fake_region import ScopeSpec, TableSpec, build_key_schema, build_windows, region

__all__ = ["region"]

ORDER_ITEM_JSON = json.dumps(
    {"Item": {"pk": {"S": "o-1"}, "status": {"S": "paid"}, "lines": {"S": "é" * 1_200}}}
)
TABLE_SIZE_FIELDS = {"TableSizeBytes": 90 * 1_024**3, "ItemCount": 40_000_000}


@pytest.fixture
def sample_tables(region):
    indexes = {
        "by-status": TableSpec(write=ScopeSpec(300)),
        "refunds": TableSpec(
            description_overrides={
                "KeySchema": build_key_schema("refunded"),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
        ),
    }
    region.tables = {
        "orders": TableSpec(
            ScopeSpec(900),
            ScopeSpec(300, build_windows(800)),
            indexes,
            on_demand=True,
            description_overrides=TABLE_SIZE_FIELDS,
        ),
        "users": TableSpec(
            ScopeSpec(70, scaling=(100, 400)), ScopeSpec(10), description_overrides=TABLE_SIZE_FIELDS
        ),
        "empty": TableSpec(),
    }
    return region


@pytest.mark.parametrize(
    "arguments",
    [
        "orders --writes 2k --reads 5,000 --item - --changes lines,status",
        "orders --reads 100 --total",
        "users --reads 300k/min --consistency STRONG --item-size 3kb --busiest-key 70%",
        "orders --scan",
        "users --scan",
        "orders --statement 'SELECT * FROM orders WHERE status = ?'",
        "users --statement 'SELECT * FROM users WHERE pk IN [?, ?]' --reads 10",
        "orders --statement 'UPDATE orders SET status = ? WHERE pk = ? AND total > 5' --writes 100",
        "users --writes 900 --start 2027-02-01T09:00Z --end 3h",
        "orders --items 40M --by 2h",
        "orders --writes 200M",
    ],
)
def test_plan_output_matches_snapshot(sample_tables, arguments, snapshot):
    result = sample_tables.run_cli("plan", *shlex.split(arguments), input=ORDER_ITEM_JSON)
    assert (result.exit_code, result.output) == (0, snapshot)


def test_plan_json_matches_snapshot(sample_tables, snapshot):
    assert sample_tables.run_json("plan", "orders", "--writes", "100", "--item", ORDER_ITEM_JSON) == snapshot


def test_plan_reads_item_file_with_bom_and_crlf(sample_tables, tmp_path):
    item_json = json.dumps(json.loads(ORDER_ITEM_JSON), indent=4, ensure_ascii=False)
    (tmp_path / "item.json").write_text(item_json, encoding="utf-8-sig", newline="\r\n")
    plan = sample_tables.run_json("plan", "orders", "--writes", 1, "--item", tmp_path / "item.json")
    assert plan["item_bytes"] == 2_420


def test_plan_rejects_utf16_item_file_with_hint(sample_tables, tmp_path):
    (tmp_path / "item.json").write_text(ORDER_ITEM_JSON, encoding="utf-16")
    result = sample_tables.run_cli("plan", "orders", "--writes", 1, "--item", tmp_path / "item.json")
    assert result.exit_code == 2
    assert "PowerShell's > writes UTF-16, so there use | Out-File -Encoding utf8." in result.stderr


@pytest.mark.parametrize(("indexed_attribute", "write_units"), [("vec", 1), ("other", 6)])
def test_plan_sizes_indexed_vector_by_dimensions(region, indexed_attribute, write_units):
    index = {
        "IndexName": "similar",
        "VectorAttribute": {"AttributeName": indexed_attribute},
        "Dimensions": 250,
    }
    region.tables["notes"] = TableSpec(description_overrides={"VectorIndexes": [index]})
    item = '{"pk": "a", "vec": [' + ",".join(["0." + "12" * 19] * 250) + "]}"
    plan = region.run_json("plan", "notes", "--reads", 1, "--writes", 1, "--item", item)
    assert [use["units_per_request"] for use in plan["uses"]] == [1, write_units]
    assert any("not counted" in line for line in plan["assumptions"])


def test_plan_ignores_trailing_comma_in_changes(sample_tables):
    plan = ("plan", "orders", "--writes", 1, "--item", ORDER_ITEM_JSON, "--changes")
    assert sample_tables.run_json(*plan, "status,") == sample_tables.run_json(*plan, "status")


def test_plan_uses_singular_for_one_write(sample_tables):
    assert "- 1 write a second" in sample_tables.run_cli("plan", "orders", "--writes", 1).output


def test_plan_never_reads_items(sample_tables):
    sample_tables.run_json("plan", "users", "--reads", 1)
    assert set(sample_tables.calls) == {
        "DescribeTable",
        "GetMetricData",
        "DescribeScalableTargets",
        "DescribeScalingPolicies",
    }


def test_plan_statement_without_rate_calls_only_describe_table(sample_tables):
    plan = sample_tables.run_json(
        "plan", "orders", "--statement", 'SELECT * FROM "orders"."by-status" WHERE status = ?'
    )
    assert (plan["statement"]["access"], plan["statement"]["index"]) == ("query", "by-status")
    assert set(sample_tables.calls) == {"DescribeTable"}


@pytest.mark.parametrize(
    ("statement", "rate_option", "expected_units"),
    [
        ("SELECT * FROM orders WHERE pk IN [?, ?, ?]", "--reads", {None: 150}),
        ('SELECT * FROM "orders"."by-status" WHERE status = ?', "--reads", {"by-status": 50}),
        ("UPDATE orders REMOVE status WHERE pk = ?", "--writes", {None: 300, "by-status": 300}),
        ("INSERT INTO orders VALUE {'pk': ?, 'refunded': 1}", "--writes", {None: 100, "refunds": 100}),
    ],
)
def test_plan_statement_with_rate_loads_affected_table_and_indexes(
    sample_tables, statement, rate_option, expected_units
):
    plan = sample_tables.run_json("plan", "orders", "--statement", statement, rate_option, 100)
    assert {use["index"]: use["units"] for use in plan["uses"]} == expected_units
    assert plan["statement"]["access"] != "scan"


def test_plan_statement_rejects_key_of_wrong_type(region):
    region.tables["orders"] = TableSpec(
        description_overrides={"AttributeDefinitions": [{"AttributeName": "pk", "AttributeType": "N"}]}
    )
    result = region.run_cli("plan", "orders", "--statement", "SELECT * FROM orders WHERE pk = '1'")
    assert 'The key "pk" is a number' in result.stderr


def test_plan_escapes_control_characters_in_rewrite(sample_tables):
    output = sample_tables.run_cli(
        "plan", "orders", "--statement", "SELECT * FROM orders WHERE status = '\n\x1b[2J'"
    ).output
    assert "WHERE status = '\\n\\x1b[2J'" in output


@pytest.mark.parametrize(
    ("arguments", "failing_levels"),
    [
        ("orders --writes 10", []),
        ("orders --writes 1000", ["low"]),
        ("orders --writes 2000", ["low", "medium"]),
        ("users --writes 2000", ["low", "medium", "high"]),
        ("orders --scan", []),
        ("orders --statement 'SELECT * FROM orders WHERE pk = ?'", []),
        ("orders --statement 'SELECT * FROM orders'", ["low", "medium", "high"]),
        ("orders --statement 'SELECT * FROM orders' --reads 1/day", ["low", "medium", "high"]),
    ],
)
def test_plan_fail_on_sets_exit_status(sample_tables, arguments, failing_levels):
    for level in ("low", "medium", "high"):
        result = sample_tables.run_cli("plan", *shlex.split(arguments), "--fail-on", level)
        assert result.exit_code == (1 if level in failing_levels else 0)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("orders", "Give the load with --reads or --writes"),
        ("orders --scan --writes 5", "--scan describes no load"),
        ("orders --writes 5 --consistency transactional", "Writes have --transactional-writes."),
        ("orders --reads 5 --changes status", "they need --writes"),
        ("orders --writes 5 --item - --item-size 1KB", "not both"),
        ("orders --writes 5 --item no-such.json", "Cannot read no-such.json: No such file"),
        ("orders --writes 5 --item-size 401KB", "at most 400 KB"),
        ("orders --writes 5 --changes ,", "--changes names no attribute."),
        ("orders --writes 5 --item=", "--item names no file."),
        ("orders --reads 5 --consistency transactional --items-per-read 101", "at most 100 items"),
        ("orders --reads 5 --consistency transactional --items-per-read 11 --item-size 400KB", "4 MB in all"),
        ("missing --writes 5", "There is no table named missing in eu-west-1."),
        ("empty --writes 5", "Pass --item or --item-size."),
        ("empty --scan", "reports that empty is empty"),
        ("orders --scan --consistency transactional", "cannot be transactional"),
        ("orders --scan --items 5", "--scan describes no load"),
        ("orders --statement 'SELECT * FROM Orders'", 'is on "Orders", not "orders"'),
        ("""orders --statement 'SELECT * FROM "orders.by-status"'""", 'is written "table"."index"'),
        ("orders --statement 'SELECT * FROM orders' --writes 5", "Give its rate with --reads"),
        ("orders --statement 'SELECT * FROM orders' --index by-status", "names its own index"),
        ("orders --statement 'SELECT * FROM orders' --items-per-read 5", "is for a Query of many items"),
        ("orders --statement 'DELETE FROM orders WHERE pk = ?' --reads 5", "Give its rate with --writes"),
        ("orders --statement \"INSERT INTO orders VALUE {'pk': 'a'}\" --item-size 5", "gives the whole item"),
        ("orders --writes 5 --by 1h", "it needs --items"),
        ("orders --items 5 --writes 5 --by 1h", "each sets the pace"),
        ("orders --items 5 --end 1h", "Give its deadline with --by"),
        ("orders --items 5 --reads 5", "no --reads or --total"),
        (
            "orders --items 5 --by 2027-01-04T11:00Z",
            "--by must be after 2027-01-04 12:00 UTC, got 2027-01-04T11:00:00+00:00.",
        ),
        ("orders --items 1B --writes 1", "over ten years"),
        ("orders --writes 5 --start 1d", "needs an --end"),
        (
            "orders --writes 5 --start 2027-02-01 --end 2027-01-31",
            "--end must be after 2027-02-01 00:00 UTC, got 2027-01-31T00:00:00+00:00.",
        ),
        (
            "orders --writes 5 --start 2072-02-01 --end 1h",
            "--start can be at most a year away, got 2072-02-01",
        ),
    ],
)
def test_plan_reports_invalid_arguments(sample_tables, arguments, error):
    result = sample_tables.run_cli("plan", *shlex.split(arguments))
    assert result.exit_code == 2
    assert error in result.stderr


@pytest.mark.parametrize("denied_operation", ["DescribeTable", "GetMetricData", "DescribeScalableTargets"])
def test_plan_fails_if_limits_or_metrics_are_unreadable(sample_tables, denied_operation):
    sample_tables.denied = {denied_operation}
    result = sample_tables.run_cli("plan", "users", "--reads", 1)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"not allowed to call {denied_operation}" in result.stderr
