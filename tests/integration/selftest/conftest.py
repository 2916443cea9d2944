import pytest

from tests.support.selftest_harness import create_selftest_harness


@pytest.fixture
def selftest_harness(long_timeouts, request):
    """A `SelftestHarness`. Parametrize it indirectly to override the stack's parameters."""
    with create_selftest_harness(**getattr(request, "param", {})) as harness:
        yield harness
