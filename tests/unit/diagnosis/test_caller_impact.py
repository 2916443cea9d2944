"""The estimate of who is affected, on each side of its thresholds. The expected values are model-labelled."""

from msgspec.structs import replace

from tests.support.diagnosis_cases import (
    INDEX_WRITES,
    NOW_MINUTE,
    READS,
    START,
    WRITES,
    ScriptedLoad,
    make_series,
    make_series_case,
    make_simulated_case,
    parametrize_cases,
    with_metrics,
)
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.time_series import add_series


def to_event_count(ratio, rate):
    return 60 * rate * ratio / (1 - ratio)


def build_ratio_case(ratios, rate=1_000):
    """Return a case with scripted `ratios`, at `rate` units per second and a capacity of 1,000."""
    return make_series_case(rate, {minute: to_event_count(ratio, rate) for minute, ratio in ratios.items()})


def build_chronic_case(ratio, rate, minutes=230, limit=Limit.PROVISIONED, recent_ratios=()):
    """Return a case that was throttled at `ratio` for `minutes`, and at `recent_ratios` in the last few."""
    ratios = [*[ratio] * (minutes - len(recent_ratios)), *recent_ratios]
    events = {NOW_MINUTE - minutes + index: to_event_count(r, rate) for index, r in enumerate(ratios)}
    units = dict.fromkeys(range(NOW_MINUTE - 240, NOW_MINUTE), 60.0 * rate)
    return (
        make_series_case(rate, 0, on_demand=limit is Limit.KEY_RANGE)
        .with_edit(
            with_metrics,
            WRITES,
            consumed=units,
            consumed_samples=units,
            throttle_events=events,
            reasons={limit: events},
        )
        .with_edit(replace, served_requests={"PutItem": units}, throttled_requests={"PutItem": events})
    )


def build_calls_case(served, throttled, rate, events, scope=WRITES, limit=Limit.PROVISIONED):
    """Return a case with scripts of `served` and `throttled` calls per minute, by operation."""
    served, throttled = ({key: make_series(script) for key, script in d.items()} for d in (served, throttled))
    return (
        make_series_case(rate, events, limit, scope, on_demand=limit is Limit.KEY_RANGE)
        .with_edit(with_metrics, scope, consumed_samples=add_series(served.values()))
        .with_edit(replace, served_requests=served, throttled_requests=throttled)
    )


def build_import_case(throttled_puts):
    return build_calls_case(
        {"PutItem": 6_000, "BatchWriteItem": {-10: 2_400}},
        {"PutItem": {-10: throttled_puts}},
        {START: 100, -10: 1_100},
        {-10: 50_000},
        limit=Limit.KEY_RANGE,
    )


def build_batch_case(start):
    """Return a case in which batches have run since minute `start`, and rose to the limit in minute -10."""
    rate = {START: 0, start: 200, -10: 1_000}
    return build_calls_case({"BatchWriteItem": {start: 480, -10: 2_400}}, {}, rate, {-10: 50_000})


def build_intermittent_batch_case(baseline_minutes):
    batches = {-10 - baseline_minutes: 480, -10: 2_400}
    return build_calls_case({"BatchWriteItem": batches}, {}, {START: 200, -10: 1_000}, {-10: 50_000})


