import inspect
import json
import sys
from pathlib import Path
from unittest import mock

import jsonschema
import pytest
from click.testing import CliRunner

from tests.support.error_samples import HOT_KEY_ERROR
from tests.support.mcp_stdio_client import call_every_tool
from throttle_doctor import api
from throttle_doctor.cli.main import main
from throttle_doctor.mcp_server.tools import Audit, Plan


def test_official_client_calls_every_tool_over_stdio():
    call_every_tool(Path(sys.executable).with_name("throttle-doctor"), modes=["auto"])


def test_mcp_command_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = CliRunner().invoke(main, ["mcp"])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "install throttle-doctor[mcp]" in result.stderr


def test_tools_are_read_only_and_describe_arguments_inline(mcp_client):
    for tool in mcp_client.list_tools():
        assert tool.annotations.read_only_hint
        assert tool.description
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert all(argument["description"] for argument in tool.input_schema["properties"].values())
        assert "$ref" not in json.dumps(tool.input_schema)


@pytest.mark.parametrize(("tool", "call"), [(Plan, api.plan), (Audit, api.audit)])
def test_tool_exposes_all_api_parameters(tool, call):
    server_parameters = {"session", "prices", "progress"}
    assert set(inspect.signature(call).parameters) - server_parameters <= set(tool.__struct_fields__)


def test_null_argument_is_treated_as_omitted(mcp_client):
    assert mcp_client.call_for_json("explain", text=HOT_KEY_ERROR, files=None, zone=None)["errors"] == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("findings_mute", {}, "There is no tool named 'findings_mute'"),
        ("diagnose", {"table": "orders"}, "unknown field `table`"),
        ("diagnose", {"tables": "orders"}, "Expected `array`, got `str` - at `$.tables`"),
        ("diagnose", {"at": "2027-01-02T14:30:00"}, "with a timezone component - at `$.at`"),
        ("diagnose", {"minutes": 10_081}, "<= 10080 - at `$.minutes`"),
        ("diagnose", {"evidence_file": "saved.json", "minutes": 5}, "neither `minutes` nor `at`"),
        ("diagnose", {"profile": "admin"}, "unknown field `profile`"),
        ("explain", {}, "Pass `text` or `files`"),
        ("explain", {"text": " "}, "Pass `text` or `files`"),
        ("diagnose", {"at": "0001-01-01T00:00:00+01:00"}, "`at` must be in a year from"),
        ("findings_summary", {"account": "1234-5678-9012"}, "`account` must be a string of 12 digits"),
        ("explain", {"text": "x", "zone": "Paris"}, "'Paris' is not a time zone"),
        ("audit", {"template": ""}, "There is no file at"),
        ("audit", {"offline": True}, "need `template`"),
        ("plan", {}, "missing required field `table`"),
        ("plan", {"table": "orders"}, "`reads` or `writes`"),
        ("findings_list", {"cause": "hot"}, "Choose from: "),
    ],
)
def test_invalid_call_returns_descriptive_tool_error(mcp_client, tool, arguments, message):
    assert message in mcp_client.call_for_error(tool, **arguments)


def test_missing_credentials_return_tool_error(mcp_client, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no AWS credentials were found" in mcp_client.call_for_error("diagnose", tables=["orders"])


def test_unexpected_exception_is_logged_and_not_returned(mcp_client, monkeypatch, caplog):
    monkeypatch.setattr(api, "explain", mock.Mock(side_effect=KeyError("a line of the file")))
    assert "a line of the file" not in mcp_client.call_for_error("explain", text="x")
    assert "a line of the file" in caplog.text
