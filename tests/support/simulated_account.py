"""A simulated account with a deployed stack, for tests of the user-facing interfaces."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from benchmarks.harness.tables import add_tables
from tests.support.stack_template import BUS_ARN, LISTED_ACCOUNT
from throttle_doctor.aws.clients import Clients
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.stack import ACCOUNT, REGION, simulate_stack

HOT_KEY = "customer-7f3a91"


@contextmanager
def simulate_throttled_account(**settings):
    """Simulate two stored incidents: GSI back pressure in `orders`, and a hot key in `carts`."""
    with simulate_aws() as mock_aws, simulate_stack(**settings) as simulated_stack:
        add_tables(
            mock_aws.get_account(), {"orders": SCENARIOS["back-pressure"], "carts": SCENARIOS["hot-key"]}
        )
        for table in ("orders", "carts"):
            simulated_stack.invoke_analyze({"table": table})
        stack_description = {
            "StackId": f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/throttle-doctor/1",
            "Outputs": [
                {"OutputKey": "FindingsTableName", "OutputValue": simulated_stack.table_name},
                {"OutputKey": "HubBusArn", "OutputValue": BUS_ARN},
            ],
            "Parameters": [{"ParameterKey": "SpokeAccounts", "ParameterValue": LISTED_ACCOUNT}],
        }
        # moto's CloudFormation needs packages that the project does not install.
        cloudformation = SimpleNamespace(describe_stacks=lambda **_: {"Stacks": [stack_description]})
        with mock.patch.object(Clients, "cloudformation", cloudformation):
            yield
