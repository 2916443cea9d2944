"""Tests the events and stored incidents of scenarios with one table."""

import re
from collections import Counter
from datetime import timedelta
from itertools import product
from unittest import mock

import pytest

from tests.simulation.plan import (
    INDEX_READS,
    INDEX_WRITES,
    START,
    WRITES,
    Fault,
    FaultType,
    Responder,
    SimulationPlan,
    Surge,
    Workload,
)
from tests.simulation.runner import SimulationRun
from tests.simulation.scenario import OUTAGE, SPOKE, assert_invariants, get_labels
from throttle_doctor.demo.stack import ACCOUNT
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.handlers import table_analysis
from throttle_doctor.model import serialization
from throttle_doctor.model.time_series import DAY, HOUR

MONITORING_FAULTS = FaultType.METRICS, FaultType.DESCRIBE_TABLE, FaultType.FINDINGS_TABLE


def simulate_orders(minutes, *surges, faults=(), **workload_fields):
    """Run a plan with one table, `orders`. The stack is a hub if `workload_fields` has an `account`."""
    spokes = (SPOKE,) if "account" in workload_fields else ()
    workload = Workload("orders", surges, **workload_fields)
    return SimulationRun(SimulationPlan(minutes, (workload,), tuple(faults), spokes)).execute_plan()


def get_notification_reasons(run):
    """Return each event's `reason`, or else its `change`, excluding events about analysis failures."""
    details = (update.detail for update in run.incident_events)
    return [detail["reason"] or detail["change"] for detail in details if "examined" not in detail["change"]]


def find_first_update(run, reason_or_change):
    return next(
        update
        for update in run.incident_events
        if reason_or_change in (update.detail["reason"], update.detail["change"])
    )


def list_incidents(run, *filters, account=ACCOUNT):
    return run.run_findings_command("list", "--table", "orders", "--account", account, *filters)["incidents"]


def count_throttle_events(run):
    return sum(
        throttles.events for scope in run.tables["orders"].throttles.values() for throttles in scope.values()
    )


def test_escalation_from_15_to_88_percent_is_notified_with_larger_remedy():
    run = simulate_orders(100, Surge(range(10, 35), 0.15), Surge(range(35, 60), 0.88))
    escalation = find_first_update(run, "much_worse")
    before, after = (
        update.detail["findings"][0] for update in (find_first_update(run, "opened"), escalation)
    )
    assert (escalation.detail["change"], escalation.detail["severity"]) == ("worsened", "high")
    assert escalation.minute < 47 and after["demand"]["high"] > 3 * before["demand"]["high"]
    assert after["remedies"][0]["title"] != before["remedies"][0]["title"]
    assert get_notification_reasons(run)[-2:] == ["much_worse", "recovered"]
    assert any(headline.is_high_alert_for(WRITES) and 35 < headline.minute < 50 for headline in run.headlines)
    assert_invariants(run)


@pytest.mark.parametrize("on_demand", [False, True])
def test_insufficient_fix_is_notified_once(on_demand):
    run = simulate_orders(
        100, Surge(range(10, 60), 0.8), responder=Responder(increase_fraction=0.05), on_demand=on_demand
    )
    [fix] = run.tables["orders"].fixes
    assert get_notification_reasons(run) == ["opened", "fix_failed", "recovered"]
    lines = run.deployment.emails[1][1]["Message"].splitlines()
    assert any(f" to {fix.limit:,}" in line and line.endswith("went on after that.") for line in lines)
    assert find_first_update(run, "fix_failed").detail["findings"][0]["capacity"] == fix.limit
    assert run.headlines[1].summary.startswith("the change was not enough")
    assert_invariants(run)


