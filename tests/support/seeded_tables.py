"""A fixture that seeds demo scenarios in simulated AWS."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS


@pytest.fixture
def seed_scenario():
    """A function that seeds the last 25 minutes of a scenario, by default as the table `orders`."""
    with simulate_aws() as mock_aws:
        yield lambda scenario, **location: mock_aws.seed_table(
            replace(SCENARIOS[scenario], minutes=25), datetime.now(UTC), **location
        )
