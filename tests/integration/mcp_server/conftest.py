import json

import anyio
import pytest
from mcp import Client

from throttle_doctor.mcp_server.allowed_paths import AllowedDirectories
from throttle_doctor.mcp_server.server import create_server
from throttle_doctor.mcp_server.tool import ServerConfig
from throttle_doctor.remediation.prices import LIST_PRICES


class McpTestClient:
    """The official MCP client, connected to an in-process server."""

    def __init__(self, project_directory):
        self.config = ServerConfig(
            profile=None,
            region=None,
            stack="throttle-doctor",
            prices=LIST_PRICES,
            allowed_directories=AllowedDirectories([project_directory]),
        )

    def list_tools(self):
        return self._send_request(lambda client: client.list_tools()).tools

    def call_tool(self, tool, /, **arguments):
        return self._send_request(lambda client: client.call_tool(tool, arguments))

    def call_for_text(self, tool, /, is_error=False, **arguments):
        result = self.call_tool(tool, **arguments)
        assert result.is_error == is_error, result
        return result.content[0].text

    def call_for_json(self, tool, /, **arguments):
        return json.loads(self.call_for_text(tool, **arguments))

    def call_for_error(self, tool, /, **arguments):
        return self.call_for_text(tool, is_error=True, **arguments)

    def _send_request(self, request):
        async def run_session():
            async with Client(create_server(self.config)) as client:
                return await request(client)

        return anyio.run(run_session)


@pytest.fixture
def project_directory(tmp_path):
    (directory := tmp_path / "project").mkdir()
    return directory


@pytest.fixture
def mcp_client(project_directory):
    return McpTestClient(project_directory)
