"""Tests which CloudTrail events are causes of the throttling, and which are responses to it."""

import pytest

from tests.support.diagnosis_cases import (
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
)
from throttle_doctor.demo.scenario import ScriptedChange
from throttle_doctor.model.attribution import AssignedSetting, ChangeTool, SettingAssignment

DECREASED_LOAD = ScriptedLoad(420, capacity={START: 800, -18: 50})
AT_MAXIMUM_LOAD = ScriptedLoad(SURGE, capacity=150, scaling=(50, 150))


def make_change(assigned_setting, value, scope=WRITES, tool=ChangeTool.TERRAFORM):
    return ScriptedChange(
        "ci" if tool.is_iac else "operator", tool, (SettingAssignment(assigned_setting, value, scope),)
    )


def diagnose_load(load, changes, **scenario):
    return get_only_finding(simulate_incident(load, changes=changes, **scenario))


@pytest.mark.parametrize(
    ("load", "changes", "expected"),
    [
        (
            DECREASED_LOAD,
            {-18: make_change(AssignedSetting.CAPACITY, 50)},
            "lowered the table's capacity from 800 to 50 WCU",
        ),
        (DECREASED_LOAD, {-18: make_change(AssignedSetting.CAPACITY, 50, READS)}, None),
        # Restates the current capacity.
        (ScriptedLoad(SURGE, capacity=150), {-30: make_change(AssignedSetting.CAPACITY, 150)}, None),
        (
            ScriptedLoad(SURGE, capacity={START: 120, -40: 150}),
            {-40: make_change(AssignedSetting.CAPACITY, 150)},
            None,
        ),
        (
            AT_MAXIMUM_LOAD,
            {-30: make_change(AssignedSetting.MAXIMUM, 150)},
            "set the table's auto scaling maximum to 150 WCU",
        ),
        # Unchanged for a long time.
        (AT_MAXIMUM_LOAD, {-3_000: make_change(AssignedSetting.MAXIMUM, 150)}, None),
        (
            AT_MAXIMUM_LOAD,
            {
                -3_000: make_change(AssignedSetting.MAXIMUM, 150),
                -30: make_change(AssignedSetting.MAXIMUM, 150),
            },
            None,
        ),
        (
            AT_MAXIMUM_LOAD,
            {-60: make_change(AssignedSetting.MAXIMUM, 120), -30: make_change(AssignedSetting.MAXIMUM, 150)},
            None,
        ),
        (
            ScriptedLoad(SURGE, capacity=150, scaling=(50, 900), suspended=True),
            {-3_000: make_change(AssignedSetting.SUSPENDED, 1)},
            "suspended scale-out for writes on the table",
        ),
        (
            AT_MAXIMUM_LOAD,
            {-60: make_change(AssignedSetting.SUSPENDED, 1), -50: make_change(AssignedSetting.SUSPENDED, 0)},
            None,
        ),
    ],
)
def test_origin_lists_only_causal_changes(load, changes, expected):
    assert [change.what for change in diagnose_load(load, changes).origin.changes] == (
        [expected] if expected else []
    )


@pytest.mark.parametrize(
    ("first", "second", "is_reverted"),
    [
        (ChangeTool.CONSOLE, ChangeTool.TERRAFORM, True),
        (ChangeTool.TERRAFORM, ChangeTool.TERRAFORM, False),
        (ChangeTool.CLI, ChangeTool.CLI, False),
    ],
)
def test_summary_reports_deploy_that_reverted_manual_increase(first, second, is_reverted):
    changes = {
        -2_000: make_change(AssignedSetting.CAPACITY, 800, tool=first),
        -18: make_change(AssignedSetting.CAPACITY, 50, tool=second),
    }
    assert (
        any("undid a raise" in line for line in diagnose_load(DECREASED_LOAD, changes).summary) == is_reverted
    )


def test_change_after_first_throttle_is_a_response():
    load = ScriptedLoad(SURGE, capacity={START: 150, -5: 200})
    origin = diagnose_load(load, {-5: make_change(AssignedSetting.CAPACITY, 200, tool=ChangeTool.CLI)}).origin
    assert origin.changes == ()
    assert [change.what for change in origin.responses] == ["raised the table's capacity from 150 to 200 WCU"]


def test_origin_suggests_cloudtrail_for_unattributed_decrease():
    assert "CloudTrail" in diagnose_load(DECREASED_LOAD, {}).origin.to_find_out


@pytest.mark.parametrize(
    ("setting", "assigned_setting"),
    [("capacity", AssignedSetting.CAPACITY), ("on_demand_max", AssignedSetting.ON_DEMAND_MAX)],
)
def test_origin_ignores_earlier_harmless_decrease_while_cloudtrail_is_late(setting, assigned_setting):
    load = ScriptedLoad(420, **{setting: {START: 2_000, -60: 800, -8: 50}})
    origin = diagnose_load(
        load, {-60: make_change(assigned_setting, 800)}, on_demand=setting == "on_demand_max"
    ).origin
    assert origin.changes == ()
    assert "minutes late" in origin.to_find_out


@pytest.mark.parametrize(("demand", "is_restored"), [(420, True), ({START: 420, -10: 2_000}, False)])
def test_remedy_restores_previous_capacity_if_it_covers_demand(demand, is_restored):
    remedy = diagnose_load(ScriptedLoad(demand, capacity={START: 837, -18: 50}), {}).remedies[0]
    assert ("to 837 WCU" in remedy.title, remedy.from_origin) == (is_restored, is_restored)


@pytest.mark.parametrize(
    ("previous_capacity", "is_restored"), [(4_000, True), (4_500, False), (40_000, False)]
)
def test_remedy_does_not_restore_capacity_far_above_demand(previous_capacity, is_restored):
    remedy = diagnose_load(ScriptedLoad(420, capacity={START: previous_capacity, -18: 50}), {}).remedies[0]
    assert (f"to {previous_capacity:,} WCU" in remedy.title) == is_restored


def test_remedy_restores_previous_on_demand_maximum():
    load = ScriptedLoad(420, on_demand_max={START: 950, -20: 100})
    finding = diagnose_load(load, {-20: make_change(AssignedSetting.ON_DEMAND_MAX, 100)}, on_demand=True)
    assert finding.headline.startswith("writes throttled after a change by ci,")
    assert "maximum to 950 " in finding.remedies[0].title


def test_headline_uses_session_name_for_identity_center_role():
    role = "AWSReservedSSO_AdministratorAccess_abcdef1234567890"
    change = ScriptedChange(
        role, ChangeTool.CONSOLE, (SettingAssignment(AssignedSetting.CAPACITY, 50, WRITES),), session="jane"
    )
    finding = diagnose_load(DECREASED_LOAD, {-18: change})
    assert finding.headline.startswith("writes throttled after a change by jane,")
    assert finding.origin.changes[0].by == role


@pytest.mark.parametrize(
    ("scaling", "expected_count"), [(None, 1), ((50, 900), 0)], ids=["fixed", "auto scaled"]
)
def test_replicated_capacity_is_a_change_only_without_auto_scaling(scaling, expected_count):
    load = ScriptedLoad(420, capacity={START: 800, -18: 50}, scaling=scaling)
    change = make_change(AssignedSetting.CAPACITY, 50, tool=ChangeTool.REPLICATION)
    origin = diagnose_load(load, {-18: change}, replica_regions=("us-east-1",)).origin
    assert len(origin.changes + origin.responses) == expected_count
