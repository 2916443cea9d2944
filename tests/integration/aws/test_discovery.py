import threading
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.awsrequest import AWSResponse
from moto import mock_aws

from throttle_doctor.aws.clients import Clients
from throttle_doctor.aws.discovery import DiscoveryResult, find_rejected_updates, find_throttled_tables
from throttle_doctor.errors import BadInput, SourceFailed
from throttle_doctor.model.limits import READ
from throttle_doctor.model.scaling import RejectedUpdate
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import Period

NOW = datetime(2027, 1, 2, 14, 34, 20, tzinfo=UTC)
DECREASE_QUOTA_MESSAGE = "Reason: Provisioned throughput decreases are limited within a given UTC day."


def subtract_from_now(**duration):
    return NOW - timedelta(**duration)


def build_dimensions(table, index=None):
    pairs = {"TableName": table, "GlobalSecondaryIndexName": index}
    return [{"Name": name, "Value": value} for name, value in pairs.items() if value]


class FakeDiscoveryServices:
    """A fake, as moto lacks RecentlyActive, empty pages, Metrics Insights and scaling activities."""

    def __init__(self):
        self.points, self.unlisted_points, self.activities, self.calls = [], [], [], []
        self.errors, self.statuses = {}, {}
        self.empty_first_page, self.barrier = False, None
        self.clients = Clients(boto3.Session(), "eu-west-1")
        for events in self.clients.cloudwatch.meta.events, self.clients.autoscaling.meta.events:
            events.register(
                "before-parameter-build", lambda params, context, **_: context.update(request_params=params)
            )
            events.register("before-call", self.handle_call)

    def add_point(self, table, count, at=None, index=None, metric="WriteThrottleEvents", listed=True):
        point = metric, build_dimensions(table, index), at or subtract_from_now(minutes=2), count
        (self.points if listed else self.unlisted_points).append(point)

    def discover_tables(self, start=None, end=NOW):
        return find_throttled_tables(self.clients, Period(start or subtract_from_now(minutes=15), end), NOW)

    def list_call_params(self, kind):
        return [params for name, params in self.calls if name == kind]

    def handle_call(self, model, context, **_):
        params = context["request_params"]
        kind = "Insights" if "Expression" in params.get("MetricDataQueries", [{}])[0] else model.name
        self.calls.append((kind, params))
        if self.barrier and kind != "GetMetricData":
            self.barrier.wait()
        if kind in self.errors:
            return AWSResponse("", 400, {}, None), {"Error": {"Code": self.errors[kind]}}
        handlers = {
            "ListMetrics": self.list_metrics,
            "Insights": self.run_insights_query,
            "GetMetricData": self.get_metric_data,
            "DescribeScalingActivities": self.describe_scaling_activities,
        }
        return AWSResponse("", 200, {}, None), handlers[kind](params)

    def list_metrics(self, params):
        if self.empty_first_page and "NextToken" not in params:
            return {"Metrics": [], "NextToken": "more"}
        oldest = subtract_from_now(hours=3) if "RecentlyActive" in params else subtract_from_now(weeks=2)
        dimension_sets = [
            dimensions
            for name, dimensions, at, _ in self.points
            if name == params["MetricName"] and at >= oldest
        ]
        return {"Metrics": [{"Dimensions": dimensions} for dimensions in dimension_sets]}

    def select_points_in_period(self, params):
        points = self.points + self.unlisted_points
        return [
            (name, dimensions, count)
            for name, dimensions, at, count in points
            if params["StartTime"] <= at < params["EndTime"]
        ]

    def run_insights_query(self, params):
        [query] = params["MetricDataQueries"]
        labeled_counts = [
            ([*(dimension["Value"] for dimension in dimensions), "Other"][:2], count)
            for name, dimensions, count in self.select_points_in_period(params)
            if f"({name})" in query["Expression"]
        ]
        status = self.statuses.get("Insights", "Complete")
        return {
            "MetricDataResults": [
                {"Id": "q", "Label": f"{rank} - {' '.join(label)}", "Values": [count], "StatusCode": status}
                for rank, (label, count) in enumerate(labeled_counts, 1)
            ]
        }

    def get_metric_data(self, params):
        results = []
        for query in params["MetricDataQueries"]:
            metric = query["MetricStat"]["Metric"]
            requested_metric = metric["MetricName"], metric["Dimensions"]
            counts = [
                count
                for name, dimensions, count in self.select_points_in_period(params)
                if (name, dimensions) == requested_metric
            ]
            results.append(
                {
                    "Id": query["Id"],
                    "Timestamps": [params["StartTime"]] if counts else [],
                    "Values": [sum(counts)] if counts else [],
                    "StatusCode": self.statuses.get("GetMetricData", "Complete"),
                }
            )
        return {"MetricDataResults": results}

    def describe_scaling_activities(self, params):
        start = int(params.get("NextToken", 0))
        pagination = {"NextToken": str(start + 50)} if self.activities[start + 50 :] else {}
        return {"ScalingActivities": self.activities[start : start + 50], **pagination}

    def add_activity(
        self, resource, at, message=DECREASE_QUOTA_MESSAGE, description="Setting read capacity units to 20."
    ):
        kind = "index" if "/index/" in resource else "table"
        self.activities.append(
            {
                "ResourceId": resource,
                "ScalableDimension": f"dynamodb:{kind}:ReadCapacityUnits",
                "StartTime": at,
                "Description": description,
                "StatusCode": "Successful" if "Successfully" in (message or "") else "Failed",
                **({"StatusMessage": message} if message else {}),
            }
        )