def test_recovery_after_failed_fix_reports_that_only_traffic_fell():
    run = simulate_orders(
        130, Surge(range(10, 100), 0.8), responder=Responder(increase_fraction=0.05), on_demand=True
    )
    [fix], [recovery] = run.tables["orders"].fixes, find_first_update(run, "recovered").detail["recovery"]
    assert recovery["what_changed"] == (
        f"Only the traffic fell: the limit is still {fix.limit:,}, so it can recur. "
        "It has since used at most 200 write units/s."
    )


def test_reaching_auto_scaling_maximum_is_notified_unless_failed_fix_was():
    surge = Surge(range(10, 60), 0.88)
    assert get_notification_reasons(simulate_orders(100, surge, max_scale_factor=2)) == [
        "opened",
        "new_cause",
        "recovered",
    ]
    fixed_run = simulate_orders(
        100, surge, max_scale_factor=2, responder=Responder(response_minutes=3, increase_fraction=0.05)
    )
    assert get_notification_reasons(fixed_run) == ["opened", "fix_failed", "recovered"]


def test_postmortem_charts_each_finding_from_its_own_evidence():
    run = simulate_orders(4 * HOUR, Surge(range(10, 30), 0.3), Surge(range(150, 200), 0.9, INDEX_READS))
    output = run.invoke_findings("show", "orders").output
    assert len(re.findall(r"^Throttled .* max ", output, re.MULTILINE)) == 2
    assert "06:15" in output.split("Table writes: WCU")[1].split("WHY")[0]


@pytest.mark.parametrize("fix_fraction", [0.6, 1])
def test_fix_succeeds_when_auto_scaling_completes_it_in_one_step(fix_fraction):
    run = simulate_orders(100, Surge(range(10, 70), 0.6), responder=Responder(increase_fraction=fix_fraction))
    [fix] = run.tables["orders"].fixes
    assert fix.minute + 4 in run.tables["orders"].throttles[WRITES]
    assert get_notification_reasons(run) == ["opened", "recovered"]
    assert "The harm stopped after that." in run.deployment.emails[-1][1]["Message"]


def test_fix_fails_when_auto_scaling_needs_many_more_steps():
    run = simulate_orders(
        100, Surge(range(10, 70), 0.88), responder=Responder(increase_fraction=0.3), max_scale_factor=40
    )
    assert "fix_failed" in get_notification_reasons(run)


@pytest.mark.parametrize("unreadable_minutes", [range(0), range(20)], ids=["readable", "unreadable at first"])
def test_auto_scaling_steps_are_not_reported_as_fixes(unreadable_minutes):
    run = simulate_orders(
        100,
        Surge(range(10, 70), 0.88),
        max_scale_factor=40,
        faults=[Fault(FaultType.AUTO_SCALING, unreadable_minutes)],
    )
    assert (
        "fix_failed" not in get_notification_reasons(run) and get_notification_reasons(run)[-1] == "recovered"
    )
    assert "after that" not in run.deployment.emails[-1][1]["Message"]


def test_failed_fix_sends_reminder_when_auto_scaling_is_unreadable():
    faults = [Fault(FaultType.AUTO_SCALING, range(100))]
    run = simulate_orders(
        100,
        Surge(range(10, 60), 0.6),
        max_scale_factor=2,
        responder=Responder(6, increase_fraction=0.3),
        faults=faults,
    )
    [fix] = run.tables["orders"].fixes
    assert "fix_failed" not in get_notification_reasons(run)
    assert any(
        update.detail["change"] == "reminder" and 0 < update.minute - fix.minute < 17
        for update in run.incident_events
    )


def test_advice_outgrown_compares_auto_scaling_minimum_not_maximum():
    run = simulate_orders(100, Surge(range(10, 70), 0.88), max_scale_factor=40)
    before, after = (
        find_first_update(run, reason_or_change).detail["findings"][0]
        for reason_or_change in ("opened", "advice_outgrown")
    )
    [old], [new] = (finding["remedies"][0]["changes"]["now"] for finding in (before, after))
    assert new["maximum"] == old["maximum"] and new["minimum"] > 1.5 * old["minimum"]