def build_long_bulk_case(operation, call_units, prior_rate=None):
    """Return a case in which `operation` has been throttled for six hours, and `prior_rate` preceded that."""
    scope, minutes = READS if operation == "Scan" else WRITES, range(NOW_MINUTE - 240, NOW_MINUTE)
    calls = dict.fromkeys(minutes, 60_000 / call_units)
    history = {
        "past_consumed": {
            (NOW_MINUTE // 60 - hours) * 60: 3_600.0 * (prior_rate or 0) for hours in range(7, 24)
        },
        "past_throttle_events": dict.fromkeys(range(NOW_MINUTE - 360, NOW_MINUTE - 60, 5), 9_000.0),
    }
    return (
        make_series_case(1_000, 0, scope=scope)
        .with_edit(with_metrics, scope, consumed=dict.fromkeys(minutes, 60_000.0), consumed_samples=calls)
        .with_edit(with_metrics, scope, throttle_events=calls, largest_request={})
        .with_edit(with_metrics, scope, provisioned=dict.fromkeys(minutes, 1_000.0))
        .with_edit(with_metrics, scope, **({} if prior_rate is None else history))
        .with_edit(replace, served_requests={operation: calls}, throttled_requests={operation: calls})
    )


def with_calls(evidence, operation, script):
    return replace(evidence, served_requests=evidence.served_requests | {operation: make_series(script)})


def build_consumer_case(burst_rate=1_600, baseline_rate=600, capped_rate=1_000):
    return make_series_case({START: baseline_rate, -14: burst_rate, -10: capped_rate}, {-10: 2_000})


def build_launch_case(batch_units, early_batch_count=600):
    """Return a case in which batches start on an idle table, one minute before they are throttled."""
    return build_calls_case(
        {"BatchWriteItem": {-11: early_batch_count, -10: 2_400}},
        {},
        {START: 0, -11: early_batch_count * batch_units / 60, -10: 1_000},
        {-10: 50_000},
    )


def build_step_case(prior_rate, ratio=0.03):
    """Return a case in which traffic steps from `prior_rate` to an on-demand maximum of 1,000."""
    return make_series_case(
        {START: prior_rate, -10: 1_000},
        {-10: to_event_count(ratio, 1_000)},
        Limit.ON_DEMAND_MAX,
        on_demand=True,
        on_demand_max=1_000,
    )


def build_saturated_case(ratio, minutes):
    capacity = dict.fromkeys(range(NOW_MINUTE - 240, NOW_MINUTE), 1_000.0)
    return build_chronic_case(ratio, 1_000, minutes).with_edit(with_metrics, WRITES, provisioned=capacity)


def with_idle_history(evidence):
    events = dict.fromkeys(range(NOW_MINUTE - 360, NOW_MINUTE - 60, 5), 9_000.0)
    return with_metrics(evidence, WRITES, past_consumed={0: 1.0}, past_throttle_events=events)


IMPACT_CASES = {
    "11% at the limit": (build_ratio_case({-3: 0.11}), "failing"),
    "9% at the limit": (build_ratio_case({-3: 0.09}), "degraded"),
    "1.1% at the limit": (build_ratio_case({-3: 0.011}), "degraded"),
    "0.9% at the limit": (build_ratio_case({-3: 0.009}), "absorbed"),
    "32% in the second minute": (build_ratio_case({-2: 0.03, -1: 0.32}), "failing"),
    "28% in the second minute": (build_ratio_case({-2: 0.03, -1: 0.28}), "degraded"),
    "a spike in the first minute": (build_ratio_case({-2: 0.6, -1: 0.03}), "degraded"),
    "27% with headroom": (build_ratio_case({-9: 0.27}, rate=300), "failing"),
    "23% with headroom": (build_ratio_case({-9: 0.23}, rate=300), "degraded"),
    "15% at 82% utilization": (build_ratio_case({-9: 0.15}, rate=820), "failing"),
    "15% at 78% utilization": (build_ratio_case({-9: 0.15}, rate=780), "degraded"),
    "hours at 60% with headroom": (build_chronic_case(0.6, 300), "absorbed"),
    "hours at 66% with headroom": (build_chronic_case(0.66, 300), "failing"),
    "hours at 15% at the limit": (build_chronic_case(0.15, 1_000), "failing"),
    "121 minutes with headroom": (build_chronic_case(0.3, 300, minutes=121), "absorbed"),
    "119 minutes with headroom": (build_chronic_case(0.3, 300, minutes=119), "failing"),
    "hours at 23% on a partition": (build_chronic_case(0.23, 1_500, limit=Limit.KEY_RANGE), "absorbed"),
    "hours at 27% on a partition": (build_chronic_case(0.27, 1_500, limit=Limit.KEY_RANGE), "failing"),
    "chronic, then 1.6 times the ratio": (build_chronic_case(0.2, 300, recent_ratios=[0.32] * 2), "failing"),
    "chronic, then 1.4 times the ratio": (build_chronic_case(0.2, 300, recent_ratios=[0.28] * 2), "absorbed"),
    "chronic, with isolated peaks": (build_chronic_case(0.2, 300, recent_ratios=[0.5, 0.2, 0.5]), "absorbed"),
    "an import beside unaffected calls": (build_import_case(10), "job_only"),
    "an import that throttles 3% of other calls": (build_import_case(190), "degraded"),
    "an import that throttles 12% of other calls": (build_import_case(820), "failing"),
    "batches that the application always sends": (build_batch_case(-90), "failing"),
    "batches in 16 of 30 baseline minutes": (build_intermittent_batch_case(16), "failing"),
    "batches in 14 of 30 baseline minutes": (build_intermittent_batch_case(14), "job_only"),
    "batches that began with the rise": (build_batch_case(-12), "job_only"),
    "new batches of 12 units": (build_launch_case(12), "failing"),
    "new batches of 13 units": (build_launch_case(13), "job_only"),
    "20 small batches before the throttling": (build_launch_case(5, early_batch_count=20), "failing"),
    "19 small batches before the throttling": (build_launch_case(5, early_batch_count=19), "job_only"),
    "hours of scans with 34-unit pages": (build_long_bulk_case("Scan", 34), "job_only"),
    "hours of scans with 30-unit pages": (build_long_bulk_case("Scan", 30), "failing"),
    "hours of batches after 4% of the load": (build_long_bulk_case("BatchWriteItem", 25, 40), "job_only"),
    "hours of batches after 6% of the load": (build_long_bulk_case("BatchWriteItem", 25, 60), "failing"),
    "a consumer 12% short of its burst rate": (build_consumer_case(1_136), "backlogged"),
    "a consumer 8% short of its burst rate": (build_consumer_case(1_087), "degraded"),
    "a consumer at 96% of the limit": (build_consumer_case(capped_rate=960), "backlogged"),
    "a consumer at 94% of the limit": (build_consumer_case(capped_rate=940), "degraded"),
    "a consumer that ran at 6% of the limit": (build_consumer_case(baseline_rate=60), "backlogged"),
    "a loader on a table at 4% of the limit": (build_consumer_case(baseline_rate=40), "degraded"),
    "saturated for 121 minutes": (build_saturated_case(0.03, 121), "backlogged"),
    "saturated for 119 minutes": (build_saturated_case(0.03, 119), "degraded"),
    "saturated since before the baseline": (build_saturated_case(0.011, 240), "backlogged"),
    "saturated for hours at 0.9%": (build_saturated_case(0.009, 240), "absorbed"),
    "a loader that saturates an idle table for hours": (
        build_saturated_case(0.03, 240).with_edit(with_idle_history),
        "degraded",
    ),
    "a step of 27% to an on-demand maximum": (build_step_case(790), "backlogged"),
    "a step of 23% to an on-demand maximum": (build_step_case(810), "degraded"),
    "a step to an on-demand maximum at 0.9%": (build_step_case(500, 0.009), "absorbed"),
    "a consumer beside one stray batch": (
        build_consumer_case().with_edit(with_calls, "BatchWriteItem", {-3: 1, -2: 0}),
        "backlogged",
    ),
    "an index that buffers": (
        make_series_case(1_000, {-9: 30_000}, scope=INDEX_WRITES).with_edit(
            replace, served_requests={"PutItem": make_series(90_000)}
        ),
        "stale_index",
    ),
    "no consumption or call counts": (make_series_case(0, {-9: 30_000}), "unknown"),
}


@parametrize_cases(("case", "impact"), IMPACT_CASES)
def test_caller_impact_decides_high_severity(case, impact):
    finding = case.get_finding()
    assert finding.caller_impact == impact
    assert (finding.severity == "high") is (impact in ("failing", "backlogged"))


@parametrize_cases(("eased_minutes", "impact"), {"3 minutes": (3, "failing"), "4 minutes": (4, "degraded")})
def test_caller_impact_follows_latest_minutes_after_outage_eases(eased_minutes, impact):
    finding = build_ratio_case({-30: 0.2, -eased_minutes: 0.05}).get_finding()
    assert (finding.severity, finding.caller_impact) == ("high", impact)


def test_job_that_throttles_only_itself_keeps_data_loss_warning():
    finding = build_import_case(0).get_finding()
    assert finding.severity == "medium"
    assert finding.brief.impact.startswith("Probably only a job is affected: ")
    assert "batch_writes" in [factor.id for factor in finding.factors]


@parametrize_cases(("batch_units", "kind"), {"small": (12, "more_requests"), "full": (25, "job")})
def test_origin_is_job_only_for_full_batches(batch_units, kind):
    assert build_launch_case(batch_units).get_finding().origin.kind == kind


@parametrize_cases(("prior_rate", "maximum"), {"a backlog": (500, 2_500), "no backlog": (900, 1_300)})
def test_on_demand_maximum_allows_for_hidden_demand_of_backlog(prior_rate, maximum):
    remedy = build_step_case(prior_rate).get_finding().remedies[0]
    assert remedy.calls[0].params["OnDemandThroughput"]["MaxWriteRequestUnits"] == maximum


def test_on_demand_maximum_is_bounded_in_retry_storm():
    finding = build_step_case(500, ratio=0.95).get_finding()
    maximum = finding.remedies[0].calls[0].params["OnDemandThroughput"]["MaxWriteRequestUnits"]
    assert 2 * finding.demand.likely < maximum < 2.6 * finding.demand.likely < finding.demand.high


def test_new_hot_partition_is_reported_ahead_of_chronic_bursts():
    case = make_series_case(
        {START: 200, -5: 1_200}, {-90: 3_000, -5: 60_000}, Limit.KEY_RANGE, on_demand=True
    )
    finding = case.get_finding()
    assert (finding.cause, finding.severity) == ("hot_partition", "high")


def test_throttle_ratio_counts_calls_among_large_batches():
    finding = build_calls_case(
        {"GetItem": 600, "BatchGetItem": {-10: 1_000}},
        {"GetItem": {-10: 1_400}, "BatchGetItem": {-10: 1_000}},
        {START: 5, -10: 1_000},
        {-10: 2_400},
        READS,
    ).get_finding()
    assert (finding.severity, finding.refused_share) == ("high", 0.6)


@parametrize_cases(
    ("served_puts", "cause"),
    {"300 throttled units a second": (300, "micro_bursts"), "1,000 units a second": (1_000, "hot_partition")},
)
def test_partition_load_excludes_operations_that_are_not_throttled(served_puts, cause):
    finding = build_calls_case(
        {"UpdateItem": 60_000, "PutItem": {-10: 60 * served_puts}},
        {"PutItem": {-10: 30_000}, "UpdateItem": {-10: 1_000}},
        {START: 1_000, -10: 1_000 + served_puts},
        {-10: 31_000},
        limit=Limit.KEY_RANGE,
    ).get_finding()
    assert finding.cause == cause


@parametrize_cases(
    "single_calls", {"batches alone": 0, "beside a few single calls": 30, "beside many single calls": 3_000}
)
def test_demand_counts_batches_that_name_several_tables(single_calls):
    load = ScriptedLoad({START: 100, -20: 400}, 200, operation="BatchWriteItem")
    case = make_simulated_case(load, burst_seconds=0)
    samples = case.build_evidence().get_metrics(WRITES).consumed_samples
    served = {"PutItem": make_series(single_calls)} if single_calls else {}
    finding = (
        case.with_edit(with_metrics, WRITES, consumed_samples=add_series([samples, *served.values()]))
        .with_edit(replace, served_requests=served)
        .get_finding()
    )
    assert 200 <= finding.demand.low <= 400 <= finding.demand.high <= 500
    assert "batch_writes" in [factor.id for factor in finding.factors]
