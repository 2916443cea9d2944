"""Tests the mock account through botocore, with names taken from the AWS references."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.exceptions import ClientError, ParamValidationError
from msgspec.structs import replace

from throttle_doctor.demo.account.cloudwatch import PublicationDelays
from throttle_doctor.demo.account.points import MetricKey, build_count_run
from throttle_doctor.demo.account.responses import build_client_error
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.model.evidence import Evidence, KeyCounts, KeyReport, ScopeMetrics
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope, Resource, Table, TableRef, Throughput
from throttle_doctor.model.time_series import DAY, Period, to_datetime, to_minute

NOW = datetime(2027, 1, 2, 14, tzinfo=UTC)
CURRENT_MINUTE = to_minute(NOW)
WRITES, INDEX_WRITES = CapacityScope(None, WRITE), CapacityScope("by-status", WRITE)
ORDERS = Evidence(
    Table(
        TableRef("123456789012", "eu-west-1", "orders"),
        tuple(Resource(index, Throughput(5), Throughput(5), ("pk",)) for index in (None, "by-status")),
    ),
    Period.from_end(NOW, timedelta(hours=1)),
)


@pytest.fixture
def account():
    with simulate_aws() as mock_aws:
        yield mock_aws.get_account()


def build_recent_series(*values):
    """Return a series of `values` that ends at the last complete minute."""
    return dict(enumerate(values, CURRENT_MINUTE - len(values)))


def fetch_pages(
    name,
    stat="Sum",
    period=1,
    lookback_minutes=60,
    max_datapoints=100_800,
    namespace="AWS/DynamoDB",
    **dimensions,
):
    dimension_list = [
        {"Name": key, "Value": value} for key, value in ({"TableName": "orders"} | dimensions).items()
    ]
    metric = {"Namespace": namespace, "MetricName": name, "Dimensions": dimension_list}
    pages = (
        boto3.client("cloudwatch")
        .get_paginator("get_metric_data")
        .paginate(
            MetricDataQueries=[
                {"Id": "q", "MetricStat": {"Metric": metric, "Period": 60 * period, "Stat": stat}}
            ],
            StartTime=to_datetime(CURRENT_MINUTE - lookback_minutes),
            EndTime=NOW,
            MaxDatapoints=max_datapoints,
        )
    )
    return [page["MetricDataResults"][0] for page in pages]


def fetch_values(*query, **options):
    """Return the values oldest first, the reverse of CloudWatch's default order."""
    return [value for page in fetch_pages(*query, **options) for value in page["Values"]][::-1]


def test_mock_aws_does_not_import_aws_adapters():
    script = "import sys, throttle_doctor.demo.mock_aws; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "throttle_doctor.demo.account.publishing" in modules
    assert [name for name in modules if name.startswith("throttle_doctor.aws")] == []


def test_mock_cloudwatch_matches_exact_dimensions(account):
    requests = {
        "ExecuteStatement/PartiQLSelect": build_recent_series(3),
        "ExecuteTransaction/Write": build_recent_series(4),
        "Scan": build_recent_series(5),
    }
    scopes = (ScopeMetrics(INDEX_WRITES, throttle_events=build_recent_series(7)),)
    account.load_evidence(
        replace(
            ORDERS,
            scope_metrics=scopes,
            throttled_requests=requests,
            failed_conditions=build_recent_series(6),
        )
    )
    assert fetch_values("ThrottledRequests", Operation="ExecuteStatement", Verb="PartiQLSelect") == [3]
    assert fetch_values("ThrottledRequests", Operation="ExecuteTransaction", OperationType="Write") == [4]
    assert fetch_values("ThrottledRequests", Operation="Scan") == [5]
    assert fetch_values("ConditionalCheckFailedRequests") == [6]
    assert fetch_values("WriteThrottleEvents", GlobalSecondaryIndexName="by-status") == [7]
    assert fetch_values("ThrottledRequests", Operation="ExecuteStatement") == []
    assert fetch_values("ThrottledRequests") == fetch_values("WriteThrottleEvents") == []


def test_mock_cloudwatch_statistics_match_aws_semantics(account):
    writes = ScopeMetrics(
        WRITES,
        build_recent_series(600, 0),
        build_recent_series(100, 0),
        largest_request=build_recent_series(40, 0),
        replicated=build_recent_series(200, 0),
    )
    account.load_evidence(
        replace(ORDERS, scope_metrics=(writes,), served_requests={"PutItem": build_recent_series(90)})
    )
    consumed = "ConsumedWriteCapacityUnits"
    assert [fetch_values(consumed, stat) for stat in ("Sum", "Maximum", "Average")] == [
        [600, 0],
        [40, 0],
        [6, 0],
    ]
    assert fetch_values(consumed, Source="Customer") == [400]
    assert fetch_values("SuccessfulRequestLatency", "SampleCount", Operation="PutItem") == [90]
    assert fetch_values("SuccessfulRequestLatency", "Sum", Operation="PutItem") != [90]


