"""boto3 clients for one account and Region, created on first use and shared between threads."""

import random
import threading
from datetime import datetime
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, cast

import boto3
import msgspec
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectTimeoutError,
    NoCredentialsError,
    ReadTimeoutError,
)

from throttle_doctor.aws.request_cache import RequestCache

if TYPE_CHECKING:
    from types_boto3_application_autoscaling import ApplicationAutoScalingClient
    from types_boto3_cloudformation import CloudFormationClient
    from types_boto3_cloudwatch import CloudWatchClient
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_events import EventBridgeClient
    from types_boto3_sns import SNSClient
    from types_boto3_sqs import SQSClient
    from types_boto3_sts import STSClient

AWS_ERRORS = (BotoCoreError, ClientError)
_TIMEOUT_ERRORS = (ConnectTimeoutError, ReadTimeoutError)

ACCESS_DENIED_PREFIX = "not allowed to call"
TIMEOUT_REASON = "the request timed out"

_INVALID_CREDENTIALS_ERROR_CODES = (
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidClientTokenId",
    "UnrecognizedClientException",
)

MAX_CALL_ATTEMPTS = 3

# With botocore's default 60 s timeouts, one hung call could consume a function's entire timeout.
_DEFAULT_CONFIG = Config(
    connect_timeout=3,
    read_timeout=10,
    retries={"mode": "standard", "total_max_attempts": MAX_CALL_ATTEMPTS},
    max_pool_connections=32,
)

# A hub's few workers serve every spoke, so calls for a spoke have these timeouts and are not retried after
# one. CloudWatch gets longer because it aggregates series; the other services only do lookups.
SPOKE_TIMEOUT_SECONDS = 2
SPOKE_CLOUDWATCH_TIMEOUT_SECONDS = 4

_SESSION_LOCK = threading.Lock()  # clients are thread-safe, but their session is not


class Clients:
    """boto3 clients for one account and Region. `fail_fast` sets short timeouts with no retry after one."""

    def __init__(self, session: boto3.Session, region: str | None = None, *, fail_fast: bool = False) -> None:
        self.session = session
        self.region: str = region or session.region_name
        self._fail_fast = fail_fast
        self._clients_by_service: dict[str, Any] = {}

    @property
    def best_effort(self) -> BestEffortClients:
        with _SESSION_LOCK:
            return self._best_effort

    @cached_property
    def _best_effort(self) -> BestEffortClients:
        return BestEffortClients(self.session, self.region)

    def _get_client(self, service: str, *, fail_fast: bool = False) -> Any:
        with _SESSION_LOCK:
            if service not in self._clients_by_service:
                self._clients_by_service[service] = self._create_client(service, fail_fast or self._fail_fast)
            return self._clients_by_service[service]

    def _create_client(self, service: Any, fail_fast: bool) -> Any:
        client = self.session.client(service, self.region, config=self._build_config(service, fail_fast))
        events = client.meta.events
        events.register("before-parse.cloudwatch.GetMetricData", _parse_metric_data_response)
        events.register("needs-retry.application-auto-scaling", _compute_policy_retry_delay)
        if fail_fast:
            service_id = client.meta.service_model.service_id.hyphenize()
            events.register_first(f"needs-retry.{service_id}", _skip_retry_after_timeout)
        return client

    def _build_config(self, service: str, fail_fast: bool) -> Config:
        if not fail_fast:
            return _DEFAULT_CONFIG
        timeout_seconds = (
            SPOKE_CLOUDWATCH_TIMEOUT_SECONDS if service == "cloudwatch" else SPOKE_TIMEOUT_SECONDS
        )
        return _DEFAULT_CONFIG.merge(Config(connect_timeout=timeout_seconds, read_timeout=timeout_seconds))

    @property
    def autoscaling(self) -> ApplicationAutoScalingClient:
        return cast("ApplicationAutoScalingClient", self._get_client("application-autoscaling"))

    @property
    def cloudformation(self) -> CloudFormationClient:
        return cast("CloudFormationClient", self._get_client("cloudformation"))

    @property
    def cloudwatch(self) -> CloudWatchClient:
        return cast("CloudWatchClient", self._get_client("cloudwatch"))

    @property
    def dynamodb(self) -> DynamoDBClient:
        return cast("DynamoDBClient", self._get_client("dynamodb"))

    @property
    def events(self) -> EventBridgeClient:
        return cast("EventBridgeClient", self._get_client("events"))

    @property
    def lambda_(self) -> Any:
        return self._get_client("lambda")

    @property
    def logs(self) -> Any:
        return self._get_client("logs")

    @property
    def sns(self) -> SNSClient:
        return cast("SNSClient", self._get_client("sns"))

    @property
    def sqs(self) -> SQSClient:
        return cast("SQSClient", self._get_client("sqs"))

    @property
    def sts(self) -> STSClient:
        return cast("STSClient", self._get_client("sts", fail_fast=True))  # STS is called only for spokes