@pytest.mark.parametrize("account", [ACCOUNT, SPOKE])
@pytest.mark.parametrize(("has_duplicate_events", "sparseness"), [(False, 1), (True, 1), (True, 5)])
def test_duplicate_index_events_create_no_episode_or_diagnosis(has_duplicate_events, sparseness, account):
    surge = Surge(range(10, 3 * HOUR), 0.6, INDEX_WRITES)
    with mock.patch.object(
        table_analysis, "_collect_evidence", wraps=table_analysis._collect_evidence
    ) as diagnosis_spy:
        run = simulate_orders(
            7 * HOUR, surge, has_duplicate_events=has_duplicate_events, sparseness=sparseness, account=account
        )
    [row] = list_incidents(run, account=account)
    assert [
        episode["lane"]["index"] for episode in run.run_findings_command("show", row["id"])["episodes"]
    ] == ["by-customer"]
    assert row["throttle_events"] == count_throttle_events(run)
    assert diagnosis_spy.call_count <= 12  # of 80 sweeps


def test_table_outage_is_notified_amid_duplicate_events_without_alarm():
    surges = Surge(range(10, 120), 0.04, INDEX_WRITES), Surge(range(85, 120), 0.8)
    run = simulate_orders(120, *surges, sparseness=5, faults=[Fault(FaultType.LOST_ALARMS, range(60, 120))])
    assert 85 < next(update.minute for update in run.incident_events if update.is_high_alert_for(WRITES)) < 97


def test_outage_after_ten_hours_of_hourly_job_is_notified():
    hourly_surges = [Surge(range(start, start + 2), 0.95) for start in range(10, 10 * HOUR, HOUR)]
    run = simulate_orders(15 * HOUR, *hourly_surges, Surge(range(10 * HOUR, 11 * HOUR), 0.95))
    minutes = [update.minute for update in run.incident_events if update.detail["reason"]]
    assert minutes == [find_first_update(run, "unlike_pattern").minute]
    assert 10 * HOUR < minutes[0] < 10 * HOUR + 13
    episodes = run.run_findings_command("show", "orders")["episodes"]
    assert [episode["severity"] for episode in episodes] == ["high"] * 11
    summaries = [headline.summary for headline in run.headlines if 4 * HOUR < headline.minute < 10 * HOUR]
    assert [summary for summary in summaries if not summary.startswith("still going")] == []
    assert_invariants(run)


def test_outage_in_another_scope_is_notified_without_alarm():
    faults = [Fault(FaultType.LOST_ALARMS, range(60, 120))]
    run = simulate_orders(
        120, Surge(range(10, 120), 0.8), Surge(range(85, 120), 0.8, INDEX_READS), faults=faults
    )
    assert find_first_update(run, "new_cause").minute < 97


@pytest.mark.parametrize(
    ("fault_type", "account", "fault_hours"),
    [
        *product(MONITORING_FAULTS, [ACCOUNT], [1, 2]),
        *product(MONITORING_FAULTS, [SPOKE], [1]),
        *product([FaultType.SPOKE_ACCESS_DENIED], [SPOKE], [1, 2]),
    ],
)
def test_outage_during_monitoring_failure_is_stored_and_notified(fault_type, account, fault_hours):
    end_minute = 15 + fault_hours * HOUR
    faults = [Fault(fault_type, range(15, end_minute))]
    run = simulate_orders(
        end_minute + 30, OUTAGE, faults=faults, **{"account": SPOKE} if account == SPOKE else {}
    )
    [incident] = list_incidents(run, account=account)
    assert get_notification_reasons(run) == ["opened"]
    assert (incident["severity"], incident["throttle_events"]) == ("high", count_throttle_events(run))
    assert not any("It is not throttling" in email["Message"] for _, email in run.deployment.emails)
    assert any(
        headline.is_high_alert_for(WRITES)
        and headline.resource_name == "orders"
        and headline.minute > end_minute
        for headline in run.headlines
    )
    assert_invariants(run)


