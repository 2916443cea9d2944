"""Each rendered command passes through a real shell and the real AWS CLI, which sends the original call."""

import json
import os
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.change_cases import CASES, GLOBAL_CAPPED, build_change_set
from tests.support.diagnosis_cases import NOW, WRITES
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.changes import SetOnDemandMax
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.remediation.calls import build_calls, build_undo_calls

WAIT_CALL = build_calls(build_change_set(SetOnDemandMax(WRITES, 800)), GLOBAL_CAPPED, is_updating=True)[0]


def get_param_shape(value):
    """Return `value` with each number reduced to its sign, to deduplicate calls of the same shape."""
    if isinstance(value, dict):
        return tuple((name, get_param_shape(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(get_param_shape, value))
    return value if isinstance(value, str | bool) else value < 0


def iter_all_calls():
    yield diagnose_table(simulate_evidence(SCENARIOS["hot-key"], NOW))[0].reveal_keys
    yield replace(WAIT_CALL, statuses=None)  # as stored by format version 1
    for case in CASES.values():
        yield from (call for call in (*build_calls(*case), *build_undo_calls(*case)) if not call.statuses)


CALLS = list({(call.operation, get_param_shape(call.params)): call for call in iter_all_calls()}.values())


# Run all commands in one subprocess: the CLI starts slowly, and its own botocore cannot share this process.
RUN_COMMANDS_SCRIPT = """
import json, sys
from awscli.clidriver import create_clidriver
cli = create_clidriver()
for line in json.load(sys.stdin):
    assert cli.main(line[1:]) == 0, line
"""


def build_describe_response(
    table="ACTIVE", warm="ACTIVE", index="ACTIVE", index_warm="ACTIVE", replica="ACTIVE"
):
    indexes = [{"IndexStatus": "ACTIVE"}, {"IndexStatus": index, "WarmThroughput": {"Status": index_warm}}]
    return 200, {
        "Table": {
            "TableName": "UPDATING",
            "TableStatus": table,
            "WarmThroughput": {"Status": warm},
            "GlobalSecondaryIndexes": indexes,
            "Replicas": [{"ReplicaStatus": replica}],
        }
    }


@pytest.fixture
def aws_stub(monkeypatch):
    class RecordingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            region = self.headers["Authorization"].split("/")[2]
            server.received.append((self.headers["X-Amz-Target"].rpartition(".")[2], region, body))
            status, response = server.answers.pop(0) if server.answers else build_describe_response()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.received = []
        server.answers = []
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def split_with_shell(line):
    result = subprocess.run(
        ["sh", "-c", f"printf '%s\\0' {line}"], capture_output=True, text=True, check=True
    )
    return result.stdout.split("\0")[:-1]


def build_expected_request(call):
    timestamps = {
        name: datetime.fromisoformat(value).timestamp()
        for name, value in call.params.items()
        if name.endswith("Time")
    }
    return call.operation, call.region, call.params | timestamps


def test_command_makes_aws_cli_send_original_call(aws_stub):
    lines = [split_with_shell(command(call)) for call in CALLS]
    assert {line[0] for line in lines} == {"aws"}
    subprocess.run(
        [sys.executable, "-c", RUN_COMMANDS_SCRIPT], input=json.dumps(lines), text=True, check=True
    )
    assert aws_stub.received == [build_expected_request(call) for call in CALLS]


def test_command_cases_cover_every_operation():
    assert {call.operation for call in CALLS} == {
        "DeleteScalingPolicy",
        "DeleteScheduledAction",
        "DescribeTable",
        "DescribeTableReplicaAutoScaling",
        "GetInsightRuleReport",
        "PutScalingPolicy",
        "PutScheduledAction",
        "RegisterScalableTarget",
        "RequestServiceQuotaIncrease",
        "UpdateContributorInsights",
        "UpdateTable",
        "UpdateTableReplicaAutoScaling",
    }


def run_in_shell(line):
    """Run `line` in a real shell, with `sleep` replaced by a no-op."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = f"sleep() {{ :; }}\n{line}"
    return subprocess.run(
        ["sh", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=120
    )


def test_wait_command_polls_while_updating_but_not_during_backfill(aws_stub):
    parts = ("table", "warm", "index", "index_warm", "replica")
    aws_stub.answers = [
        *(build_describe_response(**{part: "UPDATING"}) for part in parts),
        build_describe_response(index="CREATING"),
    ]
    assert "\n" not in command(WAIT_CALL)
    assert run_in_shell(command(WAIT_CALL)).stderr == ""
    assert aws_stub.received == [build_expected_request(WAIT_CALL)] * (len(parts) + 1)


def test_wait_command_prints_error_and_exits_when_access_is_denied(aws_stub):
    aws_stub.answers = [(400, {"__type": "AccessDeniedException", "message": "Not allowed."})]
    assert "AccessDeniedException" in run_in_shell(command(WAIT_CALL)).stderr
    assert len(aws_stub.received) == 1