def test_mock_cloudwatch_merges_history_and_recent_minutes(account):
    hours = {CURRENT_MINUTE - 120: 7_000, CURRENT_MINUTE - 60: 880}
    account.load_evidence(
        replace(
            ORDERS, scope_metrics=(ScopeMetrics(WRITES, build_recent_series(100, 200), past_consumed=hours),)
        )
    )
    assert fetch_values("ConsumedWriteCapacityUnits", period=60, lookback_minutes=180) == [7_000, 880]
    assert fetch_values("ConsumedWriteCapacityUnits", period=5, lookback_minutes=10) == [50, 330]


def test_load_evidence_preserves_published_points(account):
    for events in ({CURRENT_MINUTE - 2: 1}, build_recent_series(9, 2)):
        account.load_evidence(replace(ORDERS, scope_metrics=(ScopeMetrics(WRITES, throttle_events=events),)))
    assert fetch_values("WriteThrottleEvents") == [1, 2]


def test_mock_cloudwatch_marks_truncated_series_partial_and_bills_once(account):
    account.load_evidence(
        replace(ORDERS, scope_metrics=(ScopeMetrics(WRITES, build_recent_series(1, 2, 3)),))
    )
    results = [
        (page["StatusCode"], page["Values"])
        for page in fetch_pages("ConsumedWriteCapacityUnits", max_datapoints=2)
    ]
    assert results == [("PartialData", [3, 2]), ("Complete", [1])]
    assert (account.call_counts["GetMetricData"], account.cloudwatch.billed_series_count) == (2, 1)


def test_mock_cloudwatch_delays_points_and_listing(account):
    account.load_evidence(
        replace(ORDERS, scope_metrics=(ScopeMetrics(WRITES, throttle_events=build_recent_series(1, 2)),))
    )
    results_by_minute = {}
    for minutes in (0, 1, 15, 200):
        account.cloudwatch.delays = PublicationDelays(
            lambda minutes=minutes: to_datetime(CURRENT_MINUTE + minutes)
        )
        listed = boto3.client("cloudwatch").list_metrics(
            MetricName="WriteThrottleEvents", RecentlyActive="PT3H"
        )
        results_by_minute[minutes] = fetch_values("WriteThrottleEvents"), len(listed["Metrics"])
    assert results_by_minute == {0: ([1], 0), 1: ([1, 2], 0), 15: ([1, 2], 1), 200: ([1, 2], 0)}


def test_mock_cloudwatch_drops_minute_resolution_after_fifteen_days(account):
    account.load_evidence(
        replace(ORDERS, scope_metrics=(ScopeMetrics(WRITES, throttle_events=build_recent_series(1, 2)),))
    )
    account.cloudwatch.delays = PublicationDelays(lambda: to_datetime(CURRENT_MINUTE + 16 * DAY))
    assert (fetch_values("WriteThrottleEvents"), fetch_values("WriteThrottleEvents", period=5)) == ([], [3])


def test_mock_cloudwatch_accepts_any_namespace(account):
    account.cloudwatch.publish_runs(
        MetricKey("Other", "Calls").with_dimensions(TableName="orders"),
        [build_count_run(range(CURRENT_MINUTE - 2, CURRENT_MINUTE), 8)],
    )
    assert fetch_values("Calls", namespace="Other") == [8, 8]


def test_mock_contributor_insights_reports_item_rule_and_failed_status(account):
    items = (KeyCounts(build_recent_series(9), "customer-1, order-2"),)
    reports = (
        KeyReport(None, "PKT", item_rule="SKT", throttled_items=items),
        KeyReport("by-status", None, failed=True),
    )
    account.load_evidence(replace(ORDERS, key_reports=reports))
    describe = boto3.client("dynamodb").describe_contributor_insights
    assert describe(TableName="orders")["ContributorInsightsRuleList"] == ["PKT", "SKT"]
    assert describe(TableName="orders", IndexName="by-status")["ContributorInsightsStatus"] == "FAILED"
    params = {"RuleName": "SKT", "StartTime": ORDERS.period.start, "EndTime": NOW, "Period": 60}
    [item] = boto3.client("cloudwatch").get_insight_rule_report(**params)["Contributors"]
    assert item["Keys"] == ["customer-1", "order-2"]


def test_mock_account_raises_injected_faults_and_validation_errors(account):
    def throttle_call(operation, _params):
        raise build_client_error("Throttling", operation)

    with pytest.raises(ParamValidationError):
        boto3.client("cloudwatch").list_metrics(Name="WriteThrottleEvents")
    account.fault_injectors.append(throttle_call)
    with pytest.raises(ClientError, match="Throttling"):
        fetch_values("WriteThrottleEvents")