class BestEffortClients(Clients):
    """Clients for data that is optional in an alert. No call is retried."""

    def __init__(self, session: boto3.Session, region: str) -> None:
        super().__init__(session, region, fail_fast=True)
        self.request_cache = RequestCache()

    def _build_config(self, service: str, fail_fast: bool) -> Config:
        single_attempt = Config(retries={"mode": "standard", "total_max_attempts": 1})
        return super()._build_config(service, fail_fast).merge(single_attempt)

    @property
    def cloudtrail(self) -> Any:
        return self._get_client("cloudtrail")


def _skip_retry_after_timeout(caught_exception: Exception | None, **_: Any) -> Literal[False] | None:
    """Handle `needs-retry`: return False after a timeout, or None to leave the decision to botocore."""
    return False if isinstance(caught_exception, _TIMEOUT_ERRORS) else None


def _compute_policy_retry_delay(response: tuple[Any, Any] | None, attempts: int, **_: Any) -> float | None:
    """Handle `needs-retry`: return the delay in seconds after a throttled DescribeScalingPolicies, or None.

    The operation reads alarms, and raises FailedResourceAccessException when that read is throttled.
    """
    code = response and response[1].get("Error", {}).get("Code")
    if code == "FailedResourceAccessException" and attempts < MAX_CALL_ATTEMPTS:
        return attempts * random.uniform(0.5, 1)
    return None


def _parse_metric_data_response(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Parse GetMetricData results in place of botocore, whose per-point parsing would dominate CPU time."""
    if response_dict["status_code"] != 200 or not response_dict["body"].startswith(b"{"):
        return  # an error, or another of CloudWatch's protocols
    page = msgspec.json.decode(response_dict["body"])
    results = customized_response_dict["MetricDataResults"] = page.pop("MetricDataResults", [])
    # The series share timestamps.
    parse_timestamp = cache(partial(msgspec.convert, type=datetime, strict=False))
    for result in results:
        result["Timestamps"] = list(map(parse_timestamp, result.get("Timestamps", ())))
    response_dict["body"] = msgspec.json.encode(page)


def get_error_code(error: Exception) -> str:
    return error.response["Error"].get("Code", "") if isinstance(error, ClientError) else type(error).__name__


def is_access_denied(error: Exception) -> bool:
    code = get_error_code(error)
    return "AccessDenied" in code or code in ("UnauthorizedOperation", "AuthorizationError")


def is_caused_by_timeout(error: Exception) -> bool:
    """Return whether `error` was raised from a botocore connect or read timeout."""
    return isinstance(error.__cause__, _TIMEOUT_ERRORS)


def describe_error(error: Exception) -> str:
    """Return a short description of `error`. It omits AWS's message, which names the caller's role."""
    code = get_error_code(error)
    if isinstance(error, NoCredentialsError):
        return "no AWS credentials were found; sign in, or set AWS_PROFILE"
    if not isinstance(error, AWS_ERRORS):
        return f"the read failed with {code}"
    if not isinstance(error, ClientError):
        return " ".join(str(error).split()).rstrip(".")
    if code in _INVALID_CREDENTIALS_ERROR_CODES:
        return f"AWS rejected the credentials ({code}); sign in again"
    if is_access_denied(error):
        return f"{ACCESS_DENIED_PREFIX} {error.operation_name}"
    return f"{error.operation_name} failed ({code})"