@pytest.fixture
def region():
    return FakeDiscoveryServices()


def test_discovery_sums_scopes_and_sorts_tables_by_throttle_events(region):
    region.add_point("carts", 50)
    region.add_point("orders", 20, metric="ReadThrottleEvents")
    region.add_point("orders", 40, index="by-status")
    result = region.discover_tables()
    assert (list(result.throttle_events_by_table.items()), result.gaps) == (
        [("orders", 60), ("carts", 50)],
        (),
    )


def test_discovery_ignores_throttling_before_period(region):
    region.add_point("orders", 500, at=subtract_from_now(hours=2))
    assert region.discover_tables() == DiscoveryResult({})


def test_discovery_of_ten_tables_among_2500_takes_five_calls_and_two_round_trips(region):
    for number in range(2500):
        region.add_point(f"table-{number}", 5, metric="ConsumedWriteCapacityUnits")
    for number in range(10):
        region.add_point(f"table-{number}", 5)
    region.barrier = threading.Barrier(4, timeout=20)  # released only if the first four calls are concurrent
    assert len(region.discover_tables().throttle_events_by_table) == 10
    assert len(region.calls) == 5
    assert [len(params["MetricDataQueries"]) for params in region.list_call_params("GetMetricData")] == [10]


def test_discovery_fetches_no_series_in_idle_region(region):
    assert region.discover_tables() == DiscoveryResult({})
    assert sorted(kind for kind, _ in region.calls) == ["Insights", "Insights", "ListMetrics", "ListMetrics"]


def test_discovery_counts_all_tables_and_reports_insights_limit_as_gap(region):
    for number in range(600):
        region.add_point(f"table-{number}", 1)
    result = region.discover_tables()
    assert (len(result.throttle_events_by_table), len(result.gaps)) == (600, 1)


def test_discovery_continues_after_empty_page(region):
    region.add_point("orders", 5, at=subtract_from_now(minutes=50))
    region.empty_first_page = True
    assert region.discover_tables(subtract_from_now(hours=1)).throttle_events_by_table == {"orders": 5}


def test_discovery_finds_unlisted_series_with_metrics_insights(region):
    region.add_point("orders", 7, listed=False)
    region.add_point("carts", 3, index="by-owner", metric="ReadThrottleEvents", listed=False)
    assert region.discover_tables().throttle_events_by_table == {"orders": 7, "carts": 3}


def test_discovery_keeps_listed_tables_when_insights_fails(region):
    region.add_point("orders", 7)
    region.errors["Insights"] = "ValidationError"
    result = region.discover_tables()
    assert result.throttle_events_by_table == {"orders": 7}
    assert ["last 15 minutes" in gap and "ValidationError" in gap for gap in result.gaps] == [True]


def test_discovery_uses_partial_insights_result_and_reports_gap(region):
    region.add_point("orders", 7, listed=False)
    region.statuses["Insights"] = "PartialData"
    result = region.discover_tables()
    assert (result.throttle_events_by_table, len(result.gaps)) == ({"orders": 7}, 1)


def test_discovery_verifies_insights_candidates(region):
    region.run_insights_query = lambda _: {
        "MetricDataResults": [{"Label": "nonexistent", "Values": [9], "StatusCode": "Complete"}]
    }
    assert region.discover_tables() == DiscoveryResult({})


