"""Tests which callers a load is attributed to. Most cases are near misses, in which none may be named."""

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    build_ramp,
    get_only_finding,
    simulate_incident,
)
from throttle_doctor.demo.scenario import ScriptedCaller, ScriptedChange
from throttle_doctor.model.attribution import AttributionData, ChangeTool
from throttle_doctor.notifications.render.commands import command

SURGE_LOAD = ScriptedLoad(SURGE, capacity=150)
SCAN_LOAD = ScriptedLoad(150, job_demand={START: 0, -19: 1_750}, on_demand_max=500)
LARGER_ITEMS_LOAD = ScriptedLoad(SURGE, capacity=150, item_units={START: 1, -20: 4})


def make_rise(at=-20, before=600, after=2_400):
    return {START: before, at: after}


def diagnose_origin(load=SURGE_LOAD, scope=WRITES, changes=None, **callers):
    return get_only_finding(simulate_incident(load, scope, callers=callers, changes=changes or {})).origin


def list_callers(origin):
    return [(caller.name, caller.basis) for caller in origin.callers]


@pytest.mark.parametrize(
    ("caller", "is_suspect"),
    [
        pytest.param(ScriptedCaller(make_rise(), WRITES), True, id="rose and slowed"),
        pytest.param(ScriptedCaller(make_rise(before=0), WRITES), True, id="began and slowed"),
        pytest.param(ScriptedCaller(make_rise(at=-22), WRITES), True, id="two minutes early"),
        pytest.param(ScriptedCaller(make_rise(at=-25), WRITES), False, id="five minutes early"),
        pytest.param(ScriptedCaller(make_rise(at=-15), WRITES), False, id="retries, once it throttled"),
        pytest.param(ScriptedCaller(make_rise(after=1_300), WRITES), True, id="doubled"),
        pytest.param(
            ScriptedCaller(make_rise(after=1_000), WRITES), False, id="too little for a fourfold load"
        ),
        pytest.param(ScriptedCaller(make_rise()), False, id="rose by chance, and never slowed"),
        pytest.param(ScriptedCaller(make_rise(before=0)), False, id="began by chance, and never slowed"),
        pytest.param(ScriptedCaller(600, WRITES), False, id="only slowed"),
    ],
)
def test_caller_is_correlated_if_it_rose_with_load_and_slowed(caller, is_suspect):
    assert list_callers(diagnose_origin(f=caller)) == [("f", "correlated")] * is_suspect


@pytest.mark.parametrize(("count_at_first_throttle", "is_suspect"), [(620, False), (700, True)])
def test_correlated_caller_must_rise_by_first_throttle(count_at_first_throttle, is_suspect):
    caller = ScriptedCaller(
        {START: 600, -30: 630, -29: 600, -20: count_at_first_throttle, -19: 2_400}, WRITES
    )
    origin = get_only_finding(simulate_incident(SURGE_LOAD, burst_seconds=0, callers={"f": caller})).origin
    assert (bool(origin.callers), bool(origin.victims)) == (is_suspect, not is_suspect)


def test_caller_is_correlated_with_gradual_rise():
    load = ScriptedLoad(build_ramp(-50, -5, 100, 300), capacity=170)
    caller = ScriptedCaller(build_ramp(-50, -5, 600, 1_800), WRITES)
    assert list_callers(diagnose_origin(load, f=caller)) == [("f", "correlated")]


@pytest.mark.parametrize(("milliseconds", "victims"), [(60, ("f",)), (60_000, ())])
def test_origin_lists_function_as_victim_if_slowdown_is_measurable(milliseconds, victims):
    origin = diagnose_origin(f=ScriptedCaller(600, WRITES, milliseconds), other=ScriptedCaller(600))
    assert origin.victims == victims
    assert "Application Signals" in origin.to_find_out


def test_origin_has_no_victims_without_back_pressure():
    callers = {"f": ScriptedCaller(600, INDEX_WRITES)}
    load = ScriptedLoad({START: 100, -3: 170}, capacity=150)
    evidence = simulate_incident(load, INDEX_WRITES, burst_seconds=0, duplicate_events=False, callers=callers)
    finding = get_only_finding(replace(evidence, throttled_requests={}))
    assert (finding.back_pressure, finding.origin.victims) == (False, ())


def test_traced_caller_takes_precedence_over_correlated_callers():
    service = ScriptedCaller(
        make_rise(before=6_000, after=24_000), WRITES, traced_operation="PutItem", on_lambda=False
    )
    origin = diagnose_origin(api=service, f=ScriptedCaller(make_rise(), WRITES))
    assert list_callers(origin) == [("api", "traced")]


@pytest.mark.parametrize(
    "caller",
    [
        pytest.param(
            ScriptedCaller(make_rise(before=6_000, after=24_000), traced_operation="GetItem"),
            id="it only reads",
        ),
        pytest.param(
            ScriptedCaller(make_rise(before=10, after=40), WRITES, traced_operation="PutItem"),
            id="too few calls",
        ),
        pytest.param(ScriptedCaller(6_000, WRITES, traced_operation="PutItem"), id="steady"),
    ],
)
def test_traced_service_is_excluded_if_it_cannot_explain_load(caller):
    assert list_callers(diagnose_origin(api=caller)) == []


