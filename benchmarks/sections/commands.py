"""Each command from start to exit, best of three by CPU time. Tables have two GSIs unless stated."""

import json
from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.harness.processes import TEMP_DIRECTORY, measure_command, measure_handler
from benchmarks.harness.server import serve_tables
from benchmarks.sections import BenchmarkRow


def measure_rows() -> Iterator[BenchmarkRow]:
    yield _measure_row("`--help`", "--help")
    yield _measure_row("`demo`", "demo")
    yield from _measure_diagnose()
    yield from _measure_findings()
    yield from _measure_audit_and_plan()
    yield from _measure_template_audit()
    yield from _measure_statements_and_events()


def _measure_diagnose() -> Iterator[BenchmarkRow]:
    file, page = TEMP_DIRECTORY / "evidence.json", TEMP_DIRECTORY / "report.html"
    for size, scenario, since in (
        ("1 hour", inputs.build_demo_scenario("back-pressure"), "1h"),
        ("20 GSIs all throttled, 1 day", inputs.build_overload_scenario(20, minutes=1_200), "1d"),
    ):
        with serve_tables({"orders": scenario}):
            yield _measure_row(
                f"`diagnose TABLE`, {size}", "diagnose", "orders", "--since", since, "--save", file
            )
        yield _measure_row("The same, `--from` a file", "diagnose", "--from", file)
        yield _measure_row("The same, `--from` with `--html`", "diagnose", "--from", file, "--html", page)
    with serve_tables(inputs.build_fleet(2_500, throttled_count=10)):
        yield _measure_row("`diagnose`, 2,500 tables, 10 throttling", "diagnose")


def _measure_findings() -> Iterator[BenchmarkRow]:
    tables = inputs.build_fleet(100, throttled_count=100)
    first_event, *other_events = ({"table": name} for name in tables)
    with serve_tables(tables | {"wide": inputs.build_overload_scenario(20)}):
        measure_handler("analyze", first_event)
        yield _measure_row("`findings list`, 1 incident", "findings", "list")
        yield _measure_row("`findings summary`, 1 incident", "findings", "summary")
        yield _measure_row("`findings show`", "findings", "show", first_event["table"])
        measure_handler("analyze", *other_events, {"table": "wide"})
        yield _measure_row("`findings list`, 101 incidents", "findings", "list")
        yield _measure_row("`findings summary`, 101 incidents", "findings", "summary")
        yield _measure_row("`findings show`, 20 GSIs all throttled", "findings", "show", "wide")


def _measure_audit_and_plan() -> Iterator[BenchmarkRow]:
    item = TEMP_DIRECTORY / "item.json"
    keys = dict.fromkeys(("customer_id", "order_id", "status"), "x")
    item.write_text(json.dumps(keys | {"lines": [{"sku": f"s{n}", "count": n} for n in range(15_000)]}))
    with serve_tables(inputs.build_fleet(1, on_demand=False)):
        yield _measure_row("`audit`, 1 table", "audit")
        yield _measure_row("`audit --times`, 1 table", "audit", "--times", 20)
        yield _measure_row("`plan`", "plan", "table-0000", "--writes", "3000")
        yield _measure_row(
            "`plan`, an item of 30,000 values", "plan", "table-0000", "--writes", "30", "--item", item
        )
    with serve_tables(inputs.build_fleet(100, on_demand=False)):
        yield _measure_row("`audit`, 100 tables with auto scaling", "audit")
        yield _measure_row("`audit --times`, the same, all over capacity", "audit", "--times", 20)
    with serve_tables(inputs.build_fleet(1_000)):
        yield _measure_row("`audit`, 1,000 on-demand tables", "audit")


def _measure_template_audit() -> Iterator[BenchmarkRow]:
    file = TEMP_DIRECTORY / "template.yaml"
    for table_count in (1, 100):
        file.write_text(inputs.build_template(table_count))
        name = f"`audit --template --offline`, {5 * table_count} resources"
        yield _measure_row(name, "audit", "--template", file, "--offline", max_seconds=2)
        with serve_tables(inputs.build_fleet(table_count, on_demand=False)):
            yield _measure_row("The same, against the live tables", "audit", "--template", file)


def _measure_statements_and_events() -> Iterator[BenchmarkRow]:
    customers, orders = (", ".join(map(repr, map(str, range(count)))) for count in (50, 100))
    scan = "SELECT * FROM orders WHERE status = ?"
    widest_statement = f"SELECT * FROM orders WHERE customer_id IN [{customers}] AND order_id IN [{orders}]"
    event = ("--writes", "3000", "--start", "7d", "--end", "3h")
    with serve_tables({"orders": inputs.build_demo_scenario("back-pressure")}):
        yield _measure_row(
            "`plan --statement`, a scan and its rewrite", "plan", "orders", "--statement", scan
        )
        yield _measure_row(
            "`plan --statement --reads`, 5,000 keys",
            "plan",
            "orders",
            "--statement",
            widest_statement,
            "--reads",
            1,
        )
    for size, scenario in (
        ("", inputs.build_demo_scenario("back-pressure")),
        (", 20 GSIs", inputs.build_overload_scenario(20)),
    ):
        with serve_tables({"orders": scenario}):
            yield _measure_row(f"`plan --items --by`{size}", "plan", "orders", "--items", "40M", "--by", "6h")
            yield _measure_row(f"`plan --start --end`{size}", "plan", "orders", *event)


def _measure_row(name: str, *arguments: object, max_seconds: float | None = None) -> BenchmarkRow:
    measurement = measure_command(*arguments, best_of=3)
    targets = {f"under {max_seconds} s": measurement.cpu_seconds < max_seconds} if max_seconds else {}
    return BenchmarkRow(
        name,
        {"CPU": f"{measurement.cpu_seconds:.2f} s", "Memory": f"{measurement.peak_memory_mb:.0f} MB"},
        targets,
    )
