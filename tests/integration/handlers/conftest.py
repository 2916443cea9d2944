import pytest

from tests.support.organization_harness import simulate_organization
from tests.support.stack_harness import create_harness
from throttle_doctor.demo.mock_aws import simulate_aws


@pytest.fixture
def harness(request):
    """A harness with stubbed evidence collection.

    Parametrize it indirectly to override the stack's settings.
    """
    with (
        simulate_aws(),
        create_harness(**getattr(request, "param", {})) as harness,
        harness.stub_collection(),
    ):
        yield harness


@pytest.fixture
def org(request):
    """A hub with no spokes yet. Parametrize it indirectly to override the stack's settings."""
    with simulate_organization(**getattr(request, "param", {})) as organization:
        yield organization