def test_discovery_skips_insights_for_older_period(region):
    region.add_point("orders", 5, at=subtract_from_now(hours=20))
    assert region.discover_tables(
        subtract_from_now(hours=21), subtract_from_now(hours=19)
    ).throttle_events_by_table == {"orders": 5}
    assert not region.list_call_params("Insights")


def test_discovery_reports_gap_for_period_starting_over_two_weeks_ago(region):
    region.add_point("orders", 5, at=subtract_from_now(days=10))
    result = region.discover_tables(subtract_from_now(days=30))
    assert result.throttle_events_by_table == {"orders": 5}
    assert ["two weeks" in gap for gap in result.gaps] == [True]


def test_discovery_rejects_period_ending_over_two_weeks_ago(region):
    with pytest.raises(BadInput, match="Name the tables"):
        region.discover_tables(subtract_from_now(days=21), subtract_from_now(days=20))


@pytest.mark.parametrize("operation", ["ListMetrics", "GetMetricData"])
def test_discovery_raises_on_access_denied(region, operation):
    region.add_point("orders", 5)
    region.errors[operation] = "AccessDenied"
    with pytest.raises(SourceFailed, match=f"not allowed to call {operation}"):
        region.discover_tables()


def test_discovery_raises_on_failed_series(region):
    region.add_point("orders", 5)
    region.statuses["GetMetricData"] = "InternalError"
    with pytest.raises(SourceFailed, match="InternalError"):
        region.discover_tables()


@mock_aws
def test_discovery_tolerates_incorrect_moto_insights_response():
    clients = Clients(boto3.Session(), "eu-west-1")
    points = [
        ("WriteThrottleEvents", build_dimensions("orders", "by-status"), subtract_from_now(minutes=2), 40),
        ("WriteThrottleEvents", build_dimensions("orders", "by-status"), subtract_from_now(minutes=9), 2),
        ("WriteThrottleEvents", build_dimensions("carts"), subtract_from_now(hours=2), 9),
        ("ConsumedWriteCapacityUnits", build_dimensions("users"), subtract_from_now(minutes=2), 900),
    ]
    clients.cloudwatch.put_metric_data(
        Namespace="AWS/DynamoDB",
        MetricData=[
            dict(zip(("MetricName", "Dimensions", "Timestamp", "Value"), point, strict=True))
            for point in points
        ],
    )
    assert find_throttled_tables(
        clients, Period(subtract_from_now(minutes=15), NOW), NOW
    ).throttle_events_by_table == {"orders": 42}


def test_find_rejected_updates_groups_quota_rejections_by_table(region):
    over_quota = "The requested ReadCapacityUnits, 50000, is above the per table maximum for the account"
    region.add_activity("table/orders/index/by-status", subtract_from_now(minutes=1))
    region.add_activity(
        "table/carts", subtract_from_now(minutes=2), over_quota, "Setting read capacity units to 50000."
    )
    region.add_activity("table/orders", subtract_from_now(minutes=3), description="Worded some other way.")
    region.add_activity(
        "table/users", subtract_from_now(minutes=4), "Successfully set read capacity units to 20."
    )
    region.add_activity(
        "table/users", subtract_from_now(minutes=5), "Reason: Too many operations for a given subscriber."
    )
    region.add_activity("table/users", subtract_from_now(minutes=6), None)
    assert find_rejected_updates(region.clients, subtract_from_now(minutes=10)) == {
        "orders": [
            RejectedUpdate(
                subtract_from_now(minutes=1),
                DECREASE_QUOTA_MESSAGE,
                ((CapacityScope("by-status", READ), 20),),
                by_auto_scaling=True,
            ),
            RejectedUpdate(subtract_from_now(minutes=3), DECREASE_QUOTA_MESSAGE, (), by_auto_scaling=True),
        ],
        "carts": [
            RejectedUpdate(
                subtract_from_now(minutes=2),
                over_quota,
                ((CapacityScope(None, READ), 50000),),
                by_auto_scaling=True,
            )
        ],
    }


def test_find_rejected_updates_stops_paginating_at_since(region):
    for minutes in range(1000):
        region.add_activity("table/orders", subtract_from_now(minutes=minutes))
    assert len(find_rejected_updates(region.clients, subtract_from_now(minutes=60))["orders"]) == 61
    assert len(region.calls) == 2


def test_find_rejected_updates_raises_on_access_denied(region):
    region.errors["DescribeScalingActivities"] = "AccessDeniedException"
    with pytest.raises(SourceFailed, match="not allowed to call DescribeScalingActivities"):
        find_rejected_updates(region.clients, subtract_from_now(minutes=10))
