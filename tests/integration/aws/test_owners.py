"""Tests the lookup of a table's team and stack during evidence collection."""

import threading
from dataclasses import replace
from unittest import mock

import pytest

from tests.support.diagnosis_cases import NOW, get_only_finding
from tests.support.evidence_collection import PERIOD, get_shared_clients, intercept_calls
from throttle_doctor.aws import collect
from throttle_doctor.aws.owners import MAX_DESCRIBED_RESOURCES, OwnerLookup
from throttle_doctor.aws.rate_limiter import RateLimiter
from throttle_doctor.demo.account.responses import build_client_error
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.model import serialization
from throttle_doctor.model.owner import (
    DEFAULT_TEAM_TAGS,
    PAGE_TAG,
    Owner,
    Ownership,
    PageThreshold,
    ReadError,
    TableResourceType,
    parse_tag_keys,
)

pytestmark = pytest.mark.usefixtures("long_timeouts")

SHORT_SCENARIO = replace(SCENARIOS["under-provisioned"], minutes=50)
LOOKUP_OPERATIONS = "ListTagsOfResource", "DescribeStackResources"


@pytest.fixture(scope="module")
def mock_aws():
    with simulate_aws() as mock_aws:
        yield mock_aws


@pytest.fixture
def account(mock_aws):
    account = mock_aws.get_account()
    account.fault_injectors.clear()
    account.call_counts.clear()
    account.cloudformation.resources.clear()
    mock_aws.orders = mock_aws.seed_table(SHORT_SCENARIO, NOW)
    return account


def lookup_owner(mock_aws, team_tags=DEFAULT_TEAM_TAGS):
    return OwnerLookup(get_shared_clients(), mock_aws.orders, "aws", team_tags, now=0).wait_for_result(30)


def collect_table(name="orders"):
    return collect.collect_evidence(get_shared_clients(), name, PERIOD)


def fail_lookups(account, code):
    def inject_fault(operation, _params):
        if operation in LOOKUP_OPERATIONS:
            raise build_client_error(code, operation)

    account.fault_injectors.append(inject_fault)


@pytest.mark.parametrize(
    ("tags", "team"),
    [
        ({}, None),
        ({"Team": "Payments"}, "Payments"),
        ({"OWNER": "ana@example.com"}, "ana@example.com"),
        ({"owner": "ana", "Squad": "checkout", "TEAM": "payments"}, "payments"),
        ({"owner": "ana", "Squad": "checkout"}, "checkout"),
        ({"TEAM": "old", "team": "new", "Team": "older"}, "new"),
        ({"team": " ", "owner": "ana"}, "ana"),
        ({"team": "", "Team": "payments"}, "payments"),
        ({"team": " data\n platform "}, "data platform"),
        ({"teams": "a", "my-team": "b", "team:": "c"}, None),
    ],
)
def test_owner_lookup_uses_first_non_empty_team_tag(mock_aws, account, tags, team):
    account.dynamodb.tags["orders"] = tags
    ownership = lookup_owner(mock_aws)
    assert (ownership.owner.team, ownership.gaps) == (team, ())


def test_owner_lookup_accepts_custom_tag_keys(mock_aws, account):
    account.dynamodb.tags["orders"] = {"team": "a", "acme:Cost Centre": "b"}
    assert lookup_owner(mock_aws, parse_tag_keys(" acme:cost centre , team,")).owner.team == "b"


def test_owner_lookup_reads_only_page_tag_without_team_tag_keys(mock_aws, account):
    account.dynamodb.tags["orders"] = {"team": "payments", PAGE_TAG: "never"}
    ownership = lookup_owner(mock_aws, parse_tag_keys(""))
    assert (ownership.owner.team, ownership.page_threshold) == (None, PageThreshold.NEVER)


@pytest.mark.parametrize(("tag_index", "expected_call_count"), [(0, 1), (45, 5)])
def test_owner_lookup_rate_limits_tag_pages_and_stops_once_both_tags_are_found(
    mock_aws, account, tag_index, expected_call_count
):
    keys = ["owner", PAGE_TAG, *(f"tag-{number}" for number in range(47))]
    keys.insert(tag_index, "team")
    account.dynamodb.tags["orders"] = {key: f"its {key}" for key in keys}
    with mock.patch.object(RateLimiter, "acquire_tokens") as acquire_tokens:
        assert lookup_owner(mock_aws).owner.team == "its team"
    assert account.call_counts["ListTagsOfResource"] == acquire_tokens.call_count == expected_call_count


@pytest.mark.parametrize(
    ("resource", "stack", "is_known"),
    [
        ({}, "orders-prod", True),
        ({"ResourceType": "AWS::DynamoDB::GlobalTable"}, "orders-prod", True),
        ({"StackName": "shop-Storage-1A2B3C"}, "shop-Storage-1A2B3C", True),
        ({"ResourceStatus": "DELETE_SKIPPED"}, None, True),
        ({"ResourceStatus": "DELETE_COMPLETE"}, None, True),
        ({"ResourceType": "AWS::Lambda::Function"}, None, False),
    ],
    ids=["table", "global table", "nested", "retained", "deleted table", "function with the same name"],
)
def test_owner_lookup_requires_managed_table_resource_in_stack(mock_aws, account, resource, stack, is_known):
    account.cloudformation.resources["orders"] |= resource
    account.cloudformation.put_table("another-table", "orders-prod")
    ownership = lookup_owner(mock_aws)
    assert (ownership.owner.stack, ownership.stack_error is None) == (stack, is_known)


