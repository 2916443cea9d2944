from datetime import UTC, datetime

import boto3
import pytest
from botocore.awsrequest import AWSResponse

from throttle_doctor.aws.alarms import resolve_alarm_tables
from throttle_doctor.aws.clients import Clients
from throttle_doctor.errors import SourceFailed
from throttle_doctor.model.limits import READ, WRITE
from throttle_doctor.model.table import CapacityScope, TableRef
from throttle_doctor.triggers.trigger import AlarmLookup, Trigger

ACCOUNT, REGION = "111122223333", "eu-west-1"
GROUPED_QUERY = 'SELECT SUM(WriteThrottleEvents) FROM "AWS/DynamoDB" GROUP BY TableName ORDER BY SUM() DESC'


class FakeCloudWatch:
    """Serves alarms to a real client, two per page. moto supports neither child alarms nor contributors."""

    def __init__(self):
        self.alarms, self.children, self.contributors, self.errors, self.calls = {}, {}, {}, {}, []
        self.clients = Clients(boto3.Session(), REGION)
        events = self.clients.cloudwatch.meta.events
        events.register(
            "before-parameter-build", lambda params, context, **_: context.update(request_params=params)
        )
        events.register("before-call", self.handle_call)

    def add_alarm(self, name, state="ALARM", **fields):
        self.alarms[name] = {"AlarmName": name, "StateValue": state, **fields}

    def add_composite_alarm(self, name, *children, state="ALARM"):
        self.add_alarm(name, state)
        self.children[name] = children

    def resolve_table_names(self, *names):
        return [
            trigger.table.name
            for trigger in resolve_alarm_tables(self.clients, AlarmLookup(ACCOUNT, REGION, names))
        ]

    def handle_call(self, model, context, **_):
        self.calls.append(model.name)
        if model.name in self.errors:
            return AWSResponse("", 400, {}, None), {"Error": {"Code": self.errors[model.name]}}
        params = dict(context["request_params"])
        start = int(params.pop("NextToken", 0))
        items = getattr(self, model.name)(**params)
        page = {"NextToken": str(start + 2)} if items[start + 2 :] else {}
        page |= {
            response_key: [] for response_key in model.output_shape.members if response_key != "NextToken"
        }
        for kind, item in items[start : start + 2]:
            page[kind].append(item)
        return AWSResponse("", 200, {}, None), page

    def DescribeAlarms(self, MaxRecords=50, ChildrenOfAlarmName=None, **filters):  # noqa: N802, N803
        if ChildrenOfAlarmName:
            assert not filters
            return [
                (
                    self.get_alarm_type(name) + "s",
                    {"AlarmName": name, "StateValue": self.alarms[name]["StateValue"]},
                )
                for name in self.children[ChildrenOfAlarmName]
            ]
        assert len(filters["AlarmNames"]) <= 100
        return [
            (self.get_alarm_type(name) + "s", self.alarms[name])
            for name in filters["AlarmNames"]
            if name in self.alarms and self.get_alarm_type(name) in filters.get("AlarmTypes", ["MetricAlarm"])
        ]

    def DescribeAlarmContributors(self, AlarmName):  # noqa: N802, N803
        return [
            ("AlarmContributors", {"ContributorAttributes": attributes})
            for attributes in self.contributors[AlarmName]
        ]

    def get_alarm_type(self, name):
        return "CompositeAlarm" if name in self.children else "MetricAlarm"


def build_metric(table, name="WriteThrottleEvents"):
    return {
        "Namespace": "AWS/DynamoDB",
        "MetricName": name,
        "Dimensions": [{"Name": "TableName", "Value": table}],
    }


@pytest.fixture
def cloudwatch():
    return FakeCloudWatch()


