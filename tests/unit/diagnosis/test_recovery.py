import pytest

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    START,
    SURGE,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
    with_table,
)
from throttle_doctor.diagnosis.recovery import summarize_recovery

ENDED_SURGE = {START: 100, -30: 400, -15: 100}
SUSTAINED_SURGE = {START: 100, -30: 400}


def build_recovery_summary(load, **scenario):
    evidence = simulate_incident(load, **scenario)
    return summarize_recovery(get_only_finding(evidence), evidence)


@pytest.mark.parametrize(
    ("load", "on_demand", "expected"),
    [
        (ScriptedLoad(ENDED_SURGE, 150), False, "Only the traffic fell: the limit is still 150"),
        (
            ScriptedLoad(SUSTAINED_SURGE, {START: 150, -15: 500}),
            False,
            "The table's capacity rose from 150 to 500.",
        ),
        (
            ScriptedLoad(SUSTAINED_SURGE, on_demand_max={START: 150, -15: 0}),
            True,
            "The table's on-demand maximum was removed.",
        ),
        (ScriptedLoad(hot_demand={START: 0, -30: 2_500, -15: 0}), True, "No setting ended it"),
    ],
)
def test_recovery_summary_states_what_changed(load, on_demand, expected):
    recovery = build_recovery_summary(load, on_demand=on_demand)
    assert recovery.explanation.startswith(expected)
    assert recovery.remedy is None


def test_recovery_remedy_lowers_capacity_to_true_demand():
    remedy = build_recovery_summary(ScriptedLoad(SUSTAINED_SURGE, {START: 150, -15: 3_000})).remedy
    assert remedy.calls[0].params["ProvisionedThroughput"]["WriteCapacityUnits"] == 490
    assert remedy.cost.monthly < 0


def test_recovery_remedy_keeps_capacity_for_incident_demand():
    remedy = build_recovery_summary(ScriptedLoad(ENDED_SURGE, {START: 150, -15: 3_000})).remedy
    assert remedy.calls[0].params["ProvisionedThroughput"]["WriteCapacityUnits"] >= 400


def test_recovery_remedy_lowers_minimum_under_autoscaling():
    remedy = build_recovery_summary(
        ScriptedLoad(SUSTAINED_SURGE, {START: 150, -15: 3_000}, scaling=(3_000, 6_000))
    ).remedy
    assert remedy.calls[0].params["MinCapacity"] == 490


def test_recovery_summary_names_deleted_index():
    evidence = simulate_incident(ScriptedLoad(SURGE, 150), INDEX_WRITES)
    later_evidence = with_table(evidence, resources=evidence.table.resources[:1])
    assert (
        summarize_recovery(get_only_finding(evidence), later_evidence).explanation
        == "Index by-status has been deleted."
    )
