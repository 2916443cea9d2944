"""Simulated AWS: mock accounts handle calls for monitored tables, and moto handles all other calls."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from unittest import mock

from botocore.client import BaseClient
from botocore.validate import validate_parameters
from moto import mock_aws
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.iam.models import get_account_id_from

from throttle_doctor.demo.account.account import MockAccount
from throttle_doctor.demo.account.responses import Json
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.model.table import TableRef

DEFAULT_REGION = "eu-west-1"


class MockAws:
    def __init__(self) -> None:
        self._accounts: defaultdict[tuple[str, str], MockAccount] = defaultdict(MockAccount)

    def get_account(self, account_id: str = DEFAULT_ACCOUNT_ID, region: str = DEFAULT_REGION) -> MockAccount:
        return self._accounts[account_id, region]

    def seed_table(
        self,
        scenario: Scenario,
        now: datetime,
        name: str = "orders",
        region: str = DEFAULT_REGION,
        account_id: str = DEFAULT_ACCOUNT_ID,
    ) -> TableRef:
        """Load `scenario` as table `name`.

        Seeding it again updates its settings and appends only newer minutes.
        """
        ref = TableRef(account_id, region, name)
        self.get_account(account_id, region).load_evidence(
            simulate_evidence(scenario, now, ref, show_keys=True)
        )
        return ref

    def handle_call(self, client: Any, operation: str, params: Json) -> Json | None:
        """Dispatch the call to the account that owns the credentials of `client`. None defers it to moto."""
        model = client.meta.service_model
        account_id = get_account_id_from(client._get_credentials().access_key)
        response = self.get_account(account_id, client.meta.region_name).handle_call(
            model.service_name, operation, params
        )
        if response is not None:  # botocore validates the calls that go to moto
            validate_parameters(params, model.operation_model(operation).input_shape)
        return response


@contextmanager
def simulate_aws() -> Iterator[MockAws]:
    simulation, call_moto = MockAws(), BaseClient._make_api_call  # type: ignore[attr-defined]
    # Ignore the user's AWS settings, so that no call reaches AWS or needs their profile.
    isolated_environment = {
        name: value for name, value in os.environ.items() if not name.startswith("AWS_")
    } | {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": DEFAULT_REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def dispatch_call(client: Any, operation: str, params: Json) -> Any:
        response = simulation.handle_call(client, operation, params)
        return call_moto(client, operation, params) if response is None else response

    with (
        mock.patch.dict(os.environ, isolated_environment, clear=True),
        mock_aws(),
        mock.patch.object(BaseClient, "_make_api_call", dispatch_call),
    ):
        yield simulation
