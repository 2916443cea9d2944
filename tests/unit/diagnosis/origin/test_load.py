"""Tests load classification: each kind with its operation and start time, and near misses."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW_MINUTE,
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    make_series,
    make_simulated_case,
    parametrize_cases,
    with_late_traffic,
)
from throttle_doctor.model.time_series import to_datetime


def make_step(value, before=0):
    """Return a script that steps from `before` to `value` twenty minutes ago."""
    return {START: before, -20: value}


def make_load_case(demand=100, scope=WRITES, others=None, **settings):
    return make_simulated_case(ScriptedLoad(demand, **{"capacity": 150, **settings}), scope, others)


BACKFILL = {"scope": INDEX_WRITES, "backfilling": True}

LOAD_KIND_CASES = {
    "the same writes and more of them": (make_load_case(SURGE), "more_requests", "PutItem"),
    "more queries on an index": (make_load_case(SURGE, INDEX_READS), "more_requests", "Query"),
    "more PartiQL": (
        make_load_case(SURGE, operation="ExecuteStatement/PartiQLInsert"),
        "more_requests",
        "ExecuteStatement",
    ),
    "enough for one partition of a busy table": (
        make_load_case(6_000, capacity=20_000, hot_demand=make_step(3_000)),
        "more_requests",
        "PutItem",
    ),
    "a Scan that was not there before": (
        make_load_case(scope=READS, job_demand=make_step(900)),
        "job",
        "Scan",
    ),
    "batch writes that were not there before": (
        make_load_case(job_demand=make_step(900)),
        "job",
        "BatchWriteItem",
    ),
    "more of the batches that were always there": (
        make_load_case(SURGE, operation="BatchWriteItem"),
        "more_requests",
        "BatchWriteItem",
    ),
    "as many writes, each four times the size": (
        make_load_case(SURGE, item_units=make_step(4, 1)),
        "larger_items",
        "PutItem",
    ),
    "most writes fail their condition": (
        make_load_case(SURGE, operation="UpdateItem", failed_condition_share=make_step(0.8)),
        "failed_conditions",
        "UpdateItem",
    ),
    "a batch job beside a lock that is always polled": (
        make_load_case(40, job_demand=make_step(900), capacity=300).with_edit(
            replace, failed_conditions=make_series(1_800)
        ),
        "job",
        "BatchWriteItem",
    ),
    "failed conditions beside throttled reads": (
        make_load_case(SURGE, READS, {WRITES: ScriptedLoad(failed_condition_share=0.9)}),
        "more_requests",
        "GetItem",
    ),
    "another Region writes more": (
        make_load_case(SURGE, replicated=make_step(0.8, 0.2)),
        "replication",
        None,
    ),
    "a Region that only ever receives writes gets more": (
        make_load_case(SURGE, replicated=1),
        "replication",
        None,
    ),
    "every Region writes more": (
        make_load_case(SURGE, capacity=200, replicated=0.6),
        "more_requests",
        "PutItem",
    ),
    "a new index is backfilling": (make_load_case(SURGE, **BACKFILL), "backfill", None),
    "the table's own writes rise during a backfill": (
        make_load_case(SURGE, others={INDEX_WRITES: ScriptedLoad(backfilling=True)}),
        "more_requests",
        "PutItem",
    ),
    "capacity decreased below steady traffic": (
        make_load_case(400, capacity=make_step(100, 600)),
        "settings",
        None,
    ),
    "a harmless decrease before a surge": (
        make_load_case(SURGE, capacity={START: 600, -50: 150}),
        "more_requests",
        "PutItem",
    ),
}


@pytest.mark.parametrize("is_noisy", [False, True], ids=["smooth", "noisy and late"])
@parametrize_cases(("case", "kind", "operation"), LOAD_KIND_CASES)
def test_origin_reports_load_kind_operation_and_start(case, kind, operation, is_noisy):
    if is_noisy:
        case = case.with_scenario(noise=0.05).with_edit(with_late_traffic, missing=1, counted=0.5)
    origin = case.get_finding().origin
    assert (origin.kind, origin.operation, origin.began) == (kind, operation, to_datetime(NOW_MINUTE - 20))


def make_job_case(share, baseline_rate=0):
    """Return a case in which traffic doubles, and a job accounts for `share` of it."""
    return make_load_case(
        make_step(200 * (1 - share), 100 - baseline_rate), job_demand=make_step(200 * share, baseline_rate)
    )


THRESHOLD_CASES = {
    "job with 27% of consumption": (make_job_case(0.27), "job"),
    "job with 23% of consumption": (make_job_case(0.23), "more_requests"),
    "baseline batches at 9% of the current rate": (make_job_case(0.5, baseline_rate=0.09 * 75), "job"),
    "baseline batches at 11% of the current rate": (
        make_job_case(0.5, baseline_rate=0.11 * 75),
        "more_requests",
    ),
    "items 50% larger": (
        make_load_case(make_step(210, 140), item_units=make_step(3, 2)),
        "larger_items",
    ),
    "items 33% larger": (
        make_load_case(make_step(195, 145), item_units=make_step(4, 3)),
        "more_requests",
    ),
    "larger items in many more requests are more requests": (
        make_load_case(make_step(1_200, 100), capacity=600, item_units=make_step(2, 1)),
        "more_requests",
    ),
    "55% failed conditions": (
        make_load_case(SURGE, failed_condition_share=make_step(0.55)),
        "failed_conditions",
    ),
    "45% failed conditions": (make_load_case(SURGE, failed_condition_share=make_step(0.45)), "more_requests"),
    "55% replicated writes": (
        make_load_case(make_step(250, 100), replicated=make_step(0.55)),
        "replication",
    ),
    "45% replicated writes": (
        make_load_case(make_step(250, 100), replicated=make_step(0.45)),
        "more_requests",
    ),
    "small rise past capacity": (
        make_load_case(make_step(165, 145)).with_scenario(burst_seconds=0),
        None,
    ),
    "overload older than the evidence": (make_load_case(400).with_scenario(minutes=240), None),
}


@parametrize_cases(("case", "kind"), THRESHOLD_CASES)
def test_load_kind_at_thresholds(case, kind):
    assert case.get_finding().origin.kind == kind


def test_scan_older_than_evidence_is_job_with_unknown_start():
    origin = (
        make_load_case(scope=READS, job_demand=900)
        .with_scenario(burst_seconds=0, minutes=240)
        .get_finding()
        .origin
    )
    assert (origin.kind, origin.operation, origin.began) == ("job", "Scan", None)


def test_origin_start_precedes_burst_capacity_exhaustion():
    finding = make_load_case(make_step(200, 100)).get_finding()
    assert finding.origin.began == to_datetime(NOW_MINUTE - 20) < finding.first_seen


def test_summary_reports_scan_start_and_capacity_share():
    case = make_load_case(90, READS, capacity=200, job_demand={START: 0, -15: 410}).with_scenario(indexes=())
    assert "A Scan began at 14:29 UTC and takes 82% of the capacity" in " ".join(case.get_finding().summary)
