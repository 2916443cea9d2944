"""The dependencies that the Lambda functions share, created once for each execution environment."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import boto3

from throttle_doctor.aws.clients import Clients
from throttle_doctor.aws.roles import AssumedRoleCache
from throttle_doctor.handlers.settings import AppSettings, load_settings
from throttle_doctor.notifications.publisher import Publisher
from throttle_doctor.remediation.prices import LIST_PRICES, load_prices
from throttle_doctor.storage.incident_store import IncidentStore
from throttle_doctor.storage.outbox import Outbox
from throttle_doctor.storage.spoke_registry import SpokeRegistry


class AppContext:
    def __init__(self, settings: AppSettings) -> None:
        self.settings = settings
        self.now: Callable[[], datetime] = partial(datetime.now, UTC)
        self.prices = load_prices(settings.prices) if settings.prices.strip() else LIST_PRICES
        self.clients = Clients(boto3.Session(), settings.aws_region)
        self.roles = AssumedRoleCache(self.clients)
        retention = timedelta(days=settings.retention_days)
        self.store = IncidentStore(self.clients, settings.findings_table, retention)
        self.outbox = Outbox(self.clients, settings.findings_table)
        self.registry = SpokeRegistry(self.clients, settings.findings_table)
        self.publisher = Publisher(self.clients, settings.topic_arns, settings.event_bus)


@cache
def get_app_context() -> AppContext:
    return AppContext(load_settings())
