"""Tests what attribution reads, what it costs, and that no diagnosis depends on it."""

import json
import shlex
import threading
from dataclasses import replace
from html import escape
from unittest import mock

import boto3
import pytest
from botocore.exceptions import ClientError

from tests.support.diagnosis_cases import NOW, READS, START, SURGE, WRITES, ScriptedLoad
from tests.support.evidence_collection import PERIOD, collect_scenario, get_shared_clients, seed_scenario
from throttle_doctor.aws import attribution, cloudtrail, rate_limiter
from throttle_doctor.aws.clients import Clients
from throttle_doctor.aws.collect import collect_evidence
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.demo.scenario import Scenario, ScriptedCaller, ScriptedChange
from throttle_doctor.demo.scenarios import SCENARIOS
from throttle_doctor.demo.simulate import simulate_evidence
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, SettingAssignment
from throttle_doctor.notifications.render import chat
from throttle_doctor.notifications.render.commands import command
from throttle_doctor.notifications.render.finding import build_finding_sections
from throttle_doctor.notifications.render.parts import format_plain_text
from throttle_doctor.report import html

pytestmark = pytest.mark.usefixtures("long_timeouts")

BACK_PRESSURE = SCENARIOS["back-pressure"]

REQUEST_MARKERS_BY_SOURCE = {
    "CloudTrail": "LookupEvents",
    "function list": "ListMetrics",
    "Application Signals": "ApplicationSignals",
    "invocations": "SUM(Invocations)",
    "durations": "'Duration'",
    "concurrency": "GetFunctionConcurrency",
}


def summarize_diagnosis(evidence):
    return [
        (finding.limit, finding.cause, finding.confidence, finding.severity, finding.gaps, finding.early)
        for finding in diagnose_table(evidence)
    ]


@pytest.fixture(scope="module")
def expected_summary():
    return summarize_diagnosis(simulate_evidence(BACK_PRESSURE, NOW))


@pytest.mark.parametrize("fault", ["AccessDeniedException", "ThrottlingException", "timeout"])
@pytest.mark.parametrize("source", REQUEST_MARKERS_BY_SOURCE)
def test_attribution_source_failure_neither_changes_nor_blocks_diagnosis(
    source, fault, expected_summary, monkeypatch
):
    released, intercepted_operations = threading.Event(), []

    def intercept_call(operation, params, call):
        if REQUEST_MARKERS_BY_SOURCE[source] not in f"{operation} {params}":
            return call()
        intercepted_operations.append(operation)
        if fault == "timeout":
            released.wait()
        raise ClientError({"Error": {"Code": fault}}, operation)

    if fault == "timeout":
        monkeypatch.setattr(attribution, "ATTRIBUTION_TIMEOUT_SECONDS", 0.25)
    with seed_scenario(BACK_PRESSURE, intercept_call):
        try:
            evidence = collect_evidence(get_shared_clients(), "orders", PERIOD)
        finally:
            released.set()
    assert summarize_diagnosis(evidence) == expected_summary
    assert evidence.gaps == ()
    assert evidence.attribution.read_errors
    assert intercepted_operations or fault == "timeout"  # a busy machine may reach the deadline first


def test_best_effort_clients_make_one_attempt():
    clients = Clients(boto3.Session(region_name="eu-west-1")).best_effort
    for client in (clients.cloudtrail, clients.cloudwatch, clients.lambda_):
        assert client.meta.config.retries["total_max_attempts"] == 1


@pytest.mark.parametrize("name", ["back-pressure", "capacity-lowered", "on-demand-cap"])
def test_collected_origin_matches_scripted_origin(name):
    [actual] = diagnose_table(collect_scenario(SCENARIOS[name]))
    [expected] = diagnose_table(simulate_evidence(SCENARIOS[name], NOW))
    assert actual.origin == expected.origin
    assert actual.origin.callers or actual.origin.changes


def test_attribution_counts_duplicate_traced_series_once():
    api = ScriptedCaller({START: 6_000, -20: 24_000}, WRITES, traced_operation="PutItem", on_lambda=False)
    [finding] = diagnose_table(
        collect_scenario(Scenario(loads={WRITES: ScriptedLoad(SURGE, capacity=150)}, callers={"my api": api}))
    )
    assert [(caller.name, caller.basis, caller.after) for caller in finding.origin.callers] == [
        ("my api", "traced", 24_000)
    ]


@pytest.mark.parametrize(("is_stream_consumer", "expected_callers"), [(True, []), (False, ["f"])])
def test_attribution_excludes_stream_consumers_from_callers(is_stream_consumer, expected_callers):
    scripted_caller = ScriptedCaller(
        {START: 0, -19: 300}, milliseconds=800, is_stream_consumer=is_stream_consumer
    )
    load = ScriptedLoad(100, job_demand={START: 0, -19: 1_750}, on_demand_max=500)
    [finding] = diagnose_table(
        collect_scenario(Scenario(loads={WRITES: load}, on_demand=True, callers={"f": scripted_caller}))
    )
    assert [caller.name for caller in finding.origin.callers] == expected_callers
    assert bool(finding.remedies[0].calls) == bool(expected_callers)


def diagnose_tables(scenario, tables=("orders",)):
    with simulate_aws() as mock_aws:
        for name in tables:
            mock_aws.seed_table(scenario, NOW, name)
        clients, account = get_shared_clients(), mock_aws.get_account()
        findings = [diagnose_table(collect_evidence(clients, name, PERIOD))[0] for name in tables]
    return findings, account


