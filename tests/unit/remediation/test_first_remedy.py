"""The first remedy is the best immediate action for each kind of load."""

import pytest

from tests.support.diagnosis_cases import (
    INDEX_READS,
    INDEX_WRITES,
    NOW_MINUTE,
    READS,
    START,
    SURGE,
    WRITES,
    ScriptedLoad,
    get_only_finding,
    simulate_incident,
    with_metrics,
    with_recurring_episodes,
    with_resource,
)
from throttle_doctor.diagnosis.diagnose import diagnose_table
from throttle_doctor.model.changes import PreWarm, SetOnDemandMax, SetPolicy, SetScaling
from throttle_doctor.model.table import Throughput
from throttle_doctor.model.time_series import DAY, HOUR

JOB_DEMAND = {START: 0, -20: 2_000}
HOT_KEY_DEMAND = {START: 0, -20: 2_500}


def get_remedies(evidence):
    return get_only_finding(evidence).remedies


def with_weekly_history(evidence, hourly_rates):
    """Return `evidence` with a week of write history that repeats `hourly_rates`, in units per second."""
    hours = range(NOW_MINUTE // HOUR * HOUR - 7 * DAY, NOW_MINUTE // HOUR * HOUR, HOUR)
    past_consumed = {
        hour: 3_600.0 * hourly_rates[number % len(hourly_rates)] for number, hour in enumerate(hours)
    }
    return with_metrics(evidence, WRITES, past_consumed=past_consumed)


def test_scan_remedy_limits_rate_to_headroom_and_states_duration():
    evidence = simulate_incident(ScriptedLoad(100, capacity=400, job_demand=JOB_DEMAND), READS)
    rate_remedy, _, switch_remedy = get_remedies(
        with_resource(evidence, size_bytes=3 * 1024**3, item_count=10**6)
    )
    assert rate_remedy.title == "Stop the scan, or pace it to 210 RCU (a full scan takes 31 minutes)."
    assert not rate_remedy.calls
    assert switch_remedy.changes.has_mode_switch
    assert switch_remedy.replay is None


@pytest.mark.parametrize(
    ("other_traffic", "title"), [(360, "Stop the scan, or pace"), (385, "Stop the scan.")]
)
def test_job_remedy_stops_job_when_there_is_no_headroom(other_traffic, title):
    evidence = simulate_incident(ScriptedLoad(other_traffic, capacity=400, job_demand=JOB_DEMAND), READS)
    assert get_remedies(evidence)[0].title.startswith(title)


def test_remedies_raise_on_demand_maximum_for_more_requests_but_not_for_scan():
    def has_maximum_increase(load):
        remedies = get_remedies(simulate_incident(load, READS, on_demand=True))
        return any(
            isinstance(change, SetOnDemandMax) for remedy in remedies for change in remedy.changes.all_changes
        )

    assert has_maximum_increase(ScriptedLoad({START: 100, -20: 2_000}, on_demand_max=400))
    assert not has_maximum_increase(ScriptedLoad(100, job_demand=JOB_DEMAND, on_demand_max=400))


def test_lock_polling_remedies_reduce_polling_and_skip_replay():
    polling_remedy, *capacity_remedies = get_remedies(
        simulate_incident(ScriptedLoad(SURGE, capacity=150, failed_condition_share={START: 0, -20: 0.8}))
    )
    assert "poll" in polling_remedy.title
    assert capacity_remedies
    assert all(remedy.replay is None for remedy in capacity_remedies)


def test_larger_item_remedies_add_capacity_then_reduce_item_size():
    remedies = get_remedies(
        simulate_incident(ScriptedLoad(SURGE, capacity=150, item_units={START: 1, -20: 4}))
    )
    assert remedies[0].calls
    assert "Bring the requests back to their old size." in [remedy.title for remedy in remedies]


def test_finding_reports_insufficient_manual_increases_but_not_scaling_steps():
    capacity = {START: 150, -12: 200, -6: 250}
    manual_reasons, autoscaling_reasons = (
        " ".join(get_only_finding(simulate_incident(ScriptedLoad(SURGE, capacity, scaling=scaling))).why)
        for scaling in (None, (50, 9_000))
    )
    assert "raised 2 times already, to 250 WCU" in manual_reasons
    assert "already" not in autoscaling_reasons


def test_remedy_above_table_quota_sheds_load_and_skips_replay():
    [remedy] = get_remedies(
        simulate_incident(ScriptedLoad({START: 30_000, -20: 55_000}, warm=40_000), on_demand=True)
    )
    assert remedy.title.startswith("Hold writes under 40,000")
    assert remedy.changes.has_quota_request
    assert remedy.replay is None


def test_replay_excludes_quota_increase():
    [remedy, *_] = get_remedies(
        simulate_incident(ScriptedLoad({START: 20_000, -20: 60_000}, capacity=30_000))
    )
    assert remedy.changes.now[0] == SetScaling(WRITES, 40_000, 40_000)
    assert "from 30,000 to 40,000 WCU, and ask" in remedy.title
    assert remedy.replay.likely_share > 0.5


@pytest.mark.parametrize(("demand", "expects_switch"), [(45, True), (200, False)])
def test_burst_remedy_switches_to_on_demand_only_within_warm_throughput(demand, expects_switch):
    bursts = ScriptedLoad({START: 1, -20: demand}, capacity=600, busy_seconds=1)
    assert (
        get_remedies(simulate_incident(bursts, burst_seconds=1))[0].changes.has_mode_switch == expects_switch
    )


def test_hot_key_remedy_limits_caller_while_ongoing_and_shards_afterwards():
    def get_title_verb(hot_key_demand):
        load = ScriptedLoad(200, 9_000, hot_demand=hot_key_demand, hot_keys=("a",))
        return get_remedies(simulate_incident(load, insights=True))[0].title.split()[0]

    assert get_title_verb(HOT_KEY_DEMAND) == "Find"
    assert get_title_verb(HOT_KEY_DEMAND | {-8: 0}) == "Spread"


def test_hot_partition_remedies_give_no_shard_count_without_key_data():
    remedies = get_remedies(simulate_incident(ScriptedLoad(200, 9_000, hot_demand=HOT_KEY_DEMAND)))
    assert "slow it" in remedies[0].title
    assert not any("suffix" in str(remedy) or "shards" in str(remedy) for remedy in remedies)


def test_ranking_prefers_cheaper_on_demand_after_throttling_ends():
    surge = ScriptedLoad({START: 0.4, -30: 60, -15: 0.4}, capacity=5)
    switch, *others = get_remedies(
        with_weekly_history(
            simulate_incident(surge, others={READS: ScriptedLoad(0, capacity=1)}, indexes=()), [0.4]
        )
    )
    assert switch.changes.has_mode_switch
    assert all(switch.cost.monthly < remedy.cost.monthly for remedy in others if remedy.cost)


@pytest.mark.parametrize(("later_demand", "expects_switch"), [(0.4, True), (60, False)])
def test_ranking_prefers_on_demand_after_scale_out_only_if_load_has_dropped(later_demand, expects_switch):
    surge = ScriptedLoad({START: 0.4, -30: 60, -12: later_demand}, {START: 5, -15: 90}, scaling=(5, 900))
    evidence = simulate_incident(surge, others={READS: ScriptedLoad(0, capacity=1)}, indexes=())
    assert get_remedies(with_weekly_history(evidence, [0.4]))[0].changes.has_mode_switch == expects_switch


def test_ranking_uses_cost_during_recurring_peak():
    evidence = with_weekly_history(
        simulate_incident(ScriptedLoad({START: 0.4, -20: 60}, capacity=5), indexes=(), burst_seconds=0), [0.4]
    )
    assert not get_remedies(evidence)[0].changes.has_mode_switch
    assert get_remedies(with_recurring_episodes(evidence, WRITES, DAY))[0].changes.has_mode_switch


def test_ranking_prefers_lower_target_when_cheaper_than_higher_minimum():
    surge = ScriptedLoad({START: 1_000, -30: 2_400, -15: 1_000}, capacity=1_430, scaling=(50, 9_000))
    evidence = simulate_incident(surge, indexes=(), burst_seconds=60)
    [change] = get_remedies(with_weekly_history(evidence, [1_000, 400, 400, 400]))[0].changes.now
    assert isinstance(change, SetPolicy)
    assert change.policy.target < 45


def test_temporary_minimum_has_step_down_and_is_omitted_from_snippet():
    remedy = get_remedies(simulate_incident(ScriptedLoad(SURGE, capacity=150, scaling=(50, 150))))[0]
    [step] = remedy.step_down
    assert (step.params["MinCapacity"], step.params.get("MaxCapacity")) == (50, None)
    assert "MaxCapacity: 980" in remedy.infrastructure.cloudformation
    assert "490" not in remedy.infrastructure.cloudformation


def test_restored_capacity_has_snippet_and_no_step_down():
    remedy = get_remedies(simulate_incident(ScriptedLoad(400, capacity={START: 600, -20: 100})))[0]
    assert not remedy.step_down
    assert remedy.infrastructure


@pytest.mark.parametrize(("warm_throughput", "expects_warning"), [(None, True), (9_000, False)])
def test_remedy_warns_of_slow_update_only_for_new_peak(warm_throughput, expects_warning):
    evidence = simulate_incident(ScriptedLoad({START: 1_000, -20: 3_000}, capacity=1_500))
    remedy = get_remedies(with_resource(evidence, write=Throughput(1_500, warm=warm_throughput)))[0]
    assert any("new peak" in line for line in remedy.details) == expects_warning


def test_switch_replay_starts_from_table_warm_throughput():
    evidence = simulate_incident(ScriptedLoad({START: 1_000, -20: 9_000}, capacity=1_500))
    remedies = get_remedies(with_resource(evidence, write=Throughput(1_500, warm=20_000)))
    assert next(remedy for remedy in remedies if remedy.changes.has_mode_switch).replay.remaining_share == 0


def test_pre_warm_remedy_has_no_snippet():
    remedy = get_remedies(simulate_incident(ScriptedLoad({START: 900, -15: 9_000}), on_demand=True))[0]
    assert isinstance(remedy.changes.now[0], PreWarm)
    assert (remedy.make_it_last, remedy.infrastructure) == (None, None)


def test_backfill_remedy_has_step_down_and_skips_replay():
    remedy = get_remedies(
        simulate_incident(ScriptedLoad({START: 0, -10: 900}, capacity=5, backfilling=True), INDEX_WRITES)
    )[0]
    assert remedy.step_down
    assert remedy.replay is None


def test_replay_caps_autoscaling_at_account_headroom():
    remedies = get_remedies(
        simulate_incident(ScriptedLoad({START: 1_000, -20: 3_900}, capacity=1_500), account_used_percent=97)
    )
    assert remedies[0].changes.has_mode_switch
    quota_remedy = next(remedy for remedy in remedies if remedy.changes.has_quota_request)
    assert quota_remedy.replay.likely_share > 0.1
    assert quota_remedy.cost.monthly < quota_remedy.cost_after_quota.monthly


def test_first_remedy_excludes_capacity_for_ended_spike():
    spike = ScriptedLoad({START: 100, -60: 4_000, -40: 100}, capacity=150, scaling=(50, 150))
    ongoing_finding, _ = diagnose_table(
        simulate_incident(ScriptedLoad(SURGE, capacity=150, scaling=(50, 150)), others={READS: spike})
    )
    assert ongoing_finding.remedies[0].changes.now == (SetScaling(WRITES, 490, 980),)
    assert ongoing_finding.remedies[0].step_down


def test_shared_remedy_steps_down_only_surge_scope():
    decreased_load = ScriptedLoad(400, capacity={START: 600, -20: 100})
    finding, _ = diagnose_table(
        simulate_incident(ScriptedLoad(SURGE, capacity=150), others={INDEX_READS: decreased_load})
    )
    [step] = finding.remedies[0].step_down
    assert step.params["ScalableDimension"] == "dynamodb:table:WriteCapacityUnits"


def test_backfill_step_down_keeps_capacity_for_table_writes():
    index = ScriptedLoad({START: 0, -10: 900}, capacity=5, backfilling=True)
    remedies = get_remedies(simulate_incident(index, INDEX_WRITES, {WRITES: ScriptedLoad(100, capacity=200)}))
    update = remedies[0].step_down[-1].params["GlobalSecondaryIndexUpdates"][0]["Update"]
    assert update["ProvisionedThroughput"]["WriteCapacityUnits"] == 130
    assert all(remedy.replay is None for remedy in remedies)


def test_job_remedies_include_resuming_scale_out():
    load = ScriptedLoad(100, capacity=150, scaling=(50, 20_000), suspended=True, job_demand=JOB_DEMAND)
    assert [remedy.title for remedy in get_remedies(simulate_incident(load, READS))[1:]] == [
        "Resume scale-out for the table.",
        "Until the scan ends, resume scale-out and raise the table's auto scaling minimum to 4,600 RCU.",
        "If it must run flat out, switch the table and its indexes to on-demand.",
    ]
