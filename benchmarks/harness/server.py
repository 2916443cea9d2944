"""A mock AWS endpoint on loopback.

The simulated account serves monitored tables, and moto the stack's resources.
"""

import json
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from botocore.awsrequest import AWSRequest
from moto.core.models import botocore_stubber

from benchmarks.harness.tables import add_tables
from throttle_doctor.demo.account.account import MockAccount
from throttle_doctor.demo.account.responses import Json
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.stack import REGION, simulate_stack

# Canned responses, since moto's CloudFormation requires packages that are not project dependencies.
_DESCRIBE_STACKS_RESPONSE = """<DescribeStacksResponse><DescribeStacksResult><Stacks><member>
<StackId>arn:aws:cloudformation:{AWS_REGION}:{STACK_ACCOUNT}:stack/{STACK_NAME}/0</StackId>
<Outputs><member><OutputKey>FindingsTableName</OutputKey><OutputValue>{FINDINGS_TABLE}</OutputValue></member>
</Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"""
_STACK_NOT_FOUND_RESPONSE = "<ErrorResponse><Error><Code>ValidationError</Code></Error></ErrorResponse>"

_SERVICE_ALIASES = {"monitoring": "cloudwatch"}  # SigV4 signing name to botocore service name
_TIMESTAMP_PARAMS = ("StartTime", "EndTime")


class RecordedCall(NamedTuple):
    service: str
    operation: str
    params: Json
    response: Json
    series_count: int  # metric series that CloudWatch bills for
    started_at: float
    ended_at: float


class MockAwsServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, account: MockAccount, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.account, self.latency = account, latency
        self.calls: list[RecordedCall] = []
        self.lock = threading.Lock()

    def take_calls(self) -> list[RecordedCall]:
        """Return and clear the recorded calls."""
        calls, self.calls = self.calls, []
        return calls

    def handle_call(self, service: str, operation: str, params: Json) -> tuple[Json | None, int]:
        """Return the simulated account's response (None if unhandled) and the billed series count."""
        timestamps = {
            name: datetime.fromtimestamp(params[name], UTC) for name in params.keys() & _TIMESTAMP_PARAMS
        }
        cloudwatch = self.account.cloudwatch
        with self.lock:
            before = cloudwatch.billed_series_count
            response = self.account.handle_call(
                _SERVICE_ALIASES.get(service, service), operation, params | timestamps
            )
            return response, cloudwatch.billed_series_count - before


class _RequestHandler(BaseHTTPRequestHandler):
    server: MockAwsServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        service = self.headers["Authorization"].split("/")[3]
        operation = self.headers.get("X-Amz-Target", "").rpartition(".")[2]  # empty in the query protocol
        params = json.loads(body) if operation else {}
        self._send_reply(service, operation, params, body)

    def _send_reply(self, service: str, operation: str, params: Json, body: bytes) -> None:
        started_at = time.monotonic()
        response, series_count = self.server.handle_call(service, operation, params)
        if response is not None:
            status, reply = 200, json.dumps(response, default=datetime.timestamp).encode()
        else:
            status, reply = self._call_moto(service, body)
            response = json.loads(reply or "{}") if operation else {}
        time.sleep(self.server.latency)
        self.server.calls.append(
            RecordedCall(service, operation, params, response, series_count, started_at, time.monotonic())
        )
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def do_GET(self) -> None:
        """Handle Lambda's GetFunctionConcurrency, the only REST call: /VERSION/functions/NAME/concurrency."""
        self._send_reply("lambda", "GetFunctionConcurrency", {"FunctionName": self.path.split("/")[3]}, b"")

    def _call_moto(self, service: str, body: bytes) -> tuple[int, bytes]:
        if service == "cloudformation" and b"PhysicalResourceId" in body:
            return 400, _STACK_NOT_FOUND_RESPONSE.encode()
        if service == "cloudformation":
            return 200, _DESCRIBE_STACKS_RESPONSE.format_map(os.environ).encode()
        # The URL only selects moto's backend. No request is sent.
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        request = AWSRequest("POST", f"https://{service}.{REGION}.amazonaws.com/", headers, body).prepare()
        with self.server.lock:
            moto_response = botocore_stubber.process_request(request)
        assert moto_response, service
        status, _, reply = moto_response
        return status, reply.encode() if isinstance(reply, str) else reply

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serve_tables(tables: Mapping[str, Scenario], latency: float = 0) -> Iterator[MockAwsServer]:
    """Serve `tables` and the simulated stack, and set AWS_ENDPOINT_URL for subprocesses."""
    with (
        simulate_aws() as mock_aws,
        simulate_stack(),
        MockAwsServer(mock_aws.get_account(), latency) as server,
    ):
        add_tables(server.account, tables)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def count_series(calls: Sequence[RecordedCall]) -> int:
    return sum(call.series_count for call in calls)


def count_round_trips(calls: Sequence[RecordedCall]) -> int:
    """Return the length of the longest chain of non-overlapping `calls`.

    The result is valid only if the server's latency is much greater than the client's CPU time.
    """
    trip_count, last_ended_at = 0, 0.0
    for call in sorted(calls, key=lambda call: call.ended_at):
        if call.started_at >= last_ended_at:
            trip_count, last_ended_at = trip_count + 1, call.ended_at
    return trip_count
