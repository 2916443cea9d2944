"""Checks that docs/cli-policy.json allows exactly the AWS actions that the commands call."""

import json
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from botocore.client import BaseClient
from click.testing import CliRunner

from tests.support.fake_stacks import FakeStack, build_stack_response
from tests.support.paths import ROOT
from tests.support.stack_lookup import stub_stack_lookup
from throttle_doctor.cli.main import main
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.stack import simulate_stack

POLICY = json.loads((ROOT / "docs/cli-policy.json").read_text())
TEMPLATE = Path("tests/fixtures/iac/generated/cdk-safe.json")
COMMANDS = [
    "diagnose",
    "audit",
    f"audit orders --stack shop --template {TEMPLATE.as_posix()}",
    "plan orders --writes 500 --item-size 1KB",
    "findings list",
    "findings summary",
    "findings show orders",
    "findings mute orders --for 1h",
    "findings mutes",
]


def test_documented_policy_allows_exactly_the_called_actions(long_timeouts):
    called_actions = set()
    with simulate_aws() as mock_aws, simulate_stack() as simulated, ExitStack() as patches:
        mock_aws.seed_table(SCENARIOS["back-pressure"], datetime.now(UTC))
        mock_aws.seed_table(SCENARIOS["hot-key"], datetime.now(UTC), name="carts")
        simulated.invoke_analyze({"table": "orders"})
        patches.enter_context(stub_stack_lookup(simulated.table_name))
        make_api_call = BaseClient._make_api_call

        def record_call(client, operation, params):
            called_actions.add(f"{client.meta.service_model.service_name}:{operation}")
            if params.get("StackName") == "shop":
                return build_stack_response({"shop": FakeStack({})}, operation, "shop")
            return make_api_call(client, operation, params)

        with mock.patch.object(BaseClient, "_make_api_call", record_call):
            results = [CliRunner().invoke(main, command.split()) for command in COMMANDS]

    assert [result.exit_code for result in results] == [0] * len(COMMANDS)
    called_actions.remove("sts:GetCallerIdentity")  # needs no permission
    assert called_actions == {action for statement in POLICY["Statement"] for action in statement["Action"]}
