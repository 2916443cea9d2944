import gc
import importlib
import os
import pkgutil
import sys

import pytest
from hypothesis import HealthCheck, settings

from throttle_doctor import api

# With the default threshold of 2,000 allocations, garbage collection takes a fifth of the tests' CPU time.
gc.set_threshold(100_000, 50)

# The API imports its modules lazily. One first imported under a test's patch would retain the mock.
for module in pkgutil.iter_modules(api.__path__, f"{api.__name__}."):
    importlib.import_module(module.name)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    # Hypothesis checks its own generator with `gc.get_referrers`, which skips the frozen thread-local that
    # holds it.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random` was passed an object")


def pytest_collection_finish():
    if "moto" in sys.modules:  # the unit tests do not import it
        from tests.support.sdk_caches import install_sdk_caches

        install_sdk_caches()
    gc.freeze()  # modules and test items live until exit, so later garbage collections can skip them


@pytest.fixture(autouse=True)
def fake_aws_environment(monkeypatch):
    """Replace the AWS environment, so that no test can use real credentials or settings."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "eu-west-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def long_timeouts(monkeypatch):
    """Extend the attribution and owner timeouts, which would otherwise expire on a busy machine."""
    monkeypatch.setattr("throttle_doctor.aws.attribution.ATTRIBUTION_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr("throttle_doctor.aws.collect.OWNER_TIMEOUT_SECONDS", 60)
