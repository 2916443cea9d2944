"""Scenarios in which a team could miss a notification. Each checks all invariants."""

import pytest

from tests.simulation.plan import Fault, FaultType, Surge, Workload
from tests.simulation.scenario import OUTAGE, SPOKE, run_scenario

ORDERS = Workload("orders", (OUTAGE,), team="payments")


def get_labels_for_team(team, headlines):
    return [headline.label for headline in headlines if team in headline.teams]


def test_alert_and_resolution_reach_only_owning_team():
    assert [headline.teams for headline in run_scenario(80, ORDERS)] == [("payments",)] * 2


@pytest.mark.parametrize("account", [ORDERS.account, SPOKE])
def test_team_is_notified_once_tag_lookup_recovers(account):
    orders = Workload("orders", (OUTAGE,), team="payments", account=account)
    baseline_minute = run_scenario(80, orders, spokes=[SPOKE])[0].minute
    tags_fault = Fault(FaultType.TAGS, range(int(baseline_minute) + 1), account)
    alert, repeated_alert, resolution = run_scenario(80, orders, faults=[tags_fault], spokes=[SPOKE])
    assert (alert.teams, alert.minute) == (("unowned",), pytest.approx(baseline_minute, abs=0.05))
    assert (repeated_alert.label, repeated_alert.teams, resolution.teams) == (
        "high",
        *[("payments", "unowned")] * 2,
    )
    assert repeated_alert.minute < alert.minute + 1.2


def test_resolution_reaches_team_despite_tag_lookup_failure():
    headlines = run_scenario(80, ORDERS, faults=[Fault(FaultType.TAGS, range(40, 80))])
    assert (get_labels_for_team("payments", headlines), get_labels_for_team("unowned", headlines)) == (
        ["high", "recovered"],
        [],
    )


def test_later_incident_inherits_team_during_tag_lookup_failure():
    orders = Workload("orders", (OUTAGE, Surge(range(300, 320), 0.8)), team="payments")
    headlines = run_scenario(350, orders, faults=[Fault(FaultType.TAGS, range(100, 350))])
    assert (get_labels_for_team("payments", headlines), get_labels_for_team("unowned", headlines)) == (
        ["high", "recovered"] * 2,
        [],
    )


def test_ownership_change_sends_resolution_to_both_teams_and_next_incident_to_new_team():
    surges = Surge(range(30, 100), 0.8), Surge(range(350, 370), 0.8)
    headlines = run_scenario(
        400, Workload("orders", surges, team="payments", later_team="search", team_change_minute=45)
    )
    assert headlines[0].teams == ("payments",)
    assert [(headline.label, headline.teams) for headline in headlines[-4:]] == [
        ("high", ("payments", "search")),
        ("recovered", ("payments", "search")),
        ("high", ("search",)),
        ("recovered", ("search",)),
    ]


def test_team_is_notified_of_outage_that_ended_before_detection():
    metrics_fault = Fault(FaultType.METRICS, range(25, 70))
    orders = Workload("orders", (OUTAGE,), team="payments")
    faults = [metrics_fault, Fault(FaultType.LOST_ALARMS, range(100)), Fault(FaultType.TAGS, range(77))]
    alert, repeated_alert = run_scenario(100, orders, faults=faults)
    assert (alert.teams, repeated_alert.teams, repeated_alert.label) == (
        ("unowned",),
        ("payments", "unowned"),
        "high",
    )


def test_team_is_notified_of_analysis_failure():
    headlines = run_scenario(100, ORDERS, faults=[Fault(FaultType.DESCRIBE_TABLE, range(60))])
    assert headlines[0].is_access_notification
    assert {headline.teams for headline in headlines} == {("payments",)}


def test_team_identified_late_is_notified_of_ongoing_analysis_failure():
    headlines = run_scenario(
        100, ORDERS, faults=[Fault(FaultType.DESCRIBE_TABLE, range(60)), Fault(FaultType.TAGS, range(38))]
    )
    assert [(headline.is_access_notification, headline.teams) for headline in headlines[:2]] == [
        (True, ("unowned",)),
        (True, ("payments", "unowned")),
    ]
