"""A real `sam build` and `sam deploy`, against MiniStack on loopback. Run with `make test-deployed`."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import pytest
from cfnlint.decode import cfn_yaml

from tests.support.paths import ROOT

ACCOUNT, REGION = "111122223333", "eu-west-1"
# SAM's managed bucket denies requests without TLS, which MiniStack enforces but does not serve here.
ARTIFACT_BUCKET = "artifacts"


class _AutoScalingStubHandler(BaseHTTPRequestHandler):
    """Returns empty Application Auto Scaling responses, because MiniStack lacks that service."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({self.headers["X-Amz-Target"].partition(".Describe")[2]: []}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MiniStackAccount:
    def __init__(self, environment, temp_directory):
        self.environment, self.temp_directory = environment, temp_directory
        self.id, self.region = ACCOUNT, REGION

    def create_client(self, service, region=REGION):
        credentials = {"aws_access_key_id": ACCOUNT, "aws_secret_access_key": "testing"}
        return boto3.client(service, region, endpoint_url=self.environment["AWS_ENDPOINT_URL"], **credentials)

    def set_sns_send_policy(self, queue_url):
        statement = {
            "Effect": "Allow",
            "Principal": {"Service": "sns.amazonaws.com"},
            "Action": "sqs:SendMessage",
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement | {"Resource": "*"}]})
        self.create_client("sqs").set_queue_attributes(QueueUrl=queue_url, Attributes={"Policy": policy})

    def run_command(self, *command):
        process = subprocess.run(
            command, cwd=ROOT, env=self.environment, capture_output=True, text=True, timeout=600
        )
        assert process.returncode == 0, f"{process.stdout}\n{process.stderr}"
        return process.stdout

    def deploy_stack(self, name, *overrides):
        template_path = self.temp_directory / "build/template.yaml"
        options = ["--template", template_path, "--config-file", ROOT / "samconfig.toml"]
        options += ["--no-resolve-s3", "--s3-bucket", ARTIFACT_BUCKET]
        if overrides:
            options += ["--parameter-overrides", *overrides]
        self.run_command("sam", "deploy", "--stack-name", name, *options)
        lambda_client = self.create_client("lambda")
        for mapping in lambda_client.list_event_source_mappings()["EventSourceMappings"]:
            # MiniStack leaves a Number parameter as a string, which its own poller then fails on.
            if max_concurrency := mapping.get("ScalingConfig", {}).get("MaximumConcurrency"):
                scaling = {"MaximumConcurrency": int(max_concurrency)}
                lambda_client.update_event_source_mapping(UUID=mapping["UUID"], ScalingConfig=scaling)
        [stack] = self.create_client("cloudformation").describe_stacks(StackName=name)["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


@pytest.fixture(scope="session")
def account(tmp_path_factory):
    temp_directory = tmp_path_factory.mktemp("deployed")
    # A recent timestamp stops the SAM CLI from checking online for updates.
    (temp_directory / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ThreadingHTTPServer(("127.0.0.1", 0), _AutoScalingStubHandler) as scaling_server:
        threading.Thread(target=scaling_server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "AWS_ACCESS_KEY_ID": ACCOUNT,  # MiniStack derives the account from it
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ENDPOINT_URL_APPLICATION_AUTO_SCALING": f"http://127.0.0.1:{scaling_server.server_port}",
            "SAM_CLI_TELEMETRY": "0",
            "__SAM_CLI_APP_DIR": str(temp_directory),
        }
        account = MiniStackAccount(environment, temp_directory)
        account.run_command(
            "sam", "build", "--build-dir", temp_directory / "build", "--cache-dir", temp_directory / "cache"
        )
        _remove_bus_policies(temp_directory / "build/template.yaml")
        with _run_ministack(environment, port, temp_directory):
            account.create_client("s3").create_bucket(
                Bucket=ARTIFACT_BUCKET, CreateBucketConfiguration={"LocationConstraint": REGION}
            )
            yield account
        scaling_server.shutdown()


def _remove_bus_policies(template_path):
    """Remove AWS::Events::EventBusPolicy resources, which MiniStack does not support."""
    template = json.loads(json.dumps(cfn_yaml.load(template_path)))
    resources = template["Resources"].items()
    template["Resources"] = {
        name: resource for name, resource in resources if resource["Type"] != "AWS::Events::EventBusPolicy"
    }
    template_path.write_text(json.dumps(template))


@contextmanager
def _run_ministack(environment, port, temp_directory):
    settings = {
        "AUTH": "true",  # enforce each function's IAM role
        "BIND_HOST": "127.0.0.1",
        "MINISTACK_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "MINISTACK_REGION": REGION,
        "MINISTACK_ACCOUNT_ID": ACCOUNT,
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "TMPDIR": str(temp_directory),
    }
    log_path = temp_directory / "ministack.log"
    python = Path(shutil.which("ministack")).with_name("python")
    with log_path.open("w") as log_file:
        server = subprocess.Popen(
            [python, Path(__file__).with_name("start_ministack.py")],
            cwd=temp_directory,
            env=environment | settings,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    try:
        for _ in range(300):
            assert server.poll() is None, log_path.read_text()
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # the process group includes its functions
        server.wait()
