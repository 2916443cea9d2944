"""Tests request metric collection against an account that publishes the series in the AWS reference."""

import pytest

from tests.support.diagnosis_cases import (
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    parametrize_cases,
)
from tests.support.evidence_collection import build_status_interceptor, collect_scenario
from throttle_doctor.demo.scenario import Scenario
from throttle_doctor.errors import SourceFailed

pytestmark = pytest.mark.usefixtures("long_timeouts")


def build_surge_scenario(scope=WRITES, **load):
    regions = ("us-east-1",) if "replicated" in load else ()
    loads = {scope: ScriptedLoad(SURGE, capacity=150, item_units=2, **load)}
    return Scenario(loads=loads, indexes=(), replica_regions=regions, burst_seconds=0, minutes=30)


PARTIQL_OPERATION_SCOPES = {
    "ExecuteStatement/PartiQLSelect": READS,
    "ExecuteStatement/PartiQLInsert": WRITES,
    "ExecuteStatement/PartiQLUpdate": WRITES,
    "ExecuteStatement/PartiQLDelete": WRITES,
    "BatchExecuteStatement/Read": READS,
    "BatchExecuteStatement/Write": WRITES,
    "ExecuteTransaction/Read": READS,
    "ExecuteTransaction/Write": WRITES,
}


@pytest.mark.parametrize(
    ("operation", "scope"), PARTIQL_OPERATION_SCOPES.items(), ids=list(PARTIQL_OPERATION_SCOPES)
)
def test_collect_evidence_reads_partiql_requests_by_third_dimension(operation, scope):
    evidence = collect_scenario(build_surge_scenario(scope, operation=operation))
    assert list(evidence.served_requests) == [operation]
    assert list(evidence.throttled_requests) == ([] if "Batch" in operation else [operation])


@parametrize_cases(
    "scenario",
    {
        "nine writes in ten fail their condition": build_surge_scenario(failed_condition_share=0.9),
        "nine writes in ten come from another Region": build_surge_scenario(replicated=0.9),
        "each BatchGetItem holds 100 keys": build_surge_scenario(READS, operation="BatchGetItem"),
    },
)
def test_demand_is_not_inflated_by_failed_replicated_or_batched_requests(scenario):
    assert get_only_finding(collect_scenario(scenario)).demand.high == pytest.approx(400, rel=0.05)


def test_collect_evidence_raises_on_partial_throttle_events():
    with pytest.raises(SourceFailed, match="PartialData"):
        collect_scenario(build_surge_scenario(), build_status_interceptor("PartialData", "ThrottleEvents"))


def test_collect_evidence_reports_partial_consumption_as_gap():
    finding = get_only_finding(
        collect_scenario(
            build_surge_scenario(), build_status_interceptor("PartialData", "ConsumedWriteCapacityUnits")
        )
    )
    assert finding.confidence == "low"
    assert any("PartialData" in gap for gap in finding.gaps)


@parametrize_cases(("status", "failed"), {"failed": ("FAILED", True), "disabled": ("DISABLED", False)})
def test_key_report_distinguishes_failed_from_disabled_insights(status, failed):
    def stub_insights_status(operation, params, call):
        return {"ContributorInsightsStatus": status} if operation == "DescribeContributorInsights" else call()

    scenario = Scenario(
        loads={WRITES: ScriptedLoad(capacity=9_000, hot_demand={START: 0, -20: 2_500})}, minutes=30
    )
    [report] = collect_scenario(scenario, stub_insights_status).key_reports
    assert (report.rule, report.failed) == (None, failed)
