"""The `findings` queries on 10,000 stored incidents of 500 tables, by peak memory and CPU time."""

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from unittest import mock

from msgspec.structs import replace

from benchmarks import inputs
from benchmarks.harness.processes import (
    BYTECODE_ENVIRONMENT,
    Measurement,
    measure_command,
    measure_handler,
    measure_python,
)
from benchmarks.harness.server import serve_tables
from benchmarks.sections import BenchmarkRow
from throttle_doctor.demo.account.responses import Json
from throttle_doctor.handlers.context import get_app_context
from throttle_doctor.incidents.incident import Incident, IncidentStatus, build_incident_id
from throttle_doctor.model.table import TableRef
from throttle_doctor.storage.incident_store import IncidentStore

INCIDENT_COUNT, TABLE_COUNT = 10_000, 500
MAX_MEMORY_MB = 200
QUERY_PAGE_BYTES = 1024**2  # DynamoDB's limit
SCENARIO_NAMES = ("back-pressure", "hot-key", "under-provisioned", "autoscaling-at-max")


def measure_rows() -> Iterator[BenchmarkRow]:
    with serve_tables({name: inputs.build_demo_scenario(name) for name in SCENARIO_NAMES}) as server:
        for name in SCENARIO_NAMES:
            measure_handler("analyze", {"table": name})
        pages_by_shard = _build_query_pages(list(get_app_context().store.iter_tracked_incidents()))

        def handle_call(_service: str, operation: str, params: Json) -> tuple[Json | None, int]:
            """Answer queries from the prepared pages, because moto is too slow for this many items."""
            if operation != "Query":
                return None, 0
            pages = pages_by_shard.get(params["ExpressionAttributeValues"].get(":key", {}).get("S"), [[]])
            index = int(params.get("ExclusiveStartKey", {"page": {"N": "0"}})["page"]["N"])
            cursor = {"LastEvaluatedKey": {"page": {"N": str(index + 1)}}} if index + 1 < len(pages) else {}
            return {"Items": pages[index], **cursor}, 0

        with mock.patch.object(server, "handle_call", handle_call):
            for command in ("list --json", "list --csv", "list", "summary --json"):
                measurement = measure_command("findings", *command.split())
                assert measurement.output.count("\n") > INCIDENT_COUNT, command
                yield _build_row(f"findings {command}", measurement)
            script = (
                "from throttle_doctor import api\n"
                f"assert len(api.findings.list().incidents) == {INCIDENT_COUNT}"
            )
            yield _build_row("api.findings.list", measure_python("-c", script, **BYTECODE_ENVIRONMENT))


def _build_row(name: str, measurement: Measurement) -> BenchmarkRow:
    return BenchmarkRow(
        name,
        {"Peak memory": f"{measurement.peak_memory_mb:.0f} MB", "CPU": f"{measurement.cpu_seconds:.1f} s"},
        {f"under {MAX_MEMORY_MB} MB": measurement.peak_memory_mb < MAX_MEMORY_MB},
    )


def _build_query_pages(samples: Sequence[Incident]) -> dict[str, list[list[Json]]]:
    """Return the by-month index's pages for copies of `samples` that ended in the last seven days."""
    pages_by_shard: dict[str, list[list[Json]]] = defaultdict(lambda: [[]])
    page_bytes: dict[str, int] = defaultdict(int)

    def add_item(**params: list[Json]) -> None:
        stored_item = params["TransactItems"][0]["Put"]["Item"]
        shard = stored_item["month_shard"]["S"]
        if page_bytes[shard] >= QUERY_PAGE_BYTES:
            pages_by_shard[shard].append([])
            page_bytes[shard] = 0
        page_bytes[shard] += len(stored_item["body"]["B"])
        encoded_item = json.dumps(stored_item, default=lambda binary: b64encode(binary).decode())
        pages_by_shard[shard][-1].append(json.loads(encoded_item))

    store = IncidentStore(mock.Mock(**{"dynamodb.transact_write_items": add_item}), "findings")
    now = datetime.now(UTC)
    for index in range(INCIDENT_COUNT):
        table = TableRef("444455556666", "us-east-2", f"table-{index % TABLE_COUNT}")
        opened = now - timedelta(minutes=index + 1)
        incident = replace(
            samples[index % len(samples)],
            id=build_incident_id(table, opened),
            table=table,
            status=IncidentStatus.RESOLVED,
            opened=opened,
            ended=opened + timedelta(minutes=1),
        )
        store.save_incident(incident, None, [], now)
    return pages_by_shard