@pytest.mark.parametrize("resource_type", TableResourceType)
def test_owner_lookup_reads_resource_type(mock_aws, account, resource_type):
    account.cloudformation.resources["orders"]["ResourceType"] = resource_type.value
    assert lookup_owner(mock_aws).resource_type is resource_type


def test_owner_lookup_reports_no_gap_for_table_without_stack(mock_aws, account):
    account.cloudformation.put_table("orders", None)
    assert (lookup_owner(mock_aws).owner, lookup_owner(mock_aws).gaps) == (Owner("payments", None), ())


def test_owner_lookup_reports_gap_for_truncated_stack(mock_aws, account):
    other = account.cloudformation.resources["orders"] | {"PhysicalResourceId": "other"}
    response = {"StackResources": [other] * MAX_DESCRIBED_RESOURCES}
    with mock.patch.object(account.cloudformation, "describe_stack_resources", return_value=response):
        assert (
            f"truncated the stack at {MAX_DESCRIBED_RESOURCES} resources"
            in lookup_owner(mock_aws).stack_error.reason
        )


def test_finding_includes_owner_and_names_stack_in_remedy(mock_aws, account):
    [evidence] = serialization.decode_evidence(serialization.encode_evidence([collect_table()]))
    finding = get_only_finding(evidence)
    assert (finding.owner, finding.owner_gaps) == (Owner("payments", "orders-prod"), ())
    assert "stack orders-prod" in finding.remedies[0].make_it_last


def test_collect_evidence_skips_owner_lookup_for_healthy_table(mock_aws, account):
    mock_aws.seed_table(SCENARIOS["healthy"], NOW, "healthy")
    assert collect_table("healthy").ownership is None
    assert not account.call_counts.keys() & LOOKUP_OPERATIONS


@pytest.mark.parametrize(
    ("code", "reason_template", "is_retryable"),
    [
        ("AccessDeniedException", "not allowed to call {}", False),
        ("ThrottlingException", "{} failed (ThrottlingException)", True),
    ],
)
def test_owner_lookup_failure_is_reported_without_changing_diagnosis(
    mock_aws, account, code, reason_template, is_retryable
):
    baseline_finding = get_only_finding(collect_table())
    fail_lookups(account, code)
    evidence = collect_table()
    finding = get_only_finding(evidence)
    assert finding.owner_gaps == (
        f"Team: {reason_template.format(LOOKUP_OPERATIONS[0])}.",
        f"Stack: {reason_template.format(LOOKUP_OPERATIONS[1])}.",
    )
    assert (finding.owner, finding.confidence, finding.gaps) == (
        Owner(),
        baseline_finding.confidence,
        baseline_finding.gaps,
    )
    assert evidence.ownership.is_team_retryable is is_retryable


def test_owner_lookup_times_out_when_calls_hang(account, monkeypatch):
    monkeypatch.setattr(collect, "OWNER_TIMEOUT_SECONDS", 0.05)
    released = threading.Event()

    def block_lookups(operation, _params, call):
        if operation in LOOKUP_OPERATIONS:
            released.wait()
        return call()

    with intercept_calls(block_lookups):
        try:
            finding = get_only_finding(collect_table())
        finally:
            released.set()
    assert finding.owner_gaps == ("Team: the request timed out.", "Stack: the request timed out.")


@pytest.mark.parametrize(
    ("tags", "expected_threshold"),
    [
        ({PAGE_TAG: "never"}, PageThreshold.NEVER),
        ({"Throttle-Doctor:Page": " Medium "}, PageThreshold.MEDIUM),
        ({PAGE_TAG: "nevr"}, None),
        ({}, None),
    ],
)
def test_owner_lookup_reads_page_tag_in_any_letter_case(mock_aws, account, tags, expected_threshold):
    account.dynamodb.tags["orders"] = {"team": "payments"} | tags
    assert lookup_owner(mock_aws).page_threshold is expected_threshold
    assert account.call_counts["ListTagsOfResource"] == 1


def test_ownership_fallback_keeps_stored_values_only_when_lookup_fails():
    stored = Ownership(
        Owner("payments", "shop"), resource_type=TableResourceType.TABLE, page_threshold=PageThreshold.NEVER
    )
    merged = Ownership(team_error=ReadError("timeout"), stack_error=ReadError("timeout")).with_fallback(
        stored
    )
    assert (merged.owner, merged.resource_type) == (stored.owner, TableResourceType.TABLE)
    assert merged.page_threshold is PageThreshold.NEVER
    assert Ownership().with_fallback(stored) == Ownership()
    assert stored.with_fallback(Ownership()) == stored
