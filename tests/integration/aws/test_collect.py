"""Tests evidence collection from the mock account, with faults and pagination injected into botocore."""

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from tests.support.diagnosis_cases import INDEX_READS, NOW, START, SURGE, WRITES, ScriptedLoad
from tests.support.evidence_collection import (
    PERIOD,
    build_status_interceptor,
    collect_scenario,
    get_shared_clients,
    seed_scenario,
)
from throttle_doctor.aws.collect import collect_evidence
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.errors import SourceFailed, TableNotFound
from throttle_doctor.model import serialization
from throttle_doctor.model.limits import WRITE
from throttle_doctor.model.table import CapacityScope

pytestmark = pytest.mark.usefixtures("long_timeouts")

# Needs every source: auto scaling for the table's writes, and key data for the index's.
ALL_SOURCES_SCENARIO = Scenario(
    loads={
        WRITES: ScriptedLoad(SURGE, capacity=150, scaling=(50, 150)),
        INDEX_READS: ScriptedLoad(
            capacity=9_000, hot_demand={START: 0, -20: 6_000}, hot_keys=("customer-secret",)
        ),
    },
    insights=True,
    minutes=30,
)


def extract_metrics(params):
    return {
        (query["MetricStat"]["Metric"]["MetricName"], query["MetricStat"]["Period"])
        for query in params["MetricDataQueries"]
    }


def build_failing_interceptor(operation, error, metric=None):
    def intercept_call(name, params, call):
        if name == operation and (not metric or metric in extract_metrics(params)):
            raise error(name)
        return call()

    return intercept_call


def build_access_denied_error(operation):
    return ClientError(
        {"Error": {"Code": "AccessDeniedException", "Message": "role/secret may not"}}, operation
    )


def build_connection_error(_):
    return EndpointConnectionError(endpoint_url="https://example.invalid")


@pytest.mark.parametrize("name", SCENARIOS)
def test_collected_evidence_gives_same_diagnosis_as_simulated(name):
    with seed_scenario(SCENARIOS[name]) as ref:
        evidence = collect_evidence(get_shared_clients(), "orders", PERIOD)
    assert diagnose_table(evidence) == diagnose_table(simulate_evidence(SCENARIOS[name], NOW, ref))


@pytest.mark.parametrize("error", [build_access_denied_error, build_connection_error, NotImplementedError])
@pytest.mark.parametrize(
    ("operation", "metric", "gap"),
    [
        ("DescribeScalableTargets", None, "Auto scaling targets"),
        ("DescribeScalingPolicies", None, "Auto scaling policies"),
        ("DescribeScalingActivities", None, "Auto scaling activities"),
        ("DescribeScheduledActions", None, "Scheduled scaling"),
        ("DescribeContributorInsights", None, "Contributor Insights"),
        ("GetInsightRuleReport", None, "Contributor Insights"),
        ("GetMetricData", ("SuccessfulRequestLatency", 60), "Request counts and sizes"),
        ("GetMetricData", ("ConsumedWriteCapacityUnits", 3600), "Traffic history"),
    ],
)
def test_collect_evidence_reports_failed_optional_source_as_gap(operation, metric, gap, error):
    findings = diagnose_table(
        collect_scenario(ALL_SOURCES_SCENARIO, build_failing_interceptor(operation, error, metric))
    )
    assert {finding.limit for finding in findings} == {"provisioned", "key_range"}
    for finding in findings:
        assert [text.partition(":")[0] for text in finding.gaps] == [gap]
        assert finding.remedies
        assert "secret" not in repr(finding)


@pytest.mark.parametrize(
    ("operation", "expected_limits"),
    [
        ("DescribeScalableTargets", {"provisioned"}),
        ("DescribeScheduledActions", set()),
        ("DescribeContributorInsights", set()),  # the partition is hot regardless of its keys
    ],
)
def test_missing_source_lowers_confidence_only_if_relevant_to_cause(operation, expected_limits):
    findings = diagnose_table(
        collect_scenario(
            ALL_SOURCES_SCENARIO, build_failing_interceptor(operation, build_access_denied_error, None)
        )
    )
    assert {finding.limit for finding in findings if finding.confidence != "high"} == expected_limits


