"""Tests of `audit` against a model of GetMetricData's quota, with a clock that advances only on sleep."""

import threading
from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from tests.support.fake_region import ScopeSpec, TableSpec, build_windows
from throttle_doctor.aws import rate_limiter
from throttle_doctor.risks import fleet

MAX_POINTS_PER_SECOND = 396_000


class FakeMetricQuota(threading.local):
    """Throttles a call that would exceed the quota in any second.

    Calls take no time, which is the worst case.
    """

    now = 0.0  # thread-local

    def __init__(self, served_calls):
        self.served_calls = served_calls  # (time, data point count) of each call

    def sleep(self, seconds):
        self.now += seconds

    def consume_points(self, params):
        span = params["EndTime"] - params["StartTime"]
        periods = (timedelta(seconds=query["MetricStat"]["Period"]) for query in params["MetricDataQueries"])
        calls = [*self.served_calls, (self.now, sum(span / period for period in periods))]
        for start, _ in calls:
            if sum(points for at, points in calls if start <= at < start + 1) > MAX_POINTS_PER_SECOND:
                raise ClientError({"Error": {"Code": "Throttling"}}, "GetMetricData")
        self.served_calls.append(calls[-1])


@pytest.fixture
def quota(region, monkeypatch):
    quota, original_handler = FakeMetricQuota([]), region.handle_call

    def handle_call_with_quota(client, operation, params):
        if operation == "GetMetricData":
            quota.consume_points(params)
        return original_handler(client, operation, params)

    monkeypatch.setattr(region, "handle_call", handle_call_with_quota)
    monkeypatch.setattr(rate_limiter, "monotonic", lambda: quota.now)
    monkeypatch.setattr(rate_limiter, "sleep", quota.sleep)
    return quota


def build_mixed_fleet(table_count):
    """Return `table_count` tables with a mix of metric query sizes.

    One in ten is queried again at five-minute resolution, and one in three needs a day of capacity at
    one-minute resolution.
    """
    quiet = TableSpec(ScopeSpec(5), ScopeSpec(5), on_demand=True)
    busy = TableSpec(ScopeSpec(3_000), ScopeSpec(900), on_demand=True)
    lowered = TableSpec(ScopeSpec(5), ScopeSpec(5, capacities=build_windows(200, minutes_ago=60)))
    return {
        f"table-{number}": busy if number % 10 == 0 else lowered if number % 3 == 0 else quiet
        for number in range(table_count)
    }


def test_audit_of_1000_tables_stays_within_metric_quota(region, quota):
    region.tables = build_mixed_fleet(1_000)
    report = region.run_json("audit")
    assert (report["tables"], report["errors"]) == (1_000, [])
    points, seconds = sum(points for _, points in quota.served_calls), max(at for at, _ in quota.served_calls)
    assert points / MAX_POINTS_PER_SECOND < seconds < 1.5 * points / MAX_POINTS_PER_SECOND


def test_audit_is_throttled_at_twice_the_quota_rate(region, quota, monkeypatch):
    monkeypatch.setattr(fleet, "MAX_POINTS_PER_SECOND", 2 * MAX_POINTS_PER_SECOND)
    region.tables = build_mixed_fleet(400)
    assert "GetMetricData failed (Throttling)" in region.run_cli("audit").stderr