def test_throttle_total_is_complete_across_long_metrics_outage():
    run = simulate_orders(330, Surge(range(10, 300), 0.8), faults=[Fault(FaultType.METRICS, range(90, 250))])
    assert [incident["throttle_events"] for incident in list_incidents(run)] == [count_throttle_events(run)]
    assert_invariants(run)


def test_outage_is_detected_after_day_of_describe_table_failures():
    run = simulate_orders(DAY + 30, OUTAGE, faults=[Fault(FaultType.DESCRIBE_TABLE, range(15, DAY))])
    assert (get_notification_reasons(run), list_incidents(run)[0]["throttle_events"]) == (
        ["opened"],
        count_throttle_events(run),
    )


@pytest.mark.parametrize("fault_type", [FaultType.CLOCK_AHEAD, FaultType.CLOCK_BEHIND])
def test_two_hour_clock_skew_closes_no_incident_and_hides_no_outage(fault_type):
    run = simulate_orders(
        150, Surge(range(10, 40), 0.8), Surge(range(70, 90), 0.8), faults=[Fault(fault_type, range(20, 25))]
    )
    assert [reason for reason in get_notification_reasons(run) if reason != "reminder"] == [
        "opened",
        "recovered",
        "reopened",
        "recovered",
    ]
    assert list_incidents(run)[0]["throttle_events"] == count_throttle_events(run)
    assert get_labels(run.headlines) == ["high", "recovered", "high", "recovered"]
    assert_invariants(run)


def test_background_throttle_after_outage_preserves_finding_and_evidence(tmp_path):
    run = simulate_orders(200, OUTAGE, background_minutes=range(140, 141))
    cause = find_first_update(run, "opened").incident["causes"][0]
    [row] = list_incidents(run, "--cause", cause)
    assert (row["severity"], row["causes"][0]) == ("high", cause)

    outage, background = run.run_findings_command("show", "orders")["episodes"]
    for episode, options in (outage, []), (outage, ["--episode", 1]), (background, ["--episode", 2]):
        run.invoke_findings("show", "orders", "--save", tmp_path / "saved", *options)
        [replayed] = diagnose_table(*serialization.decode_evidence((tmp_path / "saved").read_bytes()))
        assert (replayed.cause, replayed.severity) == (episode["cause"], episode["severity"])
    assert (outage["severity"], background["severity"]) == ("high", "low")
    assert "has no episode 3" in run.invoke_findings("show", "orders", "--episode", 3).output
    assert get_labels(run.headlines) == ["high", "recovered"]
    assert_invariants(run)


@pytest.fixture(scope="module")
def fixed_run():
    """A run in which throttling worsens, and the owner then applies the last notified remedy."""
    return simulate_orders(120, Surge(range(10, 30), 0.05), Surge(range(30, 120), 0.8), responder=Responder())


def test_resolution_reports_successful_fix(fixed_run):
    assert get_notification_reasons(fixed_run) == ["opened", "higher_severity", "recovered"]
    assert "The harm stopped after that." in fixed_run.deployment.emails[-1][1]["Message"]


def test_postmortem_includes_total_escalation_fix_and_notified_remedy(fixed_run):
    incident_detail, [fix] = (
        fixed_run.run_findings_command("show", "orders"),
        fixed_run.tables["orders"].fixes,
    )
    assert (
        sum(episode["events"] for episode in incident_detail["episodes"])
        == incident_detail["incident"]["throttle_events"]
    )
    assert incident_detail["incident"]["throttle_events"] == count_throttle_events(fixed_run)
    assert [episode["severity"] for episode in incident_detail["episodes"]][:2] == ["medium", "high"]
    manual_changes = {
        change["setting"]: change["after"]
        for change in incident_detail["changes"]
        if not change.get("automatic")
    }
    assert manual_changes == {"scaling_minimum": fix.limit, "scaling_maximum": 2 * fix.limit}
    assert incident_detail["findings"][0]["remedies"][0]["calls"]


