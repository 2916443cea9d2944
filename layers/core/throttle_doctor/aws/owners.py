"""Finds a table's team and page threshold, from its tags, and its CloudFormation stack."""

from collections.abc import Mapping, Sequence
from time import monotonic
from typing import NamedTuple

from botocore.exceptions import ClientError

from throttle_doctor.aws.best_effort import run_in_background, try_read
from throttle_doctor.aws.clients import (
    Clients,
    get_error_code,
)
from throttle_doctor.aws.rate_limiter import RateLimiter
from throttle_doctor.errors import SourceFailed
from throttle_doctor.model.owner import PAGE_TAG, Owner, Ownership, PageThreshold, TableResourceType
from throttle_doctor.model.table import TableRef
from throttle_doctor.model.time_series import Minute

# Per account. (API reference, ListTagsOfResource)
TAG_CALLS_PER_SECOND = 10

# DescribeStackResources is not paginated, and truncates a larger stack. (API reference)
MAX_DESCRIBED_RESOURCES = 100

_UNMANAGED_STATUSES = ("DELETE_COMPLETE", "DELETE_SKIPPED")  # a deleted stack stays visible for 90 days


class _StackResource(NamedTuple):
    stack_name: str
    resource_type: TableResourceType


class OwnerLookup:
    """Reads a table's team and stack concurrently in the background, starting on construction."""

    def __init__(
        self, clients: Clients, table: TableRef, partition: str, team_tags: Sequence[str], now: Minute
    ) -> None:
        rate_limiter = clients.best_effort.request_cache.get_or_create(
            now, RateLimiter, TAG_CALLS_PER_SECOND, TAG_CALLS_PER_SECOND
        )
        self._team_tags = team_tags
        self._tags_future = run_in_background(
            _fetch_tags, clients, rate_limiter, table.format_arn(partition), team_tags
        )
        self._stack_future = run_in_background(_find_stack_resource, clients, table.name)

    def wait_for_result(self, timeout_seconds: float) -> Ownership:
        """Wait up to `timeout_seconds` for both reads. Failures are recorded in the result, never raised."""
        deadline = monotonic() + timeout_seconds
        tags, team_error = try_read(self._tags_future.result, timeout_seconds)
        resource, stack_error = try_read(self._stack_future.result, max(0, deadline - monotonic()))
        stack_name, resource_type = resource or (None, None)
        owner = Owner(_find_tag_value(tags or {}, self._team_tags), stack_name)
        return Ownership(owner, team_error, stack_error, resource_type, _find_page_threshold(tags or {}))


def _fetch_tags(
    clients: Clients, rate_limiter: RateLimiter, arn: str, team_tags: Sequence[str]
) -> dict[str, str]:
    required_keys = [*team_tags[:1], PAGE_TAG]
    tags: dict[str, str] = {}
    rate_limiter.acquire_tokens(1)
    for page in clients.dynamodb.get_paginator("list_tags_of_resource").paginate(ResourceArn=arn):
        tags |= {tag["Key"]: " ".join(tag["Value"].split()) for tag in page.get("Tags", ())}
        if all(map(tags.get, required_keys)):  # no later page can have a higher-priority tag
            break
        if page.get("NextToken"):
            rate_limiter.acquire_tokens(1)
    return tags


def _find_page_threshold(tags: Mapping[str, str]) -> PageThreshold | None:
    """Return the value of `PAGE_TAG`. An invalid value is ignored, so that a typo cannot suppress a page."""
    value = (_find_tag_value(tags, [PAGE_TAG]) or "").casefold()
    return PageThreshold(value) if value in PageThreshold else None


def _find_tag_value(tags: Mapping[str, str], tag_keys: Sequence[str]) -> str | None:
    """Return the first non-empty value among `tag_keys`.

    Keys match in any case; an exact match has priority.
    """
    for tag_key in tag_keys:
        matching_keys = sorted(key for key in tags if key.casefold() == tag_key.casefold())
        for key in tag_key, *matching_keys:
            if value := tags.get(key):
                return value
    return None


def find_stack_name(clients: Clients, table_name: str) -> str | None:
    """Return the name of the stack that manages `table_name` (the nested stack, not its root), or None."""
    resource = _find_stack_resource(clients, table_name)
    return resource.stack_name if resource else None


def _find_stack_resource(clients: Clients, table_name: str) -> _StackResource | None:
    """Return the stack resource that manages `table_name`, or None.

    CloudFormation does not add its own tags to a table, so the stack is looked up by physical id.
    """
    try:
        response = clients.cloudformation.describe_stack_resources(PhysicalResourceId=table_name)
    except ClientError as error:
        if get_error_code(error) == "ValidationError":  # "Stack for orders does not exist"
            return None
        raise

    resources = response["StackResources"]
    matching_resources = [
        resource for resource in resources if resource.get("PhysicalResourceId") == table_name
    ]
    managed_resources = [
        resource for resource in matching_resources if resource["ResourceStatus"] not in _UNMANAGED_STATUSES
    ]
    for resource in managed_resources:
        if resource["ResourceType"] in TableResourceType:
            return _StackResource(resource["StackName"], TableResourceType(resource["ResourceType"]))
    # The call returns only one stack for a physical id, so neither case proves that the table is unmanaged.
    if len(resources) >= MAX_DESCRIBED_RESOURCES:
        raise SourceFailed(
            f"DescribeStackResources truncated the stack at {MAX_DESCRIBED_RESOURCES} resources"
        )
    if managed_resources:
        raise SourceFailed("a resource of another type has the same physical id")
    return None