@pytest.mark.parametrize(
    ("metric", "gap"),
    [
        ("ThroughputThrottleEvents", "Throttle reasons"),
        ("CapacityUnits", "Consumed and provisioned capacity"),
        ("ThrottledRequests", "Request counts and sizes"),
        ("AccountMaxTableLevelWrites", "Account quotas"),
    ],
)
def test_collect_evidence_reports_failed_series_as_gap(metric, gap):
    findings = diagnose_table(
        collect_scenario(ALL_SOURCES_SCENARIO, build_status_interceptor("InternalError", metric))
    )
    assert len(findings) == 2
    assert f"{gap}: CloudWatch returned status InternalError." in findings[0].gaps


@pytest.mark.parametrize(
    "intercept",
    [
        build_failing_interceptor("DescribeTable", build_access_denied_error),
        build_failing_interceptor("GetMetricData", build_access_denied_error),
        build_failing_interceptor("DescribeTable", build_connection_error),
        build_failing_interceptor("GetMetricData", build_connection_error),
        build_status_interceptor("Forbidden", "WriteThrottleEvents"),
        build_status_interceptor("PartialData", "WriteThrottleEvents"),  # with no next page
    ],
)
def test_collect_evidence_raises_without_description_or_throttle_metrics(intercept):
    with pytest.raises(SourceFailed):
        collect_scenario(ALL_SOURCES_SCENARIO, intercept)


def test_collect_evidence_raises_table_not_found():
    with simulate_aws(), pytest.raises(TableNotFound, match="no table named orders in eu-west-1"):
        collect_evidence(get_shared_clients(), "orders", PERIOD)


def test_collect_evidence_merges_paginated_series():
    def split_into_two_pages(name, params, call):
        if name != "GetMetricData":
            return call()
        next_token = params.pop("NextToken", None)
        results = call()["MetricDataResults"]
        for result in results:
            for field in ("Timestamps", "Values"):
                result[field] = result[field][1::2] if next_token else result[field][::2]
            result["StatusCode"] = "Complete" if next_token else "PartialData"
        return {"MetricDataResults": results} | ({} if next_token else {"NextToken": "more"})

    paginated_evidence = collect_scenario(ALL_SOURCES_SCENARIO, split_into_two_pages)
    assert paginated_evidence == collect_scenario(ALL_SOURCES_SCENARIO)


def collect_and_record_calls(scenario):
    calls = []

    def record_call(name, params, call):
        calls.append((name, len(params.get("MetricDataQueries", ()))))
        return call()

    return collect_scenario(scenario, record_call), calls


def test_collect_evidence_makes_four_calls_for_healthy_table():
    _, calls = collect_and_record_calls(Scenario(minutes=5))
    assert sorted(name for name, _ in calls) == [
        "DescribeScalableTargets",
        "DescribeTable",
        *["GetMetricData"] * 2,
    ]


def test_collect_evidence_call_count_is_independent_of_index_count():
    indexes = tuple(f"index-{number:02}" for number in range(20))
    last_scope = CapacityScope("index-19", WRITE)
    load = ScriptedLoad({START: 100, -4: 900}, capacity=150, scaling=(50, 150))
    evidence, calls = collect_and_record_calls(Scenario(loads={last_scope: load}, indexes=indexes, minutes=5))
    _, single_index_calls = collect_and_record_calls(
        Scenario(loads={last_scope: load}, indexes=indexes[-1:], minutes=5)
    )
    assert [finding.scope for finding in diagnose_table(evidence)] == [last_scope]
    assert len(calls) == len(single_index_calls)
    assert max(query_count for _, query_count in calls) <= 500


def test_remedy_caution_names_recurring_scheduled_action():
    with seed_scenario(SCENARIOS["autoscaling-lag"]):
        clients = get_shared_clients()
        for name, schedule in ("nightly", "cron(0 22 * * ? *)"), ("launch", "at(2026-01-01T00:00:00)"):
            clients.autoscaling.put_scheduled_action(
                ServiceNamespace="dynamodb",
                ResourceId="table/orders",
                ScalableDimension="dynamodb:table:WriteCapacityUnits",
                ScheduledActionName=name,
                Schedule=schedule,
                ScalableTargetAction={"MinCapacity": 50},
            )
        [finding] = diagnose_table(collect_evidence(clients, "orders", PERIOD))
    assert any(
        'Scheduled scaling ("nightly") will reset' in caution for caution in finding.remedies[0].cautions
    )


def test_collect_evidence_omits_key_values_unless_show_keys():
    assert b"customer-secret" not in serialization.encode_evidence([collect_scenario(ALL_SOURCES_SCENARIO)])
    assert b"customer-secret" in serialization.encode_evidence(
        [collect_scenario(ALL_SOURCES_SCENARIO, show_keys=True)]
    )