def test_resolve_alarm_tables_follows_only_throttle_children_in_alarm(cloudwatch):
    cloudwatch.add_alarm("firing", **build_metric("orders"))
    cloudwatch.add_alarm("also-firing", **build_metric("orders", "ReadThrottleEvents"))
    cloudwatch.add_alarm("ok", "OK", **build_metric("payments"))
    cloudwatch.add_alarm("errors", **build_metric("users", "SystemErrors"))
    cloudwatch.add_alarm("hidden", **build_metric("carts"))
    cloudwatch.add_composite_alarm("ok-branch", "hidden", state="OK")
    cloudwatch.add_composite_alarm("top", "ok", "errors", "ok-branch", "firing", "also-firing")
    muted_until = datetime(2027, 1, 2, 16, tzinfo=UTC)
    assert resolve_alarm_tables(cloudwatch.clients, AlarmLookup(ACCOUNT, REGION, ("top",), muted_until)) == [
        Trigger(
            TableRef(ACCOUNT, REGION, "orders"),
            "alarm firing",
            muted_until=muted_until,
            by_alarm=True,
            muted_by="top",
            muted_scopes=(CapacityScope(None, WRITE), CapacityScope(None, READ)),
        )
    ]


def test_resolve_alarm_tables_visits_cyclic_composites_once(cloudwatch):
    cloudwatch.add_alarm(
        "math", Metrics=[{"Expression": "m1 * 2"}, {"MetricStat": {"Metric": build_metric("orders")}}]
    )
    cloudwatch.add_composite_alarm("top", "middle")
    cloudwatch.add_composite_alarm("middle", "top", "math")
    assert cloudwatch.resolve_table_names("top") == ["orders"]
    assert len(cloudwatch.calls) == 5


def test_resolve_alarm_tables_batches_alarm_names(cloudwatch):
    names = [f"table-{number}" for number in range(150)]
    for name in names:
        cloudwatch.add_alarm(name, **build_metric(name))
    cloudwatch.add_composite_alarm("left", *names[:75])
    cloudwatch.add_composite_alarm("right", *names[75:])
    assert cloudwatch.resolve_table_names("left", "right") == names


def test_resolve_alarm_tables_paginates_contributors(cloudwatch):
    cloudwatch.add_alarm("grouped", Metrics=[{"Expression": GROUPED_QUERY}])
    cloudwatch.contributors["grouped"] = [{"TableName": name} for name in ("orders", "orders", "payments")]
    assert cloudwatch.resolve_table_names("grouped") == ["orders", "payments"]


def test_resolve_alarm_tables_skips_only_other_accounts_tables(cloudwatch):
    cloudwatch.add_alarm(
        "other-account",
        Metrics=[{"MetricStat": {"Metric": build_metric("users")}, "AccountId": "444455556666"}],
    )
    cloudwatch.add_alarm("grouped", Metrics=[{"Expression": GROUPED_QUERY}])
    cloudwatch.contributors["grouped"] = [
        {"TableName": "carts", "AWS.AccountId": "444455556666"},
        {"TableName": "orders", "AWS.AccountId": ACCOUNT},
    ]
    assert cloudwatch.resolve_table_names("other-account", "grouped") == ["orders"]


def test_resolve_alarm_tables_includes_recovered_named_alarm(cloudwatch):
    cloudwatch.add_alarm("recovered", "OK", **build_metric("orders"))
    assert cloudwatch.resolve_table_names("recovered") == ["orders"]


def test_resolve_alarm_tables_makes_no_call_without_names(cloudwatch):
    assert (cloudwatch.resolve_table_names(), cloudwatch.calls) == ([], [])


def test_resolve_alarm_tables_ignores_deleted_alarms(cloudwatch):
    cloudwatch.add_alarm("deleted-later", Metrics=[{"Expression": GROUPED_QUERY}])
    cloudwatch.errors["DescribeAlarmContributors"] = "ResourceNotFoundException"
    assert cloudwatch.resolve_table_names("deleted", "deleted-later") == []


@pytest.mark.parametrize("operation", ["DescribeAlarms", "DescribeAlarmContributors"])
def test_resolve_alarm_tables_raises_on_access_denied(cloudwatch, operation):
    cloudwatch.add_alarm("grouped", Metrics=[{"Expression": GROUPED_QUERY}])
    cloudwatch.errors[operation] = "AccessDenied"
    with pytest.raises(SourceFailed, match=rf"not allowed to call {operation}\."):
        cloudwatch.resolve_table_names("grouped")
