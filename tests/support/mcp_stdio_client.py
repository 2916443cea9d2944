"""Calls every tool of a stdio server with the official client. AWS is mocked on loopback.

scripts/check_install.sh runs this on an installed wheel: python -m tests.support.mcp_stdio_client COMMAND
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import jmespath
from mcp import Client, StdioServerParameters

from benchmarks import inputs
from benchmarks.harness.processes import measure_handler
from benchmarks.harness.server import serve_tables
from tests.support.error_samples import HOT_KEY_ERROR

TEMPLATE = """
Resources:
  Orders:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: orders
      KeySchema: [{AttributeName: customer_id, KeyType: HASH}]
      ProvisionedThroughput: {ReadCapacityUnits: 5, WriteCapacityUnits: 5}
"""
FILES = {"app.log": HOT_KEY_ERROR, "template.yaml": TEMPLATE}

# The tool, its arguments, a JMESPath into its response, and the expected value.
CALLS = [
    ("diagnose", {}, "findings[0].cause", "autoscaling_at_max"),
    ("explain", {"files": ["app.log"]}, "throttles[0].limit", "key_range"),
    ("audit", {}, "risks[0].index", "by-status"),
    ("audit", {"times": 5}, "times", 5),
    ("audit", {"template": "template.yaml", "offline": True}, "risks[0].risk", "starter_capacity"),
    ("plan", {"table": "orders", "statement": "SELECT * FROM orders"}, "statement.access", "scan"),
    ("plan", {"table": "orders", "items": 1_000_000}, "bulk.items", 1_000_000),
    ("plan", {"table": "orders", "writes": 3_000, "item_size": 1_000}, "verdict", "not_ready"),
    ("findings_list", {}, "incidents[0].status", "open"),
    ("findings_show", {"incident_or_table": "orders"}, "findings[0].index", "by-status"),
    ("findings_summary", {}, "tables[0].causes", ["autoscaling_at_max"]),
]


def call_every_tool(command, modes=("auto", "legacy")):
    """Call every tool in each of `modes`. The default covers both protocol versions that assistants use."""
    with (
        TemporaryDirectory() as project_directory,
        serve_tables({"orders": inputs.build_demo_scenario("back-pressure")}),
    ):
        for name, text in FILES.items():
            Path(project_directory, name).write_text(text)
        measure_handler("analyze", {"table": "orders"})
        server = StdioServerParameters(
            command=str(command), args=["mcp"], env=dict(os.environ), cwd=project_directory
        )
        for mode in modes:
            anyio.run(_run_session, server, mode)


async def _run_session(server, mode):
    protocol_errors = []

    async def handle_message(message):
        if isinstance(message, Exception):
            protocol_errors.append(message)

    async with Client(server, mode=mode, message_handler=handle_message, read_timeout_seconds=120) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {name for name, *_ in CALLS}

        error_result = await client.call_tool("diagnose", {"tables": ["odrers"]})
        assert error_result.is_error and "no table named odrers" in error_result.content[0].text, error_result

        for name, arguments, path, expected in CALLS:
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            assert jmespath.search(path, json.loads(result.content[0].text)) == expected, result
    assert protocol_errors == []


if __name__ == "__main__":
    call_every_tool(sys.argv[1])
