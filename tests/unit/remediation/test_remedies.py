"""Remedies are correctly sized and ranked, and consist of calls that AWS would accept."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW,
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    build_ramp,
    get_only_finding,
    simulate_incident,
    with_recurring_episodes,
    with_resource,
    with_table,
)
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.errors import BadInput
from throttle_doctor.model.changes import SetCapacity, SetScaling
from throttle_doctor.model.evidence import Quotas
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity
from throttle_doctor.model.table import Throughput
from throttle_doctor.model.time_series import DAY
from throttle_doctor.remediation.prices import load_prices

UNDER_PROVISIONED_LOAD = ScriptedLoad(SURGE, capacity=150)
ENDED_LAG_LOAD = ScriptedLoad({START: 100, -20: 800, -10: 100}, capacity=145, scaling=(50, 9_000))
GLOBAL_TABLE_SETTINGS = {"replica_regions": ("us-east-1",)}


def get_first_remedy(evidence):
    return get_only_finding(evidence).remedies[0]


def find_fixed_capacity_remedy(finding):
    return next(
        remedy
        for remedy in finding.remedies
        if any(isinstance(change, SetCapacity) for change in remedy.changes.now)
    )


def list_operations(remedy):
    return [call.waiter or call.operation for call in remedy.calls]


def test_shortage_remedy_sets_likely_demand_with_autoscaling_above():
    remedy = get_first_remedy(simulate_incident(UNDER_PROVISIONED_LOAD))
    assert remedy.changes.now == (SetScaling(WRITES, 490, 980),)
    assert remedy.title == "Raise the table's capacity from 150 to 490 WCU, with auto scaling up to 980."
    assert [call.params["MinCapacity"] for call in remedy.step_down] == [150]


def test_fixed_capacity_remedy_keeps_other_direction():
    remedy = find_fixed_capacity_remedy(get_only_finding(simulate_incident(UNDER_PROVISIONED_LOAD)))
    assert remedy.calls[0].params["ProvisionedThroughput"] == {
        "ReadCapacityUnits": 100,
        "WriteCapacityUnits": 490,
    }
    assert remedy.undo[0].params["ProvisionedThroughput"] == {
        "ReadCapacityUnits": 100,
        "WriteCapacityUnits": 150,
    }
    assert remedy.cost.monthly == pytest.approx(340 * 0.000735 * 730, abs=0.01)
    assert remedy.replay.remaining_share == 0
    assert "WriteCapacityUnits" in remedy.make_it_last


def test_remedy_avoids_update_table_when_other_direction_is_autoscaled():
    remedy = get_first_remedy(
        simulate_incident(UNDER_PROVISIONED_LOAD, others={READS: ScriptedLoad(scaling=(10, 900))})
    )
    assert list_operations(remedy) == ["RegisterScalableTarget", "PutScalingPolicy"]
    assert remedy.calls[0].params["MinCapacity"] == 490
    assert [call.operation for call in remedy.undo] == ["DeleteScalingPolicy", "RegisterScalableTarget"]
    assert (remedy.undo[1].params["MinCapacity"], remedy.undo[1].params["MaxCapacity"]) == (150, 150)


def test_remedy_raises_minimum_while_ongoing_and_only_maximum_after_gradual_rise():
    def get_changed_bounds(demand):
        remedy = get_first_remedy(
            simulate_incident(ScriptedLoad(demand, capacity=1_000, scaling=(200, 1_000)))
        )
        return {"MinCapacity", "MaxCapacity"} & remedy.calls[0].params.keys()

    rise = build_ramp(-80, -20, 400, 1_380)
    assert get_changed_bounds(rise) == {"MinCapacity", "MaxCapacity"}
    assert get_changed_bounds(rise | {-6: 900}) == {"MaxCapacity"}


def test_ranking_puts_remedy_with_remaining_throttling_last():
    remedies = get_only_finding(
        simulate_incident(ScriptedLoad(SURGE, capacity=150, scaling=(50, 150)))
    ).remedies
    assert [remedy.replay.remaining_share > 0.02 for remedy in remedies] == [False, False, True]


def test_remedy_maximum_covers_manually_raised_capacity():
    finding = get_only_finding(
        simulate_incident(ScriptedLoad(SURGE, capacity={START: 150, -6: 5_000}, scaling=(50, 150)))
    )
    maximums = [
        change.maximum
        for remedy in finding.remedies
        for change in remedy.changes.now
        if isinstance(change, SetScaling)
    ]
    assert min(maximums) >= 5_000


def test_findings_on_one_table_share_first_remedy():
    findings = diagnose_table(
        simulate_incident(
            UNDER_PROVISIONED_LOAD,
            others={READS: UNDER_PROVISIONED_LOAD, INDEX_READS: UNDER_PROVISIONED_LOAD},
        )
    )
    [remedy] = {finding.remedies[0].changes: finding.remedies[0] for finding in findings}.values()
    assert set(remedy.changes.now) == {SetScaling(scope, 490, 980) for scope in (READS, WRITES, INDEX_READS)}
    assert remedy.title.endswith("and make 2 other changes.")


def test_remedy_waits_between_separate_updates():
    capped = ScriptedLoad(SURGE, on_demand_max=150)
    finding, _ = diagnose_table(simulate_incident(capped, others={INDEX_READS: capped}, on_demand=True))
    assert list_operations(finding.remedies[0]) == ["UpdateTable", "table_exists", "UpdateTable"]


def test_remedy_waits_for_updating_table():
    remedy = get_first_remedy(with_table(simulate_incident(UNDER_PROVISIONED_LOAD), updating=True))
    assert list_operations(remedy)[:2] == ["table_exists", "RegisterScalableTarget"]


def test_pre_warm_is_not_bundled_with_another_findings_remedy():
    launch = {READS: ScriptedLoad({START: 900, -15: 20_000})}
    findings = diagnose_table(
        simulate_incident(ScriptedLoad(SURGE, on_demand_max=150), others=launch, on_demand=True)
    )
    by_cause = {finding.cause: finding.remedies[0] for finding in findings}
    assert not any("WarmThroughput" in call.params for call in by_cause["on_demand_cap"].calls)
    assert by_cause["on_demand_ramp"].undo == ()
    assert any("cannot be undone" in caution for caution in by_cause["on_demand_ramp"].cautions)


def test_index_remedy_also_raises_table_that_would_throttle_next():
    def is_table_capacity_raised(capacity):
        remedy = get_first_remedy(
            simulate_incident(UNDER_PROVISIONED_LOAD, INDEX_WRITES, {WRITES: ScriptedLoad(SURGE, capacity)})
        )
        return "ProvisionedThroughput" in remedy.calls[0].params

    assert is_table_capacity_raised(300)
    assert not is_table_capacity_raised(900)


def test_remedy_defers_capacity_above_quota_until_increase():
    load = ScriptedLoad(
        {START: 20_000, -20: 60_000},
        30_000,
        (100, 90_000),
        rejected_scaling={-15: (RejectionReason.TABLE_QUOTA, 42_858)},
    )
    immediate_call, quota_call, deferred_call = get_first_remedy(simulate_incident(load)).calls
    assert (immediate_call.params["MinCapacity"], immediate_call.after_quota_increase) == (40_000, False)
    assert quota_call.params["QuotaCode"] == "L-AB614373"
    assert deferred_call.after_quota_increase
    assert 60_000 < deferred_call.params["MinCapacity"] <= quota_call.params["DesiredValue"]


def test_remedies_at_account_quota_prefer_switch_and_skip_request_replay():
    switch, request, *_ = get_only_finding(
        simulate_incident(UNDER_PROVISIONED_LOAD, account_used_percent=99.5)
    ).remedies
    assert switch.changes.has_mode_switch
    assert [call.operation for call in request.calls if not call.after_quota_increase] == [
        "RequestServiceQuotaIncrease"
    ]
    assert request.replay is None


@pytest.mark.parametrize(
    ("scope", "member"),
    [
        (WRITES, "ProvisionedWriteCapacityAutoScalingUpdate"),
        (INDEX_WRITES, "GlobalSecondaryIndexUpdates"),
        (READS, "ReplicaUpdates"),
        (INDEX_READS, "ReplicaUpdates"),
    ],
)
def test_global_table_remedy_uses_replica_api_and_restates_policy(scope, member):
    [call] = get_first_remedy(
        simulate_incident(ScriptedLoad(SURGE, 150, scaling=(50, 150)), scope, **GLOBAL_TABLE_SETTINGS)
    ).calls
    assert call.operation == "UpdateTableReplicaAutoScaling"
    assert f"track-{scope.direction}s" in str(call.params[member])


def test_global_table_remedy_prices_writes_and_requests_quota_in_every_region():
    at_max = ScriptedLoad(SURGE, 150, scaling=(50, 150))
    assert get_first_remedy(simulate_incident(at_max, **GLOBAL_TABLE_SETTINGS)).cost.monthly == pytest.approx(
        get_first_remedy(simulate_incident(at_max)).cost.monthly * (0.000735 + 0.00065) / 0.000735, abs=0.02
    )
    remedy = get_first_remedy(
        simulate_incident(
            ScriptedLoad({START: 30_000, -20: 55_000}, warm=40_000), on_demand=True, **GLOBAL_TABLE_SETTINGS
        )
    )
    assert [call.region for call in remedy.calls if call.service == "service-quotas"] == [
        "eu-west-1",
        "us-east-1",
    ]


@pytest.mark.parametrize(
    "evidence",
    [
        simulate_incident(ScriptedLoad(SURGE, capacity={START: 150, -6: 900})),
        simulate_incident(ScriptedLoad(SURGE, on_demand_max={START: 150, -7: 0}), on_demand=True),
        simulate_incident(
            ScriptedLoad({START: 900, -30: 15_000}, warm={START: 7_000, -8: 35_000}), on_demand=True
        ),
    ],
)
def test_remedy_for_fixed_incident_has_no_calls(evidence):
    [remedy] = get_only_finding(evidence).remedies
    assert remedy.title.startswith("Nothing more to do")
    assert remedy.calls == ()


def test_insufficient_increase_does_not_count_as_fix():
    assert get_first_remedy(simulate_incident(ScriptedLoad(SURGE, capacity={START: 150, -6: 250}))).calls


def test_first_remedy_for_mild_transient_episode_changes_nothing():
    transient_load = ScriptedLoad({START: 500, -15: 1_050, -13: 500}, capacity=1_000)
    assert get_first_remedy(simulate_incident(transient_load, burst_seconds=0)).title.startswith(
        "Change nothing"
    )


def test_ranking_prefers_on_demand_for_rare_surge_only_after_it_ends():
    ongoing = ScriptedLoad({START: 100, -8: 800}, capacity=145, scaling=(50, 9_000))
    assert (
        get_first_remedy(simulate_incident(ENDED_LAG_LOAD)).calls[0].params.get("BillingMode")
        == "PAY_PER_REQUEST"
    )
    assert list_operations(get_first_remedy(simulate_incident(ongoing))) == ["RegisterScalableTarget"]


def test_ranking_demotes_on_demand_when_another_finding_sets_capacity():
    for finding in diagnose_table(simulate_incident(ENDED_LAG_LOAD, others={READS: UNDER_PROVISIONED_LOAD})):
        assert "BillingMode" not in str(finding.remedies[0].calls)


def test_remedies_omit_on_demand_far_above_initial_warm_throughput():
    def is_on_demand_offered(demand):
        remedies = get_only_finding(
            simulate_incident(ScriptedLoad({START: 1_000, -20: demand}, capacity=1_500))
        ).remedies
        return any("on-demand" in remedy.title for remedy in remedies)

    assert is_on_demand_offered(3_500)
    assert not is_on_demand_offered(9_000)


def test_daily_peak_remedy_schedules_scaling_before_peak():
    remedy = get_first_remedy(
        with_recurring_episodes(simulate_incident(ENDED_LAG_LOAD, burst_seconds=0), WRITES, DAY)
    )
    assert [call.params["Schedule"] for call in remedy.calls] == [
        "cron(14 14 * * ? *)",
        "cron(44 14 * * ? *)",
    ]
    assert remedy.calls[1].params["ScalableTargetAction"] == {"MinCapacity": 50}


def test_remedy_cautions_state_remaining_decreases():
    assert (
        "1 left today"
        in get_first_remedy(simulate_incident(ScriptedLoad(SURGE, 150, decreases_today=3))).cautions[0]
    )


def test_hot_key_remedies_add_no_capacity():
    hot = ScriptedLoad(200, capacity=9_000, hot_demand={START: 0, -20: 4_000}, hot_keys=("a",))
    remedies = get_only_finding(simulate_incident(hot, INDEX_WRITES, insights=True)).remedies
    assert not any(remedy.calls for remedy in remedies)
    assert "over 5 shards" in remedies[1].title
    assert [remedy.title.split()[0] for remedy in remedies] == ["Find", "Spread", "Make", "Replace"]


def test_first_remedy_for_single_brief_spike_changes_nothing():
    spike = ScriptedLoad({START: 100, -50: 3_000, -48: 100}, capacity=200, scaling=(100, 4_000))
    no_change_remedy, capacity_remedy, *_ = get_only_finding(simulate_incident(spike, attempts=10)).remedies
    assert no_change_remedy.title.startswith("Change nothing")
    assert any("pays only if the load returns" in caution for caution in capacity_remedy.cautions)


@pytest.mark.parametrize("attempts", [1, 3, 10])
@pytest.mark.parametrize("burst_seconds", [0, 60, 300])
def test_remedy_bounds_fit_true_demand_for_any_retry_count(attempts, burst_seconds):
    [change] = get_first_remedy(
        simulate_incident(UNDER_PROVISIONED_LOAD, attempts=attempts, burst_seconds=burst_seconds)
    ).changes.now
    assert 0.7 * 400 <= change.minimum <= 3.3 * 400
    assert change.maximum >= 400


def test_remedies_question_implausible_request_and_set_no_capacity():
    typo = ScalingActivity(WRITES, NOW, 500_000, RejectionReason.TABLE_QUOTA, 40_000, by_auto_scaling=False)
    check, request = get_only_finding(
        replace(simulate_incident(ScriptedLoad(300, capacity=500)), scaling_activities=(typo,))
    ).remedies
    assert check.title.startswith("Check that 500,000 WCU was meant")
    assert list_operations(request) == ["RequestServiceQuotaIncrease"]


def test_backfilling_index_remedies_use_update_table_only():
    evidence = simulate_incident(
        ScriptedLoad({START: 0, -10: 900}, capacity=5, scaling=(5, 1_000)), INDEX_WRITES
    )
    finding = get_only_finding(with_resource(evidence, "by-status", backfilling=True))
    assert {call.operation for remedy in finding.remedies for call in remedy.calls} == {"UpdateTable"}


def test_shared_remedy_divides_account_headroom_among_scopes():
    load = ScriptedLoad({START: 1_000, -20: 6_000}, capacity=2_000)
    remedy = get_first_remedy(simulate_incident(load, INDEX_WRITES, {WRITES: load}, account_used_percent=91))
    units_by_scope = {
        change.lane: getattr(change, "minimum", None) or change.units
        for change in remedy.changes.immediate_capacity_changes
    }
    assert units_by_scope.keys() == {WRITES, INDEX_WRITES}
    assert 0 < sum(units - 2_000 for units in units_by_scope.values()) <= 0.09 * 80_000


def test_index_pre_warm_includes_table_under_back_pressure():
    launch = ScriptedLoad({START: 900, -11: 9_500})
    remedy = get_first_remedy(simulate_incident(launch, INDEX_WRITES, {WRITES: launch}, on_demand=True))
    assert list_operations(remedy) == ["UpdateTable", "table_exists", "UpdateTable"]
    assert remedy.replay.remaining_share == 0


def test_alternative_remedy_keeps_another_findings_fix():
    transient_load = ScriptedLoad({START: 50, -40: 104, -38: 50}, capacity=100)
    writes, reads = diagnose_table(
        simulate_incident(UNDER_PROVISIONED_LOAD, others={READS: transient_load}, burst_seconds=0)
    )
    [fix] = writes.remedies[0].changes.now
    assert fix in find_fixed_capacity_remedy(reads).changes.now
    operations = list_operations(find_fixed_capacity_remedy(reads))
    assert operations.index("UpdateTable") < operations.index("RegisterScalableTarget")


def test_remedy_does_not_request_already_raised_quota():
    evidence = simulate_incident(
        ScriptedLoad({START: 30_000, -50: 50_000, -30: 30_000}, warm=40_000), on_demand=True
    )
    finding = get_only_finding(replace(evidence, quotas={WRITES.direction: Quotas(100_000)}))
    assert (finding.capacity, finding.remedies[0].calls) == (40_000, ())


def test_remedy_does_not_repeat_increase_made_after_period():
    evidence = simulate_incident(ScriptedLoad(SURGE, capacity=150), attempts=4)
    later_evidence = with_resource(evidence, write=Throughput(600), last_increase=NOW + timedelta(hours=1))
    assert get_first_remedy(later_evidence).title.startswith("Nothing more to do")


def test_remedy_cost_at_peak_is_positive_for_higher_maximum():
    remedy = get_first_remedy(
        simulate_incident(ScriptedLoad(SURGE, capacity={START: 150, -6: 5_000}, scaling=(50, 150)))
    )
    assert remedy.cost.monthly_at_peak > 0


def test_shared_remedy_states_total_cost_and_all_changes():
    spike = ScriptedLoad({START: 100, -15: 20_000}, 200)
    findings = diagnose_table(
        simulate_incident(ScriptedLoad({START: 100, -20: 220}, 200), others={READS: spike}, burst_seconds=0)
    )
    remedy = next(finding.remedies[0] for finding in findings if finding.scope == WRITES)
    assert {change.lane for change in remedy.changes.now} == {READS, WRITES}
    assert "RCU" in remedy.title
    assert remedy.cost.monthly > 500


def test_brief_shortage_with_sustained_load_gets_capacity_remedy():
    load = ScriptedLoad({START: 100, -40: 900}, {START: 150, -37: 1_000}, scaling=(100, 1_000))
    assert get_first_remedy(simulate_incident(load, burst_seconds=0)).calls


def test_pre_warm_remedy_also_raises_lower_on_demand_maximum():
    remedy = get_first_remedy(
        simulate_incident(ScriptedLoad({START: 800, -15: 9_000}, on_demand_max=5_000), on_demand=True)
    )
    assert "OnDemandThroughput" in remedy.calls[0].params
    assert remedy.replay.remaining_share == 0


def test_on_demand_maximum_remedy_is_sized_for_burst_seconds():
    bursts = ScriptedLoad({START: 20, -20: 600}, on_demand_max=900, busy_seconds=5, warm=30_000)
    remedy = get_first_remedy(simulate_incident(bursts, on_demand=True))
    assert remedy.calls[0].params["OnDemandThroughput"]["MaxWriteRequestUnits"] >= 7_200
    assert remedy.replay is None


def test_remedy_cost_uses_custom_prices():
    [finding] = diagnose_table(simulate_incident(UNDER_PROVISIONED_LOAD), load_prices('{"wcu_hour": 0.001}'))
    assert find_fixed_capacity_remedy(finding).cost.monthly == pytest.approx(340 * 0.73)
    assert finding.remedies[0].cost.prices == "your prices"


@pytest.mark.parametrize("text", ['{"wcu_hours": 1}', '{"wcu_hour": -1}', "wcu_hour: 1"])
def test_load_prices_rejects_invalid_input(text):
    with pytest.raises(BadInput, match="Cannot use these prices"):
        load_prices(text)
