import json
import socket
from types import SimpleNamespace

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError, ReadTimeoutError

from throttle_doctor.aws import clients
from throttle_doctor.aws.clients import Clients

# CloudWatch serializes timestamps in exponent notation.
METRIC_DATA_PAGE = b"""{
    "MetricDataResults": [
        {"Id": "q0", "Label": "a", "StatusCode": "PartialData", "Timestamps": [1.7988912E9, 1798891260],
         "Values": [1.5, 0.0]},
        {"Id": "q1", "Label": "b", "StatusCode": "Forbidden", "Timestamps": [], "Values": []}
    ],
    "Messages": [{"Code": "MaxMetricsExceeded", "Value": "Too many"}],
    "NextToken": "more"
}"""


def fetch_stubbed_metric_data(client, body, status=200):
    raw = SimpleNamespace(stream=lambda: [body])
    client.meta.events.register_first("before-send", lambda **_: AWSResponse("", status, {}, raw))
    return client.get_metric_data(MetricDataQueries=[{"Id": "q0"}], StartTime=0, EndTime=60)


@pytest.fixture
def session():
    return boto3.Session("testing", "testing", region_name="eu-west-1")


def test_metric_data_parser_matches_botocore(session):
    actual = fetch_stubbed_metric_data(Clients(session).cloudwatch, METRIC_DATA_PAGE)
    expected = fetch_stubbed_metric_data(session.client("cloudwatch"), METRIC_DATA_PAGE)
    assert actual == expected
    first_timestamp = actual["MetricDataResults"][0]["Timestamps"][0]
    assert str(first_timestamp.tzinfo) == "UTC"  # botocore would use the local time zone


def test_metric_data_parser_preserves_error_response(session):
    with pytest.raises(ClientError, match="AccessDenied"):
        fetch_stubbed_metric_data(
            Clients(session).cloudwatch, json.dumps({"__type": "AccessDenied"}).encode(), status=400
        )


def stub_responses(client, monkeypatch, *errors):
    """Stub one response for each of `errors`, then empty successes. Return the live list of attempts."""
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _seconds: None)
    attempts = []

    def send_response(request, **_):
        attempts.append(request)
        error = errors[len(attempts) - 1 : len(attempts)]
        body = json.dumps({"__type": error[0]} if error else {}).encode()
        return AWSResponse("", 400 if error else 200, {}, SimpleNamespace(stream=lambda: [body]))

    client.meta.events.register_first("before-send", send_response)
    return attempts


@pytest.mark.parametrize("fail_fast", [False, True])
@pytest.mark.parametrize("error", ["FailedResourceAccessException", "ThrottlingException"])
def test_clients_retry_throttled_describe_scaling_policies(session, monkeypatch, error, fail_fast):
    client = Clients(session, fail_fast=fail_fast).autoscaling
    attempts = stub_responses(client, monkeypatch, error, error)
    client.describe_scaling_policies(ServiceNamespace="dynamodb")
    assert len(attempts) == 3


@pytest.mark.parametrize(
    ("error", "expected_attempt_count"), [("FailedResourceAccessException", 3), ("ValidationException", 1)]
)
def test_clients_raise_persistent_describe_scaling_policies_error(
    session, monkeypatch, error, expected_attempt_count
):
    client = Clients(session).autoscaling
    attempts = stub_responses(client, monkeypatch, *[error] * 9)
    with pytest.raises(ClientError, match=error):
        client.describe_scaling_policies(ServiceNamespace="dynamodb")
    assert len(attempts) == expected_attempt_count


def test_fail_fast_client_does_not_retry_after_timeout(session, monkeypatch):
    monkeypatch.setattr(clients, "SPOKE_TIMEOUT_SECONDS", 0.2)
    attempts = []
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}")
        client = Clients(session, fail_fast=True).dynamodb
        client.meta.events.register("before-send", lambda request, **_: attempts.append(request))
        with pytest.raises(ReadTimeoutError):
            client.describe_table(TableName="orders")
    assert len(attempts) == 1