@pytest.mark.parametrize("output_format", ["text", "markdown", "html"])
def test_postmortem_has_same_content_in_each_format(fixed_run, output_format, tmp_path):
    options = {"text": [], "markdown": ["--markdown"], "html": ["--html", tmp_path / "page"]}[output_format]
    output = fixed_run.invoke_findings("show", "orders", *options).output
    output = (tmp_path / "page").read_text().replace("&#39;", "'") if output_format == "html" else output
    for reason_or_change in "opened", "higher_severity":
        assert (
            find_first_update(fixed_run, reason_or_change).detail["findings"][0]["remedies"][0]["title"]
            in output
        )
    assert f"{count_throttle_events(fixed_run):,} throttle events" in output
    assert f"minimum was set to {fixed_run.tables['orders'].fixes[0].limit:,}" in output
    assert "Message: worsened" in output and "Nothing more to do" not in output


def test_findings_list_includes_incident_opened_before_period():
    run = simulate_orders(260, Surge(range(30, 240), 0.8))
    for end_minute, expected_count in (20, 0), (200, 1), (300, 1), (330, 0):
        end = (START + timedelta(minutes=end_minute)).isoformat()
        incidents = run.run_findings_command("list", "--since", "1h", "--at", end)["incidents"]
        assert len(incidents) == expected_count, end_minute


@pytest.mark.parametrize(("recreated_minute", "expected_change"), [(52, "closed"), (80, "recovered")])
def test_recreated_table_starts_new_incident(recreated_minute, expected_change):
    run = SimulationRun(SimulationPlan(130, (Workload("orders", (OUTAGE, Surge(range(90, 100), 0.8))),)))
    created = START + timedelta(minutes=recreated_minute)
    description = run.accounts[ACCOUNT].dynamodb.descriptions["orders"]
    run.clock.schedule_at(created.timestamp(), lambda: description.update(CreationDateTime=created))
    run.execute_plan()
    assert get_notification_reasons(run) == ["opened", expected_change, "opened", "recovered"]
    assert list_incidents(run)[0]["first_throttle"] == "2027-01-31T07:30:00Z"


def test_background_throttling_sends_nothing_and_does_not_mask_outage():
    run = simulate_orders(330, Surge(range(200, 220), 0.8), background_minutes=range(5, 300, 12))
    assert [headline.minute > 200 for headline in run.headlines] == [True, True]
    assert_invariants(run)


def test_outage_duration_excludes_preceding_background_throttling():
    run = simulate_orders(5 * HOUR, Surge(range(200, 220), 0.8), background_minutes=range(5, 200, 12))
    assert "throttling stopped after 20 minutes" in run.deployment.emails[-1][1]["Subject"]


@pytest.mark.parametrize(
    ("workload", "max_series_per_sweep"),
    [
        (Workload("orders", background_minutes=range(0, DAY, 12)), 5.7),  # $0.50 a month
        (Workload("orders", background_minutes=range(0, DAY, 75)), 5.7),
        (Workload("orders", (Surge(range(DAY), 0.6),)), 17.3),  # $1.50
    ],
)
def test_polling_constant_throttling_reads_few_series(workload, max_series_per_sweep):
    series_counts = Counter()

    def count_series(call, response):
        if call.operation == "GetMetricData":
            series_counts[run.clock.now >= START.timestamp() + 6 * 3_600] += len(
                response["MetricDataResults"]
            )

    run = SimulationRun(SimulationPlan(12 * HOUR, (workload,)), count_series)
    run.execute_plan()
    assert series_counts[True] / (6 * HOUR / 5) <= max_series_per_sweep
    assert len(list_incidents(run)) == 1