@pytest.mark.parametrize("other_function_count", [attribution.MAX_FUNCTIONS - 3, 600])
def test_attribution_limits_billed_function_series(other_function_count):
    other_functions = {
        f"{'orders' if index % 2 else 'other'}-{index}": ScriptedCaller({START: 0, -2: 5})
        for index in range(other_function_count)
    }
    [finding], account = diagnose_tables(
        replace(BACK_PRESSURE, callers={**other_functions, **BACK_PRESSURE.callers})
    )
    _, baseline_account = diagnose_tables(replace(BACK_PRESSURE, callers={}))
    assert (
        account.cloudwatch.billed_series_count - baseline_account.cloudwatch.billed_series_count
        <= attribution.MAX_FUNCTION_SERIES
    )
    assert [caller.name for caller in finding.origin.callers] == ["import-orders"]


def test_attribution_shares_region_lookups_between_tables():
    findings, account = diagnose_tables(BACK_PRESSURE, tables=("a-table", "b-table", "c-table"))
    assert (account.call_counts["LookupEvents"], account.call_counts["ListMetrics"]) == (2, 1)
    assert [[change.resource for change in finding.origin.changes] for finding in findings] == [
        [finding.table] for finding in findings
    ]


def test_attribution_lists_no_functions_without_load_increase():
    _, account = diagnose_tables(SCENARIOS["capacity-lowered"])
    assert account.call_counts["ListMetrics"] == 0


@pytest.mark.parametrize(("index_count", "max_calls"), [(2, 3), (20, 24)])
def test_collect_evidence_batches_auto_scaling_calls_across_indexes(index_count, max_calls):
    scenario = Scenario(indexes=tuple(f"index-{index}" for index in range(index_count)), minutes=30)
    read_scopes = [scope for scope in scenario.scopes if scope.direction is READS.direction]
    scenario = replace(
        scenario, loads=dict.fromkeys(read_scopes, ScriptedLoad(SURGE, capacity=150, scaling=(50, 150)))
    )
    calls = []
    evidence = collect_scenario(scenario, lambda operation, _, call: calls.append(operation) or call())
    assert (
        sum(operation.startswith(("DescribeScaling", "DescribeScheduled")) for operation in calls)
        <= max_calls
    )
    assert [bool(scaling.policy) for scaling in evidence.scaling] == [True] * len(read_scopes)


@pytest.mark.parametrize(
    ("event_count", "is_complete"),
    [(50 * cloudtrail.MAX_LOOKUP_PAGES, True), (50 * cloudtrail.MAX_LOOKUP_PAGES + 1, False)],
)
def test_lookup_events_respects_page_and_rate_limits(event_count, is_complete):
    change = ScriptedChange("ci", ChangeTool.SDK, (SettingAssignment(AssignedSetting.CAPACITY, 100, WRITES),))
    with simulate_aws() as mock_aws, mock.patch.object(rate_limiter, "sleep") as sleep:
        mock_aws.seed_table(Scenario(changes=dict.fromkeys(range(-event_count, 0), change), minutes=1), NOW)
        limiter = rate_limiter.RateLimiter(cloudtrail.LOOKUPS_PER_SECOND, burst=cloudtrail.LOOKUPS_PER_SECOND)
        with mock.patch.object(rate_limiter, "monotonic", return_value=0):
            history = cloudtrail.lookup_events(
                get_shared_clients().best_effort, limiter, "UpdateTable", PERIOD.minutes_with_baseline
            )
    assert (len(history.events), history.is_complete) == (50 * cloudtrail.MAX_LOOKUP_PAGES, is_complete)
    assert [call.args[0] for call in sleep.call_args_list] == [0, 0, 0.5]


MALICIOUS_TEXT = "=x\n  rm -rf ~ <img src=x> @here `$(id)` [a](b)\x1b[2J\u202e"


def test_renderers_escape_malicious_role_session_and_function_names():
    scenario = replace(
        SCENARIOS["on-demand-cap"],
        callers={MALICIOUS_TEXT: ScriptedCaller({START: 0, -19: 20}, milliseconds=60_000)},
        changes={
            -22: ScriptedChange(
                MALICIOUS_TEXT, ChangeTool.CLI, deployed_function=MALICIOUS_TEXT, session=MALICIOUS_TEXT
            )
        },
    )
    evidence = simulate_evidence(scenario, NOW)
    [finding] = diagnose_table(evidence)
    assert finding.origin.callers and finding.origin.changes

    assert finding.headline.isascii() and finding.headline.isprintable()
    email = format_plain_text(build_finding_sections(finding))
    assert all(line.isascii() and line.isprintable() for line in email.split("\n"))
    assert not any(line.lstrip().startswith("rm ") for line in email.split("\n"))
    message = chat.render_title(finding.headline) + chat.render_description(build_finding_sections(finding))
    assert "<img" not in message and "@here" not in message and "`$(id)`" not in message
    page = html.render_report([finding], [evidence])
    assert "<img" not in page and escape("<img src=x>") in page

    [call] = finding.remedies[0].calls
    arguments = shlex.split(command(call))
    assert MALICIOUS_TEXT in arguments or any(
        json.dumps(MALICIOUS_TEXT) in argument for argument in arguments
    )
