"""Scenarios that risk a missed alert, lost data or excessive notifications. Each checks all invariants."""

import pytest

from tests.simulation.plan import (
    Fault,
    FaultType,
    Responder,
    Surge,
    Workload,
    get_spoke_account,
)
from tests.simulation.scenario import OUTAGE, SPOKE, get_labels, run_scenario


def test_outage_sends_alert_and_resolution():
    headlines = run_scenario(80, Workload("orders", (OUTAGE,)), Workload("healthy"))
    assert [(headline.resource_name, headline.label) for headline in headlines] == [
        ("orders", "high"),
        ("orders", "recovered"),
    ]


def test_sufficient_fix_resolves_incident():
    headlines = run_scenario(100, Workload("orders", (Surge(range(10, 100), 0.6),), responder=Responder()))
    assert get_labels(headlines) == ["high", "recovered"]


@pytest.mark.parametrize("end_minute", range(40, 45))  # the sweep may run before or after the heartbeats
def test_findings_table_fault_is_not_attributed_to_spokes(end_minute):
    faults = [Fault(FaultType.FINDINGS_TABLE, range(15, end_minute))]
    assert run_scenario(60, faults=faults, spokes=map(get_spoke_account, range(5))) == []


def test_rejected_message_does_not_block_others():
    tables = [Workload(f"table-{index}", (OUTAGE,)) for index in range(8)]
    headlines = run_scenario(
        120, *tables, faults=[Fault(FaultType.POISON_MESSAGE, range(100), table="table-3")]
    )
    assert get_labels(headlines, "table-4") == ["high", "recovered"]


def test_duplicates_are_bounded_while_outbox_deletes_fail():
    headlines = run_scenario(
        120, Workload("orders", (OUTAGE,)), faults=[Fault(FaultType.OUTBOX_DELETE, range(25, 75))]
    )
    assert get_labels(headlines) == ["high", "recovered"]


def test_message_sent_during_clock_skew_does_not_block_later_messages():
    tables = Workload("orders", (Surge(range(10, 40), 0.8),)), Workload("carts", (OUTAGE,))
    headlines = run_scenario(90, *tables, faults=[Fault(FaultType.CLOCK_AHEAD, range(13, 15))])
    first_minutes = {headline.resource_name: headline.minute for headline in reversed(headlines)}
    assert 13 <= first_minutes["orders"] < 15
    assert first_minutes["carts"] < OUTAGE.minutes.start + 5
    assert get_labels(headlines, "carts") == ["high", "recovered"]


@pytest.mark.parametrize("fault_type", [FaultType.LOST_ALARMS, FaultType.SPOKE_TIMEOUT])
def test_spoke_swept_during_clock_skew_is_still_monitored(fault_type):
    minutes = range(90) if fault_type is FaultType.LOST_ALARMS else range(10, 20)
    faults = [Fault(FaultType.CLOCK_AHEAD, range(12, 18)), Fault(fault_type, minutes, SPOKE)]
    orders = Workload("orders", (Surge(range(40, 60), 0.8),), account=SPOKE)
    headlines = run_scenario(90, orders, faults=faults, spokes=[SPOKE])
    assert get_labels(headlines) == ["high", "recovered"]
    assert 40 < next(headline.minute for headline in headlines if headline.resource_name == "orders") < 50


def test_temporarily_rejected_alert_is_sent_before_resolution():
    headlines = run_scenario(
        90, Workload("orders", (OUTAGE,)), faults=[Fault(FaultType.POISON_MESSAGE, range(70), table="orders")]
    )
    assert get_labels(headlines) == ["high", "recovered"]


def test_severity_reaches_high_across_storage_outage():
    orders = Workload("orders", (Surge(range(5, 14), 0.05), Surge(range(14, 16), 0.16)))
    headlines = run_scenario(130, orders, faults=[Fault(FaultType.FINDINGS_TABLE, range(15, 100))])
    assert get_labels(headlines) == ["medium", "high", "recovered"]