@pytest.mark.parametrize(
    ("caller", "minute", "is_attributed"),
    [
        pytest.param(ScriptedCaller(600, WRITES), -23, True, id="just before"),
        pytest.param(ScriptedCaller(600, WRITES), -35, False, id="long before"),
        pytest.param(ScriptedCaller(600, WRITES), -10, False, id="after"),
        pytest.param(ScriptedCaller(600), -23, False, id="it does not use the table"),
    ],
)
def test_deploy_is_attributed_only_for_caller_just_before_load_change(caller, minute, is_attributed):
    changes = {minute: ScriptedChange("ci", ChangeTool.CLOUDFORMATION, deployed_function="f")}
    finding = get_only_finding(simulate_incident(LARGER_ITEMS_LOAD, callers={"f": caller}, changes=changes))
    assert [change.resource for change in finding.origin.changes] == ["f"] * is_attributed
    assert finding.headline.startswith("writes throttled after a deploy of f,") == is_attributed


def test_victim_deploy_is_ignored_if_another_caller_explains_load():
    changes = {-23: ScriptedChange("ci", ChangeTool.CLOUDFORMATION, deployed_function="victim")}
    callers = {"f": ScriptedCaller(make_rise(), WRITES), "victim": ScriptedCaller(600, WRITES)}
    assert diagnose_origin(changes=changes, **callers).changes == ()


def simulate_scan(caller):
    return simulate_incident(SCAN_LOAD, READS, on_demand=True, callers={"export": caller})


def make_job_caller(concurrency=20, before=0, **options):
    return ScriptedCaller(make_rise(-19, before, concurrency), milliseconds=60_000, **options)


@pytest.mark.parametrize(
    ("reserved", "undo"),
    [
        (None, "delete-function-concurrency --region eu-west-1 --function-name export"),
        (50, "--function-name export --reserved-concurrent-executions 50"),
    ],
)
def test_concurrency_remedy_limits_job_and_undo_restores_setting(reserved, undo):
    finding = get_only_finding(simulate_scan(make_job_caller(reserved_concurrency=reserved)))
    remedy = finding.remedies[0]
    assert finding.headline.startswith("reads throttled by a scan, probably from export,")
    assert [call.operation for call in remedy.calls] == ["PutFunctionConcurrency"]
    assert 0 < remedy.calls[0].params["ReservedConcurrentExecutions"] < 20
    assert [command(call).endswith(undo) for call in remedy.undo] == [True]
    assert any("only a suspect" in caution for caution in remedy.cautions)


def test_function_triggered_by_throttling_is_not_a_caller():
    dead_letters = ScriptedCaller(make_rise(-17, 0, 600), milliseconds=500)
    assert get_only_finding(simulate_scan(dead_letters)).origin.callers == ()


def test_concurrency_remedy_reads_unknown_limit_before_replacing_it():
    evidence = simulate_scan(make_job_caller())
    functions = tuple(
        replace(function, is_concurrency_known=False) for function in evidence.attribution.functions
    )
    remedy = get_only_finding(replace(evidence, attribution=AttributionData(functions=functions))).remedies[0]
    assert [call.operation for call in remedy.calls] == ["GetFunctionConcurrency", "PutFunctionConcurrency"]


def test_concurrency_remedy_warns_of_zero_limit_for_single_invocation():
    remedy = get_only_finding(
        simulate_scan(ScriptedCaller({START: 0, -19: 1, -18: 0}, milliseconds=900_000))
    ).remedies[0]
    assert remedy.calls[0].params["ReservedConcurrentExecutions"] == 0
    assert any("does not run" in caution for caution in remedy.cautions)


@pytest.mark.parametrize(
    "caller",
    [
        pytest.param(make_job_caller(reserved_concurrency=2), id="limited already"),
        pytest.param(ScriptedCaller(make_rise(-19, 600, 9_000), READS), id="has other work"),
        pytest.param(ScriptedCaller(make_rise(-19, 0, 20)), id="negligible concurrency"),
        pytest.param(
            ScriptedCaller({START: 0, -30: 3, -29: 0, -19: 600}, READS, 3_000),
            id="has infrequent other invocations",
        ),
        pytest.param(
            ScriptedCaller({START: 0, -79: 20, -65: 0, -19: 20}, None, 60_000),
            id="earlier run caused no load",
        ),
        pytest.param(
            ScriptedCaller({START: 0, -19: 20, -12: 0}, None, 60_000), id="stopped while the scan continues"
        ),
    ],
)
def test_concurrency_remedy_is_omitted_if_ineffective_or_harmful(caller):
    assert get_only_finding(simulate_scan(caller)).remedies[0].calls == ()


def test_concurrency_remedy_applies_if_earlier_run_was_same_job():
    load = ScriptedLoad(150, job_demand={START: 0, -79: 300, -70: 0, -19: 1_750}, on_demand_max=500)
    export = ScriptedCaller({START: 0, -79: 4, -70: 0, -19: 20}, milliseconds=60_000)
    finding = get_only_finding(simulate_incident(load, READS, on_demand=True, callers={"export": export}))
    assert [call.operation for call in finding.remedies[0].calls] == ["PutFunctionConcurrency"]


@pytest.mark.parametrize("attempts", [1, 9])
def test_remedy_is_sized_from_traced_calls_regardless_of_retries(attempts):
    api = ScriptedCaller(make_rise(before=6_000, after=24_000), WRITES, traced_operation="PutItem")
    finding = get_only_finding(
        simulate_incident(SURGE_LOAD, attempts=attempts, burst_seconds=0, callers={"api": api})
    )
    assert 480 <= finding.remedies[0].changes.now[0].minimum <= 500  # 400 plus headroom
