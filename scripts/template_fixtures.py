"""Regenerates tests/fixtures/iac/generated/ from tests/fixtures/iac/sources/, with the real CDK and OpenTofu.

Run it from the repository root as `python -m scripts.template_fixtures`. It installs the same tools as
check_infrastructure. OpenTofu connects only to a moto server on loopback.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import boto3

from scripts.check_infrastructure import TOFU_PATH, TOOLS_DIRECTORY, install_tools, run_command

SOURCES_DIRECTORY = Path("tests/fixtures/iac/sources").resolve()
GENERATED_DIRECTORY = Path("tests/fixtures/iac/generated").resolve()
MOTO_DIRECTORY = TOOLS_DIRECTORY / "moto"

# moto lacks ListTagsForResource for scalable targets, and the provider would retry it indefinitely.
SERVER_SCRIPT = """
from moto.applicationautoscaling.responses import ApplicationAutoScalingResponse
from moto.server import main

ApplicationAutoScalingResponse.list_tags_for_resource = lambda self: "{}"
main()
"""


def generate_cdk_templates(work_directory):
    run_command("node", shutil.copy(SOURCES_DIRECTORY / "app.js", work_directory), cwd=work_directory)
    for template in work_directory.glob("out/*.template.json"):
        shutil.copy(template, GENERATED_DIRECTORY / f"cdk-{template.name.split('.')[0]}.json")


@contextmanager
def run_moto_server():
    if not (MOTO_DIRECTORY / "bin/moto_server").exists():
        run_command(sys.executable, "-m", "venv", MOTO_DIRECTORY)
        run_command(MOTO_DIRECTORY / "bin/pip", "install", "--quiet", "moto[server]==5.2.7")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = host, port = listener.getsockname()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ |= {
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "MOTO_ACCOUNT_ID": "111122223333",
    }
    command = [MOTO_DIRECTORY / "bin/python", "-c", SERVER_SCRIPT, "-H", host, "-p", str(port)]
    server = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None and not is_listening(address):
            time.sleep(0.2)
        yield
    finally:
        server.terminate()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def set_write_capacity(table, units):
    throughput = {"ReadCapacityUnits": 100, "WriteCapacityUnits": units}
    boto3.client("dynamodb").update_table(TableName=table, ProvisionedThroughput=throughput)


def generate_terraform_plans(work_directory):
    plugins = TOOLS_DIRECTORY / "tofu/plugins"
    [provider] = plugins.glob("*/hashicorp/aws")
    source = provider.relative_to(plugins)
    shutil.copytree(SOURCES_DIRECTORY / "terraform", work_directory, dirs_exist_ok=True)
    for module in list(work_directory.rglob("main.tf")):
        required = {"terraform": {"required_providers": {"aws": {"source": str(source)}}}}
        module.with_name("versions.tf.json").write_text(json.dumps(required))

    def run_tofu(*arguments):
        command = [TOFU_PATH, *arguments]
        return subprocess.run(
            command, cwd=work_directory, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def save_show_output(name, *plan_file):
        output = run_tofu("show", "-json", *plan_file)
        (GENERATED_DIRECTORY / f"tofu-{name}.json").write_text(output.replace(str(source), "hashicorp/aws"))

    def save_plan(name, *variables):
        run_tofu("plan", "-out=planned", *(f"-var={variable}" for variable in variables))
        save_show_output(name, "planned")

    run_tofu("init", "-plugin-dir", plugins)
    save_plan("create")
    run_tofu("apply", "planned")
    save_show_output("state")

    set_write_capacity("orders", 450)  # simulate auto scaling
    save_plan("safe", "most_order_writes=2000")
    save_plan(
        "risky", "most_order_writes=200", "most_cart_writes=100", "price_key=sku", 'new_indexes=["email"]'
    )

    set_write_capacity("prices", 600)  # simulate a manual change
    save_plan("reset")


def main():
    install_tools()
    # Work inside TOOLS_DIRECTORY, so that node resolves its node_modules.
    with tempfile.TemporaryDirectory(dir=TOOLS_DIRECTORY) as work_directory:
        generate_cdk_templates(Path(work_directory))
    with tempfile.TemporaryDirectory() as work_directory, run_moto_server():
        generate_terraform_plans(Path(work_directory))


if __name__ == "__main__":
    main()
